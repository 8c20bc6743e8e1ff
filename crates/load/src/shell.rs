//! Paths in commands that are printed for a shell.

use std::path::Path;

use hopweave_model::as_text;

/// A path as one word of a shell command.
pub fn quoted(path: &Path) -> String {
    let text = as_text(&path.to_string_lossy()).into_owned();
    let text = if text.starts_with('-') { format!("./{text}") } else { text };
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+".contains(c));
    if plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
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
