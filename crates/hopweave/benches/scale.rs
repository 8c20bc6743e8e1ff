//! Reading speed beside `wc -w`, which also splits every line into words, and memory at the largest
//! sizes.
//!
//! `cargo bench --bench scale`. It writes about 500 MB to the temporary folder.

#[path = "../tests/support/cost.rs"]
mod cost;
#[path = "../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use hopweave::Network;
use run::Desk;

/// MB/s in the best of several runs, on one thread.
fn speed(file: &Path, mut read: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        read();
        start.elapsed().as_secs_f64()
    };
    file.metadata().unwrap().len() as f64 / 1e6 / (0..5).map(time).fold(f64::MAX, f64::min)
}

fn report(what: &str, file: &Path, read: impl FnMut()) {
    let count_words = || {
        _ = Command::new("wc")
            .arg("-w")
            .arg(file)
            .env("LC_ALL", "C")
            .stdout(Stdio::null())
            .status()
            .unwrap()
    };
    let ours = speed(file, read);
    let peer = speed(file, count_words);
    let size = file.metadata().unwrap().len() as f64 / 1e6;
    println!("{what:32} {size:7.1} MB {ours:6.0} MB/s  {:.2} times wc -w", ours / peer);
}

fn main() {
    let desk = Desk::new();
    for (hosts, spec) in [
        (4_800, "radix=40,levels=3,pods=12"),
        (16_000, "radix=40,levels=3"),
        (43_904, "radix=56,levels=3"),
    ] {
        desk.json(&format!("export fat-tree:{spec} --format ibsim --out fabric.topo"), 0);
        let file = desk.path("fabric.topo");
        report(&format!("cabling of {hosts} hosts"), &file, || {
            _ = Network::load(&file, 1).unwrap()
        });
    }
    for (hosts, spec) in [(2_000, "radix=20,levels=3"), (8_100, "radix=36,levels=3,pods=25")] {
        desk.json(&format!("route fat-tree:{spec} --engine ftree --out plan"), 0);
        let mut network = Network::load(desk.path("plan/fabric.topo"), 1).unwrap();
        let file = desk.path("plan/lfts.dump");
        report(&format!("tables of {hosts} hosts"), &file, || {
            _ = network.read_tables(&file).unwrap()
        });
    }
    let large = "fat-tree:radix=56,levels=3,pods=52";
    for command in [
        "check --plan plan".to_owned(),
        format!("route {large} --engine ftree"),
        format!("route {large} --engine ar_updn"),
        format!("route {large}"),
        format!("route {large},lost-links=400"),
        "tune dragonfly:p=7,a=14,h=7 --out plan".to_owned(),
    ] {
        let (seconds, mib) = cost::ours(&desk, &command);
        println!("{seconds:7.2} CPU s {mib:6.0} MiB  hopweave {command}");
    }
}
