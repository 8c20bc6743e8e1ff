//! Loads worked out on paper.

use hopweave_control::{Cause, Congestion, Load, Observation, diagnose};
use hopweave_model::{EndpointId, Fabric, Lids, PortId};
use hopweave_route::{Ftree, MinHop, Request, RoutingEngine};

/// Each flow is a sender, a receiver, its rate, and how many of its first ports wait.
fn diagnosis(
    fabric: &Fabric,
    engine: &dyn RoutingEngine,
    flows: &[(usize, usize, f32, usize)],
    jobs: &[&[usize]],
    is_adaptive: bool,
) -> Vec<Congestion> {
    let lfts = engine
        .route(&Request::new(fabric, Lids::assign(fabric, 0).unwrap().addresses()).unwrap())
        .unwrap()
        .lfts;
    let mut busy = vec![0.0; fabric.ports().len()];
    let mut waits = vec![false; fabric.ports().len()];
    for &(from, to, rate, waiting) in flows {
        let mut path = Vec::new();
        lfts.walk(fabric, EndpointId::new(from), EndpointId::new(to).into(), &mut path).unwrap();
        path.iter().for_each(|port| busy[port.index()] += rate);
        path[..waiting].iter().for_each(|port| waits[port.index()] = true);
    }
    let loads = Vec::from_iter(busy.iter().zip(waits).map(|(&busy, waits)| Load {
        busy: Some(busy),
        waiting: Some(if waits { 1.0 - busy } else { 0.0 }),
    }));
    let jobs = Vec::from_iter(jobs.iter().map(|job| hosts(job)));
    diagnose(Observation { fabric, lfts: Some(&lfts), is_adaptive, loads: &loads, jobs: &jobs })
}

fn hosts(numbers: &[usize]) -> Vec<EndpointId> {
    numbers.iter().copied().map(EndpointId::new).collect()
}

fn port_to(fabric: &Fabric, host: usize) -> PortId {
    fabric.port(fabric.endpoint(EndpointId::new(host)).port).peer.unwrap()
}

#[test]
fn the_root_is_the_port_that_does_not_wait_and_only_jobs_tell_a_victim_from_a_contributor() {
    let fabric = hopweave_topo::generate("mesh:dims=2,hosts=6", 0).unwrap();
    let sixth = 1.0 / 6.0;
    let flows = [
        (0, 6, sixth, 2),
        (1, 6, sixth, 2),
        (7, 6, 2.0 * sixth, 1),
        (8, 6, 2.0 * sixth, 1),
        (5, 11, sixth, 2),
    ];
    let [tree] = &diagnosis(&fabric, &MinHop, &flows, &[&[0, 1, 6, 7, 8], &[5, 11]], false)[..]
    else {
        panic!()
    };
    assert_eq!(
        (tree.cause, &tree.roots, &tree.branches),
        (Cause::Incast, &vec![port_to(&fabric, 6)], &vec![(fabric.trunks().next().unwrap(), 1)])
    );
    assert_eq!(
        (&tree.victims, &tree.starved, &tree.jobs),
        (&hosts(&[5]), &hosts(&[11]), &[vec![0], vec![1]])
    );
    // The hot host's own job sends nothing.
    let served = &diagnosis(&fabric, &MinHop, &flows, &[&[6, 9], &[0, 1, 7, 8]], false)[0];
    assert_eq!((served.victims.len(), &served.jobs), (0, &[vec![1], vec![]]));
    let blind = &diagnosis(&fabric, &MinHop, &flows, &[], false)[0];
    assert_eq!((blind.victims.len(), blind.senders.len(), &blind.starved), (0, 5, &hosts(&[11])));

    // A flow at line rate beside them makes a second full port, and counters cannot tell which is
    // which.
    let flows = [&flows[..], &[(9, 10, 1.0, 0)]].concat();
    let [both] = &diagnosis(&fabric, &MinHop, &flows, &[], false)[..] else { panic!() };
    assert!(!both.is_certain && both.roots == [6, 10].map(|host| port_to(&fabric, host)));
    // Jobs can, since that of the lone flow waits nowhere.
    let jobs: [&[usize]; 2] = [&[0, 1, 6, 7, 8], &[9, 10]];
    let [hot] = &diagnosis(&fabric, &MinHop, &flows, &jobs, false)[..] else { panic!() };
    assert!(hot.is_certain && hot.roots == [port_to(&fabric, 6)]);
}

#[test]
fn a_collision_a_slow_receiver_and_a_healthy_full_link_are_told_apart() {
    let fabric = hopweave_topo::generate("tree:k=4,n=2", 0).unwrap();
    // Hosts 4 and 8 are reached by the same uplink.
    let flows = [(0, 4, 0.5, 1), (1, 8, 0.5, 1), (2, 5, 1.0, 0), (12, 13, 0.3, 2)];
    let mut found = diagnosis(&fabric, &Ftree, &flows, &[], false);
    found.sort_by_key(|tree| tree.cause);
    let collisions = Vec::from_iter(found.iter().filter(|tree| tree.cause == Cause::Collision));
    assert!(
        collisions
            .iter()
            .all(|tree| tree.senders == hosts(&[0, 1]) && fabric.is_trunk(tree.roots[0]))
            && !collisions.is_empty()
    );
    assert_eq!(
        (found.len() - collisions.len(), &found[found.len() - 1].roots),
        (1, &vec![port_to(&fabric, 13)])
    );
    let grouped = diagnosis(&fabric, &Ftree, &flows[..3], &[], true);
    assert_eq!((grouped.len(), grouped[0].roots.len()), (1, 4));
    assert_eq!(diagnosis(&fabric, &Ftree, &flows[2..3], &[], false), []);
}

#[test]
fn an_incast_that_merges_before_a_trunk_is_no_collision() {
    let fabric = hopweave_topo::generate("tree:k=4,n=2", 0).unwrap();
    let found = diagnosis(&fabric, &Ftree, &[(0, 8, 0.5, 1), (1, 8, 0.5, 1)], &[], false);
    let [tree] = &found[..] else { panic!("{found:?}") };
    assert_eq!((tree.cause, &tree.roots), (Cause::Incast, &vec![port_to(&fabric, 8)]));
    assert_eq!(tree.senders, hosts(&[0, 1]));
}
