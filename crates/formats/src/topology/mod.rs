//! Cabling, in every form that the diagnostic tools write it.

pub(crate) mod assembly;
pub(crate) mod db_csv;
pub(crate) mod iblinkinfo;
pub(crate) mod ibnetdiscover;
pub(crate) mod net_dump;
pub(crate) mod ports;
pub(crate) mod subnet_lst;

use hopweave_model::Diagnostic;

use self::assembly::{Assembly, Capture};
use crate::{Format, Lines, NameMap};

/// Reads cabling in any of [`Format::TOPOLOGIES`], and renames the nodes that `names` knows.
pub fn read_topology(mut lines: Lines, names: &NameMap) -> Result<Capture, Diagnostic> {
    // What a tool says of silent nodes may come before its first record.
    let mut assembly = Assembly::default();
    assembly.line = lines.number();
    lines.format_noting(|text, format| {
        assembly.line += 1;
        if format.is_none() {
            assembly.complaint(text);
        }
    })?;
    let format = lines.expect(Format::TOPOLOGIES, "cabling", "ibnetdiscover > fabric.topo")?;
    let read = match format {
        Format::Ports => ports::read,
        Format::Iblinkinfo => iblinkinfo::read,
        Format::SubnetLst => subnet_lst::read,
        Format::DbCsv => db_csv::read,
        Format::NetDump => net_dump::read,
        _ => ibnetdiscover::read,
    };
    let capture = read(&mut lines, &mut assembly).and_then(|()| {
        assembly.builder.rename(|guid| names.get(guid));
        assembly.finish(format, lines.name())
    });
    capture.map_err(|error| error.in_file(lines.name()))
}
