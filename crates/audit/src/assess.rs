//! The verdict and the flow model's figures for one routing, under the names that reports use.

use std::cmp::Reverse;
use std::fmt;

use hopweave_flow::{
    Bound, CollectiveRate, Forwarding, Split, collective_rates, lower_bound, permutation_rate,
    rates,
};
use hopweave_load::{Installed, Loaded, Workload, private_tables_unknown, top_lid_unknown};
use hopweave_model::{
    Adaptivity, Classes, Diagnostic, Fabric, Graph, GroupSource, Guid, Lid, PathSls, Ranking,
    Routing, Sl, Stop, counted,
};
use hopweave_report::{Figure, FigureKind, LinkReport, SimulatedTraffic};
use hopweave_verify::{Channel, Faults, Verdict as Proof, check, check_with};
use serde::Serialize;

use crate::GroupsReport;

/// What the proof came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// Every pair was followed on the routing that really runs, and nothing is wrong.
    Safe,
    /// Nothing was found wrong, but the input cannot settle it.
    Unknown,
    /// A pair is not delivered, or the routes can deadlock.
    Unsafe,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Safe => "safe",
            Self::Unknown => "unknown",
            Self::Unsafe => "NOT SAFE",
        })
    }
}

/// Pairs that stop at one switch for one reason.
#[derive(Clone, Debug, Serialize)]
pub struct StopReport {
    /// The switch's description, or nothing for a sender that is on no switch.
    pub switch: Option<String>,
    /// The switch's GUID.
    pub guid: Option<Guid>,
    /// The reason for the stop.
    pub reason: Stop,
    /// The number of pairs.
    pub pairs: u64,
    /// The sender of one such pair.
    pub source: String,
    /// The receiver of that pair.
    pub destination: String,
    /// The receiver's LID, counted from its base LID.
    pub lid_offset: usize,
    /// The LID, where it is that of a virtual port on the receiver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub virtual_lid: Option<Lid>,
}

impl fmt::Display for StopReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reason, source, destination, lid_offset, .. } = self;
        let at = self.switch.as_deref().unwrap_or("the sender");
        let pairs = counted(self.pairs, "pair");
        write!(f, "{pairs} at {at} ({reason}), such as {source} to {destination}")?;
        match self.virtual_lid {
            Some(lid) => write!(f, " on LID {lid}"),
            None if *lid_offset > 0 => write!(f, " on base LID + {lid_offset}"),
            None => Ok(()),
        }
    }
}

/// What is wrong with one class of paths.
#[derive(Clone, Debug, Serialize)]
pub struct FaultReport {
    /// Ordered pairs of which at least one LID is not reached.
    pub undelivered: u64,
    /// Whether the routes can deadlock.
    pub credit_loop: bool,
    /// Where pairs stop, the largest group first.
    pub stops: Vec<StopReport>,
    /// The links of one credit loop. Each waits for the next, and the last for the first.
    pub cycle: Vec<LinkReport>,
}

fn named_cycle(fabric: &Fabric, cycle: Option<&[Channel]>) -> Vec<LinkReport> {
    let link = |c: &Channel| LinkReport { vl: Some(c.vl.0), ..LinkReport::new(fabric, c.port) };
    cycle.into_iter().flatten().map(link).collect()
}

/// The proof of multicast together with unicast.
#[derive(Clone, Debug, Serialize)]
pub struct MulticastReport {
    /// Whether the proof was made: tables were given, and unicast alone has no loop.
    pub checked: bool,
    /// The groups in those tables.
    pub groups: usize,
    /// Whether the two together can deadlock.
    pub credit_loop: bool,
    /// The links of one such loop.
    pub cycle: Vec<LinkReport>,
}

impl FaultReport {
    fn new(fabric: &Fabric, routing: &Routing, faults: &Faults) -> Self {
        let stops = faults.blockages.iter().map(|blockage| {
            let (to, _) = blockage.example;
            let alias = routing.lfts.alias(to);
            let (destination, lid_offset) =
                alias.map_or_else(|| routing.lfts.addresses().owner(to), |alias| (alias.owner, 0));
            StopReport {
                switch: blockage.switch.map(|switch| fabric.node(switch).name.clone()),
                guid: blockage.switch.map(|switch| fabric.node(switch).guid),
                reason: blockage.why,
                pairs: blockage.pairs,
                source: fabric.endpoint_name(blockage.example.1),
                destination: fabric.endpoint_name(destination),
                lid_offset,
                virtual_lid: alias.map(|alias| alias.lid),
            }
        });
        let cycle = named_cycle(fabric, faults.cycle.as_deref());
        let undelivered = faults.undelivered;
        let credit_loop = faults.cycle.is_some();
        Self { undelivered, credit_loop, stops: stops.collect(), cycle }
    }

    /// Whether every pair is delivered and nothing can deadlock.
    pub fn is_safe(&self) -> bool {
        self.undelivered == 0 && !self.credit_loop
    }

    /// The faults in a phrase, such as `12 undelivered pairs and a credit loop`.
    pub fn phrase(&self) -> String {
        let lost = counted(self.undelivered, "undelivered pair");
        match (self.undelivered, self.credit_loop) {
            (0, false) => String::new(),
            (0, true) => "a credit loop".into(),
            (_, false) => lost,
            (_, true) => lost + " and a credit loop",
        }
    }
}

/// What one given flow gets.
#[derive(Clone, Debug, Serialize)]
pub struct FlowReport {
    /// The sender.
    pub source: String,
    /// The receiver.
    pub destination: String,
    /// The flow's max-min fair rate.
    pub gbps: f64,
    /// That rate as a part of the demand.
    pub rate: f64,
    /// The full link that holds it back.
    pub bottleneck: Option<LinkReport>,
}

/// What the given traffic gets in the flow model.
#[derive(Clone, Debug, Serialize)]
pub struct TrafficReport {
    /// The pattern or file.
    pub name: String,
    /// The part of all demand that is met.
    pub mean_rate: f64,
    /// The least part of its demand that any flow gets.
    pub slowest_rate: f64,
    /// Each flow, in the order given.
    pub flows: Vec<FlowReport>,
}

impl TrafficReport {
    /// The flows that get less than they ask for, the slowest first.
    pub fn held_back(&self) -> Vec<&FlowReport> {
        let mut slow: Vec<_> = self.flows.iter().filter(|flow| flow.rate < 0.9995).collect();
        slow.sort_by(|a, b| a.rate.total_cmp(&b.rate));
        slow
    }
}

/// What one kind of traffic gets, as fractions of what it asks for.
#[derive(Clone, Debug, Serialize)]
pub struct Prediction {
    /// The kind of traffic.
    pub traffic: SimulatedTraffic,
    /// The mean over all flows.
    pub mean_rate: f64,
    /// The time measured.
    pub duration_ns: f64,
    /// Packets delivered, the warm-up included.
    pub packets: u64,
}

/// All that is known of one routing.
#[derive(Clone, Debug, Serialize)]
pub struct Assessment {
    /// What the proof came to.
    pub verdict: Verdict,
    /// What the input leaves open, and how to supply it.
    pub missing: Vec<Diagnostic>,
    /// Ordered pairs of host ports.
    pub pairs: u64,
    /// Pairs whose routes the dump leaves out.
    pub unknown_pairs: u64,
    /// Pairs that share no partition, and so cannot talk whatever the tables hold.
    pub partitioned_pairs: u64,
    /// Faults of the paths between hosts.
    #[serde(flatten)]
    pub hosts: FaultReport,
    /// The level at which the proof took further LIDs as options. The figures are still those of
    /// base LIDs.
    pub adaptive: Option<Adaptivity>,
    /// The port groups of real switches. Where its SL uses them, all figures are of the even split.
    pub groups: Option<GroupsReport>,
    /// Host-pair routes on the busiest link between switches.
    pub max_routes: u64,
    /// What `max_routes` cannot go below.
    pub lower_bound: Bound,
    /// Links between switches on an average route.
    pub mean_hops: f64,
    /// The VLs that the routing needs.
    pub vls: usize,
    /// Faults that arise only with paths to or from switches and SHARP nodes.
    pub management: FaultReport,
    /// Faults that arise only with multicast.
    pub multicast: MulticastReport,
    /// Whether there would be a credit loop if every path used SL 0, and none is known as it is.
    pub needs_path_sls: bool,
    /// The mean max-min rate under random permutations, as a fraction of line rate.
    pub permutation_rate: f64,
    /// How fast collectives run.
    pub collectives: Vec<CollectiveRate>,
    /// What the given traffic gets.
    pub traffic: Option<TrafficReport>,
    /// What the packet engine predicts, where it ran.
    pub simulated: Vec<Prediction>,
    /// The links with the most routes.
    pub busiest_links: Vec<LinkReport>,
    /// By port: the host-pair routes that leave by it for another switch.
    #[serde(skip)]
    pub routes: Vec<u64>,
}

impl Assessment {
    /// Whether the verdict is `safe`.
    pub fn is_safe(&self) -> bool {
        self.verdict == Verdict::Safe
    }

    /// Whether the verdict is `unsafe`.
    pub fn is_broken(&self) -> bool {
        self.verdict == Verdict::Unsafe
    }

    /// Faults that do not break traffic between hosts.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        if !self.management.is_safe() {
            let faults = self.management.phrase();
            let message = format!("paths to or from switches and SHARP nodes have {faults}");
            let help =
                "traffic between hosts is not affected; --json lists them under \"management\"";
            warnings.push(Diagnostic::warning("check::management", message, help));
        }
        if self.multicast.credit_loop {
            let message = "multicast and unicast together have a credit loop";
            let help =
                "it can close only under heavy multicast; --json lists it under \"multicast\"";
            warnings.push(Diagnostic::warning("check::multicast", message, help));
        }
        warnings
    }
}

/// The figures of a routing. One fabric and workload always give the same order.
pub fn figures(assessment: &Assessment) -> Vec<Figure> {
    let mut figures = Vec::new();
    let mut add = |kind, value| figures.push(Figure { kind, value });
    add(FigureKind::MaxRoutes, assessment.max_routes as f64);
    if let Some(traffic) = &assessment.traffic {
        add(FigureKind::GivenMean, traffic.mean_rate);
        add(FigureKind::GivenSlowest, traffic.slowest_rate);
    }
    if assessment.pairs > 0 {
        add(FigureKind::Permutations, assessment.permutation_rate);
    }
    for &CollectiveRate { collective, ranking, rate, .. } in &assessment.collectives {
        match ranking {
            Ranking::ByRail => add(FigureKind::CollectiveByRail(collective), rate),
            Ranking::HostOrder => add(FigureKind::Collective(collective), rate),
        }
    }
    for prediction in &assessment.simulated {
        add(FigureKind::Simulated(prediction.traffic), prediction.mean_rate);
    }
    figures
}

/// Scores routings of one fabric alike.
pub struct Scorer<'a> {
    /// The cabling.
    pub fabric: &'a Fabric,
    /// The traffic to score, beside the standard patterns.
    pub workload: Option<&'a Workload>,
    /// How many of the busiest links to name.
    pub links: usize,
    seed: u64,
    graph: Graph,
    bound: Bound,
    partitioned_pairs: u64,
}

impl<'a> Scorer<'a> {
    /// For the subnet's fabric, partitions and seed.
    pub fn new(subnet: &'a Loaded, workload: Option<&'a Workload>) -> Self {
        Self { workload, ..Self::on(&subnet.fabric, &subnet.classes, subnet.seed) }
    }

    /// `seed` picks the random permutations.
    pub fn on(fabric: &'a Fabric, classes: &Classes, seed: u64) -> Self {
        let graph = Graph::new(fabric);
        let bound = lower_bound(fabric, &graph);
        let partitioned_pairs = classes.partitioned_pairs(fabric.hosts().len());
        Self { fabric, workload: None, links: 10, seed, graph, bound, partitioned_pairs }
    }

    /// The verdict, what leaves it open, and whether it covers the routing's groups.
    fn prove(&self, installed: &Installed) -> (Proof, Vec<Diagnostic>, bool) {
        let Installed { routing, unknown, multicast, unknown_groups, unknown_planes, .. } =
            installed;
        let prove = |routing| check_with(self.fabric, routing, unknown, multicast.as_ref());
        let mut missing = Vec::from_iter(unknown_groups.iter().chain(unknown_planes).cloned());
        let source = routing.switch_groups().map(|groups| groups.source);
        if source.is_none() || unknown_groups.is_none() {
            let proof = prove(routing);
            if proof.hosts.is_empty() || source != Some(GroupSource::PrivateTables) {
                return (proof, missing, true);
            }
            missing.push(private_tables_unknown());
        }
        let fixed = Routing::new(routing.lfts.clone(), routing.sls.clone(), routing.sl2vl.clone());
        (check_with(self.fabric, &fixed, unknown, multicast.as_ref()), missing, false)
    }

    /// Proves and scores a routing.
    pub fn assess(&self, installed: &Installed) -> Assessment {
        let Installed { routing, unknown, multicast, .. } = installed;
        let fabric = self.fabric;
        let (mut verdict, mut missing, covers_groups) = self.prove(installed);
        let split = Split::of(fabric, &self.graph, routing);
        let tables = split.as_ref().map_or(Forwarding::Tables(&routing.lfts), Forwarding::Even);
        let even = split.as_ref().map(Split::even_routes);
        for (link, routes) in self.graph.links().zip(even.iter().flatten()) {
            verdict.routes[self.graph.link(link).port.index()] = routes.round() as u64;
        }
        let report = |groups| {
            GroupsReport::new(routing, groups, covers_groups, split.as_ref().zip(even.as_deref()))
        };
        let groups = routing.switch_groups().map(report);
        let is_acyclic = verdict.hosts.cycle.is_none();
        let mut needs_path_sls = is_acyclic && !matches!(routing.sls, PathSls::Constant(_)) && {
            let mut on_one_sl = routing.clone();
            on_one_sl.sls = PathSls::Constant(Sl(0));
            check(fabric, &on_one_sl, unknown).hosts.cycle.is_some()
        };
        if installed.is_estimate && !missing.is_empty() {
            // A stand-in's faults are not those of the engine that really runs.
            verdict.hosts = Faults::default();
        }
        // Where all SLs share one VL, no choice of them could undo a loop.
        let has_lanes = routing.sl2vl.lanes_used(&Sl::ALL).count_ones() > 1;
        if let Some(lanes) = installed.unknown_lanes.as_ref().filter(|_| has_lanes) {
            // Tables that cannot deadlock on one lane cannot on any.
            let mut on_one_lane = Routing::from(routing.lfts.clone());
            on_one_lane.groups = routing.switch_groups().filter(|_| covers_groups).cloned();
            let may_loop =
                !is_acyclic || check(fabric, &on_one_lane, unknown).hosts.cycle.is_some();
            if may_loop || routing.sl2vl.drops(&Sl::ALL) {
                missing.push(lanes.clone());
                needs_path_sls |= !is_acyclic;
                verdict.hosts.cycle = None;
            }
        }
        let omitted = unknown.iter().map(|&to| routing.lfts.addresses().owner(to).0);
        let omitted: Vec<_> = omitted.filter(|&owner| fabric.is_host(owner)).collect();
        missing.extend(omitted.iter().map(|&host| top_lid_unknown(&fabric.endpoint_name(host))));
        let mut trunks: Vec<_> = fabric.trunks().collect();
        trunks.sort_by_key(|port| Reverse(verdict.routes[port.index()]));
        let busiest = trunks.iter().take(self.links).map(|&port| LinkReport {
            routes: Some(verdict.routes[port.index()]),
            ..LinkReport::new(fabric, port)
        });
        Assessment {
            verdict: match (verdict.hosts.is_empty(), missing.is_empty()) {
                (false, _) => Verdict::Unsafe,
                (true, false) => Verdict::Unknown,
                (true, true) => Verdict::Safe,
            },
            missing,
            pairs: verdict.pairs,
            unknown_pairs: (omitted.len() * fabric.hosts().len().saturating_sub(1)) as u64,
            partitioned_pairs: self.partitioned_pairs,
            hosts: FaultReport::new(fabric, routing, &verdict.hosts),
            adaptive: routing.adaptivity,
            groups,
            max_routes: verdict.max_routes(),
            lower_bound: self.bound.clone(),
            mean_hops: verdict.mean_hops(),
            vls: verdict.vls,
            management: FaultReport::new(fabric, routing, &verdict.management),
            multicast: MulticastReport {
                checked: multicast.is_some() && is_acyclic,
                groups: multicast.as_ref().map_or(0, |groups| groups.0.len()),
                credit_loop: verdict.multicast_cycle.is_some(),
                cycle: named_cycle(fabric, verdict.multicast_cycle.as_deref()),
            },
            needs_path_sls,
            permutation_rate: permutation_rate(fabric, tables, self.seed).unwrap_or_default(),
            collectives: collective_rates(fabric, tables, self.seed),
            traffic: self.workload.and_then(|workload| self.traffic(workload, tables)),
            simulated: Vec::new(),
            busiest_links: busiest.collect(),
            routes: verdict.routes,
        }
    }

    fn traffic(&self, workload: &Workload, forwarding: Forwarding) -> Option<TrafficReport> {
        let fabric = self.fabric;
        let rates = rates(fabric, forwarding, &workload.flows)?;
        let flows = workload.flows.iter().enumerate().map(|(index, flow)| FlowReport {
            source: fabric.endpoint_name(flow.source),
            destination: fabric.endpoint_name(flow.destination),
            gbps: rates.gbps[index],
            rate: rates.gbps[index] / rates.demands[index],
            bottleneck: rates.bottlenecks[index].map(|port| LinkReport::new(fabric, port)),
        });
        let name = workload.name.clone();
        let mean_rate = rates.mean();
        let slowest_rate = rates.slowest();
        Some(TrafficReport { name, mean_rate, slowest_rate, flows: flows.collect() })
    }
}
