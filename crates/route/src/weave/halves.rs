//! A dragonfly on one VL.
//!
//! Its shortest routes loop because a local link carries packets both before and after their global
//! hop. So each group's links are parted: one half leads out of the group and the other half in.
//! A half lacks some direct links, and takes two or more hops in their place, in a fixed order.

use hopweave_model::{Diagnostic, Lfts, Random, Shape, SwitchId};

use crate::Request;
use crate::engines::{least_used, unsuited};
use crate::permitted::Hop;

/// Swaps tried in the search for an order, for each local link of a group.
const SWAPS: usize = 60;
/// The search grows as the cube of a group's size. Switches of 64 ports give groups of 32.
const MOST_MEMBERS: usize = 32;

/// A local link, by the places of its ends in their group.
type Local = (usize, usize);

/// By member: the members that it may forward to, on the way to `goal` over links in their order.
/// Also gives the hops in sum, in which a member without a way counts for many.
fn ways(links: &[Local], size: usize, goal: usize) -> (Vec<Vec<usize>>, usize) {
    let mut next = vec![Vec::new(); size];
    // By member that has a way: the earliest link that it may take.
    let mut earliest = vec![None; size];
    earliest[goal] = Some(links.len());
    let mut left = size - 1;
    let mut hops = 0;
    while left > 0 {
        hops += left;
        let known = earliest.clone();
        for (place, &(from, to)) in links.iter().enumerate().rev() {
            if known[from].is_none() && known[to].is_some_and(|onward| place < onward) {
                left -= usize::from(next[from].is_empty());
                next[from].push(to);
                earliest[from] = Some(place);
            }
        }
        if known == earliest {
            return (next, hops + left * size);
        }
    }
    (next, hops)
}

/// The local links of a group, in an order whose two halves each join all members in few hops.
fn order(size: usize, seed: u64) -> Vec<Local> {
    let pairs = (0..size).flat_map(|from| (0..size).map(move |to| (from, to)));
    let mut links = Vec::from_iter(pairs.filter(|(from, to)| from != to));
    let mut random = Random::new(seed, "halves", 0);
    random.shuffle(&mut links);
    let hops = |links: &[Local]| {
        let halves = links.chunks(links.len() / 2);
        halves.flat_map(|half| (0..size).map(|goal| ways(half, size, goal).1)).sum::<usize>()
    };
    let mut least = hops(&links);
    for _ in 0..(SWAPS * links.len()).min(10_000) {
        let [a, b] = [(); 2].map(|()| random.below(links.len()));
        links.swap(a, b);
        let tried = hops(&links);
        if tried <= least { least = tried } else { links.swap(a, b) }
    }
    links
}

/// Fails unless the fabric is a dragonfly with a cable between every two groups, and with the
/// local cables that the routes need.
pub(super) fn in_halves(request: &Request) -> Result<Lfts, Diagnostic> {
    let graph = &request.graph;
    let groups = match Shape::recognise(graph) {
        Shape::Dragonfly(groups) if groups.members[0].len() <= MOST_MEMBERS => groups,
        _ => return Err(unsuited("weave", "a dragonfly", request)),
    };
    let size = groups.members[0].len();
    let links = order(size, request.seed);
    let (out, inward) = links.split_at(links.len() / 2);
    let [out, inward] =
        [out, inward].map(|half| Vec::from_iter((0..size).map(|goal| ways(half, size, goal).0)));
    let group = |switch: SwitchId| groups.group_of[switch.index()];
    let mut member = vec![0; groups.group_of.len()];
    for members in &groups.members {
        members.iter().enumerate().for_each(|(place, switch)| member[switch.index()] = place);
    }
    // By group, then by other group: the members with a cable to that one.
    let mut gates = vec![vec![Vec::new(); groups.members.len()]; groups.members.len()];
    for link in graph.links().map(|link| graph.link(link)) {
        gates[group(link.from)][group(link.to)].push(member[link.from.index()]);
    }
    least_used(request, 1, None, |switch, target, _, hops| {
        let here = member[switch.index()];
        let gates = &gates[group(switch)][group(target)];
        let all = graph.out(switch).map(|link| Hop { link, to: graph.link(link).to });
        let next = if group(switch) == group(target) {
            &inward[member[target.index()]][here]
        } else if gates.contains(&here) || gates.is_empty() {
            return hops.extend(all.filter(|hop| group(hop.to) == group(target)));
        } else {
            // All of a group head for one gate, so that their routes agree.
            &out[gates[target.index() % gates.len()]][here]
        };
        let is_next =
            |to: SwitchId| group(to) == group(switch) && next.contains(&member[to.index()]);
        hops.extend(all.filter(|hop| is_next(hop.to)));
    })
}
