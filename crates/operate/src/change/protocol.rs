//! The protocol of a safe change: write all stages, install them in turn, and read each back. After
//! a fault, go back through the same stages, or else leave the fabric to OpenSM.

use hopweave_model::{Diagnostic, Lfts, Routing, Setback, counted};
use hopweave_report::Progress;
use hopweave_verify::Qos;

use crate::{Event, Journal};

/// What becomes of a pilot's lines in OpenSM's files.
#[derive(Clone, Copy, Debug)]
pub(super) enum Settings<'a> {
    Set(&'a Qos),
    Clear,
    /// They belong to another process.
    Leave,
}

/// One state of the fabric. Each may be mixed with the one before.
#[derive(Clone, Copy)]
pub(super) struct Stage<'a> {
    pub tables: &'a Lfts,
    /// Set if the tables need SLs or SL-to-VL tables.
    pub lanes: Option<&'a Routing>,
    pub settings: Settings<'a>,
}

/// Why a stage did not come about.
#[derive(Debug)]
pub(super) enum Fault {
    Recabled,
    Unread,
    /// Names what read back wrong.
    Differs(String),
    /// Has the engine's reason.
    Declined(String),
    Unwritable(Diagnostic),
    /// Another OpenSM reads the same file.
    Shared(Diagnostic),
    MulticastLoop,
}

impl Fault {
    /// What happened, and the remedy.
    fn explain(&self) -> (String, &str) {
        match self {
            Self::Recabled => {
                ("the cabling has changed".into(), "try again on the cabling as it is now")
            }
            Self::Unread => (
                "OpenSM did not read the file in time".into(),
                "OpenSM must run, be master, and have been restarted since routing_engine and \
                 lfts_file were set; on a large fabric, raise --timeout",
            ),
            Self::Differs(what) => (format!("{what} read back wrong"), "OpenSM's log may say why"),
            Self::Declined(why) => (format!("weave did not route: {why}"), "see hopweave status"),
            Self::Unwritable(error) | Self::Shared(error) => (error.message.clone(), &error.help),
            Self::MulticastLoop => (
                "OpenSM's new multicast trees close a credit loop with it".into(),
                "keep OpenSM's own tables",
            ),
        }
    }
}

/// The switches of a subnet, as a change reaches them.
pub(super) trait Switches {
    /// Writes every stage, so that the way back needs no room. It changes nothing.
    fn prepare(&mut self, stages: &[Stage]) -> Result<(), Diagnostic>;

    /// Installs a stage, and reads it back.
    fn install(&mut self, number: usize, stage: &Stage) -> Result<(), Fault>;

    /// Ends a change on the stage that was read back last: the final one, or else the first.
    fn let_go(&mut self, is_final: bool) -> Result<(), Fault>;

    /// Leaves the tables to OpenSM, from any state. Returns what that amounts to.
    fn abandon(&mut self, why: &str) -> Result<Setback, Diagnostic>;
}

/// Whether the stages before a failed one are still a safe way back.
fn has_way_back(fault: &Fault, number: usize, stages: &[Stage]) -> bool {
    match fault {
        Fault::Recabled | Fault::Shared(_) | Fault::MulticastLoop | Fault::Declined(_) => false,
        Fault::Unread if number == 1 => false,
        // The first stage has no lanes, so it is no way back from tables that came with some.
        _ => stages.iter().all(|stage| stage.lanes.is_none()),
    }
}

/// Ends a change whose stage `number` has failed, and returns its error.
fn retreat(
    switches: &mut dyn Switches,
    journal: &Journal,
    stages: &[Stage],
    number: usize,
    fault: &Fault,
) -> Diagnostic {
    let (what, help) = fault.explain();
    let why = format!("stage {number} of {} failed, as {what}", stages.len() - 1);
    journal.note_anyway(Event::Undo, format!("Going back: {why}"));
    let mut back = stages[..number].iter().enumerate().rev();
    let is_undone = has_way_back(fault, number, stages)
        && back.all(|(number, stage)| switches.install(number, stage).is_ok())
        && switches.let_go(false).is_ok();
    let (code, end, setback) = match is_undone {
        true => ("apply::undone", "the old tables are back", Setback::Undone),
        false => match switches.abandon(&why) {
            Ok(Setback::Released) => {
                ("apply::released", "routing has gone back to OpenSM", Setback::Released)
            }
            Ok(setback) => ("apply::undone", "weave routes as was wanted before", setback),
            Err(error) => return error,
        },
    };
    Diagnostic::error(code, format!("{why}; {end}"), help).with_setback(setback)
}

/// Goes from the first stage, which the switches hold, to the last.
pub(super) fn change(
    switches: &mut dyn Switches,
    journal: &Journal,
    stages: &[Stage],
    progress: Progress,
) -> Result<(), Diagnostic> {
    switches.prepare(stages)?;
    let last = stages.len() - 1;
    for (number, stage) in stages.iter().enumerate().skip(1) {
        let entries = counted(stage.tables.changes_from(stages[number - 1].tables), "entry");
        let text = format!("stage {number} of {last}: {entries}");
        progress(&text);
        let event = Event::Stage { stage: number, tables: stage.tables.digest() };
        let text = format!("Installing {text}");
        if number == 1 {
            journal.note(event, text)?;
        } else {
            // A change that has begun goes on, even with a full disk.
            journal.note_anyway(event, text);
        }
        if let Err(fault) = switches.install(number, stage) {
            progress("going back");
            return Err(retreat(switches, journal, stages, number, &fault));
        }
    }
    journal.note_anyway(Event::Installed, "Every stage has been read back");
    switches.let_go(true).map_err(|fault| retreat(switches, journal, stages, last, &fault))
}

#[cfg(test)]
mod tests {
    use hopweave_model::{Builder, Random};

    use super::*;
    use crate::Author;

    /// Switches that fail at any call by chance, having taken all, part or none of a stage.
    struct Scripted {
        random: Random,
        chance: f64,
        /// The lowest and the highest stage of which the switches have entries.
        holds: [usize; 2],
        has_file: bool,
        is_abandoned: bool,
        /// Set by a fault after which no stage may be trusted.
        is_spoilt: bool,
    }

    impl Scripted {
        fn fault(&mut self) -> Result<(), Fault> {
            if self.random.unit() >= self.chance {
                return Ok(());
            }
            let error = Diagnostic::error("test", "", "");
            let mut faults = vec![
                Fault::Recabled,
                Fault::Shared(error.clone()),
                Fault::MulticastLoop,
                Fault::Unread,
                Fault::Differs(String::new()),
                Fault::Unwritable(error),
            ];
            let chosen = (self.random.unit() * faults.len() as f64) as usize;
            self.is_spoilt |= chosen < 3;
            Err(faults.swap_remove(chosen))
        }
    }

    impl Switches for Scripted {
        fn prepare(&mut self, _: &[Stage]) -> Result<(), Diagnostic> {
            self.fault().map_err(|_| Diagnostic::error("test", "", ""))
        }

        fn install(&mut self, number: usize, _: &Stage) -> Result<(), Fault> {
            assert!(!self.is_spoilt && !self.is_abandoned);
            let mixture = [self.holds[0].min(number), self.holds[1].max(number)];
            assert!(mixture[1] - mixture[0] <= 1, "only neighbouring stages are proved to mix");
            self.has_file = true;
            let outcome = self.fault();
            match (&outcome, (3.0 * self.random.unit()) as u8) {
                (Ok(()), _) | (_, 0) => self.holds = [number; 2],
                (_, 1) => self.holds = mixture,
                _ => {}
            }
            outcome
        }

        fn let_go(&mut self, _: bool) -> Result<(), Fault> {
            self.fault().map(|()| self.has_file = false)
        }

        fn abandon(&mut self, _: &str) -> Result<Setback, Diagnostic> {
            self.has_file = false;
            self.is_abandoned = true;
            Ok(Setback::Released)
        }
    }

    #[test]
    fn whatever_fails_the_tables_end_proved_or_the_fabric_is_released() {
        let (fabric, lids) = Builder::default().build();
        let tables = Lfts::new(&fabric, lids.addresses());
        let folder = tempfile::tempdir().unwrap();
        let mut endings = std::collections::BTreeSet::new();
        for seed in 0..400 {
            // One journal in ten cannot be written.
            let state = if seed % 10 == 0 { "/dev/null/state".as_ref() } else { folder.path() };
            let journal = Journal::new(state, Author::Apply, |_| {});
            let last = 1 + seed as usize % 4;
            let stages =
                vec![Stage { tables: &tables, lanes: None, settings: Settings::Clear }; last + 1];
            let mut switches = Scripted {
                random: Random::new(seed, "faults", 0),
                chance: [0.1, 0.3, 0.6][seed as usize % 3],
                holds: [0; 2],
                has_file: false,
                is_abandoned: false,
                is_spoilt: false,
            };
            let ending = change(&mut switches, &journal, &stages, &|_| {}).map_err(|e| e.setback);
            assert!(!switches.has_file, "seed {seed}");
            assert_eq!(
                switches.is_abandoned,
                ending == Err(Some(Setback::Released)),
                "seed {seed}"
            );
            match ending {
                Ok(()) => assert_eq!(switches.holds, [last; 2], "seed {seed}"),
                Err(Some(Setback::Released)) => {}
                Err(_) => assert_eq!(switches.holds, [0; 2], "seed {seed}"),
            }
            endings.insert(format!("{ending:?}"));
        }
        assert_eq!(endings.len(), 4, "{endings:?}");
    }
}
