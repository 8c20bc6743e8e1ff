//! Service levels and congestion control in real OpenSM, and the C interface under a real compiler.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::Test;
use crate::ibsim::{Ibsim, command, output};
use crate::opensm::{LAB, bring_up, options_of};
use crate::run::Desk;

pub const TESTS: &[Test] = &[
    ("opensm_loads_planned_lanes_and_answers_path_queries_by_them", LAB, lanes),
    ("sl_check_refuses_the_policies_that_opensm_drops", LAB, syntax),
    ("opensm_gives_the_options_of_congestion_control_back_unchanged", &["opensm"], congestion),
    ("ibtracert_shows_different_routes_to_the_lids_of_one_host", LAB, routes),
    ("c_programs_get_sls_that_free_the_victim", &["cc"], c_interface),
];

/// The base LID of a host, from `ibnetdiscover`'s own words.
fn lid(desk: &Desk, host: &str) -> u32 {
    let text = desk.read("live.topo");
    text.split_once(&format!("\"{host} mlx5_0\" lid "))
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

fn options(desk: &Desk) -> String {
    desk.read("qos/opensm.conf").replace("/etc/opensm/", "qos/")
}

/// The SL of the path record for each query, from an OpenSM that keeps running.
fn path_sls(desk: &Desk, sim: &Ibsim, queries: &[(&str, &str, &str)]) -> Vec<u8> {
    desk.write("sm.conf", format!("log_flags 0x03\nforce_log_flush TRUE\n{}", options(desk)));
    let mut opensm =
        sim.client("opensm -F sm.conf -e -f running.log").stdout(Stdio::null()).spawn().unwrap();
    while !(desk.path("running.log").exists() && desk.read("running.log").contains("SUBNET UP")) {
        assert!(opensm.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let ask = |(from, to, more): &(&str, &str, &str)| {
        sim.run(&format!("saquery -p --slid {} --dlid {} {more}", lid(desk, from), lid(desk, to)))
    };
    let records: Vec<_> = queries.iter().map(ask).collect();
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&opensm),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    opensm.wait().unwrap();
    let sl = |record: &String| {
        u8::from_str_radix(
            record
                .lines()
                .find(|line| line.trim().starts_with("sl."))
                .expect(record)
                .rsplit("0x")
                .next()
                .unwrap(),
            16,
        )
        .unwrap()
    };
    records.iter().map(sl).collect()
}

fn lanes() {
    let desk = Desk::new();
    desk.json("sl plan tree:k=4,n=2 --classes data/classes-v1.toml --out qos", 0);
    let sim = bring_up(&desk, "tree:k=4,n=2", &options(&desk));
    let squeezed = |line: &str| sim.run(line).replace(' ', "");
    let sl2vl = squeezed("smpquery -D sl2vl 0,1 5");
    let vlarb = squeezed("smpquery -D vlarb 0,1 5");
    assert!(sl2vl.contains("in1,out5:|0|1|0|0|0|2|0|0|"), "{sl2vl}");
    assert!(
        vlarb.contains("VL:|0x0|0x1|")
            && vlarb.contains("WEIGHT:|0xC3|0x41|0x0|")
            && vlarb.contains("VL:|0x2|"),
        "{vlarb}"
    );
    let queries = [
        ("node01", "node09", ""),
        ("node01", "node15", ""),
        ("node16", "node02", ""),
        ("node01", "node09", "--service_id 0x1234"),
    ];
    assert_eq!(path_sls(&desk, &sim, &queries), [0, 1, 1, 5]);

    std::fs::remove_file(desk.path("running.log")).unwrap();
    desk.json("sl plan live.topo --sl-policy flow2sl --vls 4 --out qos", 0);
    let queries = [
        ("node01", "node14", ""),
        ("node01", "node07", ""),
        ("node06", "node03", ""),
        ("node10", "node11", ""),
    ];
    assert_eq!(path_sls(&desk, &sim, &queries), [3, 1, 3, 0]);
}

fn syntax() {
    let desk = Desk::new();
    desk.json("sl plan tree:k=4,n=2 --classes data/classes-v1.toml --out qos", 0);
    let sim = bring_up(&desk, "tree:k=4,n=2", "");
    let sound = desk.read("qos/qos-policy.conf");
    let mut policies = Vec::from(
        [
            ("", ""),
            ("sl: 1", "sl : 0x1 # storage"),
            ("ipoib :", "IPoIB, pkey 0x7fff :"),
            ("name: DEFAULT", "name: default"),
            ("name: DEFAULT", "name: usual"),
            ("sl: 1", "SL: 1"),
            ("sl: 1", "sl = 1"),
            ("sl: 1", "sl: 1\nsl: 2"),
            ("source: hosts0", "source: hosts9"),
            ("level-name: level1", "level-name: level9"),
            ("0x1234", "0x1234-0x1240, 7"),
            ("0x1234", "lustre"),
            ("ipoib :", "mpi :"),
            ("\n", "\r\n"),
            ("end-qos-ulps\n", "end-qos-ulps # done"),
        ]
        .map(|(old, new)| sound.replacen(old, new, 1)),
    );
    let lines: Vec<_> = sound.split_inclusive('\n').collect();
    policies.extend(
        (0..lines.len())
            .step_by(3)
            .map(|gone| [&lines[..gone], &lines[gone + 1..]].concat().concat()),
    );
    policies.push("qos-ulps\ndefault : 3\nsdp, port-num 10-20 : 1\nend-qos-ulps\n".into());
    let mut verdicts = BTreeSet::new();
    for policy in policies {
        desk.write("qos/qos-policy.conf", &policy);
        let is_dropped = sim.sweep(&options(&desk)).contains("Failed parsing QoS policy file")
            || desk.read("opensm.log").contains("ERR AC04");
        let ours = desk.run("sl check --opensm-conf qos/opensm.conf --env /dev/null");
        assert_eq!(ours.code, i32::from(is_dropped), "{policy}{}", ours.err);
        verdicts.insert(is_dropped);
    }
    assert_eq!(verdicts.len(), 2);
}

fn congestion() {
    let desk = Desk::new();
    desk.json(
        "tune-cc switch:ports=4 --traffic incast --cc-victim-mask hosts --cc-cct quadratic:1000 \
         --warmup 20us --duration 50us --out cc",
        0,
    );
    let mut opensm = command(&desk, "opensm");
    opensm.args("-F cc/opensm.conf -c back.conf".split(' '));
    let said = output(opensm);
    let back = desk.read("back.conf");
    let ours = desk.read("cc/opensm.conf");
    let options: Vec<_> = ours.lines().filter(|line| line.starts_with('c')).collect();
    assert_eq!(options.len(), 8 + 3 * 16 + 1);
    for option in options {
        assert!(back.lines().any(|line| line == option), "{option}\n{said}");
    }
    let digest = |conf| {
        desk.json(
            &format!("sim switch:ports=4 --traffic incast --duration 300us --opensm-conf {conf}"),
            0,
        )["digest"]
            .clone()
    };
    assert_eq!(digest("back.conf"), digest("cc/opensm.conf"));
}

fn routes() {
    let desk = Desk::new();
    let sim = bring_up(&desk, "tree:k=4,n=3", "");
    desk.json("route live.topo --engine ftree --lmc 2 --out plan", 0);
    assert!(sim.sweep(&options_of(&desk)).contains("file tables configured on all switches"));
    desk.write("live.topo", sim.run("ibnetdiscover"));
    let switches = |offset| {
        let trace = sim.run(&format!(
            "ibtracert {} {}",
            lid(&desk, "node01"),
            lid(&desk, "node64") + offset
        ));
        Vec::from_iter(
            trace
                .lines()
                .filter(|line| line.contains("-> switch"))
                .map(|line| line.rsplit('"').nth(1).unwrap().to_owned()),
        )
    };
    let routes = [0, 1, 2, 3].map(switches);
    // Only the first and the last of five switches are common to all.
    assert_eq!(BTreeSet::from_iter(routes.iter().flatten()).len(), 2 + 4 * 3, "{routes:?}");
}

fn c_interface() {
    let desk = Desk::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../c");
    // Cargo leaves the shared library beside this test.
    let libraries = std::env::current_exe().unwrap().parent().unwrap().display().to_string();
    let mut cc = command(&desk, "cc");
    cc.args([
        "-Wall",
        "-Werror",
        "-o",
        "flow",
        &format!("{source}/examples/flow.c"),
        &format!("-I{source}/include"),
    ]);
    assert!(
        cc.args([
            format!("-L{libraries}"),
            format!("-Wl,-rpath,{libraries}"),
            "-lhopweave_sl".into()
        ])
        .status()
        .unwrap()
        .success()
    );
    desk.json("route mesh:dims=2,hosts=6 --out plan", 0);
    let start = |ends: [&str; 2]| {
        Command::new(desk.path("flow"))
            .arg(desk.path("plan"))
            .args(ends)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let mut flows = [
        ["node01", "node07"],
        ["node02", "node07"],
        ["node06", "node12"],
        ["node08", "node07"],
        ["node09", "node07"],
    ]
    .map(start);
    let mut csv = "source,destination,sl\n".to_owned();
    flows.iter_mut().for_each(|flow| {
        _ = BufReader::new(flow.stdout.take().unwrap()).read_line(&mut csv).unwrap()
    });
    assert!(flows.iter_mut().all(|flow| flow.wait().unwrap().success()));
    desk.write("flows.csv", csv);
    let victim =
        desk.json("sim --plan plan --traffic flows.csv", 0)["flows"][2]["rate"].as_f64().unwrap();
    assert!((victim - 2.0 / 3.0).abs() < 0.01, "{victim}");
    let failed = start(["node01", "nobody"]).wait_with_output().unwrap();
    assert!(
        failed.status.code() == Some(1)
            && String::from_utf8_lossy(&failed.stderr).contains("\"nobody\" names 0 ports")
    );
}
