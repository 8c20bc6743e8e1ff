//! The cabling audit. Each kind of fault is one finding, with its worst cases first.
//!
//! A capture shows only what is there. What is missing is inferred from peers: the switches that
//! have the same parents, and the servers that share a leaf.

mod absent;
mod addresses;
mod case;
mod counters;
mod links;
mod servers;
mod structure;
mod tree;
mod uplinks;

use hopweave_model::{Fabric, Graph, Lids, Machines, Shape};

use self::absent::Absences;
pub use self::case::{Case, Finding, Rank, Repair, Spot, Subject};
pub use self::counters::{Samples, audit_counters};
use self::tree::Tree;

/// What the cabling and addresses alone show. Within one rank, the more harmful kind comes first.
pub fn audit(fabric: &Fabric, lids: &Lids, graph: &Graph, shape: &Shape) -> Vec<Finding> {
    let levels = shape.levels();
    let tree = levels.map(|levels| Tree::new(fabric, graph, levels));
    let tree = tree.as_ref().filter(|tree| tree.is_credible());
    let machines = Machines::new(fabric);
    let lacks = servers::lacks(fabric, &machines);
    let absences = tree.map(|tree| Absences::find(tree, &lacks)).unwrap_or_default();
    let [common_cause, missing_uplinks, small_leaves] =
        tree.map(|tree| uplinks::missing(tree, &absences)).unwrap_or_default();
    let findings = [
        addresses::repeated_guids(fabric),
        addresses::repeated_lids(fabric, lids),
        tree.and_then(|tree| absences.finding(tree, &lacks)),
        addresses::unassigned_lids(fabric, lids),
        structure::lone_adapters(fabric),
        structure::subnets(fabric, graph),
        servers::missing_adapters(fabric, &lacks, &absences),
        links::slow(fabric, levels),
        links::disagreeing(fabric),
        common_cause,
        missing_uplinks,
        structure::missing_links(fabric, graph, shape),
        tree.and_then(uplinks::uneven),
        servers::wrong_rails(fabric, &machines, &lacks),
        links::loopbacks(fabric),
        levels.and_then(|levels| structure::hosts_on_spines(fabric, levels)),
        servers::lost_names(fabric, &machines, &lacks),
        addresses::repeated_names(fabric),
        small_leaves,
        addresses::factory_names(fabric),
    ];
    findings.into_iter().flatten().collect()
}

/// The number of separate subnets. Adapters do not forward, so two cabled back to back are one.
pub fn count_subnets(fabric: &Fabric, graph: &Graph) -> usize {
    structure::subnet_cases(fabric, graph).len()
}
