//! Fabrics whose switches choose among groups of ports, and the files of their tools.

use serde_json::{Value, json};

use crate::assert_says;
use crate::run::Desk;

const BASE: &str = "data/cases/base.topo";
const FAR: &str = "data/cases/21-adaptive.far";
/// Each leaf has two cables to each of three spines, less the lost one.
const UNEVEN: &str = "fat-tree:radix=12,trunk=2,pods=6,lost-links=1";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_groups_of_a_dump_are_proved_and_a_fault_in_one_has_a_witness() {
    let desk = Desk::new();
    let checked = desk.json(&format!("check {BASE} --tables {FAR}"), 0);
    let groups = &checked["groups"];
    assert_eq!(
        json!([groups["source"], groups["proved"], checked["max_routes"]]),
        json!(["dump", true, 2])
    );
    // A leaf's group also leads to one of its own hosts.
    desk.write("dead.far", desk.read(FAR).replacen("3,4,", "1,3,4,", 1));
    let dead = desk.json(&format!("check {BASE} --tables dead.far"), 1);
    assert_eq!(json!([dead["undelivered"], dead["stops"][0]["switch"]]), json!([4, "leaf1"]));
    desk.json(&format!("path {BASE} wren01 wren03 --tables dead.far"), 1);
    // A spine may send a packet back to the leaf that it came from.
    desk.write(
        "loop.far",
        desk.read(FAR).replace("0x0007  2            Static     0", "0x0007  2 Free 1"),
    );
    let looped = desk.json(&format!("check {BASE} --tables loop.far"), 1);
    assert_eq!(looped["cycle"].as_array().unwrap().len(), 2);
}

#[test]
fn private_tables_are_safe_if_any_mixture_is_and_otherwise_unknown() {
    let desk = Desk::new();
    for (port, code) in [(4, 0), (1, 3)] {
        let private = format!(
            "PLFT_NUM: 1, top: 0x0008\n0x0008  {port}  Static  0\n\nSwitch 0x02aa000000001010"
        );
        desk.write("two.far", desk.read(FAR).replace("Switch 0x02aa000000001010", &private));
        let checked = desk.json(&format!("check {BASE} --tables two.far"), code);
        assert_eq!(checked["groups"]["source"], "private_tables");
    }
}

#[test]
fn the_figures_are_those_of_an_sl_that_adapts_unless_another_is_named() {
    let desk = Desk::new();
    let check =
        format!("check {BASE} --tables {FAR} --opensm-conf data/cases/21-adaptive.opensm.conf");
    assert_eq!(desk.json(&check, 0)["groups"]["sl"], 1);
    assert_eq!(desk.json(&format!("{check} --sl 0"), 0)["groups"]["even"], Value::Null);
}

/// A spine with one cable to a leaf still gets a third of what the 30 other hosts send to its 6.
/// At best, the leaf's 5 cables share those 180 routes.
#[test]
fn ar_updn_is_scored_between_the_even_split_and_the_best() {
    let desk = Desk::new();
    let routed = desk.json(&format!("route {UNEVEN} --engine ar_updn --out plan"), 0);
    assert_eq!(json!([routed["max_routes"], routed["groups"]["source"]]), json!([60, "assumed"]));
    assert!((36.0..36.5).contains(&number(&routed["groups"]["best"]["max_routes"])));
    assert!(desk.read("plan/opensm.conf").starts_with("# Do not load"));
    let checked = desk.json("check --plan plan", 0);
    assert_eq!(checked["groups"], routed["groups"]);
    assert_says(&desk.run("check --plan plan").out, &["are assumed", "split evenly"]);
    let path = desk.json(&format!("path {UNEVEN} node01 node36 --plan plan"), 0);
    let parts: f64 = path["ways"].as_array().unwrap().iter().map(|way| number(&way["part"])).sum();
    assert!((parts - 2.0).abs() < 1e-9, "one link up and one down: {parts}");
}

#[test]
fn the_simulator_picks_by_load_or_by_hash_on_the_sls_that_adapt() {
    let desk = Desk::new();
    let sim = |options: &str| {
        desk.write("conf", format!("routing_engine ar_updn\n{options}"));
        let flags = "--engine ar_updn --opensm-conf conf --traffic permutation --load 1";
        desk.json(&format!("sim fat-tree:radix=16 {flags}"), 0)
    };
    let by_load = sim("");
    let by_hash = sim("ar_sl_mask 0\nhbf_sl_mask 0xffff\n");
    let fixed = sim("ar_sl_mask 0\n");
    assert!(number(&by_load["accepted_load"]) > 0.9 && number(&fixed["accepted_load"]) < 0.8);
    assert!(number(&by_hash["accepted_load"]) < 0.8 && by_hash["digest"] != fixed["digest"]);
    assert_eq!(by_hash["arrived_out_of_order"], 0.0);
    assert_eq!(by_load["simulation_only"], json!([]));
}

#[test]
fn tune_recommends_static_tables_only_where_they_win() {
    let desk = Desk::new();
    desk.write("conf", "routing_engine ar_updn\nar_sl_mask 0xfffe\n");
    let tune = format!("tune {UNEVEN} --opensm-conf conf --out plan");
    let tuning = desk.json(&tune, 0);
    assert_eq!(tuning["outcome"], "no_gain");
    assert!(
        number(&tuning["before"]["permutation_rate"])
            > number(&tuning["after"]["permutation_rate"])
    );
    let text = desk.run(&tune).out;
    assert_says(
        &text,
        &["keep adaptive routing", "assumed", "ar_tree_asymmetric_flow", "NCCL_IB_SL=1"],
    );
    assert!(!text.contains("hopweave apply"));
}

#[test]
fn repairs_are_ranked_and_together_restore_the_whole_tree() {
    let desk = Desk::new();
    let ranked = desk.json("what-if fat-tree:radix=16,lost-links=7 --repairs", 0);
    let repairs = ranked["repairs"].as_array().unwrap();
    let gained: f64 = repairs.iter().map(|repair| number(&repair["gain"])).sum();
    assert_eq!((repairs.len(), number(&ranked["throughput_mended"])), (7, 1.0));
    assert!(gained > 0.0 && (number(&ranked["throughput"]) + gained - 1.0).abs() < 1e-9);
    // Each lost cable takes an eighth from one leaf.
    let leaves = ranked["shares"]["leaves"].as_array().unwrap();
    assert_eq!(leaves.iter().map(|leaf| 1.0 - number(&leaf["share"])).sum::<f64>(), 7.0 / 8.0);

    let slow = desk.json("what-if data/cases/20-speed-mask.db_csv --repairs", 0);
    assert_eq!(slow["repairs"][0]["fault"], "slow");
    assert_eq!(slow["shares"]["leaves"][0], json!({"name": "leaf2", "share": 0.75}));
    desk.write(
        "errors",
        "# Port counters: Lid 1 port 3 (CapMask: 0x5A00)\nSymbolErrorCounter:..............9000\n",
    );
    let erring = desk.json(&format!("what-if {BASE} --repairs --counters errors"), 0);
    assert_eq!(erring["repairs"][0]["fault"], "erring");
    assert!(number(&erring["repairs"][0]["gain"]) > 0.0);
}

#[test]
fn a_floor_decides_whether_a_spine_or_a_cable_can_be_isolated() {
    let desk = Desk::new();
    let lose = |what: &str, floor: &str, code| {
        desk.json(&format!("what-if fat-tree:radix=8,levels=3,rails=2 --engine ar_updn --lose {what} --floor {floor}"), code)
    };
    // One of 16 cores carries a sixteenth of every leaf's bandwidth.
    assert_eq!(lose("core01", "0.9375", 0)["shares"]["rails"][1]["share"], 0.9375);
    assert_eq!(lose("core01", "95%", 1)["keeps_floor"], false);
    assert_eq!(lose("leaf01:5", "0.75", 0)["after"]["groups"]["source"], "assumed");
    lose("leaf01:5", "0.8", 1);
    lose("leaf01", "0", 1);
}

#[test]
fn the_files_of_todays_tools_give_the_cabling_that_they_hold() {
    let desk = Desk::new();
    let inspect = |name: &str| desk.json(&format!("inspect data/cases/{name}"), 0);
    for name in ["31-port-labels.iblinkinfo", "36-smdb.dump"] {
        let changes = desk.json(&format!("diff {BASE} data/cases/{name}"), 0);
        let read = inspect(name);
        assert_eq!(
            json!([read["adapters"], read["cables"], read["warnings"]]),
            json!([4, 8, []]),
            "{changes}"
        );
    }
    let masks = desk.run("inspect data/cases/20-speed-mask.db_csv").out;
    assert_says(&masks, &["7 at 4xNDR", "1 at 2xNDR", "leaf2 port 4"]);
    for name in ["29-xdr-planes.topo", "29-xdr-planes.net_dump"] {
        let read = inspect(name);
        assert_eq!(json!([read["switches"], read["adapters"], read["cables"]]), json!([3, 4, 8]));
        let text = desk.run(&format!("inspect data/cases/{name}")).out;
        assert_says(&text, &["tree of 2 levels", "8 at 4xXDR", "planes"]);
        let sim = desk.json(&format!("sim data/cases/{name} --engine ar_updn --load 0.5"), 0);
        assert_eq!(sim["outcome"], "steady");
        desk.json(&format!("tune data/cases/{name} --no-simulate --out plan"), 0);
        assert!(desk.read("plan/opensm.conf").starts_with("# Do not load"));
    }
}
