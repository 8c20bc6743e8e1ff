//! The way out: routing goes back to OpenSM's own engine. It takes no lock and needs no room on a
//! disk, so that nothing can bar it.

use std::path::Path;
use std::time::{Duration, Instant};

use hopweave_audit::{Assessment, Verdict};
use hopweave_load::{LIVE, Loaded, Manager, Site, USUAL_OPTIONS};
use hopweave_model::{Diagnostic, Severity};

use super::inbox::{Inbox, unwritable};
use super::settings;
use crate::master::reload;
use crate::{Attached, Author, ChangeOptions, Event, Journal, Master};

/// Removes our file of tables and our settings, and has OpenSM route by its own engine. One that is
/// not running will do so as it starts.
pub(super) fn hand_back(
    manager: &mut Manager,
    inbox: &Inbox,
    state: &Path,
) -> Result<(), Diagnostic> {
    let removed = inbox.remove();
    inbox.discard_stages();
    let cleared = settings::clear(manager, state);
    // One that is just starting may have read the file, and cannot take a signal yet.
    let deadline = Instant::now() + Duration::from_secs(2);
    while !reload(manager) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
    // One that has started since, on the same file, has no routes left.
    for mut other in manager.others_reading(&inbox.0) {
        reload(&mut other);
    }
    removed.and(cleared.map(drop).map_err(|error| unwritable(&inbox.0, error)))
}

/// While no OpenSM runs: removes the named file of tables, or else any that we have left where the
/// options point, and our lines from those options. Returns whether there was any of that.
fn tidy(options: &ChangeOptions, conf: Option<&Path>) -> Result<bool, Diagnostic> {
    let mut has_removed = false;
    for conf in conf.map_or(USUAL_OPTIONS.map(Path::new).into(), |path| vec![path]) {
        let manager = Manager::at_rest(conf)?;
        let usual = manager.lfts_file().into_iter().chain([manager.usual_lfts_file()]).map(Inbox);
        let left = match &options.lfts_file {
            Some(file) => vec![Inbox(file.clone())],
            None => usual.filter(Inbox::is_left).collect(),
        };
        for inbox in left {
            has_removed |= inbox.0.exists();
            inbox.remove()?;
            inbox.discard_stages();
        }
        if settings::are_set(&manager) {
            settings::clear(&manager, &options.state()).map_err(|error| unwritable(conf, error))?;
            has_removed = true;
        }
    }
    Ok(has_removed)
}

/// What came of `release`.
pub enum Release {
    /// There was nothing to hand back.
    Unchanged,
    /// No OpenSM runs, as the warning says, and what we had left is removed.
    Tidied(Diagnostic),
    /// OpenSM has routed. The text sums up the assessment of its tables.
    Routed(Box<Assessment>, String),
}

/// Judges the tables once OpenSM has routed. `before` are those from before the signal.
fn judge(
    site: &Site,
    before: Option<Attached>,
    journal: &Journal,
    timeout: Duration,
    router: &str,
) -> Result<Release, Diagnostic> {
    let before = before.map(|attached| attached.tables);
    let after = Attached::settled(site, before.as_ref(), timeout).map_err(|error| Diagnostic {
        message: format!("OpenSM has the fabric, but its tables cannot be read: {}", error.message),
        ..error
    })?;
    let verdict = match after.verdict {
        Verdict::Safe => "its tables are safe".into(),
        Verdict::Unknown => {
            "no fault was found, but hopweave check live says what is unknown".into()
        }
        Verdict::Unsafe => after.hosts.phrase(),
    };
    let routes = after.max_routes;
    let text =
        format!("OpenSM routes with {router}: {verdict}; the busiest link has {routes} routes");
    journal.note_anyway(Event::Released, &text);
    Ok(Release::Routed(after.into(), text))
}

/// Finds the master even where some nodes do not answer.
fn master_of(site: &Site, options: &ChangeOptions) -> Result<Master, Diagnostic> {
    let subnet = Loaded::partial(LIVE.as_ref(), site)?;
    Master::find(subnet.survey.as_ref().ok_or_else(Attached::shadowed)?, options)
}

/// Hands routing back, and forgets the plan and the drains. With `is_if_held`, it only removes what
/// a killed command has left. `conf` names OpenSM's options, for when none runs.
pub fn release(
    site: &Site,
    options: &ChangeOptions,
    conf: Option<&Path>,
    is_if_held: bool,
    timeout: Duration,
) -> Result<Release, Diagnostic> {
    let managers = Manager::find(options.pid)?;
    if managers.is_empty() {
        let not_found = Manager::not_found(options.pid);
        return match tidy(options, conf)? {
            true => Ok(Release::Tidied(not_found.with_severity(Severity::Warning))),
            false if is_if_held => Ok(Release::Unchanged),
            false => Err(not_found),
        };
    }
    let left_by = |manager: &Manager| {
        let inbox = Inbox(options.lfts_file.clone().or(manager.lfts_file())?);
        // Options that were edited since OpenSM started must not bar the way out.
        let is_read = || manager.require_file(options.lfts_file.as_deref()).is_ok();
        (inbox.is_left() || (inbox.0.exists() && is_read())).then_some(inbox)
    };
    let is_held = |manager: &Manager| left_by(manager).is_some() || settings::are_set(manager);
    if is_if_held && !managers.iter().any(is_held) {
        return Ok(Release::Unchanged);
    }

    let asked = "Routing goes back to OpenSM: it was asked for";
    let mut journal = Journal::new(&options.state(), Author::Release, options.complain);
    // The way out must not rest on a survey where there is only one file to remove.
    let is_one_file = managers.iter().all(|other| other.lfts_file() == managers[0].lfts_file());
    let only_file = left_by(&managers[0]).filter(|_| is_one_file);
    if let Some(inbox) = &only_file {
        journal.note_anyway(Event::Release, asked);
        hand_back(&mut managers[0].clone(), inbox, journal.folder())?;
        if !is_if_held && let Ok(mut master) = master_of(site, options) {
            master.store.release().unwrap_or_else(|error| (options.complain)(&error));
            // Weave or a pilot may have routed in between.
            reload(&mut master.manager);
        }
        return judge(site, None, &journal, timeout, "its own engine");
    }

    let Master { mut manager, plugin, state, store } = master_of(site, options)?;
    if is_if_held && !is_held(&manager) {
        return Ok(Release::Unchanged);
    }
    let before = Attached::read(site).ok();
    journal = Journal::new(&state, Author::Release, options.complain);
    if plugin.is_some() {
        settings::clear(&manager, &state).map_err(|error| unwritable(&state, error))?;
        if !is_if_held {
            journal.note_anyway(Event::Release, asked);
            store.release()?;
        }
        reload(&mut manager);
        let router = if is_if_held { "weave" } else { "its own engine" };
        return judge(site, before, &journal, timeout, router);
    }
    let inbox = match left_by(&manager) {
        Some(inbox) => inbox,
        None => Inbox(manager.require_file(options.lfts_file.as_deref())?),
    };
    journal.note_anyway(Event::Release, asked);
    if !is_if_held {
        store.release().unwrap_or_else(|error| (options.complain)(&error));
    }
    hand_back(&mut manager, &inbox, &state)?;
    judge(site, before, &journal, timeout, "its own engine")
}

/// Ends a release, so that weave routes again, without a plan.
pub fn resume(
    site: &Site,
    options: &ChangeOptions,
    timeout: Duration,
) -> Result<Release, Diagnostic> {
    let Master { mut manager, state, store, .. } = master_of(site, options)?;
    if manager.weave_engine()?.is_none() {
        return Err(manager.lines_to_set("weave is not OpenSM's engine", &manager.plugin_lines()));
    }
    if !store.is_released() {
        return Ok(Release::Unchanged);
    }
    let before = Attached::read(site).ok();
    store.end_release()?;
    reload(&mut manager);
    judge(site, before, &Journal::new(&state, Author::Release, options.complain), timeout, "weave")
}
