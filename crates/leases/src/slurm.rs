//! Which of Slurm's jobs have ended, as far as this user is allowed to see.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::SystemTime;

use crate::Owner;
use crate::log::Grant;

/// `squeue`, without the variables by which a user's shell narrows or reshapes its list.
pub fn squeue() -> Command {
    let mut squeue = Command::new("squeue");
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"SQUEUE_") {
            squeue.env_remove(name);
        }
    }
    squeue.env_remove("SLURM_CLUSTERS").env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null());
    squeue
}

fn output(command: &mut Command) -> Option<String> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub(crate) fn this_user() -> u32 {
    rustix::process::getuid().as_raw()
}

/// Whether `squeue` shows this user the jobs of others. Under `PrivateData=jobs` it does not.
fn sees_all_jobs() -> bool {
    let is_open = |line: &str| line.starts_with("PrivateData") && !line.contains("jobs");
    let mut scontrol = Command::new("scontrol");
    scontrol.args(["show", "config"]).stdin(Stdio::null());
    this_user() == 0 || output(&mut scontrol).is_some_and(|config| config.lines().any(is_open))
}

/// The jobs that this user sees running.
pub(crate) struct Queue {
    /// By id: the end of the job's time limit, if it has one.
    running: BTreeMap<u64, Option<u64>>,
    /// Costs a further call, so it is asked only when it matters.
    is_whole: LazyCell<bool>,
}

impl Queue {
    /// Returns `None` if Slurm does not answer.
    pub fn ask() -> Option<Self> {
        let flags =
            ["--all", "--noheader", "--format=%A %e", "--states=running,suspended,configuring"];
        let job = |line: &str| {
            let mut fields = line.split_whitespace();
            Some((fields.next()?.parse().ok()?, fields.next().and_then(|end| end.parse().ok())))
        };
        let running = output(squeue().args(flags))?.lines().map(job).collect::<Option<_>>()?;
        Some(Self { running, is_whole: LazyCell::new(sees_all_jobs) })
    }

    /// The end of a running job's time limit, in seconds since 1970.
    pub fn end_of(&self, job: u64) -> Option<u64> {
        *self.running.get(&job)?
    }

    /// Whether a lease's job has ended. One that is hidden from this user lasts until its time
    /// limit.
    pub fn has_ended(&self, grant: &Grant) -> bool {
        let Some(Owner::SlurmJob(job)) = grant.owner else { return false };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        !self.running.contains_key(&job)
            && (grant.user == Some(this_user())
                || grant.ends.is_some_and(|end| end < now)
                || *self.is_whole)
    }
}
