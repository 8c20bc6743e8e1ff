//! Questions about a fabric: is it safe and how fast, what is miscabled, what has changed, what if
//! a part fails, and where does a route go.
//!
//! This crate is internal to hopweave and has no stable interface.

mod assess;
mod cautions;
mod diff;
mod export;
mod failures;
mod figures;
mod inspect;
mod path;
mod table_diff;

pub use assess::{Assessment, FaultReport, Prediction, Scorer, TrafficReport, Verdict};
pub use cautions::{cautions, multicast_left_on};
pub use diff::{Both, Cable, CablingDiff};
pub use export::FabricRecord;
pub use failures::{Harm, Loss, rank_failures};
pub use figures::{Comparison, Figure, Trend, Unit, figures};
pub use inspect::{FindingReport, Inspection, Sent, inspect, read_samples, too_new_for_opensm};
pub use path::PathReport;
pub use table_diff::{ChangeReport, Safety, TableDiff};
