//! The page of one run of a job.

use askama::Template;
use hopweave_model::counted;
use hopweave_monitor::{JobReport, JobRun, duration_text};

use super::Visit;
use super::text::percent;
use super::visit::ROWS;

#[derive(Template)]
#[template(path = "live/job.html")]
struct Page<'a> {
    visit: &'a Visit<'a>,
    report: &'a JobReport,
}

fn all_runs(report: &JobReport) -> Vec<&JobRun> {
    [&report.job].into_iter().chain(&report.earlier_runs).collect()
}

fn length(run: &JobRun) -> String {
    run.end.map_or("runs".into(), |end| duration_text(end - run.start))
}

fn gbps(run: &JobRun) -> String {
    run.gbps.map_or("?".into(), |gbps| format!("{gbps:.0}"))
}

/// The page of just this run, where its id has had several.
pub(super) fn href(run: &JobRun) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    format!("job?{}&at={}", query.append_pair("id", &run.id).finish(), run.start)
}

pub(crate) fn job_page(visit: &Visit, report: &JobReport) -> String {
    Page { visit, report }.to_string()
}
