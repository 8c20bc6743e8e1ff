//! A switch that chooses among the ports of a group. A waiting packet is never committed:
//! it asks all of its ports, and each port serves the oldest request that it can.
//!
//! Under full adaptivity, only a packet that takes the base entry may fill the last part of the
//! next buffer. So a full buffer holds such a packet, whose own escape comes later in the order
//! that the proof found, and the chain of waits ends. A FIFO buffer needs a second read point to
//! reach that packet.

use std::collections::VecDeque;

use hopweave_model::{Pick, Time, Vl};

use crate::event::{Event, Kind, NEVER, Scheduler, Tag};
use crate::queues::{NONE, Packet};
use crate::requests::{Arbiters, Claim, Request, Way};
use crate::settings::{BLOCK, blocks};
use crate::shard::Shard;

/// After this many switches a packet keeps to the escape path, so that it cannot wander for ever.
const WANDERING: u8 = 128;

const IS_ON: &str = "only a run with options comes here";

impl<'a, S: Scheduler> Shard<'a, S> {
    #[inline(always)]
    fn adaptive(&self) -> &Arbiters<'a> {
        self.adaptive.as_ref().expect(IS_ON)
    }

    #[inline(always)]
    fn adaptive_mut(&mut self) -> &mut Arbiters<'a> {
        self.adaptive.as_mut().expect(IS_ON)
    }

    /// Lists the ways of a packet that has been steered to its base entry.
    #[inline]
    pub fn find_ways(&self, cell: u32, slot: u32, ways: &mut Vec<Way>) {
        let packet = &self.pool[slot];
        let arbiters = self.adaptive();
        let own = &self.cells[cell as usize];
        let size = blocks(packet.bytes.into());
        let base = own.zero as usize + usize::from(packet.output);
        ways.clear();
        let mut escape = Some(Claim::Whole);
        let row = arbiters.options.row(own.switch, packet.host);
        if arbiters.options.pick(&row, packet) == Some(Pick::Free)
            && (packet.hops < WANDERING || arbiters.reserve == 0)
        {
            let is_detour = row.is_detour();
            // Where the static port is not of the group, the packet was steered to the first other.
            let others = row.others.strip_prefix(&[packet.output]).unwrap_or(row.others);
            let claim = if arbiters.reserve == 0 { Claim::Whole } else { Claim::Adaptive };
            let way = |&number: &u8| {
                let (port, vl) = self.way(own, packet, number, None)?;
                Some(Way { port, vl, need: size + arbiters.reserve, claim })
            };
            ways.extend(others.iter().filter_map(way));
            if packet.hops == 0 && arbiters.spares_escape {
                // No packet waits for a host's link, so one that holds nothing else needs no
                // escape.
                escape = (!is_detour || ways.is_empty()).then_some(Claim::Adaptive);
            } else if is_detour && !ways.is_empty() {
                let late = arbiters.patience.map(|_| Claim::Late);
                escape = late.or(escape.filter(|_| arbiters.takes_detours));
            }
        }
        if let Some(claim) = escape {
            let need = size + if claim == Claim::Adaptive { arbiters.reserve } else { 0 };
            ways.push(Way { port: base, vl: packet.next_vl, need, claim });
        }
    }

    /// The packets of a cell that ask for a port.
    pub fn asking(&self, cell: u32) -> Vec<u32> {
        let own = &self.cells[cell as usize];
        let lanes = &self.adaptive().requests[own.zero as usize * self.vls..]
            [..(usize::from(own.highest) + 1) * self.vls];
        let requests = lanes.iter().flatten().flatten();
        let live = requests.filter(|request| self.pool[request.slot].last == request.ticket);
        Vec::from_iter(std::collections::BTreeSet::from_iter(live.map(|request| request.slot)))
    }

    #[inline]
    pub fn arrive_with_options(&mut self, cell: u32, input: usize, now: Time, slot: u32) {
        if self.steer(cell, input, slot).is_none() {
            return self.drop_at_switch(cell, input, now, slot);
        }
        let Packet { bytes, vl, .. } = self.pool[slot];
        let mut ways = std::mem::take(&mut self.ways);
        self.find_ways(cell, slot, &mut ways);
        let coming_in = self.time_for(input, bytes);
        // Its last byte cannot leave before it has come, even by the fastest way.
        let lag_of = |way: &Way| coming_in.0.saturating_sub(self.time_for(way.port, bytes).0);
        let lag = ways.iter().map(lag_of).max().unwrap_or(0);
        self.ways = ways;
        if lag == 0 {
            return self.enter(cell, input, now, slot);
        }
        let tag = Tag::new(Kind::Caught, input, vl);
        self.scheduler.push(Event { time: now + Time(lag), tag, cell, value: slot });
    }

    /// Goes on with a packet that was caught.
    pub fn admit_with_options(&mut self, cell: u32, input: usize, now: Time, slot: u32) {
        self.load_ways(cell, slot);
        self.enter(cell, input, now, slot);
    }

    #[inline]
    fn load_ways(&mut self, cell: u32, slot: u32) {
        let mut ways = std::mem::take(&mut self.ways);
        self.find_ways(cell, slot, &mut ways);
        self.ways = ways;
    }

    /// The output lane of a packet's base entry, where its backlog is counted.
    fn base_lane(&self, cell: u32, slot: u32) -> usize {
        let Packet { output, next_vl, .. } = self.pool[slot];
        (self.cells[cell as usize].zero as usize + usize::from(output)) * self.vls
            + usize::from(next_vl.0)
    }

    /// Takes in a packet whose ways are loaded.
    #[inline]
    fn enter(&mut self, cell: u32, input: usize, now: Time, slot: u32) {
        let lane = self.base_lane(cell, slot);
        if let Some(marker) = &mut self.marker {
            marker.enter(lane, &self.pool[slot]);
        }
        self.pool[slot].last = NONE;
        let vl = self.pool[slot].vl;
        let vls = self.vls;
        match self.adaptive_mut().lines.get_mut(input * vls + usize::from(vl.0)) {
            None => self.ask(cell, input, now, slot),
            Some(line) => {
                line.push_back(slot);
                self.read_line(cell, input, vl, now);
            }
        }
    }

    /// Has the packets at the two read points of a FIFO buffer ask.
    fn read_line(&mut self, cell: u32, input: usize, vl: Vl, now: Time) {
        for is_head in [true, false] {
            let line = &self.adaptive().lines[input * self.vls + usize::from(vl.0)];
            let pool = &self.pool;
            let mut room = i64::from(self.setup.settings.buffer / BLOCK - self.adaptive().reserve);
            let is_fixed = |&slot: &u32| pool[slot].to == pool[slot].host.into();
            let mut is_beyond = |&slot: &u32| {
                room -= i64::from(blocks(pool[slot].bytes.into()));
                room < 0
            };
            let slot = match is_head {
                true => line.front().copied(),
                false if line.iter().skip(1).any(|&slot| pool[slot].last != NONE) => None,
                // One that must stay in order leaves its turn to the oldest such.
                false => line.iter().copied().find(&mut is_beyond).and_then(|slot| {
                    if is_fixed(&slot) { line.iter().copied().find(is_fixed) } else { Some(slot) }
                }),
            };
            if let Some(slot) = slot.filter(|&slot| pool[slot].last == NONE) {
                self.load_ways(cell, slot);
                self.ask(cell, input, now, slot);
            }
        }
    }

    /// From when a packet may leave. A detour is an instant later than any other way, which is thus
    /// preferred.
    #[inline]
    fn ready_at(&self, input: usize, slot: u32, claim: Claim, due: Time) -> Time {
        due.max(self.readable(input, self.pool[slot].vl)) + Time((claim == Claim::Late).into())
    }

    /// Sends a packet by the idle port with the most credits, or else has it ask all. Its ways are
    /// loaded.
    #[inline]
    fn ask(&mut self, cell: u32, input: usize, now: Time, slot: u32) {
        let ways = std::mem::take(&mut self.ways);
        let vls = self.vls;
        let lane = |way: &Way| way.port * vls + usize::from(way.vl.0);
        let is_idle = |way: &Way| {
            let port = &self.ports[way.port];
            (way.claim != Claim::Late)
                & (port.busy_until <= now)
                & (port.wake_at > now)
                & (self.lanes[lane(way)].credits >= way.need)
                && (port.waiting == 0
                    || self.adaptive().requests[lane(way)][Claim::Whole as usize].is_empty())
        };
        let is_free = self.arbiters.is_empty() && self.readable(input, self.pool[slot].vl) <= now;
        // The credits, then the place, as one number: which way is idle cannot be predicted.
        let mut best = 0;
        for (way, at) in ways.iter().zip(0..) {
            let rank = u64::from(self.lanes[lane(way)].credits) << 32 | at;
            best = best.max(rank * u64::from(is_idle(way)));
        }
        if is_free && best != 0 {
            let way = ways[best as u32 as usize];
            self.ways = ways;
            self.ports[way.port].last = way.vl.0;
            return self.depart(cell, input, (way.port, way.vl), now, slot);
        }
        let ticket = self.adaptive().next_ticket;
        let patience = self.adaptive().patience.unwrap_or_default();
        self.pool[slot].last = ticket;
        self.adaptive_mut().next_ticket = (ticket + 1) % NONE;
        for way in &ways {
            let due = if way.claim == Claim::Late { now + patience } else { now };
            let queue =
                &mut self.adaptive.as_mut().expect(IS_ON).requests[lane(way)][way.claim as usize];
            if queue.len() == queue.capacity() {
                queue.retain(|request| self.pool[request.slot].last == request.ticket);
                queue.reserve(queue.len());
            }
            queue.push_back(Request { slot, ticket, due });
            self.note_waiting(way.port, 1 << way.vl.0, now);
            if self.lanes[lane(way)].credits >= way.need {
                let ready_at = self.ready_at(input, slot, way.claim, due);
                self.wake(cell, way.port, self.ports[way.port].busy_until.max(ready_at));
            }
        }
        self.ways = ways;
    }

    #[inline]
    fn depart(
        &mut self,
        cell: u32,
        input: usize,
        (port, next_vl): (usize, Vl),
        now: Time,
        slot: u32,
    ) {
        let lanes = [self.base_lane(cell, slot), port * self.vls + usize::from(next_vl.0)];
        let vl = self.pool[slot].vl;
        let vls = self.vls;
        if let Some(marker) = &mut self.marker {
            marker.divert(lanes, &self.pool[slot]);
        }
        self.pool[slot].output = (port - self.cells[cell as usize].zero as usize) as u8;
        self.pool[slot].next_vl = next_vl;
        self.forward::<false>(cell, [input, port], now, slot);
        if let Some(lines) = self.adaptive_mut().lines.get_mut(input * vls..(input + 1) * vls) {
            lines[usize::from(vl.0)].retain(|&other| other != slot);
            let others_wait =
                lines.iter().zip(0..).any(|(line, other)| other != vl.0 && !line.is_empty());
            self.ports[input].reading_until = self.ports[port].busy_until;
            self.ports[input].gives_way = if others_wait { vl } else { Vl::DROP };
            self.read_line(cell, input, vl, now);
        }
    }

    /// The oldest request that a lane can serve now, and when it could serve another.
    #[inline]
    fn oldest(&self, zero: usize, lane: usize, now: Time) -> (Option<Request>, Time) {
        let arbiters = self.adaptive();
        let mut best = None::<Request>;
        let mut soonest = NEVER;
        let claims = [Claim::Whole, Claim::Adaptive, Claim::Late];
        let is_live = |request: &&Request| self.pool[request.slot].last == request.ticket;
        for (claim, queue) in claims.into_iter().zip(&arbiters.requests[lane]) {
            for request in queue.iter().filter(is_live) {
                let Packet { bytes, input, .. } = self.pool[request.slot];
                let from =
                    self.ready_at(zero + usize::from(input), request.slot, claim, request.due);
                let reserve = if claim == Claim::Adaptive { arbiters.reserve } else { 0 };
                let fits = self.lanes[lane].credits >= blocks(bytes.into()) + reserve;
                if fits && from > now {
                    soonest = soonest.min(from);
                } else if fits
                    && best.is_none_or(|best| (request.ticket.wrapping_sub(best.ticket) as i32) < 0)
                {
                    best = Some(*request);
                }
                // Only a packet whose input is busy may be passed.
                if !fits || from <= now || arbiters.lines.is_empty() {
                    break;
                }
            }
        }
        (best, soonest)
    }

    /// Sends a packet that has asked for this port, if it can.
    #[inline]
    pub fn serve_requests(&mut self, cell: u32, port: usize, now: Time) {
        let zero = self.cells[cell as usize].zero as usize;
        let busy_until = self.ports[port].busy_until;
        let mut rest = self.ports[port].waiting;
        if busy_until > now && rest != 0 {
            return self.wake(cell, port, busy_until);
        }
        let mut chosen = [(NONE, Time(0)); 16];
        let mut ready = 0_u16;
        let mut soonest = NEVER;
        while rest != 0 {
            let vl = rest.trailing_zeros() as usize;
            let (best, later) = self.oldest(zero, port * self.vls + vl, now);
            if let Some(request) = best {
                chosen[vl] = (request.slot, request.due);
                ready |= 1 << vl;
            }
            soonest = soonest.min(later);
            rest &= rest - 1;
        }
        if ready == 0 {
            return self.wake(cell, port, soonest);
        }
        let vl = self.pick(port, ready, |shard, vl| shard.pool[chosen[usize::from(vl.0)].0].bytes);
        let (slot, due) = chosen[usize::from(vl.0)];
        self.ports[port].stalled += (now - busy_until.max(due)).0;
        self.withdraw(cell, port, now, slot);
        self.depart(cell, zero + usize::from(self.pool[slot].input), (port, vl), now, slot);
        if self.ports[port].waiting != 0 {
            self.wake(cell, port, self.ports[port].busy_until);
        }
    }

    /// Takes back the requests of a packet that leaves by this port.
    #[inline]
    fn withdraw(&mut self, cell: u32, port: usize, now: Time, slot: u32) {
        self.load_ways(cell, slot);
        let ticket = std::mem::replace(&mut self.pool[slot].last, NONE);
        for at in 0..self.ways.len() {
            let way = self.ways[at];
            let queues = &mut self.adaptive.as_mut().expect(IS_ON).requests
                [way.port * self.vls + usize::from(way.vl.0)];
            let queue = &mut queues[way.claim as usize];
            // Another packet's request at the head is live, so its packet need not be read.
            if queue.pop_front_if(|request| request.ticket == ticket).is_some() {
                let is_stale =
                    |request: &mut Request| self.pool[request.slot].last != request.ticket;
                while queue.pop_front_if(is_stale).is_some() {}
            }
            let has_more = !queue.is_empty();
            if queues.iter().all(VecDeque::is_empty) {
                self.ports[way.port].waiting &= !(1 << way.vl.0);
            } else if has_more
                && way.port != port
                && self.ports[way.port].wake_at == NEVER
                && self.lanes[way.port * self.vls + usize::from(way.vl.0)].credits < way.need
            {
                // A smaller packet behind it may fit.
                self.wake(cell, way.port, self.ports[way.port].busy_until.max(now));
            }
        }
    }
}
