//! Packets, and the queues that link them by index.

use hopweave_model::{Address, EndpointId, Sl, Time, Vl};

/// No slot.
pub(crate) const NONE: u32 = u32::MAX;

/// A packet on its way, in one cache line.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(crate) struct Packet {
    pub created: Time,
    pub source: EndpointId,
    pub to: Address,
    /// The owner of that address.
    pub host: EndpointId,
    /// Among the flows of all jobs.
    pub flow: u32,
    /// The number of a program's message, or the packets of an offered one. A textbook host whose
    /// messages have one packet each counts them here.
    pub sequence: u32,
    /// The next packet of its queue, or the next free slot.
    pub behind: u32,
    /// Of the first packet of a queue only: the last, and the first of the output's next queue.
    pub last: u32,
    pub next_queue: u32,
    /// On the wire.
    pub bytes: u16,
    pub sl: Sl,
    /// Switches crossed.
    pub hops: u8,
    /// At its present switch: the port and VL whose buffer it occupies, and those that it waits
    /// for.
    pub input: u8,
    pub vl: Vl,
    pub output: u8,
    pub next_vl: Vl,
    /// The constants below.
    pub flags: u8,
    /// The offset of the LID that it went to, or that the packet which it answers did.
    pub path: u8,
    /// Counts the packets of its flow to its host, where anything needs that.
    pub psn: u32,
    /// When it left its sender, in ns, modulo 2^32. In a reply: how long the packet took.
    pub clock: u32,
    /// See [`hopweave_route::PathSample::contenders`], or under a router
    /// [`hopweave_route::Junction::memo`].
    pub memo: u32,
    /// Under a variable window: how many more its sender has ready, or in a receipt how many it
    /// may send.
    pub ahead: u16,
}

const _: () = assert!(size_of::<Packet>() == 64);

impl Packet {
    pub const FOLLOWED: u8 = 1;
    pub const OF_PROGRAM: u8 = 2;
    /// An acknowledgement or a congestion notification, which carries no data.
    pub const REPLY: u8 = 4;
    /// FECN, or in a reply BECN.
    pub const MARKED: u8 = 8;
    /// The packet asks for an acknowledgement.
    pub const ASKS: u8 = 16;
    /// The packet must stay in order, and so neither adapts nor changes its path.
    pub const ORDERED: u8 = 32;
    /// A reply that acknowledges all before its number.
    pub const ACK: u8 = 64;
    /// A reply that refuses the packet of its number, or under go-back-N asks for that one.
    pub const NACK: u8 = 128;

    #[inline]
    pub fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// One that is about to leave its sender for a base LID.
    #[inline]
    pub fn new(
        created: Time,
        [source, host]: [EndpointId; 2],
        flow: u32,
        bytes: u16,
        sl: Sl,
    ) -> Self {
        let vl = Vl(0);
        let to = host.into();
        Self {
            created,
            source,
            to,
            host,
            flow,
            sequence: 0,
            behind: NONE,
            last: NONE,
            next_queue: NONE,
            bytes,
            sl,
            hops: 0,
            input: 0,
            vl,
            output: 0,
            next_vl: vl,
            flags: 0,
            path: 0,
            psn: 0,
            clock: 0,
            memo: 0,
            ahead: 0,
        }
    }
}

/// The queues of all inputs for one output and VL, in the order in which they will be served.
#[derive(Clone, Copy)]
pub(crate) struct Round {
    pub first: u32,
    last: u32,
}

impl Round {
    pub const EMPTY: Self = Self { first: NONE, last: NONE };
}

/// All packets of a shard. Slots are reused, so nothing is allocated once the fabric has filled.
pub(crate) struct Pool {
    pub slots: Vec<Packet>,
    free: u32,
}

impl std::ops::Index<u32> for Pool {
    type Output = Packet;

    #[inline]
    fn index(&self, slot: u32) -> &Packet {
        &self.slots[slot as usize]
    }
}

impl std::ops::IndexMut<u32> for Pool {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut Packet {
        &mut self.slots[slot as usize]
    }
}

impl Pool {
    pub fn new() -> Self {
        Self { slots: Vec::new(), free: NONE }
    }

    #[inline]
    pub fn insert(&mut self, packet: Packet) -> u32 {
        let slot = self.free;
        if slot == NONE {
            self.slots.push(packet);
            return self.slots.len() as u32 - 1;
        }
        self.free = std::mem::replace(&mut self[slot], packet).behind;
        slot
    }

    #[inline]
    pub fn remove(&mut self, slot: u32) {
        self[slot].behind = std::mem::replace(&mut self.free, slot);
    }

    /// Puts a packet at the end of its input's queue.
    #[inline]
    pub fn enqueue(&mut self, round: &mut Round, slot: u32) {
        self[slot].behind = NONE;
        let input = self[slot].input;
        let mut first = round.first;
        while first != NONE && self[first].input != input {
            first = self[first].next_queue;
        }
        if first == NONE {
            self.join(round, slot, slot);
        } else {
            let last = std::mem::replace(&mut self[first].last, slot);
            self[last].behind = slot;
        }
    }

    /// Takes the head packet off, and sends its queue to the back of the round.
    #[inline]
    pub fn dequeue(&mut self, round: &mut Round) {
        let Packet { behind, last, next_queue, .. } = self[round.first];
        round.first = next_queue;
        if behind != NONE {
            self.join(round, behind, last);
        }
    }

    #[inline]
    fn join(&mut self, round: &mut Round, first: u32, last: u32) {
        self[first].last = last;
        self[first].next_queue = NONE;
        match round.first {
            NONE => round.first = first,
            _ => self[round.last].next_queue = first,
        }
        round.last = first;
    }

    /// The packets from this slot on, each named by the one before.
    pub fn chain(&self, start: u32, next: fn(&Packet) -> u32) -> impl Iterator<Item = u32> {
        let some = |slot| (slot != NONE).then_some(slot);
        std::iter::successors(some(start), move |&slot| some(next(&self[slot])))
    }
}
