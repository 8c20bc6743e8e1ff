//! What moved between two tables, what that does to load, and how to get from one to the other.

use std::cmp::Reverse;

use hopweave_model::{Fabric, Lfts, counted};
use hopweave_verify::{Change, prove_change};
use serde::Serialize;

use crate::{Assessment, Installed, LinkReport, Scorer};

/// How new tables can be installed under traffic.
#[derive(Clone, Debug, Serialize)]
pub struct ChangeReport {
    /// `any_order`, `stages` or `drain`.
    pub safety: &'static str,
    /// The tables to install in turn, the new ones included.
    pub stages: usize,
    /// A credit loop that a mixture can form, where the fabric must be drained.
    pub cycle: Vec<LinkReport>,
    /// The tables that come before the new ones.
    #[serde(skip)]
    pub earlier: Vec<Lfts>,
}

impl ChangeReport {
    /// Proves the change.
    pub fn new(fabric: &Fabric, old: &Lfts, new: &Lfts) -> Self {
        let (safety, earlier, cycle) = match prove_change(fabric, old, new) {
            Change::AnyOrder => ("any_order", Vec::new(), Vec::new()),
            Change::Stages(earlier) => ("stages", earlier, Vec::new()),
            Change::Drain(cycle) => ("drain", Vec::new(), cycle),
        };
        let cycle = cycle.iter().map(|channel| LinkReport::new(fabric, channel.port)).collect();
        Self { safety, stages: earlier.len() + 1, cycle, earlier }
    }

    /// The verdict in a sentence.
    pub fn sentence(&self) -> String {
        match self.safety {
            "any_order" => "Any mixture of the old and new tables is safe, so they can be changed \
                            under traffic."
                .into(),
            "stages" => format!(
                "The change is safe under traffic only in {}, each complete before the next \
                 starts.",
                counted(self.stages, "stage")
            ),
            _ => "The fabric must be drained for this change: a mixture of old and new tables can \
                  deadlock, and no safe order was found."
                .into(),
        }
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
    /// Its description.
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
    /// Both must have the same LIDs.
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
        for to in old
            .addresses()
            .all()
            .filter(|to| !unknown.contains(to) && old.column(*to) != new.column(*to))
        {
            let differs = |switch| old.get(switch, to) != new.get(switch, to);
            fabric
                .switches()
                .for_each(|switch| counts[switch.index()] += usize::from(differs(switch)));
            let (owner, 0) = old.addresses().owner(to) else { continue };
            for (start, senders) in fabric
                .switches()
                .zip(&hosts)
                .filter(|(_, senders)| fabric.is_host(owner) && !senders.is_empty())
            {
                let route = std::iter::successors(Some(start), |&at| {
                    old.step(fabric, at, to, owner).ok()?.1
                });
                if route.take(counts.len()).any(differs) {
                    moved_pairs += senders.iter().filter(|&&sender| sender != owner).count() as u64;
                }
            }
        }
        let mut switches: Vec<_> = fabric
            .switches()
            .zip(counts)
            .filter(|&(_, count)| count > 0)
            .map(|(switch, entries)| ChangedSwitch {
                switch: fabric.node(switch).name.clone(),
                entries,
            })
            .collect();
        switches.sort_by_key(|changed| Reverse(changed.entries));
        let loads = |port: hopweave_model::PortId| {
            (before.routes[port.index()], after.routes[port.index()])
        };
        let mut ports: Vec<_> =
            fabric.trunks().filter(|&port| loads(port).0 != loads(port).1).collect();
        ports.sort_by_key(|&port| Reverse(loads(port).0.abs_diff(loads(port).1)));
        let shift = |port| Shift {
            link: LinkReport::new(fabric, port),
            before: loads(port).0,
            after: loads(port).1,
        };
        let links = ports.into_iter().take(scorer.links).map(shift).collect();
        let change = (after.is_safe() && before.missing.is_empty())
            .then(|| ChangeReport::new(fabric, old, new));
        Self {
            changed_entries: switches.iter().map(|changed| changed.entries).sum(),
            moved_pairs,
            switches,
            links,
            change,
            before,
            after,
        }
    }
}
