//! A fabric whose cabling, loads, jobs and time a test sets.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hopweave_model::{Counter, Diagnostic, Fabric, Lfts, Lids, PortId, cables_named};
use hopweave_monitor::{Clock, Frame, History, JobList, Key, Monitor, Snapshot, Source, Topology};
use hopweave_route::{MinHop, Request, RoutingEngine};

/// 2026-03-01 at 14:00 UTC.
pub const START: f64 = 1_772_373_600.0;
pub const INTERVAL: f64 = 10.0;

pub struct World {
    pub topology: Arc<Topology>,
    is_recabled: bool,
    pub lfts: Lfts,
    /// By port: the parts of the time in which it sends and waits, and its symbol errors a sample.
    pub loads: HashMap<Key, [f64; 3]>,
    counts: HashMap<Key, [f64; 3]>,
    clock: Clock,
}

struct Window(Rc<RefCell<World>>);

impl Source for Window {
    fn read(&mut self, topology: &Topology, frame: &mut Frame) -> Result<(), Diagnostic> {
        let world = &mut *self.0.borrow_mut();
        let errors = Counter::from_name("SymbolErrorCounter").unwrap();
        for port in topology.cabled() {
            let key = topology.key(port);
            let load = world.loads.get(&key).copied().unwrap_or_default();
            let bytes = INTERVAL * topology.fabric.rate(port).gbps() * 1e9 / 8.0;
            let counts = world.counts.entry(key).or_default();
            let readings = &mut frame.ports[port.index()];
            readings.time = world.clock.now();
            readings.tick = Some(7);
            let rises = [
                (Counter::XMIT_DATA, bytes / 4.0),
                (Counter::XMIT_WAIT, bytes / 8.0),
                (errors, 1.0),
            ];
            for (nth, (counter, whole)) in rises.into_iter().enumerate() {
                counts[nth] += load[nth] * whole;
                readings.set(counter, counter.reading(counts[nth] as u64, true));
            }
        }
        Ok(())
    }

    fn rediscover(&mut self) -> Option<Result<Arc<Topology>, Diagnostic>> {
        let world = &mut *self.0.borrow_mut();
        std::mem::take(&mut world.is_recabled).then(|| Ok(world.topology.clone()))
    }

    fn tables(&mut self) -> Option<Lfts> {
        Some(self.0.borrow().lfts.clone())
    }
}

/// The cabling as a discovery finds it, without these cables and the nodes that have no other.
fn discovered(whole: &Fabric, lost: &[&str]) -> (Arc<Topology>, Lfts) {
    let names = Vec::from_iter(lost.iter().map(|&name| name.to_owned()));
    let cut = whole.without_cables(cables_named(whole, &names).unwrap().concat());
    let mut builder = hopweave_model::Builder::default();
    let mut nodes = HashMap::new();
    for (near, far) in cut.cables() {
        let [a, b] = [near, far].map(|port| {
            let own = cut.owner(port);
            let node = nodes
                .entry(own.guid)
                .or_insert_with(|| builder.add(own.kind, own.guid, &own.name).unwrap());
            (*node, cut.port(port).number)
        });
        builder.join(a, b, cut.port(near).link).unwrap();
    }
    let (fabric, _) = builder.build();
    let lids = Lids::assign(&fabric, 0).unwrap();
    let lfts = MinHop.route(&Request::new(&fabric, lids.addresses()).unwrap()).unwrap().lfts;
    (Topology::new(fabric, lids), lfts)
}

pub struct Stage {
    whole: Fabric,
    pub world: Rc<RefCell<World>>,
    time: Arc<Mutex<f64>>,
    running: Option<(Monitor, Arc<History>)>,
    pub bytes: u64,
    folder: tempfile::TempDir,
}

impl Stage {
    pub fn new(whole: Fabric) -> Self {
        let time = Arc::new(Mutex::new(START));
        let shown = time.clone();
        let clock = Clock::new(move || *shown.lock().unwrap());
        let (topology, lfts) = discovered(&whole, &[]);
        let world = World {
            topology,
            is_recabled: false,
            lfts,
            loads: HashMap::new(),
            counts: HashMap::new(),
            clock,
        };
        let folder = tempfile::tempdir().unwrap();
        let stage = Self {
            whole,
            world: Rc::new(world.into()),
            time,
            running: None,
            bytes: 1 << 30,
            folder,
        };
        stage.jobs("");
        stage
    }

    pub fn of(generator: &str) -> Self {
        Self::new(hopweave_topo::generate(generator, 0).unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn jobs(&self, lines: &str) {
        std::fs::write(self.path("jobs"), lines).unwrap();
    }

    /// From now on just these cables, switches and hosts are missing.
    pub fn lose(&self, names: &[&str]) {
        let world = &mut *self.world.borrow_mut();
        (world.topology, world.lfts) = discovered(&self.whole, names);
        world.is_recabled = true;
    }

    pub fn port(&self, name: &str) -> PortId {
        cables_named(&self.world.borrow().topology.fabric, &[name.to_owned()]).unwrap()[0][0]
    }

    pub fn key(&self, name: &str) -> Key {
        self.world.borrow().topology.key(self.port(name))
    }

    /// Each flow is a sender, a receiver, its rate, and how many of its first ports wait.
    pub fn flows(&self, flows: &[(&str, &str, f64, usize)]) {
        let host = |name| self.world.borrow().topology.hosts(name)[0];
        let mut loads = HashMap::<Key, [f64; 3]>::new();
        for &(from, to, rate, waiting) in flows {
            let world = self.world.borrow();
            let mut path = Vec::new();
            world
                .lfts
                .walk(&world.topology.fabric, host(from), host(to).into(), &mut path)
                .unwrap();
            for (nth, &port) in path.iter().enumerate() {
                let load = loads.entry(world.topology.key(port)).or_default();
                load[0] += rate * world.topology.fabric.rate(path[0]).gbps()
                    / world.topology.fabric.rate(port).gbps();
                load[1] = if nth < waiting || load[1] > 0.0 { 1.0 - load[0] } else { 0.0 };
            }
        }
        self.world.borrow_mut().loads = loads;
    }

    /// Takes this many samples, with a new monitor if none runs, and returns the last.
    pub fn run(&mut self, samples: usize) -> Snapshot {
        let jobs = JobList::File(self.path("jobs"));
        let (monitor, _) = self.running.get_or_insert_with(|| {
            let history = Arc::new(History::open(Some(self.folder.path()), self.bytes).unwrap());
            let world = &mut *self.world.borrow_mut();
            world.is_recabled = false;
            let interval = Duration::from_secs_f64(INTERVAL);
            let mut monitor = Monitor::new(
                world.topology.clone(),
                interval,
                history.clone(),
                world.clock.clone(),
            );
            monitor.sources.push(Box::new(Window(self.world.clone())));
            monitor.jobs = jobs;
            (monitor, history)
        });
        let sample = |_| {
            let snapshot = monitor.sample();
            assert!(snapshot.view.recording, "{:?}", snapshot.warnings);
            *self.time.lock().unwrap() += INTERVAL;
            snapshot
        };
        (0..samples).map(sample).fold(None, |_, snapshot| Some(snapshot)).unwrap()
    }

    /// Ends the monitor, and lets this many seconds pass.
    pub fn stop(&mut self, seconds: f64) {
        self.running = None;
        *self.time.lock().unwrap() += seconds;
    }

    pub fn history(&self) -> History {
        History::read(self.folder.path()).unwrap()
    }
}

pub fn kinds(snapshot: &Snapshot) -> Vec<String> {
    snapshot.view.findings.iter().map(|finding| finding.kind.to_string()).collect()
}
