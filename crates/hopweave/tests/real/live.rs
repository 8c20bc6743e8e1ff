//! `live` beside the real diagnostics.

use serde_json::{Value, json};

use crate::Test;
use crate::ibsim::Ibsim;
use crate::opensm::bring_up;
use crate::run::{BINARY, Desk};

const TOOLS: &[&str] = &["ibsim", "ibsim-run", "opensm", "ibnetdiscover", "dump_fts", "perfquery"];

pub const TESTS: &[Test] = &[
    ("live_gives_the_cabling_of_ibnetdiscover_and_the_tables_of_dump_fts", TOOLS, same_fabric),
    ("live_reads_the_sl_to_vl_tables", TOOLS, lanes),
    ("live_counters_are_perfquerys_and_are_never_reset", TOOLS, same_counters),
    ("a_silent_node_costs_only_its_own_counters", TOOLS, silence),
    ("the_cabling_is_discovered_once_and_the_mad_rate_is_capped", TOOLS, cached),
];

fn ours(sim: &Ibsim, arguments: &str) -> Value {
    let output = sim.client(&format!("{BINARY} {arguments} --json")).output().unwrap();
    serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

/// A small tree, in which ibsim has run these lines of its console.
fn prepared<'a>(desk: &'a Desk, lines: impl Fn(&str) -> String) -> (Ibsim<'a>, String) {
    let net = desk.run("export fat-tree:radix=4 --format ibsim").out;
    let switch = net.split('"').rfind(|name| name.starts_with("S-")).unwrap().to_owned();
    desk.write("fabric.net", format!("{net}\n{}", lines(&switch)));
    let sim = Ibsim::start(desk, "fabric.net");
    sim.sweep("");
    (sim, switch.replace("S-", "0x"))
}

fn same_fabric() {
    for (spec, options) in [
        ("fat-tree:radix=6,levels=3,lost-links=7,link=HDR", "lmc 2"),
        ("torus:dims=4x3,hosts=2,trunk=2,link=4xFDR,trunk-link=1xQDR", ""),
    ] {
        let desk = Desk::new();
        let sim = bring_up(&desk, spec, options);
        for format in ["json", "ibsim"] {
            let from_file = desk.run(&format!("export live.topo --format {format}"));
            assert!(from_file.out.len() > 1000, "{}", from_file.err);
            assert_eq!(sim.run(&format!("{BINARY} export live --format {format}")), from_file.out);
        }
        // Each entry is a LID and a port, under the GUID of its switch.
        let entries = |text: &str| {
            let mut switch = "";
            let mut all = std::collections::BTreeSet::new();
            for line in text.lines() {
                switch = line
                    .split_once("guid ")
                    .filter(|_| line.starts_with("Unicast"))
                    .map_or(switch, |(_, rest)| &rest[..18]);
                all.extend(line.starts_with("0x").then(|| format!("{switch} {}", &line[..10])));
            }
            all
        };
        let theirs = entries(&desk.read("live.lfts"));
        assert!(theirs.len() > 400);
        assert_eq!(entries(&sim.run(&format!("{BINARY} export live --format lfts"))), theirs);
    }
}

fn lanes() {
    for (table, is_dropped) in [("0,1,2,3", false), ("15,1,2,3", true)] {
        let desk = Desk::new();
        let sim = bring_up(
            &desk,
            "fat-tree:radix=4",
            &format!("routing_engine ftree\nqos TRUE\nqos_sl2vl {table},4,5,6,7,0,1,2,3,4,5,6,7"),
        );
        let status = sim.client(&format!("{BINARY} check live")).output().unwrap().status;
        assert_eq!(status.code(), Some(i32::from(is_dropped)));
    }
}

fn same_counters() {
    let desk = Desk::new();
    let values = [
        ("PortCounters", "SymbolErrorCounter", 65535_u64),
        ("PortCounters", "LinkDownedCounter", 9),
        ("PortCounters", "PortXmitWait", 123_456_789),
        ("PortCounters", "PortRcvErrors", 77),
        ("PortCountersExtended", "PortMulticastXmitPkts", 1 << 40),
    ];
    let set = |switch: &str| {
        values
            .map(|(group, name, value)| {
                format!("do PerformanceSet \"{switch}\"[2] {group}.{name}={value}\n")
                    .replace("Multicast", "MultiCast")
            })
            .concat()
    };
    let (sim, guid) = prepared(&desk, set);
    let cabling = sim.run("ibnetdiscover");
    let line = cabling.lines().find(|line| line.starts_with("Switch") && line.contains(&guid[2..]));
    let lid = line.unwrap().split_whitespace().nth_back(2).unwrap();
    let perfquery = || {
        let text =
            sim.run(&format!("perfquery {lid} 2")) + &sim.run(&format!("perfquery -x {lid} 2"));
        let fields = text.lines().filter_map(|line| line.split_once(":."));
        std::collections::HashMap::<_, _>::from_iter(fields.filter_map(|(name, value)| {
            Some((name.to_owned(), value.trim_start_matches('.').parse::<u64>().ok()?))
        }))
    };
    let before = perfquery();
    let state = ours(&sim, "watch live --samples 2 --interval 10ms --jobs none");
    let after = perfquery();
    let port = state["ports"]
        .as_array()
        .unwrap()
        .iter()
        .find(|port| port["guid"] == *guid && port["port"] == 2)
        .unwrap();
    for (_, name, value) in values {
        assert_eq!((&port["counters"][name], after[name]), (&json!(value), value), "{name}");
    }
    // The queries themselves add to the counts of data.
    for (name, value) in port["counters"].as_object().unwrap() {
        assert!((before[name]..=after[name]).contains(&value.as_u64().unwrap()), "{name}");
    }
    assert_eq!(port["saturated"], json!(["SymbolErrorCounter"]));
}

fn silence() {
    let desk = Desk::new();
    // Attribute 29 is PortCountersExtended.
    let (sim, guid) = prepared(&desk, |switch| format!("do Error \"{switch}\" 100 29\n"));
    let state = ours(&sim, "watch live --samples 3 --interval 10ms --jobs none");
    assert_eq!(crate::serving::kinds(&state), ["silent"]);
    for port in state["ports"].as_array().unwrap() {
        assert_eq!(port["counters"].get("PortXmitData").is_none(), port["guid"] == *guid, "{port}");
    }
}

fn cached() {
    let desk = Desk::new();
    let sim = bring_up(&desk, "fat-tree:radix=8", "");
    let state = ours(&sim, "watch live --samples 20 --interval 10ms --jobs none");
    assert_eq!((&state["discoveries"], &state["measured_ports"]), (&json!(1), &json!(128)));
    // Each port takes a MAD at least. A slow machine can only lengthen the sample.
    let capped = ours(&sim, "watch live --samples 2 --interval 10ms --jobs none --mad-rate 500");
    assert!(
        capped["sample_seconds"].as_f64() > Some(128.0 / 500.0),
        "{}",
        capped["sample_seconds"]
    );
}
