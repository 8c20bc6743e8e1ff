//! What `weave` promises, judged by the verifier and the flow model.

use hopweave_flow::{Forwarding, lower_bound, permutation_rate, rates, step_rate};
use hopweave_model::{Collective, Fabric, Flow, Graph, Lids, Random, Routing};
use hopweave_route::{MinHop, Request, RoutingEngine, Weave, patch};
use hopweave_topo::generate;
use hopweave_traffic::random_permutation;
use hopweave_verify::check;

fn request(fabric: &Fabric, lmc: u8) -> Request<'_> {
    Request::new(fabric, Lids::assign(fabric, lmc).unwrap().addresses()).unwrap()
}

fn weave(fabric: &Fabric, traffic: &[Flow]) -> Routing {
    let mut request = request(fabric, 0);
    request.traffic = traffic;
    Weave.route(&request).unwrap()
}

#[test]
fn every_lid_of_a_damaged_tree_is_reached_without_a_credit_loop() {
    let shapes = [
        ("fat-tree:radix=8,levels=2", 14),
        ("fat-tree:radix=6,levels=3", 45),
        ("fat-tree:radix=8,levels=3,pods=3,taper=3", 8),
        ("tree:k=2,n=5", 40),
        ("tree:k=3,n=3", 22),
    ];
    for seed in 0..300 {
        let (shape, most) = shapes[seed % shapes.len()];
        let mut random = Random::new(seed as u64, "test", 0);
        let spec =
            format!("{shape},lost-links={},lost-switches={}", random.below(most), random.below(2));
        let fabric = generate(&spec, seed as u64).unwrap();
        let flows = random_permutation(&fabric, &mut random);
        let mut request = request(&fabric, (seed % 3) as u8);
        request.traffic = if seed % 7 == 0 { &flows } else { &[] };
        let verdict = check(&fabric, &Weave.route(&request).unwrap(), &[]);
        assert!(verdict.hosts.is_empty() && verdict.management.is_empty(), "{spec} seed {seed}");
        assert!(
            verdict.max_routes() >= lower_bound(&fabric, &request.graph).routes,
            "{spec} seed {seed}"
        );
    }
}

#[test]
fn every_shift_runs_at_full_rate_on_an_intact_tree() {
    for spec in [
        "fat-tree:radix=36,levels=2",
        "fat-tree:radix=8,levels=3",
        "fat-tree:radix=12,levels=3,pods=5",
        "tree:k=3,n=4",
    ] {
        let fabric = generate(spec, 0).unwrap();
        let routing = weave(&fabric, &[]);
        let ranks = fabric.hosts().collect::<Vec<_>>();
        for step in 0..Collective::Shifts.steps(ranks.len()) {
            let rate = step_rate(&fabric, &routing.lfts, Collective::Shifts.flows(&ranks, step));
            assert_eq!(rate, 1.0, "{spec}, step {step}");
        }
    }
}

#[test]
fn worn_trees_come_within_two_percent_of_the_bound_and_beat_minhop() {
    for spec in ["example", "fat-tree:radix=12,levels=3,lost-links=40"] {
        let fabric = generate(spec, 1).unwrap();
        let woven = weave(&fabric, &[]);
        let minhop = MinHop.route(&request(&fabric, 0)).unwrap();
        let bound = lower_bound(&fabric, &Graph::new(&fabric)).routes;
        assert!(100 * check(&fabric, &woven, &[]).max_routes() <= 102 * bound, "{spec}");
        let [ours, theirs] =
            [woven, minhop].map(|r| permutation_rate(&fabric, Forwarding::Tables(&r.lfts), 1));
        assert!(ours > theirs, "{spec}");
    }
}

/// A permutation on a full two-level tree is a bipartite graph of degree 18, so by König's theorem
/// 18 spines can carry it with no link shared.
#[test]
fn a_given_permutation_gets_full_rate_without_wrecking_all_to_all() {
    let fabric = generate("fat-tree:radix=36,levels=2", 0).unwrap();
    for seed in 0..3 {
        let flows = random_permutation(&fabric, &mut Random::new(seed, "test", 0));
        let routing = weave(&fabric, &flows);
        assert!(rates(&fabric, Forwarding::Tables(&routing.lfts), &flows).unwrap().mean() >= 0.99);
        assert!(4 * check(&fabric, &routing, &[]).max_routes() <= 5 * 630);
    }
}

#[test]
fn patching_fills_holes_and_keeps_sound_entries() {
    let fabric = generate("fat-tree:radix=8,levels=2", 0).unwrap();
    let request = request(&fabric, 0);
    let old = MinHop.route(&request).unwrap().lfts;
    let whole = Weave.route(&request).unwrap().lfts;
    assert_eq!(patch(&request, &old, &whole), old);
    let mut holed = old.clone();
    holed.column_mut(fabric.hosts().next().unwrap().into()).fill(hopweave_model::NO_ROUTE);
    let patched = patch(&request, &holed, &whole);
    assert!(patched.changes_from(&old) < fabric.switches().len());
    assert_eq!(check(&fabric, &patched.into(), &[]).hosts.undelivered, 0);
}
