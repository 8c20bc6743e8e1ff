//! Faults of the graph as a whole: parts that are apart, and switches or hosts out of pattern.

use std::collections::{BTreeMap, BTreeSet};

use hopweave_model::{Fabric, Graph, Levels, NodeKind, Shape, SwitchId, counted, most_common};

use super::case::idle_port;
use super::{Case, Finding, Rank, Repair, Spot, Subject};

pub(super) fn subnet_cases(fabric: &Fabric, graph: &Graph) -> Vec<Case> {
    let of_switches = graph.components(|_| true).into_iter().map(|members| {
        let hosts: u32 = members.iter().map(|&member| graph.hosts(member)).sum();
        let what = format!(
            "a subnet of {} and {}",
            counted(members.len(), "switch"),
            counted(hosts, "host port")
        );
        Case::switch(fabric, members[0], hosts.into(), &what)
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

pub(super) fn lone_adapters(fabric: &Fabric) -> Option<Finding> {
    let help = "connect or reseat its cable; a capture that was taken from such an adapter shows \
                nothing else";
    let adapters = fabric.nodes().filter(|&node| fabric.node(node).kind == NodeKind::Adapter);
    let lone =
        adapters.filter(|&node| fabric.ports_of(node).all(|p| fabric.port(p).peer.is_none()));
    let cases = lone.filter_map(|node| {
        let port = fabric.port_at(node, 1).or(fabric.port_at(node, 0))?;
        let text = format!("{}: none of its ports has a link", fabric.node(node).name);
        let case = Case::at(fabric, vec![port], 0.0, text);
        Some(case.mending(fabric, port, "connect or reseat the cable of this adapter"))
    });
    let title = "Adapters that are cabled to nothing";
    let finding = Finding::new(("lone_adapter", Rank::Error), title, help, cases);
    finding.map(|finding| Finding { breaks_fabric: true, ..finding })
}

/// Switches with fewer cables than most, in a fabric that is no tree.
pub(super) fn missing_links(fabric: &Fabric, graph: &Graph, shape: &Shape) -> Option<Finding> {
    if !matches!(shape, Shape::Irregular | Shape::Dragonfly(_) | Shape::WornTorus(_)) {
        return None;
    }
    let degree = |switch| graph.out(switch).len();
    let usual = most_common(graph.switches().map(degree))?;
    let mut users = [0; 256];
    graph.links().for_each(|link| users[usize::from(graph.link(link).number)] += 1);
    // The idle ports on which most switches have a cable to another.
    let ends = |switch: SwitchId| {
        let numbers = (1..u8::MAX).filter(|&n| 2 * users[usize::from(n)] > graph.switches().len());
        let idle = numbers.filter_map(|number| idle_port(fabric, switch, number));
        let likely: Vec<_> = idle.map(Spot::Likely).collect();
        let lacking = usual - degree(switch);
        if likely.len() == lacking { likely } else { vec![Spot::Switch(switch); lacking] }
    };
    let short = graph.switches().filter(|&switch| degree(switch) < usual);
    let short: BTreeMap<_, _> = short.map(|switch| (switch, ends(switch))).collect();
    let loose: usize = short.values().map(Vec::len).sum();
    // An odd number of groups with an odd number of global ports each must leave one of each idle.
    if let Shape::Dragonfly(groups) = shape {
        let homes = BTreeSet::from_iter(short.keys().map(|s| groups.group_of[s.index()]));
        let count = groups.members.len();
        if count % 2 == 1 && homes.len() == count && loose == count {
            return None;
        }
    }
    // Outside a torus, the graph tells which ends belong together only if there are just two.
    let mut lost = match (shape, &Vec::from_iter(short.keys().copied())[..]) {
        (Shape::WornTorus(torus), _) => torus.lost_cables.clone(),
        (_, &[a, b]) if loose == 2 => vec![[a, b]],
        _ => Vec::new(),
    };
    lost.retain(|ends| ends.iter().all(|end| short.contains_key(end)));
    let action = "reseat both ends of this cable; replace it if the link stays down";
    let cases = short.iter().map(|(&switch, ends)| {
        let cables = counted(degree(switch), "cable");
        let what = format!("{cables} to other switches, where most have {usual}");
        let only_end = |switch| match &short[&switch][..] {
            [only] => only.clone(),
            _ => Spot::Switch(switch),
        };
        let own = || lost.iter().filter(|ends| ends.contains(&switch));
        let paired = own().filter(|ends| ends[0] == switch).map(|ends| ends.map(only_end));
        let rest = ends.iter().skip(own().count()).map(|end| match own().next() {
            Some(_) => [Spot::Switch(switch), Spot::Unknown],
            None => [end.clone(), Spot::Unknown],
        });
        let repairs = paired.chain(rest).map(|ends| Repair { ends, action: action.to_owned() });
        let subject = Subject::switch(fabric, switch).with("cables", ends.len() as f64);
        let case = Case::switch(fabric, switch, ends.len() as f64, &what).about(vec![subject]);
        Case { repairs: repairs.collect(), ..case }
    });
    let help = "a cable is pulled or down: reseat or replace it; the work order has its ports";
    Finding::new(("missing_link", Rank::Warning), "Switches with missing cables", help, cases)
}

pub(super) fn hosts_on_spines(fabric: &Fabric, levels: &Levels) -> Option<Finding> {
    let cases = fabric.hosts().filter_map(|host| {
        let height =
            Some(levels.height(fabric.attachment(host)?.0)).filter(|&height| height > 0)?;
        let port = fabric.endpoint(host).port;
        let case = Case::cable(fabric, port, height.into(), &format!("on level {}", height + 1));
        Some(case.mending(fabric, port, "move the far end to a leaf"))
    });
    let help =
        "they reach most hosts by one path, and make OpenSM's ftree give up: move them to leaves";
    Finding::new(("host_on_spine", Rank::Warning), "Hosts on spines", help, cases)
}
