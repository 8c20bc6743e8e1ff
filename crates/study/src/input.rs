//! Turns the arguments that name fabrics, tables and traffic into values.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hopweave_formats::{
    Age, Engines, Format, Lines, OpensmConf, Tables, TablesReader, read_flows, read_topology,
};
use hopweave_live::{Frame, Mads, Manager, Poller, Source, Survey, Topology};
use hopweave_model::{Classes, Diagnostic, Fabric, Flow, Lid, Lids, Part, Sample, counted, listed};
use hopweave_route::Request;
use hopweave_traffic::Pattern;

use crate::Site;

/// The name of the attached fabric, and of its tables.
pub const LIVE: &str = "live";

const GENERATOR: &str = "a generator";

pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let message = format!("cannot read it: {error}");
    let help = "check the path and its permissions";
    Diagnostic::error("input::unreadable", message, help).in_file(path.display())
}

/// Opens a file, or stdin for `-`.
pub fn open(path: &Path) -> Result<Lines<'static>, Diagnostic> {
    if path == Path::new("-") {
        return Lines::new("stdin", io::stdin());
    }
    Lines::new(path.display(), File::open(path).map_err(|error| unreadable(path, &error))?)
}

/// A small file of settings, without its byte order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, Diagnostic> {
    const MAX_BYTES: usize = 16 << 20;
    let mut text = String::new();
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let read = File::open(path).and_then(|file| {
        decoder.strip_bom(true).build(file).take(MAX_BYTES as u64 + 1).read_to_string(&mut text)
    });
    if read.map_err(|error| unreadable(path, &error))? > MAX_BYTES {
        let error = Diagnostic::error(
            "input::too-large",
            "the file is larger than the limit of 16 MiB",
            "give flows in a CSV file, and hosts as ranges",
        );
        return Err(error.in_file(path.display()));
    }
    Ok(text)
}

/// The path itself, or the files of a folder in name order.
pub(crate) fn files_of(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut files: Vec<_> = entries.map_err(|error| unreadable(path, &error))?;
    files.retain(|file| file.is_file());
    files.sort();
    if files.is_empty() {
        let error = Diagnostic::error("input::empty", "the folder has no files", "name a dump");
        return Err(error.in_file(path.display()));
    }
    Ok(files)
}

/// What a `FABRIC` argument turned out to name.
pub enum Input {
    /// Cabling, read or generated.
    Cabling(Box<Subnet>),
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
        let mut subnet = if text == LIVE && !name.is_file() {
            let survey = Survey::new(&mut Mads::open(&site.access)?, &site.names)?;
            let bare = Subnet::new(
                text,
                "the attached fabric".into(),
                survey.fabric.clone(),
                survey.lids.clone(),
            );
            let master =
                Manager::running(None).and_then(|all| Manager::master_among(&all, &survey));
            Subnet {
                conf: master.ok().map(|master| master.conf),
                warnings: survey.warnings.clone(),
                gaps: survey.gaps.clone(),
                survey: Some(survey.into()),
                ..bare
            }
        } else if !name.is_file() && hopweave_topo::is_generator(&text) {
            let fabric = hopweave_topo::generate(&text, site.seed)?;
            let lids = Lids::assign(&fabric, 0).unwrap_or_else(|| Lids::none(&fabric));
            Subnet::new(text, GENERATOR.into(), fabric, lids)
        } else {
            let mut lines = open(name).map_err(|mut error| {
                let example = hopweave_topo::examples().next().unwrap_or_default();
                error.help += &format!(", or give a generator such as {example}");
                error
            })?;
            if let Some(format) = lines.foresee()?.filter(|&format| is_wanted(format)) {
                return Ok(Self::Other(format, lines));
            }
            let name = lines.name().to_owned();
            let capture = read_topology(lines, &site.names)?;
            let warnings = capture.warnings;
            let gaps = capture.gaps;
            let sample = capture.sample;
            let is_adaptive = capture.is_adaptive;
            let bare = Subnet::new(name, capture.format.to_string(), capture.fabric, capture.lids);
            let lmc = site.conf.as_ref().and_then(OpensmConf::lmc);
            let lids = lmc.and_then(|lmc| bare.lids.with_lmc(&bare.fabric, lmc));
            Subnet { warnings, gaps, sample, is_adaptive, lids: lids.unwrap_or(bare.lids), ..bare }
        };
        subnet.conf = site.conf.clone().or(subnet.conf);
        if let Some(conf) = &subnet.conf {
            let master = subnet.survey.as_ref().and_then(|survey| survey.master_port());
            let master = master.map(|master| subnet.fabric.endpoint(master).guid);
            subnet.warnings.extend(conf.warnings.iter().cloned());
            subnet.classes = Site::classes(conf, &subnet.fabric, master, &mut subnet.warnings)?;
            subnet.engines = conf.engines();
        }
        subnet.seed = site.seed;
        Ok(Self::Cabling(subnet.into()))
    }
}

/// A fabric with its LIDs, as the user named it.
#[derive(Clone, Debug)]
pub struct Subnet {
    /// The file or generator.
    pub name: String,
    /// What it was read as.
    pub format: String,
    /// The cabling.
    pub fabric: Fabric,
    /// The LIDs.
    pub lids: Lids,
    /// Which hosts serve storage, and which may talk.
    pub classes: Classes,
    /// The options of its OpenSM: those given, or else those of a master that runs on this
    /// machine.
    pub conf: Option<OpensmConf>,
    /// What routes it, by those options or by OpenSM's log.
    pub engines: Engines,
    /// Whether the capture says that its switches route adaptively.
    pub is_adaptive: bool,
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

impl Subnet {
    pub(crate) fn new(name: String, format: String, fabric: Fabric, lids: Lids) -> Self {
        let (classes, sample, warnings, gaps) = Default::default();
        Self {
            name,
            format,
            fabric,
            lids,
            classes,
            conf: None,
            engines: Engines::default(),
            is_adaptive: false,
            sample,
            seed: 0,
            warnings,
            gaps,
            survey: None,
        }
    }

    /// A fabric that a program has built. It gets LIDs in order.
    pub fn built(fabric: Fabric, seed: u64) -> Result<Self, Diagnostic> {
        let lids = Lids::assign(&fabric, 0).unwrap_or_else(|| Lids::none(&fabric));
        let mut subnet =
            Self { seed, ..Self::new("the fabric".into(), GENERATOR.into(), fabric, lids) };
        subnet.require_whole().map(|()| subnet)
    }

    pub(crate) fn is_generated(&self) -> bool {
        self.format == GENERATOR
    }

    /// Reads cabling that may be partial.
    pub fn load(name: &Path, site: &Site) -> Result<Self, Diagnostic> {
        match Input::load(name, site, |_| false)? {
            Input::Cabling(subnet) => Ok(*subnet),
            Input::Other(..) => unreachable!("no other format is wanted"),
        }
    }

    /// Reads cabling that tables can be judged on or made for.
    pub fn load_whole(name: &Path, site: &Site) -> Result<Self, Diagnostic> {
        let mut subnet = Self::load(name, site)?;
        subnet.require_whole().map(|()| subnet)
    }

    /// Refuses a capture that tables cannot be judged on or made for, and forgets repeated LIDs.
    fn require_whole(&mut self) -> Result<(), Diagnostic> {
        if let Some(gap) = self.gaps.first() {
            return Err(gap.clone().with_severity(hopweave_model::Severity::Error));
        }
        let fabric = &self.fabric;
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
            repeated.iter().flatten().for_each(|&endpoint| self.lids.set(endpoint, None));
        }
        Ok(())
    }

    /// Takes one sample of every port's counters, if this is the attached fabric.
    pub fn read_live_counters(&mut self, site: &Site) -> Result<(), Diagnostic> {
        let Some(survey) = &self.survey else { return Ok(()) };
        let topology = Topology::new(survey.fabric.clone(), survey.lids.clone());
        let mut poller =
            Poller::new(Mads::open(&site.access)?, Survey::clone(survey), site.names.clone());
        let mut frame = Frame::new(&topology);
        poller.read(&topology, &mut frame)?;
        if !frame.silent.is_empty() {
            let message = format!(
                "no counters from {}",
                listed(frame.silent.iter().map(|&port| &topology.fabric.owner(port).name), 3)
            );
            self.warnings.push(Diagnostic::warning(
                "counters::no-answer",
                message,
                "their errors are unknown; if many are silent, run hopweave check live",
            ));
        }
        self.sample = frame.sample(&topology);
        Ok(())
    }

    /// Reads tables from files or folders, and takes on the LIDs that only they show.
    pub fn read_tables(&mut self, paths: &[PathBuf], age: Age) -> Result<Tables, Diagnostic> {
        let mut reader = TablesReader::new(&self.fabric, &self.lids, age);
        for path in paths {
            files_of(path)?.iter().try_for_each(|file| reader.read(open(file)?))?;
        }
        let mut tables = reader.finish()?;
        self.lids = tables.lids.clone();
        self.warnings.append(&mut tables.warnings);
        Ok(tables)
    }

    /// A request to route every LID. Refuses a fabric that no subnet manager could route.
    pub fn request(&self) -> Result<Request<'_>, Diagnostic> {
        self.request_on(&self.fabric, &self.lids, self.classes.clone())
    }

    /// A request to route what is left after a loss.
    pub(crate) fn request_for<'a>(&self, part: &'a Part) -> Result<Request<'a>, Diagnostic> {
        self.request_on(&part.fabric, &part.lids, part.classes(&self.classes))
    }

    fn request_on<'a>(
        &self,
        fabric: &'a Fabric,
        lids: &Lids,
        classes: Classes,
    ) -> Result<Request<'a>, Diagnostic> {
        let addresses = lids.addresses();
        if addresses.all().len() > Lid::COUNT {
            let needed = addresses.all().len();
            let most = Lid::COUNT;
            let message = format!("the fabric needs {needed} LIDs, and a subnet has {most}");
            let error =
                Diagnostic::error("fabric::lids", message, "use fewer hosts or a lower LMC");
            return Err(error.in_file(&self.name));
        }
        let mut request = Request::new(fabric, addresses).map_err(|e| e.in_file(&self.name))?;
        (request.seed, request.classes) = (self.seed, classes);
        Ok(request)
    }
}

/// Traffic, as the user named it.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The pattern or file.
    pub name: String,
    /// The flows.
    pub flows: Vec<Flow>,
}

impl Workload {
    /// Reads a CSV file, or lays out a pattern. `uniform` is all-to-all, and gives `None`.
    pub fn load(name: Option<&Path>, subnet: &mut Subnet) -> Result<Option<Self>, Diagnostic> {
        let Some(name) = name else { return Ok(None) };
        let fabric = &subnet.fabric;
        let text = name.display().to_string();
        let flows = match Pattern::parse(&text).filter(|_| !name.is_file()) {
            Some(pattern) => pattern.flows(fabric, subnet.seed)?,
            None => {
                let lines = open(name).map_err(|mut error| {
                    let patterns = Pattern::names().collect::<Vec<_>>().join(", ");
                    error.help += &format!(", or name a pattern: {patterns}");
                    error
                })?;
                let read = read_flows(lines, fabric)?;
                subnet.warnings.extend(read.warning);
                Some(read.flows)
            }
        };
        Ok(flows.map(|flows| Self { name: text, flows }))
    }
}
