//! Mends tables after a change of cabling, with as few new entries as keep the balance.
//!
//! Entries that must change do so first. Others then move only off links above a ceiling, and each
//! pays a toll, which falls until the top load is close to that of fresh tables.

use hopweave_model::Lfts;

use super::polish::Polisher;
use crate::Request;
use crate::acyclic::{Acyclic, centres, dealt_out};
use crate::balance::Pass;
use crate::channels::Lanes;
use crate::climb::{Climber, group};
use crate::loads::Loads;
use crate::permitted::Ways;
use crate::plane::{Plane, Senders, add_loads};
use crate::tree::Tree;

/// How far the top load may stay above that of fresh tables. Off a tree the old entries fix most of
/// the dependency graph, and fresh tables would need a drain, so more is allowed if need be.
/// Less slack changes more entries. docs/routing.md promises both figures.
const SLACKS: [f32; 2] = [1.05, 1.15];

/// The tolls for one changed entry, in turn, as multiples of the ceiling for each host moved.
/// They start high, so that the changes that gain most come first, and about halve. Most come
/// twice, since one move makes room for another. The last makes a change nearly free.
const TOLLS: [f32; 12] = [8.0, 8.0, 4.0, 2.0, 1.0, 1.0, 0.5, 0.5, 0.2, 0.2, 0.05, 0.05];

/// How far a local repair may leave the top load above its lower bound. One more leaf's routes are
/// 6% of a link on a tree of radix 36, so less would often be out of reach.
const LOCAL_SLACK: f32 = 1.08;

/// A lost cable overloads some links of the few switches around it.
const MOST_HOT_LINKS: usize = 256;

/// Presses each plane down to its ceiling. `pass` reroutes a plane once. Returns whether all got
/// there.
fn press<'a>(
    request: &Request,
    planes: Vec<Plane<'a>>,
    [previous, fresh]: [&'a Lfts; 2],
    slack: f32,
    lfts: &mut Lfts,
    mut pass: impl FnMut(&Plane, &mut Lfts, &mut Loads, usize),
) -> bool {
    let Request { fabric, graph, .. } = request;
    for mut plane in planes {
        let loads_of = |lfts: &Lfts| {
            let mut loads = Loads::new(fabric, graph);
            add_loads(graph, plane.targets.iter().copied(), plane.senders, lfts, &mut loads);
            loads
        };
        let mut loads = loads_of(lfts);
        let ceiling = slack * loads_of(fresh).max();
        for (turn, toll) in TOLLS.iter().enumerate() {
            // Aiming lower leaves room for the last routes that must go somewhere: by 1%, and by 2%
            // more in each of the last five turns, when the other choice is fresh tables.
            loads.ceiling = ceiling * (0.99 - 0.02 * turn.saturating_sub(6) as f32);
            plane.previous = Some((previous, toll * group(request) * ceiling));
            if turn == 0 || loads.max() > ceiling {
                pass(&plane, lfts, &mut loads, turn);
            }
            if loads.max() <= ceiling {
                break;
            }
        }
        if loads.max() > ceiling {
            return false;
        }
    }
    true
}

/// Takes each entry of `previous` that is a permitted hop.
pub(super) fn keep_permitted(request: &Request, tree: &Tree, previous: &Lfts, lfts: &mut Lfts) {
    let graph = &request.graph;
    let mut ways = Ways::default();
    for targets in &tree.targets {
        tree.permitted.find_every_way(targets[0].switch, &mut ways);
        for target in targets {
            for &switch in &ways.order {
                let old = graph.link_from(switch, previous.get(switch, target.address));
                if ways.from(switch).iter().any(|hop| Some(hop.link) == old) {
                    lfts.set(switch, target.address, previous.get(switch, target.address));
                }
            }
        }
    }
}

/// Returns `None` if the old tables cannot be brought close to `fresh`.
pub(super) fn on_tree(
    request: &Request,
    senders: &Senders,
    tree: &Tree,
    previous: &Lfts,
    fresh: &Lfts,
) -> Option<Lfts> {
    let graph = &request.graph;
    let mut lfts = fresh.clone();
    keep_permitted(request, tree, previous, &mut lfts);
    if lfts == *fresh {
        return Some(lfts);
    }
    let planes = Plane::all(request, senders, tree.targets.iter().flatten().copied());
    let pass = |plane: &Plane, lfts: &mut Lfts, loads: &mut Loads, turn| {
        _ = Climber::new(graph, &tree.permitted, plane).pass(lfts, loads, turn)
    };
    press(request, planes, [previous, fresh], SLACKS[0], &mut lfts, pass).then_some(lfts)
}

/// Mends a tree without making fresh tables, by moving only LIDs that use a link above the ceiling.
/// That is set by the busiest leaf's share, below which no tables can go. Returns `None` if it is
/// not reached, or if classes of host or mixed rates make that bound unsure.
pub(super) fn locally(request: &Request, tree: &Tree, previous: &Lfts) -> Option<Lfts> {
    let Request { fabric, graph, classes, .. } = request;
    let mut rates = fabric.trunks().map(|port| fabric.rate(port));
    let first = rates.next()?;
    if rates.any(|rate| rate != first)
        || classes.storage.contains(&true)
        || classes.partitions.is_some()
    {
        return None;
    }
    let hosts = fabric.hosts().len() as f32;
    let share = |switch| {
        let own = graph.hosts(switch) as f32;
        own * (hosts - own) / graph.out(switch).len() as f32
    };
    let least_routes = graph.switches().map(share).fold(0.0, f32::max);
    let senders = Senders::new(fabric, classes);
    let mut lfts = request.last_hops().ok()?;
    tree.route(request, &mut lfts);
    keep_permitted(request, tree, previous, &mut lfts);
    for plane in Plane::all(request, &senders, tree.targets.iter().flatten().copied()) {
        let mut loads = Loads::new(fabric, graph);
        add_loads(graph, plane.targets.iter().copied(), &senders, &lfts, &mut loads);
        let per_route = loads.max() / *loads.routes().iter().max()? as f32;
        let ceiling = LOCAL_SLACK * least_routes * per_route;
        for (turn, toll) in TOLLS.iter().enumerate() {
            let hot = graph.links().filter(|&link| loads.load(link) > ceiling);
            let hot: Vec<_> = hot.map(|link| graph.link(link)).collect();
            if hot.is_empty() {
                break;
            }
            // With this many, the fault is not local, and the passes would save nothing.
            if hot.len() > MOST_HOT_LINKS {
                return None;
            }
            let mut targets = plane.targets.clone();
            targets
                .retain(|to| hot.iter().any(|link| lfts.get(link.from, to.address) == link.number));
            // Aiming at about the bound spreads the routes thinly. Aiming higher lets them pile up.
            loads.ceiling = 0.94 * ceiling;
            let previous = Some((previous, toll * group(request) * ceiling));
            let part = Plane { targets, senders: &senders, previous };
            Climber::new(graph, &tree.permitted, &part).pass(&mut lfts, &mut loads, turn);
        }
        if loads.max() > ceiling {
            return None;
        }
    }
    Some(lfts)
}

/// Returns `None` if the old tables leave no safe way to some switch, or cannot be brought close to
/// `fresh`.
pub(super) fn off_tree<'a>(
    request: &'a Request,
    senders: &Senders,
    lanes: Lanes,
    previous: &Lfts,
    fresh: &Lfts,
) -> Option<(Acyclic<'a>, Lfts)> {
    let graph = &request.graph;
    let mut lfts = previous.clone();
    let mut acyclic = Acyclic::new(request, lanes);
    acyclic.keep_tree(centres(graph)[0]);
    let mut others = request.targets().concat();
    others.retain(|target| !request.fabric.is_host(target.endpoint));
    let mut loads = Loads::new(request.fabric, graph);
    let mut broken = Vec::new();
    for target in dealt_out(request).into_iter().chain(others) {
        lfts.set(target.switch, target.address, fresh.get(target.switch, target.address));
        if acyclic.adopt(&target, lfts.column_mut(target.address)) {
            add_loads(graph, std::iter::once(target), senders, &lfts, &mut loads);
        } else {
            broken.push(target);
        }
    }
    for target in broken {
        let column = lfts.column_mut(target.address);
        if !acyclic.replace(&target, column, senders.to(&target), &mut loads, true) {
            return None;
        }
    }
    SLACKS.into_iter().find_map(|slack| {
        let mut acyclic = acyclic.clone();
        let mut lfts = lfts.clone();
        let planes = Plane::all(request, senders, dealt_out(request).into_iter());
        let pass = |plane: &Plane, lfts: &mut Lfts, loads: &mut Loads, turn| {
            _ = Polisher { request, acyclic: &mut acyclic, plane }.pass(lfts, loads, turn)
        };
        press(request, planes, [previous, fresh], slack, &mut lfts, pass).then_some((acyclic, lfts))
    })
}
