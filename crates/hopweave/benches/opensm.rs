//! CPU time, memory and balance beside OpenSM and ibdmchk, back to back on one cabling.
//!
//! ```text
//! cargo bench --bench opensm -- tune FABRIC
//! cargo bench --bench opensm -- figures FABRIC
//! cargo bench --bench opensm -- engines FABRIC [ENGINE...]
//! cargo bench --bench opensm -- check FABRIC
//! cargo bench --bench opensm -- reroute FABRIC
//! ```
//!
//! A file must be given by its full path.

#[path = "../tests/support/cost.rs"]
mod cost;
#[path = "../tests/support/ibsim.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod ibsim;
#[path = "../tests/support/rivals.rs"]
mod rivals;
#[path = "../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use cost::{TIMED, cost, ours};
use hopweave::{Network, engine_named};
use ibsim::Ibsim;
use rivals::{Figures, best_of_opensm, roots};
use run::Desk;

const NAMESAKES: [&str; 8] = ["minhop", "updn", "ftree", "dor", "lash", "sssp", "dfsssp", "nue"];

/// The CPU seconds that the threads of a process have used.
fn cpu_clock(process: &str) -> Option<f64> {
    let of_thread = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    let threads = fs::read_dir(format!("/proc/{}/task", process.trim())).ok()?;
    Some(threads.flatten().filter_map(of_thread).sum::<f64>() / 1e9)
}

/// OpenSM's CPU seconds from the start of routing to its end, or `None` if the engine gives up.
fn routing_time(desk: &Desk, sim: &Ibsim, engine: &str, roots: bool) -> Option<f64> {
    desk.write("modules.conf", "osm_ucast_mgr.c 0x04\n");
    desk.write("opensm.log", "");
    let roots = if roots { "root_guid_file roots\n" } else { "" };
    desk.write(
        "sm.conf",
        format!(
            "log_flags 0x03\nforce_log_flush TRUE\nper_module_logging_file modules.conf\n{roots}"
        ),
    );
    let mut opensm =
        sim.client(&format!("opensm -F sm.conf -o -f opensm.log -R {engine},no_fallback"));
    let mut child = opensm.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    // OpenSM is the one child of `timeout`.
    let children = format!("/proc/{0}/task/{0}/children", child.id());
    let pid = || fs::read_to_string(&children).unwrap_or_default();
    let mut clock_at = |phrase: &str| loop {
        let log = desk.read("opensm.log");
        if log.contains(phrase) {
            return cpu_clock(&pid());
        } else if log.contains("No routing engine able") || child.try_wait().unwrap().is_some() {
            return None;
        }
        std::thread::sleep(Duration::from_millis(1));
    };
    let span = clock_at("building routing with")
        .and_then(|start| Some(clock_at("tables configured")? - start));
    if span.is_none() && !pid().is_empty() {
        _ = ibsim::command(desk, "kill").arg(pid().trim()).output();
    }
    child.wait().unwrap();
    span
}

/// The CPU seconds of a process's children that have ended.
fn children_clock(process: &str) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}

/// By switch and block of 64 LIDs: the entries. OpenSM sends a block if any of them has changed.
fn blocks(sim: &Ibsim) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut last = None;
    for line in sim.run("dump_fts -n").lines() {
        let lid =
            line.strip_prefix("0x").and_then(|rest| u16::from_str_radix(rest.get(..4)?, 16).ok());
        let block = lid.map(|lid| lid / 64);
        if block.is_some() && block != last {
            blocks.push(String::new());
        }
        if let (Some(_), Some(entries)) = (block, blocks.last_mut()) {
            entries.push_str(line);
        }
        last = block;
    }
    blocks
}

/// What a running OpenSM and its children spend on routing again, for each of three lost cables.
fn reroute(desk: &Desk, sim: &Ibsim) {
    desk.json("plugin --out .", 0);
    desk.write("modules.conf", "osm_ucast_mgr.c 0x04\n");
    let net = desk.read("fabric.net");
    let switches: Vec<_> = net.split("\n\n").filter(|record| record.contains("Switch")).collect();
    let cable_of = |record: &str| {
        let line = record.lines().rfind(|line| line.starts_with('[') && line.contains("\"S-"))?;
        Some(format!("\"{}\"{}]", record.split('"').nth(1)?, line.split(']').next()?))
    };
    for engine in ["minhop", "weave"] {
        let options = "log_flags 0x03\nforce_log_flush TRUE\nper_module_logging_file modules.conf";
        desk.write("sm.conf", format!("{options}\ndump_files_dir .\nevent_plugin_name hopweave\n"));
        desk.write("opensm.log", "");
        let mut opensm =
            sim.bare_client(&format!("opensm -F sm.conf -f opensm.log -R {engine},no_fallback"));
        opensm.env("LD_LIBRARY_PATH", desk.path("")).env("HOPWEAVE_STATE", "state");
        let mut opensm = opensm.stdout(Stdio::null()).spawn().unwrap();
        let pid = opensm.id().to_string();
        let count = |phrase: &str| desk.read("opensm.log").matches(phrase).count();
        let clock_after = |phrase: &str, before: usize| {
            while count(phrase) <= before {
                std::thread::sleep(Duration::from_millis(2));
            }
            cpu_clock(&pid).unwrap() + children_clock(&pid)
        };
        clock_after("SUBNET UP", 0);
        let mut before = blocks(sim);
        let cables = [1, 3, 5].map(|sixth| cable_of(switches[sixth * switches.len() / 6]).unwrap());
        for cable in &cables {
            let phrases = ["building routing with", "tables configured", "SUBNET UP"];
            let counts = phrases.map(count);
            sim.tell(&format!("Unlink {cable}"));
            let [start, end, _] = [0, 1, 2].map(|at| clock_after(phrases[at], counts[at]));
            let after = blocks(sim);
            let changed = before.iter().zip(&after).filter(|(old, new)| old != new).count();
            println!("{engine}: {:.2} CPU s, and {changed} of {} blocks", end - start, after.len());
            before = after;
        }
        _ = ibsim::command(desk, "kill").arg(&pid).output();
        opensm.wait().unwrap();
        for cable in &cables {
            sim.tell(&format!("ReLink {cable}"));
        }
    }
}

fn engines(desk: &Desk, sim: &Ibsim, names: &[&str]) {
    println!(
        "{:8}{:>10}{:>9}{:>8}{:>9}{:>8}{:>14}{:>9}",
        "engine", "OpenSM s", "ours s", "ratio", "whole s", "ratio", "OpenSM routes", "ours"
    );
    desk.write("roots", roots(desk));
    let network = Network::load(desk.path("live.topo"), 1).unwrap();
    let figure = |verdict: serde_json::Value| {
        format!(
            "{}{}",
            verdict["max_routes"],
            if verdict["credit_loop"] == true { "*" } else { " " }
        )
    };
    let verdict = |arguments: &str| {
        figure(serde_json::from_str(&desk.run(&format!("{arguments} --json")).out).unwrap())
    };
    for &name in names {
        if network.route(engine_named(name).unwrap()).is_err() {
            println!("{name:8}  does not suit this fabric");
            continue;
        }
        let theirs =
            routing_time(desk, sim, name, false).or_else(|| routing_time(desk, sim, name, true));
        let Some(theirs) = theirs else {
            println!("{name:8}  OpenSM gave up, or passed 900 s");
            continue;
        };
        desk.write("live.lfts", sim.run("dump_fts"));
        let their_routes = verdict("check live.topo --tables live.lfts");
        // Weave has no namesake, and is timed against dfsssp.
        for name in std::iter::once(name).chain((name == "dfsssp").then_some("weave")) {
            let start = cpu_clock("self").unwrap();
            network.route(engine_named(name).unwrap()).unwrap();
            let alone = cpu_clock("self").unwrap() - start;
            let route = format!("route live.topo --engine {name}");
            let whole = ours(desk, &format!("{route} --unsafe-for-study --out plan")).0;
            let routes = verdict(&route);
            println!(
                "{name:8}{theirs:10.2}{alone:9.3}{:8.1}{whole:9.2}{:8.1}{their_routes:>14}{routes:\
                 >9}",
                theirs / alone,
                theirs / whole
            );
        }
    }
    println!(
        "Seconds are CPU time for routing alone, or for our whole command. * marks a credit loop; \
         OpenSM's tables are taken on one VL."
    );
}

fn against(desk: &Desk, peer: &str, commands: &[&str]) {
    let (theirs, mib) = cost(desk);
    println!("{theirs:7.2} CPU s {mib:6.0} MiB  {peer}");
    for command in commands {
        let (seconds, mib) = ours(desk, command);
        println!(
            "{seconds:7.2} CPU s {mib:6.0} MiB  hopweave {command}: {:.1} times as fast",
            theirs / seconds
        );
    }
}

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let desk = Desk::new();
    desk.json(
        &format!("export {} --format ibsim --out fabric.net", words.get(1).unwrap_or(&"example")),
        0,
    );
    let sim = Ibsim::start(&desk, "fabric.net");
    if words.first() == Some(&"reroute") {
        return reroute(&desk, &sim);
    }
    sim.sweep(if matches!(words.first(), Some(&"check" | &"figures")) {
        ""
    } else {
        "log_flags 0x03"
    });
    desk.write("live.topo", sim.run("ibnetdiscover"));
    match words[..] {
        ["engines", _] => engines(&desk, &sim, &NAMESAKES),
        ["engines", _, ref names @ ..] => engines(&desk, &sim, names),
        ["figures", _] => {
            println!("Routes on the busiest link; permutations; shifts; recursive doubling");
            let show = |name: &str, checked: &serde_json::Value| {
                println!("{name:18}{}, {}", Figures::of(checked), checked["verdict"]);
            };
            let theirs = best_of_opensm(&desk, &sim, show);
            let ours = Figures::of(&desk.json("route live.topo", 0));
            println!("{:18}{theirs}\n{:18}{ours}", "the best safe", "weave");
            println!("Within 2% in all: {}", ours.is_within(0.02, &theirs));
        }
        ["check", _] => {
            let mut ibdmchk = ibsim::command(&desk, "env");
            ibdmchk.args(
                format!("{TIMED} ibdmchk -s opensm-subnet.lst -f opensm.fdbs -m opensm.mcfdbs")
                    .split(' '),
            );
            assert!(ibsim::output(ibdmchk).contains("credit loops"));
            against(
                &desk,
                "ibdmchk",
                &[
                    "check opensm-subnet.lst --tables opensm.fdbs",
                    "check live.topo --tables opensm-lfts.dump",
                ],
            );
        }
        _ => {
            sim.run(&format!(
                "{TIMED} opensm -F /dev/null -o -e -R sssp,no_fallback -f opensm.log"
            ));
            assert!(desk.read("opensm.log").contains("sssp tables configured"));
            against(
                &desk,
                "opensm -R sssp, one sweep",
                &["tune live.topo --no-simulate --out plan", "tune live.topo --out plan"],
            );
        }
    }
}
