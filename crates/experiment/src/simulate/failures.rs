//! Cables that fail in mid-run, and the tables that follow.

use std::collections::BTreeMap;

use hopweave_load::RouteOptions;
use hopweave_model::{Diagnostic, PortId, Time, cables_named};
use hopweave_route::Weave;
use hopweave_sim::{Change, Steering};

use super::Network;
use crate::Scenario;

/// From a failure to new tables in every switch, unless the scenario says.
pub(super) const USUAL_REROUTE_DELAY: Time = Time::ns(100_000);

/// The changes of a scenario, in the order of time.
pub(super) fn changes(
    scenario: &Scenario,
    network: &Network,
) -> Result<Vec<(Time, Change)>, Diagnostic> {
    let Some(failures) = &scenario.fail else { return Ok(Vec::new()) };
    let fabric = &network.subnet.fabric;
    let placed = |error| scenario.place(&["fail"], error);
    if !matches!(network.steering, Steering::Tables) {
        return Err(scenario.refuse("fail", "cables fail only under tables that do not adapt"));
    }
    let (names, times): (Vec<_>, Vec<_>) = failures.iter().cloned().unzip();
    let mut by_time = BTreeMap::<Time, Vec<PortId>>::new();
    for (ports, time) in cables_named(fabric, &names).map_err(placed)?.into_iter().zip(times) {
        if !ports.iter().all(|&port| fabric.is_trunk(port)) {
            let help = "no route leads round a host's cable: name cables between switches";
            return Err(scenario.refuse("fail", help));
        }
        let ends = ports.iter().flat_map(|&port| [Some(port), fabric.port(port).peer]);
        by_time.entry(time).or_default().extend(ends.flatten());
    }
    let delay = scenario.reroute_delay.unwrap_or(USUAL_REROUTE_DELAY);
    let mut changes = Vec::new();
    let mut failed = Vec::new();
    let mut routing = network.routing.clone();
    for (time, ports) in by_time {
        failed.extend(&ports);
        changes.push((time, Change::Fail(ports)));
        // Routes that have no credit loop on one VL have none on the lanes that are there.
        let options = RouteOptions {
            vls: Some(1),
            previous: Some(&routing.lfts),
            avoid: &failed,
            ..RouteOptions::default()
        };
        routing.lfts = network.subnet.route(&Weave, options).map_err(placed)?.lfts;
        changes.push((time + delay, Change::Reroute(routing.clone().into())));
    }
    changes.sort_by_key(|change| change.0);
    Ok(changes)
}
