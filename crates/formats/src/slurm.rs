//! Slurm's `topology.conf`, for the tree and block plugins.
//!
//! Slurm places each node once, so a machine with several adapters is placed by one of them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use hopweave_model::{
    Diagnostic, EndpointId, Fabric, Graph, Levels, Machines, SwitchId, counted, listed, most_common,
};

use crate::Lines;
use crate::cursor::Cursor;

/// The most names that one file may expand to.
const MAX_NAMES: usize = 2_000_000;

pub(crate) fn recognise(text: &str) -> bool {
    ["SwitchName =", "BlockName ="].iter().any(|words| Cursor(text).words(words).is_some())
}

/// The names in a list such as `a[01-03,7],b`, unless it is damaged or has more than `most`.
pub fn expand_hosts(list: &str, most: usize) -> Option<Vec<String>> {
    let mut names = Vec::new();
    let mut inside = false;
    let between_names = |c| {
        inside = (inside || c == '[') && c != ']';
        c == ',' && !inside
    };
    for item in list.split(between_names).map(str::trim).filter(|item| !item.is_empty()) {
        let mut partial = vec![String::new()];
        for piece in item.split_inclusive(']') {
            let (stem, ranges) = piece.strip_suffix(']').map_or(Some((piece, None)), |piece| {
                piece.split_once('[').map(|(a, b)| (a, Some(b)))
            })?;
            let mut endings = if ranges.is_none() { vec![stem.to_owned()] } else { Vec::new() };
            for range in ranges.into_iter().flat_map(|ranges| ranges.split(',')) {
                let (from, to) = range.split_once('-').unwrap_or((range, range));
                let width = from.len();
                let numbers = from.parse::<u32>().ok()?..=to.parse().ok()?;
                (item.len() < 4096
                    && (endings.len() + numbers.size_hint().0) * partial.len() + names.len()
                        <= most)
                    .then_some(())?;
                endings.extend(numbers.map(|number| format!("{stem}{number:0width$}")));
            }
            partial = partial
                .iter()
                .flat_map(|start| endings.iter().map(move |end| format!("{start}{end}")))
                .collect();
        }
        names.extend(partial);
    }
    Some(names)
}

/// Counts a file's switches, blocks and distinct nodes.
pub(crate) fn count(lines: &mut Lines) -> Result<[u64; 3], Diagnostic> {
    let file = lines.name().to_owned();
    let mut names = <[BTreeSet<String>; 3]>::default();
    while let Some(line) = lines.next()? {
        let text = line.text();
        for (key, list) in text
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .filter_map(|word| word.split_once('='))
        {
            let Some(kind) = ["switchname", "blockname", "nodes"]
                .iter()
                .position(|name| name.eq_ignore_ascii_case(key))
            else {
                continue;
            };
            let expanded = expand_hosts(list, MAX_NAMES.saturating_sub(names[kind].len()))
                .ok_or_else(|| {
                    let help = format!(
                        "write it like node[01-16,20], with under {MAX_NAMES} names in the file"
                    );
                    Diagnostic::error(
                        "slurm::list",
                        "this list of names is damaged or too long",
                        help,
                    )
                    .at(line.number)
                    .in_file(&file)
                })?;
            names[kind].extend(expanded);
        }
    }
    Ok(names.map(|names| names.len() as u64))
}

/// Folds names, in natural order, into a list such as `a[01-03,07],b`.
fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let split = |name: &'a str| {
        let (stem, digits) =
            name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        digits.parse::<u32>().map_or((name, "", 0), |number| (stem, digits, u64::from(number)))
    };
    let names: Vec<_> = names.into_iter().map(split).collect();
    let group = |group: &[(&str, &str, u64)]| {
        let runs = group.chunk_by(|a, b| a.2 + 1 == b.2 && a.1.len() == b.1.len());
        let runs = runs.map(|run| {
            if let [first, .., last] = run {
                format!("{}-{}", first.1, last.1)
            } else {
                run[0].1.to_owned()
            }
        });
        let stem = group[0].0;
        let runs = runs.collect::<Vec<_>>().join(",");
        if group.len() > 1 { format!("{stem}[{runs}]") } else { format!("{stem}{runs}") }
    };
    names
        .chunk_by(|a, b| a.0 == b.0 && !a.1.is_empty() && !b.1.is_empty())
        .map(group)
        .collect::<Vec<_>>()
        .join(",")
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

/// Machines, each under one switch.
pub struct SlurmTopology<'a> {
    fabric: &'a Fabric,
    nodes: BTreeMap<SwitchId, Vec<String>>,
    /// The adapter by which most are placed.
    adapter: String,
    /// Which machines were left out, and why.
    pub warnings: Vec<Diagnostic>,
}

/// Hands out names that Slurm can parse, each once.
#[derive(Default)]
struct Names(BTreeMap<String, usize>);

impl Names {
    fn fresh(&mut self, wish: &str) -> String {
        let plain: String =
            wish.chars().take(60).map(|c| if is_plain(c) { c } else { '_' }).collect();
        let mut name = plain.clone();
        while self.0.contains_key(&name) {
            let uses = self.0.entry(plain.clone()).or_default();
            *uses += 1;
            name = format!("{plain}_{}", *uses + 1);
        }
        self.0.insert(name.clone(), 0);
        name
    }
}

impl<'a> SlurmTopology<'a> {
    /// Places each machine by the adapter of this name. By default that is the rail with the most
    /// leaves, since a storage network has few.
    pub fn new(fabric: &'a Fabric, adapter: Option<&str>) -> Result<Self, Diagnostic> {
        let Machines { all, rails } = Machines::new(fabric);
        let leaf = |host: EndpointId| fabric.attachment(host).map(|(switch, _)| switch);
        let leaves = |rail: &&Vec<EndpointId>| {
            rail.iter().map(|&host| leaf(host)).collect::<BTreeSet<_>>().len()
        };
        let rail: BTreeSet<_> =
            rails.iter().rev().max_by_key(leaves).into_iter().flatten().collect();
        let device = |host: &EndpointId| {
            fabric.node(fabric.node_of(*host)).name.split_whitespace().nth(1).unwrap_or_default()
        };
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        let mut nameless = Vec::new();
        let mut lacking = Vec::new();
        let mut devices = Vec::new();
        for machine in &all {
            let host = match adapter {
                Some(name) => {
                    machine.ports.iter().find(|host| device(host).eq_ignore_ascii_case(name))
                }
                None => {
                    machine.ports.iter().find(|host| rail.contains(host)).or(machine.ports.first())
                }
            };
            devices.extend(host.map(device));
            let is_usable = |name: &&String| {
                name.chars().all(is_plain) && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            };
            match (machine.name.as_ref().filter(is_usable), host.and_then(|&host| leaf(host))) {
                (Some(name), Some(switch)) => nodes.entry(switch).or_default().push(name.clone()),
                (Some(name), None) => lacking.push(name.clone()),
                (None, _) => nameless.push(fabric.endpoint_name(machine.ports[0])),
            }
        }
        let choices = listed(BTreeSet::from_iter(fabric.hosts().map(|host| device(&host))), 24);
        if nodes.is_empty() {
            let help = format!(
                "descriptions must be like \"node01 mlx5_0\"; the adapters here are: {choices}"
            );
            return Err(Diagnostic::error(
                "slurm::no-nodes",
                "no host has a usable name and that adapter",
                help,
            ));
        }
        let reasons = [
            (
                nameless,
                "has no usable host name",
                "set its node description, or give --node-name-map",
            ),
            (
                lacking,
                "lacks that adapter on a switch",
                &format!("add it by hand, or choose another --adapter of {choices}"),
            ),
        ];
        let warnings = reasons.into_iter().filter(|(names, ..)| !names.is_empty()).map(
            |(names, why, help)| {
                let message = format!(
                    "left out {}, each of which {why}: {}",
                    counted(names.len(), "machine"),
                    listed(&names, 3)
                );
                Diagnostic::warning("slurm::left-out", message, help)
            },
        );
        let adapter = most_common(devices).unwrap_or_default().replace(|c| !is_plain(c), "_");
        Ok(Self { fabric, nodes, adapter, warnings: warnings.collect() })
    }

    /// Writes one switch for each leaf, one for each pod, and so on up. Slurm wants a plain tree,
    /// so the first of a pod's top switches stands for all of them.
    pub fn write_tree(&self, out: &mut dyn Write) -> io::Result<()> {
        let fabric = self.fabric;
        let graph = Graph::new(self.fabric);
        let mut names = Names::default();
        let adapter = &self.adapter;
        writeln!(
            out,
            "# For TopologyPlugin=topology/tree. Nodes are placed by their adapter {adapter}"
        )?;
        let mut tops = BTreeMap::new();
        for (&switch, nodes) in &self.nodes {
            let name = names.fresh(fabric.node(switch).short_name());
            writeln!(out, "SwitchName={name} Nodes={}", fold(nodes.iter().map(String::as_str)))?;
            tops.insert(switch, name);
        }
        let levels = Levels::recognise(&graph);
        let subtrees = levels.iter().flat_map(|levels| {
            (1..levels.count()).flat_map(|height| levels.subtrees(&graph, height))
        });
        for members in subtrees.chain(graph.components(|_| true)) {
            let below: Vec<_> =
                members.iter().copied().filter(|member| tops.contains_key(member)).collect();
            let top = members.iter().rev().max_by_key(|&&s| levels.as_ref().map(|l| l.height(s)));
            if let Some(&top) = top.filter(|_| below.len() >= 2) {
                let name = if levels.is_some() { fabric.node(top).short_name() } else { "fabric" };
                let name = names.fresh(name);
                let children: Vec<_> =
                    below.iter().filter_map(|member| tops.remove(member)).collect();
                let children = fold(children.iter().map(String::as_str));
                writeln!(out, "SwitchName={name} Switches={children}")?;
                tops.insert(top, name);
            }
        }
        Ok(())
    }

    /// Writes one block for each leaf, with the leaves of each pod together.
    pub fn write_blocks(&self, out: &mut dyn Write) -> io::Result<()> {
        let fabric = self.fabric;
        let graph = Graph::new(self.fabric);
        let mut names = Names::default();
        let adapter = &self.adapter;
        writeln!(
            out,
            "# For TopologyPlugin=topology/block. Nodes are placed by their adapter {adapter}"
        )?;
        let order = Levels::recognise(&graph)
            .map_or(graph.switches().collect(), |levels| levels.order(fabric, &graph));
        for (switch, nodes) in order.iter().filter_map(|switch| self.nodes.get_key_value(switch)) {
            let name = names.fresh(fabric.node(*switch).short_name());
            writeln!(out, "BlockName={name} Nodes={}", fold(nodes.iter().map(String::as_str)))?;
        }
        writeln!(out, "BlockSizes={}", self.nodes.values().map(Vec::len).min().unwrap_or(1))
    }
}

#[cfg(test)]
mod tests {
    use hopweave_model::Random;

    use super::*;

    #[test]
    fn a_folded_list_expands_to_its_names() {
        assert_eq!(fold(["a01", "a02", "a03", "a07", "b", "c9", "c10"]), "a[01-03,07],b,c[9,10]");
        for seed in 0..200 {
            let mut random = Random::new(seed, "test", 0);
            let mut name = || {
                format!(
                    "{}{:0w$}",
                    ["n", "r1n", "x-"][random.below(3)],
                    random.below(14),
                    w = random.below(3)
                )
            };
            let names: BTreeSet<_> = (0..40).map(|_| name()).collect();
            let expanded = expand_hosts(&fold(names.iter().map(String::as_str)), 40).unwrap();
            assert_eq!(BTreeSet::from_iter(expanded), names);
        }
    }
}
