//! A host: a queue for each VL, the oldest message first.

use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use hopweave_model::{EndpointId, Random, Sl, Time, Vl};
use hopweave_traffic::Offer;

use crate::event::{NEVER, Scheduler};
use crate::layout::Place;
use crate::queues::Packet;
use crate::shard::{Port, Role, Shard};
use crate::stream::{Maker, Stream};

impl<S: Scheduler> Shard<'_, S> {
    pub fn add_host(&mut self, host: EndpointId, place: Place) {
        self.ports[place.port as usize].far = self.hosts.ids.len() as u32;
        self.hosts.ids.push(host);
        if let Some(transport) = &mut self.transport {
            transport.add_host(self.setup.settings, host, self.vls);
        }
        self.hosts.queues_each =
            if self.setup.settings.any_of_vls.is_some() { 1 } else { self.vls };
        self.hosts.queues.extend((0..self.hosts.queues_each).map(|_| BinaryHeap::new()));
    }

    /// Adds one flow of a job, which is the `nth` of that job and the `flow`-th of all. `sls` are
    /// those that the routing uses.
    pub fn add_flow(
        &mut self,
        (job, offer): (u16, &Offer),
        (nth, flow): (usize, u32),
        share: f64,
        place: Place,
        sls: &[Sl],
    ) {
        let setup = self.setup;
        let port = place.port as usize;
        let number = self.ports[port].far as usize;
        let own = &setup.jobs[usize::from(job)];
        let host = self.hosts.ids[number];
        let random = Random::new(setup.settings.seed, "flow", usize::from(job) << 32 | nth);
        let maker =
            Maker::new(offer, setup.settings, self.rates[port], (nth, share), own.start, random);
        let to = own.flows().map_or(host, |flows| flows[nth].destination);
        let sl = setup.sl(job, nth, host, to);
        let sls = if own.flows().is_some() {
            &[sl]
        } else {
            own.sl.as_ref().map_or(sls, |chooser| &chooser.sls)
        };
        let queues = sls.iter().fold(0_u16, |queues, &sl| queues | 1 << setup.queue(host, sl));
        for queue in (0..self.vls).filter(|queue| queues >> queue & 1 == 1) {
            let mut stream = Stream {
                created: Time(0),
                order: flow.into(),
                left: 0,
                to,
                sl,
                job,
                copies: queues.count_ones() as u8,
                flow,
                sequence: 0,
                packets: 0,
                source: None,
                maker: Some(maker.clone()),
            };
            if setup.refill(&mut stream, host, queue) {
                self.wake(place.cell, port, stream.created);
                let streams = &mut self.hosts.queues[number * self.hosts.queues_each + queue];
                streams.reserve_exact(usize::from(streams.is_empty()));
                streams.push(stream);
            }
        }
    }

    #[inline]
    fn next_bytes(&self, stream: &Stream) -> u16 {
        let settings = self.setup.settings;
        (stream.left.min(settings.mtu.into()) as u32 + settings.header) as u16
    }

    /// Sends a packet if it can, and sees to it that the port is tried again when it may be.
    pub fn inject(&mut self, cell: u32, port: usize, now: Time) {
        let Port { busy_until, far: number, .. } = self.ports[port];
        let setup = self.setup;
        let number = number as usize;
        if !self.programs.is_empty() {
            self.run_programs(cell, port, now);
        }
        if busy_until > now {
            return self.wake(cell, port, busy_until);
        } else if self.transport.is_some() {
            return self.inject_by_connection(cell, port, now);
        }
        let host = self.hosts.ids[number];
        let each = self.hosts.queues_each;
        let mut ready = 0_u16;
        let mut soonest = NEVER;
        let mut oldest = NEVER;
        for queue in 0..each {
            let streams = &mut self.hosts.queues[number * each + queue];
            while streams.peek().is_some_and(|top| top.left == 0 && top.created <= now) {
                let mut top = streams.peek_mut().expect("it was just seen");
                if !setup.refill(&mut top, host, queue) {
                    PeekMut::pop(top);
                }
            }
            match self.hosts.queues[number * each + queue].peek() {
                Some(top) if top.created <= now => {
                    let bytes = self.next_bytes(top);
                    let vls = setup.settings.any_of_vls.map_or(queue..queue + 1, |vls| 0..vls);
                    for vl in vls {
                        ready |= u16::from(self.has_credits(port, Vl(vl as u8), bytes)) << vl;
                    }
                    oldest = oldest.min(top.created);
                }
                top => soonest = top.map_or(soonest, |top| soonest.min(top.created)),
            }
        }
        self.ports[port].waiting = u16::from(ready == 0 && oldest != NEVER);
        if ready == 0 {
            return self.wake(cell, port, soonest);
        }
        let queue_of = |vl: Vl| number * each + usize::from(vl.0).min(each - 1);
        let vl = self.pick(port, ready, |shard, vl| {
            shard.hosts.queues[queue_of(vl)].peek().map_or(0, |top| shard.next_bytes(top))
        });
        self.ports[port].stalled += (now - busy_until.max(oldest)).0;
        let done = self.send(cell, port, (queue_of(vl), vl), now);
        let next = self.hosts.oldest(number);
        self.wake(cell, port, next.map_or(NEVER, |next| next.max(done)));
    }

    /// Sends the next packet of a queue, and returns when it has left.
    #[inline]
    fn send(&mut self, cell: u32, port: usize, (queue, vl): (usize, Vl), now: Time) -> Time {
        let setup = self.setup;
        let source = self.hosts.ids[self.ports[port].far as usize];
        let mut top = self.hosts.queues[queue].peek_mut().expect("the queue is ready");
        let Stream { created, to, sl, job, flow, sequence, .. } = &*top;
        let payload = top.left.min(setup.settings.mtu.into());
        let bytes = (payload as u32 + setup.settings.header) as u16;
        let flags = if top.maker.is_none() { Packet::OF_PROGRAM } else { 0 };
        let mut packet = Packet {
            sequence: if flags == 0 && self.totals.times_messages {
                top.packets
            } else {
                *sequence
            },
            flags,
            ..Packet::new(*created, [source, *to], *flow, bytes, *sl)
        };
        let job = *job;
        top.left -= payload;
        top.sequence = top.sequence.wrapping_add(u32::from(flags == 0));
        let has_ended =
            top.left == 0 && !setup.refill(&mut top, source, queue % self.hosts.queues_each);
        if has_ended {
            _ = PeekMut::pop(top)
        } else {
            drop(top)
        }

        if let Some(disorder) = &mut self.disorder {
            disorder.number(&mut packet);
        }
        self.totals.in_flight += i64::from(packet.bytes);
        let done = self.launch(cell, port, vl, now, packet);
        if has_ended && packet.is(Packet::OF_PROGRAM) {
            self.note_sent(cell, port, done, job, &packet);
        }
        done
    }

    /// Puts a host's packet on the wire, or drops it. Returns when the port is free again.
    #[inline]
    pub fn launch(
        &mut self,
        cell: u32,
        port: usize,
        vl: Vl,
        now: Time,
        mut packet: Packet,
    ) -> Time {
        let is_sender = |host: &mut EndpointId| *host == packet.source && !packet.is(Packet::REPLY);
        if self.hosts.follow.take_if(is_sender).is_some() {
            packet.flags |= Packet::FOLLOWED;
        }
        if self.adaptive.is_some() && !packet.is(Packet::REPLY | Packet::ORDERED) {
            packet.to = self.setup.routing.lfts.addresses().nth(packet.host, 1);
        }
        let own_vl = || self.setup.first_vl(packet.source, packet.sl);
        if self.map.map_or_else(own_vl, |map| map.get(packet.sl)) == Vl::DROP {
            self.totals.drop_packet(&packet);
            self.ports[port].busy_until = now + self.time_for(port, packet.bytes);
            return self.ports[port].busy_until;
        }
        let slot = self.pool.insert(packet);
        if self.cells.is_empty() {
            // With no switch between them, the cable ends at the receiver, which needs no credits.
            self.ports[port].role = Role::Delivers;
            let done = self.transmit(cell, port, vl, now, slot);
            self.ports[port].role = Role::Injects;
            return done;
        }
        self.transmit(cell, port, vl, now, slot)
    }
}
