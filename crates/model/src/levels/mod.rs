//! Recognises a tree, and each switch's height in it, from the cabling and the chassis.

mod standing;

use std::cmp::Reverse;

use self::standing::Ascent;
use crate::{Fabric, Graph, Slot, SwitchId, most_common};

/// Each switch's height above the leaves.
#[derive(Clone, Debug)]
pub struct Levels {
    height: Vec<u16>,
    count: u16,
}

impl Levels {
    /// Returns `None` unless the fabric is a tree: leaves that have no cables between them hold
    /// at least four fifths of the hosts, or do so together with the line boards of directors.
    ///
    /// Real trees have a few hosts on spines and cores, and leaves with few hosts or none.
    pub fn recognise(graph: &Graph) -> Option<Self> {
        let is_edge = |switch: SwitchId| {
            graph.slot(switch).is_none()
                && 4 * graph.hosts(switch) as usize >= graph.out(switch).len()
                && graph.neighbours(switch).any(|other| graph.slot(other) == Some(Slot::Board))
        };
        if graph.switches().any(is_edge)
            && let Some(levels) = Self::with_leaves(graph, |switch| graph.slot(switch).is_none())
            && levels.level_links(graph) == 0
        {
            return Some(levels);
        }
        let plain = Self::with_leaves(graph, |_| true);
        let is_neat =
            |levels: &Self| levels.level_links(graph) == 0 && levels.has_full_leaves(graph);
        if plain.as_ref().is_some_and(is_neat) {
            return plain;
        }
        // A line board with hosts looks like a leaf, but is an odd number of hops from real ones.
        let fullest = graph.switches().max_by_key(|&switch| (graph.hosts(switch), Reverse(switch)));
        let (hops, _) = graph.search(fullest);
        let of_parity = |parity| Self::with_leaves(graph, |s| hops[s.index()] % 2 == parity);
        let is_true_tree = |levels: &Self| 50 * levels.level_links(graph) < graph.links().len();
        let others = [0, 1].into_iter().filter_map(of_parity).filter(is_true_tree);
        let faults = |levels: &Self| (levels.level_links(graph), levels.oddities(graph));
        plain.into_iter().chain(others).min_by_key(faults)
    }

    /// The reading in which only switches that `may_be_leaf` are leaves by their hosts.
    fn with_leaves(graph: &Graph, may_be_leaf: impl Fn(SwitchId) -> bool) -> Option<Self> {
        let mut crowded = Vec::from_iter(graph.switches().filter(|&switch| {
            graph.hosts(switch) > 0
                && graph.slot(switch) != Some(Slot::Spine)
                && may_be_leaf(switch)
        }));
        crowded.sort_by_key(|&switch| Reverse(graph.hosts(switch)));
        let mut is_taken = vec![false; graph.switches().len()];
        for &switch in &crowded {
            is_taken[switch.index()] = !graph.neighbours(switch).any(|n| is_taken[n.index()]);
        }
        crowded.retain(|switch| is_taken[switch.index()]);
        let sizes = crowded.iter().map(|&leaf| graph.hosts(leaf));
        let usual = most_common(sizes.flat_map(|size| std::iter::repeat_n(size, size as usize)))?;

        // A switch with few hosts may be a core. Seen from the full leaves, it shows which it is.
        let (mut leaves, small): (Vec<_>, Vec<_>) =
            crowded.into_iter().partition(|&leaf| 2 * graph.hosts(leaf) > usual);
        let mut ascent = Ascent::new(graph, &leaves);
        if !small.is_empty() {
            leaves.extend(small.into_iter().filter(|&switch| !ascent.stands(switch)));
            ascent = Ascent::new(graph, &leaves);
        }
        let height = ascent.heights();
        let levels = Self { count: height.iter().max()? + 1, height };
        (levels.has_full_leaves(graph) || levels.has_full_boards(graph)).then_some(levels)
    }

    fn at(&self, height: u16) -> impl Iterator<Item = SwitchId> {
        SwitchId::range(0..self.height.len()).filter(move |&switch| self.height(switch) == height)
    }

    /// Whether the leaves hold four fifths of the hosts.
    fn has_full_leaves(&self, graph: &Graph) -> bool {
        5 * hosts_on(graph, self.at(0)) >= 4 * hosts_on(graph, graph.switches())
    }

    /// Whether nearly all hosts are on leaves, or on boards under spines that have none.
    fn has_full_boards(&self, graph: &Graph) -> bool {
        let is_board = |&switch: &SwitchId| {
            let spines = graph.neighbours(switch).filter(|&other| self.height(other) == 2);
            4 * spines.filter(|&spine| graph.hosts(spine) == 0).count() >= graph.out(switch).len()
        };
        let low = self.at(0).chain(self.at(1).filter(is_board));
        20 * hosts_on(graph, low) >= 19 * hosts_on(graph, graph.switches())
            && 20 * self.level_links(graph) < graph.links().len()
    }

    /// The switches that this reading cannot explain: leaves without hosts, and others with some.
    fn oddities(&self, graph: &Graph) -> usize {
        graph.switches().filter(|&s| (self.height(s) == 0) == (graph.hosts(s) == 0)).count()
    }

    /// The links that do not lead from one level to the next. A true tree has none.
    fn level_links(&self, graph: &Graph) -> usize {
        let links = graph.links().map(|link| graph.link(link));
        links.filter(|link| self.height(link.from).abs_diff(self.height(link.to)) != 1).count()
    }

    /// The switch's height. Leaves are 0.
    #[inline]
    pub fn height(&self, switch: SwitchId) -> u16 {
        self.height[switch.index()]
    }

    /// The number of levels.
    pub fn count(&self) -> u16 {
        self.count
    }

    /// The sets of switches that reach each other without rising above `height`: single leaves
    /// at 0, pods at 1.
    pub fn subtrees(&self, graph: &Graph, height: u16) -> Vec<Vec<SwitchId>> {
        graph.components(|switch| self.height(switch) <= height)
    }

    /// All switches, with those of each subtree together. Subtrees follow their first host's name.
    pub fn order(&self, fabric: &Fabric, graph: &Graph) -> Vec<SwitchId> {
        let hosts = fabric.hosts_by_switch();
        let first_host = |switch: &SwitchId| {
            let without_hosts = fabric.hosts().len() + switch.index();
            hosts[switch.index()].first().map_or(without_hosts, |host| host.index())
        };
        let mut order: Vec<_> = graph.switches().collect();
        let mut key = vec![0; order.len()];
        for height in 0..self.count {
            graph.switches().for_each(|switch| key[switch.index()] = first_host(&switch));
            for members in self.subtrees(graph, height) {
                let first = members.iter().map(first_host).min().unwrap_or_default();
                members.iter().for_each(|member| key[member.index()] = first);
            }
            order.sort_by_key(|switch| key[switch.index()]);
        }
        order
    }
}

fn hosts_on(graph: &Graph, switches: impl Iterator<Item = SwitchId>) -> u32 {
    switches.map(|switch| graph.hosts(switch)).sum()
}
