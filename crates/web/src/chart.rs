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

/// Powers of ten around these values, all above zero. At most eight are labelled.
fn log_ticks(values: impl Iterator<Item = f64> + Clone) -> Vec<(f64, String)> {
    let least = values.clone().reduce(f64::min).unwrap_or(1.0).log10().floor() as i32;
    let most = values.reduce(f64::max).unwrap_or(1.0).log10().ceil() as i32;
    let decades = (most - least).max(1) as u32;
    let step = decades.div_ceil(7);
    let tick = |nth: u32| {
        let power = least + (nth * step) as i32;
        let value = 10_f64.powi(power);
        let decimals = (-power).max(0) as usize;
        let label = if (-3..5).contains(&power) {
            format!("{value:.decimals$}")
        } else {
            format!("1e{power}")
        };
        (value, label)
    };
    (0..=decades.div_ceil(step)).map(tick).collect()
}

/// Where a value lies between two others, as a part of the way.
fn part(value: f64, [from, to]: [f64; 2], is_log: bool) -> f64 {
    if is_log {
        (value.max(from) / from).ln() / (to / from).ln()
    } else {
        (value - from) / (to - from)
    }
}

/// Writes a chart.
pub fn write_chart(chart: &Chart, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(chart_svg(chart).as_bytes())
}

pub(crate) fn chart_svg(chart: &Chart) -> String {
    let log_x = chart.is_log[0] && chart.categories.is_empty();
    let log_y = chart.is_log[1];
    let is_shown =
        move |point: &&(f64, f64, f64)| (!log_x || point.0 > 0.0) && (!log_y || point.1 > 0.0);
    let points = || chart.series.iter().flat_map(|series| &series.points).filter(is_shown);
    let places = points().map(|point| point.0);
    let mut across = if log_x { log_ticks(places) } else { ticks(places.fold(0.0, f64::max)) };
    let mut from = across[0].0;
    let mut to = across[across.len() - 1].0;
    if !chart.categories.is_empty() {
        across = (0..).map(f64::from).zip(chart.categories.iter().cloned()).collect();
        from = -0.5;
        to = across.len() as f64 - 0.5;
    }
    // A wide interval is cut off, and does not flatten the curves.
    let heights = points().map(|&(_, y, spread)| y + spread.min(0.1 * y));
    let up = if log_y {
        log_ticks(points().map(|point| point.1))
    } else {
        ticks(heights.fold(0.0, f64::max))
    };
    let x = |value: f64| WIDTH * part(value, [from, to], log_x);
    let span = [up[0].0, up[up.len() - 1].0];
    let y = |value: f64| HEIGHT * (1.0 - part(value, span, log_y).clamp(0.0, 1.0));
    let curves = chart.series.iter().enumerate().map(|(nth, series)| {
        let each = |draw: &dyn Fn(f64, f64, f64) -> String| {
            let points = series.points.iter().filter(is_shown);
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

#[cfg(test)]
mod tests {
    use hopweave_report::Series;

    use super::*;

    #[test]
    fn on_log_axes_equal_ratios_are_equally_far_apart() {
        let points = vec![(0.0, 5.0, 0.0), (1.0, 0.1, 0.0), (100.0, 10.0, 0.0), (1e4, 1e3, 0.0)];
        let svg = chart_svg(&Chart {
            name: String::new(),
            titles: Default::default(),
            categories: Vec::new(),
            is_log: [true; 2],
            series: vec![Series { label: String::new(), points }],
        });
        assert!(svg.contains("M0.0 260.0L210.0 130.0L420.0 0.0"), "{svg}");
    }
}
