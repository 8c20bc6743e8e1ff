//! Puts what is wrong into words, with the jobs that it touches and what would help.

use std::collections::BTreeMap;

use hopweave_control::{Cause, Congestion, FULL, Load, WAITING};
use hopweave_model::{Counter, EndpointId, Far, Guid, Lfts, PortId, counted, listed};

use crate::{Finding, Frame, JobView, LinkView, Topology};

/// In seconds: for how long errors count against a cable, and for how long its going down does.
const ERROR_MEMORY: f64 = 60.0;
const FLAP_MEMORY: f64 = 600.0;
/// A cable that stays away for this long was taken out on purpose.
const DOWN_MEMORY: f64 = 86_400.0;

/// What has happened to one cable of late.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trouble {
    /// When each counter last rose, and by how much since it was last still.
    pub errors: BTreeMap<Counter, (f64, u64)>,
    /// When it went down, by each end's counter and by discovery, which all tell of the same
    /// events.
    pub downs: [Vec<f64>; 3],
    /// Since when it has been gone, with its last name and its jobs then.
    pub gone: Option<(f64, LinkView, Vec<String>)>,
}

impl Trouble {
    /// Forgets what is old, and returns whether anything is left.
    pub fn age(&mut self, now: f64) -> bool {
        self.errors.retain(|_, (time, _)| now - *time < ERROR_MEMORY);
        self.downs.iter_mut().for_each(|times| times.retain(|time| now - time < FLAP_MEMORY));
        self.gone.take_if(|(since, ..)| now - *since > DOWN_MEMORY);
        !self.errors.is_empty()
            || self.downs.iter().any(|times| !times.is_empty())
            || self.gone.is_some()
    }
}

/// One moment of a fabric.
pub(crate) struct Scene<'a> {
    pub topology: &'a Topology,
    pub frame: &'a Frame,
    pub loads: &'a [Load],
    pub lfts: Option<&'a Lfts>,
    pub jobs: &'a [(String, Vec<EndpointId>)],
}

pub(crate) fn link_view(
    topology: &Topology,
    port: PortId,
    Load { busy, waiting }: Load,
) -> LinkView {
    let (guid, number) = topology.key(port);
    let fabric = &topology.fabric;
    LinkView {
        guid: guid.to_string(),
        port: number,
        name: fabric.link_name(port),
        busy,
        waiting,
        gbps: busy.map(|busy| f64::from(busy) * fabric.rate(port).gbps()),
    }
}

impl Scene<'_> {
    pub fn link(&self, port: PortId) -> LinkView {
        link_view(self.topology, port, self.loads[port.index()])
    }

    /// The jobs with a host on this cable, or with a route over it from one of their first hosts.
    pub fn jobs_on(&self, port: PortId) -> Vec<String> {
        let fabric = &self.topology.fabric;
        let ends = [Some(port), fabric.port(port).peer];
        let crosses = |hosts: &[EndpointId], &to: &EndpointId| {
            let Some(lfts) = self.lfts else { return false };
            let leads = |&end: &PortId| {
                fabric
                    .as_switch(fabric.port(end).node)
                    .is_some_and(|switch| lfts.get(switch, to.into()) == fabric.port(end).number)
            };
            let takes = |&from: &EndpointId| {
                let mut path = Vec::new();
                _ = lfts.walk(fabric, from, to.into(), &mut path);
                path.iter().any(|hop| ends.contains(&Some(*hop)))
            };
            ends.iter().flatten().any(leads)
                && hosts.iter().step_by(hosts.len().div_ceil(64)).any(takes)
        };
        let uses = |hosts: &[EndpointId]| {
            hosts.iter().any(|host| {
                ends.contains(&Some(fabric.endpoint(*host).port)) || crosses(hosts, host)
            })
        };
        self.jobs.iter().filter(|job| uses(&job.1)).map(|job| job.0.clone()).collect()
    }

    pub fn congestion(&self, tree: &Congestion) -> Finding {
        let fabric = &self.topology.fabric;
        let root = tree.roots[0];
        let names = |hosts: &[EndpointId]| {
            Vec::from_iter(hosts.iter().map(|&host| fabric.endpoint_name(host)))
        };
        let host = if let Far::Endpoint(host) = fabric.far(root) { Some(host) } else { None };
        let name = names(host.as_slice()).concat();
        let usage = host.and_then(|host| self.frame.machines.get(&host));
        let is_busy = usage.is_some_and(|(_, [cpu, memory])| {
            cpu.is_some_and(|cpu| cpu >= FULL) || memory.is_some_and(|memory| memory >= 0.95)
        });
        let (kind, text, action) = match tree.cause {
            Cause::Incast => (
                "incast",
                format!("More is sent to {name} than its link carries"),
                "give the flows to it a lane of their own, or throttle them; no routing can help",
            ),
            Cause::SlowReceiver if is_busy => (
                "busy_host",
                format!("{name} is out of CPU or memory, and takes in less than its link brings"),
                "look at the host, not the network",
            ),
            Cause::SlowReceiver => (
                "slow_receiver",
                format!("{name} takes in less than its link brings"),
                "check its PCIe width, memory placement and load; a lane of their own shields \
                 other flows",
            ),
            Cause::Collision if tree.roots.len() > 1 => (
                "collision",
                format!(
                    "{} of {} are overloaded as a group",
                    counted(tree.roots.len(), "port"),
                    fabric.owner(root).name
                ),
                "adaptive routing already spreads over them: add cables, or place jobs closer",
            ),
            Cause::Collision => (
                "collision",
                format!("Routes collide on {}", fabric.link_name(root)),
                "reroute with hopweave tune --traffic, or use more paths",
            ),
        };
        let [jobs, victim_jobs] = tree
            .jobs
            .each_ref()
            .map(|jobs| Vec::from_iter(jobs.iter().map(|&job| self.jobs[job].0.clone())));
        Finding {
            kind,
            text: text
                + if tree.is_certain {
                    ""
                } else {
                    ", or the waits are for another full port of its switch"
                },
            action,
            ports: tree.roots.iter().map(|&port| self.link(port)).collect(),
            branches: tree
                .branches
                .iter()
                .take(100)
                .map(|&(port, depth)| (depth, self.link(port)))
                .collect(),
            senders: names(&tree.senders),
            victims: names(&tree.victims),
            starved: names(&tree.starved),
            jobs,
            victim_jobs,
        }
    }

    pub fn cable(&self, key: (Guid, u8), trouble: &Trouble, names_jobs: bool) -> Option<Finding> {
        let downs = trouble.downs.iter().map(Vec::len).max().unwrap_or(0);
        let reseat = "drain it with hopweave route --avoid, then reseat or replace it";
        let (link, jobs) = match &trouble.gone {
            Some((_, link, jobs)) => (link.clone(), jobs.clone()),
            None => self.topology.find(key).map(|port| {
                (self.link(port), if names_jobs { self.jobs_on(port) } else { Vec::new() })
            })?,
        };
        let errors = trouble
            .errors
            .iter()
            .map(|(counter, (_, count))| format!("{} +{count}", counter.name()));
        let (kind, text, action) = match (downs, &trouble.gone) {
            (2.., _) => {
                ("flapping", format!("{} went down {downs} times in 10 minutes", link.name), reseat)
            }
            (_, Some(_)) => (
                "link_down",
                format!("{} is down", link.name),
                "see whether it was pulled or its far end is off, and that the fabric was rerouted",
            ),
            _ if !trouble.errors.is_empty() => {
                ("link_errors", format!("{} has errors: {}", link.name, listed(errors, 4)), reseat)
            }
            _ => return None,
        };
        Some(Finding { kind, text, action, ports: vec![link], jobs, ..Finding::default() })
    }

    /// What the monitor cannot see.
    pub fn blind_spots(&self) -> impl Iterator<Item = Finding> {
        let fabric = &self.topology.fabric;
        let ports = |ports: &[PortId]| ports.iter().take(20).map(|&port| self.link(port)).collect();
        let names = listed(self.frame.silent.iter().map(|&port| &fabric.owner(port).name), 3);
        let silent = (!self.frame.silent.is_empty()).then(|| Finding {
            kind: "silent",
            text: format!("No counters from {}: {names}", counted(self.frame.silent.len(), "node")),
            action: "its rates are unknown, not zero; if many are silent, check the tables",
            ports: ports(&self.frame.silent),
            ..Finding::default()
        });
        let stuck = |port: PortId| {
            self.frame.ports[port.index()]
                .all()
                .filter(|(_, reading)| reading.saturated)
                .map(|(counter, _)| counter.name())
        };
        let full = Vec::from_iter(
            self.topology.cabled().filter(|port| self.frame.ports[port.index()].is_any_saturated()),
        );
        let saturated = full.first().map(|&first| Finding {
            kind: "saturated_counter",
            text: format!(
                "Saturated, rate unknown, on {}, such as {} of {}",
                counted(full.len(), "port"),
                listed(stuck(first), 4),
                fabric.port_name(first)
            ),
            action: "reset them yourself with perfquery -R; hopweave never does",
            ports: ports(&full),
            ..Finding::default()
        });
        silent.into_iter().chain(saturated)
    }

    pub fn job_views(&self) -> Vec<JobView> {
        let fabric = &self.topology.fabric;
        let view = |(name, hosts): &(String, Vec<EndpointId>)| {
            let ports = || hosts.iter().map(|&host| fabric.endpoint(host).port);
            let waiting =
                ports().filter_map(|port| self.loads[port.index()].waiting).reduce(f32::max);
            let cpu = hosts
                .iter()
                .filter_map(|host| self.frame.machines.get(host)?.1[0])
                .reduce(f32::max);
            let limited_by = match (waiting, cpu) {
                (Some(WAITING..), _) => "network",
                (Some(_), Some(FULL..)) => "hosts",
                (Some(_), _) => "nothing",
                (None, _) => "unknown",
            };
            let gbps = ports()
                .filter_map(|port| {
                    Some(f64::from(self.loads[port.index()].busy?) * fabric.rate(port).gbps())
                })
                .sum();
            JobView { job: name.clone(), ports: hosts.len(), gbps, waiting, cpu, limited_by }
        };
        let mut views = Vec::from_iter(self.jobs.iter().map(view));
        views.sort_by_key(|job| -(10.0 * job.waiting.unwrap_or(0.0)) as i32);
        views
    }
}
