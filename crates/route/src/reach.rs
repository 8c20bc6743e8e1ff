//! How far each switch is from each other one, by routes that go up and then down.
//!
//! A table cannot see how a packet came, so a switch that any route descends into must go on
//! descending. Routes from hosts have the first say in which switches those are.

use hopweave_model::{Graph, SwitchId};
use rayon::prelude::*;

/// Targets are worked out this many at a time, which the processor does in single instructions.
const BATCH: usize = 32;
/// The hops where there is no way. They are signed because every x86-64 has that minimum.
const FAR: i16 = i16::MAX;

/// A number of hops for each target of a batch.
type Hops = [i16; BATCH];
/// All ones for yes, and zero for no.
type Flags = [i16; BATCH];

/// How far a switch is from a target, and whether all its routes there only descend.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub hops: u16,
    pub descends: bool,
}

/// Each switch's distinct neighbours above and below it.
struct Sides<'a> {
    graph: &'a Graph,
    top_down: Vec<usize>,
    above: Vec<Vec<usize>>,
    below: Vec<Vec<usize>>,
}

/// By target, then by switch. `descending` lists the switches from the highest `rank` down.
pub(crate) fn reach_up_and_down(
    graph: &Graph,
    descending: &[SwitchId],
    rank: &[u32],
) -> Vec<Vec<Reach>> {
    let split = |switch: SwitchId| {
        let mut around: Vec<_> = graph.neighbours(switch).map(SwitchId::index).collect();
        around.sort_unstable();
        around.dedup();
        around.into_iter().partition(|&other| rank[other] > rank[switch.index()])
    };
    let (above, below) = graph.switches().map(split).unzip();
    let top_down = descending.iter().map(|switch| switch.index()).collect();
    let sides = Sides { graph, top_down, above, below };
    (0..rank.len())
        .into_par_iter()
        .step_by(BATCH)
        .flat_map_iter(|first| sides.batch(first))
        .collect()
}

/// A value for each target. The standard `from_fn` is not always turned into single instructions.
#[inline(always)]
fn each(value: impl Fn(usize) -> i16) -> [i16; BATCH] {
    let mut values = [0; BATCH];
    for (target, slot) in values.iter_mut().enumerate() {
        *slot = value(target);
    }
    values
}

#[inline]
fn flag(holds: bool) -> i16 {
    -i16::from(holds)
}

/// One hop more than the nearest of these.
#[inline]
fn beyond(others: impl Iterator<Item = Hops>) -> Hops {
    let mut least = [FAR; BATCH];
    for hops in others {
        least = each(|t| least[t].min(hops[t]));
    }
    each(|t| least[t].saturating_add(1))
}

/// Sets the flags of these neighbours wherever `active` holds and they are nearer than `here`.
#[inline]
fn mark(flags: &mut [Flags], others: &[usize], hops: &[Hops], here: Hops, active: Flags) {
    for &other in others {
        flags[other] = each(|t| flags[other][t] | active[t] & flag(hops[other][t] < here[t]));
    }
}

impl Sides<'_> {
    /// The targets from `first` on.
    fn batch(&self, first: usize) -> Vec<Vec<Reach>> {
        let Self { graph, top_down, above, below } = self;
        let count = top_down.len();
        let over =
            |others: &[usize], hops: &[Hops]| beyond(others.iter().map(|&other| hops[other]));
        // Hops by descending alone, and by the best way that a switch could wish for.
        let mut down = vec![[FAR; BATCH]; count];
        for &at in top_down.iter().rev() {
            let onward = over(&below[at], &down);
            down[at] = each(|t| if at == first + t { 0 } else { onward[t] });
        }
        let mut wished = down.clone();
        for &at in top_down {
            let up = over(&above[at], &wished);
            wished[at] = each(|t| down[at][t].min(up[t]));
        }
        // Where routes from hosts start or climb to.
        let mut climbed =
            Vec::from_iter(graph.switches().map(|s| [flag(graph.hosts(s) > 0); BATCH]));
        climbed[top_down[0]] = [flag(true); BATCH];
        for &at in top_down.iter().rev() {
            let active = climbed[at];
            mark(&mut climbed, &above[at], &wished, wished[at], active);
        }

        let mut hops = vec![[FAR; BATCH]; count];
        let mut descends: Vec<Flags> = vec![[0; BATCH]; count];
        for &at in top_down {
            let climbing = over(&above[at], &hops);
            let up: Hops = each(|t| if descends[at][t] == 0 { climbing[t] } else { FAR });
            let used: Flags = each(|t| climbed[at][t] | descends[at][t]);
            hops[at] = each(|t| if used[t] == 0 { FAR } else { down[at][t].min(up[t]) });
            descends[at] = each(|t| used[t] & flag(down[at][t] < up[t]));
            let may_descend = each(|t| used[t] & flag(down[at][t] <= up[t]));
            mark(&mut descends, &below[at], &down, down[at], may_descend);
        }
        // The other switches descend if they can, and otherwise climb.
        for &at in top_down.iter().rev() {
            let descending = |&other: &usize| {
                each(|t| if descends[other][t] == 0 { FAR } else { hops[other][t] })
            };
            let onward = beyond(below[at].iter().map(descending));
            descends[at] = each(|t| descends[at][t] | flag(hops[at][t] == FAR && onward[t] != FAR));
            hops[at] = each(|t| if hops[at][t] == FAR { onward[t] } else { hops[at][t] });
        }
        for &at in top_down {
            let up = over(&above[at], &hops);
            hops[at] = each(|t| if hops[at][t] == FAR { up[t] } else { hops[at][t] });
        }
        let of_target = |t: usize| {
            let pairs = hops.iter().zip(&descends);
            pairs
                .map(|(hops, descends)| Reach { hops: hops[t] as u16, descends: descends[t] != 0 })
                .collect()
        };
        (0..BATCH.min(count - first)).map(of_target).collect()
    }
}
