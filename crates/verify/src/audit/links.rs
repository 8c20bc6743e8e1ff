//! Single cables that came up wrong.

use std::collections::BTreeMap;

use hopweave_model::{Fabric, Levels, LinkType, NodeId, PortId, most_common};

use super::{Case, Finding, Rank, Subject};

/// The cables that one is compared with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Peers {
    /// The links of the other hosts on the same switch.
    HostsOf(NodeId),
    /// The links between the same two levels.
    Trunks([Option<u16>; 2]),
}

pub(super) fn slow(fabric: &Fabric, levels: Option<&Levels>) -> Option<Finding> {
    let height = |port| Some(levels?.height(fabric.as_switch(fabric.port(port).node)?));
    let mut groups = BTreeMap::<Peers, Vec<PortId>>::new();
    for (a, b) in fabric.cables() {
        let heights = [height(a).min(height(b)), height(a).max(height(b))];
        let peers = if fabric.is_trunk(a) {
            Peers::Trunks(heights)
        } else {
            Peers::HostsOf(fabric.port(a).node)
        };
        groups.entry(peers).or_default().push(a);
    }
    let mut cases = Vec::new();
    let host_link = fabric.host_link();
    for (peers, ports) in &groups {
        let types = || ports.iter().map(|&port| fabric.port(port).link);
        let usual = most_common(types().map(|link| (link.rate(), link)))
            .map_or(host_link, |(_, link)| link);
        // Too few hosts on a switch set no standard of their own.
        let few = matches!(peers, Peers::HostsOf(_))
            && ports.len() < 3
            && usual.rate() < host_link.rate();
        let usual: LinkType = if few { host_link } else { usual };
        for (&port, link) in
            ports.iter().zip(types()).filter(|(_, link)| link.rate() < usual.rate())
        {
            let cause = match (link.speed < usual.speed, link.width < usual.width) {
                (true, true) => "lower speed and lost width",
                (true, false) => "lower speed",
                _ => "lost width",
            };
            let what = format!(
                "{} ({link}, {cause}) where its peers have {} ({usual})",
                link.rate(),
                usual.rate()
            );
            // A slow trunk slows many hosts.
            let ratio = usual.rate().gbps() / link.rate().gbps();
            let weight = ratio + if fabric.is_trunk(port) { 1e6 } else { 0.0 };
            let action = if link.width < usual.width || fabric.is_trunk(port) {
                "clean and reseat both ends; replace the cable if it comes up slow again"
            } else {
                "unless the adapter is of an older generation, reseat or replace the cable"
            };
            let subject = Subject { amount: ratio, ..Subject::port(fabric, port) };
            let case = Case::cable(fabric, port, weight, &what).about(vec![subject]);
            cases.push(case.mending(fabric, port, action));
        }
    }
    let help = "reseat or replace the cable, unless the adapter is of an older generation";
    Finding::new(
        ("slow_link", Rank::Warning),
        "Links slower or narrower than their peers",
        help,
        cases,
    )
}

pub(super) fn disagreeing(fabric: &Fabric) -> Option<Finding> {
    let cases = fabric.cables().filter_map(|(a, b)| {
        let near = fabric.port(a).reported?;
        let far = fabric.port(b).reported?;
        (near != far).then(|| {
            Case::cable(fabric, a, 0.0, &format!("{near} at one end and {far} at the other"))
                .mending(fabric, a, "capture again; if the ends still disagree, reseat the cable")
        })
    });
    let help = "the link may have retrained during the capture: capture again, and check its \
                error counters";
    Finding::new(("ends_disagree", Rank::Warning), "Links whose ends disagree", help, cases)
}

pub(super) fn loopbacks(fabric: &Fabric) -> Option<Finding> {
    let looped = fabric.cables().filter(|&(a, b)| fabric.port(a).node == fabric.port(b).node);
    let cases = looped.map(|(a, _)| {
        let case = Case::cable(fabric, a, 0.0, "both ends are on one node");
        case.mending(fabric, a, "move one end, or remove the cable")
    });
    Finding::new(
        ("loopback", Rank::Warning),
        "Loopback cables",
        "no route uses them: move one end, or remove them",
        cases,
    )
}
