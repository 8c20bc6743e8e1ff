//! The flags that name an OpenSM, and what the commands that change one have in common.

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use clap::Args;
use hopweave_load::{Manager, Site, Survey};
use hopweave_model::{Diagnostic, PortId};
use hopweave_operate::{Attached, Helm, Journal, Preview};

use crate::Common;
use crate::clock::Clock;
use crate::options::interval;
use crate::terminal::Answer;

pub const STATE: &str = "/var/lib/hopweave";

/// Which OpenSM, and where to keep state.
#[derive(Args, Clone)]
#[command(next_help_heading = "OpenSM")]
pub struct Opensm {
    /// The folder of the journal, and of the tables to go back to [default: /var/lib/hopweave]
    #[arg(long, env = "HOPWEAVE_STATE", value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// The master OpenSM's process [default: that of the subnet on --ca]
    #[arg(long, env = "HOPWEAVE_OPENSM_PID", value_name = "PID")]
    opensm_pid: Option<u32>,
    /// The file that it reads tables from [default: its lfts_file]
    #[arg(long, env = "HOPWEAVE_LFTS_FILE", value_name = "PATH")]
    pub lfts_file: Option<PathBuf>,
}

impl Opensm {
    pub fn state(&self) -> PathBuf {
        self.state.clone().unwrap_or(STATE.into())
    }

    /// The OpenSM that was named, or else all on this machine.
    pub fn running(&self) -> Result<Vec<Manager>, Diagnostic> {
        Manager::running(self.opensm_pid)
    }

    /// The one of those that is master of this subnet.
    pub fn master(&self, survey: &Survey) -> Result<Manager, Diagnostic> {
        Manager::master_among(&self.running()?, survey)
    }

    /// The site. Unless an M_Key is given, it has the one that these OpenSMs agree on.
    pub fn site(&self, common: &Common) -> Result<Site, Diagnostic> {
        let mut site = common.site()?;
        let managers = self.running().unwrap_or_default();
        let mut keys: Vec<_> =
            managers.iter().map(|manager| manager.conf.number("m_key").unwrap_or(0)).collect();
        keys.dedup();
        if let (0, [key]) = (site.access.m_key, &keys[..]) {
            site.access.m_key = *key;
        }
        Ok(site)
    }

    /// Runs in a process of its own, beside one that has the helm.
    pub fn watchdog(self) -> Result<Answer, Diagnostic> {
        let _deaf = Clock::start();
        let file = self.lfts_file.clone().unwrap_or_default();
        Helm::watch_over(self.running()?.swap_remove(0), &file, &self.state(), io::stdin())?;
        Ok(Answer::silent(0))
    }
}

/// How tables are put into an OpenSM.
#[derive(Args, Clone)]
pub struct Installer {
    #[command(flatten)]
    pub opensm: Opensm,
    /// Replace adaptive routing, an ar_* or dfp engine, by static tables
    #[arg(long)]
    replace_adaptive: bool,
    /// Go on although the tables that OpenSM will fall back on are unsafe or unknown
    #[arg(long)]
    allow_unsafe_fallback: bool,
    /// Drain cables although OpenSM's multicast trees stay on them
    #[arg(long)]
    leave_multicast: bool,
    /// How long OpenSM may take for one stage [default: 20s, and more on a large fabric]
    #[arg(long, value_name = "T", value_parser = interval)]
    timeout: Option<Duration>,
}

impl Installer {
    /// The file that this OpenSM reads, unless it is not set up for one.
    pub fn file_of(&self, manager: &Manager) -> Result<PathBuf, Diagnostic> {
        let file = manager.require_file(self.opensm.lfts_file.as_deref())?;
        manager.require_own_file(&file)?;
        if !self.replace_adaptive {
            manager.require_static()?;
        }
        Ok(file)
    }

    /// Refuses a fallback that is not proved safe, unless the user has accepted it.
    pub fn require_safe_fallback(
        &self,
        preview: &Preview,
        manager: &Manager,
    ) -> Result<(), Diagnostic> {
        // An adaptive engine cannot be proved, and is what the site ran before.
        let is_adaptive = self.replace_adaptive && manager.require_static().is_err();
        let is_unknown =
            preview.fallback.as_ref().is_some_and(|fallback| fallback.tables.is_none());
        if self.allow_unsafe_fallback || (is_adaptive && is_unknown) {
            Ok(())
        } else {
            preview.require_safe_fallback()
        }
    }

    /// Refuses a drain that leaves multicast behind, unless the user has accepted it.
    pub fn require_drainable(
        &self,
        attached: &Attached,
        avoided: &[PortId],
    ) -> Result<(), Diagnostic> {
        if self.leave_multicast { Ok(()) } else { attached.require_drainable(avoided) }
    }

    /// Takes the helm, and starts its watchdog.
    pub fn helm(&self, manager: Manager, command: &'static str) -> Result<Helm, Diagnostic> {
        let file = self.file_of(&manager)?;
        let state = self.opensm.state();
        // This very program, even if a package has replaced its file.
        let mut watchdog = Command::new(format!("/proc/{}/exe", std::process::id()));
        watchdog.args(["watchdog", "--opensm-pid", &manager.pid.to_string()]);
        watchdog.arg("--lfts-file").arg(&file).arg("--state").arg(&state);
        let mut helm = Helm::take(manager, file, Journal::open(&state, command)?)?;
        helm.timeout = self.timeout;
        helm.guard_by(watchdog)?;
        Ok(helm)
    }
}

/// Under `--strict`, a warning stops a change before it begins.
pub fn heed(warnings: &[Diagnostic], common: &Common) -> Result<(), Diagnostic> {
    if common.strict && !warnings.is_empty() {
        return Err(Diagnostic::error(
            "refused::strict",
            "nothing was changed, because of the warnings above",
            "mend them, or leave out --strict",
        ));
    }
    Ok(())
}
