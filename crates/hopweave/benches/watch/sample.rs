//! What a sample costs under ibsim, beside ibqueryerrors, and whether memory stays flat.

use std::time::Instant;

use crate::cost::{TIMED, cost};
use crate::ibsim::{self, Ibsim};
use crate::run::{BINARY, Desk};

const WATCH: &str =
    "watch live --interval 1ms --mad-rate 0 --jobs none --state state --history-size 64MiB";

fn bring_up<'a>(desk: &'a Desk, fabric: &str) -> Ibsim<'a> {
    desk.json(&format!("export {fabric} --format ibsim --out fabric.net"), 0);
    let sim = Ibsim::start(desk, "fabric.net");
    sim.sweep("log_flags 0x03");
    sim
}

/// Seconds by the clock, CPU seconds and peak MiB.
fn timed(desk: &Desk, sim: &Ibsim, line: &str) -> [f64; 3] {
    let start = Instant::now();
    let mut client = ibsim::command(desk, "env");
    let inner = sim.client(line);
    client.args(TIMED.split(' ')).arg(inner.get_program()).args(inner.get_args());
    client.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = client.output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)) && !output.stdout.is_empty(), "{output:?}");
    let (cpu, memory) = cost(desk);
    [start.elapsed().as_secs_f64(), cpu, memory]
}

/// `other` is another build of hopweave, to measure in turn with this one.
pub fn measure(other: Option<&str>) {
    let desk = Desk::new();
    let sim = bring_up(&desk, "fat-tree:radix=36,levels=3,pods=18");
    let peer = timed(&desk, &sim, "ibqueryerrors --skip-sl --counters");
    println!("ibqueryerrors --counters: {:.2} s, {:.2} CPU s", peer[0], peer[1]);
    for counters in ["all", "data"] {
        for program in [BINARY].into_iter().chain(other) {
            // The difference leaves the discovery out.
            let [few, many] = [2, 32].map(|samples| {
                _ = std::fs::remove_dir_all(desk.path("state"));
                timed(
                    &desk,
                    &sim,
                    &format!("{program} {WATCH} --poll {counters} --samples {samples}"),
                )
            });
            let [clock, cpu] = [0, 1].map(|nth| (many[nth] - few[nth]) / 30.0);
            println!(
                "{program}, a sample of {counters} counters: {clock:.2} s, {cpu:.3} CPU s: {:.1} and \
                 {:.1} times cheaper",
                peer[0] / clock,
                peer[1] / cpu
            );
        }
    }
    let desk = Desk::new();
    let sim = bring_up(&desk, "fat-tree:radix=8");
    for samples in [2_500, 10_000] {
        let [.., memory] = timed(&desk, &sim, &format!("{BINARY} {WATCH} --samples {samples}"));
        println!("{memory:.1} MiB after {samples} samples");
    }
}
