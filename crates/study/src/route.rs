//! Running engines: one for a plan, or all for a ranking.

use std::time::Instant;

use hopweave_model::{
    Adaptivity, Diagnostic, Fabric, Flow, Graph, Grid, Lfts, Lid, Lids, Line, Multicast, PortId,
    Routing, Shape, counted, listed,
};
use hopweave_route::{
    Dor, ENGINES, Ftree, RoutingEngine, UpDn, Weave, encode_options, minhop_trees, route_around,
};
use serde::Serialize;

use crate::inspect::too_new_for_opensm;
use crate::{Assessment, ChangeReport, Installed, LinkReport, Progress, Scorer, Subnet, Verdict};

/// The built-in engine of this name.
pub fn engine_named(name: &str) -> Result<&'static dyn RoutingEngine, Diagnostic> {
    ENGINES.iter().copied().find(|engine| engine.name().eq_ignore_ascii_case(name)).ok_or_else(
        || {
            let help = format!(
                "choose one of {}",
                listed(ENGINES.iter().map(|engine| engine.name()), usize::MAX)
            );
            Diagnostic::error("route::no-engine", format!("there is no engine \"{name}\""), help)
        },
    )
}

/// What to ask of an engine.
#[derive(Clone, Copy, Default)]
pub struct Wishes<'a> {
    /// The most VLs.
    pub vls: Option<usize>,
    /// Flows to tune for.
    pub traffic: &'a [Flow],
    /// Tables to change as little as possible.
    pub previous: Option<&'a Lfts>,
    /// The ports whose cables are to carry no traffic between hosts.
    pub avoid: &'a [PortId],
    /// The multicast groups that hosts have joined, where those are known.
    pub multicast: Option<&'a Multicast>,
    /// Fill the entries of further LIDs with options, and not with routes of their own.
    pub adaptivity: Option<Adaptivity>,
}

impl Subnet {
    /// Gives every adapter's port `2^lmc` LIDs, unless they have that many.
    pub fn set_lmc(&mut self, lmc: u8) -> Result<(), Diagnostic> {
        let fabric = &self.fabric;
        if fabric.hosts().all(|host| self.lids.get(host).map_or(0, |lid| lid.lmc) == lmc) {
            return Ok(());
        }
        self.lids = Lids::assign(fabric, lmc).ok_or_else(|| {
            let ports = fabric.endpoints().len() - fabric.switches().len();
            let switches = fabric.switches().len();
            let message = format!(
                "the LIDs run out: LMC {lmc} needs {} for {ports} ports and {switches} switches, \
                 and a subnet has {}",
                (ports << lmc) + switches,
                Lid::COUNT
            );
            let most = (0..lmc).rev().find(|&lmc| Lids::assign(fabric, lmc).is_some());
            let help = most.map_or("use fewer hosts".to_owned(), |most| {
                format!("the most that fits is --lmc {most}")
            });
            Diagnostic::error("fabric::lids", message, help).in_file(&self.name)
        })?;
        Ok(())
    }

    /// Runs an engine. Its result is not yet proved.
    pub fn route(&self, engine: &dyn RoutingEngine, wishes: Wishes) -> Result<Routing, Diagnostic> {
        if let Some(level) = wishes.adaptivity {
            let mut bare = self.clone();
            bare.set_lmc(0)?;
            return self
                .with_options(&bare.route(engine, Wishes { adaptivity: None, ..wishes })?, level);
        }
        let previous = wishes.previous.map(Lfts::without_aliases);
        let mut request = self.request()?;
        request.vls = wishes.vls;
        request.traffic = wishes.traffic;
        request.previous = previous.as_deref();
        let mut routing = route_around(engine, &request, &self.lids, wishes.avoid)
            .map_err(|error| error.in_file(&self.name))?;
        if let Some(previous) = wishes.previous {
            routing.lfts.adopt_aliases(previous);
        }
        Ok(routing)
    }

    /// Gives hosts LIDs for options: `2^lmc` each, or by default those that they have or else four.
    pub fn set_lmc_for_options(&mut self, lmc: Option<u8>) -> Result<(), Diagnostic> {
        match lmc {
            Some(0) => Err(no_lids_for_options()),
            Some(lmc) => self.set_lmc(lmc),
            None if self.lids.lmc() > 0 => Ok(()),
            None => self.set_lmc(2).or_else(|_| self.set_lmc(1)),
        }
    }

    /// These routes to base LIDs, with options in the entries of the further ones.
    pub(crate) fn with_options(
        &self,
        escape: &Routing,
        level: Adaptivity,
    ) -> Result<Routing, Diagnostic> {
        encode_options(&self.request()?, escape, self.lids.addresses(), level)
            .map_err(|error| error.in_file(&self.name))
    }

    /// The engine that suits a level of adaptivity best.
    pub fn engine_for(
        &self,
        level: Option<Adaptivity>,
        vls: Option<usize>,
    ) -> &'static dyn RoutingEngine {
        let rings = |grid: &Grid| grid.axes.iter().filter(|axis| axis.line == Line::Ring).count();
        match level.map(|level| (level, Shape::recognise(&Graph::new(&self.fabric)))) {
            Some((Adaptivity::Partial, Shape::Tree(_))) => &Ftree,
            Some((Adaptivity::Partial, _)) => &UpDn,
            Some((_, Shape::Grid(grid)))
                if !grid.crossbars && rings(&grid) <= if vls == Some(1) { 0 } else { 4 } =>
            {
                &Dor
            }
            _ => &Weave,
        }
    }

    /// The engines for OpenSM to fall back on: the site's own where they are known, and otherwise
    /// ones that cannot deadlock, whatever cable is lost later.
    pub fn fallback(&self) -> String {
        match (self.engines.listed(), self.engines.adaptive()) {
            (listed, _) if !listed.is_empty() => listed.join(","),
            (_, Some(default)) => default.to_owned(),
            _ => self.safe_engines().to_owned(),
        }
    }

    /// OpenSM's ftree takes only a whole tree, and then leaves the fabric to nue.
    pub(crate) fn safe_engines(&self) -> &'static str {
        match Shape::recognise(&Graph::new(&self.fabric)) {
            Shape::Tree(_) => "ftree,nue",
            _ => "nue",
        }
    }
}

pub(crate) fn no_lids_for_options() -> Diagnostic {
    Diagnostic::error(
        "fabric::lids",
        "with LMC 0 a host has one LID, and so no entries for options",
        "give --lmc 1 or more, or tables that were made with it",
    )
}

/// What a user must know before loading a routing.
pub(crate) fn cautions(
    subnet: &Subnet,
    routing: &Routing,
    assessment: &Assessment,
) -> Vec<Diagnostic> {
    let lanes = if routing.adaptivity.is_some() {
        let message =
            "no stock switch can run this plan: it would take each option for a route of its own";
        Some(Diagnostic::warning(
            "plan::adaptive",
            message,
            "it is for check and sim; on stock switches, senders can choose among the routes of \
             route --lmc",
        ))
    } else if assessment.needs_path_sls {
        let message = "THIS PLAN IS SAFE ONLY IF EVERY PATH USES ITS OWN SL, and NCCL and UCX \
                       jobs will not: they never ask the subnet manager for one";
        Some(Diagnostic::warning(
            "plan::path-sls",
            message,
            "OpenSM needs hopweave's plugin to give out these SLs; for a plan that is safe on one \
             SL, use weave without --vls",
        ))
    } else {
        let message = "this plan is safe only with its SL-to-VL tables, which stock OpenSM cannot \
                       install without hopweave's plugin";
        (!routing.is_plain()).then(|| {
            Diagnostic::warning(
                "plan::sl2vl",
                message,
                "for a plan that needs only forwarding tables, use weave without --vls",
            )
        })
    };
    lanes
        .into_iter()
        .chain(assessment.warnings())
        .chain(too_new_for_opensm(&subnet.fabric))
        .collect()
}

/// A warning if these multicast trees cross cables that are to be drained.
pub(crate) fn multicast_left_on(
    fabric: &Fabric,
    trees: &Multicast,
    avoided: &[PortId],
) -> Option<Diagnostic> {
    let groups = trees.groups_over(fabric, avoided);
    (groups > 0).then(|| {
        Diagnostic::warning(
            "refused::multicast-left",
            format!(
                "the drain is not whole: OpenSM routes {} over what is avoided, and a file of \
                 tables cannot move those",
                counted(groups, "multicast group")
            ),
            "multicast, such as IPoIB's broadcasts, is lost from when the cable is pulled until \
             OpenSM has swept; to accept that, give --leave-multicast with apply or pilot",
        )
    })
}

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
        subnet: &Subnet,
        engine: &dyn RoutingEngine,
        wishes: Wishes,
        scorer: &Scorer,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        progress("routing");
        let multicast = wishes.multicast.map(|groups| minhop_trees(&subnet.fabric, groups));
        let left = multicast
            .as_ref()
            .and_then(|trees| multicast_left_on(&subnet.fabric, trees, wishes.avoid));
        let installed = Installed { multicast, ..subnet.route(engine, wishes)?.into() };
        progress("proving and scoring");
        let assessment = scorer.assess(&installed);
        let routing = installed.routing;
        Ok(Self {
            engine: engine.name().to_owned(),
            changed_entries: wishes.previous.map(|old| routing.lfts.changes_from(old)),
            change: wishes
                .previous
                .filter(|_| assessment.is_safe() && routing.is_plain())
                .map(|old| ChangeReport::new(&subnet.fabric, old, &routing.lfts)),
            avoided: wishes
                .avoid
                .iter()
                .map(|&port| LinkReport::new(&subnet.fabric, port))
                .collect(),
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
    /// Why.
    pub reason: String,
}

/// Every built-in engine on one fabric.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Ranking {
    /// Safe ones first, then by the busiest link, the permutation rate and the VLs.
    pub engines: Vec<Entrant>,
    /// The others.
    pub unsuited: Vec<Unsuited>,
}

impl Ranking {
    /// Runs them one after another, so that their times can be compared. Each starts afresh, and
    /// `earlier` tables get a row too.
    pub fn new(
        subnet: &Subnet,
        wishes: Wishes,
        earlier: Option<&Installed>,
        scorer: &Scorer,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        let mut ranking = Self::default();
        for &engine in ENGINES {
            progress(&format!("routing with {}", engine.name()));
            let start = Instant::now();
            let routed = subnet.route(engine, Wishes { previous: None, ..wishes });
            let seconds = start.elapsed().as_secs_f64();
            let engine = engine.name().to_owned();
            match routed {
                Ok(routing) => ranking.engines.push(Entrant {
                    engine,
                    seconds,
                    changed_entries: wishes.previous.map(|old| routing.lfts.changes_from(old)),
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
