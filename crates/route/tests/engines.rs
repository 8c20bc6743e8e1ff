//! Every engine on every family, judged by a slow, obvious verifier.

#[path = "../../verify/tests/proofs/twin.rs"]
mod twin;

use std::collections::BTreeSet;

use hopweave_model::{Fabric, Lids, Part, Partition, PathSls, Random, Routing, Sl};
use hopweave_route::{
    Dfsssp, Dor, Dragonfly, ENGINES, Ftree, Nue, Request, RoutingEngine, UpDn, Weave,
};
use hopweave_topo::generate;
use hopweave_verify::check;
use twin::twin;

/// Each with the most cables that a test pulls.
const FAMILIES: [(&str, usize); 12] = [
    ("random:switches=14,degree=3,hosts=2", 5),
    ("random:switches=20,degree=5,hosts=1", 15),
    ("fat-tree:radix=4,levels=3", 10),
    ("fat-tree:radix=6", 6),
    ("torus:dims=5x4,hosts=1,trunk=2", 20),
    ("mesh:dims=3x3x2,hosts=2", 8),
    ("hyperx:dims=3x4,hosts=2", 10),
    ("kns:k=3,n=2", 3),
    ("dragonfly:p=1,a=4,h=2,groups=6", 10),
    ("dragonfly+:leaves=2,groups=4", 4),
    ("slim-fly:q=3,hosts=1", 12),
    ("switch:ports=5", 0),
];

fn request(fabric: &Fabric, lmc: u8) -> Request<'_> {
    Request::new(fabric, Lids::assign(fabric, lmc).unwrap().addresses()).unwrap()
}

fn max_routes(fabric: &Fabric, routing: &Routing) -> u64 {
    let twin = twin(fabric, routing);
    assert!(twin.undelivered == 0 && !twin.circles && !twin.has_credit_loop());
    twin.routes.into_iter().max().unwrap()
}

#[test]
fn each_engine_keeps_its_promise_on_damaged_fabrics_or_says_why_not() {
    let mut routed = vec![0; ENGINES.len()];
    for seed in 0..96 {
        let (family, most) = FAMILIES[seed % FAMILIES.len()];
        let mut random = Random::new(seed as u64, "test", 0);
        let spec =
            format!("{family},lost-links={}", if seed < 24 { 0 } else { random.below(most + 1) });
        let fabric = generate(&spec, seed as u64).unwrap();
        let mut request = request(&fabric, random.below(2) as u8);
        (request.vls, request.seed) = ([None, Some(1), Some(3)][random.below(3)], seed as u64);
        request.one_sl = random.below(2) == 0;
        for (engine, routed) in ENGINES.iter().zip(&mut routed) {
            let name = engine.name();
            let place = format!("{} on {spec}, seed {seed}", engine.name());
            let Ok(routing) = engine.route(&request) else {
                assert!(
                    ["ftree", "ar_updn", "dor", "dragonfly", "lash", "dfsssp"].contains(&name),
                    "{place}"
                );
                continue;
            };
            let twin = twin(&fabric, &routing);
            let verdict = check(&fabric, &routing, &[]);
            assert_eq!((twin.undelivered, verdict.management.undelivered), (0, 0), "{place}");
            assert!(!twin.has_credit_loop() || ["minhop", "sssp"].contains(&name), "{place}");
            assert_eq!(verdict.hosts.cycle.is_some(), twin.has_credit_loop(), "{place}");
            assert!(
                verdict.vls <= request.vls.unwrap_or(if name == "weave" { 1 } else { 8 }),
                "{place}"
            );
            if request.one_sl && ["weave", "nue"].contains(&name) {
                assert_eq!(routing.sls, PathSls::Constant(Sl(0)), "{place}");
            }
            if name == "weave" && routing.sls == PathSls::Constant(Sl(0)) {
                assert!(verdict.management.is_empty(), "{place}");
            }
            *routed += 1;
        }
    }
    assert!(routed.iter().all(|&count| count >= 2), "{routed:?}");
}

#[test]
fn regular_fabrics_get_the_loads_that_theory_gives() {
    let cases: [(&dyn RoutingEngine, _, _); 7] = [
        // A leaf's 4 hosts send to 124 others over 4 uplinks.
        (&Ftree, "fat-tree:radix=8,levels=3", 124),
        // On an odd ring a link carries 1 + 2 routes, for each of 5 rows.
        (&Dor, "torus:dims=5x5", 15),
        // Each of 144 hosts crosses 1.5 links of either ring on the way to each, and there are 432
        // links.
        (&Dor, "torus:dims=6x6,hosts=4,trunk=3x3", 144),
        // The same on one ring, with 48 hosts and 72 links.
        (&Dor, "torus:dims=6,hosts=8,trunk=6", 48),
        // The middle of a line of 4 carries 2 x 2, for each of 4 rows.
        (&Dor, "mesh:dims=4x4", 16),
        // Each host's 12 routes that change one coordinate use one link.
        (&Dor, "kns:k=4,n=2", 12),
        // A local link carries 2 x 2 routes, and 2 x 16 each way to and from two other groups.
        (&Dragonfly, "dragonfly:p=2,a=4,h=2", 68),
    ];
    for (engine, spec, routes) in cases {
        let fabric = generate(spec, 0).unwrap();
        assert_eq!(
            max_routes(&fabric, &engine.route(&request(&fabric, 0)).unwrap()),
            routes,
            "{spec}"
        );
    }
}

#[test]
fn an_engine_that_runs_out_of_lanes_says_so() {
    let fabric = generate("torus:dims=6x6", 0).unwrap();
    let mut request = request(&fabric, 0);
    request.vls = Some(1);
    for engine in [&Dor as &dyn RoutingEngine, &Dfsssp] {
        assert!(engine.route(&request).unwrap_err().message.contains("VL"));
    }
}

#[test]
fn weave_is_no_worse_than_nue_on_one_lane_and_gains_from_more() {
    for spec in [
        "random:switches=32,degree=4,hosts=2",
        "torus:dims=6x6,lost-links=5",
        "dragonfly:p=2,a=4,h=2",
    ] {
        let fabric = generate(spec, 1).unwrap();
        let mut request = request(&fabric, 0);
        let [one_lane, nue] =
            [&Weave as &dyn RoutingEngine, &Nue].map(|engine| engine.route(&request).unwrap());
        assert_eq!(one_lane.sls, PathSls::Constant(Sl(0)));
        request.vls = Some(4);
        let loads = [Weave.route(&request).unwrap(), one_lane, nue]
            .map(|routing| max_routes(&fabric, &routing));
        assert!(loads[0] < loads[1] && loads[1] <= loads[2], "{spec}: {loads:?}");
    }
}

#[test]
fn the_lids_of_a_host_share_no_link_where_the_fabric_has_room() {
    for spec in ["fat-tree:radix=8", "fat-tree:radix=8,levels=3,pods=3"] {
        let fabric = generate(spec, 0).unwrap();
        for engine in [&Weave as &dyn RoutingEngine, &Ftree, &UpDn] {
            let lfts = engine.route(&request(&fabric, 2)).unwrap().lfts;
            for (from, to) in fabric.hosts().flat_map(|a| fabric.hosts().map(move |b| (a, b))) {
                let mut ports = Vec::new();
                lfts.addresses()
                    .of(to)
                    .for_each(|lid| lfts.walk(&fabric, from, lid, &mut ports).unwrap());
                ports.retain(|&port| fabric.is_trunk(port));
                assert_eq!(
                    BTreeSet::from_iter(&ports).len(),
                    ports.len(),
                    "{} on {spec}",
                    engine.name()
                );
            }
        }
    }
}

#[test]
fn a_repair_changes_few_entries_and_keeps_the_balance() {
    for (spec, percent) in [
        ("example", 105),
        ("fat-tree:radix=8,levels=3", 105),
        ("random:switches=32,degree=5,hosts=3", 115),
        ("torus:dims=6x6", 115),
    ] {
        let whole = generate(spec, 1).unwrap();
        let old = Weave.route(&request(&whole, 0)).unwrap().lfts;
        let lids = Lids::assign(&whole, 0).unwrap();
        let part = Part::new(&whole, &lids, &[whole.trunks().nth(7).unwrap()]);
        let stale = part.narrow(&whole, &old);
        let mut request = request(&part.fabric, 0);
        let fresh = Weave.route(&request).unwrap();
        request.previous = Some(&stale);
        let repaired = Weave.route(&request).unwrap();
        let changes = [&repaired, &fresh].map(|routing| routing.lfts.changes_from(&stale));
        let loads = [&repaired, &fresh].map(|routing| max_routes(&part.fabric, routing));
        assert!(
            2 * changes[0] < changes[1] && 100 * loads[0] <= percent * loads[1],
            "{spec}: {changes:?} {loads:?}"
        );
    }
}

/// The most routes on a link between switches, among the pairs of hosts that `counts` picks.
fn busiest(fabric: &Fabric, routing: &Routing, counts: impl Fn(usize, usize) -> bool) -> usize {
    let mut routes = vec![0; fabric.ports().len()];
    let mut ports = Vec::new();
    for (from, to) in fabric
        .hosts()
        .flat_map(|a| fabric.hosts().map(move |b| (a, b)))
        .filter(|(a, b)| counts(a.index(), b.index()))
    {
        routing.lfts.walk(fabric, from, to.into(), &mut ports).unwrap();
    }
    ports.iter().filter(|&&port| fabric.is_trunk(port)).for_each(|port| routes[port.index()] += 1);
    routes.into_iter().max().unwrap()
}

#[test]
fn storage_is_balanced_in_its_own_right() {
    // One storage node in the same place on each of 12 leaves: d-mod-k sends them all one way.
    let fabric = generate("fat-tree:radix=12", 0).unwrap();
    let is_storage = |host: usize| host.is_multiple_of(6);
    let mut request = request(&fabric, 0);
    let to_storage = |request: &Request| {
        busiest(&fabric, &Weave.route(request).unwrap(), |from, to| {
            !is_storage(from) && is_storage(to)
        })
    };
    assert_eq!(to_storage(&request), 5 * 11);
    request.classes.storage = (0..72).map(is_storage).collect();
    // Each leaf's 5 compute nodes can reach 11 over 6 uplinks, but a storage node's own 55 routes
    // must come down 6 cables in groups of 5.
    assert!(
        to_storage(&request) <= 55
            && busiest(&fabric, &Weave.route(&request).unwrap(), |from, to| from < 6
                && !is_storage(from)
                && is_storage(to))
                == 5 * 2
    );
}

#[test]
fn pairs_that_share_no_partition_have_no_weight() {
    // Tenants by place on the leaf, so that balanced tables send each tenant's traffic one way.
    let fabric = generate("fat-tree:radix=8,levels=2,taper=3", 0).unwrap();
    let tenant = |host: usize| usize::from(host.is_multiple_of(2) || host < 24);
    let mut request = request(&fabric, 0);
    let within = |request: &Request| {
        busiest(&fabric, &Weave.route(request).unwrap(), |from, to| {
            tenant(from) == 0 && tenant(to) == 0
        })
    };
    let blind = within(&request);
    request.classes.partitions = Some(vec![Partition {
        members: fabric.hosts().map(|host| (tenant(host.index()) == 0).then_some(true)).collect(),
    }]);
    assert!(within(&request) < blind, "{blind}");
}

#[test]
fn weave_serves_given_traffic_on_any_graph() {
    let fabric = generate("random:switches=24,degree=5,hosts=2", 1).unwrap();
    let flows = hopweave_traffic::random_permutation(&fabric, &mut Random::new(1, "test", 0));
    let mut request = request(&fabric, 0);
    let rate = |request: &Request| {
        let routing = Weave.route(request).unwrap();
        max_routes(&fabric, &routing);
        hopweave_flow::rates(&fabric, hopweave_flow::Forwarding::Tables(&routing.lfts), &flows)
            .unwrap()
            .mean()
    };
    let balanced = rate(&request);
    request.traffic = &flows;
    assert!(rate(&request) > balanced + 0.1);
}
