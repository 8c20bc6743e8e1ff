//! The bandwidth test of a whole fabric: rounds of host pairs that cover every cable, and the
//! cables that explain their results.
//!
//! A pair's rate is that of the slowest link on its route. So one fast run clears every link that
//! it crossed, and a slow run is explained only by links that nothing has cleared. The plan sees to
//! it that no cable is always tested together with one same other cable.

mod causes;
mod files;
mod follow_up;
mod judge;
mod net;
mod plan;
mod rounds;
mod runs;
mod search;

pub use judge::{Judgement, NextRounds, ProbeVerdict, SlowHost, SlowSwitch, Suspect, judge_probe};
pub use net::CableReport;
pub use plan::{ProbeOptions, ProbePlan, Unreached, plan_probe};
pub use runs::RunReport;
