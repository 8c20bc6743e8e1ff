//! `hopweave release`

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use hopweave_audit::Verdict;
use hopweave_load::Manager;
use hopweave_model::{Diagnostic, Severity};
use hopweave_operate::{Attached, Helm, Journal};
use serde_json::json;

use crate::Common;
use crate::opensm::Opensm;
use crate::options::interval;
use crate::table::paragraph;
use crate::terminal::{Answer, Terminal};

#[derive(Args)]
pub struct Release {
    /// Do nothing unless the file of tables is there, as after a pilot that was killed
    #[arg(long)]
    if_held: bool,
    /// How long OpenSM may take to route
    #[arg(long, default_value = "120s", value_name = "T", value_parser = interval)]
    timeout: Duration,
    #[command(flatten)]
    opensm: Opensm,
}

impl Release {
    /// The file of this OpenSM, if it is there.
    fn held_file(&self, manager: &Manager) -> Option<PathBuf> {
        self.opensm.lfts_file.clone().or(manager.lfts_file()).filter(|file| file.exists())
    }

    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let state = self.opensm.state();
        let named = self.opensm.lfts_file.as_deref();
        let answer = |outcome: &str, text: &str, warnings| {
            let result = json!({ "outcome": outcome, "after": null });
            Ok(terminal.answer(&result, warnings, false, || format!("{text}\n")))
        };
        let unchanged = || answer("unchanged", "OpenSM has the fabric.", Vec::new());
        let managers = match self.opensm.running() {
            Err(error) if error.code == "opensm::not-found" => {
                if Helm::tidy(named, common.opensm_conf.as_deref(), &state)? {
                    let text =
                        "The file is removed. OpenSM will route when it next sweeps or starts.";
                    return answer("released", text, vec![error.with_severity(Severity::Warning)]);
                }
                return if self.if_held { unchanged() } else { Err(error) };
            }
            managers => managers?,
        };
        if self.if_held && managers.iter().all(|manager| self.held_file(manager).is_none()) {
            return unchanged();
        }
        let site = self.opensm.site(common)?;
        // The way out must not rest on a survey where there is only one file to remove.
        let is_one_file =
            managers.iter().all(|manager| manager.lfts_file() == managers[0].lfts_file());
        let (manager, before) = if is_one_file && self.held_file(&managers[0]).is_some() {
            (managers[0].clone(), None)
        } else {
            let attached = Attached::read(&site)?;
            (Manager::master_among(&managers, attached.survey())?, Some(attached.tables))
        };
        let held = self.held_file(&manager);
        if self.if_held && held.is_none() {
            return unchanged();
        }
        // Options that were edited since OpenSM started must not bar the way out.
        let file = match held.filter(|file| Helm::has_left(file)) {
            Some(file) => file,
            None => manager.require_file(named)?,
        };
        let mut helm = Helm::take(manager, file, Journal::open_anyway(&state, "release"))?;
        helm.release("it was asked for")?;
        terminal.progress("waiting for OpenSM");
        let after = Attached::settled(&site, before.as_ref(), self.timeout).map_err(|error| {
            Diagnostic {
                message: format!(
                    "OpenSM has the fabric, but its tables cannot be read: {}",
                    error.message
                ),
                ..error
            }
        })?;
        let text = format!(
            "OpenSM routes with its own engine: {}; the busiest link has {} routes",
            match after.verdict {
                Verdict::Safe => "its tables are safe".into(),
                Verdict::Unknown =>
                    "no fault was found, but hopweave check live says what is unknown".into(),
                Verdict::Unsafe => after.hosts.phrase(),
            },
            after.max_routes
        );
        _ = helm.journal.note("released", json!({ "text": text }));
        Ok(terminal.answer(
            &json!({ "outcome": "released", "after": after }),
            Vec::new(),
            after.is_broken(),
            || paragraph("", &format!("{text}.")),
        ))
    }
}
