//! Changes through a running OpenSM, and all that can go wrong on the way.

use std::time::{Duration, Instant};

use hopweave_model::Random;
use rustix::process::Signal;

use crate::Test;
use crate::ibsim::{command, output};
use crate::opensm::LAB;
use crate::pins::{assert_pinned, keys};
use crate::rig::{READY, Rig, Running};
use crate::run::{BINARY, Desk};

pub const TESTS: &[Test] = &[
    ("apply_installs_rollback_returns_and_release_hands_back", LAB, there_and_back),
    ("apply_refuses_an_opensm_that_is_not_set_up", LAB, unfit),
    ("apply_refuses_stale_and_unproved_plans_and_a_second_writer", LAB, refusals),
    ("apply_goes_through_proved_stages_or_asks_for_a_drain", LAB, stages),
    ("apply_undoes_what_reads_back_wrong", LAB, mismatch),
    ("apply_ends_routed_after_a_pulled_cable_a_restart_or_a_full_disk", LAB, accidents),
    ("apply_ends_routed_after_a_kill_at_any_moment", LAB, kills),
    ("apply_installs_lanes_with_the_plugin_alone", &["ibsim", "opensm", "saquery", "cc"], plugin),
    ("a_trial_alternates_the_tables_and_ends_on_the_old", LAB, trial),
    ("a_guard_and_a_trial_leave_the_way_back_of_an_apply", LAB, way_back),
    ("release_works_after_the_options_were_edited_and_at_boot", LAB, way_out),
    ("the_keys_of_the_commands_that_change_a_fabric_are_still_there", LAB, pinned),
];

const TREE: &str = "fat-tree:radix=8,levels=2";

fn planned(desk: &Desk) -> Rig<'_> {
    let rig = Rig::new(desk, TREE, READY);
    rig.json("tune live --traffic permutation --no-simulate --out plan", 0);
    assert!(!rig.has_tables_of("plan"));
    rig
}

/// An apply that has put its file in place, for an OpenSM that stands still.
fn halfway(rig: &Rig, flags: &str) -> Running {
    rig.opensm.signal(Signal::STOP);
    let apply = rig.spawn(&format!("apply plan --json {flags}"));
    rig.await_file(true);
    apply
}

fn there_and_back() {
    let desk = Desk::new();
    let rig = planned(&desk);
    let first = rig.tables();
    assert_eq!(rig.json("apply plan --dry-run", 0)["outcome"], "previewed");
    assert!(rig.tables() == first && !desk.path("state").exists());
    let applied = rig.json("apply plan", 0);
    assert!(
        applied["outcome"] == "installed"
            && applied["fallback"]["source"] == "switches"
            && applied["fallback"]["change"]["safety"] == "any_order",
        "{applied}"
    );
    assert!(
        rig.has_tables_of("plan")
            && !desk.path("lfts").exists()
            && !desk.path("lfts.stages").exists()
    );
    let again = rig.json("apply plan", 0);
    assert!(again["outcome"] == "unchanged" && again["fallback"]["source"] == "kept", "{again}");
    rig.json("rollback", 0);
    assert!(rig.tables() == first);
    rig.json("apply plan", 0);
    rig.json("release", 0);
    assert!(!rig.has_tables_of("plan"));
    // The kept tables use this cable, and know nothing of its loss.
    rig.json("apply plan", 0);
    rig.cable("Unlink", "leaf2", 6);
    rig.cable("Unlink", "node32", 1);
    rig.await_sound(31);
    rig.json("rollback", 0);
    rig.await_sound(31);
    let events = rig.json("journal --last all", 0)["entries"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["event"].as_str().unwrap().to_owned())
        .collect::<Vec<_>>();
    assert_eq!(events[..4], ["proved", "stage", "installed", "let_go"]);
}

fn unfit() {
    for (options, remedy) in [
        (
            "routing_engine ftree",
            "\"routing_engine file,ftree\", \"lfts_file /etc/opensm/hopweave-lfts.dump\"",
        ),
        ("routing_engine file,no_fallback\nlfts_file lfts", "routing_engine file,ftree,nue"),
        ("", "routing_engine file,ftree,nue"),
        ("ar_sl_mask 0xffff", "routing_engine file,ar_updn"),
        ("routing_engine file,dfp\nlfts_file lfts", "--replace-adaptive"),
        ("routing_engine file,dfp2\nlfts_file lfts", "--replace-adaptive"),
        (
            "routing_engine file,minhop\nlfts_file lfts\nuse_ucast_cache TRUE",
            "use_ucast_cache FALSE",
        ),
        ("routing_engine file,ar_updn\nlfts_file lfts", "--replace-adaptive"),
    ] {
        let desk = Desk::new();
        desk.json(&format!("tune {TREE} --no-simulate --out first"), 0);
        std::fs::copy(desk.path("first/lfts.dump"), desk.path("lfts")).unwrap();
        let rig = Rig::new(&desk, TREE, options);
        rig.json("tune live --traffic permutation --no-simulate --out plan", 0);
        let before = rig.tables();
        let refusal = rig.json("apply plan", 1);
        let help = refusal["error"]["help"].as_str().unwrap();
        assert!(
            help.contains(remedy)
                && (help.contains("restart OpenSM once") || remedy.starts_with("--"))
                && rig.tables() == before,
            "{refusal}"
        );
        if remedy.starts_with("--") {
            // This OpenSM has no such engine.
            assert_eq!(
                rig.json("apply plan --replace-adaptive", 0)["fallback"]["engine"],
                "minhop"
            );
        }
    }
    // The options are right, but OpenSM has not been restarted since.
    let desk = Desk::new();
    let rig = Rig::new(&desk, TREE, "");
    desk.write("sm.conf", desk.read("sm.conf") + READY + "\n");
    rig.json("tune live --traffic permutation --no-simulate --out plan", 0);
    assert!(
        rig.json("apply plan --timeout 1s", 1)["error"]["help"]
            .as_str()
            .unwrap()
            .contains("restarted")
            && !desk.path("lfts").exists()
    );
}

fn refusals() {
    let desk = Desk::new();
    let rig = planned(&desk);
    let first = rig.tables();
    let code = |plan: &str| rig.json(&format!("apply {plan}"), 1)["error"]["code"].clone();
    desk.json(&format!("tune {TREE},lost-links=1 --no-simulate --out other"), 0);
    assert_eq!(code("other"), "refused::stale");
    rig.json("route live --lmc 1 --out other", 0);
    assert_eq!(code("other"), "refused::lids");
    rig.json("route live --out other", 0);
    desk.write("other/lfts.dump", desk.read("other/lfts.dump").replace(" 005 ", " 001 "));
    assert_eq!(code("other"), "refused::unsafe");
    desk.write(
        "other/plan.json",
        desk.read("other/plan.json").replace("\"proved\": true", "\"proved\": false"),
    );
    assert_eq!(code("other"), "refused::unproved");
    let _guard = rig.spawn("pilot live --apply --repair-only");
    rig.await_journal("A pilot starts", 1);
    assert_eq!(code("plan --state elsewhere"), "refused::second-writer");
    assert!(rig.tables() == first);
    desk.json(&format!("tune {TREE},link=NDR --no-simulate --out other"), 0);
    assert!(rig.json("apply other --dry-run", 0)["warnings"].to_string().contains("opensm::ndr"));
}

fn stages() {
    let desk = Desk::new();
    let rig = Rig::new(&desk, "torus:dims=4x4,hosts=1", "routing_engine file,nue\nlfts_file lfts");
    let mut most = 0;
    for engine in ["updn", "nue", "weave", "updn"] {
        rig.json(&format!("route live --engine {engine} --out plan"), 0);
        let mut apply = rig.spawn("apply plan --json");
        apply.0.wait().unwrap();
        let applied = match desk.read("out").contains("refused::drain") {
            true => rig.json("apply plan --drained", 0),
            false => rig.result(apply, 0),
        };
        assert!(rig.has_tables_of("plan"));
        most = most.max(applied["stages"].as_u64().unwrap());
    }
    assert!(most > 1);
    let desk = Desk::new();
    let rig = Rig::new(&desk, "data/cases/11-ring.topo", READY);
    rig.json("tune live --no-simulate --out plan", 0);
    assert_eq!(rig.json("apply plan", 1)["error"]["code"], "refused::drain");
    assert_eq!(rig.json("apply plan --drained", 1)["error"]["code"], "refused::fallback");
    let accepted = rig.json("apply plan --drained --allow-unsafe-fallback", 0);
    assert!(accepted["warnings"].to_string().contains("fallback::unsafe"));
}

fn mismatch() {
    let desk = Desk::new();
    let rig = planned(&desk);
    let first = rig.tables();
    let apply = halfway(&rig, "--timeout 3s");
    desk.write("lfts", desk.read("lfts").replace(" 005 ", " 006 "));
    rig.opensm.signal(Signal::CONT);
    assert_eq!(rig.result(apply, 1)["outcome"], "undone");
    assert!(rig.tables() == first && !desk.path("lfts").exists());
}

fn accidents() {
    let desk = Desk::new();
    let mut rig = planned(&desk);
    let first = rig.tables();
    // The stages do not fit, and then the journal does not.
    desk.write(
        "full",
        format!("trap '' XFSZ; ulimit -f $1; exec {BINARY} apply plan --state state"),
    );
    for blocks in [8, 0] {
        let said = rig.sim.client(&format!("sh full {blocks}")).output().unwrap();
        assert!(
            said.status.code() != Some(0)
                && rig.tables() == first
                && !desk.path("lfts").exists()
                && !desk.path("lfts.stages").exists()
        );
    }
    let apply = halfway(&rig, "");
    rig.restart_opensm();
    rig.result(apply, 0);
    rig.await_sound(32);
    rig.json("release", 0);
    // A writer that is stopped must not keep OpenSM from mending the fabric.
    let mut apply = halfway(&rig, "");
    apply.signal(Signal::STOP);
    rig.opensm.signal(Signal::CONT);
    rig.cable("Unlink", "leaf4", 6);
    rig.await_sound(32);
    rig.await_journal("The writer has stopped", 1);
    rig.json("release", 0);
    assert_eq!(apply.end(Signal::CONT), Some(1));
    rig.swept(|| rig.cable("ReLink", "leaf4", 6));
    let apply = halfway(&rig, "");
    rig.cable("Unlink", "leaf3", 7);
    rig.opensm.signal(Signal::CONT);
    assert_eq!(rig.result(apply, 1)["outcome"], "released");
    rig.await_sound(32);
    rig.cable("Unlink", "node17", 1);
    rig.await_sound(31);
    rig.json("tune live --traffic permutation --no-simulate --out plan", 0);
    rig.json("apply plan", 0);
    rig.cable("ReLink", "node17", 1);
    rig.await_sound(32);
}

/// `HOPWEAVE_KILLS` sets their number. A killed client keeps one of ibsim's ten slots, so a fabric
/// serves for five.
fn kills() {
    let count = std::env::var("HOPWEAVE_KILLS").map_or(5, |count| count.parse().unwrap());
    let mut random = Random::new(1, "kills", 0);
    let mut caught = 0;
    for _ in (0..count).step_by(5) {
        let desk = Desk::new();
        let rig = planned(&desk);
        let start = Instant::now();
        rig.json("apply plan", 0);
        let whole = start.elapsed();
        for number in 0..5 {
            rig.json("release", 0);
            // One in five is certain to fall while the file is there.
            let mut apply = if number == 0 { halfway(&rig, "") } else { rig.spawn("apply plan") };
            std::thread::sleep(Duration::mul_f64(whole, random.unit()));
            apply.end(Signal::KILL);
            rig.opensm.signal(Signal::CONT);
            rig.await_file(false);
            rig.await_sound(32);
            // Routes over this cable would stay, had the file stayed.
            for order in ["Unlink", "ReLink"] {
                rig.cable(order, "leaf5", 5 + number % 4);
                rig.await_sound(32);
            }
        }
        caught += desk.read("state/journal.jsonl").matches("The writer has died").count();
    }
    println!("{caught} of {count} kills fell while the file was in place");
    assert!(caught >= count / 5);
}

fn plugin() {
    let desk = Desk::new();
    let fabric = "torus:dims=5x5,hosts=1";
    let mut cc = command(&desk, "cc");
    cc.args(
        "-O2 -shared -fPIC -Wall -Wextra -Werror -isystem /usr/include/infiniband -o \
         libhopweave.so"
            .split(' '),
    );
    assert!(
        cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/opensm-plugin/hopweave.c"))
            .status()
            .unwrap()
            .success(),
        "it needs libopensm-dev and libibumad-dev"
    );
    let mut rig = Rig::new(&desk, fabric, "routing_engine file,nue\nlfts_file lfts");
    rig.json("route live --engine dor --out plan", 0);
    assert!(
        rig.json("apply plan --drained", 1)["error"]["help"]
            .as_str()
            .unwrap()
            .contains("event_plugin_name hopweave")
    );
    desk.write(
        "sm.conf",
        desk.read("sm.conf")
            + "event_plugin_name hopweave\nrouting_engine hopweave,nue\nqos TRUE\n",
    );
    rig.restart_opensm();
    assert_eq!(rig.json("apply plan", 1)["error"]["code"], "refused::drain");
    rig.json("apply plan --drained", 0);
    // The switches' own SL-to-VL tables, with the SLs that OpenSM gives out, are safe; on one SL
    // they are not.
    rig.json("check live --path-sls plan/path-sls.psl", 0);
    assert_eq!(rig.json("check live", 0)["needs_path_sls"], true);
    rig.json("check live --sl 0", 1);
    let topology = rig.sim.run("ibnetdiscover -p");
    let sls = desk.read("plan/path-sls.psl");
    let source = topology
        .lines()
        .find(|line| line.starts_with("CA"))
        .unwrap()
        .split_whitespace()
        .collect::<Vec<_>>();
    let node = u64::from_str_radix(&source[3][2..], 16).unwrap() - 1;
    let rows = Vec::from_iter(
        sls.lines()
            .filter_map(|line| line.strip_prefix(&format!("{node:#018x} "))?.split_once(' ')),
    );
    assert!(rows.len() >= 24 && rows.iter().any(|row| row.1 != "0"), "{sls}");
    for (dlid, sl) in rows {
        let record =
            output(rig.sim.client(&format!("saquery -p --slid {} --dlid {dlid}", source[1])));
        assert!(
            record
                .lines()
                .any(|line| line.trim().starts_with("sl.") && line.ends_with(&format!("0x{sl}"))),
            "{dlid} {sl}: {record}"
        );
    }
    rig.json("release", 0);
}

fn trial() {
    let desk = Desk::new();
    let rig = planned(&desk);
    let first = rig.tables();
    desk.write(
        "job",
        "echo $HOPWEAVE_TABLES $(dump_fts | cksum) >> seen; [ $HOPWEAVE_TABLES = new ] || [ $1 = \
         pass ]",
    );
    let trial = rig.result(rig.spawn("trial plan --runs 2 --json -- sh job pass"), 0);
    let seen = desk.read("seen");
    let [old, new, third, fourth] = seen.lines().collect::<Vec<_>>()[..] else { panic!("{seen}") };
    assert!(
        old.starts_with("old")
            && new.starts_with("new")
            && old[3..] != new[3..]
            && (third, fourth) == (new, old),
        "{seen}"
    );
    assert!(trial["saving"]["ci95"].is_f64() && rig.tables() == first, "{trial}");
    desk.write("job", "[ $HOPWEAVE_TABLES = old ]");
    rig.result(rig.spawn("trial plan -- sh job"), 2);
    assert!(rig.tables() == first);
}

fn way_back() {
    let desk = Desk::new();
    let rig = planned(&desk);
    let first = rig.tables();
    rig.json("route live --avoid spine3 --out drain", 0);
    rig.json("apply drain", 0);
    // A pilot knows of a drain from the state in which it was made.
    rig.json("pilot live --apply --repair-only --strict --state elsewhere", 1);
    assert!(desk.read("err").contains("no host uses 8 cables"), "{}", desk.read("err"));
    rig.json("pilot live --apply --repair-only --strict --interval 50ms --rounds 1", 0);
    rig.result(rig.spawn("trial plan --runs 2 -- true"), 0);
    assert!(rig.has_tables_of("drain"));
    rig.json("rollback", 0);
    assert!(rig.tables() == first);
}

fn way_out() {
    let desk = Desk::new();
    let mut rig = planned(&desk);
    let options = desk.read("sm.conf");
    rig.json("apply plan", 0);
    desk.write("lfts", desk.read("plan/lfts.dump"));
    desk.write("sm.conf", options.replace("file,ftree", "ftree"));
    rig.json("release", 0);
    assert!(!desk.path("lfts").exists() && !rig.has_tables_of("plan"));

    // As a machine that crashed under a pilot has them.
    rig.opensm.end(Signal::TERM);
    let block = "\n# hopweave pilot: begin\nours\n# hopweave pilot: end\n";
    desk.write("lfts", "");
    desk.write("policy", block);
    desk.write("sm.conf", options.clone() + block);
    let release = format!(
        "release --if-held --lfts-file lfts --opensm-conf sm.conf --state state --opensm-pid {}",
        std::process::id()
    );
    desk.json(&release, 0);
    assert!(!desk.path("lfts").exists() && !desk.path("policy").exists());
    assert_eq!(desk.read("sm.conf"), options);
}

fn pinned() {
    let desk = Desk::new();
    let mut found = Default::default();
    let rig = planned(&desk);
    for (name, arguments) in [
        ("trial", "plan --runs 2 -- true"),
        ("apply", "plan"),
        ("rollback", ""),
        ("pilot", "live --interval 50ms --rounds 1"),
        ("release", ""),
    ] {
        let result = rig.result(rig.spawn(&format!("{name} --json {arguments}")), 0);
        keys(format!("json {name} "), &result, &mut found);
    }
    assert_pinned(&desk, "data/interface-live.txt", &found);
}
