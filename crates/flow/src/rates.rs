//! The rates of given flows and of random permutations.

use hopweave_model::{Fabric, Flow, Lfts, PortId, Random};
use hopweave_traffic::random_permutation;
use rayon::prelude::*;

use crate::Split;
use crate::fair::{Paths, max_min};

/// The most permutations that a mean is taken over.
const PERMUTATIONS: usize = 40;
/// Fewer are taken once they have this many flows, which puts the standard error near 0.002.
const FLOWS: usize = 26_000;
/// And fewer once their paths have this many hops.
const PERMUTATION_WORK: usize = 2_000_000;

/// How flows find their way.
#[derive(Clone, Copy)]
pub enum Forwarding<'a> {
    /// By tables, to base LIDs.
    Tables(&'a Lfts),
    /// By tables, with each flow split evenly over its receiver's LIDs.
    EveryLid(&'a Lfts),
    /// Evenly over the ports of each switch's group.
    Even(&'a Split<'a>),
}

impl Forwarding<'_> {
    fn paths(self, fabric: &Fabric, flows: &[Flow]) -> Option<Paths> {
        let (lfts, most) = match self {
            Self::Tables(lfts) => (lfts, 1),
            Self::EveryLid(lfts) => (lfts, usize::MAX),
            Self::Even(split) => return split.paths(flows),
        };
        let mut paths = Paths::new(flows.len());
        let mut path = Vec::new();
        for (index, flow) in flows.iter().enumerate() {
            path.clear();
            let mut lids = lfts.addresses().of(flow.destination).take(most);
            let count = lids.clone().count();
            if lids.all(|to| lfts.walk(fabric, flow.source, to, &mut path).is_ok()) {
                if count > 1 {
                    path.sort_unstable();
                }
                paths.set(
                    index,
                    path.chunk_by(|a, b| a == b)
                        .map(|same| (same[0], (same.len() as f64 / count as f64) as _)),
                );
            }
        }
        Some(paths)
    }
}

/// What each flow gets, in the order given. An undelivered flow gets nothing.
#[derive(Clone, Debug)]
pub struct Rates {
    /// In Gb/s.
    pub gbps: Vec<f64>,
    /// What it asks for, in Gb/s: its share of the slower of its two hosts' links.
    pub demands: Vec<f64>,
    /// The full link that holds it back, by the port that sends on it.
    pub bottlenecks: Vec<Option<PortId>>,
}

impl Rates {
    fn of(fabric: &Fabric, capacity: &[f64], paths: &Paths, flows: &[Flow]) -> Self {
        let demands = Flow::demands(fabric, flows);
        let (gbps, bottlenecks) = max_min(capacity, paths, &demands).into_iter().unzip();
        Self { gbps, demands, bottlenecks }
    }

    /// The part of all demand that is met.
    pub fn mean(&self) -> f64 {
        self.gbps.iter().sum::<f64>() / self.demands.iter().sum::<f64>().max(f64::MIN_POSITIVE)
    }

    /// The least part of its demand that any flow gets.
    pub fn slowest(&self) -> f64 {
        self.gbps.iter().zip(&self.demands).map(|(got, asked)| got / asked).fold(1.0, f64::min)
    }
}

/// By port, in Gb/s.
fn capacities(fabric: &Fabric) -> Vec<f64> {
    fabric.ports().map(|port| fabric.rate(port).gbps()).collect()
}

/// Max-min fair rates. Returns `None` only for an even split too large to hold.
pub fn rates(fabric: &Fabric, forwarding: Forwarding, flows: &[Flow]) -> Option<Rates> {
    Some(Rates::of(fabric, &capacities(fabric), &forwarding.paths(fabric, flows)?, flows))
}

/// In Gb/s: what the tables carry of flows that each ask for their weight in Gb/s. A flow's source
/// stands for all hosts of its switch, so its own link is no limit.
pub fn carried(fabric: &Fabric, lfts: &Lfts, flows: &[Flow]) -> f64 {
    let mut capacity = capacities(fabric);
    let paths = Forwarding::Tables(lfts).paths(fabric, flows);
    fabric.hosts().for_each(|host| capacity[fabric.endpoint(host).port.index()] = 1e12);
    let demands = Vec::from_iter(flows.iter().map(|flow| flow.weight));
    max_min(&capacity, &paths.unwrap_or_default(), &demands).iter().map(|rate| rate.0).sum()
}

/// The mean rate when every host sends to one other and receives from one, as a fraction of line
/// rate. One seed gives the same permutations under any forwarding.
pub fn permutation_rate(fabric: &Fabric, forwarding: Forwarding, seed: u64) -> Option<f64> {
    let capacity = capacities(fabric);
    let sample = |index| {
        let flows = random_permutation(fabric, &mut Random::new(seed, "permutations", index));
        let paths = forwarding.paths(fabric, &flows)?;
        Some((Rates::of(fabric, &capacity, &paths, &flows).mean(), paths.size()))
    };
    let Some((first, size)) = sample(0) else {
        let Forwarding::Even(split) = forwarding else { return None };
        let flows = random_permutation(fabric, &mut Random::new(seed, "permutations", 0));
        return Some(split.mean_held_rate(&flows));
    };
    let enough = FLOWS.div_ceil(fabric.hosts().len().max(1)).min(PERMUTATIONS);
    let count = (PERMUTATION_WORK / size.max(1)).clamp(1, enough);
    let rest: Vec<_> = (1..count).into_par_iter().map(sample).collect::<Option<_>>()?;
    Some((first + rest.iter().map(|(rate, _)| rate).sum::<f64>()) / count as f64)
}
