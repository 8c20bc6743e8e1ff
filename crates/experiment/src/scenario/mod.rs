//! A scenario: the keys of one simulation, from flags or a file, each with where it came from.

mod file;
mod keys;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hopweave_model::Diagnostic;
use serde::{Deserialize, Serialize};

pub use self::file::Experiment;
pub use self::keys::{KEYS, Key, Section};

/// One value, as it was written.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Entry {
    pub(crate) text: String,
    /// The file and line, unless it is a flag.
    #[serde(skip)]
    origin: Option<(String, u32)>,
    #[serde(skip)]
    was_read: AtomicBool,
}

impl Clone for Entry {
    fn clone(&self) -> Self {
        Self { text: self.text.clone(), origin: self.origin.clone(), was_read: false.into() }
    }
}

impl Entry {
    /// A path that exists from `folder` becomes absolute, so that it holds on any machine of a
    /// cluster.
    fn new(key: &Key, text: &str, folder: &Path, origin: Option<(String, u32)>) -> Self {
        let path = Some(folder.join(text))
            .filter(|path| key.may_be_path() && !text.is_empty() && path.exists());
        let path = path
            .filter(|path| path.is_file() || ["tables", "plan"].contains(&key.name))
            .and_then(|path| std::path::absolute(path).ok());
        Self {
            text: path.map_or(text.trim().to_owned(), |path| path.display().to_string()),
            origin,
            was_read: false.into(),
        }
    }

    /// Points an error at this value, unless it has a file of its own.
    pub(crate) fn place(&self, error: Diagnostic) -> Diagnostic {
        match &self.origin {
            Some((file, line)) if error.file.is_none() => error.at(*line).in_file(file),
            _ => error,
        }
    }
}

type Entries = BTreeMap<String, Entry>;

/// The keys of one simulation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scenario {
    #[serde(flatten)]
    entries: Entries,
    #[serde(default, rename = "job", skip_serializing_if = "Vec::is_empty")]
    jobs: Vec<Entries>,
    /// For `fabric = "live"`.
    #[serde(skip)]
    pub(crate) access: hopweave_mad::Access,
}

/// The keys that hold for the run, or for one job.
#[derive(Clone, Copy)]
pub struct View<'a> {
    own: Option<&'a Entries>,
    top: &'a Entries,
}

impl<'a> View<'a> {
    pub fn entry(&self, key: &str) -> Option<&'a Entry> {
        debug_assert!(key == "name" || KEYS.iter().any(|known| known.name == key), "{key}");
        let entry = self.own.and_then(|own| own.get(key)).or(self.top.get(key));
        entry.inspect(|entry| entry.was_read.store(true, Relaxed))
    }

    /// Reads a copy, so that no key counts as used.
    pub fn peek<T>(&self, read: impl FnOnce(View) -> T) -> T {
        read(View { own: self.own.cloned().as_ref(), top: &self.top.clone() })
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.entry(key).map(|entry| entry.text.as_str())
    }

    pub fn path(&self, key: &str) -> Option<&'a Path> {
        self.text(key).map(Path::new)
    }

    /// Points an error at the first of these keys that is set.
    pub fn place(&self, keys: &[&str], error: Diagnostic) -> Diagnostic {
        match keys.iter().find_map(|key| self.entry(key)) {
            Some(entry) => entry.place(error),
            None => error,
        }
    }

    pub fn refuse(&self, key: &str, help: impl Into<String>) -> Diagnostic {
        let message = format!("{key} cannot be \"{}\"", self.text(key).unwrap_or_default());
        self.place(&[key], Diagnostic::error("scenario::value", message, help))
    }

    /// The key's value, if it is set. An error of `parse` is the remedy.
    pub fn get<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, &'static str>,
    ) -> Result<Option<T>, Diagnostic> {
        self.text(key).map(|text| parse(text).map_err(|help| self.refuse(key, help))).transpose()
    }

    pub fn number(
        &self,
        key: &str,
        range: std::ops::RangeInclusive<u64>,
    ) -> Result<Option<u64>, Diagnostic> {
        let parse = |text: &str| text.parse().ok().filter(|number| range.contains(number));
        let refuse = || {
            self.refuse(
                key,
                format!("give a whole number from {} to {}", range.start(), range.end()),
            )
        };
        self.text(key).map(|text| parse(text).ok_or_else(refuse)).transpose()
    }

    pub fn choice<T: Copy>(
        &self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Diagnostic> {
        let parse = |text: &str| {
            choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text.replace('_', "-")))
        };
        let refuse = || {
            self.refuse(
                key,
                format!(
                    "choose one of {}",
                    hopweave_model::listed(choices.iter().map(|(name, _)| name), usize::MAX)
                ),
            )
        };
        self.text(key)
            .map(|text| parse(text).map(|&(_, value)| value).ok_or_else(refuse))
            .transpose()
    }
}

/// From `KEY=VALUE` with blanks between.
fn entries(keys: &str) -> impl Iterator<Item = (String, Entry)> {
    let pairs =
        keys.split_whitespace().map(|pair| pair.split_once('=').expect("the caller writes these"));
    pairs.map(|(key, text)| (key.into(), Entry { text: text.into(), ..Entry::default() }))
}

impl Scenario {
    /// The same with these keys, which are `KEY=VALUE` with blanks between. Each `|` starts a job.
    pub fn with(&self, keys: &str) -> Self {
        let mut scenario = self.clone();
        let mut parts = keys.split('|');
        scenario.entries.extend(entries(parts.next().unwrap_or_default()));
        scenario.jobs.extend(parts.map(|job| entries(job).collect()));
        scenario
    }

    /// Its keys outside any job.
    pub fn view(&self) -> View<'_> {
        View { own: None, top: &self.entries }
    }

    /// Without any of its own, it has one job.
    pub(crate) fn jobs(&self) -> Vec<View<'_>> {
        let own = self.jobs.iter().map(|own| View { own: Some(own), top: &self.entries });
        own.chain(self.jobs.is_empty().then(|| self.view())).collect()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.entries.iter().chain(self.jobs.iter().flatten())
    }

    /// How many keys each job has, which tells whose those of [`Self::all`] are.
    pub(crate) fn job_sizes(&self) -> Vec<usize> {
        self.jobs.iter().map(Entries::len).collect()
    }

    /// Warns of each key that nothing has asked for.
    pub(crate) fn unused(&self) -> impl Iterator<Item = Diagnostic> {
        self.all().filter(|(_, entry)| !entry.was_read.load(Relaxed)).map(|(key, entry)| {
            entry.place(Diagnostic::warning(
                "scenario::unused",
                format!("{key} has no effect on this run"),
                "take it out, or see which traffic it is for",
            ))
        })
    }
}
