//! The page of a study or a design.

use std::io::{self, Write};

use askama::Template;
use hopweave_report::{Report, Topic};

use crate::chart::chart_svg;

#[derive(Template)]
#[template(path = "study.html")]
struct Page<'a> {
    name: &'a str,
    report: &'a Report,
    /// Each topic with its plots as SVG.
    topics: Vec<(&'a Topic, Vec<String>)>,
    floor: Option<&'a str>,
}

/// Writes the page. A design has the plan of its `floor`.
pub fn write_study(
    name: &str,
    report: &Report,
    floor: Option<&str>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let topics = report.topics.iter();
    let topics = topics.map(|topic| (topic, topic.charts.iter().map(chart_svg).collect()));
    Page { name, report, floor, topics: topics.collect() }.write_into(out)
}
