//! The one way in which a live fabric is changed: by replacing OpenSM's file of tables.
//!
//! While that file is there, OpenSM mends nothing. So it is there only while a [`Helm`] lives, and
//! a second process removes it if ours is killed.

mod install;
mod settings;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use hopweave_load::{Manager, USUAL_OPTIONS, remove_file as remove};
use hopweave_model::{Diagnostic, Lfts, Sl};
use serde_json::json;

use self::install::Reads;
pub use self::settings::SlowLane;
use crate::{Journal, reload};

/// What the watchdog is told. If the last before the end of its input is the first, it releases the
/// fabric.
const ARMED: u8 = b'+';
const DISARMED: u8 = b'-';

fn beside(file: &Path, ending: &str) -> PathBuf {
    file.with_added_extension(ending)
}

fn unwritable(path: &Path, error: io::Error) -> Diagnostic {
    Diagnostic::error(
        "apply::unwritable",
        format!("cannot write there: {error}"),
        "make room, and run this as OpenSM's user",
    )
    .in_file(path.display())
}

/// Removes all that is ours, which takes no room on any disk, and has OpenSM route by its own
/// engine. Returns whether it was told: one that is not running will do so as it starts.
fn hand_back(manager: &mut Manager, file: &Path, state: &Path) -> Result<bool, Diagnostic> {
    let removed = remove(file);
    _ = fs::remove_dir_all(beside(file, "stages"));
    let cleared = settings::clear(manager, state);
    // One that is just starting may have read the file, and cannot take a signal yet.
    let was_told = (0..40).any(|_| {
        reload(manager) || {
            std::thread::sleep(Duration::from_millis(50));
            false
        }
    });
    // One that has started since, on the same file, has no routes left.
    for mut other in manager.others_reading(file) {
        reload(&mut other);
    }
    removed.and(cleared).map(|_| was_told).map_err(|error| unwritable(file, error))
}

/// The sole right to change what one OpenSM installs.
pub struct Helm {
    /// That OpenSM.
    pub manager: Manager,
    /// Is written before each step.
    pub journal: Journal,
    /// For one stage. By default it grows with the tables.
    pub timeout: Option<Duration>,
    /// The SL of the slow lane, if there is one.
    pub slow_sl: Option<Sl>,
    file: PathBuf,
    /// Of the file, while it is ours.
    reads: Option<Reads>,
    watchdog: Option<Child>,
    lock: File,
}

impl Helm {
    /// Refuses if another process has it. `file` is the one that OpenSM reads.
    pub fn take(manager: Manager, file: PathBuf, journal: Journal) -> Result<Self, Diagnostic> {
        let path = beside(&file, "lock");
        let lock = File::options()
            .append(true)
            .create(true)
            .open(&path)
            .map_err(|error| unwritable(&path, error))?;
        // The watchdog of a writer that was just killed needs a moment.
        let deadline = Instant::now() + Duration::from_secs(1);
        while lock.try_lock().is_err() {
            if Instant::now() > deadline {
                let help = "wait for it, or stop it: a pilot that is stopped lets go of the fabric";
                return Err(Diagnostic::error(
                    "refused::second-writer",
                    "another hopweave is changing this fabric",
                    help,
                )
                .in_file(path.display()));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(Self {
            manager,
            journal,
            timeout: None,
            slow_sl: None,
            file,
            reads: None,
            watchdog: None,
            lock,
        })
    }

    /// Starts the watchdog: a command that calls [`Self::watch_over`]. It shares the lock, and no
    /// signal of our group.
    pub fn guard_by(&mut self, mut command: Command) -> Result<(), Diagnostic> {
        command
            .env_remove("LD_PRELOAD")
            .process_group(0)
            .stdin(Stdio::piped())
            .stderr(Stdio::null());
        let child = self.lock.try_clone().and_then(|lock| command.stdout(lock).spawn());
        self.watchdog = Some(child.map_err(|error| {
            Diagnostic::error(
                "apply::watchdog",
                format!("cannot start the watchdog: {error}"),
                "raise the limit on processes",
            )
        })?);
        Ok(())
    }

    /// The watchdog's life.
    pub fn watch_over(
        mut manager: Manager,
        file: &Path,
        state: &Path,
        mut orders: impl io::Read,
    ) -> Result<(), Diagnostic> {
        let mut told = Vec::new();
        _ = orders.read_to_end(&mut told);
        if told.last() != Some(&ARMED) {
            _ = fs::remove_dir_all(beside(file, "stages"));
            return Ok(());
        }
        hand_back(&mut manager, file, state)?;
        Journal::open(state, "watchdog")?
            .note("release", json!({ "text": "The writer has died: routing goes back to OpenSM" }))
    }

    fn tell_watchdog(&mut self, order: u8) -> io::Result<()> {
        let mut inputs = self.watchdog.iter_mut().flat_map(|child| &mut child.stdin);
        inputs
            .try_for_each(|input| input.write_all(&[order]))
            .map_err(|_| io::Error::other("the watchdog that guards it has died"))
    }

    /// While no OpenSM runs: removes this file of tables, or else any that we have left where these
    /// options or the usual ones point, and our lines from those options. Returns whether there was
    /// one.
    pub fn tidy(
        named: Option<&Path>,
        options: Option<&Path>,
        state: &Path,
    ) -> Result<bool, Diagnostic> {
        let mut has_removed = false;
        for options in options.map_or(USUAL_OPTIONS.map(Path::new).into(), |path| vec![path]) {
            let manager = Manager::at_rest(options)?;
            let usual = manager.usual_lfts_file();
            let left =
                manager.lfts_file().into_iter().chain([usual]).filter(|file| Self::has_left(file));
            for file in named.map_or_else(|| left.collect(), |file| vec![file.to_owned()]) {
                has_removed |= file.exists();
                remove(&file).map_err(|error| unwritable(&file, error))?;
                _ = fs::remove_dir_all(beside(&file, "stages"));
            }
            if has_removed {
                settings::clear(&manager, state).map_err(|error| unwritable(options, error))?;
            }
        }
        Ok(has_removed)
    }

    /// Whether one of us has installed these tables through this file, with any folder of state.
    pub fn has_installed(file: &Path, tables: &Lfts) -> bool {
        fs::read_to_string(beside(file, "lock")).is_ok_and(|digest| digest == tables.digest())
    }

    /// Whether this file is there, and one of us has put it there.
    pub fn has_left(file: &Path) -> bool {
        file.exists() && beside(file, "lock").exists()
    }

    /// The file that OpenSM reads.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// Whether OpenSM takes its tables from us.
    pub fn is_held(&self) -> bool {
        self.reads.is_some() && self.file.exists()
    }

    /// Whether OpenSM has read the file since this was last asked, as it does when the fabric
    /// changes.
    pub(crate) fn has_swept(&mut self) -> bool {
        self.reads.as_mut().is_some_and(Reads::take)
    }

    /// Hands routing back to OpenSM. Returns whether it runs.
    pub fn release(&mut self, why: &str) -> Result<bool, Diagnostic> {
        // A full disk must not stand in the way out.
        _ = self
            .journal
            .note("release", json!({ "text": format!("Routing goes back to OpenSM: {why}") }));
        let was_told = hand_back(&mut self.manager, &self.file, self.journal.folder())?;
        self.reads = None;
        _ = self.tell_watchdog(DISARMED);
        Ok(was_told)
    }
}

impl Drop for Helm {
    fn drop(&mut self) {
        if self.reads.is_some() {
            _ = self.release("the command ends without having let go");
        }
        _ = fs::remove_dir_all(beside(&self.file, "stages"));
        // This closes its input.
        _ = self.watchdog.take().map(|mut child| child.wait());
    }
}
