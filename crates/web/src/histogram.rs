//! How many links carry how many routes.

use crate::scale::{CLASSES, Scale};

/// The plot's area in the units of its SVG.
const WIDTH: f64 = 420.0;
const HEIGHT: f64 = 130.0;

pub(crate) struct Bar {
    pub x: f64,
    pub width: f64,
    pub height: f64,
    pub class: u64,
    pub title: String,
}

pub(crate) struct Histogram {
    pub bars: Vec<Bar>,
    /// The links that a full-height bar stands for.
    pub top: u64,
    pub ticks: Vec<(f64, u64)>,
    /// Where the lower bound and the busiest link are.
    pub bound: f64,
    pub busiest: (f64, u64),
}

/// One histogram for each set of loads, all on the same axes.
pub(crate) fn histograms<const N: usize>(
    loads: [Vec<u64>; N],
    scale: Scale,
    bound: u64,
) -> [Histogram; N] {
    let bins = (6 * CLASSES).min(scale.top());
    let count = |loads: &Vec<u64>| {
        let mut counts = vec![0_u64; bins as usize];
        loads
            .iter()
            .for_each(|load| counts[(load.saturating_sub(1) * bins / scale.top()) as usize] += 1);
        counts
    };
    let top = loads.iter().flat_map(count).max().unwrap_or(0).max(1);
    let x = |routes: u64| WIDTH * routes.min(scale.top()) as f64 / scale.top() as f64;
    loads.map(|loads| {
        let bar = |(links, bin): (u64, u64)| {
            let from = bin * scale.top() / bins;
            let to = (bin + 1) * scale.top() / bins;
            Bar {
                x: WIDTH * bin as f64 / bins as f64,
                width: WIDTH / bins as f64 - 1.0,
                // One hot link among thousands is the point of the plot, so it must show.
                height: (HEIGHT * links as f64 / top as f64).max(2.0),
                class: scale.class(to),
                title: format!("links with {} to {to} routes: {links}", from + u64::from(bin > 0)),
            }
        };
        let bars =
            count(&loads).into_iter().zip(0..).filter(|&(links, _)| links > 0).map(bar).collect();
        let ticks = std::iter::once(0).chain(scale.legend().map(|(_, end)| end));
        let busiest = loads.iter().copied().max().unwrap_or(0);
        Histogram {
            bars,
            top,
            ticks: ticks.map(|end| (x(end), end)).collect(),
            bound: x(bound),
            busiest: (x(busiest), busiest),
        }
    })
}
