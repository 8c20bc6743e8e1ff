//! What takes several runs: the chance in a drawn pattern, and the load that saturates.

use hopweave_model::{Diagnostic, Time};
use hopweave_sim::Estimate;
use hopweave_traffic::Pattern;
use serde::Serialize;

use super::{RunOutcome, SimReport};
use crate::{Hosts, Scenario, Traffic};

/// The further draws that tell how much a result depends on its own.
const DRAWS: u64 = 6;

/// A search ends once its bounds are this near to each other, or both below a hundredth.
const RESOLUTION: f64 = 0.02;

type Run<'a> = dyn Fn(&Scenario) -> Result<SimReport, Diagnostic> + 'a;

/// Where a fabric saturates.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Saturation {
    /// The highest load that was steady, if any was.
    pub carried: Option<f64>,
    /// The lowest that was not, if any.
    pub not_carried: Option<f64>,
}

/// Whether the seed draws who sends to whom once for the whole run.
fn is_drawn(scenario: &Scenario) -> bool {
    scenario.each_job().iter().any(|(job, _)| {
        matches!(job.traffic, Some(Traffic::Pattern(Pattern::Permutation)))
            || matches!(job.hosts, Some(Hosts::Random(_)))
    })
}

/// Widens the intervals of a run that was left to settle, by how much short runs of other draws
/// differ from each other.
pub(super) fn allow_for_the_draw(scenario: &Scenario, report: &mut SimReport, run: &Run) {
    let Some(first_round) = report.first_round else { return };
    if !is_drawn(scenario) || report.outcome == RunOutcome::Deadlock {
        return;
    }
    let short = scenario.warmup(Time(first_round.0 / 4)).duration(Time(first_round.0 / 8));
    // A pattern may not fit some other draw of hosts, which then tells nothing.
    let others = Vec::from_iter((1..=DRAWS).filter_map(|step| run(&short.reseeded(step)).ok()));
    let widen = |ci95: &mut Option<f64>, figure: fn(&SimReport) -> Option<f64>| {
        let samples = Vec::from_iter(others.iter().filter_map(figure));
        let of_mean = Estimate::of(&samples).and_then(|estimate| estimate.ci95);
        let of_one = of_mean.unwrap_or(0.0) * (samples.len() as f64).sqrt();
        *ci95 = ci95.map(|within| within.hypot(of_one));
    };
    widen(&mut report.latency_ns.ci95, |run| run.latency_ns.mean);
    // Where every draw is carried whole, the draw has no say in how much that is.
    if report.outcome != RunOutcome::Steady
        || others.iter().any(|run| run.outcome != RunOutcome::Steady)
    {
        widen(&mut report.accepted_load_ci95, |run| Some(run.accepted_load));
    }
}

/// Bisects for the highest load that is steady, and gives that run. If none is, it gives the last.
pub(super) fn search_saturation(scenario: &Scenario, run: &Run) -> Result<SimReport, Diagnostic> {
    let mut best = run(&scenario.load(1.0))?;
    let has_own_load = |job: &crate::JobSpec| job.load.is_some();
    if best.offered_load.is_none()
        || (!scenario.jobs.is_empty() && scenario.jobs.iter().all(has_own_load))
    {
        let help = "the search sets the load of each job that has none of its own: give it such a \
                    job, and no application";
        return Err(scenario.refuse("search", help));
    }
    let mut found = Saturation { carried: Some(1.0), not_carried: None };
    if best.outcome != RunOutcome::Steady {
        let mut low = 0.0;
        let mut high = 1.0;
        while high - low > RESOLUTION * high && high > 0.01 {
            let load = f64::midpoint(low, high);
            let report = run(&scenario.load(load))?;
            let is_carried = report.outcome == RunOutcome::Steady;
            if is_carried || low == 0.0 {
                best = report;
            }
            if is_carried {
                low = load;
            } else {
                high = load;
            }
        }
        found = Saturation { carried: (low > 0.0).then_some(low), not_carried: Some(high) };
    }
    best.saturation = Some(found);
    Ok(best)
}
