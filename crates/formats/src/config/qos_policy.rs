//! `qos-policy.conf`: sections from `name` to `end-name`, which hold `key: value` lines.

use std::io::{self, Write};

use hopweave_model::{Diagnostic, Guid, Sl};

use crate::Lines;

const TOP: [&str; 5] = ["port-groups", "qos-setup", "qos-levels", "qos-match-rules", "qos-ulps"];

pub(crate) fn recognise(text: &str) -> bool {
    TOP.iter().any(|name| name.eq_ignore_ascii_case(text))
}

/// Counts a policy's port groups, levels and rules.
pub(crate) fn count(lines: &mut Lines) -> Result<[u64; 3], Diagnostic> {
    let mut open = Vec::<String>::new();
    let mut counts = [0; 3];
    let file = lines.name().to_owned();
    let refuse = |message: String| {
        Diagnostic::error(
            "qos-policy::syntax",
            message,
            "close each section with end-NAME, the inner ones first",
        )
    };
    while let Some(line) = lines.next()? {
        let text = line.text().split('#').next().unwrap_or_default().trim().to_lowercase();
        if let Some(name) = text.strip_prefix("end-") {
            if open.pop().is_none_or(|last| last != name) {
                return Err(refuse(format!("{text} closes no open section"))
                    .at(line.number)
                    .in_file(file));
            }
        } else if text.contains(':') {
            counts[2] += u64::from(open.last().is_some_and(|last| last == "qos-ulps"));
        } else if recognise(&text) || (!text.is_empty() && (1..8).contains(&open.len())) {
            let kinds = ["port-group", "qos-level", "qos-match-rule"];
            kinds
                .iter()
                .zip(&mut counts)
                .for_each(|(kind, count)| *count += u64::from(*kind == text));
            open.push(text);
        }
    }
    open.pop().map_or(Ok(counts), |name| {
        Err(refuse(format!("{name} is never closed")).at(lines.number()).in_file(file))
    })
}

/// Paths that get one SL. Of the rules that match, the first counts.
#[derive(Clone, Debug, Default)]
pub struct QosRule {
    /// The number of the senders' group, or any sender.
    pub source: Option<usize>,
    /// The same for receivers.
    pub destination: Option<usize>,
    /// The partition that a query names.
    pub pkey: Option<u16>,
    /// The service that a query names.
    pub service_id: Option<u64>,
    /// What they get.
    pub sl: Sl,
}

/// A policy to write. It has no text from the fabric.
#[derive(Clone, Debug, Default)]
pub struct QosPolicy {
    /// Sets of ports, none empty.
    pub groups: Vec<Vec<Guid>>,
    /// In order.
    pub rules: Vec<QosRule>,
    /// Upper-layer protocols by OpenSM's names for them, each with its SL.
    pub ulps: Vec<(&'static str, Sl)>,
    /// Where no rule matches.
    pub default: Sl,
}

impl QosPolicy {
    /// Writes it for OpenSM.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut section = |name: &str, entries: Vec<String>| {
            let entries: String =
                entries.iter().map(|lines| format!("  {name}\n{lines}  end-{name}\n")).collect();
            if entries.is_empty() { Ok(()) } else { writeln!(out, "{name}s\n{entries}end-{name}s") }
        };
        let group = |(number, guids): (usize, &Vec<Guid>)| {
            let line = |guids: &[Guid]| {
                format!("    port-guid: {}\n", hopweave_model::listed(guids, usize::MAX))
            };
            format!("    name: hosts{number}\n{}", guids.chunks(4).map(line).collect::<String>())
        };
        section("port-group", self.groups.iter().enumerate().map(group).collect())?;
        let sls = std::collections::BTreeSet::from_iter(self.rules.iter().map(|rule| rule.sl));
        let levels = sls
            .iter()
            .map(|sl| (format!("level{}", sl.0), *sl))
            .chain([("DEFAULT".into(), self.default)]);
        section(
            "qos-level",
            levels.map(|(name, sl)| format!("    name: {name}\n    sl: {}\n", sl.0)).collect(),
        )?;
        let rule = |rule: &QosRule| {
            let fields = [
                rule.source.map(|group| format!("source: hosts{group}")),
                rule.destination.map(|group| format!("destination: hosts{group}")),
                rule.pkey.map(|pkey| format!("pkey: {pkey:#06x}")),
                rule.service_id.map(|id| format!("service-id: {id:#x}")),
                Some(format!("qos-level-name: level{}", rule.sl.0)),
            ];
            fields.into_iter().flatten().map(|field| format!("    {field}\n")).collect()
        };
        section("qos-match-rule", self.rules.iter().map(rule).collect())?;
        let ulps: String =
            self.ulps.iter().map(|(name, sl)| format!("  {name} : {}\n", sl.0)).collect();
        if ulps.is_empty() { Ok(()) } else { writeln!(out, "qos-ulps\n{ulps}end-qos-ulps") }
    }
}
