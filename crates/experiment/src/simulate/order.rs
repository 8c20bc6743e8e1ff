//! How a scenario keeps its packets in order, and what that cost.

use hopweave_model::{Diagnostic, Time};
use hopweave_sim::{OrderTally, Resend, Restore, Settings, Setup, Window};
use serde::Serialize;

use super::Network;
use super::adaptive::drain_time;
use crate::scenario::View;

/// The most that a count of packets may be.
const MOST: u64 = 1 << 20;

/// Fills in the scheme. Without a network it only sees that the keys are well formed.
pub(super) fn order(
    keys: View,
    settings: &mut Settings,
    network: Option<&Network>,
) -> Result<(), Diagnostic> {
    let Some(scheme) =
        keys.choice("order", &["none", "hybrid", "go-back-n", "buffer"].map(|name| (name, name)))?
    else {
        return Ok(());
    };
    settings.counts_disorder = true;
    if scheme == "none" {
        return Ok(());
    }
    let part = |text: &str| {
        text.parse()
            .ok()
            .filter(|part| (0.0..=1.0).contains(part))
            .ok_or("give a part from 0 to 1, such as 0.25")
    };
    settings.ordered =
        keys.get("ordered", part)?.unwrap_or(if scheme == "hybrid" { 0.25 } else { 0.0 });
    if scheme == "hybrid" {
        return Ok(());
    } else if settings.keeps_order {
        return Err(keys.refuse(
            "path-change",
            "packets are put back in order here, so a path may change with each: leave this out",
        ));
    }
    let count = |key, least| {
        let is_unlimited =
            keys.text(key).is_some_and(|text| text.eq_ignore_ascii_case("unlimited"));
        Ok::<_, Diagnostic>(
            if is_unlimited { None } else { keys.number(key, least..=MOST)? }
                .map_or(u32::MAX, |count| count as u32),
        )
    };
    let (slots, pool, resend) = match scheme {
        "go-back-n" => (0, 0, Resend::GoBack),
        _ => (
            count("reorder-slots", 0)?,
            count("reorder-pool", 0)?,
            keys.choice("resend", &[("nack", Resend::Nack), ("timeout", Resend::Timeout)])?
                .unwrap_or(Resend::Nack),
        ),
    };
    let window = match keys.text("window") {
        Some(text) if !text.eq_ignore_ascii_case("variable") => Window::Fixed(count("window", 1)?),
        None => Window::Fixed(u32::MAX),
        Some(_) if resend != Resend::GoBack => Window::Variable,
        Some(_) => {
            return Err(keys.refuse(
                "window",
                "go-back-N has no room to promise: give a number, or the order buffer",
            ));
        }
    };
    let length = |text: &str| {
        Some(Time::parse(text)?)
            .filter(|&time| time > Time(0))
            .ok_or("give a time above the loaded round trip")
    };
    let hop =
        settings.cable_delays.iter().map(|cable| cable.1).fold(settings.link_delay, Time::max)
            + settings.switch_delay;
    let usual = Time(
        32 * (network.map(|network| drain_time(network, settings)).unwrap_or_default() + hop).0,
    );
    let timeout = if resend == Resend::Nack {
        usual
    } else {
        keys.get("resend-timeout", length)?.unwrap_or(usual)
    };
    settings.restore =
        Some(Restore { slots, pool, resend, timeout, reinject: count("reinject", 1)?, window });
    Ok(())
}

/// Disorder, and the cost of its cure. Parts are for each packet that was delivered while
/// measuring.
#[derive(Clone, Debug, Serialize)]
pub struct OrderReport {
    /// By how many places of its flow an overtaken packet was behind.
    pub mean_places: Option<f64>,
    /// The most places.
    pub max_places: u32,
    /// The wait for earlier packets, which the latency includes.
    pub wait_ns: f64,
    /// The part of the packets that receivers threw away.
    pub discarded: f64,
    /// The part that arrived twice.
    pub duplicates: f64,
    /// The part that was sent again.
    pub resent: f64,
    /// NACKs for each packet.
    pub nacks: f64,
    /// The most that one host held back at a time.
    pub peak_bytes: u64,
    /// What a host needs to be sure of the room that the scheme allows, with one flow from each
    /// other host.
    pub reserved_bytes: Option<u64>,
    /// Of the packets that were marked to stay in order: the part that did not.
    pub ordered_out_of_order: Option<f64>,
}

impl OrderReport {
    pub(super) fn new(
        Setup { fabric, settings, .. }: Setup,
        tally: &OrderTally,
        packets: u64,
    ) -> Self {
        let each = |count: u64| count as f64 / packets.max(1) as f64;
        let reserved = |rules: Restore| {
            let for_each = rules.slots.min(
                if let Window::Fixed(size) = rules.window
                    && size < u32::MAX
                {
                    size - 1
                } else {
                    u32::MAX
                },
            );
            let limits = [(for_each, fabric.hosts().len() as u64 - 1), (rules.pool, 1)]
                .into_iter()
                .filter(|limit| limit.0 < u32::MAX);
            limits
                .map(|(count, times)| u64::from(count) * times * u64::from(settings.packet()))
                .min()
        };
        Self {
            mean_places: (tally.overtaken > 0)
                .then(|| tally.places as f64 / tally.overtaken as f64),
            max_places: tally.most_places,
            wait_ns: tally.waited as f64 / 1000.0 / packets.max(1) as f64,
            discarded: each(tally.discarded),
            duplicates: each(tally.duplicates),
            resent: each(tally.resent),
            nacks: each(tally.nacks),
            peak_bytes: tally.peak_bytes,
            reserved_bytes: settings.restore.map_or(Some(0), reserved),
            ordered_out_of_order: (tally.ordered[0] > 0)
                .then(|| tally.ordered[1] as f64 / tally.ordered[0] as f64),
        }
    }
}
