//! Weave as the engine of real OpenSM, and drains with and without it.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use hopweave_model::Random;
use rustix::process::Signal;

use crate::Test;
use crate::proofs::write_members;
use crate::rig::{READY, Rig, Running};
use crate::run::{BINARY, Desk};
use crate::serving::{Serving, eventually};

const TOOLS: &[&str] =
    &["ibsim", "ibsim-run", "opensm", "ibnetdiscover", "dump_fts", "ibdmchk", "cc"];

pub const TESTS: &[Test] = &[
    ("weave_keeps_a_plan_through_reboots_losses_and_restarts", TOOLS, plan),
    ("weave_keeps_a_drain_of_unicast_and_multicast", TOOLS, drain),
    ("weave_that_crashes_or_hangs_leaves_the_sweep_to_the_fallback", TOOLS, failures),
    ("weave_takes_in_new_hosts_and_switches", TOOLS, growth),
    ("weave_keeps_a_pilots_tables_and_exports_its_state", TOOLS, pilot),
    ("weave_keeps_two_subnets_apart_in_one_folder", TOOLS, two_subnets),
    ("weave_installs_lanes_and_keeps_them", TOOLS, lanes),
    ("weave_takes_lanes_by_turn_from_tune_and_repairs_on_them", TOOLS, lanes_by_turn),
    ("weave_on_a_standby_takes_over_with_the_same_routes", TOOLS, standby),
    ("weave_routes_a_worn_tree_through_seeded_events", TOOLS, || {
        events("fat-tree:radix=8,levels=3,lost-links=6")
    }),
    ("weave_routes_a_dragonfly_through_seeded_events", TOOLS, || events("dragonfly:p=2,a=4,h=2")),
    ("without_weave_status_says_when_a_sweep_has_undone_a_drain", TOOLS, without_plugin),
];

const TREE: &str = "fat-tree:radix=8,levels=2";
const WEAVE: &str = "event_plugin_name hopweave\nrouting_engine weave,nue";

/// The plugin runs hopweave through a script, which brings about what the file `fault` names.
fn with_plugin<'a>(desk: &'a Desk, fabric: &str, options: &str) -> Rig<'a> {
    desk.write("fault", "");
    let script = format!(
        r#"#!/bin/sh
case $(cat fault) in
kill) kill -KILL $$ ;;
stop) kill -STOP $$ ;;
cut) {BINARY} "$@" | head -c 900; exit ;;
full) (trap '' XFSZ; ulimit -f 0; exec {BINARY} "$@" 2>/dev/null) | cat; exit ;;
esac
exec {BINARY} "$@"
"#
    );
    desk.write("engine", script);
    std::fs::set_permissions(desk.path("engine"), PermissionsExt::from_mode(0o755)).unwrap();
    desk.write("sm.conf", "routing_engine nue\n");
    let built = desk.json("plugin --out . --program engine --opensm-conf sm.conf", 0);
    assert_eq!(built["lines"], serde_json::json!(WEAVE.lines().collect::<Vec<_>>()));
    let rig = Rig::new(desk, fabric, &format!("{WEAVE}\n{options}"));
    assert_eq!(rig.json("status", 0)["engine"], "weave", "{}", desk.read("err"));
    rig
}

fn plan() {
    for lmc in [0, 1] {
        let desk = Desk::new();
        let mut rig =
            with_plugin(&desk, "fat-tree:radix=8,levels=2,link=EDR", &format!("lmc {lmc}"));
        rig.json("route live --out fresh", 0);
        assert!(rig.has_tables_of("fresh"));
        rig.json("tune live --traffic permutation --no-simulate --out plan", 0);
        rig.swept(|| rig.cable("Unlink", "node09", 1));
        assert_eq!(rig.json("apply plan", 0)["outcome"], "installed");
        rig.swept(|| rig.cable("ReLink", "node09", 1));
        assert!(rig.has_tables_of("plan") && !rig.has_tables_of("fresh"));

        rig.swept(|| rig.cable("Unlink", "leaf2", 6));
        rig.await_sound(32);
        assert!(rig.json("status", 0)["entries_from_plan"].as_u64() > Some(0));
        rig.await_journal("leaf2 port 6", 2);
        // A host's reboot changes no route to another, on damaged cabling too.
        let repaired = rig.tables();
        rig.swept(|| rig.cable("Unlink", "node05", 1));
        assert!(rig.tables().iter().all(|(place, port)| repaired[place] == *port));
        rig.swept(|| rig.cable("ReLink", "node05", 1));
        let changed = rig.tables().into_iter().filter(|(place, port)| repaired[place] != *port);
        assert_eq!(changed.count(), 0);
        rig.restart_opensm();
        rig.swept(|| rig.cable("ReLink", "leaf2", 6));
        // The way back may take a sweep for each stage.
        eventually(|| {
            rig.has_tables_of("plan").then_some(()).ok_or(desk.read("state/journal.jsonl"))
        });

        rig.result(rig.spawn("trial fresh --runs 2 -- true"), 0);
        assert!(rig.has_tables_of("plan"));
        rig.json("rollback", 0);
        assert!(!rig.has_tables_of("plan"));
        rig.json("release", 0);
        rig.restart_opensm();
        assert_eq!(rig.json("status", 0)["engine"], "nue");
        rig.json("release --undo", 0);
        eventually(|| {
            rig.has_tables_of("fresh").then_some(()).ok_or(desk.read("state/journal.jsonl"))
        });
    }
}

fn drain() {
    let desk = Desk::new();
    write_members(&desk, TREE);
    let mut rig = with_plugin(&desk, TREE, "sa_db_file sa.db");
    let first = rig.tables();
    let carries_multicast = |rig: &Rig, spine: &str| {
        let dump = rig.sim.run("dump_fts -M");
        dump.split("Multicast mlids")
            .any(|table| table.contains(spine) && table.contains("\n0xc000"))
    };
    let spine = ["spine1", "spine2", "spine3", "spine4"]
        .into_iter()
        .find(|spine| carries_multicast(&rig, spine))
        .unwrap();
    let line = format!("{BINARY} pilot live --apply --repair-only --interval 100ms --jobs none");
    let mut pilot = Running(rig.sim.bare_client(&line).stdout(Stdio::null()).spawn().unwrap());
    rig.await_journal("A pilot starts", 1);
    // 8 leaves each move the 7 hosts that they reached through it.
    let changed = rig.json(&format!("drain {spine}"), 0)["changed_entries"].as_u64().unwrap();
    assert!((56..=2 * 56).contains(&changed), "{changed}");
    rig.swept(|| rig.cable("Unlink", "node09", 1));
    rig.restart_opensm();
    rig.swept(|| rig.cable("ReLink", "node09", 1));
    let status = rig.json("status --strict", 0);
    assert!(
        status["drained"][0]["name"] == spine && status["drained"][0]["routes"] == 0,
        "{status}"
    );
    assert!(!carries_multicast(&rig, spine));
    assert_eq!(rig.json("check live", 0)["multicast"]["groups"], 1);
    assert_eq!(rig.json("watch live --samples 1", 0)["routing"]["last"]["drained"][0], spine);
    assert_eq!(rig.json("drain leaf1", 1)["error"]["code"], "refused::only-way");
    rig.json(&format!("undrain {spine}"), 0);
    assert!(rig.tables() == first);
    assert_eq!(pilot.end(Signal::TERM), Some(0));
}

fn growth() {
    let desk = Desk::new();
    let mut rig = with_plugin(&desk, TREE, "");
    let whole = rig.tables();
    let spine = |rig: &Rig, order| (1..=8).for_each(|port| rig.cable(order, "spine4", port));
    spine(&rig, "Unlink");
    rig.swept(|| rig.cable("Unlink", "node09", 1));
    rig.opensm.signal(Signal::STOP);
    std::fs::remove_dir_all(desk.path("state")).unwrap();
    rig.restart_opensm();
    let first = rig.tables();
    rig.swept(|| rig.cable("ReLink", "node09", 1));
    rig.await_sound(32);
    let with_host = rig.tables();
    assert!(first.iter().all(|(place, port)| with_host[place] == *port));
    spine(&rig, "ReLink");
    eventually(|| (rig.tables() == whole).then_some(()).ok_or(desk.read("state/journal.jsonl")));
}

fn pilot() {
    let desk = Desk::new();
    let rig = with_plugin(&desk, TREE, "");
    let flown = rig.json("pilot live --apply --avoid spine2 --interval 50ms --rounds 2", 0);
    assert_eq!(flown["changes"], 1);
    let own = rig.tables();
    rig.swept(|| rig.cable("Unlink", "node09", 1));
    rig.swept(|| rig.cable("ReLink", "node09", 1));
    assert!(rig.tables() == own && rig.json("status --strict", 0)["plan"] == "the pilot's tables");
    let watch = rig.sim.bare_client(&format!("{BINARY} watch live --jobs none --listen 0"));
    let metrics = Serving::start(&desk, watch, "log", "Serving http://").get("/metrics");
    for series in [r#"routing_engine{engine="weave"} 1"#, r#"drained{name="spine2"} 1"#] {
        assert!(metrics.contains(&format!("hopweave_{series}")), "{series}");
    }
}

fn two_subnets() {
    let desk = Desk::new();
    let first = with_plugin(&desk, TREE, "");
    // A second fabric, with GUIDs of its own and the same folder of state.
    let other = Desk::new();
    other.write(
        "other.net",
        desk.read("fabric.net").replace("2000001", "2bbb001").replace("2000002", "2bbb002"),
    );
    std::os::unix::fs::symlink(desk.path("state"), other.path("state")).unwrap();
    let second = with_plugin(&other, "other.net", "");
    let before = second.tables();
    first.json("drain spine1", 0);
    second.swept(|| second.opensm.signal(Signal::HUP));
    assert!(
        second.tables() == before && second.json("status", 0)["drained"] == serde_json::json!([])
    );
    assert_eq!(std::fs::read_dir(desk.path("state/subnets")).unwrap().count(), 2);
}

fn failures() {
    let desk = Desk::new();
    let rig = with_plugin(&desk, TREE, "");
    let first = rig.tables();
    for (number, (fault, words)) in
        [("kill", "signal 9"), ("stop", "did not answer"), ("cut", "without a whole answer")]
            .into_iter()
            .enumerate()
    {
        desk.write("fault", fault);
        rig.swept(|| rig.opensm.signal(Signal::HUP));
        let status = rig.json("status --strict", 1);
        assert!(
            status["engine"] == "nue" && status["failures"].as_u64() > Some(number as u64),
            "{status}"
        );
        assert!(
            desk.read("sm.log").contains(words)
                && rig.json("journal", 0).to_string().contains(words)
        );
        rig.await_sound(32);
    }
    desk.write("fault", "kill");
    assert_eq!(rig.json("drain spine1", 1)["outcome"], "undone");
    desk.write("fault", "full");
    rig.swept(|| rig.opensm.signal(Signal::HUP));
    eventually(|| (rig.tables() == first).then_some(()).ok_or(desk.read("state/journal.jsonl")));
    assert_eq!(rig.json("status --strict", 0)["drained"], serde_json::json!([]));
}

fn lanes_by_turn() {
    let desk = Desk::new();
    let rig = with_plugin(&desk, "torus:dims=6x6,hosts=1", "qos TRUE\nmax_op_vls 3");
    let tuning = rig.json("tune live --accept-trade --no-simulate --out plan", 0);
    let after = &tuning["after"];
    assert!(after["vls"].as_u64() > Some(1) && after["needs_path_sls"] == false);
    rig.json("apply plan --drained", 0);
    assert!(rig.has_tables_of("plan"));
    assert_eq!(rig.json("check live", 0)["vls"], after["vls"]);
    rig.swept(|| rig.cable("Unlink", "switch0-0", 3));
    assert_eq!(rig.json("status", 0)["engine"], "weave");
    // The repaired tables still rest on the lanes, which the switches still hold.
    assert_eq!(rig.json("check live", 0)["vls"], after["vls"]);
    desk.write("now.topo", rig.sim.run("ibnetdiscover"));
    desk.write("now.lfts", rig.sim.run("dump_fts"));
    assert_eq!(desk.json("check now.topo --tables now.lfts", 1)["credit_loop"], true);
    rig.swept(|| rig.cable("ReLink", "switch0-0", 3));
    rig.json("check live", 0);
}

fn lanes() {
    let desk = Desk::new();
    let mut rig = with_plugin(&desk, "torus:dims=5x5,hosts=1", "qos TRUE");
    rig.json("route live --engine dor --out plan", 0);
    assert_eq!(rig.json("apply plan", 1)["error"]["code"], "refused::drain");
    rig.json("apply plan --drained", 0);
    rig.swept(|| rig.cable("Unlink", "node09", 1));
    rig.swept(|| rig.cable("ReLink", "node09", 1));
    rig.restart_opensm();
    assert!(rig.has_tables_of("plan"));
    assert_eq!(rig.json("check live", 0)["needs_path_sls"], true);
    rig.json("check live --sl 0", 1);
}

fn standby() {
    let desk = Desk::new();
    let mut rig = with_plugin(&desk, TREE, "sm_priority 9\nsminfo_polling_timeout 200");
    rig.json("tune live --traffic permutation --no-simulate --out plan", 0);
    rig.json("apply plan", 0);
    desk.write("standby.log", "");
    let mut standby = rig.sim.bare_client("opensm -F sm.conf -f standby.log -p 1");
    standby.env("SIM_HOST", "node20 mlx5_0").env("LD_LIBRARY_PATH", desk.path(""));
    let _standby =
        Running(standby.env("HOPWEAVE_STATE", "state").stdout(Stdio::null()).spawn().unwrap());
    let has = |words| {
        eventually(|| {
            desk.read("standby.log").contains(words).then_some(()).ok_or(desk.read("standby.log"))
        })
    };
    has("STANDBY");
    // The master is still answering the standby's arrival, and must not end in the middle of that.
    rig.swept(|| rig.opensm.signal(Signal::HUP));
    std::thread::sleep(std::time::Duration::from_secs(1));
    rig.opensm.end(Signal::TERM);
    has("SUBNET UP");
    assert!(rig.has_tables_of("plan") && rig.json("status --strict", 0)["engine"] == "weave");
}

fn without_plugin() {
    let desk = Desk::new();
    let rig = Rig::new(&desk, TREE, READY);
    let first = rig.tables();
    rig.json("drain spine3 leaf1:5", 0);
    let status = rig.json("status --strict", 0);
    assert!(status["engine"] == "file" && status["drained"][1]["routes"] == 0, "{status}");
    rig.json("undrain spine3 leaf1:5", 0);
    assert!(rig.tables() == first && !desk.path("lfts").exists());
    rig.json("drain spine3", 0);
    rig.swept(|| rig.cable("Unlink", "node09", 1));
    let status = rig.json("status --strict", 1);
    assert!(
        status["engine"] == "ftree"
            && status["warnings"].to_string().contains("a sweep has undone")
    );
}

/// One end of a cable, as ibsim's file has it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Cable {
    switch: String,
    name: String,
    port: String,
    peer: String,
}

/// Each cable once, by an end on a switch.
fn cables_of(net: &str) -> Vec<Cable> {
    let mut cables = Vec::new();
    for record in net.split("\n\n") {
        let Some(header) = record.lines().find(|line| line.starts_with("Switch")) else { continue };
        let header: Vec<_> = header.split('"').collect();
        for line in record.lines().filter(|line| line.starts_with('[')) {
            let peer = line.split('"').nth(1).unwrap();
            if !peer.starts_with('S') || peer > header[1] {
                let port = line[1..].split(']').next().unwrap();
                let [switch, name, port, peer] =
                    [header[1], header[3], port, peer].map(str::to_owned);
                cables.push(Cable { switch, name, port, peer });
            }
        }
    }
    cables
}

/// `HOPWEAVE_EVENTS` sets their number. Each kind takes something away, or else gives it back.
fn events(fabric: &str) {
    let count = std::env::var("HOPWEAVE_EVENTS").map_or(16, |count| count.parse().unwrap());
    let is_tree = fabric.starts_with("fat-tree");
    let desk = Desk::new();
    write_members(&desk, fabric);
    let mut rig = with_plugin(&desk, fabric, "sa_db_file sa.db\nlog_flags 0x43");
    let first = rig.tables();
    let net = desk.read("fabric.net");
    let cables = cables_of(&net);
    // OpenSM runs on the first node of the file.
    let own = cables.iter().find(|cable| Some(&*cable.peer) == net.split('"').nth(1)).unwrap();
    let (trunks, hosts): (Vec<_>, Vec<_>) =
        cables.iter().filter(|&cable| cable != own).partition(|cable| cable.peer.starts_with('S'));
    let mut random = Random::new(1, "events", 0);
    let mut draw = |count: usize| (random.unit() * count as f64) as usize;
    // Two hosts, two cables and a switch.
    let mut lost: [Vec<&Cable>; 5] = Default::default();
    let mut down = BTreeSet::new();
    let mut drained = None;
    // With all hosts, and with some down.
    let mut worst = [0.0_f64; 2];
    let mut refused = 0;
    for number in 0..count + 6 {
        let is_mending = number >= count;
        let kind = if is_mending { number - count } else { draw(8) };
        desk.write(
            "fault",
            if is_mending { "" } else { ["kill", "full", "", "", "", "", "", ""][draw(8)] },
        );
        let trunk = trunks[draw(trunks.len())];
        match kind {
            0..5 if is_mending || !lost[kind].is_empty() => lost[kind].clear(),
            0 | 1 => lost[kind].push(hosts[draw(hosts.len())]),
            2 | 3 => lost[kind].push(trunk),
            4 if trunk.peer != own.switch => {
                lost[4].extend(
                    trunks
                        .iter()
                        .filter(|cable| [&cable.switch, &cable.peer].contains(&&trunk.peer)),
                );
            }
            5 if drained.is_some() || !is_mending => {
                desk.write("fault", "");
                let name = drained.clone().unwrap_or(format!("{}:{}", trunk.name, trunk.port));
                let verb = if drained.is_some() { "undrain" } else { "drain" };
                if rig.spawn(&format!("{verb} {name}")).0.wait().unwrap().success() {
                    drained = drained.xor(Some(name));
                } else {
                    // The cable may be down, and off a tree there may be no safe order.
                    let said = desk.read("err");
                    assert!(
                        said.contains("name::") || said.contains("refused::"),
                        "event {number}: {said}"
                    );
                    refused += usize::from(said.contains("refused::"));
                }
            }
            6 => rig.restart_opensm(),
            7 if number % 40 == 7 => desk.write("fault", "stop"),
            _ => {}
        }
        let now = BTreeSet::from_iter(lost.iter().flatten().copied());
        rig.swept(|| {
            for cable in now.symmetric_difference(&down) {
                let order = if now.contains(cable) { "Unlink" } else { "ReLink" };
                rig.sim.tell(&format!("{order} \"{}\"[{}]", cable.switch, cable.port));
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
            rig.opensm.signal(Signal::HUP);
        });
        down = now;

        let is_weaves = ["", "full"].contains(&&*desk.read("fault"));

        let mut earlier = serde_json::Value::Null;
        let status = eventually(|| {
            let mut status = rig.spawn("status --json");
            let is_delivered = status.0.wait().unwrap().success();
            let status: serde_json::Value =
                serde_json::from_str(&desk.read("out")).unwrap_or_default();
            let verdict = rig.sim.ibdmchk(if is_weaves { "-M" } else { "" });
            let is_sound =
                verdict.contains("-I- no credit loops found") && !verdict.contains("-E-");
            let is_settled = std::mem::replace(&mut earlier, status.clone()) == status
                && is_delivered
                && is_sound
                && !status.to_string().contains("a stage at")
                && (status["engine"] == "weave") == is_weaves;
            let faults =
                Vec::from_iter(verdict.lines().filter(|line| line.contains("-E-")).take(5));
            let journal = desk.read("state/journal.jsonl");
            let latest = Vec::from_iter(journal.lines().rev().take(3));
            let said = format!("event {number}, of kind {kind}: {status} {faults:?} {latest:#?}");
            is_settled.then_some(status).ok_or(said)
        });
        if is_tree && is_weaves {
            desk.write("now.topo", rig.sim.run("ibnetdiscover"));
            let avoid = drained.iter().map(|name| format!(" --avoid {name}")).collect::<String>();
            let routed = [avoid, String::new()].iter().find_map(|avoid| {
                serde_json::from_str::<serde_json::Value>(
                    &desk.run(&format!("route now.topo --json{avoid}")).out,
                )
                .ok()
            });
            let ratio = status["max_routes"].as_f64().unwrap()
                / routed.unwrap()["max_routes"].as_f64().unwrap();
            let is_host_down = !lost[0].is_empty() || !lost[1].is_empty();
            worst[usize::from(is_host_down)] = worst[usize::from(is_host_down)].max(ratio);
            // Routes keep room for a host that is down, and fresh tables do not.
            assert!(ratio <= if is_host_down { 1.25 } else { 1.1 }, "event {number}: {ratio}");
        }
    }
    let journal = desk.read("state/journal.jsonl");
    println!(
        "{fabric}: at worst {worst:.3?} of fresh tables; {refused} drains refused; {} sweeps waited, {} had no safe order; first tables again: {}",
        journal.matches("no order that is safe").count(),
        journal.matches("no safe order led").count(),
        rig.tables() == first,
    );
    if is_tree {
        eventually(|| {
            (rig.tables() == first).then_some(()).ok_or(desk.read("state/journal.jsonl"))
        });
    }
}
