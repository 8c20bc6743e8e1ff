//! Random regular graphs.

use std::collections::BTreeSet;

use hopweave_model::{Diagnostic, Random};

use crate::spec::Spec;
use crate::wiring::Wiring;

fn is_connected(count: usize, cables: &[(usize, usize)]) -> bool {
    let mut around = vec![Vec::new(); count];
    for &(a, b) in cables {
        around[a].push(b);
        around[b].push(a);
    }
    let mut reached = BTreeSet::from([0]);
    let mut stack = vec![0];
    while let Some(at) = stack.pop() {
        stack.extend(around[at].iter().filter(|&&other| reached.insert(other)));
    }
    reached.len() == count
}

/// Starts from a circulant graph, and exchanges the ends of random pairs of cables.
pub(crate) fn random(spec: &mut Spec) -> Result<Wiring, Diagnostic> {
    let count = spec.required("switches", 3..=50_000)?;
    let degree = spec.required("degree", 2..=253)?;
    let hosts = spec.number("hosts", 1..=252)?.unwrap_or(1);
    if degree >= count || count * degree % 2 == 1 {
        return Err(spec.refuse("degree must be below switches, and one of the two must be even"));
    }
    let mut wiring =
        Wiring::sized(count as f64, (count * hosts) as f64, (count * degree / 2) as f64)?;
    let ordered = |a: usize, b: usize| (a.min(b), a.max(b));
    let steps = (1..=degree / 2).chain((degree % 2 == 1).then_some(count / 2));
    let mut present: BTreeSet<_> =
        steps.flat_map(|step| (0..count).map(move |at| ordered(at, (at + step) % count))).collect();
    let mut cables = Vec::from_iter(present.clone());
    let mut random = Random::new(spec.seed, "random graph", 0);
    // The one connected graph of degree 2 is the ring.
    let mut rounds = if degree == 2 { 0 } else { 10 };
    while rounds > 0 || !is_connected(count, &cables) {
        rounds -= 1;
        for first in 0..cables.len() {
            let second = random.below(cables.len());
            let (a, b) = cables[first];
            let (c, d) = cables[second];
            let new = if random.below(2) == 0 {
                [ordered(a, c), ordered(b, d)]
            } else {
                [ordered(a, d), ordered(b, c)]
            };
            if first != second
                && new.iter().all(|cable| cable.0 != cable.1 && !present.contains(cable))
            {
                for (place, cable) in [first, second].into_iter().zip(new) {
                    present.remove(&std::mem::replace(&mut cables[place], cable));
                    present.insert(cable);
                }
            }
        }
    }
    (1..=count).for_each(|number| _ = wiring.add_leaf(format!("switch{number}"), hosts));
    present.into_iter().for_each(|(a, b)| wiring.connect(a, b));
    Ok(wiring)
}
