//! Traffic from a pattern or a CSV file.

use std::path::Path;

use hopweave_formats::read_flows;
use hopweave_model::{Diagnostic, Flow};
use hopweave_traffic::Pattern;

use crate::{Loaded, open};

/// Traffic, as the user named it.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The pattern or file.
    pub name: String,
    /// The flows.
    pub flows: Vec<Flow>,
}

impl Workload {
    /// Reads a CSV file, or lays out a pattern. `uniform` is all-to-all, and gives `None`.
    pub(crate) fn load(
        name: Option<&Path>,
        subnet: &mut Loaded,
    ) -> Result<Option<Self>, Diagnostic> {
        let Some(name) = name else { return Ok(None) };
        let fabric = &subnet.fabric;
        let text = name.display().to_string();
        let flows = match Pattern::parse(&text).filter(|_| !name.is_file()) {
            Some(pattern) => pattern.flows(fabric, subnet.seed)?,
            None => {
                let lines = open(name).map_err(|mut error| {
                    let patterns = Pattern::names().collect::<Vec<_>>().join(", ");
                    error.help += &format!(", or name a pattern: {patterns}");
                    error
                })?;
                let read = read_flows(lines, fabric)?;
                subnet.warnings.extend(read.warning);
                Some(read.flows)
            }
        };
        Ok(flows.map(|flows| Self { name: text, flows }))
    }
}
