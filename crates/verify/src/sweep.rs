//! The usual case of the proof: all routes to an address arrive, and share one lane. A single
//! sweep over the switches then serves all senders.

use hopweave_model::{EndpointId, Fabric, Far, PortId, Vl};

use crate::waits::{Channel, Waits};

/// In place of a switch: the port leads to none.
const NOWHERE: u32 = u32::MAX;

/// The next ports, below 64, whose waits are recorded already for one port. It spares most visits
/// to the shared graphs, which are too large for the cache.
type Recorded = u64;

/// One thread's sweeps.
pub(crate) struct Sweep<'a> {
    fabric: &'a Fabric,
    vl: Vl,
    /// By port of a switch: the switch that it leads to, the routes on it with its waits between
    /// hosts, and its other waits.
    far: Vec<u32>,
    of_hosts: Vec<(u64, Recorded)>,
    of_others: Vec<Recorded>,
    /// By switch: its port 0 and its highest port.
    ports: Vec<(u32, u8)>,
    /// By switch, for the address in hand: its port, the next switch, and the routes that pass.
    port: Vec<u32>,
    next: Vec<u32>,
    through: Vec<u32>,
    /// By switch: its hops to some earlier address. While every hop lowers them, they show that
    /// there is no loop, and `order` still holds.
    hops: Vec<u32>,
    /// The switches, the furthest first.
    order: Vec<u32>,
}

impl<'a> Sweep<'a> {
    pub fn new(fabric: &'a Fabric, vl: Vl) -> Self {
        let zero = |switch| fabric.endpoint(fabric.endpoint_of(switch)).port.index() as u32;
        let ports = Vec::from_iter(fabric.switches().map(|s| (zero(s), fabric.node(s).ports)));
        let far = |port| {
            if let Far::Switch(next) = fabric.far(port) { next.index() as u32 } else { NOWHERE }
        };
        let of_switches = ports.iter().map(|&(_, highest)| usize::from(highest) + 1).sum();
        let count = ports.len();
        Self {
            fabric,
            vl,
            far: fabric.ports().take(of_switches).map(far).collect(),
            of_hosts: vec![(0, 0); of_switches],
            of_others: vec![0; of_switches],
            ports,
            port: vec![0; count],
            next: vec![0; count],
            through: vec![0; count],
            hops: vec![0; count],
            order: (0..count as u32).collect(),
        }
    }

    /// Whether the route from every switch reaches `owner`.
    pub fn follow(&mut self, column: &[u8], owner: EndpointId) -> bool {
        let mut is_ordered = true;
        for (switch, (&number, &(zero, highest))) in column.iter().zip(&self.ports).enumerate() {
            if number > highest {
                return false;
            }
            let port = zero + u32::from(number);
            let next = self.far[port as usize];
            match self.hops.get(next as usize) {
                Some(&onward) => is_ordered &= onward < self.hops[switch],
                None if self.fabric.far(PortId::new(port as usize)) == Far::Endpoint(owner) => {}
                None => return false,
            }
            self.port[switch] = port;
            self.next[switch] = next;
        }
        is_ordered || self.reorder()
    }

    /// Counts each switch's hops anew. Returns `false` if there is a forwarding loop.
    fn reorder(&mut self) -> bool {
        const UNKNOWN: u32 = 0;
        let count = self.hops.len();
        let mut hops = vec![UNKNOWN; count];
        let mut walked = Vec::new();
        for mut at in 0..count {
            while hops.get(at) == Some(&UNKNOWN) {
                if walked.len() == count {
                    return false;
                }
                walked.push(at);
                at = self.next[at] as usize;
            }
            let beyond = hops.get(at).copied().unwrap_or(0);
            walked.drain(..).rev().zip(beyond + 1..).for_each(|(at, count)| hops[at] = count);
        }
        self.order.sort_by_key(|&switch| std::cmp::Reverse(hops[switch as usize]));
        self.hops = hops;
        true
    }

    /// Records the waits of the routes just followed: in the first graph where `hosts`, by switch,
    /// take them, and otherwise in the second. With `counts`, also adds those hosts' routes.
    pub fn record(
        &mut self,
        column: &[u8],
        hosts: Option<&[u32]>,
        counts: bool,
        waits: &[Waits; 2],
    ) {
        match hosts {
            Some(hosts) => self.through.copy_from_slice(hosts),
            None => self.through.fill(0),
        }
        for switch in self.order.iter().map(|&switch| switch as usize) {
            let next = self.next[switch] as usize;
            let Some(&onward) = self.next.get(next) else { continue };
            let routes = self.through[switch];
            let port = self.port[switch] as usize;
            let (recorded, waits) = if routes == 0 {
                (&mut self.of_others[port], &waits[1])
            } else {
                self.through[next] += routes;
                let (sum, recorded) = &mut self.of_hosts[port];
                *sum += u64::from(routes) * u64::from(counts);
                (recorded, &waits[0])
            };
            let bit = 1_u64.checked_shl(column[next].into()).unwrap_or(0);
            if *recorded & bit == 0 && onward != NOWHERE {
                *recorded |= bit;
                let held = Channel { port: PortId::new(port), vl: self.vl };
                waits.add(held, column[next], self.vl);
            }
        }
    }

    /// Adds the routes that were counted to those of each port.
    pub fn add_routes(&self, routes: &mut [u64]) {
        routes.iter_mut().zip(&self.of_hosts).for_each(|(sum, (routes, _))| *sum += routes);
    }
}
