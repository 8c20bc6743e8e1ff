//! A running fabric: its discovery, its counters from several sources, the monitor and its
//! history, and changes to it through OpenSM.
//!
//! This crate is internal to hopweave and has no stable interface.

mod discover;
mod findings;
mod frame;
mod helm;
mod history;
mod jobs;
mod journal;
mod metrics;
mod monitor;
mod path_records;
mod plant;
mod rates;
mod recording;
mod sources;
mod tables;
mod view;

pub use discover::Survey;
pub use frame::{Frame, Readings, Source, Topology};
pub use helm::{Helm, LFTS_FILE, Manager, SlowLane, replace, sync_folder};
pub use history::{History, Moment};
pub use hopweave_control::Load;
pub use hopweave_mad::{Access, Mads};
pub use jobs::JobList;
pub use journal::Journal;
pub use metrics::metrics;
pub use monitor::{Monitor, Snapshot};
pub use path_records::{NoRecords, PathRecords};
pub use plant::{Bridge, LivePlant};
pub use recording::Recording;
pub use sources::{Agent, Feed, Poller, Prometheus};
pub use view::{DecisionView, Event, Finding, JobView, LinkView, Outcome, View};

/// Seconds since 1970.
pub fn now() -> f64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
