//! The results of a sweep together: as rows, and as curves with the seeds averaged.

use std::io::{self, Write};
use std::path::Path;

use hopweave_formats::as_cell;
use hopweave_model::as_text;
use hopweave_report::{Chart, Series};
use hopweave_sim::Estimate;
use serde::Serialize;
use serde_json::{Map, Value};

/// The columns of the CSV file after the axes, by their place in a result.
const COLUMNS: &str = "seed outcome offered_load accepted_load accepted_load_ci95 latency_ns/mean \
                       latency_ns/ci95 latency_ns/p50 latency_ns/p99 switches_crossed fairness \
                       slowest_flow/rate completion_ns packets dropped digest version \
                       arrived_out_of_order delivered_out_of_order order/mean_places \
                       order/discarded order/duplicates order/peak_bytes";

/// Every point's result, without its list of flows.
#[derive(Debug, Serialize)]
pub struct Results {
    format_version: u32,
    /// The keys that vary.
    pub axes: Vec<String>,
    /// Each has the keys of `sim`, and under `point` its value on each axis.
    pub points: Vec<Value>,
}

/// A value as a legend shows it.
fn short(text: &str) -> String {
    let name = Path::new(text).file_name().filter(|_| text.starts_with('/'));
    as_text(&name.map_or(text.into(), |name| name.to_string_lossy())).into_owned()
}

impl Results {
    pub(super) fn new<'a>(
        axes: Vec<String>,
        points: impl Iterator<Item = (&'a [String], Value)>,
    ) -> Self {
        let point = |(place, result): (&[String], Value)| {
            let place: Map<_, _> =
                axes.iter().cloned().zip(place.iter().map(|value| value.as_str().into())).collect();
            let rest = result
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| {
                    !["flows", "open_paths_over_time", "series"].contains(&key.as_str())
                })
                .map(|(key, value)| (key.clone(), value.clone()));
            Value::Object(std::iter::once(("point".into(), place.into())).chain(rest).collect())
        };
        Self { format_version: 1, points: points.map(point).collect(), axes }
    }

    /// The axes other than the seed.
    pub fn varied(&self) -> Vec<&str> {
        self.axes.iter().map(String::as_str).filter(|&axis| axis != "seed").collect()
    }

    /// Writes a row for each point, with each job's figures where there are several.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut columns: Vec<_> = COLUMNS
            .split_whitespace()
            .map(|path| (path.replace('/', "_"), format!("/{path}")))
            .collect();
        let jobs = self
            .points
            .first()
            .and_then(|point| point["jobs"].as_array())
            .filter(|jobs| jobs.len() > 1);
        for (number, job) in jobs.into_iter().flatten().enumerate() {
            let column = |key| {
                (
                    format!("{}.{key}", job["name"].as_str().unwrap_or_default()),
                    format!("/jobs/{number}/{key}"),
                )
            };
            columns.extend(["accepted_load", "latency_ns", "completion_ns"].map(column));
        }
        let cell = |value: Option<&Value>| match value {
            Some(Value::String(text)) => as_cell(text),
            Some(Value::Null) | None => String::new(),
            Some(number) => number.to_string(),
        };
        let mut csv = csv::Writer::from_writer(out);
        let axes = self.varied();
        csv.write_record(
            axes.iter().copied().chain(columns.iter().map(|column| column.0.as_str())).map(as_cell),
        )?;
        for point in &self.points {
            csv.write_record(
                axes.iter()
                    .map(|&axis| point["point"].get(axis))
                    .chain(columns.iter().map(|column| point.pointer(&column.1)))
                    .map(cell),
            )?;
        }
        csv.flush()
    }

    /// Throughput, latency and completion time against the load, or else the first axis. Latency is
    /// left out where any seed saturated or deadlocked, since it then only tells how long the run
    /// was.
    pub fn charts(&self) -> Vec<Chart> {
        let axes = self.varied();
        let across = axes
            .iter()
            .find(|axis| axis.ends_with("load"))
            .or(axes.first())
            .copied()
            .unwrap_or("seed");
        let value = |point: &Value, axis: &str| {
            point["point"][axis].as_str().map_or(point["seed"].to_string(), short)
        };
        let mut places: Vec<String> = Vec::new();
        // By curve and place on the x axis: the results of its seeds.
        let mut curves: Vec<(String, Vec<Vec<&Value>>)> = Vec::new();
        for point in &self.points {
            let label: Vec<_> = axes
                .iter()
                .filter(|&&axis| axis != across)
                .map(|axis| format!("{axis} {}", value(point, axis)))
                .collect();
            let label = label.join(", ");
            let place = value(point, across);
            let at = places.iter().position(|known| *known == place).unwrap_or(places.len());
            if at == places.len() {
                places.push(place);
            }
            let curve = curves.iter().rposition(|curve| curve.0 == label).unwrap_or(curves.len());
            if curve == curves.len() {
                curves.push((label, Vec::new()));
            }
            let seeds = &mut curves[curve].1;
            seeds.resize(seeds.len().max(at + 1), Vec::new());
            seeds[at].push(point);
        }
        let numbers: Option<Vec<f64>> = places.iter().map(|place| place.parse().ok()).collect();
        let chart = |name: &str, title: &str, [mean, interval]: [&str; 2], scale: f64| {
            let needs_steady = ["latency", "completion"].contains(&name);
            let point = |(at, seeds): (usize, &Vec<&Value>)| {
                let counts = |seed: &&&Value| {
                    !needs_steady
                        || ["steady", "finished"].iter().any(|&outcome| seed["outcome"] == outcome)
                };
                let samples: Vec<_> = seeds
                    .iter()
                    .map(|seed| Some(seed).filter(counts)?.pointer(mean)?.as_f64())
                    .collect::<Option<_>>()?;
                let estimate = Estimate::of(&samples)?;
                let spread = estimate
                    .ci95
                    .or(seeds[0].pointer(interval).and_then(Value::as_f64))
                    .unwrap_or(0.0);
                Some((
                    numbers.as_ref().map_or(at as f64, |numbers| numbers[at]),
                    scale * estimate.mean,
                    scale * spread,
                ))
            };
            let series = curves.iter().map(|(label, places)| {
                let mut points: Vec<_> = places.iter().enumerate().filter_map(point).collect();
                points.sort_by(|a, b| a.0.total_cmp(&b.0));
                Series { label: label.clone(), points }
            });
            let across = across.replace("load", "offered load");
            let categories = if numbers.is_some() { Vec::new() } else { places.clone() };
            Chart {
                is_log: [false; 2],
                name: name.into(),
                titles: [across, title.into()],
                categories,
                series: series.collect(),
            }
        };
        let mut charts = vec![
            chart("throughput", "accepted load", ["/accepted_load", "/accepted_load_ci95"], 1.0),
            chart("latency", "mean latency (ns)", ["/latency_ns/mean", "/latency_ns/ci95"], 1.0),
            chart("completion", "completion time (µs)", ["/completion_ns", "/none"], 1e-3),
            chart(
                "disorder",
                "packets out of order (%)",
                ["/arrived_out_of_order", "/none"],
                100.0,
            ),
        ];
        charts.retain(|chart| {
            let mut points = chart.series.iter().flat_map(|series| &series.points);
            points.any(|point| chart.name != "disorder" || point.1 > 0.0)
        });
        charts
    }
}
