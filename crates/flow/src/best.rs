//! The best split: the parts that leave the busiest link the least all-to-all load.
//!
//! Each link has a weight, and each path carries traffic in proportion to the product of its links'
//! weights. Some weights give the optimum of the linear program (Xu, Chiang and Rexford, 2008), and
//! they are found by lowering those of the links above a target. That needs a number for each link,
//! where the program has one for each link and leaf.

use hopweave_model::{LinkId, SwitchId};

use crate::Split;

/// Hops followed, about two seconds' worth, and the passes that even a large fabric gets.
const WORK: usize = 300_000_000;
const FEWEST_PASSES: usize = 2;
const MOST_PASSES: usize = 400;
/// Passes without a gain of a thousandth, after which to stop.
const PATIENCE: usize = 25;
/// A path's weight is a product of a few of these, and must not vanish.
const LEAST_WEIGHT: f64 = 1e-20;

impl Split<'_> {
    /// By link: its routes under the best split that is found. `even` has those of the even split.
    pub fn best_routes(&self, even: &[f64]) -> Vec<f64> {
        let graph = self.graph;
        let loads =
            |routes: &[f64]| Vec::from_iter(routes.iter().zip(&self.scale).map(|(r, s)| r * s));
        let top = |routes: &[f64]| loads(routes).into_iter().fold(0.0, f64::max);
        // No split does better than one that shares a switch's own routes by the rates of its
        // links.
        let hosts = self.fabric.hosts().len() as f64;
        let own_share = |switch| {
            let own = f64::from(graph.hosts(switch));
            own * (hosts - own)
                / graph.out(switch).map(|link| 1.0 / self.scale[link.index()]).sum::<f64>()
        };
        let bound =
            graph.switches().map(own_share).filter(|share| share.is_finite()).fold(0.0, f64::max);
        let passes = WORK / (self.bundles.len() * self.scale.len()).max(1);
        let mut best = even.to_vec();
        let mut routes = best.clone();
        let mut weights = vec![1.0; even.len()];
        let mut last_gain = 0;
        for pass in 0..passes.clamp(FEWEST_PASSES, MOST_PASSES) {
            let least = top(&best);
            if least <= 1.0005 * bound || pass > last_gain + PATIENCE {
                break;
            }
            // The target starts bold, and ends just under the best so far.
            let target = (least * (0.99 - 0.3 / (1 + pass) as f64)).max(bound);
            for (weight, load) in weights.iter_mut().zip(loads(&routes)) {
                // A path has a link up and a link down, and each takes half of the correction.
                *weight = (*weight * (target / load).sqrt()).clamp(LEAST_WEIGHT, 1.0);
            }
            routes = self.routes_by(&weights);
            if top(&routes) < 0.999 * least {
                last_gain = pass;
            }
            if top(&routes) < least {
                best.clone_from(&routes);
            }
        }
        best
    }

    fn routes_by(&self, weights: &[f64]) -> Vec<f64> {
        self.sum(weights.len(), |fan, bundle, routes| {
            // By switch: the weight of all its paths together.
            let mut paths = vec![1.0; fan.place.len()];
            for &switch in &fan.order[1..] {
                let each = fan
                    .from(switch)
                    .iter()
                    .map(|(link, next)| weights[link.index()] * paths[next.index()]);
                paths[switch.index()] = each.sum::<f64>().clamp(f64::MIN_POSITIVE, 1e200);
            }
            let mut through = self.pairs(bundle);
            for &switch in fan.order[1..].iter().rev() {
                let hops = fan.from(switch);
                let weight = |&(link, next): &(LinkId, SwitchId)| {
                    let is_free = fan.is_free[switch.index()];
                    if is_free {
                        (weights[link.index()] * paths[next.index()]).max(f64::MIN_POSITIVE)
                    } else {
                        1.0
                    }
                };
                let unit = through[switch.index()] / hops.iter().map(weight).sum::<f64>();
                for hop in hops {
                    routes[hop.0.index()] += unit * weight(hop);
                    through[hop.1.index()] += unit * weight(hop);
                }
            }
        })
    }
}
