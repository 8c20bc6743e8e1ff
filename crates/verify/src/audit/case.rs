//! What the audit says: findings, their cases, and the cables to work on.

use hopweave_model::{Fabric, PortId, SwitchId};

/// How soon to look at a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Rank {
    /// Traffic is being lost, or cannot be routed.
    Error,
    /// The fabric is slower or frailer than it should be.
    Warning,
    /// The finding may be by design.
    Note,
}

impl std::fmt::Display for Rank {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["error", "warning", "note"][*self as usize])
    }
}

/// One end of a cable, as far as it is known.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spot {
    /// The port that has the cable.
    Seen(PortId),
    /// The idle port in which like switches or servers have it.
    Likely(PortId),
    /// Some port of this switch.
    Switch(SwitchId),
    /// A node that the capture lacks, with its likely port.
    Absent(String, Option<u8>),
    /// Nothing points to this end.
    Unknown,
}

/// One cable to work on.
#[derive(Clone, Debug)]
pub struct Repair {
    /// Its ends.
    pub ends: [Spot; 2],
    /// What to do there.
    pub action: String,
}

/// One thing that a case is about, by which a baseline knows it again.
#[derive(Clone, Debug)]
pub struct Subject {
    /// Made of GUIDs where there are any, since those outlast names and LIDs.
    pub name: String,
    /// How bad it is. More than was accepted is a new finding.
    pub amount: f64,
}

impl Subject {
    pub(super) fn port(fabric: &Fabric, port: PortId) -> Self {
        let name = format!("{} port {}", fabric.port_guid(port), fabric.port(port).number);
        Self { name, amount: 1.0 }
    }

    /// One aspect of the same thing, such as a counter of a port.
    pub(super) fn with(self, aspect: impl std::fmt::Display, amount: f64) -> Self {
        Self { name: format!("{} {aspect}", self.name), amount }
    }

    pub(super) fn switch(fabric: &Fabric, switch: SwitchId) -> Self {
        Self { name: fabric.node(switch).guid.to_string(), amount: 1.0 }
    }
}

/// One case of a finding.
#[derive(Clone, Debug)]
pub struct Case {
    /// What is wrong, and where.
    pub text: String,
    /// The ports concerned: both ends, where it is a cable.
    pub ports: Vec<PortId>,
    /// What to do, where that differs from case to case.
    pub advice: Option<String>,
    /// The cables to work on.
    pub repairs: Vec<Repair>,
    /// What it is about.
    pub subjects: Vec<Subject>,
    /// Orders the cases of one finding, the greatest first.
    pub(super) weight: f64,
}

impl Case {
    /// A case about no port.
    pub fn plain(text: String) -> Self {
        let subjects = vec![Subject { name: text.clone(), amount: 1.0 }];
        Self { text, ports: Vec::new(), advice: None, repairs: Vec::new(), subjects, weight: 0.0 }
    }

    pub(super) fn at(fabric: &Fabric, ports: Vec<PortId>, weight: f64, text: String) -> Self {
        let subjects = ports.iter().map(|&port| Subject::port(fabric, port)).collect();
        Self { text, ports, advice: None, repairs: Vec::new(), subjects, weight }
    }

    /// A case about the cable at this port.
    pub(super) fn cable(fabric: &Fabric, port: PortId, weight: f64, what: &str) -> Self {
        let ports = std::iter::once(port).chain(fabric.port(port).peer).collect();
        Self::at(fabric, ports, weight, format!("{}: {what}", cable_name(fabric, port)))
    }

    /// A case about a whole switch.
    pub(super) fn switch(fabric: &Fabric, switch: SwitchId, weight: f64, what: &str) -> Self {
        let text = format!("{}: {what}", fabric.node(switch).name);
        let case = Self::at(fabric, vec![own_port(fabric, switch)], weight, text);
        case.about(vec![Subject::switch(fabric, switch)])
    }

    pub(super) fn about(self, subjects: Vec<Subject>) -> Self {
        Self { subjects, ..self }
    }

    /// Puts the cable at this port on the work order.
    pub(super) fn mending(mut self, fabric: &Fabric, port: PortId, action: &str) -> Self {
        let far = fabric.port(port).peer.map_or(Spot::Unknown, Spot::Seen);
        self.repairs.push(Repair { ends: [Spot::Seen(port), far], action: action.to_owned() });
        self
    }
}

/// `leaf-a port 3 <-> spine-x port 1`.
pub(super) fn cable_name(fabric: &Fabric, port: PortId) -> String {
    match fabric.port(port).peer {
        Some(peer) => format!("{} <-> {}", fabric.port_name(port), fabric.port_name(peer)),
        None => fabric.port_name(port),
    }
}

/// Port 0, which stands for the switch.
pub(super) fn own_port(fabric: &Fabric, switch: SwitchId) -> PortId {
    fabric.endpoint(fabric.endpoint_of(switch)).port
}

/// The port with this number, if the switch has one and it has no cable.
pub(super) fn idle_port(fabric: &Fabric, switch: SwitchId, number: u8) -> Option<PortId> {
    fabric.port_at(switch, number).filter(|&port| number > 0 && fabric.port(port).peer.is_none())
}

/// `port 5`, or `ports 1-4, 9`, from rising numbers.
pub(super) fn port_numbers(numbers: &[u8]) -> String {
    let run = |run: &[u8]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<_> = numbers.chunk_by(|a, b| a + 1 == *b).map(run).collect();
    format!("{} {}", if numbers.len() == 1 { "port" } else { "ports" }, runs.join(", "))
}

/// All cases of one kind.
#[derive(Clone, Debug)]
pub struct Finding {
    /// A stable name, such as `slow_link`.
    pub kind: &'static str,
    /// How soon to look.
    pub rank: Rank,
    /// What the cases have in common.
    pub title: &'static str,
    /// What to do.
    pub help: String,
    /// The worst first.
    pub cases: Vec<Case>,
    /// Whether the capture has ports that nothing can reach.
    pub breaks_fabric: bool,
}

impl Finding {
    /// Returns `None` if there is no case.
    pub fn new(
        (kind, rank): (&'static str, Rank),
        title: &'static str,
        help: &str,
        cases: impl IntoIterator<Item = Case>,
    ) -> Option<Self> {
        let mut cases: Vec<_> = cases.into_iter().collect();
        cases.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        let help = help.to_owned();
        (!cases.is_empty()).then_some(Self { kind, rank, title, help, cases, breaks_fabric: false })
    }
}
