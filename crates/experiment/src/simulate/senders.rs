//! A scenario's congestion control and choice of paths.

use hopweave_model::{CongestionControl, Diagnostic, VictimMask};
use hopweave_route::DrbRules;
use hopweave_sim::{PathChoice, Settings};

use super::Network;
use crate::scenario::View;

fn drb_rules(keys: View, recalls: bool) -> Result<DrbRules, Diagnostic> {
    let times = |text: &str| {
        text.parse()
            .ok()
            .filter(|times| (0.0..=1e6).contains(times))
            .ok_or("give a multiple of the idle latency, such as 2")
    };
    let mut rules = DrbRules::default();
    rules.recalls = recalls;
    rules.by_marks =
        keys.choice("drb-trigger", &[("latency", false), ("fecn", true)])?.unwrap_or(false);
    for (key, value) in [
        ("drb-upper", &mut rules.upper),
        ("drb-lower", &mut rules.lower),
        ("drb-hold", &mut rules.hold),
    ] {
        *value = keys.get(key, times)?.unwrap_or(*value);
    }
    if rules.lower <= 0.5 || rules.upper <= rules.lower.max(1.0) {
        let help = "drb-lower must be above 0.5, or two idle paths stay open, and drb-upper above \
                    that and above 1";
        return Err(keys.place(
            &["drb-lower", "drb-upper"],
            Diagnostic::error("scenario::value", "DRB cannot work between these thresholds", help),
        ));
    }
    Ok(rules)
}

/// Sets the keys that are given. Without a network it only sees that they are well formed.
fn congestion(
    keys: View,
    mut settings: CongestionControl,
    network: Option<&Network>,
) -> Result<CongestionControl, Diagnostic> {
    let byte = |key, most, usual: u8| {
        Ok::<_, Diagnostic>(keys.number(key, 0..=most)?.map_or(usual, |number| number as u8))
    };
    let mask = |text: &str| match &*text.to_lowercase() {
        "none" => Ok(VictimMask::default()),
        "hosts" => Ok(network
            .map(|network| VictimMask::of_hosts(&network.subnet.fabric))
            .unwrap_or_default()),
        _ => VictimMask::parse(text),
    };
    settings.threshold = byte("cc-threshold", 15, settings.threshold)?;
    settings.packet_size = byte("cc-packet-size", 255, settings.packet_size)?;
    settings.marking_rate = keys
        .number("cc-marking-rate", 0..=0xFFFF)?
        .map_or(settings.marking_rate, |rate| rate as u16);
    settings.victim_mask = keys.get("cc-victim-mask", mask)?.unwrap_or(settings.victim_mask);
    settings.per_sl = keys
        .choice("cc-port-control", &[("qp", false), ("sl", true), ("0", false), ("1", true)])?
        .unwrap_or(settings.per_sl);
    settings.table = keys.get("cc-cct", CongestionControl::parse_table)?.unwrap_or(settings.table);
    for reaction in &mut settings.reactions {
        reaction.timer =
            keys.number("cc-ccti-timer", 1..=0xFFFF)?.map_or(reaction.timer, |timer| timer as u16);
        reaction.increase = byte("cc-ccti-increase", 255, reaction.increase)?;
        reaction.min = byte("cc-ccti-min", settings.table.len() as u64 - 1, reaction.min)?;
    }
    Ok(settings)
}

/// Fills in what senders do. Without a network it only sees that the keys are well formed.
pub(super) fn senders(
    keys: View,
    settings: &mut Settings,
    network: Option<&Network>,
) -> Result<(), Diagnostic> {
    let modes = ["fixed", "round-robin", "random", "drb", "pr-drb"].map(|name| (name, name));
    settings.paths = match keys.choice("paths", &modes)?.unwrap_or("fixed") {
        "fixed" => PathChoice::Fixed,
        "round-robin" => PathChoice::RoundRobin,
        "random" => PathChoice::Random,
        mode => {
            settings.ack_every = keys
                .number("ack-every", 1..=1024)?
                .map_or(settings.ack_every, |count| count as u32);
            PathChoice::Drb(drb_rules(keys, mode == "pr-drb")?)
        }
    };
    if settings.paths != PathChoice::Fixed {
        settings.counts_disorder = true;
        settings.keeps_order =
            keys.choice("path-change", &[("packet", false), ("message", true)])?.unwrap_or(false);
        if network.is_some_and(|network| network.subnet.lids.lmc() == 0) {
            return Err(keys.refuse(
                "paths",
                "with LMC 0 a host has one LID, and so one path: give --lmc 2, or a plan made \
                 with it",
            ));
        }
    }
    let wish = keys.choice("congestion-control", &[("off", false), ("on", true)])?;
    let Some(network) = network else {
        // On a copy, so that keys which turn out to have no effect are still named.
        return keys.peek(|keys| {
            congestion(keys, CongestionControl::scaled(Default::default()), None).map(drop)
        });
    };
    let usual = CongestionControl::scaled(settings.packet_time(&network.subnet.fabric));
    let of_site = network
        .site
        .conf
        .as_ref()
        .map(|conf| conf.congestion_control(usual.clone()))
        .transpose()?
        .flatten();
    settings.throttles = wish.unwrap_or(of_site.is_some());
    if settings.throttles || matches!(settings.paths, PathChoice::Drb(rules) if rules.by_marks) {
        settings.congestion = Some(congestion(keys, of_site.unwrap_or(usual), Some(network))?);
    }
    Ok(())
}
