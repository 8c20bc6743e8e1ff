//! The one signal that is ever sent to OpenSM.

use hopweave_load::Manager;
use rustix::process::{Pid, Signal, kill_process};

/// Has OpenSM read its files and sweep. Returns whether it was told.
pub fn reload(manager: &mut Manager) -> bool {
    let is_ready = manager.is_ready();
    let pid = i32::try_from(manager.pid).ok().and_then(Pid::from_raw);
    is_ready && pid.is_some_and(|pid| kill_process(pid, Signal::HUP).is_ok())
}
