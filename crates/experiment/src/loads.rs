//! What traffic does to each port: by the packet engine, or by the flow model.

use hopweave_flow::{Forwarding, rates};
use hopweave_model::{Diagnostic, Fabric, Flow, Random};
use hopweave_traffic::{Job, Offer, Targets, Work};

use crate::{Network, SimReport};

/// The receivers that a sender draws in the flow model.
const DRAWS: usize = 32;

/// Uniform traffic among up to this many hosts has a flow for every pair.
const EXACT: usize = 700;

/// By port: the parts of the time in which it sends, and in which it waits.
pub type Loads = Vec<[f64; 2]>;

/// The loads that a packet run measured.
pub fn of_run(run: &SimReport, fabric: &Fabric) -> Loads {
    let load = |(port, counters): (_, &hopweave_sim::PortCounters)| {
        [32.0 * counters.xmit_data as f64 / fabric.rate(port).gbps(), counters.stalled.as_ns()]
            .map(|ns| (ns / run.duration_ns.max(1.0)).min(1.0))
    };
    fabric.ports().zip(&run.counters).map(load).collect()
}

/// Max-min rates. A flow that gets less than it offers makes each port before its bottleneck wait,
/// but holds no other flow up there.
pub fn by_flows(jobs: &[(String, Job)], network: &Network) -> Result<Loads, Diagnostic> {
    let fabric = &network.subnet.fabric;
    let lfts = &network.routing.lfts;
    let mut flows = Vec::new();
    let mut offers = Vec::new();
    for (_, job) in jobs {
        let Work::Offer(Offer { targets, load, .. }) = &job.work else {
            let message = "the flow model runs no application";
            return Err(Diagnostic::error("lab::model", message, "use --model packet"));
        };
        match targets {
            Targets::Flows(own) => flows.extend_from_slice(own),
            Targets::Drawn(lottery) if job.ranks.len() <= EXACT && lottery.is_even() => {
                let pairs = job.pairs().filter(|(from, to)| from != to);
                flows.extend(pairs.map(|(from, to)| Flow::new(from, to)));
            }
            Targets::Drawn(lottery) => {
                let mut random = Random::new(network.subnet.seed, "lab", flows.len());
                for (rank, &host) in job.ranks.iter().enumerate() {
                    let draw = |_| Flow::new(host, lottery.draw(rank, host, &mut random));
                    flows.extend((0..DRAWS).map(draw));
                }
            }
        }
        offers.resize(flows.len(), *load);
    }
    let rates = rates(fabric, Forwarding::Tables(lfts), &flows).expect("tables always give rates");
    let mut path = Vec::new();
    let mut busy = vec![0.0; fabric.ports().len()];
    let mut waits = vec![false; fabric.ports().len()];
    for (nth, flow) in flows.iter().enumerate() {
        path.clear();
        _ = lfts.walk(fabric, flow.source, flow.destination.into(), &mut path);
        let offered = offers[nth] * rates.demands[nth];
        for &port in &path {
            busy[port.index()] += rates.gbps[nth].min(offered) / fabric.rate(port).gbps();
        }
        if let Some(bottleneck) = rates.bottlenecks[nth]
            && rates.gbps[nth] < 0.99 * offered
        {
            for port in path.iter().take_while(|&&port| port != bottleneck) {
                waits[port.index()] = true;
            }
        }
    }
    Ok(busy
        .into_iter()
        .zip(waits)
        .map(|(busy, waits)| [busy.min(1.0), if waits { (1.0 - busy).max(0.0) } else { 0.0 }])
        .collect())
}
