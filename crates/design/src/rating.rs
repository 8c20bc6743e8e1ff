//! What a design delivers: with real routes on the flow model, and in the packet engine.

use std::path::Path;

use hopweave_experiment::{Network, Scenario, peak_load, simulate};
use hopweave_flow::{EvenSplit, Forwarding, permutation_rate, rates};
use hopweave_load::{Loaded, RouteOptions, Site, engine_named};
use hopweave_model::{Diagnostic, Fabric, Graph};
use hopweave_route::Weave;
use hopweave_topo::Blueprint;
use hopweave_traffic::Pattern;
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

/// The same on static tables, and with the best routing.
#[derive(Clone, Debug, Serialize)]
pub struct Contest {
    /// On the tables of the flow model.
    pub fixed: f64,
    /// With the best.
    pub best: f64,
    /// The best one's `adaptive`.
    pub adaptive: &'static str,
}

/// By the packet engine, with its default switches.
#[derive(Clone, Debug, Serialize)]
pub struct PacketRating {
    /// The peak of accepted load.
    pub uniform: Contest,
    /// The same for the shift.
    pub adversarial: Contest,
    /// The time of an all-reduce of 64 KiB by recursive doubling.
    pub all_reduce_ns: Contest,
}

fn spread_rate(fabric: &Fabric, seed: u64) -> Option<f64> {
    permutation_rate(fabric, Forwarding::Even(&EvenSplit::new(fabric, &Graph::new(fabric))), seed)
}

impl Candidate {
    /// Routes it by its family's engine, or by weave where that cannot keep within `vls`. `failed`
    /// is a part of its trunks.
    pub fn route(&mut self, vls: usize, failed: f64, seed: u64) -> Result<(), Diagnostic> {
        let subnet = Loaded::whole(Path::new(&self.generator), &Site { seed, ..Site::default() })?;
        let fabric = &subnet.fabric;
        let route_options = RouteOptions { vls: Some(vls), ..RouteOptions::default() };
        let proved = [
            (engine_named(self.blueprint.engine())?, route_options),
            (&Weave, RouteOptions::default()),
        ]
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

    /// Simulates one that has been routed. Adaptivity that needs more LIDs or VLs than there are is
    /// left out.
    pub fn simulate(&mut self, vls: usize, seed: u64) -> Result<(), Diagnostic> {
        let Some(FlowRating { engine, .. }) = &self.flow else { return Ok(()) };
        let adaptive: &[_] = match self.blueprint {
            Blueprint::Switch { .. } => &[],
            Blueprint::FatTree { .. } => &[("partial", "lmc=3")],
            Blueprint::Torus { .. } => &[("full", "lmc=3")],
            Blueprint::Dragonfly { .. } => &[("ugal", ""), ("valiant", "")],
            _ => &[("full", "lmc=3"), ("ugal", "")],
        };
        let base =
            Scenario::default().with(&format!("fabric={} seed={seed} vls={vls}", self.generator));
        let fixed = format!("engine={engine}");
        let run = |(mode, keys): (&'static str, &str)| {
            // Weave would take every VL that it is offered.
            let scenario = base.with(&format!(
                "adaptive={mode} {keys} {}",
                if keys.ends_with("weave") { "vls=1" } else { "" }
            ));
            let network = match Network::new(&scenario).or_else(|error| {
                if mode == "none" { Err(error) } else { Network::new(&scenario.with("lmc=1")) }
            }) {
                Err(_) if mode != "none" => return Ok(None),
                network => network?,
            };
            let peak = |traffic: &str| peak_load(&scenario.with(traffic), &network, 4);
            let application = simulate(
                &scenario.with("traffic=all-reduce-doubling message=64KiB"),
                &network,
                1,
                &|_| {},
            )?;
            let figures = [
                peak("traffic=uniform")?,
                peak(&format!("traffic=shift:{}", self.blueprint.cuts().shift))?,
                -application.completion_ns.unwrap_or(f64::MAX),
            ];
            Ok::<_, Diagnostic>(Some((mode, figures)))
        };
        let all = Vec::from_iter([("none", &*fixed)].into_iter().chain(adaptive.iter().copied()));
        let runs = Vec::from_iter(
            all.into_par_iter().map(run).collect::<Result<Vec<_>, _>>()?.into_iter().flatten(),
        );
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
