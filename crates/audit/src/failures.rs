//! What happens when cables or switches are lost.

use std::cmp::Reverse;

use hopweave_flow::Split;
use hopweave_load::{Installed, Loaded};
use hopweave_model::{
    Diagnostic, Fabric, Graph, Levels, LinkId, Part, PathSls, PortId, Routing, Sl2Vl, SwitchId,
};
use hopweave_route::{QuickWeave, RoutingEngine};
use hopweave_verify::{Verdict, check};
use rayon::prelude::*;
use serde::Serialize;

use crate::{Assessment, Scorer};

/// The effect of one loss.
#[derive(Clone, Debug, Serialize)]
pub struct Loss {
    /// Cables lost.
    pub cables: usize,
    /// The host ports that are no longer in the largest subnet.
    pub cut_off: Vec<String>,
    /// Pairs of the other hosts that are not delivered until the fabric is rerouted.
    pub undelivered_until_rerouted: u64,
    /// Table entries that rerouting changed.
    pub changed_entries: usize,
    /// The whole fabric, under its tables.
    pub before: Assessment,
    /// What is left, rerouted.
    pub after: Assessment,
}

/// What is left after a loss, its stale tables and its new routing.
fn reroute(
    subnet: &Loaded,
    installed: &Installed,
    pulled: &[PortId],
    engine: &dyn RoutingEngine,
) -> Result<(Part, Routing, Routing), Diagnostic> {
    let part = Part::new(&subnet.fabric, &subnet.lids, pulled);
    let stale = part.narrow(&subnet.fabric, &installed.routing.lfts);
    let mut request = subnet.request_for(&part)?;
    request.previous = Some(&stale);
    let mut routing = engine.route(&request).map_err(|error| Diagnostic {
        message: format!("after the loss, {}", error.message),
        ..error
    })?;
    let mut stale = Routing::from(stale);
    if let Some(groups) = &mut routing.groups {
        groups.masks = subnet.sl_masks();
        routing.sls =
            installed.routing.sls.in_use().first().map_or(routing.sls, |&sl| PathSls::Constant(sl));
    }
    // Jobs keep their SL, and ports their lanes.
    if let (PathSls::Constant(sl), Some(map)) =
        (&installed.routing.sls, installed.routing.sl2vl.as_shared())
    {
        for routing in [&mut stale, &mut routing].into_iter().filter(|routing| routing.is_plain()) {
            routing.sls = PathSls::Constant(*sl);
            routing.sl2vl = Sl2Vl::shared(map);
        }
    }
    Ok((part, stale, routing))
}

impl Loss {
    /// Pulls the cables at these ports, and reroutes.
    pub fn new(
        subnet: &Loaded,
        installed: &Installed,
        pulled: &[PortId],
        engine: &dyn RoutingEngine,
    ) -> Result<Self, Diagnostic> {
        let fabric = &subnet.fabric;
        let (part, stale, routing) = reroute(subnet, installed, pulled, engine)?;
        let lost = fabric.cables().filter(|(a, b)| pulled.contains(a) || pulled.contains(b));
        Ok(Self {
            cables: lost.count(),
            cut_off: part.cut_off(fabric).iter().map(|&host| fabric.endpoint_name(host)).collect(),
            undelivered_until_rerouted: check(&part.fabric, &stale, &[]).hosts.undelivered,
            changed_entries: routing.lfts.changes_from(&stale.lfts),
            before: Scorer::new(subnet, None).assess(installed),
            after: Scorer::on(&part.fabric, &part.classes(&subnet.classes), subnet.seed)
                .assess(&routing.into()),
        })
    }
}

/// The kind of part that is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum PartKind {
    Switch,
    Cable,
}

/// The harm of losing one switch, or one cable between switches.
#[derive(Clone, Debug, Serialize)]
pub struct Harm {
    kind: PartKind,
    /// The switch, or the two ends of the cable.
    pub name: String,
    /// Host ports that lose the rest of the fabric.
    pub cut_off: u64,
    /// Host-pair routes that cross it now.
    pub routes_broken: u64,
    /// Routes on each link that takes them over, if they spread evenly.
    pub estimated_load: u64,
    /// The routes on the fabric's busiest link after real rerouting, where that was run.
    pub max_routes: Option<u64>,
    /// Whether those new routes have a credit loop.
    pub credit_loop: Option<bool>,
    #[serde(skip)]
    pulled: Vec<PortId>,
}

/// The hosts cut off by the loss of each switch, and of each link. One depth-first search finds
/// the subtrees that have no other way up (Tarjan).
fn cuts(graph: &Graph) -> (Vec<u64>, Vec<u64>) {
    let own: Vec<_> = graph.switches().map(|switch| u64::from(graph.hosts(switch))).collect();
    let all = own.iter().sum::<u64>();
    let count = own.len();
    let mut depth = vec![usize::MAX; count];
    let mut lowest = vec![0; count];
    let mut below = own.clone();
    // By switch: the sum and the largest of the subtrees that hang from it alone.
    let mut hanging = vec![(0, 0); count];
    let mut by_link = vec![0; graph.links().len()];
    let mut stack: Vec<_> =
        graph.switches().take(1).map(|root| (root, None::<LinkId>, graph.out(root))).collect();
    depth[0] = 0;
    while let Some((at, entry, links)) = stack.last_mut() {
        let at = at.index();
        let entry = *entry;
        if let Some(link) = links.find(|&link| Some(graph.link(link).back) != entry) {
            let next = graph.link(link).to;
            if depth[next.index()] == usize::MAX {
                depth[next.index()] = stack.len();
                lowest[next.index()] = stack.len();
                stack.push((next, Some(link), graph.out(next)));
            }
            lowest[at] = lowest[at].min(depth[next.index()]);
            continue;
        }
        stack.pop();
        let Some(link) = entry else { continue };
        let parent = graph.link(link).from.index();
        lowest[parent] = lowest[parent].min(lowest[at]);
        below[parent] += below[at];
        if lowest[at] >= depth[parent] {
            hanging[parent] = (hanging[parent].0 + below[at], hanging[parent].1.max(below[at]));
        }
        if lowest[at] > depth[parent] {
            by_link[link.index()] = below[at].min(all - below[at]);
            by_link[graph.link(link).back.index()] = by_link[link.index()];
        }
    }
    let lost = |(&(sum, largest), own): (&(u64, u64), u64)| all - largest.max(all - own - sum);
    (hanging.iter().zip(own).map(lost).collect(), by_link)
}

/// Links times LIDs, over all the rerouting of one kind of part by a simple engine: about a second.
const REROUTING_WORK: usize = 100_000_000;

/// By port: the routes that the verdict counted, or those of the even split where switches adapt.
fn routes_of(fabric: &Fabric, graph: &Graph, routing: &Routing, verdict: Verdict) -> Vec<u64> {
    let mut routes = verdict.routes;
    let even = Split::of(fabric, graph, routing).map(|split| split.even_routes());
    for (link, even) in graph.links().zip(even.into_iter().flatten()) {
        routes[graph.link(link).port.index()] = even.round() as u64;
    }
    routes
}

/// Every single failure, the worst first: by hosts cut off, then by the busiest link after
/// rerouting. An estimate picks the `rerouted` of each kind to run `engine` on, and orders the
/// rest.
pub fn rank_failures(
    subnet: &Loaded,
    installed: &Installed,
    engine: &dyn RoutingEngine,
    rerouted: Option<usize>,
) -> Result<Vec<Harm>, Diagnostic> {
    let fabric = &subnet.fabric;
    let graph = subnet.request()?.graph;
    let routes = routes_of(
        fabric,
        &graph,
        &installed.routing,
        check(fabric, &installed.routing, &installed.unknown),
    );
    let levels = Levels::recognise(&graph);
    let (by_switch, by_link) = cuts(&graph);
    let load = |link: LinkId| routes[graph.link(link).port.index()];
    // The links of the same switch that lead the same way take over, in either direction.
    let takes_over = |lost: LinkId, is_gone: &dyn Fn(LinkId) -> bool| {
        let from = graph.link(lost).from;
        let height = |switch: SwitchId| levels.as_ref().map(|levels| levels.height(switch));
        let level = height(graph.link(lost).to);
        let alike = || graph.out(from).filter(|&link| height(graph.link(link).to) == level);
        let sent: u64 = alike().map(load).sum();
        let received = alike().map(|link| load(graph.link(link).back)).sum();
        let left = alike().filter(|&link| !is_gone(link)).count() as u64;
        if left == 0 || level < height(from) { 0 } else { sent.max(received).div_ceil(left) }
    };
    let switches = graph.switches().map(|switch| {
        let inward = graph.out(switch).map(|link| graph.link(link).back);
        let estimates =
            inward.map(|link| takes_over(link, &|other| graph.link(other).to == switch));
        let sent: u64 = graph.out(switch).map(load).sum();
        let received =
            u64::from(graph.hosts(switch)) * (fabric.hosts().len() as u64).saturating_sub(1);
        Harm {
            kind: PartKind::Switch,
            name: fabric.node(switch).name.clone(),
            cut_off: by_switch[switch.index()],
            routes_broken: sent + received,
            estimated_load: estimates.max().unwrap_or(0),
            max_routes: None,
            credit_loop: None,
            pulled: fabric.ports_of(switch).collect(),
        }
    });
    let cables = graph.links().filter(|&link| link < graph.link(link).back).map(|link| {
        let ends = [link, graph.link(link).back];
        let [forth, back] = ends.map(|end| takes_over(end, &|other| other == end));
        Harm {
            kind: PartKind::Cable,
            name: ends.map(|end| fabric.port_name(graph.link(end).port)).join(" <-> "),
            cut_off: by_link[link.index()],
            routes_broken: ends.map(load).iter().sum(),
            estimated_load: forth.max(back),
            max_routes: None,
            credit_loop: None,
            pulled: vec![graph.link(link).port],
        }
    });
    let mut all: Vec<_> = switches.chain(cables).collect();
    all.sort_by_key(|harm| Reverse((harm.cut_off, harm.estimated_load, harm.routes_broken)));
    let effort =
        if ["minhop", "updn", "ftree", "ar_updn"].contains(&engine.name()) { 1 } else { 10 };
    let work = effort
        * (graph.links().len() * installed.routing.lfts.addresses().all().len()).max(200_000);
    let rerouted = rerouted.unwrap_or((REROUTING_WORK / work).max(3));
    // Only the busiest link is asked for, so weave need not take its time.
    let engine = if engine.name() == QuickWeave.name() { &QuickWeave } else { engine };
    for group in 1..Harm::GROUPS.len() {
        let worst: Vec<_> =
            all.iter_mut().filter(|harm| harm.group() == group).take(rerouted).collect();
        worst.into_par_iter().try_for_each(|harm| {
            let (part, _, routing) = reroute(subnet, installed, &harm.pulled, engine)?;
            let verdict = check(&part.fabric, &routing, &[]);
            harm.credit_loop = Some(verdict.hosts.cycle.is_some());
            let routes = routes_of(&part.fabric, &Graph::new(&part.fabric), &routing, verdict);
            harm.max_routes = routes.into_iter().max();
            Ok::<_, Diagnostic>(())
        })?;
    }
    all.sort_by_key(|harm| Reverse((harm.cut_off, harm.credit_loop, harm.max_routes)));
    Ok(all)
}

impl Harm {
    /// The headings under which failures are shown.
    pub const GROUPS: [&str; 3] = ["Failures that cut hosts off", "Other switches", "Other cables"];

    /// The failure's place in [`Self::GROUPS`].
    pub fn group(&self) -> usize {
        if self.cut_off > 0 { 0 } else { 1 + usize::from(self.kind == PartKind::Cable) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_search_finds_what_pulling_each_part_does() {
        for seed in 0..40 {
            let spec = [
                "fat-tree:radix=4,levels=3,lost-links=11",
                "random:switches=12,degree=3,hosts=2,lost-links=6",
            ];
            let fabric = hopweave_topo::generate(spec[seed % 2], seed as u64).unwrap();
            let graph = Graph::new(&fabric);
            let lids = hopweave_model::Lids::none(&fabric);
            let cut_off =
                |pulled: Vec<_>| Part::new(&fabric, &lids, &pulled).cut_off(&fabric).len() as u64;
            let by_switch: Vec<_> =
                graph.switches().map(|switch| cut_off(fabric.ports_of(switch).collect())).collect();
            let by_link: Vec<_> =
                graph.links().map(|link| cut_off(vec![graph.link(link).port])).collect();
            assert_eq!(cuts(&graph), (by_switch, by_link), "seed {seed}");
        }
    }
}
