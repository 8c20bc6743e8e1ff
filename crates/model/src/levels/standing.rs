//! Which switches stand above those that lie between them and the leaves, and which hang below.
//!
//! Distance from the leaves cannot tell: a core and a leaf without hosts are both two hops away. A
//! switch stands if it joins leaves that its neighbours below do not. That needs no neat pods.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Graph, Slot, SwitchId, UNREACHED};

/// Beyond this many leaves, neighbours in the list share a bit, which bounds the memory.
const MOST_BITS: usize = 4096;

/// A set of leaves.
#[derive(Clone)]
struct Leaves(Vec<u64>);

impl Leaves {
    fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, more)| *word |= more);
    }

    fn count(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    fn bits(&self) -> impl Iterator<Item = usize> {
        (0..64 * self.0.len()).filter(|bit| self.0[bit / 64] >> (bit % 64) & 1 == 1)
    }

    fn holds(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(word, other)| other & !word == 0)
    }
}

/// A fabric as seen from some leaves.
pub(super) struct Ascent<'a> {
    graph: &'a Graph,
    hops: Vec<u16>,
    /// The switches that the leaves reach, the nearest first.
    order: Vec<SwitchId>,
    stands: Vec<bool>,
}

impl<'a> Ascent<'a> {
    pub fn new(graph: &'a Graph, leaves: &[SwitchId]) -> Self {
        let (hops, order) = graph.search(leaves.iter().copied());
        let stands = hops.iter().map(|&hops| hops == 1).collect();
        let mut ascent = Self { graph, hops, order, stands };
        if ascent.order.last().is_some_and(|last| ascent.hops[last.index()] > 1) {
            ascent.raise(leaves);
        }
        ascent
    }

    pub fn stands(&self, switch: SwitchId) -> bool {
        self.stands[switch.index()]
    }

    /// By switch. One that hangs is a level below its neighbours on the way to the leaves.
    pub fn heights(&self) -> Vec<u16> {
        let mut height = vec![0; self.hops.len()];
        for &switch in &self.order {
            let inner = self.around(switch, -1).map(|inner| height[inner.index()]).max();
            height[switch.index()] = match inner {
                Some(inner) if self.stands(switch) => inner + 1,
                _ => u16::saturating_sub(inner.unwrap_or(0), 1),
            };
        }
        height
    }

    /// The neighbours that are this many hops further from the leaves.
    fn around(&self, switch: SwitchId, further: i16) -> impl Iterator<Item = SwitchId> {
        let hops = self.hops[switch.index()].checked_add_signed(further).unwrap_or(UNREACHED);
        self.graph.neighbours(switch).filter(move |other| self.hops[other.index()] == hops)
    }

    fn raise(&mut self, leaves: &[SwitchId]) {
        let graph = self.graph;
        let joins = self.joiners(leaves);
        let widest_leaf = leaves.iter().map(|&leaf| self.width(leaf)).max().unwrap_or(0);
        let mut tops = Vec::new();
        for index in (0..self.order.len()).rev() {
            let switch = self.order[index];
            let hops = self.hops[switch.index()];
            if hops < 2 {
                break;
            }
            let all_inner_are = |slot| self.around(switch, -1).all(|s| graph.slot(s) == Some(slot));
            let bears = self.around(switch, 1).any(|outer| self.stands(outer));
            self.stands[switch.index()] = match graph.slot(switch) {
                Some(Slot::Spine) => self.around(switch, -1).any(|s| graph.slot(s).is_some()),
                Some(Slot::Board) if all_inner_are(Slot::Spine) => false,
                None if hops == 2 && all_inner_are(Slot::Board) && self.is_in_director(switch) => {
                    bears
                }
                _ if bears || joins[switch.index()] => true,
                // An empty leaf is cabled like the others, and leads to no hosts.
                _ => {
                    hops == 2
                        && (3 * self.width(switch) > 4 * widest_leaf
                            || self.around(switch, 1).any(|board| graph.hosts(board) > 0))
                }
            };
            if hops == 2 && self.stands(switch) && !bears && graph.slot(switch).is_none() {
                tops.push(switch);
            }
        }
        for edge in self.edges_among(&tops) {
            self.stands[edge.index()] = false;
        }
    }

    /// The number of different neighbours.
    fn width(&self, switch: SwitchId) -> usize {
        self.graph.neighbours(switch).collect::<FxHashSet<_>>().len()
    }

    /// Whether the boards that a switch is cabled to have spines of their own above them.
    fn is_in_director(&self, switch: SwitchId) -> bool {
        let is_spine = |other| self.graph.slot(other) == Some(Slot::Spine);
        self.around(switch, -1).all(|board| self.around(board, 1).any(is_spine))
    }

    /// By switch: whether it reaches half as many leaves again as any neighbour below it, or two
    /// leaves that no switch of that level has both of.
    fn joiners(&self, leaves: &[SwitchId]) -> Vec<bool> {
        let bits = leaves.len().min(MOST_BITS);
        let none = Leaves(vec![0; bits.div_ceil(64)]);
        let mut reach = vec![none.clone(); self.hops.len()];
        for (nth, leaf) in leaves.iter().enumerate() {
            let bit = nth * bits / leaves.len();
            reach[leaf.index()].0[bit / 64] |= 1 << (bit % 64);
        }
        let mut joins = vec![false; self.hops.len()];
        let mut counts = vec![1; self.hops.len()];
        let same_level = |a: &SwitchId, b: &SwitchId| self.hops[a.index()] == self.hops[b.index()];
        let levels = Vec::from_iter(self.order.chunk_by(same_level));
        for pair in levels.windows(2) {
            // By leaf: those with which it shares a switch of the lower level. Few fabrics need it.
            let mut joined = None;
            for &switch in pair[1] {
                let mut all = none.clone();
                let mut largest = 0;
                for inner in self.around(switch, -1) {
                    all.add(&reach[inner.index()]);
                    largest = largest.max(counts[inner.index()]);
                }
                let count = all.count();
                joins[switch.index()] = 2 * count >= 3 * largest
                    || count > largest && {
                        let joined = joined.get_or_insert_with(|| {
                            let mut joined = vec![none.clone(); bits];
                            for lower in pair[0].iter().map(|lower| &reach[lower.index()]) {
                                lower.bits().for_each(|leaf| joined[leaf].add(lower));
                            }
                            joined
                        });
                        all.bits().any(|leaf| !joined[leaf].holds(&all))
                    };
                counts[switch.index()] = count;
                reach[switch.index()] = all;
            }
        }
        joins
    }

    /// An edge switch with few hosts or none joins line boards too. But a director's spines are
    /// cabled alike, and it is not like them.
    fn edges_among(&self, tops: &[SwitchId]) -> Vec<SwitchId> {
        let graph = self.graph;
        let distinct = |switch| {
            let mut boards = Vec::from_iter(self.around(switch, -1));
            boards.sort_unstable();
            boards.dedup();
            boards
        };
        let boards = Vec::from_iter(tops.iter().copied().map(distinct));
        let mut above = FxHashMap::<SwitchId, Vec<usize>>::default();
        for (top, boards) in boards.iter().enumerate() {
            boards.iter().for_each(|&board| above.entry(board).or_default().push(top));
        }
        // The boards that a top shares with each other one, squared so that twins count most.
        let mut shared = vec![0_usize; tops.len()];
        let mut kinship_of = |top: usize| {
            let others = || boards[top].iter().flat_map(|board| &above[board]);
            others().filter(|&&other| other != top).for_each(|&other| shared[other] += 1);
            others().map(|&other| std::mem::take(&mut shared[other]).pow(2)).sum::<usize>()
        };
        let kinship = Vec::from_iter((0..tops.len()).map(&mut kinship_of));
        let is_edge = |&top: &usize| {
            let peers = boards[top].iter().flat_map(|board| &above[board]);
            let usual = peers.copied().max_by_key(|&peer| kinship[peer]).unwrap_or(top);
            let likeness = (kinship[top] + 1) as f64 / (kinship[usual] + 1) as f64;
            let common = boards[top].iter().filter(|board| boards[usual].contains(board)).count();
            let strays = 4 * common < 3 * boards[top].len();
            let bundle =
                |top: usize| self.around(tops[top], -1).count() as f64 / boards[top].len() as f64;
            let is_bundled = bundle(top) > 1.4 * bundle(usual);
            // A worn spine has few boards too, but no hosts, strangers or thick bundles.
            match graph.hosts(tops[top]) {
                0 => likeness < 0.4 && (strays || is_bundled),
                _ => likeness < 0.4 || likeness < 0.9 && (strays || is_bundled),
            }
        };
        (0..tops.len()).filter(is_edge).map(|top| tops[top]).collect()
    }
}
