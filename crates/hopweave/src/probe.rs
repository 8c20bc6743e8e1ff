//! The bandwidth test of a whole fabric.

use std::path::{Path, PathBuf};

use crate::front::{load, require_within};
use crate::{Diagnostic, Inputs, Judgement, ProbeOptions, ProbePlan, Report, Site};

/// Plans rounds of host pairs that cover every cable, and writes them into the folder `out`, as
/// `hopweave probe plan` does.
pub fn plan_probe(
    inputs: &Inputs,
    site: &Site,
    options: &ProbeOptions,
    out: impl AsRef<Path>,
) -> Result<Report<ProbePlan>, Diagnostic> {
    require_within("sl", options.sl.unwrap_or(0), 0..=15)?;
    require_within("rounds", options.rounds, 1..=1000)?;
    // perftest leaves out the first and the last quarter, in whole seconds.
    require_within("the duration in seconds", options.seconds, 4..=3600)?;
    let subnet = load(inputs, site)?;
    let (plan, noted) = hopweave_audit::plan_probe(&subnet, options, out.as_ref())?;
    Ok(Report::new(plan, [&subnet.warnings[..], &noted].concat()).of(subnet))
}

/// Names the cables that explain the results of a probe, as `hopweave probe judge` does. A run is
/// slow if it is more than the share `tolerance` under a sound pair's rate.
pub fn judge_probe(
    folder: impl AsRef<Path>,
    results: &[PathBuf],
    tolerance: f64,
) -> Result<Report<Judgement>, Diagnostic> {
    require_within("tolerance", tolerance, 0.01..=0.9)?;
    let (judgement, warnings) = hopweave_audit::judge_probe(folder.as_ref(), results, tolerance)?;
    Ok(Report::new(judgement, warnings))
}
