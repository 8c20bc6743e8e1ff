//! `hopweave study`

use std::fmt::Display;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};
use hopweave_load::Folder;
use hopweave_model::{Diagnostic, as_text};
use hopweave_report::Report;
use hopweave_studies::{STUDIES, StudyOptions};
use hopweave_web::{write_chart, write_study};

use crate::Common;
use crate::table::{Table, paragraph};
use crate::terminal::{Answer, Terminal};

#[derive(Args)]
pub struct Study {
    #[arg(ignore_case = true, value_parser = names())]
    name: String,
    /// Fewer cases, seeds and packets, for a rough answer in seconds
    #[arg(long)]
    quick: bool,
    /// The folder for report.html, results.json and the plots
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

fn names() -> PossibleValuesParser {
    STUDIES.iter().map(|study| PossibleValue::new(study.name).help(study.question)).into()
}

/// Writes the page and each plot.
pub fn write_report(
    folder: &mut Folder,
    name: &str,
    report: &Report,
    floor: Option<&str>,
) -> Result<(), Diagnostic> {
    for chart in report.topics.iter().flat_map(|topic| &topic.charts) {
        folder.write(&format!("{}.svg", chart.name), |out| write_chart(chart, out))?;
    }
    folder.write("report.html", |out| write_study(name, report, floor, out))
}

pub fn show_report(report: &Report, folder: Option<&Path>) -> String {
    let mut text = paragraph("", &report.headline);
    for topic in &report.topics {
        if topic.rows.is_empty() {
            text += &format!("\n{}\n{}", topic.title, paragraph("  ", &topic.text));
            continue;
        }
        let (headings, rows) = topic.table();
        let is_text =
            |column: usize| rows.iter().any(|row| row[column].starts_with(char::is_alphabetic));
        let headings = Vec::from_iter(headings.iter().enumerate().map(|(column, heading)| {
            format!("{}{heading}", if is_text(column) { "" } else { ">" })
        }));
        let mut table = Table::new(&Vec::from_iter(headings.iter().map(String::as_str)));
        for row in &rows {
            table.row(&Vec::from_iter(row.iter().map(|cell| cell as &dyn Display)));
        }
        text += &format!("\n{}:\n{table}", topic.title);
    }
    text.extend(folder.map(|folder| {
        format!("\nThe report is {}\n", as_text(&folder.join("report.html").to_string_lossy()))
    }));
    text
}

impl Study {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let study = STUDIES.iter().find(|study| study.name.eq_ignore_ascii_case(&self.name));
        let study = study.expect("clap has checked the name");
        let options = StudyOptions { is_quick: self.quick, seed: common.seed.unwrap_or(1) };
        let mut folder = Folder::prepare_for(&self.out, "results.json", &["plan.json"])?;
        let report = (study.run)(options, &|stage| terminal.progress(stage))?;
        write_report(&mut folder, &format!("study {}", study.name), &report, None)?;
        folder.write("results.json", |out| Ok(serde_json::to_writer_pretty(out, &report)?))?;
        folder.commit()?;
        Ok(terminal.answer(&report, Vec::new(), false, || show_report(&report, Some(&self.out))))
    }
}
