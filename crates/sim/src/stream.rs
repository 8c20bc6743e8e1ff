//! A run of messages from one host. The next is made only when the one before has left, and is
//! dated when it was due, so an overloaded host needs no memory for its backlog.

use std::cmp::Ordering;

use hopweave_model::{EndpointId, Random, Rate, Sl, Time};
use hopweave_traffic::{Arrivals, Offer, Targets};

use crate::Settings;
use crate::settings::BLOCK;

/// In ps. A message that is due later than this never comes.
const HORIZON: f64 = 1e18;

/// Makes the messages of an offered load.
#[derive(Clone)]
pub(crate) struct Maker {
    random: Random,
    /// In ps: when the next message is due, and the mean time between two.
    clock: f64,
    pub gap: f64,
    pace: Pace,
    stop: f64,
    payload: u64,
    /// The sender's rank, where it draws its destinations.
    rank: u32,
    /// Its bytes on the wire in a mean message.
    pub bytes: f64,
}

#[derive(Clone, Copy)]
enum Pace {
    Even,
    /// The slot in ps, and the mean of an exponential whose ceiling counts the slots to wait.
    Slots(f64, f64),
    /// One message's time at line rate, the chance that it ends its burst, and the mean silence.
    Bursts(f64, f64, f64),
}

impl Maker {
    /// For a flow that has this share of its sender's load.
    pub fn new(
        offer: &Offer,
        settings: &Settings,
        rate: Rate,
        (rank, share): (usize, f64),
        start: Time,
        mut random: Random,
    ) -> Self {
        let time_of = |payload: u64| {
            let full = payload / u64::from(settings.mtu);
            let rest = (payload % u64::from(settings.mtu)) as u32;
            let last = if rest == 0 { 0 } else { rate.time_for(rest + settings.header).0 };
            full as f64 * rate.time_for(settings.packet()).0 as f64 + last as f64
        };
        let payloads = offer.payloads(settings.mtu);
        let payload = payloads[0].0;
        let length: f64 = payloads.iter().map(|&(size, share)| share * time_of(size)).sum();
        let load = offer.load * share;
        let gap = length / load;
        let slot = length.min(rate.time_for(BLOCK).0 as f64);
        let pace = match offer.arrivals {
            Arrivals::Even => Pace::Even,
            Arrivals::Random => Pace::Slots(slot, -1.0 / libm::log1p(-(slot / gap).min(1.0))),
            Arrivals::Bursts(burst) => {
                let burst = length.max(burst.0 as f64);
                Pace::Bursts(length, length / burst, burst * (1.0 / load - 1.0))
            }
        };
        // As if it had been running for long, so that senders do not start in step.
        let first = match pace {
            Pace::Even => gap * random.unit(),
            Pace::Slots(slot, mean) => slot * (mean * random.exponential()).floor(),
            Pace::Bursts(..) if random.unit() < load => length * random.unit(),
            Pace::Bursts(.., silence) => silence * random.exponential(),
        };
        let stop = offer.stop.map_or(HORIZON, |stop| stop.0 as f64);
        let bytes =
            payloads.iter().map(|&(size, share)| share * settings.on_wire(size) as f64).sum();
        Self {
            random,
            clock: start.0 as f64 + first,
            gap,
            pace,
            stop,
            payload,
            rank: rank as u32,
            bytes,
        }
    }

    /// The next message's time, payload and drawn destination, unless the job has stopped.
    #[inline]
    pub fn next(
        &mut self,
        offer: &Offer,
        own: EndpointId,
    ) -> Option<(Time, u64, Option<EndpointId>)> {
        let due = self.clock;
        self.clock += match self.pace {
            Pace::Even => self.gap,
            Pace::Slots(slot, mean) => {
                slot * ((mean * self.random.exponential()) as u64).saturating_add(1) as f64
            }
            Pace::Bursts(length, ends, silence) if self.random.unit() < ends => {
                length + silence * self.random.exponential()
            }
            Pace::Bursts(length, ..) => length,
        };
        let drawn = match &offer.targets {
            Targets::Drawn(lottery) => {
                Some(lottery.draw(self.rank as usize, own, &mut self.random))
            }
            Targets::Flows(_) => None,
        };
        let payload =
            offer.sizes.as_ref().map_or(self.payload, |sizes| sizes.draw(&mut self.random));
        (due < self.stop).then_some((Time(due as u64), payload, drawn))
    }
}

/// A host's message that is next to go, of one flow and VL.
#[derive(Clone)]
pub(crate) struct Stream {
    pub created: Time,
    /// Orders the messages of one host that are made at one time.
    pub order: u64,
    /// Payload still to send. It is 0 for a mere reminder to look for the next message.
    pub left: u64,
    pub to: EndpointId,
    pub sl: Sl,
    pub job: u16,
    /// How many streams, one for each VL, pick their own messages from copies of this maker.
    pub copies: u8,
    pub flow: u32,
    pub sequence: u32,
    /// Of the whole offered message.
    pub packets: u32,
    /// Its place among the sources of a shard's connections, once it has posted a message.
    pub source: Option<u32>,
    /// A program's message has none.
    pub maker: Option<Maker>,
}

/// The oldest is the greatest, and so the top of a heap.
impl Ord for Stream {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.created, other.order).cmp(&(self.created, self.order))
    }
}

impl PartialOrd for Stream {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Stream {}
