//! The levels of adaptivity, and the ways to restore order.

use hopweave_experiment::{Network, Scenario, SimReport, peak_load};
use hopweave_model::Diagnostic;
use hopweave_report::{Chart, Progress, Series};
use hopweave_sim::Estimate;
use hopweave_tune::Sizing;
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::{Report, Runs, Topic, chart};

/// The first is the baseline.
const LEVELS: [(&str, &str); 7] = [
    ("updn", "engine=updn"),
    ("dfsssp", "engine=dfsssp"),
    ("weave", "engine=weave"),
    ("source", "engine=updn lmc=2 paths=random"),
    ("partial", "engine=updn adaptive=partial"),
    ("full,_plain", "engine=updn adaptive=full escape=plain"),
    ("full", "engine=updn adaptive=full"),
];

/// Long messages on a tree are where adaptivity pays and disorder is worst.
const DEMANDING: &str = "fabric=tree:k=4,n=3 engine=ftree traffic=permutation message=64KiB";

fn irregular(switches: usize, degree: usize) -> String {
    format!("random:switches={switches},degree={degree},hosts=4")
}

fn peak(keys: &str, is_quick: bool) -> Result<f64, Diagnostic> {
    let scenario = Scenario::default().with(keys);
    peak_load(&scenario, &Network::new(&scenario)?, if is_quick { 5 } else { 7 })
}

/// Each level's peak, as a mean over fabrics that differ in their seed.
fn levels(
    fabric: &str,
    more: &str,
    seeds: u64,
    is_quick: bool,
) -> Result<[Vec<f64>; 7], Diagnostic> {
    let of = |(_, keys): &(&str, &str)| {
        (1..=seeds)
            .into_par_iter()
            .map(|seed| peak(&format!("fabric={fabric} {more} {keys} seed={seed}"), is_quick))
            .collect()
    };
    let peaks: Vec<Vec<f64>> =
        LEVELS.par_iter().with_max_len(1).map(of).collect::<Result<_, Diagnostic>>()?;
    Ok(peaks.try_into().expect("there is one for each level"))
}

fn level_row(mut row: Value, peaks: &[Vec<f64>; 7]) -> Value {
    let mean = |samples: &[f64]| Estimate::of(samples).expect("there is a seed");
    LEVELS.iter().zip(peaks).for_each(|((name, _), own)| row[name] = mean(own).mean.into());
    let ratio = |level: usize| {
        mean(&Vec::from_iter(peaks[level].iter().zip(&peaks[0]).map(|(own, base)| own / base)))
    };
    (row["partial_gain"], row["full_over_updn"], row["full_over_updn_ci95"]) =
        ((ratio(4).mean - 1.0).into(), ratio(6).mean.into(), ratio(6).ci95.into());
    row
}

fn irregular_topic(is_quick: bool, progress: Progress) -> Result<Topic, Diagnostic> {
    let cases: &[_] =
        if is_quick { &[(8, 4), (64, 4)] } else { &[(8, 4), (16, 4), (32, 4), (64, 4), (64, 6)] };
    let mut rows = Vec::new();
    for &(switches, degree) in cases {
        progress(&format!("{switches} switches of degree {degree}"));
        let peaks = levels(
            &irregular(switches, degree),
            if is_quick { "warmup=100us duration=200us" } else { "" },
            if is_quick { 1 } else { 3 },
            is_quick,
        )?;
        let mut row = level_row(json!({ "switches": switches, "degree": degree }), &peaks);
        row["published"] =
            ((switches, degree) == (64, 4)).then_some("up to +66%; up to 3.9").into();
        rows.push(row);
    }
    let loads = [0.02, 0.05, 0.08, 0.11, 0.14, 0.17, 0.2, 0.23, 0.26, 0.3, 0.4, 0.6];
    let loads = &Vec::from_iter(loads.into_iter().step_by(if is_quick { 4 } else { 1 }));
    let all = LEVELS.iter().flat_map(|(_, keys)| {
        loads.iter().map(move |load| format!("fabric={} {keys} load={load}", irregular(64, 4)))
    });
    let labels = LEVELS.map(|(name, _)| name.replace('_', " "));
    let curves = chart(
        "levels".into(),
        ["offered load, on 64 switches of degree 4", "accepted load"],
        &labels.each_ref().map(String::as_str),
        loads,
        &Runs::each(&Vec::from_iter(all), 1)?,
        |run| Some(run.accepted_load),
    );
    let text = "The peak of accepted load under uniform traffic, with four hosts on each switch \
                and four LIDs for each host. Stock switches can run updn, dfsssp, weave and the \
                choice of LID at the source; they cannot run partial or full adaptivity. The \
                published gains over up/down are those of Martínez et al. (2003). Our updn tries \
                many roots and balances its routes, so it is a harder baseline and leaves less \
                for a choice among the same routes. The plain escape is the published one: any \
                packet takes it as soon as no shorter port is free, which draws traffic to the \
                root, and past its peak throughput collapses. Ours keeps new packets off it, and \
                has others wait a little first.";
    Ok(Topic::new("irregular", "Irregular fabrics", text, rows, vec![curves]))
}

fn regular_topic(is_quick: bool) -> Result<Topic, Diagnostic> {
    let tree = "tree:k=4,n=3";
    let dragonfly = "dragonfly:p=2,a=4,h=2";
    let torus = "torus:dims=8x8,hosts=1";
    let cases = [
        (tree, "permutation"),
        (dragonfly, "next-group"),
        (tree, "uniform"),
        (dragonfly, "uniform"),
        (torus, "uniform"),
        (torus, "transpose"),
    ];
    let row = |&(fabric, traffic): &(&str, &str)| {
        let more = format!("traffic={traffic} warmup=150us duration=300us");
        let mut row = level_row(
            json!({ "fabric": fabric, "traffic": traffic }),
            &levels(fabric, &more, 1, is_quick)?,
        );
        let own = |keys: &str, suits: bool| {
            suits.then(|| peak(&format!("fabric={fabric} {more} {keys}"), is_quick)).transpose()
        };
        for (name, keys, suits) in [
            ("full_on_dor", "adaptive=full", fabric == torus),
            ("valiant", "adaptive=valiant", fabric == dragonfly),
            ("ugal", "adaptive=ugal", fabric == dragonfly),
        ] {
            row[name] = own(keys, suits)?.into();
        }
        Ok(row)
    };
    let text = "The same peaks on regular fabrics. A dragonfly whose groups each send to the next \
                has one shortest way between them, so only detours help: those of Valiant and \
                UGAL, or those that an up/down escape path happens to take. Valiant, UGAL and \
                full adaptivity run on no stock switch as they are modelled here.";
    Ok(Topic::new(
        "regular",
        "A fat tree, a dragonfly and a torus",
        text,
        cases
            .iter()
            .take(if is_quick { 2 } else { 6 })
            .map(row)
            .collect::<Result<_, Diagnostic>>()?,
        Vec::new(),
    ))
}

/// Its name, its title, its values, and the keys for one.
type Axis<'a> = (&'a str, &'a str, &'a [f64], &'a dyn Fn(f64) -> String);

fn disorder_topic(is_quick: bool) -> Result<Topic, Diagnostic> {
    let usual = format!(
        "fabric={} engine=updn adaptive=full message=16KiB load=0.2 warmup=100us duration={}us",
        irregular(32, 4),
        if is_quick { 200 } else { 1000 }
    );
    let axes: [Axis; 5] = [
        ("load", "offered load", &[0.02, 0.1, 0.2, 0.3, 0.5], &|load| format!("load={load}")),
        ("size", "switches", &[8.0, 16.0, 32.0, 64.0], &|count| {
            format!("fabric={}", irregular(count as usize, 4))
        }),
        ("packet", "MTU (B)", &[512.0, 1024.0, 2048.0, 4096.0], &|mtu| format!("mtu={mtu}B")),
        ("buffer", "buffer (KiB)", &[16.0, 32.0, 64.0, 128.0], &|size| format!("buffer={size}KiB")),
        ("options", "entries for each host", &[2.0, 4.0, 8.0], &|count| {
            format!("lmc={}", count.log2())
        }),
    ];
    let mut rows = Vec::new();
    let mut charts = Vec::new();
    for (name, title, values, keys) in axes {
        let runs = Runs::each(
            &Vec::from_iter(values.iter().map(|&value| format!("{usual} {}", keys(value)))),
            if is_quick { 1 } else { 3 },
        )?;
        let places = |run: &SimReport| {
            run.order.as_ref().map_or([0.0; 2], |order| {
                [order.mean_places.unwrap_or(0.0), order.max_places.into()]
            })
        };
        rows.extend(values.iter().zip(&runs).map(|(value, runs)| {
            json!({ "varied": title, "value": value.to_string(), "accepted_load": runs.mean(|run| run.accepted_load), "out_of_order": runs.mean(|run| run.arrived_out_of_order.unwrap_or(0.0)), "mean_places": runs.mean(|run| places(run)[0]), "most_places": runs.mean(|run| places(run)[1]) })
        }));
        charts.push(chart(
            format!("disorder_by_{name}"),
            [title, "packets out of order (%)"],
            &[""],
            values,
            &runs,
            |run| Some(100.0 * run.arrived_out_of_order?),
        ));
    }
    let text = "Full adaptivity on 32 switches of degree 4, with messages of 16 KiB at a load of \
                0.2, and one thing varied at a time. A packet is out of order if a later one of \
                its flow has arrived, and is as many places behind as their numbers differ. \
                Martínez et al. (2005) saw disorder only near saturation. Here the packets of one \
                message leave back to back, so they part at any load.";
    Ok(Topic::new("disorder", "Disorder", text, rows, charts))
}

fn schemes_topic(is_quick: bool) -> Result<Topic, Diagnostic> {
    let sized = |keys: &str, sizes: &[u32]| {
        Vec::from_iter(
            sizes
                .iter()
                .step_by(if is_quick { 2 } else { 1 })
                .map(|size| format!("adaptive=full order=buffer {keys}={size}")),
        )
    };
    let sizes = &[0, 1, 2, 4, 8, 16, 32];
    let one = |keys: &str| vec![keys.to_owned()];
    let schemes = [
        ("unbounded buffer", one("adaptive=full order=buffer")),
        ("no adaptivity", one("order=none")),
        ("go-back-N", one("adaptive=full order=go-back-n")),
        ("hybrid, a quarter marked", one("adaptive=full order=hybrid")),
        ("DRB, unbounded buffer", one("lmc=2 paths=drb order=buffer")),
        ("slots for each source, NACK", sized("reorder-slots", &[2, 8])),
        ("shared, NACK", sized("reorder-pool", sizes)),
        ("shared, NACK, limited", sized("reinject=1 reorder-pool", sizes)),
        ("shared, timeout", sized("resend=timeout reorder-pool", sizes)),
        ("variable window", sized("window=variable reorder-pool", sizes)),
        ("fixed window", sized("window", &[1, 2, 4, 8, 16, 32])),
    ];
    let mut rows = Vec::new();
    let mut series = Vec::new();
    let mut best = None;
    for (name, all) in schemes {
        let all_runs = Runs::each(
            &Vec::from_iter(
                all.iter().map(|keys| format!("{DEMANDING} warmup=100us duration=300us {keys}")),
            ),
            if is_quick { 1 } else { 3 },
        )?;
        let mut points = Vec::new();
        for (keys, runs) in all.iter().zip(all_runs) {
            let load = runs.estimate(|run| run.accepted_load);
            let orders = Vec::from_iter(runs.0.iter().flat_map(|run| run.order.clone()));
            let peak = orders.iter().map(|order| order.peak_bytes).max();
            let mean = |of: fn(&hopweave_experiment::OrderReport) -> f64| {
                orders.iter().map(of).sum::<f64>() / orders.len() as f64
            };
            points.push((peak.unwrap_or(0) as f64 / 1024.0, load.mean, load.ci95.unwrap_or(0.0)));
            rows.push(json!({
                "scheme": name, "size": keys.rsplit('=').next().and_then(|size| size.parse::<u32>().ok()), "goodput": load.mean, "kept": load.mean / *best.get_or_insert(load.mean),
                "wait_ns": mean(|order| order.wait_ns), "discarded": mean(|order| order.discarded), "duplicates": mean(|order| order.duplicates), "peak_bytes": peak, "reserved_bytes": orders[0].reserved_bytes,
            }));
        }
        series.extend((points.len() > 2).then(|| Series { label: name.into(), points }));
    }
    let text = "A permutation of 64 KiB messages at full load on a 4-ary 3-tree, under full \
                adaptivity. Sizes are in packets of 4,122 B; discards and duplicates are for each \
                packet delivered. Reserved bytes are what a host needs if every other host may \
                send to it, so only a shared pool stays small. The hybrid delivers its unmarked \
                messages as they come.";
    let plot = Chart {
        name: "schemes".into(),
        titles: ["peak reorder memory of a host (KiB)".into(), "goodput".into()],
        categories: Vec::new(),
        series,
    };
    Ok(Topic::new("schemes", "Throughput against memory", text, rows, vec![plot]))
}

fn sizing_topic(is_quick: bool) -> Result<Topic, Diagnostic> {
    let uniform = format!("fabric={} engine=updn message=16KiB load=0.2", irregular(64, 4));
    let cases = [
        ("shared, NACK", "", "reorder-pool"),
        ("variable window", "window=variable", "reorder-pool"),
        ("shared, timeout", "resend=timeout", "reorder-pool"),
        ("fixed window", "", "window"),
    ];
    let mut rows = Vec::new();
    for (traffic, keys) in
        [("the permutation on the tree", DEMANDING), ("uniform at 0.2 on 64 switches", &uniform)]
            .into_iter()
            .take(if is_quick { 1 } else { 2 })
    {
        let scenario =
            Scenario::default().with(&format!("{keys} adaptive=full warmup=100us duration=300us"));
        let network = Network::new(&scenario)?;
        for (name, more, vary) in cases.into_iter().take(if is_quick { 2 } else { 4 }) {
            let found = Sizing::search(&scenario.with(more), &network, (vary, 0.95), &|_| {})?;
            let least = found.smallest.as_ref();
            rows.push(json!({
                "traffic": traffic, "scheme": name, "packets": least.map(|least| least.size), "kept": least.map(|least| least.kept),
                "bytes_for_each_host": least.map(|least| least.reserved_bytes), "unbounded_peak_bytes": found.unbounded.peak_bytes,
            }));
        }
    }
    Ok(Topic::new(
        "sizing",
        "The smallest that keep 95%",
        "By the search of size-reorder. Martínez et al. (2005) also found that small buffers keep \
         the throughput.",
        rows,
        Vec::new(),
    ))
}

pub(crate) fn run(is_quick: bool, progress: Progress) -> Result<Report, Diagnostic> {
    let mut topics = vec![irregular_topic(is_quick, progress)?];
    let rest: [(_, fn(bool) -> _); 4] = [
        ("regular fabrics", regular_topic),
        ("disorder", disorder_topic),
        ("ways to restore order", schemes_topic),
        ("sizing", sizing_topic),
    ];
    for (stage, topic) in rest {
        progress(stage);
        topics.push(topic(is_quick)?);
    }
    let large =
        topics[0].rows.iter().find(|row| row["published"].is_string()).expect("both lists have it");
    let [full, partial] =
        ["full_over_updn", "partial_gain"].map(|key| large[key].as_f64().unwrap_or_default());
    let bytes = |row: &&Value| row["bytes_for_each_host"].as_u64().unwrap_or(u64::MAX);
    let least = topics[4]
        .rows
        .iter()
        .filter(|row| row["traffic"] == topics[4].rows[0]["traffic"])
        .min_by_key(bytes)
        .expect("there is a scheme");
    let headline = format!(
        "On 64 switches of degree 4, full adaptivity carries {full:.1} times what up/down does, \
         and partial adaptivity {:.0}% more; published are up to 3.9 and 66%. The scheme \"{}\" \
         keeps 95% of the unbounded throughput with {} bytes a host.",
        100.0 * partial,
        least["scheme"].as_str().unwrap_or_default(),
        bytes(&least)
    );
    Ok(Report::new(headline, topics))
}
