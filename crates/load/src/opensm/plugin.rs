//! What our plugin tells of itself. It keeps that in memory, as a file without a name, so the
//! report is never older than its OpenSM and needs no room on a disk.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Manager;
use super::process::Process;

/// What the engine made of one sweep.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SweepOutcome {
    /// Names the version of the wanted state that it read.
    pub generation: u64,
    /// Why the fallback routes, or why the tables are not yet the wanted ones.
    pub reason: Option<String>,
    /// The entries in which the tables differ from the plan's.
    pub entries_from_plan: Option<usize>,
    /// The names of the drains.
    pub drained: Vec<String>,
    /// Whether the multicast tree is proved for groups that do not exist yet.
    pub is_multicast_proved: bool,
}

/// The state of the plugin in a running OpenSM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginReport {
    /// OpenSM's `HOPWEAVE_STATE`.
    pub state: PathBuf,
    /// The sweeps so far that asked weave for tables.
    pub sweeps: u64,
    /// The sweeps at which it failed.
    pub failures: u64,
    /// Whether weave made the present tables.
    pub is_routing: bool,
    /// Of the last sweep.
    pub last: SweepOutcome,
}

impl Manager {
    /// Returns `None` unless this OpenSM has weave among its engines.
    pub fn plugin_report(&self) -> Option<PluginReport> {
        let file = Process(self.pid).open_file("/memfd:hopweave-report")?;
        // A read may meet the plugin's write.
        (0..3).find_map(|_| serde_json::from_slice(&std::fs::read(&file).ok()?).ok())
    }
}
