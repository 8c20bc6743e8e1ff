//! Cabling as CSV, one cable to a row: a plan that people keep, and what `export` writes.

use std::io::{self, Write};

use hopweave_model::{Diagnostic, Fabric, LinkType, as_text};

use crate::Lines;
use crate::sheet::{self, Column};

const COLUMNS: [Column; 7] = [
    &["from", "source", "switch", "node", "startdevice", "fields:startdevice", "nodea", "a"],
    &["fromport", "sourceport", "switchport", "port", "startport", "porta", "aport"],
    &["to", "destination", "peer", "enddevice", "nodeb", "b"],
    &["toport", "destinationport", "peerport", "endport", "portb", "bport"],
    &["link", "speed"],
    &["fromguid"],
    &["toguid"],
];

/// Spreadsheets run a cell that starts with one of these, unless an apostrophe stands before it.
const FORMULA: [char; 5] = ['=', '+', '-', '@', '\''];

/// Text as a cell that no spreadsheet takes for a formula.
pub fn as_cell(text: &str) -> String {
    if text.starts_with(FORMULA) { format!("'{text}") } else { text.to_owned() }
}

/// One end of a planned cable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedEnd {
    /// A node description, host or switch name, or GUID.
    pub node: String,
    /// A port number or panel label. It may be empty for an adapter.
    pub port: String,
    /// The GUID, where the plan has a column for it.
    pub guid: String,
}

/// One row of a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlannedCable {
    /// The cable's ends.
    pub ends: [PlannedEnd; 2],
    /// The link type, where the plan has one.
    pub link: Option<LinkType>,
    /// The cable's line in the file.
    pub line: u32,
}

pub(crate) fn recognise(text: &str) -> bool {
    // Fewer columns than a plan needs, so that the reader can name the one that is missing.
    sheet::header(text, [COLUMNS[0], COLUMNS[1]], 2)
        .or(sheet::header(text, [COLUMNS[2], COLUMNS[3]], 2))
        .is_some()
}

/// Reads a plan, and warns of link types that it does not know.
pub fn read_cabling_plan(
    mut lines: Lines,
) -> Result<(Vec<PlannedCable>, Vec<Diagnostic>), Diagnostic> {
    let mut cables = Vec::new();
    let mut notes = crate::notes::Notes::default();
    let read = sheet::read(
        &mut lines,
        COLUMNS,
        4,
        &[],
        |line, [from, from_port, to, to_port, link, from_guid, to_guid]| {
            let end = |node: &str, port: &str, guid: &str| {
                let node = node
                    .strip_prefix('\'')
                    .filter(|rest| rest.starts_with(FORMULA))
                    .unwrap_or(node);
                let port = port.to_lowercase();
                let port = port
                    .trim_start_matches("port")
                    .trim()
                    .trim_end_matches(".0")
                    .trim_end_matches(",0");
                PlannedEnd {
                    node: as_text(node).into_owned(),
                    port: as_text(port).into_owned(),
                    guid: guid.to_owned(),
                }
            };
            let parsed = LinkType::parse(link);
            if parsed.is_none() && !link.is_empty() {
                notes.add("plan::unknown-speed", line, || {
                    (
                        format!("unknown link type \"{link}\""),
                        "write it like 4xHDR; this cable's speed is not compared".into(),
                    )
                });
            }
            // A row with one end notes a port that is meant to be idle.
            if !from.is_empty() && !to.is_empty() {
                cables.push(PlannedCable {
                    ends: [end(from, from_port, from_guid), end(to, to_port, to_guid)],
                    link: parsed,
                    line,
                });
            }
            Ok(())
        },
    );
    // A plan has columns for people too, such as racks and lengths.
    read.map_err(|error| error.in_file(lines.name()))?;
    if cables.is_empty() {
        let message = "the plan has no row with both ends";
        let help = "give each cable a row";
        return Err(Diagnostic::error("plan::empty", message, help)
            .at(lines.number())
            .in_file(lines.name()));
    }
    Ok((cables, notes.finish(lines.name())))
}

/// Writes every cable, in a form that [`read_cabling_plan`] reads.
pub fn write_csv(fabric: &Fabric, out: &mut dyn Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(["from", "from_port", "to", "to_port", "link", "from_guid", "to_guid"])?;
    for (a, b) in fabric.cables() {
        let name = |port| as_cell(&fabric.owner(port).name);
        let number = |port| fabric.port(port).number.to_string();
        let guid = |port| fabric.port_guid(port).to_string();
        csv.write_record([
            name(a),
            number(a),
            name(b),
            number(b),
            fabric.port(a).link.to_string(),
            guid(a),
            guid(b),
        ])?;
    }
    csv.flush()
}
