//! The hosts and the routes between them, small enough to load as a job starts.

use serde::{Deserialize, Serialize};

use crate::{EndpointId, Fabric, Far, Graph, Guid, Levels, Lfts, NameIndex};

const NONE: u32 = u32::MAX;

/// Where a host is.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Seat {
    /// The node description.
    pub name: String,
    /// The host name.
    pub machine: String,
    /// The port GUID.
    pub guid: u64,
    /// The place among all hosts, in an order that keeps each switch and each pod together.
    pub rank: u32,
    /// The place of its switch in that order, among those with hosts.
    pub leaf: u32,
    switch: u32,
}

/// The routes to the base LID of each host. Links are numbered: the ports of switches, then the
/// hosts' own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Paths {
    seats: Vec<Seat>,
    /// By switch, with a last entry for the end.
    port_zero: Vec<u32>,
    /// By port of a switch: the switch at its other end.
    next: Vec<u32>,
    /// By host, then switch.
    #[serde(with = "serde_bytes")]
    table: Vec<u8>,
}

impl Paths {
    /// The routes of these tables.
    pub fn new(fabric: &Fabric, lfts: &Lfts) -> Self {
        let graph = Graph::new(fabric);
        let hosts = fabric.hosts_by_switch();
        let mut paths = Self::default();
        let order = Levels::recognise(&graph)
            .map_or_else(|| fabric.switches().collect(), |levels| levels.order(fabric, &graph));
        for host in fabric.hosts() {
            let machine = fabric.node(fabric.node_of(host)).short_name().to_owned();
            let guid = fabric.endpoint(host).guid.0;
            let name = fabric.endpoint_name(host);
            paths.seats.push(Seat { name, machine, guid, rank: 0, leaf: 0, switch: NONE });
            paths.table.extend_from_slice(lfts.column(host.into()));
        }
        let leaves = order.iter().filter(|switch| !hosts[switch.index()].is_empty()).zip(0..);
        let mut rank = 0;
        for (switch, leaf) in leaves {
            for host in &hosts[switch.index()] {
                let seat = &mut paths.seats[host.index()];
                seat.rank = rank;
                seat.leaf = leaf;
                seat.switch = switch.index() as u32;
                rank += 1;
            }
        }
        for switch in fabric.switches() {
            paths.port_zero.push(paths.next.len() as u32);
            let far = |port| {
                if let Far::Switch(next) = fabric.far(port) { next.index() as u32 } else { NONE }
            };
            paths.next.extend(std::iter::once(NONE).chain(fabric.ports_of(switch).map(far)));
        }
        paths.port_zero.push(paths.next.len() as u32);
        paths
    }

    /// The seats, by host.
    pub fn seats(&self) -> &[Seat] {
        &self.seats
    }

    /// One more than the highest link.
    pub fn links(&self) -> usize {
        self.next.len() + self.seats.len()
    }

    /// The links from one host to another, as far as the tables lead.
    pub fn between(&self, from: EndpointId, to: EndpointId) -> impl Iterator<Item = usize> {
        let switches = self.port_zero.len() - 1;
        let column = &self.table[to.index() * switches..][..switches];
        let leaving = move |switch: u32| {
            let link = u32::from(*column.get(switch as usize)?) + self.port_zero[switch as usize];
            (link < self.port_zero[switch as usize + 1]).then_some(link as usize)
        };
        let onward =
            std::iter::successors(leaving(self.seats[from.index()].switch), move |&link| {
                leaving(self.next[link])
            });
        std::iter::once(self.next.len() + from.index()).chain(onward.take(switches))
    }

    /// Finds ports by description, host name or port GUID, in any letter case.
    pub fn finder(&self) -> impl Fn(&str) -> Vec<EndpointId> + Send + Sync + use<> {
        let mut index = NameIndex::default();
        for (seat, host) in self.seats.iter().zip(EndpointId::range(0..self.seats.len())) {
            index.add(host, &[&seat.name, &seat.machine]);
            index.set_port_guid(host, Guid(seat.guid));
        }
        move |name| index.matches(name).to_vec()
    }
}
