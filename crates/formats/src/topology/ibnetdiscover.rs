//! `ibnetdiscover` output, plain or with `-f` or `-g`, and the ibsim net files that share its form.

use std::io::{self, Write};

use hopweave_model::{Diagnostic, End, Fabric, Guid, Lids, LinkType, NodeKind, NodeRef, PortId};
use rustc_hash::FxHashMap;

use super::assembly::{Assembly, CAPTURE_AGAIN};
use crate::Lines;
use crate::cursor::Cursor;

const KINDS: [(&str, NodeKind); 4] = [
    ("Switch", NodeKind::Switch),
    ("Ca", NodeKind::Adapter),
    ("Hca", NodeKind::Adapter),
    ("Rt", NodeKind::Router),
];

/// `Switch 36 "id"`, leaving the cursor at the comment.
fn header<'a>(cursor: &mut Cursor<'a>) -> Option<(NodeKind, u8, &'a str)> {
    cursor.attempt(|cursor| {
        let (_, kind) = KINDS.iter().find(|(word, _)| cursor.word(word).is_some())?;
        Some((*kind, cursor.decimal()?, cursor.quoted()?))
    })
}

pub(crate) fn recognise(text: &str) -> bool {
    header(&mut Cursor(text)).is_some() || guid_line(Cursor(text)).is_some()
}

/// `switchguid=0x..`, and whether it is a switch's.
fn guid_line(mut cursor: Cursor) -> Option<(bool, Guid)> {
    let keys = ["switchguid", "caguid", "hcaguid", "rtguid"];
    let key = keys.iter().position(|key| cursor.word(key).is_some())?;
    cursor.word("=")?;
    Some((key == 0, cursor.guid()?))
}

/// One end of a port line: `[3]`, `[3][ext 12]` or `[1](guid)`.
struct PortField {
    number: u8,
    panel: Option<u64>,
    guid: Option<Guid>,
}

fn port_field(cursor: &mut Cursor) -> Option<PortField> {
    let number = cursor.between("[", Cursor::decimal, "]")?;
    let panel = cursor.between("[", |cursor| cursor.field("ext"), "]");
    Some(PortField { number, panel, guid: cursor.between("(", Cursor::guid, ")") })
}

#[derive(Default)]
struct Reader {
    /// Nodes whose id is free text, as in ibsim's files.
    by_id: FxHashMap<String, NodeRef>,
    /// By node: whether it has a record of its own.
    described: Vec<bool>,
    /// By node: the ports that its own record lists, as bits.
    listed: Vec<[u64; 4]>,
    /// Each port that a peer's record names, and that line.
    named: Vec<(End, u32)>,
    /// Each further record of a switch: its line, and the ports that the one before listed.
    repeated: Vec<(NodeRef, u32, [u64; 4])>,
    current: Option<NodeRef>,
    /// The system GUID of the next record.
    system: Option<Guid>,
    /// The next GUID for an adapter and for a switch without one, counted as ibsim does.
    next_guid: [u64; 2],
}

pub(crate) fn read(lines: &mut Lines, assembly: &mut Assembly) -> Result<(), Diagnostic> {
    let mut reader = Reader { next_guid: [0x10_0000, 0x20_0000], ..Reader::default() };
    while let Some(line) = lines.next()? {
        assembly.line = line.number;
        let text = line.text();
        let mut cursor = Cursor(&text);
        if let Some(near) = port_field(&mut cursor) {
            // A shell's report of a background job starts with a number in brackets too.
            let is_port = cursor.rest().starts_with(['"', '(', '[']) || cursor.rest().is_empty();
            if is_port && reader.port(&near, cursor, assembly)?.is_none() {
                assembly.damaged(&text);
            }
        } else if let Some((kind, ports, id)) = header(&mut cursor) {
            reader.record(kind, ports, id, cursor, assembly)?;
        } else if let Some((is_switch, guid)) = guid_line(cursor) {
            reader.next_guid[usize::from(is_switch)] = guid.0;
            reader.current = None;
        } else if cursor.words("sysimgguid =").is_some() {
            reader.system = cursor.guid();
        } else if text.len() > 32 {
            assembly.complaint(&text);
        }
    }
    reader.note_gaps(assembly);
    Ok(())
}

/// The kind and GUID in an id such as `S-0002c90000000010`.
fn identity(id: &str) -> Option<(NodeKind, Guid)> {
    let kind = match id.as_bytes() {
        [b'S' | b's', b'-', ..] => NodeKind::Switch,
        [b'H' | b'h', b'-', ..] => NodeKind::Adapter,
        [b'R' | b'r', b'-', ..] => NodeKind::Router,
        _ => return None,
    };
    Some((kind, Guid::parse(&id[2..]).filter(|_| id.len() > 8)?))
}

impl Reader {
    fn node(&mut self, id: &str, assembly: &mut Assembly) -> Result<NodeRef, Diagnostic> {
        let node = match (identity(id), self.by_id.get(id)) {
            (Some((kind, guid)), _) => assembly.node(kind, guid)?,
            (None, Some(&node)) => node,
            (None, None) => {
                // Its own record will give its kind and GUID.
                let node = assembly.add(NodeKind::Switch, Guid(!(self.by_id.len() as u64)))?;
                assembly.name(node, id);
                *self.by_id.entry(id.to_owned()).or_insert(node)
            }
        };
        if node.index() >= self.described.len() {
            self.described.resize(node.index() + 1, false);
            self.listed.resize(node.index() + 1, [0; 4]);
        }
        Ok(node)
    }

    fn record(
        &mut self,
        kind: NodeKind,
        ports: u8,
        id: &str,
        mut comment: Cursor,
        assembly: &mut Assembly,
    ) -> Result<(), Diagnostic> {
        let node = self.node(id, assembly)?;
        self.current = Some(node);
        assembly.reach((node, ports.min(254)))?;
        let first = !std::mem::replace(&mut self.described[node.index()], true);
        if !first && kind == NodeKind::Switch {
            self.repeated.push((
                node,
                assembly.line,
                std::mem::take(&mut self.listed[node.index()]),
            ));
        }
        let draft = assembly.builder.node(node);
        if first && identity(id).is_none() {
            let next = &mut self.next_guid[usize::from(kind == NodeKind::Switch)];
            draft.guid = Guid(*next);
            let used = if kind == NodeKind::Switch { 1 } else { u64::from(ports) + 1 };
            *next = next.wrapping_add(used);
        }
        draft.kind = kind;
        draft.system = self.system.take();
        draft.line = Some(assembly.line);
        comment.word("#");
        if let Some(name) = comment.description() {
            name.clone_into(&mut draft.name);
        }
        if kind == NodeKind::Switch && comment.until("lid").is_some() {
            assembly.address((node, 0), None, comment.number(), comment.field("lmc").unwrap_or(0));
        }
        Ok(())
    }

    /// Returns `None` for a line that makes no sense.
    fn port(
        &mut self,
        near: &PortField,
        mut cursor: Cursor,
        assembly: &mut Assembly,
    ) -> Result<Option<()>, Diagnostic> {
        let (Some(node), Some(id), Some(far)) =
            (self.current, cursor.quoted(), port_field(&mut cursor))
        else {
            return Ok(None);
        };
        let peer = self.node(id, assembly)?;
        let width = cursor.attempt(|cursor| cursor.words("w =").and_then(|()| cursor.number()));
        cursor.until("#");
        let own_lid = cursor.field("lid");
        let lmc = cursor.field("lmc");
        let name = cursor.description();
        let peer_lid = cursor.field("lid");
        let link = match cursor.token().filter(|token| name.is_some() && !token.contains('=')) {
            Some(text) => assembly.known(LinkType::parse(text), text),
            None if name.is_none() && cursor.0.contains('"') => return Ok(None),
            None => width.and_then(|width| LinkType::new(width, LinkType::DEFAULT.speed)),
        };
        assembly.name(peer, name.unwrap_or_default());
        let ends = assembly.cable((node, near.number), (peer, far.number), link)?;
        assembly.address(ends[0], near.guid, own_lid, lmc.unwrap_or(0));
        if identity(id).is_some() {
            assembly.address(ends[1], far.guid, peer_lid, 0);
            self.named.push(((peer, far.number), assembly.line));
        }
        for (end, panel) in ends.into_iter().zip([near.panel, far.panel]) {
            if let Some(panel) = panel {
                assembly.builder.set_label(end, &panel.to_string());
            }
        }
        self.listed[node.index()][usize::from(near.number / 64)] |= 1 << (near.number % 64);
        Ok(Some(()))
    }

    /// A whole capture has a record of each node, and lists each cable from both ends.
    fn note_gaps(self, assembly: &mut Assembly) {
        let last = assembly.line;
        if let Some(&(node, line, _)) =
            self.repeated.iter().find(|(node, _, ports)| self.listed[node.index()] != *ports)
        {
            let message = format!(
                "the file holds two captures that differ: \"{}\" has a second record, with other \
                 cables",
                assembly.builder.node(node).name
            );
            return assembly.gaps.add("topology::two-captures", line, || {
                (message, "keep one capture in each file".into())
            });
        }
        let mut undescribed: Vec<_> = self.by_id.into_values().collect();
        for ((node, port), line) in self.named {
            if !self.described[node.index()] {
                undescribed.push(node);
            } else if self.listed[node.index()][usize::from(port / 64)] >> (port % 64) & 1 == 0 {
                let name = &assembly.builder.node(node).name;
                assembly.gaps.add("topology::one-sided", line, || {
                    let message = format!(
                        "the capture is cut off or incomplete: the record of \"{name}\" lacks its \
                         port {port}, to which this cable leads"
                    );
                    (message, CAPTURE_AGAIN.into())
                });
            }
        }
        undescribed.retain(|node| !self.described[node.index()]);
        undescribed.sort_unstable();
        undescribed.dedup();
        for node in undescribed {
            let node = assembly.builder.node(node);
            assembly.gaps.add("topology::cut-off", node.line.unwrap_or(last), || {
                let message = format!(
                    "the capture is cut off or incomplete: it ends at line {last} without a \
                     record of \"{}\", to which this cable leads",
                    node.name
                );
                (message, CAPTURE_AGAIN.into())
            });
        }
    }
}

/// Writes the fabric as `ibnetdiscover` would, which is also a net file for ibsim. Adapters come
/// first, so that ibsim attaches its clients at the first host.
pub fn write_topology(fabric: &Fabric, lids: &Lids, out: &mut dyn Write) -> io::Result<()> {
    let id = |port: PortId| {
        let node = fabric.owner(port);
        let letter = match node.kind {
            NodeKind::Switch => 'S',
            NodeKind::Router => 'R',
            NodeKind::Adapter | NodeKind::Sharp => 'H',
        };
        format!("\"{letter}-{:016x}\"", node.guid.0)
    };
    // ibsim ends a description at its first quote, and has room for 64 bytes.
    let name = |port: PortId| {
        let name = &fabric.owner(port).name;
        name[..name.floor_char_boundary(64)].replace('"', "'")
    };
    let is_switch = |port: PortId| fabric.owner(port).kind == NodeKind::Switch;
    let field = |port: PortId| {
        let panel = fabric.label(port).and_then(|label| label.parse::<u8>().ok());
        let panel = panel.map(|panel| format!("[ext {panel}]")).unwrap_or_default();
        let guid = format!("({:x}) ", fabric.port_guid(port).0);
        format!("[{}]{panel}{}", fabric.port(port).number, if is_switch(port) { "" } else { &guid })
    };
    let lid = |port: PortId| {
        let own = fabric.as_switch(fabric.port(port).node).map(|switch| fabric.endpoint_of(switch));
        let lid = own.or(fabric.port(port).endpoint).and_then(|endpoint| lids.get(endpoint));
        lid.map_or((0, 0), |lid| (lid.base.get(), lid.lmc))
    };
    writeln!(out, "#\n# Topology file: written by hopweave\n#")?;
    let switches = fabric.switches().len();
    for node in fabric.nodes().skip(switches).chain(fabric.nodes().take(switches)) {
        let guid = fabric.node(node).guid.0;
        let ports = fabric.node(node).ports;
        let zero = fabric.port_at(node, 0).expect("every node has a port 0");
        let (key, word) = match fabric.node(node).kind {
            NodeKind::Switch => ("switch", "Switch"),
            NodeKind::Router => ("rt", "Rt"),
            NodeKind::Adapter | NodeKind::Sharp => ("ca", "Ca"),
        };
        let system = fabric.node(node).system.map_or(guid, |system| system.0);
        write!(out, "\nsysimgguid={system:#x}\n{key}guid={guid:#x}\n")?;
        write!(out, "{word}\t{ports} {}\t\t# \"{}\"", id(zero), name(zero))?;
        if is_switch(zero) {
            write!(out, " base port 0 lid {} lmc {}", lid(zero).0, lid(zero).1)?;
        }
        writeln!(out)?;
        for port in fabric.ports_of(node) {
            let Some(peer) = fabric.port(port).peer else { continue };
            write!(out, "{}\t{}{}\t\t# ", field(port), id(peer), field(peer))?;
            if !is_switch(port) {
                write!(out, "lid {} lmc {} ", lid(port).0, lid(port).1)?;
            }
            let link = fabric.port(port).reported.unwrap_or(fabric.port(port).link);
            writeln!(out, "\"{}\" lid {} {link}", name(peer), lid(peer).0)?;
        }
    }
    Ok(())
}
