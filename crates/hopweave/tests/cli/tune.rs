use serde_json::json;

use crate::run::Desk;
use crate::{HOSTILE, assert_says};

#[test]
fn the_example_gains_in_both_models_and_its_plan_checks_alike() {
    let desk = Desk::new();
    let tuning = desk.json("tune example --out plan", 0);
    let before = &tuning["before"];
    let after = &tuning["after"];
    assert_eq!(after["max_routes"], after["lower_bound"]["routes"]);
    for figure in ["/permutation_rate", "/simulated/0/mean_rate", "/simulated/1/mean_rate"] {
        assert!(after.pointer(figure).unwrap().as_f64() > before.pointer(figure).unwrap().as_f64());
    }
    let checked = desk.json("check --plan plan --strict", 0);
    for key in ["pairs", "undelivered", "credit_loop", "max_routes", "permutation_rate"] {
        assert_eq!(checked[key], after[key]);
    }
}

#[test]
fn the_terminal_states_the_estimate_and_then_the_hazard_before_any_command() {
    let text = Desk::new().run("tune example --no-simulate --out plan").out;
    assert_says(&text, &["is an estimate of what is installed", "even split", "To go back"]);
    assert!(text.find("Hazard").unwrap() < text.find("hopweave apply plan").unwrap());
}

#[test]
fn threads_change_nothing() {
    let desk = Desk::new();
    let [one, three] = [1, 3].map(|threads| {
        let fabric = "fat-tree:radix=8,levels=3,lost-links=9";
        desk.json(
            &format!("tune {fabric} --traffic permutation --threads {threads} --out plan"),
            0,
        );
        ["plan/plan.json", "plan/lfts.dump", "plan/report.html"].map(|name| desk.read(name))
    });
    assert!(one == three);
}

#[test]
fn tables_that_cannot_be_beaten_are_kept() {
    let desk = Desk::new();
    let case = "data/cases/10-collision";
    let tune = format!("tune {case}.topo --tables {case}.good.lfts --out plan");
    let tuning = desk.json(&tune, 0);
    assert_eq!(tuning["outcome"], "no_gain");
    assert_eq!(tuning["before"]["busiest_links"], tuning["after"]["busiest_links"]);
    assert_says(&desk.run(&tune).out, &["cannot beat them", "nothing to gain"]);
}

#[test]
fn a_credit_loop_is_repaired_and_what_that_costs_is_reported() {
    let tuning = Desk::new()
        .json("tune data/cases/11-ring.topo --tables data/cases/11-ring.lfts --out plan", 0);
    assert_eq!(
        json!([tuning["before"]["credit_loop"], tuning["after"]["credit_loop"]]),
        json!([true, false])
    );
    // One route each way must go the long way round.
    assert_eq!(
        json!([tuning["outcome"], tuning["worse"][0]]),
        json!(["repaired", "routes on the busiest link"])
    );
}

#[test]
fn hdr_warns_of_adaptive_routing_and_strict_makes_that_a_failure() {
    let desk = Desk::new();
    desk.json("tune tree:k=2,n=2,link=EDR --strict --out plan", 0);
    assert_eq!(
        desk.json("tune tree:k=2,n=2,link=HDR --strict --out plan", 1)["warnings"][0]["code"],
        "tune::adaptive"
    );
}

#[test]
fn a_hostile_description_stays_text() {
    let desk = Desk::new();
    desk.write("f.topo", desk.read("data/cases/10-collision.topo").replace("leaf-a", HOSTILE));
    let output = desk.run("tune f.topo --traffic shift --out plan");
    let page = desk.read("plan/report.html");
    let checked = desk.run("check --plan plan");
    assert!(page.contains("script") && !page.contains("<script"));
    assert!(checked.out.contains("<script>") && !(checked.out + &output.out).contains('\u{1b}'));
    assert!(!(desk.read("plan/lfts.dump") + &desk.read("plan/opensm.conf")).contains("script"));
}
