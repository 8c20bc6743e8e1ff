//! Running engines: one for a plan, or all for a ranking.

use std::time::Instant;

use hopweave_audit::{Assessment, ChangeReport, Scorer, Verdict, cautions, multicast_left_on};
use hopweave_load::{Installed, Loaded, RouteOptions};
use hopweave_model::{Diagnostic, Routing};
use hopweave_report::{LinkReport, Progress};
use hopweave_route::{ENGINES, RoutingEngine, minhop_trees};
use serde::Serialize;

/// One engine's routing, proved and scored.
#[derive(Clone, Debug, Serialize)]
pub struct Routed {
    /// The engine.
    pub engine: String,
    /// The verdict and figures.
    #[serde(flatten)]
    pub assessment: Assessment,
    /// Entries that differ from the earlier tables, where those were given.
    pub changed_entries: Option<usize>,
    /// The cables that carry no traffic between hosts, because they were to be avoided.
    pub avoided: Vec<LinkReport>,
    /// How to get there from the earlier tables.
    pub change: Option<ChangeReport>,
    /// What a user must know before loading it.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
    /// The routing itself.
    #[serde(skip)]
    pub routing: Routing,
}

impl Routed {
    /// Runs the engine, and judges its result.
    pub fn new(
        subnet: &Loaded,
        engine: &dyn RoutingEngine,
        route_options: RouteOptions,
        scorer: &Scorer,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        progress("routing");
        let multicast = route_options.multicast.map(|groups| minhop_trees(&subnet.fabric, groups));
        let left = multicast
            .as_ref()
            .and_then(|trees| multicast_left_on(&subnet.fabric, trees, route_options.avoid));
        let installed = Installed { multicast, ..subnet.route(engine, route_options)?.into() };
        progress("proving and scoring");
        let assessment = scorer.assess(&installed);
        let routing = installed.routing;
        let RouteOptions { previous, avoid, .. } = route_options;
        let provable = previous.filter(|_| assessment.is_safe() && routing.is_plain());
        Ok(Self {
            engine: engine.name().to_owned(),
            changed_entries: previous.map(|old| routing.lfts.changes_from(old)),
            change: provable.map(|old| ChangeReport::new(&subnet.fabric, old, &routing.lfts)),
            avoided: avoid.iter().map(|&port| LinkReport::new(&subnet.fabric, port)).collect(),
            warnings: cautions(subnet, &routing, &assessment).into_iter().chain(left).collect(),
            assessment,
            routing,
        })
    }
}

/// One row of a ranking.
#[derive(Clone, Debug, Serialize)]
pub struct Entrant {
    /// The engine.
    pub engine: String,
    /// The time that routing alone took, by the clock.
    pub seconds: f64,
    /// Entries that differ from the earlier tables, where those were given.
    pub changed_entries: Option<usize>,
    /// The verdict and figures.
    #[serde(flatten)]
    pub assessment: Assessment,
}

impl Entrant {
    /// The proof's result in a few words.
    pub fn verdict(&self) -> String {
        match &self.assessment {
            Assessment { hosts, .. } if !hosts.is_safe() => format!("NOT SAFE: {}", hosts.phrase()),
            Assessment { verdict: Verdict::Unknown, .. } => Verdict::Unknown.to_string(),
            Assessment { groups: Some(_), .. } => "safe, on adaptive switches".into(),
            Assessment { needs_path_sls: true, .. } => "safe with path SLs".into(),
            Assessment { vls: 2.., .. } => "safe with its SL-to-VL tables".into(),
            _ => "safe".into(),
        }
    }
}

/// An engine that does not suit the fabric.
#[derive(Clone, Debug, Serialize)]
pub struct Unsuited {
    /// The engine.
    pub engine: String,
    /// Why the engine refuses it.
    pub reason: String,
}

/// Every built-in engine on one fabric.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Ranking {
    /// Safe engines first, then by the busiest link, the permutation rate and the VLs.
    pub engines: Vec<Entrant>,
    /// The engines that refuse the fabric.
    pub unsuited: Vec<Unsuited>,
}

impl Ranking {
    /// Runs the engines in turn, so that their times can be compared. Each starts afresh, and
    /// `earlier` tables get a row too.
    pub fn new(
        subnet: &Loaded,
        route_options: RouteOptions,
        earlier: Option<&Installed>,
        scorer: &Scorer,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        let mut ranking = Self::default();
        let previous = route_options.previous;
        for &engine in ENGINES {
            progress(&format!("routing with {}", engine.name()));
            let start = Instant::now();
            let routed = subnet.route(engine, RouteOptions { previous: None, ..route_options });
            let seconds = start.elapsed().as_secs_f64();
            let engine = engine.name().to_owned();
            match routed {
                Ok(routing) => ranking.engines.push(Entrant {
                    engine,
                    seconds,
                    changed_entries: previous.map(|old| routing.lfts.changes_from(old)),
                    assessment: scorer.assess(&routing.into()),
                }),
                Err(error) if ranking.engines.is_empty() => return Err(error),
                Err(error) => ranking.unsuited.push(Unsuited { engine, reason: error.message }),
            }
        }
        ranking.engines.extend(earlier.map(|earlier| Entrant {
            engine: "given".into(),
            seconds: 0.0,
            changed_entries: Some(0),
            assessment: scorer.assess(earlier),
        }));
        let key = |Entrant { assessment: a, .. }: &Entrant| {
            (a.verdict, a.max_routes, (-1000.0 * a.permutation_rate).round() as i64, a.vls)
        };
        ranking.engines.sort_by_key(key);
        Ok(ranking)
    }
}
