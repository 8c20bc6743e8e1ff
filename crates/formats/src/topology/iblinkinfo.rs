//! `iblinkinfo`, plain or with `-l`.
//!
//! The plain form gives no GUID for the far end, so each row is paired with the one that points
//! back at it. The line form gives no node type, so a switch is told by having several ports.

use hopweave_model::{Diagnostic, Guid, LinkType, NodeKind};
use rustc_hash::FxHashMap;

use super::assembly::{Assembly, CAPTURE_AGAIN, Side, adapter_port, link_of_lanes};
use crate::Lines;
use crate::cursor::Cursor;

#[derive(Default)]
struct RowEnd {
    guid: Option<Guid>,
    lid: u64,
    number: u8,
    /// What the front panel calls the port.
    label: Option<String>,
    name: String,
}

struct Row {
    line: u32,
    /// From the heading, in the plain form: the node's kind and GUID.
    node: Option<(NodeKind, Guid)>,
    near: RowEnd,
    far: Option<RowEnd>,
    link: Option<LinkType>,
}

/// `Switch: 0x.. name:` or `CA: name:`
fn heading(text: &str) -> Option<(Option<Guid>, &str)> {
    let mut cursor = Cursor(text.trim_end().strip_suffix(':')?);
    if cursor.word("Switch").is_some() {
        cursor.word(":");
        return Some((Some(guid(&mut cursor)?), cursor.rest()));
    }
    cursor.words("CA :").or_else(|| cursor.words("Rt :")).map(|()| (None, cursor.rest()))
}

fn guid(cursor: &mut Cursor) -> Option<Guid> {
    { *cursor }.word("0x").and_then(|()| cursor.guid())
}

/// `146 32[  ]`. In place of a number, ibdiagnet may write a label such as `B94D0F0/1/1`. The
/// number is then 0, until [`number_labelled`] finds it.
fn address(cursor: &mut Cursor) -> Option<RowEnd> {
    let lid = cursor.decimal()?;
    let port = cursor.run(|c| c.is_ascii_alphanumeric() || c == b'/')?;
    let panel: Option<u64> = cursor.between("[", |cursor| Some(cursor.decimal()), "]")?;
    if port.bytes().all(|c| c.is_ascii_digit()) {
        let label = panel.map(|panel| panel.to_string());
        return Some(RowEnd { lid, number: port.parse().ok()?, label, ..RowEnd::default() });
    }
    Some(RowEnd { lid, label: Some(port.to_owned()), ..RowEnd::default() })
}

/// Numbers the ports that have only a label. A switch lists all its ports in order. An adapter's
/// label ends with its port.
fn number_labelled(rows: &mut [Row]) {
    let key =
        |end: &RowEnd| (end.lid, end.name.clone(), end.label.as_deref().map(str::to_lowercase));
    let mut numbers = FxHashMap::default();
    let mut last = (None, 0_u8);
    for Row { node, near, .. } in rows.iter_mut() {
        if near.number == 0 {
            near.number = match node {
                Some((NodeKind::Switch, _)) if last.0 == *node => last.1.saturating_add(1),
                Some((NodeKind::Switch, _)) => 1,
                _ => adapter_port(near.label.as_deref().unwrap_or_default()),
            };
            numbers.insert(key(near), near.number);
        }
        last = (*node, near.number);
    }
    for far in rows.iter_mut().filter_map(|row| row.far.as_mut()).filter(|far| far.number == 0) {
        let of_adapter = || adapter_port(far.label.as_deref().unwrap_or_default());
        far.number = numbers.get(&key(far)).copied().unwrap_or_else(of_adapter);
    }
}

/// The near end, the link's description, and what follows it.
fn parts(text: &str) -> Option<(RowEnd, &str, Cursor<'_>)> {
    let mut cursor = Cursor(text);
    let guid = guid(&mut cursor);
    let rest = |mut cursor: Cursor<'_>, name: &str| {
        let near = RowEnd { guid, name: name.trim().to_owned(), ..address(&mut cursor)? };
        cursor.word("==(").map(|()| (near, text.len() - cursor.0.len()))
    };
    let (near, at) = match cursor.word("\"") {
        Some(()) => cursor
            .0
            .match_indices('"')
            .find_map(|(at, _)| rest(Cursor(&cursor.0[at + 1..]), &cursor.0[..at]))?,
        None => rest(cursor, "")?,
    };
    let (state, far) = text[at..].split_once(")==>")?;
    Some((near, state, Cursor(far)))
}

pub(crate) fn recognise(text: &str) -> bool {
    heading(text).is_some() || parts(text).is_some()
}

fn row(text: &str, assembly: &mut Assembly) -> Option<Row> {
    let (near, state, mut rest) = parts(text)?;
    let mut row = Row { line: assembly.line, node: None, near, far: None, link: None };
    let guid = guid(&mut rest);
    let Some(far) = address(&mut rest) else {
        return rest.0.contains(')').then_some(row);
    };
    row.far = Some(RowEnd { guid, name: rest.description()?.trim().to_owned(), ..far });
    let mut state = Cursor(state);
    let width = state.token()?;
    let lane = state.token()?;
    state.word("Gbps");
    let speed = if state.words("( FDR10 )").is_some() { "FDR10" } else { lane };
    row.link = assembly.known(link_of_lanes(width, speed), &format!("{width} {speed}"));
    assembly.state(state.until("/")?.trim(), "Active");
    Some(row)
}

pub(crate) fn read(lines: &mut Lines, assembly: &mut Assembly) -> Result<(), Diagnostic> {
    let mut rows = Vec::new();
    let mut current = None::<(NodeKind, Option<Guid>, String)>;
    while let Some(line) = lines.next()? {
        assembly.line = line.number;
        let text = line.text();
        if let Some((guid, name)) = heading(&text) {
            let kind = if guid.is_some() { NodeKind::Switch } else { NodeKind::Adapter };
            current = Some((kind, guid, name.trim().to_owned()));
        } else if let Some(mut row) = row(&text, assembly) {
            if let Some((kind, guid, name)) = current.as_mut().filter(|_| row.near.name.is_empty())
            {
                // An adapter's node GUID is not given, so its first port's stands for it.
                *guid = guid.or(row.near.guid);
                row.node = guid.map(|guid| (*kind, guid));
                row.near.name = name.clone();
                row.near.guid = row.near.guid.or(*guid);
            }
            if row.near.guid.is_none() {
                assembly.damaged(&text);
            } else {
                assembly.within_limit(rows.len())?;
                rows.push(row);
            }
        } else if text.contains("==(") || (!line.ended && Cursor(&text).number().is_some()) {
            assembly.damaged(&text);
        } else {
            assembly.complaint(&text);
        }
    }
    number_labelled(&mut rows);
    assemble(&rows, assembly)
}

fn assemble(rows: &[Row], assembly: &mut Assembly) -> Result<(), Diagnostic> {
    let last = assembly.line;
    let mut by_link = FxHashMap::<_, Vec<&Row>>::default();
    let mut ports = FxHashMap::default();
    fn key<'a>(a: &'a RowEnd, b: &'a RowEnd) -> [(u64, u8); 2] {
        [(a.lid, a.number), (b.lid, b.number)]
    }
    for row in rows {
        if let Some(far) = &row.far {
            by_link.entry(key(&row.near, far)).or_default().push(row);
        }
        for end in row.far.iter().chain([&row.near]) {
            let (first, several) = ports.entry(end.guid).or_insert((end.number, false));
            *several |= *first != end.number;
        }
    }
    let side = |end: &'_ RowEnd, node: Option<(NodeKind, Guid)>| {
        let is_switch = ports.get(&end.guid).is_some_and(|&(_, several)| several);
        let kind = if is_switch { NodeKind::Switch } else { NodeKind::Adapter };
        let (kind, node) = node.or(end.guid.map(|guid| (kind, guid)))?;
        Some(Side { kind, node, port: end.guid, number: end.number, lid: Some(end.lid), name: "" })
    };
    for row in rows {
        assembly.line = row.line;
        let Some(near) = side(&row.near, row.node) else { continue };
        let near = Side { name: &row.near.name, ..near };
        let own = assembly.side(near)?;
        if let Some(label) = &row.near.label {
            assembly.builder.set_label(own, label);
        }
        let Some(far) = &row.far else { continue };
        let back = by_link.get(&key(far, &row.near)).map_or(&[][..], Vec::as_slice);
        let alone = back.len() == 1;
        let mut back = back.iter().take(1000).filter(|back| {
            alone
                || (back.near.name == far.name
                    && back.far.as_ref().is_some_and(|end| end.name == row.near.name))
        });
        let first = back.next();
        let is_certain = back.all(|other| Some(other.near.guid) == first.map(|row| row.near.guid));
        let known = side(far, None)
            .or_else(|| first.filter(|_| is_certain).and_then(|back| side(&back.near, back.node)));
        match known {
            Some(known) => _ = assembly.link(near, Side { name: &far.name, ..known }, row.link)?,
            None => assembly.gaps.add("topology::cut-off", row.line, || {
                let why = if is_certain {
                    "the capture is cut off or incomplete: it has no row"
                } else {
                    "LIDs and names repeat, so there are several rows"
                };
                (
                    format!(
                        "{why} for \"{}\" port {}, to which this cable leads",
                        far.name, far.number
                    ),
                    CAPTURE_AGAIN.into(),
                )
            }),
        }
    }
    assembly.line = last;
    assembly.note_one_sided(|_| true);
    Ok(())
}
