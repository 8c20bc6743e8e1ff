//! Congestion control against distributed routing balancing.

use hopweave_experiment::{Network, Scenario, SimReport};
use hopweave_flow::{Forwarding, rates};
use hopweave_model::Diagnostic;
use hopweave_report::{Chart, Progress, Series};
use hopweave_traffic::Pattern;
use hopweave_tune::{Objective, TunedCongestion};
use serde_json::{Value, json};

use crate::lanes::{two_switches, victim};
use crate::{Report, Runs, Topic, chart};

const MODES: [&str; 4] = ["no control", "tuned CC", "DRB", "both"];
const TREE: &str = "tree:k=4,n=3";

/// Those on which DRB is reported to win come first.
const PATTERNS: [&str; 7] =
    ["shuffle", "bit-reversal", "transpose", "permutation", "shift:21", "bit-complement", HOT];

/// Two hosts each receive from seven greedy senders, and the other hosts send uniform traffic at
/// the load.
const HOT: &str = "hot-endpoint";
const HOT_JOBS: &str = "|hosts=random:48 traffic=uniform |hosts=random:8 traffic=incast load=1 \
                        |hosts=random:8 traffic=incast load=1";

fn accepted(run: &SimReport) -> f64 {
    run.jobs[0].accepted_load
}

fn latency(run: &SimReport) -> f64 {
    run.jobs[0].latency_ns.unwrap_or(f64::NAN)
}

/// A fabric and a pattern, with the settings of congestion control for them.
struct Case {
    keys: String,
    jobs: &'static str,
    tuned: String,
    is_quick: bool,
}

impl Case {
    /// Tunes for throughput, which is what it is judged by.
    fn tuned(fabric: &str, traffic: &str, is_quick: bool) -> Result<Self, Diagnostic> {
        let keys = format!("fabric={fabric} engine=ftree lmc=2 traffic={traffic}");
        let jobs = if traffic == HOT { HOT_JOBS } else { "" };
        let scenario =
            Scenario::default().with(&format!("{keys} {} {jobs}", Self::window(true, is_quick)));
        let tuned = TunedCongestion::search(
            &scenario,
            &Network::new(&scenario)?,
            Objective::Throughput,
            &|_| {},
        )?
        .keys();
        Ok(Self { keys, jobs, tuned, is_quick })
    }

    /// Congestion control takes much longer to settle than the rest.
    fn window(throttles: bool, is_quick: bool) -> &'static str {
        if throttles && !is_quick {
            "warmup=1ms duration=600us"
        } else {
            "warmup=150us duration=150us"
        }
    }

    fn mode(&self, mode: usize, more: &str) -> String {
        let [pace, paths] = [(mode % 2 == 1, &*self.tuned), (mode >= 2, "paths=drb")]
            .map(|(is_on, keys)| if is_on { keys } else { "" });
        format!(
            "{} {pace} {paths} {} {more} {}",
            self.keys,
            Self::window(mode % 2 == 1, self.is_quick),
            self.jobs
        )
    }

    /// Every mode at every load.
    fn curves(&self, loads: &[f64], seeds: u64) -> Result<Vec<Runs>, Diagnostic> {
        Runs::each(
            &Vec::from_iter((0..4).flat_map(|mode| {
                loads.iter().map(move |load| self.mode(mode, &format!("load={load}")))
            })),
            seeds,
        )
    }
}

fn throughput_row(fabric: &str, traffic: &str, modes: [&Runs; 4]) -> Value {
    let mut row = json!({ "fabric": fabric, "traffic": traffic });
    for (key, runs) in ["no_control", "tuned_cc", "drb", "both"].into_iter().zip(modes) {
        let load = runs.estimate(accepted);
        (row[key], row[format!("{key}_ci95")]) = (load.mean.into(), load.ci95.into());
    }
    let gain = modes[2].gain(modes[1], accepted);
    (row["drb_over_cc_gain"], row["drb_over_cc_gain_ci95"]) = (gain.mean.into(), gain.ci95.into());
    row
}

/// The mean max-min rate with each flow split evenly over its four paths, where flows are the same
/// for every seed.
fn max_min(case: &Case, traffic: &str) -> Result<Option<f64>, Diagnostic> {
    let network = Network::new(&Scenario::default().with(&case.keys))?;
    let flows = Pattern::parse(traffic)
        .filter(|_| traffic != "permutation")
        .and_then(|pattern| pattern.flows(&network.subnet.fabric, 1).ok()?);
    Ok(flows
        .and_then(|flows| {
            rates(&network.subnet.fabric, Forwarding::EveryLid(&network.routing.lfts), &flows)
        })
        .map(|rates| rates.mean()))
}

fn two_switch_topic() -> Result<Topic, Diagnostic> {
    let row = |(name, keys): (&str, &str)| {
        let runs = Runs::new(
            &format!(
                "{} buffer=64KiB warmup=5ms duration=10ms {keys}",
                two_switches((3, 2, 2), 12)
            ),
            3,
        )?;
        let pair = |first: usize| {
            runs.mean(|run| (run.flows[first].rate + run.flows[first + 1].rate) / 2.0)
        };
        Ok(
            json!({ "control": name, "victim": runs.mean(victim), "remote_contributor": pair(0), "local_contributor": pair(2) }),
        )
    };
    let modes = [
        ("none", ""),
        ("CC, defaults", "congestion-control=on"),
        ("CC, timer of 2 us", "congestion-control=on cc-ccti-timer=2"),
        ("CC, marking rate 2048", "congestion-control=on cc-marking-rate=2048"),
    ];
    let text = "Two remote and two local senders overload one host, and a victim shares the \
                trunk, which has twice a host's rate. The ideal is 1 for the victim and 1/4 for \
                each contributor. With a timer that outruns the marks, congestion control does \
                little.";
    Ok(Topic {
        name: "two_switches",
        title: "Congestion control frees a victim".into(),
        text: text.into(),
        rows: modes.into_iter().map(row).collect::<Result<_, Diagnostic>>()?,
        ..Topic::default()
    })
}

fn burst_topic(transpose: &Case) -> Result<Topic, Diagnostic> {
    let modes = [
        ("no control", 0, ""),
        ("tuned CC", 1, ""),
        ("round-robin", 0, "paths=round-robin"),
        ("random", 0, "paths=random"),
        ("DRB", 2, ""),
        ("PR-DRB", 2, "paths=pr-drb"),
        ("both", 3, ""),
    ];
    let bursts = format!(
        "load=0.15 burst=30us warmup=1ms duration={}ms",
        if transpose.is_quick { 1 } else { 6 }
    );
    let runs = Runs::each(
        &modes.map(|(_, mode, keys)| transpose.mode(mode, &format!("{keys} {bursts}"))),
        3,
    )?;
    let rows = modes.iter().zip(&runs).map(|((name, ..), runs)| {
        let mean = runs.estimate(latency);
        let disorder = runs.mean(|run| run.arrived_out_of_order.unwrap_or(0.0));
        json!({ "control": name, "latency_ns": mean.mean, "latency_ns_ci95": mean.ci95, "p99_ns": runs.mean(|run| run.latency_ns.p99.unwrap_or(0.0)), "out_of_order": disorder })
    });
    let run = Runs::new(&transpose.mode(2, "warmup=0 duration=400us load=0.5 stop=60us"), 1)?;
    let points = run.0[0]
        .open_paths_over_time
        .iter()
        .map(|&(ns, width)| (ns / 1000.0, width, 0.0))
        .collect();
    let charts = vec![Chart {
        name: "open_paths".into(),
        titles: ["time (µs)".into(), "open paths of a mean flow".into()],
        categories: Vec::new(),
        series: vec![Series { label: String::new(), points }],
    }];
    let text = "Transpose on 64 hosts at a mean load of 0.15, in bursts at line rate of 30 us on \
                average. Blind spreading over all four paths is the control: it needs no \
                feedback, and reorders even when nothing is congested. The plot shows one burst \
                of 60 us, after which the paths close again.";
    Ok(Topic {
        name: "bursts",
        title: "Bursts".into(),
        text: text.into(),
        rows: rows.collect(),
        charts,
    })
}

pub(crate) fn run(is_quick: bool, progress: Progress) -> Result<Report, Diagnostic> {
    let (patterns, loads): (&[&str], &[f64]) = if is_quick {
        (&["transpose"], &[0.2, 1.0])
    } else {
        (&PATTERNS, &[0.05, 0.15, 0.22, 0.3, 0.45, 0.6, 0.8, 1.0])
    };
    let mut cases = Vec::new();
    let mut rows = Vec::new();
    let mut delays = Vec::new();
    let mut charts = Vec::new();
    let mut larger = Vec::new();
    for &traffic in patterns {
        progress(&format!("{traffic} on 64 hosts"));
        let case = Case::tuned(TREE, traffic, is_quick)?;
        let runs = case.curves(loads, 3)?;
        let name = traffic.split(':').next().unwrap_or_default();
        let full = [1, 2, 3, 4].map(|mode| &runs[mode * loads.len() - 1]);
        let mut row = throughput_row(TREE, traffic, full);
        row["max-min_on_4_paths"] = max_min(&case, traffic)?.into();
        rows.push(row);
        if PATTERNS[..3].contains(&traffic) {
            let load =
                0.95 * full[0].mean(|run| run.slowest_flow.as_ref().map_or(0.0, |flow| flow.rate));
            let pair = Runs::each(&[1, 2].map(|mode| case.mode(mode, &format!("load={load}"))), 3)?;
            let cc = pair[0].estimate(latency);
            let drb = pair[1].estimate(latency);
            let change = pair[1].gain(&pair[0], latency);
            delays.push(json!({ "traffic": traffic, "load": load, "tuned_cc_ns": cc.mean, "tuned_cc_ns_ci95": cc.ci95, "drb_ns": drb.mean, "drb_ns_ci95": drb.ci95, "drb_over_cc": 1.0 + change.mean, "drb_over_cc_ci95": change.ci95, "published": "below 0.5" }));
        }
        let across = format!("offered load, {traffic}");
        charts.push(chart(
            format!("{name}_throughput"),
            [&across, "accepted load"],
            &MODES,
            loads,
            &runs,
            |run| Some(accepted(run)),
        ));
        charts.push(chart(
            format!("{name}_latency"),
            [&across, "mean latency (ns)"],
            &MODES,
            loads,
            &runs,
            |run| {
                (run.outcome == "steady"
                    || (traffic == HOT && accepted(run) > 0.95 * run.jobs[0].offered_load?))
                    .then(|| latency(run))
            },
        ));
        cases.push((traffic, case));
    }
    let worn = "tree:k=4,n=3,lost-links=12";
    let large = "fat-tree:radix=16,levels=3";
    let fabrics =
        [(worn, 7), ("tree:k=4,n=4", 6), (large, 3), (&*format!("{large},lost-links=100"), 3)]
            .map(|(fabric, count)| (fabric.to_owned(), count));
    let mut more_charts = Vec::new();
    for (fabric, count) in fabrics.iter().take(if is_quick { 1 } else { 4 }) {
        for (traffic, small) in cases.iter().take(*count) {
            progress(&format!("{traffic} on {fabric}"));
            let case = Case {
                keys: small.keys.replace(TREE, fabric),
                jobs: small.jobs,
                tuned: small.tuned.clone(),
                is_quick,
            };
            let loads: &[f64] =
                if *traffic == "transpose" && !is_quick { &[0.1, 0.3, 1.0] } else { &[1.0] };
            let runs = case.curves(loads, if *count == 3 { 1 } else { 2 })?;
            larger.push(throughput_row(
                fabric,
                traffic,
                [1, 2, 3, 4].map(|mode| &runs[mode * loads.len() - 1]),
            ));
            let name = format!("fabric_{}", more_charts.len() + 1);
            let across = format!("offered load, {traffic} on {fabric}");
            more_charts.extend((loads.len() > 1).then(|| {
                chart(name, [&across, "accepted load"], &MODES, loads, &runs, |run| {
                    Some(accepted(run))
                })
            }));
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
    let transpose = cases
        .iter()
        .find(|(traffic, _)| *traffic == "transpose")
        .map(|(_, case)| case)
        .expect("both lists have it");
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
        two_switch_topic()?,
    ];
    Ok(Report::new(headline, topics))
}
