//! One route, hop by hop, with who else uses its links.

use hopweave_flow::Split;
use hopweave_load::{Installed, Workload};
use hopweave_model::{
    Diagnostic, EndpointId, Fabric, Flow, Graph, GroupSource, LinkId, PortId, Routing, Sl, Stop,
    Subnet, Vl, step,
};
use hopweave_report::LinkReport;
use serde::Serialize;

/// One link of a route.
#[derive(Clone, Debug, Serialize)]
pub struct HopReport {
    /// The link, with its VL and all the host-pair routes on it.
    #[serde(flatten)]
    pub link: LinkReport,
    /// The other hosts that send over it.
    pub other_sources: Vec<String>,
    /// The other hosts that are reached over it.
    pub other_destinations: Vec<String>,
    /// The other given flows on it, as sender and receiver.
    pub other_flows: Vec<[String; 2]>,
}

/// A route.
#[derive(Clone, Debug, Serialize)]
pub struct PathReport {
    /// The sender.
    pub source: String,
    /// The receiver.
    pub destination: String,
    /// Whether an engine of ours stands in for tables that were not given.
    pub is_estimate: bool,
    /// What the input leaves open about the route or its lanes.
    pub missing: Vec<Diagnostic>,
    /// The route's SL.
    pub sl: u8,
    /// Why the packet gets no further than the last hop, if it does not arrive.
    pub stop: Option<Stop>,
    /// The rate of its slowest link.
    pub gbps: f64,
    /// The links of the static route, the sender's own first.
    pub hops: Vec<HopReport>,
    /// Where port groups come from, if the route's SL uses any.
    pub groups: Option<GroupSource>,
    /// Under those, every link between switches that its packets may take.
    pub ways: Vec<WayReport>,
    /// The pair's part of line rate in all-to-all, under the even split and under the best.
    pub all_to_all_rates: Option<[f64; 2]>,
}

/// A link that packets may take.
#[derive(Clone, Debug, Serialize)]
pub struct WayReport {
    /// The link, with all host-pair routes on it under the even split.
    #[serde(flatten)]
    pub link: LinkReport,
    /// The part of the pair's traffic that takes it under that split.
    pub part: f64,
}

/// Why a packet that leaves the static route by some port of a group does not arrive.
fn dead_end(
    fabric: &Fabric,
    routing: &Routing,
    [from, to]: [EndpointId; 2],
    sl: Sl,
) -> Option<Stop> {
    routing.switch_groups()?;
    let mut reached = vec![fabric.attachment(from)?.0];
    let mut visited = 0;
    while let Some(&switch) = reached.get(visited) {
        visited += 1;
        let fixed = [routing.lfts.get(switch, to.into())];
        for &number in routing.choice(switch, to.into(), sl).map_or(&fixed[..], |(ports, _)| ports)
        {
            match step(fabric, switch, number, to) {
                Ok((_, next)) => reached.extend(next.filter(|next| !reached.contains(next))),
                Err(stop) => return Some(stop),
            }
        }
    }
    None
}

/// The ways of one pair, and its rates in all-to-all.
fn ways(fabric: &Fabric, routing: &Routing, flow: Flow) -> Option<(Vec<WayReport>, [f64; 2])> {
    let graph = Graph::new(fabric);
    let split = Split::of(fabric, &graph, routing)?;
    let even = split.even_routes();
    let ways = split.ways(flow);
    let rate = |routes: &[f64]| {
        let overloads = split.overloads(routes);
        1.0 / ways.iter().map(|(link, _)| overloads[link.index()]).fold(1.0, f64::max)
    };
    let report = |&(link, part): &(LinkId, f64)| {
        let routes = Some(even[link.index()].round() as u64);
        WayReport {
            link: LinkReport { routes, ..LinkReport::new(fabric, graph.link(link).port) },
            part,
        }
    };
    Some((ways.iter().map(report).collect(), [rate(&even), rate(&split.best_routes(&even))]))
}

/// The routes on one link, and by host whether it sends and receives over that link.
#[derive(Clone)]
struct Users {
    routes: u64,
    sends: Vec<bool>,
    receives: Vec<bool>,
}

impl PathReport {
    /// Follows a packet to the base LID of `to`.
    pub fn new(
        Subnet { fabric, classes, .. }: &Subnet,
        installed: &Installed,
        [from, to]: [EndpointId; 2],
        workload: Option<&Workload>,
    ) -> Self {
        let &Installed { ref routing, is_estimate, .. } = installed;
        let mut ports = Vec::new();
        let sl = routing.sls.get(from, to.into());
        let mut stop = routing.lfts.walk(fabric, from, to.into(), &mut ports).err();
        let mut vls = Vec::new();
        let mut input = 0;
        for &port in &ports {
            vls.push(routing.sl2vl.map(input, port).get(sl));
            input = fabric.port(port).peer.map_or(0, |peer| fabric.port(peer).number);
        }
        if let Some(at) = vls.iter().position(|&vl| vl == Vl::DROP) {
            ports.truncate(at);
            stop = Some(Stop::DroppedSl);
        }
        if installed.unknown_groups.is_none() {
            stop = stop.or_else(|| dead_end(fabric, routing, [from, to], sl));
        }
        if !classes.talk(from, to) {
            stop.get_or_insert(Stop::Partition);
        }
        let hosts = fabric.hosts_by_switch();
        let name = |host| fabric.endpoint_name(host);
        let crosses = |path: &mut Vec<PortId>, source, destination: EndpointId| {
            path.clear();
            _ = routing.lfts.walk(fabric, source, destination.into(), path);
        };
        let nobody = vec![false; fabric.endpoints().len()];
        let mut users =
            vec![Users { routes: 0, sends: nobody.clone(), receives: nobody }; ports.len()];
        let mut path = Vec::new();
        // The hosts of one switch share all of a route but its first link.
        for (senders, destination) in
            hosts.iter().flat_map(|senders| fabric.hosts().map(move |host| (senders, host)))
        {
            let others = || senders.iter().filter(|&&sender| sender != destination);
            let Some(&first) = others().next() else { continue };
            crosses(&mut path, first, destination);
            for (port, users) in ports.iter().zip(&mut users) {
                let is_own = |sender: &&EndpointId| fabric.endpoint(**sender).port == *port;
                let on_it = path[1..].contains(port);
                if on_it || senders.contains(&from) {
                    for sender in others().filter(|sender| on_it || is_own(sender)) {
                        users.routes += 1;
                        users.sends[sender.index()] = true;
                        users.receives[destination.index()] = true;
                    }
                }
            }
        }
        let others = |marks: &[bool], own| {
            fabric.hosts().filter(|&host| host != own && marks[host.index()]).map(name).collect()
        };
        let mut hops = Vec::new();
        for ((&port, vl), users) in ports.iter().zip(vls).zip(users) {
            let flows = workload.iter().flat_map(|workload| &workload.flows).filter(|flow| {
                crosses(&mut path, flow.source, flow.destination);
                [flow.source, flow.destination] != [from, to] && path.contains(&port)
            });
            let link = LinkReport::new(fabric, port);
            hops.push(HopReport {
                link: LinkReport { routes: Some(users.routes), vl: Some(vl.0), ..link },
                other_sources: others(&users.sends, from),
                other_destinations: others(&users.receives, to),
                other_flows: flows.map(|flow| [flow.source, flow.destination].map(name)).collect(),
            });
        }
        let slowest = hops.iter().map(|hop| hop.link.gbps).reduce(f64::min);
        let gbps = if stop.is_some() { 0.0 } else { slowest.unwrap_or(0.0) };
        let missing =
            installed.unknown_groups.iter().chain(&installed.unknown_lanes).cloned().collect();
        let [source, destination] = [from, to].map(name);
        let (ways, all_to_all_rates) = ways(fabric, routing, Flow::new(from, to)).unzip();
        let groups = routing.groups.as_ref().filter(|_| ways.is_some()).map(|groups| groups.source);
        let ways = ways.unwrap_or_default();
        Self {
            source,
            destination,
            is_estimate,
            missing,
            sl: sl.0,
            stop,
            gbps,
            hops,
            groups,
            ways,
            all_to_all_rates,
        }
    }
}
