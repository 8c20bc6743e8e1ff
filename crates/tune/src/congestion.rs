//! A search for the settings of congestion control that suit one fabric and traffic.

use std::collections::BTreeMap;

use hopweave_experiment::{Network, Scenario, SimReport, Victims};
use hopweave_formats::congestion_options;
use hopweave_model::{CongestionControl, Diagnostic, Time, VictimMask};
use hopweave_report::{Chart, Progress, Series};
use hopweave_sim::Estimate;
use rayon::prelude::*;
use serde::Serialize;

/// The most sweeps over all settings.
const PASSES: usize = 3;

/// A change must gain this part, so that chance alone moves nothing.
const MARGIN: f64 = 0.005;

/// What a search raises. For applications it is always the runs in a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Objective {
    /// The geometric mean of the flows' rates, which no starved flow can hide in.
    Fair,
    /// The accepted load.
    Throughput,
}

impl Objective {
    pub(crate) fn of(self, run: &SimReport) -> f64 {
        let logs: Vec<_> = run
            .flows
            .iter()
            .filter(|flow| flow.offered_load != Some(0.0))
            .map(|flow| flow.rate.max(1e-6).ln())
            .collect();
        match (run.completion_ns, self) {
            _ if run.is_broken() => 0.0,
            (Some(time), _) => 1e9 / time,
            (None, Self::Fair) => Estimate::of(&logs).map_or(0.0, |logs| logs.mean.exp()),
            (None, Self::Throughput) => run.accepted_load,
        }
    }
}

/// Means over three seeds that the search did not use.
#[derive(Clone, Debug, Serialize)]
pub struct Scores {
    /// The objective.
    pub score: f64,
    /// Half the width of its 95% confidence interval.
    pub score_ci95: f64,
    pub accepted_load: f64,
    pub slowest_rate: f64,
    pub latency_ns: f64,
}

/// The result of the search.
#[derive(Clone, Debug, Serialize)]
pub struct TunedCongestion {
    format_version: u32,
    /// What was raised.
    pub objective: Objective,
    /// The best value of each key of a scenario that was searched.
    pub settings: BTreeMap<&'static str, String>,
    /// The scores without congestion control.
    pub off: Scores,
    /// The scores with its defaults.
    pub defaults: Scores,
    /// The scores with the best settings.
    pub tuned: Scores,
    /// Whether the best settings beat `off` by more than chance and by more than 1%.
    pub helps: bool,
    /// Simulations run.
    pub runs: usize,
    /// The lines for `opensm.conf`.
    pub options: String,
    /// The score as each setting varies, with the others at their best.
    pub sensitivity: Vec<Chart>,
    /// What the user should know.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
    #[serde(skip)]
    best: Vec<Setting>,
}

/// One value of one key that the search varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Setting {
    /// A quadratic table that ends at a pause of this many packets.
    Table(usize),
    Timer(u16),
    MarkingRate(u16),
    Threshold(u8),
    Increase(u8),
    HostsAreVictims(bool),
}

impl Setting {
    /// The key and the value, as a user would write them.
    fn written(self) -> (&'static str, String) {
        match self {
            Self::Table(last) => ("cc-cct", format!("quadratic:{last}")),
            Self::Timer(timer) => ("cc-ccti-timer", timer.to_string()),
            Self::MarkingRate(rate) => ("cc-marking-rate", rate.to_string()),
            Self::Threshold(threshold) => ("cc-threshold", threshold.to_string()),
            Self::Increase(step) => ("cc-ccti-increase", step.to_string()),
            Self::HostsAreVictims(are) => {
                ("cc-victim-mask", if are { "hosts" } else { "none" }.into())
            }
        }
    }
}

fn with_settings(scenario: &Scenario, settings: &[Setting]) -> Scenario {
    settings.iter().fold(scenario.congestion_control(true), |scenario, setting| match *setting {
        Setting::Table(last) => scenario.cc_cct(CongestionControl::quadratic(last)),
        Setting::Timer(timer) => scenario.cc_ccti_timer(timer),
        Setting::MarkingRate(rate) => scenario.cc_marking_rate(rate),
        Setting::Threshold(threshold) => scenario.cc_threshold(threshold),
        Setting::Increase(step) => scenario.cc_ccti_increase(step),
        Setting::HostsAreVictims(true) => scenario.cc_victim_mask(Victims::Hosts),
        Setting::HostsAreVictims(false) => {
            scenario.cc_victim_mask(Victims::Mask(VictimMask::default()))
        }
    })
}

/// For each key that the scenario leaves open: the value to start from, and those to try.
fn axes(scenario: &Scenario, timer: u16) -> (Vec<Setting>, Vec<Vec<Setting>>) {
    use Setting::*;
    let scaled =
        |sixteenths: u32| Timer((u32::from(timer) * sixteenths / 16).clamp(1, 0xFFFF) as u16);
    let mut timers = [1, 4, 8, 16, 32, 64].map(scaled).to_vec();
    timers.dedup();
    let masks = vec![HostsAreVictims(false), HostsAreVictims(true)];
    let all = [
        (scenario.cc_cct.is_none(), Table(10), [2, 4, 10, 32, 128].map(Table).into()),
        (scenario.cc_ccti_timer.is_none(), Timer(timer), timers),
        (
            scenario.cc_marking_rate.is_none(),
            MarkingRate(1),
            [0, 1, 4, 16, 64].map(MarkingRate).into(),
        ),
        (scenario.cc_threshold.is_none(), Threshold(8), [1, 4, 8, 12, 15].map(Threshold).into()),
        (scenario.cc_ccti_increase.is_none(), Increase(1), [1, 2, 4, 8].map(Increase).into()),
        (scenario.cc_victim_mask.is_none(), masks[0], masks),
    ];
    all.into_iter()
        .filter_map(|(is_open, start, values)| is_open.then_some((start, values)))
        .unzip()
}

/// The scores over three fresh seeds, and the options of OpenSM that gave them.
fn confirm(
    scenario: &Scenario,
    network: &Network,
    objective: Objective,
) -> Result<(Scores, String), Diagnostic> {
    let runs = (1..=3_u64).into_par_iter().map(|step| network.run(&scenario.reseeded(step)));
    let runs: Vec<_> = runs.collect::<Result<_, _>>()?;
    let estimate = |of: &dyn Fn(&SimReport) -> f64| {
        Estimate::of(&Vec::from_iter(runs.iter().map(of))).expect("there are runs")
    };
    let score = estimate(&|run| objective.of(run));
    let scores = Scores {
        score: score.mean,
        score_ci95: score.ci95.unwrap_or(0.0),
        accepted_load: estimate(&|run| run.accepted_load).mean,
        slowest_rate: estimate(&|run| run.slowest_flow.as_ref().map_or(0.0, |flow| flow.rate)).mean,
        latency_ns: estimate(&|run| run.latency_ns.mean.unwrap_or(0.0)).mean,
    };
    Ok((scores, runs[0].congestion.as_ref().map(congestion_options).unwrap_or_default()))
}

impl TunedCongestion {
    /// Improves one setting at a time until none gains. Keys that the scenario sets stay fixed.
    pub fn search(
        scenario: &Scenario,
        network: &Network,
        objective: Objective,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        let mut base = scenario.congestion_control(true);
        let first = network.run(&base)?;
        if first.completion_ns.is_none() {
            // The default duration rests on the settings, and every run must have the same.
            let time = |ns: f64| Time((1000.0 * ns).round() as u64);
            base = base.warmup(time(first.warmup_ns)).duration(time(first.duration_ns));
        }
        let timer = first.congestion.as_ref().expect("it is on").reactions[0].timer;
        let (mut best, axes) = axes(scenario, timer.max(1));
        let mut known = BTreeMap::<Vec<Setting>, f64>::new();
        // The score of each value on one axis, with the other settings at their best.
        let mut scores_along = |best: &[Setting], axis: usize| {
            let point = |&value| [&best[..axis], &[value], &best[axis + 1..]].concat();
            let points: Vec<_> = axes[axis].iter().map(point).collect();
            progress(&format!("trying {}, after {} runs", best[axis].written().0, known.len()));
            let fresh =
                points.par_iter().filter(|point| !known.contains_key(*point)).map(|point| {
                    Ok((point.clone(), objective.of(&network.run(&with_settings(&base, point))?)))
                });
            let fresh: Vec<_> = fresh.collect::<Result<_, Diagnostic>>()?;
            known.extend(fresh);
            Ok::<_, Diagnostic>(Vec::from_iter(points.iter().map(|point| known[point])))
        };
        for _ in 0..PASSES {
            let before = best.clone();
            for (axis, values) in axes.iter().enumerate() {
                let scores = scores_along(&best, axis)?;
                let score = |&at: &usize| {
                    scores[at] * if values[at] == best[axis] { 1.0 + MARGIN } else { 1.0 }
                };
                let winner = (0..values.len()).max_by(|a, b| score(a).total_cmp(&score(b)));
                best[axis] = values[winner.expect("an axis has values")];
            }
            if best == before {
                break;
            }
        }
        let uncontrolled = base.congestion_control(false);
        let without = objective.of(&network.run(&uncontrolled)?);
        let title = match (first.completion_ns, objective) {
            (Some(_), _) => "runs in a second",
            (None, Objective::Fair) => "geometric mean of the flows' rates",
            (None, Objective::Throughput) => "accepted load",
        };
        let curve = |label: &str, scores: Vec<f64>| Series {
            label: label.into(),
            points: scores.into_iter().zip(0..).map(|(y, x)| (f64::from(x), y, 0.0)).collect(),
        };
        let mut sensitivity = Vec::new();
        for (axis, values) in axes.iter().enumerate() {
            let (key, _) = best[axis].written();
            let controlled = curve("congestion control", scores_along(&best, axis)?);
            sensitivity.push(Chart {
                is_log: [false; 2],
                name: key.into(),
                titles: [key.into(), title.into()],
                categories: values.iter().map(|value| value.written().1).collect(),
                series: vec![controlled, curve("none", vec![without; values.len()])],
            });
        }
        progress("confirming on fresh seeds");
        let (off, _) = confirm(&uncontrolled, network, objective)?;
        let (defaults, _) = confirm(&base, network, objective)?;
        let (tuned, options) = confirm(&with_settings(&base, &best), network, objective)?;
        Ok(Self {
            format_version: 1,
            objective,
            settings: best.iter().map(|setting| setting.written()).collect(),
            helps: tuned.score - tuned.score_ci95.hypot(off.score_ci95) > 1.01 * off.score,
            off,
            defaults,
            tuned,
            // Beside the search: the first run, one without control, and nine to confirm.
            runs: known.len() + 11,
            options,
            sensitivity,
            warnings: first.warnings,
            best,
        })
    }

    /// A scenario with congestion control on, at the best settings.
    pub fn applied_to(&self, scenario: &Scenario) -> Scenario {
        with_settings(scenario, &self.best)
    }
}
