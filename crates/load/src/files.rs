//! Opens the files that users name.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hopweave_formats::Lines;
use hopweave_model::Diagnostic;

/// The error for a file that cannot be read.
pub fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let message = format!("cannot read it: {error}");
    let help = "check the path and its permissions";
    Diagnostic::error("input::unreadable", message, help).in_file(path.display())
}

/// Opens a file, or stdin for `-`.
pub fn open(path: &Path) -> Result<Lines<'static>, Diagnostic> {
    if path == Path::new("-") {
        return Lines::new("stdin", io::stdin());
    }
    Lines::new(path.display(), File::open(path).map_err(|error| unreadable(path, &error))?)
}

/// A small file of settings, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String, Diagnostic> {
    const MAX_BYTES: usize = 16 << 20;
    let mut text = String::new();
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
    let read = File::open(path).and_then(|file| {
        decoder.strip_bom(true).build(file).take(MAX_BYTES as u64 + 1).read_to_string(&mut text)
    });
    if read.map_err(|error| unreadable(path, &error))? > MAX_BYTES {
        let error = Diagnostic::error(
            "input::too-large",
            "the file is larger than the limit of 16 MiB",
            "give flows in a CSV file, and hosts as ranges",
        );
        return Err(error.in_file(path.display()));
    }
    Ok(text)
}

/// The path itself, or the files of a folder in name order.
pub fn files_of(path: &Path) -> Result<Vec<PathBuf>, Diagnostic> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut files: Vec<_> = entries.map_err(|error| unreadable(path, &error))?;
    files.retain(|file| file.is_file());
    files.sort();
    if files.is_empty() {
        let error = Diagnostic::error("input::empty", "the folder has no files", "name a dump");
        return Err(error.in_file(path.display()));
    }
    Ok(files)
}
