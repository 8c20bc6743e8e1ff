//! The one way from what a user names to a subnet, with its routing and its traffic.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hopweave_formats::{
    Age, Engines, Format, Lines, OpensmConf, Tables, TablesReader, read_topology,
};
use hopweave_mad::Mads;
use hopweave_model::{
    Diagnostic, Fabric, Lid, Lids, Part, Sample, SlMasks, Subnet, counted, listed,
};
use hopweave_route::Request;

use crate::{Installed, Manager, Plan, Site, Sources, Survey, Workload, files_of, open};

/// The name of the attached fabric, and of its tables.
pub const LIVE: &str = "live";

const GENERATOR: &str = "a generator";

/// What a command is to work on.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// A file, a generator or `live`. By default, the cabling that the plan was made for.
    pub fabric: Option<PathBuf>,
    /// Tables or a plan, with their lanes.
    pub routing: Sources,
    /// Whether the routing is from before a change, so that switches may have come or gone.
    pub is_earlier: bool,
    /// Keeps the attached fabric's own tables from standing in where no others are given.
    pub without_switches: bool,
    /// Takes a capture that is cut off. Such a one can be audited and watched, but not routed.
    pub allows_gaps: bool,
    /// OpenSM's log, for the engine that really ran.
    pub log: Option<PathBuf>,
    /// A pattern, or a CSV file.
    pub traffic: Option<PathBuf>,
}

impl Inputs {
    /// A fabric, with its switches' tables if it is the attached one.
    pub fn of(fabric: impl Into<PathBuf>) -> Self {
        Self { fabric: Some(fabric.into()), ..Self::default() }
    }

    /// Reads all that is named. The order matters: options and the log say what the tables rest on,
    /// and tables show LIDs that the cabling may not.
    pub fn load(&self, site: &Site) -> Result<Loaded, Diagnostic> {
        let of_plan = self.routing.plan.as_ref().map(Plan::fabric_file);
        let mut loaded =
            Loaded::partial(&self.fabric.clone().or(of_plan).unwrap_or_default(), site)?;
        if !self.allows_gaps {
            loaded.require_whole()?;
        }
        if let Some(log) = &self.log {
            loaded.engine_run = Some(loaded.read_log(log)?);
        }
        let mut sources = self.routing.clone();
        if loaded.survey.is_some() && sources.is_empty() && !self.without_switches {
            sources.tables.push(LIVE.into());
        }
        let age = if self.is_earlier { Age::Earlier } else { Age::Current };
        loaded.with_routing(&sources, site, age)?.with_traffic(self.traffic.as_deref())
    }
}

/// What a `FABRIC` argument turned out to name.
pub enum Input {
    /// Cabling, read or generated.
    Cabling(Box<Loaded>),
    /// A file of some other format, ready to be read.
    Other(Format, Lines<'static>),
}

impl Input {
    /// Reads a file, or runs a generator. A file of that name wins. `is_wanted` says which other
    /// formats the caller has a use for.
    pub fn load(
        name: &Path,
        site: &Site,
        is_wanted: impl Fn(Format) -> bool,
    ) -> Result<Self, Diagnostic> {
        let text = name.display().to_string();
        let mut loaded = if text == LIVE && !name.is_file() {
            Loaded::surveyed(Survey::new(&mut Mads::open(&site.access)?, &site.names)?)
        } else if !name.is_file() && hopweave_topo::is_generator(&text) {
            let fabric = hopweave_topo::generate(&text, site.seed)?;
            Loaded::generated(text, fabric)
        } else {
            let mut lines = open(name).map_err(|mut error| {
                let example = hopweave_topo::examples().next().unwrap_or_default();
                error.help += &format!(", or give a generator such as {example}");
                error
            })?;
            if let Some(format) = lines.foresee()?.filter(|&format| is_wanted(format)) {
                return Ok(Self::Other(format, lines));
            }
            Loaded::captured(lines, site)?
        };
        loaded.seed = site.seed;
        loaded.conf = site.conf.clone().or(loaded.conf);
        if let Some(conf) = &loaded.conf {
            let master = loaded.survey.as_ref().and_then(|survey| survey.master_guid());
            loaded.warnings.extend(conf.warnings.iter().cloned());
            loaded.subnet.classes =
                Site::classes(conf, &loaded.subnet.fabric, master, &mut loaded.warnings)?;
            loaded.engines = conf.engines();
        }
        if let Some(engine) = &loaded.engine_run {
            loaded.engines = std::mem::take(&mut loaded.engines).having_run(engine);
        }
        Ok(Self::Cabling(loaded.into()))
    }
}

/// A subnet, with where it came from and all that was read beside it.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The cabling, its LIDs and its classes of host.
    pub subnet: Subnet,
    /// The file or generator.
    pub name: String,
    /// What it was read as.
    pub format: String,
    /// The routing that was given, or that the switches hold.
    pub installed: Option<Installed>,
    /// The traffic that was given.
    pub workload: Option<Workload>,
    /// The options of its OpenSM: those given, or else those of a master that runs on this machine.
    pub conf: Option<OpensmConf>,
    /// What routes it, by those options or by OpenSM's log.
    pub engines: Engines,
    /// The engine that the log or the capture names, where one does.
    pub engine_run: Option<String>,
    /// The SLs on which the capture says that its switches use port groups, if any does.
    pub adaptive_sls: Option<SlMasks>,
    /// Counters and cable data that came with the cabling.
    pub sample: Sample,
    /// For every random choice.
    pub seed: u64,
    /// What was odd in the input.
    pub warnings: Vec<Diagnostic>,
    /// Reasons to think that cabling is missing.
    pub gaps: Vec<Diagnostic>,
    /// The ways to its nodes, if it is the attached fabric.
    pub survey: Option<Arc<Survey>>,
}

impl std::ops::Deref for Loaded {
    type Target = Subnet;

    fn deref(&self) -> &Subnet {
        &self.subnet
    }
}

impl Loaded {
    fn new(name: String, format: &str, subnet: Subnet) -> Self {
        Self {
            subnet,
            name,
            format: format.into(),
            installed: None,
            workload: None,
            conf: None,
            engines: Engines::default(),
            engine_run: None,
            adaptive_sls: None,
            sample: Sample::default(),
            seed: 0,
            warnings: Vec::new(),
            gaps: Vec::new(),
            survey: None,
        }
    }

    fn generated(name: String, fabric: Fabric) -> Self {
        let lids = Lids::assign(&fabric, 0).unwrap_or_else(|| Lids::none(&fabric));
        Self::new(name, GENERATOR, Subnet::new(fabric, lids))
    }

    fn surveyed(survey: Survey) -> Self {
        let master = Manager::running(None).and_then(|all| Manager::master_among(&all, &survey));
        let subnet = Subnet::new(survey.fabric.clone(), survey.lids.clone());
        Self {
            conf: master.ok().map(|master| master.conf),
            warnings: survey.warnings.clone(),
            gaps: survey.gaps.clone(),
            survey: Some(survey.into()),
            ..Self::new(LIVE.into(), "the attached fabric", subnet)
        }
    }

    fn captured(lines: Lines, site: &Site) -> Result<Self, Diagnostic> {
        let name = lines.name().to_owned();
        let capture = read_topology(lines, &site.names)?;
        // Most formats do not show the LMC.
        let lmc = site.conf.as_ref().and_then(OpensmConf::lmc);
        let wider = lmc.and_then(|lmc| capture.lids.with_lmc(&capture.fabric, lmc));
        let subnet = Subnet::new(capture.fabric, wider.unwrap_or(capture.lids));
        Ok(Self {
            warnings: capture.warnings,
            gaps: capture.gaps,
            sample: capture.sample,
            adaptive_sls: capture.adaptive_sls,
            engine_run: capture.engine.filter(|name| !name.is_empty()),
            ..Self::new(name, &capture.format.to_string(), subnet)
        })
    }

    /// A fabric that a program has built. It gets LIDs in order.
    pub fn built(fabric: Fabric, seed: u64) -> Result<Self, Diagnostic> {
        let mut loaded = Self { seed, ..Self::generated("the fabric".into(), fabric) };
        loaded.require_whole().map(|()| loaded)
    }

    pub(crate) fn is_generated(&self) -> bool {
        self.format == GENERATOR
    }

    /// Reads only cabling, which may be cut off.
    pub fn partial(name: &Path, site: &Site) -> Result<Self, Diagnostic> {
        match Input::load(name, site, |_| false)? {
            Input::Cabling(loaded) => Ok(*loaded),
            Input::Other(..) => unreachable!("no other format is wanted"),
        }
    }

    /// Reads only cabling, which tables can be judged on or made for.
    pub fn whole(name: &Path, site: &Site) -> Result<Self, Diagnostic> {
        Inputs { without_switches: true, ..Inputs::of(name) }.load(site)
    }

    /// The same subnet under another routing, with any LIDs that only its tables show.
    pub fn with_routing(
        mut self,
        sources: &Sources,
        site: &Site,
        age: Age,
    ) -> Result<Self, Diagnostic> {
        self.installed = sources.read(&mut self, site, age)?;
        Ok(self)
    }

    /// The same subnet under a pattern, or under the flows of a CSV file.
    pub fn with_traffic(mut self, traffic: Option<&Path>) -> Result<Self, Diagnostic> {
        self.workload = Workload::load(traffic, &mut self)?;
        Ok(self)
    }

    /// Its routing, or minhop's where none is known.
    pub fn installed_or_estimate(&self) -> Result<Cow<'_, Installed>, Diagnostic> {
        match &self.installed {
            Some(installed) => Ok(Cow::Borrowed(installed)),
            None => Installed::estimate(self).map(Cow::Owned),
        }
    }

    /// Refuses a capture that tables cannot be judged on or made for, and forgets repeated LIDs.
    fn require_whole(&mut self) -> Result<(), Diagnostic> {
        if let Some(gap) = self.gaps.first() {
            return Err(gap.clone().with_severity(hopweave_model::Severity::Error));
        }
        let fabric = &self.subnet.fabric;
        let line = |endpoint| fabric.owner(fabric.endpoint(endpoint).port).line;
        let mut by_guid = HashMap::new();
        for endpoint in fabric.endpoints() {
            let guid = fabric.endpoint(endpoint).guid;
            if let Some(first) = by_guid.insert(guid, endpoint) {
                let [a, b] = [first, endpoint].map(|end| fabric.endpoint_name(end));
                let message = format!("{a} and {b} both have port GUID {guid}");
                let help = "tables name ports by GUID: give one of them its own, and capture again";
                let error = Diagnostic::error("fabric::repeated-guid", message, help);
                return Err(error.at(line(endpoint)).in_file(&self.name));
            }
        }
        let lidless: Vec<_> =
            fabric.hosts().filter(|&host| self.lids.get(host).is_none()).collect();
        if (1..fabric.hosts().len()).contains(&lidless.len()) {
            let names = listed(lidless.iter().map(|&host| fabric.endpoint_name(host)), 3);
            let message = format!("{} without a LID: {names}", counted(lidless.len(), "host port"));
            let help = "nothing reaches such a port until the subnet manager gives it one; routes \
                        to it go by GUID";
            self.warnings.push(
                Diagnostic::warning("fabric::no-lid", message, help)
                    .at(line(lidless[0]))
                    .in_file(&self.name),
            );
        }
        let mut repeated = self.lids.owners();
        repeated.retain(|owners| owners.len() > 1);
        if let Some(owners) = repeated.first() {
            let [a, b] = [owners[0], owners[1]].map(|end| fabric.endpoint_name(end));
            let count = counted(repeated.len(), "LID");
            let message = format!("{count} given to several ports, such as {a} and {b}");
            let help = "these ports are known by GUID alone; the subnet manager gives new LIDs";
            let warning = Diagnostic::warning("fabric::repeated-lid", message, help);
            self.warnings.push(warning.at(line(owners[1])).in_file(&self.name));
            repeated.iter().flatten().for_each(|&endpoint| self.subnet.lids.set(endpoint, None));
        }
        Ok(())
    }

    /// Reads tables for this subnet from files or folders.
    pub fn tables(&self, paths: &[PathBuf], age: Age) -> Result<Tables, Diagnostic> {
        let mut reader = TablesReader::new(&self.fabric, &self.lids, age);
        for path in paths {
            files_of(path)?.iter().try_for_each(|file| reader.read(open(file)?))?;
        }
        reader.finish()
    }

    /// Reads tables, and takes on their warnings and the LIDs that only they show.
    pub(crate) fn adopt_tables(
        &mut self,
        paths: &[PathBuf],
        age: Age,
    ) -> Result<Tables, Diagnostic> {
        let mut tables = self.tables(paths, age)?;
        self.subnet.lids = tables.lids.clone();
        self.warnings.append(&mut tables.warnings);
        Ok(tables)
    }

    /// A request to route every LID. Refuses a fabric that no subnet manager could route.
    pub fn request(&self) -> Result<Request<'_>, Diagnostic> {
        let needed = self.lids.addresses().all().len();
        if needed > Lid::COUNT {
            let message =
                format!("the fabric needs {needed} LIDs, and a subnet has {}", Lid::COUNT);
            let error =
                Diagnostic::error("fabric::lids", message, "use fewer hosts or a lower LMC");
            return Err(error.in_file(&self.name));
        }
        Request::for_subnet(&self.subnet, self.seed).map_err(|error| error.in_file(&self.name))
    }

    /// A request to route what is left after a loss.
    pub fn request_for<'a>(&self, part: &'a Part) -> Result<Request<'a>, Diagnostic> {
        let mut request = Request::new(&part.fabric, part.lids.addresses())
            .map_err(|error| error.in_file(&self.name))?;
        request.seed = self.seed;
        request.classes = part.classes(&self.classes);
        Ok(request)
    }
}
