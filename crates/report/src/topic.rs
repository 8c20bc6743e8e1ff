//! Reports of topics, each with a table and plots.

use serde::Serialize;
use serde_json::Value;

use crate::Chart;

/// One question of a study.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Topic {
    /// Its key in JSON.
    pub name: &'static str,
    /// Its heading.
    pub title: String,
    /// The method, and what the figures say.
    pub text: String,
    /// Objects with the same keys. One that ends in `_ci95` belongs to the key before it.
    pub rows: Vec<Value>,
    /// Its plots.
    pub charts: Vec<Chart>,
}

/// The result of a study.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    format_version: u32,
    version: &'static str,
    /// The answer in a sentence.
    pub headline: String,
    /// In order.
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

    /// The headings and cells of its table. A key that ends in `gain` is shown as a percentage.
    pub fn table(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let keys = self
            .rows
            .iter()
            .take(1)
            .filter_map(Value::as_object)
            .flat_map(|row| row.keys())
            .filter(|key| !key.ends_with("_ci95"));
        let keys: Vec<_> = keys.collect();
        let cell =
            |row: &Value, key: &String| match (&row[key], row[format!("{key}_ci95")].as_f64()) {
                (Value::String(text), _) => text.clone(),
                (value, interval) if value.is_f64() => {
                    let number = value.as_f64().unwrap_or_default();
                    let (scale, decimals, unit) = if key.ends_with("gain") {
                        (100.0, 0, "%")
                    } else {
                        (1.0, if number.abs() < 20.0 { 3 } else { 0 }, "")
                    };
                    let sign = if unit == "%" && number >= 0.005 { "+" } else { "" };
                    let interval = interval.map(|half| format!(" ± {:.decimals$}", scale * half));
                    let number = if (scale * number).abs() < 0.5 && unit == "%" {
                        0.0
                    } else {
                        scale * number
                    };
                    format!("{sign}{number:.decimals$}{}{unit}", interval.unwrap_or_default())
                }
                (Value::Null, _) => String::new(),
                (value, _) => value.to_string(),
            };
        (
            keys.iter().map(|key| key.replace('_', " ")).collect(),
            self.rows.iter().map(|row| keys.iter().map(|key| cell(row, key)).collect()).collect(),
        )
    }
}
