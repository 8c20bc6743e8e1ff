//! The turns that traffic can be taking, by the tables and by who receives anything.

use hopweave_model::{EndpointId, Far, PortId, SwitchId};

use crate::estimate::last_hop;
use crate::{ACTIVE, Observation};

pub(crate) struct Turns<'a> {
    seen: Observation<'a>,
    /// The hosts that may be receiving.
    pub receivers: Vec<EndpointId>,
    /// By port: the ports of the next switch that its packets can leave by, as bits. Empty if any.
    onward: Vec<[u128; 2]>,
}

impl<'a> Turns<'a> {
    pub fn new(seen: Observation<'a>) -> Self {
        let fabric = seen.fabric;
        let may_receive = |port: PortId| {
            let load = seen.loads[port.index()];
            load.waits() || load.busy.is_none_or(|busy| busy > ACTIVE)
        };
        let receivers = Vec::from_iter(
            fabric.hosts().filter(|&h| last_hop(fabric, h).is_some_and(may_receive)),
        );
        let mut onward = Vec::new();
        if let Some(lfts) = seen.lfts.filter(|_| !seen.is_adaptive) {
            onward = vec![[0; 2]; fabric.ports().len()];
            for to in receivers.iter().flat_map(|&host| lfts.addresses().of(host)) {
                let column = lfts.column(to);
                for (switch, &number) in fabric.switches().zip(column) {
                    let mut allow = |port: PortId, number: u8| {
                        onward[port.index()][usize::from(number / 128)] |= 1 << (number % 128)
                    };
                    // Port 0 stands for all the hosts of its switch.
                    if let Some(own) = fabric.port_at(switch, 0) {
                        allow(own, number);
                    }
                    if let Some(port) = fabric.port_at(switch, number)
                        && let Far::Switch(next) = fabric.far(port)
                    {
                        allow(port, column[next.index()]);
                    }
                }
            }
        }
        Self { seen, receivers, onward }
    }

    /// The ports that send to this switch.
    pub fn inputs(&self, switch: SwitchId) -> impl Iterator<Item = PortId> + Clone + use<'a> {
        let fabric = self.seen.fabric;
        fabric.ports_of(switch).filter_map(|port| fabric.port(port).peer)
    }

    /// The ports whose packets may next leave by this one.
    pub fn feeders(&self, output: PortId) -> impl Iterator<Item = PortId> + Clone {
        let fabric = self.seen.fabric;
        let port = self.seen.fabric.port(output);
        let may_turn = move |&input: &PortId| {
            let row =
                if fabric.is_trunk(input) { Some(input) } else { fabric.port_at(port.node, 0) };
            let bits = row.and_then(|row| self.onward.get(row.index()));
            Some(input) != port.peer
                && bits.is_none_or(|bits| {
                    bits[usize::from(port.number / 128)] >> (port.number % 128) & 1 == 1
                })
        };
        let switch = fabric.as_switch(port.node);
        switch.into_iter().flat_map(|switch| self.inputs(switch)).filter(may_turn)
    }
}
