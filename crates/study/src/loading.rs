//! How a person loads a plan into stock OpenSM, and goes back.

use std::path::Path;

use hopweave_model::as_text;

use crate::Draft;

/// What comes before any instruction.
pub const HAZARD: &str = "While OpenSM finds the table file, it installs these same routes at \
                          every sweep: it will not route around a cable that fails later, nor to \
                          a new host. So the file must not stay: hopweave apply removes it.";

/// One instruction.
pub struct Step {
    /// What to do, and why.
    pub text: String,
    /// The shell commands that do it.
    pub commands: Vec<String>,
}

/// A path as one word of a shell command.
pub(crate) fn quoted(path: &Path) -> String {
    let text = as_text(&path.to_string_lossy()).into_owned();
    let text = if text.starts_with('-') { format!("./{text}") } else { text };
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c));
    if plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// The steps, to be run on the host of the master OpenSM. The last is the way back.
pub fn loading_steps(plan: &Path, draft: &Draft) -> Vec<Step> {
    let folder = quoted(plan);
    let timing = draft.change.map_or_else(
        || "The change is proved from the tables that the switches hold.".to_owned(),
        |change| change.sentence(),
    );
    let drained =
        if draft.change.is_some_and(|change| change.safety == "drain") { " --drained" } else { "" };
    let step = |text: String, command: String| Step { text, commands: vec![command] };
    vec![
        step(
            format!(
                "{timing} Preview it. If OpenSM is not yet set up, this names the options to set, \
                 once only, and the command that restarts it."
            ),
            format!("hopweave apply {folder}{drained} --dry-run"),
        ),
        step(
            "Install it. The tables are read back, and the file is removed. They last until the \
             fabric next changes, when OpenSM routes it."
                .into(),
            format!("hopweave apply {folder}{drained}"),
        ),
        step(
            "To go back, return to the earlier tables; or hand routing to OpenSM with hopweave \
             release."
                .into(),
            "hopweave rollback".into(),
        ),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_a_quoted_path_as_it_was() {
        for path in ["plan", "my plan", "it's $(here); `ls` \"x\" \\"] {
            let command = format!("printf %s {}", quoted(Path::new(path)));
            let output = std::process::Command::new("sh").args(["-c", &command]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), path);
        }
    }
}
