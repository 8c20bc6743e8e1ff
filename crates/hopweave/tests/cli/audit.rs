//! What `inspect` infers of parts that are missing, its work order and its baseline.

use std::collections::BTreeSet;

use hopweave::Random;
use serde_json::{Value, json};

use crate::bad_input::assert_refused;
use crate::inspect::cases;
use crate::run::Desk;
use crate::wiring::{Port, Wiring};
use crate::{HOSTILE, assert_says};

const RAILS: &str = "fat-tree:radix=16,rails=4,trunk=2";
const PODS: &str = "fat-tree:radix=8,levels=3,rails=2";

fn inspect(desk: &Desk, wiring: &Wiring) -> Value {
    wiring.write(desk, "f");
    desk.json("inspect f --out audit", 0)
}

fn kinds(result: &Value) -> Vec<&str> {
    result["findings"].as_array().unwrap().iter().map(|f| f["kind"].as_str().unwrap()).collect()
}

/// The ends of each row of the work order, as `leaf1:3`. A port that is not known is `null`.
fn ordered(result: &Value) -> BTreeSet<BTreeSet<String>> {
    let end = |end: &Value| format!("{}:{}", end["node"].as_str().unwrap_or("?"), end["port"]);
    let rows = result["work_order"].as_array().unwrap();
    let ends =
        BTreeSet::from_iter(rows.iter().map(|row| [end(&row["from"]), end(&row["to"])].into()));
    assert_eq!(ends.len(), rows.len());
    ends
}

fn labels(wiring: &Wiring, cables: &[[Port; 2]]) -> BTreeSet<BTreeSet<String>> {
    cables.iter().map(|cable| cable.iter().map(|end| wiring.label(end)).collect()).collect()
}

#[test]
fn an_intact_fabric_of_any_family_has_no_finding() {
    let desk = Desk::new();
    let fabrics = "fat-tree:radix=4 fat-tree:radix=12,hosts=6,uplinks=5 fat-tree:radix=16,pods=3,trunk=4 \
        fat-tree:radix=8,levels=4,pods=3,rails=2 fat-tree:radix=12,levels=3,pods=5,taper=2,rails=3 \
        tree:k=2,n=5 tree:k=4,n=1 torus:dims=3x4x5 torus:dims=4x4,trunk=2,hosts=3 torus:dims=2x2 \
        mesh:dims=3x3x3 mesh:dims=5 hyperx:dims=2x3x4 kns:k=3,n=3 dragonfly:p=2,a=4,h=2 \
        dragonfly:p=2,a=3,h=3,groups=5 dragonfly:p=2,a=4,h=2,groups=6 dragonfly+:leaves=3,groups=4 \
        slim-fly:q=5 random:switches=16,degree=3,hosts=2 switch:ports=8";
    for fabric in fabrics.split_whitespace() {
        let result = desk.json(&format!("inspect {fabric} --strict"), 0);
        assert_eq!(json!([result["findings"], result["work_order"]]), json!([[], []]), "{fabric}");
    }
}

#[test]
fn the_work_order_has_both_ports_of_each_pulled_cable() {
    let desk = Desk::new();
    for fabric in [RAILS, "fat-tree:radix=12,levels=3", "fat-tree:radix=24,taper=2"] {
        let whole = Wiring::of(&desk, fabric);
        for seed in 0..8 {
            let mut wiring = whole.clone();
            Random::new(seed, "test", 0).shuffle(&mut wiring.cables);
            let trunks = wiring.cables.extract_if(.., |cable| whole.is_trunk(cable));
            let pulled = Vec::from_iter(trunks.take(1 + seed as usize % 4));
            let result = inspect(&desk, &wiring);
            assert_eq!(ordered(&result), labels(&whole, &pulled), "{fabric} {seed}");
            assert_eq!(desk.read("audit/work-order.csv").lines().count(), 1 + pulled.len());
        }
    }
}

#[test]
fn the_lost_cables_of_a_torus_are_paired_by_its_coordinates() {
    let desk = Desk::new();
    let whole = Wiring::of(&desk, "torus:dims=6x6");
    let mut wiring = whole.clone();
    let mut trunks = 0;
    let pulled = wiring.cables.extract_if(.., |cable| {
        trunks += usize::from(whole.is_trunk(cable));
        whole.is_trunk(cable) && trunks % 23 == 0
    });
    let pulled = Vec::from_iter(pulled);
    assert_eq!(ordered(&inspect(&desk, &wiring)), labels(&whole, &pulled));
}

#[test]
fn any_missing_leaf_is_the_first_finding_with_its_servers_and_cables() {
    let desk = Desk::new();
    for fabric in [RAILS, PODS] {
        let whole = Wiring::of(&desk, fabric);
        let leaves = whole.nodes.values().filter(|node| node.0.starts_with("leaf"));
        for (leaf, _) in leaves.take(8) {
            let mut wiring = whole.clone();
            let lost = wiring.unplug(leaf);
            let result = inspect(&desk, &wiring);
            assert_eq!(kinds(&result), ["missing_switch", "missing_adapter"], "{fabric} {leaf}");
            let [text] = cases(&result, "missing_switch")[..] else { panic!("{result}") };
            let rows = ordered(&result).into_iter().flatten().collect::<Vec<_>>();
            assert_eq!(
                result["work_order"].as_array().unwrap().len(),
                lost.len(),
                "{fabric} {leaf}"
            );
            for cable in &lost {
                let far = &cable[1];
                if whole.is_trunk(cable) {
                    let far = cable.iter().find(|end| whole.name(end) != leaf).unwrap();
                    assert!(rows.contains(&whole.label(far)), "{leaf}: {rows:?}");
                } else {
                    assert!(text.contains(whole.name(far).split(' ').next().unwrap()));
                    assert!(
                        rows.contains(&format!("{}:null", whole.name(far))),
                        "{leaf}: {rows:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_missing_spine_or_core_is_one_cause_and_not_many_missing_uplinks() {
    let desk = Desk::new();
    for (fabric, switches) in [
        ("fat-tree:radix=12", &["spine3"][..]),
        ("fat-tree:radix=12", &["leaf05"]),
        (PODS, &["core01"]),
        (PODS, &["spine06", "spine11"]),
    ] {
        let mut wiring = Wiring::of(&desk, fabric);
        let lost = Vec::from_iter(switches.iter().flat_map(|switch| wiring.unplug(switch)));
        let result = inspect(&desk, &wiring);
        assert_eq!(kinds(&result), ["missing_switch"], "{switches:?}");
        assert_eq!(cases(&result, "missing_switch").len(), switches.len());
        assert_eq!(
            ordered(&result).len(),
            lost.iter().filter(|cable| wiring.is_trunk(cable)).count()
        );
    }
}

#[test]
fn an_adapter_that_is_missing_is_told_from_one_that_has_lost_its_name() {
    let desk = Desk::new();
    for fabric in [RAILS, PODS] {
        let whole = Wiring::of(&desk, fabric);
        for cable in whole.cables.iter().filter(|cable| !whole.is_trunk(cable)).step_by(13) {
            let adapter = whole.name(&cable[1]);
            let mut wiring = whole.clone();
            wiring.unplug(adapter);
            let result = inspect(&desk, &wiring);
            assert_eq!(kinds(&result), ["missing_adapter"], "{adapter}");
            assert_eq!(
                ordered(&result),
                [[whole.label(&cable[0]), format!("{adapter}:null")].into()].into()
            );
            for name in ["MT4129 ConnectX7   Mellanox Technologies", "localhost HCA-1"] {
                let mut wiring = whole.clone();
                wiring.rename(adapter, name);
                let result = inspect(&desk, &wiring);
                let [text] = cases(&result, "lost_name")[..] else { panic!("{result}") };
                assert!(text.ends_with(adapter) && cases(&result, "missing_adapter").is_empty());
            }
        }
    }
    let result = desk.json("inspect data/cases/23-adapter-missing.topo", 0);
    assert_eq!(
        cases(&result, "missing_adapter"),
        ["wren03 has 1 of its 2 adapters; it lacks mlx5_0, which belongs on leaf1"]
    );
}

#[test]
fn renumbered_devices_and_servers_of_another_build_are_no_findings() {
    let desk = Desk::new();
    let mut wiring = Wiring::of(&desk, RAILS);
    let lost = wiring.unplug("node03 mlx5_1");
    wiring.rename("node03 mlx5_2", "node03 mlx5_1");
    wiring.rename("node03 mlx5_3", "node03 mlx5_2");
    for rail in 1..4 {
        wiring.unplug(&format!("node05 mlx5_{rail}"));
    }
    wiring.rename("node05 mlx5_0", "login1 mlx5_0");
    let result = inspect(&desk, &wiring);
    assert_eq!(kinds(&result), ["missing_adapter"]);
    let [text] = cases(&result, "missing_adapter")[..] else { panic!("{result}") };
    assert_says(
        text,
        &["node03 has 3 of its 4", &wiring.label(&lost[0][0]).replace(':', " port ")],
    );
}

#[test]
fn cables_that_end_on_one_spine_are_one_cause_and_small_leaves_come_last() {
    let desk = Desk::new();
    let whole = Wiring::of(&desk, "fat-tree:radix=24");
    let mut wiring = whole.clone();
    wiring.cables.retain(|cable| {
        let [leaf, far] = cable.each_ref().map(|end| whole.name(end));
        let is_small = leaf == "leaf01" && ![1, 2, 3, 13, 14].contains(&cable[0].1);
        let is_pulled = far == "spine04" && ("leaf10".."leaf16").contains(&leaf);
        !(is_small || is_pulled || [leaf, far] == ["leaf20", "spine09"])
    });
    let result = inspect(&desk, &wiring);
    assert_eq!(kinds(&result), ["common_cause", "missing_uplink", "small_leaf"]);
    assert_eq!(
        cases(&result, "common_cause"),
        ["spine04: 6 of the 7 missing uplinks to its level end here, on ports 10-15"]
    );
    assert_says(
        cases(&result, "missing_uplink")[0],
        &["no cable to spine04, where its peers have 1"],
    );
    assert_says(result["work_order"][0]["action"].as_str().unwrap(), &["look at spine04 first"]);
}

#[test]
fn files_are_never_cut_short_and_keep_names_as_text() {
    let desk = Desk::new();
    let mut wiring = Wiring::of(&desk, "fat-tree:radix=40,lost-links=100");
    (1..30).for_each(|host| wiring.rename(&format!("node{host:03} mlx5_0"), "twin mlx5_0"));
    wiring.rename("spine01", HOSTILE);
    wiring.rename("spine02", "MF0;spine02:MQM9700/U1");
    let result = inspect(&desk, &wiring);
    assert_eq!(ordered(&result).len(), 100);
    let order = desk.read("audit/work-order.csv");
    for text in [&result.to_string(), &order, &desk.read("audit/report.html")] {
        let words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()));
        assert!(!words.windows(2).any(|pair| pair[0].parse::<u32>().is_ok() && pair[1] == "more"));
    }
    assert!(order.contains("'=<script>") && !order.contains(",=") && !order.contains(",\"="));
    let rows = result["work_order"].as_array().unwrap().iter().map(|row| &row["to"]);
    let twin =
        rows.filter(|end| end["port"].is_u64()).find(|end| end["panel"].is_string()).unwrap();
    let port = twin["port"].as_u64().unwrap() - 1;
    assert_eq!(twin["panel"], format!("{}/{}", port / 2 + 1, port % 2 + 1));
}

#[test]
fn a_baseline_lets_through_only_what_is_new_or_worse() {
    let desk = Desk::new();
    let whole = Wiring::of(&desk, RAILS);
    let without = |ports: &[&str]| {
        let mut wiring = whole.clone();
        wiring.cables.retain(|cable| !ports.contains(&whole.label(&cable[0]).as_str()));
        wiring
    };
    let mut known = without(&["leaf2:9", "leaf3:1"]);
    known.write(&desk, "f");
    assert_refused(&desk, "inspect f --baseline known.json", &["--accept"]);
    assert_refused(&desk, "inspect f --baseline f --accept", &["left as it is"]);
    desk.json("inspect f --baseline known.json --accept", 0);
    known.rename("leaf2", "renamed");
    for (wiring, new, mended) in [
        (known, &[][..], 0),
        (without(&["leaf2:9"]), &[], 1),
        (without(&["leaf2:9", "leaf2:10", "leaf3:1"]), &["missing_uplink"], 0),
        (without(&["leaf2:11", "leaf3:1"]), &["missing_uplink"], 0),
        (without(&["leaf2:9", "leaf3:2"]), &["missing_adapter"], 1),
    ] {
        wiring.write(&desk, "f");
        let result = desk.json("inspect f --baseline known.json", i32::from(!new.is_empty()));
        assert_eq!(kinds(&result), new);
        assert_eq!(result["baseline"]["mended"].as_array().unwrap().len(), mended);
    }
    let counters = "inspect data/cases/base.topo --baseline errors.json --counters";
    desk.json(&format!("{counters} data/cases/32-counters.pm --accept"), 0);
    desk.write("later", desk.read("data/cases/32-counters.pm").replace("0x00000029", "0x0000002a"));
    assert_eq!(kinds(&desk.json(&format!("{counters} later"), 1)), ["link_errors"]);
}

#[test]
fn a_baseline_of_format_1_still_accepts_its_findings() {
    let command = "inspect data/cases/06-slow-links.topo --baseline data/baseline-v1.json";
    assert_eq!(Desk::new().json(command, 0)["baseline"]["accepted"], 2);
}

#[test]
fn hosts_back_to_back_are_sound_and_a_lone_adapter_breaks_the_fabric() {
    let desk = Desk::new();
    let result = desk.json("inspect data/cases/34-back-to-back.topo --strict", 0);
    assert_eq!(json!([result["family"], result["hosts"]]), json!(["back-to-back", 2]));
    desk.write("lone", "Ca\t1 \"H-02aa000000001000\"\t\t# \"wren01 mlx5_0\"\n");
    assert_eq!(kinds(&desk.json("inspect lone", 1)), ["lone_adapter"]);
}

#[test]
fn bit_errors_are_judged_by_those_that_reach_the_application() {
    let desk = Desk::new();
    let counters = "--counters data/cases/30-symbol-ber.net_dump_ext";
    desk.write("edr", desk.read("data/cases/base.topo").replace("NDR", "EDR"));
    for (fabric, words) in [
        ("data/cases/base.topo", ["leaf1 port 2 <->", "5200 symbol errors"]),
        ("edr", ["leaf1 port 1 <->", "effective bit error rate 3.0e-12"]),
    ] {
        let result = desk.json(&format!("inspect {fabric} {counters}"), 0);
        let [text] = cases(&result, "high_ber")[..] else { panic!("{result}") };
        assert_says(text, &words);
    }
}

#[test]
fn only_the_cable_that_damages_packets_is_on_the_work_order() {
    let desk = Desk::new();
    let result = desk.json("inspect data/cases/base.topo --counters data/cases/32-counters.pm", 0);
    assert_says(cases(&result, "link_errors")[0], &["SymbolErrorCounter 41, LinkDownedCounter 3"]);
    assert_says(cases(&result, "discards")[0], &["PortXmitDiscards 12"]);
    // Packets are damaged on their way into leaf1, and pass spine1 and leaf2 marked as bad.
    let counts = [
        (1, 1, "PortRcvErrors"),
        (3, 1, "PortRcvRemotePhysicalErrors"),
        (2, 3, "PortRcvRemotePhysicalErrors"),
        (4, 2, "PortRcvConstraintErrors"),
    ];
    let block =
        |(lid, port, name)| format!("# Port counters: Lid {lid} port {port}\n{name}:....9\n");
    desk.write("counters", String::from_iter(counts.map(block)));
    let result = desk.json("inspect data/cases/base.topo --counters counters", 0);
    assert_eq!(ordered(&result), [["leaf1:1".into(), "wren01 mlx5_0:1".into()].into()].into());
    let advice = |at: usize| result["findings"][1]["cases"][at]["advice"].as_str().unwrap();
    for at in [0, 1] {
        assert_says(advice(at), &["not this one; mend leaf1 port 1 <-> wren01 mlx5_0 port 1"]);
    }
    assert_says(advice(2), &["P_Key"]);
}

#[test]
fn a_plan_of_ufm_speaks_only_for_the_kinds_of_cable_that_it_lists() {
    let desk = Desk::new();
    let director = "data/cases/37-director.topo";
    desk.json("diff data/cases/39-ufm-ports.csv data/cases/base.topo --strict", 0);
    let plan = desk.read("data/cases/37-director.ndt");
    desk.write("both", plan.clone() + "CORE1,Blade 6_Port 2/1,LEAF1,Port 21,Data\n");
    assert_eq!(desk.json(&format!("diff both {director} --strict"), 0)["not_compared"], 4);
    desk.write("other", plan.replace("Blade 07_Port 2/1", "Blade 06_Port 2/2"));
    let moved = &desk.json(&format!("diff other {director}"), 0)["moved"];
    assert_eq!(moved[0]["new"]["ends"][0]["node"], "MF0;core1:MCS8500/L07/U2");
    desk.write(
        "hosts",
        "#StartDevice,StartPort,EndDevice,EndPort\nWREN01,WREN01 mlx5_0,LEAF1,Port 1\n",
    );
    let result = desk.json(&format!("diff hosts {director}"), 0);
    let counts = ["added", "lost", "moved"].map(|key| result[key].as_array().unwrap().len());
    assert_eq!(counts, [1, 0, 0]);
}
