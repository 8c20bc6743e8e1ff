//! The history, against what the monitor said at the time.

use hopweave_model::Random;
use hopweave_monitor::{History, Period};
use serde_json::json;

use crate::stage::{INTERVAL, START, Stage, kinds};

/// What `testdata/history-v2` holds.
fn afternoon() -> Stage {
    let mut stage = Stage::of("tree:k=4,n=2");
    stage.jobs("11|node[03,13]|solver");
    stage.flows(&[("node03", "node13", 0.8, 0)]);
    stage.run(9);
    stage.jobs("");
    stage.flows(&[]);
    stage.run(3);
    // The solver runs again, and shares its first trunk with an incast.
    stage.jobs("12|node[03,13]|solver\n13|node[01,02,05,09]|backup");
    let quarter = |from, to, waiting| (from, to, 0.25, waiting);
    let incast = [
        quarter("node01", "node09", 2),
        quarter("node02", "node09", 2),
        ("node05", "node09", 0.5, 2),
    ];
    stage.flows(&[&incast[..], &[quarter("node03", "node13", 2)]].concat());
    stage.run(11);
    stage.jobs("");
    stage.flows(&[]);
    stage.run(1);
    stage.stop(120.0);
    stage.run(2);
    stage.lose(&["node16"]);
    stage.run(5);
    stage.stop(0.0);
    stage
}

fn assert_tells_of_the_afternoon(history: &History) {
    let report = history.job("12", None).unwrap().unwrap();
    assert_eq!((report.job.start - START, report.job.end.unwrap() - START), (120.0, 230.0));
    assert_eq!(report.hosts, ["node03 mlx5_0", "node13 mlx5_0"]);
    let [finding] = &report.findings[..] else { panic!("{report:#?}") };
    assert!(finding.is_victim && finding.seconds.round() == 100.0, "{finding:#?}");
    // Its one flow takes four links. It shares the way up with the backup.
    assert_eq!(report.links.len(), 4);
    let shared = Vec::from_iter(report.links.iter().filter(|link| link.shared_with == ["13"]));
    assert!(shared.len() == 1 && shared[0].link.busy == Some(0.75), "{:#?}", report.links);
    assert_eq!(report.earlier_runs[0].id, "11");
    assert_eq!(
        report.differences,
        [
            "It ran for 110 s, against 90 s",
            "It sent 25 Gb/s, against 80",
            "Its worst port waited for 75% of the time, against 0%",
            "Only this run had findings of the kind incast",
            "It shared 1 link with 1 other job, against 0 with 0",
        ]
    );
    assert!(history.job("11", None).unwrap().unwrap().verdict.starts_with("Nothing shows"));
    let at = |seconds| history.at(START + seconds).unwrap().map(|snapshot| kinds(&snapshot));
    assert_eq!(
        [at(60.0), at(150.0), at(300.0), at(400.0)],
        [Some(vec![]), Some(vec!["incast".into()]), None, Some(vec!["link_down".into()])]
    );
}

#[test]
fn a_job_has_its_links_its_neighbours_and_its_differences_from_earlier_runs() {
    let stage = afternoon();
    assert_tells_of_the_afternoon(&stage.history());
}

#[test]
fn a_history_of_format_2_opens() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../testdata/history-v2");
    assert_tells_of_the_afternoon(&History::read(folder.as_ref()).unwrap());
}

#[test]
fn every_past_moment_is_as_the_monitor_saw_it() {
    for seed in 0..3 {
        // It has several parts to a frame.
        let mut stage = Stage::of("fat-tree:radix=20,pods=18");
        let mut random = Random::new(seed, "past", 0);
        let mut seen = Vec::new();
        for _ in 0..25 {
            let host = format!("node{:03}", 50 + random.below(100));
            match random.below(5) {
                0 => stage.lose(&[host.as_str(), "spine02", "leaf03:12"][..3 * random.below(2)]),
                1 => stage.jobs(&format!(
                    "{}|node[001-009]|a\n{}|node[170-180]",
                    random.below(3),
                    3 + random.below(2)
                )),
                2 => stage.stop(100.0 * random.below(2) as f64),
                3 => stage.flows(&[("node001", "node180", 0.5, 1), ("node002", "node180", 0.5, 1)]),
                _ => stage.flows(&[("node175", "node003", random.below(100) as f64 / 100.0, 0)]),
            }
            seen.extend([stage.run(1), stage.run(1), stage.run(1)]);
        }
        let history = stage.history();
        for then in &seen {
            let past = history.at(then.view.time + 1.0).unwrap().unwrap();
            assert_eq!(past.topology.fabric.fingerprint(), then.topology.fabric.fingerprint());
            let rounded = |snapshot: &hopweave_monitor::Snapshot| {
                Vec::from_iter(snapshot.loads.iter().map(|load| load.rounded()))
            };
            assert_eq!(rounded(&past), rounded(then));
            let gist = |snapshot: &hopweave_monitor::Snapshot| {
                let findings = snapshot
                    .view
                    .findings
                    .iter()
                    .map(|own| json!([own.text, own.since, own.jobs]).to_string());
                let jobs = snapshot.jobs.iter().map(|job| format!("{job:?}"));
                std::collections::BTreeSet::from_iter(findings.chain(jobs))
            };
            assert_eq!(gist(&past), gist(then));
            assert_eq!(json!(past.view.events), json!(then.view.events));
        }
    }
}

#[test]
fn a_change_of_tables_is_an_event_and_a_difference_between_runs() {
    let mut stage = Stage::of("tree:k=4,n=2");
    stage.jobs("1|node[01,05]|solver");
    stage.run(7);
    {
        let world = &mut *stage.world.borrow_mut();
        let [from, to] = ["node01", "node05"].map(|name| world.topology.hosts(name)[0]);
        let (leaf, _) = world.topology.fabric.attachment(from).unwrap();
        let port = world.lfts.get(leaf, to.into());
        world.lfts.set(leaf, to.into(), if port == 5 { 6 } else { 5 });
    }
    stage.jobs("2|node[01,05]|solver");
    assert_eq!(stage.run(7).view.events[0].text, "The tables changed in 1 entry");
    assert_eq!(
        stage.history().job("2", None).unwrap().unwrap().differences,
        ["The tables differ in 1 entry", "Its routes take 2 links that they would not have then"]
    );
}

#[test]
fn a_job_outlasts_a_restart_and_a_scheduler_that_does_not_answer() {
    let mut stage = Stage::of("tree:k=4,n=2");
    stage.jobs("1|node[01,05]|solver");
    stage.run(2);
    stage.stop(50.0);
    stage.run(2);
    std::fs::remove_file(stage.path("jobs")).unwrap();
    stage.run(2);
    stage.jobs("1|node[01,05]|solver");
    stage.run(2);
    let runs = stage.history().jobs_named("SOLV", 10).unwrap();
    assert!(runs.len() == 1 && runs[0].start == START && runs[0].end.is_none(), "{runs:?}");
}

#[test]
fn churn_neither_outgrows_the_room_nor_stops_the_coarse_levels() {
    let mut stage = Stage::of("fat-tree:radix=8");
    stage.bytes = 1 << 20;
    stage.flows(&[("node01", "node02", 0.5, 0)]);
    for round in 0..400 {
        stage.lose(&[&format!("node{}", 10 + round % 20)]);
        stage.jobs(&format!("{round}|node[01-09]|job"));
        stage.run(10);
    }
    stage.stop(0.0);
    assert!(stage.path("history.sqlite").metadata().unwrap().len() <= stage.bytes);
    let history = stage.history();
    let moments = history.of_ports(&[stage.key("node01")], Period::ALL).unwrap();
    assert!(moments.iter().all(|moment| moment.busy == Some(0.5)));
    assert_eq!((moments[0].time - START, moments[0].samples), (29.0 * INTERVAL, 30));
    let long_ago = history.at(START + 5000.0).unwrap().unwrap();
    assert_eq!((long_ago.view.samples, long_ago.view.gbps), (30, 50.0));
    assert!(
        history.job("399", None).unwrap().is_some() && history.job("0", None).unwrap().is_none()
    );
}
