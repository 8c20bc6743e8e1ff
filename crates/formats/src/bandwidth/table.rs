//! Rates as CSV: `source,destination,gbps`, and optionally `round`.

use hopweave_model::Diagnostic;

use super::{Measurement, Method, Peer, excerpt};
use crate::Lines;
use crate::sheet::{self, Column};

const COLUMNS: [Column; 5] = [
    &["source", "src", "from", "client"],
    &["destination", "dst", "dest", "to", "server"],
    &["gbps", "gbit/s"],
    &["round"],
    &["expectedgbps"],
];

pub(super) fn recognise(text: &str) -> bool {
    // Fewer columns than are needed, so that the reader can name the one that is missing.
    sheet::header(text, [COLUMNS[0], COLUMNS[1]], 2).is_some()
}

/// A rate, or what stands in the cell of a run that failed.
fn rate(cell: &str) -> Result<Result<f64, String>, Diagnostic> {
    if !cell.contains(char::is_numeric) || cell.starts_with(|c: char| c.is_alphabetic() || c == '#')
    {
        return Ok(Err(if cell.is_empty() { "it has no rate".into() } else { excerpt(cell) }));
    }
    let units = ["Gb/s", "Gb/sec", "Gbps", "gbps", "Gbit/s"];
    let number = units.iter().find_map(|unit| cell.strip_suffix(unit)).unwrap_or(cell);
    // No link runs at thousands of Gb/s and three decimals, so a comma marks decimals.
    number.trim().replacen(',', ".", 1).parse().map(Ok).map_err(|_| {
        let message = format!("the rate \"{cell}\" is not a number of Gb/s");
        let help = "write a plain number such as 185.3, and leave a failed run's cell empty";
        Diagnostic::error("bandwidth::rate", message, help)
    })
}

fn round(cell: &str) -> Result<Option<u32>, Diagnostic> {
    let whole = cell.split_once(['.', ',']).filter(|(_, rest)| rest.bytes().all(|c| c == b'0'));
    match whole.map_or(cell, |(whole, _)| whole).parse() {
        Ok(round) => Ok(Some(round)),
        Err(_) if cell.is_empty() => Ok(None),
        Err(_) => {
            let message = format!("the round \"{cell}\" is not a whole number");
            Err(Diagnostic::error("bandwidth::round", message, "keep the rounds of pairs.csv"))
        }
    }
}

pub(super) fn read(lines: &mut Lines) -> Result<(Vec<Measurement>, Vec<Diagnostic>), Diagnostic> {
    let mut runs = Vec::new();
    let warning = sheet::read(lines, COLUMNS, 3, &[], |line, [from, to, gbps, number, _]| {
        // Such a row gives units, or ends a pasted block.
        if from.is_empty() && to.is_empty() {
            return Ok(());
        }
        let ends = [from, to].map(|name| Peer::Named(name.to_owned()));
        let rate = rate(gbps)?.map(|gbps| (Method::Given, gbps));
        runs.push(Measurement { ends, round: round(number)?, rate, line });
        Ok(())
    })?;
    Ok((runs, Vec::from_iter(warning)))
}
