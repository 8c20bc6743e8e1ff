//! All that is known of one moment, whether it is the present or comes from the history.

use std::sync::Arc;

use hopweave_control::{FULL, Load, WAITING};
use hopweave_model::{Diagnostic, Lfts, PortId};

use crate::routes::links_of;
use crate::{Event, Frame, Job, JobView, LinkView, Topology, View};

/// The busiest links that a view lists.
const WORST: usize = 15;
/// A port that sends and waits for less than this part of the time has only management traffic.
pub(crate) const IDLE: f32 = 0.005;

/// All of one sample.
pub struct Snapshot {
    /// The cabling.
    pub topology: Arc<Topology>,
    /// The tables, if they are known.
    pub tables: Option<Arc<Lfts>>,
    /// Whether switches route adaptively, so that the tables do not tell all paths.
    pub is_adaptive: bool,
    /// The counters. Those that are stale are left out, and the history keeps none.
    pub frame: Frame,
    /// By port.
    pub loads: Vec<Load>,
    /// The jobs that run.
    pub jobs: Vec<Job>,
    /// The same in words.
    pub view: View,
    /// The events that came with this sample, in order.
    pub news: Vec<Event>,
    /// Why the fabric could not be read, if it could not.
    pub failure: Option<Diagnostic>,
    /// That, and all else that went wrong.
    pub warnings: Vec<Diagnostic>,
}

/// Orders links, the worst first: full ones, and then by the time in which they send or wait.
pub(crate) fn rank(load: Load) -> impl Ord {
    let strain = load.busy.unwrap_or(0.0) + 1.01 * load.waiting.unwrap_or(0.0);
    (!load.is_full(), -(100.0 * strain) as i32)
}

impl Snapshot {
    /// Its view has what the loads tell, and no findings or events yet.
    pub(crate) fn new(
        topology: Arc<Topology>,
        frame: Frame,
        loads: Vec<Load>,
        jobs: Vec<Job>,
        time: f64,
    ) -> Self {
        let mut snapshot = Self {
            topology,
            tables: None,
            is_adaptive: false,
            frame,
            loads,
            jobs,
            view: View::default(),
            news: Vec::new(),
            failure: None,
            warnings: Vec::new(),
        };
        snapshot.view = snapshot.loads_in_words(time);
        snapshot
    }

    fn loads_in_words(&self, time: f64) -> View {
        let fabric = &self.topology.fabric;
        let mut jobs = Vec::from_iter(self.jobs.iter().map(|job| self.job_view(job)));
        jobs.sort_by_key(|job| -(10.0 * job.waiting.unwrap_or(0.0)) as i32);
        let read_at = self.frame.ports.iter().map(|readings| readings.time).fold(0.0, f64::max);
        View {
            time,
            read_at: (read_at > 0.0).then_some(read_at),
            cabled_ports: self.topology.cabled().count(),
            measured_ports: self.loads.iter().filter(|load| load.busy.is_some()).count(),
            ports_with_waits: self.loads.iter().filter(|load| load.waiting.is_some()).count(),
            gbps: self.gbps(fabric.hosts().map(|host| fabric.endpoint(host).port)),
            busiest_links: self.busiest().into_iter().take(WORST).map(|p| self.link(p)).collect(),
            jobs,
            ..View::default()
        }
    }

    fn gbps(&self, ports: impl Iterator<Item = PortId>) -> f64 {
        let sent = |port: PortId| {
            let busy = self.loads[port.index()].busy.unwrap_or(0.0);
            f64::from(busy) * self.topology.fabric.rate(port).gbps()
        };
        ports.map(sent).fold(0.0, |sum, gbps| sum + gbps)
    }

    fn job_view(&self, job: &Job) -> JobView {
        let ports = || job.hosts.iter().map(|&host| self.topology.fabric.endpoint(host).port);
        let waiting = ports().filter_map(|port| self.loads[port.index()].waiting).reduce(f32::max);
        let cpus = job.hosts.iter().filter_map(|host| self.frame.machines.get(host)?.1[0]);
        let cpu = cpus.reduce(f32::max);
        JobView {
            job: job.title(),
            id: job.id.clone(),
            name: job.name.clone(),
            ports: job.hosts.len(),
            is_measured: ports().any(|port| self.loads[port.index()].busy.is_some()),
            gbps: self.gbps(ports()),
            waiting,
            cpu,
            limited_by: match (waiting, cpu) {
                (Some(WAITING..), _) => "network",
                (Some(_), Some(FULL..)) => "hosts",
                (Some(_), _) => "nothing",
                (None, _) => "unknown",
            },
        }
    }

    /// One direction of a cable, with its load.
    pub fn link(&self, port: PortId) -> LinkView {
        LinkView::new(&self.topology, port, self.loads[port.index()])
    }

    /// Every port that sends or waits, the worst first.
    pub fn busiest(&self) -> Vec<PortId> {
        let is_used = |port: &PortId| {
            let load = self.loads[port.index()];
            load.busy.unwrap_or(0.0) + load.waiting.unwrap_or(0.0) >= IDLE
        };
        let mut ports = Vec::from_iter(self.topology.cabled().filter(is_used));
        ports.sort_by_cached_key(|port| rank(self.loads[port.index()]));
        ports
    }

    /// The jobs with a route over one of these ports.
    pub fn jobs_over(&self, ports: &[PortId]) -> Vec<&Job> {
        let uses = |job: &&Job| {
            let links = links_of(&self.topology.fabric, self.tables.as_deref(), &job.hosts);
            ports.iter().any(|port| links.binary_search(port).is_ok())
        };
        self.jobs.iter().filter(uses).collect()
    }

    /// Every cabled port, with its counters by name.
    pub fn ports(&self) -> Vec<serde_json::Value> {
        let port = |port: PortId| {
            let mut value = serde_json::json!(self.link(port));
            let readings = &self.frame.ports[port.index()];
            value["counters"] =
                readings.all().map(|(counter, reading)| (counter.name(), reading.value)).collect();
            value["saturated"] = readings
                .all()
                .filter(|(_, reading)| reading.saturated)
                .map(|(counter, _)| counter.name())
                .collect();
            value
        };
        self.topology.cabled().map(port).collect()
    }
}
