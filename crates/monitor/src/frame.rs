//! What all sources share: the latest of everything that was read.

use std::collections::BTreeMap;
use std::sync::Arc;

use hopweave_model::{
    Counter, Diagnostic, EndpointId, Lfts, PortId, PortKey, PortSample, Reading, Sample,
};

use crate::Topology;

/// One port's counters at one time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Readings {
    /// In seconds since 1970, or 0 if it has never been read.
    pub time: f64,
    /// The unit of PortXmitWait as PortSamplesControl gives it, if the node has told.
    pub tick: Option<u8>,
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

    /// The counters whose values differ from an earlier reading's, each with both.
    pub(crate) fn changes(&self, earlier: &Self) -> impl Iterator<Item = (Counter, [Reading; 2])> {
        let values = Counter::all().zip(self.values.iter().zip(&earlier.values));
        let changed = values.filter(|(_, (now, then))| now != then);
        changed
            .filter_map(|(counter, _)| Some((counter, [earlier.get(counter)?, self.get(counter)?])))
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
