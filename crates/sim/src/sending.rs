//! From a host's sources, through its connections, to the wire.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;

use hopweave_model::{Time, Vl};

use crate::PathChoice;
use crate::event::{NEVER, Scheduler};
use crate::queues::Packet;
use crate::shard::Shard;
use crate::transport::{Connection, Message, Transport};

/// The messages that a connection holds. A source that fills one stops until it has room, even if
/// its next message is for another, so that memory stays bounded.
const DEPTH: usize = 64;

/// The most packets for which a sender asks for room.
const MOST_AHEAD: u64 = 4096;

const IS_ON: &str = "only a run with connections comes here";

impl<S: Scheduler> Shard<'_, S> {
    #[inline]
    pub fn transport(&mut self) -> &mut Transport {
        self.transport.as_mut().expect(IS_ON)
    }

    /// Hands the messages that are due to their connections, and returns when the next is.
    fn post(&mut self, host: usize, now: Time) -> Time {
        let setup = self.setup;
        let source = self.hosts.ids[host];
        let mut soonest = NEVER;
        for queue in 0..self.vls {
            loop {
                let Some(mut stream) = self.hosts.queues[host * self.vls + queue].peek_mut() else {
                    break;
                };
                if stream.created > now {
                    soonest = soonest.min(stream.created);
                    break;
                } else if stream.left == 0 {
                    if !setup.refill(&mut stream, source, queue) {
                        PeekMut::pop(stream);
                    }
                    continue;
                }
                let Transport { adapters, connections, numbers, .. } =
                    self.transport.as_mut().expect(IS_ON);
                let settings = setup.settings;
                let is_ordered =
                    settings.ordered > 0.0 && adapters[host].random.unit() < settings.ordered;
                let key = (stream.flow, stream.to, is_ordered);
                let number = *numbers.entry(key).or_insert_with(|| {
                    connections.push(Connection::new(settings, source, &stream, is_ordered));
                    connections.len() as u32 - 1
                });
                let connection = &mut connections[number as usize];
                let created = stream.created;
                let left = std::mem::take(&mut stream.left);
                self.totals.in_flight += setup.settings.on_wire(left) as i64;
                connection.unsent += left.div_ceil(settings.mtu.into());
                connection.messages.reserve_exact(usize::from(connection.messages.is_empty()));
                connection.messages.push_back(Message { created, left, number: stream.sequence });
                if !setup.refill(&mut stream, source, queue) {
                    PeekMut::pop(stream);
                } else if connection.messages.len() >= DEPTH {
                    connection.parked = Some(PeekMut::pop(stream).into());
                } else {
                    drop(stream);
                }
                if connection.messages.len() == 1 {
                    if connection.outstanding.is_none() {
                        self.choose_path(host, number, now);
                    }
                    self.enlist(host, number, created);
                }
            }
        }
        soonest
    }

    fn choose_path(&mut self, host: usize, number: u32, now: Time) {
        let setup = self.setup;
        let Transport { adapters, connections, .. } = self.transport.as_mut().expect(IS_ON);
        let connection = &mut connections[number as usize];
        let addresses = setup.routing.lfts.addresses();
        let [from, to] = connection.ends;
        let paths = addresses.count(connection.ends[1]);
        let path = match setup.settings.paths {
            _ if connection.flags & Packet::ORDERED != 0 => return,
            PathChoice::Fixed => return,
            PathChoice::RoundRobin => (usize::from(connection.path) + 1) % paths,
            PathChoice::Random => adapters[host].random.below(paths),
            PathChoice::Drb(_) => {
                connection.metapath.as_mut().map_or(0, |metapath| metapath.select(now.as_ns()))
            }
        };
        if path != connection.path.into() {
            let (job, nth) = self.programs.job_of(connection.flow);
            connection.path = path as u8;
            connection.to = addresses.nth(to, path);
            let own_sl = setup.routing.sls.get(from, connection.to);
            connection.sl = setup.sl_over(job, nth, connection.ends, own_sl);
            connection.is_draining =
                setup.settings.keeps_order && connection.acknowledged != connection.psn;
        }
    }

    /// Gives a connection a turn, no sooner than this, if it may send and has none.
    pub fn enlist(&mut self, host: usize, number: u32, time: Time) {
        let setup = self.setup;
        let connection = &mut self.transport().connections[number as usize];
        if connection.is_draining
            || connection.is_listed
            || connection.next(setup.settings).is_none()
        {
            return;
        }
        connection.is_listed = true;
        // One that may have to wait for its window chooses only now.
        if connection.outstanding.is_some() {
            self.choose_path(host, number, time);
        }
        let transport = self.transport();
        let Connection { ends: [source, _], sl, .. } = transport.connections[number as usize];
        let time = time.max(transport.pacer(host, number, sl).free_at);
        let queue = &mut transport.adapters[host].send_queues[setup.queue(source, sl)];
        queue.turns.push(Reverse((time, number)));
    }

    /// When a VL has its next packet, and the size of that.
    fn next_of(&mut self, host: usize, vl: usize, now: Time) -> (Time, u16) {
        let settings = self.setup.settings;
        let transport = self.transport();
        let reply = transport.adapters[host].send_queues[vl].replies.front();
        let reply = reply.map_or((NEVER, 0), |reply| (reply.created, reply.bytes));
        while reply.0 > now
            && let Some(&Reverse((time, number))) =
                transport.adapters[host].send_queues[vl].turns.peek()
        {
            let connection = &mut transport.connections[number as usize];
            let sl = connection.sl;
            let Some((bytes, _)) = connection.next(settings) else {
                // A receipt has come since it was listed.
                connection.is_listed = false;
                transport.adapters[host].send_queues[vl].turns.pop();
                continue;
            };
            // Another connection of its SL may have sent since it was listed. It keeps its place.
            let free_at = transport.pacer(host, number, sl).free_at;
            if free_at <= now || time > now {
                return reply.min((time.max(free_at), bytes));
            }
            let Transport { adapters, connections, .. } = &*transport;
            let adapter = &adapters[host];
            let is_free = |number: u32| {
                adapter.pacers[usize::from(connections[number as usize].sl.0)].free_at <= now
            };
            let mut turns = adapter.send_queues[vl].turns.iter();
            if !turns.any(|&Reverse((time, number))| time <= now && is_free(number)) {
                return reply.min((free_at, bytes));
            }
            *transport.adapters[host].send_queues[vl].turns.peek_mut().expect("it was just seen") =
                Reverse((free_at, number));
        }
        reply
    }

    /// As [`Self::inject`], for a port that is free.
    #[inline(never)]
    pub fn inject_by_connection(&mut self, cell: u32, port: usize, now: Time) {
        let host = self.ports[port].far as usize;
        let mut soonest =
            self.hear(host, now).min(self.expire(host, now)).min(self.post(host, now));
        let mut ready = 0_u16;
        let mut oldest = NEVER;
        let mut sizes = [0; 16];
        for (vl, size) in sizes.iter_mut().enumerate().take(self.vls) {
            let (time, bytes) = self.next_of(host, vl, now);
            *size = bytes;
            if time > now {
                soonest = soonest.min(time);
            } else {
                ready |= u16::from(self.has_credits(port, Vl(vl as u8), *size)) << vl;
                oldest = oldest.min(time);
            }
        }
        let own = &mut self.ports[port];
        if own.waiting == 0 && oldest != NEVER {
            own.busy_until = own.busy_until.max(oldest);
        }
        own.waiting = u16::from(ready == 0 && oldest != NEVER);
        if ready == 0 {
            return self.wake(cell, port, soonest);
        }
        own.stalled += (now - own.busy_until).0;
        let vl = self.pick(port, ready, |_, vl| sizes[usize::from(vl.0)]);
        let queue = &mut self.transport().adapters[host].send_queues[usize::from(vl.0)];
        let done = match queue.replies.pop_front_if(|reply| reply.created <= now) {
            Some(reply) => self.launch(cell, port, vl, now, reply),
            None => {
                let Reverse((_, number)) = queue.turns.pop().expect("the VL is ready");
                self.send_on(cell, port, (number, vl), now)
            }
        };
        soonest = soonest.min(self.expire(host, now));
        let adapter = &self.transport.as_ref().expect(IS_ON).adapters[host];
        let turns = adapter.send_queues.iter().flat_map(|queue| {
            let turn = queue.turns.peek().map(|turn| turn.0.0);
            [turn, queue.replies.front().map(|reply| reply.created)]
        });
        let sources = self.hosts.queues[host * self.vls..][..self.vls]
            .iter()
            .map(|streams| streams.peek().map(|stream| stream.created));
        let next = turns.chain(sources).flatten().fold(soonest, Time::min);
        self.wake(cell, port, next.max(done));
    }

    /// Sends a connection's next packet, and returns when it has left.
    fn send_on(&mut self, cell: u32, port: usize, (number, vl): (u32, Vl), now: Time) -> Time {
        let setup = self.setup;
        let settings = self.setup.settings;
        let host = self.ports[port].far as usize;
        let Transport { adapters, connections, .. } = self.transport.as_mut().expect(IS_ON);
        let connection = &mut connections[number as usize];
        let Connection { ends, flow, flags, path, to, sl, .. } = *connection;
        let is_searching =
            connection.metapath.as_ref().is_some_and(|metapath| metapath.is_searching());
        let is_again = connection.next(settings).is_some_and(|(_, is_again)| is_again);
        let is_of_program = flags & Packet::OF_PROGRAM != 0;
        let mut has_ended = false;
        let outstanding = connection.outstanding.as_mut().filter(|_| is_again);
        let (place, part) = if let Some(again) = outstanding.and_then(|o| o.take_rejected()) {
            again
        } else {
            let message = &mut connection.messages[0];
            let psn = connection.psn;
            let part = Message { left: message.left.min(settings.mtu.into()), ..*message };
            message.left -= part.left;
            has_ended = message.left == 0;
            connection.psn = psn.wrapping_add(1);
            connection.unsent -= 1;
            let outstanding = connection.outstanding.as_mut();
            (outstanding.map_or(psn.into(), |outstanding| outstanding.keep(part)), part)
        };
        if let (Some(outstanding), Some(rules)) = (&connection.outstanding, &settings.restore) {
            adapters[host].timers.extend(outstanding.timer(rules, number, place, now).map(Reverse));
        }
        self.totals.order.resent += u64::from(is_again);
        // By chance, since a fixed beat could fall on the same path each time.
        let every = if is_searching { settings.ack_every.min(2) } else { settings.ack_every };
        let is_probe = matches!(settings.paths, PathChoice::Drb(_))
            && flags & Packet::ORDERED == 0
            && adapters[host].random.below(every as usize) == 0;
        let packet = Packet {
            to,
            path,
            psn: place as u32,
            sequence: if is_of_program { part.number } else { place as u32 },
            flags: flags + u8::from(is_probe || (settings.keeps_order && has_ended)) * Packet::ASKS,
            clock: (now.0 / 1000) as u32,
            ahead: connection.unsent.min(MOST_AHEAD) as u16,
            ..Packet::new(part.created, ends, flow, (part.left as u32 + settings.header) as u16, sl)
        };
        connection.is_listed = false;
        connection.messages.pop_front_if(|_| has_ended);
        let chooses_late = connection.outstanding.is_some();
        let has_more = !connection.messages.is_empty();
        let has_room = connection.messages.len() <= DEPTH / 2;
        if let Some(stream) = connection.parked.take_if(|_| has_room) {
            // Of the copies of a source, one for each VL, this is the one for the base LID's SL.
            let (job, nth) = self.programs.job_of(flow);
            let queue = setup.queue(ends[0], setup.sl(job, nth, ends[0], ends[1]));
            self.hosts.queues[host * self.vls + queue].push(*stream);
        }
        let done = self.launch(cell, port, vl, now, packet);
        if let Some(congestion) = settings.congestion.as_ref().filter(|_| settings.throttles) {
            let phase = self.transport().adapters[host].phase;
            let reaction = congestion.reactions[usize::from(sl.0)];
            self.transport().pacer(host, number, sl).pause(congestion, reaction, phase, now, done);
        }
        let connection = &mut self.transport().connections[number as usize];
        if let Some(throttle) = &mut connection.throttle {
            let pause_ps = 1000.0 * throttle.pause(now.as_ns(), (done - now).as_ns());
            // The cap keeps an endless pause from overflowing the clock.
            connection.pacer.free_at = done + Time(pause_ps.min(1e15) as u64);
        }
        if has_ended && is_of_program {
            self.note_sent(cell, port, done, self.programs.job_of(flow).0, &packet);
        }
        if has_more && !chooses_late && (has_ended || !settings.keeps_order) {
            self.choose_path(host, number, now);
        }
        self.enlist(host, number, done);
        done
    }
}
