//! Diagnoses in the lab, where the cause is known.

use std::io::Write;

use serde_json::{Value, json};

use crate::Test;
use crate::run::Desk;
use crate::serving::{Serving, kinds};

const TOOLS: &[&str] = &["ibsim", "ibsim-run", "opensm", "setpriv"];

pub const TESTS: &[Test] = &[
    ("the_lab_runs_on_the_flow_model_too", TOOLS, flow_model),
    ("the_lab_names_the_root_and_the_victim_of_an_incast", TOOLS, victim),
    ("a_collision_is_told_from_an_incast_and_free_flow_raises_nothing", TOOLS, causes),
    ("pulled_flapping_and_erroring_cables_show", TOOLS, cables),
    ("the_lab_leaves_nothing_behind", TOOLS, leftovers),
];

fn order(lab: &mut Serving, line: &str) {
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
    lab.until(|state| kinds(state) == ["flapping"]);
    order(&mut lab, "errors leaf3:1 100");
    lab.until(|state| kinds(state).contains(&"link_errors"));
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
