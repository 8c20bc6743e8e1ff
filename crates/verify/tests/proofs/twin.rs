//! A slow, obvious verifier.

use hopweave_model::{Fabric, PortId, Routing, Vl};
use petgraph::algo::is_cyclic_directed;
use petgraph::graphmap::DiGraphMap;

pub struct Twin {
    pub undelivered: u64,
    pub circles: bool,
    pub routes: Vec<u64>,
    pub waits: DiGraphMap<(PortId, Vl), ()>,
}

/// Walks every pair on every LID. A packet loads links and holds buffers as far as it gets.
pub fn twin(fabric: &Fabric, routing: &Routing) -> Twin {
    let mut twin = Twin {
        undelivered: 0,
        circles: false,
        routes: vec![0; fabric.ports().len()],
        waits: DiGraphMap::new(),
    };
    let pairs =
        fabric.hosts().flat_map(|a| fabric.hosts().filter(move |&b| b != a).map(move |b| (a, b)));
    for (from, owner) in pairs {
        let mut delivered = true;
        for to in routing.lfts.addresses().of(owner) {
            let (mut at, mut input) = fabric.attachment(from).unwrap();
            let sl = routing.sls.get(from, to);
            let mut held = None;
            let mut path = Vec::new();
            let mut dropped = false;
            let arrived = loop {
                let Ok((port, next)) = routing.lfts.step(fabric, at, to, owner) else {
                    break false;
                };
                let vl = routing.sl2vl.map(input, port).get(sl);
                dropped |= vl == Vl::DROP;
                let Some(next) = next else { break true };
                if !dropped && let Some(held) = held.replace((port, vl)) {
                    twin.waits.add_edge(held, (port, vl), ());
                }
                path.push(port);
                if path.len() > 3 * fabric.switches().len() {
                    twin.circles = true;
                    break false;
                }
                (at, input) = (next, fabric.port(fabric.port(port).peer.unwrap()).number);
            };
            delivered &= arrived && !dropped;
            if to == owner.into() {
                path.iter().for_each(|port| twin.routes[port.index()] += 1);
            }
        }
        twin.undelivered += u64::from(!delivered);
    }
    twin
}

impl Twin {
    pub fn has_credit_loop(&self) -> bool {
        is_cyclic_directed(&self.waits)
    }
}
