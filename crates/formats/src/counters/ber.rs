//! `ibdiagnet2.net_dump_ext`: a row for each port, with its bit error rates.

use hopweave_model::{Diagnostic, Guid, PortKey, PortSample};

use super::Collection;
use crate::Lines;
use crate::columns::Columns;

pub(crate) fn recognise(text: &str) -> bool {
    text.contains(':') && Columns::new(text.split(':')).has("effectiveber")
}

pub(super) fn read(lines: &mut Lines, collection: &mut Collection) -> Result<(), Diagnostic> {
    let mut columns = None;
    while let Some(line) = lines.next()? {
        let text = line.text();
        let columns = columns.get_or_insert_with(|| Columns::new(text.split(':')));
        let cells: Vec<_> = text.splitn(columns.len(), ':').collect();
        let port = columns.number(&cells, &["#ib", "ib#"]).and_then(|port| port.try_into().ok());
        let Some((guid, port)) = Guid::parse(columns.text(&cells, &["guid"])).zip(port) else {
            continue;
        };
        if cells.len() < columns.len() {
            collection.damaged(line.number);
            continue;
        }
        let ber = |name| {
            columns.text(&cells, &[name]).parse().ok().filter(|ber| (0.0..=1.0).contains(ber))
        };
        let sample = PortSample {
            raw_ber: ber("rawber"),
            effective_ber: ber("effectiveber"),
            symbol_ber: ber("symbolber"),
            symbol_errors: columns.number(&cells, &["symbolerr"]),
            ..PortSample::default()
        };
        collection.add(PortKey::Guid(guid, port), sample);
    }
    Ok(())
}
