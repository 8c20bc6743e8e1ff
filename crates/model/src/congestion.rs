//! The settings of InfiniBand's congestion control, in the units of the standard and of OpenSM.

use crate::{Fabric, Time};

/// OpenSM takes no more.
const MAX_ENTRIES: usize = 128;

/// The ports, by number, that mark packets even while they wait for credits. All switches get the
/// same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VictimMask([u128; 2]);

impl VictimMask {
    /// Every port number at which some switch has a host.
    pub fn of_hosts(fabric: &Fabric) -> Self {
        let mut mask = Self::default();
        for (_, port) in fabric.hosts().filter_map(|host| fabric.attachment(host)) {
            mask.0[usize::from(port / 128)] |= 1 << (port % 128);
        }
        mask
    }

    /// Reads hexadecimal. An error is the remedy.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
        let digits = Some(format!("{digits:0>64}"))
            .filter(|padded| padded.len() == 64 && padded.is_ascii() && !digits.is_empty());
        let half = |at: usize| u128::from_str_radix(&digits.as_ref()?[at..at + 32], 16).ok();
        half(32)
            .zip(half(0))
            .map(|(low, high)| Self([low, high]))
            .ok_or("give up to 64 hexadecimal digits, with bit n for port n")
    }

    /// Whether this port is in it.
    #[inline]
    pub fn has(self, port: u8) -> bool {
        self.0[usize::from(port / 128)] >> (port % 128) & 1 == 1
    }
}

impl std::fmt::Display for VictimMask {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "0x{:032X}{:032X}", self.0[1], self.0[0])
    }
}

/// How the senders of one SL move through the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reaction {
    /// The index falls by one in each period of this many 1.024 us. At 0 it never falls.
    pub timer: u16,
    /// Each BECN raises it by this much.
    pub increase: u8,
    /// It stays at this or above.
    pub min: u8,
}

impl Reaction {
    /// The timer's period.
    pub fn period(self) -> Time {
        Time::ns(1024 * u64::from(self.timer))
    }
}

/// What switches and adapters are set to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CongestionControl {
    /// 0 never marks, 1 marks late and 15 early.
    pub threshold: u8,
    /// The mean number of packets between two that are marked.
    pub marking_rate: u16,
    /// In credits. No smaller packet is marked.
    pub packet_size: u8,
    /// See [`VictimMask`].
    pub victim_mask: VictimMask,
    /// Whether a port has one index for each SL, and not one for each queue pair.
    pub per_sl: bool,
    /// By SL.
    pub reactions: [Reaction; 16],
    /// By index: a shift and a multiplier. The pause after a packet is its time, shifted right and
    /// multiplied.
    pub table: Vec<(u8, u16)>,
}

impl CongestionControl {
    /// The defaults for links on which a full packet takes this time. The timer is 150 packet
    /// times.
    pub fn scaled(packet: Time) -> Self {
        let timer = (150 * packet.0 / Time::ns(1024).0).clamp(1, u16::MAX.into()) as u16;
        let reactions = [Reaction { timer, increase: 1, min: 0 }; 16];
        let table = Self::quadratic(10);
        Self {
            threshold: 8,
            marking_rate: 1,
            packet_size: 2,
            victim_mask: VictimMask::default(),
            per_sl: false,
            reactions,
            table,
        }
    }

    /// A table whose pauses rise with the square of the index, to this many packet times.
    pub fn quadratic(last: usize) -> Vec<(u8, u16)> {
        let top = (MAX_ENTRIES - 1).pow(2);
        (0..MAX_ENTRIES)
            .map(|index| (3, ((8 * last * index * index + top / 2) / top) as u16))
            .collect()
    }

    /// Reads a table as OpenSM's options give it, or `quadratic:N`. An error is the remedy.
    pub fn parse_table(text: &str) -> Result<Vec<(u8, u16)>, &'static str> {
        let entry = |entry: &str| {
            let (shift, multiplier) = entry.split_once(':')?;
            Some((
                shift.trim().parse().ok().filter(|&shift| shift < 4)?,
                multiplier.trim().parse().ok().filter(|&times| times < 1 << 14)?,
            ))
        };
        match text.to_lowercase().strip_prefix("quadratic:") {
            Some(last) => last
                .trim()
                .parse()
                .ok()
                .filter(|last| (1..=1000).contains(last))
                .map(Self::quadratic),
            None => text
                .split(',')
                .map(entry)
                .collect::<Option<Vec<_>>>()
                .filter(|table| table.len() <= MAX_ENTRIES),
        }
        .ok_or(
            "give up to 128 entries of SHIFT:MULTIPLIER, at most 3:16383; or quadratic:N, which \
             ends at a pause of N packets, up to 1000",
        )
    }

    /// The pause at this index, after a packet that took this time.
    #[inline]
    pub fn pause(&self, index: u8, packet: Time) -> Time {
        let (shift, multiplier) = self.table[usize::from(index).min(self.table.len() - 1)];
        Time((packet.0 >> shift) * u64::from(multiplier))
    }
}
