//! Trees of congestion. A root that drains at line rate never waits, so ranking ports by their wait
//! finds only victims: the root is the full port that those waits lead to.

use std::collections::BTreeSet;

use hopweave_model::{EndpointId, Far, Graph, Levels, PortId};

use crate::Observation;
use crate::estimate::last_hop;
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
    /// The port, or under adaptive routing all ports of its switch that lead the same way.
    pub roots: Vec<PortId>,
    /// False where the same waits could as well be for another full port of this switch.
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

fn roots(seen: Observation, turns: &Turns) -> Vec<Congestion> {
    let fabric = seen.fabric;
    let load = |port: PortId| seen.loads[port.index()];
    let gbps = |port: PortId| f64::from(load(port).busy.unwrap_or(0.0)) * fabric.rate(port).gbps();
    let mut found = Vec::new();
    for switch in fabric.switches() {
        // An input that is full and never waits has some output to itself.
        let shared = |input: &PortId| !load(*input).is_full() || load(*input).waits();
        let most = |input| if load(input).busy.is_some() { gbps(input) } else { f64::MAX };
        let is_root = |&port: &PortId| {
            load(port).is_full()
                && !load(port).waits()
                && turns.feeders(port).any(|input| load(input).waits())
                && turns.feeders(port).filter(shared).map(most).sum::<f64>() > 0.8 * gbps(port)
        };
        let full = Vec::from_iter(fabric.ports_of(switch).filter(is_root));
        let faces_host = |port| matches!(fabric.far(port), Far::Endpoint(_));
        let is_certain = full.len() == 1
            || full.iter().copied().map(gbps).sum::<f64>()
                < 1.15 * turns.inputs(switch).filter(shared).map(gbps).sum::<f64>();
        let slow = fabric
            .ports_of(switch)
            .filter(|&port| faces_host(port) && load(port).waits())
            .map(|port| (port, Cause::SlowReceiver, true));
        let full = full.into_iter().map(|port| {
            (port, if faces_host(port) { Cause::Incast } else { Cause::Collision }, is_certain)
        });
        found.extend(full.chain(slow).map(|(port, cause, is_certain)| Congestion {
            cause,
            roots: vec![port],
            is_certain,
            branches: Vec::new(),
            senders: Vec::new(),
            victims: Vec::new(),
            starved: Vec::new(),
            jobs: Default::default(),
        }));
    }
    found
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
        congestion.roots =
            fabric.ports_of(own).filter(|&port| way(port) == way(congestion.roots[0])).collect();
    }
    found.retain(|congestion| known.insert(congestion.roots[0]));
}

fn trace(seen: Observation, turns: &Turns, job_of: &[Option<usize>], tree: &mut Congestion) {
    let fabric = seen.fabric;
    let mut next = 0;
    let mut ports = Vec::from_iter(tree.roots.iter().map(|&root| (root, 0)));
    let mut known = BTreeSet::from_iter(tree.roots.iter().copied());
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
    let lfts = seen.lfts.filter(|_| !seen.is_adaptive);
    let leaves_by = |port: PortId, to: EndpointId| {
        let switch = fabric.as_switch(fabric.port(port).node);
        let number = fabric.port(port).number;
        lfts.zip(switch).is_some_and(|(lfts, switch)| {
            lfts.addresses().of(to).any(|lid| lfts.get(switch, lid) == number)
        })
    };
    let is_beyond = |&&host: &&EndpointId| match fabric.far(tree.roots[0]) {
        Far::Endpoint(hot) => host == hot,
        _ => lfts.is_none() || leaves_by(tree.roots[0], host),
    };
    let (beyond, others): (Vec<_>, Vec<_>) = turns.receivers.iter().partition(is_beyond);
    let is_short =
        |host| last_hop(fabric, host).is_some_and(|port| !seen.loads[port.index()].is_full());
    // An incast whose flows merge early fills a trunk first. Its host is full too, so no other
    // route would help.
    if let (Cause::Collision, &[host]) = (tree.cause, &beyond[..])
        && let Some(last) = last_hop(fabric, host)
        && !is_short(host)
    {
        tree.branches.splice(..0, tree.roots.iter().map(|&trunk| (trunk, 0)));
        for (_, depth) in &mut tree.branches {
            *depth += 1;
        }
        tree.cause = Cause::Incast;
        tree.roots = vec![last];
    }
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
    for (job, hosts) in seen.jobs.iter().enumerate() {
        for host in hosts {
            job_of[host.index()] = Some(job);
        }
    }
    let mut found = roots(seen, &turns);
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
    let mut known = BTreeSet::new();
    found.retain(|tree| known.insert(tree.roots[0]));
    found
}
