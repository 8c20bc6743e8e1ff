//! Node name maps, and OpenSM's lists of compute and I/O nodes: a GUID on each line.

use std::collections::BTreeMap;

use hopweave_model::{Diagnostic, Guid, MAX_NODES};

use crate::Lines;
use crate::cursor::Cursor;

/// Names to use in place of node descriptions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NameMap(pub BTreeMap<Guid, String>);

/// The GUID, and the name if there is one.
fn entry(text: &str) -> Option<(Guid, &str)> {
    let mut cursor = Cursor(text);
    let word = cursor
        .run(|c| c.is_ascii_alphanumeric())
        .filter(|word| word.len() > 11 || word.starts_with("0x"))?;
    cursor.word(",");
    let name = cursor.quoted().unwrap_or_else(|| cursor.0.split('#').next().unwrap_or_default());
    Some((Guid::parse(word)?, name.trim()))
}

pub(crate) fn recognise(text: &str) -> bool {
    entry(text).is_some_and(|(guid, _)| guid.0 > 0xffff)
}

/// Every GUID in the file, with its name or an empty one.
pub fn read_guids(mut lines: Lines) -> Result<BTreeMap<Guid, String>, Diagnostic> {
    let name = lines.name().to_owned();
    let mut guids = BTreeMap::new();
    let mut strange = None;
    while let Some(line) = lines.next()? {
        let text = line.text();
        let refuse = |message: &str| {
            let help = "start each line with a GUID such as 0x0002c90300a1b2c4";
            Diagnostic::error("guids::syntax", message, help).at(line.number).in_file(&name)
        };
        match entry(&text) {
            Some(_) if guids.len() > 2 * MAX_NODES => {
                return Err(refuse("the file has more GUIDs than any fabric"));
            }
            Some((guid, name)) => _ = guids.entry(guid).or_insert_with(|| name.to_owned()),
            None if Cursor(&text).word("0x").is_some() => return Err(refuse("this is no GUID")),
            None if text.trim().is_empty() || Cursor(&text).word("#").is_some() => {}
            None => _ = strange.get_or_insert_with(|| refuse("found no GUID in this file")),
        }
    }
    strange.filter(|_| guids.is_empty()).map_or(Ok(guids), Err)
}

impl NameMap {
    /// The name for a node or port GUID.
    pub fn get(&self, guid: Guid) -> Option<&str> {
        self.0.get(&guid).map(String::as_str)
    }

    /// Reads a map. A GUID without a name is passed over, as the diagnostic tools do.
    pub fn read(lines: Lines) -> Result<Self, Diagnostic> {
        Ok(Self(read_guids(lines)?.into_iter().filter(|(_, name)| !name.is_empty()).collect()))
    }
}
