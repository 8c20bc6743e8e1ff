//! A probe's folder: the pairs for people and other tools, the script, and what the judge reads.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use hopweave_formats::{as_cell, fold_hosts, is_slurm_name};
use hopweave_load::{Folder, quoted, unreadable, unwritable};
use hopweave_model::{Diagnostic, natural_order};
use serde::{Deserialize, Serialize};

use super::net::{HostId, Net, Pair};
use crate::baseline::parse_versioned;

const FORMAT: u32 = 1;

/// It is written last, and marks the folder as a probe's.
pub(super) const RECORD: &str = "probe.json";
const ROUTES: &str = "routes.bin";
pub(super) const SCRIPT: &str = "probe.sbatch";
/// The folder into which the script writes.
pub(super) const RESULTS: &str = "results";
/// Stands before the names of the files of the rounds that the judge asks for.
pub(super) const NEXT: &str = "next-";
/// The files of a set of rounds.
pub(super) const LISTS: [&str; 3] = ["pairs.csv", "expected.csv", "runs.tsv"];

/// perftest's own TCP port. Each further adapter of a server takes the next.
const FIRST_TCP_PORT: usize = 18515;

/// What a round may take beside its runs, as when clients wait for a server that has failed.
const SPARE_SECONDS: u64 = 60;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    pub seed: u64,
    pub sl: u8,
    /// Whether switches choose the routes of that SL.
    pub is_adaptive: bool,
    /// Whether each pair has its way back to itself too.
    pub both_ways: bool,
    /// The length of a run.
    pub seconds: u64,
}

/// A planned probe.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format_version: u32,
    pub settings: Settings,
    pub net: Net,
    pub rounds: Vec<Vec<Pair>>,
}

impl Record {
    pub fn new(settings: Settings, net: Net, rounds: Vec<Vec<Pair>>) -> Self {
        Self { format_version: FORMAT, settings, net, rounds }
    }

    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        let help = "give the folder that hopweave probe plan wrote";
        let read = |name| {
            let path = folder.join(name);
            std::fs::read(&path)
                .map_err(|e| Diagnostic { help: help.into(), ..unreadable(&path, &e) })
        };
        let refuse = |why: String| {
            let message = format!("cannot read this as a probe: {why}");
            Diagnostic::error("probe::damaged", message, help)
                .in_file(folder.join(RECORD).display())
        };
        let text = read(RECORD)?;
        let mut record: Self = parse_versioned(&String::from_utf8_lossy(&text), FORMAT, refuse)?;
        record.net.table = read(ROUTES)?;
        let hosts = record.net.hosts.len();
        let is_in_range = record.rounds.iter().flatten().all(|pair| pair.0.max(pair.1) < hosts);
        let has_names = record.net.hosts.iter().all(|host| is_slurm_name(&host.node));
        let net = record.net.indexed().filter(|_| is_in_range && has_names);
        record.net = net.ok_or_else(|| refuse(format!("it does not fit {ROUTES}, or itself")))?;
        Ok(record)
    }

    /// Writes all that the script and the judge need.
    pub fn write(&self, folder: &mut Folder) -> Result<(), Diagnostic> {
        self.write_lists(folder, "", 1, &self.rounds)?;
        let place =
            std::path::absolute(folder.path()).map_err(|e| unwritable(folder.path(), &e))?;
        folder.write(SCRIPT, |out| out.write_all(self.script(&place).as_bytes()))?;
        folder.write(ROUTES, |out| out.write_all(&self.net.table))?;
        folder.write(RECORD, |out| Ok(serde_json::to_writer(out, self)?))
    }

    /// Writes the lists of some rounds, of which the first has this number.
    pub fn write_lists(
        &self,
        folder: &mut Folder,
        prefix: &str,
        first: u32,
        rounds: &[Vec<Pair>],
    ) -> Result<(), Diagnostic> {
        let numbered = rounds.iter().zip(first..);
        let rows: Vec<_> =
            numbered.flat_map(|(pairs, round)| pairs.iter().map(move |&p| (round, p))).collect();
        let [pairs, expected, runs] = LISTS.map(|name| format!("{prefix}{name}"));
        folder.write(&pairs, |out| self.write_pairs(&rows, false, out))?;
        folder.write(&expected, |out| self.write_pairs(&rows, true, out))?;
        folder.write(&runs, |out| self.write_runs(&rows, out))
    }

    fn write_pairs(
        &self,
        rows: &[(u32, Pair)],
        rates: bool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let net = &self.net;
        let mut csv = csv::Writer::from_writer(out);
        let header = ["round", "source", "destination"].into_iter();
        csv.write_record(header.chain(rates.then_some("expected_gbps")))?;
        for &(round, pair) in rows {
            let [from, to] = [pair.0, pair.1].map(|host| as_cell(&net.hosts[host].name));
            let route = || net.route(pair, self.settings.both_ways).unwrap_or_default();
            let rate = rates.then(|| net.expected_gbps(pair, &route()).to_string());
            csv.write_record([round.to_string(), from, to].into_iter().chain(rate))?;
        }
        csv.flush()
    }

    /// The script's own list. It has only words that are safe in a shell.
    fn write_runs(&self, rows: &[(u32, Pair)], out: &mut dyn Write) -> io::Result<()> {
        let net = &self.net;
        let mut adapters = BTreeMap::<&str, usize>::new();
        let mut tcp_ports = Vec::new();
        for host in &net.hosts {
            let count = adapters.entry(&host.node).or_default();
            tcp_ports.push(FIRST_TCP_PORT + *count);
            *count += 1;
        }
        let words = |host: HostId| {
            let end = net.near(net.hosts[host].link);
            let device = end.node.split_whitespace().nth(1).filter(|word| is_slurm_name(word));
            let node = &net.hosts[host].node;
            format!("{node}\t{}\t{}\t{}", end.guid, device.unwrap_or("-"), end.port)
        };
        for &(round, Pair(from, to)) in rows {
            writeln!(out, "{round}\t{}\t{}\t{}", words(from), words(to), tcp_ports[to])?;
        }
        Ok(())
    }

    fn script(&self, folder: &Path) -> String {
        let Settings { sl, seconds, .. } = self.settings;
        let nodes = BTreeSet::from_iter(self.net.hosts.iter().map(|host| host.node.as_str()));
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by(|a, b| natural_order(a, b));
        let minutes = 5 + (self.rounds.len() as u64 * (seconds + SPARE_SECONDS)).div_ceil(60);
        include_str!("probe.sbatch")
            .replace("@NODES@", &fold_hosts(nodes))
            .replace("@MINUTES@", &minutes.to_string())
            .replace("@SL@", &sl.to_string())
            .replace("@SECONDS@", &seconds.to_string())
            .replace("@FOLDER@", &quoted(folder))
    }
}
