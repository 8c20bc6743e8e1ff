//! The packet engine's speed beside CAMINOS, back to back on one thread, and at two sizes.
//!
//! `cargo bench --bench caminos`, with CAMINOS 0.6.3 on the `PATH`.

#[path = "../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;

use std::process::Command;
use std::time::Instant;

use run::{BINARY, Desk};

/// An 8-ary 3-tree of FIFO switches at load 0.4. A flit is 64 B, and a cycle 1 ns.
const TREE: &str = "tree:k=8,n=3 --engine ftree --adaptive random --load 0.4 --switch fifo \
                    --header 0B --buffer 4096B --rate 512Gb/s --link-delay 1ns --switch-delay 2ns";

fn caminos_config(flits: usize, cycles: usize) -> String {
    format!(
        "Configuration {{ random_seed: 1, warmup: {cycles}, measured: {cycles}, \
         maximum_packet_size: {flits},
        topology: XGFT {{ height: 2, down: [8,8], up: [8,8], servers_per_leaf: 8 }}, routing: \
         UpDown,
        traffic: HomogeneousTraffic {{ pattern: Uniform, servers: 512, load: 0.4, message_size: \
         {flits} }},
        router: Basic {{ virtual_channels: 1, virtual_channel_policies: [EnforceFlowControl, \
         Random], delay: 0,
            buffer_size: 64, bubble: false, flit_size: {flits}, intransit_priority: false,
            allow_request_busy_port: false, output_buffer_size: 0, output_prioritize_lowest_label: \
         false }},
        link_classes: [LinkClass {{ delay: 3 }}, LinkClass {{ delay: 3 }}, LinkClass {{ delay: 2 \
         }}] }}"
    )
}

/// Of a whole process: its CPU seconds, its seconds by the clock, its peak MiB, and what it
/// printed.
fn timed(desk: &Desk, program: &str, arguments: &str) -> (f64, f64, f64, String) {
    // The shell's own timer has milliseconds, and GNU time's has only hundredths.
    let script =
        "TIMEFORMAT='%3U %3S'; { time command time -o memory -f %M \"$@\" >out 2>err; } 2>cpu";
    let mut command = Command::new("bash");
    let start = Instant::now();
    command
        .args(["-c", script, "bash", program])
        .args(arguments.split_whitespace())
        .current_dir(desk.path(""));
    assert!(command.status().unwrap().success(), "{program}: {}", desk.read("err"));
    let sum = |name| {
        desk.read(name).split_whitespace().map(|number| number.parse::<f64>().unwrap()).sum::<f64>()
    };
    (sum("cpu"), start.elapsed().as_secs_f64(), sum("memory") / 1024.0, desk.read("out"))
}

fn count(json: &str, key: &str) -> f64 {
    serde_json::from_str::<serde_json::Value>(json).unwrap()[key].as_f64().unwrap()
}

fn main() {
    let desk = Desk::new();
    let has_peer = std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .any(|folder| folder.join("caminos").exists());
    if !has_peer {
        println!("SKIPPED: the comparison with CAMINOS, which is not on the PATH");
    }
    for (flits, cycles) in [(16, 1500), (16, 15_000), (1, 500)].into_iter().filter(|_| has_peer) {
        desk.write("w.cfg", caminos_config(flits, cycles));
        let sim = format!(
            "sim {TREE} --mtu {}B --warmup {cycles}ns --duration {cycles}ns --threads 1 --json",
            64 * flits
        );
        let pair = |_| (timed(&desk, "caminos", "w.cfg").0, timed(&desk, BINARY, &sim));
        let runs: Vec<_> = (0..3).map(pair).collect();
        let [theirs, ours] = [
            runs.iter().map(|run| run.0).fold(f64::MAX, f64::min),
            runs.iter().map(|run| run.1.0).fold(f64::MAX, f64::min),
        ];
        // Both carry all that is offered, so they deliver the same number.
        let rate = |seconds: f64| count(&runs[0].1.3, "packets") / seconds / 1e3;
        println!(
            "{flits:2} flits, {:5} cycles: CAMINOS {:5.1}, hopweave {:6.1} thousand packets a CPU \
             second: {:.1} times",
            2 * cycles,
            rate(theirs),
            rate(ours),
            theirs / ours
        );
    }
    let cost = |flags| {
        let sim = format!(
            "sim tree:k=8,n=3 --engine ftree --lmc 2 --traffic permutation --load 0.6 --warmup 0 \
             --duration 1ms --threads 1 --json {flags}"
        );
        (0..3)
            .map(|_| timed(&desk, BINARY, &sim))
            .map(|run| 1e9 * run.0 / count(&run.3, "packets"))
            .fold(f64::MAX, f64::min)
    };
    let [plain, paced, spread] = ["", "--congestion-control on", "--paths drb"].map(cost);
    println!(
        "{plain:.0} ns a data packet; {:.2} times that with congestion control, and {:.2} times \
         with DRB",
        paced / plain,
        spread / plain
    );
    for fabric in [
        "tree:k=8,n=3 --engine ftree --load 0.4",
        "tree:k=8,n=3 --engine ftree --load 1",
        "random:switches=64,degree=4,hosts=4 --engine updn --load 0.06",
    ] {
        let [fixed, full] = ["none", "full"].map(|level| {
            let sim = format!(
                "sim {fabric} --adaptive {level} --warmup 0 --duration {} --threads 1 --json",
                if fabric.starts_with("tree") { "2ms" } else { "30ms" }
            );
            (0..3)
                .map(|_| timed(&desk, BINARY, &sim))
                .map(|run| 1e9 * run.0 / count(&run.3, "link_crossings"))
                .fold(f64::MAX, f64::min)
        });
        println!(
            "{fixed:.0} ns a link crossing, and {:.2} times that with full adaptivity: {fabric}",
            full / fixed
        );
    }
    for (model, flags, times) in [
        ("voq", "--engine ftree --load 0.4", ["8ms", "400us"]),
        ("fifo", TREE.split_once(' ').unwrap().1, ["400us", "20us"]),
    ] {
        let flags = format!(
            "{flags} {} --warmup 0 --json",
            if model == "fifo" { "--mtu 1024B" } else { "" }
        );
        let run = |fabric, time, threads| {
            timed(
                &desk,
                BINARY,
                &format!("sim {fabric} {flags} --duration {time} --threads {threads}"),
            )
        };
        let small = run("tree:k=8,n=3", times[0], 1);
        let [one, two] = [1, 2].map(|threads| run("fat-tree:radix=36,levels=3", times[1], threads));
        let [near, far] = [&small, &one].map(|run| 1e9 * run.0 / count(&run.3, "link_crossings"));
        println!(
            "{model}: {near:.0} ns a link crossing at 512 hosts, {far:.0} at 11,664: {:.2} times, \
             in {:.0} MiB. Two threads are {:.2} times as fast",
            far / near,
            one.2,
            one.1 / two.1
        );
    }
}
