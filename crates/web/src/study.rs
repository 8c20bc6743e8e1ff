//! The page of a study or a design.

use std::io::{self, Write};

use askama::Template;
use hopweave_report::{Chart, Report, Topic};

use crate::write_chart;

#[derive(Template)]
#[template(path = "study.html")]
struct Page<'a> {
    name: &'a str,
    report: &'a Report,
    /// Each with its plots as SVG.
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
    let svg = |chart: &Chart| {
        let mut bytes = Vec::new();
        write_chart(chart, &mut bytes).map(|()| String::from_utf8_lossy(&bytes).into_owned())
    };
    let topics = report
        .topics
        .iter()
        .map(|topic| Ok((topic, topic.charts.iter().map(svg).collect::<io::Result<_>>()?)));
    Page { name, report, floor, topics: topics.collect::<io::Result<_>>()? }.write_into(out)
}
