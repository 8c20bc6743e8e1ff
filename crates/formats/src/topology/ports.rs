//! `ibnetdiscover -p`: one line for each port. An adapter is known only by its port's GUID.

use hopweave_model::{Diagnostic, Guid, LinkType, NodeKind};

use super::assembly::{Assembly, Side};
use crate::Lines;
use crate::cursor::Cursor;

/// `SW 18 3 0x..`
fn side<'a>(cursor: &mut Cursor<'a>) -> Option<Side<'a>> {
    let kind = kind(cursor)?;
    let lid = cursor.decimal()?;
    let number = cursor.decimal()?;
    let guid = Guid::parse(cursor.token()?)?;
    Some(Side { kind, node: guid, port: Some(guid), number, lid: Some(lid), name: "" })
}

fn kind(cursor: &mut Cursor) -> Option<NodeKind> {
    let kinds = [("SW", NodeKind::Switch), ("CA", NodeKind::Adapter), ("RT", NodeKind::Router)];
    kinds.into_iter().find(|(word, _)| cursor.word(word).is_some()).map(|(_, kind)| kind)
}

pub(crate) fn recognise(text: &str) -> bool {
    side(&mut Cursor(text)).is_some()
}

/// Returns `None` for a line that makes no sense.
fn port(mut cursor: Cursor, assembly: &mut Assembly) -> Option<Result<(), Diagnostic>> {
    let near = side(&mut cursor)?;
    let width = cursor.token()?;
    let speed = cursor.token()?;
    if cursor.word("-").is_none() {
        // An idle port shows a speed too, which means nothing.
        let name = cursor.rest().trim_end().strip_prefix('\'')?.strip_suffix('\'')?;
        return Some(assembly.side(Side { name, ..near }).map(|_| ()));
    }
    let far = side(&mut cursor)?;
    cursor.words("( '")?;
    let names = cursor.0.trim_end().strip_suffix(')')?.trim_end().strip_suffix('\'')?;
    // A description may hold the separator, so the other end's own line is asked first.
    let splits = || {
        let split = |(at, _)| {
            let mut rest = Cursor(&names[at..]);
            rest.words("' - '").map(|()| (&names[..at], rest.0))
        };
        names.match_indices('\'').filter_map(split)
    };
    let fits = |&(own, peer): &(&str, &str)| {
        assembly.is_named(near.node, own) || assembly.is_named(far.node, peer)
    };
    // Failing that, it is taken to be in the adapter's, which is the one that a stranger can set.
    let guess =
        || if near.kind == NodeKind::Switch { splits().next() } else { splits().next_back() };
    let (own, peer) = splits().find(fits).or_else(guess)?;
    let text = format!("{width}{speed}");
    let link = assembly.known(LinkType::parse(&text), &text);
    Some(assembly.link(Side { name: own, ..near }, Side { name: peer, ..far }, link).map(|_| ()))
}

pub(crate) fn read(lines: &mut Lines, assembly: &mut Assembly) -> Result<(), Diagnostic> {
    while let Some(line) = lines.next()? {
        assembly.line = line.number;
        let text = line.text();
        let mut start = Cursor(&text);
        match port(start, assembly) {
            Some(done) => done?,
            None if kind(&mut start).is_some() && start.decimal::<u64>().is_some() => {
                assembly.damaged(&text)
            }
            None => assembly.complaint(&text),
        }
    }
    assembly.note_one_sided(|_| true);
    Ok(())
}
