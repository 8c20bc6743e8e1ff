//! First safe routings for a fabric of any shape, from which `weave` picks the best to improve.

use hopweave_model::{Lfts, NO_ROUTE, PathSls, Routing, Sl, SwitchId};

use super::polish::Polisher;
use crate::acyclic::{Acyclic, centres, dealt_out};
use crate::balance::{Effort, balance};
use crate::channels::Lanes;
use crate::climb::climb;
use crate::column::onward_links;
use crate::engines::{nue, within};
use crate::layers::layered;
use crate::loads::Loads;
use crate::permitted::Permitted;
use crate::plane::{Plane, Senders, add_loads, base_loads};
use crate::{Request, RoutingEngine};

/// A way to a first safe routing.
pub(super) enum Start {
    /// Nue, on these lanes and with this root.
    Nue(Lanes, SwitchId),
    /// Up and then down, from the `n / 2`-th most central root, with ties settled either way.
    UpDown(usize),
    /// Tables that are at hand.
    Given(Lfts),
    /// An engine for one shape.
    Engine(&'static dyn RoutingEngine),
    /// Balanced shortest paths, if the VLs allowed are enough for them.
    Minimal,
}

/// A safe routing, and the dependency graphs within which it can change, unless its SLs depend on
/// the source.
pub(super) struct Candidate<'a> {
    pub routing: Routing,
    pub acyclic: Option<Acyclic<'a>>,
    loads: Loads,
}

impl<'a> Candidate<'a> {
    /// Returns `None` if the start does not suit the fabric or the lanes.
    pub fn new(request: &'a Request, senders: &Senders, start: Start) -> Option<Self> {
        let graph = &request.graph;
        let climbed = |permitted: &Permitted| {
            let mut lfts = within(request, permitted).ok()?;
            let targets = request.targets().concat();
            climb(request, senders, permitted, &targets, Effort::TRIAL, &mut lfts);
            Some(lfts)
        };
        let is_for_shape = matches!(start, Start::Engine(_)) && request.kept_lanes.is_none();
        let routing = match start {
            Start::Nue(lanes, root) => {
                let (acyclic, lfts) = nue(request, senders, lanes, root).ok()?;
                return Some(Self::within(request, senders, acyclic, lfts));
            }
            Start::UpDown(nth) => {
                let root = *centres(graph).get(nth / 2)?;
                climbed(&Permitted::rooted(graph, root, nth % 2 == 0))?.into()
            }
            Start::Given(lfts) => lfts.into(),
            Start::Minimal => climbed(&Permitted::minimal(graph))?.into(),
            Start::Engine(engine) => engine.route(request).ok()?,
        };
        let adoption = |lanes| {
            // Only tables that are made for the shape may do without a kept tree.
            let with_tree = adopted(request, lanes, true, &routing.lfts);
            let may_lack = is_for_shape && lanes != Lanes::ONE;
            with_tree.or_else(|| may_lack.then(|| adopted(request, lanes, false, &routing.lfts))?)
        };
        if let Some((acyclic, lfts)) = request.lanes_on_one_sl().into_iter().find_map(adoption) {
            return Some(Self::within(request, senders, acyclic, lfts));
        }
        if request.one_sl || request.most_vls() == 1 {
            return None;
        }
        let is_safe = routing.sl2vl.as_shared().is_none();
        let routing = if is_safe { routing } else { layered(request, routing.lfts, false).ok()? };
        Some(Self { loads: base_loads(request, senders, &routing.lfts), routing, acyclic: None })
    }

    pub fn within(request: &Request, senders: &Senders, acyclic: Acyclic<'a>, lfts: Lfts) -> Self {
        let loads = base_loads(request, senders, &lfts);
        Self { routing: acyclic.finish(request, lfts), acyclic: Some(acyclic), loads }
    }

    /// Lower is better. Flows that meet more often slow each other, whatever the top load is.
    /// Collisions grow as the square of load, so their root weighs both alike.
    pub fn score(&self, request: &Request) -> f64 {
        // Lanes are a burden to install, and path SLs a hazard, so they must gain more than a tie.
        let burden = match &self.routing {
            routing if routing.sls != PathSls::Constant(Sl(0)) => 1.04,
            routing if !routing.is_plain() => 1.02,
            _ => 1.0,
        };
        // A start that cannot be bent to given traffic must be a quarter better, which is as much
        // balance as bending may give up.
        let is_stiff = self.acyclic.is_none() && !request.traffic.is_empty();
        let balance = f64::from(self.loads.max()) * self.loads.collisions.max(1.0).sqrt();
        balance * burden * if is_stiff { 1.25 } else { 1.0 }
    }

    /// Reroutes each destination by whatever turns stay safe.
    pub fn polished(self, request: &'a Request, senders: &Senders, effort: Effort) -> Self {
        let Some(mut acyclic) = self.acyclic else { return self };
        let graph = &request.graph;
        let mut lfts = self.routing.lfts;
        let planes = Plane::all(request, senders, dealt_out(request).into_iter());
        let mut loads = Loads::new(request.fabric, graph);
        for plane in &planes {
            loads = Loads::new(request.fabric, graph);
            add_loads(graph, plane.targets.iter().copied(), senders, &lfts, &mut loads);
            acyclic.forget_work();
            let mut polisher = Polisher { request, acyclic: &mut acyclic, plane };
            // Flows may meet 5% more often: more than on a tree, as the top is further from ideal.
            balance(&mut polisher, &mut lfts, &mut loads, 1.05, effort.shared_by(planes.len()));
        }
        acyclic.route_others(request, &mut lfts, &mut loads);
        Self::within(request, senders, acyclic, lfts)
    }
}

/// The dependency graph of tables. Returns `None` unless the routes between hosts fit the lanes.
/// Routes that no host takes are made anew where they would close a cycle.
fn adopted<'a>(
    request: &'a Request,
    lanes: Lanes,
    keeps_tree: bool,
    tables: &Lfts,
) -> Option<(Acyclic<'a>, Lfts)> {
    let Request { fabric, graph, .. } = request;
    let targets = request.targets().concat();
    let mut empty = Acyclic::new(request, lanes);
    if keeps_tree && empty.channels.is_by_turn() {
        empty.keep_tree(centres(graph)[0]);
    }
    let mut acyclic = empty.clone();
    let mut lfts = tables.clone();
    if targets.iter().all(|target| acyclic.adopt(target, lfts.column_mut(target.address))) {
        return Some((acyclic, lfts));
    }
    let mut acyclic = empty;
    let count = |column: &[u8]| column.iter().filter(|&&entry| entry != NO_ROUTE).count();
    for target in &targets {
        let whole = tables.column(target.address);
        let column = lfts.column_mut(target.address);
        column.fill(NO_ROUTE);
        column[target.switch.index()] = whole[target.switch.index()];
        let sends = |&switch: &SwitchId| graph.hosts(switch) > 0 && fabric.is_host(target.endpoint);
        for link in graph.switches().filter(sends).flat_map(|s| onward_links(graph, whole, s)) {
            column[graph.link(link).from.index()] = graph.link(link).number;
        }
        let in_use = count(column);
        acyclic.adopt(target, column);
        if count(column) < in_use {
            return None;
        }
    }
    let mut idle = Loads::new(fabric, graph);
    let is_whole = targets
        .iter()
        .all(|target| acyclic.complete(target, lfts.column_mut(target.address), &mut idle));
    is_whole.then_some((acyclic, lfts))
}
