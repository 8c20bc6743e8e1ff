//! `inspect`, `path` and `export`: questions about one fabric.

use serde_json::{Value, json};

use crate::bad_input::assert_refused;
use crate::run::Desk;
use crate::{HOSTILE, assert_says};

/// The texts of the cases of one kind of finding.
pub fn cases<'a>(result: &'a Value, kind: &str) -> Vec<&'a str> {
    let findings =
        result["findings"].as_array().unwrap().iter().filter(|finding| finding["kind"] == kind);
    findings
        .flat_map(|finding| finding["cases"].as_array().unwrap())
        .map(|case| case["text"].as_str().unwrap())
        .collect()
}

/// Writes `fabric.net` with each pair of ports cabled anew, as `NODE:PORT`. An empty end pulls a
/// cable.
pub fn recable(desk: &Desk, spec: &str, changes: &[[&str; 2]]) {
    let csv = desk.run(&format!("export {spec} --format csv")).out;
    let ends = |row: &str| {
        let cells: Vec<_> = row.split(',').collect();
        [0, 2].map(|at| format!("{}:{}", cells[at], cells[at + 1]))
    };
    let mut cables: Vec<_> = csv.lines().skip(1).map(ends).collect();
    cables.retain(|cable| !cable.iter().any(|end| changes.as_flattened().contains(&&**end)));
    cables.extend(
        changes.iter().filter(|cable| !cable[1].is_empty()).map(|cable| cable.map(str::to_owned)),
    );
    let mut nodes = std::collections::BTreeMap::<_, String>::new();
    for [near, far] in cables.iter().flat_map(|[a, b]| [[a, b], [b, a]]) {
        let [(node, port), (peer, peer_port)] = [near, far].map(|end| end.split_once(':').unwrap());
        *nodes.entry(node).or_default() += &format!("[{port}] \"{peer}\"[{peer_port}]\n");
    }
    let record = |(name, ports): (&&str, &String)| {
        format!(
            "{} \"{name}\"\n{ports}\n",
            if name.starts_with("node") { "Hca 1" } else { "Switch 40" }
        )
    };
    desk.write("fabric.net", nodes.iter().map(record).collect::<String>());
}

#[test]
fn a_sound_tree_is_summed_up_and_has_no_finding() {
    let result =
        Desk::new().json("inspect fat-tree:radix=12,levels=3,pods=4,taper=2,rails=2 --strict", 0);
    let keys = [
        "switches",
        "adapters",
        "sharp_nodes",
        "servers",
        "rails",
        "levels",
        "taper",
        "subnets",
        "findings",
    ];
    assert_eq!(
        json!(keys.map(|key| &result[key])),
        json!([24 + 16 + 24, 192, 0, 96, 2, [24, 16, 24], 2.0, 1, []])
    );
}

#[test]
fn each_planted_fault_is_found_with_both_ends_named() {
    let desk = Desk::new();
    let faults: [(_, &[_], _); 4] = [
        ("missing_uplink", &[["leaf2:5", ""]], &["leaf2: 3 uplinks", "spine1"]),
        ("loopback", &[["leaf3:20", "leaf3:21"]], &["leaf3 port 20", "leaf3 port 21"]),
        (
            "host_on_spine",
            &[["spine2:30", "node99 mlx5_0:1"]],
            &["node99 mlx5_0 port 1", "spine2 port 30"],
        ),
        (
            "wrong_rail",
            &[["leaf1:1", "node01 mlx5_1:1"], ["leaf2:1", "node01 mlx5_0:1"]],
            &["node01 mlx5_1 port 1", "leaf1 port 1"],
        ),
    ];
    for (kind, changes, words) in faults {
        recable(&desk, "fat-tree:radix=8,rails=2", changes);
        let result = desk.json("inspect fabric.net --strict", 1);
        assert_says(&cases(&result, kind).join("\n"), words);
        assert_eq!(
            result["findings"].as_array().unwrap().len(),
            1,
            "{kind}: {}",
            result["findings"]
        );
    }
    recable(&desk, "fat-tree:radix=8", &[["leaf2:5", "spine2:20"]]);
    assert_says(
        &cases(&desk.json("inspect fabric.net", 0), "uneven_uplinks").join("\n"),
        &["leaf2", "spine1"],
    );
}

#[test]
fn repeated_and_missing_addresses_are_found() {
    let desk = Desk::new();
    for (kind, from, to) in [
        ("repeated_lid", "lid 12 ", "lid 11 "),
        ("unassigned_lid", "lid 12 ", "lid 65535 "),
        ("repeated_name", "wren02", "wren01"),
        ("repeated_guid", "2aa00000000201", "2aa00000000200"),
    ] {
        desk.write("edited", desk.read("data/cases/10-collision.topo").replace(from, to));
        // A port that nothing can reach breaks the fabric.
        let code = i32::from(kind.ends_with("_lid"));
        assert_eq!(cases(&desk.json("inspect edited", code), kind).len(), 1, "{kind}");
    }
}

#[test]
fn slow_and_narrow_links_stand_out_from_their_peers() {
    let result = Desk::new().json("inspect data/cases/06-slow-links.topo", 0);
    let [narrow, slow] = cases(&result, "slow_link")[..] else { panic!("{result}") };
    assert_says(narrow, &["oak port 5 <-> wren05", "50 Gb/s", "lost width", "peers have 200"]);
    assert_says(slow, &["oak port 4 <-> wren04", "100 Gb/s", "lower speed"]);
}

#[test]
fn a_partial_error_query_warns_and_counts_each_error_once() {
    let result = Desk::new().json(
        "inspect data/cases/06-slow-links.topo --counters data/cases/04-partial.ibqueryerrors.txt",
        0,
    );
    assert_says(result["warnings"][0]["message"].as_str().unwrap(), &["partial", "path 0,1,6"]);
    assert_eq!(
        cases(&result, "discards"),
        ["oak port 2 <-> wren02 mlx5_0 port 1: PortXmitDiscards 12"]
    );
    assert_eq!(
        cases(&result, "link_errors"),
        ["wren01 mlx5_0 port 1 <-> oak port 1: SymbolErrorCounter 41"]
    );
}

#[test]
fn two_samples_give_rates_and_a_stuck_counter_is_not_taken_for_zero() {
    let desk = Desk::new();
    let inspect = |case, seconds| {
        let samples = format!(
            "--counters data/cases/{case}.t0.perfquery --counters \
             data/cases/{case}.t{seconds}.perfquery"
        );
        desk.json(
            &format!("inspect data/cases/06-slow-links.topo {samples} --interval {seconds}s"),
            0,
        )
    };
    assert_eq!(inspect("02-words", 10)["busiest_ports"][0]["gbps"], 50.0);
    let stuck = inspect("03-stuck", 60);
    assert_says(
        cases(&stuck, "saturated_counter")[0],
        &["SymbolErrorCounter saturated, rate unknown", "PortXmitWait saturated"],
    );
    assert_says(cases(&stuck, "link_errors")[0], &["LinkDownedCounter", "at least 2"]);
}

#[test]
fn a_bad_bit_error_rate_names_the_cables_serial() {
    let desk = Desk::new();
    desk.write(
        "db_csv",
        "START_NODES\nNodeDesc,NumPorts,NodeType,NodeGUID\n\"oak\",4,2,0x10\n\"a\",1,1,0x20\
         \nEND_NODES\nSTART_PORTS\nNodeGuid,PortGuid,PortNum,LID,LinkWidthActv,LinkSpeedActv\n0x20,\
         0x21,1,2,2,512\nEND_PORTS\nSTART_LINKS\nNodeGuid1,PortNum1,NodeGuid2,PortNum2\n0x10,3,\
         0x20,1\nEND_LINKS\nSTART_CABLE_INFO\nNodeGuid,PortNum,SN\n0x20,1,\"MT42\"\
         \nEND_CABLE_INFO\n",
    );
    desk.write("ext", "Ty : #IB : GUID : Raw BER : Effective BER\nSW : 3 : 0x10 : 1e-5 : 3e-9\n");
    let result = desk.json("inspect db_csv --counters ext", 0);
    assert_says(
        cases(&result, "high_ber")[0],
        &["oak port 3 <-> a port 1", "3.0e-9", "cable MT42"],
    );
}

#[test]
fn adapters_do_not_join_two_planes() {
    assert_eq!(Desk::new().json("inspect data/cases/09-two-planes.topo", 0)["subnets"], 2);
}

#[test]
fn an_ndr_fabric_is_analysed_with_a_warning_about_upstream_opensm() {
    let desk = Desk::new();
    assert_eq!(cases(&desk.json("inspect data/cases/13-ndr.topo", 0), "ndr_and_opensm").len(), 1);
    for command in ["tune", "route"] {
        assert_says(
            &desk.run(&format!("{command} data/cases/13-ndr.topo --out plan")).err,
            &["upstream OpenSM", "NDR"],
        );
    }
}

#[test]
fn an_unknown_speed_is_named_and_a_partial_capture_says_what_it_lacks() {
    let desk = Desk::new();
    let file = "data/cases/10-collision.topo";
    desk.write("new", desk.read(file).replacen("4xHDR", "4xZDR", 1));
    let result = desk.json("inspect new", 0);
    assert!(
        result["cables"] == 8
            && result["warnings"][0]["message"].as_str().unwrap().contains("4xZDR")
    );
    desk.write("cut", desk.read(file).split("# \"leaf-b\" base").next().unwrap());
    assert_eq!(desk.json("inspect cut", 0)["findings"][0]["kind"], "partial_capture");
    assert_refused(&desk, "export cut --format slurm", &["--> cut:"]);
}

#[test]
fn a_sites_names_options_and_lists_apply() {
    let desk = Desk::new();
    desk.write("names", "0x02aa000000001000 \"row 1 # top\"\n");
    desk.write("io", "0x02aa000000002001\n");
    desk.write(
        "opensm.conf",
        desk.read("data/cases/12-sl.opensm.conf") + "io_guid_file /etc/opensm/io\n",
    );
    let result = desk.json(
        "inspect data/cases/06-slow-links.topo --node-name-map names --opensm-conf opensm.conf",
        0,
    );
    assert_says(cases(&result, "slow_link")[0], &["row 1 # top port 5"]);
    assert!(result["storage_ports"] == 1 && cases(&result, "dropped_sl")[0].starts_with("SL 2, 3"));
    assert_eq!(desk.json("inspect opensm.conf", 0)["options"], 7);
}

#[test]
fn thousands_of_faults_fit_on_a_page() {
    let text = Desk::new().run("inspect fat-tree:radix=26,levels=3,lost-links=2000").out;
    assert!(text.lines().count() < 50 && text.contains("--all lists them"), "{text}");
}

#[test]
fn a_path_gives_each_hop_and_who_shares_it() {
    let desk = Desk::new();
    let files = "data/cases/10-collision.topo --tables data/cases/10-collision.bad.lfts";
    desk.write("t.csv", "source,destination\nwren01,wren03\nwren02,wren04\n");
    let conf = "--sl2vl data/cases/12-sl.opensm.conf";
    let result = desk.json(&format!("path {files} wren01 wren03 --traffic t.csv --sl 1 {conf}"), 0);
    let hop = &result["hops"][1];
    assert_eq!(result["hops"].as_array().unwrap().len(), 4);
    assert_eq!(
        json!([
            hop["from"]["node"],
            hop["from"]["port"],
            hop["link_gbps"],
            hop["vl"],
            hop["routes"]
        ]),
        json!(["leaf-a", 3, 200.0, 1, 4])
    );
    assert_eq!(
        json!([hop["other_sources"], hop["other_flows"]]),
        json!([["wren02 mlx5_0"], [["wren02 mlx5_0", "wren04 mlx5_0"]]])
    );
    assert_eq!(
        desk.json(&format!("path {files} wren01 wren03 --sl 2 {conf}"), 1)["stop"],
        "dropped_sl"
    );
    assert_refused(&desk, &format!("path {files} wren1 wren03"), &["the nearest is \"wren01\""]);
}

#[test]
fn slurm_gets_the_compute_rail_and_not_the_storage_switch() {
    let desk = Desk::new();
    let export = "export data/cases/08-rails-and-storage.topo --format";
    let result = desk.json("inspect data/cases/08-rails-and-storage.topo", 0);
    assert_eq!(json!([result["servers"], result["adapters"]]), json!([4, 8]));
    for choice in ["--adapter mlx5_0", ""] {
        let tree = desk.run(&format!("{export} slurm {choice}")).out;
        let wanted = [
            "SwitchName=leaf-a Nodes=wren[01-02]",
            "SwitchName=leaf-b Nodes=wren[03-04]",
            "SwitchName=spine Switches=leaf-a,leaf-b",
        ];
        assert_eq!(Vec::from_iter(tree.lines().skip(1)), wanted);
    }
    assert_says(
        &desk.run(&format!("{export} slurm-block")).out,
        &["BlockName=leaf-b Nodes=wren[03-04] BlockSizes=2"],
    );
}

#[test]
fn hostile_descriptions_stay_text_in_every_export_and_page() {
    let desk = Desk::new();
    desk.write(
        "f",
        desk.read("data/cases/06-slow-links.topo")
            .replace("oak", HOSTILE)
            .replace("wren05", HOSTILE),
    );
    let export = |format| desk.run(&format!("export f --format {format}"));
    desk.json("inspect f --out audit", 0);
    for text in [export("dot").out, export("graphml").out, desk.read("audit/report.html")] {
        assert!(
            text.contains("script") && !text.contains("<script") && !text.contains('\u{1b}'),
            "{text}"
        );
    }
    assert!(
        export("csv")
            .out
            .lines()
            .flat_map(|row| row.split(','))
            .all(|cell| !cell.trim_matches('"').starts_with('='))
    );
    let slurm = export("slurm");
    assert!(
        slurm.out.contains("wren[01-04]")
            && !slurm.out.contains(['<', '$', ';', '\\'])
            && slurm.err.contains("warning")
    );
    let record: Value = serde_json::from_str(&export("json").out).unwrap();
    assert_eq!(
        [&record["nodes"], &record["cables"]].map(|list| list.as_array().unwrap().len()),
        [6, 5]
    );
    for format in ["ibsim", "csv"] {
        desk.json(&format!("export f --format {format} --out again"), 0);
        assert_eq!(desk.run("diff again f --strict").code, 0, "{format}");
    }
}
