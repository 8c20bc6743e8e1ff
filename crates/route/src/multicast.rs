//! The multicast trees that OpenSM builds beside a file of unicast tables.

use std::collections::{BTreeMap, BTreeSet};

use hopweave_model::{Fabric, Graph, Multicast, PortId, SwitchId};

/// The trees for the members of these groups. OpenSM roots a group at the switch whose farthest
/// member is nearest, and goes to each member by the lowest port on a shortest path.
pub fn minhop_trees(fabric: &Fabric, groups: &Multicast) -> Multicast {
    let graph = Graph::new(fabric);
    // By the switch of any member: each switch's hops to it.
    let mut hops_to = BTreeMap::<SwitchId, Vec<u16>>::new();
    let mut trees = Multicast::default();
    for (&lid, ports) in &groups.0 {
        let is_member = |&port: &PortId| {
            fabric.port(port).number == 0
                || (fabric.port(port).peer.is_some() && !fabric.is_trunk(port))
        };
        let mut tree: BTreeSet<PortId> = ports.iter().copied().filter(is_member).collect();
        // By the switch of any member: the hops beyond it, which are none if it is a member itself.
        let mut last_hops = BTreeMap::<SwitchId, u16>::new();
        for &port in &tree {
            let Some(switch) = fabric.as_switch(fabric.port(port).node) else { continue };
            last_hops.entry(switch).or_insert(u16::from(fabric.port(port).number != 0));
            hops_to.entry(switch).or_insert_with(|| graph.search([switch]).0);
        }
        let targets: Vec<_> =
            last_hops.iter().map(|(switch, &last)| (&hops_to[switch], last)).collect();
        let rank = |root: &SwitchId| {
            let farthest =
                targets.iter().map(|(hops, last)| hops[root.index()].saturating_add(*last)).max();
            // OpenSM meets switches in the order of their GUIDs in network byte order.
            (farthest, fabric.node(*root).guid.0.swap_bytes())
        };
        let Some(root) = graph.switches().min_by_key(rank) else { continue };
        for (hops, _) in targets {
            let mut at = root;
            while let Some(link) = graph
                .out(at)
                .map(|link| graph.link(link))
                .find(|link| hops[link.to.index()] < hops[at.index()])
            {
                tree.extend([link.port, graph.link(link.back).port]);
                at = link.to;
            }
        }
        if !tree.is_empty() {
            trees.0.insert(lid, tree.into_iter().collect());
        }
    }
    trees
}
