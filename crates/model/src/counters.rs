//! Port counters as hardware keeps them, and what two readings of one can tell.

use std::collections::BTreeMap;

use crate::Guid;

/// What a rising counter says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The cable or a connector is bad.
    LinkError,
    /// Packets were thrown away for some other reason.
    Loss,
    /// Traffic, or waiting. No fault.
    Use,
}

use Meaning::{LinkError, Loss, Use};

/// Each counter's name, its bits in the basic attribute, and its meaning.
const COUNTERS: [(&str, u32, Meaning); 32] = [
    ("PortXmitData", 32, Use),
    ("PortRcvData", 32, Use),
    ("PortXmitWait", 32, Use),
    ("PortXmitPkts", 32, Use),
    ("PortRcvPkts", 32, Use),
    ("PortUnicastXmitPkts", 64, Use),
    ("PortUnicastRcvPkts", 64, Use),
    ("PortMulticastXmitPkts", 64, Use),
    ("PortMulticastRcvPkts", 64, Use),
    ("SymbolErrorCounter", 16, LinkError),
    ("LinkErrorRecoveryCounter", 8, LinkError),
    ("LinkDownedCounter", 8, LinkError),
    ("PortRcvErrors", 16, LinkError),
    ("LocalLinkIntegrityErrors", 4, LinkError),
    ("ExcessiveBufferOverrunErrors", 4, LinkError),
    ("PortLocalPhysicalErrors", 16, LinkError),
    ("PortMalformedPktErrors", 16, LinkError),
    ("PortBufferOverrunErrors", 16, LinkError),
    ("PortRcvRemotePhysicalErrors", 16, Loss),
    ("PortRcvSwitchRelayErrors", 16, Loss),
    ("PortXmitDiscards", 16, Loss),
    ("PortXmitConstraintErrors", 8, Loss),
    ("PortRcvConstraintErrors", 8, Loss),
    ("VL15Dropped", 16, Loss),
    ("QP1Dropped", 16, Loss),
    ("PortDLIDMappingErrors", 16, Loss),
    ("PortVLMappingErrors", 16, Loss),
    ("PortLoopingErrors", 16, Loss),
    ("PortInactiveDiscards", 16, Loss),
    ("PortNeighborMTUDiscards", 16, Loss),
    ("PortSwLifetimeLimitDiscards", 16, Loss),
    ("PortSwHOQLifetimeLimitDiscards", 16, Loss),
];

/// One of the standard counters of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter(u8);

impl Counter {
    /// Data sent, in words of 4 bytes at any link width.
    pub const XMIT_DATA: Self = Self(0);

    /// Data received, likewise.
    pub const RCV_DATA: Self = Self(1);
    /// Ticks in which the port had data and sent nothing.
    pub const XMIT_WAIT: Self = Self(2);
    /// How often the link has gone down.
    pub const LINK_DOWNED: Self = Self(11);
    /// How many there are.
    pub const COUNT: usize = COUNTERS.len();

    /// Its place among them.
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// All of them.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..COUNTERS.len() as u8).map(Self)
    }

    /// Finds a counter by its standard name, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|counter| counter.name().eq_ignore_ascii_case(name))
    }

    /// The standard name.
    pub fn name(self) -> &'static str {
        COUNTERS[usize::from(self.0)].0
    }

    /// What it says when it rises.
    #[inline]
    pub fn meaning(self) -> Meaning {
        COUNTERS[usize::from(self.0)].2
    }

    /// A value as read. An `extended` counter has 64 bits.
    #[inline]
    pub fn reading(self, value: u64, extended: bool) -> Reading {
        let bits = if extended { 64 } else { COUNTERS[usize::from(self.0)].1 };
        Reading { value, saturated: value == u64::MAX >> (64 - bits) }
    }
}

/// A counter's value. Counters stop at their maximum and never wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The count.
    pub value: u64,
    /// Whether it has stopped.
    pub saturated: bool,
}

/// What happened to a counter between two readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rise {
    /// It rose by this much.
    By(u64),
    /// It was reset or reached its maximum, and rose by at least this much.
    AtLeast(u64),
    /// It was at its maximum all the time, so nothing is known.
    Stuck,
}

impl Reading {
    /// The change from an earlier reading.
    #[inline]
    pub fn since(self, earlier: Self) -> Rise {
        match self.value.checked_sub(earlier.value) {
            None => Rise::AtLeast(self.value),
            Some(0) if self.saturated => Rise::Stuck,
            Some(rise) if self.saturated => Rise::AtLeast(rise),
            Some(rise) => Rise::By(rise),
        }
    }
}

/// How a file names a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PortKey {
    /// By a node or port GUID, and a number.
    Guid(Guid, u8),
    /// By a LID, and a number.
    Lid(u16, u8),
}

impl std::fmt::Display for PortKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Guid(guid, number) => write!(f, "{guid} port {number}"),
            Self::Lid(lid, number) => write!(f, "LID {lid} port {number}"),
        }
    }
}

/// What is known of one port at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PortSample {
    /// The counters that were read. Others are unknown, not zero.
    pub counters: BTreeMap<Counter, Reading>,
    /// The bit error rate before error correction.
    pub raw_ber: Option<f64>,
    /// The bit error rate that is left after it.
    pub effective_ber: Option<f64>,
    /// The bit error rate that is left after retransmission too.
    pub symbol_ber: Option<f64>,
    /// The errors behind that rate.
    pub symbol_errors: Option<u64>,
    /// The cable's serial number.
    pub serial: Option<String>,
}

impl PortSample {
    /// Adds what another file says of the same port. A stuck counter yields to one that is not.
    pub fn merge(&mut self, other: Self) {
        for (counter, new) in other.counters {
            let known = self.counters.entry(counter).or_insert(new);
            if !new.saturated {
                *known = new;
            }
        }
        self.raw_ber = other.raw_ber.or(self.raw_ber);
        self.effective_ber = other.effective_ber.or(self.effective_ber);
        self.symbol_ber = other.symbol_ber.or(self.symbol_ber);
        self.symbol_errors = other.symbol_errors.or(self.symbol_errors);
        self.serial = other.serial.or(self.serial.take());
    }
}

/// The ports of a fabric at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample<K = PortKey> {
    /// By port.
    pub ports: BTreeMap<K, PortSample>,
    /// Whether the tool leaves out error counters that are zero, as ibqueryerrors does.
    pub omits_zeros: bool,
}

impl<K> Default for Sample<K> {
    fn default() -> Self {
        Self { ports: BTreeMap::new(), omits_zeros: false }
    }
}
