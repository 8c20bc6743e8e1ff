//! From readings to loads. A counter that is saturated, reset or absent gives no rate, and never a
//! zero.

use hopweave_control::Load;
use hopweave_model::{Counter, Fabric, LinkType, Meaning, Rise, Speed, Time};

use crate::Readings;

/// The ticks that NVIDIA's switches report: Quantum to Quantum-3, and SwitchX to Switch-IB 2.
const QUANTUM_TICK: u8 = 7;
const SWITCH_IB_TICK: u8 = 31;

/// A port cannot send and wait for more than all the time. Readings that add up to this much are
/// beyond any error of timing, and show that a guessed unit is too large.
const IMPOSSIBLE: f64 = 1.5;

/// What one count of PortXmitWait stands for.
#[derive(Clone, Copy)]
pub(crate) enum WaitUnit {
    /// This time, on every port.
    Given(Time),
    /// What the port says, or else what is usual in its node's generation.
    Own { is_quantum: bool },
}

/// By node: whether it is of Quantum's generation or a later one, by its fastest link or its
/// description.
pub(crate) fn quantums(fabric: &Fabric) -> Vec<bool> {
    let is_quantum = |node| {
        let mut ports = fabric.ports_of(node).map(|port| fabric.port(port));
        ["Quantum", ":MQM"].iter().any(|mark| fabric.node(node).name.contains(mark))
            || ports.any(|port| port.peer.is_some() && port.link.speed >= Speed::Hdr)
    };
    fabric.nodes().map(is_quantum).collect()
}

/// The bytes that a link could have sent in one count of PortXmitWait. The standard counts tick + 1
/// on each lane, but a Quantum counts 8 for the port whatever its width (ibdiagnet's manual,
/// "Congestion Assessment on InfiniBand Links").
fn bytes_a_count(tick: u8, link: LinkType) -> f64 {
    let lanes = if tick == QUANTUM_TICK { 1 } else { link.width };
    (f64::from(tick) + 1.0) * f64::from(lanes)
}

/// What is known of one port between its last two readings.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Meter {
    last: Readings,
    /// By this machine's clock: when a new reading last came.
    heard_at: f64,
    /// The seconds between the two.
    span: f64,
    pub load: Load,
    /// The part of the time in which it received.
    pub receiving: Option<f32>,
    /// Whether its waits have risen faster than those of a Switch-IB can.
    counts_fast: bool,
}

/// What rose that should not, and what else happened to the counters.
#[derive(Clone, Debug, Default)]
pub(crate) struct News {
    pub errors: Vec<(Counter, u64)>,
    pub resets: Vec<Counter>,
}

impl Meter {
    /// Whether its last reading still stands for the present.
    pub fn is_fresh(&self, now: f64, interval: f64) -> bool {
        now - self.heard_at <= 2.5 * self.span.min(600.0).max(interval)
    }

    /// Takes the port's latest reading, which may be the same as before.
    pub fn update(
        &mut self,
        new: &Readings,
        link: LinkType,
        unit: WaitUnit,
        now: f64,
        interval: f64,
    ) -> News {
        let mut news = News::default();
        if new.time == self.last.time {
            if !self.is_fresh(now, interval) {
                (self.load, self.receiving) = Default::default();
            }
            return news;
        }
        let last = std::mem::replace(&mut self.last, *new);
        // A clock that was set back gives no span.
        self.span = if last.time > 0.0 { (new.time - last.time).max(0.0) } else { 0.0 };
        self.heard_at = now;
        let per_second = |counter| match new.get(counter)?.since(last.get(counter)?) {
            Rise::By(count) if self.span > 0.0 => Some(count as f64 / self.span),
            _ => None,
        };
        // In seconds.
        let byte = 8e-9 / link.rate().gbps();
        let part = |counter| per_second(counter).map(|words| (4.0 * byte * words).min(1.0) as f32);
        let busy = part(Counter::XMIT_DATA);
        let receiving = part(Counter::RCV_DATA);
        let waiting = per_second(Counter::XMIT_WAIT).map(|counts| {
            let by_tick = |tick| counts * bytes_a_count(tick, link) * byte;
            match (unit, new.tick) {
                (WaitUnit::Given(tick), _) => counts * tick.as_ns() * 1e-9,
                (_, Some(tick)) => by_tick(tick),
                (WaitUnit::Own { is_quantum }, None) => {
                    let sum = f64::from(busy.unwrap_or(0.0)) + by_tick(SWITCH_IB_TICK);
                    self.counts_fast |= sum > IMPOSSIBLE;
                    by_tick(if is_quantum || self.counts_fast {
                        QUANTUM_TICK
                    } else {
                        SWITCH_IB_TICK
                    })
                }
            }
        });
        let waiting = waiting.map(|waiting| (waiting as f32).min(1.0 - busy.unwrap_or(0.0)));
        self.load = Load { busy, waiting };
        self.receiving = receiving;
        for (counter, [before, reading]) in new.changes(&last) {
            news.resets.extend((reading.value < before.value).then_some(counter));
            if let (Meaning::LinkError, Rise::By(count @ 1..) | Rise::AtLeast(count @ 1..)) =
                (counter.meaning(), reading.since(before))
            {
                news.errors.push((counter, count));
            }
        }
        news
    }
}
