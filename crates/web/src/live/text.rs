//! A view as text.

use std::fmt::Write;

use hopweave_model::{counted, listed};
use hopweave_monitor::{Finding, View};

/// What fits on one screen.
const FINDINGS: usize = 4;
const ROWS: usize = 5;

/// A part of the time, or a question mark.
pub fn percent(part: &Option<f32>) -> String {
    part.map_or("?".into(), |part| format!("{:.0}%", 100.0 * part))
}

pub(super) fn about(view: &View) -> String {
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

/// The hosts, and then the jobs, that a finding touches, each list under its label.
pub(super) fn parties(finding: &Finding) -> [Vec<(&'static str, &[String])>; 2] {
    let hosts = vec![
        ("Hosts that wait", &finding.senders[..]),
        ("Victims among them", &finding.victims),
        ("Held up on the way to", &finding.starved),
    ];
    let jobs = vec![("Jobs", &finding.jobs[..]), ("Jobs that only suffer", &finding.victim_jobs)];
    [hosts, jobs].map(|lists| lists.into_iter().filter(|(_, names)| !names.is_empty()).collect())
}

/// A finding, with its parties and what would help.
pub fn finding_text(finding: &Finding) -> String {
    let mut text = format!("{}: {}\n", finding.kind, finding.text);
    for (label, names) in parties(finding).concat() {
        _ = writeln!(text, "  {label}: {}", listed(names, 6));
    }
    text + &format!("  help: {}\n", finding.action)
}

/// The worst links and the jobs that wait most, up to so many rows of each.
pub fn loads_text(view: &View, rows: usize) -> String {
    let mut text = String::new();
    text.extend((!view.busiest_links.is_empty()).then_some("\n  busy  waits  link\n"));
    for link in view.busiest_links.iter().take(rows) {
        let [busy, waiting] = [&link.busy, &link.waiting].map(percent);
        _ = writeln!(text, "  {busy:>4}  {waiting:>5}  {}", link.name);
    }
    text.extend((!view.jobs.is_empty()).then_some("\n    Gb/s  waits  limited by  job\n"));
    for job in view.jobs.iter().take(rows) {
        let waiting = percent(&job.waiting);
        _ = writeln!(text, "  {:6.0}  {waiting:>5}  {:10}  {}", job.gbps, job.limited_by, job.job);
    }
    text
}

/// A view in about one screen of text.
pub fn live_text(view: &View) -> String {
    let mut text = format!("{}\n{}\n", view.headline(), about(view));
    for finding in view.findings.iter().take(FINDINGS) {
        _ = write!(text, "\n{}", finding_text(finding));
    }
    _ = writeln!(text, "{}", loads_text(view, ROWS));
    for event in view.events.iter().take(FINDINGS) {
        _ = writeln!(text, "{} UTC  {}", event.clock(), event.text);
    }
    text
}
