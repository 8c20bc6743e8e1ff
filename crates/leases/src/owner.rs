//! Who holds a lease, and whether they still live.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

use crate::log::open_shared;

/// What a lease ends with.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    /// A process. Other machines cannot see it, so they go by the lock that it holds, if it has
    /// one.
    Process {
        /// Tells boots and pid namespaces apart.
        machine: u64,
        /// Its id there.
        pid: u32,
        /// When it started, since ids are used again.
        started: u64,
    },
    /// A job of Slurm, by its id.
    SlurmJob(u64),
}

fn this_machine() -> u64 {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok();
    let namespace = fs::read_link("/proc/self/ns/pid").ok();
    let hash = blake3::hash(
        format!("{boot:?} {namespace:?} {:?}", rustix::system::uname().nodename()).as_bytes(),
    );
    // Few enough bits for any reader of JSON.
    hash.as_bytes()[..6].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Whether it has ended, and when it started.
fn status(pid: u32) -> Option<(bool, u64)> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = text.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()? == "Z", fields.nth(18)?.parse().ok()?))
}

impl Owner {
    /// A process of this machine.
    pub fn process(pid: u32) -> Self {
        Self::Process {
            machine: this_machine(),
            pid,
            started: status(pid).map_or(0, |status| status.1),
        }
    }

    pub(crate) fn lock_file(&self, folder: &Path) -> Option<PathBuf> {
        let Self::Process { machine, pid, started } = self else { return None };
        Some(folder.join(format!("{machine:x}-{pid}-{started}.lock")))
    }

    /// Takes the lock that shows other machines that this owner lives.
    pub(crate) fn lock(&self, folder: &Path) -> io::Result<Option<File>> {
        self.lock_file(folder)
            .map(|path| open_shared(&path).and_then(|file| file.lock_shared().map(|()| file)))
            .transpose()
    }

    /// Makes the test of whether a process is gone. One of which nothing can be learnt is not.
    pub(crate) fn undertaker(folder: &Path) -> impl Fn(&Self) -> bool {
        let here = this_machine();
        move |owner| match *owner {
            Self::SlurmJob(_) => false,
            Self::Process { machine, pid, started } if machine == here => match status(pid) {
                Some((has_ended, since)) => has_ended || since != started,
                // Another user's processes may be hidden.
                None => i32::try_from(pid)
                    .ok()
                    .and_then(Pid::from_raw)
                    .is_none_or(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH)),
            },
            Self::Process { .. } => {
                let lock = owner
                    .lock_file(folder)
                    .and_then(|path| File::options().write(true).open(path).ok());
                lock.is_some_and(|lock| lock.try_lock().is_ok())
            }
        }
    }
}
