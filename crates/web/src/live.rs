//! The monitor's pages, and the same for a terminal.

use std::fmt::Write;

use askama::Template;
use hopweave_model::{PortId, counted, listed};
use hopweave_monitor::{Finding, Moment, Snapshot, View};
use hopweave_report::{Chart, Series};

use crate::chart::chart_svg;
use crate::map::{Layout, Map};

/// The classes of the map.
const LEGEND: [&str; 6] =
    ["idle or unknown", "up to 30% busy", "up to 60%", "above that", "waits", "a finding"];

/// The most findings, and jobs, that the page lists.
const SHOWN: usize = 20;

/// The points of a plot.
const POINTS: usize = 600;

/// The samples in the plot of a port's recent past.
const RECENT: usize = 300;

fn headline(view: &View) -> String {
    match view.findings.len() {
        _ if view.measured_ports == 0 && view.findings.is_empty() => {
            "No rates yet: they take two readings.".into()
        }
        0 => "Nothing is wrong.".into(),
        count => format!("{}.", counted(count, "finding")),
    }
}

fn about(view: &View) -> String {
    let history = if view.recording { "" } else { " The history has stopped." };
    format!(
        "Hosts send {:.0} Gb/s. {} of {} measured in sample {}, which took {:.2} s.{history}",
        view.gbps,
        view.measured_ports,
        counted(view.cabled_ports, "port"),
        view.samples,
        view.sample_seconds
    )
}

/// The hosts and jobs that a finding touches, each list under its label.
fn parties(finding: &Finding) -> Vec<String> {
    let lists = [
        ("Hosts that wait", &finding.senders),
        ("Victims among them", &finding.victims),
        ("Held up on the way to", &finding.starved),
        ("Jobs", &finding.jobs),
        ("Jobs that only suffer", &finding.victim_jobs),
    ];
    lists
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(label, names)| format!("{label}: {}", listed(names, 6)))
        .collect()
}

fn whole(number: &Option<f64>) -> String {
    number.map(|number| format!("{number:.0}")).unwrap_or_default()
}

fn percent(part: &Option<f32>) -> String {
    part.map_or("?".into(), |part| format!("{:.0}%", 100.0 * part))
}

#[derive(Template)]
#[template(path = "live.html")]
struct Page<'a> {
    view: &'a View,
    map: Map,
    is_paused: bool,
}

pub(crate) fn live_page(
    Snapshot { topology, loads, view, .. }: &Snapshot,
    is_paused: bool,
) -> String {
    let named = view
        .findings
        .iter()
        .filter(|finding| finding.kind != "saturated_counter")
        .flat_map(|finding| &finding.ports);
    let named = std::collections::BTreeSet::from_iter(
        named.filter_map(|link| topology.port(&link.guid, link.port)),
    );
    // Percents of load, and above those the two marks.
    let value = |port: PortId| match loads[port.index()] {
        _ if named.contains(&port) => 102,
        load if load.waits() => 101,
        load => (100.0 * load.busy.unwrap_or(0.0)).round() as u64,
    };
    let class =
        |value: u64| [1, 31, 61, 101, 102].iter().filter(|&&from| value >= from).count() as u64;
    let map = Layout::new(&topology.fabric).paint(value, class, |value| {
        if value > 100 {
            LEGEND[class(value) as usize].into()
        } else {
            format!("up to {value}% busy")
        }
    });
    Page { view, map, is_paused }.render().unwrap_or_default()
}

#[derive(Template)]
#[template(path = "port.html")]
struct PortPage<'a> {
    name: &'a str,
    message: String,
    plots: Vec<String>,
    counters: Vec<(&'static str, String)>,
}

/// The history of a port, or why there is none.
pub(crate) fn port_page(
    snapshot: &Snapshot,
    name: &str,
    found: Result<(PortId, Vec<Moment>), String>,
) -> String {
    let mut page =
        PortPage { name, message: String::new(), plots: Vec::new(), counters: Vec::new() };
    match found {
        Err(message) => page.message = message,
        Ok((port, moments)) => {
            page.message = snapshot.topology.fabric.link_name(port);
            for (counter, reading) in snapshot.frame.ports[port.index()].all() {
                let mark = if reading.saturated { ", saturated" } else { "" };
                page.counters.push((counter.name(), format!("{}{mark}", reading.value)));
            }
            page.plots.push(history_plot(&moments[moments.len().saturating_sub(RECENT)..]));
            if moments.len() > RECENT {
                page.plots.push(history_plot(&moments));
            }
        }
    }
    page.render().unwrap_or_default()
}

/// How busy a port was and how much it waited, as SVG.
fn history_plot(span: &[Moment]) -> String {
    let start = span.first().map_or(0.0, |first| first.time);
    let curve = |label: &str, of: fn(&Moment) -> Option<f32>| {
        // The highest of each stretch, so that no spike is lost.
        let point = |stretch: &[Moment]| {
            let highest = stretch.iter().filter_map(of).reduce(f32::max)?;
            Some(((stretch[0].time - start) / 60.0, f64::from(highest), 0.0))
        };
        let stretches = span.chunks(span.len().div_ceil(POINTS).max(1));
        Series { label: label.into(), points: stretches.filter_map(point).collect() }
    };
    let errors: u64 = span.iter().map(|moment| u64::from(moment.errors)).sum();
    let across = format!("minutes, up to now; {} in that time", counted(errors, "link error"));
    let titles = [across, "part of the time".into()];
    let series = vec![curve("busy", |at| at.busy), curve("waiting", |at| at.waiting)];
    chart_svg(&Chart {
        is_log: [false; 2],
        name: String::new(),
        titles,
        categories: Vec::new(),
        series,
    })
}

/// A view in about one screen of text.
pub fn live_text(view: &View) -> String {
    let mut text = format!("{}\n{}\n", headline(view), about(view));
    for finding in view.findings.iter().take(4) {
        _ = writeln!(text, "\n{}: {}", finding.kind, finding.text);
        for line in parties(finding) {
            _ = writeln!(text, "  {line}");
        }
        _ = writeln!(text, "  help: {}", finding.action);
    }
    text.extend((!view.busiest_links.is_empty()).then_some("\n  busy  waits  link\n"));
    for link in view.busiest_links.iter().take(6) {
        let [busy, waiting] = [&link.busy, &link.waiting].map(percent);
        _ = writeln!(text, "  {busy:>4}  {waiting:>5}  {}", link.name);
    }
    text.extend((!view.jobs.is_empty()).then_some("\n    Gb/s  waits  limited by  job\n"));
    for job in view.jobs.iter().take(4) {
        let waiting = percent(&job.waiting);
        _ = writeln!(text, "  {:6.0}  {waiting:>5}  {:10}  {}", job.gbps, job.limited_by, job.job);
    }
    text.push('\n');
    for event in view.events.iter().take(4) {
        _ = writeln!(text, "{} UTC  {}", event.clock(), event.text);
    }
    text
}
