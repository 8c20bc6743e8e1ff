//! Switches that the capture lacks. One leaves the same ports idle on all its neighbours, and a
//! leaf also leaves a group of servers without one rail.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hopweave_model::{SwitchId, counted, most_common};

use super::case::{idle_port, port_numbers};
use super::servers::Lack;
use super::tree::Tree;
use super::{Case, Finding, Rank, Repair, Spot};

/// More switches' worth of idle ports than this is room to grow, unless servers say otherwise.
const MOST_ABSENT: usize = 2;

/// Siblings, with the parents that most of them have.
struct Block {
    height: u16,
    children: Vec<SwitchId>,
    parents: Vec<SwitchId>,
    /// The cables from one child to one parent.
    width: usize,
}

/// Ports of the same numbers that are idle on several switches.
struct Gap {
    switches: Vec<SwitchId>,
    numbers: Vec<u8>,
    /// The switches that the ports on either side lead to.
    flanks: Vec<SwitchId>,
}

#[derive(Default)]
struct Absence {
    height: u16,
    /// On its parents.
    above: Option<Gap>,
    /// On its children.
    below: Option<Gap>,
    /// The adapters that would hang from it, as places among all lacks.
    lacks: Vec<usize>,
}

/// The missing switches of a tree.
#[derive(Default)]
pub(super) struct Absences(Vec<Absence>);

fn blocks(tree: &Tree) -> Vec<Block> {
    let mut order: Vec<_> = tree.graph.switches().filter(|&s| tree.total(s) > 0).collect();
    order.sort_by_key(|&switch| Reverse(tree.parents(switch).len()));
    let mut is_placed = vec![false; tree.graph.switches().len()];
    let mut blocks = Vec::new();
    for switch in order {
        if is_placed[switch.index()] {
            continue;
        }
        let mut children = tree.siblings(switch);
        children.retain(|child| !std::mem::replace(&mut is_placed[child.index()], true));
        let mut pattern = tree.pattern(&children);
        pattern.retain(|_, cables| *cables > 0);
        if let Some(width) = most_common(pattern.values().copied()) {
            let parents = pattern.into_keys().collect();
            blocks.push(Block { height: tree.levels.height(switch), children, parents, width });
        }
    }
    blocks
}

fn is_idle_on_all(tree: &Tree, switches: &[SwitchId], number: u8) -> bool {
    switches.iter().all(|&switch| idle_port(tree.fabric, switch, number).is_some())
}

/// The gaps in an otherwise unbroken run of ports from `switches` to `others`, one for each switch
/// that would fill them. `others` is in order.
fn gaps(tree: &Tree, switches: &[SwitchId], others: &[SwitchId], width: usize) -> Vec<Gap> {
    let mut reached = BTreeMap::<u8, Vec<SwitchId>>::new();
    for link in switches.iter().flat_map(|&switch| tree.graph.out(switch)) {
        let link = tree.graph.link(link);
        if others.binary_search(&link.to).is_ok() {
            reached.entry(link.number).or_default().push(link.to);
        }
    }
    let mut usual = reached.iter().filter(|(_, far)| 2 * far.len() > switches.len());
    let Some(((&first, _), (&last, _))) = usual.next().zip(usual.next_back()) else {
        return Vec::new();
    };
    let idle: Vec<_> = (first..last).filter(|number| !reached.contains_key(number)).collect();
    let is_pattern = switches.len() >= 2 && others.len() >= 3 && idle.len().is_multiple_of(width);
    if !is_pattern || !idle.iter().all(|&number| is_idle_on_all(tree, switches, number)) {
        return Vec::new();
    }
    let gap = |numbers: &[u8]| {
        let sides = [reached.range(..numbers[0]).next_back(), reached.range(numbers[0]..).next()];
        let flanks = sides.into_iter().filter_map(|side| most_common(side?.1.iter().copied()));
        Gap { switches: switches.to_vec(), numbers: numbers.to_vec(), flanks: flanks.collect() }
    };
    idle.chunks(width).map(gap).collect()
}

/// The ports on which all of a block's children lack the uplinks that the rest of their level has.
fn gaps_by_level(tree: &Tree, block: &Block) -> Vec<Gap> {
    let usual = tree.usual(block.children[0]);
    let lacking = usual.saturating_sub(block.parents.len() * block.width);
    if lacking == 0 || block.children.len() < 2 {
        return Vec::new();
    }
    let Some(whole) = tree.level(block.height).find(|&switch| tree.total(switch) == usual) else {
        return Vec::new();
    };
    let numbers = |parent| Vec::from_iter(tree.between(whole, parent).iter().map(|l| l.number));
    let mut bundles: Vec<_> = tree.parents(whole).map(numbers).collect();
    bundles.retain(|numbers| numbers.iter().all(|&n| is_idle_on_all(tree, &block.children, n)));
    let gap = |numbers| Gap { switches: block.children.clone(), numbers, flanks: Vec::new() };
    bundles.into_iter().map(gap).collect()
}

/// The only ports that a block's parents have left, if they are those of one child.
fn last_gap(tree: &Tree, block: &Block) -> Option<Gap> {
    let numbers = (1..u8::MAX).filter(|&number| is_idle_on_all(tree, &block.parents, number));
    let numbers: Vec<_> = numbers.collect();
    let switches = block.parents.clone();
    (numbers.len() == block.width).then_some(Gap { switches, numbers, flanks: Vec::new() })
}

/// The lacks that no leaf has room for, by the leaf that is missing.
fn bereft(lacks: &[Lack]) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (at, lack) in lacks.iter().enumerate().filter(|(_, lack)| lack.leaf.is_none()) {
        groups.entry((lack.first_leaf, lack.rail)).or_default().push(at);
    }
    groups.into_values().filter(|group| group.len() >= 2).collect()
}

impl Absences {
    pub fn find(tree: &Tree, lacks: &[Lack]) -> Self {
        let blocks = blocks(tree);
        let mut absences = Vec::new();
        for block in &blocks {
            let mut below = gaps_by_level(tree, block);
            if below.is_empty() {
                below = gaps(tree, &block.children, &block.parents, block.width);
            }
            if below.len() <= MOST_ABSENT {
                let height = block.height + 1;
                let absence = |gap| Absence { height, below: Some(gap), ..Absence::default() };
                absences.extend(below.into_iter().map(absence));
            }
        }
        let mut groups = bereft(lacks);
        for block in &blocks {
            let above = gaps(tree, &block.parents, &block.children, block.width);
            let is_few = above.len() <= MOST_ABSENT;
            for gap in above {
                let height = block.height;
                let mut absence = Absence { height, ..Absence::default() };
                if height == 0 {
                    absence.lacks = take_nearest(&mut groups, lacks, &gap);
                }
                // A switch between two levels leaves a gap on both.
                let is_half = |half: &Absence| half.height == height && half.above.is_none();
                if absences.iter().any(is_half) {
                    let mut halves = absences.iter_mut().filter(|half| is_half(half));
                    if let Some(half) = halves.find(|half| half.would_reach(tree, &gap)) {
                        half.above = Some(gap);
                    }
                } else if is_few || !absence.lacks.is_empty() {
                    absences.push(Absence { above: Some(gap), ..absence });
                }
            }
        }
        // The first or last leaf leaves no gap. Several such groups are servers of another build,
        // and a leaf without hosts may be the one that they should be on.
        let has_empty_leaf = tree.level(0).any(|leaf| tree.graph.hosts(leaf) == 0);
        if groups.len() == 1 && !has_empty_leaf {
            let of_leaves = blocks.iter().filter(|block| block.height == 0);
            let mut room: Vec<_> = of_leaves.filter_map(|block| last_gap(tree, block)).collect();
            let above = room.pop().filter(|_| room.is_empty());
            absences.push(Absence { above, lacks: groups.remove(0), ..Absence::default() });
        }
        Self(absences)
    }

    /// How many uplinks of this switch would lead to missing switches.
    pub fn uplinks_of(&self, switch: SwitchId) -> usize {
        let gaps = self.0.iter().filter_map(|absence| absence.below.as_ref());
        gaps.filter(|gap| gap.switches.contains(&switch)).map(|gap| gap.numbers.len()).sum()
    }

    /// The places of the lacks that a missing leaf explains.
    pub fn explained(&self) -> BTreeSet<usize> {
        self.0.iter().flat_map(|absence| &absence.lacks).copied().collect()
    }

    pub fn finding(&self, tree: &Tree, lacks: &[Lack]) -> Option<Finding> {
        let is_borne_out = |absence: &Absence| absence.above.is_some() && !absence.lacks.is_empty();
        let rank = if self.0.iter().any(is_borne_out) { Rank::Error } else { Rank::Warning };
        let cases = self.0.iter().zip(1..).map(|(absence, number)| {
            let role = if absence.height == 0 { "leaf" } else { "switch" };
            let name = match self.0.len() {
                1 => format!("the missing {role}"),
                _ => format!("missing {role} {number}"),
            };
            absence.case(tree, lacks, &name)
        });
        let help = "see that the switch is installed, has power and has started, before any of its \
                    cables; if it was never meant to be there, accept it in a baseline";
        Finding::new(("missing_switch", rank), "Switches that are missing", help, cases)
    }
}

/// Takes the group of servers that a missing leaf would serve: one that is on the leaves beside it,
/// if there is any.
fn take_nearest(groups: &mut Vec<Vec<usize>>, lacks: &[Lack], gap: &Gap) -> Vec<usize> {
    let nearness = |&at: &usize| {
        let leaves = &lacks[groups[at][0]].leaves;
        gap.flanks.iter().filter(|flank| leaves.contains(flank)).count()
    };
    let nearest = (0..groups.len()).rev().max_by_key(nearness);
    nearest.map(|at| groups.remove(at)).unwrap_or_default()
}

impl Gap {
    fn in_words(&self, tree: &Tree, side: &str) -> String {
        let name = |&switch: &SwitchId| tree.fabric.node(switch).name.as_str();
        let verb = if self.numbers.len() == 1 { "is" } else { "are" };
        let ports = port_numbers(&self.numbers);
        let mut text =
            format!("{ports} {verb} idle on all {} switches {side}", self.switches.len());
        if self.flanks.is_empty() {
            text += &format!(", such as {}", name(&self.switches[0]));
        } else if let [left, right] = &self.flanks[..] {
            text += &format!(", between the cables of {} and {}", name(left), name(right));
        }
        text
    }

    /// Each idle port, with the port by which a flank reaches the same switch.
    fn cables(&self, tree: &Tree, name: &str) -> Vec<[Spot; 2]> {
        let mut cables = Vec::new();
        for &switch in &self.switches {
            let links = || tree.graph.out(switch).map(|link| tree.graph.link(link));
            let bundle = |&flank: &SwitchId| {
                let alike = links().filter(|link| link.to == flank);
                Vec::from_iter(alike.map(|link| tree.far_number(link)))
            };
            let whole = self.flanks.iter().map(bundle).find(|far| far.len() == self.numbers.len());
            for (at, &number) in self.numbers.iter().enumerate() {
                let far = Spot::Absent(name.to_owned(), whole.as_ref().map(|far| far[at]));
                let idle = idle_port(tree.fabric, switch, number);
                cables.extend(idle.map(|port| [Spot::Likely(port), far]));
            }
        }
        cables
    }
}

impl Absence {
    /// Whether the other parents of its children reach their own parents on the ports of this gap.
    fn would_reach(&self, tree: &Tree, gap: &Gap) -> bool {
        let children = self.below.iter().flat_map(|below| &below.switches);
        let mut others = children.flat_map(|&child| tree.parents(child));
        others.any(|other| tree.uplinks(other).any(|up| gap.numbers.contains(&tree.far_number(up))))
    }

    fn case(&self, tree: &Tree, lacks: &[Lack], name: &str) -> Case {
        let fabric = tree.fabric;
        let lacks: Vec<_> = self.lacks.iter().map(|&at| &lacks[at]).collect();
        let mut signs = Vec::new();
        let mut cables = Vec::new();
        for (gap, side) in [(&self.above, "above it"), (&self.below, "below it")] {
            if let Some(gap) = gap {
                signs.push(gap.in_words(tree, side));
                cables.extend(gap.cables(tree, name));
            }
        }
        let idle = cables.iter().filter_map(|ends| match ends[0] {
            Spot::Likely(port) => Some(port),
            _ => None,
        });
        let idle = idle.collect();
        if let Some(first) = lacks.first() {
            let servers = Vec::from_iter(lacks.iter().map(|lack| lack.server.as_str())).join(", ");
            signs.push(format!(
                "{} have {} of their {} rails: {servers}",
                counted(lacks.len(), "server"),
                first.ports.len(),
                first.whole
            ));
        }
        for lack in &lacks {
            cables.push([lack.adapter(), Spot::Absent(name.to_owned(), lack.number)]);
        }
        let what = match self.height {
            0 => "a leaf".to_owned(),
            height => format!("a switch of level {}", height + 1),
        };
        let text = format!("{what} is missing: {}", signs.join("; "));
        let mut case = Case::at(fabric, idle, cables.len() as f64, text);
        case.subjects.extend(lacks.iter().map(|lack| lack.subject(fabric)));
        if case.ports.is_empty() {
            case.ports = lacks.iter().flat_map(|lack| &lack.ports).copied().collect();
        }
        let action = format!("bring up {name} first; then see that this link comes up");
        let repair = |ends| Repair { ends, action: action.clone() };
        case.repairs = cables.into_iter().map(repair).collect();
        case
    }
}
