//! A fabric to try the live side on. ibsim carries no data, so a model runs on the tables that
//! OpenSM has really programmed, and the counters rise at its rates.

mod counters;
mod relay;
mod subnet;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hopweave_experiment::{Experiment, Loads, Network, by_flows, jobs_of, of_run};
use hopweave_formats::Age;
use hopweave_load::{Loaded, Site};
use hopweave_model::{
    Diagnostic, Fabric, Lids, LinkType, Machines, NodeKind, PortId, Routing, Vl, VlMap,
    cables_named, listed,
};
use hopweave_report::Progress;
use hopweave_traffic::Job;

use self::counters::Counters;
use self::subnet::{Simulated, failed};

/// How often the lab looks for orders and for new tables.
const PACE: Duration = Duration::from_millis(20);

/// A slow host's link holds traffic back once the model has it this busy.
const BACKLOGGED: f64 = 0.95;

/// What is set as a lab starts.
pub struct LabOptions {
    /// This program, to read the fabric with.
    pub program: PathBuf,
    /// Lines for `opensm.conf`.
    pub opensm: String,
    /// Whether the packet engine gives the loads, and not the flow model. By default, up to 2,000
    /// hosts.
    pub by_packets: Option<bool>,
    /// What it obeys before it has any traffic.
    pub orders: Vec<String>,
}

/// Real ibsim and OpenSM, with simulated traffic.
pub struct Lab {
    simulated: Simulated,
    options: LabOptions,
    /// As first discovered, with ibsim's own rates.
    subnet: Loaded,
    traffic: Experiment,
    cut: BTreeSet<PortId>,
    /// The ports of hosts that move only what one lane of their link would.
    slow: BTreeSet<PortId>,
    counters: Arc<Mutex<Counters>>,
    /// The model, while it works on new traffic or tables.
    worker: Option<JoinHandle<Result<Loads, Diagnostic>>>,
    is_stale: bool,
    /// The length of OpenSM's log when the tables were last read.
    logged: u64,
    orders: usize,
}

/// A port as ibsim's console names it.
fn console_name(fabric: &Fabric, port: PortId) -> String {
    let node = fabric.owner(port);
    let number = fabric.port(port).number;
    let letter = match node.kind {
        NodeKind::Switch => 'S',
        NodeKind::Router => 'R',
        NodeKind::Adapter | NodeKind::Sharp => 'H',
    };
    format!("\"{letter}-{:016x}\"[{number}]", node.guid.0)
}

/// The model gives a slow host a link of one lane. This puts its loads on the real link, where the
/// switch waits for credits in the time that the lane would have taken.
fn widen(fabric: &Fabric, host_port: PortId, loads: &mut Loads) {
    let lanes = f64::from(fabric.port(host_port).link.width);
    loads[host_port.index()][0] /= lanes;
    if let Some(port) = fabric.port(host_port).peer {
        let [busy, _] = loads[port.index()];
        let waiting = if busy >= BACKLOGGED { busy - busy / lanes } else { 0.0 };
        loads[port.index()] = [busy / lanes, waiting];
    }
}

/// Runs `hopweave export live` in the lab, into a file of that format's name.
fn export(mut client: Command, folder: &Path, format: &str) -> Result<PathBuf, Diagnostic> {
    client
        .args(["export", "live", "--mad-rate", "0", "--format", format, "--out", format])
        .current_dir(folder)
        .stdin(Stdio::null());
    let output = client.output().map_err(|error| failed("cannot read the lab's fabric", error))?;
    output.status.success().then(|| folder.join(format)).ok_or_else(|| {
        failed("cannot read the lab's fabric", String::from_utf8_lossy(&output.stderr).trim())
    })
}

impl Lab {
    /// Starts it, and returns once the subnet is up and has its traffic. `must_stop` ends the wait.
    pub fn start(
        traffic: Experiment,
        options: LabOptions,
        progress: Progress,
        must_stop: &dyn Fn() -> bool,
    ) -> Result<Self, Diagnostic> {
        let scenario = traffic.clone().only()?;
        let site = Site::load(scenario.seed_or_default(), scenario.node_name_map.as_deref(), None)?;
        let whole = Loaded::whole(scenario.fabric.as_deref().unwrap_or("example".as_ref()), &site)?;
        whole.request()?;
        jobs_of(&scenario, &whole.fabric)?;
        progress("starting ibsim and OpenSM");
        // It has no LIDs, and so no counts, until OpenSM has given them out.
        let counters =
            Arc::new(Mutex::new(Counters::new(&whole.fabric, &Lids::none(&whole.fabric))));
        let mut simulated = Simulated::new(&whole.fabric, counters.clone())?;
        simulated.start_opensm(&options.opensm)?;
        let deadline =
            Instant::now() + Duration::from_secs(60 + whole.fabric.hosts().len() as u64 / 10);
        while simulated.sweeps() == 0 {
            if must_stop() || Instant::now() > deadline {
                return Err(failed(
                    "OpenSM did not bring the subnet up",
                    "it was stopped, or took too long",
                ));
            }
            simulated.check()?;
            std::thread::sleep(Duration::from_millis(50));
        }
        let subnet = Loaded::whole(
            &export(simulated.client(&options.program), &simulated.path(""), "ibsim")?,
            &site,
        )?;
        let mut lab = Self {
            simulated,
            options,
            subnet,
            traffic,
            cut: BTreeSet::new(),
            slow: BTreeSet::new(),
            counters,
            worker: None,
            is_stale: true,
            logged: 0,
            orders: 0,
        };
        *lab.counters() = Counters::new(&lab.subnet.fabric, &lab.subnet.lids);
        for order in lab.options.orders.clone() {
            lab.obey(&order)?;
        }
        progress("running the model");
        lab.start_model()?;
        lab.finish_model()?;
        Ok(lab)
    }

    /// A file of its folder: `jobs` is in the form of `watch --jobs`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.simulated.path(name)
    }

    /// A program that reaches this fabric and no other, and ends with the lab.
    pub fn client(&self, program: &Path) -> Command {
        let mut client = self.simulated.client(program);
        client
            .env("HOPWEAVE_LAB", self.path(""))
            .env("HOPWEAVE_STATE", self.path("state"))
            .env("HOPWEAVE_JOBS", self.path("jobs"));
        client.envs(
            self.simulated
                .opensm
                .iter()
                .map(|opensm| ("HOPWEAVE_OPENSM_PID", opensm.0.id().to_string())),
        );
        client
    }

    fn counters(&self) -> MutexGuard<'_, Counters> {
        self.counters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_jobs(&self, jobs: &[(String, Job)]) -> Result<(), Diagnostic> {
        let machines = Machines::new(&self.subnet.fabric).all;
        let line = |(number, (name, job)): (usize, &(String, Job))| {
            let ports = BTreeSet::from_iter(job.ranks.iter().copied().chain(
                job.flows().into_iter().flatten().flat_map(|flow| [flow.source, flow.destination]),
            ));
            let names = machines
                .iter()
                .filter(|machine| machine.ports.iter().any(|port| ports.contains(port)))
                .filter_map(|machine| machine.name.as_ref());
            format!(
                "{}|{}|{name}\n",
                number + 1,
                listed(names.filter(|name| !name.contains(['|', '[', ']', ','])), usize::MAX)
            )
        };
        hopweave_load::write_file(&self.path("jobs"), |out| {
            out.write_all(jobs.iter().enumerate().map(line).collect::<String>().as_bytes())
        })
    }

    fn start_model(&mut self) -> Result<(), Diagnostic> {
        self.is_stale = false;
        self.logged = self.path("opensm.log").metadata().map_or(0, |log| log.len());
        let scenario = self.traffic.clone().only()?;
        let mut subnet = self.subnet.clone();
        let cut = self.cut.clone();
        let slow = self.slow.clone();
        let jobs = jobs_of(&scenario, &subnet.fabric)?;
        let client = self.simulated.client(&self.options.program);
        let folder = self.path("");
        let by_packets = self.options.by_packets.unwrap_or(subnet.fabric.hosts().len() <= 2000);
        self.write_jobs(&jobs)?;
        self.worker = Some(std::thread::spawn(move || {
            let tables = subnet.tables(&[export(client, &folder, "lfts")?], Age::Earlier)?;
            subnet.subnet.lids = tables.lids;
            let mut routing = Routing::from(tables.lfts);
            // A host without its cable stays in the model, so that the others keep their ranks, and
            // all that it sends is lost.
            for &port in cut.iter().filter(|&&port| !subnet.fabric.is_trunk(port)) {
                routing.sl2vl.set(&subnet.fabric, 0, port, VlMap::from_fn(|_| Vl::DROP));
            }
            subnet.subnet.fabric = subnet
                .fabric
                .without_cables(cut.iter().copied().filter(|&port| subnet.fabric.is_trunk(port)));
            let real = subnet.fabric.clone();
            for &port in &slow {
                let narrow = LinkType { width: 1, ..real.port(port).link };
                subnet.subnet.fabric = subnet.subnet.fabric.with_link(port, narrow);
            }
            let network = Network::of(subnet, routing);
            let mut loads = if by_packets {
                of_run(&network.run(&scenario)?, &network.subnet.fabric)
            } else {
                by_flows(&jobs, &network)?
            };
            for &port in &slow {
                widen(&real, port, &mut loads);
            }
            Ok(loads)
        }));
        Ok(())
    }

    fn finish_model(&mut self) -> Result<(), Diagnostic> {
        if let Some(worker) = self.worker.take() {
            let loads = worker.join().map_err(|_| failed("the model", "it has failed"))??;
            let mut counters = self.counters();
            for (port, load) in self.subnet.fabric.ports().zip(loads) {
                counters.set_load(port, if self.cut.contains(&port) { [0.0; 2] } else { load });
            }
        }
        Ok(())
    }

    /// Takes one order: `traffic T`, `load X`, `scenario FILE`, `cut NAME`, `mend NAME`, `slow
    /// HOST` or `errors NAME RATE`.
    pub fn obey(&mut self, order: &str) -> Result<(), Diagnostic> {
        let (word, rest) = order
            .trim()
            .split_once(char::is_whitespace)
            .map_or((order.trim(), ""), |(word, rest)| (word, rest.trim()));
        let fabric = &self.subnet.fabric;
        let word = word.to_lowercase();
        let mut traffic = self.traffic.clone();
        let unknown = || {
            Diagnostic::error(
                "lab::order",
                format!("\"{}\" is no order", order.trim()),
                "give traffic T, load X, scenario FILE, cut NODE:PORT, mend NODE:PORT, slow HOST, \
                 errors NODE:PORT RATE or quit",
            )
        };
        let ports =
            |name: &str| cables_named(fabric, &[name.to_owned()]).map(|ports| ports.concat());
        match &*word {
            "" => return Ok(()),
            "traffic" | "load" => traffic.set(&word, rest),
            "scenario" => {
                traffic = Experiment::read(Path::new(rest))?;
                traffic.set("fabric", "lab");
            }
            "errors" => {
                let (name, rate) = rest.rsplit_once(' ').ok_or_else(unknown)?;
                let rate = rate.parse().ok().filter(|rate| (0.0..=1e4).contains(rate));
                let rate = rate.ok_or_else(unknown)?;
                for port in ports(name.trim())? {
                    self.counters().set_errors(port, rate);
                }
                return Ok(());
            }
            "slow" => {
                let ports = ports(rest)?;
                if ports.iter().any(|&port| fabric.as_switch(fabric.port(port).node).is_some()) {
                    let message = format!("{rest} is no host");
                    let help = "name a host; for a slow cable, give it 1x in the file of cabling";
                    return Err(Diagnostic::error("lab::order", message, help));
                }
                self.slow.extend(ports);
            }
            "cut" | "mend" => self.plug(&ports(rest)?, word == "mend")?,
            _ => return Err(unknown()),
        }
        jobs_of(&traffic.clone().only()?, &self.subnet.fabric)?;
        (self.traffic, self.is_stale) = (traffic, true);
        Ok(())
    }

    /// Pulls cables, or puts them back and heals their hosts.
    fn plug(&mut self, ports: &[PortId], is_in: bool) -> Result<(), Diagnostic> {
        let fabric = &self.subnet.fabric;
        let mut lines = String::new();
        for &port in ports {
            let Some(peer) = fabric.port(port).peer else { continue };
            self.slow.remove(&port);
            if self.cut.contains(&port) != is_in {
                continue;
            }
            let verb = if is_in { "ReLink" } else { "Unlink" };
            _ = writeln!(lines, "{verb} {}", console_name(fabric, port));
            for end in [port, peer] {
                if is_in {
                    self.cut.remove(&end);
                } else {
                    self.cut.insert(end);
                    // Hardware counts this, and ibsim does not.
                    self.counters().count_down(end);
                    self.counters().set_load(end, [0.0; 2]);
                }
            }
        }
        self.orders += 1;
        self.simulated.tell(&format!("order{}", self.orders), &lines)
    }

    /// Follows new traffic and tables, and returns how long to wait before the next call. A warning
    /// leaves the loads as they were.
    pub fn advance(&mut self) -> Result<(Duration, Option<Diagnostic>), Diagnostic> {
        self.simulated.check()?;
        let mut warning = None;
        if self.worker.as_ref().is_some_and(JoinHandle::is_finished) {
            warning = self.finish_model().err();
        }
        let has_swept =
            self.path("opensm.log").metadata().is_ok_and(|log| log.len() != self.logged);
        if self.worker.is_none() && (self.is_stale || has_swept) {
            warning = warning.or(self.start_model().err());
        }
        Ok((PACE, warning))
    }
}
