//! `hopweave trial`

use std::ffi::OsString;
use std::io;
use std::process::Command;
use std::time::Instant;

use clap::Args;
use hopweave_model::{Diagnostic, counted};

use crate::Common;
use crate::apply::Apply;
use crate::clock::Clock;
use crate::table::Table;
use crate::terminal::{Answer, Terminal};

#[derive(Args)]
pub struct Trial {
    /// Runs on each set of tables
    #[arg(long, default_value_t = 5, value_name = "N", value_parser = clap::value_parser!(u16).range(2..))]
    runs: u16,
    #[command(flatten)]
    apply: Apply,
    /// After --: the benchmark or application. HOPWEAVE_TABLES tells it old or new
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Trial {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let mut ready = self.apply.ready("trial", common, terminal)?;
        if !ready.plan.to().is_plain() {
            return Err(Diagnostic::error(
                "refused::lanes",
                "a trial alternates forwarding tables, and this plan needs SLs too",
                "make one without --vls",
            ));
        }
        let back = hopweave_operate::Trial::way_back(
            &ready.attached,
            &ready.plan,
            self.apply.change.drained,
        )?;
        let Some(helm) = &mut ready.helm else { return ready.finish(false, terminal) };
        let clock = Clock::start();
        let mut run = |tables| {
            let start = Instant::now();
            let mut command = Command::new(&self.command[0]);
            // Its output must not mix with the result.
            let status = (!clock.is_stopped()).then(|| {
                command
                    .args(&self.command[1..])
                    .env("HOPWEAVE_TABLES", tables)
                    .stdout(io::stderr())
                    .status()
            });
            let why = match status {
                _ if clock.is_stopped() => return Ok(None),
                Some(Ok(status)) if status.success() => {
                    return Ok(Some(start.elapsed().as_secs_f64()));
                }
                Some(Ok(status)) => status.to_string(),
                failed => {
                    failed.and_then(Result::err).map(|error| error.to_string()).unwrap_or_default()
                }
            };
            Err(Diagnostic::error(
                "trial::command",
                format!("{} failed on the {tables} tables: {why}", self.command[0].display()),
                "the old tables are in place; see that the command runs by itself",
            ))
        };
        ready.attached.keep_as_fallback(helm)?;
        let trial = hopweave_operate::Trial::run(
            &mut ready.attached,
            helm,
            [&back, &ready.plan],
            self.runs.into(),
            &mut run,
            &|stage| terminal.progress(stage),
        )?;
        let text = || {
            let mut table = Table::new(&["", ">mean", ">95% interval"]);
            for (label, mean, scale, unit) in [
                ("old tables", trial.old_seconds, 1.0, " s"),
                ("new tables", trial.new_seconds, 1.0, " s"),
                ("time saved", trial.saving, 100.0, " %"),
            ] {
                mean.inspect(|mean| {
                    table.row(&[
                        &label,
                        &format!("{:.3}{unit}", scale * mean.mean),
                        &mean.ci95.map(|half| format!("± {:.3}", scale * half)).unwrap_or_default(),
                    ])
                });
            }
            let verdict = if trial.verdict == "no_difference" {
                "show no difference".into()
            } else {
                format!("show that the new tables are {}", trial.verdict)
            };
            format!(
                "{table}\n{} {verdict}. The old tables are in place.\n",
                counted(trial.runs.len(), "run")
            )
        };
        Ok(terminal.answer(&trial, ready.preview.warnings, false, text).having_warned())
    }
}
