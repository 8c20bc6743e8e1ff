//! Tables and lanes by GUID, which can be laid over other cabling than they were made for.

use std::collections::{BTreeMap, HashMap, HashSet};

use hopweave_model::{
    EndpointId, Fabric, Guid, Lfts, NO_ROUTE, PathSls, PortId, Routing, Sl, Sl2Vl, Vl, VlMap,
};
use serde::{Deserialize, Serialize};

use super::{End, end_of};

/// The cables between switches, each with its lesser end first, and whether it may carry traffic.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Backbone(BTreeMap<[End; 2], bool>);

impl Backbone {
    pub fn of(fabric: &Fabric, avoid: &[PortId]) -> Self {
        let cable = |port: PortId| {
            let mut ends = [port, fabric.port(port).peer?].map(|end| end_of(fabric, end));
            ends.sort_unstable();
            Some(ends)
        };
        let mut cables = BTreeMap::from_iter(fabric.trunks().filter_map(cable).map(|c| (c, true)));
        for ends in avoid.iter().filter_map(|&port| cable(port)) {
            cables.entry(ends).and_modify(|is_usable| *is_usable = false);
        }
        Self(cables)
    }

    /// Whether every cable that may carry traffic here may in the other too.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().all(|(ends, &is_usable)| !is_usable || other.0.get(ends) == Some(&true))
    }

    /// Whether the same cables may carry traffic in both.
    pub fn is_like(&self, other: &Self) -> bool {
        self.is_within(other) && other.is_within(self)
    }
}

/// An endpoint, and where it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    pub guid: u64,
    /// The switch port that it is cabled to, or a switch's own port 0.
    pub at: Option<End>,
    pub lids: u8,
}

fn place_of(fabric: &Fabric, lfts: &Lfts, endpoint: EndpointId) -> Place {
    Place {
        guid: fabric.endpoint(endpoint).guid.0,
        at: fabric.attachment(endpoint).map(|(switch, port)| (fabric.node(switch).guid.0, port)),
        lids: lfts.addresses().count(endpoint) as u8,
    }
}

/// Forwarding tables, with the cabling that they were made for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Portable {
    pub backbone: Backbone,
    /// Each switch's node GUID and name.
    switches: Vec<(u64, String)>,
    endpoints: Vec<Place>,
    /// By endpoint, then LID, then switch.
    #[serde(with = "serde_bytes")]
    ports: Vec<u8>,
}

impl Portable {
    pub fn new(fabric: &Fabric, lfts: &Lfts, avoid: &[PortId]) -> Self {
        let mut ports = Vec::with_capacity(lfts.addresses().all().len() * fabric.switches().len());
        for address in fabric.endpoints().flat_map(|endpoint| lfts.addresses().of(endpoint)) {
            ports.extend_from_slice(lfts.column(address));
        }
        let nodes = fabric.switches().map(|switch| fabric.node(switch));
        Self {
            backbone: Backbone::of(fabric, avoid),
            switches: nodes.map(|node| (node.guid.0, node.name.clone())).collect(),
            endpoints: fabric.endpoints().map(|end| place_of(fabric, lfts, end)).collect(),
            ports,
        }
    }

    pub(super) fn places(&self) -> impl Iterator<Item = Place> {
        self.endpoints.iter().copied()
    }

    /// Takes on the routes to endpoints that it lacks, from tables for the same cables in use.
    pub fn remember(&mut self, other: &Self) {
        if !self.backbone.is_like(&other.backbone) {
            return;
        }
        let own = HashSet::<_>::from_iter(self.endpoints.iter().map(|place| place.guid));
        let theirs =
            HashMap::<_, _>::from_iter(other.switches.iter().map(|at| at.0).zip(0_usize..));
        let switches: Vec<_> = self.switches.iter().map(|at| theirs.get(&at.0)).collect();
        let mut columns = other.ports.chunks(other.switches.len().max(1));
        for place in &other.endpoints {
            let is_new = !own.contains(&place.guid);
            for column in columns.by_ref().take(place.lids.into()).filter(|_| is_new) {
                self.ports.extend(switches.iter().map(|at| at.map_or(NO_ROUTE, |&at| column[at])));
            }
            self.endpoints.extend(is_new.then_some(place));
        }
    }

    /// By switch of a fabric: its index here.
    fn switches_in(&self, fabric: &Fabric) -> Vec<Option<usize>> {
        let own = HashMap::<_, _>::from_iter(self.switches.iter().map(|own| own.0).zip(0..));
        fabric.switches().map(|switch| own.get(&fabric.node(switch).guid.0).copied()).collect()
    }

    /// The endpoints of a fabric that are where they were, with as many LIDs. Each has its columns.
    fn known<'a>(&'a self, fabric: &Fabric, lfts: &Lfts) -> Vec<(EndpointId, &'a [u8])> {
        let by_guid = fabric.by_guid();
        let mut known = Vec::new();
        let mut rest = &self.ports[..];
        for place in &self.endpoints {
            let length = usize::from(place.lids) * self.switches.len();
            let Some((columns, after)) = rest.split_at_checked(length) else { break };
            rest = after;
            if let Some(&endpoint) = by_guid.get(&Guid(place.guid))
                && place_of(fabric, lfts, endpoint) == *place
            {
                known.push((endpoint, columns));
            }
        }
        known
    }

    /// Fills the empty entries of these tables. Returns the endpoints that it has routes to.
    pub fn fill(&self, fabric: &Fabric, lfts: &mut Lfts) -> Vec<EndpointId> {
        let switches = self.switches_in(fabric);
        let addresses = lfts.addresses().clone();
        let known = self.known(fabric, lfts);
        for &(endpoint, columns) in &known {
            for (to, own) in addresses.of(endpoint).zip(columns.chunks(self.switches.len().max(1)))
            {
                for (entry, switch) in lfts.column_mut(to).iter_mut().zip(&switches) {
                    if let (NO_ROUTE, Some(switch)) = (*entry, switch) {
                        *entry = own[*switch];
                    }
                }
            }
        }
        known.into_iter().map(|(endpoint, _)| endpoint).collect()
    }

    /// The entries that differ, of those that both tables have.
    pub fn differences(&self, fabric: &Fabric, lfts: &Lfts) -> usize {
        let switches = self.switches_in(fabric);
        let mut count = 0;
        for (endpoint, columns) in self.known(fabric, lfts) {
            let columns = columns.chunks(self.switches.len().max(1));
            for (to, own) in lfts.addresses().of(endpoint).zip(columns) {
                let pairs = lfts.column(to).iter().zip(&switches);
                count +=
                    pairs.filter(|(entry, at)| at.is_some_and(|at| own[at] != **entry)).count();
            }
        }
        count
    }

    /// Whether it was made for all the cables between a fabric's switches.
    pub fn has_cables_of(&self, fabric: &Fabric) -> bool {
        Backbone::of(fabric, &[]).is_within(&self.backbone)
    }

    /// The hosts of a fabric that it has no routes to.
    pub fn new_hosts(&self, fabric: &Fabric, lfts: &Lfts) -> usize {
        let known = self.known(fabric, lfts);
        fabric.hosts().len() - known.iter().filter(|known| fabric.is_host(known.0)).count()
    }

    /// The names of its cables between switches that the other lacks.
    pub fn cables_beyond(&self, other: &Self) -> Vec<String> {
        let names = HashMap::<_, _>::from_iter(self.switches.iter().map(|own| (own.0, &own.1)));
        let name =
            |(guid, port): End| format!("{} port {port}", names.get(&guid).map_or("", |n| n));
        let beyond = self.backbone.0.keys().filter(|ends| !other.backbone.0.contains_key(*ends));
        beyond.map(|&[near, far]| format!("{} to {}", name(near), name(far))).collect()
    }
}

/// Path SLs and SL-to-VL tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lanes {
    /// By port GUID: the endpoint's row as a sender, and its first column.
    endpoints: BTreeMap<u64, (u32, u32)>,
    rows: usize,
    /// By column, then row.
    #[serde(with = "serde_bytes")]
    sls: Vec<u8>,
    /// The VL of each SL, on all turns but the following.
    shared: [u8; 16],
    /// By output and input port.
    turns: Vec<(End, u8, [u8; 16])>,
}

impl Lanes {
    /// Returns `None` for a routing that needs none.
    pub fn of(fabric: &Fabric, routing: &Routing) -> Option<Self> {
        if routing.is_plain() {
            return None;
        }
        let row_of = |endpoint: EndpointId| match &routing.sls {
            PathSls::PerPair { row_of, .. } => row_of[endpoint.index()],
            _ => 0,
        };
        let rows = fabric.endpoints().map(row_of).max()? as usize + 1;
        let mut senders = vec![EndpointId::new(0); rows];
        for endpoint in fabric.endpoints() {
            senders[row_of(endpoint) as usize] = endpoint;
        }
        let mut endpoints = BTreeMap::new();
        let mut sls = Vec::new();
        for endpoint in fabric.endpoints() {
            let first_column = (sls.len() / rows) as u32;
            endpoints.insert(fabric.endpoint(endpoint).guid.0, (row_of(endpoint), first_column));
            for to in routing.lfts.addresses().of(endpoint) {
                sls.extend(senders.iter().map(|&from| routing.sls.get(from, to).0));
            }
        }
        let vls = |map: VlMap| Sl::ALL.map(|sl| map.get(sl).0);
        let shared = routing.sl2vl.as_shared().unwrap_or(VlMap::DEFAULT);
        let mut turns = Vec::new();
        for output in fabric.switches().flat_map(|switch| fabric.ports_of(switch)) {
            for input in 0..=fabric.owner(output).ports {
                let map = routing.sl2vl.map(input, output);
                turns.extend((map != shared).then(|| (end_of(fabric, output), input, vls(map))));
            }
        }
        Some(Self { endpoints, rows, sls, shared: vls(shared), turns })
    }

    /// Where all paths share SL 0: the VLs in use, and the VL of each turn by the switch's GUID,
    /// the input and the output.
    pub fn by_turn(&self) -> Option<(usize, impl Fn(Guid, u8, u8) -> Vl + Sync + use<>)> {
        self.sls.iter().all(|&sl| sl == 0).then_some(())?;
        let turn = |&(output, input, vls): &(End, u8, [u8; 16])| ((output, input), vls[0]);
        let turns = HashMap::<_, _>::from_iter(self.turns.iter().map(turn));
        let vls = usize::from(*turns.values().max()?) + 1;
        let usual = self.shared[0];
        let vl = move |switch: Guid, input, output| {
            Vl(turns.get(&((switch.0, output), input)).copied().unwrap_or(usual))
        };
        Some((vls, vl))
    }

    /// These tables with the lanes. A new endpoint gets the SLs of its switch's first known one.
    pub fn on(&self, fabric: &Fabric, lfts: Lfts) -> Routing {
        let own = |endpoint| self.endpoints.get(&fabric.endpoint(endpoint).guid.0).copied();
        let neighbours = fabric.hosts_by_switch();
        let borrowed = |endpoint| {
            let (switch, _) = fabric.attachment(endpoint)?;
            neighbours[switch.index()].iter().find_map(|&other| own(other))
        };
        let mut row_of = Vec::new();
        let mut sls = vec![Sl(0); lfts.addresses().all().len() * self.rows];
        for endpoint in fabric.endpoints() {
            let (row, first) = own(endpoint).or_else(|| borrowed(endpoint)).unwrap_or_default();
            row_of.push(row);
            let columns = self.sls.chunks(self.rows).skip(first as usize);
            for (to, column) in lfts.addresses().of(endpoint).zip(columns) {
                for (sl, &stored) in sls[to.index() * self.rows..].iter_mut().zip(column) {
                    *sl = Sl(stored);
                }
            }
        }
        let map = |vls: &[u8; 16]| VlMap::from_fn(|sl| Vl(vls[usize::from(sl.0)]));
        let mut sl2vl = Sl2Vl::shared(map(&self.shared));
        let ports = HashMap::<_, _>::from_iter(fabric.ports().map(|p| (end_of(fabric, p), p)));
        for (output, input, vls) in &self.turns {
            if let Some(&output) = ports.get(output) {
                sl2vl.set(fabric, *input, output, map(vls));
            }
        }
        Routing::new(lfts, PathSls::PerPair { row_of, rows: self.rows, sls }, sl2vl)
    }
}
