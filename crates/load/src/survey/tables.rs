//! Reads the switches' tables: unicast, multicast and SL-to-VL.

use std::collections::BTreeMap;

use hopweave_mad::{Attribute, Errand, Mads, SwitchInfo, multicast_masks, sl2vl_of};
use hopweave_model::{
    Alias, Diagnostic, Lfts, Lid, Multicast, NO_ROUTE, PortId, Sl2Vl, SwitchId, Vl, VlMap,
};

use crate::Survey;

/// Each turn of each switch has a table. Beyond this many in all, they are sampled.
const MAX_TURNS: usize = 250_000;

/// The LIDs in one block of a unicast table, and of a multicast one.
const UNICAST_BLOCK: u16 = 64;
const MULTICAST_BLOCK: u16 = 32;

const FIRST_MULTICAST_LID: u16 = 0xC000;

fn unread(name: &str, what: &str) -> Diagnostic {
    Diagnostic::error(
        "live::no-answer",
        format!("{name} did not give its {what}"),
        "try again, or give a longer --mad-timeout",
    )
    .in_file("live")
}

impl Survey {
    fn port_zeros(&self) -> impl Iterator<Item = PortId> {
        self.fabric.switches().filter_map(|switch| self.fabric.port_at(switch, 0))
    }

    /// Asks every switch for one attribute under its `modifiers`, and gives `each` the answers.
    fn ask_switches(
        &self,
        mads: &mut Mads,
        (attribute, what): (Attribute, &str),
        modifiers: impl Fn(SwitchId) -> Vec<u32>,
        mut each: impl FnMut(SwitchId, u32, &[u8]),
    ) -> Result<(), Diagnostic> {
        let ask = |(switch, own)| {
            self.errand(
                own,
                modifiers(switch).into_iter().map(|modifier| (attribute, modifier)).collect(),
            )
        };
        let errands: Vec<_> = self.fabric.switches().zip(self.port_zeros()).map(ask).collect();
        let mut failed = None;
        mads.run(&errands, |nth, query, answer| match answer {
            Ok(data) => each(SwitchId::new(nth), errands[nth].queries[query].1, data),
            Err(_) => failed = Some(SwitchId::new(nth)),
        });
        failed.map_or(Ok(()), |switch| Err(unread(&self.fabric.node(switch).name, what)))
    }

    fn switch_infos(&self, mads: &mut Mads) -> Result<Vec<SwitchInfo>, Diagnostic> {
        let mut infos = vec![SwitchInfo::default(); self.fabric.switches().len()];
        let keep = |switch: SwitchId, _, data: &[u8]| infos[switch.index()] = SwitchInfo::new(data);
        self.ask_switches(mads, (Attribute::SwitchInfo, "forwarding table"), |_| vec![0], keep)?;
        Ok(infos)
    }

    /// The unicast tables, with the routes to any virtual ports as aliases.
    pub fn tables(&self, mads: &mut Mads) -> Result<Lfts, Diagnostic> {
        let fabric = &self.fabric;
        let mut lfts = Lfts::within_limit(fabric, self.lids.addresses())?;
        let infos = self.switch_infos(mads)?;
        let top = |switch: SwitchId| infos[switch.index()].linear_top.min(Lid::COUNT as u16);
        // By LID: its columns. A faulty subnet gives one LID to several ports.
        let mut columns = vec![Vec::new(); Lid::COUNT + 1];
        for (lid, endpoint, offset) in self.lids.all() {
            columns[usize::from(lid.get())].push(lfts.addresses().nth(endpoint, offset));
        }
        let mut unowned = BTreeMap::<u16, Vec<u8>>::new();
        let blocks = |switch| (0..=u32::from(top(switch) / UNICAST_BLOCK)).collect();
        self.ask_switches(
            mads,
            (Attribute::LinearForwarding, "forwarding table"),
            blocks,
            |switch, block, data| {
                // A switch drops what is above its top LID, whatever the entry says.
                let lids = block as u16 * UNICAST_BLOCK..=top(switch);
                for (lid, &port) in lids.zip(&data[..usize::from(UNICAST_BLOCK)]) {
                    let owned = &columns[usize::from(lid)];
                    for &column in owned {
                        lfts.set(switch, column, port);
                    }
                    if owned.is_empty() && port != NO_ROUTE {
                        unowned.entry(lid).or_insert_with(|| vec![NO_ROUTE; infos.len()])
                            [switch.index()] = port;
                    }
                }
            },
        )?;
        let alias = |(lid, column): (u16, Vec<u8>)| {
            let owner = Alias::owner_of(fabric, &column)?;
            Some((Alias { owner, lid: Lid::new(lid.into())?, guid: None }, column))
        };
        lfts.set_aliases(unowned.into_iter().filter_map(alias).collect());
        Ok(lfts)
    }

    /// The entries of the `expected` tables that were `read` otherwise. A port without a LID has
    /// none.
    pub fn differences(&self, read: &Lfts, expected: &Lfts) -> usize {
        if read.addresses() != expected.addresses() {
            return usize::MAX;
        }
        let differing = |a: &[u8], b: &[u8]| a.iter().zip(b).filter(|(a, b)| a != b).count();
        let own =
            self.lids.all().map(|(_, endpoint, offset)| read.addresses().nth(endpoint, offset));
        let of_ports = own.map(|to| differing(read.column(to), expected.column(to)));
        let of_aliases = expected.aliases().map(|(to, alias)| {
            let column = expected.column(to);
            read.column_of(alias).map_or(column.len(), |read| differing(read, column))
        });
        of_ports.chain(of_aliases).sum()
    }

    /// The multicast tables.
    pub fn multicast(&self, mads: &mut Mads) -> Result<Multicast, Diagnostic> {
        /// A modifier has the number of a set of 16 ports from this bit up, and a block's below.
        const POSITION: u32 = 28;
        let fabric = &self.fabric;
        let infos = self.switch_infos(mads)?;
        let modifiers = |switch: SwitchId| {
            let blocks =
                0..u32::from(infos[switch.index()].multicast_lids.div_ceil(MULTICAST_BLOCK));
            let positions = 0..=u32::from(fabric.node(switch).ports / 16);
            positions
                .flat_map(|position| blocks.clone().map(move |block| position << POSITION | block))
                .collect()
        };
        let mut groups = Multicast::default();
        self.ask_switches(
            mads,
            (Attribute::MulticastForwarding, "multicast table"),
            modifiers,
            |switch, modifier, data| {
                let first_port = 16 * (modifier >> POSITION) as u8;
                let in_use =
                    modifier as u16 * MULTICAST_BLOCK..infos[switch.index()].multicast_lids;
                for (group, mask) in
                    in_use.zip(multicast_masks(data)).filter(|&(_, mask)| mask != 0)
                {
                    let bits = (0..16).filter(|bit| mask >> bit & 1 == 1);
                    let ports = bits.filter_map(|bit| fabric.port_at(switch, first_port + bit));
                    groups.0.entry(FIRST_MULTICAST_LID + group).or_default().extend(ports);
                }
            },
        )?;
        groups.0.values_mut().for_each(|ports| ports.sort_unstable());
        Ok(groups)
    }

    /// The SL-to-VL tables. On a large fabric, turns are first sampled unless
    /// `is_every_turn_needed`, and all are read only if the sample shows a difference.
    pub fn lanes(&self, mads: &mut Mads, is_every_turn_needed: bool) -> Result<Sl2Vl, Diagnostic> {
        let fabric = &self.fabric;
        let cabled = |own: PortId| -> Vec<u8> {
            let ports = fabric.ports_of(fabric.port(own).node).map(|port| fabric.port(port));
            ports.filter(|port| port.peer.is_some()).map(|port| port.number).collect()
        };
        let all_turns: usize = self.port_zeros().map(|own| cabled(own).len().pow(2)).sum();
        let is_whole = is_every_turn_needed || all_turns <= MAX_TURNS;
        // An input and an output port. A sample has two inputs for each output, and every input.
        let turns = |own: PortId| {
            if fabric.port(own).number != 0 {
                return vec![[0, 0]];
            }
            let ports = cabled(own);
            let steps =
                if is_whole { (0..ports.len()).collect() } else { vec![1, ports.len() / 2] };
            let turn = |at: usize, step: usize| [ports[(at + step) % ports.len()], ports[at]];
            (0..ports.len()).flat_map(|at| steps.iter().map(move |&step| turn(at, step))).collect()
        };
        let hosts = fabric.hosts().map(|host| fabric.endpoint(host).port);
        let (with_tables, without): (Vec<_>, Vec<_>) = self
            .port_zeros()
            .chain(hosts)
            .partition(|&own| self.port_info(own).is_some_and(|info| info.has_sl2vl));
        let output = |own: PortId, number: u8| PortId::new(own.index() + usize::from(number));
        // A port without tables has one lane.
        let one_lane = VlMap::from_fn(|_| Vl(0));
        let mut maps = Vec::new();
        for own in without {
            maps.extend(
                turns(own)
                    .into_iter()
                    .map(|[input, number]| (input, output(own, number), one_lane)),
            );
        }
        let ask = |&own: &PortId| {
            let query = |turn| (Attribute::SlToVl, u16::from_be_bytes(turn).into());
            self.errand(own, turns(own).into_iter().map(query).collect())
        };
        let errands: Vec<Errand> = with_tables.iter().map(ask).collect();
        let mut failed = None;
        mads.run(&errands, |nth, query, answer| {
            let own = with_tables[nth];
            let [.., input, number] = errands[nth].queries[query].1.to_be_bytes();
            match answer {
                Ok(data) => maps.push((input, output(own, number), sl2vl_of(data))),
                Err(failure) if failure.is_unsupported() => {
                    maps.push((input, output(own, number), one_lane))
                }
                Err(_) => failed = Some(own),
            }
        });
        if let Some(own) = failed {
            return Err(unread(&fabric.owner(own).name, "SL-to-VL tables"));
        }
        let mut of_switches = maps.iter().filter(|(input, ..)| *input > 0).map(|&(.., map)| map);
        let usual = of_switches.next().unwrap_or(VlMap::DEFAULT);
        if !is_whole && of_switches.any(|map| map != usual) {
            return self.lanes(mads, true);
        }
        let mut sl2vl = Sl2Vl::shared(usual);
        for (input, output, map) in maps.into_iter().filter(|&(.., map)| map != usual) {
            sl2vl.set(fabric, input, output, map);
        }
        Ok(sl2vl)
    }
}
