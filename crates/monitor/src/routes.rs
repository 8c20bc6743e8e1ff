//! The links that a set of hosts can use among themselves.

use hopweave_model::{EndpointId, Fabric, Far, Lfts, PortId};

/// The sending ports on all routes between these hosts, in order. Without tables, only their own
/// cables are known.
pub(crate) fn links_of(fabric: &Fabric, lfts: Option<&Lfts>, hosts: &[EndpointId]) -> Vec<PortId> {
    let mut is_used = vec![false; fabric.ports().len()];
    for &host in hosts {
        let own = fabric.endpoint(host).port;
        for port in fabric.port(own).peer.into_iter().chain([own]) {
            is_used[port.index()] = true;
        }
    }
    if let Some(lfts) = lfts {
        let attached = hosts.iter().filter_map(|&host| fabric.attachment(host));
        let mut leaves = Vec::from_iter(attached.map(|(switch, _)| switch));
        leaves.sort_unstable();
        leaves.dedup();
        // The routes to one host form a tree, so each switch is passed once for it.
        let mut passed_for = vec![None; fabric.switches().len()];
        for &to in hosts {
            let column = lfts.column(to.into());
            for &leaf in &leaves {
                let mut switch = leaf;
                while passed_for[switch.index()].replace(to) != Some(to)
                    && let Some(port) = fabric.port_at(switch, column[switch.index()])
                    && let Far::Switch(next) = fabric.far(port)
                {
                    is_used[port.index()] = true;
                    switch = next;
                }
            }
        }
    }
    fabric.ports().filter(|port| is_used[port.index()]).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use hopweave_model::{Lids, Random};
    use hopweave_route::{MinHop, Request, RoutingEngine};

    use super::*;

    #[test]
    fn the_links_are_those_of_a_walk_for_every_pair() {
        for seed in 0..20 {
            let fabric =
                hopweave_topo::generate("random:switches=12,degree=3,hosts=3", seed).unwrap();
            let request = Request::new(&fabric, Lids::assign(&fabric, 0).unwrap().addresses());
            let lfts = MinHop.route(&request.unwrap()).unwrap().lfts;
            let mut hosts = Vec::from_iter(fabric.hosts());
            Random::new(seed, "hosts", 0).shuffle(&mut hosts);
            hosts.truncate(2 + seed as usize);
            let mut walked = BTreeSet::new();
            for &from in &hosts {
                for &to in hosts.iter().filter(|&&to| to != from) {
                    let mut path = Vec::new();
                    lfts.walk(&fabric, from, to.into(), &mut path).unwrap();
                    walked.extend(path);
                }
            }
            assert_eq!(links_of(&fabric, Some(&lfts), &hosts), Vec::from_iter(walked));
        }
    }
}
