//! Traffic that switches divide among several ports, as adaptive routing does.
//!
//! Their rule of choice is not public, so there are two ends to what it achieves. In the even
//! split, each switch gives all its ports the same. The other end is in `best`.

use hopweave_model::{
    Address, EndpointId, Fabric, Flow, Graph, LinkId, Pick, Routing, SwitchId, most_common,
};
use rayon::prelude::*;

use crate::fair::Paths;
use crate::fan::Fan;

/// The most hops that the paths of one set of flows may hold, at 12 bytes each.
const MAX_HOPS: usize = 1 << 23;
/// Bundles are summed in this many parts, whatever the threads, so that the sums repeat.
const PARTS: usize = 8;

/// Hosts on one switch whose traffic may take the same links.
pub(crate) struct Bundle {
    target: SwitchId,
    example: EndpointId,
    pub hosts: u32,
}

/// The ports among which each switch divides its traffic for each host.
pub struct Split<'a> {
    pub(crate) fabric: &'a Fabric,
    pub(crate) graph: &'a Graph,
    routing: Option<&'a Routing>,
    pub(crate) bundles: Vec<Bundle>,
    /// By host.
    bundle_of: Vec<Option<u32>>,
    /// By link: the usual host's rate over its own.
    pub(crate) scale: Vec<f64>,
}

impl<'a> Split<'a> {
    /// Over all ports that lead closer.
    pub fn minimal(fabric: &'a Fabric, graph: &'a Graph) -> Self {
        let by_switch = fabric.hosts_by_switch().into_iter();
        let bundles = by_switch.map(|hosts| hosts.into_iter().map(Address::from).collect());
        Self::new(fabric, graph, None, bundles.collect())
    }

    /// Over the groups that real switches hold. Returns `None` unless the routing's SL uses any.
    pub fn of(fabric: &'a Fabric, graph: &'a Graph, routing: &'a Routing) -> Option<Self> {
        let groups = routing.switch_groups()?;
        routing.sls.in_use().into_iter().find_map(|sl| groups.masks.pick(sl, Pick::Free))?;
        let bases = fabric.hosts().map(|host| (host.into(), fabric.attachment(host)));
        Some(Self::new(fabric, graph, Some(routing), groups.bundles(fabric, &routing.lfts, bases)))
    }

    fn new(
        fabric: &'a Fabric,
        graph: &'a Graph,
        routing: Option<&'a Routing>,
        of_bases: Vec<Vec<Address>>,
    ) -> Self {
        let mut bundles = Vec::new();
        let mut bundle_of = vec![None; fabric.hosts().len()];
        for members in of_bases.iter().filter(|members| !members.is_empty()) {
            let example = EndpointId::new(members[0].index());
            let Some((target, _)) = fabric.attachment(example) else { continue };
            members.iter().for_each(|to| bundle_of[to.index()] = Some(bundles.len() as u32));
            bundles.push(Bundle { target, example, hosts: members.len() as u32 });
        }
        let usual = most_common(fabric.hosts().map(|host| fabric.line_rate(host, host)));
        let scale = |link| {
            usual.map_or(1.0, |rate| rate.gbps() / fabric.rate(graph.link(link).port).gbps())
        };
        let scale = graph.links().map(scale).collect();
        Self { fabric, graph, routing, bundles, bundle_of, scale }
    }

    pub(crate) fn fill(&self, bundle: &Bundle, fan: &mut Fan) {
        let graph = self.graph;
        let Some(routing) = self.routing else {
            let (hops, _) = graph.search([bundle.target]);
            return fan.fill(graph, bundle.target, |switch, ports| {
                let links = graph.out(switch).map(|link| graph.link(link));
                let closer = links.filter(|link| hops[link.to.index()] < hops[switch.index()]);
                ports.extend(closer.map(|link| link.number));
                true
            });
        };
        let to = bundle.example.into();
        let sl = routing.sls.get(bundle.example, to);
        fan.fill(graph, bundle.target, |switch, ports| {
            let fixed = [routing.lfts.get(switch, to)];
            let (offered, pick) = routing.choice(switch, to, sl).unwrap_or((&fixed, Pick::Hashed));
            ports.extend(offered);
            pick == Pick::Free
        });
    }

    /// Has `add(fan, bundle, sums)` add each bundle's part to this many sums.
    pub(crate) fn sum(
        &self,
        count: usize,
        add: impl Fn(&Fan, usize, &mut [f64]) + Sync,
    ) -> Vec<f64> {
        let size = self.bundles.len().div_ceil(PARTS).max(1);
        let of_part = |(part, bundles): (usize, &[Bundle])| {
            let mut sums = vec![0.0; count];
            let mut fan = Fan::default();
            for (bundle, index) in bundles.iter().zip(part * size..) {
                self.fill(bundle, &mut fan);
                add(&fan, index, &mut sums);
            }
            sums
        };
        let mut sums = vec![0.0; count];
        for part in self.bundles.par_chunks(size).enumerate().map(of_part).collect::<Vec<_>>() {
            sums.iter_mut().zip(part).for_each(|(sum, part)| *sum += part);
        }
        sums
    }

    /// By switch: the routes from its hosts to those of a bundle.
    pub(crate) fn pairs(&self, bundle: usize) -> Vec<f64> {
        let to = f64::from(self.bundles[bundle].hosts);
        self.graph.switches().map(|switch| f64::from(self.graph.hosts(switch)) * to).collect()
    }

    /// By link: its host-pair routes under the even split.
    pub fn even_routes(&self) -> Vec<f64> {
        self.sum(self.scale.len(), |fan, bundle, routes| {
            fan.spread(&mut self.pairs(bundle), |link, part| routes[link.index()] += part);
        })
    }

    /// By link: how many times over all-to-all at line rate fills it, with these routes.
    pub fn overloads(&self, routes: &[f64]) -> Vec<f64> {
        let others = self.fabric.hosts().len().saturating_sub(1).max(1) as f64;
        routes.iter().zip(&self.scale).map(|(routes, scale)| routes * scale / others).collect()
    }

    /// The mean rate of a pair in all-to-all, where each is held back by its worst link.
    pub fn mean_pair_rate(&self, overloads: &[f64]) -> f64 {
        let sum = self.sum(1, |fan, bundle, sum| {
            let mut worst = vec![0.0; fan.place.len()];
            fan.find_worst(overloads, &mut worst);
            let each = self.pairs(bundle).into_iter().zip(worst);
            sum[0] += each.map(|(pairs, worst)| pairs / worst.max(1.0)).sum::<f64>();
        });
        sum[0] / (self.fabric.hosts().len().max(1) as f64).powi(2)
    }

    /// By bundle: the places of the flows to it, each with its first switch.
    fn sorted(&self, flows: &[Flow]) -> Vec<Vec<(usize, SwitchId)>> {
        let mut by_bundle = vec![Vec::new(); self.bundles.len()];
        for (index, flow) in flows.iter().enumerate() {
            if let Some(bundle) = self.bundle_of[flow.destination.index()]
                && let Some((source, _)) = self.fabric.attachment(flow.source)
            {
                by_bundle[bundle as usize].push((index, source));
            }
        }
        by_bundle
    }

    /// For each set of flows: the largest fraction of line rate at which all can run at once.
    pub(crate) fn step_rates(&self, steps: &[Vec<Flow>]) -> Vec<f64> {
        let Self { fabric, graph, .. } = *self;
        let of_some = |steps: &[Vec<Flow>]| {
            let sorted = Vec::from_iter(steps.iter().map(|flows| self.sorted(flows)));
            let mut gbps = vec![vec![0.0_f32; self.scale.len()]; steps.len()];
            let mut arrives = vec![true; steps.len()];
            let mut through = vec![0.0; graph.switches().len()];
            let mut fan = Fan::default();
            for (index, bundle) in self.bundles.iter().enumerate() {
                self.fill(bundle, &mut fan);
                for (step, flows) in steps.iter().enumerate() {
                    for &(flow, source) in &sorted[step][index] {
                        let Flow { source: from, destination, .. } = flows[flow];
                        through[source.index()] += fabric.line_rate(from, destination).gbps();
                        arrives[step] &= fan.place[source.index()].is_some();
                    }
                    fan.spread(&mut through, |link, part| gbps[step][link.index()] += part as f32);
                }
            }
            let rate = |(gbps, arrives): (Vec<f32>, bool)| {
                let room =
                    |(link, gbps)| fabric.rate(graph.link(link).port).gbps() / f64::from(gbps);
                // A sum of many parts may pass a link's rate by rounding.
                let least = graph.links().zip(gbps).map(room).filter(|&room| room < 0.9999);
                if arrives { least.fold(1.0, f64::min) } else { 0.0 }
            };
            Vec::from_iter(gbps.into_iter().zip(arrives).map(rate))
        };
        let size = steps.len().div_ceil(rayon::current_num_threads()).max(1);
        steps.par_chunks(size).flat_map_iter(of_some).collect()
    }

    /// The mean rate of flows where each is held back by its worst link. It needs no paths, and is
    /// a little under the fair rates, since what one flow cannot use goes to no other.
    pub(crate) fn mean_held_rate(&self, flows: &[Flow]) -> f64 {
        let sorted = self.sorted(flows);
        let switches = self.graph.switches().len();
        let overloads = self.sum(self.scale.len(), |fan, bundle, sums| {
            let mut through = vec![0.0; switches];
            sorted[bundle].iter().for_each(|(_, source)| through[source.index()] += 1.0);
            fan.spread(&mut through, |link, part| {
                sums[link.index()] += part * self.scale[link.index()]
            });
        });
        let sum = self.sum(1, |fan, bundle, sum| {
            let mut worst = vec![0.0; switches];
            fan.find_worst(&overloads, &mut worst);
            let rate = |(_, source): &(usize, SwitchId)| 1.0 / worst[source.index()].max(1.0);
            sum[0] += sorted[bundle].iter().map(rate).sum::<f64>();
        });
        sum[0] / flows.len().max(1) as f64
    }

    /// The links that one flow may take, each with its part under the even split, the first first.
    pub fn ways(&self, flow: Flow) -> Vec<(LinkId, f64)> {
        let mut ways = Vec::new();
        self.each_flow(&[flow], |_, parts| {
            ways = parts.to_vec();
            true
        });
        ways
    }

    /// Shows `take(index, parts)` each flow that arrives, until it returns `false`.
    fn each_flow(
        &self,
        flows: &[Flow],
        mut take: impl FnMut(usize, &[(LinkId, f64)]) -> bool,
    ) -> bool {
        let mut through = vec![0.0; self.graph.switches().len()];
        let mut fan = Fan::default();
        let mut parts = Vec::new();
        for (bundle, members) in self.bundles.iter().zip(self.sorted(flows)) {
            if !members.is_empty() {
                self.fill(bundle, &mut fan);
            }
            for (index, source) in members.into_iter().filter(|m| fan.place[m.1.index()].is_some())
            {
                parts.clear();
                through[source.index()] = 1.0;
                fan.spread(&mut through, |link, part| parts.push((link, part)));
                if !take(index, &parts) {
                    return false;
                }
            }
        }
        true
    }

    /// Returns `None` if they are too many to hold.
    pub(crate) fn paths(&self, flows: &[Flow]) -> Option<Paths> {
        let Self { fabric, graph, .. } = *self;
        let mut paths = Paths::new(flows.len());
        let fits = self.each_flow(flows, |index, parts| {
            let [own, far] = [flows[index].source, flows[index].destination]
                .map(|host| fabric.endpoint(host).port);
            let ends = [Some(own), fabric.port(far).peer].into_iter().flatten();
            let between = parts.iter().map(|&(link, part)| (graph.link(link).port, part as f32));
            paths.set(index, ends.map(|port| (port, 1.0)).chain(between));
            paths.size() <= MAX_HOPS
        });
        fits.then_some(paths)
    }
}
