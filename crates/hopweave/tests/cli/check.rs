use serde_json::json;

use crate::assert_says;
use crate::run::Desk;

const COLLISION: &str = "data/cases/10-collision";

#[test]
fn colliding_routes_halve_two_flows_and_the_shared_link_is_named() {
    let desk = Desk::new();
    desk.write("t.csv", "source,destination\nwren01,wren03\nwren02,wren04\n");
    let check =
        |which| format!("check {COLLISION}.topo --tables {COLLISION}.{which}.lfts --traffic t.csv");
    for (which, gbps) in [("bad", 100.0), ("good", 200.0)] {
        let flows = &desk.json(&check(which), 0)["traffic"]["flows"];
        assert_eq!([&flows[0]["gbps"], &flows[1]["gbps"]], [gbps; 2]);
    }
    assert_says(
        &desk.run(&check("bad")).out,
        &["wren03 mlx5_0 100 leaf-a port 3 -> spine-x port 1"],
    );
}

#[test]
fn a_ring_delivers_every_pair_and_its_credit_loop_is_printed() {
    let desk = Desk::new();
    let check = "check data/cases/11-ring.topo --tables data/cases/11-ring.lfts";
    let result = desk.json(check, 1);
    assert_eq!(
        json!([result["pairs"], result["undelivered"], result["credit_loop"]]),
        json!([20, 0, true])
    );
    assert_eq!(result["cycle"].as_array().unwrap().len(), 5);
    let text = desk.run(check).out;
    (0..5).for_each(|n| {
        assert_says(&text, &[&format!("ring{n} port 2 -> ring{} port 3 VL 0", (n + 1) % 5)])
    });
}

#[test]
fn a_missing_entry_names_the_switch_where_pairs_stop() {
    let desk = Desk::new();
    desk.json("tune tree:k=2,n=2 --no-simulate --out plan", 0);
    // The first table is that of the first leaf, and LID 4 is a host on the other.
    desk.write("holed", desk.read("plan/lfts.dump").replacen("0x0004 ", "# ", 1));
    let result = desk.json("check tree:k=2,n=2 --tables holed", 1);
    let stop = &result["stops"][0];
    assert_eq!(
        json!([result["undelivered"], stop["switch"], stop["reason"]]),
        json!([2, "leaf1", "no_entry"])
    );
}

#[test]
fn every_form_of_real_tables_gives_one_result() {
    let desk = Desk::new();
    for fabric in ["fat-tree", "fat-tree-lmc2", "torus-minhop-loop"] {
        let code = i32::from(
            desk.read(&format!("data/opensm/{fabric}/ibdmchk.txt")).contains("-E- credit loops"),
        );
        let check = |tables| {
            let folder = format!("data/opensm/{fabric}");
            desk.json(
                &format!("check {folder}/ibnetdiscover.txt --tables {folder}/{tables} --links all"),
                code,
            )
        };
        let first = check("opensm-lfts.dump");
        for tables in ["dump_fts.txt", "opensm.fdbs"] {
            assert_eq!(check(tables)["busiest_links"], first["busiest_links"], "{fabric} {tables}");
        }
    }
}

#[test]
fn a_plan_of_format_1_opens() {
    let result = Desk::new().json("check --plan data/plan-v1 --strict", 0);
    assert_eq!(json!([result["pairs"], result["max_routes"]]), json!([12, 2]));
    let result = Desk::new().json("check --plan data/plan-v1-lanes", 0);
    assert_eq!(
        json!([result["pairs"], result["vls"], result["needs_path_sls"]]),
        json!([20, 2, true])
    );
}

#[test]
fn a_plan_is_not_safe_once_a_cable_has_gone() {
    let desk = Desk::new();
    desk.json("tune fat-tree:radix=8 --no-simulate --out plan", 0);
    let result = desk.json("check fat-tree:radix=8,lost-links=1 --plan plan", 1);
    // 4 hosts send to 7 over the cable, and 28 to the one that is reached through it.
    assert_eq!(
        json!([result["undelivered"], result["warnings"][0]["code"]]),
        json!([56, "plan::other-cabling"])
    );
}

#[test]
fn verdicts_on_opensms_tables_are_ibdmchks_with_and_without_sls() {
    let desk = Desk::new();
    // The loads are those of an independent program.
    let fabrics = [
        ("fat-tree", 14),
        ("fat-tree-lmc2", 6),
        ("dragonfly-nue", 52),
        ("irregular-dfsssp", 11),
        ("torus-2qos", 15),
        ("torus-minhop-loop", 22),
    ];
    for (fabric, max_routes) in fabrics {
        let folder = format!("data/opensm/{fabric}");
        let mut runs = vec![("ibdmchk.txt", String::new())];
        if desk.path(&format!("{folder}/paths.psl")).exists() {
            let lanes = |file| {
                (
                    "ibdmchk-with-sl.txt",
                    format!("--path-sls {folder}/paths.psl --sl2vl {folder}/{file}"),
                )
            };
            runs.extend(["switches.slvl", "opensm-sl2vl.dump"].map(lanes));
        }
        for (verdict, lanes) in runs {
            let theirs = desk.read(&format!("{folder}/{verdict}"));
            let has_loop = theirs.contains("-E- credit loops");
            let ours = desk.json(
                &format!("check {folder}/opensm-subnet.lst --tables {folder}/opensm.fdbs {lanes}"),
                has_loop.into(),
            );
            assert!(theirs.contains(&format!("Scanned:{} CA to CA", ours["pairs"])), "{fabric}");
            assert_eq!(
                json!([ours["undelivered"], ours["credit_loop"], ours["max_routes"]]),
                json!([0, has_loop, max_routes]),
                "{fabric}"
            );
            assert_eq!(ours["multicast"]["checked"], false);
        }
    }
}

#[test]
fn loops_on_second_lids_are_caught() {
    let desk = Desk::new();
    desk.json("route torus:dims=5 --lmc 1 --out plan", 0);
    desk.json("route torus:dims=5 --lmc 1 --engine minhop --unsafe-for-study --out loop", 1);
    // Hosts have LIDs 2 to 11, so their second ones are odd.
    let is_second =
        |row: &str| [3, 5, 7, 9, 11].iter().any(|lid| row.starts_with(&format!("{lid:#06x}")));
    let safe = desk.read("plan/lfts.dump");
    let unsafe_ = desk.read("loop/lfts.dump");
    let mixed = safe
        .lines()
        .zip(unsafe_.lines().skip(1))
        .map(|(safe, other)| if is_second(safe) { other } else { safe });
    desk.write("mixed", mixed.map(|row| format!("{row}\n")).collect::<String>());
    let result = desk.json("check plan/fabric.topo --tables mixed", 1);
    assert_eq!(json!([result["undelivered"], result["credit_loop"]]), json!([0, true]));
    // The first host's own switch sends its second LID back out.
    desk.write("circling", safe.replacen("0x0003 001", "0x0003 002", 1));
    let stop = &desk.json("check plan/fabric.topo --tables circling", 1)["stops"][0];
    assert_eq!(json!([stop["reason"], stop["lid_offset"]]), json!(["forwarding_loop", 1]));
}

#[test]
fn an_sl_that_is_mapped_to_vl15_is_not_delivered() {
    let check = format!(
        "check {COLLISION}.topo --tables {COLLISION}.good.lfts --opensm-conf \
         data/cases/12-sl.opensm.conf --sl"
    );
    assert_eq!(Desk::new().json(&format!("{check} 1"), 0)["vls"], 2);
    let result = Desk::new().json(&format!("{check} 2"), 1);
    assert_eq!(
        json!([result["undelivered"], result["stops"][0]["reason"]]),
        json!([12, "dropped_sl"])
    );
}
