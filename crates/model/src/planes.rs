//! XDR's planes as one fabric.
//!
//! Such a switch is four chips, and such a cable is four links of one lane, one to each chip. The
//! chips have the same cabling, so together they act as one switch with links of four lanes.

use std::collections::BTreeMap;

use crate::{Builder, End, Fabric, Guid, Lids, LinkType, NodeId, NodeKind, NodeRef, PortId, Speed};

/// What was merged into a fabric.
#[derive(Clone, Debug, Default)]
pub struct Planes {
    /// The number of planes, or 0 where there are none.
    pub count: usize,
    /// The GUIDs of each switch's chips after its first, in order.
    pub further_chips: Vec<Guid>,
}

/// `MF0;leaf1:Q3400_RA` and 2, from `MF0;leaf1:Q3400_RA/U2`.
fn chip_of(name: &str) -> Option<(&str, u8)> {
    let (switch, chip) = name.rsplit_once('/')?;
    Some((switch, chip.strip_prefix(['U', 'u'])?.parse().ok()?))
}

/// The chips of each switch that has planes, in order.
fn planarized(fabric: &Fabric) -> Vec<Vec<NodeId>> {
    let is_lane = |port| {
        let link = fabric.port(port).link;
        fabric.port(port).peer.is_some() && Some(link) == LinkType::new(1, Speed::Xdr)
    };
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for id in fabric.nodes().take(fabric.switches().len()) {
        if let Some((switch, chip)) = chip_of(&fabric.node(id).name)
            && fabric.ports_of(id).any(is_lane)
        {
            by_name.entry(switch).or_default().push((chip, id));
        }
    }
    // Switches that still have their factory name repeat their chips' numbers.
    let is_one_switch = |chips: &Vec<(u8, NodeId)>| {
        chips.len() > 1 && chips.windows(2).all(|pair| pair[0].0 < pair[1].0)
    };
    let switches = by_name.into_values().filter(is_one_switch);
    switches.map(|chips| chips.into_iter().map(|(_, id)| id).collect()).collect()
}

/// Returns `None` for a fabric without planes. A merged switch has its first chip's GUID and LID.
/// A cable that has lost a plane counts as the next narrower link, since there is none of three
/// lanes.
pub fn merge_planes(fabric: &Fabric, lids: &Lids) -> Option<(Fabric, Lids)> {
    let switches = planarized(fabric);
    let count = switches.iter().map(Vec::len).max()?;
    let mut first_chip = vec![None; fabric.nodes().len()];
    for chips in &switches {
        chips.iter().for_each(|chip| first_chip[chip.index()] = Some(chips[0]));
    }
    let is_chip = |port: PortId| first_chip[fabric.port(port).node.index()].is_some();
    // The port that stands for this one. An adapter's ports of one GUID are one port.
    let merged = |port: PortId| {
        let own = fabric.port(port);
        let is_twin = |&other: &PortId| {
            fabric.port(other).peer.is_some_and(is_chip)
                && fabric.port_guid(other) == fabric.port_guid(port)
        };
        match first_chip[own.node.index()] {
            Some(first) => (first, own.number),
            None if own.endpoint.is_some() && own.peer.is_some_and(is_chip) => {
                let first = fabric.ports_of(own.node).find(is_twin).unwrap_or(port);
                (own.node, fabric.port(first).number)
            }
            None => (own.node, own.number),
        }
    };
    let mut cables = BTreeMap::<_, Vec<_>>::new();
    for (a, b) in fabric.cables() {
        let mut ends = [a, b];
        ends.sort_by_key(|&port| merged(port));
        let is_inner_node = |[chip, other]: [PortId; 2]| {
            let is_further = merged(chip).0 != fabric.port(chip).node;
            is_further && matches!(fabric.owner(other).kind, NodeKind::Sharp | NodeKind::Router)
        };
        // The ring that joins a switch's chips carries management alone.
        if !(is_chip(a) && merged(a).0 == merged(b).0 || is_inner_node(ends)) {
            cables.entry(ends.map(merged)).or_default().push(ends);
        }
    }

    let mut builder = Builder::default();
    let mut nodes: Vec<Option<NodeRef>> = vec![None; fabric.nodes().len()];
    let mut end_of = |builder: &mut Builder, port: PortId| -> Option<End> {
        let (id, number) = merged(port);
        let node = fabric.node(id);
        let name = chip_of(&node.name).filter(|_| is_chip(port)).map_or(&*node.name, |chip| chip.0);
        if nodes[id.index()].is_none() {
            let new = builder.add(node.kind, node.guid, name).ok()?;
            builder.node(new).line = node.line;
            builder.node(new).system = node.system;
            nodes[id.index()] = Some(new);
        }
        let new = nodes[id.index()]?;
        builder
            .reach((new, if node.kind == NodeKind::Switch { node.ports } else { number }))
            .ok()?;
        if let Some(endpoint) = fabric.port(port).endpoint.filter(|_| fabric.port(port).node == id)
        {
            builder.set_guid((new, number), fabric.endpoint(endpoint).guid);
            lids.get(endpoint).inspect(|&lid| builder.set_lid((new, number), lid));
        }
        fabric.label(port).inspect(|label| builder.set_label((new, number), label));
        Some((new, number))
    };
    for switch in fabric.switches() {
        end_of(&mut builder, fabric.endpoint(fabric.endpoint_of(switch)).port)?;
    }
    for links in cables.values() {
        let [a, b] = links[0];
        let one = fabric.port(a).link;
        let widths = (1..=links.len() as u64).rev().filter(|_| links.len() > 1);
        let link = widths.filter_map(|lanes| LinkType::new(lanes, one.speed)).next().unwrap_or(one);
        let ends = [end_of(&mut builder, a)?, end_of(&mut builder, b)?];
        // Planes that are cabled differently make no one fabric.
        builder.join(ends[0], ends[1], link).ok()?;
    }
    let further = switches.iter().flat_map(|chips| &chips[1..]);
    let mut further_chips = Vec::from_iter(further.map(|&chip| fabric.node(chip).guid));
    further_chips.sort_unstable();
    let (mut whole, lids) = builder.build();
    whole.planes = Planes { count, further_chips };
    Some((whole, lids))
}
