//! Hosts that are down. A repair routes them too, so that each finds balanced routes waiting, and
//! its return changes no other.

use std::collections::HashMap;

use hopweave_model::{
    Builder, Classes, EndpointId, Guid, NodeKind, Partition, PortId, PortLid, Subnet,
};

use super::Portable;

/// The subnet with the hosts of a plan that it lacks, in their ports. Returns `None` if there are
/// none.
pub(super) fn with_absent_hosts(subnet: &Subnet, plan: &Portable) -> Option<Subnet> {
    let Subnet { fabric, lids, classes } = subnet;
    let by_guid = fabric.by_guid();
    let switches =
        HashMap::<_, _>::from_iter(fabric.switches().map(|at| (fabric.node(at).guid.0, at)));
    let mut absent = Vec::new();
    for place in plan.places().filter(|place| !by_guid.contains_key(&Guid(place.guid))) {
        let port =
            place.at.and_then(|(guid, number)| fabric.port_at(*switches.get(&guid)?, number));
        let is_free =
            |&port: &PortId| fabric.port(port).number > 0 && fabric.port(port).peer.is_none();
        absent.extend(port.filter(is_free).map(|port| (place, port)));
    }
    if absent.is_empty() {
        return None;
    }

    let mut builder = Builder::default();
    let mut nodes = Vec::new();
    for node in fabric.nodes().map(|node| fabric.node(node)) {
        let id = builder.add(node.kind, node.guid, &node.name).ok()?;
        builder.reach((id, node.ports)).ok()?;
        nodes.push(id);
    }
    let end = |port: PortId| (nodes[fabric.port(port).node.index()], fabric.port(port).number);
    for endpoint in fabric.endpoints() {
        let own = fabric.endpoint(endpoint);
        builder.set_guid(end(own.port), own.guid);
        lids.get(endpoint).inspect(|&lid| builder.set_lid(end(own.port), lid));
    }
    for (near, far) in fabric.cables() {
        builder.join(end(near), end(far), fabric.port(near).link).ok()?;
    }
    for (place, port) in absent {
        let host = (builder.add(NodeKind::Adapter, Guid(place.guid), "absent").ok()?, 1);
        builder.reach(host).ok()?;
        builder.set_guid(host, Guid(place.guid));
        // Only the number of its LIDs matters.
        builder.set_lid(host, PortLid::new(place.lids.into(), place.lids.max(1).ilog2().into())?);
        builder.join(end(port), host, fabric.host_link()).ok()?;
    }
    let (whole, lids) = builder.build();

    let origins = whole.hosts().map(|host| by_guid.get(&whole.endpoint(host).guid).copied());
    let origins: Vec<Option<EndpointId>> = origins.collect();
    let partition = |own: &Partition| Partition {
        members: origins.iter().map(|host| *own.members.get((*host)?.index())?).collect(),
    };
    let classes = Classes {
        storage: origins
            .iter()
            .map(|host| host.is_some_and(|host| classes.is_storage(host)))
            .collect(),
        partitions: classes.partitions.as_ref().map(|all| all.iter().map(partition).collect()),
    };
    Some(Subnet { fabric: whole, lids, classes })
}
