//! Who sends to whom, from loads alone. One set of loads cannot tell, but each change of tables is
//! a new measurement of the same traffic.
//!
//! The unknowns are the shares of each host's incoming traffic that come from each switch. They are
//! fitted to the loads of all rounds together, by multiplicative updates.

use std::sync::Arc;

use hopweave_model::{EndpointId, Fabric, Lfts, PortId, SwitchId};

use crate::ACTIVE;

/// A pair that can have no more than this share is taken to have none.
const LEAST_SHARE: f32 = 0.05;
/// Passes over all rounds, unless they would visit more than this many terms.
const PASSES: usize = 120;
const WORK: usize = 1_500_000_000;
/// The passes after which pairs that have died away are dropped.
const PRUNE_EVERY: usize = 10;

/// The mean loads under one set of tables.
#[derive(Clone)]
pub(crate) struct Round {
    pub tables: Arc<Lfts>,
    /// By port, and NaN where unknown. Port 0 of a switch stands for all that its hosts send.
    pub gbps: Vec<f32>,
}

/// The port by which a host receives.
pub(crate) fn last_hop(fabric: &Fabric, host: EndpointId) -> Option<PortId> {
    fabric.port(fabric.endpoint(host).port).peer
}

fn all_hosts_of(fabric: &Fabric, switch: SwitchId) -> PortId {
    fabric.endpoint(fabric.endpoint_of(switch)).port
}

impl Round {
    /// `busy` is by port.
    pub fn new(
        fabric: &Fabric,
        tables: Arc<Lfts>,
        busy: impl Iterator<Item = Option<f32>>,
    ) -> Self {
        let gbps = |(port, busy): (PortId, Option<f32>)| {
            busy.unwrap_or(f32::NAN) * fabric.rate(port).gbps() as f32
        };
        let mut gbps = Vec::from_iter(fabric.ports().zip(busy).map(gbps));
        for (switch, hosts) in fabric.switches().zip(fabric.hosts_by_switch()) {
            gbps[all_hosts_of(fabric, switch).index()] =
                hosts.iter().map(|&host| gbps[fabric.endpoint(host).port.index()]).sum();
        }
        Self { tables, gbps }
    }

    /// In Gb/s. What is not known counts as nothing.
    pub fn received(&self, fabric: &Fabric, host: EndpointId) -> f32 {
        last_hop(fabric, host).map_or(0.0, |port| self.gbps[port.index()].max(0.0))
    }

    /// What all hosts receive.
    pub fn total(&self, fabric: &Fabric) -> f64 {
        fabric.hosts().map(|host| f64::from(self.received(fabric, host))).sum()
    }

    /// The part of a port's rate that it uses, or NaN.
    pub fn busy(&self, fabric: &Fabric, port: PortId) -> f32 {
        self.gbps[port.index()] / fabric.rate(port).gbps() as f32
    }

    /// From 0 to 1: the part of the traffic that lies on other links. A common factor does not
    /// count, since a late reading changes all rates alike.
    pub fn distance(&self, other: &Self) -> f32 {
        let both = || {
            let known = self.gbps.iter().zip(&other.gbps).filter(|(a, b)| !(*a + *b).is_nan());
            known.map(|(&a, &b)| (f64::from(a), f64::from(b)))
        };
        let (own, others) = both().fold((1e-9, 1e-9), |sums, (a, b)| (sums.0 + a, sums.1 + b));
        both().map(|(a, b)| (a / own - b / others).abs()).sum::<f64>() as f32 / 2.0
    }

    /// The ports that a pair loads, from the one that stands for its switch to the last hop.
    pub fn ports<'a>(
        &'a self,
        fabric: &'a Fabric,
        pair: &Pair,
    ) -> impl Iterator<Item = PortId> + 'a {
        let mut at = Some(pair.from);
        let to = pair.to;
        let hops = std::iter::from_fn(move || {
            let (port, next) = self.tables.step(fabric, at?, to.into(), to).ok()?;
            at = next;
            Some(port)
        });
        std::iter::once(all_hosts_of(fabric, pair.from)).chain(hops.take(fabric.switches().len()))
    }
}

/// The traffic from the hosts of one switch to one host.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pair {
    pub from: SwitchId,
    pub to: EndpointId,
    /// Of all that this host receives.
    pub share: f32,
}

/// The fitted traffic.
#[derive(Clone, Default)]
pub(crate) struct Estimate {
    /// By receiver.
    pub pairs: Vec<Pair>,
    /// The part of the load of the worst round that they do not explain.
    pub misfit: f32,
}

/// One round's terms: for each pair, its receiver's rate and the end of its ports in the list.
struct Equations {
    spans: Vec<(f32, u32)>,
    ports: Vec<u32>,
}

impl Equations {
    fn new(fabric: &Fabric, round: &Round, pairs: &[Pair]) -> Self {
        let mut spans = Vec::with_capacity(pairs.len());
        let mut ports = Vec::new();
        for pair in pairs {
            let known = round.ports(fabric, pair).filter(|port| !round.gbps[port.index()].is_nan());
            ports.extend(known.map(|port| port.index() as u32));
            spans.push((round.received(fabric, pair.to), ports.len() as u32));
        }
        Self { spans, ports }
    }

    fn terms(&self) -> impl Iterator<Item = (f32, &[u32])> {
        let mut start = 0;
        self.spans.iter().map(move |&(gbps, end)| {
            (gbps, &self.ports[std::mem::replace(&mut start, end as usize)..end as usize])
        })
    }

    fn loads(&self, pairs: &[Pair], loads: &mut [f32]) {
        loads.fill(0.0);
        for (pair, (gbps, ports)) in pairs.iter().zip(self.terms()) {
            for &port in ports {
                loads[port as usize] += pair.share * gbps;
            }
        }
    }
}

/// By host: the switches that may send to it. A host of a job hears from that job, and from hosts
/// of none.
fn sources(
    fabric: &Fabric,
    round: &Round,
    jobs: &[Vec<EndpointId>],
) -> impl Fn(EndpointId) -> Vec<SwitchId> + use<> {
    let switch = |host: EndpointId| {
        let busy = round.busy(fabric, fabric.endpoint(host).port);
        fabric.attachment(host).filter(|_| busy.is_nan() || busy > ACTIVE).map(|(switch, _)| switch)
    };
    let switches = |hosts: &mut dyn Iterator<Item = EndpointId>| {
        std::collections::BTreeSet::from_iter(hosts.filter_map(switch))
    };
    let mut jobs_of = vec![Vec::new(); fabric.hosts().len()];
    for (job, hosts) in jobs.iter().enumerate() {
        for host in hosts {
            jobs_of[host.index()].push(job);
        }
    }
    let of_job = Vec::from_iter(jobs.iter().map(|hosts| switches(&mut hosts.iter().copied())));
    let all = switches(&mut fabric.hosts());
    let free = switches(&mut fabric.hosts().filter(|host| jobs_of[host.index()].is_empty()));
    move |host| match &jobs_of[host.index()][..] {
        [] => Vec::from_iter(all.iter().copied()),
        own => {
            Vec::from_iter(own.iter().fold(free.clone(), |sources, &job| &sources | &of_job[job]))
        }
    }
}

impl Estimate {
    /// Fits the rounds, the latest last. An earlier estimate serves as a hint.
    pub fn new(fabric: &Fabric, rounds: &[Round], jobs: &[Vec<EndpointId>], hint: &Self) -> Self {
        let Some(latest) = rounds.last() else { return Self::default() };
        let sources = sources(fabric, latest, jobs);
        let mut pairs = Vec::new();
        let is_active = |port| latest.busy(fabric, port) > ACTIVE;
        for to in fabric.hosts().filter(|&host| last_hop(fabric, host).is_some_and(is_active)) {
            let first = pairs.len();
            let hinted = &hint.pairs[hint.pairs.partition_point(|pair| pair.to < to)..];
            let hinted = &hinted[..hinted.partition_point(|pair| pair.to == to)];
            for from in sources(to) {
                let pair = Pair { from, to, share: 0.0 };
                // No pair carries more than the least loaded link of its way.
                let most = rounds.iter().rev().try_fold(1.0_f32, |most, round| {
                    let loads = round.ports(fabric, &pair).map(|port| round.gbps[port.index()]);
                    let least = loads.fold(f32::MAX, f32::min);
                    Some(most.min(least / round.received(fabric, to)))
                        .filter(|&most| most > LEAST_SHARE)
                });
                let Some(most) = most else { continue };
                let at = hinted.binary_search_by_key(&from, |pair| pair.from);
                let earlier = at.map_or(0.0, |at| hinted[at].share);
                pairs.push(Pair { share: most.powi(3) * (0.05 + earlier), ..pair });
            }
            let sum: f32 = pairs[first..].iter().map(|pair| pair.share).sum();
            for pair in &mut pairs[first..] {
                pair.share /= sum;
            }
        }
        let equations_of = |pairs: &[Pair]| {
            Vec::from_iter(rounds.iter().map(|round| Equations::new(fabric, round, pairs)))
        };
        let mut equations = equations_of(&pairs);
        let mut ratios = vec![0.0; latest.gbps.len()];
        let mut work = 0;
        for pass in 1..=PASSES {
            for (round, equations) in rounds.iter().zip(&equations) {
                equations.loads(&pairs, &mut ratios);
                for (fitted, measured) in ratios.iter_mut().zip(&round.gbps) {
                    *fitted = (measured + 1e-3) / (*fitted + 1e-3);
                }
                let terms = pairs.iter_mut().zip(equations.terms());
                for (pair, (_, ports)) in
                    terms.filter(|(_, (gbps, on))| *gbps > 0.0 && !on.is_empty())
                {
                    let ratio = ports.iter().map(|&port| ratios[port as usize]).sum::<f32>()
                        / ports.len() as f32;
                    pair.share =
                        (pair.share * ratio * ratio.clamp(0.5, 2.0).sqrt()).clamp(1e-12, 2.0);
                }
                work += 2 * equations.ports.len();
            }
            let lives = |pair: &Pair| pair.share > 1e-4;
            if work > WORK {
                break;
            } else if pass % PRUNE_EVERY == 0
                && 4 * pairs.iter().filter(|pair| lives(pair)).count() < 3 * pairs.len()
            {
                pairs.retain(lives);
                equations.clear();
                equations = equations_of(&pairs);
            }
        }
        let misfit = |(round, equations): (&Round, &Equations)| {
            equations.loads(&pairs, &mut ratios);
            let links =
                fabric.trunks().map(|port| (ratios[port.index()], round.gbps[port.index()]));
            let links = links.filter(|(_, measured)| !measured.is_nan());
            let (error, sum) = links.fold((0.0, 1e-9), |(error, sum), (fitted, measured)| {
                (error + f64::from((fitted - measured).abs()), sum + f64::from(measured))
            });
            (error / sum) as f32
        };
        let misfit = rounds.iter().zip(&equations).map(misfit).fold(0.0, f32::max);
        Self { pairs, misfit }
    }
}
