//! `opensm-subnet.lst` and ibdiagnet's `.lst`: one line for each direction of a link.

use hopweave_model::{Diagnostic, Guid, NodeKind};

use super::assembly::{Assembly, Side, link_of_lanes};
use crate::Lines;
use crate::cursor::Cursor;

fn hex_field(cursor: &mut Cursor, key: &str) -> Option<u64> {
    cursor.attempt(|cursor| {
        cursor.word(key).and_then(|()| cursor.word(":")).and_then(|()| cursor.hex())
    })
}

/// `{ SW-SM Ports:24`
fn start(cursor: &mut Cursor) -> Option<(NodeKind, u64)> {
    cursor.word("{")?;
    let kinds = [("SW", NodeKind::Switch), ("CA", NodeKind::Adapter), ("Rt", NodeKind::Router)];
    let (_, kind) = kinds.into_iter().find(|(word, _)| cursor.word(word).is_some())?;
    cursor.word("-SM");
    Some((kind, hex_field(cursor, "Ports")?))
}

pub(crate) fn recognise(text: &str) -> bool {
    start(&mut Cursor(text)).is_some()
}

/// One end of a link, with what the line says of its node.
struct Listed<'a> {
    side: Side<'a>,
    ports: u8,
    system: Option<Guid>,
}

/// Reads one end. `next` must follow it, which no description is
/// long enough to forge along with the rest of the line.
fn end<'a>(cursor: &mut Cursor<'a>, next: impl Fn(Cursor) -> bool) -> Option<Listed<'a>> {
    let (kind, ports) = start(cursor)?;
    let system = hex_field(cursor, "SystemGUID").map(Guid);
    let [node, port] = ["NodeGUID", "PortGUID"].map(|key| hex_field(cursor, key).map(Guid));
    let text = &cursor.0[cursor.0.find('{')? + 1..];
    text.match_indices('}').find_map(|(at, _)| {
        let mut rest = Cursor(&text[at + 1..]);
        let lid = hex_field(&mut rest, "LID")?;
        let number = hex_field(&mut rest, "PN")?.try_into().ok()?;
        rest.word("}").filter(|()| next(rest))?;
        *cursor = rest;
        let side = Side { kind, node: node?, port, number, lid: Some(lid), name: &text[..at] };
        Some(Listed { side, ports: ports.min(254) as u8, system })
    })
}

fn link(mut cursor: Cursor, assembly: &mut Assembly) -> Option<Result<(), Diagnostic>> {
    let near = end(&mut cursor, |mut rest| {
        start(&mut rest).is_some()
            && hex_field(&mut rest, "SystemGUID").is_some()
            && rest.0.len() > 64
    })?;
    let far = end(&mut cursor, |rest| !rest.0.contains('}'))?;
    cursor.words("PHY =")?;
    let width = cursor.token()?;
    cursor.words("LOG =")?;
    assembly.state(cursor.token()?, "ACT");
    // Files without a speed date from when there was only one.
    let speed = if cursor.words("SPD =").is_some() { cursor.token()? } else { "2.5" };
    let link = assembly.known(link_of_lanes(width, speed), &format!("{width} {speed}"));
    Some(assembly.link(near.side, far.side, link).and_then(|ends| {
        ends.into_iter().zip([near, far]).try_for_each(|((node, _), listed)| {
            assembly.builder.node(node).system = listed.system;
            assembly.reach((node, listed.ports))
        })
    }))
}

pub(crate) fn read(lines: &mut Lines, assembly: &mut Assembly) -> Result<(), Diagnostic> {
    while let Some(line) = lines.next()? {
        assembly.line = line.number;
        let text = line.text();
        match link(Cursor(&text), assembly) {
            Some(done) => done?,
            None if Cursor(&text).word("{").is_some() => assembly.damaged(&text),
            None => {}
        }
    }
    assembly.note_one_sided(|_| true);
    Ok(())
}
