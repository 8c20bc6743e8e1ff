//! Multicast tables: `opensm.mcfdbs`, and `dump_fts -M` or `ibroute -M`.

use hopweave_model::{Diagnostic, Fabric, Guid, Multicast};

use crate::cursor::Cursor;
use crate::{Format, Lines};

/// In `dump_fts`, the column of port 0. Each port has two.
const FIRST_COLUMN: usize = 12;

fn heading(text: &str) -> Option<Guid> {
    let mut cursor = Cursor(text);
    if cursor.words("Multicast mlids").is_some() {
        return cursor.until("guid").and_then(|_| cursor.guid());
    }
    cursor.words("Switch 0x")?;
    cursor.guid().filter(|_| cursor.rest().is_empty())
}

pub(crate) fn recognise(text: &str) -> bool {
    heading(text).is_some()
}

/// The ports in `0xC000 : 0x001 0x002`, or in a row of marks under port numbers.
fn ports(text: &str, mut rest: Cursor) -> Option<Vec<u64>> {
    if rest.word(":").is_some() {
        let ports = std::iter::from_fn(|| rest.hex()).collect();
        return rest.rest().is_empty().then_some(ports);
    }
    let marks = text.trim().bytes().enumerate().skip(6).filter(|&(_, mark)| mark != b' ');
    let port = |(at, mark): (usize, u8)| {
        at.checked_sub(FIRST_COLUMN)
            .filter(|at| at % 2 == 0 && mark | 32 == b'x')
            .map(|at| at as u64 / 2)
    };
    marks.map(port).collect()
}

/// Reads the tables. An empty file, as OpenSM writes when no host has joined, has no groups.
pub fn read_multicast(mut lines: Lines, fabric: &Fabric) -> Result<Multicast, Diagnostic> {
    let file = lines.name().to_owned();
    let by_guid = fabric.by_guid();
    let mut groups = Multicast::default();
    let mut switch = None;
    let mut is_blank = true;
    while let Some(line) = lines.next()? {
        let text = line.text();
        let refuse = |message: String| {
            let help = "take the cabling and the tables together: dump_fts -M > multicast.txt";
            Diagnostic::error("multicast::damaged", message, help).at(line.number).in_file(&file)
        };
        let mut cursor = Cursor(&text);
        is_blank &= cursor.rest().is_empty();
        if let Some(guid) = heading(&text) {
            let found = by_guid.get(&guid).and_then(|&end| fabric.as_switch(fabric.node_of(end)));
            switch = Some(found.ok_or_else(|| {
                refuse(format!("these tables are of another fabric: this one has no switch {guid}"))
            })?);
        } else if let (Some(switch), Some(lid @ 0xC000..=0xFFFE)) =
            (switch, { cursor }.word("0x").and_then(|()| cursor.hex()))
        {
            let group = groups.0.entry(lid as u16).or_default();
            for number in ports(&text, cursor)
                .ok_or_else(|| refuse("this row is damaged, or has lost its spacing".into()))?
            {
                let port =
                    u8::try_from(number).ok().and_then(|number| fabric.port_at(switch, number));
                group.push(port.ok_or_else(|| {
                    refuse(format!("{} has no port {number}", fabric.node(switch).name))
                })?);
            }
        }
    }
    if switch.is_none() && !is_blank {
        lines.expect(&[Format::Multicast], "multicast tables", "dump_fts -M > multicast.txt")?;
    }
    groups.0.retain(|_, ports| {
        ports.sort_unstable();
        ports.dedup();
        !ports.is_empty()
    });
    Ok(groups)
}
