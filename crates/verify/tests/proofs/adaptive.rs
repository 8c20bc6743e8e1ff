//! The proof of adaptive routings, beside one that follows every pair by itself.

use std::collections::BTreeSet;

use hopweave_model::{Adaptivity, Fabric, Random, Routing, Vl};
use petgraph::algo::is_cyclic_directed;
use petgraph::graphmap::DiGraphMap;

use crate::check::random_routing;

/// The undelivered pairs, and the waits that count.
fn twin(fabric: &Fabric, routing: &Routing) -> (u64, DiGraphMap<(usize, u8), ()>) {
    let mut lost = 0;
    let mut waits = DiGraphMap::new();
    for (from, to) in fabric
        .hosts()
        .flat_map(|from| fabric.hosts().map(move |to| (from, to)))
        .filter(|(from, to)| from != to)
    {
        let (first, input) = fabric.attachment(from).unwrap();
        let sl = routing.sls.get(from, to.into());
        let is_dropped = routing.sl2vl.map(0, fabric.endpoint(from).port).get(sl) == Vl::DROP;
        let mut open = vec![(first, input, None)];
        let mut seen = BTreeSet::new();
        let mut fails = is_dropped;
        while let Some(state @ (switch, input, held)) = open.pop() {
            if !seen.insert(state) {
                continue;
            }
            let mut escape = std::iter::successors(Some(switch), |&at| {
                routing.lfts.step(fabric, at, to.into(), to).ok()?.1
            });
            fails |= escape.nth(fabric.switches().len()).is_some();
            for (offset, lid) in routing.lfts.addresses().of(to).enumerate() {
                let step = routing
                    .lfts
                    .step(fabric, switch, lid, to)
                    .ok()
                    .map(|(port, next)| (port, next, routing.sl2vl.map(input, port).get(sl)));
                let Some((port, next, vl)) = step.filter(|step| step.2 != Vl::DROP) else {
                    fails = true;
                    continue;
                };
                let channel = Some((port.index(), vl.0))
                    .filter(|_| offset == 0 || routing.adaptivity == Some(Adaptivity::Partial));
                if let Some(next) = next {
                    held.zip(channel).map(|(held, channel)| waits.add_edge(held, channel, ()));
                    open.push((next, fabric.port(fabric.port(port).peer.unwrap()).number, channel));
                }
            }
        }
        lost += u64::from(fails);
    }
    (lost, waits)
}

#[test]
fn the_verdict_is_the_twins_and_its_cycle_is_made_of_real_waits() {
    let mut kinds = BTreeSet::new();
    for seed in 0..300 {
        let random = &mut Random::new(seed, "test", 0);
        let fabric = &hopweave_topo::generate(
            ["random:switches=8,degree=3,hosts=1", "tree:k=2,n=3", "mesh:dims=3x2,hosts=2"]
                [random.below(3)],
            seed,
        )
        .unwrap();
        let mut routing = random_routing(fabric, random);
        let level = [Adaptivity::Partial, Adaptivity::Full][random.below(2)];
        routing.read_entries_as_options(fabric, level);
        let faults = hopweave_verify::check(fabric, &routing, &[]).hosts;
        let (lost, waits) = twin(fabric, &routing);
        assert_eq!(faults.undelivered, lost, "seed {seed}");
        if lost == 0 {
            assert_eq!(faults.cycle.is_some(), is_cyclic_directed(&waits), "seed {seed}");
            let cycle = Vec::from_iter(
                faults.cycle.iter().flatten().map(|channel| (channel.port.index(), channel.vl.0)),
            );
            assert!(
                cycle
                    .iter()
                    .zip(cycle.iter().cycle().skip(1))
                    .all(|(&a, &b)| waits.contains_edge(a, b)),
                "seed {seed}"
            );
        }
        kinds.insert((level.name(), if lost > 0 { None } else { Some(faults.cycle.is_some()) }));
    }
    assert_eq!(kinds.len(), 6);
}
