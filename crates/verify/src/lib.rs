//! Judges tables, and answers with a witness: the switch where a packet stops, or the cycle of
//! links that can deadlock.
//!
//! It reads only what the hardware would hold, and shares no code with any routing engine.
//!
//! This crate is internal to hopweave and has no stable interface.

mod adaptive;
mod audit;
mod bundles;
mod change;
mod check;
mod plan;
mod senders;
mod spanning;
mod sweep;
mod trace;
mod waits;

pub use audit::{
    Case, Finding, Rank, Repair, Samples, Spot, Subject, audit, audit_counters, count_subnets,
};
pub use change::{Change, prove_change};
pub use check::{Faults, Verdict, check, check_with};
pub use plan::{Qos, VerifiedPlan};
pub use spanning::{SpanningTree, check_and_span};
pub use trace::Blockage;
pub use waits::Channel;
