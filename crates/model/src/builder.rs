//! Assembles a [`Fabric`] from nodes and cables given in any order.
//!
//! Only the graph is validated. Split subnets, repeated LIDs and the like are findings.

use crate::{
    Endpoint, EndpointId, Fabric, Far, Guid, Lids, LinkType, Node, NodeId, NodeKind, Port, PortId,
    PortLid, as_text, most_common, natural_order,
};

/// The most nodes in one fabric: ten subnets of 49,151 LIDs.
pub const MAX_NODES: usize = 500_000;

/// The most ports in one fabric, idle ones included.
const MAX_PORTS: usize = 8_000_000;

/// A node of a [`Builder`]. The built fabric numbers its nodes anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeRef(u32);

impl NodeRef {
    /// How many nodes were added before this one.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A node and a port number.
pub type End = (NodeRef, u8);

/// Why nodes and cables make no graph.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// One port has two different peers.
    #[error("port {port} of \"{node}\" is cabled to both \"{first}\" and \"{second}\"")]
    #[expect(missing_docs, reason = "the message shows each field's meaning")]
    TwoCables { node: String, port: u8, first: String, second: String },
    /// A cable ends at port 0 or 255, or at its own start.
    #[error("no cable can end at port {1} of \"{0}\"")]
    BadPort(String, u8),
    /// The fabric is beyond the limits.
    #[error("the fabric has more than {MAX_NODES} nodes or {MAX_PORTS} ports")]
    TooLarge,
}

#[derive(Clone, Copy, Default)]
struct DraftPort {
    peer: Option<End>,
    reported: Option<LinkType>,
    guid: Option<Guid>,
    lid: Option<PortLid>,
}

struct DraftNode {
    node: Node,
    ports: Vec<DraftPort>,
}

/// A fabric under construction.
#[derive(Default)]
pub struct Builder {
    drafts: Vec<DraftNode>,
    ports: usize,
    labels: Vec<(End, String)>,
}

impl Builder {
    /// Adds a node. Its port count grows to fit its cables.
    pub fn add(&mut self, kind: NodeKind, guid: Guid, name: &str) -> Result<NodeRef, BuildError> {
        if self.drafts.len() == MAX_NODES {
            return Err(BuildError::TooLarge);
        }
        let port_zero = PortId::default();
        let name = name.to_owned();
        let node = Node { kind, guid, name, system: None, ports: 0, line: None, port_zero };
        self.drafts.push(DraftNode { node, ports: vec![DraftPort::default(); 2] });
        Ok(NodeRef(self.drafts.len() as u32 - 1))
    }

    /// A node, for a reader that learns of it bit by bit.
    pub fn node(&mut self, node: NodeRef) -> &mut Node {
        &mut self.drafts[node.index()].node
    }

    /// Gives other descriptions to the nodes that `name_of` knows by node or port GUID.
    pub fn rename<'a>(&mut self, name_of: impl Fn(Guid) -> Option<&'a str>) {
        // A new name may no longer tell what a node is.
        self.mark_sharp_nodes();
        for DraftNode { node, ports } in &mut self.drafts {
            let mut guids =
                std::iter::once(node.guid).chain(ports.iter().filter_map(|port| port.guid));
            if let Some(name) = guids.find_map(&name_of) {
                name.clone_into(&mut node.name);
            }
        }
    }

    /// Makes sure that the node has this port.
    pub fn reach(&mut self, (node, number): End) -> Result<(), BuildError> {
        let draft = &mut self.drafts[node.index()];
        if number == u8::MAX {
            return Err(BuildError::BadPort(draft.node.name.clone(), number));
        }
        if number > draft.node.ports {
            self.ports += usize::from(number - draft.node.ports);
            draft.node.ports = number;
            draft.ports.resize(usize::from(number) + 1, DraftPort::default());
        }
        if self.ports > MAX_PORTS { Err(BuildError::TooLarge) } else { Ok(()) }
    }

    fn port(&mut self, (node, number): End) -> &mut DraftPort {
        &mut self.drafts[node.index()].ports[usize::from(number)]
    }

    /// The other end of this port's cable, so far.
    pub fn peer(&self, (node, number): End) -> Option<End> {
        self.drafts[node.index()].ports.get(usize::from(number))?.peer
    }

    /// Cables two ports, as reported at `near`. The same cable may be given again from either end.
    pub fn cable(&mut self, near: End, far: End, link: Option<LinkType>) -> Result<(), BuildError> {
        for (end, peer) in [(near, far), (far, near)] {
            self.reach(end)?;
            let earlier = self.port(end).peer.replace(peer).filter(|&first| first != peer);
            let name = |node: NodeRef| self.drafts[node.index()].node.name.clone();
            if end.1 == 0 || end == peer {
                return Err(BuildError::BadPort(name(end.0), end.1));
            }
            if let Some((first, _)) = earlier {
                let node = name(end.0);
                let first = name(first);
                let second = name(peer.0);
                return Err(BuildError::TwoCables { node, port: end.1, first, second });
            }
        }
        self.port(near).reported = link.or(self.port(near).reported);
        Ok(())
    }

    /// Cables two ports that agree on the link's type.
    pub fn join(&mut self, a: End, b: End, link: LinkType) -> Result<(), BuildError> {
        self.cable(a, b, Some(link))?;
        self.cable(b, a, Some(link))
    }

    /// The port that owns the addresses of this end, which must exist: port 0 on a switch.
    fn addressed(&mut self, (node, number): End) -> &mut DraftPort {
        let is_switch = self.node(node).kind == NodeKind::Switch;
        self.port((node, if is_switch { 0 } else { number }))
    }

    /// Sets the port GUID of an existing port. Without one it is the node GUID, plus the port
    /// number on an adapter, as ibsim has it.
    pub fn set_guid(&mut self, end: End, guid: Guid) {
        self.addressed(end).guid = Some(guid);
    }

    /// Sets the LID of an existing port. A peer reports no LMC, so the larger LMC is kept.
    pub fn set_lid(&mut self, end: End, lid: PortLid) {
        let slot = &mut self.addressed(end).lid;
        *slot = Some(PortLid { lmc: lid.lmc.max(slot.map_or(0, |known| known.lmc)), ..lid });
    }

    /// Sets what the front panel calls an existing port.
    pub fn set_label(&mut self, end: End, label: &str) {
        self.labels.push((end, as_text(label).into_owned()));
    }

    /// Whether an adapter is the aggregation node inside a switch. Root on any host can claim its
    /// description, so it must also sit where no cable can: on the extra port after the front
    /// panel's.
    fn is_sharp(&self, DraftNode { node, ports }: &DraftNode) -> bool {
        /// Switch-IB 2, the smallest switch with SHARP, has 36 ports on its panel.
        const FIRST_INNER_PORT: u8 = 37;
        if node.kind != NodeKind::Adapter || !node.name.contains("Aggregation Node") {
            return false;
        }
        ports.iter().filter_map(|port| port.peer).any(|(peer, number)| {
            let switch = &self.drafts[peer.index()].node;
            let is_extra_port = number == switch.ports && number % 2 == 1;
            let has_guid_of_switch = matches!(node.guid.0.wrapping_sub(switch.guid.0), 8 | 16);
            switch.kind == NodeKind::Switch
                && number >= FIRST_INNER_PORT
                && (is_extra_port || has_guid_of_switch)
        })
    }

    fn mark_sharp_nodes(&mut self) {
        for draft in 0..self.drafts.len() {
            if self.is_sharp(&self.drafts[draft]) {
                self.drafts[draft].node.kind = NodeKind::Sharp;
            }
        }
    }

    /// The fabric, and the LIDs that were set.
    pub fn build(mut self) -> (Fabric, Lids) {
        for DraftNode { node, .. } in &mut self.drafts {
            node.name = match as_text(node.name.trim()) {
                name if name.is_empty() => node.guid.to_string(),
                name => name.into_owned(),
            };
        }
        self.mark_sharp_nodes();
        let mut order: Vec<usize> = (0..self.drafts.len()).collect();
        order.sort_by(|&a, &b| {
            let a = &self.drafts[a].node;
            let b = &self.drafts[b].node;
            a.kind
                .cmp(&b.kind)
                .then_with(|| natural_order(&a.name, &b.name))
                .then(a.guid.cmp(&b.guid))
        });
        let mut total = 0;
        for &draft in &order {
            let node = &mut self.drafts[draft].node;
            node.port_zero = PortId::new(total);
            total += usize::from(node.ports) + 1;
        }
        let ports = self.numbered_ports(&order, total);
        self.finish(&order, ports)
    }

    fn numbered_ports(&self, order: &[usize], total: usize) -> Vec<Port> {
        let reports = self.drafts.iter().flat_map(|draft| &draft.ports).filter_map(|p| p.reported);
        let usual = most_common(reports).unwrap_or(LinkType::DEFAULT);
        let mut ports = Vec::with_capacity(total);
        for (id, draft) in order.iter().map(|&draft| &self.drafts[draft]).enumerate() {
            for (number, port) in (0..=draft.node.ports).zip(&draft.ports) {
                let far = port.peer.map(|(node, n)| (&self.drafts[node.index()], usize::from(n)));
                let far_report = far.and_then(|(node, n)| node.ports[n].reported);
                let reports = port.reported.into_iter().chain(far_report);
                ports.push(Port {
                    node: NodeId::new(id),
                    number,
                    peer: far.map(|(far, n)| PortId::new(far.node.port_zero.index() + n)),
                    reported: port.reported,
                    link: reports.min_by_key(|link| (link.rate(), *link)).unwrap_or(usual),
                    endpoint: None,
                });
            }
        }
        ports
    }

    fn finish(mut self, order: &[usize], mut ports: Vec<Port>) -> (Fabric, Lids) {
        let switches = self.drafts.iter().filter(|d| d.node.kind == NodeKind::Switch).count();
        let mut endpoints = Vec::new();
        let mut lids = Vec::new();
        let mut hosts = 0;
        for &draft in order[switches..].iter().chain(&order[..switches]) {
            let DraftNode { node, ports: drafts } = &self.drafts[draft];
            let addressed = if node.kind == NodeKind::Switch { &drafts[..1] } else { drafts };
            for (number, draft) in addressed.iter().enumerate() {
                if node.kind == NodeKind::Switch || draft.peer.is_some() {
                    let port = PortId::new(node.port_zero.index() + number);
                    let guid = draft.guid.unwrap_or(Guid(node.guid.0.wrapping_add(number as u64)));
                    ports[port.index()].endpoint = Some(EndpointId::new(endpoints.len()));
                    endpoints.push(Endpoint { port, guid });
                    lids.push(draft.lid);
                    hosts += usize::from(node.kind == NodeKind::Adapter);
                }
            }
        }
        let far = |port: &Port| match port.peer.map(|peer| &ports[peer.index()]) {
            Some(peer) if peer.node.index() < switches => {
                Far::Switch(crate::SwitchId::new(peer.node.index()))
            }
            peer => peer.unwrap_or(port).endpoint.map_or(Far::Nothing, Far::Endpoint),
        };
        let far = ports.iter().map(far).collect();
        let labelled = self.labels.into_iter().map(|((node, number), label)| {
            let port_zero = self.drafts[node.index()].node.port_zero;
            (PortId::new(port_zero.index() + usize::from(number)), label)
        });
        let labels = labelled.collect();
        let take = |&draft: &usize| {
            let node = &mut self.drafts[draft].node;
            Node { name: std::mem::take(&mut node.name), ..*node }
        };
        let nodes = order.iter().map(take).collect();
        let planes = crate::Planes::default();
        (Fabric { nodes, ports, far, endpoints, switches, hosts, labels, planes }, Lids::new(lids))
    }
}
