//! What results are made of: links as users see them, topics with their tables, and plots.
//!
//! This crate is internal to hopweave and has no stable interface.

mod chart;
mod links;
mod topic;

pub use chart::{Chart, Series};
pub use links::{LinkReport, PortReport};
pub use topic::{Report, Topic};

/// Is told each stage of long work as it starts.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);
