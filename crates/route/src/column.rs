//! One LID's entries in all switches, read as a tree.

use hopweave_model::{Graph, LinkId, SwitchId};

/// The links by which a column leads on from a switch.
#[inline]
pub(crate) fn onward_links<'a>(
    graph: &'a Graph,
    column: &'a [u8],
    from: SwitchId,
) -> impl Iterator<Item = LinkId> + 'a {
    let mut at = from;
    std::iter::from_fn(move || {
        let (link, next) = graph.hop_from(at, column[at.index()])?;
        at = next;
        Some(link)
    })
}

/// Sets `order` to the switches whose entries lead to `target`, each after the one that it
/// forwards to.
pub(crate) fn outwards(graph: &Graph, column: &[u8], target: SwitchId, order: &mut Vec<SwitchId>) {
    let mut arrives = vec![None; column.len()];
    arrives[target.index()] = Some(true);
    order.clear();
    order.push(target);
    for mut at in graph.switches() {
        let first = order.len();
        while arrives[at.index()].is_none() {
            arrives[at.index()] = Some(false);
            order.push(at);
            at = graph.hop_from(at, column[at.index()]).map_or(at, |(_, next)| next);
        }
        if arrives[at.index()] == Some(true) {
            order[first..].reverse();
            order[first..].iter().for_each(|switch| arrives[switch.index()] = Some(true));
        } else {
            order.truncate(first);
        }
    }
}

/// The links by which a column leads into a switch.
pub(crate) fn feeders<'a>(
    graph: &'a Graph,
    column: &'a [u8],
    switch: SwitchId,
) -> impl Iterator<Item = LinkId> + 'a {
    let inward = graph.out(switch).map(|out| graph.link(out).back);
    inward.filter(|&link| column[graph.link(link).from.index()] == graph.link(link).number)
}

/// The routes to one LID. Its buffers are used again for the next.
#[derive(Clone, Default)]
pub(crate) struct Carried {
    /// The links that carry routes, with their number. Each comes before the one that it feeds.
    pub tree: Vec<(LinkId, u32)>,
    /// By switch: the routes that it carries.
    pub through: Vec<u32>,
    hops: Vec<(SwitchId, LinkId, SwitchId)>,
    is_listed: Vec<bool>,
}

impl Carried {
    /// Follows the routes of `senders`, by switch. It visits no switch that carries none.
    pub fn trace(&mut self, graph: &Graph, column: &[u8], senders: &[u32]) {
        senders.clone_into(&mut self.through);
        self.is_listed.clear();
        self.is_listed.resize(column.len(), false);
        self.hops.clear();
        for mut at in graph.switches().filter(|switch| senders[switch.index()] > 0) {
            let first = self.hops.len();
            while !std::mem::replace(&mut self.is_listed[at.index()], true)
                && let Some((link, next)) = graph.hop_from(at, column[at.index()])
            {
                self.hops.push((at, link, next));
                at = next;
            }
            self.hops[first..].reverse();
        }
        self.tree.clear();
        for &(from, link, to) in self.hops.iter().rev() {
            let routes = self.through[from.index()];
            self.through[to.index()] += routes;
            self.tree.push((link, routes));
        }
    }
}
