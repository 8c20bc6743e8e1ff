//! The OpenSMs that run on this machine. Nothing here changes one.

mod manager;
mod plugin;
mod process;
mod setup;

pub use plugin::{PluginReport, SweepOutcome};

pub use self::manager::{LFTS_FILE, Manager, USUAL_OPTIONS};
pub use self::setup::MARKING_RATE;
