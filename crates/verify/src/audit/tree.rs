//! The pattern that the switches of a tree repeat, from which a missing cable stands out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hopweave_model::{Fabric, Graph, Levels, Link, SwitchId, most_common};

use super::Spot;
use super::case::idle_port;

/// A tree, with the uplinks of each switch.
pub(super) struct Tree<'a> {
    pub fabric: &'a Fabric,
    pub graph: &'a Graph,
    pub levels: &'a Levels,
    /// By switch, then parent.
    uplinks: Vec<BTreeMap<SwitchId, Vec<Link>>>,
    /// By height: the uplinks of a whole switch.
    usual: Vec<usize>,
}

/// The count that sets the standard. With many cables lost, the commonest may itself be short, so
/// a quarter is enough.
pub(super) fn standard(counts: impl Iterator<Item = usize>) -> usize {
    let mut counts: Vec<_> = counts.collect();
    counts.sort_by_key(|&count| Reverse(count));
    let quartile = counts.get(counts.len() / 4).copied();
    most_common(counts).max(quartile).unwrap_or(0)
}

impl<'a> Tree<'a> {
    pub fn new(fabric: &'a Fabric, graph: &'a Graph, levels: &'a Levels) -> Self {
        let mut uplinks = vec![BTreeMap::<_, Vec<_>>::new(); graph.switches().len()];
        for &link in graph.links().map(|link| graph.link(link)) {
            if levels.height(link.to) > levels.height(link.from) {
                uplinks[link.from.index()].entry(link.to).or_default().push(link);
            }
        }
        let mut tree = Self { fabric, graph, levels, uplinks, usual: Vec::new() };
        let mut by_height = vec![Vec::new(); levels.count().into()];
        graph.switches().for_each(|s| by_height[usize::from(levels.height(s))].push(s));
        tree.usual = by_height.iter().map(|switches| tree.whole_among(switches)).collect();
        tree
    }

    /// The uplinks of a whole switch among those of one level. Where wear has left few whole, the
    /// fullest sets the standard, as far as most of its siblings have each of its cables.
    fn whole_among(&self, switches: &[SwitchId]) -> usize {
        let Some(&fullest) = switches.iter().max_by_key(|&&switch| self.total(switch)) else {
            return 0;
        };
        let siblings = self.siblings(fullest);
        let by_pattern = self.pattern(&siblings).values().sum::<usize>().min(self.total(fullest));
        let by_count = standard(switches.iter().map(|&switch| self.total(switch)));
        if siblings.len() >= 4 { by_count.max(by_pattern) } else { by_count }
    }

    /// Levels are counted from the hosts. Where those are few, a level on which some switches lead
    /// nowhere is no level, and nothing can be said to be missing from it.
    pub fn is_credible(&self) -> bool {
        let with_hosts = self.level(0).filter(|&leaf| self.graph.hosts(leaf) > 0).count();
        let is_stub = |switch| {
            self.levels.height(switch) > 0 && self.total(switch) == 0 && self.usual(switch) > 0
        };
        2 * with_hosts >= self.level(0).count() || !self.graph.switches().any(is_stub)
    }

    pub fn level(&self, height: u16) -> impl Iterator<Item = SwitchId> + Clone {
        self.graph.switches().filter(move |&switch| self.levels.height(switch) == height)
    }

    pub fn uplinks(&self, switch: SwitchId) -> impl Iterator<Item = &Link> {
        self.uplinks[switch.index()].values().flatten()
    }

    pub fn parents(&self, switch: SwitchId) -> impl ExactSizeIterator<Item = SwitchId> {
        self.uplinks[switch.index()].keys().copied()
    }

    pub fn between(&self, child: SwitchId, parent: SwitchId) -> &[Link] {
        self.uplinks[child.index()].get(&parent).map_or(&[], Vec::as_slice)
    }

    pub fn total(&self, switch: SwitchId) -> usize {
        self.uplinks(switch).count()
    }

    /// The uplinks of a whole switch on the level of this one.
    pub fn usual(&self, switch: SwitchId) -> usize {
        self.usual[usize::from(self.levels.height(switch))]
    }

    /// The number of a link's port at its far end.
    pub fn far_number(&self, link: &Link) -> u8 {
        self.graph.link(link.back).number
    }

    /// The switches that have at least half of this one's parents, itself among them. One stray
    /// cable does not make a sibling.
    pub fn siblings(&self, switch: SwitchId) -> Vec<SwitchId> {
        let mut shared = BTreeMap::<SwitchId, usize>::new();
        for parent in self.parents(switch) {
            for child in BTreeSet::from_iter(self.graph.neighbours(parent)) {
                if self.levels.height(child) == self.levels.height(switch) {
                    *shared.entry(child).or_default() += 1;
                }
            }
        }
        shared.retain(|_, count| 2 * *count >= self.parents(switch).len());
        shared.into_keys().collect()
    }

    /// By parent: the cables that most of these siblings have to it, which may be none.
    pub fn pattern(&self, siblings: &[SwitchId]) -> BTreeMap<SwitchId, usize> {
        let parents: BTreeSet<_> = siblings.iter().flat_map(|&child| self.parents(child)).collect();
        let usual = |parent| {
            let counts = siblings.iter().map(|&child| self.between(child, parent).len());
            (parent, most_common(counts).unwrap_or(0))
        };
        parents.into_iter().map(usual).collect()
    }

    /// The likely ends of `count` cables that a switch lacks to a parent. Its siblings reach that
    /// parent by the same ports, and its other parents reach it by the same ports.
    pub fn likely_ends(
        &self,
        child: SwitchId,
        parent: SwitchId,
        siblings: &[SwitchId],
        count: usize,
    ) -> Vec<[Spot; 2]> {
        let of_siblings = siblings.iter().flat_map(|&sibling| self.between(sibling, parent));
        let of_siblings = of_siblings.map(|link| link.number);
        let near = self.voted(child, of_siblings, siblings.len() - 1, count);
        let of_parents = self.uplinks(child).map(|link| self.far_number(link));
        let far = self.voted(parent, of_parents, self.parents(child).len(), count);
        near.into_iter().zip(far).map(Into::into).collect()
    }

    /// The `count` idle ports of a switch whose numbers at least half of the voters use.
    fn voted(
        &self,
        switch: SwitchId,
        numbers: impl Iterator<Item = u8>,
        voters: usize,
        count: usize,
    ) -> Vec<Spot> {
        let mut votes = BTreeMap::<u8, usize>::new();
        numbers.for_each(|number| *votes.entry(number).or_default() += 1);
        votes.retain(|_, votes| 2 * *votes >= voters);
        let idle = |number| idle_port(self.fabric, switch, number);
        let mut ports: Vec<_> = votes.into_keys().filter_map(idle).collect();
        if ports.len() != count {
            // Cabling that follows no pattern still leaves no choice on a switch that is full.
            ports = (1..=self.fabric.node(switch).ports).filter_map(idle).collect();
        }
        if ports.len() == count {
            ports.into_iter().map(Spot::Likely).collect()
        } else {
            vec![Spot::Switch(switch); count]
        }
    }
}
