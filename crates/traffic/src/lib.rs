//! Who sends to whom. Hosts are ranked in natural name order, as Slurm ranks them.
//!
//! This crate is internal to hopweave and has no stable interface.

mod adapter;
mod application;
mod job;
mod nccl;
mod pattern;
mod program;
mod servers;
mod signal;
mod sizes;
mod trace;

pub use adapter::{Adapter, Service};
pub use application::{Algorithm, Application};
pub use job::{Arrivals, Chooser, Job, Lottery, Offer, Targets, Work};
pub use nccl::Nccl;
pub use pattern::{Pattern, random_permutation};
pub use program::{Process, Program};
pub use servers::{NvLink, Servers};
pub use signal::{Action, Signal};
pub use sizes::Sizes;
pub use trace::{ANY, Dependency, Operation, Trace, Verb};
