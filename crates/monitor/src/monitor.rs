//! Takes samples, and keeps what must be remembered between them.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use hopweave_control::{Cause, Congestion, Load, Observation, diagnose};
use hopweave_load::{Manager, PluginReport};
use hopweave_model::{Diagnostic, Lfts, PortId, Time, as_text, counted, listed};

use crate::cables::Cables;
use crate::findings::Scene;
use crate::history::Entry;
use crate::rates::{Meter, WaitUnit, quantums};
use crate::routes::links_of;
use crate::{Clock, Event, Finding, Frame, History, Job, JobList, Key, Snapshot, Source, Topology};

/// In seconds. Tables of this age are read again if some port waits or the jobs have changed.
const TABLES_AGE: f64 = 60.0;
/// In seconds. After a change of cabling, a subnet manager has rerouted within this time.
const REROUTING: f64 = 5.0;
/// In seconds. What an agent said of its machine holds for this long.
const MACHINE_AGE: f64 = 60.0;
/// The events that a view holds, and those of one kind that one sample may add.
const EVENTS: usize = 100;
const BURST: usize = 10;

/// Watches one fabric.
pub struct Monitor {
    /// Of two that tell of one port, the later counts.
    pub sources: Vec<Box<dyn Source>>,
    /// The jobs.
    pub jobs: JobList,
    /// Whether switches route adaptively.
    pub is_adaptive: bool,
    /// One tick of PortXmitWait, in place of what ports say.
    pub tick: Option<Time>,
    /// The master OpenSM, if it runs on this machine.
    pub manager: Option<Manager>,
    clock: Clock,
    history: Arc<History>,
    interval: f64,
    topology: Arc<Topology>,
    /// By node: whether it seems to count its waits as a Quantum does.
    quantums: Vec<bool>,
    frame: Frame,
    meters: Vec<Meter>,
    tables: Option<Arc<Lfts>>,
    tables_read_at: f64,
    /// Whether the cabling has changed, and the tables may not have settled yet.
    is_rerouting: bool,
    /// The times at which they must be read again, the latest first.
    tables_due: Vec<f64>,
    /// The jobs of the last sample, and whether they have changed since the tables were read.
    running: Vec<Job>,
    has_new_jobs: bool,
    /// The ports on each job's routes, under the present tables.
    job_links: HashMap<Job, Arc<[PortId]>>,
    cables: Cables,
    /// The roots of the sample before. One must last for two to count.
    candidates: BTreeSet<(Cause, Key)>,
    /// The findings of the sample before by id, each with its start and its text.
    standing: BTreeMap<String, (f64, String)>,
    warnings: BTreeSet<&'static str>,
    /// What is to be said with the next sample.
    pending: Vec<String>,
    events: VecDeque<Event>,
    samples: u64,
    discoveries: u64,
}

/// The first few, and a count of the rest.
fn capped(texts: Vec<String>) -> impl Iterator<Item = String> {
    let rest = (texts.len() > BURST).then(|| format!("And {} like those", texts.len() - BURST));
    texts.into_iter().take(BURST).chain(rest)
}

fn warning_text(warning: &Diagnostic) -> String {
    let line = warning.line.map(|line| format!(":{line}")).unwrap_or_default();
    let place = warning.file.as_ref().map(|file| format!("{file}{line}: ")).unwrap_or_default();
    as_text(&format!("{place}{}; {}", warning.message, warning.help)).into_owned()
}

impl Monitor {
    /// It has no source yet.
    pub fn new(
        topology: Arc<Topology>,
        interval: Duration,
        history: Arc<History>,
        clock: Clock,
    ) -> Self {
        let mut monitor = Self {
            sources: Vec::new(),
            jobs: JobList::None,
            is_adaptive: false,
            tick: None,
            manager: None,
            events: history.events(f64::MAX, EVENTS).unwrap_or_default().into(),
            history,
            interval: interval.as_secs_f64(),
            quantums: quantums(&topology.fabric),
            frame: Frame::new(&topology),
            meters: vec![Meter::default(); topology.fabric.ports().len()],
            tables: None,
            tables_read_at: f64::MIN,
            is_rerouting: false,
            tables_due: vec![clock.now()],
            running: Vec::new(),
            has_new_jobs: false,
            job_links: HashMap::new(),
            cables: Cables::default(),
            candidates: BTreeSet::new(),
            standing: BTreeMap::new(),
            warnings: BTreeSet::new(),
            pending: vec![format!("Watching {}", counted(topology.cabled().count(), "port"))],
            samples: 0,
            discoveries: 1,
            topology,
            clock,
        };
        monitor.resume();
        monitor
    }

    /// Takes over the faults that the last monitor knew of, and adds what has changed since.
    fn resume(&mut self) {
        let Ok(Some((earlier, cables))) = self.history.last_state() else { return };
        let has_stayed = |&switch: &_| {
            let node = earlier.fabric.node(switch);
            let now = self.topology.find((node.guid, 0));
            now.is_some_and(|port| self.topology.fabric.owner(port).name == node.name)
        };
        let lost = earlier.cables_not_in(&self.topology).count();
        let come = self.topology.cables_not_in(&earlier).count();
        let kept = earlier.fabric.cables().count() - lost;
        if !earlier.fabric.switches().any(|switch| has_stayed(&switch)) || lost.min(come) > kept {
            self.pending.push("The history before this is of another fabric".into());
            return;
        }
        self.cables = Cables::from_json(&cables);
        let scene = Scene {
            topology: &earlier,
            frame: &Frame::default(),
            loads: &vec![Load::default(); earlier.fabric.ports().len()],
            jobs: &[],
            links: &[],
        };
        let texts = self.cables.recable(&scene, &self.topology, self.clock.now());
        self.pending.extend(capped(texts));
    }

    /// The clock, for a source.
    pub fn clock(&self) -> Clock {
        self.clock.clone()
    }

    /// Goes on with these tables, until a source has newer ones.
    pub fn set_tables(&mut self, tables: Lfts) {
        if let Some(known) =
            self.tables.as_ref().filter(|own| own.addresses() == tables.addresses())
        {
            match tables.changes_from(known) {
                0 => return,
                // A subnet manager reroutes after every change of cabling, and that is no news.
                _ if self.is_rerouting => {}
                count => {
                    self.pending.push(format!("The tables changed in {}", counted(count, "entry")))
                }
            }
        }
        self.tables = Some(tables.into());
        self.job_links.clear();
    }

    /// The ports on the routes of each job that runs.
    fn links(&mut self) -> Vec<Arc<[PortId]>> {
        let mut known = std::mem::take(&mut self.job_links);
        for job in &self.running {
            let links = known.remove(job).unwrap_or_else(|| {
                links_of(&self.topology.fabric, self.tables.as_deref(), &job.hosts).into()
            });
            self.job_links.insert(job.clone(), links);
        }
        self.running.iter().map(|job| self.job_links[job].clone()).collect()
    }

    /// Goes on with the cabling of a new discovery.
    fn adopt(&mut self, new: Arc<Topology>) {
        let time = self.clock.now();
        let old = self.topology.clone();
        let is_same = new.has_ids_of(&old);
        let links = if is_same { Vec::new() } else { self.links() };
        let scene = Scene {
            topology: &old,
            frame: &self.frame,
            loads: &vec![Load::default(); self.meters.len()],
            jobs: &self.running,
            links: &links,
        };
        self.pending.extend(capped(self.cables.recable(&scene, &new, time)));
        if is_same {
            self.tables_due.push(time);
        } else {
            let earlier = Vec::from_iter(new.fabric.ports().map(|port| old.find(new.key(port))));
            self.meters = carried_over(&self.meters, &earlier);
            self.frame.ports = carried_over(&self.frame.ports, &earlier);
            let silent = self.frame.silent.iter().filter_map(|&port| new.find(old.key(port)));
            self.frame.silent = silent.collect();
            self.frame.machines.clear();
            self.tables = self.tables.as_ref().map(|tables| new.tables_from(&old, tables).into());
            self.is_rerouting = true;
            self.job_links.clear();
            // The subnet manager may not have rerouted yet.
            self.tables_due = vec![time + self.interval + REROUTING, time + self.interval / 2.0];
        }
        self.quantums = quantums(&new.fabric);
        self.topology = new;
        self.discoveries += 1;
    }

    /// Works out the loads, and the link errors of each port.
    fn meter(&mut self, time: f64) -> (Vec<Load>, Vec<u64>) {
        let topology = &self.topology;
        let fabric = &topology.fabric;
        let mut errors = vec![0_u64; self.meters.len()];
        let mut resets = Vec::new();
        for port in topology.cabled() {
            let own = fabric.port(port);
            let unit = match self.tick {
                Some(tick) => WaitUnit::Given(tick),
                None => WaitUnit::Own { is_quantum: self.quantums[own.node.index()] },
            };
            let readings = &self.frame.ports[port.index()];
            let meter = &mut self.meters[port.index()];
            let news = meter.update(readings, own.link, unit, time, self.interval);
            if !news.resets.is_empty() {
                let names = listed(news.resets.iter().map(|counter| counter.name()), 3);
                resets.push(format!("Something reset {names} of {}", fabric.port_name(port)));
            }
            for rise in news.errors {
                errors[port.index()] = errors[port.index()].saturating_add(rise.1);
                self.cables.count(topology, port, rise, time);
            }
        }
        self.pending.extend(capped(resets));
        // What one end sends, the other receives.
        let load = |port: PortId| {
            let Some(peer) = fabric.port(port).peer else { return Load::default() };
            let own = self.meters[port.index()].load;
            Load { busy: own.busy.or(self.meters[peer.index()].receiving), ..own }
        };
        (fabric.ports().map(load).collect(), errors)
    }

    fn refresh_tables(&mut self, time: f64, loads: &[Load]) {
        let is_due = self.tables_due.pop_if(|due| time >= *due).is_some();
        let is_wanted =
            || self.tables.is_none() || self.has_new_jobs || loads.iter().any(|load| load.waits());
        let is_old = self.tables_due.is_empty() && time - self.tables_read_at >= TABLES_AGE;
        if is_due || is_old && is_wanted() {
            if let Some(tables) = self.sources.iter_mut().find_map(|source| source.tables()) {
                self.set_tables(tables);
            }
            self.tables_read_at = time;
            self.has_new_jobs = false;
            self.is_rerouting &= !self.tables_due.is_empty();
        }
    }

    /// The trees of congestion that were there in the sample before too.
    fn lasting_trees(&mut self, loads: &[Load]) -> Vec<Congestion> {
        let topology = &self.topology;
        let mut trees = diagnose(Observation {
            fabric: &topology.fabric,
            lfts: self.tables.as_deref(),
            is_adaptive: self.is_adaptive,
            loads,
            jobs: &Vec::from_iter(self.running.iter().map(|job| job.hosts.clone())),
        });
        let keys = |tree: &Congestion| {
            Vec::from_iter(tree.roots.iter().map(|&root| (tree.cause, topology.key(root))))
        };
        let earlier =
            std::mem::replace(&mut self.candidates, trees.iter().flat_map(keys).collect());
        trees.retain(|tree| keys(tree).iter().any(|key| earlier.contains(key)));
        trees
    }

    fn findings(&mut self, snapshot: &Snapshot) -> Vec<Finding> {
        let trees = self.lasting_trees(&snapshot.loads);
        let are_sound = self.cables.is_empty() && self.topology.slow_cables().is_empty();
        let links = if are_sound { Vec::new() } else { self.links() };
        let scene = Scene {
            topology: &snapshot.topology,
            frame: &snapshot.frame,
            loads: &snapshot.loads,
            jobs: &snapshot.jobs,
            links: &links,
        };
        let mut findings = self.cables.findings(&scene);
        findings.extend(scene.congestion(&trees, self.is_adaptive));
        findings.extend(scene.blind_spots());
        findings.sort_by_key(Finding::urgency);
        findings
    }

    /// Dates the findings, and returns what has begun and ended since the sample before.
    fn changes(&mut self, findings: &mut [Finding], time: f64) -> Vec<String> {
        let mut earlier = std::mem::take(&mut self.standing);
        let mut begun = Vec::new();
        for finding in findings {
            let start = earlier.remove(&finding.id).map(|(start, _)| start);
            if start.is_none() {
                begun.push(finding.text.clone());
            }
            let since = *finding.since.get_or_insert(start.unwrap_or(time));
            self.standing.insert(finding.id.clone(), (since, finding.text.clone()));
        }
        let ended = earlier.into_values().map(|(_, text)| format!("No longer: {text}"));
        capped(ended.collect()).chain(capped(begun)).collect()
    }

    fn routing(&mut self, warnings: &mut Vec<Diagnostic>) -> Option<PluginReport> {
        let manager = self.manager.as_mut()?;
        manager.is_ready();
        let report = manager.plugin_report()?;
        if !report.is_routing {
            let reason = report.last.reason.as_deref().unwrap_or("weave has not been asked yet");
            let message = format!("OpenSM routes with its fallback: {reason}");
            warnings.push(Diagnostic::warning("status::fallback", message, "see hopweave status"));
        }
        Some(report)
    }

    /// Reads every source, and returns what went wrong.
    fn read_sources(&mut self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for source in &mut self.sources {
            warnings.extend(source.read(&self.topology, &mut self.frame).err());
        }
        match self.sources.iter_mut().find_map(|source| source.rediscover()) {
            Some(Ok(new)) => self.adopt(new),
            Some(Err(error)) => warnings.push(error),
            None => {}
        }
        warnings
    }

    /// The counters that still stand for the present. `pace` is the time between samples.
    fn fresh_frame(&mut self, time: f64, pace: f64) -> Frame {
        self.frame.machines.retain(|_, (heard_at, _)| time - *heard_at < MACHINE_AGE + pace);
        let mut frame = self.frame.clone();
        for (readings, meter) in frame.ports.iter_mut().zip(&self.meters) {
            if !meter.is_fresh(time, pace) {
                *readings = Default::default();
            }
        }
        frame
    }

    /// An event for each warning that the sample before did not have.
    fn news_of(&self, warnings: &[Diagnostic], time: f64) -> Vec<Event> {
        let new = warnings.iter().filter(|warning| !self.warnings.contains(warning.code));
        new.map(|warning| Event::new(time, warning_text(warning))).collect()
    }

    /// Takes one sample.
    pub fn sample(&mut self) -> Snapshot {
        let start = self.clock.now();
        let mut warnings = self.read_sources();
        let failure = warnings.first().cloned();
        let time = self.clock.now();
        let (loads, errors) = self.meter(time);
        self.cables.age(time);
        let jobs = self.jobs.read(&self.topology, &mut warnings);
        let are_jobs_known = jobs.is_some();
        let jobs = jobs.unwrap_or_default();
        self.has_new_jobs |= jobs != self.running;
        self.running.clone_from(&jobs);
        self.refresh_tables(time, &loads);

        // A sample that takes longer than the interval stretches it.
        let frame = self.fresh_frame(time, self.interval.max(time - start));
        let mut snapshot = Snapshot::new(self.topology.clone(), frame, loads, jobs, time);
        snapshot.tables = self.tables.clone();
        snapshot.is_adaptive = self.is_adaptive;
        snapshot.view.findings = self.findings(&snapshot);
        snapshot.view.routing = self.routing(&mut warnings);
        let changes = self.changes(&mut snapshot.view.findings, time);
        snapshot.news.extend(self.pending.drain(..).map(|text| Event::new(time, text)));
        snapshot.news.extend(changes.into_iter().map(|text| Event::of_finding(time, text)));
        snapshot.news.extend(self.news_of(&warnings, time));

        let cables = self.cables.is_changed.then(|| self.cables.to_json());
        let entry = Entry { snapshot: &snapshot, errors: &errors, are_jobs_known, cables };
        match self.history.record(&entry) {
            Ok(()) => {
                self.cables.is_changed = false;
                snapshot.view.recording = true;
            }
            Err(warning) => {
                snapshot.news.extend(self.news_of(std::slice::from_ref(&warning), time));
                warnings.push(warning);
            }
        }
        self.warnings = warnings.iter().map(|warning| warning.code).collect();
        for event in &snapshot.news {
            self.events.push_front(event.clone());
        }
        self.events.truncate(EVENTS);
        self.samples += 1;
        snapshot.view.events = self.events.iter().cloned().collect();
        snapshot.view.samples = self.samples;
        snapshot.view.discoveries = self.discoveries;
        snapshot.view.interval_seconds = self.interval;
        snapshot.view.sample_seconds = (self.clock.now() - start).max(0.0);
        snapshot.failure = failure;
        snapshot.warnings = warnings;
        snapshot
    }
}

/// What was known of each port, for a cabling whose ports had these ids before.
fn carried_over<T: Copy + Default>(known: &[T], earlier: &[Option<PortId>]) -> Vec<T> {
    earlier.iter().map(|port| port.map_or_else(T::default, |port| known[port.index()])).collect()
}
