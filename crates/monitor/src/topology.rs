//! The cabling, with the ways in which sources name its ports.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use hopweave_model::{EndpointId, Fabric, Graph, Guid, Lfts, Lids, NameIndex, PortId, Shape};
use rustc_hash::FxHashMap;

/// What names a port in every version of the cabling: the GUID of its switch or its own, and its
/// number.
pub type Key = (Guid, u8);

/// One version of the cabling.
#[derive(Debug)]
pub struct Topology {
    /// The cabling.
    pub fabric: Fabric,
    /// The LIDs.
    pub lids: Lids,
    by_guid: FxHashMap<Guid, EndpointId>,
    /// Ports by host name, and by `host/device`.
    by_name: NameIndex,
    slow: OnceLock<BTreeMap<PortId, String>>,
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
        Arc::new(Self { by_guid: fabric.by_guid(), fabric, lids, by_name, slow: OnceLock::new() })
    }

    /// The ports of a machine, or of its `host/device`. A domain or a port after the host name does
    /// not count.
    pub fn hosts(&self, name: &str) -> &[EndpointId] {
        let (machine, device) = name.split_at(name.find('/').unwrap_or(name.len()));
        let machine = machine.split(['.', ':']).next().unwrap_or_default();
        self.by_name.matches(&format!("{machine}{device}"))
    }

    /// The adapter that a machine calls `device`. NVIDIA's driver describes adapters as `HCA-1`,
    /// `HCA-2` and so on, in the order of their devices; `nth` is this one's place there, from 0.
    pub(crate) fn adapter(&self, machine: &str, device: &str, nth: usize) -> Option<EndpointId> {
        let named = |device: &str| self.hosts(&format!("{machine}/{device}")).first().copied();
        named(device).or_else(|| named(&format!("HCA-{}", nth.saturating_add(1))))
    }

    /// A port, by its node's or its own GUID or by `host/device`, and its number.
    pub fn port(&self, owner: &str, number: u8) -> Option<PortId> {
        let endpoint = match owner.split_once('/') {
            Some((machine, device)) => {
                let nth = device.rsplit_once('_').and_then(|(_, digits)| digits.parse().ok());
                self.adapter(machine, device, nth.unwrap_or(usize::MAX))?
            }
            None => *self.by_guid.get(&Guid::parse(owner)?)?,
        };
        self.fabric.port_at(self.fabric.node_of(endpoint), number)
    }

    /// A port's key.
    pub fn key(&self, port: PortId) -> Key {
        (self.fabric.port_guid(port), self.fabric.port(port).number)
    }

    /// The lesser key of the two ends of a port's cable.
    pub(crate) fn cable_key(&self, port: PortId) -> Key {
        self.key(port).min(self.key(self.fabric.port(port).peer.unwrap_or(port)))
    }

    /// The switch, or the port of a host, that has this GUID.
    pub fn endpoint(&self, guid: Guid) -> Option<EndpointId> {
        self.by_guid.get(&guid).copied()
    }

    /// The port of a key.
    pub fn find(&self, (guid, number): Key) -> Option<PortId> {
        self.fabric.port_at(self.fabric.node_of(self.endpoint(guid)?), number)
    }

    /// The ports that have a cable.
    pub fn cabled(&self) -> impl Iterator<Item = PortId> + Clone {
        self.fabric.ports().filter(|&port| self.fabric.port(port).peer.is_some())
    }

    /// The first end of each cable of this cabling that the other lacks.
    pub(crate) fn cables_not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = PortId> {
        let lacks = |&(near, far): &(PortId, PortId)| {
            let peer = other.find(self.key(near)).and_then(|port| other.fabric.port(port).peer);
            peer.map(|peer| other.key(peer)) != Some(self.key(far))
        };
        self.fabric.cables().filter(lacks).map(|(near, _)| near)
    }

    /// Whether ids and addresses mean the same in both, so that tables carry over.
    pub(crate) fn has_ids_of(&self, other: &Self) -> bool {
        let is_same = |port| {
            self.key(port) == other.key(port)
                && self.fabric.port(port).peer == other.fabric.port(port).peer
        };
        self.lids == other.lids
            && self.fabric.ports().len() == other.fabric.ports().len()
            && self.fabric.ports().all(is_same)
    }

    /// The tables of an earlier cabling, under the ids of this one. New switches and hosts have no
    /// routes.
    pub(crate) fn tables_from(&self, earlier: &Self, tables: &Lfts) -> Lfts {
        let fabric = &self.fabric;
        let known = |endpoint| earlier.endpoint(fabric.endpoint(endpoint).guid);
        let switch =
            |own| earlier.fabric.as_switch(earlier.fabric.node_of(known(fabric.endpoint_of(own))?));
        let switches = Vec::from_iter(fabric.switches().map(switch));
        let addresses = self.lids.addresses();
        let mut lfts = Lfts::new(fabric, addresses.clone());
        for (endpoint, old) in fabric.endpoints().filter_map(|own| Some((own, known(own)?))) {
            for (to, from) in addresses.of(endpoint).zip(tables.addresses().of(old)) {
                let column = tables.column(from);
                for (entry, switch) in lfts.column_mut(to).iter_mut().zip(&switches) {
                    *entry = switch.map_or(*entry, |switch| column[switch.index()]);
                }
            }
        }
        lfts
    }

    /// The cables that are slower than their peers, by their first end, in `inspect`'s words.
    pub(crate) fn slow_cables(&self) -> &BTreeMap<PortId, String> {
        self.slow.get_or_init(|| {
            let fabric = &self.fabric;
            let mut rates = fabric.cables().map(|(port, _)| fabric.rate(port));
            let first = rates.next();
            if rates.all(|rate| Some(rate) == first) {
                return BTreeMap::new();
            }
            let graph = Graph::new(fabric);
            let audit =
                hopweave_verify::audit(fabric, &self.lids, &graph, &Shape::recognise(&graph));
            let slow = audit.into_iter().filter(|finding| finding.kind == "slow_link");
            let cases = slow.flat_map(|finding| finding.cases);
            cases.filter_map(|case| Some((*case.ports.iter().min()?, case.text))).collect()
        })
    }
}
