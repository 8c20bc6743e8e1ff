//! What helps where routes cannot: a slow lane for the flows to a hot host, and a marking rate that
//! suits the victims.

use std::collections::BTreeSet;

use hopweave_model::{EndpointId, Far, counted, listed};
use hopweave_verify::Qos;

use crate::estimate::last_hop;
use crate::{Action, Cause, Decision, Observation, diagnose};

/// A hot host has cooled below this. The slow lane ends the waits before it, so those cannot tell.
const COOL: f32 = 0.7;
/// With more hot hosts than this, the slow lane would be the only one in use.
const MOST_HOT: usize = 64;
/// One step changes the marks in a run of packets by this factor.
const STEP: u32 = 8;
/// The rounds that a full host must be without victims before marking gets gentler.
const CALM: u32 = 3;

#[derive(Default)]
pub(crate) struct HotSpots {
    /// The hot hosts that had victims in the round before.
    suspects: BTreeSet<EndpointId>,
    /// Rounds in a row with victims, and with a full host but none.
    harmful: u32,
    calm: u32,
    /// The gentlest marking may be no gentler than this, which had victims under the present
    /// traffic.
    too_gentle: Option<u16>,
    /// The site's own marking rate.
    usual: Option<u16>,
}

impl HotSpots {
    /// What still holds when hosts have new ids.
    pub fn recabled(&self) -> Self {
        Self { usual: self.usual, ..Self::default() }
    }

    /// Takes the mean loads of one round.
    pub fn step(&mut self, seen: Observation, qos: &Qos, has_slow_lane: bool) -> Option<Decision> {
        let fabric = seen.fabric;
        let load =
            |host| last_hop(fabric, host).map(|port| seen.loads[port.index()]).unwrap_or_default();
        let is_cool = |&host: &EndpointId| {
            load(host).busy.is_some_and(|busy| busy < COOL) && !load(host).waits()
        };
        let mut hot = BTreeSet::new();
        let mut victims = BTreeSet::new();
        for tree in diagnose(seen).iter().filter(|tree| tree.cause != Cause::Collision) {
            if !tree.starved.iter().any(is_cool) {
                continue;
            }
            victims.extend(tree.starved.iter().copied().filter(is_cool));
            for &root in &tree.roots {
                if let Far::Endpoint(host) = fabric.far(root) {
                    hot.insert(host);
                }
            }
        }
        let lasting = &std::mem::replace(&mut self.suspects, hot.clone()) & &hot;
        let mut slow = BTreeSet::from_iter(qos.slow.iter().copied().filter(|host| !is_cool(host)));
        slow.extend(
            lasting.into_iter().filter(|_| has_slow_lane).take(MOST_HOT.saturating_sub(slow.len())),
        );
        let names = |hosts: &BTreeSet<EndpointId>| {
            listed(hosts.iter().map(|&host| fabric.endpoint_name(host)), 3)
        };
        let old = BTreeSet::from_iter(qos.slow.iter().copied());
        if slow != old {
            let reason = match (&slow - &old, &old - &slow) {
                (new, _) if !new.is_empty() => format!(
                    "flows to {} hold up those to {}",
                    names(&new),
                    counted(victims.len(), "other host")
                ),
                (_, cooled) => format!("the load on {} has ended", names(&cooled)),
            };
            return Some(Decision {
                qos: Some(Qos { slow: Vec::from_iter(slow), ..qos.clone() }),
                ..Decision::new(Action::SlowLane, reason)
            });
        }

        let rate = qos.marking_rate?;
        let usual = *self.usual.get_or_insert(rate);
        let is_loaded = !fabric.hosts().all(|host| is_cool(&host));
        self.harmful = if victims.is_empty() { 0 } else { self.harmful + 1 };
        self.calm = if victims.is_empty() && is_loaded { self.calm + 1 } else { 0 };
        self.too_gentle = self.too_gentle.filter(|_| is_loaded);
        let gentler = ((u32::from(rate) + 1) * STEP - 1).min(usual.into()) as u16;
        let (new, reason) = if self.harmful >= 2 && rate > 0 {
            self.too_gentle = Some(rate);
            (
                (((u32::from(rate) + 1) / STEP).max(1) - 1) as u16,
                format!("flows to {} hold up others", names(&hot)),
            )
        } else if (self.calm >= CALM || !is_loaded)
            && rate < usual
            && self.too_gentle.is_none_or(|bad| gentler < bad)
        {
            (if is_loaded { gentler } else { usual }, "there are no victims".to_owned())
        } else {
            return None;
        };
        self.calm = 0;
        let reason = format!("{reason}: the marking rate goes from {rate} to {new}");
        Some(Decision {
            qos: Some(Qos { marking_rate: Some(new), ..qos.clone() }),
            ..Decision::new(Action::RetuneCc, reason)
        })
    }
}
