//! What a pilot flies, and the loop that stands between the two.

use hopweave_model::{Diagnostic, Routing, Setback};
use hopweave_verify::VerifiedPlan;

use crate::{Action, Decision, Pilot, Sample};

/// The repairs in a row that may come too late, before the fabric is released.
const RETRIES: u32 = 3;

/// A fabric that can be observed and changed: a model, or a real one.
pub trait Plant {
    /// Waits for the next sample. Returns `None` once it is to stop.
    fn observe(&mut self) -> Result<Option<Sample>, Diagnostic>;

    /// Installs a plan. After a failure the fabric is as it was, or has been released.
    fn apply(&mut self, plan: &VerifiedPlan) -> Result<(), Diagnostic>;

    /// Hands the fabric back to its subnet manager.
    fn release(&mut self) -> Result<(), Diagnostic>;
}

/// A listener that is told all that happens.
pub trait Witness {
    /// A sample, before the pilot sees it. `None` says that the plant has been stopped.
    fn seen(&mut self, _sample: Option<&Sample>) {}

    /// A decision, before it is carried out. A failure stops any change that can wait.
    fn decided(&mut self, decision: &Decision) -> Result<(), Diagnostic>;

    /// The outcome of a decision that was carried out.
    fn done(&mut self, _outcome: &Result<(), Diagnostic>) {}
}

impl Witness for Vec<Decision> {
    fn decided(&mut self, decision: &Decision) -> Result<(), Diagnostic> {
        self.push(Decision { tables: None, ..decision.clone() });
        Ok(())
    }
}

impl Decision {
    /// Proves the decision against the tables of the sample that it follows.
    pub fn prove(&self, sample: &Sample) -> Result<VerifiedPlan, Diagnostic> {
        let tables = self.tables.as_ref().unwrap_or(&sample.tables);
        let routing = Routing::from((**tables).clone());
        let mut plan = VerifiedPlan::new(&sample.cabling.fabric, &sample.tables, routing, false)?;
        plan.qos = self.qos.clone().unwrap_or(sample.qos.clone());
        Ok(plan)
    }
}

/// `noted` tells whether the decision is on record, and `overtaken` counts the repairs in a row
/// that came too late.
fn carry_out(
    plant: &mut dyn Plant,
    decision: &Decision,
    sample: &Sample,
    noted: Result<(), Diagnostic>,
    overtaken: &mut u32,
) -> Result<(), Diagnostic> {
    match decision.action {
        Action::Release => return plant.release(),
        // Neither can wait for room in the journal.
        Action::Return | Action::Repair => {}
        _ => noted?,
    }
    let installed = decision.prove(sample).and_then(|plan| plant.apply(&plan));
    if let (Action::Repair, Err(error)) = (decision.action, &installed) {
        // A fabric that has moved on gets a new repair. Otherwise broken tables must not stay.
        *overtaken += 1;
        if error.setback != Some(Setback::Stale) || *overtaken >= RETRIES {
            plant.release()?;
        }
    }
    installed
}

/// Runs until the pilot is done or the plant stops. Unless it `acts`, the plant is only observed.
pub fn fly(
    pilot: &mut Pilot,
    plant: &mut dyn Plant,
    witness: &mut dyn Witness,
    acts: bool,
) -> Result<(), Diagnostic> {
    let mut last = None;
    let mut overtaken = 0;
    while !pilot.is_done() {
        let sample = plant.observe()?;
        witness.seen(sample.as_ref());
        let (decision, has_stopped) = match &sample {
            Some(sample) => (pilot.observe(sample), false),
            None => (pilot.conclude(), true),
        };
        last = sample.or(last);
        if let (Some(decision), Some(sample)) = (decision, &last) {
            let noted = witness.decided(&decision);
            let outcome = (acts && decision.action != Action::Hold)
                .then(|| carry_out(plant, &decision, sample, noted, &mut overtaken));
            overtaken = if outcome.as_ref().is_some_and(Result::is_err) { overtaken } else { 0 };
            if let Some(outcome) = &outcome {
                witness.done(outcome);
            }
        }
        if has_stopped {
            break;
        }
    }
    Ok(())
}
