//! Sources of counters, the diagnosis of congestion, history and metrics. It cannot change a
//! fabric.
//!
//! This crate is internal to hopweave and has no stable interface.

mod findings;
mod frame;
mod history;
mod jobs;
mod metrics;
mod monitor;
mod once;
mod rates;
mod sources;
mod view;

pub use frame::{Frame, Readings, Source, Topology};
pub use history::{History, Moment};
pub use jobs::JobList;
pub use metrics::metrics;
pub use monitor::{Monitor, Snapshot};
pub use once::read_counters_once;
pub use sources::{Agent, Feed, Poller, Prometheus};
pub use view::{DecisionView, Event, Finding, JobView, LinkView, Outcome, View};

/// Seconds since 1970.
pub fn now() -> f64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}
