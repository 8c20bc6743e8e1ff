//! The cabling as JSON.

use hopweave_model::{Guid, Lid, LinkType, NodeKind, Subnet};
use hopweave_report::PortReport;
use serde::Serialize;

#[derive(Serialize)]
struct Address {
    port: u8,
    guid: Guid,
    lid: Option<Lid>,
    lmc: u8,
}

#[derive(Serialize)]
struct Node<'a> {
    kind: NodeKind,
    name: &'a str,
    guid: Guid,
    ports: u8,
    addresses: Vec<Address>,
}

#[derive(Serialize)]
struct Cable {
    from: PortReport,
    to: PortReport,
    link: LinkType,
    gbps: f64,
}

/// Every node and cable.
#[derive(Serialize)]
pub struct FabricRecord<'a> {
    format_version: u32,
    fingerprint: String,
    nodes: Vec<Node<'a>>,
    cables: Vec<Cable>,
}

impl<'a> FabricRecord<'a> {
    /// The record of this subnet.
    pub fn new(Subnet { fabric, lids, .. }: &'a Subnet) -> Self {
        let node = |id| {
            let ports = fabric
                .port_at(id, 0)
                .into_iter()
                .chain(fabric.ports_of(id))
                .map(|port| fabric.port(port));
            let addresses = ports.filter_map(|port| {
                let guid = fabric.endpoint(port.endpoint?).guid;
                let lid = lids.get(port.endpoint?);
                Some(Address {
                    port: port.number,
                    guid,
                    lid: lid.map(|lid| lid.base),
                    lmc: lid.map_or(0, |lid| lid.lmc),
                })
            });
            let node = fabric.node(id);
            Node {
                kind: node.kind,
                name: &node.name,
                guid: node.guid,
                ports: node.ports,
                addresses: addresses.collect(),
            }
        };
        let cable = |(a, b)| Cable {
            from: PortReport::new(fabric, a),
            to: PortReport::new(fabric, b),
            link: fabric.port(a).link,
            gbps: fabric.rate(a).gbps(),
        };
        Self {
            format_version: 1,
            fingerprint: fabric.fingerprint(),
            nodes: fabric.nodes().map(node).collect(),
            cables: fabric.cables().map(cable).collect(),
        }
    }
}
