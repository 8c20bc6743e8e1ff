//! The plan that an advising pilot leaves, to be applied by hand.

use std::path::Path;

use hopweave_control::{Decision, Sample};
use hopweave_load::{Draft, Plan};
use hopweave_model::Diagnostic;

/// Writes the tables that a pilot advises.
pub fn write_advice(
    path: &Path,
    sample: &Sample,
    decision: &Decision,
    fallback: &str,
) -> Result<(), Diagnostic> {
    let plan = decision.prove(sample)?;
    let draft =
        Draft { routing: plan.to(), is_proved: true, has_planes: false, change: None, fallback };
    Plan::write(
        Plan::prepare(path)?,
        &sample.cabling,
        draft,
        &serde_json::json!({ "decision": decision }),
    )
}
