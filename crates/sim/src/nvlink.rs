//! Messages between the GPUs of one server, which never enter the fabric.

use hopweave_model::{EndpointId, Sl, Time, Vl};
use hopweave_traffic::NvLink;

use crate::event::{Event, Kind, Scheduler, Tag};
use crate::queues::Packet;
use crate::shard::Shard;
use crate::stream::Stream;
use crate::{Settings, Totals};

impl Settings {
    /// The link that joins two hosts within their server, if any does.
    #[inline]
    pub(crate) fn nvlink_between(&self, a: EndpointId, b: EndpointId) -> Option<&NvLink> {
        self.nvlink.as_ref().filter(|link| link.servers.join(a, b))
    }
}

impl Totals {
    /// Counts an offered message as delivered within its server. None waits for another, since a
    /// host offers no more than its adapter's rate.
    pub(crate) fn deliver_within(
        &mut self,
        settings: &Settings,
        link: &NvLink,
        source: EndpointId,
        stream: &Stream,
    ) {
        let Stream { created, to, flow, sl, left, .. } = *stream;
        let mut sent = 0;
        while sent < left {
            let payload = (left - sent).min(settings.mtu.into());
            sent += payload;
            let bytes = (payload as u32 + settings.header) as u16;
            self.in_flight += i64::from(bytes);
            let packet = Packet::new(created, [source, to], flow, bytes, sl);
            self.deliver(&packet, created + link.time_for(sent) + NvLink::DELAY);
        }
        if self.times_messages {
            self.complete(stream.packets, link.time_for(left) + NvLink::DELAY);
        }
    }
}

impl<S: Scheduler> Shard<'_, S> {
    /// Sends a program's message, and returns when it has left. The receiver may be in another
    /// shard, so the whole message travels as one packet, whose `psn` and `clock` hold its size.
    pub fn send_within(
        &mut self,
        link: &NvLink,
        ends: [EndpointId; 2],
        (flow, number): (u32, u32),
        bytes: u64,
        now: Time,
    ) -> Time {
        let free_at = self.programs.nvlinks.entry(ends).or_default();
        let done = now.max(*free_at) + link.time_for(bytes);
        *free_at = done;
        let packet = Packet {
            sequence: number,
            psn: (bytes >> 32) as u32,
            clock: bytes as u32,
            ..Packet::new(now, ends, flow, 0, Sl(0))
        };
        let place = self.programs.places[ends[1].index()];
        // No packet of the fabric is ever caught at a host's own port.
        let tag = Tag::new(Kind::Caught, place.port as usize, Vl(0));
        let event = Event { time: done + NvLink::DELAY, tag, cell: place.cell, value: 0 };
        if place.shard == self.number {
            self.receive((event, Some(packet)));
        } else {
            self.outboxes[usize::from(place.shard)].push((event, Some(packet)));
        }
        done
    }

    #[cold]
    pub fn receive_within(&mut self, cell: u32, port: usize, now: Time, slot: u32) {
        let packet = self.pool[slot];
        self.pool.remove(slot);
        let bytes = u64::from(packet.psn) << 32 | u64::from(packet.clock);
        self.land_in_program(cell, port, now, &packet, bytes);
    }
}
