//! Traffic as CSV: `source,destination` and optionally `weight` and `sl`.

use hopweave_model::{Diagnostic, Directory, Fabric, Flow, Sl};

use crate::Lines;
use crate::sheet::{self, Column};

const COLUMNS: [Column; 5] = [
    &["source", "src", "from"],
    &["destination", "dst", "dest", "to"],
    &["weight"],
    &["sl"],
    &["load"],
];

/// Reads a weight, with a decimal point or a decimal comma.
fn weight(text: &str) -> Result<f64, Diagnostic> {
    let refuse = |why: &str| {
        let message = format!("the weight \"{text}\" {why}");
        Diagnostic::error("traffic::weight", message, "write a plain number such as 1500 or 0.25")
    };
    if let Some((whole, part)) = text.split_once(',')
        && part.len() == 3
        && (1..=3).contains(&whole.len())
        && !whole.starts_with('0')
    {
        return Err(refuse("is ambiguous: the comma could mark thousands or decimals"));
    }
    match text.replacen(',', ".", 1).parse::<f64>() {
        _ if text.is_empty() => Ok(1.0),
        Ok(weight) if weight == 0.0 || (1e-30..1e30).contains(&weight) => Ok(weight),
        Ok(_) => Err(refuse("is not between 0 and 1e30")),
        Err(_) => Err(refuse("is not a number")),
    }
}

/// What a file of traffic holds.
#[derive(Clone, Debug)]
pub struct Flows {
    /// In the file's order. Those of weight 0 or from a host to itself use no link, and are left
    /// out.
    pub flows: Vec<Flow>,
    /// The SL of each flow, where it is given.
    pub sls: Vec<Option<Sl>>,
    /// Columns that were not read.
    pub warning: Option<Diagnostic>,
}

/// Reads flows.
pub fn read_flows(mut lines: Lines, fabric: &Fabric) -> Result<Flows, Diagnostic> {
    let hosts = Directory::new(fabric, fabric.hosts());
    let mut flows = Vec::new();
    let mut sls = Vec::new();
    let read = sheet::read(
        &mut lines,
        COLUMNS,
        2,
        &["weight"],
        |_, [source, destination, share, sl, load]| {
            if !load.is_empty() {
                return Err(Diagnostic::error(
                    "traffic::load",
                    "a flow has no load of its own",
                    "share a sender's --load by weight, or give each flow a job in a scenario",
                ));
            }
            let source = hosts.find(source, "host")?;
            let destination = hosts.find(destination, "host")?;
            let weight = weight(share)?;
            if source != destination && weight > 0.0 {
                flows.push(Flow { source, destination, weight });
                let wrong = || {
                    Diagnostic::error(
                        "traffic::sl",
                        format!("there is no SL \"{sl}\""),
                        "give one from 0 to 15",
                    )
                };
                sls.push(
                    (!sl.is_empty())
                        .then(|| sl.parse().ok().filter(|&sl| sl < 16).map(Sl).ok_or_else(wrong))
                        .transpose()?,
                );
            }
            Ok(())
        },
    );
    let warning = read.map_err(|error| error.in_file(lines.name()))?;
    if flows.is_empty() {
        let help = "add a row for each pair of hosts that talk";
        let error = Diagnostic::error("traffic::empty", "the file has no flows", help);
        return Err(error.at(lines.number()).in_file(lines.name()));
    }
    Ok(Flows { flows, sls, warning })
}
