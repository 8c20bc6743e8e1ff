//! Built-in experiments. Each gives a report that sets its figures beside the published ones.
//!
//! This crate is internal to hopweave and has no stable interface.

mod adaptive;
mod congestion;
mod lanes;
mod pilot;
mod topology;

use hopweave_experiment::{Network, Scenario, SimReport, simulate};
use hopweave_model::Diagnostic;
use hopweave_report::{Chart, Progress, Report, Series, Topic};
use hopweave_sim::Estimate;
use rayon::prelude::*;

/// Runs a study. The flag asks for a small, rough version.
type Run = fn(bool, Progress) -> Result<Report, Diagnostic>;

/// Each study's name, what it asks, and the function that runs it.
pub const STUDIES: &[(&str, &str, Run)] = &[
    ("lanes", "What do service levels gain the victims of congestion?", lanes::run),
    ("congestion", "Should a sender slow down, or spread over more paths?", congestion::run),
    ("pilot", "What does a loop gain that has only counters to go on?", pilot::run),
    ("adaptive", "What does adaptive routing gain, and what does order then cost?", adaptive::run),
    ("topology", "Is a concentrated torus cheaper and faster than a dragonfly?", topology::run),
    ("all", "All five, in one report", all),
];

/// Each study's headline beside what was published, and then all their topics.
fn all(is_quick: bool, progress: Progress) -> Result<Report, Diagnostic> {
    let published = [
        "Cebrián et al. (2013): a gain of 290% for some traffic, on hardware.",
        "Mex Uc (2008): 38% to 81% more throughput than congestion control, and under half the \
         latency.",
        "The loop was proposed without figures. Domke and Hoefler (2016) gained up to 17.6% by \
         routing for the scheduler's jobs.",
        "Martínez et al. (2003): up to 3.9 times up/down with full adaptivity, and 66% more with \
         partial.",
        "Concentrated tori are cheaper and faster than dragonflies below 10,000 nodes.",
    ];
    let mut summary = Vec::new();
    let mut topics = Vec::new();
    for (&(name, question, run), published) in STUDIES.iter().zip(published) {
        let mut report = run(is_quick, &|stage| progress(&format!("{name}: {stage}")))?;
        summary.push(Topic::new(
            name,
            question,
            &format!("Ours: {} Published: {published}", report.headline),
            Vec::new(),
            Vec::new(),
        ));
        for topic in &mut report.topics {
            topic.title = format!("{name}: {}", topic.title);
            topic.charts.iter_mut().for_each(|chart| chart.name = format!("{name}_{}", chart.name));
        }
        topics.extend(report.topics);
    }
    Ok(Report::new("Five studies, beside the published figures".into(), [summary, topics].concat()))
}

/// One scenario under several seeds.
struct Runs(Vec<SimReport>);

impl Runs {
    /// `keys` are as for [`Scenario::with`]. The fabric and its routing stay the same for every
    /// seed.
    fn new(keys: &str, seeds: u64) -> Result<Self, Diagnostic> {
        let scenario = Scenario::default().with(keys);
        let network = Network::new(&scenario)?;
        let run = |seed| simulate(&scenario.with(&format!("seed={seed}")), &network, 1, &|_| {});
        (1..=seeds).into_par_iter().map(run).collect::<Result<_, _>>().map(Self)
    }

    fn each(all: &[String], seeds: u64) -> Result<Vec<Self>, Diagnostic> {
        all.par_iter().with_max_len(1).map(|keys| Self::new(keys, seeds)).collect()
    }

    fn estimate(&self, of: impl Fn(&SimReport) -> f64) -> Estimate {
        Estimate::of(&Vec::from_iter(self.0.iter().map(of))).expect("there is a seed")
    }

    fn mean(&self, of: impl Fn(&SimReport) -> f64) -> f64 {
        self.estimate(of).mean
    }

    /// By what part a figure is above that of other runs, seed by seed.
    fn gain(&self, other: &Self, of: impl Fn(&SimReport) -> f64) -> Estimate {
        Estimate::of(&Vec::from_iter(
            self.0.iter().zip(&other.0).map(|(own, other)| of(own) / of(other) - 1.0),
        ))
        .expect("there is a seed")
    }
}

/// A curve for each label over the loads, from runs in that order. `of` may leave a run's point
/// out.
fn chart(
    name: String,
    titles: [&str; 2],
    labels: &[&str],
    loads: &[f64],
    runs: &[Runs],
    of: impl Fn(&SimReport) -> Option<f64>,
) -> Chart {
    let point = |(&load, runs): (&f64, &Runs)| {
        let estimate = Estimate::of(&runs.0.iter().map(&of).collect::<Option<Vec<_>>>()?)?;
        Some((load, estimate.mean, estimate.ci95.unwrap_or(0.0)))
    };
    let series = labels.iter().zip(runs.chunks(loads.len())).map(|(&label, runs)| Series {
        label: label.into(),
        points: loads.iter().zip(runs).filter_map(point).collect(),
    });
    Chart {
        name,
        titles: titles.map(str::to_owned),
        categories: Vec::new(),
        series: series.collect(),
    }
}
