//! Pages that open offline: one file each, with no script and nothing to fetch. The monitor's
//! server gives the same kind of page, with a script that keeps it up to date.
//!
//! All text passes through the templates' escaping, since node descriptions are untrusted.
//!
//! This crate is internal to hopweave and has no stable interface.

mod chart;
mod floor;
mod histogram;
mod inspect;
#[cfg(feature = "server")]
mod live;
mod map;
mod ranking;
mod scale;
#[cfg(feature = "server")]
mod server;
mod study;
mod tune;

pub use chart::write_chart;
pub use floor::floor_plan;
pub use inspect::write_inspect_report;
pub use ranking::{write_ranking_plot, write_ranking_report};
pub use study::write_study;
pub use tune::write_tune_report;
#[cfg(feature = "server")]
pub use {
    live::{finding_text, live_text, loads_text, percent},
    server::Server,
};
