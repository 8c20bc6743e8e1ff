//! Service levels and virtual lanes.

use crate::{Address, EndpointId, Fabric, PortId, Sl, Vl};

/// The SL that a sender uses for each path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathSls {
    /// One SL for all.
    Constant(Sl),
    /// By destination address.
    PerDestination(Vec<Sl>),
    /// By source and destination address.
    PerPair {
        /// Each endpoint's row. Engines give all endpoints of a switch the same one.
        row_of: Vec<u32>,
        /// The number of rows.
        rows: usize,
        /// Indexed by `address * rows + row`.
        sls: Vec<Sl>,
    },
}

impl PathSls {
    /// The SL of one path.
    #[inline]
    pub fn get(&self, from: EndpointId, to: Address) -> Sl {
        match self {
            Self::Constant(sl) => *sl,
            Self::PerDestination(sls) => sls[to.index()],
            Self::PerPair { row_of, rows, sls } => {
                sls[to.index() * rows + row_of[from.index()] as usize]
            }
        }
    }

    /// The SLs in use, in order.
    pub fn in_use(&self) -> Vec<Sl> {
        let sls = match self {
            Self::Constant(sl) => std::slice::from_ref(sl),
            Self::PerDestination(sls) | Self::PerPair { sls, .. } => sls,
        };
        let mask = sls.iter().fold(0u16, |mask, sl| mask | 1 << sl.0);
        (0..16).filter(|sl| mask >> sl & 1 == 1).map(Sl).collect()
    }
}

/// The VL of each of the 16 SLs, four bits each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VlMap(u64);

impl VlMap {
    /// OpenSM's default: SL n on VL n, and SL 15 on VL 7.
    pub const DEFAULT: Self = Self(0x7EDC_BA98_7654_3210);

    /// From a rule for each SL.
    pub fn from_fn(mut vl_of: impl FnMut(Sl) -> Vl) -> Self {
        Self((0..16).fold(0, |map, sl| map | u64::from(vl_of(Sl(sl)).0 & 15) << (4 * sl)))
    }

    /// Reads up to 16 VLs with commas between. As in OpenSM, the SLs that are left out go on VL 0.
    pub fn parse(list: &str) -> Option<Self> {
        let vls: Option<Vec<u8>> =
            list.split(',').map(|vl| vl.trim().parse().ok().filter(|&vl| vl < 16)).collect();
        vls.filter(|vls| vls.len() <= 16)
            .map(|vls| Self::from_fn(|sl| Vl(vls.get(usize::from(sl.0)).copied().unwrap_or(0))))
    }

    /// The VL of one SL.
    #[inline]
    pub fn get(self, sl: Sl) -> Vl {
        Vl((self.0 >> (4 * sl.0)) as u8 & 15)
    }
}

/// The SL-to-VL tables of all ports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sl2Vl {
    shared: VlMap,
    /// By output port, then by input port number. An empty list means the shared map.
    own: Vec<Vec<VlMap>>,
}

impl Default for Sl2Vl {
    fn default() -> Self {
        Self::shared(VlMap::DEFAULT)
    }
}

impl Sl2Vl {
    /// One map on every port.
    pub fn shared(map: VlMap) -> Self {
        Self { shared: map, own: Vec::new() }
    }

    /// The one map that all ports have, if they do.
    pub fn as_shared(&self) -> Option<VlMap> {
        self.own.is_empty().then_some(self.shared)
    }

    /// Gives each of several classes its own copy of a routing's SLs and VLs: SL `class * layers +
    /// layer` goes on VL `class * lanes` plus that of the layer.
    pub fn for_classes(&self, classes: usize, layers: usize, lanes: usize) -> Self {
        let spread = |map: &VlMap| {
            VlMap::from_fn(|sl| {
                match (usize::from(sl.0) / layers % classes, map.get(Sl(sl.0 % layers as u8))) {
                    (_, Vl::DROP) => Vl::DROP,
                    (class, vl) => Vl((class * lanes + usize::from(vl.0) % lanes) as u8),
                }
            })
        };
        Self {
            shared: spread(&self.shared),
            own: self.own.iter().map(|maps| maps.iter().map(spread).collect()).collect(),
        }
    }

    /// Sets the map from an input port number to an output. An adapter's input is 0.
    pub fn set(&mut self, fabric: &Fabric, input: u8, output: PortId, map: VlMap) {
        self.own.resize(fabric.ports().len(), Vec::new());
        let maps = &mut self.own[output.index()];
        maps.resize(maps.len().max(usize::from(input) + 1), self.shared);
        maps[usize::from(input)] = map;
    }

    /// The map from an input port number to an output.
    #[inline]
    pub fn map(&self, input: u8, output: PortId) -> VlMap {
        let own = self.own.get(output.index()).and_then(|maps| maps.get(usize::from(input)));
        own.copied().unwrap_or(self.shared)
    }

    /// Whether lanes between switches depend on both the turn and the SL, as torus-2QoS sets them.
    /// Such tables make sense only with an SL for each path.
    pub fn implies_path_sls(&self, fabric: &Fabric) -> bool {
        let is_by_sl = |map: &VlMap| (1..16).any(|sl| map.get(Sl(sl)) != map.get(Sl(0)));
        !self.own.is_empty()
            && fabric.trunks().any(|output| {
                let inputs = fabric.ports_of(fabric.port(output).node);
                let inputs = inputs.filter(|&input| fabric.port(input).peer.is_some());
                let maps = inputs.map(|input| self.map(fabric.port(input).number, output));
                let mut maps = maps.filter(is_by_sl);
                maps.next().is_some_and(|first| maps.any(|map| map != first))
            })
    }

    /// Whether any port drops any of these SLs.
    pub fn drops(&self, sls: &[Sl]) -> bool {
        let mut maps = self.own.iter().flatten().chain([&self.shared]);
        maps.any(|map| sls.iter().any(|&sl| map.get(sl) == Vl::DROP))
    }

    /// The data VLs to which any port maps any of these SLs, as bits.
    pub fn lanes_used(&self, sls: &[Sl]) -> u16 {
        let maps = self.own.iter().flatten().chain([&self.shared]);
        let vls = maps.flat_map(|map| sls.iter().map(|&sl| map.get(sl)));
        vls.filter(|&vl| vl != Vl::DROP).fold(0, |bits, vl| bits | 1 << vl.0)
    }

    /// One more than the highest VL to which a port between switches maps any of these SLs.
    pub fn lanes_between_switches(&self, fabric: &Fabric, sls: &[Sl]) -> usize {
        if self.own.is_empty() {
            return self.lanes_for(sls);
        }
        let inputs = |port| {
            fabric
                .ports_of(fabric.port(port).node)
                .filter(|&input| fabric.port(input).peer.is_some())
        };
        let maps = fabric.trunks().flat_map(|port| {
            inputs(port).map(move |input| self.map(fabric.port(input).number, port))
        });
        let vls = maps
            .flat_map(|map| sls.iter().map(move |&sl| map.get(sl)))
            .filter(|&vl| vl != Vl::DROP);
        usize::from(vls.max().unwrap_or_default().0) + 1
    }

    /// One more than the highest of [`Self::lanes_used`].
    pub fn lanes_for(&self, sls: &[Sl]) -> usize {
        self.lanes_used(sls).max(1).ilog2() as usize + 1
    }
}
