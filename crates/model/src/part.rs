//! What is left of a fabric after a loss, as a fabric of its own.

use crate::{
    Address, Addresses, Builder, Classes, EndpointId, Fabric, Graph, Lfts, Lids, Partition, PortId,
    SwitchId,
};

/// The largest subnet that is left when some cables are pulled.
pub struct Part {
    /// Its cabling. Ids are its own.
    pub fabric: Fabric,
    /// The LIDs that its endpoints had.
    pub lids: Lids,
    /// By endpoint: its id in the whole fabric.
    origin: Vec<EndpointId>,
}

impl Part {
    /// Pulls the cables at these ports, and keeps the subnet with the most hosts.
    pub fn new(whole: &Fabric, lids: &Lids, pulled: &[PortId]) -> Self {
        let fabric = whole.without_cables(pulled.iter().copied());
        let graph = Graph::new(&fabric);
        let size = |part: &Vec<_>| (part.iter().map(|&s| graph.hosts(s)).sum::<u32>(), part.len());
        let kept =
            graph.components(|_| true).into_iter().rev().max_by_key(size).unwrap_or_default();
        let mut builder = Builder::default();
        let mut nodes = vec![None; fabric.nodes().len()];
        let fits = "the whole fabric was built from more";
        let mut end_of = |builder: &mut Builder, port: PortId| {
            let id = fabric.port(port).node;
            let number = fabric.port(port).number;
            let node = fabric.node(id);
            let new = *nodes[id.index()]
                .get_or_insert_with(|| builder.add(node.kind, node.guid, &node.name).expect(fits));
            builder.reach((new, node.ports)).expect(fits);
            builder.node(new).system = node.system;
            if let Some(endpoint) = fabric.port(port).endpoint {
                builder.set_guid((new, number), fabric.endpoint(endpoint).guid);
                lids.get(endpoint).inspect(|&lid| builder.set_lid((new, number), lid));
            }
            fabric.label(port).inspect(|label| builder.set_label((new, number), label));
            (new, number)
        };
        for &switch in &kept {
            end_of(&mut builder, fabric.endpoint(fabric.endpoint_of(switch)).port);
            for port in fabric.ports_of(switch) {
                if let Some(peer) = fabric.port(port).peer {
                    let near = end_of(&mut builder, port);
                    let far = end_of(&mut builder, peer);
                    builder.join(near, far, fabric.port(port).link).expect(fits);
                }
            }
        }
        let (fabric, lids) = builder.build();
        let by_guid = whole.by_guid();
        let origin = fabric.endpoints().map(|end| by_guid[&fabric.endpoint(end).guid]).collect();
        Self { fabric, lids, origin }
    }

    /// The hosts of the whole fabric that are not in this part.
    pub fn cut_off(&self, whole: &Fabric) -> Vec<EndpointId> {
        let mut kept = vec![false; whole.endpoints().len()];
        self.origin.iter().for_each(|endpoint| kept[endpoint.index()] = true);
        whole.hosts().filter(|host| !kept[host.index()]).collect()
    }

    /// An endpoint's id in the whole fabric.
    pub fn origin(&self, endpoint: EndpointId) -> EndpointId {
        self.origin[endpoint.index()]
    }

    /// The classes of its hosts.
    pub fn classes(&self, of_whole: &Classes) -> Classes {
        let hosts = || self.fabric.hosts().map(|host| self.origin(host));
        let partition = |whole: &Partition| Partition {
            members: hosts().map(|host| whole.members[host.index()]).collect(),
        };
        Classes {
            storage: hosts().map(|host| of_whole.is_storage(host)).collect(),
            partitions: of_whole.partitions.as_ref().map(|all| all.iter().map(partition).collect()),
        }
    }

    /// Calls `each` with every entry's place in this part's tables and in the whole fabric's.
    fn entries(
        &self,
        whole: &Fabric,
        of_whole: &Addresses,
        mut each: impl FnMut([(SwitchId, Address); 2]),
    ) {
        let switches: Vec<_> = self
            .fabric
            .switches()
            .filter_map(|switch| {
                let node = whole.node_of(self.origin(self.fabric.endpoint_of(switch)));
                Some((switch, whole.as_switch(node)?))
            })
            .collect();
        let addresses = self.lids.addresses();
        for endpoint in self.fabric.endpoints() {
            for (own, other) in addresses.of(endpoint).zip(of_whole.of(self.origin(endpoint))) {
                switches.iter().for_each(|&(here, there)| each([(here, own), (there, other)]));
            }
        }
    }

    /// The whole fabric's tables, as this part's switches hold them.
    pub fn narrow(&self, whole: &Fabric, tables: &Lfts) -> Lfts {
        let mut own = Lfts::new(&self.fabric, self.lids.addresses());
        self.entries(whole, tables.addresses(), |[here, there]| {
            own.set(here.0, here.1, tables.get(there.0, there.1))
        });
        own
    }

    /// Writes this part's entries into the whole fabric's tables.
    pub fn widen(&self, whole: &Fabric, own: &Lfts, tables: &mut Lfts) {
        self.entries(whole, &tables.addresses().clone(), |[here, there]| {
            tables.set(there.0, there.1, own.get(here.0, here.1))
        });
    }
}
