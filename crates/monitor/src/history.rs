//! The loads of all ports over time, in SQLite and in bounded room.
//!
//! A row holds one moment of every port, so a sample is one write. There are three levels, each
//! with a third of the room: every sample, means of 30, and means of 900. Each drops its oldest
//! rows.

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hopweave_control::Load;
use hopweave_model::{Diagnostic, Guid};
use rusqlite::{Connection, params};
use serde::Serialize;

use crate::{Event, Topology};

const FORMAT: u32 = 1;
const SAMPLES: [u32; 3] = [1, 30, 900];
const MAX_EVENTS: i64 = 2000;

/// In a layout, a port is its GUID and number. In a frame it is busy, waiting and errors, in 16
/// bits each.
const KEY: usize = 9;
const CELL: usize = 6;
/// Parts are in ten thousandths, and this is none.
const UNKNOWN: u16 = u16::MAX;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 250; \
                      PRAGMA journal_size_limit = 1048576;
    CREATE TABLE IF NOT EXISTS layouts (id INTEGER PRIMARY KEY, ports BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS frames (level INTEGER NOT NULL, number INTEGER NOT NULL, time REAL \
                      NOT NULL, layout INTEGER NOT NULL, cells BLOB NOT NULL, PRIMARY KEY (level, \
                      number));
    CREATE INDEX IF NOT EXISTS frames_by_layout ON frames (layout);
    CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, time REAL NOT NULL, text TEXT NOT \
                      NULL);
    PRAGMA user_version = 1;";

/// One port over some time that ends at `time`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Moment {
    /// In seconds since 1970.
    pub time: f64,
    /// The samples that it is the mean of.
    pub samples: u32,
    /// See [`Load`].
    pub busy: Option<f32>,
    /// See [`Load`].
    pub waiting: Option<f32>,
    /// Link errors.
    pub errors: u16,
}

/// By port: the sum and count of busy, the same of waiting, and the errors.
type Sums = Vec<[f32; 5]>;

struct Recorder {
    connection: Connection,
    /// The cabling of the last frame, and its row.
    layout: Option<(Arc<Topology>, i64)>,
    levels: [(u32, Sums); 3],
    /// After a failure: why, and when to try again.
    stopped: Option<(Diagnostic, f64)>,
}

/// The record of one monitor.
pub struct History {
    recorder: Mutex<Recorder>,
    name: String,
    bytes: u64,
    _lock: Option<File>,
}

fn key_bytes((guid, number): (Guid, u8)) -> Vec<u8> {
    [&guid.0.to_le_bytes()[..], &[number]].concat()
}

impl Recorder {
    fn write(
        &mut self,
        time: f64,
        topology: &Arc<Topology>,
        cells: &[[f32; 5]],
        events: &[Event],
        bytes: u64,
    ) -> rusqlite::Result<()> {
        let transaction = self.connection.transaction()?;
        let keys =
            || Vec::from_iter(topology.cabled().flat_map(|port| key_bytes(topology.key(port))));
        let layout = match &self.layout {
            Some((known, id)) if Arc::ptr_eq(known, topology) => *id,
            earlier => {
                let id = transaction.query_row(
                    "SELECT id FROM layouts WHERE ports = ?1",
                    [keys()],
                    |row| row.get(0),
                );
                let id = id.or_else(|_| {
                    transaction.query_row(
                        "INSERT INTO layouts (ports) VALUES (?1) RETURNING id",
                        [keys()],
                        |row| row.get(0),
                    )
                })?;
                if earlier.as_ref().is_none_or(|earlier| earlier.1 != id) {
                    transaction.execute(
                        "DELETE FROM layouts WHERE id != ?1 AND id NOT IN (SELECT layout FROM \
                         frames)",
                        [id],
                    )?;
                    self.levels = Default::default();
                }
                id
            }
        };
        // Rows pack badly into pages, and layouts and events need room too.
        let rows = (bytes as usize
            / 3
            / ((CELL * cells.len()).next_multiple_of(64) * 5 / 4
                + (CELL * cells.len()).min(4096)
                + 100))
            .max(2) as i64;
        for (level, (count, sums)) in self.levels.iter_mut().enumerate() {
            sums.resize(cells.len(), [0.0; 5]);
            sums.iter_mut()
                .flatten()
                .zip(cells.iter().flatten())
                .for_each(|(sum, value)| *sum += value);
            *count += 1;
            if *count < SAMPLES[level] {
                continue;
            }
            let mean = |sum: f32, count: f32| {
                if count > 0.0 { (1e4 * sum / count).round() as u16 } else { UNKNOWN }
            };
            let blob = Vec::from_iter(
                sums.drain(..)
                    .flat_map(|[busy, known, waiting, seen, errors]| {
                        [mean(busy, known), mean(waiting, seen), errors as u16]
                    })
                    .flat_map(u16::to_le_bytes),
            );
            *count = 0;
            let number: i64 = transaction
                .prepare_cached("SELECT coalesce(max(number), 0) + 1 FROM frames WHERE level = ?1")?
                .query_row([level as i64], |row| row.get(0))?;
            transaction
                .prepare_cached("DELETE FROM frames WHERE level = ?1 AND number <= ?2")?
                .execute([level as i64, number - rows])?;
            transaction
                .prepare_cached("INSERT INTO frames VALUES (?1, ?2, ?3, ?4, ?5)")?
                .execute(params![level as i64, number, time, layout, blob])?;
        }
        for event in events {
            transaction.execute(
                "INSERT INTO events (time, text) VALUES (?1, ?2)",
                params![event.time, event.text],
            )?;
            transaction.execute(
                "DELETE FROM events WHERE id <= ?1",
                [transaction.last_insert_rowid() - MAX_EVENTS],
            )?;
        }
        transaction.commit()?;
        self.layout = Some((topology.clone(), layout));
        Ok(())
    }

    fn moments(&self, key: (Guid, u8)) -> rusqlite::Result<Vec<Moment>> {
        let wanted = key_bytes(key);
        let mut moments = Vec::new();
        let mut layouts = self.connection.prepare("SELECT id, ports FROM layouts")?;
        for layout in
            layouts.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, Vec<u8>>(1)?)))?
        {
            let (id, ports) = layout?;
            let Some(at) = ports.chunks(KEY).position(|own| own == wanted) else { continue };
            let mut frames = self.connection.prepare(
                "SELECT time, level, substr(cells, ?2, 6) FROM frames WHERE layout = ?1",
            )?;
            for frame in frames.query_map([id, (at * CELL + 1) as i64], |row| {
                Ok((row.get(0)?, row.get::<_, u8>(1)?, row.get::<_, [u8; CELL]>(2)?))
            })? {
                let (time, level, cell) = frame?;
                let [busy, waiting, errors] =
                    [0, 2, 4].map(|at| u16::from_le_bytes([cell[at], cell[at + 1]]));
                let [busy, waiting] =
                    [busy, waiting].map(|part| (part != UNKNOWN).then(|| f32::from(part) / 1e4));
                moments.push(Moment {
                    time,
                    samples: SAMPLES[usize::from(level.min(2))],
                    busy,
                    waiting,
                    errors,
                });
            }
        }
        // A coarser level counts only before the finer ones begin.
        let starts = SAMPLES.map(|samples| {
            moments
                .iter()
                .filter(|moment| moment.samples < samples)
                .map(|moment| moment.time)
                .fold(f64::MAX, f64::min)
        });
        moments.retain(|moment| {
            SAMPLES
                .iter()
                .zip(starts)
                .any(|(&samples, start)| moment.samples == samples && moment.time < start)
        });
        moments.sort_by(|a, b| a.time.total_cmp(&b.time));
        Ok(moments)
    }
}

impl History {
    /// In this folder, or else in memory. A disk that is full from the start only stops the
    /// recording.
    pub fn open(folder: Option<&Path>, bytes: u64) -> Result<Self, Diagnostic> {
        let file = folder.map(|folder| folder.join("history.sqlite"));
        let mut lock = None;
        let name = file.as_ref().map_or("memory".into(), |file| file.display().to_string());
        let refuse = |why: String, help| {
            Diagnostic::error(
                "history::unusable",
                format!("cannot keep the history there: {why}"),
                help,
            )
            .in_file(&name)
        };
        if let Some(folder) = folder {
            let opened = std::fs::create_dir_all(folder)
                .and_then(|()| File::open(folder))
                .map_err(|error| refuse(error.to_string(), "name a folder that you may write"))?;
            lock.insert(opened).try_lock().map_err(|_| {
                refuse(
                    "another monitor is using it".into(),
                    "stop that one, or name another folder",
                )
            })?;
        }
        let unusable = |error: rusqlite::Error| {
            refuse(
                error.to_string(),
                "name a folder that you may write, or move a damaged file away",
            )
        };
        let connection =
            file.map_or_else(Connection::open_in_memory, Connection::open).map_err(unusable)?;
        match connection.query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0)) {
            Ok(version) if version > FORMAT => {
                return Err(refuse(
                    format!("it has format {version}, and this release reads up to {FORMAT}"),
                    "upgrade hopweave",
                ));
            }
            Err(error) if error.sqlite_error_code() == Some(rusqlite::ErrorCode::NotADatabase) => {
                return Err(unusable(error));
            }
            _ => {}
        }
        Ok(Self {
            recorder: Recorder {
                connection,
                layout: None,
                levels: Default::default(),
                stopped: None,
            }
            .into(),
            name,
            bytes,
            _lock: lock,
        })
    }

    fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.recorder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a sample. After a failure it rests for a minute, and gives the same error.
    pub(crate) fn record(
        &self,
        time: f64,
        topology: &Arc<Topology>,
        loads: &[Load],
        errors: &[u64],
        events: &[Event],
    ) -> Result<(), Diagnostic> {
        let mut recorder = self.recorder();
        if let Some((error, _)) = recorder.stopped.as_ref().filter(|(_, until)| time < *until) {
            return Err(error.clone());
        }
        let cells = Vec::from_iter(topology.cabled().map(|port| {
            let Load { busy, waiting } = loads[port.index()];
            [
                busy.unwrap_or(0.0),
                busy.map_or(0.0, |_| 1.0),
                waiting.unwrap_or(0.0),
                waiting.map_or(0.0, |_| 1.0),
                errors[port.index()] as f32,
            ]
        }));
        let ready = if recorder.layout.is_none() {
            recorder.connection.execute_batch(SCHEMA)
        } else {
            Ok(())
        };
        ready.and_then(|()| recorder.write(time, topology, &cells, events, self.bytes)).map_err(
            |error| {
                let warning = Diagnostic::warning(
                    "history::stopped",
                    format!("the history is not being recorded: {error}"),
                    "make room; it is tried again each minute",
                )
                .in_file(&self.name);
                (recorder.stopped, recorder.layout) = (Some((warning.clone(), time + 60.0)), None);
                warning
            },
        )
    }

    /// All that is kept of one port, the oldest first.
    pub fn of_port(&self, key: (Guid, u8)) -> Vec<Moment> {
        self.recorder().moments(key).unwrap_or_default()
    }

    /// The latest first.
    pub(crate) fn events(&self, count: usize) -> Vec<Event> {
        let read = || {
            let recorder = self.recorder();
            let mut events = recorder
                .connection
                .prepare("SELECT time, text FROM events ORDER BY id DESC LIMIT ?1")?;
            events
                .query_map([count as i64], |row| {
                    Ok(Event { time: row.get(0)?, text: row.get(1)? })
                })?
                .collect::<rusqlite::Result<_>>()
        };
        read().unwrap_or_default()
    }
}
