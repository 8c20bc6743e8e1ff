//! What was decided and done, one JSON object a line, each on disk before its step is taken.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hopweave_control::{Decision, Rules};
use hopweave_model::Diagnostic;
use hopweave_monitor::now;
use serde::{Deserialize, Serialize};

use crate::Side;

const FORMAT: u64 = 1;

/// The present file, and the one before. The first becomes the second at this size.
const FILES: [&str; 2] = ["journal.jsonl", "journal.1.jsonl"];
const MAX_BYTES: u64 = 64 << 20;

/// Is told of a failure that must not stop the work.
pub type Complaint = fn(&Diagnostic);

/// The command that wrote an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "they are the commands' names")]
pub enum Author {
    Apply,
    Rollback,
    Trial,
    Pilot,
    Drain,
    Undrain,
    Release,
    Watchdog,
    /// The engine, during a sweep of OpenSM's.
    Weave,
}

/// What all hosts received in the round after a change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    /// The round that made the change.
    pub round: u32,
    /// The sum over all hosts.
    pub gbps: f64,
}

/// What an entry tells of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Event {
    /// A change is proved. `max_routes` is for before and after.
    Proved { changed_entries: usize, stages: usize, max_routes: [u64; 2], warnings: Vec<String> },
    /// A stage is about to go in. `tables` is its digest.
    Stage { stage: usize, tables: String },
    /// Every stage has been read back.
    Installed,
    /// A stage has failed.
    Undo,
    /// A change is over, and no file of tables is in place.
    LetGo,
    /// A pilot takes on the tables that it found.
    Take,
    /// A sweep has replaced the wanted tables.
    Swept,
    /// Routing is about to go back to OpenSM's own engine.
    Release,
    /// That engine's tables have been judged.
    Released,
    /// One run of a trial.
    Trial { side: Side, seconds: f64 },
    /// A pilot starts.
    Start { rules: Rules },
    /// A pilot's round, with the effect of the change before it.
    Decision { decision: Decision, measured: Option<Measured> },
    /// A pilot's change was not made. `code` is the error's.
    Failed { code: String },
    /// Weave has routed a sweep. Cables between switches were `lost` or have `returned`.
    Routed { changed_entries: usize, lost: Vec<String>, returned: Vec<String>, tables: String },
    /// Weave has failed at a sweep.
    Fallback,
    /// An entry that this release does not know, with all its keys.
    #[serde(untagged)]
    Other(serde_json::Map<String, serde_json::Value>),
}

/// One line of a journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    format_version: u64,
    /// The start of its command, in milliseconds since 1970.
    pub run: u64,
    /// The command.
    pub command: Author,
    /// In seconds since 1970.
    pub time: f64,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// The same in a sentence.
    pub text: String,
}

/// The part of one command in a journal.
#[derive(Clone, Debug)]
pub struct Journal {
    folder: PathBuf,
    author: Author,
    /// Milliseconds since 1970 at its start.
    pub run: u64,
    /// Is told of entries that are lost.
    pub complain: Complaint,
}

impl Journal {
    /// The folder is made with the first entry.
    pub fn new(folder: &Path, author: Author, complain: Complaint) -> Self {
        Self { folder: folder.to_owned(), author, run: (1000.0 * now()) as u64, complain }
    }

    /// The folder of all state.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn unwritable(&self, error: io::Error) -> Diagnostic {
        let help = "make room there, or name another folder with --state";
        Diagnostic::error("journal::unwritable", format!("cannot write the journal: {error}"), help)
            .in_file(self.folder.display())
    }

    /// Adds an entry for a step that is taken even on a full disk.
    pub fn note_anyway(&self, event: Event, text: impl Into<String>) {
        if let Err(error) = self.note(event, text) {
            (self.complain)(&error);
        }
    }

    /// Adds an entry.
    pub fn note(&self, event: Event, text: impl Into<String>) -> Result<(), Diagnostic> {
        let Self { run, author: command, .. } = *self;
        let entry =
            Entry { format_version: FORMAT, run, command, time: now(), event, text: text.into() };
        let [path, older] = FILES.map(|name| self.folder.join(name));
        let append = || {
            fs::create_dir_all(&self.folder)?;
            let entry = serde_json::to_string(&entry)?;
            if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
                fs::rename(&path, older)?;
            }
            let mut file = File::options().read(true).append(true).create(true).open(&path)?;
            let length = file.metadata()?.len();
            let mut last = [b'\n'];
            length.checked_sub(1).map_or(Ok(()), |at| file.read_exact_at(&mut last, at))?;
            // A line that was cut short must not take the next one with it.
            file.write_all(
                format!("{}{entry}\n", if last == [b'\n'] { "" } else { "\n" }).as_bytes(),
            )?;
            file.sync_data()?;
            if length == 0 { hopweave_load::sync_folder(&path) } else { Ok(()) }
        };
        append().map_err(|error| self.unwritable(error))
    }

    /// All entries, the oldest first. A line that was cut short is passed over.
    pub fn read(folder: &Path) -> Result<Vec<Entry>, Diagnostic> {
        let refuse = |message: String, help| {
            Diagnostic::error("journal::unreadable", message, help)
                .in_file(folder.join(FILES[0]).display())
        };
        let [present, older] = FILES.map(|name| File::open(folder.join(name)));
        let present = present.map_err(|error| {
            refuse(format!("there is no journal: {error}"), "give the --state of apply or pilot")
        })?;
        let lines = older
            .into_iter()
            .chain([present])
            .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok));
        let mut entries = Vec::new();
        for line in lines {
            let Ok(Versioned { format_version }) = serde_json::from_slice(&line) else { continue };
            if format_version > FORMAT {
                let message = format!(
                    "the journal has format {format_version}, and this release reads up to {FORMAT}"
                );
                return Err(refuse(message, "upgrade hopweave"));
            }
            entries.extend(serde_json::from_slice(&line).ok());
        }
        Ok(entries)
    }
}

/// What an entry of any format has.
#[derive(Deserialize)]
struct Versioned {
    format_version: u64,
}
