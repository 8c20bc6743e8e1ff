//! What all sources share: the cabling, and the latest of everything that was read.

use std::collections::BTreeMap;
use std::sync::Arc;

use hopweave_model::{
    Counter, Diagnostic, EndpointId, Fabric, Guid, Lfts, Lids, NameIndex, PortId, PortKey,
    PortSample, Reading, Sample,
};
use rustc_hash::FxHashMap;

/// The cabling, with the ways in which sources name its ports.
#[derive(Debug)]
pub struct Topology {
    /// The cabling.
    pub fabric: Fabric,
    /// The LIDs.
    pub lids: Lids,
    by_guid: FxHashMap<Guid, EndpointId>,
    /// Ports by host name, and by `host/device`.
    by_name: NameIndex,
}

impl Topology {
    /// Indexes the cabling.
    pub fn new(fabric: Fabric, lids: Lids) -> Arc<Self> {
        let mut by_name = NameIndex::default();
        for host in fabric.hosts() {
            let mut words = fabric.node(fabric.node_of(host)).name.split_whitespace();
            let machine = words.next().unwrap_or_default().split('.').next().unwrap_or_default();
            let device = words.next().unwrap_or_default();
            by_name.add(host, &[machine, &format!("{machine}/{device}")]);
        }
        Arc::new(Self { by_guid: fabric.by_guid(), fabric, lids, by_name })
    }

    /// The ports of a machine, or of its `host/device`. A domain or a port after the host name does
    /// not count.
    pub fn hosts(&self, name: &str) -> &[EndpointId] {
        let (machine, device) = name.split_at(name.find('/').unwrap_or(name.len()));
        let machine = machine.split(['.', ':']).next().unwrap_or_default();
        self.by_name.matches(&format!("{machine}{device}"))
    }

    /// A port, by its node's or its own GUID or by `host/device`, and its number.
    pub fn port(&self, owner: &str, number: u8) -> Option<PortId> {
        let known = Guid::parse(owner)
            .and_then(|guid| self.by_guid.get(&guid))
            .or_else(|| self.hosts(owner).first().filter(|_| owner.contains('/')))?;
        self.fabric.port_at(self.fabric.node_of(*known), number)
    }

    /// What names a port in every version of the cabling.
    pub fn key(&self, port: PortId) -> (Guid, u8) {
        (self.fabric.port_guid(port), self.fabric.port(port).number)
    }

    pub(crate) fn find(&self, (guid, number): (Guid, u8)) -> Option<PortId> {
        self.fabric.port_at(self.fabric.node_of(*self.by_guid.get(&guid)?), number)
    }

    /// The ports that have a cable.
    pub fn cabled(&self) -> impl Iterator<Item = PortId> + Clone {
        self.fabric.ports().filter(|&port| self.fabric.port(port).peer.is_some())
    }
}

/// One port's counters at one time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Readings {
    /// In seconds since 1970, or 0 if it has never been read.
    pub time: f64,
    /// The symbol times in one tick of PortXmitWait, less one.
    pub tick: u8,
    values: [u64; Counter::COUNT],
    /// By counter, as bits.
    present: u32,
    saturated: u32,
}

impl Readings {
    /// A counter that was not read is absent, and not zero.
    #[inline]
    pub fn get(&self, counter: Counter) -> Option<Reading> {
        let bit = 1 << counter.index();
        (self.present & bit != 0).then(|| Reading {
            value: self.values[counter.index()],
            saturated: self.saturated & bit != 0,
        })
    }

    /// Adds or replaces a reading.
    #[inline]
    pub fn set(&mut self, counter: Counter, reading: Reading) {
        self.values[counter.index()] = reading.value;
        self.present |= 1 << counter.index();
        self.saturated = self.saturated & !(1 << counter.index())
            | u32::from(reading.saturated) << counter.index();
    }

    pub(crate) fn is_any_saturated(&self) -> bool {
        self.saturated != 0
    }

    /// The counters that were read.
    pub fn all(&self) -> impl Iterator<Item = (Counter, Reading)> {
        Counter::all().filter_map(|counter| Some((counter, self.get(counter)?)))
    }
}

/// The latest that any source has told.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// By port.
    pub ports: Vec<Readings>,
    /// By host port: when its machine was last heard of, and the parts of its CPU and memory in
    /// use.
    pub machines: BTreeMap<EndpointId, (f64, [Option<f32>; 2])>,
    /// The nodes that did not answer in the last sample, by one of their ports.
    pub silent: Vec<PortId>,
    /// MADs sent so far.
    pub mads: u64,
}

impl Frame {
    /// Nothing is known yet.
    pub fn new(topology: &Topology) -> Self {
        Self { ports: vec![Readings::default(); topology.fabric.ports().len()], ..Self::default() }
    }

    /// The counters, as a file would give them.
    pub fn sample(&self, topology: &Topology) -> Sample {
        let mut sample = Sample::default();
        for port in topology.cabled().filter(|port| self.ports[port.index()].time > 0.0) {
            let (guid, number) = topology.key(port);
            let counters = self.ports[port.index()].all().collect();
            let read = PortSample { counters, ..PortSample::default() };
            sample.ports.insert(PortKey::Guid(guid, number), read);
        }
        sample
    }
}

/// Where counters come from.
pub trait Source {
    /// Writes into the frame what is new. A failure costs only this source's part of one sample.
    fn read(&mut self, topology: &Topology, frame: &mut Frame) -> Result<(), Diagnostic>;

    /// The cabling, if it has had reason to look at that again.
    fn rediscover(&mut self) -> Option<Result<Arc<Topology>, Diagnostic>> {
        None
    }

    /// The tables that the switches hold now, if it can read them.
    fn tables(&mut self) -> Option<Lfts> {
        None
    }
}
