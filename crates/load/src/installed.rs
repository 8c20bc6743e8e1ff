//! The routing that a fabric has: from dumps, from a plan, from the switches, or estimated.

use std::path::{Path, PathBuf};

use hopweave_formats::{
    Age, EngineRun, INCOMPLETE_LANES, read_multicast, read_path_sls, read_sl2vl,
};
use hopweave_mad::Mads;
use hopweave_model::{
    Adaptivity, Address, Diagnostic, Multicast, PathSls, Routing, Sl, Speed, Subnet, listed,
};
use hopweave_route::{ArUpDn, MinHop, RoutingEngine};
use hopweave_verify::check;

use crate::{LIVE, Loaded, NoRecords, Plan, RouteOptions, Site, open, unknowns};

/// The files that hold a routing.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Unicast tables: files or folders.
    pub tables: Vec<PathBuf>,
    /// A plan, in place of tables.
    pub plan: Option<Plan>,
    /// The SL of each path.
    pub path_sls: Option<PathBuf>,
    /// One SL for all paths.
    pub sl: Option<u8>,
    /// SL-to-VL tables.
    pub sl2vl: Option<PathBuf>,
    /// Multicast tables.
    pub multicast: Option<PathBuf>,
    /// How switches read the entries of further LIDs, in place of what a plan says.
    pub adaptivity: Option<Adaptivity>,
}

/// A routing, with what is not known of it.
#[derive(Clone, Debug)]
pub struct Installed {
    /// Tables, SLs and lanes.
    pub routing: Routing,
    /// Addresses that the dumping tool left out.
    pub unknown: Vec<Address>,
    /// Why the SLs or lanes of `routing` may not be the real ones.
    pub unknown_lanes: Option<Diagnostic>,
    /// Why packets may take other ports than those of the tables. Any groups in `routing` are then
    /// assumed: they give its figures, and prove nothing.
    pub unknown_groups: Option<Diagnostic>,
    /// Why these are not the tables of all planes.
    pub unknown_planes: Option<Diagnostic>,
    /// Multicast tables, where they were given.
    pub multicast: Option<Multicast>,
    /// Whether it is an engine of ours standing in for tables that were not given.
    pub is_estimate: bool,
}

impl From<Routing> for Installed {
    fn from(routing: Routing) -> Self {
        Self {
            routing,
            unknown: Vec::new(),
            unknown_lanes: None,
            unknown_groups: None,
            unknown_planes: None,
            multicast: None,
            is_estimate: false,
        }
    }
}

impl Installed {
    /// What to say of an estimate, which has groups or has none.
    pub fn estimate_note(has_groups: bool) -> String {
        let engine = if has_groups {
            "ar_updn, with the port groups that it is assumed to make"
        } else {
            "upstream OpenSM's default engine, minhop"
        };
        format!("an estimate of what is installed: {engine}. Give --tables to use the real tables.")
    }

    /// Forwarding tables that the subnet's own engine may have made, with nothing known of their
    /// lanes.
    pub fn by_engine_of(subnet: &Loaded, routing: Routing) -> Self {
        let engines = &subnet.engines;
        let unknown_lanes = engines
            .with_path_sls()
            .map(unknowns::path_sls)
            .or(engines.with_own_lanes().map(unknowns::own_lanes));
        Self { unknown_lanes, unknown_groups: subnet.adaptivity(), ..routing.into() }
    }

    /// Runs minhop, or ar_updn where the site's files say that a tree routes adaptively.
    pub fn estimate(subnet: &Loaded) -> Result<Self, Diagnostic> {
        let mut routing = MinHop.route(&subnet.request()?)?;
        subnet.assume_groups(&mut routing);
        if routing.groups.is_some() {
            routing = subnet.route(&ArUpDn, RouteOptions::default())?;
        }
        Ok(Self { is_estimate: true, ..Self::by_engine_of(subnet, routing) })
    }

    /// Whether every route and lane is known.
    pub fn is_whole(&self) -> bool {
        let reasons = [&self.unknown_lanes, &self.unknown_groups, &self.unknown_planes];
        self.unknown.is_empty() && reasons.iter().all(|reason| reason.is_none())
    }

    /// Notes a reader's warnings. One that says that its file is incomplete leaves the lanes
    /// unknown.
    fn note(&mut self, noted: Vec<Diagnostic>, warnings: &mut Vec<Diagnostic>) {
        let incomplete = noted.iter().find(|warning| warning.code == INCOMPLETE_LANES);
        self.unknown_lanes =
            self.unknown_lanes.take().or(incomplete.cloned().map(unknowns::incomplete));
        warnings.extend(noted);
    }
}

impl Sources {
    /// Whether they name neither tables nor a plan.
    pub fn is_empty(&self) -> bool {
        self.plan.is_none() && self.tables.is_empty()
    }

    fn has_sls(&self) -> bool {
        self.sl.is_some() || self.path_sls.is_some()
    }

    /// Reads them. Returns `None` if there are neither tables nor a plan.
    pub(crate) fn read(
        &self,
        subnet: &mut Loaded,
        site: &Site,
        age: Age,
    ) -> Result<Option<Installed>, Diagnostic> {
        let is_live = self.tables == [Path::new(LIVE)] && !self.tables[0].exists();
        let mut installed = match &self.plan {
            Some(plan) => plan.routing(subnet, age)?.into(),
            None if is_live => self.read_switches(subnet, site, age)?,
            None if !self.tables.is_empty() => self.read_dumps(subnet, age)?,
            None if self.has_sls() => {
                return Err(Diagnostic::error(
                    "input::no-tables",
                    "SLs go with the tables that they are for",
                    "give --tables or --plan too",
                ));
            }
            None => return Ok(None),
        };
        let Loaded { subnet: Subnet { fabric, lids, .. }, warnings, conf, .. } = subnet;
        if let Some(level) = self.adaptivity.or(self.plan.as_ref().and_then(Plan::adaptivity)) {
            if lids.lmc() == 0 {
                return Err(crate::routing::no_lids_for_options());
            }
            installed.routing.read_entries_as_options(fabric, level);
        }
        let [path_sls, sl2vl] = self.plan.as_ref().map(Plan::lane_files).unwrap_or_default();
        if let Some(sl) = self.sl {
            installed.routing.sls = PathSls::Constant(Sl(sl));
        } else if let Some(path) = self.path_sls.clone().or(path_sls) {
            let (sls, noted) = read_path_sls(open(&path)?, fabric, lids)?;
            installed.routing.sls = sls;
            installed.note(noted, warnings);
        }
        if let Some(path) = self.sl2vl.clone().or(sl2vl) {
            let (sl2vl, noted) = read_sl2vl(open(&path)?, fabric, lids)?;
            if self.plan.is_none() && !is_live && !self.has_sls() && sl2vl.implies_path_sls(fabric)
            {
                installed.unknown_lanes.get_or_insert(unknowns::path_sls(
                    "the engine that made these SL-to-VL tables",
                ));
            }
            installed.routing.sl2vl = sl2vl;
            installed.note(noted, warnings);
        } else if let Some(conf) = conf.as_ref().filter(|_| !is_live || age == Age::Earlier) {
            installed.routing.sl2vl = conf.lanes(fabric);
        }
        if let Some(path) = &self.multicast {
            installed.multicast = Some(read_multicast(open(path)?, fabric)?);
        }
        if installed.unknown_groups.is_some() {
            subnet.assume_groups(&mut installed.routing);
        }
        subnet.mask_groups(&mut installed.routing, self.has_sls());
        Ok(Some(installed))
    }

    fn read_dumps(&self, subnet: &mut Loaded, age: Age) -> Result<Installed, Diagnostic> {
        let tables = subnet.adopt_tables(&self.tables, age)?;
        let engines = &subnet.engines;
        let without_sls = engines.with_path_sls().filter(|_| !self.has_sls());
        let without_lanes = engines.with_own_lanes().filter(|_| self.sl2vl.is_none());
        let mut unknown_lanes =
            without_sls.map(unknowns::path_sls).or(without_lanes.map(unknowns::own_lanes));
        if tables.has_private_tables {
            unknown_lanes.get_or_insert(unknowns::own_lanes("an engine with private tables"));
        }
        let of_private = tables.has_private_tables.then(unknowns::adaptive_tables);
        let unknown_groups = subnet.adaptivity().or(of_private).filter(|_| !tables.shows_groups);
        let of_planes = (subnet.fabric.planes().count > 1).then(unknowns::planes);
        let mut routing = Routing::from(tables.lfts);
        routing.groups = tables.groups;
        Ok(Installed {
            unknown: tables.unknown,
            unknown_lanes,
            unknown_groups,
            unknown_planes: of_planes,
            ..routing.into()
        })
    }

    fn read_switches(
        &self,
        subnet: &mut Loaded,
        site: &Site,
        age: Age,
    ) -> Result<Installed, Diagnostic> {
        let Some(survey) = subnet.survey.clone() else {
            return Err(Diagnostic::error(
                "live::other-fabric",
                "the switches' tables go with the cabling as it is now",
                "give live as the fabric too",
            ));
        };
        subnet.subnet.lids = survey.lids.clone();
        let fabric = &subnet.fabric;
        let mads = &mut Mads::open(&site.access)?;
        let mut installed = Installed::by_engine_of(subnet, survey.tables(mads)?.into());
        installed.multicast = Some(survey.multicast(mads)?);
        if age == Age::Earlier {
            return Ok(installed);
        }
        let can_adapt = fabric.trunks().any(|port| fabric.port(port).link.speed >= Speed::Hdr);
        if can_adapt && subnet.engines.first().is_none() && survey.is_managed(mads) {
            installed.unknown_groups = Some(unknowns::foreign_master());
        }
        // Tables that cannot deadlock on one lane cannot on any, whatever the SLs.
        let needs_lanes = check(fabric, &installed.routing, &[]).hosts.cycle.is_some();
        if self.sl2vl.is_none() {
            installed.routing.sl2vl = survey.lanes(mads, needs_lanes)?;
        }
        // What an adaptive engine does against deadlock cannot be asked for.
        if installed.unknown_groups.is_some() && installed.unknown_lanes.is_some() {
            return Ok(installed);
        }
        let by_engine = installed.unknown_lanes.take();
        let may_drop = by_engine.is_some() && installed.routing.sl2vl.drops(&Sl::ALL);
        if self.has_sls() || !(needs_lanes || may_drop) {
            return Ok(installed);
        }
        match survey.path_records(mads) {
            Ok(records) => {
                installed.routing.sls = records.sls;
                // A path without a record carries no traffic, so a loop may owe to its stand-in.
                if records.without_record > 0
                    && by_engine.is_some()
                    && check(fabric, &installed.routing, &[]).hosts.cycle.is_some()
                {
                    installed.unknown_lanes = Some(unknowns::some_records(records.without_record));
                }
            }
            // Where no subnet manager runs, nothing gives out SLs.
            Err(NoRecords::Silent) if by_engine.is_none() && !survey.is_managed(mads) => {}
            Err(NoRecords::TooMany) if by_engine.is_none() && subnet.engines.first().is_some() => {}
            Err(why) => installed.unknown_lanes = Some(unknowns::no_records(why)),
        }
        Ok(installed)
    }
}

impl Loaded {
    /// Takes from OpenSM's log the engine that really ran, and warns if it is not the one asked
    /// for.
    pub(crate) fn read_log(&mut self, log: &Path) -> Result<String, Diagnostic> {
        let EngineRun { engine, mut refused, line } = EngineRun::read(open(log)?)?;
        // Without a file of tables, that is how OpenSM is meant to be set up.
        refused.retain(|name| name != "file");
        if let Some(asked) = self.engines.first()
            && refused.is_empty()
            && !asked.eq_ignore_ascii_case(&engine)
            && self.engines.file_engine() != Some(&engine)
            && engine != hopweave_formats::WEAVE_ENGINE
        {
            refused.push(asked.to_owned());
        }
        if !refused.is_empty() {
            let message =
                format!("OpenSM was asked for {}, and fell back to {engine}", listed(&refused, 5));
            let help =
                "the lines before say why; end routing_engine with ,no_fallback to be told at once";
            self.warnings.push(
                Diagnostic::warning("log::fell-back", message, help)
                    .at(line)
                    .in_file(log.display()),
            );
        }
        self.engines = std::mem::take(&mut self.engines).having_run(&engine);
        Ok(engine)
    }
}
