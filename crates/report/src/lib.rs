//! What results are made of: links as users see them, figures, topics with tables, and plots.
//!
//! This crate is internal to hopweave and has no stable interface.

mod chart;
mod figure;
mod links;
mod topic;

pub use chart::{Chart, Series};
pub use figure::{Comparison, Figure, FigureKind, SimulatedTraffic, Trend};
pub use links::{LinkReport, PortReport};
pub use topic::{Report, Topic};

/// Is told each stage of long work as it starts.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);
