//! A simulation with parts from another crate.

use std::sync::Arc;

use hopweave_load::Loaded;
use hopweave_model::{Diagnostic, Flow, Routing};
use hopweave_route::{PacketRouter, SlPolicy};
use hopweave_sim::{Steering, Throttles};
use hopweave_traffic::{Targets, Work};

use super::lanes::LaneClasses;
use super::{Network, SimReport, simulate_with};
use crate::Scenario;

/// What stands in place of the built-in parts.
#[derive(Default)]
pub struct Custom {
    /// What made the tables.
    pub engine: String,
    /// The traffic.
    pub flows: Option<Vec<Flow>>,
    /// Chooses for each packet.
    pub router: Option<Box<dyn PacketRouter>>,
    /// Gives flows their SLs.
    pub policy: Option<Arc<dyn SlPolicy>>,
    /// How senders answer marks.
    pub throttles: Option<Throttles>,
}

impl Custom {
    /// Runs a scenario on these tables, whose switches adapt if the routing says so.
    pub fn simulate(
        self,
        scenario: &Scenario,
        subnet: &Loaded,
        mut routing: Routing,
    ) -> Result<SimReport, Diagnostic> {
        let fabric = &subnet.fabric;
        let refuse = |message, help| Diagnostic::error("scenario::value", message, help);
        let is_sound = |flow: &Flow| {
            fabric.is_host(flow.source)
                && fabric.is_host(flow.destination)
                && flow.source != flow.destination
                && flow.weight > 0.0
                && flow.weight.is_finite()
        };
        let is_unfit = |vls| !(1..=15).contains(&vls) || self.policy.is_some();
        if !self.flows.iter().flatten().all(is_sound) {
            let help = "give each two different hosts, and a weight above zero";
            return Err(refuse("a flow does not join two hosts of this fabric", help));
        } else if self.router.as_ref().is_some_and(|router| is_unfit(router.vls())) {
            let help = "give it that many, and no SL policy";
            return Err(refuse("a router chooses each packet's VL, among 1 to 15", help));
        }
        let classes = self
            .policy
            .map(|policy| LaneClasses::new(policy, fabric, &mut routing, scenario.vls, false))
            .transpose()?;
        let mut network =
            Network { routed_by: self.engine, ..Network::of(subnet.clone(), routing) };
        match self.router {
            Some(router) => {
                network.routed_by = router.name().to_owned();
                network.steering = Steering::Router(router);
            }
            None => network.steer(scenario)?,
        }
        if let Some(classes) = &classes {
            network.routed_by += &format!(", with {}", classes.policy.name());
        }
        simulate_with(scenario, &network, 1, &|_| {}, &|jobs, settings| {
            if let (Some(flows), Work::Offer(offer)) = (&self.flows, &mut jobs[0].work) {
                offer.targets = Targets::Flows(flows.clone());
            }
            if self.throttles.is_some() {
                settings.own_throttles = self.throttles.clone();
                settings.throttles = false;
            }
            classes.as_ref().map_or(Ok(()), |classes| classes.assign(jobs))
        })
    }
}
