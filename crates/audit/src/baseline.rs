//! Findings that a site has accepted, so that only new ones are reported.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use hopweave_load::{read_text, write_file};
use hopweave_model::{Diagnostic, counted};
use hopweave_verify::{Case, Finding};
use serde::{Deserialize, Serialize};

use crate::inspect::PARTIAL_CAPTURE;

const FORMAT: u32 = 1;

/// One accepted case.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Accepted {
    kind: String,
    /// For people, who may take the entry out.
    text: String,
    /// The ports or switches that it is about, each with how bad it was.
    subjects: BTreeMap<String, f64>,
}

/// The accepted cases, as their file has them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    format_version: u32,
    accepted: Vec<Accepted>,
}

/// What a baseline did to the findings.
#[derive(Clone, Debug, Serialize)]
pub struct Sifted {
    /// The cases that it kept out.
    pub accepted: usize,
    /// Its cases that are no longer found.
    pub mended: Vec<String>,
}

impl fmt::Display for Sifted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} accepted", counted(self.accepted, "case"))?;
        match self.mended.len() {
            0 => Ok(()),
            mended => write!(f, "; {mended} no longer found, which --accept forgets"),
        }
    }
}

/// Reads JSON of a stored format, and refuses a later version of it by name.
pub(crate) fn parse_versioned<T: serde::de::DeserializeOwned>(
    text: &str,
    version: u32,
    refuse: impl Fn(String) -> Diagnostic,
) -> Result<T, Diagnostic> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let damaged = |error: serde_json::Error| refuse(error.to_string()).at(error.line() as u32);
    let found = serde_json::from_str::<Versioned>(text).map_err(damaged)?.format_version;
    if found > version {
        let error =
            refuse(format!("it has format {found}, and this release reads up to {version}"));
        return Err(Diagnostic { help: "upgrade hopweave".into(), ..error });
    }
    serde_json::from_str(text).map_err(damaged)
}

impl Baseline {
    /// Reads the file.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let help = "write one with --baseline FILE --accept";
        let text = read_text(path).map_err(|error| Diagnostic { help: help.into(), ..error })?;
        parse_versioned(&text, FORMAT, |why| {
            let message = format!("cannot read this as a baseline: {why}");
            Diagnostic::error("baseline::damaged", message, help).in_file(path.display())
        })
    }

    /// Accepts all these findings, and writes the file. It replaces only an earlier baseline.
    pub fn accept(findings: &[Finding], path: &Path) -> Result<Self, Diagnostic> {
        if findings.iter().any(|finding| finding.kind == PARTIAL_CAPTURE) {
            let message = "the capture is partial, so its findings may be false";
            return Err(Diagnostic::error("baseline::partial", message, "capture it again"));
        }
        if path.metadata().is_ok_and(|file| file.len() > 0) {
            let help = "it is left as it is: name another file, or remove it".to_owned();
            Self::read(path).map_err(|error| Diagnostic { help, ..error })?;
        }
        let mut accepted = Vec::new();
        for finding in findings {
            accepted.extend(finding.cases.iter().map(|case| Accepted {
                kind: finding.kind.to_owned(),
                text: case.text.clone(),
                subjects: case.subjects.iter().map(|own| (own.name.clone(), own.amount)).collect(),
            }));
        }
        let baseline = Self { format_version: FORMAT, accepted };
        write_file(path, |out| {
            serde_json::to_writer_pretty(&mut *out, &baseline)?;
            writeln!(out)
        })?;
        Ok(baseline)
    }

    /// Takes out each case whose subjects are all accepted, and no worse than they were.
    pub(crate) fn sift(&self, findings: &mut Vec<Finding>) -> Sifted {
        let mut limits = BTreeMap::new();
        for Accepted { kind, subjects, .. } in &self.accepted {
            limits.extend(subjects.iter().map(|(name, &amount)| ((&**kind, &**name), amount)));
        }
        let mut found = BTreeSet::new();
        let mut accepted = 0;
        for Finding { kind, cases, .. } in findings.iter_mut() {
            let subjects = cases.iter().flat_map(|case| &case.subjects);
            found.extend(subjects.map(|subject| (*kind, subject.name.clone())));
            let is_accepted = |case: &mut Case| {
                case.subjects.iter().all(|subject| {
                    limits.get(&(*kind, &*subject.name)).is_some_and(|&most| subject.amount <= most)
                })
            };
            accepted += cases.extract_if(.., is_accepted).count();
        }
        findings.retain(|finding| !finding.cases.is_empty());
        let is_gone = |Accepted { kind, subjects, .. }: &&Accepted| {
            !subjects.keys().any(|name| found.contains(&(kind.as_str(), name.clone())))
        };
        let mended = self.accepted.iter().filter(is_gone).map(|gone| gone.text.clone()).collect();
        Sifted { accepted, mended }
    }
}
