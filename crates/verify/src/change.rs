//! Proves a change of tables. Switches take new entries in no set order, so two safe tables can
//! lose packets, or deadlock, while they are mixed.
//!
//! The proof lets every entry be old or new at every moment, which also covers a packet that came
//! by an old hop and goes on by a new one. It is made on one VL, and so holds on any number.

use hopweave_model::{Address, EndpointId, Fabric, Lfts, Multicast, PortId, Sl2Vl, SwitchId, Vl};
use rayon::prelude::*;

use crate::waits::{Channel, Waits};

/// The most stages worth installing one after another.
const MOST_STAGES: usize = 24;

/// How new tables can be installed under traffic between hosts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Any mixture of old and new entries is safe.
    AnyOrder,
    /// These tables, and then the new ones, can each be installed in any order once the one before
    /// is complete and its packets have arrived.
    Stages(Vec<Lfts>),
    /// No safe order was found. Holds a cycle that a mixture can form.
    Drain(Vec<Channel>),
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::AnyOrder => f.write_str(
                "Any mixture of the old and new tables is safe, so they can be changed under \
                 traffic.",
            ),
            Self::Stages(earlier) => write!(
                f,
                "The change is safe under traffic only in {} stages, each complete before the \
                 next starts.",
                earlier.len() + 1
            ),
            Self::Drain(_) => f.write_str(
                "The fabric must be drained for this change: a mixture of old and new tables can \
                 deadlock, and no safe order was found.",
            ),
        }
    }
}

/// The hop that one table gives: `Err` where a packet is lost, and `Ok(None)` where it arrives.
type Step = Result<Option<(PortId, SwitchId)>, ()>;

struct Prover<'a> {
    fabric: &'a Fabric,
    senders: Vec<SwitchId>,
    lids: Vec<(Address, EndpointId)>,
}

fn channel(port: PortId) -> Channel {
    Channel { port, vl: Vl(0) }
}

impl<'a> Prover<'a> {
    fn new(fabric: &'a Fabric, lfts: &Lfts) -> Self {
        let hosts = fabric.hosts_by_switch();
        let senders = fabric.switches().filter(|switch| !hosts[switch.index()].is_empty());
        let lids = fabric
            .hosts()
            .flat_map(|host| lfts.addresses_of(host).map(move |address| (address, host)));
        Self { fabric, senders: senders.collect(), lids: lids.collect() }
    }

    fn step(&self, lfts: &Lfts, at: SwitchId, (to, owner): (Address, EndpointId)) -> Step {
        lfts.step(self.fabric, at, to, owner)
            .map(|(port, next)| next.map(|next| (port, next)))
            .map_err(|_| ())
    }

    /// By switch: whether its route arrives through switches that all pass `test`.
    fn arrives(
        &self,
        lfts: &Lfts,
        lid: (Address, EndpointId),
        test: impl Fn(SwitchId) -> bool,
    ) -> Vec<bool> {
        let mut known = vec![None; self.fabric.switches().len()];
        let mut path = Vec::new();
        for mut at in self.fabric.switches() {
            let outcome = loop {
                if let Some(outcome) = known[at.index()] {
                    break outcome;
                }
                known[at.index()] = Some(false);
                path.push(at);
                match self.step(lfts, at, lid).ok().filter(|_| test(at)) {
                    Some(Some((_, next))) => at = next,
                    end => break end.is_some(),
                }
            };
            path.drain(..).for_each(|at| known[at.index()] = Some(outcome));
        }
        known.into_iter().map(|outcome| outcome == Some(true)).collect()
    }

    /// The waits of any mixture, and whether one can lose a packet that the old tables deliver.
    fn mixture(&self, old: &Lfts, new: &Lfts) -> (Waits<'a>, bool) {
        let waits = Waits::new(self.fabric, 1);
        let loses = |&lid: &(Address, EndpointId)| {
            let delivered = self.arrives(old, lid, |_| true);
            let mut seen = vec![false; delivered.len()];
            let mut loses = false;
            for was_sound in [true, false] {
                let mut stack: Vec<_> = self
                    .senders
                    .iter()
                    .copied()
                    .filter(|at| delivered[at.index()] == was_sound)
                    .collect();
                while let Some(at) = stack.pop() {
                    if std::mem::replace(&mut seen[at.index()], true) {
                        continue;
                    }
                    for step in [old, new].map(|lfts| self.step(lfts, at, lid)) {
                        loses |= was_sound && step.is_err();
                        let Ok(Some((port, next))) = step else { continue };
                        stack.push(next);
                        for (onward, _) in [old, new]
                            .iter()
                            .filter_map(|lfts| self.step(lfts, next, lid).ok().flatten())
                        {
                            waits.add(channel(port), self.fabric.port(onward).number, Vl(0));
                        }
                    }
                }
            }
            loses
        };
        let loses = self.lids.par_iter().map(loses).reduce(|| false, |a, b| a || b);
        (waits, loses)
    }

    fn is_safe(&self, old: &Lfts, new: &Lfts) -> bool {
        let (waits, loses) = self.mixture(old, new);
        !loses && waits.cycle().is_none()
    }

    /// Takes each new entry whose onward route is already new, if all the waits that this adds
    /// follow one order of the links with the present ones.
    fn next_stage(&self, now: &Lfts, new: &Lfts, wished: &[u32]) -> Option<Lfts> {
        let place = self.mixture(now, now).0.order(wished)?;
        let mut next = now.clone();
        for &lid in &self.lids {
            let is_new = |at| now.get(at, lid.0) == new.get(at, lid.0);
            // By switch: the latest place of a link that brings it packets. `None` if it gets none.
            let mut fed = vec![None; self.fabric.switches().len()];
            self.senders.iter().for_each(|at| fed[at.index()] = Some(0));
            for mut at in self.senders.iter().copied() {
                while let Ok(Some((port, onward))) = self.step(now, at, lid) {
                    let before = fed[onward.index()];
                    fed[onward.index()] = before.max(Some(place[port.index()] + 1));
                    if before.is_some() {
                        break;
                    }
                    at = onward;
                }
            }
            let ascends = |at: SwitchId| match self.step(new, at, lid) {
                Ok(Some((port, onward))) => self.step(new, onward, lid).is_ok_and(|hop| {
                    hop.is_none_or(|(later, _)| place[port.index()] < place[later.index()])
                }),
                end => end.is_ok(),
            };
            let ready = self.arrives(new, lid, |at| is_new(at) && ascends(at));
            for at in self.fabric.switches().filter(|&at| !is_new(at)) {
                let may = match (fed[at.index()], self.step(new, at, lid)) {
                    (Some(latest), Ok(Some((port, onward)))) => {
                        ready[onward.index()] && ascends(at) && latest <= place[port.index()]
                    }
                    _ => true,
                };
                if may {
                    next.set(at, lid.0, new.get(at, lid.0));
                }
            }
        }
        Some(next).filter(|next| next != now)
    }
}

/// A credit loop that multicast can form with a mixture of two tables, which have the same LIDs and
/// aliases.
pub(crate) fn cycle_with_multicast(
    fabric: &Fabric,
    [old, new]: [&Lfts; 2],
    groups: &Multicast,
) -> Option<Vec<Channel>> {
    let (waits, _) = Prover::new(fabric, new).mixture(old, new);
    waits.add_multicast(&Sl2Vl::default(), groups);
    waits.cycle()
}

/// `new` must deliver every pair without a credit loop. Both have the same LIDs, and the aliases
/// are those of `old`.
pub fn prove_change(fabric: &Fabric, old: &Lfts, new: &Lfts) -> Change {
    if !new.has_aliases_of(old) {
        let mut new = new.clone();
        new.adopt_aliases(old);
        return prove_change(fabric, old, &new);
    }
    let prover = Prover::new(fabric, new);
    let (waits, loses) = prover.mixture(old, new);
    let cycle = waits.cycle();
    if !loses && cycle.is_none() {
        return Change::AnyOrder;
    }
    let search = || {
        let wished = prover.mixture(new, new).0.order(&[])?;
        let mut stages: Vec<Lfts> = Vec::new();
        while stages.len() < MOST_STAGES {
            let now = stages.last().unwrap_or(old);
            // Each stage is proved as any other change is, so the search itself need not be
            // trusted.
            let next =
                prover.next_stage(now, new, &wished).filter(|next| prover.is_safe(now, next))?;
            let done = prover.is_safe(&next, new);
            stages.push(next);
            if done {
                return Some(stages);
            }
        }
        None
    };
    search().map_or(Change::Drain(cycle.unwrap_or_default()), Change::Stages)
}
