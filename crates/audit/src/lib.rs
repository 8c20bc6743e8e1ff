//! Questions about a fabric: is it safe and how fast, what is miscabled, what has changed, what if
//! a part fails, and where does a route go.
//!
//! This crate is internal to hopweave and has no stable interface.

mod assess;
mod cautions;
mod diff;
mod export;
mod failures;
mod inspect;
mod path;
mod table_diff;

pub use assess::*;
pub use cautions::{cautions, multicast_left_on};
pub use diff::*;
pub use export::FabricRecord;
pub use failures::{Harm, Loss, rank_failures};
pub use inspect::*;
pub use path::PathReport;
pub use table_diff::*;
