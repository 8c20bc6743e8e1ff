//! The state of a watched fabric, under the names that the page, the terminal and JSON use.

use serde::Serialize;

/// One direction of a cable.
#[derive(Clone, Debug, Serialize)]
pub struct LinkView {
    /// The port that sends: the GUID of its switch, or its own.
    pub guid: String,
    /// Its number.
    pub port: u8,
    /// Both ends.
    pub name: String,
    /// The parts of the time in which it sent and waited, where those are known.
    pub busy: Option<f32>,
    /// See `busy`.
    pub waiting: Option<f32>,
    /// What it sends.
    pub gbps: Option<f64>,
}

/// Something that is wrong.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    /// `incast`, `collision`, `slow_receiver`, `busy_host`, `link_down`, `flapping`,
    /// `link_errors`, `silent` or `saturated_counter`.
    pub kind: &'static str,
    /// It, in a sentence.
    pub text: String,
    /// What would help.
    pub action: &'static str,
    /// Where it is. Under adaptive routing a collision has several ports.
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

/// One job.
#[derive(Clone, Debug, Serialize)]
pub struct JobView {
    /// Its id and name.
    pub job: String,
    /// Its host ports.
    pub ports: usize,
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

impl Event {
    /// Its time of day in UTC.
    pub fn clock(&self) -> String {
        let seconds = self.time as u64;
        format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
    }
}
