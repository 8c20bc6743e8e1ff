//! What a pilot flies, and the loop that stands between the two.

use hopweave_model::{Diagnostic, Routing};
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
            let mut install = || decision.prove(sample).and_then(|plan| plant.apply(&plan));
            let outcome = match decision.action {
                _ if !acts => None,
                Action::Hold => None,
                Action::Release => Some(plant.release()),
                Action::Return => Some(install()),
                Action::Repair => Some(install().or_else(|error| {
                    // A fabric that has moved on gets a new repair. Otherwise broken tables must
                    // not stay.
                    overtaken =
                        if error.code == "refused::stale" { overtaken + 1 } else { RETRIES };
                    if overtaken >= RETRIES {
                        plant.release()?;
                    }
                    Err(error)
                })),
                _ => Some(noted.and_then(|()| install())),
            };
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
