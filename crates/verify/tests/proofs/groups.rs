//! The proof of port groups beside a twin that follows every pair down every choice.

use std::collections::BTreeSet;

use hopweave_model::{
    Fabric, Far, GroupSource, GroupWriter, Lids, PathSls, Pick, PortId, Random, Routing, Sl,
};
use hopweave_route::{ArUpDn, Request, RoutingEngine};
use hopweave_verify::check;
use petgraph::algo::is_cyclic_directed;
use petgraph::graphmap::DiGraphMap;

/// The pairs that some choice loses, and every turn from one link between switches into the next.
fn twin(fabric: &Fabric, routing: &Routing) -> (u64, BTreeSet<(PortId, PortId)>) {
    let mut lost = BTreeSet::new();
    let mut turns = BTreeSet::new();
    for (from, to) in fabric.hosts().flat_map(|a| fabric.hosts().map(move |b| (a, b))) {
        for lid in routing.lfts.addresses().of(to).filter(|_| from != to) {
            let mut stack = vec![(None, fabric.attachment(from).unwrap().0)];
            let mut seen = BTreeSet::new();
            while let Some((held, switch)) = stack.pop() {
                let group = routing.groups.as_ref().unwrap().at(switch, lid);
                let mut numbers = group.map_or(Vec::new(), |group| group.ports.to_vec());
                numbers.push(routing.lfts.get(switch, lid));
                for port in numbers.into_iter().map(|number| fabric.port_at(switch, number)) {
                    match port.map(|port| (port, fabric.far(port))) {
                        Some((_, Far::Endpoint(reached))) if reached == to => {}
                        Some((port, Far::Switch(next))) => {
                            turns.extend(held.map(|held| (held, port)));
                            stack.extend(seen.insert(port).then_some((Some(port), next)));
                        }
                        _ => _ = lost.insert((from, to)),
                    }
                }
            }
        }
    }
    (lost.len() as u64, turns)
}

/// Thins ar_updn's groups at random, and adds this many ports that may lead anywhere.
fn disturbed(fabric: &Fabric, lmc: u8, planted: usize, random: &mut Random) -> Routing {
    let request = Request::new(fabric, Lids::assign(fabric, lmc).unwrap().addresses()).unwrap();
    let mut routing = ArUpDn.route(&request).unwrap();
    let lids = Vec::from_iter(fabric.hosts().flat_map(|host| request.addresses.of(host)));
    let switches = fabric.switches().len();
    let plants = Vec::from_iter(
        (0..planted).map(|_| (lids[random.below(lids.len())], random.below(switches))),
    );
    let mut writer = GroupWriter::default();
    for &lid in &lids {
        let thins = random.below(3) == 0;
        let mut group_at = |switch: hopweave_model::SwitchId| {
            let group = routing.groups.as_ref().unwrap().at(switch, lid);
            let mut ports = group.map_or(Vec::new(), |group| group.ports.to_vec());
            ports.retain(|_| !thins || random.below(3) > 0);
            if plants.contains(&(lid, switch.index())) {
                ports.push(1 + random.below(usize::from(fabric.node(switch).ports) + 1) as u8);
            }
            writer.group(&ports, Pick::Free)
        };
        let column = Vec::from_iter(fabric.switches().map(&mut group_at));
        writer.set([lid], &column);
    }
    routing.groups = writer.finish(GroupSource::Dump);
    routing
}

#[test]
fn every_choice_among_random_groups_is_judged_as_the_twin_judges_it() {
    let trees = ["radix=4,levels=3,lost-links=2", "radix=6,lost-links=3", "radix=8,trunk=2,pods=4"];
    let mut kinds = [0; 3];
    for seed in 0..300 {
        let mut random = Random::new(seed, "test", 0);
        let fabric =
            hopweave_topo::generate(&format!("fat-tree:{}", trees[seed as usize % 3]), seed)
                .unwrap();
        let mut routing = disturbed(&fabric, random.below(2) as u8, random.below(4), &mut random);
        routing.sls = match random.below(3) {
            // SLs by destination take the general search, although all are the same.
            0 => PathSls::PerDestination(
                routing
                    .lfts
                    .addresses()
                    .all()
                    .map(|to| Sl(if fabric.hosts().len() == to.index() { 3 } else { 0 }))
                    .collect(),
            ),
            sl => PathSls::Constant(Sl(sl as u8 - 1)),
        };
        let (lost, turns) = twin(&fabric, &routing);
        let has_loop = is_cyclic_directed(&DiGraphMap::<_, ()>::from_edges(turns.iter().copied()));
        let faults = check(&fabric, &routing, &[]).hosts;
        assert_eq!((faults.undelivered, faults.cycle.is_some()), (lost, has_loop), "seed {seed}");
        let cycle = faults.cycle.unwrap_or_default();
        let mut pairs = cycle.iter().zip(cycle.iter().cycle().skip(1));
        assert!(pairs.all(|(a, b)| turns.contains(&(a.port, b.port))), "seed {seed}");
        kinds[if has_loop { 2 } else { usize::from(lost > 0) }] += 1;
    }
    assert!(kinds.iter().all(|&count| count >= 30), "{kinds:?}");
}
