//! What an adapter does to a message before the wire. Every model of the fabric shares this.

use hopweave_model::{Rate, Time};

/// The most payload that travels in the work request itself, as with perftest on ConnectX.
const INLINE: u64 = 236;

/// The order in which an adapter serves its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Queue pairs take turns, a packet each, as in a real adapter.
    QueuePairs,
    /// The oldest message leaves whole before the next starts.
    Textbook,
}

/// A host's adapter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adapter {
    /// The order of its messages.
    pub service: Service,
    /// For each flow and peer, at most 128. They take whole messages in turn, and the `n`-th sends
    /// to the peer's `n`-th LID.
    pub queue_pairs: u8,
    /// What both ends together add to each message. The costs of different messages overlap.
    pub message_cost: Time,
    /// What it takes to fetch a payload that is too long to be inline.
    pub fetch_delay: Time,
    /// The least time between the starts of two messages.
    pub message_gap: Time,
}

impl Adapter {
    /// An adapter that adds no time.
    pub const fn ideal(service: Service) -> Self {
        Self {
            service,
            queue_pairs: 1,
            message_cost: Time(0),
            fetch_delay: Time(0),
            message_gap: Time(0),
        }
    }

    /// From the posting of a message to the earliest that its first byte can leave.
    #[inline]
    pub fn lead(&self, payload: u64, mtu: u32, link: Rate) -> Time {
        if payload <= INLINE || self.fetch_delay == Time(0) {
            return self.message_cost;
        }
        // The sender reads a packet whole before it sends, and the receiver checks it whole before
        // it writes. Later packets do so while earlier ones are on the wire.
        let packet = link.time_for(payload.min(mtu.into()) as u32);
        self.message_cost + self.fetch_delay + packet + packet
    }
}
