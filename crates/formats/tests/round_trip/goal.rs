use std::fmt::Write;

use hopweave_formats::read_goal;
use hopweave_traffic::{Dependency, Verb};

use crate::{as_pasted, for_each_seed, lines};

#[test]
fn a_trace_comes_back_with_its_operations_and_dependencies() {
    for_each_seed(|random| {
        let ranks = 2 + random.below(4);
        // Every rank lists its part of the messages in one order, so the trace can finish.
        let mut own = vec![Vec::new(); ranks];
        for tag in 0..random.below(30) as u32 {
            let from = random.below(ranks);
            let to = random.below(ranks);
            let amount = 1 + random.below(99_999) as u64;
            own[from].extend([
                (Verb::Compute, 0, 0, 1000 * amount),
                (Verb::Send, to as u32, tag, amount),
            ]);
            own[to].push((Verb::Receive, from as u32, tag, amount));
        }
        let mut text = format!("num_ranks {ranks}\n");
        let mut dependencies = Vec::new();
        let mut number = 0;
        for (rank, operations) in own.iter().enumerate() {
            writeln!(text, "/* one\nrank */ rank {rank} {{").unwrap();
            for (nth, &(verb, peer, tag, amount)) in operations.iter().enumerate() {
                if nth > 0 && random.below(3) > 0 {
                    let first = number - 1 - random.below(nth) as u32;
                    let on_end = random.below(2) == 0;
                    writeln!(
                        text,
                        "\tl{number} {}requires l{first}",
                        if on_end { "" } else { "i" }
                    )
                    .unwrap();
                    dependencies.push(Dependency { first, on_end, then: number });
                }
                text += &match verb {
                    Verb::Compute => format!("l{number}: calc {} // ns\n", amount / 1000),
                    Verb::Send => {
                        format!("l{number}: send {amount}b to {peer} tag {tag} cpu 0 nic 0\n")
                    }
                    Verb::Receive => format!("l{number}: recv {amount}b from {peer} tag {tag}\n"),
                };
                number += 1;
            }
            text += "}\n";
        }
        let trace = read_goal(lines(&as_pasted(&text, random))).unwrap();
        dependencies.sort();
        assert_eq!((trace.ranks(), &trace.dependencies), (ranks, &dependencies));
        assert!(
            trace
                .operations
                .iter()
                .map(|op| (op.verb, op.peer, op.tag, op.amount))
                .eq(own.concat())
        );
    });
}
