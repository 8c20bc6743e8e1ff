//! The tables that are kept for the way back: those before the last change, and those of OpenSM's
//! own engine.

use std::io::{BufRead, BufReader};
use std::path::Path;

use hopweave_formats::{Age, write_tables};
use hopweave_load::{Loaded, Manager, Survey, write_file};
use hopweave_model::{Diagnostic, Fabric, Lfts};

use super::Attached;
use super::fallback::Source;
use crate::change::Inbox;
use crate::{Event, Journal, Master};

pub(super) const PREVIOUS: &str = "previous.dump";
const FALLBACK: &str = "fallback.dump";

/// The first line of each.
fn header(fabric: &Fabric) -> String {
    format!("# hopweave format 1, cabling {}", fabric.fingerprint())
}

/// The second line of the fallback's. A restart may bring other engines.
fn run_line(manager: &Manager) -> String {
    format!("# made by OpenSM {}", manager.run_id())
}

fn line(state: &Path, name: &str, nth: usize) -> Option<String> {
    BufReader::new(std::fs::File::open(state.join(name)).ok()?).lines().nth(nth)?.ok()
}

/// Whether the kept tables were read on this cabling.
pub(super) fn is_for(state: &Path, name: &str, fabric: &Fabric) -> bool {
    line(state, name, 0) == Some(header(fabric))
}

fn read(state: &Path, name: &str, subnet: &Loaded) -> Result<Lfts, Diagnostic> {
    let read = subnet.tables(&[state.join(name)], Age::Earlier)?.lfts;
    if *read.addresses() != subnet.lids.addresses() {
        return Err(Diagnostic::refusal(
            "refused::lids",
            "these tables are for another LMC than the fabric has now",
            "hopweave release needs no tables",
        )
        .in_file(state.join(name).display()));
    }
    Ok(read)
}

pub(super) fn previous(state: &Path, subnet: &Loaded) -> Result<Lfts, Diagnostic> {
    if !state.join(PREVIOUS).exists() {
        let help = "give the --state of the change; hopweave release needs no tables";
        return Err(Diagnostic::error(
            "rollback::nothing",
            "no earlier tables are kept here",
            help,
        )
        .in_file(state.display()));
    }
    read(state, PREVIOUS, subnet)
}

/// Whether the switches' tables come from OpenSM's own engine: it has no file, and the journal does
/// not know them.
fn are_fallbacks(attached: &Attached, manager: &Manager, state: &Path) -> bool {
    let digest = attached.tables.digest();
    let is_ours = |inbox: Inbox| inbox.0.exists() || inbox.has_installed(&attached.tables);
    let journal = Journal::read(state).unwrap_or_default();
    let is_noted =
        |event: &Event| matches!(event, Event::Stage { tables, .. } if *tables == digest);
    !manager.lfts_file().map(Inbox).is_some_and(is_ours)
        && !journal.iter().any(|entry| is_noted(&entry.event))
}

fn write(
    survey: &Survey,
    tables: &Lfts,
    path: &Path,
    maker: Option<&Manager>,
) -> Result<(), Diagnostic> {
    write_file(path, |out| {
        writeln!(out, "{}", header(&survey.fabric))?;
        if let Some(manager) = maker {
            writeln!(out, "{}", run_line(manager))?;
        }
        write_tables(&survey.fabric, &survey.lids, tables, out)
    })
}

/// Keeps these tables for `rollback`.
pub(crate) fn keep_as_previous(
    survey: &Survey,
    tables: &Lfts,
    state: &Path,
) -> Result<(), Diagnostic> {
    write(survey, tables, &state.join(PREVIOUS), None)
}

/// Keeps the present tables as the fallback's, if they are.
pub(crate) fn keep_as_fallback(attached: &Attached, master: &Master) -> Result<(), Diagnostic> {
    let Master { manager, plugin, state, .. } = master;
    if plugin.is_none() && are_fallbacks(attached, manager, state) {
        write(attached.survey(), &attached.tables, &state.join(FALLBACK), Some(manager))?;
    }
    Ok(())
}

/// Tables that OpenSM's own engine was seen to make on this cabling.
pub(super) fn of_fallback(
    attached: &Attached,
    manager: &Manager,
    state: &Path,
) -> Option<(Source, Lfts)> {
    if are_fallbacks(attached, manager, state) {
        return Some((Source::Switches, attached.tables.clone()));
    }
    let subnet = &attached.subnet;
    let is_valid = is_for(state, FALLBACK, &subnet.fabric)
        && line(state, FALLBACK, 1) == Some(run_line(manager));
    is_valid.then(|| Some((Source::Kept, read(state, FALLBACK, subnet).ok()?)))?
}
