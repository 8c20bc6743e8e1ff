//! The closed loop beside no control, and beside an oracle that knows the traffic.

use std::fmt::Write;

use hopweave_control::{Action, Decision, Pilot, Plant, Rules, fly};
use hopweave_experiment::Scenario;
use hopweave_model::{Diagnostic, Random, Sl};
use hopweave_operate::{ModelOptions, ModelPlant, Truth};
use hopweave_report::{Chart, Progress, Series};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::{Report, Topic};

/// Eight leaves and four spines of 8 ports, at 32 Gb/s.
const SMALL: &str = "fabric=fat-tree:radix=8,levels=2,link=QDR engine=ftree";
const MIDDLE: &str = "fabric=fat-tree:radix=8,levels=3 engine=ftree";
const LARGE: &str = "fabric=fat-tree:radix=36,levels=2 engine=ftree";

const CONTROLS: [&str; 3] = ["no control", "pilot", "oracle"];

/// One scenario under each of [`CONTROLS`], with the pilot's decisions.
struct Flight {
    truths: [Vec<Truth>; 3],
    decisions: Vec<Decision>,
}

impl Flight {
    /// The oracle has tables for the true flows, and the keys of `ideal`.
    fn new(keys: &str, ideal: &str, options: &ModelOptions) -> Result<Self, Diagnostic> {
        let scenario = Scenario::default().with(keys);
        let mut decisions = Vec::new();
        let passive = ModelOptions { slow_sl: None, retunes_cc: false, ..options.clone() };
        let [mut idle, mut flown, mut oracle] = [
            ModelPlant::new(scenario.clone(), passive.clone())?,
            ModelPlant::new(scenario.clone(), options.clone())?,
            ModelPlant::new(scenario.with(ideal), passive)?,
        ];
        oracle.is_oracle = ideal.is_empty();
        fly(
            &mut Pilot::new(Rules { has_slow_lane: options.slow_sl.is_some(), ..Rules::default() }),
            &mut flown,
            &mut decisions,
            true,
        )?;
        while idle.observe()?.and(oracle.observe()?).is_some() {}
        Ok(Self { truths: [idle.truths, flown.truths, oracle.truths], decisions })
    }

    fn changes(&self) -> usize {
        self.decisions.iter().filter(|decision| decision.action != Action::Hold).count()
    }

    fn means(&self, of: impl Fn(&Truth) -> f64) -> [f64; 3] {
        self.truths
            .each_ref()
            .map(|truths| truths.iter().map(&of).sum::<f64>() / truths.len() as f64)
    }

    fn ends(&self, of: impl Fn(&Truth) -> f64) -> [f64; 3] {
        self.truths.each_ref().map(|truths| truths.last().map_or(0.0, &of))
    }

    fn row(&self, case: &str, [idle, flown, oracle]: [f64; 3]) -> Value {
        json!({ "case": case, "no_control": idle, "pilot": flown, "oracle": oracle, "pilot_gain": flown / idle - 1.0, "changes": self.changes() })
    }

    fn chart(&self, name: &str, title: &str, of: impl Fn(&Truth) -> f64) -> Chart {
        let curve = |(label, truths): (&&str, &Vec<Truth>)| Series {
            label: (*label).into(),
            points: truths.iter().step_by(2).map(|truth| (truth.time, of(truth), 0.0)).collect(),
        };
        Chart {
            name: name.into(),
            titles: ["seconds".into(), title.into()],
            categories: Vec::new(),
            series: CONTROLS.iter().zip(&self.truths).map(curve).collect(),
        }
    }
}

fn all(
    cases: &[(&str, String)],
    ideal: &str,
    options: &ModelOptions,
) -> Result<Vec<Flight>, Diagnostic> {
    cases.par_iter().with_max_len(1).map(|(_, keys)| Flight::new(keys, ideal, options)).collect()
}

fn permutations(is_quick: bool) -> Result<Topic, Diagnostic> {
    let fabrics = [
        ("32 hosts, QDR, 8 ports", SMALL),
        ("128 hosts, 3 levels", MIDDLE),
        ("648 hosts, 2 levels", LARGE),
        ("a torus of 64 hosts", "fabric=torus:dims=4x4,hosts=4,trunk=2"),
    ];
    let cases = Vec::from_iter(
        fabrics
            .iter()
            .filter(|case| !is_quick || case.1 != LARGE)
            .map(|(name, fabric)| (*name, format!("{fabric} traffic=permutation"))),
    );
    let flights = all(
        &cases,
        "",
        &ModelOptions { shows_waits: false, samples: 72, ..ModelOptions::default() },
    )?;
    let row = |((name, _), flight): (&(&str, String), &Flight)| {
        let mut row = flight.row(name, flight.ends(|truth| truth.rate));
        row["pilot_at_its_worst"] =
            flight.truths[1].iter().map(|truth| truth.rate).fold(1.0, f64::min).into();
        row
    };
    let text = "Each host sends to one other, on the flow model. The pilot sees data counters \
                with 1% noise and no waits. The rates are those after 72 samples, or about 12 \
                rounds. The first fabric is built of the same kind of switches as CELLIA, the \
                cluster for which such a loop was proposed; that proposal gives no figures.";
    let chart = flights[flights.len() - 2].chart("permutation", "mean rate", |truth| truth.rate);
    Ok(Topic::new(
        "permutations",
        "An unknown permutation",
        text,
        cases.iter().zip(&flights).map(row).collect(),
        vec![chart],
    ))
}

/// Jobs of 32 scattered hosts in four slots, each replaced after this many seconds, the slots out
/// of step.
fn churn(lasts: usize, end: usize) -> String {
    let mut keys = MIDDLE.to_owned();
    let mut hosts = Vec::from_iter(1..=128);
    Random::new(1, "slots", 0).shuffle(&mut hosts);
    for (slot, hosts) in hosts.chunks(32).enumerate() {
        let names = hosts.iter().map(|host| format!("{host:03}")).collect::<Vec<_>>().join(",");
        for stop in (lasts - slot * lasts / 4..end + lasts).step_by(lasts) {
            _ = write!(
                keys,
                " |traffic=permutation hosts=node[{names}] start={}s stop={stop}s",
                stop.saturating_sub(lasts)
            );
        }
    }
    keys
}

fn changing(is_quick: bool) -> Result<Topic, Diagnostic> {
    let end = if is_quick { 300 } else { 1800 };
    let whole = |lasts: usize| {
        (0..end).step_by(lasts).fold(MIDDLE.to_owned(), |keys, start| {
            format!(
                "{keys} |traffic=permutation hosts=node[001-128] start={start}s stop={}s",
                start + lasts
            )
        })
    };
    let cases = [
        ("a job of 32 hosts is replaced every 150 s", churn(600, end)),
        ("a job is replaced every 30 s", churn(120, end)),
        ("all traffic changes every 30 s", whole(30)),
        ("all changes every 12 s", whole(12)),
        ("all changes every 5 s", whole(5)),
        ("a shift, which needs nothing", format!("{SMALL} traffic=shift")),
    ];
    let flights = all(&cases, "", &ModelOptions { samples: end, ..ModelOptions::default() })?;
    let text = format!(
        "The mean rate over {end} samples of a second, on the flow model. A round takes six. The \
         pilot knows which hosts each job has, and not its flows. Traffic that does not outlast a \
         search gains nothing, and the pilot then waits ever longer before it tries."
    );
    let rows = cases
        .iter()
        .zip(&flights)
        .map(|((name, _), flight)| flight.row(name, flight.means(|truth| truth.rate)))
        .collect();
    Ok(Topic::new(
        "jobs",
        "Jobs that come and go",
        &text,
        rows,
        vec![flights[0].chart("jobs", "mean rate", |truth| truth.rate)],
    ))
}

fn hot_spots() -> Result<Topic, Diagnostic> {
    let incast = |hot: u32, others: [u32; 2], times: &str| {
        format!(
            "|traffic=node01>node{hot:02},node02>node{hot:02},node{:02}>node{hot:02},node{:\
             02}>node{hot:02} {times}",
            others[0], others[1]
        )
    };
    let jobs = format!(
        "|traffic=node06>node12 {} {}",
        incast(7, [8, 9], "start=10s stop=100s"),
        incast(10, [8, 11], "start=100s stop=190s")
    );
    let packets = ModelOptions { by_packets: true, samples: 240, ..ModelOptions::default() };
    let lane = Flight::new(
        &format!("fabric=mesh:dims=2,hosts=6 buffer=64KiB duration=1ms {jobs}"),
        "sl-policy=least-conflict vls=3",
        &ModelOptions { slow_sl: Some(Sl(1)), ..packets.clone() },
    )?;
    let keys = format!(
        "fabric=mesh:dims=2,hosts=6,trunk-link=HDR buffer=64KiB congestion-control=on \
         cc-marking-rate=2047 warmup=3ms duration=2ms {jobs}"
    );
    let marking =
        Flight::new(&keys, "cc-marking-rate=1", &ModelOptions { retunes_cc: true, ..packets })?;
    let victim = |truth: &Truth| truth.job_rates[0];
    let text = "The rate of a victim that shares a trunk with two of the four senders to a hot \
                host, on the packet model. The hot spot starts at 10 s, moves at 100 s and ends \
                at 190 s. The oracle gives each receiver its own lane, or has a marking rate of 1 \
                throughout. In the second case congestion control starts far too gentle, and the \
                trunk has twice the rate. Flows change lanes at once here; on hardware only new \
                connections do.";
    let rows = vec![
        lane.row("a slow lane", lane.means(victim)),
        marking.row("retuned congestion control", marking.means(victim)),
    ];
    Ok(Topic::new(
        "hot_spot",
        "A moving hot spot",
        text,
        rows,
        vec![
            lane.chart("slow_lane", "the victim's rate", victim),
            marking.chart("marking", "the victim's rate", victim),
        ],
    ))
}

/// Each rank sends to two fixed partners in turn, and computes between.
fn trace() -> String {
    let mut text = "num_ranks 32\n".to_owned();
    for rank in 0..32 {
        _ = writeln!(text, "rank {rank} {{");
        for (step, partner) in [rank ^ 21, rank ^ 21, rank ^ 21, rank ^ 10].into_iter().enumerate()
        {
            _ = writeln!(
                text,
                "s{step}: send 1048576b to {partner} tag {step}\nr{step}: recv 1048576b from \
                 {partner} tag {step}"
            );
            text.extend(step.checked_sub(1).map(|last| format!("s{step} requires r{last}\n")));
        }
        text += "}\n";
    }
    text
}

fn applications(is_quick: bool) -> Result<Topic, Diagnostic> {
    let unwritable = |error: std::io::Error| {
        Diagnostic::error(
            "study::temporary",
            format!("cannot write a trace: {error}"),
            "make room in the temporary folder",
        )
    };
    let file = tempfile::Builder::new().suffix(".goal").tempfile().map_err(unwritable)?;
    std::fs::write(&file, trace()).map_err(unwritable)?;
    let path = file.path().display();
    let size = if is_quick { 1 } else { 4 };
    let case = |name, keys: &str| (name, format!("{SMALL} hosts=random:32 {keys}"));
    let cases = [
        case("ring all-reduce", &format!("traffic=all-reduce-ring message={}MiB", 2 * size)),
        case("all-to-all", &format!("traffic=all-to-all message={}KiB", 64 * size)),
        case("halo exchange", &format!("traffic=halo message={}KiB iterations=2", 256 * size)),
        case("a GOAL trace of pairwise exchanges", &format!("traffic={path}")),
    ];
    let flights = all(
        &cases,
        "",
        &ModelOptions { by_packets: true, samples: 96, ..ModelOptions::default() },
    )?;
    let row = |((name, _), flight): (&(&str, String), &Flight)| {
        let [idle, flown, oracle] =
            flight.ends(|truth| truth.completion_ns.unwrap_or(f64::NAN) / 1000.0);
        json!({ "case": name, "no_control_us": idle, "pilot_us": flown, "oracle_us": oracle, "pilot_gain": idle / flown - 1.0, "changes": flight.changes() })
    };
    let text = "The time of one run on 32 QDR hosts in random order, on the packet model, after \
                the application has repeated for 16 rounds. Counters give only the mean over its \
                phases. So the pilot helps where the same flows collide throughout, and sees \
                nothing to mend where collisions pass from link to link. The oracle knows the \
                pairs, and not their phases.";
    Ok(Topic::new(
        "applications",
        "Applications",
        text,
        cases.iter().zip(&flights).map(row).collect(),
        Vec::new(),
    ))
}

pub(crate) fn run(is_quick: bool, progress: Progress) -> Result<Report, Diagnostic> {
    progress("permutations");
    let mut topics = vec![permutations(is_quick)?];
    progress("jobs that come and go");
    topics.push(changing(is_quick)?);
    progress("a moving hot spot");
    topics.push(hot_spots()?);
    progress("applications");
    topics.push(applications(is_quick)?);
    let [idle, flown, oracle] = ["no_control", "pilot", "oracle"]
        .map(|key| topics[0].rows[1][key].as_f64().unwrap_or_default());
    let rows = topics
        .iter()
        .flat_map(|topic| &topic.rows)
        .filter(|row| row["pilot_gain"].as_f64() < Some(0.02));
    let vain = rows.filter_map(|row| row["case"].as_str()).collect::<Vec<_>>().join("; ");
    let headline = format!(
        "From counters alone, the pilot takes a permutation on 128 hosts from {idle:.2} of line \
         rate to {flown:.2}, where an oracle has {oracle:.2}. It gains under 2% in these cases: \
         {vain}."
    );
    Ok(Report::new(headline, topics))
}
