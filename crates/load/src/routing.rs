//! Runs an engine on a loaded subnet.

use hopweave_model::{
    Adaptivity, Diagnostic, Flow, Graph, Grid, Lfts, Lid, Lids, Line, Multicast, PathSls, PortId,
    Routing, Shape, Sl, listed,
};
use hopweave_route::{
    Dor, ENGINES, Ftree, RoutingEngine, UpDn, Weave, encode_options, route_around,
};

use crate::Loaded;

/// The VLs for lanes by turn, unless told. Ports have four or more, and more gain next to nothing.
pub const USUAL_VLS: usize = 4;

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
pub struct RouteOptions<'a> {
    /// The most VLs.
    pub vls: Option<usize>,
    /// Keep every path on SL 0, and choose lanes by the turn taken.
    pub one_sl: bool,
    /// Tables under whose figures the new ones should not fall. They must deliver every pair.
    pub floor: Option<&'a Lfts>,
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

impl Loaded {
    /// Gives every adapter's port `2^lmc` LIDs, unless they have that many.
    pub fn set_lmc(&mut self, lmc: u8) -> Result<(), Diagnostic> {
        let fabric = &self.fabric;
        if fabric.hosts().all(|host| self.lids.get(host).map_or(0, |lid| lid.lmc) == lmc) {
            return Ok(());
        }
        self.subnet.lids = Lids::assign(fabric, lmc).ok_or_else(|| {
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
    pub fn route(
        &self,
        engine: &dyn RoutingEngine,
        route_options: RouteOptions,
    ) -> Result<Routing, Diagnostic> {
        if let Some(level) = route_options.adaptivity {
            let mut bare = self.clone();
            bare.set_lmc(0)?;
            return self.with_options(
                &bare.route(engine, RouteOptions { adaptivity: None, ..route_options })?,
                level,
            );
        }
        let previous = route_options.previous.map(Lfts::without_aliases);
        let mut request = self.request()?;
        request.vls = route_options.vls;
        request.one_sl = route_options.one_sl;
        request.floor = route_options.floor;
        request.traffic = route_options.traffic;
        request.previous = previous.as_deref();
        let mut routing = route_around(engine, &request, &self.lids, route_options.avoid)
            .map_err(|error| error.in_file(&self.name))?;
        self.mask_groups(&mut routing, route_options.one_sl);
        if route_options.one_sl && routing.sls != PathSls::Constant(Sl(0)) {
            let message = format!("{} needs an SL for each path on this fabric", engine.name());
            let help = "weave and nue choose lanes by the turn taken; or leave out --one-sl";
            return Err(Diagnostic::error("route::unsuited", message, help).in_file(&self.name));
        }
        if let Some(previous) = route_options.previous {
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
    pub fn with_options(&self, escape: &Routing, level: Adaptivity) -> Result<Routing, Diagnostic> {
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

    /// The VLs that a plan may choose by the turn taken. There is one unless OpenSM is known to run
    /// the plugin with `qos TRUE`, and to have no lanes of the site's own, which would be replaced.
    pub fn vls_for_turns(&self) -> usize {
        let Some(conf) = self.conf.as_ref().filter(|_| self.engines.starts_with_weave()) else {
            return 1;
        };
        if !conf.is_on("qos") || conf.has_sl2vl() {
            return 1;
        }
        let of_ports = self.survey.as_ref().and_then(|survey| survey.operational_vls());
        // Ports that were not asked are trusted with the two that gain the most.
        let known = of_ports.into_iter().chain(conf.operational_vls()).min();
        known.map_or(2, |vls| vls.min(USUAL_VLS))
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
    pub fn safe_engines(&self) -> &'static str {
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
