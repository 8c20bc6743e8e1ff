//! Sources of counters, the diagnosis of congestion, history and metrics. It cannot change a
//! fabric, and tells the time only by the [`Clock`] that it is handed.
//!
//! This crate is internal to hopweave and has no stable interface.

mod cables;
mod findings;
mod frame;
mod history;
mod jobs;
mod metrics;
mod monitor;
mod once;
mod rates;
mod routes;
mod snapshot;
mod sources;
mod time;
mod topology;
mod view;

pub use frame::{Frame, Readings, Source};
pub use history::{
    History, JobLink, JobMoment, JobReport, JobRun, Moment, Neighbour, Period, Suffered,
};
pub use jobs::{Job, JobList};
pub use metrics::metrics;
pub use monitor::Monitor;
pub use once::read_counters_once;
pub use snapshot::Snapshot;
pub use sources::{Agent, Feed, Poller, Prometheus, PrometheusAccess};
pub use time::{Clock, duration_text, local_text, now, parse_time, utc_text};
pub use topology::{Key, Topology};
pub use view::{DecisionView, Event, Finding, JobView, Kind, LinkView, Outcome, View};
