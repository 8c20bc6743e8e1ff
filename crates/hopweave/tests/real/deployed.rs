//! OpenSM as distributions and sites really run it, and what it really falls back on.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::Test;
use crate::ibsim::{Ibsim, command, output, search_path};
use crate::opensm::{LAB, entries};
use crate::proofs::write_members;
use crate::rig::{READY, Rig, Running};
use crate::run::{BINARY, Desk};
use crate::serving::eventually;

pub const TESTS: &[Test] = &[
    ("two_subnets_under_one_opensm_conf_never_share_a_file", LAB, two_subnets),
    ("the_shell_that_launches_opensm_is_not_taken_for_it", LAB, launcher),
    ("the_advice_names_the_files_of_the_opensm_at_hand", LAB, other_build),
    ("the_fallback_is_the_engine_that_opensm_really_runs", LAB, real_engine),
    ("a_fallback_with_a_credit_loop_is_refused", LAB, worn_fallback),
    ("a_change_that_adds_a_loop_with_multicast_is_refused", LAB, multicast_loop),
    ("a_drain_that_leaves_multicast_behind_is_refused", LAB, multicast_drain),
    ("check_live_asks_for_the_sl_of_each_path", LAB, path_records),
    ("a_virtual_port_stays_routed_through_apply_and_rollback", LAB, virtual_port),
    ("options_are_read_as_opensm_reads_them", &["opensm"], options),
    ("sl_apply_installs_lanes_where_opensm_reads_them", LAB, lanes),
    ("every_renamed_file_has_its_folder_synced", &["ibsim", "opensm", "strace"], syncs),
];

const TREE: &str = "fat-tree:radix=8,levels=2";

fn await_log(desk: &Desk, log: &str, words: &str, count: usize) {
    eventually(|| {
        let text = std::fs::read_to_string(desk.path(log)).unwrap_or_default();
        (text.matches(words).count() >= count).then_some(()).ok_or(text)
    });
}

fn two_subnets() {
    let desk = Desk::new();
    for (name, fabric) in [("a", TREE), ("b", "fat-tree:radix=4")] {
        desk.json(&format!("export {fabric} --format ibsim --out {name}.net"), 0);
    }
    // The second subnet gets GUIDs and names of its own.
    let guid = desk.json("export a.net --format json", 0)["nodes"][0]["guid"].as_str().unwrap()
        [3..7]
        .to_owned();
    let other = desk.read("b.net").replace(&guid, "2bbb").replace("node", "other");
    desk.write("both.net", desk.read("a.net") + "\n" + &other);
    desk.write("sm.conf", format!("force_log_flush TRUE\ndump_files_dir .\n{READY}\n"));
    let sim = Ibsim::start(&desk, "both.net");
    let on = |host: &str, line: &str| {
        let mut client = sim.bare_client(line);
        client
            .env("SIM_HOST", format!("{host} mlx5_0"))
            .env("HOPWEAVE_STATE", "state")
            .env("HOPWEAVE_JOBS", "none");
        client
    };
    let start = |host: &str, flags: &str| {
        desk.write(&format!("{host}.log"), "");
        let line = format!("opensm -F sm.conf -f {host}.log {flags}");
        let opensm = Running(on(host, &line).stdout(Stdio::null()).spawn().unwrap());
        await_log(&desk, &format!("{host}.log"), "SUBNET UP", 1);
        opensm
    };
    let ours = |host: &str, line: &str| -> serde_json::Value {
        serde_json::from_str(&output(on(host, &format!("{BINARY} {line} --json"))))
            .unwrap_or_default()
    };
    let _first = start("node01", "");
    let mut second = start("other1", "");
    let tables_of_second = || entries(&output(on("other1", "dump_fts")));
    let before = tables_of_second();
    ours("node01", "tune live --traffic permutation --no-simulate --out plan");
    let wrong = format!("apply plan --opensm-pid {}", second.0.id());
    assert_eq!(ours("node01", "apply plan")["error"]["code"], "refused::shared-file");
    assert_eq!(ours("node01", &wrong)["error"]["code"], "refused::foreign");
    assert!(!desk.path("lfts").exists() && tables_of_second() == before);

    second.end(Signal::TERM);
    second = start("other1", "-U own");
    assert_eq!(ours("node01", "apply plan")["outcome"], "installed");
    assert_eq!(ours("other1", "check live")["verdict"], "safe");

    // A guard keeps no file in place, so one that starts on the same name has its own routes.
    second.end(Signal::TERM);
    let line = format!("{BINARY} pilot live --apply --repair-only --interval 100ms");
    let _guard =
        Running(on("node01", &line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    await_log(&desk, "state/journal.jsonl", "A pilot starts", 1);
    let _second = start("other1", "");
    assert_eq!(ours("other1", "check live")["verdict"], "safe");
}

/// As Red Hat and SUSE start it: from a shell that stays, starts it again, and dies of SIGHUP.
fn launcher() {
    let desk = Desk::new();
    let mut rig = Rig::new(&desk, TREE, READY);
    rig.opensm.end(Signal::TERM);
    let script = "#!/bin/sh\ntrap 'kill $child; wait; exit' TERM\nwhile true; do\nibsim-run \
                  opensm \"$@\" & child=$!; echo $child > pid; wait $child\ndone\n";
    desk.write("opensm-launch", script);
    std::fs::set_permissions(desk.path("opensm-launch"), PermissionsExt::from_mode(0o755)).unwrap();
    desk.write("sm.log", "");
    let mut launch = rig.sim.bare_client("env -u LD_PRELOAD ./opensm-launch -F sm.conf -f sm.log");
    let mut shell = Running(launch.stdout(Stdio::null()).spawn().unwrap());
    await_log(&desk, "sm.log", "SUBNET UP", 1);

    rig.json("tune live --traffic permutation --no-simulate --out plan", 0);
    rig.json(&format!("apply plan --opensm-pid {}", shell.0.id()), 0);
    desk.write("lfts", desk.read("plan/lfts.dump"));
    assert_eq!(rig.json("release --if-held", 0)["outcome"], "released");
    assert!(!desk.path("lfts").exists());

    let mut guard = rig.spawn("pilot live --apply --repair-only --interval 100ms");
    rig.await_journal("A pilot starts", 1);
    let sweeps = desk.read("sm.log").matches("SUBNET UP").count();
    kill_process(Pid::from_raw(desk.read("pid").trim().parse().unwrap()).unwrap(), Signal::TERM)
        .unwrap();
    await_log(&desk, "sm.log", "SUBNET UP", sweeps + 1);
    rig.cable("Unlink", "leaf2", 6);
    rig.await_sound(32);
    guard.end(Signal::TERM);
    assert!(shell.0.try_wait().unwrap().is_none());
    shell.end(Signal::TERM);
}

/// The real program, with the strings of another distribution's build.
fn other_build() {
    let desk = Desk::new();
    let mut rig = Rig::new(&desk, TREE, "");
    rig.json("tune live --traffic permutation --no-simulate --out plan", 0);
    let real = std::env::split_paths(&search_path())
        .map(|folder| folder.join("opensm"))
        .find(|file| file.is_file());
    let mut program = std::fs::read(real.unwrap()).unwrap();
    for (old, new, advice) in [
        (
            "/etc/opensm/opensm.conf",
            "/etc/rdma/opensm.conf\0\0",
            "lfts_file /etc/rdma/hopweave-lfts.dump\" in /etc/rdma/opensm.conf",
        ),
        ("OpenSM is running", "ar_updn is in it!", "file,ar_updn"),
    ] {
        while let Some(at) = program.windows(old.len()).position(|window| window == old.as_bytes())
        {
            program[at..][..new.len()].copy_from_slice(new.as_bytes());
        }
        rig.opensm.end(Signal::TERM);
        // A copy made by another process cannot be open for writing in a child of ours.
        desk.write("patched", &program);
        assert!(command(&desk, "install").args(["patched", "opensm"]).status().unwrap().success());
        desk.write("sm.log", "");
        rig.opensm = Running(
            rig.sim
                .bare_client("./opensm -d2 -f sm.log --dump_files_dir .")
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        );
        await_log(&desk, "sm.log", "SUBNET UP", 1);
        let help = rig.json("apply plan", 1)["error"]["help"].to_string().replace('\\', "");
        assert!(
            help.contains(advice) && help.contains("restart opensmd") == advice.contains("ar_"),
            "{help}"
        );
    }
}

fn last_engine(desk: &Desk) -> String {
    let log = desk.read("sm.log");
    log.rsplit_once(" tables configured").unwrap().0.rsplit(' ').next().unwrap().to_owned()
}

fn real_engine() {
    for (fabric, options) in [
        (TREE, ""),
        (TREE, "lmc 1"),
        ("fat-tree:radix=8,lost-links=1", ""),
        ("fat-tree:radix=8,lost-switches=1", ""),
        ("fat-tree:radix=8,trunk=2,pods=4", ""),
        ("fat-tree:radix=8,taper=3", ""),
        ("fat-tree:radix=4,levels=3", ""),
        ("fat-tree:radix=6,levels=3,lost-switches=1", ""),
        ("fat-tree:radix=6,levels=3,lost-links=2", "routing_engine file,ftree,nue"),
        ("switch:ports=8", ""),
        ("mesh:dims=4", ""),
    ] {
        let desk = Desk::new();
        let rig = Rig::new(&desk, fabric, &format!("{READY}\n{options}"));
        rig.json("route live --out plan", 0);
        let preview = rig.json("apply plan --dry-run --drained --allow-unsafe-fallback", 0);
        assert_eq!(preview["fallback"]["engine"], last_engine(&desk), "{fabric}");
    }
}

fn worn_fallback() {
    let desk = Desk::new();
    let worn = (1..).map(|seed| format!("fat-tree:radix=6,levels=3,lost-links=20,seed={seed}"));
    let fabric =
        worn.take(50).find(|fabric| desk.run(&format!("route {fabric} --engine minhop")).code == 1);
    let mut rig = Rig::new(&desk, &fabric.unwrap(), &format!("{READY}\nlog_flags 0x43"));
    assert!(last_engine(&desk) == "minhop" && rig.sim.ibdmchk("").contains("-E- credit loops"));
    rig.json("route live --out plan", 0);
    let refusal = |arguments: &str| {
        let error = rig.json(arguments, 1)["error"].clone();
        assert!(
            error["code"] == "refused::fallback"
                && error["message"].to_string().contains("minhop in place of ftree"),
            "{error}"
        );
    };
    refusal("apply plan --drained");
    rig.json("apply plan --drained --allow-unsafe-fallback", 0);
    // The switches hold our safe tables now, and nothing is kept in this state.
    rig.json("route live --engine updn --out plan", 0);
    refusal("apply plan --drained --state elsewhere --dry-run");
    refusal("pilot live --apply --rounds 1 --state elsewhere");

    // The advice counts only once OpenSM runs on it.
    desk.write("sm.conf", desk.read("sm.conf") + "routing_engine file,ftree,nue\n");
    assert_eq!(
        rig.json("apply plan --drained --state elsewhere", 1)["error"]["code"],
        "refused::fallback"
    );
    rig.restart_opensm();
    let applied = rig.json("apply plan --drained", 0);
    assert!(applied["fallback"]["engine"] == "nue" && applied["fallback"]["verdict"] == "safe");
}

/// Every host is in one group, and OpenSM leaves its dumps for ibdmchk.
fn with_multicast<'a>(desk: &'a Desk, fabric: &str, engine: &str) -> Rig<'a> {
    write_members(desk, fabric);
    let root = desk.json(&format!("export {fabric} --format json"), 0)["nodes"][0]["guid"].clone();
    desk.write("roots", format!("{}\n", root.as_str().unwrap()));
    let roots = if engine == "updn" { "root_guid_file roots" } else { "" };
    Rig::new(
        desk,
        fabric,
        &format!(
            "routing_engine file,{engine}\nlfts_file lfts\nsa_db_file sa.db\nlog_flags \
             0x43\n{roots}"
        ),
    )
}

fn multicast_loop() {
    let mut refused = 0;
    for fabric in
        ["dragonfly:p=1,a=4,h=1", "random:switches=16,degree=3", "torus:dims=4x4", "mesh:dims=6"]
    {
        let desk = Desk::new();
        let rig = with_multicast(&desk, fabric, "updn");
        let has_loop = || rig.sim.ibdmchk("-M").contains("-E- credit loops");
        let had_loop = has_loop();
        let checked = rig.json("check live", 0);
        assert!(
            checked["multicast"]["groups"] == 1 && checked["multicast"]["credit_loop"] == had_loop,
            "{fabric}"
        );
        rig.json("route live --out plan", 0);
        let first = rig.tables();
        let mut apply = rig.spawn("apply plan --drained --json");
        apply.0.wait().unwrap();
        let is_refused = desk.read("out").contains("refused::multicast");
        assert!(
            if is_refused { rig.tables() == first } else { rig.has_tables_of("plan") },
            "{}",
            desk.read("err")
        );
        // What OpenSM makes of the same tables when they are loaded by hand.
        let sweeps = desk.read("sm.log").matches("SUBNET UP").count();
        desk.write("lfts", desk.read("plan/lfts.dump"));
        rig.opensm.signal(Signal::HUP);
        await_log(&desk, "sm.log", "SUBNET UP", sweeps + 1);
        assert_eq!(is_refused, has_loop() && !had_loop, "{fabric}");
        refused += usize::from(is_refused);
    }
    assert!((1..4).contains(&refused));
}

fn multicast_drain() {
    let desk = Desk::new();
    let rig = with_multicast(&desk, TREE, "ftree");
    let mut carrying = Vec::new();
    for spine in ["spine1", "spine2", "spine3", "spine4"] {
        let routed = rig.json(&format!("route live --tables live --avoid {spine} --out plan"), 0);
        let is_left = routed["warnings"].to_string().contains("multicast group");
        if is_left {
            assert_eq!(rig.json("apply plan", 1)["error"]["code"], "refused::multicast-left");
            carrying.push(spine);
        }
        rig.json(if is_left { "apply plan --leave-multicast" } else { "apply plan" }, 0);
        let dump = rig.sim.run("dump_fts -M");
        let table = dump.split("Multicast mlids").find(|table| table.contains(spine)).unwrap();
        assert_eq!(table.contains("\n0xc000"), is_left, "{table}");
    }
    assert_eq!(carrying.len(), 1);
}

fn path_records() {
    for (engine, code) in [("lash", 0), ("dfsssp", 0), ("minhop", 1)] {
        let desk = Desk::new();
        let rig = Rig::new(&desk, "torus:dims=5x5", &format!("routing_engine {engine}\nqos TRUE"));
        assert_eq!(rig.json("check live", code)["needs_path_sls"], code == 0);
        rig.json("check live --sl 0", 1);
        if code == 0 {
            assert_ne!(rig.json("tune live --no-simulate --out plan", 0)["outcome"], "repaired");
            rig.opensm.signal(Signal::STOP);
            assert_eq!(
                rig.json("check live --mad-timeout 20ms --mad-retries 0", 3)["verdict"],
                "unknown"
            );
        }
    }
}

/// Upstream OpenSM has no virtual ports, but routes any LID that its file lists: here that of a
/// host which has left.
fn virtual_port() {
    let desk = Desk::new();
    let rig = Rig::new(&desk, TREE, READY);
    let lid_of = |host: &str| -> u16 {
        let topology = rig.sim.run("ibnetdiscover");
        topology
            .split_once(&format!("\"{host} mlx5_0\" lid "))
            .unwrap()
            .1
            .split(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };
    let [alias, own] = ["node09", "node20"].map(lid_of);
    rig.cable("Unlink", "node09", 1);
    rig.await_sound(31);
    let routes_to = |lid: u16| -> Vec<u8> {
        rig.tables().iter().filter(|((_, to), _)| *to == lid).map(|(_, &port)| port).collect()
    };
    rig.json("route live --engine ftree --out first", 0);
    let with_alias =
        desk.read("first/lfts.dump").split_inclusive('\n').fold(String::new(), |text, row| {
            let is_own = row.starts_with(&format!("{own:#06x} "));
            text + row
                + &if is_own { format!("{alias:#06x} {}\n", &row[7..10]) } else { String::new() }
        });
    desk.write("lfts", with_alias);
    rig.opensm.signal(Signal::HUP);
    eventually(|| (routes_to(alias).len() == 12).then_some(()).ok_or("not loaded".into()));
    std::fs::remove_file(desk.path("lfts")).unwrap();
    let first = rig.tables();

    // This plan knows nothing of the LID.
    rig.json("route live --avoid spine1 --avoid spine4 --out plan", 0);
    rig.json("apply plan", 0);
    assert!(routes_to(alias) == routes_to(own) && rig.tables() != first);
    rig.json("rollback", 0);
    assert!(rig.tables() == first);
}

/// OpenSM writes back what it has understood.
fn options() {
    let desk = Desk::new();
    let long = format!("log_prefix {}qos TRUE\n", "x".repeat(1011));
    for text in [
        "qos TRUE",
        "qos true\n",
        "QOS TRUE\n",
        "\u{feff}qos TRUE\n",
        "\u{feff}# a comment\nqos TRUE\n",
        " \tqos\t TRUE \r\n",
        "qos 'TRUE'\n",
        "qos \"TRUE'\n",
        "qos TRUE# on\n",
        "qos TRUE yes\n",
        "qos TRUE\nqos\n",
        "lmc 1\rqos TRUE\r",
        "qos=TRUE\n",
        &long,
        "qos TRUE\nmax_op_vls 2\nmax_op_vls 3x\nqos_sl2vl 0,7\n",
        "qos TRUE\nmax_op_vls 0x3\nqos_sl2vl 0,7\n",
        "qos TRUE\nmax_op_vls 010\nqos_sl2vl 0,7\n",
        "qos TRUE\nmax_op_vls 258\nqos_sl2vl 0,7\n",
    ] {
        desk.write("in", text);
        output({
            let mut opensm = command(&desk, "opensm");
            opensm.args(["-F", "in", "-c", "out"]);
            opensm
        });
        desk.write("env", "UCX_IB_SL=1\n");
        let [ours, theirs] = ["in", "out"]
            .map(|file| desk.json(&format!("sl check --opensm-conf {file} --env env"), 0));
        assert_eq!(ours["qos"], desk.read("out").contains("\nqos TRUE\n"), "{text:?}");
        assert_eq!(ours["uses"][0]["vls"], theirs["uses"][0]["vls"], "{text:?}");
    }
}

fn lanes() {
    let desk = Desk::new();
    let mut rig = Rig::new(&desk, "tree:k=4,n=2", "max_op_vls 3");
    let own_options = desk.read("sm.conf");
    let own_policy = "qos-ulps\n  default : 0\nend-qos-ulps\n";
    desk.write("policy", own_policy);
    desk.json("sl plan tree:k=4,n=2 --sl-policy dbbm --out wide", 0);
    assert_eq!(rig.json("sl apply wide", 1)["error"]["code"], "refused::lanes");
    for plan in ["--sl-policy dbbm", "--classes data/classes-v1.toml"] {
        rig.json(&format!("sl plan live {plan} --out qos"), 0);
        assert_eq!(rig.json("sl apply qos", 0)["outcome"], "installed");
    }
    let sl2vl = rig.sim.run("smpquery -D sl2vl 0,1 5").replace(' ', "");
    assert!(sl2vl.contains("in1,out5:|0|1|0|0|0|2|0|0|"), "{sl2vl}");
    rig.json("sl apply --undo", 0);
    assert_eq!(
        (desk.read("sm.conf"), desk.read("policy")),
        (own_options.clone(), own_policy.to_owned())
    );

    // Debian ships no options, and a reload never reads a file that was absent at the start.
    std::fs::remove_file(desk.path("sm.conf")).unwrap();
    rig.restart_opensm();
    assert_eq!(rig.json("sl apply qos", 1)["error"]["code"], "refused::opensm");
}

fn syncs() {
    let desk = Desk::new();
    let rig = Rig::new(&desk, TREE, READY);
    for arguments in
        ["tune live --traffic permutation --no-simulate --out plan", "apply plan --state state"]
    {
        rig.sim.run(&format!(
            "env -u LD_PRELOAD strace -y -o trace -e trace=fsync,/^rename ibsim-run {BINARY} \
             {arguments}"
        ));
        let trace = desk.read("trace");
        let renames: Vec<_> = trace.match_indices("rename").collect();
        assert!(renames.len() > 3, "{trace}");
        for (at, _) in renames {
            let target = trace[at..].lines().next().unwrap().rsplit('"').nth(1).unwrap();
            let folder: std::path::PathBuf =
                desk.path(target).parent().unwrap().components().collect();
            assert!(trace[at..].contains(&format!("{}>)", folder.display())), "{target}: {trace}");
        }
    }
}
