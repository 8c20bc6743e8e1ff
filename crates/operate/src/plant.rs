//! The attached fabric, as a pilot sees and changes it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hopweave_control::{Cabling, Load, Plant, Sample};
use hopweave_model::{Counter, Diagnostic, Fabric, Lfts, PortId, Rise};
use hopweave_monitor::{Frame, Monitor, Poller, Readings, Snapshot, Source, Topology, now};
use hopweave_verify::{Qos, VerifiedPlan};

use crate::Helm;

/// The cabling is looked at this often, however long the interval is.
const GLANCE: Duration = Duration::from_secs(1);
/// The part of the time that may go on reading tables that should not have changed.
const REREADING: f64 = 0.02;
/// After this many looks in a row that fail, a fabric that is held is released.
const BLIND: u32 = 3;

/// A poller that both the monitor and the plant use.
struct Shared(Rc<RefCell<Poller>>);

impl Source for Shared {
    fn read(&mut self, topology: &Topology, frame: &mut Frame) -> Result<(), Diagnostic> {
        self.0.borrow_mut().read(topology, frame)
    }

    fn rediscover(&mut self) -> Option<Result<Arc<Topology>, Diagnostic>> {
        self.0.borrow_mut().rediscover()
    }
}

/// The command around a plant.
pub trait Bridge {
    /// Waits until this long after the last beat, and returns whether to go on.
    fn beat(&mut self, interval: Duration) -> bool;
    /// Is given each look at the fabric.
    fn show(&mut self, snapshot: Snapshot);
    /// The ports whose cables are to be avoided.
    fn avoid(&self, fabric: &Fabric) -> Vec<PortId>;
}

/// Counters by our own MADs, and changes through OpenSM.
pub struct LivePlant<'a> {
    /// Without it nothing can be changed.
    pub helm: Option<Helm>,
    /// The settings in force.
    qos: Qos,
    /// Those of the site, which a release restores.
    usual_qos: Qos,
    monitor: Monitor,
    poller: Rc<RefCell<Poller>>,
    bridge: &'a mut dyn Bridge,
    interval: Duration,
    cabling: Option<(Arc<Topology>, Arc<Cabling>)>,
    tables: Option<Arc<Lfts>>,
    tables_due: Instant,
    /// By port, as of the last sample.
    readings: Vec<Readings>,
    blind: u32,
}

/// The part of its link's rate that a counter's rise stands for. It is not cut off at 1, so that
/// the errors of one reading cancel in the mean of two intervals.
fn part(counter: Counter, [old, new]: [&Readings; 2], gbps: f64) -> Option<f32> {
    let span = Some(new.time - old.time).filter(|&span| span > 0.0 && old.time > 0.0)?;
    let Rise::By(words) = new.get(counter)?.since(old.get(counter)?) else { return None };
    Some((32e-9 * words as f64 / span / gbps) as f32).filter(|&part| part < 4.0)
}

impl<'a> LivePlant<'a> {
    /// The monitor has no source yet. `marking_rate` is the site's, if it may be changed.
    pub fn new(
        mut monitor: Monitor,
        poller: Poller,
        helm: Option<Helm>,
        marking_rate: Option<u16>,
        interval: Duration,
        bridge: &'a mut dyn Bridge,
    ) -> Self {
        let poller = Rc::new(RefCell::new(poller));
        monitor.sources.push(Box::new(Shared(poller.clone())));
        let (cabling, tables, readings) = Default::default();
        let qos = Qos { marking_rate, ..Qos::default() };
        Self {
            helm,
            usual_qos: qos.clone(),
            qos,
            monitor,
            poller,
            bridge,
            interval,
            cabling,
            tables,
            tables_due: Instant::now(),
            readings,
            blind: 0,
        }
    }

    /// Takes on the cabling and tables as they are, and returns whether either is new.
    fn look(&mut self, snapshot: &Snapshot) -> Result<bool, Diagnostic> {
        let topology = &snapshot.topology;
        let mut poller = self.poller.borrow_mut();
        if let Some(error) =
            snapshot.warnings.iter().find(|warning| warning.code.starts_with("live::"))
        {
            return Err(error.clone());
        }
        let is_surveyed =
            self.cabling.as_ref().is_none_or(|known| !Arc::ptr_eq(&known.0, topology));
        let known = self.cabling.as_ref().map(|known| known.1.clone());
        let same = known.clone().filter(|known| {
            !is_surveyed
                || (poller.survey.has_cabling_of(&known.fabric) && known.lids == topology.lids)
        });
        if !is_surveyed && Instant::now() < self.tables_due {
            return Ok(false);
        }
        let start = Instant::now();
        let Poller { survey, mads, .. } = &mut *poller;
        // The pilot routes physical ports. Virtual ones follow theirs as each change is installed.
        let mut read = survey.tables(mads)?;
        read.set_aliases(Vec::new());
        // After a change, the subnet manager may still be at work.
        self.tables_due = Instant::now()
            + if same.is_some() {
                start.elapsed().div_f64(REREADING).max(4 * self.interval)
            } else {
                GLANCE
            };
        let is_new = same.is_none()
            || self.tables.as_ref().is_none_or(|tables| survey.differences(&read, tables) > 0);
        let cabling = same.unwrap_or_else(|| {
            let fabric = topology.fabric.clone();
            let by_guid = topology.fabric.by_guid();
            let slow = known.iter().flat_map(|known| {
                self.qos
                    .slow
                    .iter()
                    .filter_map(|&host| by_guid.get(&known.fabric.endpoint(host).guid))
            });
            self.qos.slow = Vec::from_iter(std::collections::BTreeSet::from_iter(slow.copied()));
            self.readings.clear();
            Cabling {
                avoid: self.bridge.avoid(&fabric),
                subnet: hopweave_model::Subnet::new(fabric, topology.lids.clone()),
            }
            .into()
        });
        self.cabling = Some((topology.clone(), cabling));
        if is_new {
            (self.monitor.lfts, self.tables) = (Some(read.clone()), Some(read.into()));
        }
        Ok(is_new)
    }

    fn sample(&mut self, snapshot: &Snapshot) -> Option<Sample> {
        let cabling = self.cabling.as_ref()?.1.clone();
        let tables = self.tables.clone()?;
        let fabric = &cabling.fabric;
        let old = std::mem::replace(&mut self.readings, snapshot.frame.ports.clone());
        let load = |port: PortId| {
            let of = |counter, port: PortId| {
                part(
                    counter,
                    [old.get(port.index())?, &self.readings[port.index()]],
                    fabric.rate(port).gbps(),
                )
            };
            let busy = of(Counter::XMIT_DATA, port)
                .or_else(|| of(Counter::RCV_DATA, fabric.port(port).peer?));
            Load { busy, ..snapshot.loads[port.index()] }.rounded()
        };
        let loads = fabric.ports().map(load).collect();
        let jobs = self.monitor.jobs.read(&snapshot.topology, &mut Vec::new());
        let is_held = self.helm.as_ref().is_some_and(Helm::is_held);
        Some(Sample {
            time: (1000.0 * now()).round() / 1000.0,
            cabling,
            tables,
            is_held,
            qos: self.qos.clone(),
            loads,
            jobs: jobs.into_iter().map(|job| job.1).collect(),
        })
    }

    /// Removes the file, and leaves the tables as they are. Returns whether they stay.
    pub fn let_go(&mut self) -> Result<bool, Diagnostic> {
        let Poller { survey, mads, .. } = &mut *self.poller.borrow_mut();
        self.helm.as_mut().map_or(Ok(true), |helm| helm.let_go(mads, survey))
    }
}

impl Plant for LivePlant<'_> {
    fn observe(&mut self) -> Result<Option<Sample>, Diagnostic> {
        let glances = self.interval.div_duration_f64(GLANCE).ceil().max(1.0) as u32;
        for glance in 1.. {
            let is_first = self.cabling.is_none() && self.blind == 0;
            if !is_first && !self.bridge.beat(self.interval / glances) {
                break;
            }
            self.poller.borrow_mut().has_changed |=
                self.helm.as_mut().is_some_and(Helm::has_swept) || self.blind > 0;
            if let Some(helm) = &mut self.helm
                && helm.is_shared()
            {
                helm.release("another OpenSM has started on the same file")?;
                helm.manager.require_own_file(helm.file())?;
            }
            let snapshot = self.monitor.sample();
            let looked = self.look(&snapshot);
            self.blind = if looked.is_ok() { 0 } else { self.blind + 1 };
            // The first look gives no rates, and so is no sample.
            let sample = match looked {
                Ok(is_new) if is_new || glance >= glances => {
                    self.sample(&snapshot).filter(|_| !is_first)
                }
                Err(error) if self.blind >= BLIND && self.cabling.is_none() => return Err(error),
                Err(_) if self.blind >= BLIND && self.helm.as_ref().is_some_and(Helm::is_held) => {
                    self.release().map(|()| None)?
                }
                _ => None,
            };
            self.bridge.show(snapshot);
            if sample.is_some() {
                return Ok(sample);
            }
        }
        Ok(None)
    }

    fn apply(&mut self, plan: &VerifiedPlan) -> Result<(), Diagnostic> {
        let (Some(helm), mut poller) = (&mut self.helm, self.poller.borrow_mut()) else {
            return Ok(());
        };
        let Poller { survey, mads, has_changed, .. } = &mut *poller;
        let installed = helm.install(mads, survey, plan, &self.qos, &|_| {});
        *has_changed |= installed.is_err();
        if installed.is_ok() {
            (self.tables, self.monitor.lfts, self.qos) = (
                Some(plan.to().lfts.clone().into()),
                Some(plan.to().lfts.clone()),
                plan.qos.clone(),
            );
        } else if !helm.is_held() {
            self.qos = self.usual_qos.clone();
        }
        installed
    }

    fn release(&mut self) -> Result<(), Diagnostic> {
        self.tables_due = Instant::now() + GLANCE;
        self.qos = self.usual_qos.clone();
        self.helm.as_mut().map_or(Ok(()), |helm| {
            helm.release("the pilot cannot keep every pair delivered").map(drop)
        })
    }
}
