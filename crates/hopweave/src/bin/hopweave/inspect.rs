//! `hopweave inspect`

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use hopweave_audit::{Inspection, inspect};
use hopweave_formats::{Format, Lines, contents, read_counters};
use hopweave_load::{Input, Site, write_file};
use hopweave_model::{Counter, Diagnostic, Meaning, Sample, as_text, counted, listed};
use hopweave_verify::Rank;
use hopweave_web::write_inspect_report;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::options::{FABRIC, interval};
use crate::show;
use crate::table::{Table, paragraph};
use crate::terminal::{Answer, Terminal};

/// The cases of each finding that are shown without `--all`.
const CASES: usize = 3;

#[derive(Args)]
pub struct Inspect {
    #[arg(help = format!("{FABRIC}. Any other known file is named and counted"))]
    fabric: PathBuf,
    /// perfquery, ibqueryerrors or ibdiagnet output, or a folder of them; twice for rates, the
    /// earlier first
    #[arg(long, value_name = "FILE")]
    counters: Vec<PathBuf>,
    /// The time between the two samples, such as 60s
    #[arg(long, value_name = "T", value_parser = interval)]
    interval: Option<Duration>,
    /// List every case of each finding
    #[arg(long)]
    all: bool,
    /// Write the HTML report to this .html file, or to report.html in this folder (audit.html
    /// beside a plan)
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
}

impl Inspect {
    pub fn run(self, site: &Site, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let is_bare = self.counters.is_empty() && self.out.is_none();
        let mut subnet = match Input::load(&self.fabric, site, |_| is_bare)? {
            Input::Cabling(subnet) => *subnet,
            Input::Other(format, lines) if Format::COUNTERS.contains(&format) => {
                return counters(format, lines, terminal);
            }
            Input::Other(format, lines) => return other_file(format, lines, terminal),
        };
        if let Some(survey) = &subnet.survey {
            let (sample, warning) = hopweave_monitor::read_counters_once(survey, site)?;
            subnet.sample = sample;
            subnet.warnings.extend(warning);
        }
        let seconds = self.interval.map(|time| time.as_secs_f64());
        let samples = hopweave_audit::read_samples(&mut subnet, &self.counters, seconds)?;
        let inspection = inspect(&subnet, &samples);
        let mut text =
            show::subnet(&subnet) + &audit(&inspection, if self.all { usize::MAX } else { CASES });
        if let Some(out) = self.out {
            let is_page =
                out.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end == "htm");
            let name = if out.join("plan.json").exists() { "audit.html" } else { "report.html" };
            let file = if is_page || out.is_file() { out } else { out.join(name) };
            write_file(&file, |out| write_inspect_report(&subnet, &inspection, out))?;
            text += &format!("\nThe report is {}\n", as_text(&file.to_string_lossy()));
        }
        let answer =
            terminal.answer(&inspection, [subnet.gaps, subnet.warnings].concat(), false, || text);
        Ok(answer.noting(inspection.findings.iter().any(|finding| finding.rank < Rank::Note)))
    }
}

fn audit(inspection: &Inspection, shown: usize) -> String {
    let mut table = Table::new(&["", ""]);
    inspection.summary().iter().for_each(|(label, value)| table.row(&[label, value]));
    let mut text = format!("{table}\n{}\n", inspection.headline());
    for finding in &inspection.findings {
        text += &format!("\n{}: {} ({})\n", finding.rank, finding.title, finding.cases.len());
        text.extend(
            finding.cases.iter().take(shown).map(|case| format!("  {}\n", as_text(&case.text))),
        );
        if finding.cases.len() > shown {
            text += &format!("  and {} more; --all lists them\n", finding.cases.len() - shown);
        }
        text += &paragraph("  help: ", &finding.help);
    }
    if !inspection.busiest_ports.is_empty() {
        let mut table = Table::new(&[">bytes", ">Gb/s", "link"]);
        for sent in &inspection.busiest_ports {
            table.row(&[
                &sent.bytes,
                &sent.gbps.map(|gbps| format!("{gbps:.1}")).unwrap_or_default(),
                &sent.port,
            ]);
        }
        text += &format!("\nThe ports that sent the most:\n{table}");
    }
    text
}

fn other_file(format: Format, lines: Lines, terminal: &Terminal) -> Result<Answer, Diagnostic> {
    let mut text = format!("{} holds {format}, and no cabling.\n", as_text(lines.name()));
    let mut result = Map::from_iter([("format".into(), format.to_string().into())]);
    for (name, count) in contents(lines, format)? {
        text += &format!("  {}: {count}\n", name.replace('_', " "));
        result.insert(name.into(), count.into());
    }
    Ok(terminal.answer(&result, Vec::new(), false, || text))
}

#[derive(Serialize)]
struct PortCounters {
    port: String,
    bytes_sent: Option<u64>,
    /// The error counters above zero, by name.
    errors: Map<String, Value>,
    saturated: Vec<&'static str>,
}

/// A counter file without its fabric.
fn counters(format: Format, lines: Lines, terminal: &Terminal) -> Result<Answer, Diagnostic> {
    let name = as_text(lines.name()).into_owned();
    let mut sample = Sample::default();
    let warnings = read_counters(lines, &mut sample)?;
    let mut table = Table::new(&["port", ">bytes sent", "errors"]);
    let ports = sample.ports.iter().map(|(key, port)| {
        let sent = port.counters.get(&Counter::XMIT_DATA).filter(|reading| !reading.saturated);
        let errors = port
            .counters
            .iter()
            .filter(|(counter, reading)| counter.meaning() != Meaning::Use && reading.value > 0);
        let bytes_sent = sent.map(|words| words.value.saturating_mul(4));
        let words = errors.clone().map(|(counter, reading)| {
            format!(
                "{} {}{}",
                counter.name(),
                reading.value,
                if reading.saturated { " (saturated)" } else { "" }
            )
        });
        table.row(&[
            key,
            &bytes_sent.map(|bytes| bytes.to_string()).unwrap_or_default(),
            &listed(words, usize::MAX),
        ]);
        PortCounters {
            port: key.to_string(),
            bytes_sent,
            errors: errors
                .map(|(counter, reading)| (counter.name().into(), reading.value.into()))
                .collect(),
            saturated: port
                .counters
                .iter()
                .filter(|(_, reading)| reading.saturated)
                .map(|(counter, _)| counter.name())
                .collect(),
        }
    });
    let ports: Vec<_> = ports.collect();
    let text = format!(
        "{name} holds {format} for {}.\n\n{table}\nTo name both ends of each cable: hopweave \
         inspect FABRIC --counters FILE\n",
        counted(ports.len(), "port")
    );
    let result = serde_json::json!({ "format": format.to_string(), "ports": ports.len(), "counters": ports });
    Ok(terminal.answer(&result, warnings, false, || text))
}
