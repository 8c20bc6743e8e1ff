//! The turns that traffic can be taking, by the tables and by who receives anything.

use hopweave_model::{EndpointId, Far, PortId, SwitchId};

use crate::estimate::last_hop;
use crate::{ACTIVE, Observation};

pub(crate) struct Turns<'a> {
    seen: Observation<'a>,
    /// The hosts that may be receiving.
    pub receivers: Vec<EndpointId>,
    /// By port: the ports of the next switch that its packets can leave by, as bits. Empty if any.
    onward: Vec<[u64; 4]>,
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
        if let Some(lfts) = seen.static_tables() {
            onward = vec![[0; 4]; fabric.ports().len()];
            // By switch: its port 0, which stands for all its hosts, and by number the switch
            // behind each port.
            let leads_to = |port| match fabric.far(port) {
                Far::Switch(next) => Some(next),
                _ => None,
            };
            let rows = Vec::from_iter(fabric.switches().map(|switch| {
                let own = fabric.endpoint(fabric.endpoint_of(switch)).port;
                let ports =
                    (0..=fabric.node(switch).ports).map(|number| fabric.port_at(switch, number));
                (own.index(), Vec::from_iter(ports.map(|port| port.and_then(leads_to))))
            }));
            let mut allow = |row: usize, number: u8| {
                let bits = &mut onward[row][usize::from(number / 64)];
                // Nearly every turn is known already, and to read costs less than to write.
                if *bits >> (number % 64) & 1 == 0 {
                    *bits |= 1 << (number % 64);
                }
            };
            for to in receivers.iter().flat_map(|&host| lfts.addresses().of(host)) {
                let column = lfts.column(to);
                for ((own, behind), &number) in rows.iter().zip(column) {
                    allow(*own, number);
                    // A node's ports follow its port 0 in order.
                    if let Some(Some(next)) = behind.get(usize::from(number)) {
                        allow(own + usize::from(number), column[next.index()]);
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

    /// Whether packets from an input of a switch may leave by this output of it.
    pub fn may_turn(&self, input: PortId, output: PortId) -> bool {
        let fabric = self.seen.fabric;
        let port = fabric.port(output);
        let row = if fabric.is_trunk(input) { Some(input) } else { fabric.port_at(port.node, 0) };
        let bits = row.and_then(|row| self.onward.get(row.index()));
        Some(input) != port.peer
            && bits.is_none_or(|bits| {
                bits[usize::from(port.number / 64)] >> (port.number % 64) & 1 == 1
            })
    }

    /// The ports whose packets may next leave by this one.
    pub fn feeders(&self, output: PortId) -> impl Iterator<Item = PortId> + Clone {
        let fabric = self.seen.fabric;
        let switch = fabric.as_switch(fabric.port(output).node);
        let inputs = switch.into_iter().flat_map(|switch| self.inputs(switch));
        inputs.filter(move |&input| self.may_turn(input, output))
    }
}
