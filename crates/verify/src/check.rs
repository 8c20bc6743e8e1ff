//! The proof: every pair is delivered on every LID, and no cycle of waits exists.

use std::collections::BTreeMap;

use hopweave_model::{
    Address, EndpointId, Fabric, Far, Multicast, Routing, Sl, Stop, SwitchId, Vl,
};
use rayon::prelude::*;

use crate::adaptive::Spread;
use crate::bundles::prove_bundles;
use crate::senders::{Group, Senders};
use crate::sweep::Sweep;
use crate::trace::{Blockage, Trace};
use crate::waits::{Channel, Waits};

/// The destinations that one thread follows in a row.
const RUN: usize = 64;

/// What is wrong with one class of paths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Faults {
    /// Ordered pairs of which at least one LID is not reached.
    pub undelivered: u64,
    /// Where they stop, the largest group first.
    pub blockages: Vec<Blockage>,
    /// A credit loop: each channel waits for the next, and the last for the first.
    pub cycle: Option<Vec<Channel>>,
}

impl Faults {
    /// Whether nothing is wrong.
    pub fn is_empty(&self) -> bool {
        self.undelivered == 0 && self.cycle.is_none()
    }
}

/// The result of [`check`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// Ordered pairs of host ports.
    pub pairs: u64,
    /// Faults of paths between hosts. These break the fabric.
    pub hosts: Faults,
    /// Faults that arise only with paths to or from switches, SHARP nodes and routers.
    pub management: Faults,
    /// A credit loop that arises only with multicast, where that was checked.
    pub multicast_cycle: Option<Vec<Channel>>,
    /// By port: the host-pair routes, on base LIDs, that leave by it for another switch.
    pub routes: Vec<u64>,
    /// One more than the highest VL that packets use between switches.
    pub vls: usize,
}

impl Verdict {
    /// The routes on the busiest link between switches.
    pub fn max_routes(&self) -> u64 {
        self.routes.iter().copied().max().unwrap_or(0)
    }

    /// The mean number of links between switches on a route.
    pub fn mean_hops(&self) -> f64 {
        self.routes.iter().sum::<u64>() as f64 / self.pairs.max(1) as f64
    }
}

type Blockages = BTreeMap<(Option<SwitchId>, Stop), Blockage>;

fn count(blockages: &mut Blockages, new: Blockage) {
    let known = blockages.entry((new.switch, new.why)).or_insert(Blockage { pairs: 0, ..new });
    known.pairs += new.pairs;
    known.example = known.example.min(new.example);
}

/// What all threads share. Index 0 is for paths between hosts, and 1 for the rest.
struct Proof<'a> {
    fabric: &'a Fabric,
    routing: &'a Routing,
    unknown: &'a [Address],
    senders: Senders,
    drops: bool,
    /// By switch: its hosts.
    hosts: Vec<u32>,
    /// By address: whether every choice among its groups is followed already.
    is_spread: Vec<bool>,
    waits: [Waits<'a>; 2],
}

/// One thread's sums.
struct Tally<'a> {
    trace: Trace<'a>,
    /// Where all packets share one lane.
    sweep: Option<Sweep<'a>>,
    /// Where switches adapt.
    spread: Option<Spread<'a>>,
    routes: Vec<u64>,
    blockages: [Blockages; 2],
    /// By group: the last destination that it failed to reach, so that a pair counts once.
    failed: Vec<Option<EndpointId>>,
}

/// Follows every pair of endpoints through the tables, except towards `unknown` addresses.
pub fn check(fabric: &Fabric, routing: &Routing, unknown: &[Address]) -> Verdict {
    check_with(fabric, routing, unknown, None)
}

/// As [`check`], and also proves multicast together with unicast between hosts.
pub fn check_with(
    fabric: &Fabric,
    routing: &Routing,
    unknown: &[Address],
    multicast: Option<&Multicast>,
) -> Verdict {
    let (mut verdict, waits) = prove(fabric, routing, unknown);
    if let Some(groups) = multicast.filter(|_| verdict.hosts.cycle.is_none()) {
        waits.add_multicast(&routing.sl2vl, groups);
        verdict.multicast_cycle = waits.cycle();
    }
    verdict
}

/// The verdict on unicast, and the waits of packets between hosts.
pub(crate) fn prove<'a>(
    fabric: &'a Fabric,
    routing: &'a Routing,
    unknown: &'a [Address],
) -> (Verdict, Waits<'a>) {
    let sls = routing.sls.in_use();
    let lanes = routing.sl2vl.lanes_for(&[&sls[..], &[Sl(0)]].concat());
    let drops = routing.sl2vl.drops(&sls);
    let senders = Senders::new(fabric, routing, drops);
    let waits = [Waits::new(fabric, lanes), Waits::new(fabric, lanes)];
    let is_simple = sls.len() == 1
        && !drops
        && routing.adaptivity.is_none()
        && senders.groups.iter().all(|group| group.switch.is_some());
    let only_lane = routing.sl2vl.as_shared().filter(|_| is_simple).map(|map| map.get(sls[0]));
    let hosts = fabric.hosts_by_switch().iter().map(|hosts| hosts.len() as u32).collect();
    let in_bundles = |(groups, vl)| prove_bundles(fabric, routing, groups, vl, &waits[0]);
    let is_spread = routing.groups.as_ref().zip(only_lane).map(in_bundles).unwrap_or_default();
    let proof = Proof { fabric, routing, unknown, senders, drops, hosts, is_spread, waits };
    let input = |port| fabric.port(port).peer.map_or(0, |peer| fabric.port(peer).number);
    let inputs: Vec<_> = fabric.ports().map(input).collect();

    let shares = rayon::current_num_threads();
    // Neighbouring addresses use neighbouring ports, so a thread takes them in runs.
    let is_in = |share, to: &EndpointId| to.index() / RUN % shares == share;
    let share = |share| {
        let trace = Trace::new(fabric, &inputs);
        let routes = vec![0; inputs.len()];
        let failed = vec![None; proof.senders.groups.len()];
        let spread = routing.groups.as_ref().map(|_| Spread::new(fabric, routing));
        let sweep = only_lane.map(|vl| Sweep::new(fabric, vl));
        let mut tally =
            Tally { trace, sweep, spread, routes, blockages: Default::default(), failed };
        for to in fabric.endpoints().filter(|to| is_in(share, to)) {
            proof.follow(to, &mut tally);
        }
        tally.sweep.inspect(|sweep| sweep.add_routes(&mut tally.routes));
        let top_vl = tally.spread.map_or(Vl(0), |spread| spread.top_vl).max(tally.trace.top_vl);
        (tally.routes, tally.blockages, top_vl)
    };
    let mut vls = only_lane.map_or(1, |vl| usize::from(vl.0) + 1);
    let mut routes = vec![0; inputs.len()];
    let mut blockages = <[Blockages; 2]>::default();
    for (part, found, top_vl) in (0..shares).into_par_iter().map(share).collect::<Vec<_>>() {
        vls = vls.max(usize::from(top_vl.0) + 1);
        for (sum, part) in routes.iter_mut().zip(part) {
            *sum += part;
        }
        for (all, found) in blockages.iter_mut().zip(found) {
            for blockage in found.into_values() {
                count(all, blockage);
            }
        }
    }

    let [mut hosts, mut management] = blockages.map(|blockages| {
        let mut blockages: Vec<_> = blockages.into_values().collect();
        blockages.sort_by_key(|blockage| std::cmp::Reverse(blockage.pairs));
        Faults { undelivered: blockages.iter().map(|b| b.pairs).sum(), blockages, cycle: None }
    });
    let [of_hosts, mut of_all] = proof.waits;
    hosts.cycle = of_hosts.cycle();
    if hosts.cycle.is_none() {
        of_all.merge(&of_hosts);
        management.cycle = of_all.cycle();
    }
    let count = fabric.hosts().len() as u64;
    let pairs = count * count.saturating_sub(1);
    (Verdict { pairs, hosts, management, multicast_cycle: None, routes, vls }, of_hosts)
}

impl Proof<'_> {
    fn follow(&self, owner: EndpointId, tally: &mut Tally) {
        let Self { fabric, routing, .. } = *self;
        let own_group = self.senders.group_of[owner.index()];
        let has_options = routing.adaptivity.is_some() && fabric.is_host(owner);
        let addresses =
            routing.lfts.addresses_of(owner).take(if has_options { 1 } else { usize::MAX });
        for to in addresses.filter(|to| !self.unknown.contains(to)) {
            let counts = to == owner.into() && fabric.is_host(owner);
            let column = routing.lfts.column(to);
            let must_spread = fabric.is_host(owner)
                && routing.groups.as_ref().is_some_and(|groups| groups.has(to))
                && self.is_spread.get(to.index()) != Some(&true);
            if let Some(sweep) = tally.sweep.as_mut().filter(|_| !must_spread)
                && sweep.follow(column, owner)
            {
                let hosts = fabric.is_host(owner).then_some(&self.hosts[..]);
                sweep.record(column, hosts, counts, &self.waits);
                continue;
            }
            tally.trace.follow(&routing.lfts, to, owner);
            if let Some(spread) = tally.spread.as_mut().filter(|_| must_spread) {
                let arriving = self.senders.groups.iter().enumerate().filter(|(_, group)| {
                    group.is_host && self.fault(&tally.trace, group, to, owner).is_none()
                });
                let groups =
                    arriving.map(|(index, group)| (self.sl(group.members[0], to), index, group));
                for (index, blockage) in
                    spread.follow((&tally.trace, to, owner), groups, &self.waits[0])
                {
                    if tally.failed[index].replace(owner) != Some(owner) {
                        count(&mut tally.blockages[0], blockage);
                    }
                }
            }
            for (index, group) in self.senders.groups.iter().enumerate() {
                let senders = group.members.len() - usize::from(index == own_group);
                let Some(&from) = group.members.iter().find(|&&member| member != owner) else {
                    continue;
                };
                let class = usize::from(!(group.is_host && fabric.is_host(owner)));
                if let Some(switch) = group.switch {
                    let sl = self.sl(from, to);
                    tally.trace.add_waits(routing, switch, group.input, sl, &self.waits[class]);
                    tally.trace.through[switch.index()] +=
                        if class == 0 { senders as u32 } else { 0 };
                }
                if let Some((switch, why)) = self.fault(&tally.trace, group, to, owner)
                    && tally.failed[index].replace(owner) != Some(owner)
                {
                    let blockage =
                        Blockage { switch, why, pairs: senders as u64, example: (to, from) };
                    count(&mut tally.blockages[class], blockage);
                }
            }
            if counts {
                tally.trace.add_loads(&mut tally.routes);
            }
        }
    }

    /// A path to an alias is taken to have the SL of the path to its port's base LID.
    #[inline]
    fn sl(&self, from: EndpointId, to: Address) -> Sl {
        let to = self.routing.lfts.alias(to).map_or(to, |alias| alias.owner.into());
        self.routing.sls.get(from, to)
    }

    #[inline]
    fn fault(
        &self,
        trace: &Trace,
        group: &Group,
        to: Address,
        owner: EndpointId,
    ) -> Option<(Option<SwitchId>, Stop)> {
        let from = group.members[0];
        match group.switch.map(|switch| trace.outcome(switch)) {
            Some(Ok(())) if self.drops => {
                let switch = trace.dropped(self.routing, group, to, self.sl(from, to));
                switch.map(|switch| (Some(switch), Stop::DroppedSl))
            }
            Some(Ok(())) => None,
            Some(Err((switch, why))) => Some((Some(switch), why)),
            None if self.fabric.far(self.fabric.endpoint(from).port) == Far::Endpoint(owner) => {
                None
            }
            None => Some((None, Stop::Detached)),
        }
    }
}
