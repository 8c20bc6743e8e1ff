//! Identifiers. Dense ids index one fabric's arrays; files and reports use GUIDs.

use std::fmt;

macro_rules! dense_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            /// The id at this position of its array.
            #[inline]
            pub const fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// The position in its array.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }

            /// The ids at these positions.
            #[inline]
            pub fn range(
                range: std::ops::Range<usize>,
            ) -> impl ExactSizeIterator<Item = Self> + DoubleEndedIterator + Clone {
                range.map(Self::new)
            }
        }
    };
}

dense_id! {
    /// A switch, adapter, SHARP node or router. Switches come first.
    NodeId
}
dense_id! {
    /// A switch. It has the same index as its [`NodeId`].
    SwitchId
}
dense_id! {
    /// One port of one node. As a link, it is the direction that leaves by this port.
    PortId
}
dense_id! {
    /// A port that owns LIDs. Hosts come first, in natural name order, and switches last.
    EndpointId
}
dense_id! {
    /// One of an endpoint's LIDs, as a column of the tables. Base LIDs share the endpoint's index.
    Address
}
dense_id! {
    /// One direction of a cable between two switches, in a [`Graph`](crate::Graph).
    LinkId
}

impl From<SwitchId> for NodeId {
    fn from(switch: SwitchId) -> Self {
        Self(switch.0)
    }
}

impl From<EndpointId> for Address {
    /// The endpoint's base LID.
    fn from(endpoint: EndpointId) -> Self {
        Self(endpoint.0)
    }
}

/// The factory-set identity of a node or port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

impl Guid {
    /// Reads hexadecimal, with or without `0x` and leading zeros.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
        u64::from_str_radix(digits, 16).ok().map(Self)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

impl serde::Serialize for Guid {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A unicast local identifier. Zero is reserved and multicast starts at `0xC000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Lid(u16);

impl Lid {
    /// How many unicast LIDs a subnet has, and also the highest.
    pub const COUNT: usize = 0xBFFF;

    /// Returns `None` outside the unicast range.
    pub fn new(raw: u64) -> Option<Self> {
        (1..=Self::COUNT as u64).contains(&raw).then_some(Self(raw as u16))
    }

    /// The number on the wire.
    pub fn get(self) -> u16 {
        self.0
    }
}

impl fmt::Display for Lid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A service level, 0 to 15. It never changes along a route.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Sl(pub u8);

impl Sl {
    /// Every service level.
    pub const ALL: [Self; 16] = {
        let mut all = [Self(0); 16];
        let mut sl = 0;
        while sl < all.len() {
            all[sl] = Self(sl as u8);
            sl += 1;
        }
        all
    };
}

/// A virtual lane, 0 to 15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Vl(pub u8);

impl Vl {
    /// The management lane: a data packet that is mapped to it is dropped.
    pub const DROP: Self = Self(15);
}
