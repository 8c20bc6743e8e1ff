//! Tells a file's format from its content.

use std::fmt;

use hopweave_model::Diagnostic;

use crate::config::{names, opensm_conf, opensm_log, partitions, qos_policy};
use crate::counters::{ber, ibqueryerrors, perfquery};
use crate::topology::{db_csv, iblinkinfo, ibnetdiscover, net_dump, ports, subnet_lst};
use crate::{Lines, cabling_plan, goal, lanes, multicast, slurm, tables};

/// A format that is told from its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "`SIGNS` describes each")]
pub enum Format {
    Ibnetdiscover,
    Ports,
    Iblinkinfo,
    SubnetLst,
    DbCsv,
    NetDump,
    Tables,
    Multicast,
    Sl2Vl,
    PathSls,
    Perfquery,
    Ibqueryerrors,
    NetDumpExt,
    Goal,
    CablingPlan,
    Slurm,
    OpensmConf,
    OpensmLog,
    Partitions,
    QosPolicy,
    NameMap,
}

/// A format, its name, and whether a line is one of its own. They are in the order of [`Format`],
/// and the first match wins.
type Sign = (Format, &'static str, fn(&str) -> bool);

const SIGNS: &[Sign] = &[
    (Format::Ibnetdiscover, "ibnetdiscover output", ibnetdiscover::recognise),
    (Format::Ports, "ibnetdiscover -p output", ports::recognise),
    (Format::Iblinkinfo, "iblinkinfo output", iblinkinfo::recognise),
    (Format::SubnetLst, "a subnet list", subnet_lst::recognise),
    (Format::DbCsv, "ibdiagnet's db_csv", db_csv::recognise),
    (Format::NetDump, "ibdiagnet's net_dump", net_dump::recognise),
    (Format::Tables, "forwarding tables", tables::recognise),
    (Format::Multicast, "multicast tables", multicast::recognise),
    (Format::Sl2Vl, "SL-to-VL tables", lanes::recognise_sl2vl),
    (Format::PathSls, "path SLs", lanes::recognise_path_sls),
    (Format::Perfquery, "perfquery output", perfquery::recognise),
    (Format::Ibqueryerrors, "ibqueryerrors output", ibqueryerrors::recognise),
    (Format::NetDumpExt, "ibdiagnet's net_dump_ext", ber::recognise),
    (Format::Goal, "a GOAL trace", goal::recognise),
    (Format::CablingPlan, "a cabling plan", cabling_plan::recognise),
    (Format::Slurm, "Slurm's topology.conf", slurm::recognise),
    (Format::OpensmConf, "OpenSM's options", opensm_conf::recognise),
    (Format::OpensmLog, "OpenSM's log", opensm_log::recognise),
    (Format::Partitions, "OpenSM's partitions", partitions::recognise),
    (Format::QosPolicy, "OpenSM's QoS policy", qos_policy::recognise),
    (Format::NameMap, "a list of GUIDs or node names", names::recognise),
];

impl Format {
    /// The formats that hold cabling.
    pub const TOPOLOGIES: &[Self] = &[
        Self::Ibnetdiscover,
        Self::Ports,
        Self::Iblinkinfo,
        Self::SubnetLst,
        Self::DbCsv,
        Self::NetDump,
    ];

    /// The formats that hold counters and no cabling.
    pub const COUNTERS: &[Self] = &[Self::Perfquery, Self::Ibqueryerrors, Self::NetDumpExt];
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(SIGNS.iter().find(|sign| sign.0 == *self).map_or("", |sign| sign.1))
    }
}

pub(crate) fn recognise(text: &str) -> Option<Format> {
    let start = &text[..text.floor_char_boundary(2048)];
    SIGNS.iter().find(|sign| !start.is_empty() && sign.2(start)).map(|sign| sign.0)
}

impl Lines<'_> {
    /// The format of the first line that any reader knows. Reading goes on from that line.
    pub fn format(&mut self) -> Result<Option<Format>, Diagnostic> {
        self.seek(recognise)
    }

    /// The format that the start of the file suggests, where that is no cabling. Nothing is read.
    pub fn foresee(&mut self) -> Result<Option<Format>, Diagnostic> {
        let start = self.ahead()?;
        let mut seen = Vec::new();
        for format in start.split(['\n', '\r']).filter_map(|line| recognise(line.trim())).take(200)
        {
            if Format::TOPOLOGIES.contains(&format) {
                return Ok(None);
            }
            seen.push(format as usize);
        }
        // A banner may look like a line of a looser format, and those come last.
        Ok(seen.into_iter().min().map(|first| SIGNS[first].0))
    }

    /// The format, if it is one of `wanted`. `command` is how to capture `what`.
    pub(crate) fn expect(
        &mut self,
        wanted: &[Format],
        what: &str,
        command: &str,
    ) -> Result<Format, Diagnostic> {
        // A banner may look like a line of some looser format, so the search goes on past one.
        let mut other = None;
        let mut patience = 200;
        while patience > 0
            && let Some(format) = self.format()?
        {
            if wanted.contains(&format) {
                return Ok(format);
            }
            other.get_or_insert((format, self.number() + 1));
            patience -= if Format::TOPOLOGIES.contains(&format) { patience } else { 1 };
            self.next()?;
        }
        let (message, line) = match other {
            Some((other, line)) => (format!("this file holds {other}, not {what}"), line),
            None if self.number() == 0 => (format!("the file is empty; it should hold {what}"), 1),
            None => (format!("found no {what} in this file"), 1),
        };
        let help = format!("check the order of the files, or capture it with: {command}");
        Err(Diagnostic::error("input::format", message, help).at(line).in_file(self.name()))
    }
}
