//! "Safe" only where every pair was followed on the routing that really runs.

use std::fmt::Write;

use serde_json::Value;

use crate::assert_says;
use crate::run::Desk;

const BASE: &str = "data/cases/base.topo";

#[track_caller]
fn assert_unknown(result: &Value, missing: &str) {
    assert!(result["verdict"] == "unknown" && result["credit_loop"] == false, "{result}");
    assert_eq!(result["missing"][0]["code"], missing);
}

#[test]
fn tables_that_rest_on_path_sls_are_unknown_without_them() {
    let desk = Desk::new();
    for (fixture, has_own_lanes) in
        [("torus-2qos", true), ("irregular-dfsssp", false), ("dragonfly-nue", false)]
    {
        let at = |name| format!("data/opensm/{fixture}/{name}");
        let bare = format!("{} --tables {}", at("ibnetdiscover.txt"), at("opensm-lfts.dump"));
        let files = format!("{bare} --opensm-conf {}", at("opensm.conf"));
        let sls = format!("--path-sls {}", at("paths.psl"));
        let lanes = format!("--sl2vl {}", at("opensm-sl2vl.dump"));
        assert_eq!(desk.json(&format!("check {files} {sls} {lanes}"), 0)["verdict"], "safe");
        // ibdmchk finds a loop on one lane in exactly those that need their SLs.
        if !desk.read(&at("ibdmchk.txt")).contains("-E- credit loops") {
            assert_eq!(desk.json(&format!("check {files}"), 0)["verdict"], "safe");
            continue;
        }
        assert_unknown(&desk.json(&format!("check {files}"), 3), "unknown::path-sls");
        assert_says(&desk.run(&format!("check {files}")).out, &["Unknown:", "--path-sls"]);
        assert_eq!(desk.json(&format!("check {files} {lanes} --sl 0"), 1)["verdict"], "unsafe");
        if has_own_lanes {
            assert_unknown(&desk.json(&format!("check {files} {sls}"), 3), "unknown::sl2vl");
            assert_unknown(&desk.json(&format!("check {bare} {lanes}"), 3), "unknown::path-sls");
        }
        let whole = desk.read(&at("paths.psl"));
        desk.write("half.psl", whole.split_inclusive('\n').step_by(2).collect::<String>());
        assert_unknown(
            &desk.json(&format!("check {files} {lanes} --path-sls half.psl"), 3),
            "unknown::incomplete",
        );

        let tuned = desk.json(&format!("tune {files} --no-simulate --out plan"), 0);
        assert_unknown(&tuned["before"], "unknown::path-sls");
        assert!(tuned["outcome"] != "repaired" && tuned["change"].is_null(), "{tuned}");
    }
    // No SL can undo a loop where all share one VL, or where the log shows that minhop ran.
    let ring = "check data/cases/11-ring.topo --tables data/cases/11-ring.lfts --opensm-conf conf";
    desk.write("conf", "routing_engine lash\nmax_op_vls 1\n");
    desk.json(ring, 1);
    desk.write("conf", "routing_engine lash\n");
    desk.json(ring, 3);
    desk.write(
        "log",
        "Dec 29 10:00:00 123456 [ABCD] 0x02 -> osm_ucast_mgr_process: minhop tables configured on \
         all switches\n",
    );
    desk.json(&format!("{ring} --log log"), 1);
}

#[test]
fn without_its_groups_an_adaptive_fabric_is_unknown_and_is_promised_no_gain() {
    let desk = Desk::new();
    let static_tables = format!("{BASE} --tables data/cases/base.fdbs");
    let mut inputs = vec![
        format!("{BASE} --tables data/cases/21-two-plfts.fdbs"),
        "data/cases/21-adaptive.db_csv --tables data/cases/base.fdbs".to_owned(),
        format!("{static_tables} --opensm-conf data/cases/21-adaptive.opensm.conf"),
    ];
    let options = [
        "routing_engine dfp",
        "routing_engine file,dfp2",
        "routing_engine ftree,ar_ftree",
        "ar_sl_mask 0xffff",
    ];
    for (options, number) in options.iter().zip(0..) {
        desk.write(&format!("{number}.conf"), options);
        inputs.push(format!("{static_tables} --opensm-conf {number}.conf"));
    }
    for input in inputs {
        assert_unknown(&desk.json(&format!("check {input}"), 3), "unknown::adaptive");
        let tuning = desk.json(&format!("tune {input} --no-simulate --out plan"), 0);
        // Only the groups of the engines for trees can be assumed.
        let is_assumed = tuning["before"]["groups"]["source"] == "assumed";
        assert_eq!(
            is_assumed,
            !input.contains("plfts") && !["0.conf", "1.conf"].iter().any(|c| input.ends_with(c)),
            "{input}"
        );
        assert_eq!(tuning["outcome"], if is_assumed { "no_gain" } else { "unknown" }, "{input}");
    }
    assert!(desk.read("plan/opensm.conf").contains("routing_engine file,ar_updn"));
    assert_eq!(desk.json(&format!("check {static_tables}"), 0)["verdict"], "safe");
    desk.write("static.far", desk.read("data/cases/21-adaptive.far").replace("Free", "Static"));
    desk.json(&format!("check {BASE} --tables static.far"), 0);

    // Minhop has a loop on this torus, and says nothing of what the site runs.
    for fabric in ["fat-tree:radix=8,lost-links=3", "torus:dims=5x5"] {
        let command = format!("tune {fabric} --opensm-conf 0.conf --no-simulate --out plan");
        let text = desk.run(&command).out;
        assert_says(&text, &["no gain is promised"]);
        assert!(!text.contains('%') && !text.contains("minhop"), "{text}");
        assert_unknown(&desk.json(&command, 0)["before"], "unknown::adaptive");
    }
    let lanes = desk.json(
        "sl check --opensm-conf data/cases/22-sl-mask.opensm.conf --env data/cases/22-sl-mask.env",
        0,
    );
    assert_eq!([0, 1].map(|user| lanes["uses"][user]["adaptive"].clone()), [true, false]);
    desk.write("unset.conf", "qos TRUE\n");
    assert!(desk.json("sl check --opensm-conf unset.conf", 0)["engine"].is_null());
}

#[test]
fn a_top_lid_that_the_dump_omits_is_not_delivered() {
    let desk = Desk::new();
    let command = "check data/cases/40-top-lid.topo --tables data/cases/40-top-lid.fts";
    let result = desk.json(command, 3);
    assert_unknown(&result, "unknown::top-lid");
    assert_eq!([&result["pairs"], &result["undelivered"], &result["unknown_pairs"]], [992, 0, 31]);
    assert_says(&desk.run(command).out, &["961 of 992 host pairs delivered and 31 unknown"]);
}

#[test]
fn partitions_decide_who_can_talk() {
    let desk = Desk::new();
    let files = "--tables data/cases/base.lfts --opensm-conf data/cases/26-limited.opensm.conf";
    assert_eq!(desk.json(&format!("check {BASE} {files}"), 0)["partitioned_pairs"], 10);
    assert_says(&desk.run(&format!("check {BASE} {files}")).out, &["let 2 of the 12 pairs talk"]);
    assert_eq!(desk.json(&format!("path {BASE} wren03 wren04 {files}"), 1)["stop"], "partition");
    desk.json(&format!("path {BASE} wren01 wren02 {files}"), 0);
}

#[test]
fn no_description_takes_a_host_out_of_the_proof() {
    let desk = Desk::new();
    let topology =
        desk.read(BASE).replace("wren04 mlx5_0", "Mellanox Technologies Aggregation Node");
    desk.write("f.topo", &topology);
    assert_eq!(desk.json("check f.topo --tables data/cases/base.lfts", 0)["pairs"], 12);
    // The same adapter on the port that only a switch's own aggregation node can have.
    let inside = topology
        .replace("Switch\t16 \"S-02aa000000001010\"", "Switch\t41 \"S-02aa000000001010\"")
        .replace("[2]\t\"H-02aa000000001070\"", "[41]\t\"H-02aa000000001070\"")
        .replace("\"S-02aa000000001010\"[2]", "\"S-02aa000000001010\"[41]");
    desk.write("f.topo", inside);
    assert_eq!(desk.json("tune f.topo --out plan", 0)["after"]["pairs"], 6);
    assert_eq!(desk.read("plan/lfts.dump").matches("portguid").count(), 4 * 8);
}

#[test]
fn virtual_ports_are_proved_and_stay_routed() {
    let desk = Desk::new();
    let dump = "data/cases/18-virtual-ports.lfts";
    let ports = |file: &str, lid: &str| -> Vec<String> {
        desk.read(file)
            .lines()
            .filter(|row| row.starts_with(lid))
            .map(|row| row[7..10].to_owned())
            .collect()
    };
    let bare = desk.read(dump).lines().fold(String::new(), |mut bare, row| {
        writeln!(bare, "{}", if row.starts_with("0x") { &row[..10] } else { row }).unwrap();
        bare
    });
    desk.write("bare.lfts", bare);
    for tables in [dump, "bare.lfts"] {
        desk.json(&format!("tune {BASE} --tables {tables} --out plan"), 0);
        assert_eq!(ports("plan/lfts.dump", "0x0014").len(), 4);
        desk.json(&format!("route {BASE} --tables {tables} --avoid spine2 --out plan"), 0);
        for (alias, own) in [("0x0014", "0x0005"), ("0x0015", "0x0007")] {
            assert_eq!(ports("plan/lfts.dump", alias), ports("plan/lfts.dump", own));
        }
        assert_eq!(desk.json("check --plan plan", 0)["warnings"], serde_json::json!([]));
    }
    assert_eq!(
        desk.json(&format!("diff {dump} data/cases/base.lfts --fabric {BASE}"), 0)["changed_entries"],
        8
    );
    desk.write("broken.lfts", desk.read(dump).replace("0x0014 003", "0x0014 009"));
    let broken = desk.json(&format!("check {BASE} --tables broken.lfts"), 1);
    assert_eq!([&broken["undelivered"], &broken["stops"][0]["virtual_lid"]], [2, 0x14]);
}

#[test]
fn a_line_of_the_options_that_does_nothing_is_named() {
    let desk = Desk::new();
    let lanes = desk.json("sl check --opensm-conf data/cases/41-lower-case.opensm.conf", 0);
    assert!(lanes["qos"] == false && lanes["warnings"][0]["line"] == 1, "{lanes}");
    for line in [
        "\u{feff}qos TRUE",
        "QOS TRUE",
        "qos=TRUE",
        "qos = TRUE",
        "qos yes",
        "routing-engine ftree",
        "routing_engin ftree",
        "routing_engine Ftree",
        "routing_engine torus-2qos",
        "lmc two",
        "qos_sl2vl 0,1,x",
        "m_key 0xsecret",
    ] {
        desk.write("conf", format!("{line}\n"));
        let output = desk.run("sl check --opensm-conf conf");
        assert_says(&output.err, &["conf::no-effect", "conf:1"]);
        assert!(!output.err.contains("secret"));
    }
    for short in [
        "",
        "# nothing\n",
        "max_op_vls 2",
        "qos TRUE\r\n",
        "force_link_speed_ext2 7\nqos \"FALSE\"\n",
    ] {
        desk.write("conf", short);
        desk.json("sl check --opensm-conf conf --strict", 0);
    }
    assert_eq!(desk.run(&format!("sl check --opensm-conf {BASE}")).code, 2);
}
