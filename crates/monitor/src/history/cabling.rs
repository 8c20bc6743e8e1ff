//! The cabling and the tables as the history stores them, and the packing of all that it stores.

use std::io::{Read, Write};
use std::sync::Arc;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use hopweave_model::{Builder, Fabric, Guid, Lfts, Lids, LinkType, NodeKind};
use serde::{Deserialize, Serialize};

use crate::Topology;

/// A kind is stored as its place here.
const KINDS: [NodeKind; 4] =
    [NodeKind::Switch, NodeKind::Adapter, NodeKind::Sharp, NodeKind::Router];

pub(super) fn pack(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory takes any bytes")
}

pub(super) fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    ZlibDecoder::new(packed).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// A node's place in the list, and a port number.
type End = (usize, u8);

/// It keeps names exactly, which no outside format does. Ids follow names, and tables follow ids.
#[derive(Serialize, Deserialize)]
struct Cabling {
    is_adaptive: bool,
    /// Each one's kind, GUID, description and number of ports.
    nodes: Vec<(usize, u64, String, u8)>,
    /// Each one's ends and type, such as `4xHDR`.
    cables: Vec<(End, End, String)>,
    port_guids: Vec<(End, u64)>,
    labels: Vec<(End, String)>,
}

pub(super) fn pack_cabling(topology: &Topology, is_adaptive: bool) -> Vec<u8> {
    let fabric = &topology.fabric;
    let end = |port| (fabric.port(port).node.index(), fabric.port(port).number);
    let node = |node| {
        let own = fabric.node(node);
        let kind = KINDS.iter().position(|&kind| kind == own.kind).unwrap_or_default();
        (kind, own.guid.0, own.name.clone(), own.ports)
    };
    let cable = |port| {
        let peer = fabric.port(port).peer.filter(|&peer| port < peer)?;
        Some((end(port), end(peer), fabric.port(port).link.to_string()))
    };
    let endpoints = fabric.endpoints().map(|endpoint| fabric.endpoint(endpoint));
    let label = |port| Some((end(port), fabric.label(port)?.to_owned()));
    let cabling = Cabling {
        is_adaptive,
        nodes: fabric.nodes().map(node).collect(),
        cables: fabric.ports().filter_map(cable).collect(),
        port_guids: endpoints.map(|own| (end(own.port), own.guid.0)).collect(),
        labels: fabric.ports().filter_map(label).collect(),
    };
    pack(&serde_json::to_vec(&cabling).expect("it has no maps"))
}

/// The cabling, which has no LIDs, and whether its switches routed adaptively.
pub(super) fn unpack_cabling(json: &[u8]) -> Option<(Arc<Topology>, bool)> {
    let cabling: Cabling = serde_json::from_slice(json).ok()?;
    let mut builder = Builder::default();
    let mut nodes = Vec::new();
    for (kind, guid, name, ports) in &cabling.nodes {
        let node = builder.add(*KINDS.get(*kind)?, Guid(*guid), name).ok()?;
        builder.reach((node, *ports)).ok()?;
        nodes.push((node, *ports));
    }
    let end = |(node, number): End| {
        nodes.get(node).filter(|(_, ports)| number <= *ports).map(|&(node, _)| (node, number))
    };
    for (near, far, link) in &cabling.cables {
        builder.join(end(*near)?, end(*far)?, LinkType::parse(link)?).ok()?;
    }
    for (port, guid) in cabling.port_guids {
        builder.set_guid(end(port)?, Guid(guid));
    }
    for (port, label) in &cabling.labels {
        builder.set_label(end(*port)?, label);
    }
    let (fabric, lids) = builder.build();
    Some((Topology::new(fabric, lids), cabling.is_adaptive))
}

/// For each host, every switch's port towards its base LID.
pub(super) fn pack_tables(fabric: &Fabric, lfts: &Lfts) -> Vec<u8> {
    pack(&Vec::from_iter(fabric.hosts().map(|host| lfts.column(host.into()))).concat())
}

pub(super) fn unpack_tables(fabric: &Fabric, packed: &[u8]) -> Option<Lfts> {
    let switches = fabric.switches().len();
    let bytes = unpack(packed).filter(|bytes| bytes.len() == switches * fabric.hosts().len())?;
    let mut lfts = Lfts::new(fabric, Lids::none(fabric).addresses());
    for (host, column) in fabric.hosts().zip(bytes.chunks(switches.max(1))) {
        lfts.column_mut(host.into()).copy_from_slice(column);
    }
    Some(lfts)
}
