//! The flow model against figures worked out on paper.

use hopweave_flow::{Forwarding, Split, collective_rates, lower_bound, permutation_rate, rates};
use hopweave_model::{EndpointId, Fabric, Flow, Graph, Lfts, Lids};
use hopweave_route::{Request, RoutingEngine, Weave};
use hopweave_topo::generate;

fn tables(fabric: &Fabric) -> Lfts {
    let request = Request::new(fabric, Lids::assign(fabric, 0).unwrap().addresses()).unwrap();
    Weave.route(&request).unwrap().lfts
}

#[test]
fn bounds_follow_the_tightest_cut() {
    for (spec, routes) in [
        ("fat-tree:radix=36,levels=2", 18 * 630 / 18),
        ("fat-tree:radix=8,levels=2,taper=3", 6 * 42 / 2),
        ("tree:k=4,n=3", 4 * 60 / 4),
    ] {
        let fabric = generate(spec, 0).unwrap();
        let graph = Graph::new(&fabric);
        assert_eq!(lower_bound(&fabric, &graph).routes, routes, "{spec}");
        assert!(
            (Split::minimal(&fabric, &graph).even_routes().into_iter().fold(0.0, f64::max)
                - routes as f64)
                .abs()
                < 1e-6,
            "{spec}"
        );
    }
}

#[test]
fn an_even_split_carries_any_permutation_on_a_full_tree() {
    let fabric = generate("tree:k=3,n=3", 0).unwrap();
    let graph = Graph::new(&fabric);
    assert_eq!(
        permutation_rate(&fabric, Forwarding::Even(&Split::minimal(&fabric, &graph)), 1),
        Some(1.0)
    );
}

/// Under d-mod-k only uplinks are shared. A leaf's 18 flows fall on them almost independently, and
/// each uplink in use carries one line rate, so the mean is near the part of them in use.
#[test]
fn permutations_on_two_levels_get_what_occupancy_predicts() {
    let fabric = generate("fat-tree:radix=36,levels=2", 0).unwrap();
    // An uplink serves 35 of the 647 other hosts, and 17 are on the same leaf.
    let idle: f64 = (0..18).map(|drawn| 1.0 - 35.0 / f64::from(647 - drawn)).product();
    let rate = permutation_rate(&fabric, Forwarding::Tables(&tables(&fabric)), 1).unwrap();
    assert!((rate - (1.0 - idle + 17.0 / 647.0)).abs() < 0.008, "{rate}");
}

#[test]
fn an_incast_shares_the_receiver_and_weights_share_the_sender() {
    let fabric = generate("tree:k=4,n=2,link=HDR", 0).unwrap();
    let flow =
        |from, to, weight| Flow { weight, ..Flow::new(EndpointId::new(from), EndpointId::new(to)) };
    let flows = [flow(4, 0, 1.0), flow(8, 0, 1.0), flow(12, 1, 3.0), flow(12, 2, 1.0)];
    let rates = rates(&fabric, Forwarding::Tables(&tables(&fabric)), &flows).unwrap();
    assert_eq!(rates.gbps, [100.0, 100.0, 150.0, 50.0]);
}

/// With six hosts over two uplinks, a step that leaves the leaf runs at a third.
#[test]
fn a_taper_slows_the_collective_steps_that_cross_it() {
    let fabric = generate("fat-tree:radix=8,levels=2,taper=3", 0).unwrap();
    let rates = collective_rates(&fabric, Forwarding::Tables(&tables(&fabric)), 1);
    let [shifts, ring, _] = &rates[..] else { panic!("{rates:?}") };
    assert_eq!((shifts.slowest, ring.rate), (1.0 / 3.0, 1.0));
    // Distances of 1 and 2 take one line time, 3 and 4 take two, and so do their mirror images.
    assert!((shifts.rate - 47.0 / (4.0 + 4.0 * 2.0 + 39.0 * 3.0)).abs() < 1e-9);
}
