//! The eight constants, fitted to runs on 2 and 8 nodes.

use std::ops::Range;

use hopweave_experiment::Constants;
use hopweave_formats::{Benchmark, BenchmarkRun};
use hopweave_model::{Diagnostic, Time};
use hopweave_traffic::Nccl;

use super::predict::Predictor;

/// The fewest rows of each benchmark that settle its constants.
pub(super) const LEAST_ROWS: usize = 10;

/// For each simulation.
const PACKETS: u64 = 20_000;

/// The constants in ns, and the rates as ns for each bit. Every time is nearly linear in these.
type Point = [f64; 8];

fn point(Constants { switch_delay, message_cost, fetch_delay, nccl }: Constants) -> Point {
    [
        switch_delay.as_ns(),
        message_cost.as_ns(),
        fetch_delay.as_ns(),
        nccl.launch.as_ns(),
        nccl.group_launch.as_ns(),
        nccl.proxy_delay.as_ns(),
        1.0 / nccl.chunk_gbps,
        1.0 / nccl.tree_gbps,
    ]
}

fn constants(point: Point) -> Constants {
    let time = |at: usize| Time::ns(point[at].round() as u64);
    let gbps = |at: usize| (10.0 / point[at]).round() / 10.0;
    Constants {
        switch_delay: time(0),
        message_cost: time(1),
        fetch_delay: time(2),
        nccl: Nccl {
            launch: time(3),
            group_launch: time(4),
            proxy_delay: time(5),
            chunk_gbps: gbps(6),
            tree_gbps: gbps(7),
        },
    }
}

/// Whether a run is one that constants may be fitted to.
pub(super) fn may_be_fitted(run: &BenchmarkRun) -> bool {
    [2, 8].contains(&run.seats.len()) && run.beside.is_none() && run.measured_us.is_some()
}

/// Moves the `free` constants to where the sum of the errors, each to this power, is least.
fn improve(
    start: Point,
    free: Range<usize>,
    runs: Vec<&BenchmarkRun>,
    power: i32,
    seed: u64,
) -> Result<Point, Diagnostic> {
    /// The part by which a constant is moved to learn its effect.
    const NUDGE: f64 = 0.2;
    /// No constant moves further than this factor, whatever was measured.
    const REACH: f64 = 20.0;
    let measured = Vec::from_iter(runs.iter().filter_map(|run| run.measured_us));
    let predictor = Predictor::new(runs, seed)?;
    let times = |point| -> Result<Vec<f64>, Diagnostic> {
        let predictions = predictor.predict(constants(point), PACKETS)?;
        Ok(predictions.iter().map(|prediction| prediction.us).collect())
    };
    let at_start = times(start)?;
    let mut nudged = Vec::new();
    for at in free.clone() {
        let mut point = start;
        point[at] *= 1.0 + NUDGE;
        nudged.push((at, times(point)?));
    }
    let cost = |point: &Point| {
        let error = |row: usize| {
            let mut us = at_start[row];
            for (at, times) in &nudged {
                us += (times[row] - at_start[row]) * (point[*at] / start[*at] - 1.0) / NUDGE;
            }
            (us.max(1e-9) / measured[row]).ln().powi(power)
        };
        (0..measured.len()).map(error).sum::<f64>()
    };
    let mut best = start;
    let mut step = 0.25;
    while step > 1e-4 {
        let before = best;
        for (at, times) in free.clone().flat_map(|at| [(at, 1.0 + step), (at, 1.0 - step)]) {
            let mut point = best;
            point[at] = (point[at] * times).clamp(start[at] / REACH, start[at] * REACH);
            if cost(&point) < cost(&best) {
                best = point;
            }
        }
        if best == before {
            step /= 2.0;
        }
    }
    Ok(best)
}

/// Fits the adapter and the switch to the sends, by nearly their worst error. Then fits NCCL to the
/// collectives, by least squares. Gives `None` if some benchmark has too few rows.
pub(super) fn fit(runs: &[BenchmarkRun], seed: u64) -> Result<Option<Constants>, Diagnostic> {
    let rows = || runs.iter().filter(|run| may_be_fitted(run));
    let count = |benchmark| rows().filter(|run| run.benchmark == benchmark).count();
    if Benchmark::ALL.into_iter().any(|benchmark| count(benchmark) < LEAST_ROWS) {
        return Ok(None);
    }
    let (sends, collectives) = rows().partition(|run| run.benchmark == Benchmark::Send);
    let point = improve(point(Constants::LEONARDO), 0..3, sends, 32, seed)?;
    Ok(Some(constants(improve(point, 3..8, collectives, 2, seed)?)))
}
