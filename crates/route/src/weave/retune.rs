//! Bends the tables that a fabric has to the traffic that it seems to carry.

use hopweave_model::{Diagnostic, Flow, Levels, Lfts};

use super::tailor::{Freedom, bend, demands_of};
use super::{Weave, is_short, repair};
use crate::acyclic::Acyclic;
use crate::tree::Tree;
use crate::{Request, RoutingEngine};

/// Hops priced for each host, up to the work of a few seconds. The pilot retunes in every round,
/// so it gets less than a plan does. A small fabric, where work is cheap, counts as 256 hosts.
const WORK_PER_HOST: u64 = 16_000;
const MOST_WORK: u64 = 300_000_000;

/// The order of links that the routes to hosts follow, if there is one.
fn order_of(request: &Request, lfts: &Lfts) -> Option<Freedom<'static>> {
    let mut acyclic = Acyclic::new(request, 1);
    let targets = request.targets();
    let mut hosts =
        targets.iter().flatten().filter(|target| request.fabric.is_host(target.endpoint));
    let holds =
        hosts.all(|target| acyclic.adopt(target, &mut lfts.column(target.address).to_vec()));
    holds.then(|| {
        Freedom::Order(
            acyclic.layers.into_iter().map(|turns| turns.into_places()).collect(),
            acyclic.layer_of,
        )
    })
}

/// `from`, with routes moved off the links that these flows overload. A flow's weight is what it
/// asks for in Gb/s, and its source stands for all hosts of that switch. All-to-all load stays
/// close to that of `home`.
pub fn retune(
    request: &Request,
    home: &Lfts,
    from: &Lfts,
    flows: &[Flow],
) -> Result<Lfts, Diagnostic> {
    let fabric = request.fabric;
    let graph = &request.graph;
    let mut lfts = from.clone();
    let tree = Levels::recognise(graph)
        .map(|levels| Tree::new(request, &levels))
        .filter(|tree| is_short(request, tree));
    let freedom = match (&tree, tree.is_none().then(|| order_of(request, from)).flatten()) {
        (Some(tree), _) => {
            let mut permitted = request.last_hops()?;
            tree.route(request, &mut permitted);
            repair::keep_permitted(request, tree, from, &mut permitted);
            fabric.hosts().for_each(|host| {
                lfts.column_mut(host.into()).copy_from_slice(permitted.column(host.into()))
            });
            Freedom::Tree(&tree.permitted)
        }
        (None, Some(order)) => order,
        (None, None) => {
            lfts = Weave.route(&Request { previous: Some(from), ..request.clone() })?.lfts;
            let Some(order) = order_of(request, &lfts) else { return Ok(lfts) };
            order
        }
    };
    let work = (WORK_PER_HOST * fabric.hosts().len().max(256) as u64).min(MOST_WORK);
    bend(
        request,
        &freedom,
        demands_of(fabric, flows, flows.iter().map(|flow| flow.weight)),
        Some(home),
        work,
        &mut lfts,
    );
    Ok(lfts)
}
