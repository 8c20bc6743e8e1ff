//! Completes tables that lack some routes.

use hopweave_model::{Lfts, SwitchId};

use crate::Request;
use crate::column::outwards;

/// `old`, with every entry that does not lead to its LID taken from `whole`.
///
/// A packet follows `whole` until it meets a sound old entry, and old entries from there, so every
/// one arrives. Whether the mixture has a credit loop is for the verifier to say.
pub fn patch(request: &Request, old: &Lfts, whole: &Lfts) -> Lfts {
    let mut patched = whole.clone();
    let mut sound = Vec::new();
    for target in request.targets().into_iter().flatten() {
        let mut column = old.column(target.address).to_vec();
        column[target.switch.index()] = whole.get(target.switch, target.address);
        let keep = |switch: SwitchId| patched.set(switch, target.address, column[switch.index()]);
        outwards(&request.graph, &column, target.switch, &mut sound);
        sound.iter().copied().for_each(keep);
    }
    patched
}
