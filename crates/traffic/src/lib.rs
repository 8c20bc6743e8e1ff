//! Who sends to whom. Hosts are ranked in natural name order, as Slurm ranks them.
//!
//! This crate is internal to hopweave and has no stable interface.

mod application;
mod job;
mod pattern;
mod program;
mod signal;
mod trace;

pub use application::{Algorithm, Application};
pub use job::{Arrivals, Chooser, Job, Lottery, Offer, Targets, Work};
pub use pattern::{Pattern, random_permutation};
pub use program::{Process, Program};
pub use signal::{Action, Signal};
pub use trace::{ANY, Dependency, Operation, Trace, Verb};
