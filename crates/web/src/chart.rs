//! Curves as a plain SVG for print: black on white, told apart by marker and dash as well as
//! colour.

use std::io::{self, Write};

use askama::Template;
use hopweave_report::Chart;

/// The plot's area in the units of its SVG.
const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 260.0;

/// Okabe and Ito's colours, which the colour-blind can tell apart.
const COLOURS: [&str; 7] =
    ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const DASHES: [&str; 3] = ["none", "6 3", "2 2"];
const MARKERS: [&str; 5] = [
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4l4 7h-8z",
    "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
    "m0 4l4-7h-8z",
];

struct Curve<'a> {
    label: &'a str,
    colour: &'static str,
    dash: &'static str,
    marker: &'static str,
    /// SVG paths.
    line: String,
    marks: String,
    bars: String,
}

#[derive(Template)]
#[template(path = "chart.svg")]
struct Plot<'a> {
    chart: &'a Chart,
    /// Places and labels.
    ticks: [Vec<(f64, String)>; 2],
    curves: Vec<Curve<'a>>,
    /// The room for the labels under the x axis.
    foot: usize,
}

/// Round values from zero to `top` or just beyond.
fn ticks(top: f64) -> Vec<(f64, String)> {
    let top = if top > 0.0 { top } else { 1.0 };
    let unit = 10_f64.powf((top / 6.0).log10().floor());
    let mut steps = [1.0, 2.0, 5.0, 10.0].into_iter().map(|times| times * unit);
    let step = steps.find(|step| 6.0 * step >= top * 0.9999).unwrap_or(top);
    let decimals = (-step.log10() - 1e-9).ceil().max(0.0) as usize;
    (0..=(top / step - 1e-6).ceil() as u32)
        .map(|nth| f64::from(nth) * step)
        .map(|value| (value, format!("{value:.decimals$}")))
        .collect()
}

/// Writes a chart.
pub fn write_chart(chart: &Chart, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(chart_svg(chart).as_bytes())
}

pub(crate) fn chart_svg(chart: &Chart) -> String {
    let points = || chart.series.iter().flat_map(|series| &series.points);
    let mut across = ticks(points().map(|point| point.0).fold(0.0, f64::max));
    let mut from = 0.0;
    let mut to = across[across.len() - 1].0;
    if !chart.categories.is_empty() {
        across = (0..).map(f64::from).zip(chart.categories.iter().cloned()).collect();
        from = -0.5;
        to = across.len() as f64 - 0.5;
    }
    // A wide interval is cut off, and does not flatten the curves.
    let up = ticks(points().map(|&(_, y, spread)| y + spread.min(0.1 * y)).fold(0.0, f64::max));
    let x = |value: f64| WIDTH * (value - from) / (to - from);
    let top = up[up.len() - 1].0;
    let y = |value: f64| HEIGHT * (1.0 - (value / top).clamp(0.0, 1.0));
    let curves = chart.series.iter().enumerate().map(|(nth, series)| {
        let each = |draw: &dyn Fn(f64, f64, f64) -> String| {
            let points = series.points.iter();
            String::from_iter(points.map(|&(at, value, spread)| draw(x(at), value, spread)))
        };
        // A dense curve is a line alone.
        let marker = if series.points.len() > 40 { "" } else { MARKERS[nth % MARKERS.len()] };
        Curve {
            label: &series.label,
            colour: COLOURS[nth % COLOURS.len()],
            dash: DASHES[nth % DASHES.len()],
            marker,
            line: each(&|x, value, _| format!("L{x:.1} {:.1}", y(value))).replacen('L', "M", 1),
            marks: each(&|x, value, _| format!("M{x:.1} {:.1}{marker}", y(value))),
            bars: each(&|x, value, spread| {
                if spread == 0.0 {
                    return String::new();
                }
                let [low, high] = [value - spread, value + spread].map(y);
                format!("M{:.1} {low:.1}h6h-3V{high:.1}h-3h6", x - 3.0)
            }),
        }
    });
    let longest = chart.categories.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    let foot = if longest * chart.categories.len() > 60 { 44 + 3 * longest.min(60) } else { 44 };
    let ticks = [
        across.into_iter().map(|(at, label)| (x(at), label)).collect(),
        up.iter().map(|(at, label)| (y(*at), label.clone())).collect(),
    ];
    Plot { chart, ticks, curves: curves.collect(), foot }.to_string()
}
