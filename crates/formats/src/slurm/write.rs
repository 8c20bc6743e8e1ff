//! The tree and the blocks, each in the form of `topology.conf` and of `topology.yaml`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use hopweave_model::{Graph, Levels, SwitchId};

use super::nodes::is_plain;
use super::{SlurmTopology, fold_hosts};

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

/// A switch or a block, with the list of what is under it.
struct Entry {
    name: String,
    is_leaf: bool,
    members: String,
}

/// A name or a list, in quotes where YAML would take it for something other than text.
fn scalar(text: &str) -> String {
    let words = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_word = words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_text = text.starts_with(|c: char| c.is_ascii_alphabetic()) && !is_word;
    if is_text { text.to_owned() } else { format!("\"{text}\"") }
}

impl SlurmTopology<'_> {
    fn leaf(&self, switch: SwitchId, names: &mut Names) -> Option<Entry> {
        let members = fold_hosts(self.nodes.get(&switch)?.iter().map(String::as_str));
        let name = names.fresh(self.fabric.node(switch).short_name());
        Some(Entry { name, is_leaf: true, members })
    }

    /// One switch for each leaf, one for each pod, and so on up. Slurm wants a plain tree, so the
    /// first of a pod's top switches stands for all of them.
    fn tree(&self) -> Vec<Entry> {
        let fabric = self.fabric;
        let graph = Graph::new(fabric);
        let mut names = Names::default();
        let leaves = self.nodes.keys().filter_map(|&switch| self.leaf(switch, &mut names));
        let mut entries: Vec<_> = leaves.collect();
        let leaf_names = entries.iter().map(|entry| entry.name.clone());
        let mut tops: BTreeMap<_, _> = self.nodes.keys().copied().zip(leaf_names).collect();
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
                let members = fold_hosts(children.iter().map(String::as_str));
                tops.insert(top, name.clone());
                entries.push(Entry { name, is_leaf: false, members });
            }
        }
        entries
    }

    /// One block for each leaf, with the leaves of each pod together.
    fn blocks(&self) -> Vec<Entry> {
        let graph = Graph::new(self.fabric);
        let mut names = Names::default();
        let order = Levels::recognise(&graph)
            .map_or(graph.switches().collect(), |levels| levels.order(self.fabric, &graph));
        order.into_iter().filter_map(|switch| self.leaf(switch, &mut names)).collect()
    }

    /// Writes `topology.conf` for `topology/tree`.
    pub fn write_tree(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "# For TopologyPlugin=topology/tree. Nodes are placed by {}", self.rule)?;
        for Entry { name, is_leaf, members } in self.tree() {
            let key = if is_leaf { "Nodes" } else { "Switches" };
            writeln!(out, "SwitchName={name} {key}={members}")?;
        }
        Ok(())
    }

    /// Writes `topology.conf` for `topology/block`.
    pub fn write_blocks(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "# For TopologyPlugin=topology/block. Nodes are placed by {}", self.rule)?;
        for Entry { name, members, .. } in self.blocks() {
            writeln!(out, "BlockName={name} Nodes={members}")?;
        }
        writeln!(out, "BlockSizes={}", self.block_size)
    }

    fn write_yaml_head(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "---\n# For Slurm 25.05 and later. Nodes are placed by {}", self.rule)?;
        writeln!(out, "- topology: ib\n  cluster_default: true")
    }

    /// Writes `topology.yaml` with a tree.
    pub fn write_tree_yaml(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_yaml_head(out)?;
        writeln!(out, "  tree:\n    switches:")?;
        let (leaves, above): (Vec<_>, Vec<_>) = self.tree().into_iter().partition(|e| e.is_leaf);
        for Entry { name, is_leaf, members } in above.into_iter().rev().chain(leaves) {
            let key = if is_leaf { "nodes" } else { "children" };
            writeln!(
                out,
                "      - switch: {}\n        {key}: {}",
                scalar(&name),
                scalar(&members)
            )?;
        }
        Ok(())
    }

    /// Writes `topology.yaml` with blocks.
    pub fn write_blocks_yaml(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_yaml_head(out)?;
        writeln!(out, "  block:\n    block_sizes:\n      - {}\n    blocks:", self.block_size)?;
        for Entry { name, members, .. } in self.blocks() {
            writeln!(out, "      - block: {}\n        nodes: {}", scalar(&name), scalar(&members))?;
        }
        Ok(())
    }
}
