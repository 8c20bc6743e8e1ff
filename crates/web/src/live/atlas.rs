//! What the pages need of one cabling, and keep for as long as it lasts: where each switch is
//! drawn, and the names that become links.

use std::collections::HashMap;
use std::sync::Arc;

use hopweave_model::{EndpointId, NodeId, SwitchId};
use hopweave_monitor::Topology;

use crate::map::{Layout, Map};

pub(crate) struct Atlas {
    pub topology: Arc<Topology>,
    /// It has no colours.
    pub(super) map: Map,
    /// Nodes by the first word of their description, the longest description first.
    by_word: HashMap<String, Vec<NodeId>>,
}

/// A stretch of text, and the page and name that it leads to.
type Stretch<'a> = (&'a str, Option<(&'static str, String)>);

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || "_-".contains(letter)
}

/// A text's first word, or its first sign if that is no letter.
fn first_word(text: &str) -> &str {
    let end = text.find(|letter| !is_in_word(letter)).unwrap_or(text.len());
    &text[..text.ceil_char_boundary(end.max(1))]
}

impl Atlas {
    pub fn new(topology: Arc<Topology>) -> Self {
        let fabric = &topology.fabric;
        let mut by_word = HashMap::<_, Vec<_>>::new();
        for node in fabric.nodes() {
            by_word.entry(first_word(&fabric.node(node).name).to_owned()).or_default().push(node);
        }
        for nodes in by_word.values_mut() {
            nodes.sort_by_key(|&node| std::cmp::Reverse(fabric.node(node).name.len()));
        }
        let map = Layout::new(fabric).paint(|_| 0, |_| 0, |_| String::new());
        Self { topology, map, by_word }
    }

    /// The middle of a switch's square.
    pub(super) fn centre(&self, switch: SwitchId) -> (f64, f64) {
        let cell = &self.map.cells[switch.index()];
        (cell.x + self.map.side / 2.0, cell.y + self.map.side / 2.0)
    }

    /// The node whose description a text begins with. Where several share it, there is none.
    fn node_at(&self, text: &str) -> Option<NodeId> {
        let name = |node: NodeId| &self.topology.fabric.node(node).name;
        let fits = |&&node: &&NodeId| {
            text.strip_prefix(name(node)).is_some_and(|rest| !rest.starts_with(is_in_word))
        };
        let mut nodes = self.by_word.get(first_word(text))?.iter().filter(fits);
        let first = *nodes.next()?;
        nodes.next().is_none_or(|&next| name(next) != name(first)).then_some(first)
    }

    /// What best names a node in an address.
    pub(super) fn handle(&self, name: &str) -> String {
        let fabric = &self.topology.fabric;
        let node = self.node_at(name).map(|node| fabric.node(node));
        node.filter(|node| node.name == name).map_or(name.to_owned(), |node| node.guid.to_string())
    }

    /// Cuts a text at each node that it names, or `NODE port N`. `others` are further names.
    pub(super) fn split<'t>(&self, text: &'t str, others: &[&str]) -> Vec<Stretch<'t>> {
        let fabric = &self.topology.fabric;
        let mut stretches = Vec::new();
        let mut plain_from = 0;
        let mut at = 0;
        while at < text.len() {
            let rest = &text[at..];
            let known = self.node_at(rest).map(|node| fabric.node(node));
            let is_there = |name: &&&str| {
                !name.is_empty()
                    && rest.strip_prefix(**name).is_some_and(|rest| !rest.starts_with(is_in_word))
            };
            let named = known.map(|node| (node.name.len(), node.guid.to_string())).or_else(|| {
                others.iter().find(is_there).map(|&name| (name.len(), name.to_owned()))
            });
            let Some((mut length, mut name)) = named else {
                at += first_word(rest).len();
                continue;
            };
            let mut page = "node";
            let number = rest[length..].strip_prefix(" port ").map(first_word);
            if let Some(number) = number.filter(|number| number.parse::<u8>().is_ok()) {
                length += " port ".len() + number.len();
                name = format!("{name}:{number}");
                page = "port";
            }
            stretches.push((&text[plain_from..at], None));
            stretches.push((&rest[..length], Some((page, name))));
            at += length;
            plain_from = at;
        }
        stretches.push((&text[plain_from..], None));
        stretches
    }

    /// The switches and hosts whose description or GUID has this text, in any letter case.
    pub(super) fn search(&self, text: &str) -> Vec<EndpointId> {
        let fabric = &self.topology.fabric;
        let text = text.to_lowercase();
        // Every GUID has short runs of digits, so only a long one is taken for a part of a GUID.
        let may_be_guid = text.starts_with("0x") || text.len() >= 8;
        let matches = |&endpoint: &EndpointId| {
            let node = fabric.node(fabric.node_of(endpoint));
            let guids = [node.guid, fabric.endpoint(endpoint).guid];
            node.name.to_lowercase().contains(&text)
                || may_be_guid && guids.iter().any(|guid| guid.to_string().contains(&text))
        };
        let switches = fabric.switches().map(|switch| fabric.endpoint_of(switch));
        switches.chain(fabric.hosts()).filter(|_| !text.is_empty()).filter(matches).collect()
    }
}
