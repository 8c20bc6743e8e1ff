//! What a design delivers: with real routes on the flow model, and in the packet engine.

use std::path::Path;

use hopweave_experiment::{Adaptive, Network, Scenario, Traffic, peak_load};
use hopweave_flow::{Forwarding, Split, permutation_rate, rates};
use hopweave_load::{Loaded, RouteOptions, Site, engine_named};
use hopweave_model::{Diagnostic, Fabric, Graph, Lids};
use hopweave_route::{ArUpDn, Request, RoutingEngine, Weave};
use hopweave_topo::Blueprint;
use hopweave_traffic::{Algorithm, Pattern};
use hopweave_verify::check;
use rayon::prelude::*;
use serde::Serialize;

use crate::Candidate;

/// Rates are parts of line rate, under tables that are proved safe.
#[derive(Clone, Debug, Serialize)]
pub struct FlowRating {
    /// What made the tables.
    pub engine: String,
    /// The VLs that they take.
    pub vls: usize,
    /// Whether stock OpenSM installs them, and jobs on one SL are safe on them.
    pub is_plain: bool,
    /// What the busiest link allows all pairs.
    pub uniform: f64,
    /// On a tree of adaptive switches without `failed_cables`: all-to-all under the even split, and
    /// under the best.
    pub worn_adaptive: Option<[f64; 2]>,
    /// The mean of random permutations.
    pub permutation: f64,
    /// The mean of the shift that suits its family worst.
    pub adversarial: f64,
    /// The cables between switches that were failed at random.
    pub failed_cables: u64,
    /// The part of the permutations' rate that this cost, with flows spread over all shortest
    /// paths before and after.
    pub loss: Option<f64>,
}

/// One figure on static tables, and with the best routing.
#[derive(Clone, Debug, Serialize)]
pub struct Contest {
    /// The figure on the tables of the flow model.
    pub fixed: f64,
    /// The figure with the best routing.
    pub best: f64,
    /// The adaptivity of the best routing.
    pub adaptive: &'static str,
}

/// What the packet engine measures, with its default switches.
#[derive(Clone, Debug, Serialize)]
pub struct PacketRating {
    /// The peak of accepted load.
    pub uniform: Contest,
    /// The peak under the worst shift.
    pub adversarial: Contest,
    /// The time of an all-reduce of 64 KiB by recursive doubling.
    pub all_reduce_ns: Contest,
}

fn spread_rate(fabric: &Fabric, seed: u64) -> Option<f64> {
    permutation_rate(fabric, Forwarding::Even(&Split::minimal(fabric, &Graph::new(fabric))), seed)
}

/// All-to-all under the groups of ar_updn, split evenly and at best. Returns `None` off trees.
fn adaptive_rates(fabric: &Fabric) -> Option<[f64; 2]> {
    let request = Request::new(fabric, Lids::assign(fabric, 0)?.addresses()).ok()?;
    let routing = ArUpDn.route(&request).ok()?;
    let split = Split::of(fabric, &request.graph, &routing)?;
    let even = split.even_routes();
    let rate = |routes: &[f64]| 1.0 / split.overloads(routes).into_iter().fold(1.0, f64::max);
    Some([rate(&even), rate(&split.best_routes(&even))])
}

impl Candidate {
    /// Routes the design by its family's engine, or by weave where that cannot keep within `vls`.
    /// `failed` is a part of its trunks.
    pub fn route(&mut self, vls: usize, failed: f64, seed: u64) -> Result<(), Diagnostic> {
        let subnet = Loaded::whole(Path::new(&self.generator), &Site { seed, ..Site::default() })?;
        let fabric = &subnet.fabric;
        let own = engine_named(self.blueprint.engine())?;
        let one_sl = own.name() == Weave.name();
        let route_options = RouteOptions { vls: Some(vls), one_sl, ..RouteOptions::default() };
        let proved = [(own, route_options), (&Weave, RouteOptions::default())]
            .into_iter()
            .find_map(|(engine, route_options)| {
                let routing = subnet.route(engine, route_options).ok()?;
                Some((engine, check(fabric, &routing, &[]), routing))
                    .filter(|(_, verdict, _)| verdict.hosts.is_empty())
            });
        let (engine, verdict, routing) = proved.ok_or_else(|| {
            Diagnostic::error(
                "design::unroutable",
                format!("no engine routes {}", self.generator),
                "give --model bounds",
            )
        })?;
        let tables = Forwarding::Tables(&routing.lfts);
        let failed_cables = (failed * (self.cables - self.hosts as u64) as f64).ceil() as u64;
        let shift = Pattern::Shift(Some(self.blueprint.cuts().shift))
            .flows(fabric, seed)?
            .unwrap_or_default();
        let worn = || {
            hopweave_topo::generate(&format!("{},lost-links={failed_cables}", self.generator), seed)
                .ok()
        };
        let flow = FlowRating {
            engine: engine.name().to_owned(),
            vls: verdict.vls,
            is_plain: routing.is_plain(),
            uniform: ((self.hosts - 1) as f64 / verdict.max_routes() as f64).min(1.0),
            permutation: permutation_rate(fabric, tables, seed).unwrap_or_default(),
            worn_adaptive: worn().as_ref().and_then(adaptive_rates),
            adversarial: rates(fabric, tables, &shift).map_or(0.0, |rates| rates.mean()),
            failed_cables,
            loss: (failed_cables > 0)
                .then(|| Some(1.0 - spread_rate(&worn()?, seed)? / spread_rate(fabric, seed)?))
                .flatten(),
        };
        self.rate("flow", flow.uniform);
        self.flow = Some(flow);
        Ok(())
    }

    /// Simulates a design that has been routed. Adaptivity that needs more LIDs or VLs than there
    /// are is left out.
    pub fn simulate(&mut self, vls: usize, seed: u64) -> Result<(), Diagnostic> {
        let Some(FlowRating { engine, vls: used, .. }) = &self.flow else { return Ok(()) };
        let modes: &[_] = match self.blueprint {
            Blueprint::Switch { .. } => &[Adaptive::None],
            Blueprint::FatTree { .. } => &[Adaptive::None, Adaptive::Partial],
            Blueprint::Torus { .. } => &[Adaptive::None, Adaptive::Full],
            Blueprint::Dragonfly { .. } => &[Adaptive::None, Adaptive::Ugal, Adaptive::Valiant],
            _ => &[Adaptive::None, Adaptive::Full, Adaptive::Ugal],
        };
        let engine = engine_named(engine)?;
        let base = Scenario::default().fabric(self.generator.clone().into()).seed(seed).vls(vls);
        let run = |&mode: &Adaptive| {
            let scenario = match mode {
                // Weave would take every VL that it is offered.
                Adaptive::None if engine.name() == Weave.name() => base.engine(engine).vls(*used),
                Adaptive::None => base.engine(engine),
                Adaptive::Partial | Adaptive::Full => base.lmc(3),
                _ => base.clone(),
            };
            let scenario = scenario.adaptive(mode);
            let network = match Network::new(&scenario) {
                Ok(network) => network,
                Err(error) if mode == Adaptive::None => return Err(error),
                Err(_) if let Ok(network) = Network::new(&scenario.lmc(1)) => network,
                Err(_) => return Ok(None),
            };
            let peak = |pattern| peak_load(&scenario.pattern(pattern), &network, 4);
            let all_reduce = scenario.traffic(Traffic::Application(Algorithm::RecursiveDoubling));
            let time = network.run(&all_reduce.message(64 << 10))?.completion_ns;
            let shift = Pattern::Shift(Some(self.blueprint.cuts().shift));
            // The time is negated, so that the highest of each figure is the best.
            let figures = [peak(Pattern::Uniform)?, peak(shift)?, -time.unwrap_or(f64::MAX)];
            Ok(Some((mode.name(), figures)))
        };
        let runs: Vec<_> = modes.par_iter().map(run).collect::<Result<_, Diagnostic>>()?;
        let runs: Vec<_> = runs.into_iter().flatten().collect();
        let [uniform, adversarial, all_reduce_ns] = [0, 1, 2].map(|at| {
            let (adaptive, best) = runs
                .iter()
                .rev()
                .max_by(|a, b| a.1[at].total_cmp(&b.1[at]))
                .expect("the fixed routing has run");
            Contest { fixed: runs[0].1[at].abs(), best: best[at].abs(), adaptive }
        });
        self.rate("packet", uniform.best);
        self.packet = Some(PacketRating { uniform, adversarial, all_reduce_ns });
        Ok(())
    }
}
