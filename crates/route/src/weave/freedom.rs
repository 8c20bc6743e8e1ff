//! The changes of single entries that keep tables free of credit loops, in any mixture.

use hopweave_model::{Address, Graph, LinkId, SwitchId};

use crate::acyclic::Acyclic;
use crate::channels::Wait;
use crate::column::onward_links;
use crate::permitted::Permitted;

pub(super) enum Freedom<'a> {
    /// Any way up and then down.
    Tree(&'a Permitted),
    /// Any turn that follows the order in which these channels stand.
    Order(Box<Acyclic<'a>>),
}

impl Freedom<'_> {
    /// Whether a switch may forward a LID by this link, which on a tree must be a permitted hop.
    /// `waits` is room for the work.
    pub fn allows(&self, column: &[u8], to: Address, link: LinkId, waits: &mut Vec<Wait>) -> bool {
        let Self::Order(acyclic) = self else { return true };
        let graph = acyclic.channels.graph;
        let switch = graph.link(link).from;
        let mut rest = onward_links(graph, column, graph.link(link).to);
        if rest.any(|onward| graph.link(onward).from == switch) {
            return false;
        }
        let turns = &acyclic.layers[usize::from(acyclic.layer_of[to.index()].0)];
        acyclic.channels.waits_through(column, link, waits);
        waits.iter().all(|&wait| turns.is_in_order(wait))
    }

    /// Sets `links` to those from one switch that are worth asking about.
    pub fn options(&self, graph: &Graph, from: SwitchId, to: SwitchId, links: &mut Vec<LinkId>) {
        links.clear();
        match self {
            Self::Tree(permitted) => links.extend(permitted.every(from, to).map(|hop| hop.link)),
            Self::Order(_) => links.extend(graph.out(from)),
        }
    }
}
