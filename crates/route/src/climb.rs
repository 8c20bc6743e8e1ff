//! One pass within fixed permitted hops: each destination's routes come out, and go back the
//! cheapest way.

use hopweave_model::{Classes, Graph, Lfts, LinkId, SwitchId};

use crate::Request;
use crate::balance::{Effort, Pass, balance};
use crate::column::Carried;
use crate::loads::Loads;
use crate::permitted::{Hop, Permitted, Ways};
use crate::plane::{Plane, Senders, add_loads, base_loads};
use crate::request::Target;

/// Differences below this part of a cost are rounding: it is about 80 times an `f32`'s precision. A
/// move for less would undo d-mod-k's pattern, on which collectives rely, and gain nothing.
const ROUNDING: f32 = 1e-5;

/// Reroutes destinations within the permitted hops.
pub(crate) struct Climber<'a> {
    graph: &'a Graph,
    permitted: &'a Permitted,
    plane: &'a Plane<'a>,
    /// By switch, for the destination in hand.
    senders: &'a [u32],
    ways: Ways,
    /// By switch: its best hop, the cost per route from there on, and the routes it carries. Once
    /// it carries any, its hop is settled.
    choice: Vec<Hop>,
    cost: Vec<f32>,
    through: Vec<u32>,
    old: Carried,
    new: Vec<(LinkId, u32)>,
    /// Whether, under a ceiling, only destinations with a link above it are rerouted.
    is_thrifty: bool,
    /// Whether it leaves out the longer ways that are permitted.
    keeps_shortest: bool,
    /// Hops priced so far.
    work: u64,
}

impl<'a> Climber<'a> {
    pub fn new(graph: &'a Graph, permitted: &'a Permitted, plane: &'a Plane) -> Self {
        let count = graph.switches().len();
        let choice = vec![Hop::default(); count];
        let cost = vec![0.0; count];
        let through = vec![0; count];
        Self {
            graph,
            permitted,
            plane,
            senders: &[],
            ways: Ways::default(),
            choice,
            cost,
            through,
            old: Carried::default(),
            new: Vec::new(),
            is_thrifty: false,
            keeps_shortest: false,
            work: 0,
        }
    }

    fn reroute(
        &mut self,
        column: &mut [u8],
        target: SwitchId,
        sources: &[SwitchId],
        usual: u32,
        loads: &mut Loads,
    ) -> bool {
        let graph = self.graph;
        self.old.trace(graph, column, self.senders);
        let is_hot = |&(link, _): &(LinkId, u32)| loads.load(link) > loads.ceiling;
        if self.is_thrifty && loads.ceiling.is_finite() && !self.old.tree.iter().any(is_hot) {
            self.work += 4 * self.old.tree.len() as u64;
            return false;
        }
        loads.remove(&self.old.tree);
        self.through.fill(0);
        self.cost[target.index()] = 0.0;
        self.work += self.ways.size() as u64;
        for index in 0..self.ways.order.len() {
            let switch = self.ways.order[index];
            if let Some((link, to)) = graph.hop_from(switch, column[switch.index()]) {
                self.choice[switch.index()] = Hop { link, to };
            }
            self.choose(switch, usual, loads);
        }
        for &source in sources {
            let routes = self.senders[source.index()];
            self.settle(source, target, routes, loads);
            let mut at = source;
            while at != target {
                self.through[at.index()] += routes;
                at = self.choice[at.index()].to;
            }
        }

        let old = &self.old.tree;
        let new = &mut self.new;
        let carrying = self.ways.order.iter().filter(|switch| self.through[switch.index()] > 0);
        new.clear();
        new.extend(carrying.map(|s| (self.choice[s.index()].link, self.through[s.index()])));
        let gains = loads.cost(new) < loads.cost(old) * (1.0 - f64::from(ROUNDING));
        if gains {
            for link in new.iter().map(|&(link, _)| graph.link(link)) {
                column[link.from.index()] = link.number;
            }
        }
        loads.add(if gains { new } else { old });
        gains
    }

    /// Picks the cheapest hop by the costs known so far. A tie keeps the present one.
    #[inline]
    fn choose(&mut self, switch: SwitchId, routes: u32, loads: &Loads) {
        let price = |hop: Hop| loads.price(hop.link, 0, routes) + self.cost[hop.to.index()];
        let mut best = self.choice[switch.index()];
        let mut least = price(best);
        let mut to_beat = least * (1.0 - ROUNDING);
        for &hop in self.ways.from(switch) {
            let cost = price(hop);
            if cost < to_beat {
                best = hop;
                least = cost;
                to_beat = cost;
            }
        }
        self.choice[switch.index()] = best;
        self.cost[switch.index()] = least;
    }

    /// Brings a switch's cost up to date. Costs only rise as routes are added, so a choice whose
    /// own cost has not risen is still the best.
    fn settle(&mut self, switch: SwitchId, target: SwitchId, routes: u32, loads: &Loads) {
        if switch == target {
            return;
        }
        let own = self.through[switch.index()];
        for attempts_left in (0..=self.ways.from(switch).len()).rev() {
            let hop = self.choice[switch.index()];
            self.settle(hop.to, target, routes, loads);
            let cost = loads.price(hop.link, own, routes) + self.cost[hop.to.index()];
            let known = std::mem::replace(&mut self.cost[switch.index()], cost);
            if own > 0 || cost <= known * (1.0 + ROUNDING) || attempts_left == 0 {
                return;
            }
            self.work += self.ways.from(switch).len() as u64;
            self.choose(switch, routes, loads);
        }
    }
}

impl Pass for Climber<'_> {
    type Saved = ();

    fn pass(&mut self, lfts: &mut Lfts, loads: &mut Loads, turn: usize) -> usize {
        let mut moved = 0;
        let mut sources = Vec::new();
        for group in self.plane.targets.chunk_by(|a, b| a.switch == b.switch) {
            if self.keeps_shortest {
                self.permitted.find_ways(group[0].switch, &mut self.ways);
            } else {
                self.permitted.find_every_way(group[0].switch, &mut self.ways);
            }
            for target in group {
                self.senders = self.plane.senders(target);
                sources.clear();
                let senders = self.senders;
                sources.extend(self.ways.order.iter().filter(|s| senders[s.index()] > 0));
                let usual = sources.iter().map(|s: &SwitchId| senders[s.index()]).max();
                let Some(usual) = usual else { continue };
                // The first to choose get the best links, so the lead changes.
                // The primes only scatter it over destinations and passes.
                let lead = (target.address.index() * 7919 + turn * 13) % sources.len();
                sources.rotate_left(lead);
                self.plane.set_tolls(self.graph, target, lfts, loads);
                let column = lfts.column_mut(target.address);
                moved += usize::from(self.reroute(column, target.switch, &sources, usual, loads));
            }
        }
        moved
    }

    fn work(&self) -> u64 {
        self.work
    }

    fn save(&self) {}

    fn restore(&mut self, (): &()) {}
}

/// Balances tables that keep to the permitted hops. The LIDs of one switch are listed together.
pub(crate) fn climb(
    request: &Request,
    senders: &Senders,
    permitted: &Permitted,
    targets: &[Target],
    effort: Effort,
    lfts: &mut Lfts,
) {
    let planes = Plane::all(request, senders, targets.iter().copied());
    for plane in &planes {
        let mut climber = Climber::new(&request.graph, permitted, plane);
        climber.is_thrifty =
            request.passes_within(effort.most_work as usize) < effort.fewest_passes;
        let mut loads = Loads::new(request.fabric, &request.graph);
        add_loads(&request.graph, plane.targets.iter().copied(), senders, lfts, &mut loads);
        // Flows may meet 1.5% more often. On a tree, a flatter top load soon slows real traffic.
        balance(&mut climber, lfts, &mut loads, 1.015, effort.shared_by(planes.len()));
    }
}

/// Takes a tenth off the top load, up to `rounds` times, where few changed entries can do that.
pub(crate) fn shave(request: &Request, permitted: &Permitted, lfts: &mut Lfts, rounds: usize) {
    let senders = Senders::new(request.fabric, &Classes::default());
    let mut loads = base_loads(request, &senders, lfts);
    let mut targets = request.targets().concat();
    targets.retain(|target| target.offset == 0 && request.fabric.is_host(target.endpoint));
    for round in 0..rounds {
        let top = loads.max();
        let before = lfts.clone();
        let previous = Some((&before, top * group(request)));
        let plane = Plane { targets: targets.clone(), senders: &senders, previous };
        // A lower ceiling would ease more links in a round, and change more entries.
        loads.ceiling = 0.9 * top;
        let mut climber = Climber::new(&request.graph, permitted, &plane);
        climber.keeps_shortest = true;
        climber.pass(lfts, &mut loads, round);
        if loads.max() >= top {
            *lfts = before;
            return;
        }
    }
}

/// The routes that one changed entry of a leaf moves.
pub(crate) fn group(request: &Request) -> f32 {
    request.graph.switches().map(|switch| request.graph.hosts(switch)).max().unwrap_or(1) as f32
}
