//! Whether a full port that is waited for means an incast or a collision.
//!
//! A full host has one sender at line rate, or several that are held back. So where more hosts
//! receive at line rate than send at it, the surplus are hot. A permutation has no surplus.

use std::collections::BTreeMap;

use hopweave_model::{Far, PortId};

use crate::estimate::last_hop;
use crate::roots::{Evidence, Readings};
use crate::{Cause, Congestion, Observation};

/// In Gb/s: what full hosts receive beyond what full hosts send, less the hot ones found so far.
struct Surplus<'a> {
    seen: Observation<'a>,
    job_of: &'a [Option<usize>],
    /// By job, and under `None` for the hosts of no job.
    of_jobs: BTreeMap<Option<usize>, f64>,
}

impl<'a> Surplus<'a> {
    fn new(seen: Observation<'a>, job_of: &'a [Option<usize>]) -> Self {
        let fabric = seen.fabric;
        let full = |port: PortId| {
            if seen.loads[port.index()].is_full() { fabric.rate(port).gbps() } else { 0.0 }
        };
        let mut of_jobs = BTreeMap::new();
        for host in fabric.hosts() {
            *of_jobs.entry(job_of[host.index()]).or_default() +=
                last_hop(fabric, host).map_or(0.0, full) - full(fabric.endpoint(host).port);
        }
        Self { seen, job_of, of_jobs }
    }

    fn job_behind(&self, port: PortId) -> Option<usize> {
        let Far::Endpoint(host) = self.seen.fabric.far(port) else { return None };
        self.job_of.get(host.index()).copied().flatten()
    }

    /// Whether the host behind this port may be one more hot one.
    fn allows(&self, port: PortId) -> bool {
        let own = self.of_jobs.get(&self.job_behind(port)).copied().unwrap_or(0.0);
        own > self.seen.fabric.rate(port).gbps() / 2.0
    }

    fn take(&mut self, port: PortId) {
        *self.of_jobs.entry(self.job_behind(port)).or_default() -=
            self.seen.fabric.rate(port).gbps();
    }
}

/// Why a full host is taken for the one that waits are for, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    /// No lone sender can be filling it.
    Shared,
    /// Its job has more full receivers than full senders.
    Surplus,
    /// It is known to be hot, and a trunk may be what fills it.
    Unfed,
    /// The traffic can go nowhere else.
    Default,
}

/// Suspects, each with what may be filling it.
struct Case(Vec<(PortId, Readings)>);

impl Case {
    fn hot(&self) -> Vec<PortId> {
        let mut hot = Vec::from_iter(self.0.iter().flat_map(|(_, own)| own.hot.iter().copied()));
        hot.sort_unstable();
        hot.dedup();
        hot
    }

    /// Whether it is at most one link from a full host. Further off, some full host always lies
    /// beyond a port by chance.
    fn is_near(&self) -> bool {
        self.0.iter().any(|(_, own)| own.distance <= 1)
    }

    fn trunks(&self) -> Vec<PortId> {
        self.0.iter().filter(|(_, own)| own.may_collide).map(|&(port, _)| port).collect()
    }

    /// The trunks that lead to these hosts become its first branches.
    fn incast(&self, hot: Vec<PortId>) -> Congestion {
        let leads_there = |(port, own): &&(PortId, Readings)| {
            !hot.contains(port) && own.hot.iter().any(|last| hot.contains(last))
        };
        let branches = self.0.iter().filter(leads_there).map(|&(port, _)| (port, 1)).collect();
        Congestion { branches, ..Congestion::new(Cause::Incast, hot) }
    }
}

/// One root for each group of suspects. Several may name one host.
pub(crate) fn judge(
    seen: Observation,
    evidence: &Evidence,
    job_of: &[Option<usize>],
) -> Vec<Congestion> {
    let mut cases = Vec::from_iter(evidence.cases().into_iter().map(Case));
    // Those with the fewest other readings claim their hosts first.
    cases.sort_by_cached_key(|case| (!case.is_near(), !case.trunks().is_empty(), case.hot().len()));
    let mut surplus = Surplus::new(seen, job_of);
    // The links to the hot hosts so far, each with whether a trunk is known to fill it.
    let mut claimed = BTreeMap::new();
    let mut found = Vec::new();
    let mut others = Vec::new();
    for case in cases {
        let may_collide = !case.trunks().is_empty();
        let is_likely = !may_collide || case.is_near();
        let rank = |port: PortId| match claimed.get(&port) {
            None if evidence.is_shared(port) => Some(Claim::Shared),
            Some(false) if is_likely => Some(Claim::Unfed),
            None if is_likely && surplus.allows(port) => Some(Claim::Surplus),
            _ => (!may_collide && case.is_near()).then_some(Claim::Default),
        };
        let mut hot = case.hot();
        let Some(best) = hot.iter().filter_map(|&port| rank(port)).min() else {
            others.push(case);
            continue;
        };
        hot.retain(|&port| rank(port) == Some(best));
        if !claimed.contains_key(&hot[0]) {
            surplus.take(hot[0]);
        }
        let mut tree = case.incast(hot);
        if let [only] = tree.roots[..] {
            *claimed.entry(only).or_default() |= !tree.branches.is_empty();
        }
        tree.is_certain &= !may_collide || best != Claim::Surplus;
        found.push(tree);
    }
    for case in others {
        let mut tree = Congestion::new(Cause::Collision, case.trunks());
        if tree.roots.is_empty() {
            // Its traffic fits only full hosts, of which none seems hot.
            tree.roots = case.0.iter().map(|&(port, _)| port).collect();
        }
        let hot = Vec::from_iter(
            case.hot()
                .into_iter()
                .filter(|&port| surplus.allows(port) && !claimed.contains_key(&port)),
        );
        tree.is_certain &= hot.is_empty();
        tree.roots.extend(hot.into_iter().filter(|port| case.0.iter().any(|own| own.0 == *port)));
        found.push(tree);
    }
    found
}
