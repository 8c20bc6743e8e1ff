//! Questions by time.

use std::sync::Arc;

use hopweave_control::Load;
use hopweave_model::{Builder, Diagnostic, Lfts};
use rusqlite::{Connection, OptionalExtension, params};

use super::cabling::{unpack, unpack_cabling, unpack_tables};
use super::frames::{self, CellReader, Stored};
use super::job::runs_within;
use super::{History, Moment, Period};
use crate::snapshot::{IDLE, rank};
use crate::{Event, Finding, Frame, Key, LinkView, Snapshot, Topology};

/// The events that a view of the past holds, and the links where it has no cabling to name them by.
const EVENTS: usize = 100;
const NAMELESS_LINKS: usize = 15;
/// The pages that one series may read from each level.
const SERIES_PAGES: usize = 4000;
/// The stored cablings in which a name is sought.
const SEARCHED: usize = 40;

/// The cabling and tables of some time.
pub(super) struct State {
    pub topology: Arc<Topology>,
    pub is_adaptive: bool,
    /// The cabling's row.
    row: i64,
}

fn state_of(row: i64, json: &[u8]) -> Option<State> {
    unpack_cabling(json).map(|(topology, is_adaptive)| State { topology, is_adaptive, row })
}

impl State {
    /// Before the oldest cabling that is kept, that one stands in.
    pub fn at(connection: &Connection, time: f64) -> rusqlite::Result<Option<Self>> {
        let query = "SELECT id, data FROM states WHERE id = coalesce(
            (SELECT max(id) FROM states WHERE kind = 'cabling' AND time <= ?1),
            (SELECT min(id) FROM states WHERE kind = 'cabling'))";
        let row = |row: &rusqlite::Row| Ok((row.get(0)?, unpack(row.get_ref(1)?.as_blob()?)));
        let found = connection.query_row(query, [time], row).optional()?;
        Ok(found.and_then(|(row, json)| state_of(row, &json?)))
    }

    /// The tables last read under this cabling, or else those read soon after the time. Others have
    /// been dropped, or were never read.
    pub fn tables(&self, connection: &Connection, time: f64) -> rusqlite::Result<Option<Lfts>> {
        let query = "
            WITH own AS (SELECT id, time FROM states WHERE kind = 'tables' AND id > ?1 AND id <
                coalesce((SELECT min(id) FROM states WHERE kind = 'cabling' AND id > ?1), 9e18))
            SELECT data FROM states WHERE id = coalesce(
                (SELECT max(id) FROM own WHERE time <= ?2),
                (SELECT min(id) FROM own WHERE time <= ?2 + 60))";
        let tables = |row: &rusqlite::Row| {
            Ok(unpack_tables(&self.topology.fabric, row.get_ref(0)?.as_blob()?))
        };
        Ok(connection.query_row(query, params![self.row, time], tables).optional()?.flatten())
    }
}

/// A finding, for as long as it read the same.
pub(super) struct Lasting {
    pub finding: Finding,
    pub start: f64,
    pub end: Option<f64>,
}

/// The findings that stood at some time of a period, the oldest first. `jobs` is a part that their
/// list of job ids must have.
pub(super) fn findings_within(
    connection: &Connection,
    period: Period,
    jobs: &str,
    most: usize,
) -> rusqlite::Result<Vec<Lasting>> {
    let mut query = connection.prepare_cached(
        "SELECT start, end, data FROM findings WHERE id IN (
             SELECT id FROM findings WHERE end > ?1 AND start <= ?2
             UNION ALL SELECT id FROM findings WHERE end IS NULL AND start <= ?2)
         AND instr(jobs, ?3) ORDER BY id LIMIT ?4",
    )?;
    let mut rows = query.query(params![period.from, period.to, jobs, most as i64])?;
    let mut found = Vec::new();
    while let Some(row) = rows.next()? {
        let json = unpack(row.get_ref(2)?.as_blob()?).unwrap_or_default();
        if let Ok(finding) = serde_json::from_slice(&json) {
            found.push(Lasting { finding, start: row.get(0)?, end: row.get(1)? });
        }
    }
    Ok(found)
}

/// The latest first.
pub(super) fn events_within(
    connection: &Connection,
    period: Period,
    with_findings: bool,
    most: usize,
) -> rusqlite::Result<Vec<Event>> {
    let mut query = connection.prepare_cached(
        "SELECT time, text, is_of_finding FROM events WHERE time BETWEEN ?1 AND ?2
         AND is_of_finding <= ?3 ORDER BY time DESC, id DESC LIMIT ?4",
    )?;
    let event = |row: &rusqlite::Row| {
        Ok(Event { time: row.get(0)?, text: row.get(1)?, is_of_finding: row.get(2)? })
    };
    let most = i64::try_from(most).unwrap_or(i64::MAX);
    query.query_map(params![period.from, period.to, with_findings, most], event)?.collect()
}

/// The worst links of a history that has no cabling, by GUID.
fn nameless_links(connection: &Connection, frame: Stored) -> rusqlite::Result<Vec<LinkView>> {
    let keys = CellReader::layout(connection, frame)?;
    let mut reader = CellReader::new(connection, &keys);
    let loads = reader.read(frame)?.iter().map(|cell| cell.load);
    let mut links =
        Vec::from_iter(keys.iter().zip(loads).filter(|(_, load)| load.busy >= Some(IDLE)));
    links.sort_by_key(|&(_, load)| rank(load));
    let view = |&(&(guid, port), Load { busy, waiting }): &(&Key, Load)| LinkView {
        guid: guid.to_string(),
        port,
        name: format!("{guid} port {port}"),
        is_trunk: false,
        busy,
        waiting,
        gbps: None,
    };
    Ok(links.iter().take(NAMELESS_LINKS).map(view).collect())
}

fn snapshot_of(connection: &Connection, frame: Stored, time: f64) -> rusqlite::Result<Snapshot> {
    let state = State::at(connection, time)?;
    let topology = state.as_ref().map(|state| state.topology.clone()).unwrap_or_else(|| {
        let (fabric, lids) = Builder::default().build();
        Topology::new(fabric, lids)
    });
    let keys = Vec::from_iter(topology.fabric.ports().map(|port| topology.key(port)));
    let mut reader = CellReader::new(connection, &keys);
    let loads = reader.read(frame)?.iter().map(|cell| cell.load).collect();
    let instant = Period { from: time, to: time };
    let runs = runs_within(connection, instant)?;
    let jobs = runs.iter().map(|run| run.on(&topology)).collect();
    let mut snapshot = Snapshot::new(topology.clone(), Frame::new(&topology), loads, jobs, time);
    match state {
        Some(state) => {
            snapshot.tables = state.tables(connection, time)?.map(Arc::new);
            snapshot.is_adaptive = state.is_adaptive;
        }
        None => snapshot.view.busiest_links = nameless_links(connection, frame)?,
    }
    for Lasting { mut finding, .. } in findings_within(connection, instant, " ", usize::MAX >> 1)? {
        // It was stored with the loads of its first sample.
        for link in
            finding.ports.iter_mut().chain(finding.branches.iter_mut().map(|own| &mut own.1))
        {
            let port = topology.port(&link.guid, link.port);
            if let Some(port) = port.filter(|&port| topology.fabric.port(port).peer.is_some()) {
                *link = snapshot.link(port);
            }
        }
        snapshot.view.findings.push(finding);
    }
    snapshot.view.findings.sort_by_key(Finding::urgency);
    snapshot.view.events =
        events_within(connection, Period { to: time, ..Period::ALL }, true, EVENTS)?;
    snapshot.view.samples = frame.samples().into();
    snapshot.view.recording = true;
    Ok(snapshot)
}

impl History {
    /// From the oldest sample that is kept to the newest.
    pub fn span(&self) -> Result<Option<Period>, Diagnostic> {
        self.ask(frames::span)
    }

    /// The fabric as it was, unless no monitor ran then or that is too long ago. The view's
    /// `samples` are those that its loads are the mean of.
    pub fn at(&self, time: f64) -> Result<Option<Snapshot>, Diagnostic> {
        self.ask(|connection| {
            let Some(frame) = frames::at(connection, time)? else { return Ok(None) };
            // Findings and jobs are known to the sample, even where only means of loads are left.
            let time = if frame.samples() == 1 { frame.time } else { time };
            snapshot_of(connection, frame, time).map(Some)
        })
    }

    /// The last events up to a time, the latest first.
    pub fn events(&self, until: f64, most: usize) -> Result<Vec<Event>, Diagnostic> {
        let period = Period { to: until, ..Period::ALL };
        self.ask(|connection| events_within(connection, period, true, most))
    }

    /// The highest loads and all errors of some ports over a period, the oldest first.
    pub fn of_ports(&self, keys: &[Key], period: Period) -> Result<Vec<Moment>, Diagnostic> {
        self.ask(|connection| {
            let mut reader = CellReader::new(connection, keys);
            let mut moments = Vec::new();
            for frame in frames::within(connection, period, SERIES_PAGES / keys.len().clamp(1, 4))?
            {
                let cells = reader.read(frame)?;
                moments.push(Moment {
                    time: frame.time,
                    samples: frame.samples(),
                    busy: cells.iter().filter_map(|cell| cell.load.busy).reduce(f32::max),
                    waiting: cells.iter().filter_map(|cell| cell.load.waiting).reduce(f32::max),
                    errors: cells.iter().fold(0, |sum, cell| sum.saturating_add(cell.errors)),
                });
            }
            Ok(moments)
        })
    }

    /// Of the past cablings that have this name or GUID, the latest in which `find` finds
    /// something. With it come that, and the time at which the next cabling came.
    pub fn last_cabling_with<T>(
        &self,
        name: &str,
        find: impl Fn(&Topology) -> Option<T>,
    ) -> Result<Option<(Arc<Topology>, T, f64)>, Diagnostic> {
        let marks = [
            Some(name.to_ascii_lowercase()),
            hopweave_model::Guid::parse(name).map(|guid| guid.0.to_string()),
        ];
        self.ask(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT id, time, data FROM states WHERE kind = 'cabling'
                 ORDER BY time DESC LIMIT ?1",
            )?;
            let mut rows = query.query([SEARCHED as i64])?;
            let mut next = None;
            while let Some(row) = rows.next()? {
                let ended = next.replace(row.get(1)?);
                let json = unpack(row.get_ref(2)?.as_blob()?).unwrap_or_default();
                // To look through the text is far cheaper than to build the fabric.
                let text = String::from_utf8_lossy(&json).to_ascii_lowercase();
                if let Some(ended) = ended
                    && marks.iter().flatten().any(|mark| text.contains(mark))
                    && let Some(state) = state_of(row.get(0)?, &json)
                    && let Some(found) = find(&state.topology)
                {
                    return Ok(Some((state.topology, found, ended)));
                }
            }
            Ok(None)
        })
    }

    /// The last cabling, and the troubles of cables then.
    pub(crate) fn last_state(&self) -> Result<Option<(Arc<Topology>, String)>, Diagnostic> {
        self.ask(|connection| {
            let troubles =
                connection.query_row("SELECT troubles FROM cables", [], |row| row.get(0));
            let troubles = troubles.optional()?.unwrap_or_default();
            Ok(State::at(connection, f64::MAX)?.map(|state| (state.topology, troubles)))
        })
    }
}
