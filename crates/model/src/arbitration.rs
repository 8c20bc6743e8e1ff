//! VL arbitration tables.

use crate::Vl;

/// The most entries in one table.
const MAX_ENTRIES: usize = 64;

/// How a port shares its link among VLs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arbitration {
    /// Entries of a VL and a weight in blocks of 64 B. None has weight 0.
    pub high: Vec<(Vl, u8)>,
    /// The same, for when the high table is idle or has had its limit.
    pub low: Vec<(Vl, u8)>,
    /// What the high table may send in one go, in units of 4096 B. 0 is one packet, and 255 no
    /// limit.
    pub high_limit: u8,
}

impl Arbitration {
    /// Reads a table as OpenSM's options give it. An error is the remedy.
    pub fn parse_table(text: &str) -> Result<Vec<(Vl, u8)>, &'static str> {
        let entry = |entry: &str| {
            let (vl, weight) = entry.split_once(':')?;
            Some((Vl(vl.trim().parse().ok().filter(|&vl| vl < 15)?), weight.trim().parse().ok()?))
        };
        let entries: Option<Vec<_>> = text.split(',').map(entry).collect();
        let mut entries = entries.filter(|entries| entries.len() <= MAX_ENTRIES).ok_or(
            "give up to 64 entries of VL:WEIGHT, such as 0:64,1:128, with weights up to 255",
        )?;
        entries.retain(|&(_, weight)| weight > 0);
        Ok(entries)
    }

    /// Whether this VL ever gets a turn.
    pub fn serves(&self, vl: Vl) -> bool {
        self.high.iter().chain(&self.low).any(|entry| entry.0 == vl)
    }
}
