//! The cabling audit. Each kind of fault is one finding, with its worst cases first.

mod addresses;
mod counters;
mod links;
mod structure;

use hopweave_model::{Fabric, Graph, Lids, PortId, Shape};

pub use self::counters::{Samples, audit_counters};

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

/// One case of a finding.
#[derive(Clone, Debug)]
pub struct Case {
    /// What is wrong, and where.
    pub text: String,
    /// The ports concerned: both ends, where it is a cable.
    pub ports: Vec<PortId>,
    /// Orders the cases of one finding, the greatest first.
    weight: f64,
}

impl Case {
    /// A case about no port.
    pub fn plain(text: String) -> Self {
        Self { text, ports: Vec::new(), weight: 0.0 }
    }

    fn at(ports: Vec<PortId>, weight: f64, text: String) -> Self {
        Self { text, ports, weight }
    }

    /// A case about the cable at this port.
    fn cable(fabric: &Fabric, port: PortId, weight: f64, what: &str) -> Self {
        let ports: Vec<_> = std::iter::once(port).chain(fabric.port(port).peer).collect();
        let ends: Vec<_> = ports.iter().map(|&end| fabric.port_name(end)).collect();
        Self { text: format!("{}: {what}", ends.join(" <-> ")), ports, weight }
    }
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
        (!cases.is_empty()).then(|| Self { kind, rank, title, help: help.to_owned(), cases })
    }
}

/// What the cabling and addresses alone show. Within one rank, the more urgent kind comes first.
pub fn audit(fabric: &Fabric, lids: &Lids, graph: &Graph, shape: &Shape) -> Vec<Finding> {
    let levels = shape.levels();
    let findings = [
        addresses::repeated_guids(fabric),
        addresses::repeated_lids(fabric, lids),
        structure::subnets(fabric, graph),
        addresses::unassigned_lids(fabric, lids),
        links::slow(fabric, levels),
        links::disagreeing(fabric),
        structure::missing_links(fabric, graph, shape, levels),
        levels.and_then(|levels| structure::uneven_uplinks(fabric, graph, levels)),
        structure::wrong_rails(fabric),
        links::loopbacks(fabric),
        levels.and_then(|levels| structure::hosts_on_spines(fabric, levels)),
        addresses::repeated_names(fabric),
        addresses::factory_names(fabric),
    ];
    findings.into_iter().flatten().collect()
}

/// The number of separate subnets. Adapters do not forward, so two cabled back to back are one.
pub fn count_subnets(fabric: &Fabric, graph: &Graph) -> usize {
    structure::subnet_cases(fabric, graph).len()
}
