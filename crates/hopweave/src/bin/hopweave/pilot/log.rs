//! What becomes of a pilot's decisions: the terminal, the journal, the recording, the page and a
//! plan to apply by hand.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use hopweave_control::{Action, Decision, Sample, Witness};
use hopweave_model::{Diagnostic, as_text};
use hopweave_monitor::{DecisionView, Event, Outcome};
use hopweave_operate::{Attached, Journal, Recording, write_advice};
use serde_json::json;

/// The decisions that are kept for the page and the result.
const KEPT: usize = 1000;
/// A plan of advice is written no more often.
const ADVICE: Duration = Duration::from_secs(60);

pub struct Log {
    pub decisions: Rc<RefCell<Vec<DecisionView>>>,
    pub journal: Option<(Journal, Recording)>,
    pub acts: bool,
    /// Whether lines go to stderr, since stdout is for JSON.
    pub is_quiet: bool,
    /// OpenSM's own engine.
    pub fallback: String,
    /// The last sample, the last tables advised if they are not yet written, and when some were.
    pub last: Option<Sample>,
    pub advice: (Option<Decision>, Option<Instant>),
    /// The fabric as the pilot found it, until that is kept for `rollback`. A pilot that only
    /// repairs thus leaves the way back of an `apply`.
    pub previous: Option<Rc<Attached>>,
}

impl Log {
    fn say(&self, time: f64, text: &str) {
        let line = format!("{}  {}\n", Event { time, text: String::new() }.clock(), as_text(text));
        // The loop must go on, whoever listens.
        _ = if self.is_quiet {
            io::stderr().write_all(line.as_bytes())
        } else {
            io::stdout().write_all(line.as_bytes())
        };
    }

    pub fn write_advice(&mut self) {
        let (Some(decision), Some(sample), Some((journal, _))) =
            (self.advice.0.take(), &self.last, &self.journal)
        else {
            return;
        };
        let folder = journal.folder().join("advice");
        self.advice.1 = Some(Instant::now());
        match write_advice(&folder, sample, &decision, &self.fallback) {
            Ok(()) => self.say(
                sample.time,
                &format!("To follow this advice: hopweave apply {}", folder.display()),
            ),
            Err(error) => self.say(sample.time, &format!("No plan was written: {}", error.message)),
        }
    }
}

impl Witness for Log {
    fn seen(&mut self, sample: Option<&Sample>) {
        self.journal.iter_mut().for_each(|(_, recording)| _ = recording.add(sample));
        if sample
            .zip(self.last.as_ref())
            .is_some_and(|(new, old)| !std::sync::Arc::ptr_eq(&new.cabling, &old.cabling))
        {
            self.advice.0 = None;
        }
        self.last = sample.cloned().or(self.last.take());
    }

    fn decided(&mut self, decision: &Decision) -> Result<(), Diagnostic> {
        let shared = self.decisions.clone();
        let is_change = decision.action != Action::Hold;
        let mut decisions = shared.borrow_mut();
        let earlier = decisions.last_mut();
        let repeats = !is_change
            && earlier.as_ref().is_some_and(|earlier| earlier.decision.reason == decision.reason);
        let effect = earlier
            .filter(|earlier| earlier.outcome == Some(Outcome::Installed))
            .and_then(|earlier| {
                earlier.measured_gbps = decision.gbps;
                Some(json!({ "round": earlier.decision.round, "gbps": decision.gbps? }))
            });
        let outcome = (is_change && !self.acts).then_some(Outcome::Advised);
        let view = DecisionView {
            decision: Decision { tables: None, ..decision.clone() },
            outcome,
            error: None,
            measured_gbps: None,
        };
        let figures = [
            decision.gbps.map(|gbps| format!(" Hosts receive {gbps:.0} Gb/s.")),
            decision.predicted_gbps.map(|gbps| format!(" Predicted: {gbps:.0} Gb/s.")),
        ];
        let advised = if view.outcome.is_none() { "" } else { " (advice)" };
        let text = format!(
            "Round {}, {}{advised}: {}.{}",
            decision.round,
            view.action(),
            decision.reason,
            figures.into_iter().flatten().collect::<String>()
        );
        if decisions.len() >= KEPT {
            let idle = decisions.iter().position(|view| view.outcome.is_none());
            decisions.remove(idle.unwrap_or(0));
        }
        decisions.push(view);
        if !repeats {
            self.say(decision.time, &text);
        }
        if !self.acts && decision.tables.is_some() {
            self.advice.0 = Some(decision.clone());
            if self.advice.1.is_none_or(|written| written.elapsed() > ADVICE) {
                self.write_advice();
            }
        }
        let Some((journal, _)) = &self.journal else { return Ok(()) };
        if let Some(found) = self.previous.as_ref().filter(|_| decision.action == Action::Reroute) {
            found.keep_as_previous(journal.folder())?;
            self.previous = None;
        }
        journal.note("decision", json!({ "text": text, "decision": decision, "measured": effect }))
    }

    fn done(&mut self, outcome: &Result<(), Diagnostic>) {
        if let Err(error) = outcome {
            let text = format!("Not installed: {}", error.message);
            let time = self.last.as_ref().map_or(0.0, |sample| sample.time);
            self.say(time, &format!("{text}; {}", error.help));
            if let Some((journal, _)) = &self.journal {
                _ = journal.note("failed", json!({ "text": text, "code": error.code }));
            }
        }
        if let Some(view) = self.decisions.borrow_mut().last_mut() {
            view.error = outcome.as_ref().err().map(|error| error.message.clone());
            view.outcome = Some(match (outcome, view.decision.action) {
                (Err(_), _) => Outcome::Failed,
                (_, Action::Release) => Outcome::Released,
                _ => Outcome::Installed,
            });
        }
    }
}
