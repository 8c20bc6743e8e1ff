//! The best split beside a linear program.

use hopweave_flow::Split;
use hopweave_model::{Fabric, Graph, Lids, Routing, Sl};
use hopweave_route::{ArUpDn, Request, RoutingEngine};
use microlp::{ComparisonOp, OptimizationDirection, Problem};

/// The least load of the busiest link, with a flow for each leaf and each link of its groups.
fn optimum(fabric: &Fabric, graph: &Graph, routing: &Routing) -> f64 {
    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let top = problem.add_var(1.0, (0.0, f64::INFINITY));
    let mut on_link = vec![vec![(top, -1.0)]; graph.links().len()];
    for (leaf, hosts) in graph.switches().zip(fabric.hosts_by_switch()) {
        let Some(&host) = hosts.first() else { continue };
        let mut balance = vec![Vec::new(); graph.switches().len()];
        for switch in graph.switches().filter(|&switch| switch != leaf) {
            for &number in routing.choice(switch, host.into(), Sl(0)).unwrap().0 {
                let (link, next) = graph.hop_from(switch, number).unwrap();
                let flow = problem.add_var(0.0, (0.0, f64::INFINITY));
                on_link[link.index()].push((flow, 1.0));
                balance[switch.index()].push((flow, 1.0));
                balance[next.index()].push((flow, -1.0));
            }
        }
        for switch in graph.switches().filter(|&switch| switch != leaf) {
            let pairs = f64::from(graph.hosts(switch) * graph.hosts(leaf));
            problem.add_constraint(&balance[switch.index()][..], ComparisonOp::Eq, pairs);
        }
    }
    on_link.iter().for_each(|flows| problem.add_constraint(&flows[..], ComparisonOp::Le, 0.0));
    problem.solve().unwrap().objective()
}

#[test]
fn the_best_split_is_within_two_percent_of_the_optimum() {
    let trees = [
        "radix=8,lost-links=6",
        "radix=12,lost-links=14",
        "radix=12,trunk=2,pods=6,lost-links=9",
        "radix=6,levels=3,pods=4,lost-links=9",
        "radix=8,levels=3,pods=3,taper=3,lost-links=5",
    ];
    let mut gains = 0;
    for seed in 0..10 {
        let fabric =
            hopweave_topo::generate(&format!("fat-tree:{}", trees[seed % 5]), seed as u64).unwrap();
        let request = Request::new(&fabric, Lids::assign(&fabric, 0).unwrap().addresses()).unwrap();
        let routing = ArUpDn.route(&request).unwrap();
        let split = Split::of(&fabric, &request.graph, &routing).unwrap();
        let even = split.even_routes();
        let [even, best] =
            [&even, &split.best_routes(&even)].map(|r| r.iter().copied().fold(0.0, f64::max));
        let optimum = optimum(&fabric, &request.graph, &routing);
        assert!((0.9999..1.02).contains(&(best / optimum)), "seed {seed}: {best} for {optimum}");
        gains += usize::from(even > 1.05 * optimum);
    }
    assert!(gains >= 3, "{gains}");
}
