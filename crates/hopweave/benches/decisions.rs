//! The time of a pilot's decision and of a search for a design, each beside `tune` on a fabric of
//! that size.
//!
//! `cargo bench --bench decisions`

#[path = "../tests/support/cost.rs"]
mod cost;
#[path = "../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;

use std::time::Instant;

use run::Desk;

fn main() {
    let desk = Desk::new();
    for (hosts, fabric) in
        [(648, "fat-tree:radix=36,levels=2"), (5_832, "fat-tree:radix=36,levels=3,pods=18")]
    {
        let (peer, _) = cost::ours(
            &desk,
            &format!("tune {fabric} --traffic permutation --no-simulate --out plan"),
        );
        let (_, mib) = cost::ours(
            &desk,
            &format!("pilot {fabric} --engine ftree --no-waits --jobs none --state state{hosts}"),
        );
        // Between two entries lie a round's samples, the proof of the last decision, and the next.
        let journal = desk.json(&format!("journal --state state{hosts} --last all"), 0);
        let entries = journal["entries"].as_array().unwrap();
        let rounds = Vec::from_iter(entries.iter().filter(|entry| entry["event"] == "decision"));
        let times = Vec::from_iter(rounds.iter().map(|entry| entry["time"].as_f64().unwrap()));
        let longest = times.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
        let rates = Vec::from_iter(rounds.iter().map(|entry| {
            format!("{:.2}", entry["decision"]["gbps"].as_f64().unwrap() / 100.0 / f64::from(hosts))
        }));
        println!(
            "pilot, {hosts} hosts: the longest round takes {longest:.2} s, {:.2} times tune, in \
             {mib:.0} MiB. Rates: {}",
            longest / peer,
            rates.join(" ")
        );
    }
    let (peer, _) =
        cost::ours(&desk, "tune fat-tree:radix=64,levels=3,pods=10 --no-simulate --out plan");
    for flags in ["1000", "5000", "10000", "10000 --model flow", "100000"] {
        let start = Instant::now();
        let (cpu, mib) = cost::ours(&desk, &format!("design --radix 64 --hosts {flags}"));
        println!(
            "design, {flags}: {:.2} s; {cpu:.2} CPU s, {:.2} times tune on 10,240 hosts, in \
             {mib:.0} MiB",
            start.elapsed().as_secs_f64(),
            cpu / peer
        );
    }
}
