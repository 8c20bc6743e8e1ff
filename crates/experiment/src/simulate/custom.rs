//! A simulation with parts from another crate.

use std::sync::Arc;

use hopweave_load::Loaded;
use hopweave_model::{Diagnostic, Flow, Routing};
use hopweave_route::{PacketRouter, SlPolicy};
use hopweave_sim::{Steering, Throttles};
use hopweave_traffic::{Targets, Work};

use super::lanes::LaneClasses;
use super::{Network, SimReport, simulate_with};
use crate::Experiment;
use crate::scenario::{KEYS, Section};

/// What stands in place of the built-in parts.
#[derive(Default)]
pub struct Custom {
    /// What made the tables.
    pub engine: String,
    /// Keys of a scenario, with their values.
    pub keys: Vec<(String, String)>,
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
    /// Runs it on these tables.
    pub fn simulate(self, subnet: &Loaded, mut routing: Routing) -> Result<SimReport, Diagnostic> {
        let fabric = &subnet.fabric;
        let mut experiment = Experiment::default();
        let refuse = |message: String, help| Diagnostic::error("scenario::value", message, help);
        let fixed = [("fabric", &*subnet.name), ("seed", &subnet.seed.to_string())];
        fixed
            .into_iter()
            .chain(self.throttles.is_some().then_some(("congestion-control", "on")))
            .for_each(|(key, value)| experiment.set(key, value));
        for (name, value) in &self.keys {
            let Some(key) = KEYS.iter().find(|key| key.name == name) else {
                let help = "give a flag of hopweave sim without its dashes, such as load";
                return Err(refuse(format!("there is no key {name}"), help));
            };
            if matches!(key.section, Section::Common | Section::Routing)
                && !["vls", "seed", "threads"].contains(&key.name)
            {
                let help = "the network and its routes are given; for an SL policy, call sl_policy";
                return Err(refuse(format!("{name} cannot be set here"), help));
            } else if self.flows.is_some() && ["traffic", "hosts"].contains(&key.name) {
                return Err(refuse(
                    format!("both the flows and {name} give the traffic"),
                    "keep one",
                ));
            }
            experiment.set(key.name, value);
        }
        let is_sound = |flow: &Flow| {
            fabric.is_host(flow.source)
                && fabric.is_host(flow.destination)
                && flow.source != flow.destination
                && flow.weight > 0.0
                && flow.weight.is_finite()
        };
        if !self.flows.iter().flatten().all(is_sound) {
            return Err(refuse(
                "a flow does not join two hosts of this fabric".into(),
                "give each two different hosts, and a weight above zero",
            ));
        } else if self
            .router
            .as_ref()
            .is_some_and(|router| !(1..=15).contains(&router.vls()) || self.policy.is_some())
        {
            return Err(refuse(
                "a router chooses each packet's VL, among 1 to 15".into(),
                "give it that many, and no SL policy",
            ));
        }
        let scenario = experiment.only()?;
        let vls = scenario.view().number("vls", 1..=15)?.map(|vls| vls as usize);
        let mut routed_by =
            self.router.as_ref().map_or(self.engine, |router| router.name().to_owned());
        routed_by.extend(self.policy.iter().map(|policy| format!(", with {}", policy.name())));
        let classes = self
            .policy
            .map(|policy| LaneClasses::new(policy, fabric, &mut routing, vls, false))
            .transpose()?;
        let network = Network {
            steering: self.router.map_or(Steering::Tables, Steering::Router),
            routed_by,
            ..Network::of(subnet.clone(), routing)
        };
        simulate_with(&scenario, &network, 1, &|_| {}, &|jobs, settings| {
            if let (Some(flows), Work::Offer(offer)) = (&self.flows, &mut jobs[0].work) {
                offer.targets = Targets::Flows(flows.clone());
            }
            if self.throttles.is_some() {
                (settings.own_throttles, settings.throttles) = (self.throttles.clone(), false);
            }
            classes.as_ref().map_or(Ok(()), |classes| classes.assign(jobs))
        })
    }
}
