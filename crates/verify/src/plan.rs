//! The only thing that a fabric may be given: a proved, ordered change of its tables.

use hopweave_model::{Diagnostic, EndpointId, Fabric, Lfts, Multicast, Routing, counted, listed};

use crate::change::cycle_with_multicast;
use crate::{Change, check, check_with, prove_change};

/// Settings beside the tables. Tables that are safe on one VL are safe under any of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Qos {
    /// The hosts to which paths take the slow lane, in order.
    pub slow: Vec<EndpointId>,
    /// The marking rate of congestion control, where that may be changed.
    pub marking_rate: Option<u16>,
}

/// A change from given tables on one cabling, to a routing that delivers every pair without a
/// credit loop.
#[derive(Clone, Debug)]
pub struct VerifiedPlan {
    fingerprint: String,
    from: Lfts,
    earlier: Vec<Lfts>,
    to: Routing,
    is_drained: bool,
    /// Needs no proof of its own.
    pub qos: Qos,
}

impl VerifiedPlan {
    /// Proves the routing, and the way to it under traffic unless the fabric `is_drained`. The
    /// routing takes on the aliases of `from`, so that no virtual port is cut off.
    pub fn new(
        fabric: &Fabric,
        from: &Lfts,
        mut to: Routing,
        is_drained: bool,
    ) -> Result<Self, Diagnostic> {
        if from.addresses() != to.lfts.addresses() {
            let help = "make the plan again from the live fabric; a new LMC needs a restart of \
                        OpenSM first";
            return Err(Diagnostic::refusal(
                "refused::lids",
                "the new tables are for other LIDs than the fabric has",
                help,
            ));
        }
        to.lfts.adopt_aliases(from);
        Self::require_safe(fabric, &to)?;
        let drain = |message: String| {
            Diagnostic::refusal(
                "refused::drain",
                message,
                "stop all traffic, and then give --drained; or make a plan with route live \
                 --tables live",
            )
        };
        let earlier = match to.is_plain().then(|| prove_change(fabric, from, &to.lfts)) {
            Some(Change::Stages(earlier)) => earlier,
            Some(Change::AnyOrder) => Vec::new(),
            _ if is_drained => Vec::new(),
            None => {
                return Err(drain(
                    "open connections keep their SLs, so new ones cannot be brought in under \
                     traffic"
                        .into(),
                ));
            }
            Some(Change::Drain(cycle)) => {
                let links = listed(cycle.iter().map(|channel| fabric.port_name(channel.port)), 4);
                let place = if links.is_empty() { links } else { format!(", as through {links}") };
                return Err(drain(format!(
                    "a mixture of the old and new tables can deadlock or lose packets{place}, and \
                     no safe order was found"
                )));
            }
        };
        Ok(Self {
            fingerprint: fabric.fingerprint(),
            from: from.clone(),
            earlier,
            to,
            is_drained,
            qos: Qos::default(),
        })
    }

    /// Refuses a routing that loses a pair or has a credit loop.
    pub fn require_safe(fabric: &Fabric, routing: &Routing) -> Result<(), Diagnostic> {
        let faults = check(fabric, routing, &[]).hosts;
        let message = match faults.undelivered {
            0 if faults.is_empty() => return Ok(()),
            0 => "the tables have a credit loop".to_owned(),
            pairs => format!("the tables do not deliver {}", counted(pairs, "pair")),
        };
        let help = "hopweave check names the fault; make the plan again";
        Err(Diagnostic::refusal("refused::unsafe", message, help))
    }

    /// The same change, proved from tables that differ from its own start only in their aliases.
    pub fn with_aliases_of(&self, fabric: &Fabric, from: &Lfts) -> Result<Self, Diagnostic> {
        let plan = Self::new(fabric, from, self.to.clone(), self.is_drained)?;
        Ok(Self { qos: self.qos.clone(), ..plan })
    }

    /// Refuses a change that adds a credit loop with multicast. The switches hold the `present`
    /// trees, and the sweep that installs the tables replaces those by the `coming` ones.
    pub fn prove_multicast(
        &self,
        fabric: &Fabric,
        present: &Multicast,
        coming: &Multicast,
    ) -> Result<(), Diagnostic> {
        if present.0.is_empty() && coming.0.is_empty() {
            return Ok(());
        }
        let mut cycle = check_with(fabric, &self.to, &[], Some(coming)).multicast_cycle;
        if !self.is_drained {
            let steps = std::iter::once(&self.from).chain(self.stages()).zip(self.stages());
            let mut mixtures =
                steps.flat_map(|(old, new)| [present, coming].map(|trees| ([old, new], trees)));
            cycle = cycle.or_else(|| {
                mixtures.find_map(|(tables, trees)| cycle_with_multicast(fabric, tables, trees))
            });
        }
        let Some(cycle) = cycle else { return Ok(()) };
        if cycle_with_multicast(fabric, [&self.from; 2], present).is_some() {
            // The fabric has such a loop already, so the change adds none.
            return Ok(());
        }
        let links = listed(cycle.iter().map(|channel| fabric.port_name(channel.port)), 4);
        Err(Diagnostic::refusal(
            "refused::multicast",
            format!("this change would add a credit loop with multicast, as through {links}"),
            "keep the present tables, or try a plan from route live --engine updn: a file of \
             tables cannot move the multicast trees",
        ))
    }

    /// Whether it may be made only while no traffic runs.
    pub fn is_drained(&self) -> bool {
        self.is_drained
    }

    /// The cabling on which it holds.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    /// The tables that it starts from.
    pub fn from(&self) -> &Lfts {
        &self.from
    }

    /// The tables to install in turn. Each may be mixed with the one before, so the way back is
    /// safe too.
    pub fn stages(&self) -> impl DoubleEndedIterator<Item = &Lfts> + Clone {
        self.earlier.iter().chain([&self.to.lfts])
    }

    /// Where it ends.
    pub fn to(&self) -> &Routing {
        &self.to
    }
}
