//! The jobs that commands do, from files to results. Nothing here prints.
//!
//! This crate is internal to hopweave and has no stable interface.

mod apply;
mod assess;
mod congestion;
mod design;
mod diff;
mod export;
mod failures;
mod figures;
mod input;
mod inspect;
mod installed;
mod lab;
mod loading;
mod loads;
mod model_plant;
mod named;
mod output;
mod path;
mod plan;
mod predict;
mod qos;
mod route;
mod scenario;
mod simulate;
mod site;
mod sizing;
mod studies;
mod sweep;
mod table_diff;
mod tune;
mod unknowns;

pub use apply::{Attached, Fallback, Preview, Trial, TrialRun};
pub use assess::{Assessment, FaultReport, Scorer, TrafficReport, Verdict};
pub use congestion::{Objective, TunedCongestion};
pub use design::{
    Brief, CATALOGUES, Candidate, Catalogue, Depth, Designs, Pricing, largest_fabrics,
};
pub use diff::{Both, Cable, CablingDiff};
pub use export::FabricRecord;
pub use failures::{Harm, Loss, cables_named, rank_failures};
pub use figures::{Comparison, Figure, Trend, Unit, figures};
pub use hopweave_verify::Rank;
pub use input::{Input, LIVE, Subnet, Workload, open};
pub use inspect::{FindingReport, Inspection, Sent, inspect};
pub use installed::{Installed, Sources};
pub use lab::{Lab, LabOptions};
pub use loading::{HAZARD, Step, loading_steps};
pub use model_plant::{ModelOptions, ModelPlant, Truth};
pub use named::{LinkReport, PortReport};
pub use output::{Folder, write_file};
pub use path::PathReport;
pub use plan::{Draft, Plan};
pub use predict::Prediction;
pub use qos::{LaneCheck, LanePlan, LaneSources, LaneUpdate, PolicyScore, job_sls, rank_policies};
pub use route::{Entrant, Ranking, Routed, Wishes, engine_named};
pub use scenario::{Experiment, KEYS, Key, Scenario, Section};
pub use simulate::{Custom, FlowRate, Network, SimReport, simulate};
pub use site::Site;
pub use sizing::{SizeTried, Sizing};
pub use studies::{Report, STUDIES, Topic};
pub use sweep::{Chart, Results, Series, Slurm, Sweep, run_task};
pub use table_diff::{ChangeReport, TableDiff};
pub use tune::{Outcome, TuneOptions, Tuning, tune};

/// Is told each stage of long work as it starts.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);
