//! Every SL policy on one scenario.

use hopweave_experiment::{Network, Scenario};
use hopweave_model::Diagnostic;
use hopweave_route::{POLICIES, SlPolicy};
use rayon::prelude::*;
use serde::Serialize;

use crate::Objective;

/// What one policy gives.
#[derive(Clone, Debug, Serialize)]
pub struct PolicyScore {
    /// The policy's name.
    pub policy: String,
    /// The figure to rank by: the geometric mean of the flows' rates, or for applications runs in a
    /// second.
    pub score: f64,
    /// See [`hopweave_experiment::SimReport`].
    pub accepted_load: f64,
    /// The rate of the flow that gets the least part of its offer.
    pub slowest_rate: Option<f64>,
    /// The mean latency.
    pub latency_ns: Option<f64>,
    /// When the last application finished.
    pub completion_ns: Option<f64>,
}

/// The best first. A policy must be 1% better than a simpler one to stand before it.
pub fn rank_policies(scenario: &Scenario) -> Result<Vec<PolicyScore>, Diagnostic> {
    let score = |&policy: &&'static dyn SlPolicy| {
        let scenario = scenario.sl_policy(policy);
        let run = Network::new(&scenario)?.run(&scenario)?;
        Ok(PolicyScore {
            policy: policy.name().to_owned(),
            score: Objective::Fair.of(&run),
            accepted_load: run.accepted_load,
            slowest_rate: run.slowest_flow.map(|flow| flow.rate),
            latency_ns: run.latency_ns.mean,
            completion_ns: run.completion_ns,
        })
    };
    let mut scores: Vec<_> = POLICIES.par_iter().map(score).collect::<Result<_, Diagnostic>>()?;
    let best = scores.iter().map(|score| score.score).fold(f64::MIN_POSITIVE, f64::max);
    scores.sort_by_key(|score| (100.0 * (1.0 - score.score / best)) as u32);
    Ok(scores)
}
