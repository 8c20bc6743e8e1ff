//! The usual case of the proof of groups: one lane, and no dead end. The LIDs of a leaf then share
//! one search, which takes all ports of a group at once.

use hopweave_model::{Address, Fabric, PortGroups, PortSet, Routing, SwitchId, Vl, step};
use rayon::prelude::*;

use crate::waits::{Channel, Waits};

/// One thread's searches.
struct Search<'a> {
    fabric: &'a Fabric,
    routing: &'a Routing,
    groups: &'a PortGroups,
    /// By port of a switch: the next ports whose waits are recorded already.
    recorded: Vec<PortSet>,
    /// By switch: its ports for the bundle in hand, once a packet can reach it.
    ports: Vec<Option<PortSet>>,
    reached: Vec<SwitchId>,
}

/// Records the waits that groups add on this lane. Returns, by address, whether that is done and
/// every choice arrives. The others need a search of their own.
pub(crate) fn prove_bundles(
    fabric: &Fabric,
    routing: &Routing,
    groups: &PortGroups,
    vl: Vl,
    waits: &Waits,
) -> Vec<bool> {
    let lfts = &routing.lfts;
    let addresses = fabric.hosts().flat_map(|host| {
        lfts.addresses_of(host)
            .filter(|&to| groups.has(to))
            .map(move |to| (to, fabric.attachment(host)))
    });
    let bundles = groups.bundles(fabric, lfts, addresses);
    let hosts = fabric.hosts_by_switch();
    let leaves =
        Vec::from_iter(fabric.switches().filter(|switch| !hosts[switch.index()].is_empty()));
    let share = |bundles: &[Vec<Address>]| {
        let recorded = vec![PortSet::default(); fabric.ports().len()];
        let ports = vec![None; hosts.len()];
        let mut search = Search { fabric, routing, groups, recorded, ports, reached: Vec::new() };
        let sound = bundles.iter().filter(|bundle| search.follow(bundle[0], &leaves, vl, waits));
        Vec::from_iter(sound.flatten().copied())
    };
    let size = bundles.len().div_ceil(rayon::current_num_threads()).max(1);
    let mut is_proved = Vec::new();
    for to in bundles.par_chunks(size).flat_map_iter(share).collect::<Vec<_>>() {
        is_proved.resize(is_proved.len().max(to.index() + 1), false);
        is_proved[to.index()] = true;
    }
    is_proved
}

impl Search<'_> {
    /// A switch's ports. The first call for it puts it on the list to visit.
    fn reach(&mut self, switch: SwitchId, to: Address) -> PortSet {
        *self.ports[switch.index()].get_or_insert_with(|| {
            self.reached.push(switch);
            let mut set = self.groups.at(switch, to).map(|group| group.set).unwrap_or_default();
            set.insert(self.routing.lfts.get(switch, to));
            set
        })
    }

    /// Returns `false` at the first dead end.
    fn follow(&mut self, to: Address, leaves: &[SwitchId], vl: Vl, waits: &Waits) -> bool {
        let fabric = self.fabric;
        let lfts = &self.routing.lfts;
        let owner =
            lfts.alias(to).map_or_else(|| lfts.addresses().owner(to).0, |alias| alias.owner);
        self.ports.fill(None);
        self.reached.clear();
        leaves.iter().for_each(|&leaf| _ = self.reach(leaf, to));
        let mut visited = 0;
        while let Some(&switch) = self.reached.get(visited) {
            visited += 1;
            for number in self.reach(switch, to).iter() {
                let (port, next) = match step(fabric, switch, number, owner) {
                    Ok((port, Some(next))) => (port, next),
                    Ok((_, None)) => continue,
                    Err(_) => return false,
                };
                let onward = self.reach(next, to);
                if self.recorded[port.index()].absorb(&onward) {
                    let is_trunk = |&number: &u8| {
                        matches!(step(fabric, next, number, owner), Ok((_, Some(_))))
                    };
                    for number in onward.iter().filter(is_trunk) {
                        waits.add(Channel { port, vl }, number, vl);
                    }
                }
            }
        }
        true
    }
}
