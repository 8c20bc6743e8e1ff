//! One route, hop by hop, with who else uses its links.

use hopweave_load::{Installed, Workload};
use hopweave_model::{Diagnostic, EndpointId, PortId, Stop, Subnet, Vl};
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
    /// Whether minhop stands in for tables that were not given.
    pub is_estimate: bool,
    /// What the input leaves open about the route or its lanes.
    pub missing: Vec<Diagnostic>,
    /// Its SL.
    pub sl: u8,
    /// Why the packet gets no further than the last hop, if it does not arrive.
    pub stop: Option<Stop>,
    /// The rate of its slowest link.
    pub gbps: f64,
    /// The links, the sender's own first.
    pub hops: Vec<HopReport>,
}

/// Whether a host sends over a link, and whether it receives over it.
type Marks = [bool; 2];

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
        let inputs = std::iter::once(0).chain(
            ports
                .iter()
                .map(|&port| fabric.port(port).peer.map_or(0, |peer| fabric.port(peer).number)),
        );
        let vls: Vec<_> = inputs
            .zip(&ports)
            .map(|(input, &port)| routing.sl2vl.map(input, port).get(sl))
            .collect();
        if let Some(at) = vls.iter().position(|&vl| vl == Vl::DROP) {
            ports.truncate(at);
            stop = Some(Stop::DroppedSl);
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
        // By hop: its routes, and whether each host sends and receives over it.
        let mut users = vec![(0, vec![[false; 2]; fabric.endpoints().len()]); ports.len()];
        let mut path = Vec::new();
        for (senders, destination) in
            hosts.iter().flat_map(|senders| fabric.hosts().map(move |host| (senders, host)))
        {
            let others = || senders.iter().filter(|&&sender| sender != destination);
            let Some(&first) = others().next() else { continue };
            crosses(&mut path, first, destination);
            for (port, (routes, marks)) in ports.iter().zip(&mut users) {
                let is_own = |sender: &&EndpointId| fabric.endpoint(**sender).port == *port;
                let on_it = path[1..].contains(port);
                if on_it || senders.contains(&from) {
                    for sender in others().filter(|sender| on_it || is_own(sender)) {
                        (*routes, marks[sender.index()][0], marks[destination.index()][1]) =
                            (*routes + 1, true, true);
                    }
                }
            }
        }
        let hop = |((&port, vl), (routes, marks)): ((&PortId, Vl), (u64, Vec<Marks>))| {
            let others = |side: usize, own| {
                fabric
                    .hosts()
                    .filter(|&host| host != own && marks[host.index()][side])
                    .map(name)
                    .collect()
            };
            let flows = workload.iter().flat_map(|workload| &workload.flows).filter(|flow| {
                crosses(&mut path, flow.source, flow.destination);
                [flow.source, flow.destination] != [from, to] && path.contains(&port)
            });
            HopReport {
                link: LinkReport {
                    routes: Some(routes),
                    vl: Some(vl.0),
                    ..LinkReport::new(fabric, port)
                },
                other_sources: others(0, from),
                other_destinations: others(1, to),
                other_flows: flows.map(|flow| [flow.source, flow.destination].map(name)).collect(),
            }
        };
        let hops: Vec<_> = ports.iter().zip(vls).zip(users).map(hop).collect();
        let gbps = hops
            .iter()
            .map(|hop| hop.link.gbps)
            .reduce(f64::min)
            .filter(|_| stop.is_none())
            .unwrap_or(0.0);
        let missing =
            installed.unknown_groups.iter().chain(&installed.unknown_lanes).cloned().collect();
        Self {
            source: name(from),
            destination: name(to),
            is_estimate,
            missing,
            sl: sl.0,
            stop,
            gbps,
            hops,
        }
    }
}
