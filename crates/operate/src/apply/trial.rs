//! The old and the new tables in turn, under a site's own program.

use hopweave_model::{Diagnostic, Routing};
use hopweave_report::Progress;
use hopweave_sim::Estimate;
use hopweave_verify::VerifiedPlan;
use serde::Serialize;
use serde_json::json;

use super::Attached;
use crate::Helm;

/// One run of the program.
#[derive(Clone, Debug, Serialize)]
pub struct TrialRun {
    /// `old` or `new`.
    pub tables: &'static str,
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
    /// `faster`, `slower` or `no_difference`: whether that interval leaves out zero.
    pub verdict: &'static str,
}

impl Trial {
    fn of(runs: Vec<TrialRun>) -> Self {
        let pairs = Vec::from_iter(runs.as_chunks::<2>().0.iter().map(|[a, b]| {
            if a.tables == "old" { [a.seconds, b.seconds] } else { [b.seconds, a.seconds] }
        }));
        let mean = |of: &dyn Fn(&[f64; 2]) -> f64| {
            Estimate::of(&Vec::from_iter(pairs.iter().map(of)))
                .map(|Estimate { mean, ci95 }| Mean { mean, ci95 })
        };
        let old_seconds = mean(&|pair| pair[0]);
        let new_seconds = mean(&|pair| pair[1]);
        let saving = old_seconds.and_then(|old| mean(&|pair| (pair[0] - pair[1]) / old.mean));
        let verdict = match saving {
            Some(Mean { mean, ci95: Some(half) }) if mean > half => "faster",
            Some(Mean { mean, ci95: Some(half) }) if mean < -half => "slower",
            _ => "no_difference",
        };
        Self { runs, old_seconds, new_seconds, saving, verdict }
    }

    /// Runs pairs in the order old, new, new, old, so that a steady drift favours neither, and ends
    /// on the old tables. `run` gives the seconds, or `None` to stop early.
    pub fn run(
        attached: &mut Attached,
        helm: &mut Helm,
        plans: [&VerifiedPlan; 2],
        pairs: usize,
        run: &mut dyn FnMut(&'static str) -> Result<Option<f64>, Diagnostic>,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        let mut runs = Vec::new();
        let mut is_new = false;
        let mut step = |number: usize| {
            let wants_new = matches!(number % 4, 1 | 2);
            if wants_new != is_new {
                attached.install(helm, plans[usize::from(wants_new)], progress)?;
                is_new = wants_new;
            }
            let tables = if is_new { "new" } else { "old" };
            progress(&format!("run {} of {}, on the {tables} tables", number + 1, 2 * pairs));
            let Some(seconds) = run(tables)? else { return Ok(false) };
            if !attached.is_unchanged().unwrap_or(false) {
                return Err(Diagnostic::error(
                    "trial::disturbed",
                    format!("the fabric changed during run {}", number + 1),
                    "it has the old tables or OpenSM's own, and the runs so far are in the \
                     journal; try again",
                ));
            }
            _ = helm.journal.note("trial", json!({ "text": format!("A run on the {tables} tables took {seconds:.3} s"), "side": tables, "seconds": seconds }));
            runs.push(TrialRun { tables, seconds });
            Ok(true)
        };
        let ended = (0..2 * pairs).map(&mut step).find(|outcome| *outcome != Ok(true));
        let restored = if is_new { attached.install(helm, plans[0], progress) } else { Ok(()) };
        if restored.is_err() {
            helm.release("a trial cannot restore the old tables")?;
        }
        ended.transpose().and(restored).map(|()| Self::of(runs))
    }

    /// The proved way back from a plan.
    pub fn way_back(
        attached: &Attached,
        plan: &VerifiedPlan,
        is_drained: bool,
    ) -> Result<VerifiedPlan, Diagnostic> {
        VerifiedPlan::new(
            &attached.subnet.fabric,
            &plan.to().lfts,
            Routing::from(attached.tables.clone()),
            is_drained,
        )
        .map_err(|error| Diagnostic {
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
            ("old", 10.0),
            ("new", 9.0),
            ("new", 10.0),
            ("old", 12.0),
            ("old", 8.0),
            ("new", 5.0),
            ("new", 1.0),
        ];
        let trial = Trial::of(runs.map(|(tables, seconds)| TrialRun { tables, seconds }).into());
        // The differences are 1, 2 and 3, and t is 4.303 for two degrees of freedom.
        let saving = trial.saving.unwrap();
        assert!(
            (saving.mean - 0.2).abs() < 1e-9
                && (saving.ci95.unwrap() - 0.4303 / 3_f64.sqrt()).abs() < 1e-4
        );
        assert_eq!(trial.verdict, "no_difference");
    }
}
