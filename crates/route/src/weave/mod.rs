//! Our engine: safe on one VL on any fabric, balanced for all-to-all, and bent to given traffic.
//!
//! On a tree it keeps to routes that go up and then down. Elsewhere no one start is best for every
//! shape, so it improves several and keeps the best.
//!
//! The constants here and in `balance`, `climb`, `acyclic` and `loads` say what they trade. Unless
//! a comment derives a size, it is a rule of thumb, and no measurement shows it to be the best.

mod general;
mod polish;
mod repair;
mod retune;
mod tailor;

use hopweave_model::{Diagnostic, Levels, Routing};

pub use self::retune::retune;
use self::tailor::{Freedom, tailor};
use crate::climb::climb;
use crate::plane::Senders;
use crate::tree::Tree;
use crate::{Request, RoutingEngine};

/// How much longer than the shortest a tree's routes may be in sum before other starts are tried.
/// Those are slower and not safe to mix, so a few detours round lost cables must not call for them.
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

/// [`Weave`] for a subnet manager that is waiting. Its repairs may keep a little less balance.
pub struct QuickWeave;

impl RoutingEngine for QuickWeave {
    fn name(&self) -> &str {
        Weave.name()
    }

    fn route(&self, request: &Request) -> Result<Routing, Diagnostic> {
        if let Some(previous) = request.previous.filter(|_| request.traffic.is_empty())
            && let Some(levels) = Levels::recognise(&request.graph)
            && let tree = Tree::new(request, &levels)
            && is_short(request, &tree)
            && let Some(lfts) = repair::locally(request, &tree, previous)
        {
            return Ok(lfts.into());
        }
        Weave.route(request)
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
