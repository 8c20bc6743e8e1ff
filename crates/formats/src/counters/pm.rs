//! `ibdiagnet2.pm`: lines of `name=0x..` under a heading that names a port.

use hopweave_model::{Counter, Diagnostic, PortKey};

use super::Collection;
use crate::Lines;
use crate::cursor::Cursor;

/// The names that are not the standard's in lower case.
const OTHER_NAMES: [(&str, &str); 4] = [
    ("linkdowncounter", "LinkDownedCounter"),
    ("portxmitdiscard", "PortXmitDiscards"),
    ("excessivebuffererrors", "ExcessiveBufferOverrunErrors"),
    ("portmalformedpacketerrors", "PortMalformedPktErrors"),
];

/// `Port=1 Lid=0x0005 GUID=0x.. Device=4129 Port Name=..`
fn heading(text: &str) -> Option<PortKey> {
    let mut cursor = Cursor(text);
    cursor.words("Port =")?;
    // A panel label may stand for the number, which then ends the port's name.
    let number = cursor.until("Lid")?.trim().parse().ok();
    let number = number.or_else(|| text.trim_end().rsplit_once("/P")?.1.parse().ok());
    cursor.until("GUID")?;
    cursor.word("=")?;
    Some(PortKey::Guid(cursor.guid()?, number?))
}

pub(crate) fn recognise(text: &str) -> bool {
    heading(text).is_some()
}

/// The counter of this name, and whether it is its 64-bit form.
fn counter(name: &str) -> Option<(Counter, bool)> {
    let name = name.to_ascii_lowercase().replace('_', "");
    let short = name.strip_suffix("extended");
    let name = short.unwrap_or(&name);
    let standard = OTHER_NAMES.iter().find(|other| other.0 == name).map_or(name, |other| other.1);
    Some((Counter::from_name(standard)?, short.is_some()))
}

pub(super) fn read(lines: &mut Lines, collection: &mut Collection) -> Result<(), Diagnostic> {
    let mut current = None;
    while let Some(line) = lines.next()? {
        let text = line.text();
        let Some((name, value)) = text.split_once('=') else { continue };
        if name.trim().eq_ignore_ascii_case("port") {
            current = heading(&text);
            if current.is_none() {
                collection.damaged(line.number);
            }
        }
        // The file also has the vendor's own counters, which differ from version to version.
        let Some((key, (counter, extended))) = current.zip(counter(name.trim())) else { continue };
        let mut cursor = Cursor(value);
        match cursor.number().filter(|_| cursor.rest().is_empty()) {
            Some(value) => collection.count(key, counter.name(), value, extended, line.number),
            None if ["NA", "N/A"].iter().any(|none| none.eq_ignore_ascii_case(value.trim())) => {}
            None => collection.damaged(line.number),
        }
    }
    Ok(())
}
