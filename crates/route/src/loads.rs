//! Routes on each link, and what one more costs.

use hopweave_model::{Fabric, Graph, LinkId, most_common};

/// The all-to-all load of the trees that are in place.
///
/// Flows to one destination do not slow each other, since its own link limits them together. So
/// the cost of a link counts pairs of routes to *different* destinations, and rises steeply only
/// above a ceiling.
#[derive(Clone)]
pub(crate) struct Loads {
    routes: Vec<u32>,
    load: Vec<f32>,
    /// By link: the usual rate over this link's. Load is routes times this.
    scale: Vec<f32>,
    top_scale: f32,
    /// The load above which the steep term applies.
    pub ceiling: f32,
    /// By link: a further cost for each route, and one for using it at all. Empty for none.
    tolls: Vec<(f32, f32)>,
    /// The sum of the linear term over all links: how often random flows meet.
    pub collisions: f64,
}

impl Loads {
    pub fn new(fabric: &Fabric, graph: &Graph) -> Self {
        let rates = || graph.links().map(|link| fabric.rate(graph.link(link).port));
        let usual = most_common(rates()).map_or(1.0, |rate| rate.gbps());
        let scale: Vec<_> = rates().map(|rate| (usual / rate.gbps()) as f32).collect();
        let top_scale = scale.iter().copied().fold(0.0, f32::max);
        let routes = vec![0; scale.len()];
        let load = vec![0.0; scale.len()];
        let tolls = Vec::new();
        Self { routes, load, scale, top_scale, ceiling: f32::INFINITY, tolls, collisions: 0.0 }
    }

    #[inline]
    pub fn load(&self, link: LinkId) -> f32 {
        self.load[link.index()]
    }

    pub fn max(&self) -> f32 {
        self.load.iter().copied().fold(0.0, f32::max)
    }

    pub fn mean(&self) -> f32 {
        self.load.iter().sum::<f32>() / self.load.len().max(1) as f32
    }

    pub fn routes(&self) -> &[u32] {
        &self.routes
    }

    /// The most routes on each link that keep both the top load and the top number of routes
    /// within `factor` times what they are now.
    pub fn limits(&self, factor: f32) -> Vec<u32> {
        let load = self.max();
        let routes = self.routes.iter().copied().max().unwrap_or(0) as f32;
        self.scale.iter().map(|scale| (factor * routes.min(load / scale)) as u32).collect()
    }

    #[inline]
    fn steep(&self, load: f32) -> f32 {
        let excess = (load - self.ceiling).max(0.0);
        // The first term about doubles the price at the ceiling. The square spreads what must
        // exceed it, and a larger factor would flatten the top at the cost of more collisions.
        excess * (self.ceiling + 10.0 * excess)
    }

    /// The cost of each of `more` routes to a destination whose tree is out, beside `own` routes
    /// that it has been given here already.
    #[inline]
    pub fn price(&self, link: LinkId, own: u32, more: u32) -> f32 {
        let others = self.load(link);
        let mut price = others;
        if let Some(&(each, once)) = self.tolls.get(link.index()) {
            price += each + if own == 0 { once / more as f32 } else { 0.0 };
        }
        if others > self.ceiling - (own + more) as f32 * self.top_scale {
            let with = |routes: u32| self.steep(others + routes as f32 * self.scale[link.index()]);
            price += (with(own + more) - with(own)) / more as f32;
        }
        price
    }

    /// Sets the tolls for the next destination: `change` for leaving its `previous` entries, and a
    /// high one for following the `siblings`, which are its host's earlier LIDs.
    pub fn set_tolls(&mut self, graph: &Graph, previous: Option<(&[u8], f32)>, siblings: &[&[u8]]) {
        self.tolls.clear();
        if previous.is_none() && siblings.is_empty() {
            return;
        }
        self.tolls.resize(self.load.len(), (0.0, previous.map_or(0.0, |(_, change)| change)));
        // As dear as four of the busiest links, so that separate paths come before balance.
        let shared = 1.0 + 4.0 * self.max();
        for switch in graph.switches() {
            let entry = |column: &[u8]| graph.link_from(switch, column[switch.index()]);
            if let Some(link) = previous.and_then(|(column, _)| entry(column)) {
                self.tolls[link.index()].1 = 0.0;
            }
            for taken in siblings.iter().filter_map(|column| entry(column)) {
                // A parallel cable is better than the same one, and worse than another switch.
                let next = graph.link(taken).to;
                for link in graph.out(switch).filter(|&link| graph.link(link).to == next) {
                    self.tolls[link.index()].0 += if link == taken { shared } else { shared / 2.0 };
                }
            }
        }
    }

    /// The cost of a whole tree that is out.
    pub fn cost(&self, tree: &[(LinkId, u32)]) -> f64 {
        tree.iter().map(|&(link, own)| f64::from(self.price(link, 0, own)) * f64::from(own)).sum()
    }

    #[inline]
    fn set(&mut self, link: LinkId, routes: u32) {
        self.routes[link.index()] = routes;
        self.load[link.index()] = routes as f32 * self.scale[link.index()];
    }

    pub fn add(&mut self, tree: &[(LinkId, u32)]) {
        for &(link, own) in tree {
            self.collisions += f64::from(self.load(link)) * f64::from(own);
            self.set(link, self.routes[link.index()] + own);
        }
    }

    pub fn remove(&mut self, tree: &[(LinkId, u32)]) {
        for &(link, own) in tree {
            self.set(link, self.routes[link.index()] - own);
            self.collisions -= f64::from(self.load(link)) * f64::from(own);
        }
    }
}
