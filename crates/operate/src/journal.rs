//! What was decided and done, one JSON object a line, each on disk before its step is taken.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use hopweave_model::Diagnostic;
use hopweave_monitor::now;
use serde_json::{Value, json};

const FORMAT: u64 = 1;

/// The present file, and the one before. The first becomes the second at this size.
const FILES: [&str; 2] = ["journal.jsonl", "journal.1.jsonl"];
const MAX_BYTES: u64 = 64 << 20;

/// The part of one command in a journal.
#[derive(Clone, Debug)]
pub struct Journal {
    folder: PathBuf,
    command: &'static str,
    /// Milliseconds since 1970 at its start.
    pub run: u64,
}

impl Journal {
    /// Makes the folder if need be.
    pub fn open(folder: &Path, command: &'static str) -> Result<Self, Diagnostic> {
        let journal = Self { folder: folder.to_owned(), command, run: (1000.0 * now()) as u64 };
        fs::create_dir_all(folder).map_err(|error| journal.unwritable(error)).map(|()| journal)
    }

    /// One whose folder need not be there, for steps that are taken whether or not they can be
    /// noted.
    pub fn open_anyway(folder: &Path, command: &'static str) -> Self {
        Self::open(folder, command).unwrap_or(Self { folder: folder.to_owned(), command, run: 0 })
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

    /// Adds an entry. `details` is an object, with the sentence for people under `text`.
    pub fn note(&self, event: &str, details: Value) -> Result<(), Diagnostic> {
        let mut entry = json!({ "format_version": FORMAT, "run": self.run, "command": self.command, "time": now(), "event": event });
        entry
            .as_object_mut()
            .into_iter()
            .zip(details.as_object())
            .for_each(|(entry, details)| entry.extend(details.clone()));
        let [path, older] = FILES.map(|name| self.folder.join(name));
        let append = || {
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
    pub fn read(folder: &Path) -> Result<Vec<Value>, Diagnostic> {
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
        let entries = Vec::from_iter(
            lines
                .filter_map(|line| serde_json::from_slice::<Value>(&line).ok())
                .filter(|entry| entry["event"].is_string()),
        );
        match entries.iter().filter_map(|entry| entry["format_version"].as_u64()).max() {
            Some(version) if version > FORMAT => Err(refuse(
                format!("the journal has format {version}, and this release reads up to {FORMAT}"),
                "upgrade hopweave",
            )),
            _ => Ok(entries),
        }
    }
}
