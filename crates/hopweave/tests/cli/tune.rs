use serde_json::json;

use crate::run::Desk;
use crate::{HOSTILE, assert_says};

#[test]
fn the_example_gains_in_both_models_and_its_plan_checks_alike() {
    let desk = Desk::new();
    let tuning = desk.json("tune example --out plan", 0);
    let before = &tuning["before"];
    let after = &tuning["after"];
    assert_eq!(json!([tuning["outcome"], tuning["worse"]]), json!(["improved", []]));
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

/// Each figure of one side, so that more is better.
fn figures(side: &serde_json::Value) -> Vec<f64> {
    let mut figures = vec![1.0 / side["max_routes"].as_f64().unwrap()];
    figures.extend(side["permutation_rate"].as_f64());
    for (list, key) in [("collectives", "rate"), ("simulated", "mean_rate")] {
        figures
            .extend(side[list].as_array().unwrap().iter().map(|each| each[key].as_f64().unwrap()));
    }
    figures
}

#[test]
fn by_default_no_figure_falls_whatever_tables_are_installed() {
    let desk = Desk::new();
    let fabrics = [
        ("fat-tree:radix=8,lost-links=2", ["ftree", "nue"]),
        ("fat-tree:radix=6,levels=3,lost-links=4", ["ftree", "updn"]),
        ("fat-tree:radix=8,rails=2,lost-links=1", ["ftree", "sssp"]),
        ("torus:dims=5x5,hosts=1", ["dor", "nue"]),
        ("kns:k=4,n=2", ["dor", "updn"]),
    ];
    let mut improved = 0;
    for (seed, (fabric, engines)) in fabrics.into_iter().enumerate() {
        for engine in engines {
            desk.json(&format!("route {fabric} --engine {engine} --seed {seed} --out old"), 0);
            let tuning = desk.json(&format!("tune {fabric} --plan old --seed {seed} --out new"), 0);
            let [before, after] = ["before", "after"].map(|side| figures(&tuning[side]));
            let holds = before.iter().zip(&after).all(|(before, after)| *after >= 0.98 * before);
            assert!(
                holds && before.len() == after.len(),
                "{fabric}, {engine}: {before:?} {after:?}"
            );
            assert_eq!(tuning["worse"], json!([]));
            improved += usize::from(tuning["outcome"] == "improved");
        }
    }
    assert!(improved >= 6, "{improved}");
}

/// Lash has path SLs, so tables on one VL cannot match it in every figure.
#[test]
fn a_trade_is_named_and_made_only_on_request() {
    let desk = Desk::new();
    let fabric = "random:switches=12,degree=3,hosts=2";
    let tune = |flag: &str| format!("tune {fabric} --plan old --no-simulate --out plan {flag}");
    desk.json(&format!("route {fabric} --engine lash --out old"), 0);
    assert_says(&desk.run(&tune("")).out, &["No gain", "--accept-trade would gain"]);
    let traded = desk.json(&tune("--accept-trade"), 0);
    assert!(traded["outcome"] == "traded" && traded["worse"] != json!([]));
    assert_says(&desk.run(&tune("--accept-trade")).out, &["The plan is a trade", "Gets worse"]);
}

#[test]
fn given_traffic_comes_first_and_its_slowest_flow_is_not_slowed() {
    let desk = Desk::new();
    for (seed, fabric) in
        (0..8).zip(["fat-tree:radix=8", "fat-tree:radix=8,taper=3,lost-links=2"].iter().cycle())
    {
        let flags = format!("--traffic permutation --seed {seed} --no-simulate --out plan");
        let tuning = desk.json(&format!("tune {fabric} {flags}"), 0);
        let rate = |side: &str, key: &str| tuning[side]["traffic"][key].as_f64().unwrap();
        assert!(rate("after", "slowest_rate") >= 0.999 * rate("before", "slowest_rate"));
        assert!(rate("after", "mean_rate") >= rate("before", "mean_rate"), "seed {seed}");
        assert_eq!(tuning["outcome"] == "traded", tuning["worse"] != json!([]));
    }
}

#[test]
fn lanes_are_used_off_trees_where_the_plugin_and_the_ports_allow() {
    let desk = Desk::new();
    let plugin = "event_plugin_name hopweave\nrouting_engine weave,nue\n";
    for (fabric, options, vls) in [
        ("slim-fly:q=5", format!("{plugin}qos TRUE\n"), 2),
        ("slim-fly:q=5", format!("{plugin}qos TRUE\nmax_op_vls 1\n"), 1),
        ("slim-fly:q=5", format!("{plugin}qos TRUE\nqos_sl2vl 0,1,2,3\n"), 1),
        ("slim-fly:q=5", "routing_engine nue\nqos TRUE\n".into(), 1),
        ("fat-tree:radix=8,lost-links=1", format!("{plugin}qos TRUE\n"), 1),
    ] {
        desk.write("conf", &options);
        let tuning =
            desk.json(&format!("tune {fabric} --opensm-conf conf --no-simulate --out plan"), 0);
        let after = &tuning["after"];
        assert_eq!(
            json!([after["vls"], after["needs_path_sls"]]),
            json!([vls, false]),
            "{options}"
        );
    }
    desk.json("route slim-fly:q=5 --vls 2 --one-sl --out plan", 0);
    assert_eq!(desk.json("check --plan plan --sl 3", 0)["vls"], 2);
    let refused = desk.run("route torus:dims=5x5 --engine dor --one-sl");
    assert_says(&refused.err, &["dor needs an SL for each path"]);
}

#[test]
fn the_report_is_dated_and_speaks_of_jobs_in_gbps() {
    let desk = Desk::new();
    desk.json("tune fat-tree:radix=8,lost-links=2,link=EDR --no-simulate --out plan", 0);
    let page = desk.read("plan/report.html");
    let words = ["Written on 20", "All-to-all", "All-reduce", "100 Gb/s", "the lower bound"];
    assert_says(&page, &words);
    assert_says(&page, &["none was measured on hardware"]);
}
