//! Picks the VL that sends next, by a port's high and low tables.

use hopweave_model::{Arbitration, Vl};

/// A place in one table.
#[derive(Clone, Copy, Default)]
struct Pointer {
    entry: u8,
    /// The blocks that it has sent in this turn.
    sent: u16,
}

impl Pointer {
    /// Stays on an entry while it has weight left and its VL is ready.
    fn pick(&mut self, table: &[(Vl, u8)], ready: u16) -> Option<Vl> {
        let is_ready = |vl: Vl| ready >> vl.0 & 1 == 1;
        table.iter().find(|entry| is_ready(entry.0))?;
        loop {
            let (vl, weight) = table[usize::from(self.entry)];
            if is_ready(vl) && self.sent < weight.into() {
                return Some(vl);
            }
            *self = Self { entry: (self.entry + 1) % table.len() as u8, sent: 0 };
        }
    }
}

/// One port's state.
#[derive(Clone, Copy, Default)]
pub(crate) struct Arbiter {
    high: Pointer,
    low: Pointer,
    /// The blocks that the high table has sent since the low one had its chance.
    high_run: u32,
}

impl Arbiter {
    /// `ready` has a bit for each VL with a packet and its credits, and `blocks` gives that
    /// packet's size. A packet is always finished, so an entry may send more than its weight.
    pub fn pick(&mut self, tables: &Arbitration, ready: u16, blocks: impl Fn(Vl) -> u32) -> Vl {
        let limit = (64 * u32::from(tables.high_limit)).max(1);
        let is_spent = tables.high_limit != u8::MAX && self.high_run >= limit;
        let low_is_ready = tables.low.iter().any(|entry| ready >> entry.0.0 & 1 == 1);
        if is_spent {
            self.high_run = 0;
        }
        if !(is_spent && low_is_ready)
            && let Some(vl) = self.high.pick(&tables.high, ready)
        {
            self.high.sent += blocks(vl) as u16;
            self.high_run = self.high_run.saturating_add(blocks(vl));
            return vl;
        }
        let vl = self.low.pick(&tables.low, ready).expect("every VL in use has an entry");
        self.low.sent += blocks(vl) as u16;
        vl
    }
}

/// The first ready VL after the last one served.
#[inline]
pub(crate) fn in_turn(ready: u16, last: u8) -> Vl {
    Vl((ready.rotate_right(u32::from(last) + 1).trailing_zeros() as u8 + last + 1) % 16)
}
