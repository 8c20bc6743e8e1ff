//! A scenario's jobs, and their places on the fabric.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use hopweave_formats::{Flows, Format, expand_hosts, read_flows, read_goal};
use hopweave_load::open;
use hopweave_model::{
    Diagnostic, Directory, EndpointId, Fabric, Flow, Random, Sl, Time, counted, listed, parse_bytes,
};
use hopweave_traffic::{
    Algorithm, Application, Arrivals, Chooser, Job, Offer, Pattern, Program, Targets, Work,
};

use crate::scenario::View;

const MAX_MESSAGE: u64 = 1 << 40;

enum Traffic<'a> {
    Pattern(Pattern),
    Application(Algorithm),
    File(&'a Path),
    Listed(&'a str),
}

/// One job's keys, as far as they can be judged without the fabric.
pub(super) struct Wish<'a> {
    keys: View<'a>,
    traffic: Traffic<'a>,
    start: Time,
    sl: Option<Chooser>,
}

fn load(text: &str) -> Result<f64, &'static str> {
    let load = text.strip_suffix('%').map_or(text.parse().ok(), |percent| {
        percent.trim().parse::<f64>().ok().map(|percent| percent / 100.0)
    });
    load.filter(|load| (0.0..=1.0).contains(load))
        .ok_or("give a fraction of the link's rate from 0 to 1, such as 0.4")
}

fn message(text: &str) -> Result<u64, &'static str> {
    Some(parse_bytes(text)?)
        .filter(|bytes| (1..=MAX_MESSAGE).contains(bytes))
        .ok_or("give a size from 1B to 1024GiB")
}

/// Hands out hosts.
pub(super) struct Placer<'a, F> {
    fabric: &'a Fabric,
    directory: LazyCell<Directory<'a>, F>,
    taken: Vec<bool>,
    /// Of the files of traffic that it has placed.
    pub warnings: Vec<Diagnostic>,
}

pub(super) fn placer<'a>(fabric: &'a Fabric) -> Placer<'a, impl FnOnce() -> Directory<'a>> {
    Placer {
        fabric,
        directory: LazyCell::new(|| Directory::new(fabric, fabric.hosts())),
        taken: vec![false; fabric.hosts().len()],
        warnings: Vec::new(),
    }
}

impl<'a, F: FnOnce() -> Directory<'a>> Placer<'a, F> {
    fn place(&mut self, keys: View, random: &mut Random) -> Result<Vec<EndpointId>, Diagnostic> {
        let Some(text) = keys.text("hosts").filter(|text| !text.eq_ignore_ascii_case("all")) else {
            return Ok(self.fabric.hosts().collect());
        };
        let mut hosts = Vec::new();
        if let Ok(count) = text.trim_start_matches("random:").trim().parse::<usize>() {
            hosts.extend(self.fabric.hosts().filter(|host| !self.taken[host.index()]));
            if !(1..=hosts.len()).contains(&count) {
                return Err(keys.refuse(
                    "hosts",
                    format!("the jobs before this one leave {} free", counted(hosts.len(), "host")),
                ));
            } else if text.starts_with("random:") {
                random.shuffle(&mut hosts);
            }
            hosts.truncate(count);
        } else {
            let names = expand_hosts(text, self.fabric.hosts().len()).ok_or_else(|| {
                keys.refuse(
                    "hosts",
                    "give a count, random:N, or names such as node[01-16],node20 that the fabric \
                     has",
                )
            })?;
            for name in names {
                match self.directory.matches(&name) {
                    [] => hosts.push(
                        self.directory
                            .find(&name, "host")
                            .map_err(|error| keys.place(&["hosts"], error))?,
                    ),
                    ports => hosts.extend(ports),
                }
            }
            if hosts.iter().collect::<BTreeSet<_>>().len() < hosts.len() {
                return Err(keys.refuse("hosts", "name each host once"));
            }
        }
        hosts.iter().for_each(|host| self.taken[host.index()] = true);
        Ok(hosts)
    }
}

impl<'a> Wish<'a> {
    pub fn new(keys: View<'a>) -> Result<Self, Diagnostic> {
        let text = keys.text("traffic").unwrap_or("uniform");
        let traffic = match (Pattern::parse(text), Algorithm::parse(text)) {
            (Some(pattern), _) => Traffic::Pattern(pattern),
            (_, Some(algorithm)) => Traffic::Application(algorithm),
            _ if Path::new(text).exists() || text == "-" => Traffic::File(Path::new(text)),
            _ if text.split(',').all(|flow| flow.contains('>')) => Traffic::Listed(text),
            _ => {
                return Err(keys.refuse(
                    "traffic",
                    format!(
                        "there is no such file; name one of flows, a GOAL trace, or one of {}",
                        listed(Pattern::names().chain(Algorithm::names()), usize::MAX)
                    ),
                ));
            }
        };
        let sl = keys.number("sl", 0..=15)?.map(|sl| Chooser::always(Sl(sl as u8)));
        let wish =
            Self { keys, traffic, start: keys.get("start", Time::parse)?.unwrap_or_default(), sl };
        // So that a sweep refuses a bad value before its first point runs.
        match wish.traffic {
            Traffic::Pattern(_) | Traffic::Listed(_) => {
                _ = wish.offer(Targets::Flows(Vec::new()), false)?
            }
            Traffic::Application(_) => _ = wish.sizes()?,
            Traffic::File(_) => {}
        }
        Ok(wish)
    }

    fn offer(&self, targets: Targets, is_listed: bool) -> Result<Work, Diagnostic> {
        let keys = self.keys;
        let load = self.keys.get("load", load)?.unwrap_or(1.0);
        let usual = if is_listed || load == 1.0 { Arrivals::Even } else { Arrivals::Random };
        let arrivals = match keys.get("burst", Time::parse)?.filter(|&burst| burst > Time(0)) {
            Some(burst) => Arrivals::Bursts(burst),
            None => keys
                .choice("arrivals", &[("random", Arrivals::Random), ("even", Arrivals::Even)])?
                .unwrap_or(usual),
        };
        let stop = keys.get("stop", Time::parse)?;
        if stop.is_some_and(|stop| stop <= self.start) {
            return Err(keys.refuse(
                "stop",
                "a job stops after it starts; both count from the start of the warm-up",
            ));
        }
        Ok(Work::Offer(Offer {
            targets,
            load,
            message: keys.get("message", message)?,
            arrivals,
            stop,
        }))
    }

    fn sizes(&self) -> Result<(u64, Time, u32), Diagnostic> {
        let bytes = self.keys.get("message", message)?.unwrap_or(1 << 20);
        let compute = self.keys.get("compute", Time::parse)?.unwrap_or_default();
        let most = ((1 << 60) / compute.0.max(1)).min(1_000_000);
        Ok((bytes, compute, self.keys.number("iterations", 1..=most)?.unwrap_or(1) as u32))
    }

    /// Lays the job out. `number` picks its random stream.
    pub fn job<F: FnOnce() -> Directory<'a>>(
        &self,
        placer: &mut Placer<'a, F>,
        seed: u64,
        number: usize,
    ) -> Result<Job, Diagnostic> {
        let keys = self.keys;
        let fabric = placer.fabric;
        let random = &mut Random::new(seed, "traffic", number);
        let placed = |error| keys.place(&["traffic"], error);
        let (ranks, work) = match &self.traffic {
            Traffic::Pattern(pattern) => {
                let ranks = placer.place(keys, random)?;
                let work =
                    self.offer(pattern.targets(fabric, &ranks, random).map_err(placed)?, false)?;
                (ranks, work)
            }
            Traffic::Application(algorithm) => {
                let ranks = placer.place(keys, random)?;
                let (bytes, compute, iterations) = self.sizes()?;
                let application =
                    Application::new(algorithm.clone(), fabric, &ranks, bytes, compute, iterations)
                        .map_err(placed)?;
                (ranks, Work::Program(Program::Application(application)))
            }
            Traffic::Listed(list) => {
                let host = |name: &str| placer.directory.find(name, "host").map_err(placed);
                let flows = list
                    .split(',')
                    .filter_map(|flow| flow.split_once('>'))
                    .map(|(from, to)| Ok(Flow::new(host(from)?, host(to)?)));
                let flows: Vec<_> = flows.collect::<Result<_, Diagnostic>>()?;
                if flows.iter().any(|flow| flow.source == flow.destination) {
                    return Err(keys.refuse("traffic", "a flow joins two different hosts"));
                }
                (Vec::new(), self.offer(Targets::Flows(flows), true)?)
            }
            Traffic::File(path) => {
                let mut lines = open(path)?;
                if lines.foresee()? != Some(Format::Goal)
                    && path.extension().is_none_or(|end| end != "goal")
                {
                    let Flows { flows, sls, warning } = read_flows(lines, fabric)?;
                    placer.warnings.extend(warning);
                    let work = self.offer(Targets::Flows(flows), true)?;
                    let sl = self.sl.clone().or_else(|| {
                        let all = BTreeSet::from_iter(sls.iter().map(|sl| sl.unwrap_or_default()));
                        let is_given = sls.iter().any(Option::is_some);
                        is_given.then(|| Chooser {
                            sls: Vec::from_iter(all),
                            choose: Arc::new(move |nth, _, _, _| sls[nth].unwrap_or_default()),
                        })
                    });
                    return Ok(Job { ranks: Vec::new(), start: self.start, sl, work });
                }
                let trace = read_goal(lines)?;
                let hosts = placer.place(keys, random)?;
                let each = keys.number("ranks-per-host", 1..=100_000)?.unwrap_or(1) as usize;
                if trace.ranks() > each * hosts.len() {
                    let message = format!(
                        "the trace has {} ranks, and the job {}",
                        trace.ranks(),
                        counted(hosts.len(), "host")
                    );
                    let help = format!(
                        "give more hosts, or ranks-per-host of {}",
                        trace.ranks().div_ceil(hosts.len().max(1))
                    );
                    return Err(placed(Diagnostic::error("traffic::unfit", message, help)));
                }
                (
                    (0..trace.ranks()).map(|rank| hosts[rank / each]).collect(),
                    Work::Program(Program::Trace(trace)),
                )
            }
        };
        Ok(Job { ranks, start: self.start, sl: self.sl.clone(), work })
    }
}
