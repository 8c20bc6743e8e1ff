//! Hosts that keep a connection, a queue pair, for each flow and receiver. Each has its own pace,
//! paths and order, and those that may send take turns. Runs that need none of these do without all
//! this. Their state is here; `sending` and `replies` act on it.

mod pace;
mod reorder;
mod resend;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use hopweave_model::{Address, EndpointId, Random, Sl, Time};
use hopweave_route::{Metapath, Throttle};
use rustc_hash::FxHashMap;

use self::pace::Pacer;
pub(crate) use self::reorder::Receipt;
use self::reorder::Reorder;
pub(crate) use self::resend::Message;
use self::resend::{Outstanding, Timer};
use crate::Settings;
use crate::queues::Packet;
use crate::stream::Stream;

pub(crate) struct Connection {
    pub ends: [EndpointId; 2],
    pub flow: u32,
    /// The flags of all its packets.
    pub flags: u8,
    /// Whether it has a turn to come.
    pub is_listed: bool,
    /// The packets of its messages that have not been sent yet.
    pub unsent: u64,
    /// Where order is restored.
    pub outstanding: Option<Box<Outstanding>>,
    pub throttle: Option<Box<dyn Throttle>>,
    pub messages: VecDeque<Message>,
    /// The source of messages, while the connection has no room for more.
    pub parked: Option<Box<Stream>>,
    /// The way of its next packet.
    pub path: u8,
    pub to: Address,
    pub sl: Sl,
    /// Packets sent, and those known to have arrived.
    pub psn: u32,
    pub acknowledged: u32,
    /// Whether it waits for all of them before it takes its new path.
    pub is_draining: bool,
    pub pacer: Pacer,
    /// Made at the first acknowledgement.
    pub metapath: Option<Box<Metapath>>,
}

impl Connection {
    pub fn new(settings: &Settings, source: EndpointId, stream: &Stream, is_ordered: bool) -> Self {
        Self {
            ends: [source, stream.to],
            flow: stream.flow,
            flags: u8::from(stream.maker.is_none()) * Packet::OF_PROGRAM
                + u8::from(is_ordered) * Packet::ORDERED,
            is_listed: false,
            unsent: 0,
            outstanding: (settings.restore.is_some() && !is_ordered)
                .then(|| Outstanding::new().into()),
            throttle: settings.own_throttles.as_ref().map(|make| make.0()),
            messages: VecDeque::new(),
            parked: None,
            path: 0,
            to: stream.to.into(),
            sl: stream.sl,
            psn: 0,
            acknowledged: 0,
            is_draining: false,
            pacer: Pacer::default(),
            metapath: None,
        }
    }

    /// The bytes of its next packet, if it may send one, and whether that has been sent before.
    pub fn next(&self, settings: &Settings) -> Option<(u16, bool)> {
        let state = self.outstanding.as_deref().zip(settings.restore.as_ref());
        let again = state.and_then(|(outstanding, rules)| outstanding.next_rejected(rules));
        let may_send_new = state.is_none_or(|(outstanding, rules)| outstanding.may_send_new(rules));
        let message = again.or(self.messages.front().filter(|_| may_send_new))?;
        let bytes = message.left.min(settings.mtu.into()) as u32 + settings.header;
        Some((bytes as u16, again.is_some()))
    }
}

/// One VL of a host.
#[derive(Default)]
pub(crate) struct SendQueue {
    /// The connections that have something to send, by when they may.
    pub turns: BinaryHeap<Reverse<(Time, u32)>>,
    /// Replies by when they are due. They go before data.
    pub replies: VecDeque<Packet>,
}

pub(crate) struct Adapter {
    pub send_queues: Vec<SendQueue>,
    /// Replies that have come or are about to, with the times of their arrival.
    pub inbox: VecDeque<(Time, Packet)>,
    /// By SL, where congestion control is not by queue pair.
    pub pacers: Vec<Pacer>,
    pub reorder: Reorder,
    pub timers: BinaryHeap<Reverse<Timer>>,
    pub phase: u64,
    pub random: Random,
}

#[derive(Default)]
pub(crate) struct Transport {
    /// By host of the shard.
    pub adapters: Vec<Adapter>,
    pub connections: Vec<Connection>,
    /// By flow, receiver, and whether its messages are marked to stay in order.
    pub numbers: FxHashMap<(u32, EndpointId, bool), u32>,
    /// By port of the fabric.
    pub delays: Vec<Time>,
    /// The packets that one arrival has set free.
    pub free: Vec<Packet>,
}

impl Transport {
    pub fn new(settings: &Settings, delays: &[Time]) -> Option<Self> {
        settings.has_connections().then(|| Self { delays: delays.to_vec(), ..Self::default() })
    }

    pub fn add_host(&mut self, settings: &Settings, host: EndpointId, vls: usize) {
        let mut random = Random::new(settings.seed, "adapter", host.index());
        let per_sl = settings.congestion.as_ref().is_some_and(|congestion| congestion.per_sl);
        self.adapters.push(Adapter {
            send_queues: (0..vls).map(|_| SendQueue::default()).collect(),
            inbox: VecDeque::new(),
            reorder: Reorder::default(),
            timers: BinaryHeap::new(),
            pacers: vec![Pacer::default(); if per_sl { 16 } else { 0 }],
            phase: random.below(u32::MAX as usize) as u64 * 16,
            random,
        });
    }

    /// The sources that wait for room, with their hosts.
    pub fn parked(&self) -> impl Iterator<Item = (&Stream, EndpointId)> {
        self.connections
            .iter()
            .filter_map(|connection| Some((connection.parked.as_deref()?, connection.ends[0])))
    }

    /// The open paths of each connection.
    pub fn widths(&self, now: Time) -> impl Iterator<Item = usize> {
        self.connections.iter().map(move |connection| {
            connection.metapath.as_ref().map_or(1, |metapath| metapath.width(now.as_ns()))
        })
    }

    pub fn pacer(&mut self, host: usize, connection: u32, sl: Sl) -> &mut Pacer {
        let of_sl = self.adapters[host].pacers.get_mut(usize::from(sl.0));
        of_sl.unwrap_or(&mut self.connections[connection as usize].pacer)
    }
}
