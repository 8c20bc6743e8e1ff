//! Uplinks that are missing or misplaced, and the switches that many of them have in common.

use std::collections::{BTreeMap, BTreeSet};

use hopweave_model::{PortId, SwitchId, counted, most_common};

use super::absent::Absences;
use super::case::{idle_port, port_numbers};
use super::tree::{Tree, standard};
use super::{Case, Finding, Rank, Repair, Spot, Subject};

const RECONNECT: &str = "reseat both ends of this cable; replace it if the link stays down";

/// A switch is a common cause if chance would single out any of its level less often than this.
const CHANCE: f64 = 0.02;

/// A switch with fewer uplinks than its peers.
struct Short {
    switch: SwitchId,
    /// The uplinks that it lacks, other than those to a missing switch.
    lacking: usize,
    bundles: Vec<Bundle>,
}

/// The cables that a switch lacks to one parent.
struct Bundle {
    parent: SwitchId,
    usual: usize,
    ends: Vec<[Spot; 2]>,
}

fn bundles(tree: &Tree, switch: SwitchId) -> Vec<Bundle> {
    let siblings = tree.siblings(switch);
    let mut bundles = Vec::new();
    for (parent, usual) in tree.pattern(&siblings) {
        let has = tree.between(switch, parent).len();
        if has < usual {
            let ends = tree.likely_ends(switch, parent, &siblings, usual - has);
            bundles.push(Bundle { parent, usual, ends });
        }
    }
    bundles
}

/// `no cable to spine1, where its peers have 2`.
fn in_words(tree: &Tree, has: usize, usual: usize, parent: SwitchId) -> String {
    let parent = &tree.fabric.node(parent).name;
    let has = if has == 0 { "no cable".to_owned() } else { counted(has, "cable") };
    let usual = if usual == 0 { "none".to_owned() } else { usual.to_string() };
    format!("{has} to {parent}, where its peers have {usual}")
}

fn likely_port(spot: &Spot) -> Option<PortId> {
    if let Spot::Likely(port) = spot { Some(*port) } else { None }
}

/// The findings `common_cause`, `missing_uplink` and `small_leaf`.
pub(super) fn missing(tree: &Tree, absences: &Absences) -> [Option<Finding>; 3] {
    let hosts = |switch| tree.graph.hosts(switch) as usize;
    let full_leaf = standard(tree.level(0).map(hosts));
    let mut shorts = Vec::new();
    let mut small = Vec::new();
    for switch in tree.graph.switches() {
        let has = tree.total(switch);
        let usual = tree.usual(switch);
        let lacking = usual.saturating_sub(has + absences.uplinks_of(switch));
        let is_small = tree.levels.height(switch) == 0 && 3 * hosts(switch) <= full_leaf;
        if is_small && has > 0 && 4 * lacking >= usual {
            let what = format!(
                "{} for {}, where most leaves have {usual} for {full_leaf}",
                counted(has, "uplink"),
                counted(hosts(switch), "host port")
            );
            let subject = Subject::switch(tree.fabric, switch).with("uplinks", lacking as f64);
            let weight = hosts(switch) as f64 / has as f64;
            small.push(Case::switch(tree.fabric, switch, weight, &what).about(vec![subject]));
        } else if lacking > 0 {
            shorts.push(Short { switch, lacking, bundles: bundles(tree, switch) });
        }
    }
    let causes = common_causes(tree, &shorts);
    let cases: Vec<_> = shorts.iter().map(|short| case_of(tree, short, &causes)).collect();
    [
        Finding::new(
            ("common_cause", Rank::Warning),
            "Switches on which many of the missing cables end",
            "look at the switch before its cables: disabled ports, its transceivers, its log",
            causes.into_values(),
        ),
        Finding::new(
            ("missing_uplink", Rank::Warning),
            "Switches with missing uplinks",
            "each cable is pulled or down: reseat or replace it; the work order has its ports",
            cases,
        ),
        Finding::new(
            ("small_leaf", Rank::Note),
            "Small leaves with few uplinks",
            "leaves for management or storage are often built so",
            small,
        ),
    ]
}

fn case_of(tree: &Tree, short: &Short, causes: &BTreeMap<SwitchId, Case>) -> Case {
    let Tree { fabric, graph, .. } = tree;
    let switch = short.switch;
    let has = tree.total(switch);
    let mut what =
        format!("{} where its peers have {}", counted(has, "uplink"), tree.usual(switch));
    let own = Subject::switch(fabric, switch);
    let mut subjects = vec![own.clone().with("uplinks", short.lacking as f64)];
    let mut repairs = Vec::new();
    for Bundle { parent, usual, ends } in &short.bundles {
        let node = fabric.node(*parent);
        what += &format!("; {}", in_words(tree, usual - ends.len(), *usual, *parent));
        subjects.push(own.clone().with(format!("to {}", node.guid), ends.len() as f64));
        let action = match causes.get(parent) {
            Some(_) => format!("look at {} first, which lacks many; then {RECONNECT}", node.name),
            None => RECONNECT.to_owned(),
        };
        repairs
            .extend(ends.iter().map(|ends| Repair { ends: ends.clone(), action: action.clone() }));
    }
    let numbers = 1..=fabric.node(switch).ports;
    let idle: Vec<_> = numbers.filter(|&n| idle_port(fabric, switch, n).is_some()).collect();
    while repairs.len() < short.lacking {
        let place = if idle.is_empty() { "this switch".into() } else { port_numbers(&idle) };
        let action = format!("find the uplink that is pulled or down, at {place}");
        repairs.push(Repair { ends: [Spot::Switch(switch), Spot::Unknown], action });
    }
    // The harm is what each remaining uplink must carry.
    let below = graph.hosts(switch) as usize + graph.out(switch).len() - has;
    let weight = below as f64 / has.max(1) as f64;
    Case { repairs, ..Case::switch(fabric, switch, weight, &what).about(subjects) }
}

/// The chance of `hits` or more in `tries`, if each hits one of `places` alike.
fn binomial_tail(hits: usize, tries: usize, places: usize) -> f64 {
    let p = 1.0 / places as f64;
    let mut log_term = tries as f64 * (1.0 - p).ln();
    let mut tail = 0.0;
    for count in 1..=tries {
        log_term += ((tries - count + 1) as f64 / count as f64 * p / (1.0 - p)).ln();
        if count >= hits {
            tail += log_term.exp();
        }
    }
    tail
}

/// The parents that lack cables to three switches or more, and more cables than chance explains.
fn common_causes(tree: &Tree, shorts: &[Short]) -> BTreeMap<SwitchId, Case> {
    let fabric = tree.fabric;
    let mut by_parent = BTreeMap::<SwitchId, Vec<&Bundle>>::new();
    let mut by_height = BTreeMap::<u16, usize>::new();
    for bundle in shorts.iter().flat_map(|short| &short.bundles) {
        by_parent.entry(bundle.parent).or_default().push(bundle);
        *by_height.entry(tree.levels.height(bundle.parent)).or_default() += bundle.ends.len();
    }
    let mut causes = BTreeMap::new();
    for (parent, bundles) in by_parent.into_iter().filter(|(_, bundles)| bundles.len() >= 3) {
        let height = tree.levels.height(parent);
        let places = tree.level(height).count();
        let all = by_height[&height];
        let ends = || bundles.iter().flat_map(|bundle| &bundle.ends);
        let count = ends().count();
        if places < 2 || binomial_tail(count, all, places) * places as f64 > CHANCE {
            continue;
        }
        let mut what = format!("{count} of the {all} missing uplinks to its level end here");
        let ports = ends().filter_map(|[_, far]| likely_port(far));
        let numbers: BTreeSet<_> = ports.map(|port| fabric.port(port).number).collect();
        if numbers.len() == count {
            what += &format!(", on {}", port_numbers(&Vec::from_iter(numbers)));
        }
        let subject = Subject::switch(fabric, parent).with("downlinks", count as f64);
        let case = Case::switch(fabric, parent, count as f64, &what).about(vec![subject]);
        causes.insert(parent, case);
    }
    causes
}

pub(super) fn uneven(tree: &Tree) -> Option<Finding> {
    let cases = tree.graph.switches().filter_map(|switch| uneven_case(tree, switch));
    let help = "spread each switch's uplinks over its parents as its peers do";
    Finding::new(("uneven_uplinks", Rank::Warning), "Switches with uneven uplinks", help, cases)
}

fn uneven_case(tree: &Tree, switch: SwitchId) -> Option<Case> {
    let fabric = tree.fabric;
    let cables = |parent| tree.between(switch, parent).len();
    let spread =
        tree.parents(switch).map(cables).max()? - tree.parents(switch).map(cables).min()?;
    if spread == 0 {
        return None;
    }
    let siblings = tree.siblings(switch);
    let mut odd = tree.pattern(&siblings);
    odd.retain(|&parent, usual| cables(parent) != *usual);
    let (more, fewer): (Vec<_>, Vec<_>) =
        odd.into_iter().partition(|&(to, usual)| cables(to) > usual);
    if more.is_empty() || (fewer.is_empty() && spread == 1) {
        return None;
    }
    let words =
        |&(parent, usual): &(SwitchId, usize)| in_words(tree, cables(parent), usual, parent);
    let what = Vec::from_iter(more.iter().chain(&fewer).map(words)).join("; ");
    let mut case = Case::switch(fabric, switch, spread as f64, &what);
    for &(parent, usual) in &more {
        let excess = cables(parent) - usual;
        let aspect = format!("to {}", fabric.node(parent).guid);
        case.subjects.push(Subject::switch(fabric, switch).with(aspect, excess as f64));
        // A cable has strayed if the siblings' ports of its number lead to a parent that is short.
        let strays = tree.between(switch, parent).iter().filter_map(|link| {
            let alike =
                siblings.iter().filter_map(|&other| tree.graph.link_from(other, link.number));
            let meant = most_common(alike.map(|link| tree.graph.link(link).to))?;
            fewer.iter().any(|&(short, _)| short == meant).then_some((link.port, meant))
        });
        for (port, meant) in strays.take(excess) {
            let target = match &tree.likely_ends(switch, meant, &siblings, 1)[0][1] {
                Spot::Likely(port) => fabric.port_name(*port),
                _ => fabric.node(meant).name.clone(),
            };
            case = case.mending(fabric, port, &format!("move the far end to {target}"));
        }
    }
    Some(case)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_is_that_of_coins_and_dice() {
        assert!((binomial_tail(8, 10, 2) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((binomial_tail(1, 4, 6) - 671.0 / 1296.0).abs() < 1e-12);
    }
}
