//! A search for the settings of congestion control that suit one fabric and traffic.

use std::collections::BTreeMap;

use hopweave_experiment::{Network, Scenario, SimReport, simulate};
use hopweave_formats::congestion_options;
use hopweave_model::Diagnostic;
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
    /// Without congestion control.
    pub off: Scores,
    /// With its defaults.
    pub defaults: Scores,
    /// With the best settings.
    pub tuned: Scores,
    /// Whether those beat `off` by more than chance and by more than 1%.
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
}

fn keys_of(settings: &BTreeMap<&str, String>) -> String {
    settings.iter().map(|(key, value)| format!(" {key}={value}")).collect()
}

impl TunedCongestion {
    /// Improves one setting at a time until none gains. Those that the scenario sets stay as they
    /// are.
    pub fn search(
        scenario: &Scenario,
        network: &Network,
        objective: Objective,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        let mut base = scenario.with("congestion-control=on");
        let first = simulate(&base, network, 1, &|_| {})?;
        if first.completion_ns.is_none() {
            base = base
                .with(&format!("warmup={}ns duration={}ns", first.warmup_ns, first.duration_ns));
        }
        let run = |keys: &str| simulate(&base.with(keys), network, 1, &|_| {});
        let usual = first.congestion.as_ref().expect("it is on");
        let timer = u32::from(usual.reactions[0].timer).max(1);
        let mut timers = Vec::from(
            [1, 4, 8, 16, 32, 64]
                .map(|sixteenths| (timer * sixteenths / 16).clamp(1, 0xFFFF).to_string()),
        );
        timers.dedup();
        let list = |values: &str| Vec::from_iter(values.split(' ').map(str::to_owned));
        let mut axes = vec![
            (
                "cc-cct",
                "quadratic:10".into(),
                list("quadratic:2 quadratic:4 quadratic:10 quadratic:32 quadratic:128"),
            ),
            ("cc-ccti-timer", timer.to_string(), timers),
            ("cc-marking-rate", "1".into(), list("0 1 4 16 64")),
            ("cc-threshold", "8".into(), list("1 4 8 12 15")),
            ("cc-ccti-increase", "1".into(), list("1 2 4 8")),
            ("cc-victim-mask", "none".into(), list("none hosts")),
        ];
        axes.retain(|axis| scenario.view().entry(axis.0).is_none());
        let mut best: BTreeMap<_, String> =
            axes.iter().map(|(key, start, _)| (*key, String::clone(start))).collect();
        let mut known = BTreeMap::<String, f64>::new();
        let mut line = |best: &BTreeMap<_, _>, key, values: &[String]| {
            let all = Vec::from_iter(values.iter().map(|value| {
                keys_of(&BTreeMap::from_iter(
                    best.clone().into_iter().chain([(key, value.clone())]),
                ))
            }));
            progress(&format!("trying {key}, after {} runs", known.len()));
            let fresh = all
                .par_iter()
                .filter(|keys| !known.contains_key(*keys))
                .map(|keys| Ok((keys.clone(), objective.of(&run(keys)?))));
            let fresh: Vec<_> = fresh.collect::<Result<_, Diagnostic>>()?;
            known.extend(fresh);
            Ok::<_, Diagnostic>(Vec::from_iter(all.iter().map(|keys| known[keys])))
        };
        for _ in 0..PASSES {
            let before = best.clone();
            for (key, _, values) in &axes {
                let scores = line(&best, *key, values)?;
                let score = |(&score, value): (&f64, &String)| {
                    score * if *value == best[key] { 1.0 + MARGIN } else { 1.0 }
                };
                let (value, _) = values
                    .iter()
                    .zip(scores.iter().zip(values).map(score))
                    .max_by(|a, b| a.1.total_cmp(&b.1))
                    .expect("an axis has values");
                best.insert(key, value.clone());
            }
            if best == before {
                break;
            }
        }
        let without = objective.of(&run("congestion-control=off")?);
        let mut sensitivity = Vec::new();
        let title = match (first.completion_ns, objective) {
            (Some(_), _) => "runs in a second",
            (None, Objective::Fair) => "geometric mean of the flows' rates",
            (None, Objective::Throughput) => "accepted load",
        };
        for (key, _, values) in &axes {
            let curves = [
                ("congestion control", line(&best, *key, values)?),
                ("none", vec![without; values.len()]),
            ];
            let series = curves.map(|(label, scores)| Series {
                label: label.into(),
                points: scores
                    .into_iter()
                    .zip(0..)
                    .map(|(score, at)| (f64::from(at), score, 0.0))
                    .collect(),
            });
            sensitivity.push(Chart {
                name: (*key).into(),
                titles: [(*key).into(), title.into()],
                categories: values.clone(),
                series: series.into(),
            });
        }
        progress("confirming on fresh seeds");
        let confirm = |keys: &str| {
            let seeded = (1..=3_u64).into_par_iter().map(|step| {
                let scenario = base.with(&format!("{keys} seed={}", first.seed.wrapping_add(step)));
                simulate(&scenario, network, 1, &|_| {})
            });
            let runs: Vec<_> = seeded.collect::<Result<_, _>>()?;
            let estimate = |of: &dyn Fn(&SimReport) -> f64| {
                Estimate::of(&Vec::from_iter(runs.iter().map(of))).expect("there are runs")
            };
            let score = estimate(&|run| objective.of(run));
            let scores = Scores {
                score: score.mean,
                score_ci95: score.ci95.unwrap_or(0.0),
                accepted_load: estimate(&|run| run.accepted_load).mean,
                slowest_rate: estimate(&|run| {
                    run.slowest_flow.as_ref().map_or(0.0, |flow| flow.rate)
                })
                .mean,
                latency_ns: estimate(&|run| run.latency_ns.mean.unwrap_or(0.0)).mean,
            };
            Ok::<_, Diagnostic>((
                scores,
                runs[0].congestion.as_ref().map(congestion_options).unwrap_or_default(),
            ))
        };
        let (off, _) = confirm("congestion-control=off")?;
        let (defaults, _) = confirm("")?;
        let (tuned, options) = confirm(&keys_of(&best))?;
        let helps = tuned.score - tuned.score_ci95.hypot(off.score_ci95) > 1.01 * off.score;
        Ok(Self {
            format_version: 1,
            objective,
            settings: best,
            off,
            defaults,
            tuned,
            helps,
            runs: known.len() + 11,
            options,
            sensitivity,
            warnings: first.warnings,
        })
    }

    /// The best settings as keys of a scenario.
    pub fn keys(&self) -> String {
        format!("congestion-control=on{}", keys_of(&self.settings))
    }
}
