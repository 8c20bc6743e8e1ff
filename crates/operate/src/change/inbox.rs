//! The file through which a change reaches OpenSM, with its stages and its locks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hopweave_load::{remove_file, sync_folder, write_file};
use hopweave_model::{Diagnostic, Lfts};
use rustix::fs::inotify;

pub(super) fn unwritable(path: &Path, error: io::Error) -> Diagnostic {
    let message = format!("cannot write there: {error}");
    Diagnostic::error("apply::unwritable", message, "make room, and run this as OpenSM's user")
        .in_file(path.display())
}

/// Tells when a file has been read. Tables that need not change give no other sign that OpenSM has
/// seen them.
pub(super) struct Reads(OwnedFd);

impl Reads {
    pub fn of(path: &Path) -> io::Result<Self> {
        let events = inotify::init(inotify::CreateFlags::NONBLOCK | inotify::CreateFlags::CLOEXEC)?;
        inotify::add_watch(&events, path, inotify::WatchFlags::CLOSE_NOWRITE)?;
        Ok(Self(events))
    }

    /// Whether the file has been read since this was last asked.
    pub fn take(&mut self) -> bool {
        rustix::io::read(&self.0, &mut [0; 4096]).is_ok()
    }
}

/// OpenSM's `lfts_file`, or the wanted state that weave reads.
#[derive(Clone, Debug)]
pub(crate) struct Inbox(pub PathBuf);

impl Inbox {
    fn beside(&self, ending: &str) -> PathBuf {
        self.0.with_added_extension(ending)
    }

    fn lock(&self, ending: &str) -> Result<File, Diagnostic> {
        let path = self.beside(ending);
        let lock = File::options().append(true).create(true).open(&path);
        let lock = lock.map_err(|error| unwritable(&path, error))?;
        // The watchdog of a writer that was just killed needs a moment.
        let deadline = Instant::now() + Duration::from_secs(1);
        while lock.try_lock().is_err() {
            if Instant::now() > deadline {
                let message = "another hopweave is changing this fabric";
                let error = Diagnostic::refusal(
                    "refused::second-writer",
                    message,
                    "wait for it, or stop it",
                );
                return Err(error.in_file(path.display()));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(lock)
    }

    /// The sole right to choose the plan and the settings, for as long as a command runs.
    pub fn lock_plan(&self) -> Result<File, Diagnostic> {
        self.lock("lock")
    }

    /// The sole right to this file, for one change. A drain needs no more, and so can come between
    /// the changes of a pilot.
    pub fn lock_change(&self) -> Result<File, Diagnostic> {
        self.lock("turn")
    }

    /// Whether one of us has ever used the file.
    pub fn is_known(&self) -> bool {
        ["lock", "turn"].iter().any(|ending| self.beside(ending).exists())
    }

    /// Whether the file is there, and one of us has put it there.
    pub fn is_left(&self) -> bool {
        self.0.exists() && self.is_known()
    }

    /// Notes the tables that are about to go in, whatever the folder of state.
    pub(super) fn note_tables(&self, tables: &Lfts) -> io::Result<()> {
        fs::write(self.beside("lock"), tables.digest())
    }

    /// Whether these are the tables that one of us installed last.
    pub fn has_installed(&self, tables: &Lfts) -> bool {
        fs::read_to_string(self.beside("lock")).is_ok_and(|digest| digest == tables.digest())
    }

    pub(super) fn stage_file(&self, name: impl ToString) -> PathBuf {
        self.beside("stages").join(name.to_string())
    }

    pub(super) fn write_stage(
        &self,
        number: usize,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Diagnostic> {
        write_file(&self.stage_file(number), content)
    }

    /// Makes a stage the file that OpenSM reads, at one stroke and without room on the disk.
    pub(super) fn put(&self, name: impl ToString) -> Result<(), Diagnostic> {
        let link = self.stage_file("link");
        let put = || {
            remove_file(&link)?;
            fs::hard_link(self.stage_file(name), &link)?;
            fs::rename(&link, &self.0)?;
            sync_folder(&self.0)
        };
        put().map_err(|error| unwritable(&self.0, error))
    }

    pub(super) fn remove(&self) -> Result<(), Diagnostic> {
        remove_file(&self.0).map_err(|error| unwritable(&self.0, error))
    }

    /// Any that are left are never read, and the next change removes them.
    pub(super) fn discard_stages(&self) {
        _ = fs::remove_dir_all(self.beside("stages"));
    }
}
