//! Adaptive routing on a tree, as NVIDIA's subnet manager sets it up by default.

use hopweave_model::{
    Diagnostic, GroupSource, GroupWriter, Levels, Pick, PortGroups, Routing, Shape,
};

use crate::permitted::Permitted;
use crate::tree::Tree;
use crate::{Request, RoutingEngine};

/// Each group has all minimal ports that go up and then down. The static ports are d-mod-k's.
pub struct ArUpDn;

fn tree_of(request: &Request) -> Option<Tree> {
    let is_tree = matches!(Shape::recognise(&request.graph), Shape::Tree(_) | Shape::Switch);
    Levels::recognise(&request.graph).filter(|_| is_tree).map(|levels| Tree::new(request, &levels))
}

fn groups_within(request: &Request, permitted: &Permitted) -> Option<PortGroups> {
    let Request { fabric, graph, addresses, .. } = request;
    let mut writer = GroupWriter::default();
    // By switch: its last ports and their group. Most leaves are reached by the same ports.
    let mut last = vec![(Vec::new(), Default::default()); graph.switches().len()];
    let mut ports = Vec::new();
    for (leaf, hosts) in graph.switches().zip(fabric.hosts_by_switch()) {
        if hosts.is_empty() {
            continue;
        }
        for (switch, (known, group)) in graph.switches().zip(&mut last) {
            ports.clear();
            ports.extend(permitted.next(switch, leaf).map(|hop| graph.link(hop.link).number));
            if ports != *known {
                known.clone_from(&ports);
                ports.sort_unstable();
                *group = writer.group(&ports, Pick::Free);
            }
        }
        let column = Vec::from_iter(last.iter().map(|&(_, group)| group));
        writer.set(hosts.iter().flat_map(|&host| addresses.of(host)), &column);
    }
    writer.finish(GroupSource::Assumed)
}

impl ArUpDn {
    /// The groups alone. Returns `None` unless the fabric is a tree of several switches.
    pub fn groups(request: &Request) -> Option<PortGroups> {
        groups_within(request, &tree_of(request)?.permitted)
    }
}

impl RoutingEngine for ArUpDn {
    fn name(&self) -> &str {
        "ar_updn"
    }

    fn route(&self, request: &Request) -> Result<Routing, Diagnostic> {
        let tree = tree_of(request).ok_or_else(|| super::unsuited("ar_updn", "a tree", request))?;
        let mut lfts = request.last_hops()?;
        tree.route(request, &mut lfts);
        let mut routing = Routing::from(lfts);
        routing.groups = groups_within(request, &tree.permitted);
        Ok(routing)
    }
}
