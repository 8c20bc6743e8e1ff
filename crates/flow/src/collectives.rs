//! Collective operations. Each step ends when its slowest flow does.

use hopweave_model::{Collective, Fabric, Far, Flow, Lfts, Random, Ranking, SwitchId};
use rayon::prelude::*;

use crate::Forwarding;

/// Every step is scored up to this many hosts.
const ALL_STEPS: usize = 1024;
/// On larger fabrics, steps are sampled until they have this many flows.
const SAMPLED_FLOWS: usize = 200_000;

/// How fast one collective runs, as fractions of line rate.
#[derive(Clone, Debug, serde::Serialize)]
pub struct CollectiveRate {
    /// The algorithm.
    #[serde(rename = "name")]
    pub collective: Collective,
    /// The ranks.
    pub ranking: Ranking,
    /// Over all steps: the time on an idle fabric over the time taken.
    pub rate: f64,
    /// The slowest flow of any step.
    #[serde(rename = "slowest_rate")]
    pub slowest: f64,
    /// The steps that it has.
    pub steps: usize,
    /// The steps that were scored.
    pub steps_scored: usize,
}

/// The largest fraction of its line rate at which every one of these flows can run at once.
pub fn step_rate(fabric: &Fabric, lfts: &Lfts, flows: impl Iterator<Item = Flow>) -> f64 {
    Stepper::new(fabric, lfts).rate(flows)
}

/// In place of a switch or port: there is none.
const END: u32 = u32::MAX;

/// The cabling in a form that fits the cache, since a million flows are followed through it.
struct Stepper<'a> {
    fabric: &'a Fabric,
    lfts: &'a Lfts,
    /// By port: the switch that it leads to, or [`END`].
    next: Vec<u32>,
    /// By switch: its port 0, and its highest port number.
    ports: Vec<(u32, u8)>,
    /// By port, in Gb/s.
    capacity: Vec<f32>,
    /// By host: its own port, and the port that delivers to it.
    ends: Vec<[u32; 2]>,
}

impl<'a> Stepper<'a> {
    fn new(fabric: &'a Fabric, lfts: &'a Lfts) -> Self {
        let next =
            |port| if let Far::Switch(next) = fabric.far(port) { next.index() as u32 } else { END };
        let ports = |switch| {
            (
                fabric.endpoint(fabric.endpoint_of(switch)).port.index() as u32,
                fabric.node(switch).ports,
            )
        };
        let ends = |host| {
            let own = fabric.endpoint(host).port;
            [own.index() as u32, fabric.port(own).peer.map_or(END, |peer| peer.index() as u32)]
        };
        Self {
            fabric,
            lfts,
            next: fabric.ports().map(next).collect(),
            ports: fabric.switches().map(ports).collect(),
            capacity: fabric.ports().map(|port| fabric.rate(port).gbps() as f32).collect(),
            ends: fabric.hosts().map(ends).collect(),
        }
    }

    /// All flows take one hop at a time, so that their reads of the tables overlap.
    fn rate(&self, flows: impl Iterator<Item = Flow>) -> f64 {
        let start = |Flow { source, destination, .. }| {
            let own = self.ends[source.index()][0];
            let [far, last] = self.ends[destination.index()];
            (own, last, destination, self.capacity[own as usize].min(self.capacity[far as usize]))
        };
        let (mut moving, mut offered): (Vec<_>, _) =
            (flows.map(start).collect(), vec![0.0_f32; self.next.len()]);
        // A route with more hops than this is a forwarding loop.
        for _ in 0..=self.fabric.switches().len() {
            let mut kept = 0;
            for index in 0..moving.len() {
                let (port, last, to, gbps) = moving[index];
                offered[port as usize] += gbps;
                let next = self.next[port as usize];
                if next != END {
                    let number = self.lfts.get(SwitchId::new(next as usize), to.into());
                    let (zero, highest) = self.ports[next as usize];
                    if number > highest {
                        return 0.0;
                    }
                    moving[kept] = (zero + u32::from(number), last, to, gbps);
                    kept += 1;
                } else if port != last {
                    return 0.0;
                }
            }
            moving.truncate(kept);
            if kept == 0 {
                let full = offered
                    .iter()
                    .zip(&self.capacity)
                    .filter(|(offered, capacity)| offered > capacity);
                return full
                    .map(|(&offered, &capacity)| f64::from(capacity) / f64::from(offered))
                    .fold(1.0, f64::min);
            }
        }
        0.0
    }
}

/// Every collective in host order, and by rail where machines have several ports.
pub fn collective_rates(fabric: &Fabric, forwarding: Forwarding, seed: u64) -> Vec<CollectiveRate> {
    let rankings = Ranking::all(fabric);
    let mut series = Vec::new();
    for (ranking, groups) in &rankings {
        for collective in Collective::ALL {
            let steps = groups.iter().map(|ranks| collective.steps(ranks.len())).max().unwrap_or(0);
            let mut chosen: Vec<_> = (0..steps).collect();
            Random::new(seed, "collective steps", 0).shuffle(&mut chosen);
            if fabric.hosts().len() > ALL_STEPS {
                chosen.truncate((SAMPLED_FLOWS / fabric.hosts().len()).max(50));
            }
            series.push((collective, *ranking, groups, steps, chosen));
        }
    }
    let each_step = series.iter().flat_map(|&(collective, _, groups, _, ref chosen)| {
        chosen
            .iter()
            .map(move |&step| groups.iter().flat_map(move |ranks| collective.flows(ranks, step)))
    });
    let steps = Vec::from_iter(each_step);
    let rates = match forwarding {
        Forwarding::Tables(lfts) | Forwarding::EveryLid(lfts) => {
            let stepper = Stepper::new(fabric, lfts);
            steps.into_par_iter().map(|flows| stepper.rate(flows)).collect()
        }
        Forwarding::Even(split) => {
            split.step_rates(&Vec::from_iter(steps.into_iter().map(Vec::from_iter)))
        }
    };
    let mut rest = &rates[..];
    let score = |&(collective, ranking, _, steps, ref chosen): &(_, _, _, _, Vec<usize>)| {
        let rates = rest.split_off(..chosen.len())?;
        Some(CollectiveRate {
            collective,
            ranking,
            slowest: rates.iter().copied().reduce(f64::min)?,
            rate: rates.len() as f64 / rates.iter().map(|rate| 1.0 / rate).sum::<f64>(),
            steps,
            steps_scored: rates.len(),
        })
    };
    series.iter().filter_map(score).collect()
}
