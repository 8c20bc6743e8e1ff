//! The proof for switches that choose among the entries of a host's LIDs.
//!
//! Under partial adaptivity, any entry may follow any other, and no cycle may exist. Under full
//! adaptivity, Duato's condition is enough: wherever a packet can come, the escape path delivers
//! it, and its waits have no cycle. With cut-through a packet sits in one buffer, so only direct
//! waits count.

use hopweave_model::{Adaptivity, EndpointId, Fabric, PortId, Routing, Sl, Stop, SwitchId, Vl};

use crate::senders::Group;
use crate::trace::{Blockage, Trace};
use crate::waits::{Channel, Waits};

/// Follows every option towards one host. Its buffers are used again for the next.
pub(crate) struct Spread<'a> {
    fabric: &'a Fabric,
    routing: &'a Routing,
    /// By port: the last search that left by it, with the VLs on which it did, as bits.
    seen: Vec<(u64, u16)>,
    search: u64,
    pub top_vl: Vl,
}

impl<'a> Spread<'a> {
    pub fn new(fabric: &'a Fabric, routing: &'a Routing) -> Self {
        Self { fabric, routing, seen: vec![(0, 0); fabric.ports().len()], search: 0, top_vl: Vl(0) }
    }

    /// Records the waits of packets from these groups, which share an SL. Returns a place where one
    /// stops.
    fn search(
        &mut self,
        (escape, to): (&Trace, EndpointId),
        groups: &[(Sl, &Group)],
        waits: &Waits,
    ) -> Option<(SwitchId, Stop, usize)> {
        let fabric = self.fabric;
        let routing = self.routing;
        let sl = groups[0].0;
        let mut fault = None;
        let counts = |offset| offset == 0 || routing.adaptivity == Some(Adaptivity::Partial);
        let input =
            |port: PortId| fabric.port(port).peer.map_or(0, |peer| fabric.port(peer).number);
        self.search += 1;
        // A switch, the port that leads into it, and the channel that is held if its wait counts.
        let start = |group: &Group| Some((group.switch?, group.input, None::<Channel>));
        let mut stack = Vec::from_iter(groups.iter().filter_map(|(_, group)| start(group)));
        while let Some((switch, number, held)) = stack.pop() {
            fault = fault.or(escape.outcome(switch).err().map(|(switch, why)| (switch, why, 0)));
            for (offset, address) in routing.lfts.addresses().of(to).enumerate() {
                let step = routing.lfts.step(fabric, switch, address, to);
                let step =
                    step.and_then(|(port, next)| match routing.sl2vl.map(number, port).get(sl) {
                        Vl::DROP => Err(Stop::DroppedSl),
                        vl => Ok((Channel { port, vl }, next)),
                    });
                let (channel, next) = match step {
                    Ok((channel, Some(next))) => (channel, next),
                    other => {
                        fault = fault.or(other.err().map(|why| (switch, why, offset)));
                        continue;
                    }
                };
                if let Some(held) = held.filter(|_| counts(offset)) {
                    waits.add(held, fabric.port(channel.port).number, channel.vl);
                }
                // The base entry comes first, so a channel that is an escape is first seen as one.
                let seen = &mut self.seen[channel.port.index()];
                let vls = if seen.0 == self.search { seen.1 } else { 0 };
                *seen = (self.search, vls | 1 << channel.vl.0);
                if vls != seen.1 {
                    self.top_vl = self.top_vl.max(channel.vl);
                    stack.push((next, input(channel.port), counts(offset).then_some(channel)));
                }
            }
        }
        fault
    }

    /// `escape` has followed the host's base LID, and `groups` are those of hosts whose packets to
    /// it arrive.
    pub fn follow<'g>(
        &mut self,
        escape: &Trace,
        to: EndpointId,
        groups: impl Iterator<Item = &'g Group>,
        waits: &Waits,
    ) -> Vec<Blockage> {
        let sl = |group: &Group| self.routing.sls.get(group.members[0], to.into());
        let mut groups = Vec::from_iter(groups.map(|group| (sl(group), group)));
        groups.sort_by_key(|(sl, _)| *sl);
        let mut blockages = Vec::new();
        for alike in groups.chunk_by(|a, b| a.0 == b.0) {
            // Only a fault needs a search for each group, to tell whom it concerns.
            if self.search((escape, to), alike, waits).is_none() {
                continue;
            }
            for one in alike.chunks(1) {
                let mut senders = one[0].1.members.iter().filter(|&&member| member != to);
                if let Some((switch, why, offset)) = self.search((escape, to), one, waits)
                    && let Some(&from) = senders.next()
                {
                    let example = (self.routing.lfts.addresses().nth(to, offset), from);
                    let pairs = 1 + senders.count() as u64;
                    blockages.push(Blockage { switch: Some(switch), why, pairs, example });
                }
            }
        }
        blockages
    }
}
