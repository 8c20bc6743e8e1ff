//! The state of a watched fabric, under the names that the page, the terminal and JSON use.

use hopweave_control::Load;
use hopweave_model::{PortId, counted};
use serde::{Deserialize, Serialize};

use crate::{Key, Topology};

/// One direction of a cable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkView {
    /// The port that sends: the GUID of its switch, or its own.
    pub guid: String,
    /// Its number.
    pub port: u8,
    /// Both ends.
    pub name: String,
    /// Whether both ends are switches.
    pub is_trunk: bool,
    /// The parts of the time in which it sent and waited, where those are known.
    pub busy: Option<f32>,
    /// See `busy`.
    pub waiting: Option<f32>,
    /// What it sends.
    pub gbps: Option<f64>,
}

impl LinkView {
    /// The direction in which this port sends.
    pub fn new(topology: &Topology, port: PortId, Load { busy, waiting }: Load) -> Self {
        let (guid, number) = topology.key(port);
        let fabric = &topology.fabric;
        Self {
            guid: guid.to_string(),
            port: number,
            name: fabric.link_name(port),
            is_trunk: fabric.is_trunk(port),
            busy,
            waiting,
            gbps: busy.map(|busy| f64::from(busy) * fabric.rate(port).gbps()),
        }
    }
}

/// What a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A switch has gone.
    SwitchDown,
    /// A cable has gone.
    LinkDown,
    /// A cable keeps going down.
    Flapping,
    /// A cable has errors.
    LinkErrors,
    /// A cable is slower than its peers.
    SlowLink,
    /// A host takes in less than its link brings.
    SlowReceiver,
    /// The same, and it is out of CPU or memory.
    BusyHost,
    /// More is sent to a host than its link carries.
    Incast,
    /// Routes meet on a link between switches.
    Collision,
    /// A node does not answer.
    Silent,
    /// A counter is stuck at its maximum.
    SaturatedCounter,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Something that is wrong. The history stores it as JSON, so a new field needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// What it is about.
    pub kind: Kind,
    /// The same for as long as it lasts.
    pub id: String,
    /// What is wrong, in a sentence.
    pub text: String,
    /// False where the counters could as well have another cause or place.
    pub is_certain: bool,
    /// When it began.
    pub since: Option<f64>,
    /// What would help.
    pub action: String,
    /// Where it is, or the ports among which counters cannot choose.
    pub ports: Vec<LinkView>,
    /// The ports of switches that wait for it, each with its distance.
    pub branches: Vec<(usize, LinkView)>,
    /// The hosts that wait for it.
    pub senders: Vec<String>,
    /// Those of them whose job does not load it.
    pub victims: Vec<String>,
    /// Receivers that lie beyond a branch, and not beyond the root.
    pub starved: Vec<String>,
    /// The jobs that may load it, or that use the cable.
    pub jobs: Vec<String>,
    /// The jobs that only suffer.
    pub victim_jobs: Vec<String>,
}

impl Finding {
    /// One that has no ports or parties yet.
    pub(crate) fn new(kind: Kind, (guid, port): Key, text: String, action: &str) -> Self {
        Self {
            kind,
            id: format!("{kind}-{guid}-{port}"),
            text,
            is_certain: true,
            since: None,
            action: action.into(),
            ports: Vec::new(),
            branches: Vec::new(),
            senders: Vec::new(),
            victims: Vec::new(),
            starved: Vec::new(),
            jobs: Vec::new(),
            victim_jobs: Vec::new(),
        }
    }

    /// Orders findings, the most urgent first.
    pub(crate) fn urgency(&self) -> impl Ord + use<> {
        let is_of_host = self.ports.first().is_some_and(|link| !link.is_trunk);
        // Hosts reboot, and some have older adapters. Neither must bury what holds traffic up.
        let is_routine = match self.kind {
            Kind::LinkDown | Kind::Flapping => is_of_host,
            Kind::SlowLink => is_of_host && self.senders.is_empty(),
            Kind::Silent | Kind::SaturatedCounter => true,
            _ => false,
        };
        (is_routine, self.kind, !self.is_certain)
    }
}

/// One job.
#[derive(Clone, Debug, Serialize)]
pub struct JobView {
    /// Its id and name.
    pub job: String,
    /// Its id alone.
    pub id: String,
    /// Its name alone.
    pub name: String,
    /// Its host ports.
    pub ports: usize,
    /// Whether the load of any of them is known.
    #[serde(skip)]
    pub is_measured: bool,
    /// What they send.
    pub gbps: f64,
    /// The most that any of them waits.
    pub waiting: Option<f32>,
    /// The most CPU that any of its machines uses.
    pub cpu: Option<f32>,
    /// `network` if a port waits, `hosts` if none does and a CPU is full, and otherwise `nothing`
    /// or `unknown`.
    pub limited_by: &'static str,
}

/// A change.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    /// In seconds since 1970.
    pub time: f64,
    /// What happened.
    pub text: String,
    /// Whether it is the beginning or end of a finding.
    #[serde(skip)]
    pub is_of_finding: bool,
}

/// What became of a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// The pilot does not act.
    Advised,
    /// It has been read back.
    Installed,
    /// OpenSM has the fabric.
    Released,
    /// See the decision's `error`.
    Failed,
}

/// A pilot's decision, with what came of it.
#[derive(Clone, Debug, Serialize)]
pub struct DecisionView {
    /// The decision.
    #[serde(flatten)]
    pub decision: hopweave_control::Decision,
    /// A hold has none.
    pub outcome: Option<Outcome>,
    /// Why it failed.
    pub error: Option<String>,
    /// What all hosts received in the round after it.
    pub measured_gbps: Option<f64>,
}

impl DecisionView {
    /// What came of it, in words.
    pub fn result(&self) -> String {
        let outcome = || serde_json::json!(self.outcome).as_str().unwrap_or_default().to_owned();
        self.error.clone().unwrap_or_else(outcome)
    }

    /// Its action, in words.
    pub fn action(&self) -> String {
        serde_json::json!(self.decision.action).as_str().unwrap_or_default().replace('_', " ")
    }
}

/// One sample.
#[derive(Clone, Debug, Default, Serialize)]
pub struct View {
    /// In seconds since 1970.
    pub time: f64,
    /// When the newest counter was read, by the clock of its source.
    pub read_at: Option<f64>,
    /// The time between samples.
    pub interval_seconds: f64,
    /// Samples so far.
    pub samples: u64,
    /// Discoveries of the cabling so far.
    pub discoveries: u64,
    /// What this one took by the clock.
    pub sample_seconds: f64,
    /// Ports with a cable.
    pub cabled_ports: usize,
    /// Those whose load is known.
    pub measured_ports: usize,
    /// Those whose waits are known.
    pub ports_with_waits: usize,
    /// What all hosts send.
    pub gbps: f64,
    /// Whether history is being written.
    pub recording: bool,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// Those that are most busy or waiting.
    pub busiest_links: Vec<LinkView>,
    /// Those that wait most first.
    pub jobs: Vec<JobView>,
    /// The latest first.
    pub events: Vec<Event>,
    /// Those of a pilot, the latest first.
    pub decisions: Vec<DecisionView>,
    /// What our plugin reports, if the master OpenSM runs here and has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<hopweave_load::PluginReport>,
}

impl View {
    /// Whether anything is wrong, in a sentence.
    pub fn headline(&self) -> String {
        match self.findings.len() {
            0 if self.measured_ports == 0 => "No rates are known. They take two readings.".into(),
            0 if self.ports_with_waits == 0 => {
                "No fault shows, but no port tells its waits.".into()
            }
            0 => "Nothing is wrong.".into(),
            count => format!("{}.", counted(count, "finding")),
        }
    }
}

impl Event {
    /// One that is not about a finding.
    pub fn new(time: f64, text: String) -> Self {
        Self { time, text, is_of_finding: false }
    }

    pub(crate) fn of_finding(time: f64, text: String) -> Self {
        Self { time, text, is_of_finding: true }
    }

    /// Its time of day in UTC.
    pub fn clock(&self) -> String {
        let seconds = self.time as u64;
        format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
    }
}
