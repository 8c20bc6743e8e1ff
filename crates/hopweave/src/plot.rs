//! Figures for print.

use std::io::{self, Write};

use hopweave_report::{Chart, Series};

/// A label, and points as x, y and half the width of y's error bar: 0 or NaN for none.
pub type Curve<'a> = (&'a str, Vec<(f64, f64, f64)>);

/// Writes curves as an SVG, as `hopweave sweep` draws them. Both axes start at 0.
pub fn write_plot(titles: [&str; 2], curves: &[Curve], mut out: impl Write) -> io::Result<()> {
    let series = |(label, points): &Curve| {
        let known = points.iter().filter(|(x, y, _)| (x + y).is_finite());
        let points = known.map(|&(x, y, bar)| (x, y, if bar.is_finite() { bar } else { 0.0 }));
        Series { label: (*label).into(), points: points.collect() }
    };
    let chart = Chart {
        is_log: [false; 2],
        name: String::new(),
        titles: titles.map(str::to_owned),
        categories: Vec::new(),
        series: curves.iter().map(series).collect(),
    };
    hopweave_web::write_chart(&chart, &mut out)
}
