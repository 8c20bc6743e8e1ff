use serde_json::{Value, json};

use crate::assert_says;
use crate::bad_input::assert_refused;
use crate::run::Desk;

const TORUS: &str = "torus:dims=5x5";

fn header(desk: &Desk) -> Value {
    serde_json::from_str(&desk.read("plan/plan.json")).unwrap()
}

#[test]
fn a_plan_that_fails_its_proof_is_written_only_for_study_and_is_marked() {
    let desk = Desk::new();
    let route = format!("route {TORUS} --engine minhop --out plan");
    assert_eq!(desk.json(&route, 1)["credit_loop"], true);
    assert!(!desk.path("plan").exists());
    desk.json(&format!("{route} --unsafe-for-study"), 1);
    assert_eq!(
        json!([header(&desk)["proved"], header(&desk)["installable"]]),
        json!([false, false])
    );
    assert!(desk.read("plan/opensm.conf").lines().all(|line| line.starts_with('#')));
    assert_eq!(desk.json("check --plan plan", 1)["credit_loop"], true);
}

#[test]
fn an_engine_that_cannot_serve_says_why_and_nothing_takes_its_place() {
    let desk = Desk::new();
    assert_refused(
        &desk,
        &format!("route {TORUS} --engine ftree --out plan"),
        &["ftree needs a tree", "5x5 torus"],
    );
    assert_refused(&desk, &format!("route {TORUS} --engine dfsssp --vls 1 --out plan"), &["VL"]);
    assert_refused(&desk, "route example --lmc 7 --out plan", &["LIDs run out", "--lmc 6"]);
    assert_refused(&desk, "route example --engine magic", &["weave, minhop"]);
}

#[test]
fn a_plan_with_path_sls_says_so_loudly_and_is_safe_only_with_them() {
    let desk = Desk::new();
    for command in ["route --engine dor", "route --engine dfsssp --lmc 1"] {
        assert_says(
            &desk.run(&format!("{command} {TORUS} --out plan")).err,
            &["ONLY IF EVERY PATH USES ITS OWN SL", "NCCL"],
        );
        let planned = header(&desk);
        let checked = desk.json("check --plan plan", 0);
        assert_eq!(json!([planned["proved"], planned["installable"]]), json!([true, false]));
        assert_eq!(&checked["vls"], &planned["vls"]);
        assert_eq!(desk.json("check --plan plan --sl 0", 1)["credit_loop"], true);
    }
    desk.json(&format!("route {TORUS} --out plan"), 0);
    assert!(
        header(&desk)["installable"] == true
            && !desk.path("plan/path-sls.psl").exists()
            && !desk.path("plan/report.html").exists()
    );
}

#[test]
fn tune_gives_a_safe_plan_on_one_lane_on_every_family() {
    let desk = Desk::new();
    for spec in [
        TORUS,
        "dragonfly:p=2,a=4,h=2",
        "slim-fly:q=5,hosts=1",
        "kns:k=4,n=2",
        "dragonfly+:leaves=2,groups=5",
        "switch:ports=4",
    ] {
        assert_eq!(desk.json(&format!("tune {spec} --out plan"), 0)["after"]["vls"], 1);
        assert_eq!(
            desk.json(&format!("check {spec} --tables plan/lfts.dump"), 0)["undelivered"],
            0
        );
    }
}

#[test]
fn a_plan_with_lmc_routes_every_lid_and_sets_the_option() {
    let desk = Desk::new();
    desk.json("route fat-tree:radix=8 --lmc 2 --out plan", 0);
    assert_eq!(desk.read("plan/lfts.dump").matches("portguid").count(), 12 * (4 * 32 + 12));
    assert!(desk.read("plan/opensm.conf").contains("\nlmc 2\n"));
    desk.json("check fat-tree:radix=8 --plan plan --strict", 0);
}

#[test]
fn a_repair_counts_its_changes_and_each_of_its_stages_is_proved() {
    let desk = Desk::new();
    let [before, after] =
        [32, 33].map(|lost| format!("fat-tree:radix=36,lost-links={lost},seed=1"));
    desk.json(&format!("route {before} --engine ftree --out old"), 0);
    let routed = desk.json(&format!("route {after} --tables old/lfts.dump --out plan"), 0);
    let changed = desk
        .read("old/lfts.dump")
        .lines()
        .zip(desk.read("plan/lfts.dump").lines())
        .filter(|(a, b)| a != b)
        .count();
    assert!(
        routed["changed_entries"] == changed && (1..54 * 702 / 50).contains(&changed),
        "{changed}"
    );
    let files = header(&desk)["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|name| format!("plan/{}", name.as_str().unwrap()))
        .collect::<Vec<_>>();
    assert_eq!(routed["change"]["stages"], files.len());
    for step in files.windows(2) {
        assert_eq!(
            desk.json(&format!("diff {} {} --fabric {after}", step[0], step[1]), 0)["change"]["safety"],
            "any_order"
        );
    }
    desk.json("check --plan plan", 0);
    desk.write("plan/stage-1.dump", &desk.read("plan/lfts.dump")[..5000]);
    desk.write(
        "plan/plan.json",
        desk.read("plan/plan.json").replacen("\"lfts.dump\"", "\"stage-1.dump\", \"lfts.dump\"", 1),
    );
    assert_eq!(desk.run("check --plan plan").code, 2);
}

#[test]
fn a_new_host_gets_its_routes_and_no_other_moves() {
    let desk = Desk::new();
    let whole = desk.run("export fat-tree:radix=8 --format ibsim").out;
    let records = whole.split_inclusive("\n\n").filter(|record| {
        !record.lines().any(|line| line.starts_with("Ca") && line.contains("node07"))
    });
    desk.write(
        "before",
        records
            .flat_map(|record| record.split_inclusive('\n'))
            .filter(|line| !line.contains("node07"))
            .collect::<String>(),
    );
    desk.json("route before --out old", 0);
    assert_eq!(desk.json("route fat-tree:radix=8 --plan old", 0)["changed_entries"], 12);
}

#[test]
fn what_is_avoided_carries_no_route_and_can_still_be_managed() {
    let desk = Desk::new();
    for (spec, switch, cable) in [
        ("fat-tree:radix=8", "spine2", ("leaf3", 5)),
        ("fat-tree:radix=4,levels=3", "core1", ("leaf8", 3)),
        (TORUS, "", ("switch2-2", 3)),
    ] {
        let avoid = if switch.is_empty() { String::new() } else { format!("--avoid {switch}") };
        desk.json(&format!("route {spec} {avoid} --avoid {}:{} --out plan", cable.0, cable.1), 0);
        let result = desk.json("check --plan plan --links all", 0);
        let is_avoided = |end: &Value| {
            end["node"] == switch || (end["node"] == cable.0 && end["port"] == cable.1)
        };
        let avoided = result["busiest_links"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|link| is_avoided(&link["from"]) || is_avoided(&link["to"]));
        assert_eq!(avoided.map(|link| link["routes"].as_u64()).max(), Some(Some(0)), "{spec}");
        assert_eq!(result["management"]["undelivered"], 0);
    }
    assert_refused(&desk, "route fat-tree:radix=8 --avoid leaf1", &["no other way to 4 hosts"]);
}

#[test]
fn all_engines_are_ranked_with_the_unsafe_last() {
    let desk = Desk::new();
    let result = desk.json(&format!("route {TORUS} --engine all --out ranking"), 0);
    let plot = desk.read("ranking/engines.svg");
    let engines = result["engines"].as_array().unwrap();
    assert!(engines.is_sorted_by_key(|entrant| (
        entrant["credit_loop"].as_bool(),
        entrant["max_routes"].as_u64()
    )));
    assert_eq!(
        json!([engines.len(), result["unsuited"][0]["engine"], result["unsuited"][1]["engine"]]),
        json!([8, "ftree", "dragonfly"])
    );
    assert!(
        engines
            .iter()
            .all(|entrant| plot.contains(&format!(">{}<", entrant["engine"].as_str().unwrap())))
    );
    assert!(desk.read("ranking/engines.html").contains(plot.trim()));
}

#[test]
fn routes_do_not_depend_on_the_number_of_threads() {
    let desk = Desk::new();
    for spec in ["random:switches=30,degree=4,hosts=2", "fat-tree:radix=8,levels=3,lost-links=20"] {
        let tables = [1, 3].map(|threads| {
            desk.json(&format!("route {spec} --vls 2 --threads {threads} --out plan"), 0);
            desk.read("plan/lfts.dump")
        });
        assert!(tables[0] == tables[1], "{spec}");
    }
}
