//! The report of `inspect`.

use std::io::{self, Write};

use askama::Template;
use hopweave_audit::Inspection;
use hopweave_load::Loaded;
use hopweave_model::counted;
use hopweave_verify::Rank;

use crate::map::{Layout, Map};

/// The cases of a finding that show at once, and those that the page holds.
const OPEN: usize = 5;
const KEPT: usize = 500;

/// By level of concern: its colour class and its name.
const LEVELS: [(u64, &str); 4] = [(0, "no finding"), (2, "note"), (4, "warning"), (5, "error")];

#[derive(Template)]
#[template(path = "inspect.html")]
struct Page<'a> {
    subnet: &'a Loaded,
    inspection: &'a Inspection,
    map: Map,
}

/// Writes the page.
pub fn write_inspect_report(
    subnet: &Loaded,
    inspection: &Inspection,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut concern = vec![0; subnet.fabric.ports().len()];
    for finding in &inspection.findings {
        for port in finding.cases.iter().flat_map(|case| &case.ports) {
            let level = &mut concern[port.id.index()];
            *level = (*level).max(3 - finding.rank as u64);
        }
    }
    let level = |concern: u64| LEVELS[concern as usize];
    let layout = Layout::new(&subnet.fabric);
    let mut map = layout.paint(|port| concern[port.index()], |c| level(c).0, |c| level(c).1.into());
    map.lines.retain(|line| map.is_whole || line.class > 0);
    Page { subnet, inspection, map }.write_into(out)
}
