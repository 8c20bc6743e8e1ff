//! `hopweave inspect`

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use hopweave::{Diagnostic, InspectOptions, Inspected, Inspection, PortCounters, Site, Urgency};
use hopweave_model::{as_text, counted, listed};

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
        let page = self.out.map(page_at);
        let options = InspectOptions { counters: self.counters, interval: self.interval, page };
        let report = hopweave::inspect(&self.fabric, site, &options)?;
        let is_stdin = self.fabric == Path::new("-");
        let name = if is_stdin { "stdin".into() } else { show::path(&self.fabric) };
        let mut has_fault = false;
        let mut text = match &report.result {
            Inspected::Fabric(inspection) => {
                has_fault = inspection.findings.iter().any(|finding| finding.rank < Urgency::Note);
                audit(inspection, if self.all { usize::MAX } else { CASES })
            }
            Inspected::Counters { format, ports, counters } => format!(
                "{name} holds {format} for {}.\n\n{}\nTo name both ends of each cable: hopweave \
                 inspect FABRIC --counters FILE\n",
                counted(*ports, "port"),
                counter_table(counters)
            ),
            Inspected::Other { format, counts } => {
                let lines = counts.iter().map(|(kind, count)| format!("  {kind}: {count}\n"));
                let lines = String::from_iter(lines).replace('_', " ");
                format!("{name} holds {format}, and no cabling.\n{lines}")
            }
        };
        if let Some(page) = &options.page {
            text += &format!("\nThe report is {}\n", show::path(page));
        }
        Ok(show::answer(terminal, &report, false, |_| text).noting(has_fault))
    }
}

/// The file that `--out` means.
fn page_at(out: PathBuf) -> PathBuf {
    let is_page =
        out.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end == "htm");
    let name = if out.join("plan.json").exists() { "audit.html" } else { "report.html" };
    if is_page || out.is_file() { out } else { out.join(name) }
}

fn audit(inspection: &Inspection, shown: usize) -> String {
    let mut table = Table::new(&["", ""]);
    inspection.summary().iter().for_each(|(label, value)| table.row(&[label, value]));
    let mut text = format!("{table}\n{}\n", inspection.headline());
    for finding in &inspection.findings {
        text += &format!("\n{}: {} ({})\n", finding.rank, finding.title, finding.cases.len());
        for case in finding.cases.iter().take(shown) {
            text += &format!("  {}\n", as_text(&case.text));
        }
        if finding.cases.len() > shown {
            text += &format!("  and {} more; --all lists them\n", finding.cases.len() - shown);
        }
        text += &paragraph("  help: ", &finding.help);
    }
    if !inspection.busiest_ports.is_empty() {
        let mut table = Table::new(&[">bytes", ">Gb/s", "link"]);
        for sent in &inspection.busiest_ports {
            let gbps = sent.gbps.map(|gbps| format!("{gbps:.1}")).unwrap_or_default();
            table.row(&[&sent.bytes, &gbps, &sent.port]);
        }
        text += &format!("\nThe ports that sent the most:\n{table}");
    }
    text
}

fn counter_table(ports: &[PortCounters]) -> Table {
    let mut table = Table::new(&["port", ">bytes sent", "errors"]);
    for port in ports {
        let errors = port.errors.iter().map(|(name, value)| {
            let mark = if port.saturated.contains(name) { " (saturated)" } else { "" };
            format!("{name} {value}{mark}")
        });
        table.row(&[&port.port, &show::or_blank(port.bytes_sent), &listed(errors, usize::MAX)]);
    }
    table
}
