//! Minimal routes on a dragonfly: local, global, local. A packet that comes in by a global cable
//! and leaves by a local one moves to VL 1, so one SL serves all paths.

use hopweave_model::{Diagnostic, Graph, Groups, Link, Routing, Shape, SwitchId, Vl, VlMap};

use super::local::least_used;
use crate::layers::out_of_vls;
use crate::permitted::Hop;
use crate::{Request, RoutingEngine};

/// Gives the hops from a switch towards another that keep a route local, global, local.
pub(crate) fn dragonfly_hops(
    graph: &Graph,
    groups: &Groups,
) -> impl Fn(SwitchId, SwitchId) -> Vec<Hop> {
    let group = |switch: SwitchId| groups.group_of[switch.index()];
    let mut reaches = vec![vec![false; groups.members.len()]; groups.group_of.len()];
    graph
        .links()
        .map(|link| graph.link(link))
        .for_each(|link| reaches[link.from.index()][group(link.to)] = true);
    move |switch, target| {
        let leads_on = |hop: &Hop| match group(target) {
            goal if goal == group(switch) => hop.to == target,
            goal if reaches[switch.index()][goal] => group(hop.to) == goal,
            goal => group(hop.to) == group(switch) && reaches[hop.to.index()][goal],
        };
        graph
            .out(switch)
            .map(|link| Hop { link, to: graph.link(link).to })
            .filter(leads_on)
            .collect()
    }
}

/// At most one global hop, on two VLs.
pub struct Dragonfly;

impl RoutingEngine for Dragonfly {
    fn name(&self) -> &str {
        "dragonfly"
    }

    fn route(&self, request: &Request) -> Result<Routing, Diagnostic> {
        let Request { fabric, graph, .. } = request;
        // The smallest dragonflies are rings or prisms too.
        let groups =
            Groups::recognise(graph).filter(|_| !matches!(Shape::recognise(graph), Shape::Tree(_)));
        let groups = groups.ok_or_else(|| super::unsuited("dragonfly", "a dragonfly", request))?;
        if request.most_vls() < 2 {
            return Err(out_of_vls(1));
        }
        let group = |switch: SwitchId| groups.group_of[switch.index()];
        let offer = dragonfly_hops(graph, &groups);
        let lfts =
            least_used(request, 1, None, |switch, target, _, hops| *hops = offer(switch, target))?;
        let mut routing = Routing::from(lfts);
        let is_local = |link: &&Link| group(link.from) == group(link.to);
        for switch in graph.switches() {
            let links = || graph.out(switch).map(|link| graph.link(link));
            for (input, output) in links()
                .filter(|link| !is_local(link))
                .flat_map(|input| links().filter(is_local).map(move |output| (input, output)))
            {
                routing.sl2vl.set(fabric, input.number, output.port, VlMap::from_fn(|_| Vl(1)));
            }
        }
        Ok(routing)
    }
}
