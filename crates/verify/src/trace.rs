//! Follows the routes from all switches to one address at once. They form a tree, so each switch
//! needs one step.

use hopweave_model::{Address, EndpointId, Fabric, Lfts, PortId, Routing, Sl, Stop, SwitchId, Vl};

use crate::senders::Group;
use crate::waits::{Channel, Waits};

/// Arrival, or where and why a packet stops.
pub(crate) type Outcome = Result<(), (SwitchId, Stop)>;

/// Pairs that stop at one switch for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blockage {
    /// The switch, or `None` for a sender that is cabled to none.
    pub switch: Option<SwitchId>,
    /// The reason.
    pub why: Stop,
    /// How many pairs.
    pub pairs: u64,
    /// The first such destination address, and a sender.
    pub example: (Address, EndpointId),
}

#[derive(Clone, Copy)]
struct Hop {
    port: PortId,
    next: SwitchId,
    number: u8,
    /// The port by which it enters the next switch.
    input: u8,
}

/// The routes to one address. Its buffers are used again for the next.
pub(crate) struct Trace<'a> {
    fabric: &'a Fabric,
    /// By port: the number of its peer.
    inputs: &'a [u8],
    /// By switch: its hop to another switch, if it has one.
    hops: Vec<Option<Hop>>,
    outcomes: Vec<Option<Outcome>>,
    /// The switches that have a hop. Each comes after the next one on its route, except within a
    /// forwarding loop.
    order: Vec<SwitchId>,
    /// By SL and switch: the VLs on which packets have been followed out of it, as bits.
    followed: Vec<u16>,
    dirty_sls: u16,
    /// The highest VL on which any packet has been followed.
    pub top_vl: Vl,
    /// By switch: how many hosts' packets pass.
    pub through: Vec<u32>,
}

impl<'a> Trace<'a> {
    pub fn new(fabric: &'a Fabric, inputs: &'a [u8]) -> Self {
        let count = fabric.switches().len();
        Self {
            fabric,
            inputs,
            hops: vec![None; count],
            outcomes: vec![None; count],
            order: Vec::new(),
            followed: vec![0; 16 * count],
            dirty_sls: 0,
            top_vl: Vl(0),
            through: vec![0; count],
        }
    }

    /// Finds every switch's outcome for an address of `owner`.
    pub fn follow(&mut self, lfts: &Lfts, to: Address, owner: EndpointId) {
        let count = self.hops.len();
        for sl in (0..16).filter(|sl| self.dirty_sls >> sl & 1 == 1) {
            self.followed[sl * count..][..count].fill(0);
        }
        self.dirty_sls = 0;
        self.through.fill(0);
        self.order.clear();
        // First every switch's own step, since these do not wait for each other.
        for (switch, &number) in self.fabric.switches().zip(lfts.column(to)) {
            let (hop, outcome) = match lfts.step(self.fabric, switch, to, owner) {
                Ok((port, Some(next))) => {
                    (Some(Hop { port, next, number, input: self.inputs[port.index()] }), None)
                }
                Ok((_, None)) => (None, Some(Ok(()))),
                Err(stop) => (None, Some(Err((switch, stop)))),
            };
            self.hops[switch.index()] = hop;
            self.outcomes[switch.index()] = outcome;
        }
        for mut switch in self.fabric.switches() {
            let first = self.order.len();
            let outcome = loop {
                match (self.outcomes[switch.index()], self.hops[switch.index()]) {
                    (None, Some(hop)) => {
                        // What a packet finds, should it come back here before the walk ends.
                        self.outcomes[switch.index()] = Some(Err((switch, Stop::ForwardingLoop)));
                        self.order.push(switch);
                        switch = hop.next;
                    }
                    (outcome, _) => break outcome,
                }
            };
            self.order[first..].reverse();
            for switch in &self.order[first..] {
                self.outcomes[switch.index()] = outcome;
            }
        }
    }

    #[inline]
    pub fn outcome(&self, switch: SwitchId) -> Outcome {
        self.outcomes[switch.index()].expect("every switch was followed")
    }

    /// Adds the packets in `through` to each link that they cross.
    pub fn add_loads(&mut self, routes: &mut [u64]) {
        for switch in self.order.iter().rev() {
            let count = self.through[switch.index()];
            if let Some(hop) = self.hops[switch.index()].filter(|_| count > 0) {
                routes[hop.port.index()] += u64::from(count);
                self.through[hop.next.index()] += count;
            }
        }
    }

    /// Records the waits of packets that enter a switch by `input`. It stops where it joins a
    /// route that was recorded on the same SL and VL, since the rest is the same.
    #[inline]
    pub fn add_waits(
        &mut self,
        routing: &Routing,
        mut switch: SwitchId,
        mut input: u8,
        sl: Sl,
        waits: &Waits,
    ) {
        self.dirty_sls |= 1 << sl.0;
        let followed = &mut self.followed[usize::from(sl.0) * self.hops.len()..];
        let mut held = None;
        while let Some(hop) = self.hops[switch.index()] {
            let vl = routing.sl2vl.map(input, hop.port).get(sl);
            if vl == Vl::DROP {
                return;
            }
            if let Some(held) = held {
                waits.add(held, hop.number, vl);
            }
            let lanes = &mut followed[switch.index()];
            if std::mem::replace(lanes, *lanes | 1 << vl.0) >> vl.0 & 1 == 1 {
                return;
            }
            self.top_vl = self.top_vl.max(vl);
            switch = hop.next;
            input = hop.input;
            held = Some(Channel { port: hop.port, vl });
        }
    }

    /// Where a packet that the tables deliver is dropped for its SL, if anywhere.
    pub fn dropped(
        &self,
        routing: &Routing,
        group: &Group,
        to: Address,
        sl: Sl,
    ) -> Option<SwitchId> {
        let drops = |input, port| routing.sl2vl.map(input, port).get(sl) == Vl::DROP;
        let mut switch = group.switch?;
        let mut input = group.input;
        if group.input != 0 && drops(0, self.fabric.endpoint(group.members[0]).port) {
            return Some(switch);
        }
        loop {
            let port = self.fabric.port_at(switch, routing.lfts.get(switch, to))?;
            if drops(input, port) {
                return Some(switch);
            }
            let hop = self.hops[switch.index()]?;
            switch = hop.next;
            input = hop.input;
        }
    }
}
