//! The switches and the links between them, packed for searches.

use crate::chassis::slots;
use crate::{Fabric, Far, LinkId, PortId, Slot, SwitchId};

/// The distance to a switch that cannot be reached.
pub const UNREACHED: u16 = u16::MAX;

/// One direction of a cable between two different switches.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The switch it leaves.
    pub from: SwitchId,
    /// The switch it reaches.
    pub to: SwitchId,
    /// The other direction.
    pub back: LinkId,
    /// The port it leaves by.
    pub port: PortId,
    /// That port's number.
    pub number: u8,
}

/// The switch graph. A switch's links are consecutive, in port order. A cable from a switch to
/// itself is left out, as no route has use for it.
#[derive(Clone, Debug)]
pub struct Graph {
    first: Vec<u32>,
    links: Vec<Link>,
    by_port: Vec<Option<LinkId>>,
    /// Each switch's port 0 in `by_port`, and a last entry for the end.
    port_zero: Vec<u32>,
    hosts: Vec<u32>,
    slots: Vec<Option<Slot>>,
}

impl Graph {
    /// The graph of this fabric.
    pub fn new(fabric: &Fabric) -> Self {
        let mut first = vec![0];
        let mut links = Vec::new();
        let mut by_port = vec![None; fabric.ports().len()];
        let mut port_zero = vec![0];
        for from in fabric.switches() {
            port_zero.push(port_zero[from.index()] + u32::from(fabric.node(from).ports) + 1);
            for port in fabric.ports_of(from) {
                if let Far::Switch(to) = fabric.far(port)
                    && to != from
                {
                    by_port[port.index()] = Some(LinkId::new(links.len()));
                    let number = fabric.port(port).number;
                    links.push(Link { from, to, back: LinkId::default(), port, number });
                }
            }
            first.push(links.len() as u32);
        }
        for link in &mut links {
            let back = fabric.port(link.port).peer.and_then(|peer| by_port[peer.index()]);
            link.back = back.expect("a cable has two ends");
        }
        let hosts = fabric.hosts_by_switch().iter().map(|hosts| hosts.len() as u32).collect();
        Self { first, links, by_port, port_zero, hosts, slots: slots(fabric) }
    }

    /// All switches.
    pub fn switches(&self) -> impl ExactSizeIterator<Item = SwitchId> + Clone + use<> {
        SwitchId::range(0..self.hosts.len())
    }

    /// All links.
    pub fn links(&self) -> impl ExactSizeIterator<Item = LinkId> + Clone + use<> {
        LinkId::range(0..self.links.len())
    }

    /// The links that leave a switch.
    #[inline]
    pub fn out(&self, switch: SwitchId) -> impl ExactSizeIterator<Item = LinkId> + Clone + use<> {
        LinkId::range(self.first[switch.index()] as usize..self.first[switch.index() + 1] as usize)
    }

    /// The first link that leaves a switch, from which the others are numbered.
    #[inline]
    pub fn first_out(&self, switch: SwitchId) -> LinkId {
        LinkId::new(self.first[switch.index()] as usize)
    }

    /// The switch at the end of each link that leaves this one.
    #[inline]
    pub fn neighbours(&self, switch: SwitchId) -> impl Iterator<Item = SwitchId> + Clone {
        self.out(switch).map(|link| self.link(link).to)
    }

    /// Looks a link up.
    #[inline]
    pub fn link(&self, link: LinkId) -> &Link {
        &self.links[link.index()]
    }

    /// The link that a table entry names.
    #[inline]
    pub fn link_from(&self, switch: SwitchId, number: u8) -> Option<LinkId> {
        let port = self.port_zero[switch.index()] + u32::from(number);
        if port < self.port_zero[switch.index() + 1] { self.by_port[port as usize] } else { None }
    }

    /// How many hosts a switch has.
    #[inline]
    pub fn hosts(&self, switch: SwitchId) -> u32 {
        self.hosts[switch.index()]
    }

    /// A switch's place in a director, if it is known to be part of one.
    pub fn slot(&self, switch: SwitchId) -> Option<Slot> {
        self.slots[switch.index()]
    }

    /// Each switch's hops from the nearest root, and the switches reached, nearest first.
    pub fn search(&self, roots: impl IntoIterator<Item = SwitchId>) -> (Vec<u16>, Vec<SwitchId>) {
        let mut hops = vec![UNREACHED; self.hosts.len()];
        let mut order: Vec<_> = roots.into_iter().collect();
        for root in &order {
            hops[root.index()] = 0;
        }
        let mut next = 0;
        while let Some(&switch) = order.get(next) {
            next += 1;
            for neighbour in self.neighbours(switch) {
                if hops[neighbour.index()] == UNREACHED {
                    hops[neighbour.index()] = (hops[switch.index()] + 1).min(UNREACHED - 1);
                    order.push(neighbour);
                }
            }
        }
        (hops, order)
    }

    /// The connected sets among the switches that `keep` accepts, in order of their first switch.
    pub fn components(&self, keep: impl Fn(SwitchId) -> bool) -> Vec<Vec<SwitchId>> {
        let mut unseen: Vec<bool> = self.switches().map(keep).collect();
        let mut components = Vec::new();
        for start in self.switches() {
            if std::mem::take(&mut unseen[start.index()]) {
                let mut members = vec![start];
                let mut next = 0;
                while let Some(&switch) = members.get(next) {
                    next += 1;
                    let neighbours = self.neighbours(switch);
                    members.extend(neighbours.filter(|n| std::mem::take(&mut unseen[n.index()])));
                }
                members.sort_unstable();
                components.push(members);
            }
        }
        components
    }
}
