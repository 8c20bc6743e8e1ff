//! Messages for the user: what was found, where, and what to do next.

use std::fmt;

use serde::Serialize;

use crate::as_text;

/// Whether work can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The result stands, with a reservation.
    Warning,
    /// There is no result.
    Error,
}

/// What became of a change to a live fabric that was not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Setback {
    /// Nothing was touched.
    Refused,
    /// Nothing was touched, since the fabric had moved on. A new change may well succeed.
    #[serde(rename = "refused")]
    Stale,
    /// The change began, and what was there before is back.
    Undone,
    /// The change began, and OpenSM's own engine now routes.
    Released,
}

/// An error or warning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// Whether work can go on.
    pub severity: Severity,
    /// A stable name to search for, such as `tables::no-such-port`.
    pub code: &'static str,
    /// What was found.
    pub message: String,
    /// The input in which it was found.
    pub file: Option<String>,
    /// The line of that input, from 1.
    pub line: Option<u32>,
    /// The remedy.
    pub help: String,
    /// Set if the error stopped a change to a live fabric.
    #[serde(skip)]
    pub setback: Option<Setback>,
}

impl Diagnostic {
    /// An error. The remedy is an argument so that none can be left out.
    pub fn error(code: &'static str, message: impl Into<String>, help: impl Into<String>) -> Self {
        let message = message.into();
        let help = help.into();
        Self {
            severity: Severity::Error,
            code,
            message,
            file: None,
            line: None,
            help,
            setback: None,
        }
    }

    /// An error that stops a change before it touches the fabric.
    pub fn refusal(
        code: &'static str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self::error(code, message, help).with_setback(Setback::Refused)
    }

    /// The same message, as the error that stopped a change.
    pub fn with_setback(self, setback: Setback) -> Self {
        Self { severity: Severity::Error, setback: Some(setback), ..self }
    }

    /// A warning.
    pub fn warning(
        code: &'static str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self::error(code, message, help).with_severity(Severity::Warning)
    }

    /// The same message, where the caller knows better whether work can go on.
    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// Names the line.
    pub fn at(self, line: impl Into<Option<u32>>) -> Self {
        Self { line: line.into(), ..self }
    }

    /// Names the input, unless one is named already.
    pub fn in_file(mut self, file: impl fmt::Display) -> Self {
        self.file.get_or_insert_with(|| file.to_string());
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        // Messages quote input, which must not drive the terminal.
        write!(f, "{severity}[{}]: {}", self.code, as_text(&self.message))?;
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "\n  --> {}:{line}", as_text(file))?,
            (Some(file), None) => write!(f, "\n  --> {}", as_text(file))?,
            (None, _) => {}
        }
        write!(f, "\n  help: {}", as_text(&self.help))
    }
}

impl std::error::Error for Diagnostic {}

/// `1 cable`, `3 switches`.
pub fn counted(count: impl fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    match noun.strip_suffix('y') {
        _ if count == "1" => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ies"),
        None if noun.ends_with("leaf") => format!("{count} {}ves", &noun[..noun.len() - 1]),
        None if noun.ends_with("ch") => format!("{count} {noun}es"),
        None => format!("{count} {noun}s"),
    }
}

/// The first few items and a count of the rest: `a, b, c and 7 more`.
pub fn listed<T: fmt::Display>(items: impl IntoIterator<Item = T>, shown: usize) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(shown).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        rest => format!("{} and {rest} more", first.join(", ")),
    }
}
