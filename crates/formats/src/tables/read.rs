//! The stream of table rows.

use hopweave_model::{Diagnostic, Fabric, GroupId, Guid, Lid, Lids, NO_ROUTE, SwitchId};
use rustc_hash::FxHashMap;

use super::far::{self, Far};
use super::{Age, SAME_SWEEP};
use crate::cursor::Cursor;
use crate::notes::Notes;
use crate::{Format, Lines};

/// The longest tail of a row to remember. A description has 64 bytes.
const MAX_TAIL: usize = 160;

/// A line of one of the inputs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub file: usize,
    pub line: u32,
}

/// One switch's table as it stands in the file.
#[derive(Clone, Debug, Default)]
pub(super) struct Dump {
    /// By LID.
    pub ports: Vec<u8>,
    /// By LID, in a `.far`.
    pub groups: Vec<GroupId>,
    /// Rows written with LID 0, which name their port by GUID alone.
    pub by_guid: Vec<(Guid, u8)>,
    /// The top LID in its header.
    pub top: Option<usize>,
    /// Whether it was read from the switch, by tools that omit a top LID divisible by 64.
    pub from_switch: bool,
    /// Whether a trailer, or another table in a form without trailers, shows that it is whole.
    pub closed: bool,
    pub rows: usize,
    pub last: Place,
}

/// Reads tables from one or several inputs.
pub struct TablesReader<'a> {
    pub(super) fabric: &'a Fabric,
    pub(super) lids: &'a Lids,
    pub(super) age: Age,
    pub(super) files: Vec<String>,
    pub(super) dumps: Vec<Option<Dump>>,
    /// By LID: the port GUID that rows give it, and the first such row.
    pub(super) owners: Vec<Option<(Guid, Place)>>,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) far: Far,
    /// Whether every input was a `.far`.
    pub(super) shows_groups: bool,
    pub(super) has_private_tables: bool,
    switches: FxHashMap<Guid, SwitchId>,
    /// By LID: what followed the port in a whole row, with the line end. Every switch repeats it.
    tails: Vec<Box<[u8]>>,
}

struct Header {
    guid: Guid,
    top: Option<usize>,
    from_switch: bool,
}

fn header(text: &str) -> Option<Header> {
    let mut cursor = Cursor(text);
    if cursor.words("Unicast lids").is_some() {
        let from_switch = { cursor }.word("[0x").is_some();
        let range = |cursor: &mut Cursor| cursor.number().and_then(|_| cursor.field("-"));
        let top = cursor.between("[", range, "]").map(|top| top as usize);
        cursor.until("guid")?;
        return Some(Header { guid: cursor.guid()?, top, from_switch });
    }
    cursor.word("osm_ucast_mgr_");
    cursor.words("dump_ucast_routes : Switch")?;
    Some(Header { guid: cursor.guid()?, top: None, from_switch: false })
}

/// A `.far` starts each switch as multicast tables do, so only its later headings tell it apart.
fn far_header(text: &str) -> Option<Header> {
    let mut cursor = Cursor(text);
    cursor.words("Switch 0x")?;
    Some(Header { guid: cursor.guid()?, top: None, from_switch: false })
}

pub(crate) fn recognise(text: &str) -> bool {
    header(text).is_some() || far::is_heading(text)
}

/// Each byte's value as a hexadecimal digit, or 255.
const DIGITS: [u8; 256] = {
    let mut table = [255; 256];
    let mut value = 0;
    while value < 16 {
        table[b"0123456789abcdef"[value] as usize] = value as u8;
        table[b"0123456789ABCDEF"[value] as usize] = value as u8;
        value += 1;
    }
    table
};

/// The value and length of the number that starts the text, of up to 16 digits.
#[inline]
fn number(text: &[u8], radix: u8) -> (u64, usize) {
    let digits = text.iter().take(16).map(|&c| DIGITS[usize::from(c)]).take_while(|&d| d < radix);
    digits.fold((0, 0), |(value, n), digit| (value * u64::from(radix) + u64::from(digit), n + 1))
}

struct Row {
    lid: usize,
    port: u64,
    guid: Option<Guid>,
    /// Whether its numbers have the full width that tools print.
    whole: bool,
}

/// Parses what follows `0x`. This is the hot path, so it works on bytes.
#[inline]
fn row(text: &[u8]) -> Option<Row> {
    let (lid, digits) = number(text, 16);
    let rest = &text[digits..];
    let gap = rest.iter().position(|c| !matches!(c, b' ' | b'\t' | b':' | 0xc2 | 0xa0))?;
    let rest = &rest[gap..];
    let (port, width) = number(rest, 10);
    let lid = usize::try_from(lid).ok().filter(|_| digits > 0 && gap > 0)?;
    if width == 0 {
        let unreachable = rest.get(..11)?.eq_ignore_ascii_case(b"UNREACHABLE");
        return unreachable.then_some(Row { lid, port: NO_ROUTE.into(), guid: None, whole: true });
    }
    // The first `0x` after `portguid` comes before any description, which could forge one.
    let rest =
        Some(&rest[width..]).filter(|rest| !rest.first().is_some_and(u8::is_ascii_alphabetic))?;
    let mark = if rest.len() < 20 { None } else { memchr::memchr2(b'x', b'X', rest) };
    let mark = mark.filter(|&at| {
        let before = rest[..at.saturating_sub(1)].trim_ascii_end();
        let word = before.last_chunk::<4>().is_some_and(|word| word.eq_ignore_ascii_case(b"guid"));
        word || !before.is_ascii()
    });
    let guid = mark.map(|at| number(&rest[at + 1..], 16));
    let whole = width >= 3 && guid.is_none_or(|(_, digits)| digits == 16);
    Some(Row { lid, port, guid: guid.map(|(guid, _)| Guid(guid)).filter(|g| g.0 != 0), whole })
}

/// The usual row of `.fdbs`. These are so short that the search for each line's end would take
/// most of the time.
#[inline]
fn usual_fdbs_row(line: &[u8; 27]) -> Option<Row> {
    let fits = line[..2] == *b"0x"
        && line[6..9] == *b" : "
        && line[12..16] == *b"  : "
        && line[18..] == *b"   : yes\n";
    let [a, b, c, d, x, y, z, h, k] =
        [2, 3, 4, 5, 9, 10, 11, 16, 17].map(|at| usize::from(DIGITS[usize::from(line[at])]));
    let lid = a << 12 | b << 8 | c << 4 | d;
    let port = (100 * x + 10 * y + z) as u64;
    (fits && a | b | c | d | h | k < 16 && x.max(y).max(z) < 10).then_some(Row {
        lid,
        port,
        guid: None,
        whole: true,
    })
}

/// The LID and port of a row that starts `0x0001 003`, and what follows.
#[inline]
fn row_start(text: &[u8]) -> Option<(Row, &[u8])> {
    let (start, tail) = text.split_first_chunk::<10>()?;
    let [a, b, c, d, x, y, z] =
        [2, 3, 4, 5, 7, 8, 9].map(|at| usize::from(DIGITS[usize::from(start[at])]));
    let fits =
        start[..2] == *b"0x" && start[6] == b' ' && a | b | c | d < 16 && x.max(y).max(z) < 10;
    let lid = a << 12 | b << 8 | c << 4 | d;
    fits.then_some((
        Row { lid, port: (100 * x + 10 * y + z) as u64, guid: None, whole: true },
        tail,
    ))
}

/// A row whose tail was read before for its LID, and the row's length. Most of a dump is such
/// tails, and comparing one costs far less than parsing it.
#[inline]
fn repeated_row(text: &[u8], tails: &[Box<[u8]>]) -> Option<(Row, usize)> {
    let (row, rest) = row_start(text)?;
    let tail = tails.get(row.lid).filter(|tail| !tail.is_empty() && rest.starts_with(tail))?;
    Some((row, 10 + tail.len()))
}

/// The count in `155 valid lids dumped`, which is `None` in OpenSM's `155 lids dumped`.
fn trailer(text: &str) -> Option<Option<usize>> {
    let mut cursor = Cursor(text);
    let count = cursor.decimal()?;
    let valid = cursor.word("valid");
    cursor.words("lids dumped").map(|()| valid.map(|()| count))
}

/// The number in `PLFT_NUM: 1`.
fn private_table(text: &str) -> Option<u64> {
    let mut cursor = Cursor(text);
    cursor.words("PLFT_NUM :")?;
    cursor.number()
}

/// The switches and routed entries in tables, counted without their fabric.
pub(crate) fn count(lines: &mut Lines) -> Result<[u64; 2], Diagnostic> {
    let mut counts = [0, 0];
    lines.allow(64 << 30);
    while let Some(line) = lines.next()? {
        match line.bytes.trim_ascii_start() {
            [b'0', b'x' | b'X', rest @ ..] => {
                counts[1] += u64::from(row(rest).is_some_and(|row| row.port != NO_ROUTE.into()))
            }
            _ => {
                counts[0] += u64::from(header(&line.text()).or(far_header(&line.text())).is_some())
            }
        }
    }
    Ok(counts)
}

impl<'a> TablesReader<'a> {
    /// A reader of tables for this fabric.
    pub fn new(fabric: &'a Fabric, lids: &'a Lids, age: Age) -> Self {
        let switches = fabric.switches().map(|switch| (fabric.node(switch).guid, switch)).collect();
        let dumps = vec![None; fabric.switches().len()];
        let owners = vec![None; Lid::COUNT + 1];
        Self {
            fabric,
            lids,
            age,
            files: Vec::new(),
            dumps,
            owners,
            warnings: Vec::new(),
            far: Far::default(),
            shows_groups: true,
            has_private_tables: false,
            switches,
            tails: vec![Box::default(); Lid::COUNT + 1],
        }
    }

    /// Reads every table in one input.
    pub fn read(&mut self, mut lines: Lines) -> Result<(), Diagnostic> {
        let name = lines.name().to_owned();
        let is_far = lines.ahead()?.split(['\n', '\r']).any(far::is_heading);
        self.shows_groups &= is_far;
        if is_far {
            lines.seek(far_header)?;
        } else {
            lines.expect(&[Format::Tables], "forwarding tables", "dump_fts > tables.txt")?;
        }
        // No tool prints 256 bytes for a row.
        lines.allow(self.dumps.len() as u64 * Lid::COUNT as u64 * 256);
        self.files.push(name.clone());
        let mut notes = Notes::default();
        self.rows(&mut lines, is_far, &mut notes)
            .map_err(|error| error.at(lines.number()).in_file(&name))?;
        self.warnings.extend(notes.finish(&name));
        Ok(())
    }

    fn rows(
        &mut self,
        lines: &mut Lines,
        is_far: bool,
        notes: &mut Notes,
    ) -> Result<(), Diagnostic> {
        let header = if is_far { far_header } else { header };
        // Whether the rows are those of a switch's second or later table.
        let mut is_private = false;
        let mut switch = None;
        let mut dump = Dump::default();
        let mut highest_port = 0;
        while let Some(line) = lines.next()? {
            let place = Place { file: self.files.len() - 1, line: line.number };
            if let [b'0', b'x' | b'X', rest @ ..] = line.bytes.trim_ascii_start() {
                if is_private && !is_far {
                    continue;
                }
                let row = row(rest).filter(|row| row.whole || line.ended || is_far);
                let row = row.ok_or_else(|| damaged("this row is cut off or damaged"))?;
                if row.port > highest_port && row.port != u64::from(NO_ROUTE) {
                    return Err(self.no_such_port(switch, row.port));
                }
                if is_far {
                    let group = self.far.group_of(&line.text())?;
                    self.far.enter(&mut dump, row.lid, group, is_private.then_some(row.port as u8));
                }
                if is_private {
                    continue;
                }
                self.enter(&row, &mut dump, place)?;
                if let Some((_, tail)) = row_start(line.bytes)
                    && !is_far
                    && row.lid > 0
                    && tail.len() < MAX_TAIL
                    && self.tails[row.lid].is_empty()
                    && tail.first().is_none_or(u8::is_ascii_whitespace)
                {
                    self.tails[row.lid] = [tail, b"\n"].concat().into();
                }
                while let Some(row) = lines.next_if(|text| {
                    let of_fdbs = || Some((usual_fdbs_row(text.first_chunk()?)?, 27));
                    let usual = repeated_row(text, &self.tails).or_else(of_fdbs);
                    usual.filter(|(row, _)| row.port <= highest_port)
                }) {
                    self.enter(&row, &mut dump, Place { line: lines.number(), ..place })?;
                }
                continue;
            }
            let text = line.text();
            if let Some(Header { guid, top, from_switch }) = header(&text) {
                is_private = false;
                self.far.start_switch();
                dump.closed |= dump.top.is_none();
                let next = Dump { top, from_switch, last: place, ..Dump::default() };
                self.keep(switch, std::mem::replace(&mut dump, next), notes);
                switch = self.switch(guid)?;
                highest_port = switch.map_or(254, |switch| self.fabric.node(switch).ports.into());
            } else if Cursor(&text).words("Multicast mlids").is_some() {
                self.keep(switch.take(), std::mem::take(&mut dump), notes);
                lines.seek(|text| recognise(text).then_some(()))?;
            } else if let Some(number) = private_table(&text) {
                is_private = number > 0;
                self.has_private_tables |= is_private;
            } else if is_far {
                self.far.note(&text)?;
            } else if let Some(count) = trailer(&text) {
                dump.closed = true;
                if let Some(count) = count.filter(|&count| count != dump.rows) {
                    notes.add("tables::row-count", line.number, || {
                        let rows = dump.rows;
                        let help = "the dump was edited or lost lines, so a missing route may be \
                                    the dump's fault and not the fabric's; dump the tables again";
                        (
                            format!("the trailer counts {count} rows, but {rows} are here"),
                            help.into(),
                        )
                    });
                }
            }
        }
        self.keep(switch, dump, notes);
        Ok(())
    }

    #[inline]
    fn enter(&mut self, row: &Row, dump: &mut Dump, place: Place) -> Result<(), Diagnostic> {
        let &Row { lid, guid, .. } = row;
        let port = row.port as u8;
        dump.last = place;
        dump.rows += usize::from(port != NO_ROUTE);
        if lid == 0 {
            if dump.by_guid.len() > hopweave_model::MAX_NODES {
                return Err(damaged("the table has more rows than any fabric has ports"));
            }
            dump.by_guid.extend(guid.map(|guid| (guid, port)));
            return Ok(());
        }
        let beyond = || damaged(&format!("{lid:#x} is no unicast LID"));
        match (self.owners.get_mut(lid).ok_or_else(beyond)?, guid) {
            (Some((first, _)), Some(guid)) if *first != guid => {
                return Err(damaged(&format!("LID {lid:#x} is given to both {first} and {guid}")));
            }
            (owner @ None, Some(guid)) => *owner = Some((guid, place)),
            _ => {}
        }
        if lid >= dump.ports.len() {
            dump.ports.resize(lid, NO_ROUTE);
            dump.ports.push(port);
        } else if ![NO_ROUTE, port].contains(&std::mem::replace(&mut dump.ports[lid], port)) {
            return Err(damaged(&format!("LID {lid:#x} has two different rows in one table")));
        }
        Ok(())
    }

    fn switch(&self, guid: Guid) -> Result<Option<SwitchId>, Diagnostic> {
        match self.switches.get(&guid) {
            // The tables of a switch's first plane stand for all.
            None if self.fabric.planes().further_chips.binary_search(&guid).is_ok() => Ok(None),
            None if self.age == Age::Current => Err(Diagnostic::error(
                "tables::other-fabric",
                format!("these tables are of another fabric: this one has no switch {guid}"),
                SAME_SWEEP,
            )),
            switch => Ok(switch.copied()),
        }
    }

    fn no_such_port(&self, switch: Option<SwitchId>, port: u64) -> Diagnostic {
        let Some(node) = switch.map(|switch| self.fabric.node(switch)) else {
            return damaged(&format!("no switch has a port {port}"));
        };
        let message = format!("{} has no port {port}; its highest is {}", node.name, node.ports);
        Diagnostic::error("tables::no-such-port", message, SAME_SWEEP)
    }

    fn keep(&mut self, switch: Option<SwitchId>, dump: Dump, notes: &mut Notes) {
        let Some(switch) = switch else { return };
        let slot = &mut self.dumps[switch.index()];
        if slot.as_ref().is_some_and(|earlier| earlier.ports != dump.ports) {
            notes.add("tables::repeated", dump.last.line, || {
                let name = &self.fabric.node(switch).name;
                let help = "the later one is used; give the tables of one moment only";
                (format!("{name} has two different tables"), help.into())
            });
        }
        *slot = Some(dump);
    }
}

#[cold]
pub(super) fn damaged(what: &str) -> Diagnostic {
    let help = "the fault is in the dump, not the fabric; take it again: dump_fts > tables.txt";
    Diagnostic::error("tables::damaged", what, help)
}
