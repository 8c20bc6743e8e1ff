//! Shares a trunk's routes evenly among its cables. No route changes its switches.

use std::cmp::Reverse;

use hopweave_model::{Address, Lfts, LinkId};

use crate::Request;
use crate::column::Carried;

/// With more LIDs than this on each cable, taking the cables in turn is even enough.
const FEW_LIDS: usize = 32;

/// Gives each LID, the heaviest first, to the cable with the fewest routes, wherever that eases a
/// trunk. It is for one LID to a port: further ones would no longer be kept apart.
pub(crate) fn even_out(request: &Request, lfts: &mut Lfts) {
    let graph = &request.graph;
    let mut trunks = Vec::new();
    for switch in graph.switches() {
        let mut links = Vec::from_iter(graph.out(switch));
        links.sort_by_key(|&link| graph.link(link).to);
        let parallel = links.chunk_by(|&a, &b| graph.link(a).to == graph.link(b).to);
        trunks.extend(parallel.filter(|cables| cables.len() > 1).map(<[LinkId]>::to_vec));
    }
    if trunks.is_empty() {
        return;
    }

    // By link: the routes to each LID, up to one LID too many.
    let mut carried = vec![Vec::<(u32, Address)>::new(); graph.links().len()];
    let hosts = Vec::from_iter(graph.switches().map(|switch| graph.hosts(switch)));
    let mut routes_to = Carried::default();
    for target in request.targets().into_iter().flatten() {
        if !request.fabric.is_host(target.endpoint) {
            continue;
        }
        routes_to.trace(graph, lfts.column(target.address), &hosts);
        for &(link, routes) in &routes_to.tree {
            if carried[link.index()].len() <= FEW_LIDS {
                carried[link.index()].push((routes, target.address));
            }
        }
    }

    for cables in trunks {
        let now = Vec::from_iter(cables.iter().map(|cable| &carried[cable.index()]));
        if now.iter().any(|lids| lids.len() > FEW_LIDS) {
            continue;
        }
        let busiest = now.iter().map(|lids| lids.iter().map(|lid| lid.0).sum()).max();
        let mut lids = Vec::from_iter(now.into_iter().flatten().copied());
        lids.sort_unstable_by_key(|&(routes, address)| (Reverse(routes), address));
        let mut loads = vec![0; cables.len()];
        let mut entries = Vec::new();
        for (routes, address) in lids {
            let least = (0..loads.len()).min_by_key(|&cable| loads[cable]).unwrap_or(0);
            loads[least] += routes;
            entries.push((address, graph.link(cables[least])));
        }
        if loads.into_iter().max() < busiest {
            for (address, link) in entries {
                lfts.set(link.from, address, link.number);
            }
        }
    }
}
