//! Routes on a fabric of any shape, by whatever turns keep each VL's dependency graph free of
//! cycles, as in Nue (Domke, Hoefler and Matsuoka).
//!
//! Every LID always has a whole, safe tree. Its turns are held until a better one is complete, so
//! a search that strands a switch can leave it its old route.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use hopweave_model::{Graph, Lfts, LinkId, NO_ROUTE, PathSls, Routing, Sl, SwitchId};

use crate::Request;
use crate::channels::{Channels, Lanes, Wait};
use crate::column::{Carried, onward_links, outwards};
use crate::loads::Loads;
use crate::request::Target;
use crate::turns::Turns;

/// The turns in use, and the VL of each LID.
#[derive(Clone)]
pub(crate) struct Acyclic<'a> {
    graph: &'a Graph,
    pub channels: Arc<Channels<'a>>,
    pub layers: Vec<Turns<'a>>,
    /// By address.
    pub layer_of: Vec<Sl>,
    /// Hops priced so far.
    pub work: u64,
    kept_root: Option<SwitchId>,
    waits: Vec<Wait>,
}

/// Switches with hosts by their hops to all hosts, the most central first. Large fabrics are
/// sampled. A tree grown from a spine would descend and climb again in every pod.
pub(crate) fn centres(graph: &Graph) -> Vec<SwitchId> {
    let total = |&switch: &SwitchId| {
        let (hops, order) = graph.search([switch]);
        let weighted = |s: &SwitchId| u64::from(hops[s.index()]) * u64::from(graph.hosts(*s));
        (order.iter().map(weighted).sum::<u64>(), Reverse(graph.out(switch).len()))
    };
    let mut all: Vec<_> = graph.switches().filter(|&switch| graph.hosts(switch) > 0).collect();
    all.extend(graph.switches().next().filter(|_| all.is_empty()));
    // Each costs a search of the whole graph, so at most 256 are ranked.
    let mut sample: Vec<_> = all.iter().copied().step_by(all.len().div_ceil(256)).collect();
    sample.sort_by_cached_key(total);
    sample
}

/// A spanning tree, by each switch's link towards the root.
fn spanning_tree(graph: &Graph, root: SwitchId) -> Vec<Option<LinkId>> {
    let mut rootwards = vec![None; graph.switches().len()];
    let mut order = vec![root];
    let mut next = 0;
    while let Some(&switch) = order.get(next) {
        next += 1;
        for link in graph.out(switch).map(|link| graph.link(link)) {
            if link.to != root && rootwards[link.to.index()].is_none() {
                rootwards[link.to.index()] = Some(link.back);
                order.push(link.to);
            }
        }
    }
    rootwards
}

impl<'a> Acyclic<'a> {
    /// No routes yet.
    pub fn new(request: &'a Request, lanes: Lanes) -> Self {
        let channels = Arc::new(Channels::new(request, lanes));
        let count = if let Lanes::ByDestination(count) = lanes { count } else { 1 };
        let layers = vec![Turns::new(channels.clone()); count];
        let layer_of = vec![Sl(0); request.addresses.all().len()];
        Self {
            graph: &request.graph,
            channels,
            layers,
            layer_of,
            work: 0,
            kept_root: None,
            waits: Vec::new(),
        }
    }

    /// Takes for good the turns of a spanning tree, on which multicast is then safe too. That is
    /// needed only where turns choose lanes, since those leave routes free to block every tree.
    pub fn keep_tree(&mut self, root: SwitchId) {
        if !self.channels.is_by_turn() {
            return;
        }
        let graph = self.graph;
        let rootwards = spanning_tree(graph, root);
        let is_branch = |link: LinkId| {
            let ends = [link, graph.link(link).back];
            ends.iter().any(|&end| rootwards[graph.link(end).from.index()] == Some(end))
        };
        let after = |link: LinkId| {
            let onward = graph.out(graph.link(link).to);
            onward.filter(move |&next| next != graph.link(link).back && is_branch(next))
        };
        for first in graph.links().filter(|&link| is_branch(link)) {
            for route in after(first)
                .flat_map(|second| after(second).map(move |third| [first, second, third]))
            {
                let wait = self.channels.first_wait(route.into_iter());
                assert!(wait.is_none_or(|wait| self.layers[0].take(wait)), "a tree has no cycle");
            }
        }
        self.kept_root = Some(root);
    }

    /// Routes the LID of the kept tree's root along that tree, which is where a proof looks for it.
    pub fn show_tree(&self, request: &Request, lfts: &mut Lfts) {
        let Some(root) = self.kept_root else { return };
        let column = lfts.column_mut(request.fabric.endpoint_of(root).into());
        for link in spanning_tree(self.graph, root).into_iter().flatten() {
            column[self.graph.link(link).from.index()] = self.graph.link(link).number;
        }
    }

    /// Shares the switches out among the VLs, and routes each VL's LIDs along a spanning tree.
    pub fn on_spanning_trees(
        request: &'a Request,
        lanes: Lanes,
        root: SwitchId,
        lfts: &mut Lfts,
    ) -> Self {
        let graph = &request.graph;
        let mut acyclic = Self::new(request, lanes);
        acyclic.keep_tree(root);
        let layers = acyclic.layers.len();
        let targets = request.targets();
        let rootwards = spanning_tree(graph, root);
        // Near switches share a VL, since their routes take like turns.
        let mut order = Vec::new();
        let mut stack = vec![root];
        while let Some(switch) = stack.pop() {
            order.push(switch);
            let leads_here = |link: &LinkId| {
                rootwards[graph.link(*link).to.index()] == Some(graph.link(*link).back)
            };
            stack.extend(graph.out(switch).filter(leads_here).map(|link| graph.link(link).to));
        }
        let hosts = request.fabric.hosts().len().max(1);
        let mut before = 0;
        for switch in order {
            let layer = Sl((before * layers / hosts).min(layers - 1) as u8);
            before += graph.hosts(switch) as usize;
            let entry = |link: &Option<LinkId>| link.map_or(0, |link| graph.link(link).number);
            let mut column: Vec<_> = rootwards.iter().map(entry).collect();
            let mut at = switch;
            while let Some(link) = rootwards[at.index()] {
                at = graph.link(link).to;
                column[at.index()] = graph.link(graph.link(link).back).number;
            }
            for target in &targets[switch.index()] {
                column[switch.index()] = lfts.get(switch, target.address);
                lfts.column_mut(target.address).copy_from_slice(&column);
                acyclic.layer_of[target.address.index()] = layer;
                assert!(
                    acyclic.adopt(target, lfts.column_mut(target.address)),
                    "a tree has no cycle"
                );
            }
        }
        acyclic
    }

    /// Takes the turns of a column, and clears the entries that lead nowhere or would close a
    /// cycle. Returns whether all stay.
    pub fn adopt(&mut self, target: &Target, column: &mut [u8]) -> bool {
        let graph = self.graph;
        let turns = &mut self.layers[usize::from(self.layer_of[target.address.index()].0)];
        let mut order = Vec::new();
        let mut kept = vec![false; column.len()];
        outwards(graph, column, target.switch, &mut order);
        for switch in order {
            let route = || onward_links(graph, column, switch);
            kept[switch.index()] = route().next().is_none_or(|link| {
                kept[graph.link(link).to.index()]
                    && self.channels.first_wait(route()).is_none_or(|wait| turns.take(wait))
            });
        }
        for (entry, _) in column.iter_mut().zip(&kept).filter(|(_, kept)| !**kept) {
            *entry = NO_ROUTE;
        }
        !kept.contains(&false)
    }

    fn layer(&self, target: &Target) -> usize {
        usize::from(self.layer_of[target.address.index()].0)
    }

    fn release(&mut self, target: &Target, column: &[u8]) {
        let layer = self.layer(target);
        for wait in self.channels.waits_of(column) {
            self.layers[layer].release(wait);
        }
    }

    /// The routing, with its lanes.
    pub fn finish(&self, request: &Request, lfts: Lfts) -> Routing {
        let sls = if self.layer_of.iter().any(|&layer| layer != Sl(0)) {
            PathSls::PerDestination(self.layer_of.clone())
        } else {
            PathSls::Constant(Sl(0))
        };
        Routing::new(lfts, sls, self.channels.sl2vl(request.fabric))
    }

    /// The loaded links of a column, and the routes that each switch carries.
    fn tree(&self, column: &[u8], senders: &[u32]) -> Carried {
        let mut carried = Carried::default();
        carried.trace(self.graph, column, senders);
        carried
    }

    /// Grows a tree by the cheapest safe turns, which it takes, and counts the switches that it
    /// reaches. A pinned switch keeps its `old` entry.
    fn grow(
        &mut self,
        target: &Target,
        old: &[u8],
        pinned: &[bool],
        cost: &impl Fn(LinkId) -> f32,
        new_turn: f32,
    ) -> (Vec<u8>, usize) {
        self.work += 2 * self.graph.links().len() as u64;
        let graph = self.graph;
        let layer = self.layer(target);
        let channels = &*self.channels;
        let turns = &mut self.layers[layer];
        let mut column = vec![NO_ROUTE; old.len()];
        let mut reached = 0;
        let mut heap = BinaryHeap::new();
        // By switch: its best offer so far, which is final once it has an entry.
        let mut best = vec![(f32::INFINITY, None::<LinkId>); old.len()];
        let wait_at = |best: &[(f32, Option<LinkId>)], link| {
            let onward = |&link: &LinkId| best[graph.link(link).to.index()].1;
            channels.first_wait(std::iter::successors(Some(link), onward))
        };
        let offer = |turns: &Turns, best: &mut [(f32, Option<LinkId>)], link: LinkId| {
            let hop = graph.link(link);
            let (so_far, _) = best[hop.to.index()];
            let from = hop.from.index();
            let total = so_far + cost(link);
            if total >= best[from].0 || (pinned[from] && old[from] != hop.number) {
                return None;
            }
            let wait = wait_at(best, link);
            let is_new = wait.is_some_and(|wait| !turns.is_used(wait));
            let total = total + if is_new { new_turn } else { 0.0 };
            let is_open = total < best[from].0 && wait.is_none_or(|wait| !turns.was_refused(wait));
            if !is_open {
                return None;
            }
            best[from] = (total, Some(link));
            Some(Reverse((total.to_bits(), hop.from)))
        };
        best[target.switch.index()].0 = 0.0;
        heap.push(Reverse((0, target.switch)));
        while let Some(Reverse((bits, switch))) = heap.pop() {
            let (total, link) = best[switch.index()];
            if column[switch.index()] != NO_ROUTE || bits != total.to_bits() {
                continue;
            }
            let wait = link.and_then(|link| wait_at(&best, link));
            let is_joined =
                |column: &[u8], link: LinkId| column[graph.link(link).to.index()] != NO_ROUTE;
            if wait.is_some_and(|wait| !turns.take(wait)) {
                best[switch.index()] = (f32::INFINITY, None);
                let others = graph.out(switch).filter(|&link| is_joined(&column, link));
                heap.extend(others.filter_map(|link| offer(turns, &mut best, link)).last());
                continue;
            }
            column[switch.index()] =
                link.map_or(old[switch.index()], |link| graph.link(link).number);
            reached += 1;
            let inward = graph.out(switch).filter(|&link| !is_joined(&column, link));
            heap.extend(inward.filter_map(|out| offer(turns, &mut best, graph.link(out).back)));
        }
        (column, reached)
    }

    /// A whole tree, whose turns are taken. Returns `None` only if `old` is not whole.
    fn search(
        &mut self,
        target: &Target,
        old: &[u8],
        mut pinned: Vec<bool>,
        cost: impl Fn(LinkId) -> f32,
        new_turn: f32,
    ) -> Option<Vec<u8>> {
        loop {
            let (column, reached) = self.grow(target, old, &pinned, &cost, new_turn);
            if reached == old.len() {
                return Some(column);
            }
            self.release(target, &column);
            let graph = self.graph;
            let mut progress = false;
            let stranded = graph.switches().filter(|switch| column[switch.index()] == NO_ROUTE);
            for link in stranded.flat_map(|switch| onward_links(graph, old, switch)) {
                progress |= !std::mem::replace(&mut pinned[graph.link(link).from.index()], true);
            }
            if !progress {
                return None;
            }
        }
    }

    /// Gives a LID a new tree, and adds it to `loads`, which must lack the old one. With `keep`,
    /// the entries that it has stay if they can. Returns `false` if no whole tree was found.
    pub fn replace(
        &mut self,
        target: &Target,
        column: &mut [u8],
        senders: Option<&[u32]>,
        loads: &mut Loads,
        keep: bool,
    ) -> bool {
        // A price for each hop keeps routes short. It grows with the load, to keep its weight.
        let hop = 1.0 + 0.1 * loads.mean();
        // A new turn may bar later ones, so it costs part of a hop. A tree that carries nothing
        // should take no turn that another could use better, however long its way round.
        let new_turn = hop * if senders.is_some() { 0.3 } else { 100.0 };
        let cost = |link| hop + loads.price(link, 0, 1);
        let kept = column.iter().map(|&entry| keep && entry != NO_ROUTE).collect();
        let mut search = |pinned| self.search(target, column, pinned, cost, new_turn);
        let found = search(kept).or_else(|| search(vec![false; column.len()]));
        let Some(found) = found else { return false };
        self.release(target, column);
        column.copy_from_slice(&found);
        if let Some(senders) = senders {
            loads.add(&self.tree(column, senders).tree);
        }
        true
    }

    /// Fills the empty entries of a column, and keeps the others. Returns whether that was safe.
    pub fn complete(&mut self, target: &Target, column: &mut [u8], idle: &mut Loads) -> bool {
        let before = column.to_vec();
        let stays = |(old, new): (&u8, &u8)| *old == NO_ROUTE || old == new;
        self.replace(target, column, None, idle, true) && before.iter().zip(&*column).all(stays)
    }

    pub fn forget_work(&mut self) {
        self.work = 0;
        self.layers.iter_mut().for_each(|turns| turns.work = 0);
    }

    /// Replaces a whole tree, if a cheaper one is found.
    pub fn regrow(
        &mut self,
        target: &Target,
        column: &mut [u8],
        senders: &[u32],
        loads: &mut Loads,
    ) -> bool {
        let graph = self.graph;
        let Carried { tree: old, through, .. } = self.tree(column, senders);
        loads.remove(&old);
        // All trees have their turns by now, so length counts for more than in `replace`, and a new
        // turn for less.
        let hop = 1.0 + 0.5 * loads.mean();
        let cost = |link: LinkId| {
            hop + loads.price(link, 0, through[graph.link(link).from.index()].max(1))
        };
        let found = self.search(target, column, vec![false; column.len()], cost, hop * 0.05);
        let found = found.expect("the old tree is whole");
        let new = self.tree(&found, senders).tree;
        let gains = loads.cost(&new) < loads.cost(&old);
        self.release(target, if gains { column } else { &found });
        if gains {
            column.copy_from_slice(&found);
        }
        loads.add(if gains { &new } else { &old });
        gains
    }

    /// Moves single switches, with all that they carry, to cheaper neighbours.
    pub fn nudge(
        &mut self,
        target: &Target,
        column: &mut [u8],
        senders: &[u32],
        loads: &mut Loads,
    ) -> bool {
        let graph = self.graph;
        let Carried { tree, mut through, .. } = self.tree(column, senders);
        loads.remove(&tree);
        let mut moved = false;
        let mut offers = Vec::new();
        for switch in tree.iter().rev().map(|&(link, _)| graph.link(link).from) {
            let routes = through[switch.index()];
            let old = graph.link_from(switch, column[switch.index()]);
            let Some(old) = old.filter(|_| routes > 0) else { continue };
            for l in onward_links(graph, column, switch) {
                through[graph.link(l).from.index()] -= routes;
            }
            let price = |first: LinkId, limit: f32| {
                let mut cost = loads.price(first, 0, routes);
                for link in onward_links(graph, column, graph.link(first).to) {
                    let from = graph.link(link).from;
                    cost += loads.price(link, through[from.index()], routes);
                    if from == switch || cost >= limit {
                        return f32::INFINITY;
                    }
                }
                cost
            };
            // A smaller gain may be rounding, and the switch could move to and fro.
            let limit = price(old, f32::INFINITY) * 0.9999;
            offers.clear();
            offers.extend(graph.out(switch).map(|link| (price(link, limit), link)));
            offers.retain(|&(cost, _)| cost < limit);
            offers.sort_by(|a, b| a.0.total_cmp(&b.0));
            self.work += 4 * graph.out(switch).len() as u64;
            moved |= offers.iter().any(|&(_, link)| self.redirect(target, column, old, link));
            for l in onward_links(graph, column, switch) {
                through[graph.link(l).from.index()] += routes;
            }
        }
        let left = |switch: SwitchId| {
            Some((graph.link_from(switch, column[switch.index()])?, through[switch.index()]))
        };
        loads.add(&graph.switches().filter_map(left).collect::<Vec<_>>());
        moved
    }

    /// Changes one entry, if all the turns that this needs are safe.
    fn redirect(&mut self, target: &Target, column: &mut [u8], old: LinkId, new: LinkId) -> bool {
        let layer = self.layer(target);
        let turns = &mut self.layers[layer];
        self.channels.waits_through(column, new, &mut self.waits);
        if !turns.take_all(&self.waits) {
            return false;
        }
        self.channels.waits_through(column, old, &mut self.waits);
        self.waits.iter().for_each(|&wait| turns.release(wait));
        column[self.graph.link(new).from.index()] = self.graph.link(new).number;
        true
    }

    /// Gives each LID without host traffic the tree of a host on its switch, or else one of its
    /// own.
    pub fn route_others(&mut self, request: &Request, lfts: &mut Lfts, loads: &mut Loads) {
        loads.set_tolls(self.graph, None, &[]);
        for targets in request.targets() {
            let first = targets[0];
            if !request.fabric.is_host(first.endpoint) {
                self.replace(&first, lfts.column_mut(first.address), None, loads, false);
            }
            let mut model = lfts.column(first.address).to_vec();
            for target in targets[1..].iter().filter(|t| !request.fabric.is_host(t.endpoint)) {
                model[target.switch.index()] = lfts.get(target.switch, target.address);
                self.release(target, lfts.column(target.address));
                lfts.column_mut(target.address).copy_from_slice(&model);
                self.layer_of[target.address.index()] = self.layer_of[first.address.index()];
                self.adopt(target, lfts.column_mut(target.address));
            }
        }
    }
}

/// Host LIDs, with the first host of every switch before the second of any, so that all switches
/// get a share of the turns.
pub(crate) fn dealt_out(request: &Request) -> Vec<Target> {
    let numbered =
        request.targets().into_iter().flat_map(|targets| targets.into_iter().enumerate());
    let mut hosts: Vec<_> =
        numbered.filter(|(_, target)| request.fabric.is_host(target.endpoint)).collect();
    hosts.sort_by_key(|&(nth, _)| nth);
    hosts.into_iter().map(|(_, target)| target).collect()
}
