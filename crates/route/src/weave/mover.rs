//! Moves one entry at a time, with all the flows that it carries, to where they cost least.

use hopweave_model::{Graph, Lfts, LinkId, Random, SwitchId};

use super::freedom::Freedom;
use super::steps::Steps;
use crate::Request;
use crate::channels::Wait;
use crate::column::{Carried, feeders, onward_links};
use crate::loads::Loads;
use crate::plane::Senders;
use crate::request::Target;

/// What a pass weighs beside the tolls of the steps, in the same unit.
#[derive(Default)]
pub(super) struct Terms {
    /// By link: the most routes that cost no `excess_price` each.
    pub limits: Vec<u32>,
    pub excess_price: f32,
    /// For each pair of routes to different hosts on one link.
    pub collision_price: f32,
    /// For leaving an entry of the earlier tables.
    pub change_price: f32,
    /// The weight of chance.
    pub heat: f32,
    /// An entry that does less harm than this may be passed over.
    pub rest: f32,
}

/// The loads of some tables, kept up to date as their entries move.
pub(super) struct Mover<'a> {
    graph: &'a Graph,
    freedom: &'a Freedom<'a>,
    senders: &'a Senders,
    /// The earlier tables, in a repair.
    kept: Option<&'a Lfts>,
    /// The entries of those tables that may yet be changed.
    pub changes_left: usize,
    /// Whether a switch may have flows in the steps, and yet no routes that count.
    is_partitioned: bool,
    pub steps: Steps<'a>,
    pub loads: Loads,
    pub terms: Terms,
    random: Random,
    /// Gumbel draws. With those, the least price wins as in a heat bath.
    noise: Vec<f32>,
    /// Flows priced so far, with rough costs for the rest.
    pub work: u64,
    /// For the host in hand, by switch: the steps of its own hosts, and the routes that it carries.
    lists: Vec<Vec<u32>>,
    through: Vec<u32>,
    carried: Carried,
    /// For the move in hand: its steps, and by switch the price from there on, where that is known.
    moving: Vec<u32>,
    onward: Vec<Option<f32>>,
    priced: Vec<SwitchId>,
    options: Vec<LinkId>,
    path: Vec<LinkId>,
    waits: Vec<Wait>,
}

impl<'a> Mover<'a> {
    pub fn new(
        request: &'a Request,
        senders: &'a Senders,
        freedom: &'a Freedom<'a>,
        steps: Steps<'a>,
        loads: Loads,
    ) -> Self {
        let count = request.graph.switches().len();
        let mut random = Random::new(request.seed, "anneal", 0);
        let noise = Vec::from_iter((0..1024).map(|_| libm::log(random.exponential()) as f32));
        Self {
            graph: &request.graph,
            freedom,
            senders,
            kept: request.previous,
            changes_left: 0,
            is_partitioned: request.classes.partitions.is_some(),
            steps,
            loads,
            terms: Terms::default(),
            random,
            noise,
            work: 0,
            lists: vec![Vec::new(); count],
            through: vec![0; count],
            carried: Carried::default(),
            moving: Vec::new(),
            onward: vec![None; count],
            priced: Vec::new(),
            options: Vec::new(),
            path: Vec::new(),
            waits: Vec::new(),
        }
    }

    /// Visits each of these hosts, in a new order, until the work reaches `most_work`.
    pub fn pass(&mut self, targets: &[Target], most_work: u64, lfts: &mut Lfts) {
        // Neighbouring hosts have neighbouring steps, so on a large fabric runs of them stay
        // together for the cache's sake.
        let run = (targets.len() / 1_000).pow(2).clamp(1, 64);
        let mut runs = Vec::from_iter(targets.chunks(run));
        self.random.shuffle(&mut runs);
        for target in runs.into_iter().flatten() {
            if self.work < most_work {
                self.visit(target, lfts.column_mut(target.address));
            }
        }
    }

    /// Lets each switch that carries routes to one host choose again.
    fn visit(&mut self, target: &Target, column: &mut [u8]) {
        let graph = self.graph;
        let senders = self.senders.to(target).expect("only hosts are visited");
        self.carried.trace(graph, column, senders);
        self.through.copy_from_slice(&self.carried.through);
        let mut tree = std::mem::take(&mut self.carried.tree);
        self.loads.remove(&tree);
        self.steps.list(target.endpoint, &mut self.lists);
        self.work += 10 * column.len() as u64;
        for &(link, _) in &tree {
            let switch = graph.link(link).from;
            if self.through[switch.index()] > 0 {
                self.choose(target, column, switch, senders);
            }
        }
        let carried = |switch: SwitchId| {
            let routes = Some(self.through[switch.index()]).filter(|&routes| routes > 0)?;
            Some((graph.link_from(switch, column[switch.index()])?, routes))
        };
        tree.clear();
        tree.extend(graph.switches().filter_map(carried));
        self.loads.add(&tree);
        self.carried.tree = tree;
    }

    /// Adds the steps of all flows that pass a switch to those that move.
    fn gather(&mut self, column: &[u8], switch: SwitchId, senders: &[u32]) {
        self.moving.extend(&self.lists[switch.index()]);
        if self.through[switch.index()] > senders[switch.index()] || self.is_partitioned {
            let graph = self.graph;
            self.work += graph.out(switch).len() as u64;
            for feeder in feeders(graph, column, switch).map(|link| graph.link(link).from) {
                if self.through[feeder.index()] > 0 || self.is_partitioned {
                    self.gather(column, feeder, senders);
                }
            }
        }
    }

    /// The price of the moving routes on a link, which has `own` others to the same host.
    #[inline]
    fn route_price(&self, link: LinkId, own: u32, routes: u32) -> f32 {
        let all = self.loads.routes()[link.index()] + own + routes;
        let excess = all.saturating_sub(self.terms.limits[link.index()]).min(routes);
        self.terms.collision_price * self.loads.load(link) * routes as f32
            + self.terms.excess_price * excess as f32
    }

    /// The price of the way on from a switch, or infinity once it is known to pass `limit`.
    fn price_from(&mut self, column: &[u8], switch: SwitchId, routes: u32, limit: f32) -> f32 {
        if let Some(price) = self.onward[switch.index()] {
            return price;
        }
        let link = self.graph.link_from(switch, column[switch.index()]).expect("the tree is whole");
        let price = self.price_by(column, link, self.through[switch.index()], routes, limit);
        if price.is_finite() {
            self.onward[switch.index()] = Some(price);
            self.priced.push(switch);
        }
        price
    }

    #[inline]
    fn price_by(&mut self, column: &[u8], link: LinkId, own: u32, routes: u32, limit: f32) -> f32 {
        self.work += 8 + self.moving.len() as u64;
        let price =
            self.route_price(link, own, routes) + self.steps.price(link, &self.moving, false);
        if price >= limit {
            return f32::INFINITY;
        }
        price + self.price_from(column, self.graph.link(link).to, routes, limit - price)
    }

    fn chance(&mut self) -> f32 {
        self.terms.heat * self.noise[self.random.below(self.noise.len())]
    }

    fn choose(&mut self, target: &Target, column: &mut [u8], switch: SwitchId, senders: &[u32]) {
        let graph = self.graph;
        let mut options = std::mem::take(&mut self.options);
        self.freedom.options(graph, switch, target.switch, &mut options);
        self.work += graph.out(switch).len() as u64;
        if options.len() > 1 {
            self.moving.clear();
            self.gather(column, switch, senders);
            if let Some(link) = self.cheapest(target, column, switch, &options) {
                let routes = self.through[switch.index()];
                self.shift(column, switch, routes, -1);
                column[switch.index()] = graph.link(link).number;
                self.shift(column, switch, routes, 1);
            }
            for switch in self.priced.drain(..) {
                self.onward[switch.index()] = None;
            }
        }
        self.options = options;
    }

    /// Another link for the moving flows, if chance or its price favours one.
    fn cheapest(
        &mut self,
        target: &Target,
        column: &[u8],
        switch: SwitchId,
        options: &[LinkId],
    ) -> Option<LinkId> {
        let graph = self.graph;
        let routes = self.through[switch.index()];
        self.path.clear();
        self.path.extend(onward_links(graph, column, switch));
        let present = self.path[0];
        let mut price = 0.0;
        let mut harm = 0.0;
        self.onward[target.switch.index()] = Some(0.0);
        self.priced.push(target.switch);
        for &link in self.path.iter().rev() {
            let from = graph.link(link).from;
            let own = self.route_price(link, self.through[from.index()] - routes, routes);
            let steps = self.steps.price(link, &self.moving, true);
            harm +=
                steps + own - self.terms.collision_price * self.loads.load(link) * routes as f32;
            price += own + steps;
            self.onward[from.index()] = Some(price);
            self.priced.push(from);
            self.work += 8 + self.moving.len() as u64;
        }
        let is_kept = |kept: &Lfts| kept.get(switch, target.address) == column[switch.index()];
        let is_kept = self.kept.is_some_and(is_kept);
        let toll = match (is_kept, self.changes_left) {
            (false, _) => 0.0,
            (true, 0) => f32::INFINITY,
            (true, _) => self.terms.change_price,
        };
        // Flows that harm no step seldom gain by moving, so most of those are passed over.
        if harm < toll + self.terms.rest * self.random.unit() as f32 {
            return None;
        }
        // A way that comes back through this switch is a loop.
        self.onward[switch.index()] = Some(f32::INFINITY);
        let mut least = price - toll + self.chance();
        let mut best = None;
        for &link in options.iter().filter(|&&link| link != present) {
            let chance = self.chance();
            let price = chance + self.price_by(column, link, 0, routes, least - chance);
            if price < least && self.freedom.allows(column, target.address, link, &mut self.waits) {
                least = price;
                best = Some(link);
            }
        }
        self.changes_left -= usize::from(is_kept && best.is_some());
        best
    }

    /// Adds the moving flows to the way from a switch, or takes them off.
    fn shift(&mut self, column: &[u8], from: SwitchId, routes: u32, by: i8) {
        for link in onward_links(self.graph, column, from) {
            let through = &mut self.through[self.graph.link(link).from.index()];
            *through = through.strict_add_signed(routes as i32 * i32::from(by));
            self.steps.shift(link, &self.moving, by);
            self.work += self.moving.len() as u64;
        }
    }
}
