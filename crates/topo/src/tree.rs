//! Fat trees. Both generators are extended generalised fat trees with different arities.

use hopweave_model::Diagnostic;

use crate::spec::Spec;
use crate::wiring::Wiring;

/// A level above the leaves.
#[derive(Clone, Copy)]
struct Level {
    /// How many subtrees it joins.
    children: usize,
    /// How many of its switches each switch below is cabled to.
    parents: usize,
    /// The cables to each of those.
    trunk: usize,
}

/// A folded Clos of equal switches, whose top level turns all its ports down.
pub(crate) fn fat_tree(spec: &mut Spec) -> Result<Wiring, Diagnostic> {
    let radix = spec.required("radix", 2..=254)?;
    let levels = spec.number("levels", 2..=6)?.unwrap_or(2);
    let pods = spec.number("pods", 1..=radix)?;
    let rails = spec.number("rails", 1..=radix)?.unwrap_or(1);
    let ratio = |text: &str| {
        let (down, up) = text.split_once(':').unwrap_or((text, "1"));
        Some(down.parse::<f64>().ok()? / up.parse::<f64>().ok()?).filter(|ratio| *ratio >= 1.0)
    };
    let taper = spec.parsed("taper", "a ratio of 1 or more, such as 2 or 3:1", ratio)?;
    let hosts = spec.number("hosts", 1..=radix - 1)?;
    let uplinks = spec.number("uplinks", 1..=radix - 1)?;
    let by_taper = (radix as f64 / (1.0 + taper.unwrap_or(1.0))).round() as usize;
    let uplinks = uplinks.unwrap_or(by_taper.min(radix - hosts.unwrap_or(0)));
    let hosts = hosts.unwrap_or(radix - uplinks);
    let trunk = spec.number("trunk", 1..=radix)?.unwrap_or(1);
    if radix % 2 == 1 || uplinks == 0 || hosts + uplinks > radix {
        return Err(spec
            .refuse("radix must be even, and a leaf must have room for its hosts and an uplink"));
    }
    let mut above = vec![Level { children: radix / 2, parents: radix / 2, trunk: 1 }; levels - 1];
    above[0].parents = uplinks;
    let top = &mut above[levels - 2];
    let pods = pods.unwrap_or(radix / trunk);
    if !top.parents.is_multiple_of(trunk) || pods * trunk > radix {
        return Err(spec.refuse(format!(
            "trunk must divide the {} uplinks into the top level, and pods times trunk must fit \
             the radix",
            top.parents
        )));
    }
    *top = Level { children: pods, parents: top.parents / trunk, trunk };
    let leaves: usize = above.iter().map(|level| level.children).product();
    if !leaves.is_multiple_of(rails) {
        return Err(spec.refuse(format!("{leaves} leaves do not divide into {rails} rails")));
    }
    wire(radix, hosts, rails, &above)
}

/// `k^n` hosts under `n` levels of `k^(n-1)` switches.
pub(crate) fn k_ary_n_tree(spec: &mut Spec) -> Result<Wiring, Diagnostic> {
    let k = spec.required("k", 2..=127)?;
    let n = spec.required("n", 1..=16)?;
    wire(2 * k, k, 1, &vec![Level { children: k, parents: k, trunk: 1 }; n - 1])
}

fn wire(radix: usize, hosts: usize, rails: usize, above: &[Level]) -> Result<Wiring, Diagnostic> {
    let leaves: f64 = above.iter().map(|level| level.children as f64).product();
    let mut width = leaves;
    let mut switches = leaves;
    let mut cables = 0.0;
    for level in above {
        cables += width * (level.parents * level.trunk) as f64;
        width *= level.parents as f64 / level.children as f64;
        switches += width;
    }
    let mut wiring = Wiring::sized(switches, leaves * hosts as f64, cables)?;
    let add_level = |wiring: &mut Wiring, height: usize, count: usize| -> Vec<usize> {
        let role = match height {
            0 => "leaf".to_owned(),
            1 => "spine".to_owned(),
            _ if height == above.len() => "core".to_owned(),
            _ => format!("level{}-", height + 1),
        };
        let digits = count.to_string().len();
        (1..=count).map(|n| wiring.add_switch(format!("{role}{n:0digits$}"), radix)).collect()
    };

    // Consecutive leaves are the rails of one group of machines.
    let mut below = add_level(&mut wiring, 0, leaves as usize);
    for &leaf in &below {
        (0..hosts).for_each(|n| wiring.add_adapter(leaf, leaf / rails * hosts + n, leaf % rails));
    }
    let mut tops = 1; // switches at the top of each subtree so far
    for (height, &Level { children, parents, trunk }) in above.iter().enumerate() {
        let level = add_level(&mut wiring, height + 1, below.len() / children * parents);
        for (index, &switch) in below.iter().enumerate() {
            let first = (index / tops / children * tops + index % tops) * parents;
            level[first..first + parents]
                .iter()
                .flat_map(|up| std::iter::repeat_n(up, trunk))
                .for_each(|&up| wiring.connect(switch, up));
        }
        below = level;
        tops *= parents;
    }
    Ok(wiring)
}
