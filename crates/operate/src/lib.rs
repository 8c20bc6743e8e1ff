//! The only crate that changes a fabric: OpenSM, the journal, the plants of a pilot, and the lab.
//!
//! This crate is internal to hopweave and has no stable interface.

mod advice;
mod apply;
mod helm;
mod journal;
mod lab;
mod lanes;
mod model_plant;
mod plant;
mod recording;
mod signal;

pub use advice::write_advice;
pub use apply::{Attached, Fallback, Preview, Trial, TrialRun};
pub use helm::{Helm, SlowLane};
pub use journal::Journal;
pub use lab::{Lab, LabOptions};
pub use lanes::LaneUpdate;
pub use model_plant::{ModelOptions, ModelPlant, Truth};
pub use plant::{Bridge, LivePlant};
pub use recording::Recording;
pub use signal::reload;
