//! A switch: routing, the two ways of queueing, and the choice of the next packet.

use hopweave_model::{EndpointId, PortId, Time, Vl};
use hopweave_route::{Junction, PacketRouter};

use crate::arbiter::in_turn;
use crate::event::{Event, Kind, NEVER, Scheduler, Tag};
use crate::queues::{NONE, Packet};
use crate::settings::{BLOCK, blocks};
use crate::shard::{Cell, Lane, Port, Role, Shard};
use crate::{Settings, Steering, SwitchModel};

/// A packet that has crossed this many switches is in a forwarding loop.
const MAX_HOPS: u8 = u8::MAX;

impl<S: Scheduler> Shard<'_, S> {
    /// The port with this number and the packet's VL there, if they lead on. By default the VL is
    /// that of its SL.
    #[inline(always)]
    pub fn way(
        &self,
        cell: &Cell,
        packet: &Packet,
        number: u8,
        vl: Option<Vl>,
    ) -> Option<(usize, Vl)> {
        if number > cell.highest {
            return None;
        }
        let port = cell.zero as usize + usize::from(number);
        let id = PortId::new(cell.zero_id.index() + usize::from(number));
        let own_map = || self.setup.routing.sl2vl.map(packet.input, id);
        let vl = vl.unwrap_or_else(|| self.map.unwrap_or_else(own_map).get(packet.sl));
        let Port { role, far, is_down, .. } = self.ports[port];
        let leads_on = (role == Role::Trunk) & (packet.hops < MAX_HOPS)
            | (role == Role::Delivers) & (packet.host == EndpointId::new(far as usize));
        (leads_on & !is_down && vl != Vl::DROP).then_some((port, vl))
    }

    #[inline(never)]
    fn ask_router(&mut self, router: &dyn PacketRouter, cell: u32, slot: u32) -> (u8, Option<Vl>) {
        let cell = &mut self.cells[cell as usize];
        let pool = &self.pool;
        let Settings { buffer, switch, .. } = self.setup.settings;
        let zero = cell.zero as usize;
        let highest = cell.highest;
        let Packet { host, hops, mut memo, .. } = pool[slot];
        let of_lane = |lane: &Lane| {
            // A FIFO switch does not know what stands behind the heads of its lines.
            let queues = pool
                .chain(lane.round.first, |packet| packet.next_queue)
                .filter(|_| *switch == SwitchModel::Voq);
            let waiting = queues
                .flat_map(|head| pool.chain(head, |packet| packet.behind))
                .map(|slot| blocks(pool[slot].bytes.into()));
            (buffer / BLOCK - lane.credits + waiting.sum::<u32>()).saturating_mul(BLOCK)
        };
        let backlog = |number: u8| {
            let first = (zero + usize::from(number.min(highest))) * self.vls;
            self.lanes[first..][..self.vls].iter().map(of_lane).fold(0, u32::saturating_add)
        };
        let may_adapt = !pool[slot].is(Packet::REPLY | Packet::ORDERED);
        let Cell { switch, random, .. } = cell;
        let at = Junction::new((*switch, host), (hops, may_adapt), &mut memo, random, &backlog);
        let (port, vl) = router.route(at);
        self.pool[slot].memo = memo;
        (port, Some(if usize::from(vl.0) < self.vls { vl } else { Vl::DROP }))
    }

    /// Notes the port and VL by which a packet leaves, and returns that port if it leads on.
    #[inline(always)]
    pub fn steer(&mut self, number: u32, input: usize, slot: u32) -> Option<usize> {
        let cell = &mut self.cells[number as usize];
        let packet = &mut self.pool[slot];
        packet.input = (input - cell.zero as usize) as u8;
        let (output, vl) = match self.setup.steering {
            Steering::Random(choices) if !packet.is(Packet::REPLY | Packet::ORDERED) => {
                let ports = choices.towards(cell.switch, packet.host);
                (ports[cell.random.below(ports.len())], None)
            }
            Steering::Tables | Steering::Random(_) => {
                (self.setup.routing.lfts.get(cell.switch, packet.to), None)
            }
            Steering::Options(options) => {
                (options.first_port(cell.switch, packet, self.setup.settings.seed), None)
            }
            Steering::Router(router) => self.ask_router(&**router, number, slot),
        };
        let (port, vl) = self.way(&self.cells[number as usize], &self.pool[slot], output, vl)?;
        self.pool[slot].output = output;
        self.pool[slot].next_vl = vl;
        Some(port)
    }

    #[cold]
    pub fn drop_at_switch(&mut self, cell: u32, input: usize, now: Time, slot: u32) {
        let Packet { bytes, vl, .. } = self.pool[slot];
        let least = self.least_stay(now, slot);
        self.totals.drop_packet(&self.pool[slot]);
        self.pool.remove(slot);
        self.free_buffer(cell, input, vl, bytes, least.max(now + self.time_for(input, bytes)));
    }

    #[inline]
    pub fn arrive<const FIFO: bool>(&mut self, cell: u32, input: usize, now: Time, slot: u32) {
        let Packet { bytes, vl, .. } = self.pool[slot];
        let coming_in = self.time_for(input, bytes);
        let Some(port) = self.steer(cell, input, slot) else {
            return self.drop_at_switch(cell, input, now, slot);
        };
        // Its last byte cannot leave before it has come.
        let going_out = self.time_for(port, bytes);
        if coming_in > going_out {
            let time = now + (coming_in - going_out);
            let tag = Tag::new(Kind::Caught, input, vl);
            return self.scheduler.push(Event { time, tag, cell, value: slot });
        }
        self.queue::<FIFO>(cell, [input, port], now, slot);
    }

    /// A reply holds its one credit for a switch delay. Were it given back as soon as so short a
    /// packet has left, the windows would have to be several times shorter.
    #[inline]
    fn least_stay(&self, now: Time, slot: u32) -> Time {
        if self.pool[slot].is(Packet::REPLY) { now + self.switch_delay } else { now }
    }

    /// Goes on with a packet that was caught.
    #[inline(never)]
    pub fn admit<const FIFO: bool>(&mut self, cell: u32, now: Time, slot: u32) {
        let ports = [self.pool[slot].input, self.pool[slot].output];
        let zero = self.cells[cell as usize].zero as usize;
        self.queue::<FIFO>(cell, ports.map(|number| zero + usize::from(number)), now, slot);
    }

    /// Sends a packet straight on, or has it wait.
    #[inline(always)]
    fn queue<const FIFO: bool>(
        &mut self,
        cell: u32,
        [input, port]: [usize; 2],
        now: Time,
        slot: u32,
    ) {
        let Packet { bytes, vl, next_vl, input: number, .. } = self.pool[slot];
        if let Some(marker) = &mut self.marker {
            marker.enter(port * self.vls + usize::from(next_vl.0), &self.pool[slot]);
        }
        if FIFO {
            self.pool[slot].behind = NONE;
            let tail = std::mem::replace(&mut self.lane(input, vl).tail, slot);
            if tail != NONE {
                self.pool[tail].behind = slot;
                return;
            }
        }
        let Port { busy_until, waiting, .. } = self.ports[port];
        let has_credits = self.has_credits(port, next_vl, bytes);
        if (waiting == 0)
            & (busy_until <= now)
            & has_credits
            & (!FIFO || self.ports[input].reading_until <= now)
            & self.arbiters.is_empty()
        {
            self.ports[port].last = if FIFO { number } else { next_vl.0 };
            return self.forward::<FIFO>(cell, [input, port], now, slot);
        }
        if FIFO {
            return self.offer_head(cell, [input, port], now, slot);
        }
        self.pool.enqueue(&mut self.lanes[port * self.vls + usize::from(next_vl.0)].round, slot);
        self.note_waiting(port, 1 << next_vl.0, now);
        if has_credits {
            self.wake(cell, port, busy_until.max(now));
        }
    }

    #[inline]
    pub fn note_waiting(&mut self, port: usize, vls: u16, now: Time) {
        let port = &mut self.ports[port];
        // An idle port stalls from now on.
        port.busy_until =
            if port.waiting == 0 { port.busy_until.max(now) } else { port.busy_until };
        port.waiting |= vls;
    }

    /// Moves a packet from its input buffer to the wire.
    #[inline(always)]
    pub fn forward<const FIFO: bool>(
        &mut self,
        cell: u32,
        [input, port]: [usize; 2],
        now: Time,
        slot: u32,
    ) {
        self.pool[slot].hops = self.pool[slot].hops.saturating_add(1);
        let Packet { bytes, vl, next_vl, behind, input: number, .. } = self.pool[slot];
        if let Some(marker) = &mut self.marker {
            let lane = port * self.vls + usize::from(next_vl.0);
            let random = &mut self.cells[cell as usize].random;
            marker.leave(lane, &mut self.pool[slot], self.lanes[lane].credits, random);
        }
        let least = self.least_stay(now, slot);
        let done = self.transmit(cell, port, next_vl, now, slot);
        self.free_buffer(cell, input, vl, bytes, done.max(least));
        if FIFO {
            self.ports[input].reading_until = done;
            if self.vls > 1 {
                let others_wait = (0..self.vls as u8)
                    .any(|other| other != vl.0 && self.lane(input, Vl(other)).tail != NONE);
                self.ports[input].gives_way = if others_wait { vl } else { Vl::DROP };
            }
            if behind == NONE {
                self.lane(input, vl).tail = NONE;
            } else {
                let next_port = input - usize::from(number) + usize::from(self.pool[behind].output);
                self.offer_head(cell, [input, next_port], now, behind);
            }
        }
    }

    /// The VL that sends next, of those that are ready.
    #[inline]
    pub fn pick(&mut self, port: usize, ready: u16, bytes: impl Fn(&Self, Vl) -> u16) -> Vl {
        let vl = match &self.setup.settings.arbitration {
            None => in_turn(ready, self.ports[port].last),
            Some(tables) => {
                let mut arbiter = self.arbiters[port];
                let vl = arbiter.pick(tables, ready, |vl| blocks(bytes(self, vl).into()));
                self.arbiters[port] = arbiter;
                vl
            }
        };
        self.ports[port].last = vl.0;
        vl
    }

    /// Sends from virtual output queues if it can. Only credits can help a port that cannot.
    #[inline]
    pub fn serve_rounds(&mut self, cell: u32, port: usize, now: Time) {
        let Port { busy_until, waiting, .. } = self.ports[port];
        if busy_until > now {
            return self.wake(cell, port, busy_until);
        }
        let head =
            |shard: &Self, vl: Vl| shard.lanes[port * shard.vls + usize::from(vl.0)].round.first;
        let mut ready = 0;
        let mut rest = waiting;
        while rest != 0 {
            let vl = Vl(rest.trailing_zeros() as u8);
            ready |= u16::from(self.has_credits(port, vl, self.pool[head(self, vl)].bytes)) << vl.0;
            rest &= rest - 1;
        }
        if ready == 0 {
            return;
        }
        let vl = self.pick(port, ready, |shard, vl| shard.pool[head(shard, vl)].bytes);
        let slot = head(self, vl);
        self.pool.dequeue(&mut self.lanes[port * self.vls + usize::from(vl.0)].round);
        let waiting = waiting & !(u16::from(head(self, vl) == NONE) << vl.0);
        self.ports[port].waiting = waiting;
        self.ports[port].stalled += (now - busy_until).0;
        let input = port - usize::from(self.pool[slot].output) + usize::from(self.pool[slot].input);
        self.forward::<false>(cell, [input, port], now, slot);
        if waiting != 0 {
            self.wake(cell, port, self.ports[port].busy_until);
        }
    }

    /// When the head of one of an input's lines can cross the switch. The VL that was read last is
    /// an instant later than the others, or it could hold the input for ever.
    #[inline]
    pub fn readable(&self, input: usize, vl: Vl) -> Time {
        self.ports[input].reading_until + Time((self.ports[input].gives_way == vl).into())
    }

    /// Lists the head of a line with its output.
    #[inline(always)]
    fn offer_head(&mut self, cell: u32, [input, port]: [usize; 2], now: Time, slot: u32) {
        self.pool[slot].next_queue =
            std::mem::replace(&mut self.lane(port, Vl(0)).round.first, slot);
        self.note_waiting(port, 1, now);
        let Packet { bytes, vl, next_vl, .. } = self.pool[slot];
        if self.has_credits(port, next_vl, bytes) {
            let free_at = self.ports[port].busy_until.max(self.readable(input, vl));
            self.wake(cell, port, free_at.max(now));
        }
    }

    /// Of the heads for an output that can go now on one of these VLs: the one whose input is next
    /// in turn, with the head that is listed before it; their VLs; and when another could go.
    #[inline(always)]
    fn next_head(&self, port: usize, vls: u16, now: Time) -> ([u32; 2], u16, Time) {
        let mut best = (u32::MAX, [NONE; 2]);
        let mut ready = 0;
        let mut soonest = NEVER;
        let mut before = NONE;
        let mut slot = self.lanes[port * self.vls].round.first;
        while slot != NONE {
            let Packet { bytes, vl, next_vl, input, output, next_queue, .. } = self.pool[slot];
            if vls >> next_vl.0 & 1 == 1 && self.has_credits(port, next_vl, bytes) {
                let from = self.readable(port - usize::from(output) + usize::from(input), vl);
                // Of two heads of one input, the one that has waited longer is listed later.
                let turn = u32::from(input.wrapping_sub(self.ports[port].last).wrapping_sub(1));
                soonest = soonest.min(from);
                if from <= now {
                    ready |= 1 << next_vl.0;
                    best = if turn <= best.0 { (turn, [slot, before]) } else { best };
                }
            }
            before = slot;
            slot = next_queue;
        }
        (best.1, ready, soonest)
    }

    /// Sends from the heads of lines if it can.
    #[inline]
    pub fn serve_heads(&mut self, cell: u32, port: usize, now: Time) {
        let Port { busy_until, last, .. } = self.ports[port];
        if busy_until > now {
            return self.wake(cell, port, busy_until);
        }
        let ([mut slot, mut before], ready, soonest) = self.next_head(port, u16::MAX, now);
        if slot == NONE {
            return self.wake(cell, port, soonest);
        }
        if !self.arbiters.is_empty() {
            let vl = self.pick(port, ready, |shard, vl| {
                shard.pool[shard.next_head(port, 1 << vl.0, now).0[0]].bytes
            });
            self.ports[port].last = last;
            [slot, before] = self.next_head(port, 1 << vl.0, now).0;
        }
        let Packet { next_queue, input, output, .. } = self.pool[slot];
        match before {
            NONE => self.lane(port, Vl(0)).round.first = next_queue,
            _ => self.pool[before].next_queue = next_queue,
        }
        let others_wait = self.lane(port, Vl(0)).round.first != NONE;
        let out = &mut self.ports[port];
        out.waiting = others_wait.into();
        out.last = input;
        out.stalled += (now - busy_until).0;
        let input = port - usize::from(output) + usize::from(input);
        self.forward::<true>(cell, [input, port], now, slot);
        if others_wait {
            self.wake(cell, port, self.ports[port].busy_until);
        }
    }
}
