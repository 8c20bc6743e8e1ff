//! Reports of topics, each with a table and plots.

use serde::Serialize;
use serde_json::Value;

use crate::Chart;

/// One question of a study.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Topic {
    /// The key in JSON.
    pub name: &'static str,
    /// The heading.
    pub title: String,
    /// The method, and what the figures say.
    pub text: String,
    /// Objects with the same keys. One that ends in `_ci95` belongs to the key before it.
    pub rows: Vec<Value>,
    /// The plots.
    pub charts: Vec<Chart>,
}

/// The result of a study.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    format_version: u32,
    version: &'static str,
    /// The answer in a sentence.
    pub headline: String,
    /// The topics, in order.
    pub topics: Vec<Topic>,
}

impl Report {
    /// A report of this release.
    pub fn new(headline: String, topics: Vec<Topic>) -> Self {
        Self { format_version: 1, version: env!("CARGO_PKG_VERSION"), headline, topics }
    }
}

impl Topic {
    /// A topic from its parts.
    pub fn new(
        name: &'static str,
        title: &str,
        text: &str,
        rows: Vec<Value>,
        charts: Vec<Chart>,
    ) -> Self {
        Self { name, title: title.into(), text: text.into(), rows, charts }
    }

    /// The headings and cells of the topic's table.
    pub fn table(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let first = self.rows.first().and_then(Value::as_object);
        let mut keys = Vec::from_iter(first.into_iter().flat_map(|row| row.keys()));
        keys.retain(|key| !key.ends_with("_ci95"));
        let headings = keys.iter().map(|key| key.replace('_', " "));
        let rows = self.rows.iter().map(|row| keys.iter().map(|key| cell(row, key)).collect());
        (headings.collect(), rows.collect())
    }
}

/// A value with its confidence interval. A key that ends in `gain` is shown as a percentage.
fn cell(row: &Value, key: &str) -> String {
    let number = match &row[key] {
        Value::String(text) => return text.clone(),
        Value::Null => return String::new(),
        value if value.is_f64() => value.as_f64().unwrap_or_default(),
        value => return value.to_string(),
    };
    let interval = |scale: f64, decimals: usize| match row[format!("{key}_ci95")].as_f64() {
        Some(half) => format!(" ± {:.decimals$}", scale * half),
        None => String::new(),
    };
    if key.ends_with("gain") {
        let sign = if number >= 0.005 { "+" } else { "" };
        let percent = if (100.0 * number).abs() < 0.5 { 0.0 } else { 100.0 * number };
        return format!("{sign}{percent:.0}{}%", interval(100.0, 0));
    }
    let decimals = if number.abs() < 20.0 { 3 } else { 0 };
    format!("{number:.decimals$}{}", interval(1.0, decimals))
}
