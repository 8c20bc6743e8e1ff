//! A fabric to try the live side on. ibsim carries no data, so a model runs on the tables that
//! OpenSM has really programmed, and its rates are written into the counters as time passes.

mod subnet;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hopweave_experiment::{Experiment, Loads, Network, by_flows, jobs_of, of_run};
use hopweave_formats::Age;
use hopweave_load::{Loaded, Site};
use hopweave_model::{
    Diagnostic, Fabric, Machines, NodeKind, PortId, Routing, Vl, VlMap, cables_named, listed,
};
use hopweave_report::Progress;
use hopweave_traffic::Job;

use self::subnet::{Simulated, failed};

/// One tick of PortXmitWait. In those of a symbol, its 32 bits would fill within seconds.
const TICK: &str = "1us";

/// Lines that ibsim's console takes in a second, with room to spare.
const LINES_A_SECOND: f64 = 100_000.0;

/// What is set as a lab starts.
pub struct LabOptions {
    /// This program, to read the fabric with.
    pub program: PathBuf,
    /// Lines for `opensm.conf`.
    pub opensm: String,
    /// Whether the packet engine gives the loads, and not the flow model. By default, up to 2,000
    /// hosts.
    pub by_packets: Option<bool>,
}

/// What a port's counters have come to.
#[derive(Clone, Copy, Default)]
struct Tally {
    words: f64,
    ticks: f64,
    errors: f64,
    errors_a_second: f64,
    downs: u8,
}

/// Real ibsim and OpenSM, with simulated traffic.
pub struct Lab {
    simulated: Simulated,
    options: LabOptions,
    /// As first discovered, with ibsim's own rates.
    subnet: Loaded,
    traffic: Experiment,
    cut: BTreeSet<PortId>,
    loads: Loads,
    tallies: Vec<Tally>,
    /// The model, while it works on new traffic or tables.
    worker: Option<JoinHandle<Result<Loads, Diagnostic>>>,
    is_stale: bool,
    /// The length of OpenSM's log when the tables were last read.
    logged: u64,
    orders: usize,
    counted_at: Instant,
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
        let mut simulated = Simulated::new(&whole.fabric)?;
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
        let loads = vec![[0.0; 2]; subnet.fabric.ports().len()];
        let tallies = vec![Tally::default(); subnet.fabric.ports().len()];
        let mut lab = Self {
            simulated,
            options,
            subnet,
            traffic,
            cut: BTreeSet::new(),
            loads,
            tallies,
            worker: None,
            is_stale: true,
            logged: 0,
            orders: 0,
            counted_at: Instant::now(),
        };
        progress("running the model");
        lab.start_model()?;
        lab.finish_model()?;
        lab.counted_at = Instant::now();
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
            .env("HOPWEAVE_WAIT_TICK", TICK)
            .env("HOPWEAVE_JOBS", self.path("jobs"));
        client.envs(
            self.simulated
                .opensm
                .iter()
                .map(|opensm| ("HOPWEAVE_OPENSM_PID", opensm.0.id().to_string())),
        );
        client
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
            let network = Network::of(subnet, routing);
            if by_packets {
                network.run(&scenario).map(|run| of_run(&run, &network.subnet.fabric))
            } else {
                by_flows(&jobs, &network)
            }
        }));
        Ok(())
    }

    fn finish_model(&mut self) -> Result<(), Diagnostic> {
        if let Some(worker) = self.worker.take() {
            self.loads = worker.join().map_err(|_| failed("the model", "it has failed"))??;
        }
        Ok(())
    }

    /// Takes one order: `traffic T`, `load X`, `scenario FILE`, `cut NAME`, `mend NAME` or `errors
    /// NAME RATE`.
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
                "give traffic T, load X, scenario FILE, cut NODE:PORT, mend NODE:PORT, errors \
                 NODE:PORT RATE or quit",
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
                let (name, rate) = rest
                    .rsplit_once(' ')
                    .and_then(|(name, rate)| {
                        Some((name, rate.parse().ok().filter(|rate| (0.0..=1e4).contains(rate))?))
                    })
                    .ok_or_else(unknown)?;
                ports(name.trim())?
                    .iter()
                    .for_each(|port| self.tallies[port.index()].errors_a_second = rate);
                return Ok(());
            }
            "cut" | "mend" => {
                let is_cut = word == "cut";
                let mut lines = String::new();
                for (port, peer) in ports(rest)?
                    .into_iter()
                    .filter_map(|port| Some((port, fabric.port(port).peer?)))
                {
                    if self.cut.contains(&port) == is_cut {
                        continue;
                    }
                    _ = writeln!(
                        lines,
                        "{} {}",
                        if is_cut { "Unlink" } else { "ReLink" },
                        console_name(fabric, port)
                    );
                    for end in [port, peer] {
                        let downs = &mut self.tallies[end.index()].downs;
                        *downs = downs.saturating_add(u8::from(is_cut));
                        // Hardware counts this, and ibsim does not.
                        _ = writeln!(
                            lines,
                            "PerformanceSet {} PortCounters.LinkDownedCounter={downs}",
                            console_name(fabric, end)
                        );
                        _ = if is_cut { self.cut.insert(end) } else { self.cut.remove(&end) };
                    }
                }
                self.orders += 1;
                self.simulated.tell(&format!("order{}", self.orders), &lines)?;
            }
            _ => return Err(unknown()),
        }
        jobs_of(&traffic.clone().only()?, &self.subnet.fabric)?;
        (self.traffic, self.is_stale) = (traffic, true);
        Ok(())
    }

    /// Brings the counters up to now, and returns how long to wait before the next call. A warning
    /// leaves the loads as they were.
    pub fn advance(&mut self) -> Result<(Duration, Option<Diagnostic>), Diagnostic> {
        self.simulated.check()?;
        let mut warning = self
            .worker
            .as_ref()
            .is_some_and(JoinHandle::is_finished)
            .then(|| self.finish_model().err())
            .flatten();
        if self.worker.is_none()
            && (self.is_stale
                || self.path("opensm.log").metadata().is_ok_and(|log| log.len() != self.logged))
        {
            warning = warning.or(self.start_model().err());
        }
        let fabric = &self.subnet.fabric;
        let mut lines = String::new();
        let seconds =
            std::mem::replace(&mut self.counted_at, Instant::now()).elapsed().as_secs_f64();
        for (port, peer) in fabric
            .ports()
            .filter_map(|port| Some((port, fabric.port(port).peer?)))
            .filter(|(port, _)| !self.cut.contains(port))
        {
            let tally = &mut self.tallies[port.index()];
            let [busy, waiting] = self.loads[port.index()];
            let mut set = |port, name: &str, value: f64| {
                _ = writeln!(
                    lines,
                    "PerformanceSet {} {name}={}",
                    console_name(fabric, port),
                    value as u64
                )
            };
            if busy > 0.0 {
                // ibsim adds its own MADs between two settings, so the count starts above those.
                tally.words =
                    tally.words.max(1e9) + busy * seconds * fabric.rate(port).gbps() * 1e9 / 32.0;
                set(port, "PortCountersExtended.PortXmitData", tally.words);
                set(peer, "PortCountersExtended.PortRcvData", tally.words);
            }
            // Each is cleared before it fills, as OpenSM's performance manager would do.
            for (count, rate, most, name) in [
                (&mut tally.ticks, waiting * 1e6, 4e9, "PortCounters.PortXmitWait"),
                (&mut tally.errors, tally.errors_a_second, 6e4, "PortCounters.SymbolErrorCounter"),
            ] {
                if rate > 0.0 {
                    *count = (*count + rate * seconds) % most;
                    set(port, name, *count);
                }
            }
        }
        self.simulated.tell("counters", &lines)?;
        Ok((
            Duration::from_secs_f64((lines.lines().count() as f64 / LINES_A_SECOND).max(0.01)),
            warning,
        ))
    }
}
