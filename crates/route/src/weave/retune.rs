//! Bends the tables that a fabric has to the traffic that it seems to carry.

use hopweave_model::{Diagnostic, Flow, Lfts};

use super::freedom::Freedom;
use super::tailor::{bend, demands_of};
use super::{Weave, repair, short_tree};
use crate::acyclic::Acyclic;
use crate::channels::Lanes;
use crate::{Request, RoutingEngine};

/// Hops priced for each host, up to the work of a few seconds. The pilot retunes in every round,
/// so the work follows the size. A small fabric, where it is cheap, counts as 256 hosts.
const WORK_PER_HOST: u64 = 16_000;
const MOST_WORK: u64 = 300_000_000;

/// The order of links that the routes to hosts follow, if there is one.
fn order_of<'a>(request: &'a Request, lfts: &Lfts) -> Option<Freedom<'a>> {
    let mut acyclic = Acyclic::new(request, Lanes::ONE);
    let targets = request.targets();
    let mut hosts =
        targets.iter().flatten().filter(|target| request.fabric.is_host(target.endpoint));
    let holds =
        hosts.all(|target| acyclic.adopt(target, &mut lfts.column(target.address).to_vec()));
    holds.then(|| Freedom::Order(Box::new(acyclic)))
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
    let mut lfts = from.clone();
    let tree = short_tree(request);
    let freedom = if let Some(tree) = &tree {
        let mut permitted = request.last_hops()?;
        tree.route(request, &mut permitted);
        repair::keep_permitted(request, tree, from, &mut permitted);
        for host in fabric.hosts() {
            lfts.column_mut(host.into()).copy_from_slice(permitted.column(host.into()));
        }
        Freedom::Tree(&tree.permitted)
    } else if let Some(order) = order_of(request, from) {
        order
    } else {
        // Only whole tables without a credit loop can be bent, so these are mended first.
        lfts = Weave.route(&Request { previous: Some(from), ..request.clone() })?.lfts;
        let Some(order) = order_of(request, &lfts) else { return Ok(lfts) };
        order
    };
    let work = (WORK_PER_HOST * fabric.hosts().len().max(256) as u64).min(MOST_WORK);
    let demands = demands_of(fabric, flows, flows.iter().map(|flow| flow.weight));
    bend(request, &freedom, demands, Some(home), work, &mut lfts);
    Ok(lfts)
}
