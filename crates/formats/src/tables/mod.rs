//! Unicast tables: `ibroute`, `dump_fts`, `opensm-lfts.dump`, `.fdbs`, and the files that OpenSM's
//! `file` engine loads. ibdiagnet's `.far` also has port groups.
//!
//! Rows are read as a stream into one byte for each switch and LID. They are then matched to the
//! fabric by port GUID, as OpenSM does, or by LID where they carry no GUID.

mod far;
mod matching;
mod read;
mod write;

pub use far::write_far;
use hopweave_model::{Address, Diagnostic, Lfts, Lids, PortGroups};
pub use read::TablesReader;
pub(crate) use read::{count, recognise};
pub use write::{write_lanes_for_opensm, write_tables, write_tables_for_opensm};

/// Tables, matched to a fabric.
#[derive(Clone, Debug)]
pub struct Tables {
    /// The entries.
    pub lfts: Lfts,
    /// The fabric's LIDs, with those that only the tables show.
    pub lids: Lids,
    /// Addresses that the dumping tool left out, whose routes are not known to be missing.
    pub unknown: Vec<Address>,
    /// The ports that switches may choose, where the dump has any.
    pub groups: Option<PortGroups>,
    /// Whether the dump is of a form that shows groups, so that a static entry is known to be one.
    pub shows_groups: bool,
    /// Whether switches have further, private tables.
    pub has_private_tables: bool,
    /// Oddities that leave the entries certain.
    pub warnings: Vec<Diagnostic>,
}

/// When the tables were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    /// With the cabling. They must cover exactly its switches.
    Current,
    /// Before a change. Switches may have come or gone since.
    Earlier,
}

const SAME_SWEEP: &str = "capture the cabling and the tables of one fabric together: \
                          ibnetdiscover > fabric.topo; dump_fts > tables.txt";
