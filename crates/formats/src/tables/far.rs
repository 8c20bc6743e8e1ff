//! The port groups in ibdiagnet's `.far`. Its static ports are read like any table.

use std::io::{self, Write};

use hopweave_model::{
    Address, Diagnostic, Fabric, GroupId, GroupSource, GroupWriter, Lid, Lids, NO_ROUTE, Pick,
    PortGroups, Routing,
};
use rustc_hash::FxHashMap;

use super::read::{Dump, damaged};
use crate::cursor::Cursor;

/// A switch has at most a few thousand groups.
const MAX_GROUPS: usize = 1 << 16;

/// The groups of all switches read so far.
#[derive(Default)]
pub(super) struct Far {
    writer: GroupWriter,
    /// Of the switch in hand, by number: the ports, and the group under each way to pick.
    defined: FxHashMap<u64, (Vec<u8>, [Option<GroupId>; 2])>,
    is_in_groups: bool,
}

pub(super) fn is_heading(text: &str) -> bool {
    ["Groups Definition", "LFT Definition"].iter().any(|words| Cursor(text).words(words).is_some())
}

impl Far {
    pub fn start_switch(&mut self) {
        self.defined.clear();
        self.is_in_groups = false;
    }

    /// Takes a line that is no row of a table: a heading, or `group subgroup whbf ports`.
    pub fn note(&mut self, text: &str) -> Result<(), Diagnostic> {
        if is_heading(text) {
            self.is_in_groups = Cursor(text).words("Groups Definition").is_some();
        }
        let mut cells = text.split_whitespace();
        let Some(Ok(number)) = cells.next().filter(|_| self.is_in_groups).map(str::parse) else {
            return Ok(());
        };
        // Every port ends with a comma, and the numbers before the ports have none.
        let ports = cells.skip_while(|cell| !cell.contains(',')).flat_map(|cell| cell.split(','));
        let ports: Result<Vec<u8>, _> =
            ports.filter(|port| !port.is_empty()).map(str::parse).collect();
        let ports =
            ports.map_err(|_| damaged("this group has a port that is no number up to 255"))?;
        if ports.is_empty() && text.split_whitespace().count() > 3 {
            return Err(damaged("the ports of this group do not end with commas"));
        } else if self.defined.len() == MAX_GROUPS {
            return Err(damaged(&format!("a switch has more than {MAX_GROUPS} groups")));
        }
        // A switch prefers some subgroups, but may take a port of any.
        let (all, _) = self.defined.entry(number).or_default();
        all.extend(ports);
        all.sort_unstable();
        all.dedup();
        Ok(())
    }

    /// The group of a row, `LID port state group`.
    pub fn group_of(&mut self, row: &str) -> Result<GroupId, Diagnostic> {
        let mut cells = row.split_whitespace().skip(2);
        let state = cells.next().unwrap_or_default();
        let is = |name: &str| state.eq_ignore_ascii_case(name);
        let pick = match () {
            () if is("Static") => return Ok(GroupId::default()),
            () if is("Free") => Pick::Free,
            // A bounded flow keeps its port for as long as it lasts.
            () if is("HBF") || is("Bounded") => Pick::Hashed,
            () => return Err(damaged("this row's state is not Static, Free, Bounded or HBF")),
        };
        let number = cells.next().and_then(|cell| cell.parse().ok());
        let group = number.and_then(|number| self.defined.get_mut(&number));
        let (ports, ids) = group.ok_or_else(|| damaged("this row names no group of its switch"))?;
        Ok(*ids[pick as usize].get_or_insert_with(|| self.writer.group(ports, pick)))
    }

    /// Notes a row's group. A row of a private table adds its ports, the static one too, to those
    /// of the first table.
    pub fn enter(&mut self, dump: &mut Dump, lid: usize, group: GroupId, private_port: Option<u8>) {
        if lid > Lid::COUNT {
            return;
        }
        dump.groups.resize(dump.groups.len().max(lid + 1), GroupId::default());
        let Some(port) = private_port else {
            dump.groups[lid] = group;
            return;
        };
        let each = [dump.groups[lid], group].map(|id| self.writer.get(id));
        let mut ports =
            Vec::from_iter(each.iter().flatten().flat_map(|group| &group.ports).copied());
        let own = dump.ports.get(lid).copied();
        if ports.is_empty() && (own == Some(port) || port == NO_ROUTE) {
            return;
        }
        ports.extend(own.into_iter().chain([port]).filter(|&port| port != NO_ROUTE));
        ports.sort_unstable();
        ports.dedup();
        dump.groups[lid] = self.writer.group(&ports, Pick::Free);
    }

    /// `columns` has the LID under which each address stands in the dumps.
    pub fn finish(
        mut self,
        dumps: &[Option<Dump>],
        columns: impl Iterator<Item = (Address, usize)>,
        source: GroupSource,
    ) -> Option<PortGroups> {
        for (address, lid) in columns {
            let group = |dump: &Option<Dump>| dump.as_ref()?.groups.get(lid).copied();
            let column = Vec::from_iter(dumps.iter().map(|dump| group(dump).unwrap_or_default()));
            self.writer.set([address], &column);
        }
        self.writer.finish(source)
    }
}

/// Writes static ports and groups as a `.far`.
pub fn write_far(
    fabric: &Fabric,
    lids: &Lids,
    routing: &Routing,
    out: &mut dyn Write,
) -> io::Result<()> {
    let lfts = &routing.lfts;
    let mut rows = Vec::new();
    for endpoint in fabric.endpoints() {
        let own = lids.get(endpoint).into_iter().flat_map(|lid| lid.all());
        rows.extend(own.zip(lfts.addresses().of(endpoint)));
    }
    rows.extend(lfts.aliases().map(|(to, alias)| (alias.lid, to)));
    rows.sort_unstable();
    let top = rows.last().map_or(0, |(lid, _)| lid.get());
    writeln!(out, "# Port groups, written by hopweave\n\nFile version: 2")?;
    for switch in fabric.switches() {
        let group_at = |to| routing.groups.as_ref()?.at(switch, to);
        let mut groups =
            Vec::from_iter(rows.iter().filter_map(|&(_, to)| Some(&group_at(to)?.ports)));
        groups.sort_unstable();
        groups.dedup();
        writeln!(out, "\nSwitch {}\n\nGroups Definition:", fabric.node(switch).guid)?;
        writeln!(out, "Group  Sub Group  WHBF  Ports\n{:-<40}", "")?;
        for (ports, number) in groups.iter().zip(1..) {
            let list = String::from_iter(ports.iter().map(|port| format!("{port},")));
            writeln!(out, "{number:<6} 0          0     {list}")?;
        }
        writeln!(out, "\nLFT Definition:\nPLFT_NUM: 0, top: {top:#06x}")?;
        writeln!(out, "LID     Static Port  Lid State  Group\n{:-<40}", "")?;
        for &(lid, to) in &rows {
            let (state, number) = group_at(to).map_or(("Static", 0), |group| {
                let state = if group.pick == Pick::Free { "Free" } else { "HBF" };
                (state, 1 + groups.partition_point(|ports| **ports < group.ports))
            });
            writeln!(out, "{:#06x}  {:<12} {state:<10} {number}", lid.get(), lfts.get(switch, to))?;
        }
    }
    Ok(())
}
