//! Takes samples, and keeps what must be remembered between them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hopweave_control::{Cause, Load, Observation, diagnose};
use hopweave_load::Manager;
use hopweave_model::{Counter, Diagnostic, Guid, Lfts, PortId, Time, counted, listed};

use crate::findings::{Scene, Trouble, link_view};
use crate::rates::Meter;
use crate::{Event, Finding, Frame, History, JobList, Source, Topology, View, now};

/// In seconds. Tables are read only while some port waits, and again when they are this old.
const TABLES_AGE: f64 = 60.0;
/// The events that a view holds, and those of one kind that one sample may add.
const EVENTS: usize = 100;
const BURST: usize = 10;
const WORST: usize = 15;

type Key = (Guid, u8);

/// All of one sample.
pub struct Snapshot {
    /// The cabling.
    pub topology: Arc<Topology>,
    /// The counters. Those that are stale are left out.
    pub frame: Frame,
    /// By port.
    pub loads: Vec<Load>,
    /// The same in words.
    pub view: View,
    /// The events that came with this sample, in order.
    pub news: Vec<Event>,
    /// Why the fabric could not be read, if it could not.
    pub failure: Option<Diagnostic>,
    /// That, and all else that went wrong.
    pub warnings: Vec<Diagnostic>,
}

/// Watches one fabric.
pub struct Monitor {
    /// Of two that tell of one port, the later counts.
    pub sources: Vec<Box<dyn Source>>,
    /// The jobs.
    pub jobs: JobList,
    /// The tables, until a source has newer ones.
    pub lfts: Option<Lfts>,
    /// Whether switches route adaptively.
    pub is_adaptive: bool,
    /// One tick of PortXmitWait, in place of what ports say.
    pub tick: Option<Time>,
    /// The master OpenSM, if it runs on this machine.
    pub manager: Option<Manager>,
    /// The time, in seconds since 1970.
    pub clock: fn() -> f64,
    history: Arc<History>,
    interval: f64,
    topology: Arc<Topology>,
    frame: Frame,
    meters: Vec<Meter>,
    tables_due: f64,
    /// By a cable's lesser end.
    troubles: BTreeMap<Key, Trouble>,
    /// The roots of the sample before. One must last for two to count.
    candidates: BTreeSet<(Cause, Key)>,
    /// The findings of the sample before, by kind and place.
    standing: BTreeMap<(&'static str, String, u8), String>,
    warnings: BTreeSet<&'static str>,
    events: VecDeque<Event>,
    samples: u64,
    discoveries: u64,
}

fn cable_key(topology: &Topology, port: PortId) -> Key {
    topology.key(port).min(topology.key(topology.fabric.port(port).peer.unwrap_or(port)))
}

/// The first few, and a count of the rest.
fn capped(texts: Vec<String>) -> impl Iterator<Item = String> {
    let rest = (texts.len() > BURST).then(|| format!("And {} like those", texts.len() - BURST));
    texts.into_iter().take(BURST).chain(rest)
}

impl Monitor {
    /// It has no source yet.
    pub fn new(topology: Arc<Topology>, interval: Duration, history: Arc<History>) -> Self {
        Self {
            sources: Vec::new(),
            jobs: JobList::None,
            lfts: None,
            is_adaptive: false,
            tick: None,
            manager: None,
            clock: now,
            events: history.events(EVENTS).into(),
            history,
            interval: interval.as_secs_f64(),
            frame: Frame::new(&topology),
            meters: vec![Meter::default(); topology.fabric.ports().len()],
            topology,
            tables_due: 0.0,
            troubles: BTreeMap::new(),
            candidates: BTreeSet::new(),
            standing: BTreeMap::new(),
            warnings: BTreeSet::new(),
            samples: 0,
            discoveries: 1,
        }
    }

    /// Goes on with new cabling, and returns what to say of cables that have come.
    fn adopt(&mut self, new: Arc<Topology>, time: f64) -> Vec<String> {
        let old = self.topology.clone();
        let unknown = vec![Load::default(); self.meters.len()];
        let ends = |topology: &Topology, port: PortId| {
            Some([port, topology.fabric.port(port).peer?].map(|end| topology.key(end)))
        };
        let [before, after] = [&old, &new].map(|topology| {
            BTreeSet::from_iter(
                topology
                    .cabled()
                    .filter_map(|port| ends(topology, port))
                    .filter(|ends| ends[0] < ends[1]),
            )
        });
        let jobs = self.jobs.read(&old, &mut Vec::new());
        let scene = Scene {
            topology: &old,
            frame: &self.frame,
            loads: &unknown,
            lfts: self.lfts.as_ref(),
            jobs: &jobs,
        };
        for (nth, (key, port)) in before
            .difference(&after)
            .filter_map(|ends| Some((ends[0], old.find(ends[0])?)))
            .enumerate()
        {
            let trouble = self.troubles.entry(key).or_default();
            trouble.downs[2].push(time);
            trouble.gone = Some((
                time,
                scene.link(port),
                if nth < 100 { scene.jobs_on(port) } else { Vec::new() },
            ));
        }
        let mut come = Vec::new();
        for ends in after.difference(&before) {
            let was_missed =
                self.troubles.get_mut(&ends[0]).and_then(|trouble| trouble.gone.take()).is_some();
            come.extend(
                new.find(ends[0])
                    .filter(|_| !was_missed)
                    .map(|port| format!("A new cable: {}", new.fabric.link_name(port))),
            );
        }
        let earlier = Vec::from_iter(new.fabric.ports().map(|port| old.find(new.key(port))));
        self.meters = earlier
            .iter()
            .map(|port| port.map_or_else(Meter::default, |port| self.meters[port.index()]))
            .collect();
        self.frame.ports = earlier
            .iter()
            .map(|port| port.map_or_else(Default::default, |port| self.frame.ports[port.index()]))
            .collect();
        self.frame.silent =
            self.frame.silent.iter().filter_map(|&port| new.find(old.key(port))).collect();
        self.frame.machines.clear();
        // The subnet manager may not have rerouted yet.
        (self.topology, self.lfts, self.tables_due, self.discoveries) =
            (new, None, time + self.interval / 2.0, self.discoveries + 1);
        come
    }

    /// Works out the loads, and returns the errors of each port and what to say of resets.
    fn meter(&mut self, time: f64) -> (Vec<Load>, Vec<u64>, Vec<String>) {
        let topology = &self.topology;
        let fabric = &self.topology.fabric;
        let mut errors = vec![0_u64; self.meters.len()];
        let mut resets = Vec::new();
        for port in topology.cabled() {
            let news = self.meters[port.index()].update(
                &self.frame.ports[port.index()],
                fabric.port(port).link,
                self.tick,
                time,
                self.interval,
            );
            resets.extend((!news.resets.is_empty()).then(|| {
                format!(
                    "Something reset {} of {}",
                    listed(news.resets.iter().map(|counter| counter.name()), 3),
                    fabric.port_name(port)
                )
            }));
            for (counter, count) in news.errors {
                let key = cable_key(topology, port);
                let trouble = self.troubles.entry(key).or_default();
                errors[port.index()] = errors[port.index()].saturating_add(count);
                if counter == Counter::LINK_DOWNED {
                    let times = &mut trouble.downs[usize::from(key == topology.key(port))];
                    times.extend(std::iter::repeat_n(
                        time,
                        count.min(1000 - times.len() as u64) as usize,
                    ));
                } else {
                    let (last, sum) = trouble.errors.entry(counter).or_default();
                    (*last, *sum) = (time, sum.saturating_add(count));
                }
            }
        }
        // What one end sends, the other receives.
        let load = |port: PortId| {
            let Some(peer) = fabric.port(port).peer else { return Load::default() };
            let own = self.meters[port.index()].load;
            Load { busy: own.busy.or(self.meters[peer.index()].receiving), ..own }
        };
        (fabric.ports().map(load).collect(), errors, resets)
    }

    fn findings(&mut self, scene: &Scene) -> Vec<Finding> {
        let hosts = Vec::from_iter(scene.jobs.iter().map(|job| job.1.clone()));
        let trees = diagnose(Observation {
            fabric: &scene.topology.fabric,
            lfts: scene.lfts,
            is_adaptive: self.is_adaptive,
            loads: scene.loads,
            jobs: &hosts,
        });
        let key =
            |tree: &hopweave_control::Congestion| (tree.cause, scene.topology.key(tree.roots[0]));
        let earlier = std::mem::replace(&mut self.candidates, trees.iter().map(key).collect());
        let cables = self
            .troubles
            .iter()
            .enumerate()
            .filter_map(|(nth, (&key, trouble))| scene.cable(key, trouble, nth < 20));
        cables
            .chain(
                trees
                    .iter()
                    .filter(|tree| earlier.contains(&key(tree)))
                    .map(|tree| scene.congestion(tree)),
            )
            .chain(scene.blind_spots())
            .collect()
    }

    /// What has begun and ended since the sample before.
    fn changes(&mut self, findings: &[Finding]) -> Vec<String> {
        let standing = BTreeMap::from_iter(findings.iter().map(|own| {
            ((own.kind, own.ports[0].guid.clone(), own.ports[0].port), own.text.clone())
        }));
        let earlier = std::mem::replace(&mut self.standing, standing);
        let begun = self
            .standing
            .iter()
            .filter(|(key, _)| !earlier.contains_key(*key))
            .map(|(_, text)| text.clone());
        let ended = earlier
            .iter()
            .filter(|(key, _)| !self.standing.contains_key(*key))
            .map(|(_, text)| format!("No longer: {text}"));
        capped(ended.collect()).chain(capped(begun.collect())).collect()
    }

    /// Takes one sample.
    pub fn sample(&mut self) -> Snapshot {
        let start = Instant::now();
        let mut texts = Vec::new();
        let mut warnings = Vec::from_iter(
            self.sources
                .iter_mut()
                .filter_map(|source| source.read(&self.topology, &mut self.frame).err()),
        );
        match self.sources.iter_mut().find_map(|source| source.rediscover()) {
            Some(Ok(new)) => texts.extend(capped(self.adopt(new, (self.clock)()))),
            Some(Err(error)) => warnings.push(error),
            None => {}
        }
        let failure = warnings.first().cloned();
        let time = (self.clock)();
        let topology = self.topology.clone();
        // A sample that takes longer than the interval stretches it.
        let pace = self.interval.max(start.elapsed().as_secs_f64());
        let (loads, errors, resets) = self.meter(time);
        texts.extend(capped(resets));
        self.troubles.retain(|_, trouble| trouble.age(time));
        self.frame.machines.retain(|_, (heard_at, _)| time - *heard_at < 60.0 + pace);
        if time >= self.tables_due && (self.lfts.is_none() || loads.iter().any(|load| load.waits()))
        {
            self.lfts =
                self.sources.iter_mut().find_map(|source| source.tables()).or(self.lfts.take());
            self.tables_due = time + TABLES_AGE;
        }
        let jobs = self.jobs.read(&topology, &mut warnings);
        let mut frame = self.frame.clone();
        let lfts = self.lfts.take();
        frame
            .ports
            .iter_mut()
            .zip(&self.meters)
            .filter(|(_, meter)| !meter.is_fresh(time, pace))
            .for_each(|(readings, _)| *readings = Default::default());
        let scene = Scene {
            topology: &topology,
            frame: &frame,
            loads: &loads,
            lfts: lfts.as_ref(),
            jobs: &jobs,
        };
        let findings = self.findings(&scene);
        let job_views = scene.job_views();
        self.lfts = lfts;
        texts.extend(self.changes(&findings));

        let routing = self.manager.as_mut().and_then(|manager| {
            manager.is_ready();
            manager.plugin_report()
        });
        if let Some(report) = routing.as_ref().filter(|report| !report.is_routing) {
            let reason = report.last.reason.as_deref().unwrap_or("weave has not been asked yet");
            let message = format!("OpenSM routes with its fallback: {reason}");
            warnings.push(Diagnostic::warning("status::fallback", message, "see hopweave status"));
        }

        let mut news = Vec::from_iter(texts.into_iter().map(|text| Event { time, text }));
        let recorded = self.history.record(time, &topology, &loads, &errors, &news);
        warnings.extend(recorded.clone().err());
        let known = std::mem::replace(
            &mut self.warnings,
            warnings.iter().map(|warning| warning.code).collect(),
        );
        news.extend(warnings.iter().filter(|warning| !known.contains(warning.code)).map(
            |warning| {
                let place = warning.file.as_ref().map(|file| {
                    format!(
                        "{file}{}: ",
                        warning.line.map(|line| format!(":{line}")).unwrap_or_default()
                    )
                });
                Event {
                    time,
                    text: hopweave_model::as_text(&format!(
                        "{}{}; {}",
                        place.unwrap_or_default(),
                        warning.message,
                        warning.help
                    ))
                    .into_owned(),
                }
            },
        ));
        if self.samples == 0 {
            news.insert(
                0,
                Event {
                    time,
                    text: format!("Watching {}", counted(topology.cabled().count(), "port")),
                },
            );
        }
        news.iter().for_each(|event| self.events.push_front(event.clone()));
        self.events.truncate(EVENTS);
        self.samples += 1;

        let fabric = &topology.fabric;
        let strain = |port: &PortId| {
            loads[port.index()].busy.unwrap_or(0.0)
                + 1.01 * loads[port.index()].waiting.unwrap_or(0.0)
        };
        let mut worst = Vec::from_iter(topology.cabled().filter(|port| strain(port) >= 0.005));
        worst.sort_by_key(|port| (!loads[port.index()].is_full(), -(100.0 * strain(port)) as i32));
        let sent = |host| {
            Some(fabric.endpoint(host).port).and_then(|port| {
                Some(f64::from(loads[port.index()].busy?) * fabric.rate(port).gbps())
            })
        };
        let view = View {
            time,
            samples: self.samples,
            discoveries: self.discoveries,
            sample_seconds: start.elapsed().as_secs_f64(),
            cabled_ports: topology.cabled().count(),
            measured_ports: loads.iter().filter(|load| load.busy.is_some()).count(),
            gbps: fabric.hosts().filter_map(sent).fold(0.0, |sum, gbps| sum + gbps),
            recording: recorded.is_ok(),
            findings,
            busiest_links: worst
                .iter()
                .take(WORST)
                .map(|&port| link_view(&topology, port, loads[port.index()]))
                .collect(),
            jobs: job_views,
            events: self.events.iter().cloned().collect(),
            decisions: Vec::new(),
            routing,
        };
        Snapshot { topology, frame, loads, view, news, failure, warnings }
    }
}

impl Snapshot {
    /// Every cabled port, with its counters by name.
    pub fn ports(&self) -> Vec<serde_json::Value> {
        let port = |port: PortId| {
            let mut value =
                serde_json::json!(link_view(&self.topology, port, self.loads[port.index()]));
            let readings = &self.frame.ports[port.index()];
            value["counters"] =
                readings.all().map(|(counter, reading)| (counter.name(), reading.value)).collect();
            value["saturated"] = readings
                .all()
                .filter(|(_, reading)| reading.saturated)
                .map(|(counter, _)| counter.name())
                .collect();
            value
        };
        self.topology.cabled().map(port).collect()
    }
}
