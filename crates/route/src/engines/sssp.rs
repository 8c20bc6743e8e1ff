//! Shortest paths, balanced over the whole fabric one destination after another, and made safe by
//! VLs or not at all.

use hopweave_model::{Diagnostic, Lfts, Routing};

use crate::climb::shave;
use crate::column::Carried;
use crate::layers::layered;
use crate::loads::Loads;
use crate::permitted::{Permitted, Ways};
use crate::{Request, RoutingEngine};

/// Each destination takes the shortest paths that carry the fewest routes so far. Nothing in it
/// prevents a credit loop.
pub struct Sssp;

/// [`Sssp`], with an SL for each path.
pub struct Dfsssp;

/// One shortest path for each pair of switches, with one SL for both directions.
pub struct Lash;

impl RoutingEngine for Sssp {
    fn name(&self) -> &str {
        "sssp"
    }

    fn route(&self, request: &Request) -> Result<Routing, Diagnostic> {
        Ok(shortest(request, Trees::PerLid)?.into())
    }
}

impl RoutingEngine for Dfsssp {
    fn name(&self) -> &str {
        "dfsssp"
    }

    fn route(&self, request: &Request) -> Result<Routing, Diagnostic> {
        layered(request, shortest(request, Trees::PerLid)?, false)
    }
}

impl RoutingEngine for Lash {
    fn name(&self) -> &str {
        "lash"
    }

    fn route(&self, request: &Request) -> Result<Routing, Diagnostic> {
        if request.addresses.all().len() > request.fabric.endpoints().len() {
            let message = "lash has one path for each pair of switches, so it has no use for LMC";
            return Err(Diagnostic::error("route::unsuited", message, "use LMC 0, or dfsssp"));
        }
        let kinds = [Trees::PerSwitch, Trees::FirstPort, Trees::FirstFound].into_iter();
        super::least_loaded(
            request,
            kinds.map(|kind| layered(request, shortest(request, kind)?, true)),
        )
    }
}

/// How shortest paths are chosen.
#[derive(Clone, Copy, PartialEq)]
enum Trees {
    /// By load, for each LID.
    PerLid,
    /// By load, for all LIDs of a switch together.
    PerSwitch,
    /// For each switch, by the lowest port. On a regular fabric that needs few VLs.
    FirstPort,
    /// For each switch, by the neighbour that a search from it finds first.
    FirstFound,
}

/// The first sweep places each destination without knowing of the later ones. So further sweeps
/// place each again, at a price that rises steeply near the top load, and the best is kept.
fn shortest(request: &Request, kind: Trees) -> Result<Lfts, Diagnostic> {
    let Request { fabric, graph, .. } = request;
    let permitted = Permitted::minimal(graph);
    let mut ways = Ways::default();
    let mut lfts = request.last_hops()?;
    let mut loads = Loads::new(fabric, graph);
    let mut cost = vec![0.0; graph.switches().len()];
    let mut weights = Vec::new();
    let mut carried = Carried::default();
    let mut best = None::<(f32, Lfts)>;
    let senders: Vec<_> = graph.switches().map(|switch| graph.hosts(switch)).collect();
    let mut groups = request.targets();
    groups.sort_by_key(|targets| std::cmp::Reverse(graph.hosts(targets[0].switch)));
    let by_load = matches!(kind, Trees::PerLid | Trees::PerSwitch);
    for sweep in 0..if by_load { request.passes_within(20_000_000).clamp(2, 8) } else { 1 } {
        for targets in &groups {
            let first = targets[0];
            permitted.find_ways(first.switch, &mut ways);
            let mut found = vec![0.0; cost.len()];
            if kind == Trees::FirstFound {
                graph
                    .search([first.switch])
                    .1
                    .iter()
                    .zip(0..)
                    .for_each(|(at, nth)| found[at.index()] = nth as f32);
            }
            let hosts = targets.iter().filter(|target| fabric.is_host(target.endpoint)).count();
            let sharing = if kind == Trees::PerLid { 1 } else { hosts as u32 };
            for target in targets {
                let is_host = fabric.is_host(target.endpoint);
                if target.address != first.address && !(kind == Trees::PerLid && is_host) {
                    ways.order
                        .iter()
                        .for_each(|&at| lfts.set(at, target.address, lfts.get(at, first.address)));
                    continue;
                }
                let siblings = request.addresses.of(target.endpoint).take(target.offset);
                loads.set_tolls(
                    graph,
                    None,
                    &siblings.map(|address| lfts.column(address)).collect::<Vec<_>>(),
                );
                let column = lfts.column_mut(target.address);
                weights.clear();
                weights
                    .extend(senders.iter().map(|senders| senders * sharing * u32::from(is_host)));
                if sweep > 0 {
                    carried.trace(graph, column, &weights);
                    loads.remove(&carried.tree);
                }
                cost[target.switch.index()] = 0.0;
                for &switch in &ways.order {
                    let mut best = (f32::INFINITY, ways.from(switch)[0].link);
                    for hop in ways.from(switch) {
                        let total = if by_load {
                            loads.price(hop.link, 0, 1) + cost[hop.to.index()]
                        } else {
                            found[hop.to.index()]
                        };
                        if total < best.0 {
                            best = (total, hop.link);
                        }
                    }
                    cost[switch.index()] = best.0;
                    column[switch.index()] = graph.link(best.1).number;
                }
                carried.trace(graph, column, &weights);
                loads.add(&carried.tree);
            }
        }
        loads.ceiling = (loads.mean() + loads.max()) / 2.0;
        best =
            best.filter(|best| best.0 <= loads.max()).or_else(|| Some((loads.max(), lfts.clone())));
        if loads.max() <= 1.05 * loads.mean() {
            break;
        }
    }
    let (top, mut lfts) = best.expect("there is a first sweep");
    // A whole tree may be too much for a link, so a few are split.
    if kind == Trees::PerLid && top > 1.1 * loads.mean() {
        shave(request, &permitted, &mut lfts, 1);
    }
    Ok(lfts)
}
