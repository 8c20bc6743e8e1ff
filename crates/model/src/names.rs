//! Node descriptions: their order, their safety, and finding a node by one.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::{Diagnostic, EndpointId, Fabric, Guid, listed};

/// Orders text with its numbers by value, so that `node9` comes before `node10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn number(text: &[u8]) -> (&[u8], &[u8]) {
        let (digits, rest) = text.split_at(text.iter().take_while(|c| c.is_ascii_digit()).count());
        (&digits[digits.iter().take_while(|&&c| c == b'0').count()..], rest)
    }
    let mut x = a.as_bytes();
    let mut y = b.as_bytes();
    while let (Some(p), Some(q)) = (x.first(), y.first()) {
        let order = if p.is_ascii_digit() && q.is_ascii_digit() {
            let (m, n);
            ((m, x), (n, y)) = (number(x), number(y));
            m.len().cmp(&n.len()).then(m.cmp(n))
        } else {
            (x, y) = (&x[1..], &y[1..]);
            p.cmp(q)
        };
        if order.is_ne() {
            return order;
        }
    }
    x.len().cmp(&y.len()).then_with(|| a.cmp(b))
}

/// Replaces the characters that move a cursor, end a line or reverse the text around them.
pub fn as_text(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        let is_layout = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        c.is_control() || is_layout || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    if text.contains(is_active) { text.replace(is_active, "\u{fffd}").into() } else { text.into() }
}

/// The most frequent value, and the greatest of those that tie.
pub fn most_common<T: Ord + Hash + Copy>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut counts = FxHashMap::<T, usize>::default();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts.into_iter().max_by_key(|&(value, count)| (count, value)).map(|(value, _)| value)
}

/// Endpoints by name, in any letter case and spacing, or else by GUID. Every search for a host
/// goes through one of these.
#[derive(Debug, Default)]
pub struct NameIndex {
    names: FxHashMap<String, Vec<EndpointId>>,
    guids: FxHashMap<Guid, Vec<EndpointId>>,
}

fn folded(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

impl NameIndex {
    /// Gives an endpoint these names, which others may share.
    pub fn add(&mut self, endpoint: EndpointId, names: &[&str]) {
        for name in names {
            let bearers = self.names.entry(folded(name)).or_default();
            if bearers.last() != Some(&endpoint) {
                bearers.push(endpoint);
            }
        }
    }

    /// Lets a GUID mean this port alone.
    pub(crate) fn set_port_guid(&mut self, endpoint: EndpointId, guid: Guid) {
        self.guids.insert(guid, vec![endpoint]);
    }

    /// Every endpoint that goes by this name.
    pub fn matches(&self, name: &str) -> &[EndpointId] {
        let key = folded(name);
        let by_guid = || self.guids.get(&Guid::parse(&key)?);
        self.names.get(&key).or_else(by_guid).map_or(&[], Vec::as_slice)
    }
}

/// Finds the endpoints of a fabric by what users call them.
pub struct Directory<'a> {
    fabric: &'a Fabric,
    index: NameIndex,
}

impl<'a> Directory<'a> {
    /// Indexes these endpoints by description, host or switch name, and port or node GUID.
    pub fn new(fabric: &'a Fabric, endpoints: impl Iterator<Item = EndpointId> + Clone) -> Self {
        let mut index = NameIndex::default();
        let mut whole = NameIndex::default();
        for endpoint in endpoints.clone() {
            let node = fabric.owner(fabric.endpoint(endpoint).port);
            whole.add(endpoint, &[&node.name, &fabric.endpoint_name(endpoint)]);
            index.add(endpoint, &[node.short_name()]);
            index.guids.entry(node.guid).or_default().push(endpoint);
        }
        // A whole description hides the same name where that is only a part of others.
        index.names.extend(whole.names);
        // Where an adapter shares its GUID with its first port, the GUID means that port.
        endpoints.for_each(|end| index.set_port_guid(end, fabric.endpoint(end).guid));
        Self { fabric, index }
    }

    /// Every endpoint that goes by this name.
    pub fn matches(&self, name: &str) -> &[EndpointId] {
        self.index.matches(name)
    }

    /// The one endpoint of this name. `what` is the kind that was indexed, such as "host".
    pub fn find(&self, name: &str, what: &str) -> Result<EndpointId, Diagnostic> {
        match self.matches(name) {
            [only] => Ok(*only),
            [] => {
                let key = folded(name);
                let near = self.index.names.keys().filter(|k| k.len().abs_diff(key.len()) <= 2);
                let near = near.map(|known| (strsim::damerau_levenshtein(known, &key), known));
                let mut help = String::from(
                    "give a node description, a host name or a port GUID as the fabric's file has \
                     it",
                );
                if let Some((..=2, known)) = near.min() {
                    help += &format!("; the nearest is \"{known}\"");
                }
                let message = format!("the fabric has no {what} \"{name}\"");
                Err(Diagnostic::error("name::unknown", message, help))
            }
            several => {
                let choices = several.iter().map(|&endpoint| {
                    let guid = self.fabric.endpoint(endpoint).guid;
                    format!("\"{}\" ({guid})", self.fabric.endpoint_name(endpoint))
                });
                let message = format!("\"{name}\" names {} ports", several.len());
                let help = format!("choose one by description or GUID: {}", listed(choices, 4));
                Err(Diagnostic::error("name::ambiguous", message, help))
            }
        }
    }
}

impl crate::Node {
    /// The host in `wren01 mlx5_0`, or the switch in `MF0;leaf-a:MQM8700/U1`.
    pub fn short_name(&self) -> &str {
        match self.name.strip_prefix("MF0;").and_then(|rest| rest.split_once(':')) {
            Some((name, _)) => name,
            None if self.kind == crate::NodeKind::Switch => &self.name,
            None => self.name.split(' ').next().unwrap_or_default(),
        }
    }

    /// Whether the description is the maker's default, which says nothing of the host.
    pub fn has_factory_name(&self) -> bool {
        ["Mellanox Technologies", "QLogic Infiniband HCA", "InfiniPath_"]
            .iter()
            .any(|mark| self.name.contains(mark))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value() {
        let mut names = ["n10 mlx5_0", "n9 mlx5_10", "n9 mlx5_2", "n010", "m99999999999999999999"];
        names.sort_by(|a, b| natural_order(a, b));
        assert_eq!(
            names,
            ["m99999999999999999999", "n9 mlx5_2", "n9 mlx5_10", "n010", "n10 mlx5_0"]
        );
    }

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(as_text("a\x1b[2J\nb\u{202e}"), "a\u{fffd}[2J\u{fffd}b\u{fffd}");
    }
}
