//! A distribution of the sizes of messages.

use hopweave_model::{Random, parse_bytes};

/// Payloads, each with its share of all messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Sizes(Vec<(u64, f64)>);

impl Sizes {
    /// Reads `4KiB=90,1MiB=10`. The error is the remedy.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let remedy = "give sizes from 1B to 1024GiB with weights above zero, as in 4KiB=9,1MiB=1";
        let mut sizes = Vec::new();
        for item in text.split(',') {
            let (size, weight) = item.split_once('=').unwrap_or((item, "1"));
            let size = parse_bytes(size.trim())?;
            let weight: f64 = weight.trim().trim_end_matches('%').parse().or(Err(remedy))?;
            if !(1..=1 << 40).contains(&size) || !(1e-18..1e18).contains(&weight) {
                return Err(remedy);
            }
            sizes.push((size, weight));
        }
        let total: f64 = sizes.iter().map(|size| size.1).sum();
        Ok(Self(sizes.into_iter().map(|(size, weight)| (size, weight / total)).collect()))
    }

    /// Each payload with its share.
    pub fn shares(&self) -> &[(u64, f64)] {
        &self.0
    }

    /// The payload of the next message.
    pub fn draw(&self, random: &mut Random) -> u64 {
        let mut rest = random.unit();
        for &(size, share) in &self.0 {
            rest -= share;
            if rest < 0.0 {
                return size;
            }
        }
        self.0[self.0.len() - 1].0
    }
}
