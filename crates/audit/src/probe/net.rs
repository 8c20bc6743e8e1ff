//! What a probe keeps of a fabric: the hosts under test, the cables, and the routes between them.

use std::fmt;

use hopweave_model::{EndpointId, Fabric, Lfts, PortId, Subnet};
use serde::{Deserialize, Serialize};

use crate::work_order::panel;

/// A place among [`Net::hosts`].
pub(super) type HostId = usize;

/// One direction of a cable: twice the cable's place, plus the end that sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Link(u32);

impl Link {
    pub fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn cable(self) -> usize {
        self.index() / 2
    }

    pub fn back(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// A sender and a receiver. They are the same in a run that stays inside one adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Pair(pub HostId, pub HostId);

/// An adapter's port that can run the benchmark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Host {
    /// The node description, which no other host has.
    pub name: String,
    /// Its server, as Slurm calls it.
    pub node: String,
    pub lid: Option<u16>,
    /// The link on which it sends.
    pub link: Link,
    /// Its partitions, and whether it is a full member of each. `None` if there are none.
    pub partitions: Option<Vec<(usize, bool)>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct End {
    pub node: String,
    pub guid: String,
    pub port: u8,
    pub panel: Option<String>,
    pub switch: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cable {
    pub ends: [End; 2],
    pub gbps: f64,
}

/// A cable, as a probe's results name it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CableReport {
    /// The node description of one end.
    pub from: String,
    /// Its port number.
    pub from_port: u8,
    /// What the front panel calls that port.
    pub from_panel: Option<String>,
    /// Its GUID.
    pub from_guid: String,
    /// The node description of the other end.
    pub to: String,
    /// Its port number.
    pub to_port: u8,
    /// What the front panel calls that port.
    pub to_panel: Option<String>,
    /// Its GUID.
    pub to_guid: String,
}

impl fmt::Display for CableReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let panel = |label: &Option<String>| {
            label.as_ref().map(|label| format!(" (panel {label})")).unwrap_or_default()
        };
        write!(f, "{} port {}{}", self.from, self.from_port, panel(&self.from_panel))?;
        write!(f, " <-> {} port {}{}", self.to, self.to_port, panel(&self.to_panel))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Net {
    pub switches: usize,
    pub hosts: Vec<Host>,
    pub cables: Vec<Cable>,
    /// By receiving host, then switch: the port.
    #[serde(skip)]
    pub table: Vec<u8>,
    /// By switch, then port.
    #[serde(skip)]
    exits: Vec<Vec<Option<Link>>>,
    /// By link: the switch that it leaves. It is apart from the names, so that it stays in cache.
    #[serde(skip)]
    starts: Vec<Option<u32>>,
}

impl Net {
    /// `hosts` has the name of each one's server. Only a fabric without switches has no tables.
    pub fn new(subnet: &Subnet, lfts: Option<&Lfts>, hosts: &[(EndpointId, String)]) -> Self {
        let Subnet { fabric, lids, classes } = subnet;
        let mut link_at = vec![Link::new(0); fabric.ports().len()];
        let mut cables = Vec::new();
        for (a, b) in fabric.cables() {
            link_at[a.index()] = Link::new(2 * cables.len());
            link_at[b.index()] = Link::new(2 * cables.len() + 1);
            cables.push(Cable {
                ends: [end(fabric, a), end(fabric, b)],
                gbps: fabric.rate(a).gbps(),
            });
        }
        let host = |(host, node): &(EndpointId, String)| Host {
            name: fabric.endpoint_name(*host),
            node: node.clone(),
            lid: lids.get(*host).map(|lid| lid.base.get()),
            link: link_at[fabric.endpoint(*host).port.index()],
            partitions: classes.partitions.as_ref().map(|partitions| {
                let members = partitions.iter().map(|partition| partition.members[host.index()]);
                members.enumerate().filter_map(|(at, is_full)| Some((at, is_full?))).collect()
            }),
        };
        let mut table = Vec::new();
        if let Some(lfts) = lfts {
            hosts.iter().for_each(|(host, _)| table.extend_from_slice(lfts.column((*host).into())));
        }
        let hosts = hosts.iter().map(host).collect();
        let net = Self {
            switches: fabric.switches().len(),
            hosts,
            cables,
            table,
            exits: Vec::new(),
            starts: Vec::new(),
        };
        net.indexed().expect("a fabric's ids are in range")
    }

    /// Makes a net ready for use. Returns `None` if its parts do not fit together.
    pub fn indexed(mut self) -> Option<Self> {
        let links = 2 * self.cables.len();
        let is_sound = !self.hosts.is_empty()
            && self.hosts.len().checked_mul(self.switches) == Some(self.table.len())
            && self.hosts.iter().all(|host| host.link.index() < links)
            && self.cables.iter().all(|cable| cable.gbps > 0.0);
        is_sound.then_some(())?;
        let mut exits = vec![Vec::new(); self.switches];
        for link in self.links() {
            let End { switch: Some(switch), port, .. } = *self.near(link) else { continue };
            let ports = exits.get_mut(switch)?;
            ports.resize(ports.len().max(usize::from(port) + 1), None);
            ports[usize::from(port)] = Some(link);
        }
        self.exits = exits;
        self.starts = self.links().map(|link| Some(self.near(link).switch? as u32)).collect();
        Some(self)
    }

    pub fn links(&self) -> impl ExactSizeIterator<Item = Link> + use<> {
        (0..2 * self.cables.len()).map(Link::new)
    }

    /// The end that sends.
    pub fn near(&self, link: Link) -> &End {
        &self.cables[link.cable()].ends[link.index() % 2]
    }

    /// The switch that a link leaves.
    pub fn start(&self, link: Link) -> Option<usize> {
        self.starts[link.index()].map(|switch| switch as usize)
    }

    /// Whether a link has a host at either end.
    pub fn is_hosts(&self, link: Link) -> bool {
        self.start(link).is_none() || self.onward(link).is_none()
    }

    /// The switch that a link leads to.
    pub fn onward(&self, link: Link) -> Option<usize> {
        self.start(link.back())
    }

    /// The links that lead into a switch.
    pub fn entries(&self, switch: usize) -> impl Iterator<Item = Link> {
        self.exits[switch].iter().flatten().map(|link| link.back())
    }

    /// The link by which a switch forwards to a host.
    pub fn exit(&self, switch: usize, to: HostId) -> Option<Link> {
        *self.exits[switch].get(usize::from(self.table[to * self.switches + switch]))?
    }

    /// The links from this one on to a host, if the tables deliver there.
    pub fn route_from(&self, mut link: Link, to: HostId) -> Option<Vec<Link>> {
        let last = self.hosts[to].link.back();
        let mut route = Vec::with_capacity(8);
        route.push(link);
        while link != last {
            link = self.exit(self.onward(link)?, to).filter(|_| route.len() <= self.switches)?;
            route.push(link);
        }
        Some(route)
    }

    /// The links that a pair's data crosses, with those of the way back if it goes both ways.
    pub fn route(&self, Pair(from, to): Pair, both_ways: bool) -> Option<Vec<Link>> {
        if from == to {
            return Some(Vec::new());
        }
        let mut route = self.route_from(self.hosts[from].link, to)?;
        // The acknowledgements need the way back in any case.
        let back = self.route_from(self.hosts[to].link, from)?;
        if both_ways {
            route.extend(back);
        }
        Some(route)
    }

    /// The data rate of the slowest link of a pair's route.
    pub fn expected_gbps(&self, pair: Pair, route: &[Link]) -> f64 {
        let rate = |link: &Link| self.cables[link.cable()].gbps;
        route.iter().map(rate).fold(rate(&self.hosts[pair.0].link), f64::min)
    }

    /// Whether two hosts share a partition in which they can talk.
    pub fn talk(&self, Pair(from, to): Pair) -> bool {
        let (Some(own), Some(other)) = (&self.hosts[from].partitions, &self.hosts[to].partitions)
        else {
            return true;
        };
        own.iter().any(|&(key, is_full)| other.iter().any(|far| far.0 == key && (is_full || far.1)))
    }

    /// The switch of a host.
    pub fn leaf(&self, host: HostId) -> Option<usize> {
        self.onward(self.hosts[host].link)
    }

    pub fn report(&self, cable: usize) -> CableReport {
        let [from, to] = self.cables[cable].ends.clone();
        CableReport {
            from: from.node,
            from_port: from.port,
            from_panel: from.panel,
            from_guid: from.guid,
            to: to.node,
            to_port: to.port,
            to_panel: to.panel,
            to_guid: to.guid,
        }
    }
}

fn end(fabric: &Fabric, port: PortId) -> End {
    End {
        node: fabric.owner(port).name.clone(),
        guid: fabric.port_guid(port).to_string(),
        port: fabric.port(port).number,
        panel: panel(fabric, port),
        switch: fabric.as_switch(fabric.port(port).node).map(|switch| switch.index()),
    }
}
