//! Cables, switches and hosts that fail.

use hopweave_model::{LinkType, cables_named};

use crate::stage::{START, Stage, kinds};

const TREE: &str = "fat-tree:radix=8";

#[test]
fn a_restart_keeps_open_faults_and_finds_those_that_came_meanwhile() {
    let mut stage = Stage::of(TREE);
    stage.run(3);
    stage.lose(&["leaf1:5"]);
    stage.run(3);
    stage.stop(3600.0);
    stage.lose(&["leaf1:5", "leaf2:6"]);
    let again = stage.run(1);
    assert_eq!(kinds(&again), ["link_down", "link_down"]);
    let mut since =
        Vec::from_iter(again.view.findings.iter().map(|own| own.since.unwrap() - START));
    since.sort_by(f64::total_cmp);
    assert_eq!(since, [30.0, 3660.0]);
    stage.stop(10.0);
    stage.lose(&["leaf2:6"]);
    let mended = stage.run(2);
    assert!(
        kinds(&mended) == ["link_down"] && mended.view.findings[0].text.contains("leaf2 port 6")
    );
    assert!(!mended.view.events.iter().any(|event| event.text.contains("new cable")));
    // After a day it was taken out on purpose.
    stage.stop(86_400.0);
    assert_eq!(stage.run(2).view.headline(), "Nothing is wrong.");
}

#[test]
fn the_history_of_another_fabric_raises_no_fault() {
    let mut stage = Stage::of(TREE);
    stage.run(1);
    stage.stop(10.0);
    let other = Stage::of("torus:dims=3x3,hosts=2");
    stage.world = other.world.clone();
    let snapshot = stage.run(1);
    assert!(
        snapshot.view.findings.is_empty()
            && snapshot.view.events[0].text.contains("another fabric")
    );
}

#[test]
fn a_cable_that_flaps_says_whether_it_is_up_even_across_a_restart() {
    let mut stage = Stage::of(TREE);
    for lost in [&[][..], &["leaf1:5"], &[]] {
        stage.lose(lost);
        stage.run(1);
    }
    stage.stop(10.0);
    stage.lose(&["leaf1:5"]);
    let down = stage.run(1);
    assert_eq!(kinds(&down), ["link_down", "flapping"]);
    stage.lose(&[]);
    let up = stage.run(1);
    assert!(
        kinds(&up) == ["flapping"]
            && up.view.findings[0].text.ends_with("2 times in 10 minutes, and is up now")
    );
}

#[test]
fn a_lost_switch_is_one_finding_and_a_lost_host_comes_after_it() {
    let mut stage = Stage::of(TREE);
    stage.jobs("7|node01|near|\r8|node[09-10]|far\r7|node05");
    stage.run(1);
    stage.lose(&["leaf2", "node32"]);
    let snapshot = stage.run(1);
    assert_eq!(kinds(&snapshot), ["switch_down", "link_down"]);
    let [switch, host] = &snapshot.view.findings[..] else { panic!() };
    assert_eq!(
        switch.text,
        "The switch leaf2 is gone, with 4 cables to other switches and 4 hosts"
    );
    assert_eq!(switch.jobs, ["7 near"]);
    assert!(host.text.starts_with("node32 mlx5_0 is off") && !host.ports[0].is_trunk);
}

#[test]
fn a_host_that_reboots_leaves_other_findings_as_they_are() {
    let mut stage = Stage::of("switch:ports=8");
    stage.flows(&[("node5", "node7", 0.5, 1), ("node6", "node7", 0.5, 1)]);
    stage.run(4);
    stage.lose(&["node1"]);
    let snapshot = stage.run(1);
    let host = snapshot.topology.hosts("node7")[0];
    let (switch, port) = snapshot.topology.fabric.attachment(host).unwrap();
    assert_eq!(snapshot.tables.unwrap().get(switch, host.into()), port);
    stage.lose(&[]);
    let events = Vec::from_iter(stage.run(4).view.events.into_iter().map(|event| event.text));
    assert!(
        events.len() == 4 && events[..2].iter().all(|text| text.contains("node1")),
        "{events:?}"
    );
}

#[test]
fn errors_are_placed_at_the_end_that_counts_them() {
    for end in ["leaf1:5", "spine1:1", "node01", "leaf1:1"] {
        let mut stage = Stage::of(TREE);
        let key = stage.key(end);
        stage.world.borrow_mut().loads.insert(key, [0.0, 0.0, 3.0]);
        let snapshot = stage.run(3);
        let link = &snapshot.view.findings[0].ports[0];
        assert_eq!((link.guid.clone(), link.port), (key.0.to_string(), key.1));
    }
}

#[test]
fn a_cable_at_1x_is_a_slow_link_and_no_incast_or_collision() {
    for cable in ["node09", "leaf1:5", "leaf1:6", "leaf1:7", "leaf1:8"] {
        let whole = hopweave_topo::generate(TREE, 0).unwrap();
        let port = cables_named(&whole, &[cable.to_owned()]).unwrap()[0][0];
        let narrow = LinkType { width: 1, ..whole.port(port).link };
        let mut stage = Stage::new(whole.with_link(port, narrow));
        assert_eq!(kinds(&stage.run(1)), ["slow_link"], "it shows with no traffic");
        let slow = stage.port(cable);
        let to = (5..=32).map(|host| format!("node{host:02}")).find(|name| {
            let world = stage.world.borrow();
            let [from, to] = ["node01", name].map(|name| world.topology.hosts(name)[0]);
            let mut path = Vec::new();
            world.lfts.walk(&world.topology.fabric, from, to.into(), &mut path).unwrap();
            path.contains(&slow) || name == cable
        });
        stage.flows(&[("node01", &to.unwrap(), 0.25, if cable == "node09" { 3 } else { 1 })]);
        let snapshot = stage.run(3);
        assert_eq!(kinds(&snapshot), ["slow_link"]);
        assert_eq!(snapshot.view.findings[0].senders, ["node01 mlx5_0"]);
    }
}
