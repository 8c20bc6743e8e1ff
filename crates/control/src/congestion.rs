//! Trees of congestion. A root that drains at line rate never waits, so ranking ports by their wait
//! finds only victims: the root is the full port that those waits lead to.

use std::collections::{BTreeMap, BTreeSet};

use hopweave_model::{EndpointId, Far, Graph, Levels, PortId};

use crate::Observation;
use crate::causes::judge;
use crate::estimate::last_hop;
use crate::roots::Evidence;
use crate::turns::Turns;

/// Trees are traced for this many roots, those with the most waiting first.
const TRACED: usize = 64;

/// Why a root is one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// More is sent to a host than its link carries.
    Incast,
    /// Routes meet on a link between switches.
    Collision,
    /// A host takes in less than its link brings.
    SlowReceiver,
}

/// One root, with what hangs from it.
#[derive(Clone, Debug, PartialEq)]
pub struct Congestion {
    /// The cause.
    pub cause: Cause,
    /// The port; or under adaptive routing all ports of its switch that lead the same way; or the
    /// ports among which counters cannot choose.
    pub roots: Vec<PortId>,
    /// False where the same counters could as well have another root or cause.
    pub is_certain: bool,
    /// The ports of switches that wait for it, each with its distance.
    pub branches: Vec<(PortId, usize)>,
    /// The hosts that wait for it.
    pub senders: Vec<EndpointId>,
    /// The senders whose job sends nothing over the root. Without jobs, counters cannot tell
    /// them from the others.
    pub victims: Vec<EndpointId>,
    /// The receivers that lie beyond a branch and not beyond the root.
    pub starved: Vec<EndpointId>,
    /// The jobs that may load the root, and those that only suffer.
    pub jobs: [Vec<usize>; 2],
}

impl Congestion {
    pub(crate) fn new(cause: Cause, roots: Vec<PortId>) -> Self {
        Self {
            cause,
            is_certain: roots.len() == 1,
            roots,
            branches: Vec::new(),
            senders: Vec::new(),
            victims: Vec::new(),
            starved: Vec::new(),
            jobs: Default::default(),
        }
    }
}

/// Every root once, with no tree yet.
fn roots(seen: Observation, turns: &Turns, job_of: &[Option<usize>]) -> Vec<Congestion> {
    let fabric = seen.fabric;
    let evidence = Evidence::new(seen, turns, job_of);
    let mut by_roots = BTreeMap::<Vec<PortId>, Congestion>::new();
    for tree in judge(seen, &evidence, job_of) {
        match by_roots.get_mut(&tree.roots) {
            Some(same) => same.branches.extend(tree.branches),
            None => _ = by_roots.insert(tree.roots.clone(), tree),
        }
    }
    let to_hosts = fabric.switches().flat_map(|switch| fabric.ports_of(switch));
    let slow = to_hosts.filter(|&port| {
        matches!(fabric.far(port), Far::Endpoint(_)) && seen.loads[port.index()].waits()
    });
    let slow = slow.map(|port| Congestion::new(Cause::SlowReceiver, vec![port]));
    by_roots.into_values().chain(slow).collect()
}

/// Widens each collision to the ports that adaptive routing chooses among, and names each group
/// once.
fn group(seen: Observation, found: &mut Vec<Congestion>) {
    let fabric = seen.fabric;
    let levels = Levels::recognise(&Graph::new(seen.fabric));
    let mut known = BTreeSet::new();
    for congestion in found.iter_mut().filter(|congestion| congestion.cause == Cause::Collision) {
        let own = fabric.port(congestion.roots[0]).node;
        // On a tree every way up will do, and on the way down only another cable to the same
        // switch.
        let way = |port| match (fabric.far(port), &levels, fabric.as_switch(own)) {
            (Far::Switch(next), Some(levels), Some(own)) => {
                Some((levels.height(next) <= levels.height(own)).then_some(next))
            }
            (Far::Switch(_), ..) => Some(None),
            _ => None,
        };
        congestion.is_certain |=
            congestion.roots.iter().all(|&port| way(port) == way(congestion.roots[0]));
        congestion.roots =
            fabric.ports_of(own).filter(|&port| way(port) == way(congestion.roots[0])).collect();
    }
    found.retain(|congestion| known.insert(congestion.roots[0]));
}

fn trace(seen: Observation, turns: &Turns, job_of: &[Option<usize>], tree: &mut Congestion) {
    let fabric = seen.fabric;
    let mut next = 0;
    let mut ports = Vec::from_iter(tree.roots.iter().map(|&root| (root, 0)));
    ports.append(&mut tree.branches);
    let mut known = BTreeSet::from_iter(ports.iter().map(|&(port, _)| port));
    while let Some(&(port, depth)) = ports.get(next) {
        next += 1;
        for input in turns.feeders(port) {
            if seen.loads[input.index()].waits() && known.insert(input) {
                ports.push((input, depth + 1));
            }
        }
    }
    for &(port, depth) in &ports[tree.roots.len()..] {
        match fabric.port(port).endpoint {
            Some(host) => tree.senders.extend(fabric.is_host(host).then_some(host)),
            None => tree.branches.push((port, depth)),
        }
    }
    tree.senders.sort_unstable();
    let lfts = seen.static_tables();
    let leaves_by = |port: PortId, to: EndpointId| {
        let switch = fabric.as_switch(fabric.port(port).node);
        let number = fabric.port(port).number;
        lfts.zip(switch).is_some_and(|(lfts, switch)| {
            lfts.addresses().of(to).any(|lid| lfts.get(switch, lid) == number)
        })
    };
    // The trunks among the roots are all of one switch.
    let trunks = Vec::from_iter(tree.roots.iter().filter(|&&root| fabric.is_trunk(root)));
    let numbers = Vec::from_iter(trunks.iter().map(|&&trunk| fabric.port(trunk).number));
    let switch = trunks.first().and_then(|&&trunk| fabric.as_switch(fabric.port(trunk).node));
    let is_beyond = |&&host: &&EndpointId| {
        let is_routed_here = |switch| {
            lfts.is_none_or(|lfts| {
                lfts.addresses().of(host).any(|lid| numbers.contains(&lfts.get(switch, lid)))
            })
        };
        switch.is_some_and(is_routed_here)
            || last_hop(fabric, host).is_some_and(|last| tree.roots.contains(&last))
    };
    let (beyond, others): (Vec<_>, Vec<_>) = turns.receivers.iter().partition(is_beyond);
    let is_short =
        |host| last_hop(fabric, host).is_some_and(|port| !seen.loads[port.index()].is_full());
    let nearest = &tree.branches[..tree.branches.len().min(256)];
    tree.starved = others
        .into_iter()
        .filter(|&host| is_short(host) && nearest.iter().any(|&(port, _)| leaves_by(port, host)))
        .collect();
    let jobs_of = |hosts: &[EndpointId]| {
        BTreeSet::from_iter(hosts.iter().filter_map(|host| job_of.get(host.index()).copied()?))
    };
    let waiting = jobs_of(&tree.senders);
    let mut causing = jobs_of(&beyond);
    let gbps = |port: PortId| {
        seen.loads[port.index()].busy.map(|busy| f64::from(busy) * fabric.rate(port).gbps())
    };
    let sends_enough = |job: usize| {
        let sent = seen.jobs[job].iter().map(|&host| gbps(fabric.endpoint(host).port));
        sent.sum::<Option<f64>>()
            .zip(gbps(tree.roots[0]))
            .is_none_or(|(sent, root)| sent >= root / 2.0)
    };
    let is_collision = tree.cause == Cause::Collision;
    causing.retain(|&job| if is_collision { waiting.contains(&job) } else { sends_enough(job) });
    let is_victim =
        |host: &EndpointId| job_of[host.index()].is_some_and(|job| !causing.contains(&job));
    tree.victims = tree.senders.iter().copied().filter(is_victim).collect();
    // A hot host that its own job does not load, such as a file server, may be loaded by any.
    if (causing.is_empty() && !is_collision)
        || beyond.iter().any(|host| job_of.get(host.index()).is_none_or(Option::is_none))
    {
        causing = &causing | &waiting;
        tree.victims = Vec::new();
    }
    tree.jobs = [Vec::from_iter(causing.iter().copied()), Vec::from_iter(&waiting - &causing)];
}

/// Every root, the one with the most waiting before it first.
pub fn diagnose(seen: Observation) -> Vec<Congestion> {
    if !seen.loads.iter().any(|load| load.waits()) {
        return Vec::new();
    }
    let turns = Turns::new(seen);
    let mut job_of = vec![None; seen.fabric.hosts().len()];
    let mut only_job_of = job_of.clone();
    for (job, hosts) in seen.jobs.iter().enumerate() {
        for host in hosts {
            let earlier = job_of[host.index()].replace(job);
            only_job_of[host.index()] = earlier.is_none_or(|own| own == job).then_some(job);
        }
    }
    let mut found = roots(seen, &turns, &only_job_of);
    if seen.is_adaptive {
        group(seen, &mut found);
    }
    let pressure = |root| {
        turns.feeders(root).filter_map(|input| seen.loads[input.index()].waiting).sum::<f32>()
    };
    found.sort_by_cached_key(|tree| (!tree.is_certain, -(10.0 * pressure(tree.roots[0])) as i64));
    for tree in found.iter_mut().take(TRACED) {
        trace(seen, &turns, &job_of, tree);
    }
    found
}
