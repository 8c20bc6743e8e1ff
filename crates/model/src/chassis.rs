//! The chips of director switches, told by their descriptions or their shared system GUID.

use rustc_hash::FxHashMap;

use crate::{Fabric, Far, SwitchId};

/// The place of a chip in a director.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// A line board, which has the ports of the front panel.
    Board,
    /// A spine, which is cabled only to the boards of its chassis.
    Spine,
}

/// By switch: its slot, if it is known to be part of a director.
pub(crate) fn slots(fabric: &Fabric) -> Vec<Option<Slot>> {
    let mut slots = Vec::from_iter(fabric.switches().map(|s| slot_named(&fabric.node(s).name)));
    // Sites name ordinary switches alike, so a name counts only where the cabling bears it out.
    let named = slots.clone();
    for switch in fabric.switches().filter(|switch| named[switch.index()].is_some()) {
        let is_mate = |other: SwitchId| {
            named[other.index()].is_some_and(|slot| Some(slot) != named[switch.index()])
        };
        if !neighbours(fabric, switch).any(is_mate) {
            slots[switch.index()] = None;
        }
    }

    let mut systems = FxHashMap::<_, Vec<_>>::default();
    for switch in fabric.switches().filter(|switch| slots[switch.index()].is_none()) {
        if let Some(system) = fabric.node(switch).system.filter(|guid| guid.0 != 0) {
            systems.entry(system).or_default().push(switch);
        }
    }
    for chips in systems.values().filter(|chips| chips.len() > 2) {
        for (chip, slot) in slots_by_cabling(fabric, chips).unwrap_or_default() {
            slots[chip.index()] = Some(slot);
        }
    }
    slots
}

fn neighbours(fabric: &Fabric, switch: SwitchId) -> impl Iterator<Item = SwitchId> {
    fabric.ports_of(switch).filter_map(|port| match fabric.far(port) {
        Far::Switch(other) => Some(other),
        _ => None,
    })
}

/// Mellanox's `MF0;name:MCS8500/L01/U1` and `/S01/U1`, and QLogic's `... GUID=0x... L101` and
/// `S201A`.
fn slot_named(name: &str) -> Option<Slot> {
    let slot = if name.starts_with("MF") && name.contains(';') {
        name.rsplit('/').nth(1)?
    } else if name.contains("GUID=0x") {
        name.rsplit(' ').next()?
    } else {
        return None;
    };
    match slot.as_bytes() {
        [b'L', b'0'..=b'9', ..] => Some(Slot::Board),
        [b'S', b'0'..=b'9', ..] => Some(Slot::Spine),
        _ => None,
    }
}

/// The chips with a cable out of the chassis are boards. Their neighbours in it are spines, and
/// the rest are empty boards. Returns `None` if the chips are not cabled like that.
fn slots_by_cabling(fabric: &Fabric, chips: &[SwitchId]) -> Option<Vec<(SwitchId, Slot)>> {
    let is_inside = |switch: SwitchId| chips.binary_search(&switch).is_ok();
    let is_cabled_out = |chip: SwitchId| {
        fabric.ports_of(chip).any(|port| match fabric.far(port) {
            Far::Switch(other) => !is_inside(other),
            Far::Endpoint(endpoint) => fabric.is_host(endpoint),
            Far::Nothing => false,
        })
    };
    let outer = Vec::from_iter(chips.iter().copied().filter(|&chip| is_cabled_out(chip)));
    let slot_of = |&chip: &SwitchId| {
        let is_spine = neighbours(fabric, chip).any(|other| outer.binary_search(&other).is_ok());
        (chip, if is_spine { Slot::Spine } else { Slot::Board })
    };
    let slots = Vec::from_iter(chips.iter().map(slot_of));
    let spines = || slots.iter().filter(|(_, slot)| *slot == Slot::Spine);
    let is_director =
        spines().next().is_some() && spines().all(|(chip, _)| outer.binary_search(chip).is_err());
    is_director.then_some(slots)
}
