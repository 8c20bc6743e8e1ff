//! Predictions beside runs on a real machine.

mod fit;
mod machine;
mod predict;

use hopweave_experiment::Constants;
use hopweave_formats::{Benchmark, BenchmarkRun, Beside, Lines, read_runs};
use hopweave_model::{Diagnostic, Time};
use hopweave_report::{Chart, Progress, Report, Series, Topic};
use serde::Serialize;
use serde_json::{Value, json};

use self::fit::{LEAST_ROWS, fit, may_be_fitted};
use self::machine::Seating;
use self::predict::Predictor;
use crate::StudyOptions;

const LEONARDO: &str = include_str!("../../data/leonardo-runs.csv");

/// A run with its prediction.
#[derive(Clone, Debug, Serialize)]
struct Row {
    line: u32,
    benchmark: &'static str,
    bytes: u64,
    nodes: usize,
    beside: Option<&'static str>,
    placement: String,
    measured_us: Option<f64>,
    predicted_us: f64,
    /// The part by which the prediction is above the measurement.
    error: Option<f64>,
    fitted: bool,
    /// What NCCL chose.
    algorithm: Option<&'static str>,
    extrapolated: bool,
}

impl Row {
    fn is_send(&self) -> bool {
        self.benchmark == Benchmark::Send.name()
    }

    fn is_miss(&self) -> bool {
        let allowed = match self.beside {
            _ if self.is_send() => 0.1,
            Some(_) => 0.15,
            None => 0.25,
        };
        self.error.is_some_and(|error| error.abs() > allowed)
    }

    fn shown(&self) -> Value {
        json!({
            "line": self.line, "benchmark": self.benchmark, "bytes": self.bytes,
            "nodes": self.nodes, "placement": self.placement, "beside": self.beside,
            "measured_us": self.measured_us, "predicted_us": self.predicted_us,
            "error": self.error.map(|error| format!("{:+.1}%", 100.0 * error)),
            "fitted": if self.fitted { "yes" } else { "no" }, "algorithm": self.algorithm,
        })
    }
}

/// The result of `study hardware`.
#[derive(Debug, Serialize)]
pub struct HardwareReport {
    /// As of any study.
    #[serde(flatten)]
    pub report: Report,
    /// In the file's order.
    runs: Vec<Row>,
    /// The columns of the file that were not read.
    #[serde(skip)]
    pub warning: Option<Diagnostic>,
}

/// The sizes of some rows' errors, in order.
struct Errors(Vec<f64>);

impl Errors {
    fn of(rows: &[Row], is_wanted: impl Fn(&Row) -> bool) -> Self {
        let wanted = rows.iter().filter(|row| is_wanted(row));
        let mut errors = Vec::from_iter(wanted.filter_map(|row| row.error).map(f64::abs));
        errors.sort_by(f64::total_cmp);
        Self(errors)
    }

    fn median(&self) -> Option<f64> {
        let upper = *self.0.get(self.0.len() / 2)?;
        Some(f64::midpoint(self.0[(self.0.len() - 1) / 2], upper))
    }

    fn within(&self, part: f64) -> usize {
        self.0.partition_point(|&error| error <= part)
    }

    fn shown(&self, rows: &str) -> Value {
        json!({
            "rows": rows, "count": self.0.len(), "median_error": self.median(),
            "worst_error": self.0.last(), "within_a_tenth": self.within(0.1),
            "within_a_quarter": self.within(0.25),
        })
    }
}

fn constants_topic(constants: Constants, is_fitted: bool) -> Topic {
    let Constants { switch_delay, message_cost, fetch_delay, nccl } = constants;
    let time = |time: Time| format!("{}ns", time.as_ns());
    let rate = |gbps: f64| format!("{gbps}Gb/s");
    let rows = [
        ("switch-delay", time(switch_delay), "to cross a switch, beyond 25 ns for its cable"),
        ("message-cost", time(message_cost), "to post a message and complete it"),
        ("fetch-delay", time(fetch_delay), "to fetch a payload that is not inline"),
        ("nccl-launch", time(nccl.launch), "to launch an all-reduce"),
        ("nccl-group-launch", time(nccl.group_launch), "to launch an all-to-all"),
        ("nccl-proxy-delay", time(nccl.proxy_delay), "between GPU and adapter, for each hop"),
        ("nccl-chunk-rate", rate(nccl.chunk_gbps), "of one channel of a tree"),
        ("nccl-tree-rate", rate(nccl.tree_gbps), "of a GPU in a tree whose pipeline is full"),
    ];
    let rows =
        rows.map(|(key, value, meaning)| json!({"key": key, "value": value, "meaning": meaning}));
    let source = if is_fitted {
        "They were fitted to the rows marked so, which are those of 2 and 8 nodes with no \
         second job."
            .into()
    } else {
        format!(
            "They are those of the preset, since some benchmark has fewer than {LEAST_ROWS} \
             measured rows of 2 or 8 nodes."
        )
    };
    let text = format!(
        "{source} Each is a key of sim, and --preset leonardo sets all as the built-in runs \
         give them."
    );
    Topic::new("constants", "The eight constants", &text, rows.into(), Vec::new())
}

fn chart(rows: &[Row], benchmark: &str) -> Option<Chart> {
    let mut series = Vec::<Series>::new();
    for row in rows.iter().filter(|row| row.benchmark == benchmark && row.beside.is_none()) {
        let case =
            if row.is_send() { row.placement.clone() } else { format!("{} nodes", row.nodes) };
        for (kind, us) in [("measured", row.measured_us), ("predicted", Some(row.predicted_us))] {
            let Some(us) = us else { continue };
            let label = format!("{case}, {kind}");
            let point = (row.bytes as f64, us, 0.0);
            match series.iter_mut().find(|own| own.label == label) {
                Some(own) => own.points.push(point),
                None => series.push(Series { label, points: vec![point] }),
            }
        }
    }
    for own in &mut series {
        own.points.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    (!series.is_empty()).then(|| Chart {
        name: benchmark.replace('-', "_"),
        titles: ["bytes".into(), format!("{benchmark} (µs)")],
        categories: Vec::new(),
        is_log: [true; 2],
        series,
    })
}

fn report(rows: &[Row], constants: Topic) -> Report {
    let sends = Errors::of(rows, Row::is_send);
    let fitted = Errors::of(rows, |row| !row.is_send() && row.fitted);
    let others = Errors::of(rows, |row| !row.is_send() && !row.fitted);
    let misses = Vec::from_iter(rows.iter().filter(|row| row.is_miss()).map(Row::shown));
    let headline = match others.median() {
        Some(median) => format!(
            "Over the {} collectives that were not fitted, the median error is {:.1}%, and {} are \
             within 25%. Misses in all: {}.",
            others.0.len(),
            100.0 * median,
            others.within(0.25),
            misses.len()
        ),
        None => format!(
            "Runs predicted: {}. Misses among those measured: {}.",
            rows.len(),
            misses.len()
        ),
    };
    let errors = vec![
        sends.shown("sends"),
        fitted.shown("fitted collectives"),
        others.shown("other collectives"),
    ];
    let method = "Each run is simulated packet by packet on its own seats of Leonardo, with \
                  every packet on any shortest way and no congestion control. The machine's \
                  own settings are unknown. A long run is simulated at two smaller sizes, and \
                  extrapolated. The built-in times are our medians of the runs of De Sensi et al., \
                  \"Exploring GPU-to-GPU Communication\" (SC 2024).";
    let missed =
        "A send misses beyond 10%, a run beside another job beyond 15%, and any other beyond 25%.";
    let charts = Benchmark::ALL.iter().filter_map(|benchmark| chart(rows, benchmark.name()));
    let all = rows.iter().map(Row::shown).collect();
    let topics = vec![
        Topic::new("errors", "Errors", method, errors, charts.collect()),
        Topic::new("misses", "Every miss", missed, misses, Vec::new()),
        constants,
        Topic::new("all_runs", "Every run", "Lines are those of the file.", all, Vec::new()),
    ];
    Report::new(headline, topics)
}

fn predict_all(
    runs: &[BenchmarkRun],
    options: StudyOptions,
    progress: Progress,
) -> Result<(Vec<Row>, Topic), Diagnostic> {
    runs.iter().try_for_each(|run| Seating::of(run).map(drop))?;
    progress("fitting");
    let fitted = fit(runs, options.seed)?;
    let constants = fitted.unwrap_or(Constants::LEONARDO);
    progress("predicting");
    let predictor = Predictor::new(runs.iter().collect(), options.seed)?;
    let predictions = predictor.predict(constants, options.pick(50_000, 500_000))?;
    let rows = runs.iter().zip(predictions).map(|(run, prediction)| Row {
        line: run.line,
        benchmark: run.benchmark.name(),
        bytes: run.bytes,
        nodes: run.seats.len(),
        beside: run.beside.map(Beside::name),
        placement: run.placement.clone(),
        measured_us: run.measured_us,
        predicted_us: prediction.us,
        error: run.measured_us.map(|measured| prediction.us / measured - 1.0),
        fitted: fitted.is_some() && may_be_fitted(run),
        algorithm: prediction.algorithm,
        extrapolated: prediction.is_extrapolated,
    });
    Ok((rows.collect(), constants_topic(constants, fitted.is_some())))
}

/// Predicts the runs of a file, or else the built-in ones. A quick study keeps only those built-in
/// runs that have up to 32 nodes and no second job.
pub fn hardware(
    file: Option<Lines>,
    options: StudyOptions,
    progress: Progress,
) -> Result<HardwareReport, Diagnostic> {
    let is_cut = file.is_none() && options.is_quick;
    let lines = file.map_or_else(|| Lines::new("leonardo-runs.csv", LEONARDO.as_bytes()), Ok)?;
    let name = lines.name().to_owned();
    let (mut runs, warning) = read_runs(lines)?;
    runs.retain(|run| !is_cut || (run.seats.len() <= 32 && run.beside.is_none()));
    let (rows, constants) =
        predict_all(&runs, options, progress).map_err(|error| error.in_file(&name))?;
    Ok(HardwareReport { report: report(&rows, constants), runs: rows, warning })
}
