//! What `weave` promises, judged by the verifier and the flow model.

#[path = "../../topo/tests/support/directors.rs"]
#[expect(dead_code, reason = "the test of levels uses the rest")]
mod directors;

use hopweave_flow::{
    Forwarding, collective_rates, lower_bound, permutation_rate, rates, step_rate,
};
use hopweave_model::{Collective, Fabric, Flow, Graph, Lids, Part, PathSls, Random, Routing, Sl};
use hopweave_route::{Ftree, MinHop, QuickWeave, Request, RoutingEngine, UpDn, Weave, patch};
use hopweave_topo::generate;
use hopweave_traffic::random_permutation;
use hopweave_verify::{check, check_and_span};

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
fn worn_trees_come_within_five_percent_of_the_bound_and_beat_minhop() {
    for spec in ["example", "fat-tree:radix=12,levels=3,lost-links=40"] {
        let fabric = generate(spec, 1).unwrap();
        let woven = weave(&fabric, &[]);
        let minhop = MinHop.route(&request(&fabric, 0)).unwrap();
        let bound = lower_bound(&fabric, &Graph::new(&fabric)).routes;
        assert!(100 * check(&fabric, &woven, &[]).max_routes() <= 105 * bound, "{spec}");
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

/// The inverse of the busiest link's routes, and the rates of permutations, shifts, a ring and
/// recursive doubling. More is better in each.
fn figures(fabric: &Fabric, routing: &Routing) -> Vec<f64> {
    let verdict = check(fabric, routing, &[]);
    assert!(verdict.hosts.is_empty() && verdict.management.is_empty());
    let permutations = permutation_rate(fabric, Forwarding::Tables(&routing.lfts), 1).unwrap();
    let mut figures = vec![1.0 / verdict.max_routes() as f64, permutations];
    figures.extend(
        collective_rates(fabric, Forwarding::Tables(&routing.lfts), 1).iter().map(|each| each.rate),
    );
    figures
}

/// A leaf that has lost a cable must put two flows of most steps on one link, so no tables give
/// these collectives much over a half.
#[test]
fn collectives_on_the_worn_example_come_close_to_half_rate() {
    let fabric = generate("example", 1).unwrap();
    let ours = figures(&fabric, &weave(&fabric, &[]));
    let least = [1.0 / 850.0, 0.61, 0.48, 1.0, 0.5];
    assert!(ours.iter().zip(least).all(|(ours, least)| *ours >= least), "{ours:?}");
}

/// Hosts on the boards of several directors need routes that go down and up again. Those leave
/// collectives less room: a ring may get half of what `ftree` gives it.
#[test]
fn on_directors_weave_balances_better_than_updn_and_ftree_and_shifts_stay_close() {
    for seed in 0..6 {
        let fabric = directors::directors(seed, directors::Marks::None);
        let ours = figures(&fabric, &weave(&fabric, &[]));
        for engine in [&UpDn as &dyn RoutingEngine, &Ftree] {
            let theirs = figures(&fabric, &engine.route(&request(&fabric, 0)).unwrap());
            let mut each = ours.iter().zip(&theirs).zip([1.0, 1.0, 0.85, 0.5, 0.85]);
            let holds = each.all(|((ours, theirs), part)| *ours >= part * theirs);
            assert!(holds, "seed {seed}, {}: {ours:?} {theirs:?}", engine.name());
        }
    }
}

#[test]
fn a_repair_keeps_collectives_close_to_those_of_fresh_tables() {
    for seed in 0..4 {
        let whole = generate("fat-tree:radix=16,levels=2,lost-links=4", seed).unwrap();
        let old = weave(&whole, &[]).lfts;
        let lost = whole.trunks().nth(17 * seed as usize).unwrap();
        let part = Part::new(&whole, &Lids::assign(&whole, 0).unwrap(), &[lost]);
        let stale = part.narrow(&whole, &old);
        let fresh = figures(&part.fabric, &weave(&part.fabric, &[]));
        let mut request = request(&part.fabric, 0);
        request.previous = Some(&stale);
        for engine in [&Weave as &dyn RoutingEngine, &QuickWeave] {
            let repaired = figures(&part.fabric, &engine.route(&request).unwrap());
            assert!(repaired[2] >= 0.85 * fresh[2], "seed {seed}: {repaired:?} {fresh:?}");
        }
    }
}

#[test]
fn a_repair_of_its_own_tables_on_the_same_cabling_changes_nothing() {
    for spec in ["fat-tree:radix=8,lost-links=2", "fat-tree:radix=8,levels=3,lost-links=9"] {
        let fabric = generate(spec, 1).unwrap();
        let old = weave(&fabric, &[]).lfts;
        let mut request = request(&fabric, 0);
        request.previous = Some(&old);
        assert_eq!(Weave.route(&request).unwrap().lfts.changes_from(&old), 0, "{spec}");
    }
}

/// The optima are those of a linear program that may split flows over any paths.
#[test]
fn lanes_by_turn_come_close_to_the_optimum_on_one_sl() {
    for (spec, vls, optimum, factor) in [
        ("slim-fly:q=5,hosts=4", 2, 208.0, 1.02),
        ("dragonfly:p=3,a=6,h=3", 2, 329.0, 1.02),
        ("kns:k=4,n=2", 2, 12.0, 1.0),
        ("random:switches=64,degree=6,hosts=4", 4, 415.0, 1.25),
        ("torus:dims=8x8,hosts=2,lost-links=8", 4, 293.0, 1.25),
    ] {
        let fabric = generate(spec, 1).unwrap();
        let mut request = request(&fabric, 0);
        (request.vls, request.one_sl) = (Some(vls), true);
        let mut routing = Weave.route(&request).unwrap();
        assert_eq!(routing.sls, PathSls::Constant(Sl(0)));
        assert!(
            check_and_span(&fabric, &routing, &[], None).1.is_some(),
            "{spec}: no multicast tree"
        );
        // A job that is told another SL must be as safe.
        for sl in [0, 5] {
            routing.sls = PathSls::Constant(Sl(sl));
            let verdict = check(&fabric, &routing, &[]);
            assert!(verdict.hosts.is_empty() && verdict.management.is_empty(), "{spec}");
            assert!(verdict.vls <= vls, "{spec}");
            assert!(
                verdict.max_routes() as f64 <= factor * optimum,
                "{spec}: {}",
                verdict.max_routes()
            );
        }
    }
}

/// Its local links are parted in two, and a way within either half has about 1.5 hops.
#[test]
fn a_dragonfly_on_one_lane_has_under_twice_the_routes_of_shortest_paths() {
    let fabric = generate("dragonfly:p=3,a=6,h=3", 1).unwrap();
    assert!(1.0 / figures(&fabric, &weave(&fabric, &[]))[0] < 2.0 * 333.0);
}
