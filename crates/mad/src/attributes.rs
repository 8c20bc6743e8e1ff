//! The attributes that are asked for. Fields are given by their first bit and width, as in the
//! standard.

use std::sync::LazyLock;

use hopweave_model::{
    Counter, Guid, Lid, LinkType, NodeKind, PortLid, Reading, Sl, Speed, Vl, VlMap,
};

/// What can be asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the standard's")]
pub enum Attribute {
    NodeDescription,
    NodeInfo,
    SwitchInfo,
    PortInfo,
    SlToVl,
    LinearForwarding,
    MulticastForwarding,
    /// Mellanox's own, which alone tells FDR10 from QDR.
    VendorPortInfo,
    ClassPortInfo,
    PortSamplesControl,
    PortCounters,
    PortCountersExtended,
    PathRecord,
}

impl Attribute {
    pub(crate) fn id(self) -> u16 {
        match self {
            Self::ClassPortInfo => 0x01,
            Self::NodeDescription | Self::PortSamplesControl => 0x10,
            Self::NodeInfo => 0x11,
            Self::SwitchInfo | Self::PortCounters => 0x12,
            Self::PortInfo => 0x15,
            Self::SlToVl => 0x17,
            Self::LinearForwarding => 0x19,
            Self::MulticastForwarding => 0x1B,
            Self::PortCountersExtended => 0x1D,
            Self::PathRecord => 0x35,
            Self::VendorPortInfo => 0xFF90,
        }
    }
}

#[inline]
fn field(data: &[u8], bit: usize, width: usize) -> u64 {
    let word =
        u64::from_be_bytes(*data[bit / 8..].first_chunk().expect("a MAD has 192 bytes of data"));
    word << (bit % 8) >> (64 - width)
}

/// A node description, which is untrusted.
pub fn description_of(data: &[u8]) -> String {
    String::from_utf8_lossy(data[..64].split(|&byte| byte == 0).next().unwrap_or_default())
        .into_owned()
}

/// An SL-to-VL table.
pub fn sl2vl_of(data: &[u8]) -> VlMap {
    VlMap::from_fn(|sl| Vl(field(data, 4 * usize::from(sl.0), 4) as u8))
}

/// A block of a multicast table: for each of 32 groups, which of 16 ports belong to it.
pub fn multicast_masks(data: &[u8]) -> impl Iterator<Item = u16> {
    (0..32).map(|group| field(data, 16 * group, 16) as u16)
}

/// The modifier that asks for the path record between two LIDs.
pub fn path_between(source: Lid, destination: Lid) -> u32 {
    u32::from(destination.get()) << 16 | u32::from(source.get())
}

/// The SL of a path record.
pub fn sl_of_path(data: &[u8]) -> Sl {
    Sl(field(data, 428, 4) as u8)
}

/// Whether [`Attribute::VendorPortInfo`] says that a link which seems to be QDR is FDR10.
pub fn is_fdr10(data: &[u8]) -> bool {
    field(data, 127, 1) == 1
}

/// The unit of PortXmitWait, from PortSamplesControl.
pub fn tick_of(data: &[u8]) -> u8 {
    field(data, 16, 8) as u8
}

/// How far a switch's tables reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SwitchInfo {
    /// The highest unicast LID that it forwards.
    pub linear_top: u16,
    /// How many multicast LIDs may be in use, counted from the first.
    pub multicast_lids: u16,
}

impl SwitchInfo {
    /// From the attribute's bytes.
    pub fn new(data: &[u8]) -> Self {
        let capacity = field(data, 32, 16).min(0x3FFF) as u16;
        // A top of 0 is one that the subnet manager does not keep.
        let multicast_lids = match field(data, 144, 16) as u16 {
            0 => capacity,
            top => top.saturating_sub(0xBFFF).min(capacity),
        };
        Self { linear_top: field(data, 48, 16) as u16, multicast_lids }
    }
}

/// A node, as seen through one of its ports.
#[derive(Clone, Copy, Debug)]
pub struct NodeInfo {
    /// What it is.
    pub kind: NodeKind,
    /// Its highest port.
    pub ports: u8,
    /// Its own.
    pub guid: Guid,
    /// That of its chassis.
    pub system_guid: Guid,
    /// That of the port by which the query came in.
    pub port_guid: Guid,
    /// That port.
    pub entry: u8,
    /// Whether its maker has [`Attribute::VendorPortInfo`].
    pub is_mellanox: bool,
}

impl NodeInfo {
    /// From the attribute's bytes.
    pub fn new(data: &[u8]) -> Self {
        let kind = [NodeKind::Switch, NodeKind::Router]
            .get(usize::from(data[2].wrapping_sub(2)))
            .copied()
            .unwrap_or(NodeKind::Adapter);
        let [system_guid, guid, port_guid] = [32, 96, 160].map(|bit| Guid(field(data, bit, 64)));
        Self {
            kind,
            ports: data[3].min(254),
            guid,
            system_guid,
            port_guid,
            entry: data[36],
            is_mellanox: matches!(field(data, 296, 24), 0x2C9 | 0x119F),
        }
    }
}

/// A port's state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortInfo {
    /// On a switch only port 0 has any.
    pub lid: Option<PortLid>,
    /// The LID of the master subnet manager, or 0.
    pub master: u16,
    /// The SL on which to reach the master.
    pub master_sl: u8,
    /// The data VLs in operation.
    pub vls: u8,
    /// Whether it has SL-to-VL tables, which are optional. On a switch, port 0 says so for all.
    pub has_sl2vl: bool,
    /// Whether the physical link is up.
    pub is_up: bool,
    /// Whether a subnet manager has let it carry data.
    pub is_active: bool,
    /// Which of the fields of extended speeds are valid. On a switch, port 0 says so for all.
    extensions: [bool; 2],
    width: u8,
    speeds: [u8; 3],
}

impl PortInfo {
    /// From the attribute's bytes.
    pub fn new(data: &[u8]) -> Self {
        let mask = field(data, 160, 32);
        let mask2 = field(data, 480, 16);
        Self {
            lid: PortLid::new(field(data, 128, 16), field(data, 277, 3)),
            master: field(data, 144, 16) as u16,
            master_sl: field(data, 292, 4) as u8,
            vls: match field(data, 344, 4) {
                code @ 2..=4 => 1 << (code - 1),
                5 => 15,
                _ => 1,
            },
            has_sl2vl: mask & 0x40 != 0,
            is_up: field(data, 264, 4) == 5 && field(data, 260, 4) > 1,
            is_active: field(data, 260, 4) == 4,
            extensions: [mask & 0x4000 != 0, mask & 0x8000 != 0 && mask2 & 0x800 != 0],
            width: data[31],
            speeds: [(280, 4), (496, 4), (449, 2)]
                .map(|(bit, width)| field(data, bit, width) as u8),
        }
    }

    /// The link's type. `own` is port 0 of a switch, or else the port itself.
    pub fn link(&self, own: &Self) -> Option<LinkType> {
        let by_bit = |bits: u8, speeds: &[Speed]| {
            speeds.get(bits.trailing_zeros() as usize).copied().filter(|_| bits.is_power_of_two())
        };
        let speed = match (own.extensions, self.speeds) {
            ([true, true], [.., bits @ 1..=255]) => by_bit(bits, &[Speed::Xdr]),
            ([true, _], [_, bits @ 1..=255, _]) => {
                by_bit(bits, &[Speed::Fdr, Speed::Edr, Speed::Hdr, Speed::Ndr])
            }
            (_, [bits, ..]) => by_bit(bits, &[Speed::Sdr, Speed::Ddr, Speed::Qdr]),
        };
        LinkType::new(*[1, 4, 8, 12, 2].get(self.width.trailing_zeros() as usize)?, speed?)
    }
}

/// What a performance agent offers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Abilities {
    mask: u64,
    mask2: u64,
}

impl Abilities {
    /// From the bytes of its ClassPortInfo.
    pub fn new(data: &[u8]) -> Self {
        Self { mask: field(data, 16, 16), mask2: field(data, 32, 27) }
    }

    /// The fewest attributes that give the widest form of every counter, those of data first.
    pub fn attributes(self) -> &'static [Attribute] {
        match (self.mask & 0x600 != 0, self.mask2 & 2 != 0) {
            (true, true) => &[Attribute::PortCountersExtended],
            (true, false) => &[Attribute::PortCountersExtended, Attribute::PortCounters],
            (false, _) => &[Attribute::PortCounters],
        }
    }
}

/// Each counter's first bit and width in PortCounters, and its first bit in PortCountersExtended. 0
/// is none.
static PLACES: LazyLock<[(Counter, usize, usize, usize); 22]> = LazyLock::new(|| {
    [
        ("PortXmitData", 192, 32, 64),
        ("PortRcvData", 224, 32, 128),
        ("PortXmitPkts", 256, 32, 192),
        ("PortRcvPkts", 288, 32, 256),
        ("PortUnicastXmitPkts", 0, 0, 320),
        ("PortUnicastRcvPkts", 0, 0, 384),
        ("PortMulticastXmitPkts", 0, 0, 448),
        ("PortMulticastRcvPkts", 0, 0, 512),
        ("SymbolErrorCounter", 32, 16, 576),
        ("LinkErrorRecoveryCounter", 48, 8, 640),
        ("LinkDownedCounter", 56, 8, 704),
        ("PortRcvErrors", 64, 16, 768),
        ("PortRcvRemotePhysicalErrors", 80, 16, 832),
        ("PortRcvSwitchRelayErrors", 96, 16, 896),
        ("PortXmitDiscards", 112, 16, 960),
        ("PortXmitConstraintErrors", 128, 8, 1024),
        ("PortRcvConstraintErrors", 136, 8, 1088),
        ("LocalLinkIntegrityErrors", 152, 4, 1152),
        ("ExcessiveBufferOverrunErrors", 156, 4, 1216),
        ("VL15Dropped", 176, 16, 1280),
        ("PortXmitWait", 320, 32, 1344),
        ("QP1Dropped", 160, 16, 1408),
    ]
    .map(|(name, bit, width, extended)| {
        (Counter::from_name(name).expect("the model has it"), bit, width, extended)
    })
});

/// ibsim's library passes on only the first 224 bytes of a MAD, which end before the wide
/// PortXmitWait. So the lab puts that behind this mark, in bytes that PortCounters leaves unused.
const LAB_MARK: &[u8] = b"hopweave";
const LAB_MARK_AT: std::ops::Range<usize> = 48..56;

/// Gives the data of PortCounters a PortXmitWait of 64 bits, as only the lab does.
pub fn set_wide_wait(data: &mut [u8], count: u64) {
    data[LAB_MARK_AT].copy_from_slice(LAB_MARK);
    data[LAB_MARK_AT.end..][..8].copy_from_slice(&count.to_be_bytes());
}

/// Calls `each` with the counters for which this attribute is the best that the agent has.
#[inline]
pub fn counters_of(
    attribute: Attribute,
    abilities: Abilities,
    data: &[u8],
    mut each: impl FnMut(Counter, Reading),
) {
    let Abilities { mask, mask2 } = abilities;
    for (nth, &(counter, bit, width, extended)) in PLACES.iter().enumerate() {
        let is_wide = mask & if (4..8).contains(&nth) { 0x200 } else { 0x600 } != 0
            && (nth < 8 || mask2 & 2 != 0);
        let value = match attribute {
            Attribute::PortCounters
                if counter == Counter::XMIT_WAIT && data[LAB_MARK_AT] == *LAB_MARK =>
            {
                each(counter, counter.reading(field(data, 8 * LAB_MARK_AT.end, 64), true));
                continue;
            }
            Attribute::PortCountersExtended if is_wide => field(data, extended, 64),
            Attribute::PortCounters if !is_wide && width > 0 => field(data, bit, width),
            _ => continue,
        };
        // The last two are optional, and a zero from an agent that does not claim them means
        // nothing.
        if nth < 20 || value > 0 || mask & [0x1000, 0x8000][nth - 20] != 0 {
            each(counter, counter.reading(value, is_wide));
        }
    }
}
