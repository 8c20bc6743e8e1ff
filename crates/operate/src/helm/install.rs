//! Installs a plan stage by stage, reads each back, and undoes on a mismatch.

use std::fs;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hopweave_formats::write_tables_for_opensm;
use hopweave_load::{Survey, sync_folder, write_file};
use hopweave_mad::Mads;
use hopweave_model::{Diagnostic, Fabric, Lfts, Multicast, Routing, counted};
use hopweave_route::minhop_trees;
use hopweave_verify::{Qos, VerifiedPlan};
use rustix::fs::inotify;
use serde_json::json;

use super::{ARMED, DISARMED, Helm, beside, remove, settings, unwritable};
use crate::reload;

const POLL: Duration = Duration::from_millis(25);

/// Tells when a file has been read. Tables that need not change give no other sign that OpenSM has
/// seen them.
pub(super) struct Reads(OwnedFd);

impl Reads {
    fn of(path: &Path) -> io::Result<Self> {
        let events = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC)?;
        inotify::add_watch(&events, path, inotify::WatchFlags::CLOSE_NOWRITE)?;
        Ok(Self(events))
    }

    /// Whether it has been, since this was last asked.
    pub fn take(&mut self) -> bool {
        rustix::io::read(&self.0, &mut [0; 4096]).is_ok()
    }
}

/// Why a stage did not come about.
enum Failure {
    Recabled,
    Unread,
    Differs(String),
    Unwritable(io::Error),
    Shared(Diagnostic),
    MulticastLoop,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Recabled => write!(f, "the cabling has changed"),
            Self::Unread => write!(f, "OpenSM did not read the file in time"),
            Self::Differs(what) => write!(f, "{what} read back wrong"),
            Self::Unwritable(error) => write!(f, "a file cannot be written: {error}"),
            Self::Shared(error) => f.write_str(&error.message),
            Self::MulticastLoop => {
                write!(f, "OpenSM's new multicast trees close a credit loop with it")
            }
        }
    }
}

impl Failure {
    fn help(&self) -> &str {
        match self {
            Self::Unread => {
                "OpenSM must run, be master, and have been restarted since routing_engine and \
                 lfts_file were set; on a large fabric, raise --timeout"
            }
            Self::Recabled => "make the plan again for the cabling as it is now",
            Self::Differs(_) => "OpenSM's log may say why",
            Self::Unwritable(_) => "try again, with room on the disk",
            Self::Shared(error) => &error.help,
            Self::MulticastLoop => "keep OpenSM's own tables",
        }
    }
}

/// Whether the switches and adapters map these SLs as the routing does.
fn has_lanes(survey: &Survey, mads: &mut Mads, routing: &Routing) -> bool {
    let fabric = &survey.fabric;
    let sls = routing.sls.in_use();
    let cabled = |node| fabric.ports_of(node).filter(|&port| fabric.port(port).peer.is_some());
    survey.lanes(mads, true).is_ok_and(|read| {
        let mut turns = fabric.trunks().flat_map(|output| {
            cabled(fabric.port(output).node).map(move |input| (fabric.port(input).number, output))
        });
        turns.all(|(input, output)| {
            sls.iter().all(|&sl| {
                read.map(input, output).get(sl) == routing.sl2vl.map(input, output).get(sl)
            })
        })
    })
}

/// The multicast tables, once OpenSM has finished with them. It sends them after the unicast ones.
fn settled_multicast(survey: &Survey, mads: &mut Mads) -> Result<Multicast, Diagnostic> {
    let mut last = survey.multicast(mads)?;
    // Hosts join and leave at any time, so the tables need never be still.
    for _ in 0..5 {
        std::thread::sleep(8 * POLL);
        let earlier = std::mem::replace(&mut last, survey.multicast(mads)?);
        if earlier == last {
            break;
        }
    }
    Ok(last)
}

impl Helm {
    fn stage_file(&self, number: usize) -> PathBuf {
        beside(&self.file, "stages").join(number.to_string())
    }

    /// Writes them all before any is used, so that the way back needs no room.
    fn write_stages<'a>(
        &self,
        fabric: &Fabric,
        stages: impl Iterator<Item = (&'a Lfts, Option<&'a Routing>)>,
    ) -> Result<(), Diagnostic> {
        let folder = beside(&self.file, "stages");
        _ = fs::remove_dir_all(&folder);
        let write = |(number, (lfts, lanes))| {
            write_file(&self.stage_file(number), |out| {
                write_tables_for_opensm(fabric, lfts, lanes, out)
            })
            .map_err(|error| io::Error::other(error.message))
        };
        fs::create_dir(&folder).and_then(|()| stages.enumerate().try_for_each(write)).map_err(
            |error| {
                _ = fs::remove_dir_all(&folder);
                unwritable(&folder, error)
            },
        )
    }

    /// Makes a stage the file that OpenSM reads, at one stroke.
    fn put(&mut self, number: usize) -> Result<(), Failure> {
        // A restarted OpenSM must not be taken for a second one.
        self.manager.is_ready();
        self.manager.require_own_file(&self.file).map_err(Failure::Shared)?;
        self.link(number).map_err(Failure::Unwritable)
    }

    fn link(&mut self, number: usize) -> io::Result<()> {
        let stage = self.stage_file(number);
        let link = beside(&self.stage_file(number), "link");
        let reads = Reads::of(&stage)?;
        self.tell_watchdog(ARMED)?;
        _ = fs::remove_file(&link);
        fs::hard_link(&stage, &link).and_then(|()| fs::rename(&link, &self.file))?;
        self.reads = Some(reads);
        sync_folder(&self.file)
    }

    /// Signals OpenSM, and waits until it has read the file and the switches hold these tables.
    fn confirm(
        &mut self,
        mads: &mut Mads,
        survey: &Survey,
        tables: &Lfts,
        lanes: Option<&Routing>,
    ) -> Result<(), Failure> {
        let entries = survey.fabric.switches().len() * tables.addresses().all().len();
        let start = Instant::now();
        let timeout = self.timeout.unwrap_or(Duration::from_secs(20 + entries as u64 / 50_000));
        let mut signalled = None;
        let mut failure = Failure::Unread;
        let mut looked = start;
        while start.elapsed() < timeout {
            if self.manager.is_ready() && signalled != Some(self.manager.pid) {
                self.has_swept();
                signalled = reload(&mut self.manager).then_some(self.manager.pid);
            }
            std::thread::sleep(POLL);
            if self.has_swept() || !matches!(failure, Failure::Unread) {
                failure = Failure::Differs(
                    match survey.tables(mads).map(|read| survey.differences(&read, tables)) {
                        Ok(0) if lanes.is_none_or(|routing| has_lanes(survey, mads, routing)) => {
                            return survey.again(mads).map(drop).map_err(|_| Failure::Recabled);
                        }
                        Ok(0) => "SL-to-VL tables".into(),
                        Ok(count) => counted(count, "entry"),
                        Err(_) => "a switch".into(),
                    },
                );
            }
            if looked.elapsed() > Duration::from_secs(1) {
                survey.again(mads).map_err(|_| Failure::Recabled)?;
                looked = Instant::now();
            }
        }
        Err(failure)
    }

    /// Holds these tables, which the switches have, against OpenSM's sweeps.
    pub fn hold(&mut self, fabric: &Fabric, tables: &Lfts) -> Result<(), Diagnostic> {
        self.write_stages(fabric, [(tables, None)].into_iter())?;
        self.journal.note("take", json!({ "text": "The present tables are held" }))?;
        self.link(0).map_err(|error| unwritable(&self.file, error))
    }

    /// Whether an OpenSM of another subnet has started on the file that is held.
    pub(crate) fn is_shared(&mut self) -> bool {
        self.is_held()
            && self.manager.is_ready()
            && self.manager.require_own_file(&self.file).is_err()
    }

    /// Whether new connections to every hot host get the slow lane.
    fn confirm_slow_lane(
        &self,
        mads: &mut Mads,
        survey: &Survey,
        qos: &Qos,
    ) -> Result<(), Failure> {
        for &host in &qos.slow {
            // The administrator shows only paths within the asker's partitions.
            let mut senders = survey.own_port().into_iter().chain(survey.fabric.hosts());
            let Some(sender) = senders.find(|&sender| sender != host) else { continue };
            match survey.path_sl(mads, sender, host) {
                Ok(sl) if sl.is_none() || sl == self.slow_sl => {}
                _ => return Err(Failure::Differs("the slow lane's path records".into())),
            }
        }
        Ok(())
    }

    fn set(&self, fabric: &Fabric, qos: &Qos) -> io::Result<()> {
        settings::set(&self.manager, self.journal.folder(), fabric, qos, self.slow_sl)
    }

    /// Restores these settings, and then these stages from the last to the first. Returns whether
    /// all read back.
    fn undo(&mut self, mads: &mut Mads, survey: &Survey, stages: &[&Lfts], qos: &Qos) -> bool {
        self.set(&survey.fabric, qos).is_ok()
            && stages.iter().enumerate().rev().all(|(number, tables)| {
                self.put(number).is_ok() && self.confirm(mads, survey, tables, None).is_ok()
            })
    }

    /// Installs a plan that was proved on this survey. The file stays, until [`Self::let_go`].
    /// After a failure, the fabric has its old tables and the settings `in_force`, or is
    /// OpenSM's again.
    pub fn install(
        &mut self,
        mads: &mut Mads,
        survey: &Survey,
        plan: &VerifiedPlan,
        in_force: &Qos,
        progress: &dyn Fn(&str),
    ) -> Result<(), Diagnostic> {
        let survey = survey.again(mads)?;
        let fabric = &survey.fabric;
        let present = survey.tables(mads)?;
        if fabric.fingerprint() != plan.fingerprint()
            || survey.differences(&present, plan.from()) > 0
        {
            return Err(Diagnostic::error(
                "refused::stale",
                "the fabric's tables have changed since the change was proved",
                "try again",
            ));
        }
        let widened;
        let plan = if present.has_aliases_of(plan.from()) {
            plan
        } else {
            widened = plan.with_aliases_of(fabric, &present)?;
            &widened
        };
        let groups = survey.multicast(mads)?;
        plan.prove_multicast(fabric, &groups, &minhop_trees(fabric, &groups))?;
        self.manager.is_ready();
        self.manager.require_own_file(&self.file)?;
        let lanes = Some(plan.to()).filter(|routing| !routing.is_plain());
        lanes.map_or(Ok(()), |_| self.manager.require_plugin())?;
        let was_held = self.is_held();
        // Stage 0 has the present tables.
        let stages = Vec::from_iter([plan.from()].into_iter().chain(plan.stages()));
        let last = stages.len() - 1;
        let lanes_of = |number| lanes.filter(|_| number == last);
        self.write_stages(
            &survey.fabric,
            stages.iter().enumerate().map(|(number, &tables)| (tables, lanes_of(number))),
        )?;
        for number in 1..=last {
            let entries = counted(stages[number].changes_from(stages[number - 1]), "entry");
            let text = format!("stage {number} of {last}: {entries}");
            progress(&text);
            let entry = json!({
                "text": format!("Installing {text}"),
                "stage": number,
                "tables": stages[number].digest(),
            });
            let noted = self.journal.note("stage", entry);
            // A change that has begun goes on, even with a full disk.
            if number == 1 {
                noted?;
            }
            _ = self
                .lock
                .set_len(0)
                .and_then(|()| self.lock.write_all(stages[number].digest().as_bytes()));
            let mut step = || {
                self.set(fabric, &plan.qos).map_err(Failure::Unwritable)?;
                self.put(number)?;
                self.confirm(mads, &survey, stages[number], lanes_of(number))?;
                if number == last {
                    self.confirm_slow_lane(mads, &survey, &plan.qos)?;
                }
                // Another maker's OpenSM may build other trees than were foreseen.
                if number == 1 && !groups.0.is_empty() {
                    let built = settled_multicast(&survey, mads)
                        .map_err(|_| Failure::Differs("multicast tables".into()))?;
                    plan.prove_multicast(fabric, &groups, &built)
                        .map_err(|_| Failure::MulticastLoop)?;
                }
                Ok(())
            };
            let Err(failure) = step() else { continue };

            let why = format!("stage {number} of {last} failed, as {failure}");
            _ = self.journal.note("undo", json!({ "text": format!("Going back: {why}") }));
            progress("going back");
            let has_way_back = match failure {
                Failure::Recabled | Failure::Shared(_) | Failure::MulticastLoop => false,
                Failure::Unread if number == 1 && !was_held => false,
                // The old file has no lanes, so it is no way back from tables that came with some.
                _ => lanes.is_none(),
            };
            let is_undone = has_way_back && self.undo(mads, &survey, &stages[..number], in_force);
            let (code, end) = if is_undone && (was_held || self.let_go(mads, &survey)?) {
                ("apply::undone", "the old tables are back")
            } else {
                self.release(&why)?;
                ("apply::released", "routing has gone back to OpenSM")
            };
            return Err(Diagnostic::error(code, format!("{why}; {end}"), failure.help()));
        }
        _ = self.journal.note("installed", json!({ "text": "Every stage has been read back" }));
        Ok(())
    }

    /// Removes the file without a signal, so that the tables last until OpenSM's next heavy sweep.
    /// Returns false if the cabling is no longer that of the survey: the fabric is then
    /// released.
    pub fn let_go(&mut self, mads: &mut Mads, survey: &Survey) -> Result<bool, Diagnostic> {
        if !self.is_held() {
            return Ok(true);
        }
        _ = self.journal.note("let_go", json!({ "text": "The file is removed; the tables last until OpenSM's next heavy sweep" }));
        if settings::clear(&self.manager, self.journal.folder())
            .map_err(|error| unwritable(&self.file, error))?
        {
            let tables = survey.tables(mads)?;
            _ = self.confirm(mads, survey, &tables, None);
        }
        remove(&self.file).map_err(|error| unwritable(&self.file, error))?;
        // Only now is it certain that OpenSM will not answer a change of cabling with our old
        // routes.
        if survey.again(mads).is_err() {
            return self.release("the cabling has changed").map(|_| false);
        }
        self.reads = None;
        _ = self.tell_watchdog(DISARMED);
        Ok(true)
    }
}
