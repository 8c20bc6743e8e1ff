//! `ibdiagnet2.db_csv` and `opensm-smdb.dump`: CSV sections between `START_X` and `END_X`, with
//! cabling and counters. The second pads its cells, and has words where the first has bits.

use std::collections::BTreeSet;

use hopweave_model::{
    Counter, Diagnostic, End, Guid, LinkType, NodeKind, PortKey, PortSample, SlMasks, Speed,
    as_text,
};
use rustc_hash::FxHashMap;

use super::assembly::{Assembly, link_of_lanes};
use crate::Lines;
use crate::columns::Columns;
use crate::cursor::Cursor;

const CABLING: [&str; 3] = ["NODES", "PORTS", "LINKS"];
const HEALTH: [&str; 3] = ["PM_INFO", "CABLE_INFO", "PHY_DB16"];

const AGAIN: &str = "copy the whole of ibdiagnet2.db_csv again, or run ibdiagnet again";

/// The bits of `LinkSpeedActv`, the fastest first. A port sets one in each of several bytes.
const SPEEDS: [(u64, Speed); 9] = [
    (1 << 24, Speed::Xdr),
    (8 << 8, Speed::Ndr),
    (4 << 8, Speed::Hdr),
    (2 << 8, Speed::Edr),
    (1 << 8, Speed::Fdr),
    (1 << 16, Speed::Fdr10),
    (4, Speed::Qdr),
    (2, Speed::Ddr),
    (1, Speed::Sdr),
];
/// The bits of `LinkWidthActv`, and their lanes.
const WIDTHS: [(u64, u64); 5] = [(1, 1), (2, 4), (4, 8), (8, 12), (16, 2)];

/// The name after `START_` or `END_`, in upper case.
fn marker(text: &str, word: &str) -> Option<String> {
    let mut cursor = Cursor(text.trim().trim_matches([',', ';', '"']));
    cursor.word(word)?;
    let name = cursor.run(|c| c.is_ascii_alphanumeric() || c == b'_')?;
    cursor.0.is_empty().then(|| name.to_uppercase())
}

pub(crate) fn recognise(text: &str) -> bool {
    marker(text, "START_").is_some()
}

/// The cells of a row. ibdiagnet does not double the quotes in a description, which is the first
/// cell, so that one takes whatever the other columns leave.
fn cells<'a>(text: &'a str, columns: &Columns, separator: char) -> Vec<&'a str> {
    let bare = |cell: &'a str| {
        let cell = cell.trim();
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell)
    };
    if columns.headings().next() == Some("nodedesc") {
        let mut cells: Vec<_> = text.rsplitn(columns.len(), separator).map(bare).collect();
        cells.reverse();
        return cells;
    }
    let mut quoted = false;
    let outside_quotes = |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    };
    text.split(outside_quotes).take(columns.len()).map(bare).collect()
}

#[derive(Default)]
struct Reader {
    /// By port: its link type, or the cells that were not understood.
    types: FxHashMap<End, Result<LinkType, String>>,
    links: Vec<(u32, [End; 2])>,
}

pub(crate) fn read(lines: &mut Lines, assembly: &mut Assembly) -> Result<(), Diagnostic> {
    let mut reader = Reader::default();
    let mut section = None::<String>;
    let mut seen = BTreeSet::new();
    let mut columns = None::<(Columns, char)>;
    while let Some(line) = lines.next()? {
        assembly.line = line.number;
        let text = line.text();
        if let Some(name) = marker(&text, "START_") {
            section = Some(name);
            columns = None;
        } else if marker(&text, "END_").is_some() {
            seen.extend(
                section.take().and_then(|name| CABLING.into_iter().find(|known| *known == name)),
            );
        } else if let Some(name) =
            section.as_deref().filter(|_| !text.trim_matches([' ', ',', ';', '\t']).is_empty())
        {
            let Some((columns, separator)) = &columns else {
                let separator =
                    [',', ';', '\t'].into_iter().find(|&c| text.contains(c)).unwrap_or(',');
                columns = Some((Columns::new(text.split(separator)), separator));
                continue;
            };
            if name == "AR_INFO" {
                let cells = cells(&text, columns, *separator);
                note_adaptivity(columns, &cells, assembly);
            } else if name == "SM" {
                let engine = columns.text(&cells(&text, columns, *separator), &["routingengine"]);
                assembly.engine.get_or_insert_with(|| as_text(engine).into_owned());
            } else if CABLING.contains(&name) || HEALTH.contains(&name) {
                let cells = cells(&text, columns, *separator);
                match reader.row(name, columns, &cells, assembly) {
                    Some(done) => done?,
                    None => assembly.damaged(&text),
                }
            }
        }
    }
    let last = assembly.line;
    for (line, [a, b]) in reader.links {
        assembly.line = line;
        for (near, far) in [(a, b), (b, a)] {
            let link = reader.types.get(&near).and_then(|link| match link {
                Ok(link) => Some(*link),
                Err(text) => assembly.known(None, text),
            });
            assembly.cable(near, far, link)?;
        }
    }
    assembly.line = last;
    let missing = CABLING.into_iter().find(|name| !seen.contains(name));
    if let Some(name) = missing {
        assembly.gaps.add("topology::cut-off", last, || {
            (
                format!("the file is cut off or incomplete: it has no whole {name} section"),
                AGAIN.into(),
            )
        });
    } else if let Some(name) = section {
        assembly.warnings.add("topology::cut-off", last, || {
            (format!("the file is cut off within {name}; the cabling is whole"), AGAIN.into())
        });
    }
    Ok(())
}

/// Adds the SLs on which a row of `AR_INFO` has its switch adapt.
fn note_adaptivity(columns: &Columns, cells: &[&str], assembly: &mut Assembly) {
    let number = |name| columns.number(cells, &[name]).map(|number| number as u16);
    let is_on = |name| number(name).is_some_and(|flag| flag != 0);
    if is_on("e") {
        let masks = assembly.adaptive_sls.get_or_insert(SlMasks { adaptive: 0, hashed: 0 });
        masks.adaptive |= number("enablebyslmask").filter(|_| is_on("byslen")).unwrap_or(u16::MAX);
        masks.hashed |= number("enablebyslmaskhbf").filter(|_| is_on("byslhbfen")).unwrap_or(0);
    }
}

impl Reader {
    /// Returns `None` for a row that makes no sense.
    fn row(
        &mut self,
        section: &str,
        columns: &Columns,
        cells: &[&str],
        assembly: &mut Assembly,
    ) -> Option<Result<(), Diagnostic>> {
        let number = |name: &str| columns.number(cells, &[name]);
        let guid = |name: &str| Guid::parse(columns.text(cells, &[name]));
        let port = |names: &[&str]| u8::try_from(columns.number(cells, names)?).ok();
        let end = |assembly: &Assembly, node, number| {
            Some((assembly.find(guid(node)?)?, port(&[number])?))
        };
        match section {
            "NODES" => {
                let kinds = [NodeKind::Adapter, NodeKind::Switch, NodeKind::Router];
                let kind = *kinds.get(number("nodetype")?.checked_sub(1)? as usize)?;
                let system = guid("systemimageguid");
                let guid = guid("nodeguid")?;
                // Without that column, a node has the ports that are listed.
                let ports = if columns.has("numports") { port(&["numports"])?.min(254) } else { 0 };
                Some(assembly.node(kind, guid).and_then(|node| {
                    assembly.name(node, columns.text(cells, &["nodedesc"]));
                    assembly.builder.node(node).system = system;
                    assembly.reach((node, ports))
                }))
            }
            "PORTS" => {
                let end = end(assembly, "nodeguid", "portnum")?;
                let width = number("linkwidthactv");
                let speed = number("linkspeedactv");
                let lanes = WIDTHS.iter().find(|row| Some(row.0) == width);
                let fastest = SPEEDS.iter().find(|row| speed.is_some_and(|bits| bits & row.0 != 0));
                let texts = || {
                    [["linkwidthactv", "linkwidth"], ["linkspeedactv", "linkspeed"]]
                        .map(|names| columns.text(cells, &names))
                };
                let link = match lanes.zip(fastest) {
                    Some((lanes, speed)) => LinkType::new(lanes.1, speed.1),
                    None => link_of_lanes(texts()[0], texts()[1]),
                };
                self.types.insert(
                    end,
                    link.ok_or_else(|| format!("width {}, speed {}", texts()[0], texts()[1])),
                );
                // Only port 0 of a switch has its addresses.
                let addressed = end.1 == 0 || assembly.builder.node(end.0).kind != NodeKind::Switch;
                Some(assembly.reach(end).map(|()| {
                    if addressed {
                        assembly.address(
                            end,
                            guid("portguid"),
                            number("lid"),
                            number("lmc").unwrap_or(0),
                        );
                    }
                }))
            }
            "LINKS" => {
                let ends = [
                    end(assembly, "nodeguid1", "portnum1")?,
                    end(assembly, "nodeguid2", "portnum2")?,
                ];
                self.links.push((assembly.line, ends));
                Some(assembly.within_limit(self.links.len()))
            }
            _ => {
                let Some((guid, port)) = guid("nodeguid").zip(port(&["portnum", "portnumber"]))
                else {
                    return Some(Ok(()));
                };
                assembly
                    .sample
                    .ports
                    .entry(PortKey::Guid(guid, port))
                    .or_default()
                    .merge(health(section, columns, cells));
                Some(assembly.within_limit(assembly.sample.ports.len()))
            }
        }
    }
}

/// What a row of `PM_INFO`, `CABLE_INFO` or `PHY_DB16` says of a port.
fn health(section: &str, columns: &Columns, cells: &[&str]) -> PortSample {
    let mut sample = PortSample::default();
    // A mantissa and a negative power of ten.
    let ber = |mantissa, power| {
        let mantissa = columns.number(cells, &[mantissa])?;
        let power = columns.number(cells, &[power])?;
        format!("{mantissa}e-{power}").parse().ok()
    };
    match section {
        "CABLE_INFO" => {
            let serial = columns.text(cells, &["sn"]);
            sample.serial =
                (!["", "N/A", "NA"].contains(&serial)).then(|| as_text(serial).into_owned());
        }
        "PHY_DB16" => {
            sample.raw_ber = ber("field12", "field13");
            sample.effective_ber = ber("field14", "field15");
            sample.symbol_ber = ber("field16", "field17");
        }
        _ => {
            let mut found: Vec<_> = columns
                .headings()
                .zip(cells)
                .filter_map(|(heading, cell)| {
                    let short = heading.strip_suffix("extended").or(heading.strip_suffix("ext"));
                    Some((
                        short.is_some(),
                        Counter::from_name(short.unwrap_or(heading))?,
                        Cursor(cell).number()?,
                    ))
                })
                .collect();
            // The extended form of a counter comes last, and wins.
            found.sort_by_key(|&(extended, ..)| extended);
            sample.counters.extend(
                found
                    .into_iter()
                    .map(|(extended, counter, value)| (counter, counter.reading(value, extended))),
            );
        }
    }
    sample
}
