//! What a monitor has seen, in SQLite and in bounded room: the loads of all ports, the findings,
//! the jobs, and each change of cabling and tables.
//!
//! A sample is one transaction. Questions use a connection of their own, and hold no sample up.

mod cabling;
mod frames;
mod job;
mod past;
mod records;

use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hopweave_model::Diagnostic;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde::Serialize;

use self::frames::FrameWriter;
pub use self::frames::Moment;
pub use self::job::{JobLink, JobMoment, JobReport, JobRun, Neighbour, Suffered};
use self::records::RecordWriter;
use crate::Snapshot;

const FILE: &str = "history.sqlite";
const FORMAT: u32 = 2;
/// In seconds: how long it rests after a failure to write.
const REST: f64 = 60.0;

const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 250;
    PRAGMA journal_size_limit = 1048576;";

const FORMAT_1: &str = "
    CREATE TABLE IF NOT EXISTS layouts (id INTEGER PRIMARY KEY, ports BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS frames (level INTEGER NOT NULL, number INTEGER NOT NULL,
        time REAL NOT NULL, layout INTEGER NOT NULL, cells BLOB NOT NULL,
        PRIMARY KEY (level, number));
    CREATE INDEX IF NOT EXISTS frames_by_layout ON frames (layout);
    CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, time REAL NOT NULL,
        text TEXT NOT NULL);";

/// Format 2 only adds to format 1. A row stands from its `start` to just before its `end`, and
/// has no end while it is open.
const FORMAT_2_TABLES: &str = "
    CREATE TABLE parts (id INTEGER PRIMARY KEY, cells BLOB NOT NULL);
    CREATE TABLE states (id INTEGER PRIMARY KEY, kind TEXT NOT NULL, time REAL NOT NULL,
        data BLOB NOT NULL);
    CREATE TABLE findings (id INTEGER PRIMARY KEY, start REAL NOT NULL, end REAL,
        jobs TEXT NOT NULL, data BLOB NOT NULL);
    CREATE TABLE jobs (id INTEGER PRIMARY KEY, job TEXT NOT NULL, name TEXT NOT NULL,
        start REAL NOT NULL, end REAL, gbps REAL, gbps_samples INTEGER NOT NULL, waiting REAL,
        waiting_samples INTEGER NOT NULL, hosts BLOB NOT NULL);
    CREATE TABLE cables (id INTEGER PRIMARY KEY, troubles TEXT NOT NULL);";

const FORMAT_2_REST: &str = "
    ALTER TABLE events ADD COLUMN is_of_finding INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX frames_by_time ON frames (level, time, number, layout);
    CREATE INDEX events_by_time ON events (time);
    CREATE INDEX states_by_time ON states (kind, time);
    CREATE INDEX findings_by_time ON findings (end, start);
    CREATE INDEX jobs_by_time ON jobs (end, start);
    CREATE INDEX jobs_by_id ON jobs (job);
    CREATE INDEX jobs_by_name ON jobs (name);
    PRAGMA user_version = 2;";

/// A stretch of time, in seconds since 1970.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Period {
    /// Its start.
    pub from: f64,
    /// Its end.
    pub to: f64,
}

impl Period {
    /// All time.
    pub const ALL: Self = Self { from: f64::MIN, to: f64::MAX };
}

/// What one sample adds.
pub(crate) struct Entry<'a> {
    pub snapshot: &'a Snapshot,
    /// By port: its link errors since the sample before.
    pub errors: &'a [u64],
    /// If not, those that ran are taken to run on.
    pub are_jobs_known: bool,
    /// The troubles of cables, if they have changed.
    pub cables: Option<String>,
}

enum Recorder {
    Unready,
    Ready(Box<(FrameWriter, RecordWriter)>),
    /// After a failure: why, and when to try again.
    Resting(Diagnostic, f64),
}

/// The record of one monitor.
pub struct History {
    writer: Arc<Mutex<Connection>>,
    /// The same as the writer where the history is in memory or only read.
    reader: Arc<Mutex<Connection>>,
    recorder: Mutex<Recorder>,
    name: String,
    bytes: u64,
    _lock: Option<File>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unusable(name: &str, why: impl std::fmt::Display, help: &str) -> Diagnostic {
    Diagnostic::error("history::unusable", format!("cannot use the history: {why}"), help)
        .in_file(name)
}

fn format_of(connection: &Connection) -> rusqlite::Result<u32> {
    connection.query_row("PRAGMA user_version", [], |row| row.get(0))
}

/// Refuses a file that is no history, or one of a later release.
fn require_known(connection: &Connection, name: &str) -> Result<(), Diagnostic> {
    match format_of(connection) {
        Ok(format) if format > FORMAT => {
            let why = format!("it has format {format}, and this release reads up to {FORMAT}");
            Err(unusable(name, why, "upgrade hopweave"))
        }
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::NotADatabase) => {
            Err(unusable(name, error, "move the damaged file away"))
        }
        _ => Ok(()),
    }
}

/// Brings a new or older file up to the present format, wholly or not at all.
fn migrate(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.execute_batch(SETTINGS)?;
    if format_of(connection)? < FORMAT {
        let transaction = connection.transaction()?;
        transaction.execute_batch(&[FORMAT_1, FORMAT_2_TABLES, FORMAT_2_REST].concat())?;
        transaction.commit()?;
    }
    Ok(())
}

impl History {
    fn new(writer: Connection, reader: Option<Connection>, name: String, bytes: u64) -> Self {
        let writer = Arc::new(Mutex::new(writer));
        let reader = reader.map_or_else(|| writer.clone(), |reader| Arc::new(reader.into()));
        Self { writer, reader, recorder: Recorder::Unready.into(), name, bytes, _lock: None }
    }

    /// For a monitor: in this folder, or else in memory. A disk that is full from the start only
    /// stops the recording.
    pub fn open(folder: Option<&Path>, bytes: u64) -> Result<Self, Diagnostic> {
        let help = "name a folder that you may write, or move a damaged file away";
        let Some(folder) = folder else {
            let refuse = |error| unusable("memory", error, "make room");
            let mut connection = Connection::open_in_memory().map_err(refuse)?;
            migrate(&mut connection).map_err(refuse)?;
            return Ok(Self::new(connection, None, "memory".into(), bytes));
        };
        let file = folder.join(FILE);
        let name = file.display().to_string();
        let opened = std::fs::create_dir_all(folder).and_then(|()| File::open(folder));
        let held = opened.map_err(|error| unusable(&name, error, help))?;
        if held.try_lock().is_err() {
            let help = "stop that one, or name another folder";
            return Err(unusable(&name, "another monitor is using it", help));
        }
        let connect = || Connection::open(&file).map_err(|error| unusable(&name, error, help));
        let mut writer = connect()?;
        require_known(&writer, &name)?;
        // If this fails, so does the first sample, which then says why.
        _ = migrate(&mut writer);
        let reader = connect()?;
        Ok(Self { _lock: Some(held), ..Self::new(writer, Some(reader), name, bytes) })
    }

    /// For questions alone, whether or not a monitor is writing. It changes nothing.
    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        let file = folder.join(FILE);
        let name = file.display().to_string();
        let help = "name the folder that hopweave watch --state has";
        File::open(&file).map_err(|error| unusable(&name, error, help))?;
        // Without a log no monitor is writing. SQLite would make one, which a user may not do in
        // another's folder.
        let is_at_rest = !folder.join(format!("{FILE}-wal")).exists();
        let path = name.replace('%', "%25").replace('?', "%3f").replace('#', "%23");
        let uri = format!("file:{}?immutable={is_at_rest}", path.replace("//", "/"));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let refuse = |error| unusable(&name, error, help);
        let connection = Connection::open_with_flags(uri, flags).map_err(refuse)?;
        require_known(&connection, &name)?;
        if format_of(&connection).map_err(refuse)? < FORMAT {
            let empty = FORMAT_2_TABLES.replace("CREATE TABLE", "CREATE TEMP TABLE");
            let events = "CREATE TEMP VIEW events AS SELECT *, 0 AS is_of_finding FROM main.events";
            connection.execute_batch(&(empty + events)).map_err(refuse)?;
        }
        Ok(Self::new(connection, None, name, 0))
    }

    fn write(&self, recorder: &mut Recorder, entry: &Entry) -> rusqlite::Result<()> {
        let mut connection = lock(&self.writer);
        if !matches!(recorder, Recorder::Ready(_)) {
            migrate(&mut connection)?;
            let frames = FrameWriter::resume(&connection, self.bytes)?;
            let records = RecordWriter::resume(&connection, self.bytes)?;
            *recorder = Recorder::Ready(Box::new((frames, records)));
        }
        let transaction = connection.transaction()?;
        if let Recorder::Ready(writers) = recorder {
            writers.0.write(&transaction, entry)?;
            writers.1.write(&transaction, entry)?;
        }
        transaction.commit()
    }

    /// Adds a sample. After a failure it rests for a minute, and gives the same warning.
    pub(crate) fn record(&self, entry: &Entry) -> Result<(), Diagnostic> {
        let time = entry.snapshot.view.time;
        let mut recorder = lock(&self.recorder);
        if let Recorder::Resting(warning, until) = &*recorder
            && time < *until
        {
            return Err(warning.clone());
        }
        self.write(&mut recorder, entry).map_err(|error| {
            let message = format!("the history is not being recorded: {error}");
            let help = "make room; it is tried again each minute";
            let warning =
                Diagnostic::warning("history::stopped", message, help).in_file(&self.name);
            // What the writers remember was rolled back, so they start afresh.
            *recorder = Recorder::Resting(warning.clone(), time + REST);
            warning
        })
    }

    /// Asks within one transaction, so that no row goes away meanwhile.
    fn ask<T>(
        &self,
        ask: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Diagnostic> {
        let mut connection = lock(&self.reader);
        connection.transaction().and_then(|transaction| ask(&transaction)).map_err(|error| {
            unusable(&self.name, error, "try again; if the file is damaged, move it away")
        })
    }
}
