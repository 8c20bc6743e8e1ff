//! Quantities as people write them: `100ns`, `4 KiB`, `400Gb/s`. An error is the remedy.

use crate::{LinkType, Rate, Time};

/// The longest time that input may give: far beyond any run, and far from overflow.
const MAX_PS: f64 = 1e16;

/// The number times its unit's factor. Zero needs no unit.
fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().replace('_', "");
    let number = text.trim_end_matches(|c: char| c.is_alphabetic() || c == '/');
    let unit = &text[number.len()..];
    let number = number.trim().parse::<f64>().ok()?;
    let exact = units.iter().find(|known| known.0 == unit);
    let known = exact.or_else(|| units.iter().find(|known| known.0.eq_ignore_ascii_case(unit)));
    let factor = known.map(|known| known.1).or((unit.is_empty() && number == 0.0).then_some(1.0))?;
    Some(number * factor).filter(|value| (0.0..=MAX_PS).contains(value))
}

impl Time {
    /// Reads a time, to the nearest picosecond.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let units = [
            ("ps", 1.0),
            ("ns", 1e3),
            ("us", 1e6),
            ("µs", 1e6),
            ("μs", 1e6),
            ("ms", 1e9),
            ("s", 1e12),
        ];
        let ps = scaled(text, &units)
            .ok_or("give a time of up to 10000s with its unit, such as 100ns, 2.5us or 1ms")?;
        Ok(Self(ps.round() as u64))
    }
}

impl Rate {
    /// Reads a rate, or a link type for its data rate.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let units = [
            ("Mb/s", 1.0),
            ("Gb/s", 1e3),
            ("Gbps", 1e3),
            ("Gbit/s", 1e3),
            ("Tb/s", 1e6),
            ("MB/s", 8.0),
            ("GB/s", 8e3),
        ];
        let mbps = scaled(text, &units).filter(|mbps| (100.0..=1e8).contains(mbps));
        let rate = mbps
            .map(|mbps| Self::mbps(mbps.round() as u32))
            .or_else(|| Some(LinkType::parse(text)?.rate()));
        rate.ok_or(
            "give a rate from 100Mb/s to 100Tb/s with its unit, such as 400Gb/s, or a link type \
             such as HDR",
        )
    }
}

/// Reads a size in bytes.
pub fn parse_bytes(text: &str) -> Result<u64, &'static str> {
    let [kib, mib, gib] = [10, 20, 30].map(|bits| f64::from(1 << bits));
    let units = [
        ("B", 1.0),
        ("KiB", kib),
        ("MiB", mib),
        ("GiB", gib),
        ("kB", 1e3),
        ("MB", 1e6),
        ("GB", 1e9),
    ];
    let bytes = scaled(text, &units).filter(|bytes| (bytes - bytes.round()).abs() < 1e-3);
    bytes
        .map(|bytes| bytes.round() as u64)
        .ok_or("give a whole number of bytes with its unit, such as 256B or 4KiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_need_their_units_and_bits_never_pass_for_bytes() {
        assert_eq!(
            ["1.5 us", "1500NS", "1e-3ms", "0"].map(Time::parse),
            [1_500_000, 1_500_000, 1_000_000, 0].map(|ps| Ok(Time(ps)))
        );
        assert_eq!(["4KiB", "4 kB", "0.5kib"].map(parse_bytes), [Ok(4096), Ok(4000), Ok(512)]);
        assert_eq!(
            ["400Gb/s", "400gb/s", "50GB/s", "ndr"].map(|text| Rate::parse(text).unwrap().gbps()),
            [400.0; 4]
        );
        assert!(
            ["100", "-1ns", "ns", "infs", "1h", "1,5us"]
                .iter()
                .all(|text| Time::parse(text).is_err())
        );
        assert!(
            parse_bytes("4096").is_err()
                && parse_bytes("0.5B").is_err()
                && Rate::parse("0").is_err()
        );
    }
}
