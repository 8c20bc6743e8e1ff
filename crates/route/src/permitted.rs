//! The next hops among which an engine may choose: all minimal ones, or those that go up and then
//! down.
//!
//! With the switches in a fixed order, no route of the second kind climbs after it has descended.
//! Any mixture of such routes is free of credit loops on one VL. Every switch but the top one has a
//! neighbour above it, so every pair has such a route.

use hopweave_model::{Graph, LinkId, SwitchId, UNREACHED};
use rayon::prelude::*;

/// A link, with its far end at hand.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hop {
    pub link: LinkId,
    pub to: SwitchId,
}

/// How far a switch is from a target, and whether all its routes there only descend.
#[derive(Clone, Copy)]
struct Reach {
    hops: u16,
    descends: bool,
}

/// The permitted next hops from every switch to every other.
pub(crate) struct Permitted {
    rank: Vec<u32>,
    /// By switch: its links, in the order in which they are offered.
    hops: Vec<Vec<Hop>>,
    /// By target, then by switch.
    reach: Vec<Vec<Reach>>,
}

/// Permitted next hops to one target.
#[derive(Default)]
pub(crate) struct Ways {
    /// All other switches, each after those that it may forward to.
    pub order: Vec<SwitchId>,
    spans: Vec<(u32, u32)>,
    hops: Vec<Hop>,
}

impl Ways {
    #[inline]
    pub fn from(&self, switch: SwitchId) -> &[Hop] {
        let (start, end) = self.spans[switch.index()];
        &self.hops[start as usize..end as usize]
    }

    /// The number of hops, as a measure of work.
    pub fn size(&self) -> usize {
        self.hops.len()
    }
}

/// Each switch's links, in port order.
pub(crate) fn hops_of(graph: &Graph) -> Vec<Vec<Hop>> {
    let hop = |link| Hop { link, to: graph.link(link).to };
    graph.switches().map(|switch| graph.out(switch).map(hop).collect()).collect()
}

/// Each switch's distinct neighbours above and below it.
struct Sides<'a> {
    descending: &'a [SwitchId],
    above: Vec<Vec<usize>>,
    below: Vec<Vec<usize>>,
}

impl Permitted {
    /// Every shortest path.
    pub fn minimal(graph: &Graph) -> Self {
        let count = graph.switches().len();
        let reach = |target| {
            let (hops, _) = graph.search([SwitchId::new(target)]);
            hops.into_iter().map(|hops| Reach { hops, descends: true }).collect()
        };
        Self {
            rank: vec![0; count],
            hops: hops_of(graph),
            reach: (0..count).into_par_iter().map(reach).collect(),
        }
    }

    /// Up towards this root and then down, with switches ranked by their distance from it.
    /// Ties go `by_name`, or else in the order of a search.
    pub fn rooted(graph: &Graph, root: SwitchId, by_name: bool) -> Self {
        let (hops, mut order) = graph.search([root]);
        order.sort_by_key(|&switch| (hops[switch.index()], by_name.then_some(switch)));
        Self::up_down(graph, &order, hops_of(graph))
    }

    /// The links that all host pairs cross in sum.
    pub fn crossings(&self, graph: &Graph) -> u64 {
        let hosts = |switch| u64::from(graph.hosts(switch));
        let to = |target: SwitchId| {
            let hops = graph.switches().zip(&self.reach[target.index()]);
            hosts(target)
                * hops.map(|(from, reach)| hosts(from) * u64::from(reach.hops)).sum::<u64>()
        };
        graph.switches().filter(|&target| hosts(target) > 0).map(to).sum()
    }

    /// `descending` lists every switch after one of its neighbours.
    pub fn up_down(graph: &Graph, descending: &[SwitchId], hops: Vec<Vec<Hop>>) -> Self {
        let mut rank = vec![0; descending.len()];
        descending.iter().rev().zip(0..).for_each(|(switch, place)| rank[switch.index()] = place);
        let split = |switch: SwitchId| {
            let mut around: Vec<_> = graph.neighbours(switch).map(SwitchId::index).collect();
            around.sort_unstable();
            around.dedup();
            around.into_iter().partition(|&other| rank[other] > rank[switch.index()])
        };
        let (above, below) = graph.switches().map(split).unzip();
        let sides = Sides { descending, above, below };
        let reach = (0..rank.len()).into_par_iter().map(|to| sides.reach(graph, to)).collect();
        Self { rank, hops, reach }
    }

    /// The shortest permitted next hops from one switch.
    #[inline]
    pub fn next(&self, switch: SwitchId, target: SwitchId) -> impl Iterator<Item = Hop> {
        self.hops[switch.index()].iter().copied().filter(self.is_next(switch, target))
    }

    /// One of those, sought from a place that `turn` picks.
    pub fn any(&self, switch: SwitchId, target: SwitchId, turn: usize) -> Option<Hop> {
        let hops = &self.hops[switch.index()];
        let (early, late) = hops.split_at(turn.checked_rem(hops.len())?);
        late.iter().chain(early).copied().find(self.is_next(switch, target))
    }

    #[inline]
    fn is_next(&self, switch: SwitchId, target: SwitchId) -> impl Fn(&Hop) -> bool {
        let reach = &self.reach[target.index()];
        let rank = self.rank[switch.index()];
        let here = reach[switch.index()];
        move |hop| {
            let there = reach[hop.to.index()];
            there.hops + 1 == here.hops
                && if self.rank[hop.to.index()] > rank { !here.descends } else { there.descends }
        }
    }

    /// Those hops, and the longer ways by any switch above. Between two edge switches of a
    /// director, the shortest ways are often a few cables to one board.
    #[inline]
    pub fn every(&self, switch: SwitchId, target: SwitchId) -> impl Iterator<Item = Hop> {
        let reach = &self.reach[target.index()];
        let rank = self.rank[switch.index()];
        let here = reach[switch.index()];
        self.hops[switch.index()].iter().copied().filter(move |hop| {
            let there = reach[hop.to.index()];
            if self.rank[hop.to.index()] > rank {
                !here.descends
            } else {
                there.descends && there.hops + 1 == here.hops
            }
        })
    }

    /// Fills `ways` with the shortest hops to this target.
    pub fn find_ways(&self, target: SwitchId, ways: &mut Ways) {
        self.fill(target, ways, |switch| self.next(switch, target));
    }

    /// Fills `ways` with every hop to this target.
    pub fn find_every_way(&self, target: SwitchId, ways: &mut Ways) {
        self.fill(target, ways, |switch| self.every(switch, target));
    }

    fn fill<Hops: Iterator<Item = Hop>>(
        &self,
        target: SwitchId,
        ways: &mut Ways,
        hops_from: impl Fn(SwitchId) -> Hops,
    ) {
        ways.order.clear();
        ways.hops.clear();
        ways.spans.clear();
        for switch in SwitchId::range(0..self.rank.len()) {
            let start = ways.hops.len() as u32;
            ways.hops.extend(hops_from(switch));
            ways.spans.push((start, ways.hops.len() as u32));
            ways.order.extend((switch != target).then_some(switch));
        }
        ways.order.sort_by_key(|switch| match self.reach[target.index()][switch.index()] {
            Reach { descends: true, hops } => u32::from(hops),
            Reach { descends: false, .. } => u32::MAX - self.rank[switch.index()],
        });
    }
}

impl Sides<'_> {
    /// A table cannot see how a packet came, so a switch that any route descends into must go on
    /// descending. Routes from hosts have the first say in which switches those are.
    fn reach(&self, graph: &Graph, target: usize) -> Vec<Reach> {
        let Self { above, below, .. } = self;
        let top_down = || self.descending.iter().map(|switch| switch.index());
        let beyond = |hops: Option<u16>| hops.unwrap_or(UNREACHED).saturating_add(1);
        // Hops by descending alone, and by the best way that a switch could wish for.
        let mut down = vec![UNREACHED; above.len()];
        for at in top_down().rev() {
            down[at] =
                if at == target { 0 } else { beyond(below[at].iter().map(|&n| down[n]).min()) };
        }
        let mut wished = down.clone();
        for at in top_down() {
            wished[at] = down[at].min(beyond(above[at].iter().map(|&n| wished[n]).min()));
        }
        let mut climbed: Vec<_> = graph.switches().map(|switch| graph.hosts(switch) > 0).collect();
        climbed[self.descending[0].index()] = true;
        for at in top_down().rev() {
            if climbed[at] {
                above[at].iter().for_each(|&n| climbed[n] |= wished[n] < wished[at]);
            }
        }

        let mut reach = vec![Reach { hops: UNREACHED, descends: false }; above.len()];
        let climbing =
            |reach: &[Reach], at: usize| beyond(above[at].iter().map(|&n| reach[n].hops).min());
        for at in top_down() {
            if climbed[at] || reach[at].descends {
                let up = if reach[at].descends { UNREACHED } else { climbing(&reach, at) };
                reach[at] = Reach { hops: down[at].min(up), descends: down[at] < up };
                if down[at] <= up {
                    below[at].iter().for_each(|&n| reach[n].descends |= down[n] < down[at]);
                }
            }
        }
        for at in top_down().rev() {
            if reach[at].hops == UNREACHED {
                let descending = below[at].iter().map(|&n| reach[n]).filter(|there| there.descends);
                let hops = beyond(descending.map(|there| there.hops).min());
                reach[at] = Reach { hops, descends: hops != UNREACHED };
            }
        }
        for at in top_down() {
            if reach[at].hops == UNREACHED {
                reach[at].hops = climbing(&reach, at);
            }
        }
        reach
    }
}
