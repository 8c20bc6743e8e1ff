//! The cabling: nodes, ports and the endpoints that packets are addressed to.

use rustc_hash::FxHashMap;

use crate::{EndpointId, Guid, LinkType, NodeId, Planes, PortId, Rate, SwitchId, most_common};

/// What a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    /// Forwards packets by its table.
    Switch,
    /// A host's channel adapter.
    Adapter,
    /// The aggregation node inside a switch. It needs routes, but is no host.
    Sharp,
    /// A router to another subnet. It needs routes, but is no host.
    Router,
}

/// A switch, adapter, SHARP node or router.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it is.
    pub kind: NodeKind,
    /// The node GUID, or a port's where the source gives no other.
    pub guid: Guid,
    /// The node description: untrusted, but free of control characters.
    pub name: String,
    /// The system image GUID, which the chips of one chassis share, where the source gives it.
    pub system: Option<Guid>,
    /// The highest port number.
    pub ports: u8,
    /// Where its source file first shows it, for messages.
    pub line: Option<u32>,
    pub(crate) port_zero: PortId,
}

/// One port. Every node has a port 0, which only a switch uses.
#[derive(Clone, Debug)]
pub struct Port {
    /// The node it belongs to.
    pub node: NodeId,
    /// Its number on that node.
    pub number: u8,
    /// The other end of its cable.
    pub peer: Option<PortId>,
    /// The link as this end reports it.
    pub reported: Option<LinkType>,
    /// The slower of the two ends' reports, or the fabric's usual type where there is none.
    pub link: LinkType,
    /// The endpoint that it is, if it owns LIDs.
    pub endpoint: Option<EndpointId>,
}

/// A port that owns LIDs.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    /// The port itself.
    pub port: PortId,
    /// The port GUID.
    pub guid: Guid,
}

/// What a packet reaches when it leaves by a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Far {
    /// A switch, which forwards it.
    Switch(SwitchId),
    /// An endpoint. Port 0 leads to the switch's own.
    Endpoint(EndpointId),
    /// No cable.
    Nothing,
}

/// Immutable cabling. Ids follow names and GUIDs, so they do not depend on a file's order.
#[derive(Clone, Debug)]
pub struct Fabric {
    pub(crate) nodes: Vec<Node>,
    pub(crate) ports: Vec<Port>,
    pub(crate) far: Vec<Far>,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) switches: usize,
    pub(crate) hosts: usize,
    pub(crate) labels: FxHashMap<PortId, String>,
    pub(crate) planes: Planes,
}

impl Fabric {
    /// All nodes.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone + use<> {
        NodeId::range(0..self.nodes.len())
    }

    /// All switches, in natural name order.
    pub fn switches(&self) -> impl ExactSizeIterator<Item = SwitchId> + Clone + use<> {
        SwitchId::range(0..self.switches)
    }

    /// The cabled ports of adapters, in natural name order, which is how Slurm ranks hosts.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = EndpointId> + Clone + use<> {
        EndpointId::range(0..self.hosts)
    }

    /// Hosts, then SHARP nodes and routers, then switches.
    pub fn endpoints(&self) -> impl ExactSizeIterator<Item = EndpointId> + Clone + use<> {
        EndpointId::range(0..self.endpoints.len())
    }

    /// All ports, cabled or not. Those of switches come first.
    pub fn ports(&self) -> impl ExactSizeIterator<Item = PortId> + Clone + use<> {
        PortId::range(0..self.ports.len())
    }

    /// A node's ports from 1 up.
    pub fn ports_of(
        &self,
        node: impl Into<NodeId>,
    ) -> impl ExactSizeIterator<Item = PortId> + Clone {
        let node = self.node(node);
        let first = node.port_zero.index() + 1;
        PortId::range(first..first + usize::from(node.ports))
    }

    /// Looks a node up.
    #[inline]
    pub fn node(&self, node: impl Into<NodeId>) -> &Node {
        &self.nodes[node.into().index()]
    }

    /// Looks a port up.
    #[inline]
    pub fn port(&self, port: PortId) -> &Port {
        &self.ports[port.index()]
    }

    /// Looks an endpoint up.
    #[inline]
    pub fn endpoint(&self, endpoint: EndpointId) -> Endpoint {
        self.endpoints[endpoint.index()]
    }

    /// The node that has this port.
    pub fn owner(&self, port: PortId) -> &Node {
        self.node(self.port(port).node)
    }

    /// The port with this number, if the node has one.
    #[inline]
    pub fn port_at(&self, node: impl Into<NodeId>, number: u8) -> Option<PortId> {
        let node = self.node(node);
        (number <= node.ports).then(|| PortId::new(node.port_zero.index() + usize::from(number)))
    }

    /// What a packet reaches when it leaves by this port.
    #[inline]
    pub fn far(&self, port: PortId) -> Far {
        self.far[port.index()]
    }

    /// The data rate of this port's link.
    #[inline]
    pub fn rate(&self, port: PortId) -> Rate {
        self.port(port).link.rate()
    }

    /// The node as a switch, if it is one.
    #[inline]
    pub fn as_switch(&self, node: NodeId) -> Option<SwitchId> {
        (node.index() < self.switches).then(|| SwitchId::new(node.index()))
    }

    /// Whether this endpoint is an adapter's port.
    #[inline]
    pub fn is_host(&self, endpoint: EndpointId) -> bool {
        endpoint.index() < self.hosts
    }

    /// The switch's own endpoint, on port 0.
    pub fn endpoint_of(&self, switch: SwitchId) -> EndpointId {
        EndpointId::new(self.endpoints.len() - self.switches + switch.index())
    }

    /// The last switch on the way to an endpoint, and the port by which it delivers.
    #[inline]
    pub fn attachment(&self, endpoint: EndpointId) -> Option<(SwitchId, u8)> {
        let own = self.port(self.endpoint(endpoint).port);
        let port = if own.number == 0 { own } else { self.port(own.peer?) };
        Some((self.as_switch(port.node)?, port.number))
    }

    /// The hosts on each switch, in order.
    pub fn hosts_by_switch(&self) -> Vec<Vec<EndpointId>> {
        let mut hosts = vec![Vec::new(); self.switches];
        for host in self.hosts() {
            if let Some((switch, _)) = self.attachment(host) {
                hosts[switch.index()].push(host);
            }
        }
        hosts
    }

    /// Finds endpoints by port GUID, and by node GUID where that is no port's.
    pub fn by_guid(&self) -> FxHashMap<Guid, EndpointId> {
        let nodes = self.endpoints().map(|end| (self.owner(self.endpoint(end).port).guid, end));
        nodes.chain(self.endpoints().map(|end| (self.endpoint(end).guid, end))).collect()
    }

    /// The node of an endpoint.
    pub fn node_of(&self, endpoint: EndpointId) -> NodeId {
        self.port(self.endpoint(endpoint).port).node
    }

    /// Whether this port's cable joins two switches.
    pub fn is_trunk(&self, port: PortId) -> bool {
        matches!(self.far(port), Far::Switch(_)) && self.owner(port).kind == NodeKind::Switch
    }

    /// Each direction of each cable between switches.
    pub fn trunks(&self) -> impl Iterator<Item = PortId> + Clone {
        self.ports().filter(|&port| self.is_trunk(port))
    }

    /// Each cable once, a switch's end first. The internal links of SHARP nodes are not cables.
    pub fn cables(&self) -> impl Iterator<Item = (PortId, PortId)> + Clone {
        let ends = self.ports().filter_map(|port| Some((port, self.port(port).peer?)));
        ends.filter(|&(a, b)| a < b && self.owner(b).kind != NodeKind::Sharp)
    }

    /// How many nodes are of this kind.
    pub fn count(&self, kind: NodeKind) -> usize {
        self.nodes.iter().filter(|node| node.kind == kind).count()
    }

    /// The most common type of host link, against which loads are measured.
    pub fn host_link(&self) -> LinkType {
        let links = self.hosts().map(|host| self.port(self.endpoint(host).port).link);
        most_common(links).unwrap_or(LinkType::DEFAULT)
    }

    /// The node description, with the port where an adapter has several cabled.
    pub fn endpoint_name(&self, endpoint: EndpointId) -> String {
        let port = self.endpoint(endpoint).port;
        let node = self.port(port).node;
        let endpoints = self.ports_of(node).filter(|&p| self.port(p).endpoint.is_some());
        let name = &self.node(node).name;
        match endpoints.count() {
            0 | 1 => name.clone(),
            _ => format!("{name} port {}", self.port(port).number),
        }
    }

    /// What the front panel calls this port, where the source gave it.
    pub fn label(&self, port: PortId) -> Option<&str> {
        self.labels.get(&port).map(String::as_str)
    }

    /// `leaf-a port 3`, or `leaf-a port 3 (panel 2/1)`.
    pub fn port_name(&self, port: PortId) -> String {
        let panel = self.label(port).map(|label| format!(" (panel {label})")).unwrap_or_default();
        format!("{} port {}{panel}", self.owner(port).name, self.port(port).number)
    }

    /// `leaf-a port 3 -> spine-x port 1`.
    pub fn link_name(&self, port: PortId) -> String {
        let far = self.port(port).peer.map_or("nothing".to_owned(), |peer| self.port_name(peer));
        format!("{} -> {far}", self.port_name(port))
    }

    /// The rate at which two hosts could talk over an idle fabric of fast enough links.
    pub fn line_rate(&self, a: EndpointId, b: EndpointId) -> Rate {
        self.rate(self.endpoint(a).port).min(self.rate(self.endpoint(b).port))
    }

    /// The same fabric with the cables at these ports pulled. Every id keeps its meaning.
    pub fn without_cables(&self, ports: impl IntoIterator<Item = PortId>) -> Self {
        let mut fabric = self.clone();
        for port in ports {
            for end in self.port(port).peer.into_iter().flat_map(|peer| [port, peer]) {
                fabric.ports[end.index()].peer = None;
                fabric.far[end.index()] = Far::Nothing;
            }
        }
        fabric
    }

    /// Cables two ports of switches that are idle or cabled to each other, at this link type.
    pub fn lay_cable(&mut self, ends: [PortId; 2], link: LinkType) {
        for [near, far] in [ends, [ends[1], ends[0]]] {
            let switch = SwitchId::new(self.port(far).node.index());
            assert!(
                switch.index() < self.switches && self.port(near).peer.is_none_or(|p| p == far)
            );
            let port = &mut self.ports[near.index()];
            port.peer = Some(far);
            port.link = link;
            self.far[near.index()] = Far::Switch(switch);
        }
    }

    /// The planes that were merged into this fabric.
    pub fn planes(&self) -> &Planes {
        &self.planes
    }

    /// The same fabric, in which this port's cable has another width or speed.
    pub fn with_link(mut self, port: PortId, link: LinkType) -> Self {
        for end in self.port(port).peer.into_iter().chain([port]) {
            self.ports[end.index()].link = link;
            self.ports[end.index()].reported = Some(link);
        }
        self
    }

    /// The GUID by which every format knows this port: a switch's own, or an adapter's port GUID.
    pub fn port_guid(&self, port: PortId) -> Guid {
        match self.port(port) {
            Port { endpoint: Some(endpoint), number: 1.., .. } => self.endpoint(*endpoint).guid,
            _ => self.owner(port).guid,
        }
    }

    /// A digest of which port is cabled to which. Names, LIDs and rates are left out, since
    /// tables stay safe when those change.
    pub fn fingerprint(&self) -> String {
        let end = |port| (self.port_guid(port).0, self.port(port).number);
        let cabled = self.ports().filter_map(|port| Some([end(port), end(self.port(port).peer?)]));
        let mut cables: Vec<_> = cabled.collect();
        cables.sort_unstable();
        let mut hasher = blake3::Hasher::new();
        for (guid, number) in cables.into_iter().flatten() {
            hasher.update(&guid.to_le_bytes()).update(&[number]);
        }
        hasher.finalize().to_hex()[..32].to_owned()
    }
}
