//! Tells a file's format from its content, by asking each reader.

use hopweave_model::Diagnostic;

use crate::config::{names, opensm_conf, opensm_log, partitions, qos_policy};
use crate::counters::{ber, ibqueryerrors, perfquery, pm};
use crate::topology::{db_csv, iblinkinfo, ibnetdiscover, net_dump, ports, subnet_lst};
use crate::{Format, Lines, cabling_plan, goal, lanes, multicast, slurm, tables};

/// A format, and whether a line is one of its own.
type Sign = (Format, fn(&str) -> bool);

/// In the order of [`Format`]. The first match wins.
const SIGNS: &[Sign] = &[
    (Format::Ibnetdiscover, ibnetdiscover::recognise),
    (Format::Ports, ports::recognise),
    (Format::Iblinkinfo, iblinkinfo::recognise),
    (Format::SubnetLst, subnet_lst::recognise),
    (Format::DbCsv, db_csv::recognise),
    (Format::NetDump, net_dump::recognise),
    (Format::Tables, tables::recognise),
    (Format::Multicast, multicast::recognise),
    (Format::Sl2Vl, lanes::recognise_sl2vl),
    (Format::PathSls, lanes::recognise_path_sls),
    (Format::Perfquery, perfquery::recognise),
    (Format::Ibqueryerrors, ibqueryerrors::recognise),
    (Format::NetDumpExt, ber::recognise),
    (Format::Pm, pm::recognise),
    (Format::Goal, goal::recognise),
    (Format::CablingPlan, cabling_plan::recognise),
    (Format::Slurm, slurm::recognise),
    (Format::OpensmConf, opensm_conf::recognise),
    (Format::OpensmLog, opensm_log::recognise),
    (Format::Partitions, partitions::recognise),
    (Format::QosPolicy, qos_policy::recognise),
    (Format::NameMap, names::recognise),
];

fn recognise(text: &str) -> Option<Format> {
    let start = &text[..text.floor_char_boundary(2048)];
    SIGNS.iter().find(|sign| !start.is_empty() && sign.1(start)).map(|sign| sign.0)
}

impl Lines<'_> {
    /// The format of the first line that any reader knows. Reading goes on from that line.
    pub fn format(&mut self) -> Result<Option<Format>, Diagnostic> {
        self.seek(recognise)
    }

    /// As [`Self::format`], and shows `note` each line on the way, with its format if it has one.
    pub(crate) fn format_noting(
        &mut self,
        mut note: impl FnMut(&str, Option<Format>),
    ) -> Result<Option<Format>, Diagnostic> {
        self.seek(|text| {
            let format = recognise(text);
            note(text, format);
            format
        })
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
