//! A scenario's fabric and routing. These take the longest to make, so the points of a sweep share
//! them.

use std::sync::Arc;

use hopweave_formats::read_sl2vl;
use hopweave_load::{Inputs, Loaded, Plan, RouteOptions, Site, Sources, engine_named, open};
use hopweave_model::{Diagnostic, Routing, Sl2Vl, VlMap};
use hopweave_route::{RoutingEngine, SlPolicy, policy_named};
use hopweave_sim::Steering;

use super::adaptive::Mode;
use super::lanes::LaneClasses;
use crate::scenario::{KEYS, Scenario, Section, View};

/// What stands in for an engine's name.
pub(super) const GIVEN: &str = "the given tables";

/// What packets travel on.
pub struct Network {
    /// The cabling.
    pub subnet: Loaded,
    pub(crate) site: Site,
    /// Its tables, SLs and lanes.
    pub routing: Routing,
    /// Unless the policy is `single`.
    pub classes: Option<LaneClasses>,
    pub(super) steering: Steering,
    /// The engine's name, or what stands in for one.
    pub(super) routed_by: String,
}

/// The keys that make a network, as far as they can be judged without its files.
pub(super) struct Wanted {
    pub seed: u64,
    pub vls: Option<usize>,
    engine: Option<&'static dyn RoutingEngine>,
    mode: Option<Mode>,
    lmc: Option<u8>,
    policy: Option<&'static dyn SlPolicy>,
}

impl Wanted {
    pub fn new(keys: View) -> Result<Self, Diagnostic> {
        let given: Vec<_> = ["engine", "tables", "plan"]
            .into_iter()
            .filter(|key| keys.entry(key).is_some())
            .collect();
        if let [first, second, ..] = given[..] {
            let error = Diagnostic::error(
                "scenario::routing",
                format!("both {first} and {second} give the routing"),
                "keep one",
            );
            return Err(keys.place(&[second], error));
        } else if keys.entry("path-sls").is_some() && given.iter().all(|&key| key == "engine") {
            return Err(keys.refuse(
                "path-sls",
                "path SLs go with the tables that they were made for: give those too",
            ));
        } else if keys.entry("fabric").is_none() && given != ["plan"] {
            return Err(Diagnostic::error(
                "scenario::fabric",
                "the scenario names no fabric",
                "add a line such as: fabric = \"tree:k=8,n=3\"",
            ));
        }
        ["node-name-map", "opensm-conf", "sl2vl"].iter().for_each(|key| _ = keys.entry(key));
        Ok(Self {
            seed: keys.number("seed", 0..=u64::MAX)?.unwrap_or(1),
            vls: keys.number("vls", 1..=15)?.map(|vls| vls as usize),
            engine: keys
                .text("engine")
                .map(engine_named)
                .transpose()
                .map_err(|error| keys.place(&["engine"], error))?,
            lmc: keys.number("lmc", 0..=7)?.map(|lmc| lmc as u8),
            policy: keys
                .text("sl-policy")
                .map(policy_named)
                .transpose()
                .map_err(|error| keys.place(&["sl-policy"], error))?
                .filter(|policy| policy.name() != "single"),
            mode: Mode::new(keys)?,
        })
    }
}

impl Network {
    /// Equal for scenarios that have the same network.
    pub(crate) fn identity(scenario: &Scenario) -> Vec<Option<&str>> {
        let keys =
            KEYS.iter().filter(|key| matches!(key.section, Section::Common | Section::Routing));
        let view = scenario.view();
        // UGAL's bias is in packets by default.
        let packet = ["mtu", "header"].into_iter().filter(|_| view.text("adaptive").is_some());
        keys.map(|key| key.name).chain(packet).map(|key| view.text(key)).collect()
    }

    /// Tables that are at hand.
    pub fn of(subnet: Loaded, routing: Routing) -> Self {
        Self {
            subnet,
            site: Site::default(),
            routing,
            classes: None,
            steering: Steering::Tables,
            routed_by: GIVEN.into(),
        }
    }

    /// Loads and routes it.
    pub fn new(scenario: &Scenario) -> Result<Self, Diagnostic> {
        let keys = scenario.view();
        let Wanted { seed, vls, engine, mode, lmc, policy } = Wanted::new(keys)?;
        let site = Site::load(seed, keys.path("node-name-map"), keys.path("opensm-conf"))?
            .with_access(&scenario.access);
        let plan = keys.path("plan").map(Plan::open).transpose()?;
        let path = |key| keys.path(key).map(ToOwned::to_owned);
        let listed_vls = keys.text("sl2vl").and_then(VlMap::parse);
        let sources = Sources {
            tables: Vec::from_iter(path("tables")),
            plan,
            path_sls: path("path-sls"),
            sl2vl: path("sl2vl").filter(|_| listed_vls.is_none()),
            ..Sources::default()
        };
        let inputs = Inputs {
            fabric: path("fabric"),
            routing: sources.clone(),
            without_switches: keys.entry("engine").is_some(),
            ..Inputs::default()
        };
        let mut subnet = inputs.load(&site).map_err(|error| keys.place(&["fabric"], error))?;
        let level = mode.and_then(Mode::level);
        let (routed_by, mut routing) = match subnet.installed.take() {
            Some(installed)
                if !installed.unknown.is_empty()
                    && subnet
                        .fabric
                        .hosts()
                        .any(|host| installed.unknown.contains(&host.into())) =>
            {
                return Err(keys.refuse(
                    "tables",
                    "this dump leaves out the routes to its top LID: give opensm-lfts.dump",
                ));
            }
            Some(installed)
                if let Some(level) = level
                    && subnet.lids.lmc() == 0 =>
            {
                subnet.set_lmc_for_options(lmc)?;
                (GIVEN, subnet.with_options(&installed.routing, level)?)
            }
            Some(_) if lmc.is_some_and(|lmc| lmc != subnet.lids.lmc()) => {
                return Err(keys.refuse(
                    "lmc",
                    format!(
                        "the given tables are for LMC {}: make others with hopweave route --lmc",
                        subnet.lids.lmc()
                    ),
                ));
            }
            Some(mut installed) => {
                installed.routing.adaptivity = level.or(installed.routing.adaptivity);
                (GIVEN, installed.routing)
            }
            None if let Some(Mode::Detours(bias)) = mode => {
                return Self::with_detours(keys, subnet, site, (bias, vls));
            }
            None => {
                let engine = engine.unwrap_or_else(|| subnet.engine_for(level, vls));
                match level {
                    Some(_) => subnet
                        .set_lmc_for_options(lmc)
                        .map_err(|error| keys.place(&["lmc"], error))?,
                    None => lmc.map_or(Ok(()), |lmc| subnet.set_lmc(lmc))?,
                }
                // An SL policy gets the VLs that the engine can do without.
                let mut routing = subnet.route(
                    engine,
                    RouteOptions {
                        vls: vls.filter(|_| policy.is_none()),
                        adaptivity: level,
                        ..RouteOptions::default()
                    },
                )?;
                if let Some(path) = sources.sl2vl {
                    let (sl2vl, warnings) = read_sl2vl(open(&path)?, &subnet.fabric, &subnet.lids)?;
                    routing.sl2vl = sl2vl;
                    subnet.warnings.extend(warnings);
                } else if let Some(conf) =
                    site.conf.as_ref().filter(|_| routing.sl2vl == Default::default())
                {
                    routing.sl2vl = conf.lanes(&subnet.fabric);
                }
                (engine.name(), routing)
            }
        };
        if let Some(map) = listed_vls {
            routing.sl2vl = Sl2Vl::shared(map);
        }
        let has_own_map = keys.entry("sl2vl").is_some()
            || site.conf.as_ref().is_some_and(|conf| conf.is_on("qos"));
        let classes = policy.map(|policy| {
            LaneClasses::new(Arc::new(policy), &subnet.fabric, &mut routing, vls, has_own_map)
        });
        let classes = classes.transpose().map_err(|error| keys.place(&["sl-policy"], error))?;
        let mut network = Self {
            subnet,
            site,
            routing,
            classes,
            steering: Steering::Tables,
            routed_by: routed_by.to_owned(),
        };
        network.steer(keys, mode).map(|()| network)
    }
}
