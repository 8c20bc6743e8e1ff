//! Runs of benchmarks on a Dragonfly+ as CSV: what ran where, and how long it took.

use hopweave_model::{Diagnostic, as_text, parse_bytes};

use crate::Lines;
use crate::sheet::{self, Column};

const COLUMNS: [Column; 10] = [
    &["benchmark"],
    &["bytes"],
    &["seats"],
    &["nodes"],
    &["beside"],
    &["placement"],
    &["measured_us", "measuredus"],
    &["other_seats", "otherseats"],
    &["samples"],
    &["run"],
];

/// The most rows in one file, and the most nodes in one job.
const MAX_RUNS: usize = 2000;
const MAX_NODES: usize = 1024;

/// What was timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Benchmark {
    /// Half a round trip of `ib_send_lat`.
    Send,
    /// NCCL's.
    AllReduce,
    /// NCCL's.
    AllToAll,
}

impl Benchmark {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Send, Self::AllReduce, Self::AllToAll];

    /// Its name in a file.
    pub fn name(self) -> &'static str {
        ["send", "all-reduce", "all-to-all"][self as usize]
    }
}

/// What a second job did meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Beside {
    /// All its ranks sent to the first.
    Incast,
    /// Each sent to every other.
    AllToAll,
}

impl Beside {
    /// Its name in a file.
    pub fn name(self) -> &'static str {
        ["incast", "all-to-all"][self as usize]
    }
}

/// Where a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat {
    /// From 0.
    pub cell: u8,
    /// In its cell, from 0.
    pub leaf: u8,
}

/// One row.
#[derive(Clone, Debug, PartialEq)]
pub struct BenchmarkRun {
    /// Its line in the file.
    pub line: u32,
    /// What was timed.
    pub benchmark: Benchmark,
    /// The message; the whole vector; or what each GPU sends to each other one.
    pub bytes: u64,
    /// In the order of ranks.
    pub seats: Vec<Seat>,
    /// The second job.
    pub beside: Option<Beside>,
    /// Its nodes, if there is one.
    pub other_seats: Vec<Seat>,
    /// A label for the seats.
    pub placement: String,
    /// Above zero, if it was measured.
    pub measured_us: Option<f64>,
}

fn wrong(column: &str, cell: &str, help: &str) -> Diagnostic {
    let start = String::from_iter(cell.chars().take(40));
    Diagnostic::error(
        "runs::value",
        format!("\"{}\" does not suit the column {column}", as_text(&start)),
        help,
    )
}

fn seats(column: &str, cell: &str) -> Result<Vec<Seat>, Diagnostic> {
    let seat = |word: &str| {
        let (cell, leaf) = word.split_once('.')?;
        Some(Seat { cell: cell.parse().ok()?, leaf: leaf.parse().ok()? })
    };
    let help = format!("give CELL.LEAF for each of 2 to {MAX_NODES} nodes, with blanks between");
    let seats: Option<Vec<_>> = cell.split_whitespace().take(MAX_NODES + 1).map(seat).collect();
    seats
        .filter(|seats| (2..=MAX_NODES).contains(&seats.len()))
        .ok_or_else(|| wrong(column, cell, &help))
}

fn is_called(cell: &str, name: &str) -> bool {
    cell.replace(['-', '_', ' '], "").eq_ignore_ascii_case(&name.replace('-', ""))
}

fn row(line: u32, cells: [&str; 10]) -> Result<BenchmarkRun, Diagnostic> {
    let [name, size, own, nodes, other, placement, time, others, ..] = cells;
    let benchmark = Benchmark::ALL.into_iter().find(|known| is_called(name, known.name()));
    let benchmark =
        benchmark.ok_or_else(|| wrong("benchmark", name, "give send, all-reduce or all-to-all"))?;
    let bytes =
        size.parse().ok().or(parse_bytes(size).ok()).filter(|bytes| (1..=1 << 40).contains(bytes));
    let bytes = bytes.ok_or_else(|| wrong("bytes", size, "give a whole number, up to 1024GiB"))?;
    let own_seats = seats("seats", own)?;
    if !nodes.is_empty() && nodes.parse() != Ok(own_seats.len() as f64) {
        return Err(wrong("nodes", nodes, &format!("the row has {} seats", own_seats.len())));
    } else if benchmark == Benchmark::Send && own_seats.len() != 2 {
        return Err(wrong("seats", own, "a send has two"));
    }
    let mut beside = None;
    let mut other_seats = Vec::new();
    if !other.is_empty() {
        beside = [Beside::Incast, Beside::AllToAll]
            .into_iter()
            .find(|known| is_called(other, known.name()));
        beside.ok_or_else(|| wrong("beside", other, "give incast, all-to-all or nothing"))?;
        other_seats = seats("other_seats", others)?;
    }
    let measured_us = time.replace(',', ".").parse().ok().filter(|us| (1e-3..1e15).contains(us));
    if measured_us.is_none() && !time.is_empty() {
        return Err(wrong("measured_us", time, "give a number above zero, or nothing"));
    }
    let placement = as_text(placement).into_owned();
    Ok(BenchmarkRun {
        line,
        benchmark,
        bytes,
        seats: own_seats,
        beside,
        other_seats,
        placement,
        measured_us,
    })
}

/// Reads runs, and gives a warning of any columns that were not read.
pub fn read_runs(mut lines: Lines) -> Result<(Vec<BenchmarkRun>, Option<Diagnostic>), Diagnostic> {
    let mut runs = Vec::new();
    let read = sheet::read(&mut lines, COLUMNS, 3, &[], |line, cells| {
        if runs.len() == MAX_RUNS {
            let message = format!("the file has more than the limit of {MAX_RUNS} runs");
            return Err(Diagnostic::error("input::too-large", message, "split it"));
        }
        runs.push(row(line, cells)?);
        Ok(())
    });
    let warning = read.map_err(|error| error.in_file(lines.name()))?;
    if runs.is_empty() {
        let error = Diagnostic::error("runs::empty", "the file has no runs", "add a row for each");
        return Err(error.at(lines.number()).in_file(lines.name()));
    }
    Ok((runs, warning))
}
