//! Cables that are missing or in the wrong place.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hopweave_model::{
    Fabric, Graph, Levels, Machines, Shape, SwitchId, counted, listed, most_common,
};

use super::{Case, Finding, Rank};

fn case_of(fabric: &Fabric, switch: SwitchId, weight: f64, what: &str) -> Case {
    let own = fabric.endpoint(fabric.endpoint_of(switch)).port;
    Case::at(vec![own], weight, format!("{}: {what}", fabric.node(switch).name))
}

pub(super) fn subnet_cases(fabric: &Fabric, graph: &Graph) -> Vec<Case> {
    let of_switches = graph.components(|_| true).into_iter().map(|members| {
        let hosts: u32 = members.iter().map(|&member| graph.hosts(member)).sum();
        let what = format!(
            "a subnet of {} and {}",
            counted(members.len(), "switch"),
            counted(hosts, "host port")
        );
        case_of(fabric, members[0], hosts.into(), &what)
    });
    let direct = fabric.cables().filter(|&(a, _)| fabric.as_switch(fabric.port(a).node).is_none());
    of_switches
        .chain(direct.map(|(a, _)| Case::cable(fabric, a, 0.0, "a subnet without a switch")))
        .collect()
}

pub(super) fn subnets(fabric: &Fabric, graph: &Graph) -> Option<Finding> {
    let cases = Some(subnet_cases(fabric, graph)).filter(|cases| cases.len() > 1)?;
    let help = "adapters do not forward, so each needs its own subnet manager; if they should be \
                one, cables are missing";
    Finding::new(("separate_subnets", Rank::Warning), "Separate subnets", help, cases)
}

/// By parent: the cables up to it.
fn uplinks(graph: &Graph, levels: &Levels, switch: SwitchId) -> BTreeMap<SwitchId, usize> {
    let mut counts = BTreeMap::new();
    let parents =
        graph.neighbours(switch).filter(|&other| levels.height(other) > levels.height(switch));
    parents.for_each(|parent| *counts.entry(parent).or_default() += 1);
    counts
}

/// The parents to which this switch has fewer or more cables than most of its siblings have.
fn odd_parents(
    fabric: &Fabric,
    graph: &Graph,
    levels: &Levels,
    all: &[BTreeMap<SwitchId, usize>],
    switch: SwitchId,
) -> [Vec<String>; 2] {
    let own = &all[switch.index()];
    let children = own.keys().flat_map(|&parent| graph.neighbours(parent));
    let siblings: BTreeSet<_> =
        children.filter(|&other| levels.height(other) == levels.height(switch)).collect();
    let parents: BTreeSet<_> =
        siblings.iter().flat_map(|sibling| all[sibling.index()].keys()).collect();
    let mut odd = [Vec::new(), Vec::new()];
    for &parent in parents {
        let cables = |child: &SwitchId| all[child.index()].get(&parent).copied().unwrap_or(0);
        let has = cables(&switch);
        let usual = most_common(siblings.iter().map(cables)).unwrap_or(0);
        if has != usual {
            odd[usize::from(has > usual)]
                .push(format!("{} ({has} for {usual})", fabric.node(parent).name));
        }
    }
    odd
}

pub(super) fn missing_links(
    fabric: &Fabric,
    graph: &Graph,
    shape: &Shape,
    levels: Option<&Levels>,
) -> Option<Finding> {
    let help = "a cable is pulled or down: look at the idle ports of both switches";
    let Some(levels) = levels else {
        // A grid is recognised only when intact, and a dragonfly's global ports need not all be
        // used.
        if !matches!(shape, Shape::Irregular | Shape::Dragonfly(_)) {
            return None;
        }
        let degree = |switch| graph.out(switch).len();
        let usual = most_common(graph.switches().map(degree))?;
        let short = graph.switches().filter(|&switch| degree(switch) < usual).map(|switch| {
            let what = format!(
                "{} to other switches, where most have {usual}",
                counted(degree(switch), "cable")
            );
            case_of(fabric, switch, (usual - degree(switch)) as f64, &what)
        });
        return Finding::new(
            ("missing_link", Rank::Warning),
            "Switches with missing cables",
            help,
            short,
        );
    };
    let all: Vec<_> = graph.switches().map(|switch| uplinks(graph, levels, switch)).collect();
    let total = |switch: SwitchId| all[switch.index()].values().sum::<usize>();
    let mut cases = Vec::new();
    for height in 0..levels.count().min(16) {
        let level = || graph.switches().filter(move |&switch| levels.height(switch) == height);
        // With many cables lost, the commonest number may itself be short. A quarter sets the
        // standard.
        let mut totals: Vec<_> = level().map(total).collect();
        totals.sort_by_key(|&total| Reverse(total));
        let Some(usual) =
            most_common(level().map(total)).max(totals.get(totals.len() / 4).copied())
        else {
            continue;
        };
        for switch in level().filter(|&switch| total(switch) < usual) {
            let [fewer, _] = odd_parents(fabric, graph, levels, &all, switch);
            let towards = if fewer.is_empty() {
                String::new()
            } else {
                format!("; short of cables to {}", listed(fewer, 4))
            };
            let what = format!(
                "{} where its peers have {usual}{towards}",
                counted(total(switch), "uplink")
            );
            // What matters is how much each remaining uplink must carry.
            let below = graph.hosts(switch) as usize + graph.out(switch).len() - total(switch);
            cases.push(case_of(fabric, switch, below as f64 / total(switch).max(1) as f64, &what));
        }
    }
    Finding::new(("missing_uplink", Rank::Warning), "Switches with missing uplinks", help, cases)
}

pub(super) fn uneven_uplinks(fabric: &Fabric, graph: &Graph, levels: &Levels) -> Option<Finding> {
    let all: Vec<_> = graph.switches().map(|switch| uplinks(graph, levels, switch)).collect();
    let cases = graph.switches().filter_map(|switch| {
        let counts = all[switch.index()].values();
        let least = counts.clone().min()?;
        let most = counts.max()?;
        let [fewer, more] =
            (least < most).then(|| odd_parents(fabric, graph, levels, &all, switch))?;
        (!more.is_empty() && (!fewer.is_empty() || most - least > 1)).then(|| {
            let fewer = if fewer.is_empty() {
                String::new()
            } else {
                format!("; fewer to {}", listed(fewer, 3))
            };
            case_of(
                fabric,
                switch,
                (most - least) as f64,
                &format!("more cables than its peers to {}{fewer}", listed(more, 3)),
            )
        })
    });
    let help = "spread each switch's uplinks over its parents as its peers do";
    Finding::new(("uneven_uplinks", Rank::Warning), "Switches with uneven uplinks", help, cases)
}

pub(super) fn hosts_on_spines(fabric: &Fabric, levels: &Levels) -> Option<Finding> {
    let cases = fabric.hosts().filter_map(|host| {
        let height =
            Some(levels.height(fabric.attachment(host)?.0)).filter(|&height| height > 0)?;
        Some(Case::cable(
            fabric,
            fabric.endpoint(host).port,
            height.into(),
            &format!("on level {}", height + 1),
        ))
    });
    let help =
        "they reach most hosts by one path, and make OpenSM's ftree give up: move them to leaves";
    Finding::new(("host_on_spine", Rank::Warning), "Hosts on spines", help, cases)
}

pub(super) fn wrong_rails(fabric: &Fabric) -> Option<Finding> {
    let mut by_leaf = BTreeMap::<SwitchId, BTreeMap<usize, Vec<_>>>::new();
    for (rail, hosts) in Machines::new(fabric).rails.into_iter().enumerate() {
        for host in hosts {
            by_leaf
                .entry(fabric.attachment(host)?.0)
                .or_default()
                .entry(rail)
                .or_default()
                .push(host);
        }
    }
    let mut cases = Vec::new();
    let mut all = 0;
    for rails in by_leaf.values() {
        let (main, most) = rails
            .iter()
            .map(|(rail, hosts)| (rail, hosts.len()))
            .max_by_key(|&(_, count)| count)?;
        all += rails.values().map(Vec::len).sum::<usize>();
        for (rail, hosts) in rails.iter().filter(|(_, hosts)| 3 * hosts.len() <= most) {
            let what = format!("rail {} on a leaf of rail {}", rail + 1, main + 1);
            cases.extend(
                hosts
                    .iter()
                    .map(|&host| Case::cable(fabric, fabric.endpoint(host).port, 0.0, &what)),
            );
        }
    }
    // With many exceptions, the fabric is not cabled by rail at all.
    if 8 * cases.len() > all {
        return None;
    }
    let help = "its traffic must cross a spine to reach its own rail: swap the cable at the leaf";
    Finding::new(("wrong_rail", Rank::Warning), "Hosts on the wrong rail", help, cases)
}
