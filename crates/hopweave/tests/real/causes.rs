//! Seeded scenarios in the lab, on the packet model. What is true of each is worked out from its
//! flows, which the monitor never sees.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use hopweave_formats::{Age, Lines, NameMap, TablesReader, read_topology, write_topology};
use hopweave_model::{EndpointId, Fabric, Lids, LinkType, PortId, Random};
use serde_json::Value;

use crate::Test;
use crate::lab::in_lab;
use crate::run::Desk;

pub const TESTS: &[Test] = &[(
    "the_right_cause_is_named_in_seeded_scenarios",
    &["ibsim", "ibsim-run", "opensm", "setpriv"],
    all,
)];

const SCENARIOS: u64 = 120;

/// Each with an engine of OpenSM's.
const FABRICS: [(&str, &str); 7] = [
    ("fat-tree:radix=8,link=HDR", "ftree"),
    ("fat-tree:radix=12,link=EDR", "minhop"),
    ("fat-tree:radix=6,levels=3,link=HDR", "ftree"),
    ("fat-tree:radix=12,pods=6,hosts=8,uplinks=4,link=HDR", "updn"),
    ("tree:k=4,n=3,link=EDR", "minhop"),
    ("mesh:dims=3x3,hosts=4,link=HDR", "dor"),
    ("fat-tree:radix=16,pods=8,link=HDR,trunk-link=HDR", "ftree"),
];

/// A cause is a kind of finding at a port. That of a slow link is at the lesser end of its cable.
type Cause = (String, PortId);

struct Scenario {
    fabric: Fabric,
    random: Random,
    free: Vec<EndpointId>,
    /// Each job's load and flows.
    jobs: Vec<(f64, Vec<[EndpointId; 2]>)>,
    slow_cables: Vec<PortId>,
    slow_hosts: Vec<EndpointId>,
}

impl Scenario {
    fn new(seed: u64) -> Self {
        let fabric = hopweave_topo::generate(FABRICS[seed as usize % FABRICS.len()].0, 0).unwrap();
        let mut random = Random::new(seed, "scenario", 0);
        let mut free = Vec::from_iter(fabric.hosts());
        random.shuffle(&mut free);
        let load: f64 = [0.2, 0.4, 0.7, 1.0][random.below(4)];
        let mut scenario =
            Self { fabric, random, free, jobs: vec![], slow_cables: vec![], slow_hosts: vec![] };
        match seed % 5 {
            0 => scenario.permutation(usize::MAX, if load < 0.3 { 1.0 } else { load.max(0.7) }),
            1 => {
                for _ in 0..=scenario.random.below(2) {
                    scenario.incast();
                }
                scenario.permutation(12, load);
            }
            2 => {
                scenario.permutation(usize::MAX, load.max(0.4));
                scenario.slow_cable();
            }
            3 => {
                scenario.slow_receiver();
                scenario.permutation(16, load);
            }
            _ => {
                scenario.incast();
                scenario.slow_receiver();
                scenario.slow_cable();
                scenario.permutation(8, load);
                scenario.permutation(usize::MAX, 1.0);
            }
        }
        scenario
    }

    fn take(&mut self, count: usize) -> Vec<EndpointId> {
        self.free.split_off(self.free.len().saturating_sub(count))
    }

    fn permutation(&mut self, count: usize, load: f64) {
        let hosts = self.take(count);
        let flows = (0..hosts.len()).map(|nth| [hosts[nth], hosts[(nth + 1) % hosts.len()]]);
        self.jobs.push((load, flows.collect()));
    }

    fn incast(&mut self) {
        let count = 3 + self.random.below(5);
        let hosts = self.take(count);
        self.jobs.push((1.0, hosts[1..].iter().map(|&from| [from, hosts[0]]).collect()));
    }

    fn slow_receiver(&mut self) {
        let hosts = self.take(2);
        self.slow_hosts.push(hosts[0]);
        self.jobs.push((0.8, vec![[hosts[1], hosts[0]]]));
    }

    fn slow_cable(&mut self) {
        let is_of_slow_host = |far: PortId| {
            self.slow_hosts.iter().any(|&host| self.fabric.endpoint(host).port == far)
        };
        let cables = Vec::from_iter(self.fabric.cables().filter(|&(_, far)| !is_of_slow_host(far)));
        let (port, _) = cables[self.random.below(cables.len())];
        let link = LinkType { width: 1, ..self.fabric.port(port).link };
        self.fabric = self.fabric.clone().with_link(port, link);
        self.slow_cables.push(port);
    }

    /// Runs it, and returns the monitor's last sample. The lab's cabling and tables are left behind.
    fn run(&self, desk: &Desk, seed: u64) -> Value {
        let name = |host| self.fabric.node(self.fabric.node_of(host)).short_name();
        let mut cabling = Vec::new();
        write_topology(&self.fabric, &Lids::none(&self.fabric), &mut cabling).unwrap();
        desk.write("fabric.topo", cabling);
        let mut text =
            String::from("fabric = 'fabric.topo'\nwarmup = '300us'\nduration = '600us'\n");
        for (load, flows) in &self.jobs {
            let flows = Vec::from_iter(
                flows.iter().map(|&[from, to]| format!("{}>{}", name(from), name(to))),
            );
            _ = writeln!(text, "[[job]]\nload = {load}\ntraffic = '{}'", flows.join(","));
        }
        desk.write("scenario.toml", text);
        let orders = Vec::from_iter(
            self.slow_hosts.iter().map(|&host| format!("--order=slow {}", name(host))),
        );
        let mut arguments =
            vec!["scenario.toml", "--engine", FABRICS[seed as usize % FABRICS.len()].1];
        arguments.extend(orders.iter().map(String::as_str));
        // Half of the monitors are not told the jobs.
        let jobs = if seed.is_multiple_of(2) { "" } else { "--jobs none" };
        let script = format!(
            "cp \"$HOPWEAVE_LAB/lfts\" \"$HOPWEAVE_LAB/ibsim\" .
             \"$0\" watch live --samples 3 --interval 500ms --json {jobs}"
        );
        serde_json::from_str(&in_lab(desk, &arguments, &script))
            .unwrap_or_else(|_| panic!("{}", desk.read("lab.log")))
    }

    /// What holds traffic up. A planted incast or slow receiver counts unless something else starves
    /// it first, and a collision wherever flows to several hosts fill a trunk and one waits for it.
    fn causes(&self, desk: &Desk, loads: &BTreeMap<PortId, [f64; 2]>) -> BTreeSet<Cause> {
        let [cabling, tables] = ["ibsim", "lfts"].map(|file| desk.read(file));
        let seen =
            read_topology(Lines::new("cabling", cabling.as_bytes()).unwrap(), &NameMap::default())
                .unwrap();
        let mut reader = TablesReader::new(&seen.fabric, &seen.lids, Age::Current);
        reader.read(Lines::new("tables", tables.as_bytes()).unwrap()).unwrap();
        let lfts = reader.finish().unwrap().lfts;
        let fabric = &self.fabric;
        // By port: each flow's receiver, and its port before this one.
        let mut users = BTreeMap::<PortId, Vec<(EndpointId, PortId)>>::new();
        for &[from, to] in self.jobs.iter().flat_map(|(_, flows)| flows) {
            let mut path = Vec::new();
            lfts.walk(fabric, from, to.into(), &mut path).unwrap();
            for pair in path.windows(2) {
                users.entry(pair[1]).or_default().push((to, pair[0]));
            }
        }
        let mut causes = BTreeSet::from_iter(
            self.slow_cables.iter().map(|&port| ("slow_link".to_owned(), port)),
        );
        for (&port, flows) in &users {
            let [busy, waiting] = loads[&port];
            let receivers = BTreeSet::from_iter(flows.iter().map(|flow| flow.0));
            let is_awaited = flows.iter().any(|flow| loads[&flow.1][1] >= 0.1);
            let kind = match fabric.is_trunk(port) {
                _ if self.slow_cables.contains(&lesser_end(fabric, port)) => continue,
                true if receivers.len() > 1 && busy >= 0.95 && is_awaited => "collision",
                false if self.slow_hosts.contains(&flows[0].0) && waiting >= 0.1 => "slow_receiver",
                false if flows.len() > 1 && busy >= 0.9 => "incast",
                _ => continue,
            };
            causes.insert((kind.to_owned(), port));
        }
        causes
    }
}

fn lesser_end(fabric: &Fabric, port: PortId) -> PortId {
    port.min(fabric.port(port).peer.unwrap())
}

/// By what is counted: how many were right, and how many there were.
type Score = BTreeMap<String, [usize; 2]>;

fn judge(seed: u64) -> Vec<(String, bool)> {
    let desk = Desk::new();
    let scenario = Scenario::new(seed);
    let state = scenario.run(&desk, seed);
    let fabric = &scenario.fabric;
    let by_name = BTreeMap::from_iter(fabric.ports().map(|port| (fabric.link_name(port), port)));
    let port_of = |link: &Value| by_name[link["name"].as_str().unwrap()];
    let load_of = |link: &Value| ["busy", "waiting"].map(|key| link[key].as_f64().unwrap());
    let loads =
        state["ports"].as_array().unwrap().iter().map(|link| (port_of(link), load_of(link)));
    let causes = scenario.causes(&desk, &loads.collect());
    let mut marks = Vec::new();
    let mut named = BTreeSet::new();
    for finding in state["findings"].as_array().unwrap() {
        let kind = finding["kind"].as_str().unwrap();
        let ports = finding["ports"].as_array().unwrap().iter().map(port_of);
        let place = |port| if kind == "slow_link" { lesser_end(fabric, port) } else { port };
        let claims = BTreeSet::from_iter(ports.map(|port| (kind.to_owned(), place(port))));
        let is_right = !claims.is_disjoint(&causes);
        let is_certain = finding["is_certain"] == true;
        assert!(is_certain || finding["text"].as_str().unwrap().contains("counters cannot"));
        assert!(!is_certain || claims.len() == 1, "{finding}");
        // No host of a permutation has two senders.
        assert!(!seed.is_multiple_of(5) || kind == "collision", "seed {seed}: {finding}");
        marks.push(("findings".to_owned(), is_right));
        marks.push((
            format!("findings that are {}", if is_certain { "certain" } else { "not certain" }),
            is_right,
        ));
        if !is_certain {
            marks.extend(
                claims.iter().map(|claim| ("ports of those".to_owned(), causes.contains(claim))),
            );
        }
        if !is_right {
            println!("seed {seed}: wrong: {}", finding["text"]);
        }
        named.extend(claims);
    }
    for cause @ (kind, port) in &causes {
        marks.extend(
            ["causes".to_owned(), format!("causes: {kind}")]
                .map(|key| (key, named.contains(cause))),
        );
        if kind != "collision" {
            marks.push(("causes but collisions".to_owned(), named.contains(cause)));
        }
        if !named.contains(cause) {
            println!("seed {seed}: missed: {kind} at {}", fabric.link_name(*port));
        }
    }
    marks
}

/// `HOPWEAVE_FIRST_SEED` gives other scenarios.
fn all() {
    let first: u64 = std::env::var("HOPWEAVE_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut score = Score::new();
    // A lab spends most of its time asleep between samples.
    std::thread::scope(|scope| {
        let share = |start| {
            move || Vec::from_iter((first + start..first + SCENARIOS).step_by(2).flat_map(judge))
        };
        for worker in [0, 1].map(|start| scope.spawn(share(start))) {
            for (key, is_right) in worker.join().unwrap() {
                let [right, count] = score.entry(key).or_default();
                *right += usize::from(is_right);
                *count += 1;
            }
        }
    });
    println!("{score:?}");
    for key in ["findings", "findings that are certain", "causes", "causes but collisions"] {
        let [right, count] = score[key];
        assert!(100 * right >= 95 * count, "{key}: {right} of {count}");
    }
}
