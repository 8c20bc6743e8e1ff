//! Scenario files. A key with a list of values is an axis to sweep.

use std::ops::Range;
use std::path::Path;

use hopweave_load::read_text;
use hopweave_model::{Diagnostic, as_text};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Entries, Entry, KEYS, Key, Scenario, Section};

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

/// A scenario with its axes.
#[derive(Clone, Debug, Default)]
pub struct Experiment {
    fixed: Scenario,
    /// In the order of the file.
    pub axes: Vec<Axis>,
}

struct Source<'a> {
    path: &'a Path,
    text: &'a str,
    line_starts: Vec<usize>,
}

impl Source<'_> {
    fn origin(&self, span: Range<usize>) -> (String, u32) {
        (
            self.path.display().to_string(),
            self.line_starts.partition_point(|&start| start <= span.start) as u32,
        )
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
            return Err(self.refuse(
                span,
                format!("{name} is no key of a job"),
                "move it above the first [[job]]",
            ));
        }
        Ok(nearest)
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
                    return Err(source.refuse(
                        span,
                        format!("this release reads scenarios up to format {FORMAT}"),
                        "upgrade hopweave",
                    ));
                }
                ("sweep", DeValue::Table(axes), None) => self.add(source, axes, None)?,
                ("job" | "jobs", jobs, None) => {
                    let refuse = || {
                        source.refuse(
                            span.clone(),
                            "this is no list of jobs",
                            format!("start each of up to {MAX_JOBS} with [[job]]"),
                        )
                    };
                    for own in jobs
                        .as_array()
                        .filter(|jobs| jobs.len() <= MAX_JOBS)
                        .ok_or_else(refuse)?
                        .iter()
                    {
                        self.fixed.jobs.push(Entries::new());
                        self.add(
                            source,
                            own.get_ref().as_table().ok_or_else(refuse)?,
                            Some(self.fixed.jobs.len() - 1),
                        )?;
                    }
                }
                ("name", _, Some(_)) => {
                    _ = self.entries(job).insert(
                        name,
                        Entry {
                            text: as_text(&source.scalar(value)?).into_owned(),
                            ..Entry::default()
                        },
                    )
                }
                _ => {
                    let key = source.key(
                        if name == "seeds" { "seed" } else { &name },
                        span.clone(),
                        job.is_some(),
                    )?;
                    let entry = |text: &str, span| {
                        Entry::new(
                            key,
                            text,
                            source.path.parent().unwrap_or(Path::new("")),
                            Some(source.origin(span)),
                        )
                    };
                    let values: Vec<_> = match value.get_ref() {
                        DeValue::Array(values) => values
                            .iter()
                            .map(|value| Ok(entry(&source.scalar(value)?, value.span())))
                            .collect::<Result<_, _>>()?,
                        _ if name == "seeds" => {
                            let count = source
                                .scalar(value)?
                                .parse()
                                .ok()
                                .filter(|&count| count <= MAX_POINTS)
                                .unwrap_or(0);
                            (1..=count).map(|seed| entry(&seed.to_string(), value.span())).collect()
                        }
                        _ => vec![entry(&source.scalar(value)?, value.span())],
                    };
                    if values.is_empty()
                        || values
                            .iter()
                            .map(|value| &value.text)
                            .collect::<std::collections::BTreeSet<_>>()
                            .len()
                            < values.len()
                    {
                        return Err(source.refuse(
                            span,
                            format!("{name} has no value, or one twice"),
                            "list each value once; seeds is a count or a list",
                        ));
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
        self.fixed
            .jobs
            .iter_mut()
            .chain([&mut self.fixed.entries])
            .for_each(|entries| entries.retain(|other, entry| !is_replaced(other, entry)));
        self.put(None, key, vec![Entry::new(key, text, Path::new(""), None)]);
    }

    /// Says how to reach the attached fabric.
    pub fn set_access(&mut self, access: hopweave_mad::Access) {
        self.fixed.access = access;
    }

    /// The one scenario, unless there are several.
    pub fn only(self) -> Result<Scenario, Diagnostic> {
        let Some(axis) = self.axes.first() else { return Ok(self.fixed) };
        let help = format!("run them all with hopweave sweep, or choose one with --{}", axis.key);
        Err(axis.values[0].place(Diagnostic::error(
            "scenario::sweep",
            format!("{} has several values", axis.label),
            help,
        )))
    }

    /// Every combination, the last axis changing fastest, each with its value on every axis.
    pub(crate) fn points(&self) -> Result<Vec<(Vec<String>, Scenario)>, Diagnostic> {
        let mut points = vec![(Vec::new(), self.fixed.clone())];
        for axis in &self.axes {
            if points.len() * axis.values.len() > MAX_POINTS
                || points.len() * axis.values.len() * self.fixed.all().count() > 50 * MAX_POINTS
            {
                let message = format!(
                    "the sweep passes the limit of {MAX_POINTS} points, or of 50 times as many \
                     keys in all"
                );
                return Err(axis.values[0].place(Diagnostic::error(
                    "input::too-large",
                    message,
                    "split it",
                )));
            }
            let with = |(place, scenario): &(Vec<String>, Scenario), value: &Entry| {
                let mut scenario = scenario.clone();
                axis.job
                    .map_or(&mut scenario.entries, |job| &mut scenario.jobs[job])
                    .insert(axis.key.into(), value.clone());
                ([&place[..], std::slice::from_ref(&value.text)].concat(), scenario)
            };
            points = points
                .iter()
                .flat_map(|point| axis.values.iter().map(move |value| with(point, value)))
                .collect();
        }
        Ok(points)
    }
}
