//! What was released: all that `--help` shows, the metrics, and the keys that the manual names.
//! `HOPWEAVE_PIN=1` adds what is new; nothing is ever taken out.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::run::Desk;

/// Objects whose keys are data.
const MAPS: [&str; 3] = [".rates", ".point", ".scenario"];

/// Adds the path of every key, with `[]` for the items of a list.
pub fn keys(path: String, value: &Value, all: &mut BTreeSet<String>) {
    match value {
        _ if MAPS.iter().any(|map| path.ends_with(map)) => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| keys(format!("{path}.{key}"), value, all))
        }
        Value::Array(items) => items.iter().for_each(|item| keys(format!("{path}[]"), item, all)),
        _ => {}
    }
    all.extend((!path.ends_with([' ', ']'])).then_some(path));
}

/// The text of each code span in the README and the manual.
fn named_in_manual() -> BTreeSet<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut names = BTreeSet::new();
    for page in pages.chain([root.join("README.md")]) {
        // These two pages name crates and Rust items.
        let is_about_code = page.ends_with("architecture.md") || page.ends_with("library.md");
        if page.extension().unwrap() == "md" && !is_about_code {
            for line in fs::read_to_string(page).unwrap().lines() {
                names.extend(line.split('`').skip(1).step_by(2).map(str::to_owned));
            }
        }
    }
    names
}

/// Whether users were told of this line of a list. A key counts if the manual names it and every
/// key above it.
fn is_shown(line: &str, names: &BTreeSet<String>) -> bool {
    let words = Vec::from_iter(line.split(' '));
    match words[..] {
        ["json" | "route", .., path] => {
            path.split('.').skip(1).all(|key| names.contains(key.trim_end_matches("[]")))
        }
        _ => true,
    }
}

/// All that is pinned must be found, and all that is found and shown must be pinned.
#[track_caller]
pub fn assert_pinned(desk: &Desk, file: &str, found: &BTreeSet<String>) {
    let names = named_in_manual();
    let shown = BTreeSet::from_iter(found.iter().filter(|line| is_shown(line, &names)).cloned());
    let mut pinned = BTreeSet::from_iter(desk.read(file).lines().map(str::to_owned));
    if std::env::var_os("HOPWEAVE_PIN").is_some() {
        pinned.extend(shown.iter().cloned());
        desk.write(file, String::from_iter(pinned.iter().map(|line| format!("{line}\n"))));
    }
    let gone = &pinned - found;
    let new = &shown - &pinned;
    assert!(gone.is_empty() && new.is_empty(), "gone: {gone:#?}\nnew: {new:#?}");
}
