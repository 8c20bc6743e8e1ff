//! Deals cells out to shards, and numbers each shard's ports so that a cell's lie together.

use hopweave_model::{EndpointId, Fabric, Graph, Levels, PortId, SwitchId};

/// Where a port is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub shard: u16,
    pub cell: u32,
    pub port: u32,
}

pub(crate) struct Layout {
    /// By shard: its switches.
    pub switches: Vec<Vec<SwitchId>>,
    /// By shard: each switch's ports from 0 up, and then the own ports of its hosts.
    pub ports: Vec<Vec<PortId>>,
    /// By port of the fabric.
    pub places: Vec<Place>,
}

/// An order that can be cut anywhere with few cables across: pod by pod on a tree, with the top
/// level spread evenly, and otherwise by name, which follows coordinates and groups.
fn order(fabric: &Fabric) -> Vec<SwitchId> {
    let graph = Graph::new(fabric);
    let Some(levels) = Levels::recognise(&graph) else { return fabric.switches().collect() };
    let order = levels.order(fabric, &graph);
    let mut sizes = vec![0_u64; usize::from(levels.count())];
    let mut count = |&switch: &SwitchId| {
        let size = &mut sizes[usize::from(levels.height(switch))];
        *size += 1;
        (*size - 1, switch)
    };
    let mut placed: Vec<_> = order.iter().map(&mut count).collect();
    placed.sort_by_key(|&(nth, switch)| (nth << 32) / sizes[usize::from(levels.height(switch))]);
    placed.into_iter().map(|(_, switch)| switch).collect()
}

impl Layout {
    pub fn new(fabric: &Fabric, threads: usize) -> Self {
        let shards = threads.clamp(1, fabric.switches().len().clamp(1, 256));
        let order = if shards > 1 { order(fabric) } else { fabric.switches().collect() };
        let hosts = fabric.hosts_by_switch();
        let work = |switch: SwitchId| {
            1 + fabric.ports_of(switch).filter(|&port| fabric.port(port).peer.is_some()).count()
                + hosts[switch.index()].len()
        };
        let total = order.iter().copied().map(work).sum::<usize>();
        let mut done = 0;
        let mut switches = vec![Vec::new(); shards];
        let mut ports = vec![Vec::new(); shards];
        let mut places = vec![Place::default(); fabric.ports().len()];
        for switch in order {
            let shard = done * shards / total;
            done += work(switch);
            let own = |&host: &EndpointId| fabric.endpoint(host).port;
            for port in fabric
                .port_at(switch, 0)
                .into_iter()
                .chain(fabric.ports_of(switch))
                .chain(hosts[switch.index()].iter().map(own))
            {
                places[port.index()] = Place {
                    shard: shard as u16,
                    cell: switches[shard].len() as u32,
                    port: ports[shard].len() as u32,
                };
                ports[shard].push(port);
            }
            switches[shard].push(switch);
        }
        if fabric.switches().len() == 0 {
            // Two hosts back to back make one cell.
            for host in fabric.hosts() {
                let port = fabric.endpoint(host).port;
                places[port.index()].port = ports[0].len() as u32;
                ports[0].push(port);
            }
        }
        Self { switches, ports, places }
    }
}
