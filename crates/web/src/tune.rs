//! The report of `tune`.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use askama::Template;
use hopweave_audit::Assessment;
use hopweave_load::Loaded;
use hopweave_model::{counted, most_common};
use hopweave_report::{Figure, FigureKind};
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
    /// The day, in UTC.
    date: String,
    /// The rates of the usual host's link, and of the usual link between switches.
    host_gbps: f64,
    trunk_gbps: f64,
    scale: Scale,
    sides: [Side<'a>; 2],
}

impl Page<'_> {
    /// What a figure leaves each host, where that is one number.
    fn gbps(&self, figure: &Figure) -> String {
        let others = self.subnet.fabric.hosts().len().saturating_sub(1) as f64;
        let gbps = match figure.kind {
            // The busiest link is shared by its routes, and a host has one to every other.
            FigureKind::MaxRoutes => (self.trunk_gbps * others / figure.value).min(self.host_gbps),
            _ if figure.kind.is_of_given() => return String::new(),
            _ => figure.value * self.host_gbps,
        };
        format!("{gbps:.0} Gb/s")
    }

    /// How far the plan's busiest link is from the lower bound.
    fn distance(&self) -> String {
        let Assessment { max_routes, lower_bound, .. } = &self.tuning.after;
        match max_routes.saturating_sub(lower_bound.routes) {
            0 => "at".into(),
            more => format!("{:.1}% above", 100.0 * more as f64 / lower_bound.routes.max(1) as f64),
        }
    }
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
    let first = match (tuning.is_adaptive, &before.groups) {
        (true, None) => "Static routes before",
        (true, Some(_)) => "Before, split evenly",
        (false, _) => "Before",
    };
    let sides = [(first, before, after, old), ("After", after, before, new)];
    let sides = sides.map(|(name, assessment, other, histogram)| {
        let map = layout.paint(
            |port| assessment.routes[port.index()],
            |r| scale.class(r),
            |most| format!("up to {} on a link", counted(most, "route")),
        );
        Side { name, assessment, other, map, histogram }
    });
    let mut date = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    date.truncate("yyyy-mm-dd".len());
    let host_rate = most_common(fabric.hosts().map(|host| fabric.line_rate(host, host)));
    let trunk_rate = most_common(fabric.trunks().map(|port| fabric.rate(port)));
    let [host_gbps, trunk_gbps] =
        [host_rate, trunk_rate.or(host_rate)].map(|rate| rate.map_or(0.0, |rate| rate.gbps()));
    Page { subnet, tuning, folder, date, host_gbps, trunk_gbps, scale, sides }.write_into(out)
}
