//! `hopweave apply` and `rollback`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use hopweave_audit::{Assessment, figures};
use hopweave_load::Plan;
use hopweave_model::{Diagnostic, Severity, as_text, counted};
use hopweave_operate::{Attached, Helm, Preview};
use hopweave_verify::VerifiedPlan;
use serde_json::json;

use crate::Common;
use crate::clock::Clock;
use crate::opensm::{Installer, heed};
use crate::table::{Table, paragraph};
use crate::terminal::{Answer, Terminal};

const LASTS: &str = "The tables last until OpenSM's next heavy sweep, as when a cable or host \
                     changes. To keep them through such changes, run this, with the --avoid of \
                     any drain: hopweave pilot live --apply --repair-only";

#[derive(Args)]
pub struct Change {
    /// Prove and preview the change, and make none
    #[arg(long)]
    dry_run: bool,
    /// No traffic runs, so a change that is not safe under traffic may be made
    #[arg(long)]
    pub drained: bool,
    #[command(flatten)]
    installer: Installer,
}

/// A change that is proved and has been shown.
pub struct Ready {
    pub attached: Attached,
    pub plan: VerifiedPlan,
    pub preview: Preview,
    /// Unless it is a dry run.
    pub helm: Option<Helm>,
}

fn show(preview: &Preview) -> String {
    let mut table = Table::new(&["", ">now", ">new", ">fallback"]);
    let fallback = preview.fallback.as_ref().and_then(|fallback| fallback.tables.as_ref());
    let rows = |side: &Assessment| {
        let figures =
            figures(side).into_iter().map(|figure| (figure.kind.to_string(), figure.text()));
        Vec::from_iter([("proof".to_owned(), side.verdict.to_string())].into_iter().chain(figures))
    };
    let [before, after, fallback] = [Some(&preview.before), Some(&preview.after), fallback]
        .map(|side| side.map_or(Vec::new(), rows));
    for (label, new) in &after {
        let [before, fallback] = [&before, &fallback]
            .map(|side| side.iter().find(|row| row.0 == *label).map_or("", |row| &row.1));
        table.row(&[label, &before, new, &fallback]);
    }
    let engine = preview
        .fallback
        .as_ref()
        .map(|fallback| format!(" The fallback is {}.", as_text(&fallback.engine)));
    format!(
        "{table}\n{} to change, in {}.{}\n",
        counted(preview.changed_entries, "entry"),
        counted(preview.stages, "stage"),
        engine.unwrap_or_default()
    )
}

/// What a change leads to.
#[derive(Clone, Copy)]
enum Goal<'a> {
    Plan(&'a Plan, &'a Path),
    /// The tables from before the last change.
    Previous,
}

impl Change {
    fn ready(
        &self,
        command: &'static str,
        goal: Goal,
        common: &Common,
        terminal: &Terminal,
    ) -> Result<Ready, Diagnostic> {
        let installer = &self.installer;
        let state = installer.opensm.state();
        if !self.dry_run {
            installer.opensm.running()?;
        }
        let mut attached = Attached::read(&installer.opensm.site(common)?)?;
        let manager = installer.opensm.master(attached.survey());
        let helm =
            (!self.dry_run).then(|| installer.helm(manager.clone()?, command)).transpose()?;
        terminal.progress("proving");
        let (routing, name) = match goal {
            Goal::Plan(plan, folder) => {
                let routing = attached.routing_of(plan)?;
                installer.require_drainable(&attached, &plan.avoided(&attached.subnet.fabric))?;
                (routing, format!("the plan {}", folder.display()))
            }
            Goal::Previous => {
                let (routing, is_repaired) = attached.previous(&state)?;
                let repaired = if is_repaired { ", repaired" } else { "" };
                (routing, format!("the tables from before the last change{repaired}"))
            }
        };
        let fitness = manager.clone().and_then(|manager| {
            installer.file_of(&manager)?;
            if routing.is_plain() { Ok(()) } else { manager.require_plugin() }
        });
        if !self.dry_run {
            fitness.clone()?;
        }
        let plan = attached.prove(routing, self.drained)?;
        let mut preview = attached.preview(&plan, manager.as_ref().ok(), &state);
        match (fitness, &manager, goal) {
            (Err(error), ..) => preview.warnings.push(error.with_severity(Severity::Warning)),
            // Nothing may bar the way back.
            (Ok(()), Ok(manager), Goal::Plan(..)) => {
                installer.require_safe_fallback(&preview, manager)?
            }
            _ => {}
        }
        if let Some(helm) = &helm {
            terminal.warn_now(&preview.warnings);
            _ = write!(io::stderr(), "{}", show(&preview));
            heed(&preview.warnings, common)?;
            preview.note(&helm.journal, &name)?;
        }
        Ok(Ready { attached, plan, preview, helm })
    }

    pub fn rollback(self, common: &Common, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        self.ready("rollback", Goal::Previous, common, terminal)?.finish(false, terminal)
    }
}

impl Ready {
    pub fn finish(mut self, keeps: bool, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let mut result = json!(self.preview);
        let Some(helm) = &mut self.helm else {
            result["outcome"] = "previewed".into();
            return Ok(terminal.answer(&result, self.preview.warnings.clone(), false, || {
                show(&self.preview) + "Nothing was changed.\n"
            }));
        };
        // A change is finished or undone. A second Ctrl-C ends it, and the watchdog then releases
        // the fabric.
        let _deaf = Clock::start();
        let is_needed =
            self.preview.changed_entries > 0 || !self.plan.to().is_plain() || helm.file().exists();
        if is_needed {
            if keeps && self.preview.changed_entries > 0 {
                self.attached.keep_as_previous(helm.journal.folder())?;
                self.attached.keep_as_fallback(helm)?;
            }
            self.attached.install(helm, &self.plan, &|stage| terminal.progress(stage))?;
        }
        result["outcome"] = if is_needed { "installed" } else { "unchanged" }.into();
        let text = || {
            paragraph(
                "",
                &format!(
                    "{} {}",
                    if is_needed {
                        "Installed, and read back."
                    } else {
                        "The switches already hold these tables."
                    },
                    if keeps { LASTS } else { "" }
                ),
            )
        };
        Ok(terminal.answer(&result, self.preview.warnings, false, text).having_warned())
    }
}

#[derive(Args)]
pub struct Apply {
    /// A plan folder, from tune or route
    #[arg(value_name = "PLAN")]
    plan: PathBuf,
    #[command(flatten)]
    pub change: Change,
}

impl Apply {
    pub fn ready(
        &self,
        command: &'static str,
        common: &Common,
        terminal: &Terminal,
    ) -> Result<Ready, Diagnostic> {
        let plan = Plan::open(&self.plan)?;
        self.change.ready(command, Goal::Plan(&plan, &self.plan), common, terminal)
    }

    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        self.ready("apply", common, terminal)?.finish(true, terminal)
    }
}
