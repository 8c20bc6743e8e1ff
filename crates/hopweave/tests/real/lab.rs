//! Diagnoses in the lab, where the cause is known.

use std::io::Write;

use serde_json::{Value, json};

use crate::Test;
use crate::ibsim::{command, output};
use crate::run::{BINARY, Desk};
use crate::serving::{Serving, kinds};

const TOOLS: &[&str] = &["ibsim", "ibsim-run", "opensm", "setpriv"];

pub const TESTS: &[Test] = &[
    ("the_lab_runs_on_the_flow_model_too", TOOLS, flow_model),
    ("the_lab_names_the_root_and_the_victim_of_an_incast", TOOLS, victim),
    ("a_collision_is_told_from_an_incast_and_free_flow_raises_nothing", TOOLS, causes),
    ("pulled_flapping_and_erroring_cables_show", TOOLS, cables),
    ("a_lost_switch_and_a_lost_host_are_named_and_outlast_a_restart", TOOLS, restart),
    (
        "the_lab_counts_waits_as_perfquery_and_the_makers_manual_have_them",
        &["ibsim", "opensm", "perfquery"],
        units,
    ),
    ("the_lab_leaves_nothing_behind", TOOLS, leftovers),
];

pub fn order(lab: &mut Serving, line: &str) {
    writeln!(lab.child.stdin.as_mut().unwrap(), "{line}").unwrap();
}

fn root(state: &Value) -> &str {
    state["findings"][0]["ports"][0]["name"].as_str().unwrap()
}

fn victim() {
    let desk = Desk::new();
    desk.write(
        "b.toml",
        "fabric = 'mesh:dims=2,hosts=6'\n[[job]]\nname = 'hot'\ntraffic = \
         'node01>node07,node02>node07,node08>node07,node09>node07'\n[[job]]\nname = \
         'bystander'\ntraffic = 'node06>node12'\n",
    );
    let state = Serving::hopweave(&desk, "lab b.toml --interval 500ms")
        .until(|state| kinds(state) == ["incast"]);
    let finding = &state["findings"][0];
    assert!(root(&state).contains("node07"), "{finding}");
    assert_eq!(
        (&finding["jobs"], &finding["victim_jobs"]),
        (&json!(["1 hot"]), &json!(["2 bystander"]))
    );
    assert_eq!(finding["victims"], json!(["node06 mlx5_0"]));
    assert_eq!(finding["branches"].as_array().unwrap().len(), 1, "only the trunk");
}

fn causes() {
    let desk = Desk::new();
    let mut lab = Serving::hopweave(
        &desk,
        "lab mesh:dims=2,hosts=6 --traffic \
         node01>node07,node07>node01,node02>node03,node03>node02 --interval 500ms",
    );
    lab.until(|state| state["busiest_links"][0]["busy"].as_f64() > Some(0.9));
    assert_eq!(lab.after(4)["events"].as_array().unwrap().len(), 1, "only the start");
    order(&mut lab, "traffic node01>node07,node02>node08");
    assert!(!root(&lab.until(|state| kinds(state) == ["collision"])).contains("node"));
    order(&mut lab, "traffic node01>node03,node02>node03");
    assert!(root(&lab.until(|state| kinds(state) == ["incast"])).contains("node03"));
}

fn cables() {
    let desk = Desk::new();
    let mut lab =
        Serving::hopweave(&desk, "lab fat-tree:radix=4 --engine ftree --load 0.2 --interval 500ms");
    let before = lab.after(1)["samples"].as_u64().unwrap();
    order(&mut lab, "cut leaf2:3");
    let state = lab.until(|state| kinds(state).contains(&"link_down"));
    assert!(
        state["samples"].as_u64().unwrap() <= before + 3 && root(&state).contains("leaf2"),
        "{state}"
    );
    order(&mut lab, "mend leaf2:3");
    lab.until(|state| kinds(state).is_empty());
    order(&mut lab, "cut leaf2:3");
    let state = lab.until(|state| kinds(state) == ["link_down", "flapping"]);
    assert!(state["findings"][1]["text"].as_str().unwrap().ends_with("is down now"));
    order(&mut lab, "mend leaf2:3");
    let state = lab.until(|state| kinds(state) == ["flapping"]);
    assert!(state["findings"][0]["text"].as_str().unwrap().ends_with("is up now"));
    order(&mut lab, "errors leaf3:1 100");
    lab.until(|state| kinds(state).contains(&"link_errors"));
}

/// Runs a script in a lab, with hopweave as `$0`, and returns what it prints.
pub fn in_lab(desk: &Desk, arguments: &[&str], script: &str) -> String {
    let mut lab = command(desk, BINARY);
    lab.arg("lab").args(arguments).args(["--", "sh", "-ec", script, BINARY]);
    lab.stderr(std::fs::File::create(desk.path("lab.log")).unwrap());
    output(lab)
}

fn restart() {
    let desk = Desk::new();
    let script = r#"
        until_seen() { until "$0" watch live --state state --samples 2 --interval 100ms | grep -q "$1"; do :; done; }
        "$0" watch live --state state --samples 2 --interval 100ms >/dev/null
        printf 'cut spine2\ncut node7\n' >> "$HOPWEAVE_LAB/orders"
        until_seen node7
        until_seen spine2
        "$0" watch live --state state --samples 2 --interval 100ms --json"#;
    let printed = in_lab(&desk, &["fat-tree:radix=4", "--load", "0.1"], script);
    let state: Value =
        serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{}", desk.read("lab.log")));
    let text_of = |kind| {
        let mut findings = state["findings"].as_array().unwrap().iter();
        findings.find(|finding| finding["kind"] == kind).unwrap()["text"].as_str().unwrap()
    };
    assert_eq!(
        text_of("switch_down"),
        "The switch spine2 is gone, with 4 cables to other switches and 0 hosts"
    );
    assert!(text_of("link_down").starts_with("node7 mlx5_0 is off or unplugged"), "{state}");
}

/// Two hosts send to a third, so each sends for half the time and waits for the rest. A Quantum
/// counts 8 bytes for the port, and a Switch-IB 32 for each of its 4 lanes.
fn units() {
    for (link, tick, bytes_a_count) in [("HDR", "0x07", 8.0), ("EDR", "0x1f", 128.0)] {
        let desk = Desk::new();
        let script = r#"
            sleep 1; perfquery -x > before; perfquery > waits; perfquery -x > after; perfquery -c > tick
            "$0" watch live --samples 3 --interval 300ms --json > state.json"#;
        let fabric = format!("switch:ports=3,link={link}");
        in_lab(&desk, &[&fabric, "--traffic", "node1>node3,node2>node3"], script);
        let field = |file: &str, name: &str| {
            let text = desk.read(file);
            let value = text.lines().find_map(|line| line.strip_prefix(name)).expect(&text);
            value.trim_start_matches([':', '.']).to_owned()
        };
        let count = |file, name| field(file, name).parse::<f64>().unwrap();
        assert_eq!(field("tick", "Tick"), tick);
        let [least, most] =
            ["before", "after"].map(|file| 4.0 * count(file, "PortXmitData") / bytes_a_count);
        // The narrow counter may have been cleared meanwhile.
        let mut waits = (0..100)
            .map(|fills| count("waits", "PortXmitWait") + f64::from(fills) * f64::from(u32::MAX));
        assert!(waits.any(|waits| 0.95 * least < waits && waits < 1.05 * most));
        let state: Value = serde_json::from_str(&desk.read("state.json")).unwrap();
        let mut ports = state["ports"].as_array().unwrap().iter();
        let sender =
            ports.find(|port| port["name"].as_str().unwrap().starts_with("node1")).unwrap();
        assert!((sender["waiting"].as_f64().unwrap() - 0.5).abs() < 0.1, "{sender}");
    }
}

fn leftovers() {
    let desk = Desk::new();
    let files = |folder| std::fs::read_dir(desk.path(folder)).unwrap().count();
    let mut lab = Serving::hopweave(&desk, "lab fat-tree:radix=4");
    let id = lab.child.id();
    let in_desk = files("");
    let children = std::fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
    assert!(children.split_whitespace().count() >= 3 && files("tmp") == 1);
    order(&mut lab, "quit");
    assert!(lab.child.wait().unwrap().success());
    assert!(
        children
            .split_whitespace()
            .all(|child| !std::path::Path::new("/proc").join(child).exists())
    );
    assert_eq!((files("tmp"), files("")), (0, in_desk));
}

fn flow_model() {
    let desk = Desk::new();
    let lab = Serving::hopweave(
        &desk,
        "lab switch:ports=4 --traffic incast --model flow --interval 500ms",
    );
    assert!(root(&lab.until(|state| kinds(state) == ["incast"])).contains("node1"));
}
