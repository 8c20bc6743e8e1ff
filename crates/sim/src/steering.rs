//! What chooses a packet's port.

use hopweave_model::{Choices, EndpointId, Fabric, Graph, NO_ROUTE, Routing, SwitchId};
use hopweave_route::PacketRouter;

/// What chooses a packet's port. A reply, and a packet that must stay in order, never adapts.
pub enum Steering {
    /// The entry of its LID.
    Tables,
    /// Any of these, whatever the load.
    Random(Choices),
    /// Whichever of the entries of its receiver's LIDs is free first.
    Options(Options),
    /// A rule of its own, which also sets the VL.
    Router(Box<dyn PacketRouter>),
}

/// The entries of an adaptive routing, as a switch reads them: all of one host together.
pub struct Options {
    switches: usize,
    width: usize,
    /// By host, then switch: whether the base entry is a detour, that entry, the other distinct
    /// ones, and then [`NO_ROUTE`].
    rows: Vec<u8>,
}

/// The entries for one host at one switch.
pub(crate) struct Row<'a> {
    pub base: u8,
    /// Whether the base entry leads no closer to the host.
    pub is_detour: bool,
    pub others: &'a [u8],
}

impl Options {
    /// The options of this routing.
    pub fn new(fabric: &Fabric, routing: &Routing) -> Self {
        let graph = Graph::new(fabric);
        let lfts = &routing.lfts;
        let switches = fabric.switches().len();
        let width = 1 + fabric.hosts().map(|host| lfts.addresses().count(host)).max().unwrap_or(1);
        let mut rows = vec![NO_ROUTE; fabric.hosts().len() * switches * width];
        for (leaf, hosts) in
            fabric.switches().zip(fabric.hosts_by_switch()).filter(|(_, hosts)| !hosts.is_empty())
        {
            let (hops, _) = graph.search([leaf]);
            for (&host, switch) in
                hosts.iter().flat_map(|host| fabric.switches().map(move |switch| (host, switch)))
            {
                let row = &mut rows[(host.index() * switches + switch.index()) * width..][..width];
                let mut end = 1;
                let next = graph
                    .link_from(switch, lfts.get(switch, host.into()))
                    .map(|link| graph.link(link).to);
                row[0] = next.is_some_and(|next| hops[next.index()] >= hops[switch.index()]).into();
                for port in lfts.addresses().of(host).map(|to| lfts.get(switch, to)) {
                    if end == 1 || !(port == NO_ROUTE || row[1..end].contains(&port)) {
                        row[end] = port;
                        end += 1;
                    }
                }
            }
        }
        Self { switches, width, rows }
    }

    #[inline]
    fn start(&self, switch: SwitchId, host: EndpointId) -> usize {
        (host.index() * self.switches + switch.index()) * self.width
    }

    #[inline]
    pub(crate) fn prefetch(&self, switch: SwitchId, host: EndpointId) {
        prefetch_index::prefetch_index(&self.rows, self.start(switch, host));
    }

    #[inline]
    pub(crate) fn row(&self, switch: SwitchId, host: EndpointId) -> Row<'_> {
        let row = &self.rows[self.start(switch, host)..][..self.width];
        let count = row[2..].iter().take_while(|&&port| port != NO_ROUTE).count();
        Row { base: row[1], is_detour: row[0] == 1, others: &row[2..][..count] }
    }
}
