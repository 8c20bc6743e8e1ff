//! Bends balanced tables to given flows.
//!
//! Only a switch whose flows cross an overloaded link is moved, and all-to-all load stays under a
//! hard limit, since tables fitted to one traffic matrix alone wreck all other traffic.

use std::collections::BTreeMap;

use hopweave_model::{Classes, EndpointId, Fabric, Flow, Graph, Lfts, LinkId, Random, SwitchId};

use super::freedom::Freedom;
use crate::Request;
use crate::column::onward_links;
use crate::plane::{Senders, base_loads};

/// How far the top all-to-all load may rise above that of the balanced tables. More room serves the
/// given flows better and all others worse; with no limit, a prototype raised it over tenfold.
const BACKGROUND_LIMIT: f32 = 1.25;
/// Rounds without gain after which to stop. Moves of equal cost often open the way to one, and each
/// cooling may end elsewhere, so several get their chance.
const PATIENCE: usize = 4 * COOLING;
/// The rounds over which chance goes from strong to weak, again and again. Slower cooling finds
/// better tables, and leaves work for fewer tries.
const COOLING: usize = 150;
/// Hops priced, about two seconds' worth. It bounds the time where overload cannot be removed.
const WORK: u64 = 200_000_000;
/// A link's fill above this is an overload and not the rounding of a sum of `f32` rates.
const FULL: f32 = 1.0001;

/// The flows to one host.
pub(super) struct Demand {
    host: EndpointId,
    switch: SwitchId,
    /// In Gb/s, from each switch.
    sources: Vec<(SwitchId, f32)>,
}

/// The traffic, in Gb/s, that is lost by sending more along a path.
#[derive(Clone, Copy, Default)]
struct Cost {
    /// By the flows already there, link by link.
    others: f32,
    /// By the new flows, at their worst link alone.
    own: f32,
}

impl Cost {
    fn total(self) -> f32 {
        self.others + self.own
    }
}

/// Counts a severe loss for more than its size, so that no flow is starved for the mean's sake.
/// A total loss counts half as much again; more would give up throughput for fairness.
fn pain(loss: f32) -> f32 {
    loss * (1.0 + 0.5 * loss)
}

struct Tailor<'a> {
    graph: &'a Graph,
    freedom: &'a Freedom<'a>,
    random: Random,
    /// The weight of chance in a cost, as a part of the traffic moved.
    chance: f32,
    /// By link: its rate and the given traffic on it in Gb/s, its all-to-all routes and their
    /// limit.
    rate: Vec<f32>,
    traffic: Vec<f32>,
    routes: Vec<u32>,
    limit: Vec<u32>,
    /// By switch, for the destination in hand: the routes and traffic that it carries.
    carried: Vec<(u32, f32)>,
    /// By switch, for the move in hand: the cost from there on, and the link to take.
    best: Vec<Option<(Cost, LinkId)>>,
    work: u64,
}

/// What each flow could get if only the hosts' own links held it back.
pub(super) fn demands_of(
    fabric: &Fabric,
    flows: &[Flow],
    gbps: impl IntoIterator<Item = f64>,
) -> Vec<Demand> {
    let mut by_host = BTreeMap::<EndpointId, BTreeMap<SwitchId, f64>>::new();
    for (flow, gbps) in flows.iter().zip(gbps) {
        if let Some((switch, _)) = fabric.attachment(flow.source) {
            *by_host.entry(flow.destination).or_default().entry(switch).or_default() += gbps;
        }
    }
    let demand = |(host, sources): (EndpointId, BTreeMap<SwitchId, f64>)| {
        let room = fabric.rate(fabric.endpoint(host).port).gbps() / sources.values().sum::<f64>();
        let sources = sources.into_iter().map(|(from, gbps)| (from, (gbps * room.min(1.0)) as f32));
        Some(Demand { host, switch: fabric.attachment(host)?.0, sources: sources.collect() })
    };
    by_host.into_iter().filter_map(demand).collect()
}

pub(super) fn tailor(request: &Request, freedom: &Freedom, lfts: &mut Lfts) {
    let Request { fabric, traffic, .. } = *request;
    if !traffic.is_empty() {
        let demands = demands_of(fabric, traffic, Flow::demands(fabric, traffic));
        bend(request, freedom, demands, None, WORK, lfts);
    }
}

/// `home` has the all-to-all load to stay close to, unless that of the tables themselves does.
pub(super) fn bend(
    request: &Request,
    freedom: &Freedom,
    mut demands: Vec<Demand>,
    home: Option<&Lfts>,
    work: u64,
    lfts: &mut Lfts,
) {
    let Request { fabric, graph, .. } = request;
    let loads_of =
        |lfts: &Lfts| base_loads(request, &Senders::new(fabric, &Classes::default()), lfts);
    let loads = loads_of(lfts);
    let rate = |link| fabric.rate(graph.link(link).port).gbps() as f32;
    let mut tailor = Tailor {
        graph,
        freedom,
        random: Random::new(request.seed, "tailor", 0),
        chance: 0.0,
        rate: graph.links().map(rate).collect(),
        traffic: vec![0.0; graph.links().len()],
        routes: loads.routes().to_vec(),
        limit: home.map(loads_of).as_ref().unwrap_or(&loads).limits(BACKGROUND_LIMIT),
        carried: vec![(0, 0.0); graph.switches().len()],
        best: vec![None; graph.switches().len()],
        work: 0,
    };
    let mut least = tailor.recount(&demands, lfts);
    let mut last_gain = 0;
    // The columns as they were at the last gain, so that idle moves can be taken back.
    let mut undo = BTreeMap::new();
    for round in 0.. {
        if least == 0.0 || round > last_gain + PATIENCE || tailor.work > work {
            break;
        }
        // The first ten rounds are cold, so that an easy case is solved with few changes.
        let heat = 1.0 - ((round + COOLING - 10) % COOLING) as f32 / COOLING as f32;
        // At its hottest, chance is worth nearly half of the traffic moved. More would drown real
        // gains, and less would leave the search in its first minimum.
        tailor.chance = 0.45 * heat;
        tailor.random.shuffle(&mut demands);
        for demand in &demands {
            let column = lfts.column_mut(demand.host.into());
            if demand.sources.iter().any(|&(source, _)| tailor.is_held_up(column, source)) {
                undo.entry(demand.host).or_insert_with(|| column.to_vec());
                tailor.relieve(column, demand);
            }
        }
        let overload = tailor.recount(&demands, lfts);
        // A smaller gain may be rounding, and would put off the end.
        if overload < least * 0.9999 {
            least = overload;
            last_gain = round;
            undo.clear();
        }
    }
    for (host, old) in undo {
        lfts.column_mut(host.into()).copy_from_slice(&old);
    }
}

impl Tailor<'_> {
    /// The part of their traffic that the flows on a link lose there, were it to carry `more`.
    fn loss(&self, link: LinkId, more: f32) -> f32 {
        let rate = FULL * self.rate[link.index()];
        let traffic = self.traffic[link.index()] + more;
        if traffic > rate { 1.0 - rate / traffic } else { 0.0 }
    }

    /// Counts the traffic anew, so that rounding does not build up, and returns the traffic lost.
    fn recount(&mut self, demands: &[Demand], lfts: &Lfts) -> f64 {
        self.traffic.fill(0.0);
        for demand in demands {
            // Work is in hops priced. The factors here and below are rough costs in that unit.
            self.work += 8 * demand.sources.len() as u64;
            for &(source, gbps) in &demand.sources {
                for link in onward_links(self.graph, lfts.column(demand.host.into()), source) {
                    self.traffic[link.index()] += gbps;
                }
            }
        }
        let lost = |demand: &Demand, &(source, gbps): &(SwitchId, f32)| {
            let links = onward_links(self.graph, lfts.column(demand.host.into()), source);
            f64::from(gbps * pain(links.map(|link| self.loss(link, 0.0)).fold(0.0, f32::max)))
        };
        demands.iter().flat_map(|demand| demand.sources.iter().map(|s| lost(demand, s))).sum()
    }

    fn is_held_up(&self, column: &[u8], from: SwitchId) -> bool {
        onward_links(self.graph, column, from)
            .any(|link| self.traffic[link.index()] > FULL * self.rate[link.index()])
    }

    fn relieve(&mut self, column: &mut [u8], demand: &Demand) {
        let graph = self.graph;
        self.carried.fill((0, 0.0));
        self.work += 2 * column.len() as u64;
        let senders = graph.switches().filter(|&s| graph.hosts(s) > 0);
        let background = senders.map(|s| (s, graph.hosts(s), 0.0));
        let given = demand.sources.iter().map(|&(s, gbps)| (s, 0, gbps));
        for (from, routes, gbps) in background.chain(given) {
            for link in onward_links(graph, column, from) {
                let carried = &mut self.carried[graph.link(link).from.index()];
                *carried = (carried.0 + routes, carried.1 + gbps);
            }
        }
        for &(source, _) in &demand.sources {
            let mut at = source;
            while self.is_held_up(column, at) {
                let load = self.carried[at.index()];
                self.shift(column, at, load, -1);
                self.best.fill(None);
                self.cheapest(column, demand, at, load, true);
                let mut on = at;
                while let Some((_, link)) = self.best[on.index()] {
                    column[on.index()] = graph.link(link).number;
                    on = graph.link(link).to;
                }
                self.shift(column, at, load, 1);
                let next = onward_links(graph, column, at).next();
                at = next.map_or(demand.switch, |link| graph.link(link).to);
            }
        }
    }

    /// Adds a load to the path from a switch, or takes it off.
    fn shift(&mut self, column: &[u8], from: SwitchId, (routes, gbps): (u32, f32), sign: i32) {
        let routes = routes as i32 * sign;
        let gbps = gbps * sign as f32;
        for link in onward_links(self.graph, column, from) {
            self.routes[link.index()] = self.routes[link.index()].strict_add_signed(routes);
            self.traffic[link.index()] += gbps;
            let carried = &mut self.carried[self.graph.link(link).from.index()];
            *carried = (carried.0.strict_add_signed(routes), carried.1 + gbps);
        }
    }

    /// The least cost of taking `load` on from a switch. Only the moved switch, and on trees those
    /// that carry nothing, may choose.
    fn cheapest(
        &mut self,
        column: &[u8],
        demand: &Demand,
        switch: SwitchId,
        load: (u32, f32),
        moved: bool,
    ) -> Cost {
        let graph = self.graph;
        if let Some((cost, _)) = self.best[switch.index()] {
            return cost;
        }
        let Some(present) = graph.link_from(switch, column[switch.index()]) else {
            return Cost::default();
        };
        let is_idle = self.carried[switch.index()].0 == 0;
        let mut links = vec![present];
        if moved || is_idle && matches!(self.freedom, Freedom::Tree(_)) {
            let mut waits = Vec::new();
            self.freedom.options(graph, switch, demand.switch, &mut links);
            links.retain(|&link| self.freedom.allows(column, demand.host.into(), link, &mut waits));
        }
        self.work += 2 * links.len() as u64;
        let mut best = (Cost { others: f32::INFINITY, own: 0.0 }, present);
        for link in links {
            let routes = self.routes[link.index()] + load.0;
            let limit = self.limit[link.index()];
            let before = pain(self.loss(link, 0.0));
            let after = pain(self.loss(link, load.1));
            // Chance, to get out of a local minimum, and a lean to idle links.
            let lean = self.random.unit() as f32 + routes as f32 / limit as f32;
            let others =
                self.traffic[link.index()] * (after - before) + self.chance * load.1 * lean;
            if routes <= limit && others + load.1 * after < best.0.total() {
                let rest = self.cheapest(column, demand, graph.link(link).to, load, false);
                let cost = Cost { others: others + rest.others, own: rest.own.max(load.1 * after) };
                if cost.total() < best.0.total() {
                    best = (cost, link);
                }
            }
        }
        self.best[switch.index()] = Some(best);
        best.0
    }
}
