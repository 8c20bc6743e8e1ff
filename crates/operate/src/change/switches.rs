//! The real switches, reached through OpenSM: by its file of tables, or by weave's wanted state.

use std::time::{Duration, Instant};

use hopweave_formats::write_tables_for_opensm;
use hopweave_load::Survey;
use hopweave_mad::Mads;
use hopweave_model::{Diagnostic, Multicast, Routing, Setback, counted};
use hopweave_verify::{Qos, VerifiedPlan};

use super::inbox::{Reads, unwritable};
use super::protocol::{Fault, Settings, Stage, Switches};
use super::release::hand_back;
use super::{Writer, settings};
use crate::Event;
use crate::master::reload;
use crate::wanted::{Portable, Store, Wanted};

const POLL: Duration = Duration::from_millis(25);

/// The name under which the earlier wanted state waits among the stages.
const BEFORE: &str = "before";

/// One change on its way.
pub(super) struct LiveSwitches<'a> {
    pub writer: &'a mut Writer,
    pub mads: &'a mut Mads,
    pub survey: &'a Survey,
    pub plan: &'a VerifiedPlan,
    /// The multicast trees from before the change.
    pub groups: Multicast,
    /// What is wanted until the last stage, and from then on.
    pub before: Wanted,
    pub after: Wanted,
    /// That of stage 0. Each further stage has the next.
    pub generation: u64,
}

/// How to tell that OpenSM has taken a stage.
enum Receipt {
    File(Reads),
    /// The plugin reports this generation, after more than these sweeps of this process.
    Engine {
        generation: u64,
        sweeps: u64,
        pid: u32,
    },
}

/// Whether the switches and adapters map these SLs as the routing does.
fn has_lanes(survey: &Survey, mads: &mut Mads, routing: &Routing) -> bool {
    let fabric = &survey.fabric;
    let sls = routing.sls.in_use();
    let Ok(read) = survey.lanes(mads, true) else { return false };
    fabric.trunks().all(|output| {
        let inputs = fabric.ports_of(fabric.port(output).node).map(|input| fabric.port(input));
        inputs.filter(|input| input.peer.is_some()).all(|input| {
            let [read, wished] = [&read, &routing.sl2vl].map(|all| all.map(input.number, output));
            sls.iter().all(|&sl| read.get(sl) == wished.get(sl))
        })
    })
}

impl LiveSwitches<'_> {
    fn last(&self) -> usize {
        self.plan.stages().count()
    }

    /// The wanted state that has weave install a stage.
    fn wanted_at(&self, number: usize, tables: &hopweave_model::Lfts) -> Wanted {
        let fabric = &self.survey.fabric;
        let wanted = if number == self.last() { &self.after } else { &self.before };
        let mut step = Portable::new(fabric, tables, &wanted.avoided(fabric));
        if let Some(with_absent) = &wanted.step {
            step.remember(with_absent);
        }
        Wanted {
            generation: self.generation + number as u64,
            plan: wanted.plan.clone(),
            drains: wanted.drains.clone(),
            step: Some(step),
            is_drained: self.plan.is_drained(),
        }
    }

    fn write_settings(&self, settings: Settings) -> Result<(), Diagnostic> {
        let Writer { master, slow_sl, .. } = &*self.writer;
        let written = match settings {
            Settings::Set(qos) => {
                self.writer.watchdog().guard_settings()?;
                settings::set(&master.manager, &master.state, &self.survey.fabric, qos, *slow_sl)
            }
            Settings::Clear => settings::clear(&master.manager, &master.state).map(drop),
            Settings::Leave => Ok(()),
        };
        written.map_err(|error| unwritable(master.manager.conf.file.as_ref(), error))
    }

    fn put(&mut self, number: usize, stage: &Stage) -> Result<Receipt, Fault> {
        self.write_settings(stage.settings).map_err(Fault::Unwritable)?;
        // A restarted OpenSM must not be taken for a second one.
        self.writer.master.manager.is_ready();
        let Writer { master, inbox, .. } = &*self.writer;
        let receipt = if master.plugin.is_some() {
            let sweeps = master.manager.plugin_report().map_or(0, |report| report.sweeps);
            let generation = self.generation + number as u64;
            Receipt::Engine { generation, sweeps, pid: master.manager.pid }
        } else {
            master.manager.require_own_file(&inbox.0).map_err(Fault::Shared)?;
            self.writer.watchdog().guard_file(true).map_err(Fault::Unwritable)?;
            // It only tells our tables from the fallback's in a later preview.
            _ = inbox.note_tables(stage.tables);
            let file = inbox.stage_file(number);
            let reads = Reads::of(&file).map_err(|error| unwritable(&file, error));
            Receipt::File(reads.map_err(Fault::Unwritable)?)
        };
        inbox.put(number).map_err(Fault::Unwritable)?;
        Ok(receipt)
    }

    /// Whether OpenSM has routed from the stage.
    fn is_taken(&self, receipt: &mut Receipt) -> Result<bool, Fault> {
        let manager = &self.writer.master.manager;
        match receipt {
            Receipt::File(reads) => Ok(reads.take()),
            Receipt::Engine { generation, sweeps, pid } => {
                let Some(report) = manager.plugin_report() else { return Ok(false) };
                let later =
                    report.sweeps.saturating_sub(if manager.pid == *pid { *sweeps } else { 0 });
                let is_ours = later > 0 && report.last.generation == *generation;
                // A sweep may have been under way, but the second one has seen the stage.
                if !report.is_routing && (is_ours || later > 1) {
                    return Err(Fault::Declined(report.last.reason.unwrap_or_default()));
                }
                Ok(is_ours)
            }
        }
    }

    /// Names what the switches do not have of a stage.
    fn read_back(&mut self, stage: &Stage) -> Option<String> {
        let Ok(read) = self.survey.tables(self.mads) else { return Some("a switch".into()) };
        match self.survey.differences(&read, stage.tables) {
            0 if stage.lanes.is_none_or(|lanes| has_lanes(self.survey, self.mads, lanes)) => None,
            0 => Some("SL-to-VL tables".into()),
            count => Some(counted(count, "entry")),
        }
    }

    fn require_cabling(&mut self) -> Result<(), Fault> {
        self.survey.again(self.mads).map(drop).map_err(|_| Fault::Recabled)
    }

    /// Signals OpenSM, and waits until it has taken the stage and the switches hold it.
    fn confirm(&mut self, mut receipt: Receipt, stage: &Stage) -> Result<(), Fault> {
        let entries = self.survey.fabric.switches().len() * stage.tables.addresses().all().len();
        let usual = Duration::from_secs(20 + entries as u64 / 50_000);
        let timeout = self.writer.timeout.unwrap_or(usual);
        let start = Instant::now();
        let mut surveyed = start;
        let mut signalled = None;
        let mut wrong = None;
        while start.elapsed() < timeout {
            let manager = &mut self.writer.master.manager;
            if manager.is_ready() && signalled != Some(manager.pid) {
                signalled = reload(manager).then_some(manager.pid);
            }
            std::thread::sleep(POLL);
            if wrong.is_some() || self.is_taken(&mut receipt)? {
                wrong = self.read_back(stage);
                if wrong.is_none() {
                    return self.require_cabling();
                }
            }
            if surveyed.elapsed() > Duration::from_secs(1) {
                self.require_cabling()?;
                surveyed = Instant::now();
            }
        }
        Err(wrong.map_or(Fault::Unread, Fault::Differs))
    }

    /// Whether new connections to every hot host get the slow lane.
    fn confirm_slow_lane(&mut self, qos: &Qos) -> Result<(), Fault> {
        let survey = self.survey;
        for &host in &qos.slow {
            // The administrator shows only paths within the asker's partitions.
            let mut senders = survey.own_port().into_iter().chain(survey.fabric.hosts());
            let Some(sender) = senders.find(|&sender| sender != host) else { continue };
            match survey.path_sl(self.mads, sender, host) {
                Ok(sl) if sl.is_none() || sl == self.writer.slow_sl => {}
                _ => return Err(Fault::Differs("the slow lane's path records".into())),
            }
        }
        Ok(())
    }

    /// Proves the trees that were really built, since another maker's OpenSM may build others than
    /// were foreseen. They come after the unicast tables.
    fn confirm_multicast(&mut self) -> Result<(), Fault> {
        let mut read = || {
            self.survey.multicast(self.mads).map_err(|_| Fault::Differs("multicast tables".into()))
        };
        let mut built = read()?;
        // Hosts join and leave at any time, so the tables need never be still.
        for _ in 0..5 {
            std::thread::sleep(8 * POLL);
            if std::mem::replace(&mut built, read()?) == built {
                break;
            }
        }
        let proof = self.plan.prove_multicast(&self.survey.fabric, &self.groups, &built);
        proof.map_err(|_| Fault::MulticastLoop)
    }

    fn restore_wanted(&self) -> Result<(), Diagnostic> {
        let inbox = &self.writer.inbox;
        if inbox.stage_file(BEFORE).exists() { inbox.put(BEFORE) } else { inbox.remove() }
    }
}

impl Switches for LiveSwitches<'_> {
    fn prepare(&mut self, stages: &[Stage]) -> Result<(), Diagnostic> {
        let Writer { master, inbox, .. } = &*self.writer;
        inbox.discard_stages();
        for (number, stage) in stages.iter().enumerate() {
            inbox.write_stage(number, |out| match master.plugin {
                Some(_) => Store::encode(&self.wanted_at(number, stage.tables), out),
                None => {
                    write_tables_for_opensm(&self.survey.fabric, stage.tables, stage.lanes, out)
                }
            })?;
        }
        if master.plugin.is_some() && inbox.0.exists() {
            let kept = std::fs::hard_link(&inbox.0, inbox.stage_file(BEFORE));
            kept.map_err(|error| unwritable(&inbox.0, error))?;
        }
        Ok(())
    }

    fn install(&mut self, number: usize, stage: &Stage) -> Result<(), Fault> {
        let receipt = self.put(number, stage)?;
        self.confirm(receipt, stage)?;
        if let (true, Settings::Set(qos)) = (number == self.last(), stage.settings) {
            self.confirm_slow_lane(qos)?;
        }
        // OpenSM's own trees are the same at every stage, and weave's fit the last.
        let settles = if self.writer.master.plugin.is_some() { self.last() } else { 1 };
        if number == settles && !self.groups.0.is_empty() {
            self.confirm_multicast()?;
        }
        Ok(())
    }

    fn let_go(&mut self, is_final: bool) -> Result<(), Fault> {
        if self.writer.master.plugin.is_some() {
            return if is_final {
                Ok(())
            } else {
                self.restore_wanted().map_err(Fault::Unwritable)
            };
        }
        let text = "The file is removed; the tables last until OpenSM's next heavy sweep";
        self.writer.journal.note_anyway(Event::LetGo, text);
        self.writer.inbox.remove().map_err(Fault::Unwritable)?;
        // Only now is it certain that OpenSM will not answer new cabling with our old routes.
        self.require_cabling()?;
        let complain = self.writer.journal.complain;
        self.writer.watchdog().guard_file(false).unwrap_or_else(|error| complain(&error));
        if is_final {
            let wanted = self.wanted_at(self.last(), &self.plan.to().lfts);
            self.writer.master.store.save_wanted(&wanted).unwrap_or_else(|error| complain(&error));
        }
        Ok(())
    }

    fn abandon(&mut self, why: &str) -> Result<Setback, Diagnostic> {
        if self.writer.master.plugin.is_some() {
            self.restore_wanted()?;
            self.write_settings(self.writer.settings(&self.writer.qos))?;
            reload(&mut self.writer.master.manager);
            return Ok(Setback::Undone);
        }
        let Writer { master, inbox, journal, .. } = &mut *self.writer;
        journal.note_anyway(Event::Release, format!("Routing goes back to OpenSM: {why}"));
        hand_back(&mut master.manager, inbox, &master.state)?;
        // A watchdog that has died needs no telling.
        _ = self.writer.watchdog().guard_file(false);
        Ok(Setback::Released)
    }
}
