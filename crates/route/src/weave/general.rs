//! `weave` where up and then down is not enough.

use hopweave_model::{Diagnostic, Lfts, PathSls, Routing, Sl, SwitchId};
use rayon::prelude::*;

use super::polish::Polisher;
use super::repair;
use super::tailor::{Freedom, tailor};
use crate::acyclic::{Acyclic, centres, dealt_out};
use crate::balance::balance;
use crate::climb::climb;
use crate::engines::{Dor, Dragonfly, MinHop, nue, roots};
use crate::layers::layered;
use crate::loads::Loads;
use crate::permitted::Permitted;
use crate::plane::{Plane, Senders, add_loads, base_loads};
use crate::{Request, RoutingEngine};

/// Hops in one pass, summed over the roots that are tried. The root matters most on a small fabric,
/// which gets up to eight; a large one gets one, since each start is balanced in full.
const WORK: usize = 2_000_000;

/// A way to a first safe routing.
enum Start {
    /// Nue, with this many VLs and this root.
    Nue(usize, SwitchId),
    /// Up and then down, from the `n / 2`-th most central root, with ties settled either way.
    UpDown(usize),
    /// Tables that the tree's own way gave.
    Given(Lfts),
    /// An engine for one shape.
    Engine(&'static dyn RoutingEngine),
    /// Balanced shortest paths, if the VLs allowed are enough for them.
    Minimal,
}

/// A safe routing, and the dependency graphs within which it can change, unless its SLs depend on
/// the source.
struct Candidate<'a> {
    routing: Routing,
    acyclic: Option<Acyclic<'a>>,
    loads: Loads,
}

impl Candidate<'_> {
    /// Lower is better. Flows that meet more often slow each other, whatever the top load is.
    /// Collisions grow as the square of load, so their root weighs both alike.
    fn score(&self) -> f64 {
        f64::from(self.loads.max()) * self.loads.collisions.max(1.0).sqrt()
    }
}

/// The dependency graph of tables on one VL. Returns `None` unless they are free of credit loops.
fn adopted<'a>(request: &'a Request, lfts: &mut Lfts) -> Option<Acyclic<'a>> {
    let mut acyclic = Acyclic::new(request, 1);
    let targets = request.targets().concat();
    let is_safe =
        targets.iter().all(|target| acyclic.adopt(target, lfts.column_mut(target.address)));
    is_safe.then_some(acyclic)
}

fn begin<'a>(
    request: &'a Request,
    senders: &Senders,
    start: Start,
    shares: usize,
) -> Option<Candidate<'a>> {
    let graph = &request.graph;
    let finished = |routing: Routing| {
        let loads = base_loads(request, senders, &routing.lfts);
        Candidate { routing, acyclic: None, loads }
    };
    let in_layers = |lfts| layered(request, lfts, false).ok().map(finished);
    let climbed = |permitted: &Permitted| {
        let mut lfts = crate::engines::within(request, permitted).ok()?;
        climb(request, senders, permitted, &request.targets().concat(), &mut lfts);
        Some(lfts)
    };
    let (acyclic, mut lfts) = match start {
        Start::Nue(vls, root) => {
            let (acyclic, lfts) = nue(request, senders, vls, root).ok()?;
            (Some(acyclic), lfts)
        }
        Start::UpDown(nth) => {
            (None, climbed(&Permitted::rooted(graph, *centres(graph).get(nth / 2)?, nth % 2 == 0))?)
        }
        Start::Given(lfts) => (None, lfts),
        Start::Minimal => return in_layers(climbed(&Permitted::minimal(graph))?),
        Start::Engine(engine) => {
            let routing = engine.route(request).ok()?;
            if routing.sl2vl.as_shared().is_none() {
                return Some(finished(routing));
            }
            let mut lfts = routing.lfts.clone();
            match adopted(request, &mut lfts) {
                Some(acyclic) => (Some(acyclic), lfts),
                None => return in_layers(routing.lfts),
            }
        }
    };
    let mut acyclic = acyclic.or_else(|| adopted(request, &mut lfts))?;
    let planes = Plane::all(request, senders, dealt_out(request).into_iter());
    let mut loads = Loads::new(request.fabric, graph);
    for plane in &planes {
        loads = Loads::new(request.fabric, graph);
        add_loads(graph, plane.targets.iter().copied(), senders, &lfts, &mut loads);
        acyclic.work = 0;
        let mut polisher = Polisher { request, acyclic: &mut acyclic, plane };
        // Flows may meet 5% more often: more than on a tree, as the top load is further from ideal.
        balance(&mut polisher, &mut lfts, &mut loads, 1.05, shares * planes.len());
    }
    acyclic.route_others(request, &mut lfts, &mut loads);
    Some(Candidate { acyclic: Some(acyclic.clone()), ..finished(acyclic.finish(lfts)) })
}

/// `on_tree` holds tables that go up and then down, where the fabric is something like a tree.
pub(super) fn weave(
    request: &Request,
    senders: &Senders,
    on_tree: Option<Lfts>,
) -> Result<Routing, Diagnostic> {
    // VL 15 carries no data.
    let vls = request.vls.unwrap_or(1).clamp(1, 15);
    let request = &Request { vls: Some(vls), ..request.clone() };
    request.last_hops()?;
    let tries = request.passes_within(WORK).min(8);
    let first_load = |root| {
        let load = nue(request, senders, vls, root)
            .map_or(f32::MAX, |(_, lfts)| base_loads(request, senders, &lfts).max());
        (load.to_bits(), root)
    };
    let mut roots = roots(request);
    if roots.len() > tries {
        let mut ranked: Vec<_> = roots.into_par_iter().map(first_load).collect();
        ranked.sort_unstable();
        roots = ranked.into_iter().take(tries).map(|(_, root)| root).collect();
    }
    let mut starts: Vec<_> = (0..tries).map(Start::UpDown).collect();
    starts.extend(roots.iter().map(|&root| Start::Nue(vls, root)));
    starts.extend(on_tree.map(Start::Given));
    starts.extend([Start::Engine(&Dor), Start::Engine(&MinHop)]);
    if vls > 1 {
        starts.extend([Start::Nue(1, roots[0]), Start::Engine(&Dragonfly), Start::Minimal]);
    }
    let candidates: Vec<_> =
        starts.into_par_iter().map(|start| begin(request, senders, start, 2 * tries)).collect();
    // Several VLs are a burden to install, so they must gain more than a near tie: 2%.
    let is_plain = |candidate: &Candidate| {
        candidate.routing.sls == PathSls::Constant(Sl(0))
            && candidate.routing.sl2vl.as_shared().is_some()
    };
    // Nor can every start be bent to given traffic. One that cannot must be a quarter better, which
    // is as much balance as bending may give up.
    let is_stiff =
        |candidate: &Candidate| candidate.acyclic.is_none() && !request.traffic.is_empty();
    let score = |c: &Candidate| {
        c.score() * if is_plain(c) { 1.0 } else { 1.02 } * if is_stiff(c) { 1.25 } else { 1.0 }
    };
    let usable = candidates.into_iter().flatten();
    let Candidate { mut routing, mut acyclic, .. } =
        usable.min_by(|a, b| score(a).total_cmp(&score(b))).expect("Nue suits every fabric");

    if let Some(previous) = request.previous
        && let Some((repaired, lfts)) = repair::off_tree(request, senders, previous, &routing.lfts)
    {
        routing = lfts.into();
        acyclic = Some(repaired);
    }
    if let Some(acyclic) = acyclic {
        tailor(request, &Freedom::from(acyclic), &mut routing.lfts);
    }
    Ok(routing)
}
