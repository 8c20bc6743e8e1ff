//! The next hops among which an engine may choose: all minimal ones, or those that go up and then
//! down.
//!
//! With the switches in a fixed order, no route of the second kind climbs after it has descended.
//! Any mixture of such routes is free of credit loops on one VL. Every switch but the top one has a
//! neighbour above it, so every pair has such a route.

use hopweave_model::{Graph, LinkId, SwitchId};
use rayon::prelude::*;

use crate::reach::{Reach, reach_up_and_down};

/// A link, with its far end at hand.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hop {
    pub link: LinkId,
    pub to: SwitchId,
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
        let reach = reach_up_and_down(graph, descending, &rank);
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
