//! An even split over the minimal ports: the simplest picture of adaptive routing.

use hopweave_model::{Fabric, Flow, Graph, LinkId, SwitchId, UNREACHED};

use crate::fair::Paths;

/// The most hops that the paths of one set of flows may hold, at 12 bytes each.
const MAX_HOPS: usize = 1 << 24;

/// Every switch divides its traffic for a destination evenly among the ports that lead closer.
pub struct EvenSplit<'a> {
    fabric: &'a Fabric,
    graph: &'a Graph,
}

/// The links that lead closer to one switch.
struct Closer {
    /// Reachable switches, the farthest first.
    order: Vec<SwitchId>,
    hops: Vec<u16>,
    first: Vec<usize>,
    links: Vec<LinkId>,
}

impl Closer {
    fn new(graph: &Graph, target: SwitchId) -> Self {
        let (hops, mut order) = graph.search([target]);
        order.reverse();
        let mut first = vec![0];
        let mut links = Vec::new();
        for switch in graph.switches() {
            let closer = |link: &LinkId| hops[graph.link(*link).to.index()] < hops[switch.index()];
            links.extend(graph.out(switch).filter(closer));
            first.push(links.len());
        }
        Self { order, hops, first, links }
    }

    fn from(&self, switch: SwitchId) -> &[LinkId] {
        &self.links[self.first[switch.index()]..self.first[switch.index() + 1]]
    }
}

impl<'a> EvenSplit<'a> {
    /// The split on this fabric.
    pub fn new(fabric: &'a Fabric, graph: &'a Graph) -> Self {
        Self { fabric, graph }
    }

    /// The host-pair routes on the busiest link between switches.
    pub fn max_routes(&self) -> f64 {
        let graph = self.graph;
        let mut routes = vec![0.0; graph.links().len()];
        for target in graph.switches().filter(|&switch| graph.hosts(switch) > 0) {
            let closer = Closer::new(graph, target);
            let pairs = |switch| f64::from(graph.hosts(switch)) * f64::from(graph.hosts(target));
            let mut through: Vec<_> = graph.switches().map(pairs).collect();
            for &switch in &closer.order {
                let part = through[switch.index()] / closer.from(switch).len() as f64;
                for &link in closer.from(switch) {
                    routes[link.index()] += part;
                    through[graph.link(link).to.index()] += part;
                }
            }
        }
        routes.into_iter().fold(0.0, f64::max)
    }

    pub(crate) fn paths(&self, flows: &[Flow]) -> Option<Paths> {
        let Self { fabric, graph } = *self;
        let ends = flows.iter().enumerate().filter_map(|(index, flow)| {
            Some((fabric.attachment(flow.destination)?, fabric.attachment(flow.source)?.0, index))
        });
        let mut ends: Vec<_> = ends.collect();
        ends.sort_unstable();
        let mut paths = Paths::new(flows.len());
        let mut through = vec![0.0; graph.switches().len()];
        for group in ends.chunk_by(|a, b| a.0.0 == b.0.0) {
            let closer = Closer::new(graph, group[0].0.0);
            for &((target, last), source, index) in group {
                if closer.hops[source.index()] == UNREACHED {
                    continue;
                }
                let own = fabric.endpoint(flows[index].source).port;
                let mut parts = vec![(own, 1.0), (fabric.port_at(target, last)?, 1.0)];
                let mut queue = vec![source];
                let mut next = 0;
                through[source.index()] = 1.0;
                while let Some(&switch) = queue.get(next) {
                    next += 1;
                    let links = closer.from(switch);
                    let part = std::mem::take(&mut through[switch.index()]) / links.len() as f32;
                    for link in links.iter().map(|&link| graph.link(link)) {
                        if through[link.to.index()] == 0.0 {
                            queue.push(link.to);
                        }
                        // Never zero, since zero marks a switch that is not in the queue.
                        through[link.to.index()] += part.max(f32::MIN_POSITIVE);
                        parts.push((link.port, part));
                    }
                }
                paths.set(index, parts);
                if paths.size() > MAX_HOPS {
                    return None;
                }
            }
        }
        Some(paths)
    }
}
