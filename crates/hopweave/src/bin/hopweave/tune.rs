//! `hopweave tune`

use std::path::{Path, PathBuf};

use clap::Args;
use hopweave_load::{Inputs, Plan, Site};
use hopweave_model::{Diagnostic, as_text};
use hopweave_tune::{Outcome, TuneOptions, Tuning, tune};
use hopweave_web::write_tune_report;

use crate::options::{FABRIC, RoutingFiles, vls};
use crate::show;
use crate::table::paragraph;
use crate::terminal::{Answer, Terminal};

#[derive(Args)]
pub struct Tune {
    #[arg(help = FABRIC)]
    fabric: PathBuf,
    #[command(flatten)]
    installed: RoutingFiles,
    /// The most VLs to use; more than 1 may need path SLs [default: 1]
    #[arg(long, value_name = "N", value_parser = vls())]
    vls: Option<usize>,
    /// Tune for a pattern, or for a CSV file of source,destination[,weight] [default: all-to-all]
    #[arg(long, value_name = "T")]
    traffic: Option<PathBuf>,
    /// Leave out the packet simulation
    #[arg(long)]
    no_simulate: bool,
    /// The folder for the plan and report.html
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

impl Tune {
    pub fn run(self, site: &Site, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let inputs = Inputs {
            routing: self.installed.open()?,
            traffic: self.traffic,
            ..Inputs::of(self.fabric)
        };
        let subnet = inputs.load(site)?;
        let installed = subnet.installed.clone();
        let workload = &subnet.workload;
        let mut folder = Plan::prepare(&self.out)?;

        let options =
            TuneOptions { workload: workload.as_ref(), simulate: !self.no_simulate, vls: self.vls };
        let tuning = tune(&subnet, installed, options, &|stage| terminal.progress(stage))?;
        terminal.progress("writing the plan");
        let warnings = [&subnet.warnings[..], &tuning.warnings].concat();
        folder.write("report.html", |out| {
            write_tune_report(&subnet, &tuning, &warnings, &self.out, out)
        })?;
        Plan::write(folder, &subnet, tuning.draft(), &tuning)?;
        let show = || show::subnet(&subnet) + &summary(&tuning) + &instructions(&tuning, &self.out);
        Ok(terminal.answer(&tuning, warnings, tuning.after.is_broken(), show))
    }
}

fn summary(tuning: &Tuning) -> String {
    let Tuning { before, after, .. } = tuning;
    let table = show::comparison([before, after], &tuning.comparisons());
    let mut text = format!("{}\n{table}\n", paragraph("", &tuning.headline()));
    text.extend(tuning.notes().iter().map(|note| paragraph("", note)));
    text += &show::bound(after);
    if !tuning.worse.is_empty() {
        text += &paragraph("Gets worse: ", &format!("{}.", tuning.worse.join("; ")));
    }
    if before.is_broken() {
        text += &format!("\nFaults before:{}", show::faults(&before.hosts));
    }
    for (title, side) in [("Given flows before", before), ("Given flows after", after)] {
        text.extend(side.traffic.iter().map(|traffic| show::flows(title, traffic)));
    }
    text
}

fn instructions(tuning: &Tuning, folder: &Path) -> String {
    let report = folder.join("report.html");
    let text =
        format!("\nThe plan is written. Its report is {}\n", as_text(&report.to_string_lossy()));
    if tuning.outcome == Outcome::NoGain && !tuning.before_is_estimate {
        return text + "There is nothing to gain by loading it.\n";
    }
    if tuning.outcome == Outcome::Unknown {
        return text
            + "Loading it would end adaptive routing. To measure that first, use hopweave \
               trial.\n";
    }
    text + &show::loading(folder, &tuning.draft())
}
