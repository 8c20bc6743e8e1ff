//! The one way in which a live fabric is changed.

mod inbox;
mod protocol;
mod release;
mod settings;
mod switches;
mod watchdog;

use std::fs::File;
use std::time::Duration;

use hopweave_load::Survey;
use hopweave_mad::Mads;
use hopweave_model::{Diagnostic, Setback, Sl};
use hopweave_report::Progress;
use hopweave_route::minhop_trees;
use hopweave_verify::{Qos, VerifiedPlan};

pub(crate) use self::inbox::Inbox;
use self::protocol::{Settings, Stage};
pub use self::release::{Release, release, resume};
pub use self::settings::SlowLane;
use self::switches::LiveSwitches;
use self::watchdog::Watchdog;
pub use self::watchdog::watch_over;
use crate::apply::kept;
use crate::wanted::Wanted;
use crate::{Attached, Author, ChangeOptions, Journal, Master};

/// The right to change what one OpenSM installs. There is none without its lock, its watchdog and
/// its journal, and it saves the way back itself.
pub struct Writer {
    /// The OpenSM.
    pub master: Master,
    /// Is written before each step.
    pub journal: Journal,
    /// The SL of a pilot's slow lane, if there is one.
    pub slow_sl: Option<Sl>,
    /// A pilot's settings in force.
    pub(crate) qos: Qos,
    /// Whether the tables are still to be kept for `rollback`, before they first change.
    pub(crate) keeps_way_back: bool,
    author: Author,
    timeout: Option<Duration>,
    inbox: Inbox,
    /// Is taken only as the writer ends.
    watchdog: Option<Watchdog>,
    _plan_lock: Option<File>,
}

fn stale(what: &str) -> Diagnostic {
    let message = format!("{what} changed since the change was proved");
    Diagnostic::error("refused::stale", message, "try again").with_setback(Setback::Stale)
}

impl Writer {
    /// Refuses an OpenSM that is not set up, or that another command is changing.
    pub fn begin(
        attached: &Attached,
        master: Master,
        options: &ChangeOptions,
        author: Author,
    ) -> Result<Self, Diagnostic> {
        let inbox = Inbox(master.inbox(options)?);
        master.store.create()?;
        let is_drain = matches!(author, Author::Drain | Author::Undrain);
        let lock = (!is_drain).then(|| inbox.lock_plan()).transpose()?;
        let file = master.plugin.is_none().then_some(&*inbox.0);
        kept::keep_as_fallback(attached, &master)?;
        let watchdog = Watchdog::start(&master.manager, file, &master.state, lock.as_ref())?;
        Ok(Self {
            journal: Journal::new(&master.state, author, options.complain),
            master,
            slow_sl: None,
            qos: Qos::default(),
            keeps_way_back: matches!(author, Author::Apply | Author::Pilot),
            author,
            timeout: options.timeout,
            inbox,
            watchdog: Some(watchdog),
            _plan_lock: lock,
        })
    }

    fn watchdog(&self) -> &Watchdog {
        self.watchdog.as_ref().expect("it is taken only in drop")
    }

    /// Whether a file of tables was left behind, and so may be why the tables are broken.
    pub(crate) fn finds_file(&self) -> bool {
        self.master.plugin.is_none() && self.inbox.0.exists()
    }

    fn settings<'a>(&self, qos: &'a Qos) -> Settings<'a> {
        match self.author {
            Author::Drain | Author::Undrain => Settings::Leave,
            _ if *qos == Qos::default() && self.slow_sl.is_none() => Settings::Clear,
            _ => Settings::Set(qos),
        }
    }

    /// Installs a plan that was proved on this survey, and makes `wanted` the wanted state. That
    /// must have been derived from the present one. After a failure, the fabric has its old tables
    /// and settings, or is left to OpenSM.
    pub(crate) fn install(
        &mut self,
        mads: &mut Mads,
        survey: &Survey,
        plan: &VerifiedPlan,
        wanted: Wanted,
        progress: Progress,
    ) -> Result<(), Diagnostic> {
        let _turn = self.inbox.lock_change().map_err(|error| error.with_setback(Setback::Stale))?;
        let before = self.master.wanted()?;
        if before.generation != wanted.generation {
            return Err(stale("the plan or the drains have"));
        }
        let survey = survey.again(mads)?;
        let fabric = &survey.fabric;
        let present = survey.tables(mads)?;
        if fabric.fingerprint() != plan.fingerprint()
            || survey.differences(&present, plan.from()) > 0
        {
            return Err(stale("the fabric's tables have"));
        }
        let mut widened = None;
        let plan = match present.has_aliases_of(plan.from()) {
            true => plan,
            false => widened.insert(plan.with_aliases_of(fabric, &present)?),
        };
        let groups = survey.multicast(mads)?;
        let manager = &mut self.master.manager;
        manager.is_ready();
        if self.master.plugin.is_none() {
            plan.prove_multicast(fabric, &groups, &minhop_trees(fabric, &groups))?;
            manager.require_own_file(&self.inbox.0)?;
        }
        let lanes = Some(plan.to()).filter(|routing| !routing.is_plain());
        if lanes.is_some() {
            manager.require_plugin()?;
        }
        if self.keeps_way_back && plan.to().lfts.changes_from(&present) > 0 {
            kept::keep_as_previous(&survey, &present, &self.master.state)?;
            self.keeps_way_back = false;
        }

        let in_force = self.qos.clone();
        let first = Stage { tables: plan.from(), lanes: None, settings: self.settings(&in_force) };
        let settings = self.settings(&plan.qos);
        let mut stages = vec![first];
        stages.extend(plan.stages().map(|tables| Stage { tables, lanes: None, settings }));
        let last = stages.len() - 1;
        stages[last].lanes = lanes;
        // Microseconds, so that no two stages of any two changes share a generation.
        let generation = (before.generation + 1).max((1e6 * hopweave_monitor::now()) as u64);
        let journal = self.journal.clone();
        let mut switches = LiveSwitches {
            writer: self,
            mads,
            survey: &survey,
            plan,
            groups,
            before,
            after: wanted,
            generation,
        };
        let changed = protocol::change(&mut switches, &journal, &stages, progress);
        self.inbox.discard_stages();
        match &changed {
            Ok(()) => self.qos = plan.qos.clone(),
            Err(error) if error.setback == Some(Setback::Released) => self.qos = Qos::default(),
            Err(_) => {}
        }
        changed
    }

    /// Gives up the tables that were installed last, for those of the wanted plan, or without the
    /// plugin for OpenSM's own.
    pub(crate) fn drop_step(&mut self, why: &str) -> Result<(), Diagnostic> {
        let Master { manager, plugin, state, store } = &mut self.master;
        if plugin.is_none() {
            self.journal
                .note_anyway(crate::Event::Release, format!("Routing goes back to OpenSM: {why}"));
            return release::hand_back(manager, &self.inbox, state);
        }
        let _turn = self.inbox.lock_change()?;
        let wanted = store.wanted()?;
        store.save_wanted(&Wanted { generation: wanted.generation + 1, step: None, ..wanted })?;
        crate::master::reload(manager);
        Ok(())
    }

    /// Takes a pilot's lines out of OpenSM's files, and leaves the tables as they are.
    pub(crate) fn clear_settings(
        &mut self,
        mads: &mut Mads,
        survey: &Survey,
    ) -> Result<(), Diagnostic> {
        if !settings::are_set(&self.master.manager) {
            return Ok(());
        }
        self.slow_sl = None;
        self.qos = Qos::default();
        let tables = survey.tables(mads)?;
        let same = VerifiedPlan::new(&survey.fabric, &tables, tables.clone().into(), false)?;
        self.install(mads, survey, &same, self.master.wanted()?, &|_| {})
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.end();
        }
    }
}
