//! `probe`, against rates from a twin that follows the tables by itself.

use std::collections::BTreeSet;

use hopweave::Random;
use serde_json::{Value, json};

use crate::bad_input::assert_refused;
use crate::rates::{Row, Twin, cables_in, measured, rows};
use crate::run::Desk;
use crate::wiring::Wiring;
use crate::{HOSTILE, assert_says};

const RAILS: &str = "fat-tree:radix=16,rails=4,lost-links=5";

struct Probe {
    desk: Desk,
    twin: Twin,
    rows: Vec<Row>,
    plan: Value,
}

impl Probe {
    fn new(fabric: &str, options: &str) -> Self {
        Self::on(Desk::new(), fabric, options)
    }

    fn on(desk: Desk, fabric: &str, options: &str) -> Self {
        desk.json(&format!("route {fabric} --out plan"), 0);
        let command = format!("probe plan {fabric} --tables plan/lfts.dump --out probe {options}");
        let plan = desk.json(&command, 0);
        let twin = Twin::new(&desk, fabric, "plan/lfts.dump");
        Self { rows: rows(&desk, "probe/pairs.csv"), desk, twin, plan }
    }

    fn measure(&self, file: &str, rows: &[Row], gbps: impl Fn(&Row) -> f64) {
        self.desk.write(file, measured(rows, &mut Random::new(1, file, 0), gbps));
    }

    fn judge(&self, files: &str) -> Value {
        self.desk.json(&format!("probe judge probe {files}"), 0)
    }

    /// The result of the planned rounds, and that with the rounds which the judge then asks for.
    fn judge_twice(&self, gbps: impl Fn(&Row) -> f64) -> [Value; 2] {
        self.measure("first.csv", &self.rows, &gbps);
        let first = self.judge("first.csv");
        let next = rows(&self.desk, "probe/next-pairs.csv");
        assert!(next[0].round > self.rows.last().unwrap().round);
        self.measure("next.csv", &next, &gbps);
        [first, self.judge("first.csv next.csv")]
    }
}

fn count(list: &Value) -> usize {
    list.as_array().unwrap().len()
}

#[test]
fn rounds_share_no_cable_and_cover_every_cable_that_carries_a_route() {
    for fabric in [
        RAILS,
        "fat-tree:radix=8,levels=3,taper=3,lost-links=1,trunk-link=QDR",
        "torus:dims=4x4,trunk=2",
        "dragonfly:p=2,a=4,h=2",
        "random:switches=20,degree=4,hosts=1",
        "switch:ports=3",
    ] {
        let Probe { desk, twin, rows, plan } = Probe::new(fabric, "");
        assert!(desk.read("probe/pairs.csv").starts_with("round,source,destination\n"));
        let mut taken = BTreeSet::new();
        for (row, line) in rows.iter().zip(desk.read("probe/expected.csv").lines().skip(1)) {
            let route = twin.route(&row.source, &row.destination);
            assert!(
                route.iter().all(|&link| taken.insert((row.round, twin.cable(link)))),
                "{fabric}"
            );
            assert_eq!(line.rsplit(',').next().unwrap().parse(), Ok(twin.gbps(row, |_| 1.0)));
        }
        let hosts = || twin.hosts.keys();
        let routes = hosts().flat_map(|from| hosts().flat_map(|to| twin.route(from, to)));
        let carrying = BTreeSet::from_iter(routes.map(|link| twin.cable(link)));
        assert_eq!(twin.covered(&rows), carrying, "{fabric}");
        assert!(cables_in(&plan["unreached"]).is_disjoint(&carrying));
        assert_eq!(plan["cables"], carrying.len() + count(&plan["unreached"]), "{fabric}");
    }
}

#[test]
fn up_to_three_cables_at_half_speed_are_named_and_no_other() {
    for fabric in [RAILS, "fat-tree:radix=10,levels=3,lost-links=8", "dragonfly:p=3,a=4,h=2"] {
        let Probe { desk, twin, rows, plan } = Probe::new(fabric, "");
        assert!(plan["rounds"].as_u64() <= Some(20));
        let mut right = 0;
        for seed in 0..40 {
            let (slow, result) = twin.trial(&desk, &rows, seed as usize % 4, seed);
            assert_eq!(result["verdict"], if slow.is_empty() { "healthy" } else { "slow" });
            right += usize::from(cables_in(&result["suspects"]) == slow);
        }
        assert!(right >= 38, "{fabric}: {right}");
    }
}

#[test]
fn cables_that_explain_the_same_runs_are_told_apart_by_the_next_round() {
    let probe = Probe::new("fat-tree:radix=8", "--rounds 1");
    let twin = &probe.twin;
    let mut doubtful = 0;
    for slow in twin.covered(&probe.rows).into_iter().step_by(3) {
        let gbps =
            |row: &Row| twin.gbps(row, |link| if twin.cable(link) == slow { 0.5 } else { 1.0 });
        probe.measure("first.csv", &probe.rows, gbps);
        let first = probe.judge("first.csv");
        assert!(cables_in(&first["suspects"]).contains(&slow));
        if count(&first["suspects"]) > 1 {
            doubtful += 1;
            assert_eq!(first["suspects"][0]["certain"], false);
            assert_says(&probe.desk.run("probe judge probe first.csv").out, &["Any one of these"]);
            let [_, second] = probe.judge_twice(gbps);
            assert_eq!(cables_in(&second["suspects"]), [slow].into());
            assert_eq!(second["suspects"][0]["certain"], true);
        }
    }
    assert!(doubtful > 3);
}

#[test]
fn a_slow_host_is_told_from_a_slow_cable() {
    let probe = Probe::new(RAILS, "");
    let twin = &probe.twin;
    let capped = |row: &Row, prefix: &str| {
        let is_on = row.source.starts_with(prefix) || row.destination.starts_with(prefix);
        twin.gbps(row, |_| 1.0) * if is_on { 0.6 } else { 1.0 }
    };
    probe.measure("server.csv", &probe.rows, |row| capped(row, "node007 "));
    let result = probe.judge("server.csv");
    assert_eq!((count(&result["suspects"]), count(&result["slow_hosts"][0]["adapters"])), (0, 4));

    // One adapter is told from its cable only by a run that stays inside it.
    let adapter = "node009 mlx5_2";
    let cable = twin.cable(twin.hosts[adapter]);
    let [first, second] = probe.judge_twice(|row| capped(row, adapter));
    assert_eq!(cables_in(&first["suspects"]), [cable].into());
    assert_eq!(first["suspects"][0]["may_be_host"], true);
    assert_eq!(
        json!([second["suspects"], second["slow_hosts"][0]["adapters"]]),
        json!([[], [adapter]])
    );
    let [_, second] = probe.judge_twice(|row| {
        twin.gbps(row, |link| if twin.cable(link) == cable { 0.5 } else { 1.0 })
    });
    assert_eq!(cables_in(&second["suspects"]), [cable].into());
    assert_eq!(json!([second["suspects"][0]["may_be_host"], second["next"]]), json!([false, null]));
    assert!(!probe.desk.path("probe/next-pairs.csv").exists());
}

#[test]
fn missing_failed_and_repeated_runs_are_reported_and_never_read_as_slow() {
    let probe = Probe::new(RAILS, "");
    probe.measure("all.csv", &probe.rows, |row| probe.twin.gbps(row, |_| 1.0));
    let all = probe.desk.read("all.csv");
    let mut text = String::new();
    let mut counts = [0; 3];
    for (at, line) in all.lines().enumerate() {
        let pair = line.rsplit_once(',').unwrap().0;
        if line.contains("node003 mlx5_1") {
            counts[0] += 1;
        } else if line.contains("node005 mlx5_0") {
            text += &format!("{pair},{}\n", ["", "0", "NaN", "timed out", "12000"][counts[1] % 5]);
            counts[1] += 1;
        } else if at % 50 == 7 {
            text += &format!("{line}\n{pair},31.0\n");
            counts[2] += 1;
        } else {
            text += &format!("{line}\n");
        }
    }
    probe.desk.write("some.csv", text + "1,stranger,node001 mlx5_0,50\n");
    let result = probe.judge("some.csv");
    assert_eq!(["missing", "failed", "repeated"].map(|key| count(&result[key])), counts);
    assert_eq!(
        json!([result["verdict"], result["suspects"], result["slow_runs"], result["silent_hosts"]]),
        json!(["incomplete", [], 0, ["node003 mlx5_1", "node005 mlx5_0"]])
    );
    assert_says(result["warnings"][0]["message"].as_str().unwrap(), &["stranger"]);
    assert_eq!(result["next"]["pairs"], counts[0] + counts[1]);
}

#[test]
fn one_slow_run_blames_no_cable_and_a_wholly_slow_fabric_is_not_healthy() {
    let probe = Probe::new(RAILS, "");
    let fluke = &probe.rows[9];
    let is_fluke = |row: &Row| row.round == fluke.round && row.source == fluke.source;
    let [first, second] = probe.judge_twice(|row| if is_fluke(row) { 40.0 } else { 100.0 });
    assert_eq!((count(&first["suspects"]), count(&first["unexplained"])), (0, 1));
    assert_eq!(second["verdict"], "healthy");
    probe.measure("half.csv", &probe.rows, |_| 50.0);
    let result = probe.desk.json("probe judge probe half.csv --strict", 1);
    assert_eq!(json!([result["verdict"], result["suspects"]]), json!(["slow", []]));
}

#[test]
fn under_adaptive_routing_a_static_sl_is_used_or_the_leaf_is_named() {
    let fabric = "fat-tree:radix=16";
    let desk = Desk::new();
    desk.write("some.conf", "routing_engine ar_updn\nar_sl_mask 0xfff3\nhbf_sl_mask 0x0004\n");
    desk.write("all.conf", "routing_engine ar_updn\n");
    let probe = Probe::on(desk, fabric, "--opensm-conf some.conf");
    assert_eq!(json!([probe.plan["sl"], probe.plan["adaptive"]]), json!([3, false]));
    assert!(probe.desk.read("probe/probe.sbatch").contains("\nsl=3\n"));

    let probe = Probe::on(probe.desk, fabric, "--opensm-conf all.conf");
    assert_eq!(probe.plan["adaptive"], true);
    let twin = &probe.twin;
    let leaf_of = |host: &str| twin.route("node001 mlx5_0", host).last().map(|link| link.0);
    let leaf = leaf_of("node020 mlx5_0");
    let crosses = |row: &Row| (leaf_of(&row.source) == leaf) != (leaf_of(&row.destination) == leaf);
    let uplink = twin.cable(twin.route("node020 mlx5_0", "node100 mlx5_0")[1]);
    // One of eight uplinks is at half speed. Its loss is spread over all flows, or hashed to a few.
    probe.measure("spread.csv", &probe.rows, |row| if crosses(row) { 93.75 } else { 100.0 });
    let left = |link| if twin.cable(link) == uplink { 0.5 } else { 1.0 };
    probe.measure("hashed.csv", &probe.rows, |row| twin.gbps(row, left));
    probe.measure("sound.csv", &probe.rows, |_| 100.0);
    for file in ["spread.csv", "hashed.csv"] {
        let result = probe.judge(file);
        assert_eq!((count(&result["suspects"]), count(&result["slow_switches"])), (0, 1), "{file}");
        assert_eq!(result["slow_switches"][0]["switch"], "leaf03");
    }
    assert_eq!(probe.judge("sound.csv")["verdict"], "healthy");
}

#[test]
fn the_output_of_nccl_tests_is_judged_by_both_routes_of_each_pair() {
    let probe = Probe::new("fat-tree:radix=12,lost-links=3", "--both-ways");
    let twin = &probe.twin;
    let slow = twin.cable(twin.route("node01 mlx5_0", "node40 mlx5_0")[1]);
    let mut taken = BTreeSet::new();
    let mut log = String::new();
    for Row { round, source, destination } in &probe.rows {
        let both = [twin.route(source, destination), twin.route(destination, source)].concat();
        assert!(both.iter().all(|&link| taken.insert((round, link))));
        let rate = if both.iter().any(|&link| twin.cable(link) == slow) { 5.8 } else { 11.5 };
        let [first, second] = [destination, source].map(|name| name.split(' ').next().unwrap());
        log += &format!(
            "# nThread 1 nGpus 1\n#  Rank  0 Group  0 Pid 7 on {first} device  0 [0x07] A100\n\
             #  Rank  1 Group  0 Pid 7 on {second} device  0 [0x07] A100\n\
             # size count type redop root time algbw busbw #wrong\n\
             1073741824 268435456 float sum -1 93368 {rate} {rate} 0\n# Avg bus bandwidth : {rate}\n"
        );
    }
    probe.desk.write("nccl.log", log);
    let result = probe.judge("nccl.log");
    assert_eq!(cables_in(&result["suspects"]), [slow].into());
    assert_eq!(count(&result["missing"]), 0);
}

#[test]
fn hosts_that_cannot_run_are_left_out_and_their_names_reach_no_script() {
    let desk = Desk::new();
    let mut wiring = Wiring::of(&desk, "fat-tree:radix=4");
    wiring.rename("node1 mlx5_0", HOSTILE);
    wiring.rename("node2 mlx5_0", "node2 $(id)");
    wiring.rename("node3 mlx5_0", "localhost mlx5_0");
    wiring.rename("leaf4", HOSTILE);
    wiring.write(&desk, "f");
    let Probe { desk, plan, .. } = Probe::on(desk, "f", "--nodes node[1-7]");
    let reasons =
        plan["unreached"].as_array().unwrap().iter().map(|cable| cable["reason"].to_string());
    let reasons = String::from_iter(reasons);
    assert_eq!(
        (reasons.matches("host name").count(), reasons.matches("given nodes").count()),
        (2, 1)
    );
    assert!(desk.read("probe/probe.sbatch").contains("--nodelist=node[2,4-7]\n"));
    assert!(!desk.read("probe/runs.tsv").contains(['$', '<', '(']));
    assert!(
        !desk.read("probe/unreached.csv").split([',', '\n', '"']).any(|cell| cell.starts_with('='))
    );
}

#[test]
fn what_cannot_be_planned_or_judged_is_refused() {
    let Probe { desk, .. } = Probe::new("fat-tree:radix=4", "");
    let again = "probe plan fat-tree:radix=4 --plan plan --out";
    assert_refused(&desk, "probe plan fat-tree:radix=4 --out other", &["--tables"]);
    assert_refused(&desk, &format!("{again} other --nodes node1"), &["no two hosts"]);
    assert_refused(&desk, "probe judge probe probe/pairs.csv", &["gbps"]);
    assert_refused(&desk, "probe judge probe", &["sbatch probe/probe.sbatch"]);
    assert_refused(&desk, "probe judge plan probe/pairs.csv", &["probe plan"]);
    desk.write("mb.csv", "source,destination,gbps\nnode1,node5,11500\n");
    assert_refused(&desk, "probe judge probe mb.csv", &["check the unit"]);
    std::fs::create_dir_all(desk.path("probe/results/old")).unwrap();
    assert_refused(&desk, &format!("{again} probe"), &["has results"]);
    desk.write("probe/routes.bin", "cut");
    assert_refused(&desk, "probe judge probe mb.csv", &["routes.bin"]);
    desk.write("probe/probe.json", "{\"format_version\": 2}");
    assert_refused(&desk, "probe judge probe mb.csv", &["format 2", "upgrade"]);
}

#[test]
fn two_hosts_back_to_back_need_no_tables() {
    let plan = Desk::new().json("probe plan data/cases/34-back-to-back.topo --out probe", 0);
    assert_eq!(json!([plan["rounds"], plan["covered"]]), json!([2, 1]));
}

/// Copies the stored probe to `probe`, since the judge writes there.
pub fn copy_fixture(desk: &Desk) {
    std::fs::create_dir(desk.path("probe")).unwrap();
    for name in ["probe.json", "routes.bin"] {
        let [from, to] = ["data/probe-v1", "probe"].map(|folder| desk.path(folder).join(name));
        std::fs::copy(from, to).unwrap();
    }
}

#[test]
fn a_probe_of_format_1_is_still_judged() {
    let desk = Desk::new();
    copy_fixture(&desk);
    let suspects = &desk.json("probe judge probe data/probe-v1/rates.csv", 0)["suspects"];
    let ends = ["from", "from_port", "to", "to_port"].map(|key| &suspects[0][key]);
    assert_eq!((count(suspects), json!(ends)), (1, json!(["leaf2", 3, "spine1", 2])));
}
