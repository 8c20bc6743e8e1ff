//! How often `probe` names exactly the slow cables, and its cost beside that of `tune`.
//!
//! `cargo bench --bench probe -- [FABRIC [ENGINE [TRIALS]]]`. A file needs its whole path.

#[path = "../tests/support/cost.rs"]
mod cost;
#[path = "../tests/support/rates.rs"]
mod rates;
#[path = "../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;

use rates::{Twin, cables_in, rows};
use run::Desk;

fn main() {
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let fabric = arguments.next().unwrap_or("fat-tree:radix=24,levels=3,lost-links=30".into());
    let engine = arguments.next().unwrap_or("weave".into());
    let trials: u64 = arguments.next().map_or(100, |count| count.parse().unwrap());
    let desk = Desk::new();
    desk.run(&format!("route {fabric} --engine {engine} --unsafe-for-study --out plan"));
    let inputs = format!("{fabric} --tables plan/lfts.dump");
    let (planning, _) = cost::ours(&desk, &format!("probe plan {inputs} --out probe"));
    let twin = Twin::new(&desk, &fabric, "plan/lfts.dump");
    let rows = rows(&desk, "probe/pairs.csv");
    let rounds = rows.last().unwrap().round;
    println!("{rounds} rounds, {} pairs, {} cables covered", rows.len(), twin.covered(&rows).len());
    for count in 0..=3 {
        let is_right = |&seed: &u64| {
            let (slow, result) = twin.trial(&desk, &rows, count, 4 * seed + count as u64);
            cables_in(&result["suspects"]) == slow
        };
        let right = (0..trials).filter(is_right).count();
        println!("{count} slow cables: named exactly in {right} of {trials} trials");
    }
    let (judging, _) = cost::ours(&desk, "probe judge probe rates.csv");
    let (tuning, _) = cost::ours(&desk, &format!("tune {inputs} --no-simulate --out tuned"));
    println!("tune --no-simulate: {tuning:.2} CPU s");
    for (step, seconds) in [("plan", planning), ("judge", judging)] {
        println!("probe {step}: {seconds:.2} CPU s, {:.2} times tune", seconds / tuning);
    }
}
