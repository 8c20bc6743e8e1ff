//! Port counters and bit error rates.

pub(crate) mod ber;
pub(crate) mod ibqueryerrors;
pub(crate) mod perfquery;
pub(crate) mod pm;

use hopweave_model::{Counter, Diagnostic, PortKey, PortSample, Sample};

use crate::notes::{Notes, is_complaint};
use crate::{Format, Lines, NameMap, read_topology};

/// The most ports in one sample.
const MAX_PORTS: usize = 4_000_000;

/// A sample being read.
pub(crate) struct Collection<'a> {
    sample: &'a mut Sample,
    pub notes: Notes,
}

impl Collection<'_> {
    pub fn add(&mut self, key: PortKey, port: PortSample) {
        if self.sample.ports.len() < MAX_PORTS {
            self.sample.ports.entry(key).or_default().merge(port);
        }
    }

    pub fn count(&mut self, key: PortKey, name: &str, value: u64, extended: bool, line: u32) {
        match Counter::from_name(name) {
            Some(counter) => {
                let counters = [(counter, counter.reading(value, extended))].into();
                self.add(key, PortSample { counters, ..PortSample::default() });
            }
            None => self.notes.add("counters::unknown-field", line, || {
                (
                    format!("unknown counter \"{name}\""),
                    "it is left out, and the rest is read".into(),
                )
            }),
        }
    }

    /// Notes the complaint of a tool that could not reach a node.
    pub fn complaint(&mut self, text: &str, line: u32) {
        if is_complaint(text) {
            self.notes.add("counters::partial", line, || {
                let path = text.split_once("dlid ").and_then(|(_, rest)| {
                    rest.split([' ', ')']).filter(|word| !word.is_empty()).nth(1)
                });
                let what = match path {
                    Some(path) => format!("the node at path {path} did not answer"),
                    None => text.trim().chars().take(160).collect(),
                };
                (
                    format!("the counters are partial: {what}"),
                    "ports that are missing are unknown, not clean".into(),
                )
            });
        }
    }

    pub fn damaged(&mut self, line: u32) {
        self.notes.add("counters::damaged-line", line, || {
            ("this line is cut off or damaged".into(), "its counters are unknown, not zero".into())
        });
    }
}

/// Adds the counters in one file to `sample`, and returns its warnings.
pub fn read_counters(mut lines: Lines, sample: &mut Sample) -> Result<Vec<Diagnostic>, Diagnostic> {
    let name = lines.name().to_owned();
    let mut collection = Collection { sample, notes: Notes::default() };
    // What a tool says of silent nodes comes before its first result.
    let mut number = 0;
    let known = lines.format_noting(|text, _| {
        number += 1;
        collection.complaint(text, number);
    })?;
    if known.is_none() && (number == 0 || !collection.notes.is_empty()) {
        collection.notes.add("counters::empty", 1, || {
            (
                "the file has no counters".into(),
                "the port may not have answered; query it again".into(),
            )
        });
        return Ok(collection.notes.finish(&name));
    }
    let formats =
        [Format::Perfquery, Format::Ibqueryerrors, Format::NetDumpExt, Format::Pm, Format::DbCsv];
    match lines.expect(&formats, "port counters", "ibqueryerrors > errors.txt")? {
        Format::Perfquery => perfquery::read(&mut lines, &mut collection)?,
        Format::NetDumpExt => ber::read(&mut lines, &mut collection)?,
        Format::Pm => pm::read(&mut lines, &mut collection)?,
        Format::Ibqueryerrors => {
            collection.sample.omits_zeros = true;
            ibqueryerrors::read(&mut lines, &mut collection)?;
        }
        _ => {
            let capture = read_topology(lines, &NameMap::default())?;
            capture.sample.ports.into_iter().for_each(|(key, port)| collection.add(key, port));
        }
    }
    Ok(collection.notes.finish(&name))
}
