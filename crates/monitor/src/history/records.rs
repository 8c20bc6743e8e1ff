//! Writes what lies beside the samples: events, findings, jobs, cabling and tables.
//!
//! In each of these tables a row's id is that of the row before plus its own bytes. So the ids tell
//! how much room the rows take, and which of them to drop.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use hopweave_model::{Guid, Lfts};
use rusqlite::{Connection, OptionalExtension, params};

use super::cabling::{pack, pack_cabling, pack_tables};
use super::{Entry, frames};
use crate::{Finding, Job, JobView, Kind, Snapshot, Topology};

/// What a row takes beyond its data, with its indexes.
const OVERHEAD: usize = 100;
/// The jobs whose figures one sample brings up to date, in turn.
const JOBS_AT_ONCE: usize = 50;
/// In seconds. The counts of errors in a finding are stored afresh this often.
const ERRORS_AGE: f64 = 60.0;

/// A table, the room that it has as one part in so many, and the rows that may be dropped.
struct Table(&'static str, u64, &'static str);

const EVENTS: Table = Table("events", 64, "true");
const FINDINGS: Table = Table("findings", 32, "end IS NOT NULL");
const JOBS: Table = Table("jobs", 64, "end IS NOT NULL");
/// The present cabling stays, and so do the tables since.
const STATES: Table = Table("states", 16, "id NOT IN (SELECT max(id) FROM states GROUP BY kind)");

struct OpenFinding {
    row: i64,
    start: f64,
    /// What must stay the same for the row to go on.
    gist: String,
}

struct OpenJob {
    row: i64,
    name: String,
    hosts: BTreeSet<Guid>,
    /// Sums, each with its number of samples.
    gbps: (f64, i64),
    waiting: (f64, i64),
}

pub(super) struct RecordWriter {
    bytes: u64,
    /// The end of the rows that the last writer left open.
    resumed_at: Option<f64>,
    topology: Option<Arc<Topology>>,
    tables: Option<Arc<Lfts>>,
    /// Each by its id.
    findings: HashMap<String, OpenFinding>,
    jobs: HashMap<String, OpenJob>,
    samples: usize,
}

pub(super) fn guids_of(blob: &[u8]) -> BTreeSet<Guid> {
    blob.as_chunks().0.iter().map(|&bytes| Guid(u64::from_le_bytes(bytes))).collect()
}

/// The ids of a finding's jobs, each between spaces.
fn job_ids(finding: &Finding) -> String {
    let ids = finding.jobs.iter().chain(&finding.victim_jobs).map(|title| Job::id_in(title));
    format!(" {} ", Vec::from_iter(ids).join(" "))
}

fn gist(finding: &Finding) -> String {
    let text = if finding.kind == Kind::LinkErrors { "" } else { &finding.text };
    format!("{text} {:?} {:?}", finding.jobs, finding.victim_jobs)
}

impl OpenJob {
    fn add(&mut self, view: &JobView) {
        let gbps = view.is_measured.then_some(view.gbps);
        let waiting = view.waiting.map(f64::from);
        for ((sum, samples), value) in [(&mut self.gbps, gbps), (&mut self.waiting, waiting)] {
            *sum += value.unwrap_or(0.0);
            *samples += i64::from(value.is_some());
        }
    }

    fn save(&self, connection: &Connection, end: Option<f64>) -> rusqlite::Result<()> {
        let mut update = connection.prepare_cached(
            "UPDATE jobs SET end = ?2, gbps = ?3, gbps_samples = ?4, waiting = ?5,
             waiting_samples = ?6 WHERE id = ?1",
        )?;
        let Self { row, gbps, waiting, .. } = self;
        update.execute(params![row, end, gbps.0, gbps.1, waiting.0, waiting.1]).map(drop)
    }
}

impl RecordWriter {
    /// Ends what the last writer left open, just after its last sample.
    pub fn resume(connection: &Connection, bytes: u64) -> rusqlite::Result<Self> {
        let resumed_at = frames::span(connection)?.map(|span| span.to.next_up());
        for table in ["findings", "jobs"] {
            let close = format!("UPDATE {table} SET end = coalesce(?1, start) WHERE end IS NULL");
            connection.execute(&close, [resumed_at])?;
        }
        Ok(Self {
            bytes,
            resumed_at,
            topology: None,
            tables: None,
            findings: HashMap::new(),
            jobs: HashMap::new(),
            samples: 0,
        })
    }

    /// Makes room for a row of this size, and returns its id.
    fn place(&self, connection: &Connection, table: Table, size: usize) -> rusqlite::Result<i64> {
        let Table(name, share, may_go) = table;
        let last: i64 = connection
            .prepare_cached(&format!("SELECT coalesce(max(id), 0) FROM {name}"))?
            .query_row([], |row| row.get(0))?;
        let id = last + (size + OVERHEAD) as i64;
        connection
            .prepare_cached(&format!("DELETE FROM {name} WHERE id < ?1 AND {may_go}"))?
            .execute([id - (self.bytes / share) as i64])?;
        Ok(id)
    }

    /// Stores a cabling or tables, unless they are those stored last. Tables belong to the cabling
    /// before them.
    fn add_state(
        &self,
        connection: &Connection,
        kind: &str,
        time: f64,
        data: &[u8],
    ) -> rusqlite::Result<()> {
        let is_known = "SELECT data = ?2 FROM states WHERE kind = ?1
            AND id >= (SELECT max(id) FROM states WHERE kind = 'cabling') ORDER BY id DESC LIMIT 1";
        if connection.query_row(is_known, params![kind, data], |row| row.get(0)).optional()?
            != Some(true)
        {
            let id = self.place(connection, STATES, data.len())?;
            connection.execute(
                "INSERT INTO states VALUES (?1, ?2, ?3, ?4)",
                params![id, kind, time, data],
            )?;
        }
        Ok(())
    }

    fn write_states(
        &mut self,
        connection: &Connection,
        snapshot: &Snapshot,
    ) -> rusqlite::Result<()> {
        let time = snapshot.view.time;
        let topology = &snapshot.topology;
        if !self.topology.as_ref().is_some_and(|known| Arc::ptr_eq(known, topology)) {
            self.add_state(
                connection,
                "cabling",
                time,
                &pack_cabling(topology, snapshot.is_adaptive),
            )?;
            self.topology = Some(topology.clone());
            self.tables = None;
        }
        if let Some(tables) = &snapshot.tables
            && !self.tables.as_ref().is_some_and(|known| Arc::ptr_eq(known, tables))
        {
            self.add_state(connection, "tables", time, &pack_tables(&topology.fabric, tables))?;
            self.tables = Some(tables.clone());
        }
        Ok(())
    }

    fn write_findings(
        &mut self,
        connection: &Connection,
        snapshot: &Snapshot,
    ) -> rusqlite::Result<()> {
        let time = snapshot.view.time;
        let mut earlier = std::mem::take(&mut self.findings);
        for finding in &snapshot.view.findings {
            let gist = gist(finding);
            let goes_on = earlier.get(&finding.id).is_some_and(|open| {
                open.gist == gist
                    && (finding.kind != Kind::LinkErrors || time - open.start < ERRORS_AGE)
            });
            if goes_on {
                self.findings.extend(earlier.remove_entry(&finding.id));
                continue;
            }
            let jobs = job_ids(finding);
            let data = pack(&serde_json::to_vec(finding).expect("it has no maps"));
            let row = self.place(connection, FINDINGS, jobs.len() + data.len())?;
            connection
                .prepare_cached("INSERT INTO findings VALUES (?1, ?2, NULL, ?3, ?4)")?
                .execute(params![row, time, jobs, data])?;
            self.findings.insert(finding.id.clone(), OpenFinding { row, start: time, gist });
        }
        let mut close = connection.prepare_cached("UPDATE findings SET end = ?2 WHERE id = ?1")?;
        for open in earlier.values() {
            close.execute(params![open.row, time])?;
        }
        Ok(())
    }

    /// The row of a job that ran on while no monitor did.
    fn reopen(&self, connection: &Connection, job: &Job) -> rusqlite::Result<Option<OpenJob>> {
        let mut query = connection.prepare_cached(
            "SELECT id, name, hosts, gbps, gbps_samples, waiting, waiting_samples FROM jobs
             WHERE job = ?1 AND +end = ?2 ORDER BY id DESC LIMIT 1",
        )?;
        let open = |row: &rusqlite::Row| {
            Ok(OpenJob {
                row: row.get(0)?,
                name: row.get(1)?,
                hosts: guids_of(row.get_ref(2)?.as_blob()?),
                gbps: (row.get(3)?, row.get(4)?),
                waiting: (row.get(5)?, row.get(6)?),
            })
        };
        query.query_row(params![job.id, self.resumed_at], open).optional()
    }

    fn start_job(
        &self,
        connection: &Connection,
        job: &Job,
        hosts: BTreeSet<Guid>,
        time: f64,
    ) -> rusqlite::Result<OpenJob> {
        let blob = Vec::from_iter(hosts.iter().flat_map(|guid| guid.0.to_le_bytes()));
        let row = self.place(connection, JOBS, blob.len() + 2 * job.title().len() + OVERHEAD)?;
        connection
            .prepare_cached("INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, NULL, 0, 0, 0, 0, ?5)")?
            .execute(params![row, job.id, job.name, time, blob])?;
        Ok(OpenJob { row, name: job.name.clone(), hosts, gbps: (0.0, 0), waiting: (0.0, 0) })
    }

    fn write_jobs(&mut self, connection: &Connection, snapshot: &Snapshot) -> rusqlite::Result<()> {
        let time = snapshot.view.time;
        let views =
            HashMap::<_, _>::from_iter(snapshot.view.jobs.iter().map(|view| (&view.id, view)));
        let turns = snapshot.jobs.len().div_ceil(JOBS_AT_ONCE);
        let mut earlier = std::mem::take(&mut self.jobs);
        for (nth, job) in snapshot.jobs.iter().enumerate() {
            let guids =
                || job.hosts.iter().map(|&host| snapshot.topology.fabric.endpoint(host).guid);
            // A job that has lost a host is the same run, but one on other hosts is not.
            let is_same = |open: &OpenJob| {
                open.name == job.name && guids().all(|guid| open.hosts.contains(&guid))
            };
            let is_new = !earlier.get(&job.id).is_some_and(is_same);
            let known = if is_new {
                self.reopen(connection, job)?.filter(is_same)
            } else {
                earlier.remove(&job.id)
            };
            let mut open = match known {
                Some(open) => open,
                None => self.start_job(connection, job, guids().collect(), time)?,
            };
            open.add(views[&job.id]);
            if is_new || (nth + self.samples).is_multiple_of(turns) {
                open.save(connection, None)?;
            }
            self.jobs.insert(job.id.clone(), open);
        }
        earlier.values().try_for_each(|open| open.save(connection, Some(time)))
    }

    pub fn write(&mut self, connection: &Connection, entry: &Entry) -> rusqlite::Result<()> {
        let snapshot = entry.snapshot;
        self.write_states(connection, snapshot)?;
        self.write_findings(connection, snapshot)?;
        if entry.are_jobs_known {
            self.write_jobs(connection, snapshot)?;
        }
        for event in &snapshot.news {
            let id = self.place(connection, EVENTS, event.text.len())?;
            connection
                .prepare_cached("INSERT INTO events VALUES (?1, ?2, ?3, ?4)")?
                .execute(params![id, event.time, event.text, event.is_of_finding])?;
        }
        if let Some(troubles) = &entry.cables {
            connection.execute("INSERT OR REPLACE INTO cables VALUES (1, ?1)", [troubles])?;
        }
        self.samples += 1;
        Ok(())
    }
}
