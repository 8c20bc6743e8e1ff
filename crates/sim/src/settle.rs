//! Runs until the figures no longer drift. Each round takes all before it as its warm-up, and
//! measures for twice as long as the last.

use hopweave_model::{Diagnostic, Time};

use crate::event::Scheduler;
use crate::measure::Round;
use crate::{Estimate, FlowTally, Measurement, Outcome, Simulation};

/// However few packets a run has, it is doubled no more often than this.
const MOST_DOUBLINGS: u32 = 12;

/// A steady run's backlog stays within this part of all that is offered. So no load that is further
/// than this above capacity passes for steady.
const BACKLOG: f64 = 0.005;

/// Whether the halves of these samples differ by more than this part, and by more than chance.
fn drifts(samples: &[f64], part: f64) -> bool {
    let (early, late) = samples.split_at(samples.len() / 2);
    let (Some(early), Some(late)) = (Estimate::of(early), Estimate::of(late)) else { return false };
    let chance = early.ci95.unwrap_or(0.0).hypot(late.ci95.unwrap_or(0.0));
    (late.mean - early.mean).abs() > chance.max(part * late.mean)
}

impl<S: Scheduler> Simulation<'_, S> {
    /// Whether some link was busy for all of this round.
    fn has_full_link(&self, round: &Round) -> bool {
        let span = (self.now() - round.start).0 as f64;
        let counters = self.counters_since(&round.counters);
        self.setup.fabric.ports().zip(counters).any(|(port, counters)| {
            let gbps = self.setup.settings.rate_of(self.setup.fabric, port).gbps();
            32_000.0 * counters.xmit_data as f64 / gbps > 0.98 * span
        })
    }

    fn is_steady(&self, round: &Round) -> bool {
        let backlogs = || round.backlogs.iter().map(|backlog| backlog.bytes);
        let range = backlogs().fold(f64::MIN, f64::max) - backlogs().fold(f64::MAX, f64::min);
        let totals = self.totals();
        let packet = f64::from(self.setup.settings.packet());
        // What the fabric drops does not wait either.
        let carried = totals.measured().bytes as f64 + totals.dropped as f64 * packet;
        let latencies = Vec::from_iter(round.batches.iter().filter_map(FlowTally::mean_latency_ns));
        // One overloaded link among thousands hardly shows in the sum, but its packets wait for a
        // fixed part of the run.
        let longest_ns = totals.latency_ns(1.0).unwrap_or(0.0);
        let waits_long = longest_ns > 0.02 * (self.now() - round.start).as_ns();
        range <= BACKLOG * carried
            && !drifts(&latencies, 0.02)
            && !(waits_long && self.has_full_link(round))
    }

    /// How a round ended, if it has settled.
    fn verdict(&self, round: &Round) -> Option<Outcome> {
        if let Some(cycle) = self.deadlock() {
            return Some(Outcome::Deadlock(cycle));
        } else if !self.is_saturated(&round.backlogs[0], BACKLOG, 3.0) {
            return self.is_steady(round).then_some(Outcome::Steady);
        }
        // While buffers and adapters still fill, congestion has not reached all that it will.
        let held = Vec::from_iter(round.backlogs.iter().map(|backlog| backlog.in_flight));
        let rates = Vec::from_iter(round.batches.iter().map(|batch| batch.bytes as f64));
        (!drifts(&held, 0.03) && !drifts(&rates, 0.005)).then_some(Outcome::Saturated)
    }
}

/// As [`crate::measure`] for offered loads, but goes on while the figures drift. It ends as
/// [`Outcome::Unsettled`] if another round would take it past `budget` crossings of links.
pub fn settle<S: Scheduler>(
    sim: &mut Simulation<S>,
    warmup: Time,
    mut duration: Time,
    budget: u64,
    progress: &dyn Fn(Time),
) -> Result<Measurement, Diagnostic> {
    sim.setup.require_room(sim.vls, Some(warmup + duration))?;
    sim.run_in_steps(warmup, 20);
    let crossings =
        |sim: &Simulation<S>| sim.shards.iter().map(|shard| shard.totals.crossings).sum::<u64>();
    let mut doublings = 0;
    loop {
        let before = crossings(sim);
        let mut round = sim.start_round();
        sim.run_batches(&mut round, duration, progress);
        duration = duration + duration;
        let may_go_on = doublings < MOST_DOUBLINGS
            && duration < Time(1 << 56)
            && crossings(sim) + 2 * (crossings(sim) - before) <= budget
            && sim.setup.require_room(sim.vls, Some(sim.now() + duration)).is_ok();
        match sim.verdict(&round) {
            Some(outcome) => return Ok(sim.end_round(round, outcome)),
            None if may_go_on => doublings += 1,
            None => return Ok(sim.end_round(round, Outcome::Unsettled)),
        }
    }
}
