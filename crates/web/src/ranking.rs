//! The plot and report of `route --engine all`.

use std::io::{self, Write};

use askama::Template;
use hopweave_load::Loaded;
use hopweave_model::counted;
use hopweave_tune::{Entrant, Ranking};

/// The longest bar, in the units of the SVG.
const BAR: f64 = 112.0;

/// One figure of every engine.
struct Panel {
    title: &'static str,
    /// By engine: the bar's length and its label.
    bars: Vec<(f64, String)>,
}

/// The plot stands alone as a file, so it has its own colours.
#[derive(Template)]
#[template(path = "ranking.svg")]
struct Plot<'a> {
    ranking: &'a Ranking,
    panels: [Panel; 5],
}

impl<'a> Plot<'a> {
    fn new(ranking: &'a Ranking) -> Self {
        let panel = |title, decimals: usize, value: fn(&Entrant) -> f64| {
            let values = || ranking.engines.iter().map(value);
            let top = values().fold(f64::MIN_POSITIVE, f64::max);
            Panel {
                title,
                bars: values()
                    .map(|value| (BAR * value / top, format!("{value:.decimals$}")))
                    .collect(),
            }
        };
        let panels = [
            panel("routes on the busiest link", 0, |e| e.assessment.max_routes as f64),
            panel("permutation rate", 3, |e| e.assessment.permutation_rate),
            panel("mean hops", 2, |e| e.assessment.mean_hops),
            panel("VLs", 0, |e| e.assessment.vls as f64),
            panel("seconds", 3, |e| e.seconds),
        ];
        Self { ranking, panels }
    }
}

#[derive(Template)]
#[template(path = "ranking.html")]
struct Page<'a> {
    subnet: &'a Loaded,
    ranking: &'a Ranking,
    plot: Plot<'a>,
}

/// Writes the plot as SVG.
pub fn write_ranking_plot(ranking: &Ranking, out: &mut dyn Write) -> io::Result<()> {
    Plot::new(ranking).write_into(out)
}

/// Writes the page.
pub fn write_ranking_report(
    subnet: &Loaded,
    ranking: &Ranking,
    out: &mut dyn Write,
) -> io::Result<()> {
    Page { subnet, ranking, plot: Plot::new(ranking) }.write_into(out)
}
