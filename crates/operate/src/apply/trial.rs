//! The old and the new tables in turn, under a site's own program.

use hopweave_model::{Diagnostic, Routing};
use hopweave_report::Progress;
use hopweave_sim::Estimate;
use hopweave_verify::VerifiedPlan;
use serde::{Deserialize, Serialize};

use super::Proposal;
use crate::{Event, Writer};

/// Which tables a run has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    /// The tables that the switches held.
    Old,
    /// The plan's.
    New,
}

impl Side {
    /// As in `HOPWEAVE_TABLES`.
    pub fn name(self) -> &'static str {
        if self == Self::Old { "old" } else { "new" }
    }
}

/// How the new tables did: whether the interval of the saving leaves out zero, and on which side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum TrialVerdict {
    Faster,
    Slower,
    NoDifference,
}

/// One run of the program.
#[derive(Clone, Debug, Serialize)]
pub struct TrialRun {
    /// The tables that it ran on.
    pub tables: Side,
    /// By the clock.
    pub seconds: f64,
}

/// A mean, and half the width of its 95% confidence interval.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Mean {
    pub mean: f64,
    pub ci95: Option<f64>,
}

/// The result.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// In order.
    pub runs: Vec<TrialRun>,
    /// Under the old tables, over whole pairs of runs.
    pub old_seconds: Option<Mean>,
    /// Under the new ones.
    pub new_seconds: Option<Mean>,
    /// The part of the time that the new tables save, pair by pair.
    pub saving: Option<Mean>,
    /// What that amounts to.
    pub verdict: TrialVerdict,
}

impl Trial {
    fn of(runs: Vec<TrialRun>) -> Self {
        let pairs = Vec::from_iter(runs.as_chunks::<2>().0.iter().map(|[a, b]| {
            if a.tables == Side::Old { [a.seconds, b.seconds] } else { [b.seconds, a.seconds] }
        }));
        let mean = |of: &dyn Fn(&[f64; 2]) -> f64| {
            Estimate::of(&Vec::from_iter(pairs.iter().map(of)))
                .map(|Estimate { mean, ci95 }| Mean { mean, ci95 })
        };
        let old_seconds = mean(&|pair| pair[0]);
        let new_seconds = mean(&|pair| pair[1]);
        let saving = old_seconds.and_then(|old| mean(&|pair| (pair[0] - pair[1]) / old.mean));
        let verdict = match saving {
            Some(Mean { mean, ci95: Some(half) }) if mean > half => TrialVerdict::Faster,
            Some(Mean { mean, ci95: Some(half) }) if mean < -half => TrialVerdict::Slower,
            _ => TrialVerdict::NoDifference,
        };
        Self { runs, old_seconds, new_seconds, saving, verdict }
    }

    /// Runs pairs in the order old, new, new, old, so that a steady drift favours neither, and ends
    /// on the old tables. `run` gives the seconds, or `None` to stop early.
    pub fn run(
        proposal: &mut Proposal,
        writer: &mut Writer,
        pairs: usize,
        run: &mut dyn FnMut(Side) -> Result<Option<f64>, Diagnostic>,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        let back = proposal.way_back()?;
        let Proposal { attached, plan, .. } = proposal;
        let mut runs = Vec::new();
        let mut side = Side::Old;
        let mut alternate = || {
            for number in 1..=2 * pairs {
                let (next, plan) = match number % 4 {
                    2 | 3 => (Side::New, &*plan),
                    _ => (Side::Old, &back),
                };
                if next != side {
                    // The plan that is wanted stays what it was.
                    attached.install(writer, plan, writer.master.wanted()?, progress)?;
                    side = next;
                }
                progress(&format!("run {number} of {}, on the {} tables", 2 * pairs, side.name()));
                let Some(seconds) = run(side)? else { break };
                if !attached.is_unchanged().unwrap_or(false) {
                    return Err(Diagnostic::error(
                        "trial::disturbed",
                        format!("the fabric changed during run {number}"),
                        "it has the old tables or OpenSM's own, and the runs so far are in the \
                         journal; try again",
                    ));
                }
                let text = format!("A run on the {} tables took {seconds:.3} s", side.name());
                writer.journal.note_anyway(Event::Trial { side, seconds }, text);
                runs.push(TrialRun { tables: side, seconds });
            }
            Ok(())
        };
        let ended = alternate();
        let mut restored = Ok(());
        if side == Side::New {
            restored = attached.install(writer, &back, writer.master.wanted()?, progress);
        }
        if restored.is_err() {
            writer.drop_step("a trial cannot restore the old tables")?;
        }
        ended.and(restored).map(|()| Self::of(runs))
    }
}

impl Proposal {
    /// The proved way back to the present tables, which a trial needs.
    pub fn way_back(&self) -> Result<VerifiedPlan, Diagnostic> {
        if !self.plan.to().is_plain() {
            return Err(Diagnostic::refusal(
                "refused::lanes",
                "a trial alternates forwarding tables, and this plan needs SLs too",
                "make one without --vls",
            ));
        }
        let fabric = &self.attached.subnet.fabric;
        let present = Routing::from(self.attached.tables.clone());
        let back = VerifiedPlan::new(fabric, &self.plan.to().lfts, present, self.plan.is_drained());
        back.map_err(|error| Diagnostic {
            message: format!("there is no safe way back to the present tables: {}", error.message),
            ..error
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_that_of_a_paired_t_test() {
        let runs = [
            (Side::Old, 10.0),
            (Side::New, 9.0),
            (Side::New, 10.0),
            (Side::Old, 12.0),
            (Side::Old, 8.0),
            (Side::New, 5.0),
            (Side::New, 1.0),
        ];
        let trial = Trial::of(runs.map(|(tables, seconds)| TrialRun { tables, seconds }).into());
        // The differences are 1, 2 and 3, and t is 4.303 for two degrees of freedom.
        let saving = trial.saving.unwrap();
        assert!(
            (saving.mean - 0.2).abs() < 1e-9
                && (saving.ci95.unwrap() - 0.4303 / 3_f64.sqrt()).abs() < 1e-4
        );
        assert_eq!(trial.verdict, TrialVerdict::NoDifference);
    }
}
