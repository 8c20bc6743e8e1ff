//! Nue: one search for each destination, inside the dependency graph of its VL.

use hopweave_model::{Diagnostic, Lfts, Routing, SwitchId};

use crate::acyclic::{Acyclic, centres, dealt_out};
use crate::channels::Lanes;
use crate::loads::Loads;
use crate::plane::{Plane, Senders};
use crate::{Request, RoutingEngine};

/// Safe on any number of VLs, at the price of some longer routes. The SL depends on the
/// destination. On a small fabric, several roots for the escape paths are tried.
pub struct Nue;

impl RoutingEngine for Nue {
    fn name(&self) -> &str {
        "nue"
    }

    fn route(&self, request: &Request) -> Result<Routing, Diagnostic> {
        let senders = Senders::new(request.fabric, &request.classes);
        let attempt = |root| {
            let (acyclic, lfts) = nue(request, &senders, request.lanes(), root)?;
            Ok(acyclic.finish(request, lfts))
        };
        super::least_loaded(request, roots(request).into_iter().map(attempt))
    }
}

/// The roots that there is time to try.
fn roots(request: &Request) -> Vec<SwitchId> {
    centres(&request.graph).into_iter().take(request.passes_within(20_000_000).min(24)).collect()
}

/// The spanning tree from `root` holds the escape paths.
pub(crate) fn nue<'a>(
    request: &'a Request,
    senders: &Senders,
    lanes: Lanes,
    root: SwitchId,
) -> Result<(Acyclic<'a>, Lfts), Diagnostic> {
    let Request { fabric, graph, .. } = request;
    let mut lfts = request.last_hops()?;
    let mut acyclic = Acyclic::on_spanning_trees(request, lanes, root, &mut lfts);
    let mut loads = Loads::new(fabric, graph);
    for plane in Plane::all(request, senders, dealt_out(request).into_iter()) {
        loads = Loads::new(fabric, graph);
        for target in &plane.targets {
            plane.set_tolls(graph, target, &lfts, &mut loads);
            let column = lfts.column_mut(target.address);
            acyclic.replace(target, column, senders.to(target), &mut loads, false);
        }
    }
    acyclic.route_others(request, &mut lfts, &mut loads);
    Ok((acyclic, lfts))
}
