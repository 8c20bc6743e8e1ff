//! Whether OpenSM would take a `qos-policy.conf`. On any fault it drops the whole policy and
//! carries on, so this reads the text as strictly as OpenSM does, and forgives nothing that a
//! terminal adds.

use std::collections::BTreeSet;

use hopweave_model::{Diagnostic, Sl};

use crate::cursor::Cursor;

/// Each section, the one that it stands in, its keys, and those of them that it needs.
const SECTIONS: [(&str, &str, &str, &str); 12] = [
    ("port-groups", "", "", ""),
    ("port-group", "port-groups", "name use port-guid port-name partition pkey node-type", "name"),
    ("qos-setup", "", "", ""),
    ("vlarb-tables", "qos-setup", "", ""),
    ("vlarb-scope", "vlarb-tables", "group across vlarb-high vlarb-low vl-high-limit", ""),
    ("sl2vl-tables", "qos-setup", "", ""),
    (
        "sl2vl-scope",
        "sl2vl-tables",
        "group across across-to across-from from to sl2vl-table",
        "sl2vl-table",
    ),
    ("qos-levels", "", "", ""),
    (
        "qos-level",
        "qos-levels",
        "name use sl mtu-limit rate-limit packet-life path-bits pkey",
        "name sl",
    ),
    ("qos-match-rules", "", "", ""),
    (
        "qos-match-rule",
        "qos-match-rules",
        "use qos-class qos-level-name source destination service-id pkey",
        "qos-level-name",
    ),
    ("qos-ulps", "", "", ""),
];

/// Each protocol of `qos-ulps`, and what may follow it. An empty word stands for nothing.
const ULPS: [(&str, &[&str]); 7] = [
    ("default", &[""]),
    ("any", &["service-id", "pkey", "target-port-guid", "source-port-guid"]),
    ("sdp", &["", "port-num"]),
    ("rds", &["", "port-num"]),
    ("iser", &["", "port-num"]),
    ("srp", &["target-port-guid"]),
    ("ipoib", &["", "pkey"]),
];

fn number(text: &str) -> Option<u64> {
    let mut cursor = Cursor(text);
    cursor.number().filter(|_| cursor.rest().is_empty())
}

fn is_ranges(text: &str) -> bool {
    text.split(',').all(|range| range.splitn(2, '-').all(|end| number(end).is_some()))
}

fn sl(text: &str) -> Result<Sl, String> {
    number(text)
        .filter(|&sl| sl < 16)
        .map(|sl| Sl(sl as u8))
        .ok_or(format!("\"{text}\" is no SL from 0 to 15"))
}

#[derive(Default)]
struct Checker<'a> {
    open: Vec<&'static (&'static str, &'static str, &'static str, &'static str)>,
    /// Of the innermost section.
    fields: Vec<(&'a str, &'a str)>,
    /// A kind of section with a name: those defined, and those used with their lines.
    defined: BTreeSet<(&'static str, &'a str)>,
    used: Vec<(&'static str, &'a str, u32)>,
    sls: Vec<(String, Sl)>,
}

impl<'a> Checker<'a> {
    fn field(&self, key: &str) -> Option<&'a str> {
        self.fields.iter().find(|field| field.0 == key).map(|field| field.1)
    }

    fn ulp(&mut self, what: &str, value: &str) -> Result<(), String> {
        let (name, rest) =
            what.split_once(',').map_or((what, ""), |(name, rest)| (name.trim(), rest.trim()));
        let (word, list) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        let known = ULPS.iter().find(|ulp| {
            ulp.0.eq_ignore_ascii_case(name)
                && ulp.1.contains(&word)
                && (word.is_empty() || is_ranges(list))
        });
        if known.ok_or(format!("\"{what}\" is no rule of qos-ulps"))?.0 == "default" {
            self.defined.insert(("qos-level", "DEFAULT"));
        }
        self.sls.push((what.to_owned(), sl(value)?));
        Ok(())
    }

    fn line(&mut self, text: &'a str, line: u32) -> Result<(), String> {
        let &(within, _, keys, needs) = self.open.last().copied().unwrap_or(&("", "", "", ""));
        match text.split_once(':').map(|(key, value)| (key.trim(), value.trim())) {
            Some((what, value)) if within == "qos-ulps" => self.ulp(what, value)?,
            Some((key, value)) if keys.split_whitespace().any(|known| known == key) => {
                let is_valid = match key {
                    "sl" => sl(value).map(|_| true)?,
                    "mtu-limit" => number(value).is_some_and(|mtu| (1..=5).contains(&mtu)),
                    "rate-limit" | "packet-life" | "vl-high-limit" => number(value).is_some(),
                    "port-guid" | "pkey" | "service-id" | "qos-class" | "path-bits" => {
                        is_ranges(value)
                    }
                    "node-type" => value.split(',').all(|kind| {
                        ["ca", "switch", "router", "all", "self"]
                            .contains(&&*kind.trim().to_lowercase())
                    }),
                    _ => !value.is_empty(),
                };
                let is_single = [
                    "name",
                    "use",
                    "sl",
                    "mtu-limit",
                    "rate-limit",
                    "packet-life",
                    "qos-level-name",
                ]
                .contains(&key);
                if !is_valid || (is_single && self.field(key).is_some()) {
                    return Err(format!("{key} is given twice, or cannot be \"{value}\""));
                }
                match key {
                    "name" => _ = self.defined.insert((within, value.trim_matches('"'))),
                    "qos-level-name" => {
                        self.used.push(("qos-level", value.trim_matches('"'), line))
                    }
                    "source" | "destination" => self.used.extend(
                        value
                            .split(',')
                            .map(|name| ("port-group", name.trim().trim_matches('"'), line)),
                    ),
                    _ => {}
                }
                self.fields.extend((is_single || key == "sl2vl-table").then_some((key, value)));
            }
            None if text.strip_prefix("end-") == Some(within) && !within.is_empty() => {
                if let Some(key) = needs.split_whitespace().find(|key| self.field(key).is_none()) {
                    return Err(format!("this {within} has no {key}"));
                } else if let Some((name, value)) = self.field("name").zip(self.field("sl")) {
                    self.sls.push((name.to_owned(), sl(value)?));
                }
                self.open.pop();
                self.fields.clear();
            }
            _ => {
                let section =
                    SECTIONS.iter().find(|section| (section.0, section.1) == (text, within));
                let place = if within.is_empty() {
                    "outside a section".to_owned()
                } else {
                    format!("in {within}")
                };
                self.open.push(section.ok_or(format!(
                    "\"{}\" has no meaning {place}",
                    text.chars().take(60).collect::<String>()
                ))?);
            }
        }
        Ok(())
    }
}

/// The SLs that the policy hands out, each with the name of its level or rule.
pub fn check_qos_policy(text: &str) -> Result<Vec<(String, Sl)>, Diagnostic> {
    let mut checker = Checker::default();
    let mut last = 1;
    let refuse = |why: String, line: u32| {
        let help = "correct it: keywords are in lower case, and each section closes with \
                    end-NAME. Until then every path gets SL 0";
        Diagnostic::error(
            "qos-policy::syntax",
            format!("OpenSM would drop the whole policy: {why}"),
            help,
        )
        .at(line)
    };
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let (code, comment) = line.split_once('#').unwrap_or((line, "\n"));
        let code = code.trim_matches([' ', '\t', '\n']);
        last = number;
        if code.contains(['\r', '\0']) || code.starts_with(['\u{feff}', '\u{fffd}']) {
            return Err(refuse(
                "the file must be plain text with Unix line ends, and no byte order mark".into(),
                number,
            ));
        } else if !comment.ends_with('\n') {
            return Err(refuse("a comment at the end of the file needs a line end".into(), number));
        } else if !code.is_empty() {
            checker.line(code, number).map_err(|why| refuse(why, number))?;
        }
    }
    if let Some(section) = checker.open.last() {
        return Err(refuse(format!("{} is never closed", section.0), last));
    }
    checker.used.push(("qos-level", "DEFAULT", last));
    let is_defined = |kind, name: &str| {
        checker.defined.contains(&(kind, name))
            || (name == "DEFAULT"
                && checker
                    .defined
                    .iter()
                    .any(|known| known.0 == kind && known.1.eq_ignore_ascii_case(name)))
    };
    match checker.used.iter().find(|(kind, name, _)| !is_defined(kind, name)) {
        Some((kind, name, line)) => Err(refuse(format!("there is no {kind} named {name}"), *line)),
        None => Ok(checker.sls),
    }
}
