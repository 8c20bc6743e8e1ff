//! What it costs to choose an SL on 5,832 hosts.
//!
//! `cargo bench --bench lanes`

#[path = "../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;

use std::collections::VecDeque;
use std::process::{Command, Stdio};
use std::time::Instant;

use hopweave::{Lanes, policy_named};
use hopweave_model::Random;
use run::{BINARY, Desk};

const FLOWS: u32 = 200_000;

/// The median of 21 runs, in ms.
fn start_up(desk: &Desk, program: &str, arguments: &str) -> f64 {
    let mut times = [(); 21].map(|()| {
        let start = Instant::now();
        let output = Command::new(program)
            .args(arguments.split_whitespace())
            .current_dir(desk.path(""))
            .output()
            .unwrap();
        assert!(output.status.success() && output.stderr.is_empty());
        start.elapsed()
    });
    times.sort();
    times[10].as_secs_f64() * 1e3
}

fn main() {
    let desk = Desk::new();
    let policy = policy_named("least-conflict").unwrap();
    desk.json("route fat-tree:radix=36,levels=3,pods=18 --engine ftree --out plan", 0);
    let own = || Lanes::new(Some(&desk.path("plan")), &[0, 1, 2, 3]).unwrap();
    for (name, mut lanes) in [
        ("within one process", own()),
        ("through the shared log", own().shared(&desk.path("flows")).unwrap()),
    ] {
        let ports: Vec<_> =
            (1..=5832).map(|host| lanes.port(&format!("node{host:04}")).unwrap()).collect();
        let mut random = Random::new(1, "flows", 0);
        let mut open = VecDeque::new();
        let start = Instant::now();
        for _ in 0..FLOWS {
            open.push_back(
                lanes
                    .open(policy, ports[random.below(5832)], ports[random.below(5832)])
                    .unwrap()
                    .id,
            );
            if open.len() > 10_000 {
                lanes.close(open.pop_front().unwrap()).unwrap();
            }
        }
        println!(
            "{:6.2} us to open and to close a flow among 10,000 others, {name}",
            (start.elapsed() / FLOWS).as_secs_f64() * 1e6
        );
    }
    let others: Vec<_> = (0..100)
        .map(|job| {
            let hosts = format!("node[{:04}-{:04}]", 58 * job + 1, 58 * job + 58);
            Command::new(BINARY)
                .args(["sl", "run", "--plan", "plan", "--hosts", &hosts, "cat"])
                .current_dir(desk.path(""))
                .stdin(Stdio::piped())
                .spawn()
                .unwrap()
        })
        .collect();
    while desk.json("sl list --plan plan", 0)["leases"].as_array().unwrap().len() < others.len() {}
    let bare = start_up(&desk, "true", "");
    for hosts in ["node[0001-0064]", "node[0001-5832]"] {
        let wrapped = start_up(&desk, BINARY, &format!("sl run --plan plan --hosts {hosts} true"));
        println!(
            "{:6.1} ms more than the bare command, for a job on {hosts} beside 100 others",
            wrapped - bare
        );
    }
    others.into_iter().for_each(|mut job| _ = job.wait().unwrap());
}
