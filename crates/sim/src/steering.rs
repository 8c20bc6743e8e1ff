//! What chooses a packet's port.

use hopweave_model::{
    Choices, EndpointId, Fabric, Graph, NO_ROUTE, Pick, Routing, SlMasks, SwitchId,
};
use hopweave_route::PacketRouter;
use rustc_hash::FxHashMap;

use crate::queues::Packet;

/// What chooses a packet's port. A reply, and a packet that must stay in order, never adapts.
pub enum Steering {
    /// The entry of its LID.
    Tables,
    /// Any of these, whatever the load.
    Random(Choices),
    /// Whichever port of its group is free first, or the one that a hash picks.
    Options(Options),
    /// A rule of its own, which also sets the VL.
    Router(Box<dyn PacketRouter>),
}

impl Steering {
    /// What switches that hold this routing do.
    pub fn of(fabric: &Fabric, routing: &Routing) -> Self {
        match routing.groups {
            Some(_) => Self::Options(Options::new(fabric, routing)),
            None => Self::Tables,
        }
    }
}

/// The groups of a routing as a switch reads them: each host's static port with its other ports.
pub struct Options {
    switches: usize,
    /// By host, then switch: where its row starts in `rows`. Few rows differ.
    starts: Vec<u32>,
    /// Each is its flags, its number of other ports, the static port, and those others.
    rows: Vec<u8>,
    /// The SLs that use groups. Without any, a packet does if it is sent to a further LID.
    masks: Option<SlMasks>,
}

const IS_DETOUR: u8 = 1;
const IS_HASHED: u8 = 2;
const LACKS_BASE: u8 = 4;

/// The entries for one host at one switch.
pub(crate) struct Row<'a> {
    pub base: u8,
    pub others: &'a [u8],
    flags: u8,
}

impl Row<'_> {
    /// Whether the base entry leads no closer to the host.
    #[inline]
    pub fn is_detour(&self) -> bool {
        self.flags & IS_DETOUR != 0
    }

    /// Whether the static port is one of the group.
    #[inline]
    fn has_base(&self) -> bool {
        self.flags & LACKS_BASE == 0
    }
}

impl Options {
    /// The options of this routing.
    pub fn new(fabric: &Fabric, routing: &Routing) -> Self {
        let graph = Graph::new(fabric);
        let switches = fabric.switches().len();
        let mut starts = vec![0; fabric.hosts().len() * switches];
        // Hosts that are on no switch share this first row.
        let mut rows = vec![0, 0, NO_ROUTE];
        let mut known = FxHashMap::default();
        let mut row = Vec::new();
        let leaves = fabric.switches().zip(fabric.hosts_by_switch());
        for (leaf, hosts) in leaves.filter(|(_, hosts)| !hosts.is_empty()) {
            let (hops, _) = graph.search([leaf]);
            for (&host, switch) in hosts.iter().flat_map(|h| fabric.switches().map(move |s| (h, s)))
            {
                let base = routing.lfts.get(switch, host.into());
                let group =
                    routing.groups.as_ref().and_then(|groups| groups.at(switch, host.into()));
                let is_detour = routing.adaptivity.is_some()
                    && graph
                        .hop_from(switch, base)
                        .is_some_and(|(_, next)| hops[next.index()] >= hops[switch.index()]);
                let flags = [
                    (is_detour, IS_DETOUR),
                    (group.is_some_and(|group| group.pick == Pick::Hashed), IS_HASHED),
                    (group.is_some_and(|group| !group.set.contains(base)), LACKS_BASE),
                ];
                row.clear();
                row.extend([flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum(), 0, base]);
                let ports = group.iter().flat_map(|group| &group.ports);
                row.extend(ports.filter(|&&port| port != base && port != NO_ROUTE));
                row[1] = (row.len() - 3) as u8;
                starts[host.index() * switches + switch.index()] =
                    known.get(&row).copied().unwrap_or_else(|| {
                        known.insert(row.clone(), rows.len() as u32);
                        rows.extend(&row);
                        (rows.len() - row.len()) as u32
                    });
            }
        }
        Self { switches, starts, rows, masks: routing.switch_groups().map(|groups| groups.masks) }
    }

    #[inline]
    pub(crate) fn prefetch(&self, switch: SwitchId, host: EndpointId) {
        prefetch_index::prefetch_index(&self.starts, host.index() * self.switches + switch.index());
    }

    #[inline]
    pub(crate) fn row(&self, switch: SwitchId, host: EndpointId) -> Row<'_> {
        let row = &self.rows[self.starts[host.index() * self.switches + switch.index()] as usize..];
        Row { flags: row[0], base: row[2], others: &row[3..][..usize::from(row[1])] }
    }

    /// How a packet picks its port at this row, unless it takes the static one.
    #[inline]
    pub(crate) fn pick(&self, row: &Row, packet: &Packet) -> Option<Pick> {
        let Some(masks) = self.masks else {
            return (packet.to != packet.host.into()).then_some(Pick::Free);
        };
        let of_entry = if row.flags & IS_HASHED == 0 { Pick::Free } else { Pick::Hashed };
        masks.pick(packet.sl, of_entry).filter(|_| !packet.is(Packet::REPLY | Packet::ORDERED))
    }

    /// The port that a packet is steered to. One that picks by load may yet leave by another.
    #[inline]
    pub(crate) fn first_port(&self, switch: SwitchId, packet: &Packet, seed: u64) -> u8 {
        let row = self.row(switch, packet.host);
        match self.pick(&row, packet) {
            Some(Pick::Hashed) => {
                let count = row.others.len() + usize::from(row.has_base());
                // Each switch has a hash of its own, or later hops would repeat the first choice.
                let flow = (packet.source.index() as u64) << 42 ^ (packet.to.index() as u64) << 21;
                let mixed = (0..2)
                    .fold(flow ^ switch.index() as u64 ^ seed.rotate_left(13), |bits, _| {
                        (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
                    });
                row.others
                    .get((((mixed >> 32) * count as u64) >> 32) as usize)
                    .copied()
                    .unwrap_or(row.base)
            }
            Some(Pick::Free) if !row.has_base() => row.others.first().copied().unwrap_or(row.base),
            _ => row.base,
        }
    }
}
