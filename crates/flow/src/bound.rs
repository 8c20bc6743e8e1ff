//! A number of routes that the busiest link must carry under any tables.

use hopweave_model::{Fabric, Graph, Levels, SwitchId, counted};
use rayon::prelude::*;

/// A lower bound on `max_routes`. No tables need reach it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Bound {
    /// Host-pair routes.
    pub routes: u64,
    /// Why, in a sentence.
    pub reason: String,
}

/// The best of three bounds: the cables of one switch, those of one subtree, and all together.
pub fn lower_bound(fabric: &Fabric, graph: &Graph) -> Bound {
    let hosts = |switch: SwitchId| u64::from(graph.hosts(switch));
    let mut best = Bound { routes: 0, reason: "no route crosses between switches".into() };
    let mut offer = |routes, reason: &dyn Fn() -> String| {
        if routes > best.routes {
            best = Bound { routes, reason: reason() };
        }
    };
    // By switch: the hosts that it can reach, its own included.
    let mut reached = vec![0; graph.switches().len()];
    let mut crossings = 0;
    let around = |switch| {
        let (hops, order) = graph.search([switch]);
        let far = order.iter().map(|&other| hosts(other) * u64::from(hops[other.index()]));
        (switch, order.iter().map(|&other| hosts(other)).sum::<u64>(), far.sum::<u64>())
    };
    let leaves = Vec::from_iter(graph.switches().filter(|&switch| hosts(switch) > 0));
    for (switch, in_reach, hops) in leaves.into_par_iter().map(around).collect::<Vec<_>>() {
        reached[switch.index()] = in_reach;
        crossings += hosts(switch) * hops;
        // A table sends all the hosts of a switch the same way, so they count in whole groups.
        let own = hosts(switch);
        let cables = graph.out(switch).len() as u64;
        let others = reached[switch.index()] - own;
        let outwards = own * others.div_ceil(cables.max(1));
        // So do all routes to one host, where they must pass through one neighbour.
        let one_way_in = graph.neighbours(switch).min() == graph.neighbours(switch).max();
        let inwards = if one_way_in { own.div_ceil(cables.max(1)) * others } else { 0 };
        offer(outwards.max(inwards), &|| {
            let name = &fabric.node(switch).name;
            let cables = counted(cables, "cable");
            let far = if one_way_in { "one other switch" } else { "other switches" };
            format!("{name} has {} and {cables} to {far}", counted(own, "host"))
        });
    }
    if let Some(levels) = Levels::recognise(graph) {
        for height in 1..levels.count().saturating_sub(1).min(8) {
            for members in levels.subtrees(graph, height) {
                let own: u64 = members.iter().map(|&member| hosts(member)).sum();
                let all = members.iter().map(|member| reached[member.index()]).max().unwrap_or(0);
                let neighbours = members.iter().flat_map(|&member| graph.neighbours(member));
                let cables = neighbours.filter(|&other| levels.height(other) > height).count();
                offer((own * (all - own)).div_ceil(cables.max(1) as u64), &|| {
                    let name = &fabric.node(members[0]).name;
                    let cables = counted(cables, "uplink");
                    format!("the subtree of {name} has {} and {cables}", counted(own, "host"))
                });
            }
        }
    }
    let links = graph.links().len() as u64;
    offer(crossings.div_ceil(links.max(1)), &|| {
        format!("shortest paths need {crossings} crossings of {}", counted(links, "link"))
    });
    best
}
