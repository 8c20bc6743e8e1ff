//! What moved between two tables, what that does to load, and how to get from one to the other.

use std::cmp::Reverse;

use hopweave_load::Installed;
use hopweave_model::{Fabric, Lfts, PortId};
use hopweave_report::LinkReport;
use hopweave_verify::{Change, prove_change};
use serde::Serialize;

use crate::{Assessment, Scorer};

/// How new tables can be installed under traffic.
#[derive(Clone, Debug, Serialize)]
pub struct ChangeReport {
    /// What the proof came to.
    pub safety: Safety,
    /// The tables to install in turn, the new ones included.
    pub stages: usize,
    /// A credit loop that a mixture can form, where the fabric must be drained.
    pub cycle: Vec<LinkReport>,
    /// The proof itself.
    #[serde(skip)]
    pub proof: Change,
}

/// The kinds of [`Change`], as JSON names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "`Change` describes each")]
pub enum Safety {
    AnyOrder,
    Stages,
    Drain,
}

impl ChangeReport {
    /// Proves the change.
    pub fn new(fabric: &Fabric, old: &Lfts, new: &Lfts) -> Self {
        let proof = prove_change(fabric, old, new);
        let (safety, stages, cycle) = match &proof {
            Change::AnyOrder => (Safety::AnyOrder, 1, &[][..]),
            Change::Stages(earlier) => (Safety::Stages, earlier.len() + 1, &[][..]),
            Change::Drain(cycle) => (Safety::Drain, 1, &cycle[..]),
        };
        let cycle = cycle.iter().map(|channel| LinkReport::new(fabric, channel.port)).collect();
        Self { safety, stages, cycle, proof }
    }
}

/// A link's load before and after.
#[derive(Clone, Debug, Serialize)]
pub struct Shift {
    /// The link.
    pub link: LinkReport,
    /// Host-pair routes before.
    pub before: u64,
    /// Host-pair routes after.
    pub after: u64,
}

/// A switch whose table differs.
#[derive(Clone, Debug, Serialize)]
pub struct ChangedSwitch {
    /// The switch's description.
    pub switch: String,
    /// The entries that differ.
    pub entries: usize,
}

/// The differences between two tables of one fabric.
#[derive(Clone, Debug, Serialize)]
pub struct TableDiff {
    /// Entries that differ.
    pub changed_entries: usize,
    /// Host pairs whose route, to the base LID, differs.
    pub moved_pairs: u64,
    /// The switches with changes, and how many, the most first.
    pub switches: Vec<ChangedSwitch>,
    /// The links whose load changes most.
    pub links: Vec<Shift>,
    /// How to get from the old to the new, if the new are safe.
    pub change: Option<ChangeReport>,
    /// The old tables.
    pub before: Assessment,
    /// The new tables.
    pub after: Assessment,
}

impl TableDiff {
    /// Compares two tables, which must have the same LIDs.
    pub fn new(scorer: &Scorer, old: &Installed, new: &Installed) -> Self {
        let fabric = scorer.fabric;
        let before = scorer.assess(old);
        let after = scorer.assess(new);
        let unknown = [&old.unknown[..], &new.unknown].concat();
        let old = &old.routing.lfts;
        let new = &new.routing.lfts;
        let hosts = fabric.hosts_by_switch();
        let mut counts = new.alias_changes_from(old);
        let mut moved_pairs = 0;
        for to in old.addresses().all() {
            if unknown.contains(&to) || old.column(to) == new.column(to) {
                continue;
            }
            let differs = |switch| old.get(switch, to) != new.get(switch, to);
            for switch in fabric.switches() {
                counts[switch.index()] += usize::from(differs(switch));
            }
            let (owner, 0) = old.addresses().owner(to) else { continue };
            for (start, senders) in fabric.switches().zip(&hosts) {
                if !fabric.is_host(owner) || senders.is_empty() {
                    continue;
                }
                let next = |&at: &_| old.step(fabric, at, to, owner).ok()?.1;
                if std::iter::successors(Some(start), next).take(counts.len()).any(differs) {
                    moved_pairs += senders.iter().filter(|&&sender| sender != owner).count() as u64;
                }
            }
        }
        let mut switches = Vec::new();
        for (switch, entries) in fabric.switches().zip(counts).filter(|&(_, count)| count > 0) {
            switches.push(ChangedSwitch { switch: fabric.node(switch).name.clone(), entries });
        }
        switches.sort_by_key(|changed| Reverse(changed.entries));
        let moved = |port: PortId| before.routes[port.index()].abs_diff(after.routes[port.index()]);
        let mut ports: Vec<_> = fabric.trunks().filter(|&port| moved(port) > 0).collect();
        ports.sort_by_key(|&port| Reverse(moved(port)));
        let shift = |port| Shift {
            link: LinkReport::new(fabric, port),
            before: before.routes[port.index()],
            after: after.routes[port.index()],
        };
        let links = ports.into_iter().take(scorer.links).map(shift).collect();
        let change = (after.is_safe() && before.missing.is_empty())
            .then(|| ChangeReport::new(fabric, old, new));
        let changed_entries = switches.iter().map(|changed| changed.entries).sum();
        Self { changed_entries, moved_pairs, switches, links, change, before, after }
    }
}
