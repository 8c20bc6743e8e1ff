//! What the plugin and the engine tell each other. Both send lines of text, and some lines are
//! followed by as many bytes as they name. `plugin/hopweave.c` has the other end.

use std::collections::HashMap;
use std::io::{self, Write};

use hopweave_formats::{Lines, NameMap, read_topology, write_lanes_for_opensm};
use hopweave_load::SweepOutcome;
use hopweave_model::{Diagnostic, Guid, Lfts, Multicast, NO_ROUTE, Routing, Subnet};
use hopweave_verify::SpanningTree;

/// The first line of a request. A plugin of another version is refused.
const GREETING: &str = "hopweave sweep 1";

/// A subnet as OpenSM has just swept it.
pub(super) struct Sweep {
    pub subnet: Subnet,
    /// The port of the subnet manager.
    pub manager: Option<Guid>,
    /// The tables that this run of OpenSM last sent, if it has sent any.
    pub present: Option<Lfts>,
    /// The members of each group.
    pub groups: Multicast,
}

fn garbled() -> Diagnostic {
    Diagnostic::error(
        "plugin::version",
        "the plugin is not of this release of hopweave",
        "build it again with hopweave plugin, and restart OpenSM",
    )
}

fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a str> {
    let end = rest.iter().position(|&byte| byte == b'\n')?;
    str::from_utf8(&rest.split_off(..=end)?[..end]).ok()
}

/// The parts of a request, before they are matched with the cabling.
#[derive(Default)]
struct Parts<'a> {
    cabling: &'a [u8],
    manager: Option<Guid>,
    /// By switch: its port for each LID.
    tables: HashMap<Guid, &'a [u8]>,
    /// Each multicast LID with the port GUID of a member.
    members: Vec<(u16, Guid)>,
}

impl<'a> Parts<'a> {
    fn of(mut rest: &'a [u8]) -> Option<Self> {
        take_line(&mut rest).filter(|&line| line == GREETING)?;
        let mut parts = Self::default();
        loop {
            match take_line(&mut rest)?.split(' ').collect::<Vec<_>>()[..] {
                ["manager", guid] => parts.manager = Guid::parse(guid),
                ["cabling", bytes] => {
                    parts.cabling = rest.split_off(..bytes.parse::<usize>().ok()?)?
                }
                ["table", guid, bytes] => {
                    let ports = rest.split_off(..bytes.parse::<usize>().ok()?)?;
                    parts.tables.insert(Guid::parse(guid)?, ports);
                }
                ["member", lid, guid] => {
                    parts.members.push((lid.parse().ok()?, Guid::parse(guid)?))
                }
                ["end"] => return Some(parts),
                _ => return None,
            }
        }
    }
}

impl Sweep {
    pub fn read(request: &[u8]) -> Result<Self, Diagnostic> {
        let parts = Parts::of(request).ok_or_else(garbled)?;
        let capture =
            read_topology(Lines::new("the swept subnet", parts.cabling)?, &NameMap::default())?;
        let subnet = Subnet::new(capture.fabric, capture.lids);
        let fabric = &subnet.fabric;

        let row = |switch| parts.tables.get(&fabric.node(switch).guid).copied().unwrap_or_default();
        let rows: Vec<_> = fabric.switches().map(row).collect();
        let mut present = None;
        if rows.iter().any(|row| row.iter().any(|&port| port != NO_ROUTE && port != 0)) {
            let lfts = present.insert(Lfts::within_limit(fabric, subnet.lids.addresses())?);
            for (lid, endpoint, offset) in subnet.lids.all() {
                let column = lfts.column_mut(lfts.addresses().nth(endpoint, offset));
                for (entry, row) in column.iter_mut().zip(&rows) {
                    *entry = row.get(usize::from(lid.get())).copied().unwrap_or(NO_ROUTE);
                }
            }
        }

        let by_guid = fabric.by_guid();
        let mut groups = Multicast::default();
        for (lid, guid) in parts.members {
            let place = by_guid.get(&guid).and_then(|&member| fabric.attachment(member));
            let port = place.and_then(|(switch, number)| fabric.port_at(switch, number));
            groups.0.entry(lid).or_default().extend(port);
        }
        Ok(Self { subnet, manager: parts.manager, present, groups })
    }
}

/// What OpenSM is to install.
pub(super) struct Routes {
    pub routing: Routing,
    pub tree: SpanningTree,
    /// Whether they are a stage, so that OpenSM must sweep again.
    pub is_stage: bool,
}

/// Writes the answer. One without routes has OpenSM take its fallback.
pub(super) fn write_answer(
    outcome: &SweepOutcome,
    routes: Option<(&Subnet, &Routes)>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "report {}", serde_json::to_string(outcome)?)?;
    let Some((Subnet { fabric, lids, .. }, Routes { routing, tree, is_stage })) = routes else {
        return out.flush();
    };
    if *is_stage {
        writeln!(out, "again")?;
    }
    if !routing.is_plain() {
        write_lanes_for_opensm(fabric, routing, out)?;
    }
    for (switch, up) in fabric.switches().zip(&tree.0) {
        let number = up.map_or(0, |port| fabric.port(port).number);
        writeln!(out, "#up {} {number}", fabric.node(switch).guid)?;
    }
    let addresses = routing.lfts.addresses();
    let place = |(lid, endpoint, offset): (hopweave_model::Lid, _, _)| {
        (usize::from(lid.get()), addresses.nth(endpoint, offset).index())
    };
    let places: Vec<_> = lids.all().map(place).collect();
    let mut table = vec![NO_ROUTE; places.iter().map(|place| place.0 + 1).max().unwrap_or(1)];
    let switches: Vec<_> = fabric.switches().collect();
    // Tables are kept by destination, and a band of rows fits the cache.
    for band in switches.chunks(64) {
        let rows = routing.lfts.rows(band[0].index()..band[0].index() + band.len());
        for (&switch, row) in band.iter().zip(rows.chunks(addresses.all().len())) {
            for &(lid, address) in &places {
                table[lid] = row[address];
            }
            writeln!(out, "table {} {}", fabric.node(switch).guid, table.len())?;
            out.write_all(&table)?;
        }
    }
    writeln!(out, "end")?;
    out.flush()
}
