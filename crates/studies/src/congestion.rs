//! Congestion control against distributed routing balancing.

use hopweave_experiment::{Hosts, JobSpec, Network, PathMode, RunOutcome, Scenario, SimReport};
use hopweave_flow::{Forwarding, rates};
use hopweave_model::Diagnostic;
use hopweave_report::{Chart, Progress, Series};
use hopweave_route::Ftree;
use hopweave_traffic::Pattern;
use hopweave_tune::{Objective, TunedCongestion};
use serde_json::{Value, json};

use crate::lanes::{incast, two_switches, victim};
use crate::{Report, Runs, StudyOptions, Topic, chart, us};

/// What senders do about congestion.
#[derive(Clone, Copy, PartialEq)]
enum Control {
    None,
    Throttle,
    Drb,
    Both,
}

const CONTROLS: [Control; 4] = [Control::None, Control::Throttle, Control::Drb, Control::Both];
const LABELS: [&str; 4] = ["no control", "tuned CC", "DRB", "both"];
const TREE: &str = "tree:k=4,n=3";

/// A name with its pattern. Without one, two hosts each receive from seven greedy senders, and the
/// other hosts send uniform traffic at the load.
type Workload = (&'static str, Option<Pattern>);

/// The three patterns on which DRB is reported to win come first.
const WORKLOADS: [Workload; 7] = [
    ("shuffle", Some(Pattern::Shuffle)),
    ("bit-reversal", Some(Pattern::BitReversal)),
    ("transpose", Some(Pattern::Transpose)),
    ("permutation", Some(Pattern::Permutation)),
    ("shift:21", Some(Pattern::Shift(Some(21)))),
    ("bit-complement", Some(Pattern::BitComplement)),
    ("hot-endpoint", None),
];
const TRANSPOSE: Workload = WORKLOADS[2];

fn accepted(run: &SimReport) -> f64 {
    run.jobs[0].accepted_load
}

fn latency(run: &SimReport) -> f64 {
    run.jobs[0].latency_ns.unwrap_or(f64::NAN)
}

/// A fabric and a pattern, with the settings of congestion control for them.
#[derive(Clone)]
struct Case {
    base: Scenario,
    tuned: TunedCongestion,
    options: StudyOptions,
}

/// Congestion control takes much longer to settle than the rest.
fn timed(scenario: &Scenario, throttles: bool, options: StudyOptions) -> Scenario {
    if throttles && !options.is_quick {
        scenario.warmup(us(1000)).duration(us(600))
    } else {
        scenario.warmup(us(150)).duration(us(150))
    }
}

impl Case {
    /// Tunes for throughput, which is what the case is judged by.
    fn tuned(pattern: Option<Pattern>, options: StudyOptions) -> Result<Self, Diagnostic> {
        let tree = options.on(TREE).engine(&Ftree).lmc(2);
        let uniform = JobSpec::default().hosts(Hosts::Random(48));
        let base = match pattern {
            Some(pattern) => tree.pattern(pattern),
            None => tree.with_jobs([uniform, incast(8).load(1.0), incast(8).load(1.0)]),
        };
        let scenario = timed(&base, true, options);
        let network = Network::new(&scenario)?;
        let tuned = TunedCongestion::search(&scenario, &network, Objective::Throughput, &|_| {})?;
        Ok(Self { base, tuned, options })
    }

    fn under(&self, control: Control) -> Scenario {
        let throttles = matches!(control, Control::Throttle | Control::Both);
        let mut scenario = timed(&self.base, throttles, self.options);
        if matches!(control, Control::Drb | Control::Both) {
            scenario.paths = Some(PathMode::Drb);
        }
        if throttles { self.tuned.applied_to(&scenario) } else { scenario }
    }

    /// Every control at every load.
    fn curves(&self, loads: &[f64], seeds: u64) -> Result<Vec<Runs>, Diagnostic> {
        let curve = |control| loads.iter().map(move |&load| self.under(control).load(load));
        Runs::each(CONTROLS.into_iter().flat_map(curve), seeds)
    }
}

fn throughput_row(fabric: &str, traffic: &str, modes: [&Runs; 4]) -> Value {
    let mut row = json!({ "fabric": fabric, "traffic": traffic });
    for (key, runs) in ["no_control", "tuned_cc", "drb", "both"].into_iter().zip(modes) {
        let load = runs.estimate(accepted);
        row[key] = load.mean.into();
        row[format!("{key}_ci95")] = load.ci95.into();
    }
    let gain = modes[2].gain(modes[1], accepted);
    row["drb_over_cc_gain"] = gain.mean.into();
    row["drb_over_cc_gain_ci95"] = gain.ci95.into();
    row
}

/// The mean max-min rate with each flow split evenly over its four paths, where flows are the same
/// for every seed.
fn max_min(case: &Case, pattern: Option<Pattern>) -> Result<Option<f64>, Diagnostic> {
    let Some(pattern) = pattern.filter(|&own| own != Pattern::Permutation) else { return Ok(None) };
    let Network { subnet, routing, .. } = Network::new(&case.base)?;
    let flows = pattern.flows(&subnet.fabric, case.options.seed)?.unwrap_or_default();
    Ok(rates(&subnet.fabric, Forwarding::EveryLid(&routing.lfts), &flows).map(|rates| rates.mean()))
}

fn two_switch_topic(options: StudyOptions) -> Result<Topic, Diagnostic> {
    let off = two_switches(options, (3, 2, 2), 12).warmup(us(5000)).duration(us(10_000));
    let on = off.congestion_control(true);
    let mut rows = Vec::new();
    for (name, scenario) in [
        ("none", &off),
        ("CC, defaults", &on),
        ("CC, timer of 2 us", &on.cc_ccti_timer(2)),
        ("CC, marking rate 2048", &on.cc_marking_rate(2048)),
    ] {
        let runs = Runs::new(scenario, 3)?;
        let pair = |first: usize| {
            runs.mean(|run| (run.flows[first].rate + run.flows[first + 1].rate) / 2.0)
        };
        rows.push(json!({
            "control": name, "victim": runs.mean(victim),
            "remote_contributor": pair(0), "local_contributor": pair(2),
        }));
    }
    let text = "Two remote and two local senders overload one host, and a victim shares the \
                trunk, which has twice a host's rate. The ideal is 1 for the victim and 1/4 for \
                each contributor. With a timer that outruns the marks, congestion control does \
                little.";
    Ok(Topic::new("two_switches", "Congestion control frees a victim", text, rows, Vec::new()))
}

fn burst_topic(transpose: &Case) -> Result<Topic, Diagnostic> {
    let [plain, throttled, drb, both] = CONTROLS.map(|control| transpose.under(control));
    let modes = [
        ("no control", &plain),
        ("tuned CC", &throttled),
        ("round-robin", &plain.paths(PathMode::RoundRobin)),
        ("random", &plain.paths(PathMode::Random)),
        ("DRB", &drb),
        ("PR-DRB", &plain.paths(PathMode::PrDrb)),
        ("both", &both),
    ];
    let duration = us(transpose.options.pick(1000, 6000));
    let bursty =
        |mode: &Scenario| mode.load(0.15).burst(us(30)).warmup(us(1000)).duration(duration);
    let runs = Runs::each(modes.map(|(_, mode)| bursty(mode)), 3)?;
    let rows = modes.iter().zip(&runs).map(|((name, _), runs)| {
        let mean = runs.estimate(latency);
        json!({
            "control": name, "latency_ns": mean.mean, "latency_ns_ci95": mean.ci95,
            "p99_ns": runs.mean(|run| run.latency_ns.p99.unwrap_or(0.0)),
            "out_of_order": runs.mean(|run| run.arrived_out_of_order.unwrap_or(0.0)),
        })
    });
    let run = Runs::new(&drb.warmup(us(0)).duration(us(400)).load(0.5).stop(us(60)), 1)?;
    let points = run.0[0]
        .open_paths_over_time
        .iter()
        .map(|&(ns, width)| (ns / 1000.0, width, 0.0))
        .collect();
    let charts = vec![Chart {
        is_log: [false; 2],
        name: "open_paths".into(),
        titles: ["time (µs)".into(), "open paths of a mean flow".into()],
        categories: Vec::new(),
        series: vec![Series { label: String::new(), points }],
    }];
    let text = "Transpose on 64 hosts at a mean load of 0.15, in bursts at line rate of 30 us on \
                average. Blind spreading over all four paths is the control: it needs no \
                feedback, and reorders even when nothing is congested. The plot shows one burst \
                of 60 us, after which the paths close again.";
    Ok(Topic::new("bursts", "Bursts", text, rows.collect(), charts))
}

/// Tuned congestion control beside DRB, at this load.
fn latency_row(case: &Case, traffic: &str, load: f64) -> Result<Value, Diagnostic> {
    let pair =
        Runs::each([Control::Throttle, Control::Drb].map(|own| case.under(own).load(load)), 3)?;
    let cc = pair[0].estimate(latency);
    let drb = pair[1].estimate(latency);
    let change = pair[1].gain(&pair[0], latency);
    Ok(json!({
        "traffic": traffic, "load": load, "tuned_cc_ns": cc.mean, "tuned_cc_ns_ci95": cc.ci95,
        "drb_ns": drb.mean, "drb_ns_ci95": drb.ci95, "drb_over_cc": 1.0 + change.mean,
        "drb_over_cc_ci95": change.ci95, "published": "below 0.5",
    }))
}

pub(crate) fn run(options: StudyOptions, progress: Progress) -> Result<Report, Diagnostic> {
    let workloads: &[_] = options.pick(&[TRANSPOSE], &WORKLOADS);
    let loads: &[f64] = options.pick(&[0.2, 1.0], &[0.05, 0.15, 0.22, 0.3, 0.45, 0.6, 0.8, 1.0]);
    let throughput = |name, across: &str, loads: &[f64], runs: &[Runs]| {
        chart(name, [across, "accepted load"], &LABELS, loads, runs, |run| Some(accepted(run)))
    };
    let mut cases = Vec::new();
    let mut rows = Vec::new();
    let mut delays = Vec::new();
    let mut charts = Vec::new();
    let mut larger = Vec::new();
    for &workload @ (traffic, pattern) in workloads {
        progress(&format!("{traffic} on 64 hosts"));
        let case = Case::tuned(pattern, options)?;
        let runs = case.curves(loads, 3)?;
        let name = traffic.split(':').next().unwrap_or_default();
        let full = [1, 2, 3, 4].map(|mode| &runs[mode * loads.len() - 1]);
        let mut row = throughput_row(TREE, traffic, full);
        row["max-min_on_4_paths"] = max_min(&case, pattern)?.into();
        rows.push(row);
        if WORKLOADS[..3].contains(&workload) {
            let load =
                0.95 * full[0].mean(|run| run.slowest_flow.as_ref().map_or(0.0, |flow| flow.rate));
            delays.push(latency_row(&case, traffic, load)?);
        }
        let across = format!("offered load, {traffic}");
        charts.push(throughput(format!("{name}_throughput"), &across, loads, &runs));
        // Hot endpoints saturate every run, so there the uniform job alone decides.
        let if_carried = |run: &SimReport| {
            let is_carried = run.outcome == RunOutcome::Steady
                || (pattern.is_none() && accepted(run) > 0.95 * run.jobs[0].offered_load?);
            is_carried.then(|| latency(run))
        };
        let titles = [&across, "mean latency (ns)"];
        charts.push(chart(format!("{name}_latency"), titles, &LABELS, loads, &runs, if_carried));
        cases.push((traffic, case));
    }
    // Each with the number of workloads that it takes, and of seeds.
    let fabrics = [
        ("tree:k=4,n=3,lost-links=12", 7, 2),
        ("tree:k=4,n=4", 6, 2),
        ("fat-tree:radix=16,levels=3", 3, 1),
        ("fat-tree:radix=16,levels=3,lost-links=100", 3, 1),
    ];
    let mut more_charts = Vec::new();
    for &(fabric, count, seeds) in &fabrics[..options.pick(1, 4)] {
        for (traffic, small) in cases.iter().take(count) {
            progress(&format!("{traffic} on {fabric}"));
            let case = Case { base: small.base.fabric(fabric.into()), ..small.clone() };
            let is_plotted = *traffic == TRANSPOSE.0 && !options.is_quick;
            let loads: &[f64] = if is_plotted { &[0.1, 0.3, 1.0] } else { &[1.0] };
            let runs = case.curves(loads, seeds)?;
            let full = [1, 2, 3, 4].map(|mode| &runs[mode * loads.len() - 1]);
            larger.push(throughput_row(fabric, traffic, full));
            if is_plotted {
                let name = format!("fabric_{}", more_charts.len() + 1);
                let across = format!("offered load, {traffic} on {fabric}");
                more_charts.push(throughput(name, &across, loads, &runs));
            }
        }
    }
    progress("bursts, and two switches");
    let gains: Vec<_> = rows
        .iter()
        .take(3)
        .filter_map(|row| row["drb_over_cc_gain"].as_f64())
        .map(|gain| 100.0 * gain)
        .collect();
    let least = gains.iter().copied().fold(f64::MAX, f64::min);
    let most = gains.iter().copied().fold(f64::MIN, f64::max);
    let headline = format!(
        "Where routes collide, DRB carries {least:.0}% to {most:.0}% more than tuned congestion \
         control. The published range is 38% to 81%."
    );
    let (_, transpose) =
        cases.iter().find(|case| case.0 == TRANSPOSE.0).expect("both lists have it");
    let topics = vec![
        Topic::new(
            "throughput",
            "Throughput on a 4-ary 3-tree",
            "Accepted load with every sender greedy, under d-mod-k with four LIDs for each host. \
             Congestion control is tuned for each pattern by the search of tune-cc. Mex Uc (2008) \
             reports that DRB carries 38% to 81% more. No pace can beat the capacity of the one \
             route, so the gain is set by how many routes collide. Shifts and the complement have \
             no collision, and DRB gains nothing. With hot endpoints, two hosts each receive from \
             seven greedy senders and the figures are for uniform traffic among the other 48: \
             more paths only spread the congestion. The max-min rate is for an even split, which \
             DRB may beat. Latency is plotted only where the load is carried.",
            rows,
            charts,
        ),
        Topic::new(
            "latency",
            "Latency at a load that congestion control barely carries",
            "The load is 95% of what the slowest flow gets on its one route. Packets arrive at \
             random.",
            delays,
            Vec::new(),
        ),
        Topic::new(
            "larger",
            "Worn and larger trees",
            "The same with up to 1,024 hosts. Congestion control keeps the settings that were \
             tuned for each pattern on 64 hosts.",
            larger,
            more_charts,
        ),
        burst_topic(transpose)?,
        two_switch_topic(options)?,
    ];
    Ok(Report::new(headline, topics))
}
