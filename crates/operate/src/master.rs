//! The master OpenSM of the attached fabric, and what is wanted of it.

use std::path::PathBuf;
use std::time::Duration;

use hopweave_load::{Manager, PluginReport, Site, Survey};
use hopweave_model::Diagnostic;
use rustix::process::{Pid, Signal, kill_process};

use crate::Complaint;
use crate::wanted::{Store, Wanted};

/// The usual folder of state. The plugin has the same.
pub const STATE: &str = "/var/lib/hopweave";

/// The risks that the user has accepted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Consent {
    /// No traffic runs, so any mixture of tables is harmless.
    pub is_drained: bool,
    /// Static tables may replace adaptive routing.
    pub replaces_adaptive: bool,
    /// OpenSM may fall back on tables that are unsafe or unknown.
    pub allows_unsafe_fallback: bool,
    /// A drain may leave multicast on its cables.
    pub leaves_multicast: bool,
}

/// Which OpenSM to change, and how.
#[derive(Clone, Debug)]
pub struct ChangeOptions {
    /// The master's process, where the user has named it.
    pub pid: Option<u32>,
    /// The file that it reads tables from, where the user has named it.
    pub lfts_file: Option<PathBuf>,
    /// The folder of state, where the user has named it.
    pub state: Option<PathBuf>,
    /// For one stage. By default it grows with the tables.
    pub timeout: Option<Duration>,
    /// The risks that the user has accepted.
    pub consent: Consent,
    /// Is told of failures that do not stop a change.
    pub complain: Complaint,
}

impl ChangeOptions {
    /// The folder of state, where no plugin has one.
    pub fn state(&self) -> PathBuf {
        self.state.clone().unwrap_or(STATE.into())
    }

    /// Gives a site without an M_Key the one that the OpenSMs here agree on.
    pub fn with_m_key(&self, mut site: Site) -> Site {
        let managers = Manager::find(self.pid).unwrap_or_default();
        let mut keys: Vec<_> =
            managers.iter().map(|manager| manager.conf.number("m_key").unwrap_or(0)).collect();
        keys.dedup();
        if let (0, [key]) = (site.access.m_key, &keys[..]) {
            site.access.m_key = *key;
        }
        site
    }
}

/// The master OpenSM of a subnet, which runs on this machine.
#[derive(Clone, Debug)]
pub struct Master {
    /// Its process and options.
    pub manager: Manager,
    /// Set if weave is its engine. Otherwise tables reach it through its `lfts_file`.
    pub plugin: Option<PluginReport>,
    /// The folder of the journal, and of the tables to go back to.
    pub state: PathBuf,
    pub(crate) store: Store,
}

impl Master {
    /// Finds the master of the surveyed subnet.
    pub fn find(survey: &Survey, options: &ChangeOptions) -> Result<Self, Diagnostic> {
        let manager = Manager::master_among(&Manager::running(options.pid)?, survey)?;
        let plugin = manager.plugin_report();
        let of_plugin = plugin.as_ref().map(|plugin| plugin.state.clone());
        let state = options.state.clone().or(of_plugin.clone()).unwrap_or(STATE.into());
        let store = Store::of(&of_plugin.unwrap_or(state.clone()), &survey.fabric);
        Ok(Self { manager, plugin, state, store })
    }

    pub(crate) fn wanted(&self) -> Result<Wanted, Diagnostic> {
        self.store.wanted()
    }

    /// The file through which a change reaches this OpenSM. Refuses one that is not set up for it.
    pub(crate) fn inbox(&self, options: &ChangeOptions) -> Result<PathBuf, Diagnostic> {
        if self.manager.weave_engine()?.is_some() {
            return Ok(self.store.wanted_file());
        }
        let file = self.manager.require_file(options.lfts_file.as_deref())?;
        self.manager.require_own_file(&file)?;
        if !options.consent.replaces_adaptive {
            self.manager.require_static()?;
        }
        Ok(file)
    }
}

/// Has OpenSM read its files and sweep, by the one signal that it is ever sent. Returns whether it
/// was told.
pub(crate) fn reload(manager: &mut Manager) -> bool {
    let is_ready = manager.is_ready();
    let pid = i32::try_from(manager.pid).ok().and_then(Pid::from_raw);
    is_ready && pid.is_some_and(|pid| kill_process(pid, Signal::HUP).is_ok())
}
