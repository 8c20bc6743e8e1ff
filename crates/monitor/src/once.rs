//! One sample of the attached fabric's counters, for an audit.

use hopweave_load::{Site, Survey};
use hopweave_mad::Mads;
use hopweave_model::{Diagnostic, Sample, listed};

use crate::{Clock, Frame, Poller, Source, Topology};

/// Reads every port's counters, and warns of nodes that did not answer.
pub fn read_counters_once(
    survey: &Survey,
    site: &Site,
) -> Result<(Sample, Option<Diagnostic>), Diagnostic> {
    let topology = Topology::new(survey.fabric.clone(), survey.lids.clone());
    let mut poller =
        Poller::new(Mads::open(&site.access)?, survey.clone(), site.names.clone(), Clock::system());
    let mut frame = Frame::new(&topology);
    poller.read(&topology, &mut frame)?;
    let warning = (!frame.silent.is_empty()).then(|| {
        let silent = frame.silent.iter().map(|&port| &topology.fabric.owner(port).name);
        Diagnostic::warning(
            "counters::no-answer",
            format!("no counters from {}", listed(silent, 3)),
            "their errors are unknown; if many are silent, run hopweave check live",
        )
    });
    Ok((frame.sample(&topology), warning))
}
