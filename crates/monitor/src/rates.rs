//! From readings to loads. A counter that is saturated, reset or absent gives no rate, and never a
//! zero.

use hopweave_control::Load;
use hopweave_model::{Counter, LinkType, Meaning, Rise, Time};

use crate::Readings;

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

    /// `tick` is that of PortXmitWait, in place of the port's own.
    pub fn update(
        &mut self,
        new: &Readings,
        link: LinkType,
        tick: Option<Time>,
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
        (self.heard_at, self.span) =
            (now, if last.time > 0.0 { (new.time - last.time).max(0.0) } else { 0.0 });
        let rise = |counter| Some(new.get(counter)?.since(last.get(counter)?));
        let part = |counter, seconds: f64| match rise(counter) {
            Some(Rise::By(count)) if self.span > 0.0 => {
                Some((count as f64 * seconds / self.span).min(1.0) as f32)
            }
            _ => None,
        };
        let bit = 1e-9 / link.rate().gbps();
        let tick = tick
            .map_or(8.0 * bit * f64::from(link.width) * (f64::from(new.tick) + 1.0), |tick| {
                tick.as_ns() * 1e-9
            });
        let busy = part(Counter::XMIT_DATA, 32.0 * bit);
        self.load = Load {
            busy,
            waiting: part(Counter::XMIT_WAIT, tick)
                .map(|waiting| waiting.min(1.0 - busy.unwrap_or(0.0))),
        };
        self.receiving = part(Counter::RCV_DATA, 32.0 * bit);
        for (counter, reading) in new.all() {
            let Some(before) = last.get(counter).filter(|before| before.value != reading.value)
            else {
                continue;
            };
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
