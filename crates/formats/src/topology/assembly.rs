//! What all topology readers share: finding a node again, and noting what a capture lacks.

use hopweave_model::{
    BuildError, Builder, Diagnostic, End, Fabric, Guid, Lids, LinkType, NodeKind, NodeRef, PortLid,
    Sample, SlMasks, Speed, counted, merge_planes,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Format;
use crate::notes::{Notes, is_complaint};

/// A fabric as one file shows it.
#[derive(Clone, Debug)]
pub struct Capture {
    /// The cabling.
    pub fabric: Fabric,
    /// The LIDs that the file gives.
    pub lids: Lids,
    /// The file's format.
    pub format: Format,
    /// Oddities that leave the cabling certain.
    pub warnings: Vec<Diagnostic>,
    /// Reasons to think that cabling is missing. Such a capture can be audited, but not routed.
    pub gaps: Vec<Diagnostic>,
    /// Counters and cable data, where the format has them.
    pub sample: Sample,
    /// The SLs on which the file says that switches use port groups, if any switch does.
    pub adaptive_sls: Option<SlMasks>,
    /// The routing engine that the file names.
    pub engine: Option<String>,
}

/// One end of a link, as the formats with a line for each link give it.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub kind: NodeKind,
    pub node: Guid,
    pub port: Option<Guid>,
    pub number: u8,
    pub lid: Option<u64>,
    pub name: &'a str,
}

/// From a width such as `4x`, and a lane's speed by name or in Gb/s.
pub(crate) fn link_of_lanes(width: &str, speed: &str) -> Option<LinkType> {
    let speed = Speed::from_name(speed).or_else(|| Speed::from_lane_gbps(speed.parse().ok()?))?;
    LinkType::new(width.strip_suffix(['x', 'X'])?.parse().ok()?, speed)
}

/// The port that an adapter's label ends with, as in `B94D0F0/1/2`, or else the first.
pub(crate) fn adapter_port(label: &str) -> u8 {
    label
        .rsplit('/')
        .next()
        .and_then(|last| last.parse().ok())
        .filter(|&port| port > 0)
        .unwrap_or(1)
}

/// The most rows that a reader holds back to pair up later.
const MAX_ROWS: usize = 4_000_000;

pub(crate) const CAPTURE_AGAIN: &str =
    "capture the whole output again, straight into a file: ibnetdiscover > fabric.topo";

/// A fabric being read.
#[derive(Default)]
pub(crate) struct Assembly {
    pub builder: Builder,
    pub warnings: Notes,
    pub gaps: Notes,
    pub sample: Sample,
    pub adaptive_sls: Option<SlMasks>,
    pub engine: Option<String>,
    /// The line being read.
    pub line: u32,
    by_guid: FxHashMap<Guid, NodeRef>,
    /// A second adapter port that claims a GUID in use, by the port it is cabled to.
    twins: FxHashMap<End, End>,
    /// The cables that have been listed from one end only: by the other end, that line.
    awaited: FxHashMap<End, u32>,
    listed: FxHashSet<End>,
    /// Each unknown link type, its first line and its count.
    unknown_links: Vec<(String, u32, usize)>,
}

impl Assembly {
    fn refused(&self, error: &BuildError) -> Diagnostic {
        let (code, help) = match error {
            BuildError::TooLarge => ("input::too-large", "give one subnet at a time"),
            _ => ("topology::bad-cable", CAPTURE_AGAIN),
        };
        Diagnostic::error(code, error.to_string(), help).at(self.line)
    }

    pub fn add(&mut self, kind: NodeKind, guid: Guid) -> Result<NodeRef, Diagnostic> {
        let node = self.builder.add(kind, guid, "").map_err(|error| self.refused(&error))?;
        self.builder.node(node).line = Some(self.line);
        Ok(node)
    }

    /// The node with this GUID, added if it is new.
    pub fn node(&mut self, kind: NodeKind, guid: Guid) -> Result<NodeRef, Diagnostic> {
        if let Some(&node) = self.by_guid.get(&guid) {
            return Ok(node);
        }
        let node = self.add(kind, guid)?;
        self.by_guid.insert(guid, node);
        Ok(node)
    }

    pub fn find(&self, guid: Guid) -> Option<NodeRef> {
        self.by_guid.get(&guid).copied()
    }

    pub fn is_named(&mut self, guid: Guid, name: &str) -> bool {
        self.find(guid).is_some_and(|node| self.builder.node(node).name.trim() == name.trim())
    }

    pub fn within_limit(&self, rows: usize) -> Result<(), Diagnostic> {
        if rows < MAX_ROWS { Ok(()) } else { Err(self.refused(&BuildError::TooLarge)) }
    }

    /// Adds the node and port, if they are new.
    pub fn side(&mut self, side: Side) -> Result<End, Diagnostic> {
        let end = (self.node(side.kind, side.node)?, side.number);
        self.name(end.0, side.name);
        self.reach(end)?;
        if self.builder.peer(end).is_none() {
            self.address(end, side.port, side.lid, 0);
        }
        Ok(end)
    }

    /// Adds a cable as its `near` end lists it.
    pub fn link(
        &mut self,
        near: Side,
        far: Side,
        link: Option<LinkType>,
    ) -> Result<[End; 2], Diagnostic> {
        let a = self.side(near)?;
        let b = self.side(far)?;
        let ends = self.cable(a, b, link)?;
        for (end, side) in ends.into_iter().zip([near, far]) {
            self.address(end, side.port, side.lid, 0);
        }
        self.listed.insert(ends[0]);
        self.awaited.entry(ends[1]).or_insert(self.line);
        Ok(ends)
    }

    /// A whole capture lists each cable from both ends, where the node there is of a kind that it
    /// `lists`.
    pub fn note_one_sided(&mut self, lists: impl Fn(NodeKind) -> bool) {
        let mut missing: Vec<_> =
            self.awaited.drain().filter(|(end, _)| !self.listed.contains(end)).collect();
        missing.sort_by_key(|&(end, line)| (line, end));
        for ((node, port), line) in missing {
            let node = self.builder.node(node);
            if lists(node.kind) {
                self.gaps.add("topology::one-sided", line, || {
                    let what = format!(
                        "it has no line for \"{}\" port {port}, to which this cable leads",
                        node.name.trim()
                    );
                    (format!("the capture is cut off or incomplete: {what}"), CAPTURE_AGAIN.into())
                });
            }
        }
    }

    /// Notes a link that is up but carries no traffic.
    pub fn state(&mut self, state: &str, active: &str) {
        if !state.eq_ignore_ascii_case(active) {
            self.warnings.add("topology::not-active", self.line, || {
                let help = "it carries no traffic until a subnet manager brings it up";
                (format!("a link is up but not active: {state}"), help.into())
            });
        }
    }

    /// Gives a node its description, unless it has one.
    pub fn name(&mut self, node: NodeRef, name: &str) {
        let node = self.builder.node(node);
        if node.name.is_empty() {
            name.clone_into(&mut node.name);
        }
    }

    pub fn reach(&mut self, end: End) -> Result<(), Diagnostic> {
        self.builder.reach(end).map_err(|error| self.refused(&error))
    }

    /// Records what a line says of the addresses of a port, which must exist.
    pub fn address(&mut self, end: End, guid: Option<Guid>, lid: Option<u64>, lmc: u64) {
        if let Some(guid) = guid {
            self.builder.set_guid(end, guid);
        }
        if let Some(lid) = lid.and_then(|lid| PortLid::new(lid, lmc)) {
            self.builder.set_lid(end, lid);
        }
    }

    /// Cables two ports and returns them. An adapter's port that is seen at two switch ports is
    /// two adapters with one GUID, so the end returned may be on a new node.
    pub fn cable(
        &mut self,
        near: End,
        far: End,
        link: Option<LinkType>,
    ) -> Result<[End; 2], Diagnostic> {
        let near = self.own_end(near, far)?;
        let far = self.own_end(far, near)?;
        self.builder.cable(near, far, link).map_err(|error| self.refused(&error))?;
        Ok([near, far])
    }

    fn own_end(&mut self, end: End, peer: End) -> Result<End, Diagnostic> {
        let taken = self.builder.peer(end).is_some_and(|first| first != peer);
        let node = self.builder.node(end.0);
        if !taken || node.kind == NodeKind::Switch {
            return Ok(end);
        }
        if !self.twins.contains_key(&peer) {
            let kind = node.kind;
            let guid = node.guid;
            let name = node.name.clone();
            let twin = self.add(kind, guid)?;
            self.name(twin, &name);
            self.twins.insert(peer, (twin, end.1));
        }
        Ok(self.twins[&peer])
    }

    /// Passes on a link type that was understood, and notes one that was not.
    pub fn known(&mut self, link: Option<LinkType>, text: &str) -> Option<LinkType> {
        if link.is_none() {
            let room = self.unknown_links.len() < 8;
            match self.unknown_links.iter_mut().find(|(known, ..)| known == text) {
                Some((.., count)) => *count += 1,
                None if room => self.unknown_links.push((text.to_owned(), self.line, 1)),
                None => {}
            }
        }
        link
    }

    /// Notes a line that starts like a record and is none.
    pub fn damaged(&mut self, text: &str) {
        self.gaps.add("topology::damaged-line", self.line, || {
            let start: String = text.trim().chars().take(60).collect();
            (format!("this line is cut off or damaged: {start}"), CAPTURE_AGAIN.into())
        });
    }

    /// Notes the complaint that a discovery tool prints when a node does not answer.
    pub fn complaint(&mut self, text: &str) {
        if is_complaint(text) {
            self.warnings.add("topology::no-answer", self.line, || {
                let text: String = text.trim().chars().take(160).collect();
                let help = "a node did not answer, so it and what is behind it may be missing";
                (format!("the tool complained: {text}"), help.into())
            });
        }
    }

    pub fn finish(self, format: Format, file: &str) -> Result<Capture, Diagnostic> {
        let (fabric, lids) = self.builder.build();
        let (fabric, lids) = merge_planes(&fabric, &lids).unwrap_or((fabric, lids));
        if fabric.nodes().len() == 0 {
            let message = "the file ends before its first node";
            return Err(Diagnostic::error("topology::empty", message, CAPTURE_AGAIN).at(self.line));
        }
        let mut warnings = self.warnings.finish(file);
        warnings.extend(self.unknown_links.iter().map(|(text, line, count)| {
            let message = format!("unknown link type \"{text}\" on {}", counted(count, "port"));
            let help = "such a link is taken to be like its other end, or like most in the fabric";
            Diagnostic::warning("topology::unknown-speed", message, help).at(*line).in_file(file)
        }));
        Ok(Capture {
            fabric,
            lids,
            format,
            warnings,
            gaps: self.gaps.finish(file),
            sample: self.sample,
            adaptive_sls: self.adaptive_sls,
            engine: self.engine,
        })
    }
}
