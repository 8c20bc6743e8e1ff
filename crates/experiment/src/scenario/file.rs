//! Scenario files. A key with a list of values is an axis to sweep.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use hopweave_load::read_text;
use hopweave_model::{Diagnostic, as_text};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::written::{Entries, Entry};
use super::{KEYS, Key, Scenario, Section, Written};

/// The version of the format. Every earlier version must still open.
const FORMAT: &str = "1";
const MAX_JOBS: usize = 10_000;
pub(crate) const MAX_POINTS: usize = 100_000;

/// A key with several values.
#[derive(Clone, Debug)]
pub struct Axis {
    /// `load`, or `NAME.load` for one job's.
    pub label: String,
    job: Option<usize>,
    key: &'static str,
    pub(crate) values: Vec<Entry>,
}

/// The text of a scenario, with its axes.
#[derive(Clone, Debug, Default)]
pub struct Experiment {
    fixed: Written,
    /// The axes, in the order of the file.
    pub axes: Vec<Axis>,
}

struct Source<'a> {
    path: &'a Path,
    text: &'a str,
    line_starts: Vec<usize>,
}

impl Source<'_> {
    fn origin(&self, span: Range<usize>) -> (String, u32) {
        let line = self.line_starts.partition_point(|&start| start <= span.start);
        (self.path.display().to_string(), line as u32)
    }

    fn refuse(
        &self,
        span: Range<usize>,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        let (file, line) = self.origin(span);
        Diagnostic::error("scenario::syntax", message, help).at(line).in_file(file)
    }

    fn scalar(&self, value: &Spanned<DeValue>) -> Result<String, Diagnostic> {
        match value.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Boolean(is_on) => Ok(if *is_on { "on" } else { "off" }.into()),
            DeValue::Integer(_) | DeValue::Float(_) => Ok(self.text[value.span()].replace('_', "")),
            _ => Err(self.refuse(
                value.span(),
                "this is neither text nor a number",
                "write a value such as 0.4 or \"100ns\", or a list of those",
            )),
        }
    }

    fn key(
        &self,
        name: &str,
        span: Range<usize>,
        in_job: bool,
    ) -> Result<&'static Key, Diagnostic> {
        let name = KEYS
            .iter()
            .find(|key| key.alias().as_deref() == Some(name))
            .map_or(name, |key| key.name);
        let nearest = KEYS
            .iter()
            .min_by_key(|key| {
                strsim::damerau_levenshtein(key.name, &name[..name.floor_char_boundary(40)])
            })
            .expect("there are keys");
        if nearest.name != name {
            let help =
                format!("the nearest is \"{}\"; hopweave sim --help lists all", nearest.name);
            return Err(self.refuse(span, format!("there is no key \"{name}\""), help));
        } else if in_job && nearest.section != Section::Job {
            let help = "move it above the first [[job]]";
            return Err(self.refuse(span, format!("{name} is no key of a job"), help));
        }
        Ok(nearest)
    }

    /// A key's value, or the values of its list. `seeds = N` stands for 1 to N.
    fn values(
        &self,
        name: &str,
        key: &Key,
        value: &Spanned<DeValue>,
    ) -> Result<Vec<Entry>, Diagnostic> {
        let folder = self.path.parent().unwrap_or(Path::new(""));
        let entry = |text: &str, span| Entry::new(key, text, folder, Some(self.origin(span)));
        if let DeValue::Array(items) = value.get_ref() {
            return items.iter().map(|item| Ok(entry(&self.scalar(item)?, item.span()))).collect();
        }
        let text = self.scalar(value)?;
        if name != "seeds" {
            return Ok(vec![entry(&text, value.span())]);
        }
        let count = text.parse().ok().filter(|&count| count <= MAX_POINTS).unwrap_or(0);
        Ok((1..=count).map(|seed| entry(&seed.to_string(), value.span())).collect())
    }
}

impl Experiment {
    /// Reads a TOML file.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let text = read_text(path)?;
        let line_starts =
            std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let source = Source { path, text: &text, line_starts };
        let mut experiment = Self::default();
        let table = DeTable::parse(&text).map_err(|error| {
            source.refuse(
                error.span().unwrap_or(0..0),
                format!("this is not TOML: {}", error.message()),
                "write key = value, with quotes around text and quantities: mtu = \"4096B\"",
            )
        })?;
        experiment.add(&source, table.get_ref(), None)?;
        Ok(experiment)
    }

    fn entries(&mut self, job: Option<usize>) -> &mut Entries {
        job.map_or(&mut self.fixed.entries, |job| &mut self.fixed.jobs[job])
    }

    fn add(
        &mut self,
        source: &Source,
        table: &DeTable,
        job: Option<usize>,
    ) -> Result<(), Diagnostic> {
        // [sweep] comes last, since its keys replace the others.
        let mut items: Vec<_> = table
            .iter()
            .map(|(name, value)| {
                (name.get_ref().to_lowercase().replace('_', "-"), name.span(), value)
            })
            .collect();
        items.sort_by_key(|(name, span, _)| (name != "name", name == "sweep", span.start));
        for (name, span, value) in items {
            match (&*name, value.get_ref(), job) {
                ("format-version", _, None) if source.scalar(value)? == FORMAT => {}
                ("format-version", _, None) => {
                    let message = format!("this release reads scenarios up to format {FORMAT}");
                    return Err(source.refuse(span, message, "upgrade hopweave"));
                }
                ("sweep", DeValue::Table(axes), None) => self.add(source, axes, None)?,
                ("job" | "jobs", jobs, None) => {
                    let help = format!("start each of up to {MAX_JOBS} with [[job]]");
                    let refuse = || source.refuse(span.clone(), "this is no list of jobs", &help);
                    let jobs = jobs.as_array().filter(|jobs| jobs.len() <= MAX_JOBS);
                    for own in jobs.ok_or_else(refuse)?.iter() {
                        let own = own.get_ref().as_table().ok_or_else(refuse)?;
                        self.fixed.jobs.push(Entries::new());
                        self.add(source, own, Some(self.fixed.jobs.len() - 1))?;
                    }
                }
                ("name", _, Some(_)) => {
                    let text = as_text(&source.scalar(value)?).into_owned();
                    self.entries(job).insert(name, Entry { text, origin: None });
                }
                _ => {
                    let singular = if name == "seeds" { "seed" } else { &name };
                    let key = source.key(singular, span.clone(), job.is_some())?;
                    let values = source.values(&name, key, value)?;
                    let distinct: BTreeSet<_> = values.iter().map(|value| &value.text).collect();
                    if values.is_empty() || distinct.len() < values.len() {
                        let message = format!("{name} has no value, or one twice");
                        let help = "list each value once; seeds is a count or a list";
                        return Err(source.refuse(span, message, help));
                    }
                    self.put(job, key, values);
                }
            }
        }
        Ok(())
    }

    fn put(&mut self, job: Option<usize>, key: &Key, values: Vec<Entry>) {
        self.axes.retain(|axis| (axis.job, axis.key) != (job, key.name));
        self.entries(job).insert(key.name.into(), values[0].clone());
        let owner = job.map(|job| {
            self.fixed.jobs[job]
                .get("name")
                .map_or(format!("job{}.", job + 1), |name| format!("{}.", name.text))
        });
        if values.len() > 1 {
            self.axes.push(Axis {
                label: owner.unwrap_or_default() + key.name,
                job,
                key: key.name,
                values,
            });
        }
    }

    /// Sets a key from a flag, in place of whatever the file says of it.
    pub fn set(&mut self, name: &str, text: &str) {
        let key = KEYS.iter().find(|key| key.name == name).expect("flags are made from the keys");
        let routings = ["engine", "tables", "plan"];
        let is_replaced = |other: &str, entry: &Entry| {
            other == name
                || (entry.origin.is_some() && routings.contains(&name) && routings.contains(&other))
        };
        self.axes.retain(|axis| !is_replaced(axis.key, &axis.values[0]));
        for entries in self.fixed.jobs.iter_mut().chain([&mut self.fixed.entries]) {
            entries.retain(|other, entry| !is_replaced(other, entry));
        }
        self.put(None, key, vec![Entry::new(key, text, Path::new(""), None)]);
    }

    /// Says how to reach the attached fabric.
    pub fn set_access(&mut self, access: hopweave_mad::Access) {
        self.fixed.access = access;
    }

    /// Parses the one scenario, unless there are several.
    pub fn only(self) -> Result<Scenario, Diagnostic> {
        let Some(axis) = self.axes.first() else { return self.fixed.parse() };
        let help = format!("run them all with hopweave sweep, or choose one with --{}", axis.key);
        let message = format!("{} has several values", axis.label);
        Err(axis.values[0].place(Diagnostic::error("scenario::sweep", message, help)))
    }

    /// Every combination, the last axis changing fastest, each with its value on every axis.
    pub(crate) fn points(&self) -> Result<Vec<(Vec<String>, Written)>, Diagnostic> {
        let mut points = vec![(Vec::new(), self.fixed.clone())];
        for axis in &self.axes {
            if points.len() * axis.values.len() > MAX_POINTS
                || points.len() * axis.values.len() * self.fixed.all().count() > 50 * MAX_POINTS
            {
                let message = format!(
                    "the sweep passes the limit of {MAX_POINTS} points, or of 50 times as many \
                     keys in all"
                );
                let error = Diagnostic::error("input::too-large", message, "split it");
                return Err(axis.values[0].place(error));
            }
            for (place, written) in std::mem::take(&mut points) {
                for value in &axis.values {
                    let mut written = written.clone();
                    let entries =
                        axis.job.map_or(&mut written.entries, |job| &mut written.jobs[job]);
                    entries.insert(axis.key.into(), value.clone());
                    points
                        .push(([&place[..], std::slice::from_ref(&value.text)].concat(), written));
                }
            }
        }
        Ok(points)
    }
}
