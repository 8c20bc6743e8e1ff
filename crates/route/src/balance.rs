//! The order of passes: first make flows meet as rarely as possible, then press the busiest links
//! down for as long as that costs next to nothing.

use hopweave_model::Lfts;

use crate::loads::Loads;

/// How long to go on. Work is in hops priced, of which a second has about 200 million.
#[derive(Clone, Copy)]
pub(crate) struct Effort {
    /// Passes are no longer started after this much work.
    pub work: u64,
    /// The passes of each phase that gain the most, and are made up to `most_work`.
    pub fewest_passes: usize,
    pub most_work: u64,
}

impl Effort {
    /// More would improve a large fabric a little, and make every command wait.
    pub const FULL: Self = Self { work: 60_000_000, fewest_passes: 3, most_work: 2_000_000_000 };
    /// Enough to tell a good start from a poor one.
    pub const TRIAL: Self = Self { work: 0, fewest_passes: 1, most_work: 200_000_000 };

    pub fn shared_by(self, shares: usize) -> Self {
        let shares = shares as u64;
        Self { work: self.work / shares, most_work: self.most_work / shares, ..self }
    }
}

/// Ends a phase on a small fabric, where work would not. A prototype needed about a dozen.
const MOST_PASSES: usize = 120;

/// A way to reroute every destination once.
pub(crate) trait Pass {
    /// The state needed, beside tables and loads, to go back to an earlier state.
    type Saved;

    /// Lowers the cost that `loads` defines, and returns how many destinations moved.
    fn pass(&mut self, lfts: &mut Lfts, loads: &mut Loads, turn: usize) -> usize;
    /// Hops priced so far. Stopping on this, and not on a clock, keeps results repeatable.
    fn work(&self) -> u64;
    fn save(&self) -> Self::Saved;
    fn restore(&mut self, saved: &Self::Saved);
}

/// The state with the lowest top load so far.
struct Best<S> {
    lfts: Lfts,
    loads: Loads,
    saved: S,
}

/// `budget` is the factor by which flows may meet more often for the sake of a lower top load.
pub(crate) fn balance(
    router: &mut impl Pass,
    lfts: &mut Lfts,
    loads: &mut Loads,
    budget: f64,
    effort: Effort,
) {
    let may_go_on = |work, share, passes| {
        let most = if passes < effort.fewest_passes { effort.most_work } else { effort.work };
        passes < MOST_PASSES && work < most / share
    };
    let mut turn = 0;
    // The first phase gets half of the work, and ends when a pass gains less than 0.05%.
    while may_go_on(router.work(), 2, turn) {
        let before = loads.collisions;
        router.pass(lfts, loads, turn);
        turn += 1;
        if loads.collisions >= before * 0.9995 {
            break;
        }
    }

    let free_passes = turn;
    // The first phase may have overrun by a whole pass, which must not cost this one its turn.
    let overrun = router.work().saturating_sub(effort.most_work / 2);
    let allowed = loads.collisions * budget;
    let mut best = Best { lfts: lfts.clone(), loads: loads.clone(), saved: router.save() };
    // The part of the top load that the next ceiling takes off. It starts bold, to save passes, and
    // falls to a third at each failure, until it is a fifth of a route and can move nothing.
    let mut step = 0.08;
    let mut stalls = 0;
    while step * best.loads.max() > 0.2 && may_go_on(router.work() - overrun, 1, turn - free_passes)
    {
        loads.ceiling = best.loads.max() * (1.0 - step);
        let moved = router.pass(lfts, loads, turn);
        turn += 1;
        if loads.collisions > allowed {
            *lfts = best.lfts.clone();
            *loads = best.loads.clone();
            router.restore(&best.saved);
            step /= 3.0;
            stalls = 0;
        } else if loads.max() < best.loads.max() {
            best = Best { lfts: lfts.clone(), loads: loads.clone(), saved: router.save() };
            stalls = 0;
        } else if moved == 0 && turn == free_passes + 1 {
            break;
        } else if moved == 0 || stalls == 1 {
            step /= 3.0;
            stalls = 0;
        } else {
            stalls += 1;
        }
    }
    router.restore(&best.saved);
    *lfts = best.lfts;
    *loads = best.loads;
}
