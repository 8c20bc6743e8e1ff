//! Multicast forwarding tables.

use std::collections::BTreeMap;

use crate::{Fabric, PortId};

/// By multicast LID: the switch ports that belong to the group, in order. A switch copies a packet
/// to each of its ports in the group but the one that it came by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Multicast(pub BTreeMap<u16, Vec<PortId>>);

impl Multicast {
    /// How many groups cross a cable between switches at any of these ports.
    pub fn groups_over(&self, fabric: &Fabric, ports: &[PortId]) -> usize {
        let trunks = ports.iter().copied().filter(|&port| fabric.is_trunk(port));
        let ends: Vec<_> =
            trunks.flat_map(|port| [Some(port), fabric.port(port).peer]).flatten().collect();
        let crosses =
            |group: &&Vec<PortId>| ends.iter().any(|end| group.binary_search(end).is_ok());
        self.0.values().filter(crosses).count()
    }
}
