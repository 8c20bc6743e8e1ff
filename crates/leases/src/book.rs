//! The leases that are open, and the choice of the next.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use hopweave_model::{Diagnostic, EndpointId, Paths, Sl};
use hopweave_route::{NewFlow, OpenFlows, SlPolicy};
use rustc_hash::FxHashMap;

use crate::log::{FORMAT, Grant, Log, Record};
use crate::owner::Owner;
use crate::paths_file::read_paths;
use crate::slurm::{Queue, this_user};

/// How often a process that opens flows looks for owners that have died.
const PATROL: Duration = Duration::from_secs(1);

/// An SL that a flow or job holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Lease {
    /// What releases it.
    pub id: u64,
    /// The service level.
    pub sl: u8,
}

/// A lease, its owner and the names of its ports.
type Holding = (Lease, Option<Owner>, Vec<String>);

type Finder = dyn Fn(&str) -> Vec<EndpointId> + Send + Sync;

/// Hands out SLs by the routes of one plan.
pub struct Lanes {
    paths: Paths,
    find: Box<Finder>,
    by_guid: FxHashMap<u64, EndpointId>,
    /// By class.
    sls: Vec<Sl>,
    open: OpenFlows,
    grants: BTreeMap<u64, Grant>,
    next: u64,
    log: Option<Log>,
    owner: Option<Owner>,
    lock: Option<File>,
    patrolled: Option<Instant>,
}

fn unusable(folder: &Path, error: &io::Error) -> Diagnostic {
    let help = "name a folder that every user of these SLs may write, with --leases";
    Diagnostic::error("sl::state", format!("cannot keep the leases there: {error}"), help)
        .in_file(folder.display())
}

impl Lanes {
    /// Hands out these SLs, and knows only of its own leases. Without a plan it knows no host, and
    /// can only give a job the SL that has the fewest others.
    pub fn new(plan: Option<&Path>, sls: &[u8]) -> Result<Self, Diagnostic> {
        if sls.is_empty()
            || sls.iter().any(|&sl| sl > 15)
            || BTreeSet::from_iter(sls).len() < sls.len()
        {
            return Err(Diagnostic::error(
                "sl::list",
                format!("{sls:?} is no list of SLs"),
                "give some of 0 to 15, each once",
            ));
        }
        let paths = plan.map(read_paths).transpose()?.unwrap_or_default();
        Ok(Self {
            find: Box::new(paths.finder()),
            by_guid: paths
                .seats()
                .iter()
                .map(|seat| seat.guid)
                .zip(EndpointId::range(0..paths.seats().len()))
                .collect(),
            sls: sls.iter().copied().map(Sl).collect(),
            open: OpenFlows::new(&paths, sls.len()),
            paths,
            grants: BTreeMap::new(),
            next: 0,
            log: None,
            owner: None,
            lock: None,
            patrolled: None,
        })
    }

    /// Shares its leases with all others that name this folder. They end with this process at the
    /// latest.
    pub fn shared(self, folder: &Path) -> Result<Self, Diagnostic> {
        let owner = Owner::process(std::process::id());
        let mut lanes = self.shared_for(folder, owner.clone())?;
        lanes.lock = owner.lock(folder).map_err(|error| unusable(folder, &error))?;
        Ok(lanes)
    }

    /// The same for leases that end with some other owner.
    #[doc(hidden)]
    pub fn shared_for(mut self, folder: &Path, owner: Owner) -> Result<Self, Diagnostic> {
        self.forget();
        (self.log, self.owner) =
            (Some(Log::open(folder).map_err(|error| unusable(folder, &error))?), Some(owner));
        Ok(self)
    }

    /// Lets this process keep its leases when it becomes another program.
    #[doc(hidden)]
    pub fn outlive(mut self) {
        if let Some(lock) = self
            .lock
            .take()
            .filter(|lock| rustix::io::fcntl_setfd(lock, rustix::io::FdFlags::empty()).is_ok())
        {
            std::mem::forget(lock);
        }
        std::mem::forget(self);
    }

    /// The ports with this node description, host name or port GUID.
    pub fn ports(&self, name: &str) -> Vec<EndpointId> {
        (self.find)(name)
    }

    /// The one port of this name.
    pub fn port(&self, name: &str) -> Result<EndpointId, Diagnostic> {
        match self.ports(name)[..] {
            [only] => Ok(only),
            ref others => {
                let message = format!("\"{name}\" names {} ports of the plan", others.len());
                Err(Diagnostic::error(
                    "name::unknown",
                    message,
                    "give one port's node description or GUID",
                ))
            }
        }
    }

    /// Asks a policy for the SL of a flow that opens now. The ports are those of [`Self::port`].
    pub fn open(
        &mut self,
        policy: &dyn SlPolicy,
        source: EndpointId,
        destination: EndpointId,
    ) -> Result<Lease, Diagnostic> {
        self.require_hosts(&[source, destination])?;
        self.locked(|lanes| {
            if lanes.patrolled.is_none_or(|last| last.elapsed() > PATROL) {
                lanes.patrol(None)?;
            }
            lanes.open.set_opened(lanes.next);
            let class = lanes.open.ask(policy, &NewFlow::new(&lanes.paths, source, destination));
            lanes.grant(class, false, &[source, destination], None)
        })
    }

    fn require_hosts(&self, ports: &[EndpointId]) -> Result<(), Diagnostic> {
        if ports.iter().any(|port| port.index() >= self.paths.seats().len()) {
            let help = "take each from Lanes::port";
            return Err(Diagnostic::error("sl::no-host", "a port is no host of this plan", help));
        }
        Ok(())
    }

    /// The SL that the fewest others use on the links among these ports. A job of Slurm that has
    /// one keeps it.
    pub fn open_job(&mut self, ports: &[EndpointId]) -> Result<Lease, Diagnostic> {
        self.require_hosts(ports)?;
        self.locked(|lanes| {
            let is_own = |grant: &&Grant| {
                grant.is_job
                    && grant.owner == lanes.owner
                    && matches!(grant.owner, Some(Owner::SlurmJob(_)))
            };
            if let Some(&Grant { id, sl, .. }) = lanes.grants.values().find(is_own) {
                return Ok(Lease { id, sl });
            }
            let queue = lanes.queue();
            lanes.patrol(queue.as_ref())?;
            let class =
                lanes.open.least_used(OpenFlows::links_of_job(&lanes.paths, ports).into_iter());
            lanes.grant(class, true, ports, queue.as_ref())
        })
    }

    /// Releases a lease, once nothing of its flow is in flight. Returns whether it was open.
    pub fn close(&mut self, id: u64) -> Result<bool, Diagnostic> {
        self.locked(|lanes| {
            if lanes.grants.contains_key(&id) {
                lanes.write(Record::Close(id)).map(|()| true)
            } else {
                Ok(false)
            }
        })
    }

    /// The open leases.
    #[doc(hidden)]
    pub fn list(&mut self) -> Result<Vec<Holding>, Diagnostic> {
        self.locked(|lanes| lanes.patrol(lanes.queue().as_ref()))?;
        let name = |guid: &u64| {
            self.by_guid.get(guid).map_or(format!("{guid:#018x}"), |host| {
                self.paths.seats()[host.index()].name.clone()
            })
        };
        Ok(self
            .grants
            .values()
            .map(|grant| {
                (
                    Lease { id: grant.id, sl: grant.sl },
                    grant.owner.clone(),
                    grant.ports.iter().map(name).collect(),
                )
            })
            .collect())
    }

    fn forget(&mut self) {
        (self.open, self.grants) = (OpenFlows::new(&self.paths, self.sls.len()), BTreeMap::new());
    }

    /// Catches up with the others, and keeps them out while `work` runs.
    fn locked<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> Result<T, Diagnostic> {
        let news = self.log.as_mut().map_or(Ok((false, Vec::new())), Log::lock);
        let outcome = news.and_then(|(is_replaced, records)| {
            if is_replaced {
                self.forget();
            }
            // What has come and gone since is not worth counting.
            let closed: BTreeSet<_> = records
                .iter()
                .filter_map(|record| if let Record::Close(id) = record { Some(*id) } else { None })
                .collect();
            for record in records {
                match record {
                    Record::Open(Grant { id, .. }) if closed.contains(&id) => {
                        self.next = self.next.max(id.saturating_add(1))
                    }
                    record => self.apply(record),
                }
            }
            work(self)
        });
        self.log.iter().for_each(Log::unlock);
        outcome.map_err(|error| {
            unusable(self.log.as_ref().map_or(Path::new(""), |log| &log.folder), &error)
        })
    }

    fn grant(
        &mut self,
        class: usize,
        is_job: bool,
        hosts: &[EndpointId],
        queue: Option<&Queue>,
    ) -> io::Result<Lease> {
        let lease = Lease { id: self.next, sl: self.sls[class].0 };
        let ports = hosts.iter().map(|host| self.paths.seats()[host.index()].guid).collect();
        let owner = self.owner.clone();
        let mut grant =
            Grant { id: lease.id, sl: lease.sl, owner, is_job, ports, user: None, ends: None };
        if let Some(Owner::SlurmJob(job)) = self.owner {
            grant.user = Some(this_user());
            grant.ends = queue.and_then(|queue| queue.end_of(job));
        }
        self.write(Record::Open(grant)).map(|()| lease)
    }

    fn write(&mut self, record: Record) -> io::Result<()> {
        if let Some(log) = &mut self.log {
            let start = Record::Start { format_version: FORMAT, next: self.next };
            if log.records == 0 {
                log.append(&start)?;
            } else if log.records
                > 4 * self.grants.len()
                    + if matches!(&record, Record::Open(grant) if grant.is_job) { 20 } else { 2000 }
            {
                // Where the folder forbids it, the log only grows.
                _ = log.replace(&Vec::from_iter(
                    std::iter::once(start).chain(self.grants.values().cloned().map(Record::Open)),
                ));
            }
            log.append(&record)?;
        }
        self.apply(record);
        Ok(())
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Start { next, .. } => self.next = self.next.max(next),
            Record::Open(grant) if !self.grants.contains_key(&grant.id) => {
                self.count(&grant, 1);
                self.next = self.next.max(grant.id.saturating_add(1));
                self.grants.insert(grant.id, grant);
            }
            Record::Open(_) => {}
            Record::Close(id) => _ = self.grants.remove(&id).map(|grant| self.count(&grant, -1)),
        }
    }

    fn count(&mut self, grant: &Grant, change: i32) {
        let Some(class) = self.sls.iter().position(|sl| sl.0 == grant.sl) else { return };
        let hosts: Vec<_> =
            grant.ports.iter().filter_map(|guid| self.by_guid.get(guid).copied()).collect();
        match hosts[..] {
            [source, destination] if !grant.is_job => {
                self.open.count_flow(&NewFlow::new(&self.paths, source, destination), class, change)
            }
            _ => self.open.count_job(&OpenFlows::links_of_job(&self.paths, &hosts), class, change),
        }
    }

    /// Slurm's jobs, if any lease is or will be one of theirs.
    fn queue(&self) -> Option<Queue> {
        let mut owners = self.grants.values().map(|grant| &grant.owner).chain([&self.owner]);
        owners.any(|owner| matches!(owner, Some(Owner::SlurmJob(_)))).then(Queue::ask)?
    }

    /// Releases the leases of owners that are gone.
    fn patrol(&mut self, queue: Option<&Queue>) -> io::Result<()> {
        self.patrolled = Some(Instant::now());
        let Some(folder) = self.log.as_ref().map(|log| log.folder.clone()) else { return Ok(()) };
        let mut owners: BTreeSet<_> =
            self.grants.values().filter_map(|grant| grant.owner.clone()).collect();
        owners.retain(Owner::undertaker(&folder));
        let has_ended = |grant: &&Grant| {
            grant.owner.as_ref().is_some_and(|owner| owners.contains(owner))
                || queue.is_some_and(|queue| queue.has_ended(grant))
        };
        let ended: Vec<_> = self.grants.values().filter(has_ended).map(|grant| grant.id).collect();
        ended.into_iter().try_for_each(|id| self.write(Record::Close(id)))?;
        owners
            .iter()
            .filter_map(|owner| owner.lock_file(&folder))
            .for_each(|file| _ = std::fs::remove_file(file));
        Ok(())
    }
}

impl Drop for Lanes {
    /// Releases the leases that end with this process, unless another handle of it still has the
    /// lock.
    fn drop(&mut self) {
        let Some(lock) = self.lock.take().filter(|lock| lock.try_lock().is_ok()) else { return };
        let released = self.locked(|lanes| {
            let own: Vec<_> = lanes
                .grants
                .values()
                .filter(|grant| grant.owner == lanes.owner)
                .map(|grant| grant.id)
                .collect();
            own.into_iter().try_for_each(|id| lanes.write(Record::Close(id)))
        });
        if let Some(file) = self
            .owner
            .as_ref()
            .zip(self.log.as_ref())
            .and_then(|(owner, log)| owner.lock_file(&log.folder))
            .filter(|_| released.is_ok())
        {
            _ = std::fs::remove_file(file);
        }
        drop(lock);
    }
}
