//! The verifier against a slow, obvious twin, on tables with random faults.

use hopweave_model::{
    Fabric, Graph, Lfts, Lids, NO_ROUTE, PathSls, Random, Routing, Sl, Sl2Vl, Vl, VlMap,
};

use crate::twin::twin;

/// Shortest paths chosen at random, with a few entries spoilt.
pub fn random_routing(fabric: &Fabric, random: &mut Random) -> Routing {
    let graph = Graph::new(fabric);
    let mut lfts =
        Lfts::new(fabric, Lids::assign(fabric, random.below(2) as u8).unwrap().addresses());
    let addresses = lfts.addresses().clone();
    let spoilt = [0, 0, 1, 8][random.below(4)];
    for address in addresses.all() {
        let (last, port) = fabric.attachment(addresses.owner(address).0).unwrap();
        let (hops, _) = graph.search([last]);
        for switch in graph.switches() {
            let links = graph.out(switch).map(|link| graph.link(link));
            let closer: Vec<_> =
                links.filter(|l| hops[l.to.index()] < hops[switch.index()]).collect();
            let mut entry =
                if switch == last { port } else { closer[random.below(closer.len())].number };
            if random.below(200) < spoilt {
                entry = [NO_ROUTE, random.below(8) as u8, random.below(8) as u8][random.below(3)];
            }
            lfts.set(switch, address, entry);
        }
    }
    let rows = fabric.endpoints().len();
    let lanes = 1 + random.below(3);
    let mut sls = |count| (0..count).map(|_| Sl(random.below(lanes) as u8)).collect();
    let choices = [
        PathSls::Constant(Sl(0)),
        PathSls::PerDestination(sls(addresses.all().len())),
        PathSls::PerPair {
            row_of: (0..rows as u32).collect(),
            rows,
            sls: sls(rows * addresses.all().len()),
        },
    ];
    let mut sl2vl = Sl2Vl::default();
    for _ in 0..[0, 40][random.below(2)] {
        let switch = graph.switches().nth(random.below(graph.switches().len())).unwrap();
        let output = fabric.port_at(switch, 1 + random.below(4) as u8).unwrap();
        let map = VlMap::from_fn(|_| {
            [Vl(0), Vl(1), Vl(2), Vl(0), Vl(1), Vl::DROP][random.below(5 + spoilt.min(1))]
        });
        sl2vl.set(fabric, 1 + random.below(4) as u8, output, map);
    }
    Routing::new(lfts, choices[random.below(3)].clone(), sl2vl)
}

#[test]
fn verdicts_and_witnesses_are_those_of_the_twin() {
    let mut seen = [[0; 2]; 2];
    for seed in 0..400 {
        let spec = format!("fat-tree:radix=4,levels=3,lost-links={}", seed % 9);
        let fabric = hopweave_topo::generate(&spec, seed).unwrap();
        let routing = random_routing(&fabric, &mut Random::new(seed, "test", 0));
        let verdict = hopweave_verify::check(&fabric, &routing, &[]);
        let twin = twin(&fabric, &routing);
        assert_eq!(verdict.hosts.undelivered, twin.undelivered, "seed {seed}");
        // The load of a forwarding loop has no one right value.
        assert!(twin.circles || verdict.routes == twin.routes, "seed {seed}");
        assert_eq!(verdict.hosts.cycle.is_some(), twin.has_credit_loop(), "seed {seed}");
        let cycle = verdict.hosts.cycle.unwrap_or_default();
        for (a, b) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
            assert!(twin.waits.contains_edge((a.port, a.vl), (b.port, b.vl)), "seed {seed}");
        }
        seen[usize::from(twin.undelivered > 0)][usize::from(!cycle.is_empty())] += 1;
    }
    assert!(seen.as_flattened().iter().all(|&count| count >= 5), "{seen:?}");
}
