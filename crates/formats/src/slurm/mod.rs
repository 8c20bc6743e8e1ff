//! Slurm's files: `topology.conf` and `topology.yaml`, and the names of its nodes.

mod hostlist;
mod nodes;
mod placement;
mod write;

use std::collections::BTreeSet;

use hopweave_model::Diagnostic;

pub use self::hostlist::{expand_hosts, fold_hosts};
pub use self::nodes::{SlurmNodes, is_slurm_name};
pub use self::placement::{SlurmOptions, SlurmTopology};
use crate::Lines;
use crate::cursor::Cursor;

/// The most names that one file may expand to.
const MAX_NAMES: usize = 2_000_000;

pub(crate) fn recognise(text: &str) -> bool {
    let starts = ["SwitchName =", "BlockName =", "- topology :"];
    starts.iter().any(|words| Cursor(text).words(words).is_some())
}

fn damaged() -> Diagnostic {
    let help = format!("write it like node[01-16,20], with under {MAX_NAMES} names in all");
    Diagnostic::error("slurm::list", "this list of names is damaged or too long", help)
}

/// The keys and values of a line: `Key=value` any number of times, or YAML's `- key: value`.
fn settings(text: &str) -> Vec<(&str, &str)> {
    let text = text.split('#').next().unwrap_or_default();
    match text.split_once(':').filter(|_| !text.contains('=')) {
        Some((key, value)) => {
            vec![(
                key.trim().trim_start_matches('-').trim(),
                value.trim().trim_matches(['"', '\'']),
            )]
        }
        None => text.split_whitespace().filter_map(|word| word.split_once('=')).collect(),
    }
}

/// Counts a file's switches, blocks and distinct nodes.
pub(crate) fn count(lines: &mut Lines) -> Result<[u64; 3], Diagnostic> {
    let file = lines.name().to_owned();
    let mut names = <[BTreeSet<String>; 3]>::default();
    while let Some(line) = lines.next()? {
        let text = line.text();
        for (key, list) in settings(&text) {
            let Some(kind) = [["switchname", "switch"], ["blockname", "block"], ["nodes", "nodes"]]
                .iter()
                .position(|names| names.iter().any(|name| name.eq_ignore_ascii_case(key)))
            else {
                continue;
            };
            let expanded = expand_hosts(list, MAX_NAMES.saturating_sub(names[kind].len()))
                .ok_or_else(|| damaged().at(line.number).in_file(&file))?;
            names[kind].extend(expanded);
        }
    }
    Ok(names.map(|names| names.len() as u64))
}
