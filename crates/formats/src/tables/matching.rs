//! Matches rows to a fabric's endpoints, and tells a bad dump from a bad fabric.

use hopweave_model::{
    Address, Alias, Diagnostic, EndpointId, GroupSource, Guid, Lfts, Lid, Lids, NO_ROUTE, PortLid,
    counted, listed,
};
use rustc_hash::FxHashMap;

use super::read::{Dump, Place, damaged};
use super::{Age, SAME_SWEEP, Tables, TablesReader};

impl TablesReader<'_> {
    /// The tables, if they are whole and belong to this fabric.
    pub fn finish(mut self) -> Result<Tables, Diagnostic> {
        let fabric = self.fabric;
        let by_guid = fabric.endpoints().map(|end| (fabric.endpoint(end).guid, end)).collect();
        let (lids, in_dump) = self.match_lids(&by_guid)?;
        let mut lfts = Lfts::within_limit(fabric, lids.addresses())?;
        let mut columns = Vec::new();
        for endpoint in fabric.endpoints() {
            let dumped = in_dump[endpoint.index()].into_iter().flat_map(PortLid::all);
            columns.extend(lfts.addresses().of(endpoint).zip(dumped.map(|l| usize::from(l.get()))));
        }
        let unknown = self.check_whole(&columns)?;
        // In bands of switches, so that both sides of the transposition stay in cache.
        for (band, dumps) in self.dumps.chunks(64).enumerate() {
            for &(address, lid) in &columns {
                for (entry, dump) in lfts.column_mut(address)[64 * band..].iter_mut().zip(dumps) {
                    let port = dump.as_ref().and_then(|dump| dump.ports.get(lid));
                    *entry = port.copied().unwrap_or(NO_ROUTE);
                }
            }
        }
        for (switch, dump) in fabric.switches().zip(&self.dumps) {
            for (guid, port) in dump.iter().flat_map(|dump| &dump.by_guid) {
                if let Some(&endpoint) = by_guid.get(guid) {
                    lfts.set(switch, endpoint.into(), *port);
                }
            }
        }
        self.check_last_hops(&lfts)?;
        self.match_aliases(&mut lfts, &lids, &columns, &by_guid);
        let aliases = lfts.aliases().map(|(to, alias)| (to, usize::from(alias.lid.get())));
        let source =
            if self.has_private_tables { GroupSource::PrivateTables } else { GroupSource::Dump };
        let has_groups = self.dumps.iter().flatten().any(|dump| !dump.groups.is_empty());
        let columns = columns.into_iter().chain(aliases).filter(|_| has_groups);
        let groups = self.far.finish(&self.dumps, columns, source);
        Ok(Tables {
            lfts,
            lids,
            unknown,
            groups,
            shows_groups: self.shows_groups,
            has_private_tables: self.has_private_tables,
            warnings: self.warnings,
        })
    }

    fn placed(&self, diagnostic: Diagnostic, place: Place) -> Diagnostic {
        diagnostic.at(place.line).in_file(&self.files[place.file])
    }

    /// The LIDs to go on with, and the LIDs under which each endpoint's rows stand in the dump.
    fn match_lids(
        &mut self,
        by_guid: &FxHashMap<Guid, EndpointId>,
    ) -> Result<(Lids, Vec<Option<PortLid>>), Diagnostic> {
        let fabric = self.fabric;
        let mut spans: Vec<Option<(usize, usize, Place)>> = vec![None; fabric.endpoints().len()];
        let mut strangers = Vec::new();
        for (lid, owner) in self.owners.iter().enumerate() {
            let Some((guid, place)) = *owner else { continue };
            match by_guid.get(&guid) {
                Some(end) => spans[end.index()].get_or_insert((lid, lid, place)).1 = lid,
                None => strangers.push((lid, guid, place)),
            }
        }
        // A host may have many virtual ports, so only what leads to no host of the dump counts.
        strangers.retain(|&(lid, ..)| {
            Alias::owner_of(fabric, &self.column(lid))
                .is_none_or(|host| spans[host.index()].is_none())
        });
        if let Some(&(_, guid, place)) = strangers.first()
            && strangers.len() > spans.iter().flatten().count()
        {
            let count = counted(strangers.len(), "LID");
            let message = format!(
                "these tables are of another fabric: they route {count} of ports that it lacks, \
                 such as {guid}"
            );
            let error = Diagnostic::error("tables::other-fabric", message, SAME_SWEEP);
            return Err(self.placed(error, place));
        }

        let mut lids = self.lids.clone();
        let mut in_dump = Vec::new();
        let mut moved = Vec::new();
        for (endpoint, span) in fabric.endpoints().zip(spans) {
            let known = self.lids.get(endpoint);
            let Some((first, last, place)) = span else {
                // Rows that name some other port are not this one's, whatever its LID.
                in_dump
                    .push(known.filter(|lid| self.owners[usize::from(lid.base.get())].is_none()));
                continue;
            };
            let lmc = (first ^ last).checked_ilog2().map_or(0, |bit| bit as u8 + 1);
            if lmc > 7 {
                let name = fabric.endpoint_name(endpoint);
                let error = damaged(&format!("{name} has both LID {first:#x} and LID {last:#x}"));
                return Err(self.placed(error, place));
            }
            let lmc = lmc.max(known.map_or(0, |lid| lid.lmc));
            let dumped = PortLid::new((first >> lmc << lmc) as u64, lmc.into());
            if known.is_some_and(|known| Some(known.base) != dumped.map(|lid| lid.base)) {
                moved.push((endpoint, place));
            }
            lids.set(endpoint, known.map(|lid| PortLid { lmc, ..lid }).or(dumped));
            in_dump.push(dumped);
        }
        if let Some(&(endpoint, place)) = moved.first() {
            let count = counted(moved.len(), "port");
            let name = fabric.endpoint_name(endpoint);
            let message = format!("tables and cabling give other LIDs to {count}, such as {name}");
            let help = "rows were matched by port GUID, as OpenSM's file engine matches them";
            let warning = Diagnostic::warning("tables::other-lids", message, help);
            self.warnings.push(self.placed(warning, place));
        }
        Ok((lids, in_dump))
    }

    /// Each switch's port for a LID.
    fn column(&self, lid: usize) -> Vec<u8> {
        let port = |dump: &Option<Dump>| dump.as_ref()?.ports.get(lid).copied();
        self.dumps.iter().map(|dump| port(dump).unwrap_or(NO_ROUTE)).collect()
    }

    /// Keeps the routes to LIDs that no port reports, where they lead to a host: those of virtual
    /// ports, or of an LMC that the cabling's format does not show. Warns of the others.
    fn match_aliases(
        &mut self,
        lfts: &mut Lfts,
        lids: &Lids,
        columns: &[(Address, usize)],
        by_guid: &FxHashMap<Guid, EndpointId>,
    ) {
        let fabric = self.fabric;
        let longest = self.dumps.iter().flatten().map(|dump| dump.ports.len()).max();
        let mut is_owned = vec![false; Lid::COUNT + 1];
        for &(_, lid) in columns {
            is_owned[lid] = true;
        }
        let owners_now = lids.owners();
        let mut aliases = Vec::new();
        let mut strays = Vec::new();
        for number in (1..longest.unwrap_or(0)).filter(|&lid| !is_owned[lid]) {
            let column = self.column(number);
            if column.iter().all(|&port| port == NO_ROUTE) {
                continue;
            }
            let guid = self.owners[number].map(|(guid, _)| guid);
            // An adapter that took another's place has no routes of its own in earlier tables.
            let has_routes = |host: &EndpointId| {
                lfts.column((*host).into()).iter().any(|&port| port != NO_ROUTE)
            };
            let is_free = owners_now[number].is_empty()
                && guid.is_none_or(|guid| !by_guid.contains_key(&guid));
            match Alias::owner_of(fabric, &column).filter(has_routes).zip(Lid::new(number as u64)) {
                Some((owner, lid)) if is_free => aliases.push((Alias { owner, lid, guid }, column)),
                _ => strays.push((number, guid)),
            }
        }
        lfts.set_aliases(aliases);
        let Some(&(first, guid)) = strays.first().filter(|_| self.age == Age::Current) else {
            return;
        };
        let count = counted(strays.len(), "LID");
        let (code, example) = match guid {
            Some(guid) => ("tables::unknown-port", guid.to_string()),
            None => ("tables::unowned-lid", format!("{first:#x}")),
        };
        let message =
            format!("the tables route {count} of ports that the cabling lacks, such as {example}");
        let help = "those rows lead to no host and are left out; the ports may have gone since \
                    the last sweep";
        let place = self.owners[first].map(|(_, place)| place);
        let place = place.or(self.dumps.iter().flatten().next().map(|dump| dump.last));
        self.warnings
            .push(self.placed(Diagnostic::warning(code, message, help), place.unwrap_or_default()));
    }

    /// Refuses an incomplete dump, and returns the addresses that the dumping tool left out.
    fn check_whole(&mut self, columns: &[(Address, usize)]) -> Result<Vec<Address>, Diagnostic> {
        let fabric = self.fabric;
        let dumps = || self.dumps.iter().flatten();
        let longest = dumps().map(|dump| dump.ports.len()).max().unwrap_or_default();
        let top = columns.iter().map(|&(_, lid)| lid).max().unwrap_or_default();
        let omitted = top % 64 == 0
            && longest <= top
            && dumps().all(|dump| dump.from_switch && dump.top == Some(top));
        let lids = columns.iter().map(|&(_, lid)| lid).filter(|&lid| !omitted || lid < top);
        let expected = lids.max().unwrap_or_default();
        for (switch, dump) in fabric.switches().zip(&self.dumps) {
            let Some(dump) = dump.as_ref().filter(|dump| !dump.closed) else { continue };
            let others = if dumps().count() > 1 { longest.saturating_sub(1) } else { usize::MAX };
            if dump.ports.len() <= expected.min(dump.top.unwrap_or(others)) {
                let name = &fabric.node(switch).name;
                let last = dump.ports.len().saturating_sub(1);
                let message = format!(
                    "the dump is cut off: the table of {name} stops at LID {last:#x} of {top:#x}"
                );
                let error = Diagnostic { code: "tables::cut-off", ..damaged(&message) };
                return Err(self.placed(error, dump.last));
            }
        }
        let missing: Vec<_> =
            fabric.switches().filter(|s| self.dumps[s.index()].is_none()).collect();
        if !missing.is_empty() {
            let names = listed(missing.iter().map(|&switch| &fabric.node(switch).name), 3);
            let what = format!("no table for {} ({names})", counted(missing.len(), "switch"));
            let end = dumps().map(|dump| dump.last).max_by_key(|place| (place.file, place.line));
            let end = end.unwrap_or(Place { file: 0, line: 1 });
            if self.age == Age::Current || missing.len() == self.dumps.len() {
                let message =
                    format!("the dump is cut off, incomplete or of another fabric: it has {what}");
                return Err(
                    self.placed(Diagnostic::error("tables::incomplete", message, SAME_SWEEP), end)
                );
            }
            let help = "such a switch is taken to be new; if it is not, the dump is cut off: take \
                        it again";
            let warning = Diagnostic::warning(
                "tables::new-switch",
                format!("the earlier dump has {what}"),
                help,
            );
            self.warnings.push(self.placed(warning, end));
        }
        let unknown = columns.iter().filter(|&&(_, lid)| omitted && lid == top);
        Ok(unknown.map(|&(address, _)| address).collect())
    }

    /// Tables whose switches look for most of their own hosts elsewhere fit some other cabling.
    fn check_last_hops(&self, lfts: &Lfts) -> Result<(), Diagnostic> {
        let fabric = self.fabric;
        let hops = fabric.hosts().filter_map(|host| Some((host, fabric.attachment(host)?)));
        let wrong =
            hops.filter(|&(h, (s, port))| ![port, NO_ROUTE].contains(&lfts.get(s, h.into())));
        let wrong: Vec<_> = wrong.collect();
        if wrong.len() < 4 || 2 * wrong.len() <= fabric.hosts().len() {
            return Ok(());
        }
        let (host, (switch, port)) = wrong[0];
        let message = format!(
            "these tables are of another fabric: {} are not where they route them, such as {} on \
             {} port {port}",
            counted(wrong.len(), "host"),
            fabric.endpoint_name(host),
            fabric.node(switch).name,
        );
        let place = self.dumps[switch.index()].as_ref().map(|dump| dump.last).unwrap_or_default();
        Err(self.placed(Diagnostic::error("tables::other-fabric", message, SAME_SWEEP), place))
    }
}
