//! A sender's side of congestion control.

use hopweave_model::{CongestionControl, Reaction, Time};

/// The state of one queue pair, or of one SL of a port.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pacer {
    /// CCTI, as it was at `seen_at`.
    index: u8,
    seen_at: Time,
    /// No packet leaves before this.
    pub free_at: Time,
}

impl Pacer {
    /// Counts the timer's expiries so far. `phase` keeps the timers of different hosts out of step.
    fn catch_up(&mut self, reaction: Reaction, phase: u64, now: Time) {
        if self.index > reaction.min {
            let ticks = |time: Time| (time.0 + phase).checked_div(reaction.period().0).unwrap_or(0);
            let expiries = ticks(now).saturating_sub(ticks(self.seen_at));
            self.index = u64::from(self.index).saturating_sub(expiries) as u8;
        }
        self.index = self.index.max(reaction.min);
        self.seen_at = now.max(self.seen_at);
    }

    /// A BECN has come.
    pub fn slow_down(
        &mut self,
        settings: &CongestionControl,
        reaction: Reaction,
        phase: u64,
        now: Time,
    ) {
        self.catch_up(reaction, phase, now);
        self.index =
            self.index.saturating_add(reaction.increase).min(settings.table.len() as u8 - 1);
    }

    /// A packet is on the wire from `now` to `done`.
    pub fn pause(
        &mut self,
        settings: &CongestionControl,
        reaction: Reaction,
        phase: u64,
        now: Time,
        done: Time,
    ) {
        self.catch_up(reaction, phase, now);
        let pause = settings.pause(self.index, done - now);
        // A sender that is not slowed keeps the turn that it would have without a pacer.
        if pause > Time(0) {
            self.free_at = done + pause;
        }
    }
}
