//! Weighted max-min fair rates, by progressive filling.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hopweave_model::PortId;

/// The ports by which each flow leaves, and the part of the flow that takes each.
#[derive(Default)]
pub(crate) struct Paths {
    spans: Vec<(u32, u32)>,
    parts: Vec<(PortId, f32)>,
}

impl Paths {
    /// Empty paths for this many flows.
    pub fn new(flows: usize) -> Self {
        Self { spans: vec![(0, 0); flows], parts: Vec::new() }
    }

    pub fn set(&mut self, flow: usize, parts: impl IntoIterator<Item = (PortId, f32)>) {
        let start = self.parts.len() as u32;
        self.parts.extend(parts);
        self.spans[flow] = (start, self.parts.len() as u32);
    }

    pub fn of(&self, flow: usize) -> &[(PortId, f32)] {
        let (start, end) = self.spans[flow];
        &self.parts[start as usize..end as usize]
    }

    pub fn size(&self) -> usize {
        self.parts.len()
    }
}

/// Each flow's rate, and the port that holds it below its demand.
///
/// All flows grow in step with their demands until a link fills or they reach them. A flow with
/// an empty path gets nothing. Capacities are by port, in the unit of the demands.
pub(crate) fn max_min(
    capacity: &[f64],
    paths: &Paths,
    demands: &[f64],
) -> Vec<(f64, Option<PortId>)> {
    let mut spare = capacity.to_vec();
    let mut growing = vec![0.0; capacity.len()];
    let mut first = vec![0; capacity.len() + 1];
    for (flow, demand) in demands.iter().enumerate() {
        for &(port, part) in paths.of(flow) {
            growing[port.index()] += demand * f64::from(part);
            first[port.index()] += 1;
        }
    }
    (1..first.len()).for_each(|port| first[port] += first[port - 1]);
    let mut users = vec![0_u32; paths.size()];
    for flow in 0..demands.len() {
        for &(port, _) in paths.of(flow) {
            first[port.index()] -= 1;
            users[first[port.index()]] = flow as u32;
        }
    }

    // The fraction of their demands at which its flows fill a link only rises as others stop, so
    // a stale entry is found by a comparison. Positive floats order as their bits do.
    let fills_at = |spare: f64, growing: f64| {
        (growing > spare.max(0.0) * (1.0 + 1e-6) + 1e-9).then(|| (spare / growing).max(0.0))
    };
    let entry = |port, level: f64| Reverse((level.to_bits(), port));
    let full = (0..capacity.len()).filter_map(|p| Some(entry(p, fills_at(spare[p], growing[p])?)));
    let mut heap: BinaryHeap<_> = full.collect();
    let delivered = |flow| if paths.of(flow).is_empty() { 0.0 } else { demands[flow] };
    let mut rates: Vec<_> = (0..demands.len()).map(|flow| (delivered(flow), None)).collect();
    while let Some(Reverse((noted, port))) = heap.pop() {
        let Some(level) = fills_at(spare[port], growing[port]) else { continue };
        if level.to_bits() > noted {
            heap.push(entry(port, level));
            continue;
        }
        for &flow in &users[first[port]..first[port + 1]] {
            let demand = demands[flow as usize];
            let flow = flow as usize;
            if rates[flow].1.is_none() {
                rates[flow] = (level * demand, Some(PortId::new(port)));
                for &(crossed, part) in paths.of(flow) {
                    spare[crossed.index()] -= level * demand * f64::from(part);
                    growing[crossed.index()] -= demand * f64::from(part);
                }
            }
        }
    }
    rates
}

#[cfg(test)]
mod tests {
    use hopweave_model::Random;

    use super::*;

    /// Rates are max-min fair exactly when each flow has its demand, or crosses a full link on
    /// which no flow has more of its own.
    #[test]
    fn random_cases_carry_the_certificate_of_fairness() {
        for seed in 0..200 {
            let mut random = Random::new(seed, "test", 0);
            let capacity: Vec<_> = (0..8).map(|_| 0.5 + random.unit()).collect();
            let demands: Vec<_> = (0..12).map(|_| 0.1 + random.unit()).collect();
            let mut paths = Paths::new(demands.len());
            for flow in 0..demands.len() {
                let mut ports: Vec<_> = PortId::range(0..8).collect();
                random.shuffle(&mut ports);
                let part = [1.0, 0.5][random.below(2)];
                paths.set(flow, ports[..1 + random.below(3)].iter().map(|&port| (port, part)));
            }
            let rates = max_min(&capacity, &paths, &demands);
            let part = |flow, port| paths.of(flow).iter().find(|hop| hop.0 == port).map(|h| h.1);
            let load = |port| -> f64 {
                (0..12).map(|f| rates[f].0 * f64::from(part(f, port).unwrap_or(0.0))).sum()
            };
            assert!(PortId::range(0..8).all(|port| load(port) < capacity[port.index()] + 1e-5));
            for (flow, &(rate, bottleneck)) in rates.iter().enumerate() {
                let Some(port) = bottleneck else {
                    assert_eq!(rate, demands[flow]);
                    continue;
                };
                assert!(rate < demands[flow] && load(port) > capacity[port.index()] - 1e-6);
                for other in (0..12).filter(|&other| part(other, port).is_some()) {
                    assert!(rates[other].0 / demands[other] < rate / demands[flow] + 1e-6);
                }
            }
        }
    }
}
