//! The report of `tune`.

use std::io::{self, Write};
use std::path::Path;

use askama::Template;
use hopweave_audit::Assessment;
use hopweave_load::Loaded;
use hopweave_model::counted;
use hopweave_tune::{HAZARD, Outcome, Tuning, loading_steps};

use crate::histogram::{Histogram, histograms};
use crate::map::{Layout, Map};
use crate::scale::Scale;

/// The tables before, or the plan.
struct Side<'a> {
    name: &'static str,
    assessment: &'a Assessment,
    other: &'a Assessment,
    map: Map,
    histogram: Histogram,
}

#[derive(Template)]
#[template(path = "tune.html")]
struct Page<'a> {
    subnet: &'a Loaded,
    tuning: &'a Tuning,
    folder: &'a Path,
    scale: Scale,
    sides: [Side<'a>; 2],
}

/// Writes the page for a plan that will be in `folder`.
pub fn write_tune_report(
    subnet: &Loaded,
    tuning: &Tuning,
    folder: &Path,
    out: &mut dyn Write,
) -> io::Result<()> {
    let fabric = &subnet.fabric;
    let Tuning { before, after, .. } = tuning;
    let layout = Layout::new(fabric);
    let scale = Scale::up_to(before.max_routes.max(after.max_routes));
    let loads =
        [before, after].map(|side| fabric.trunks().map(|port| side.routes[port.index()]).collect());
    let [old, new] = histograms(loads, scale, after.lower_bound.routes);
    let first = if tuning.is_adaptive { "Static routes before" } else { "Before" };
    let sides = [(first, before, after, old), ("After", after, before, new)];
    let sides = sides.map(|(name, assessment, other, histogram)| {
        let map = layout.paint(
            |port| assessment.routes[port.index()],
            |r| scale.class(r),
            |most| format!("up to {} on a link", counted(most, "route")),
        );
        Side { name, assessment, other, map, histogram }
    });
    Page { subnet, tuning, folder, scale, sides }.write_into(out)
}
