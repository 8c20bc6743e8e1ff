//! Our engine: safe on one VL on any fabric, balanced for all-to-all, and bent to given traffic.
//!
//! On a tree it keeps to routes that go up and then down. Elsewhere no one start is best for every
//! shape, so it improves several and keeps the best.

mod balance;
mod climb;
mod general;
mod repair;
mod retune;
mod tailor;

use hopweave_model::{Diagnostic, Levels, Lfts, Routing};

use self::balance::balance;
use self::climb::Climber;
pub(crate) use self::repair::shave;
pub use self::retune::retune;
use self::tailor::{Freedom, tailor};
use crate::loads::Loads;
use crate::permitted::Permitted;
use crate::plane::{Plane, Senders, add_loads};
use crate::request::Target;
use crate::tree::Tree;
use crate::{Request, RoutingEngine};

/// How much longer than the shortest a tree's routes may be in sum before other starts are tried.
const MOST_STRETCH: f64 = 1.01;

/// Takes one destination's routes out, finds its cheapest tree at the present loads, and repeats.
pub struct Weave;

impl RoutingEngine for Weave {
    fn name(&self) -> &str {
        "weave"
    }

    fn route(&self, request: &Request) -> Result<Routing, Diagnostic> {
        let graph = &request.graph;
        let senders = Senders::new(request.fabric, &request.classes);
        let tree = Levels::recognise(graph).map(|levels| Tree::new(request, &levels));
        let mut on_tree = None;
        if let Some(tree) = &tree {
            let mut lfts = request.last_hops()?;
            tree.route(request, &mut lfts);
            climb(request, &senders, &tree.permitted, &tree.targets.concat(), &mut lfts);
            if is_short(request, tree) {
                if let Some(previous) = request.previous {
                    lfts = repair::on_tree(request, &senders, tree, previous, lfts);
                }
                tailor(request, &Freedom::Tree(&tree.permitted), &mut lfts);
                return Ok(lfts.into());
            }
            on_tree = Some(lfts);
        }
        general::weave(request, &senders, on_tree)
    }
}

/// Whether up and then down is about as short as any way.
fn is_short(request: &Request, tree: &Tree) -> bool {
    tree.permitted.crossings(&request.graph) as f64 <= MOST_STRETCH * crossings(request) as f64
}

/// The links that all host pairs would cross in sum on shortest paths.
fn crossings(request: &Request) -> u64 {
    let graph = &request.graph;
    let from = |switch| {
        let (hops, order) = graph.search([switch]);
        let sum: u64 =
            order.iter().map(|&to| u64::from(graph.hosts(to)) * u64::from(hops[to.index()])).sum();
        sum * u64::from(graph.hosts(switch))
    };
    graph.switches().filter(|&switch| graph.hosts(switch) > 0).map(from).sum()
}

/// Balances tables that keep to the permitted hops. The LIDs of one switch are listed together.
fn climb(
    request: &Request,
    senders: &Senders,
    permitted: &Permitted,
    targets: &[Target],
    lfts: &mut Lfts,
) {
    let planes = Plane::all(request, senders, targets.iter().copied());
    for plane in &planes {
        let mut climber = Climber::new(&request.graph, permitted, plane);
        let mut loads = Loads::new(request.fabric, &request.graph);
        add_loads(&request.graph, plane.targets.iter().copied(), senders, lfts, &mut loads);
        balance(&mut climber, lfts, &mut loads, 1.015, planes.len());
    }
}
