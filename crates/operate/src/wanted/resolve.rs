//! From what is wanted and the cabling as it is, to proved tables.
//!
//! Tables that were made for this very cabling come back as they were. After a loss, the last ones
//! are repaired, so that few entries change. Once anything returns, the repair starts from the plan
//! again, so that nothing of an earlier loss remains.

use hopweave_model::{Diagnostic, Lfts, Lids, Part, PortId, Routing, Subnet};
use hopweave_route::{QuickWeave, Request, RoutingEngine, UpDn, patch, route_around};
use hopweave_verify::{SpanningTree, check_and_span};

use super::absent::with_absent_hosts;
use super::portable::Backbone;
use super::{Lanes, Portable, Wanted, end_of, switch_with};

/// A routing that delivers every pair without a credit loop.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub routing: Routing,
    /// A tree on which any multicast group is safe with it, if one was found.
    pub tree: Option<SpanningTree>,
    /// Whether no route between hosts crosses a drained cable.
    pub keeps_drains: bool,
    /// The same tables with routes to hosts that are down, if those were made too.
    pub with_absent: Option<Portable>,
}

/// All that bears on the tables of one moment.
pub(crate) struct Resolver<'a> {
    subnet: &'a Subnet,
    request: Request<'a>,
    step: Option<&'a Portable>,
    lanes: Option<&'a Lanes>,
    /// The plan's tables, or those that weave chose for itself.
    pub plan: Option<&'a Portable>,
    /// The tables that were installed last.
    pub last: Option<&'a Portable>,
    /// The multicast tree to keep, if it will do.
    pub tree: Option<SpanningTree>,
    /// Whether multicast will follow a tree of ours, so that tables must leave room for one.
    pub needs_tree: bool,
    /// The drained ports. There are none if some host has no other way.
    pub avoid: Vec<PortId>,
}

impl<'a> Resolver<'a> {
    pub fn new(subnet: &'a Subnet, wanted: &'a Wanted, seed: u64) -> Result<Self, Diagnostic> {
        let fabric = &subnet.fabric;
        let mut avoid = wanted.avoided(fabric);
        if !avoid.is_empty() && !Part::new(fabric, &subnet.lids, &avoid).cut_off(fabric).is_empty()
        {
            avoid.clear();
        }
        Ok(Self {
            subnet,
            request: Request::for_subnet(subnet, seed)?,
            step: wanted.step.as_ref(),
            lanes: wanted.plan.as_ref().and_then(|plan| plan.lanes.as_ref()),
            plan: wanted.plan.as_ref().map(|plan| &plan.tables),
            last: wanted.step.as_ref(),
            tree: None,
            needs_tree: true,
            avoid,
        })
    }

    /// Proves tables. They keep the plan's lanes if they can, since open connections keep its SLs.
    pub fn prove(&self, lfts: Lfts) -> Option<Target> {
        let fabric = &self.subnet.fabric;
        let with_lanes = self.lanes.map(|lanes| lanes.on(fabric, lfts.clone()));
        for routing in with_lanes.into_iter().chain([lfts.into()]) {
            let (verdict, tree) = check_and_span(fabric, &routing, &self.avoid, self.tree.as_ref());
            if verdict.hosts.is_empty() {
                let ends = self.avoid.iter().flat_map(|&port| [Some(port), fabric.port(port).peer]);
                let keeps_drains = ends.flatten().all(|port| verdict.routes[port.index()] == 0);
                return Some(Target { routing, tree, keeps_drains, with_absent: None });
            }
        }
        None
    }

    fn route(&self, engine: &dyn RoutingEngine, from: Option<&Lfts>) -> Result<Lfts, Diagnostic> {
        let mut request = self.request.clone();
        request.previous = from;
        self.route_on_lanes(engine, request, &self.subnet.lids, &self.avoid)
    }

    /// Uses the plan's lanes, if they go by the turn taken. They hold for any cabling.
    fn route_on_lanes(
        &self,
        engine: &dyn RoutingEngine,
        request: Request,
        lids: &Lids,
        avoid: &[PortId],
    ) -> Result<Lfts, Diagnostic> {
        let by_turn = self.lanes.and_then(Lanes::by_turn);
        let mut request = request;
        if let Some((vls, lanes)) = &by_turn {
            request.vls = Some(*vls);
            request.one_sl = true;
            request.kept_lanes = Some(lanes);
        }
        Ok(route_around(engine, &request, lids, avoid)?.lfts)
    }

    /// Balanced tables that are close to these, or fresh ones.
    pub fn repaired(&self, from: Option<&Portable>) -> Result<Target, Diagnostic> {
        if let Some(target) = from.and_then(|from| self.repaired_with_absent(from)) {
            return Ok(target);
        }
        let fabric = &self.subnet.fabric;
        let mut lfts = Lfts::within_limit(fabric, self.subnet.lids.addresses())?;
        if let Some(from) = from {
            from.fill(fabric, &mut lfts);
        }
        self.with_tree(self.route(&QuickWeave, from.map(|_| &lfts))?)
    }

    /// Returns `None` if no host of the plan is down, or if they cannot all be routed.
    fn repaired_with_absent(&self, from: &Portable) -> Option<Target> {
        let fabric = &self.subnet.fabric;
        let plan = self.plan?;
        let whole = with_absent_hosts(self.subnet, plan)?;
        let same_port = |&port: &PortId| {
            let (guid, number) = end_of(fabric, port);
            whole.fabric.port_at(switch_with(&whole.fabric, guid)?, number)
        };
        let avoid: Vec<_> = self.avoid.iter().filter_map(same_port).collect();
        let mut start = Lfts::within_limit(&whole.fabric, whole.lids.addresses()).ok()?;
        from.fill(&whole.fabric, &mut start);
        plan.fill(&whole.fabric, &mut start);
        let mut request = Request::for_subnet(&whole, self.request.seed).ok()?;
        request.previous = Some(&start);
        let routed = self.route_on_lanes(&QuickWeave, request, &whole.lids, &avoid).ok()?;
        let with_absent = Portable::new(&whole.fabric, &routed, &avoid);
        let mut lfts = Lfts::new(fabric, self.subnet.lids.addresses());
        with_absent.fill(fabric, &mut lfts);
        let target = self.prove(lfts).filter(|target| target.tree.is_some() || !self.needs_tree)?;
        Some(Target { with_absent: Some(with_absent), ..target })
    }

    /// Tables to keep, with all that is known of routes to hosts that are down.
    pub fn portable(&self, lfts: &Lfts, target: &Target) -> Portable {
        let mut portable = Portable::new(&self.subnet.fabric, lfts, &self.avoid);
        for tables in
            [target.with_absent.as_ref(), self.step, self.plan, self.last].into_iter().flatten()
        {
            portable.remember(tables);
        }
        portable
    }

    /// These tables, unless they leave multicast no safe tree. Up and then down always does.
    fn with_tree(&self, lfts: Lfts) -> Result<Target, Diagnostic> {
        let has_tree = |target: &Target| target.tree.is_some() || !self.needs_tree;
        let proved = self.prove(lfts);
        if let Some(target) = proved.clone().filter(has_tree) {
            return Ok(target);
        }
        let up_down = self.route(&UpDn, None).ok().and_then(|lfts| self.prove(lfts));
        up_down.filter(has_tree).or(proved).ok_or_else(|| {
            Diagnostic::error(
                "weave::unproved",
                "weave's tables failed their proof",
                "this is a fault in hopweave: report it with the output of hopweave export live",
            )
        })
    }

    /// The tables to install.
    pub fn target(&self) -> Result<Target, Diagnostic> {
        let fabric = &self.subnet.fabric;
        let backbone = Backbone::of(fabric, &self.avoid);
        let mut lfts = Lfts::within_limit(fabric, self.subnet.lids.addresses())?;
        let mut alike: Vec<_> = [self.step, self.plan, self.last].into_iter().flatten().collect();
        alike.retain(|tables| tables.backbone.is_like(&backbone));
        let Some(&first) = alike.first() else {
            let after_loss = self.last.filter(|last| backbone.is_within(&last.backbone));
            return self.repaired(after_loss.or(self.plan).or(self.last));
        };

        // The same cables carry traffic, so no route between hosts that are still there may change.
        let mut is_known = vec![false; fabric.endpoints().len()];
        for tables in &alike {
            for endpoint in tables.fill(fabric, &mut lfts) {
                is_known[endpoint.index()] = true;
            }
            if !is_known.contains(&false) {
                break;
            }
        }
        // A command's stage may cross a drain on its way.
        let is_step = self.step.is_some_and(|step| std::ptr::eq(step, first));
        let is_fit = |target: &Target| is_step || target.keeps_drains;
        if first.backbone == backbone
            && !is_known.contains(&false)
            && let Some(target) = self.prove(lfts.clone()).filter(is_fit)
        {
            return Ok(target);
        }
        let repaired = self.route(&QuickWeave, Some(&lfts))?;
        let patched = self.prove(patch(&self.request, &lfts, &repaired)).filter(is_fit);
        if let Some(target) = patched.clone().filter(|target| target.tree.is_some()) {
            return Ok(target);
        }
        self.follow_neighbours(&is_known, &repaired, &mut lfts);
        match self.prove(patch(&self.request, &lfts, &repaired)).filter(is_fit).or(patched) {
            Some(target) => Ok(target),
            None => self.with_tree(repaired),
        }
    }

    /// Routes each new host as a known one on its switch, which takes no turn that is not taken.
    fn follow_neighbours(&self, is_known: &[bool], last_hops: &Lfts, lfts: &mut Lfts) {
        let fabric = &self.subnet.fabric;
        let addresses = lfts.addresses().clone();
        for (switch, hosts) in fabric.switches().zip(fabric.hosts_by_switch()) {
            let (known, new): (Vec<_>, Vec<_>) = hosts.iter().partition(|h| is_known[h.index()]);
            let Some(&model) = known.first() else { continue };
            for (to, like) in
                new.into_iter().flat_map(|&h| addresses.of(h).zip(addresses.of(*model)))
            {
                let column = lfts.column(like).to_vec();
                lfts.column_mut(to).copy_from_slice(&column);
                lfts.set(switch, to, last_hops.get(switch, to));
            }
        }
    }
}
