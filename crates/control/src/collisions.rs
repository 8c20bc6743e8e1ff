//! Whether other routes could carry more, told from data counters alone.

use hopweave_model::{EndpointId, Fabric, Flow, Graph, PortId, SwitchId};

use crate::estimate::{Estimate, Pair, Round, last_hop};
use crate::turns::Turns;
use crate::{ACTIVE, FULL, Observation};

/// An input that is this busy explains a full output by itself. It is below [`FULL`], so that noise
/// cannot part the two.
const NEARLY_FULL: f32 = 0.8;
/// A link that is no busier than this has room for a flow that is held back elsewhere.
const ROOMY: f32 = 0.7;
/// A pair with less than this part of its receiver's largest share is left out of the routing.
const FAINT: f32 = 0.05;

/// By port: whether it is a full link between switches on which traffic from slower inputs has
/// merged. One flow at line rate fills each link of its way, but then has a full input at each
/// switch.
pub(crate) fn merges(seen: Observation) -> Vec<bool> {
    let fabric = seen.fabric;
    let turns = std::cell::LazyCell::new(|| Turns::new(seen));
    let mut merges = vec![false; seen.loads.len()];
    let gbps = |&port: &PortId| fabric.rate(port).gbps();
    for switch in fabric.switches() {
        let trunks = fabric.ports_of(switch).filter(|&port| fabric.is_trunk(port));
        let full = Vec::from_iter(trunks.filter(|port| seen.loads[port.index()].is_full()));
        let is_full =
            |input: &PortId| seen.loads[input.index()].busy.is_none_or(|busy| busy >= NEARLY_FULL);
        let feeders = std::collections::BTreeSet::from_iter(
            full.iter().flat_map(|&port| turns.feeders(port)).filter(is_full),
        );
        let unexplained =
            full.iter().map(gbps).sum::<f64>() - feeders.iter().map(gbps).sum::<f64>();
        if full.iter().any(|port| unexplained > 0.5 * gbps(port)) {
            for port in &full {
                merges[port.index()] = true;
            }
        }
    }
    merges
}

/// What the estimated traffic asks of the routing.
pub(crate) struct Demand {
    /// Each weight is in Gb/s, and each source stands for its switch.
    pub flows: Vec<Flow>,
    /// The part of all traffic that is held back although a shortest path with room exists.
    pub trapped: f64,
}

/// By switch: the least that the busiest link of a shortest path to `target` is busy.
fn roomiest(
    fabric: &Fabric,
    graph: &Graph,
    round: &Round,
    avoid: &[bool],
    target: SwitchId,
) -> Vec<f32> {
    let (hops, order) = graph.search([target]);
    let mut busy = vec![0.0; hops.len()];
    for &switch in &order[1..] {
        let nearer = graph.out(switch).map(|link| graph.link(link)).filter(|link| {
            hops[link.to.index()] < hops[switch.index()] && !avoid[link.port.index()]
        });
        busy[switch.index()] = nearer
            .map(|link| round.busy(fabric, link.port).max(busy[link.to.index()]))
            .fold(1.0, f32::min);
    }
    busy
}

impl Demand {
    /// A pair that crosses a full or waiting link would take more, up to what its two ends can
    /// carry.
    pub fn new(
        seen: Observation,
        graph: &Graph,
        round: &Round,
        estimate: &Estimate,
        avoid: &[PortId],
    ) -> Self {
        let fabric = seen.fabric;
        let hosts = seen.fabric.hosts_by_switch();
        let mut is_avoided = vec![false; seen.loads.len()];
        for port in avoid.iter().flat_map(|&port| fabric.port(port).peer.into_iter().chain([port]))
        {
            is_avoided[port.index()] = true;
        }
        let holds_back = |port: PortId| {
            fabric.is_trunk(port)
                && (seen.loads[port.index()].is_full() || seen.loads[port.index()].waits())
        };
        let mut demands = Vec::new();
        let mut extra = vec![0.0; hosts.len()];
        let mut trapped = 0.0;
        let mut ways = vec![None; hosts.len()];
        for own in estimate.pairs.chunk_by(|a, b| a.to == b.to) {
            let to = own[0].to;
            let top = own.iter().map(|pair| pair.share).fold(0.0, f32::max);
            let Some(port) = last_hop(fabric, to) else { continue };
            let Some((leaf, _)) = fabric.attachment(to) else { continue };
            let kept = || own.iter().filter(|pair| pair.share >= FAINT * top);
            let scale = round.received(fabric, to) / kept().map(|pair| pair.share).sum::<f32>();
            let busy = round.busy(fabric, port);
            for pair @ &Pair { from, share, .. } in kept() {
                let gbps = f64::from(share * scale);
                let is_held = busy < FULL && round.ports(fabric, pair).any(holds_back);
                let more = if is_held { gbps * f64::from(1.0 / busy - 1.0) } else { 0.0 };
                let search = || roomiest(fabric, graph, round, &is_avoided, leaf);
                if is_held && ways[leaf.index()].get_or_insert_with(search)[from.index()] < ROOMY {
                    trapped += gbps;
                }
                extra[from.index()] += more;
                demands.push((from, to, gbps, more));
            }
        }
        let room = |&host: &EndpointId| {
            let port = fabric.endpoint(host).port;
            let busy = round.busy(fabric, port);
            let has_room = busy > ACTIVE && busy < FULL;
            if has_room { f64::from(1.0 - busy) * fabric.rate(port).gbps() } else { 0.0 }
        };
        let rooms = hosts.iter().map(|hosts| hosts.iter().map(room).sum::<f64>());
        let granted = Vec::from_iter(rooms.zip(extra).map(|(room, extra)| (room / extra).min(1.0)));
        let flow = |(from, destination, gbps, more): (SwitchId, _, f64, f64)| Flow {
            source: hosts[from.index()][0],
            destination,
            weight: gbps + more * granted[from.index()],
        };
        Self {
            flows: demands.into_iter().map(flow).collect(),
            trapped: trapped / round.total(fabric).max(1e-9),
        }
    }
}
