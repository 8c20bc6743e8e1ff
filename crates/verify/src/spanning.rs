//! One tree for all multicast groups. A group uses the part that joins its members, and waits only
//! where the whole tree does, so one proof holds for whichever hosts join later.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use hopweave_model::{Fabric, Graph, Link, Multicast, PortId, Routing, SwitchId};

use crate::Verdict;
use crate::check::prove;
use crate::waits::Waits;

/// The roots that are tried with shortest branches, and then with branches that bend.
const ROOTS: [usize; 2] = [16, 8];

/// By switch: its port towards the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpanningTree(pub Vec<Option<PortId>>);

impl SpanningTree {
    /// Whether it is in one piece.
    pub fn spans(&self) -> bool {
        self.0.iter().filter(|up| up.is_none()).count() == 1
    }

    /// The part of the tree that joins these ports of switches.
    fn joining(&self, fabric: &Fabric, members: &[PortId]) -> Vec<PortId> {
        let switch_of = |port| fabric.as_switch(fabric.port(port).node);
        let mut beyond = BTreeMap::<PortId, usize>::new();
        for &member in members {
            let mut at = switch_of(member);
            while let Some(up) = at.and_then(|switch| self.0[switch.index()]) {
                *beyond.entry(up).or_default() += 1;
                at = fabric.port(up).peer.and_then(switch_of);
            }
        }
        let mut ports = BTreeSet::from_iter(members.iter().copied());
        for (&up, _) in beyond.iter().filter(|&(_, &count)| count < members.len()) {
            ports.insert(up);
            ports.extend(fabric.port(up).peer);
        }
        ports.into_iter().collect()
    }

    /// The members of these groups, joined by this tree.
    pub fn for_groups(&self, fabric: &Fabric, groups: &Multicast) -> Multicast {
        let is_member = |&port: &PortId| {
            let end = fabric.port(port);
            end.number == 0 || (end.peer.is_some() && !fabric.is_trunk(port))
        };
        let tree = |(&lid, ports): (&u16, &Vec<PortId>)| {
            let members: Vec<_> = ports.iter().copied().filter(is_member).collect();
            (lid, self.joining(fabric, &members))
        };
        Multicast(groups.0.iter().map(tree).collect())
    }

    /// Shortest branches from a central switch, without a proof.
    pub fn unproved(fabric: &Fabric, avoid: &[PortId]) -> Self {
        let grower = Grower::new(fabric, avoid);
        match grower.centres().first() {
            Some(&root) => grower.grow(root, |_, _| true),
            None => Self(Vec::new()),
        }
    }
}

struct Grower<'a> {
    fabric: &'a Fabric,
    graph: Graph,
    /// By port.
    is_avoided: Vec<bool>,
}

impl<'a> Grower<'a> {
    fn new(fabric: &'a Fabric, avoid: &[PortId]) -> Self {
        let mut is_avoided = vec![false; fabric.ports().len()];
        for end in avoid.iter().flat_map(|&port| [Some(port), fabric.port(port).peer]).flatten() {
            is_avoided[end.index()] = true;
        }
        Self { fabric, graph: Graph::new(fabric), is_avoided }
    }

    /// The switches that are in use, by their hops to all hosts. The top of a tree has the nearest
    /// farthest host.
    fn centres(&self) -> Vec<SwitchId> {
        let graph = &self.graph;
        let is_in_use = |&switch: &SwitchId| {
            let mut ports = graph.out(switch).map(|link| graph.link(link).port);
            graph.hosts(switch) > 0 || ports.any(|port| !self.is_avoided[port.index()])
        };
        let mut centres: Vec<_> = graph.switches().filter(is_in_use).collect();
        centres.sort_by_cached_key(|&switch| {
            let (hops, order) = graph.search([switch]);
            let to_hosts = order.iter().filter(|&&to| graph.hosts(to) > 0);
            let hops = to_hosts.map(|to| u32::from(hops[to.index()]));
            (hops.clone().max(), hops.sum::<u32>())
        });
        centres
    }

    /// Grows breadth first. `may_join` is given a link out of the tree, and the tree's ports on the
    /// switch that it leaves. Switches that are left over join by any cable.
    fn grow(
        &self,
        root: SwitchId,
        mut may_join: impl FnMut(&Link, &[PortId]) -> bool,
    ) -> SpanningTree {
        let graph = &self.graph;
        let mut rootwards = vec![None; graph.switches().len()];
        let mut ports = vec![Vec::new(); rootwards.len()];
        let mut joined = vec![root];
        for is_left_over in [false, true] {
            let mut queue = VecDeque::from(joined.clone());
            while let Some(switch) = queue.pop_front() {
                for link in graph.out(switch).map(|link| graph.link(link)) {
                    if link.to == root || rootwards[link.to.index()].is_some() {
                        continue;
                    }
                    let is_open = !self.is_avoided[link.port.index()];
                    if is_left_over || (is_open && may_join(link, &ports[switch.index()])) {
                        let back = graph.link(link.back).port;
                        rootwards[link.to.index()] = Some(back);
                        ports[switch.index()].push(link.port);
                        ports[link.to.index()].push(back);
                        joined.push(link.to);
                        queue.push_back(link.to);
                    }
                }
            }
        }
        SpanningTree(rootwards)
    }

    /// Takes only branches whose turns close no cycle with the waits so far.
    fn grow_within(&self, root: SwitchId, mut waits: Waits) -> SpanningTree {
        self.grow(root, |link, ports| {
            let inward = self.graph.link(link.back).port;
            let both_ways = |&port: &PortId| {
                let arriving = self.fabric.port(port).peer.unwrap_or(port);
                [[arriving, link.port], [inward, port]]
            };
            waits.try_turns(&ports.iter().flat_map(both_ways).collect::<Vec<_>>())
        })
    }
}

/// Proves a routing as [`crate::check`] does. If it is safe, this also seeks a tree that keeps off
/// the cables to `avoid`, and on which a group of all hosts closes no credit loop with it. The
/// `earlier` tree is kept if it will do.
pub fn check_and_span(
    fabric: &Fabric,
    routing: &Routing,
    avoid: &[PortId],
    earlier: Option<&SpanningTree>,
) -> (Verdict, Option<SpanningTree>) {
    let (verdict, waits) = prove(fabric, routing, &[]);
    if !verdict.hosts.is_empty() {
        return (verdict, None);
    }
    let grower = Grower::new(fabric, avoid);
    let to_adapter = |&port: &PortId| {
        let is_of_switch = fabric.as_switch(fabric.port(port).node).is_some();
        is_of_switch && fabric.port(port).peer.is_some() && !fabric.is_trunk(port)
    };
    let members: Vec<_> = fabric.ports().filter(to_adapter).collect();
    // Every candidate is proved here, so the search itself need not be trusted.
    let is_safe = |tree: &SpanningTree| {
        let ports = tree.joining(fabric, &members);
        if ports.iter().any(|&port| fabric.is_trunk(port) && grower.is_avoided[port.index()]) {
            return false;
        }
        let with_tree = waits.copy();
        with_tree.add_multicast(&routing.sl2vl, &Multicast([(0, ports)].into()));
        with_tree.cycle().is_none()
    };
    if let Some(tree) = earlier.filter(|tree| tree.spans() && is_safe(tree)) {
        return (verdict, Some(tree.clone()));
    }
    let centres = grower.centres();
    let spread = |count: usize| centres.iter().step_by(centres.len().div_ceil(count).max(1));
    let shortest = centres.first().into_iter().chain(spread(ROOTS[0]));
    let shortest = shortest.map(|&root| grower.grow(root, |_, _| true));
    let bent = spread(ROOTS[1]).map(|&root| grower.grow_within(root, waits.copy()));
    // Where routes go up and then down, those to the topmost switch only climb, and so will do.
    let along_routes = centres.iter().filter(|&&root| grower.graph.hosts(root) > 0).map(|&root| {
        let column = routing.lfts.column(fabric.endpoint_of(root).into());
        grower.grow(root, |link, _| column[link.to.index()] == grower.graph.link(link.back).number)
    });
    let tree = shortest.chain(along_routes).chain(bent).find(is_safe);
    (verdict, tree)
}
