//! The proof for switches that choose among the ports of a group. Their rule of choice need not be
//! known: any port may follow any other, the static one included, and no cycle may exist.
//!
//! Under full adaptivity, Duato's condition is enough: wherever a packet can come, the escape path
//! delivers it, and its waits have no cycle. With cut-through a packet sits in one buffer, so only
//! direct waits count.

use hopweave_model::{
    Adaptivity, Address, EndpointId, Fabric, PortId, Routing, Sl, Stop, SwitchId, Vl, step,
};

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
        (escape, to, owner): (&Trace, Address, EndpointId),
        groups: &[(Sl, usize, &Group)],
        waits: &Waits,
    ) -> Option<(SwitchId, Stop, Address)> {
        let fabric = self.fabric;
        let routing = self.routing;
        let sl = groups[0].0;
        let mut fault = None;
        let counts = |offset| offset == 0 || routing.adaptivity != Some(Adaptivity::Full);
        let input =
            |port: PortId| fabric.port(port).peer.map_or(0, |peer| fabric.port(peer).number);
        self.search += 1;
        // A switch, the port that leads into it, and the channel that is held if its wait counts.
        let start = |group: &Group| Some((group.switch?, group.input, None::<Channel>));
        let mut stack = Vec::from_iter(groups.iter().filter_map(|(.., group)| start(group)));
        while let Some((switch, number, held)) = stack.pop() {
            fault = fault.or(escape.outcome(switch).err().map(|(switch, why)| (switch, why, to)));
            let base = routing.lfts.get(switch, to);
            let group = routing.groups.as_ref().and_then(|groups| groups.at(switch, to));
            let others = group.iter().flat_map(|group| &group.ports).filter(|&&port| port != base);
            for (offset, &output) in [&base].into_iter().chain(others).enumerate() {
                let step = step(fabric, switch, output, owner);
                let step =
                    step.and_then(|(port, next)| match routing.sl2vl.map(number, port).get(sl) {
                        Vl::DROP => Err(Stop::DroppedSl),
                        vl => Ok((Channel { port, vl }, next)),
                    });
                let (channel, next) = match step {
                    Ok((channel, Some(next))) => (channel, next),
                    other => {
                        // An option that is an entry of a further LID is named by that LID.
                        let mut lids = routing.lfts.addresses().of(owner);
                        let lid = lids.find(|&lid| routing.lfts.get(switch, lid) == output);
                        let lid = lid.filter(|_| routing.adaptivity.is_some()).unwrap_or(to);
                        fault = fault.or(other.err().map(|why| (switch, why, lid)));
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

    /// `escape` has followed the address, and `groups` are those of hosts whose packets to it
    /// arrive by the static ports. Returns the blockages, each with the number of its group.
    pub fn follow<'g>(
        &mut self,
        aim: (&Trace, Address, EndpointId),
        groups: impl Iterator<Item = (Sl, usize, &'g Group)>,
        waits: &Waits,
    ) -> Vec<(usize, Blockage)> {
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|&(sl, ..)| sl);
        let mut blockages = Vec::new();
        for alike in groups.chunk_by(|a, b| a.0 == b.0) {
            // Only a fault needs a search for each group, to tell whom it concerns.
            if self.search(aim, alike, waits).is_none() {
                continue;
            }
            for one @ &(_, index, group) in alike {
                let mut senders = group.members.iter().filter(|&&member| member != aim.2);
                if let Some((switch, why, lid)) = self.search(aim, &[*one], waits)
                    && let Some(&from) = senders.next()
                {
                    let pairs = 1 + senders.count() as u64;
                    let blockage =
                        Blockage { switch: Some(switch), why, pairs, example: (lid, from) };
                    blockages.push((index, blockage));
                }
            }
        }
        blockages
    }
}
