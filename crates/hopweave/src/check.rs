//! The proof of the tables that a fabric has.

use hopweave_audit::Scorer;
use serde::Serialize;

use crate::front::load;
use crate::{Assessment, Diagnostic, Inputs, Progress, Report, Site};

/// The result of [`check`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Checked {
    /// The engine that made the tables, where that is known.
    pub engine: Option<String>,
    /// The verdict and the figures.
    #[serde(flatten)]
    pub assessment: Assessment,
    /// Whether the input says nothing of SLs, so that every path was taken to be on SL 0.
    #[serde(skip)]
    pub is_sl_assumed: bool,
}

/// Proves tables or a plan, as `hopweave check` does, and names the `links` busiest links.
///
/// ```
/// # std::env::set_current_dir("../../testdata/cases").unwrap();
/// let mut inputs = hopweave::Inputs::of("11-ring.topo");
/// inputs.routing = hopweave::tables_or_plan("11-ring.lfts")?;
/// let report = hopweave::check(&inputs, &hopweave::Site::default(), 10, &|_| {})?;
/// assert!(report.result.assessment.hosts.credit_loop);
/// # Ok::<(), hopweave::Diagnostic>(())
/// ```
pub fn check(
    inputs: &Inputs,
    site: &Site,
    links: usize,
    progress: Progress,
) -> Result<Report<Checked>, Diagnostic> {
    let subnet = load(inputs, site)?;
    let sources = &inputs.routing;
    let Some(installed) = &subnet.installed else {
        let help = "give --tables FILE or --plan DIR";
        return Err(Diagnostic::error("check::no-tables", "there are no tables to check", help));
    };
    progress("proving and scoring");
    let mut scorer = Scorer::new(&subnet, subnet.workload.as_ref());
    scorer.links = links;
    let assessment = scorer.assess(installed);
    if let Some(plan) = sources.plan.as_ref().filter(|_| assessment.is_safe()) {
        plan.prove_stages(&subnet, &installed.routing.lfts)?;
    }
    let mut warnings = [subnet.warnings.clone(), assessment.warnings()].concat();
    if assessment.needs_path_sls && assessment.is_safe() {
        let message = "these routes are safe only if every path uses its own SL, and NCCL and UCX \
                       jobs do not";
        let help = "see the loop that such jobs risk with --sl 0";
        warnings.push(Diagnostic::warning("check::path-sls", message, help));
    }
    let is_sl_assumed = subnet.survey.is_none()
        && subnet.engines.first().is_none()
        && sources.plan.is_none()
        && sources.sl.is_none()
        && sources.path_sls.is_none();
    let checked = Checked { engine: subnet.engine_run.clone(), assessment, is_sl_assumed };
    Ok(Report::new(checked, warnings).of(subnet))
}
