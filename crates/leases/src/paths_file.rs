//! A plan's compact copy of its hosts and routes: a line with the version, a checksum, and the
//! data.

use std::io::{self, Write};
use std::path::Path;

use hopweave_model::{Diagnostic, Paths};

/// Its name in the plan's folder.
pub const PATHS_FILE: &str = "paths.bin";

const HEADER: &[u8] = b"hopweave paths 1\n";

/// Writes the file.
pub fn write_paths(paths: &Paths, out: &mut dyn Write) -> io::Result<()> {
    let data = postcard::to_stdvec(paths).map_err(io::Error::other)?;
    [HEADER, blake3::hash(&data).as_bytes(), &data].iter().try_for_each(|part| out.write_all(part))
}

pub(crate) fn read_paths(plan: &Path) -> Result<Paths, Diagnostic> {
    let file = plan.join(PATHS_FILE);
    let refuse = |message: String, help| {
        Diagnostic::error("sl::no-paths", message, help).in_file(file.display())
    };
    let help = "name a folder from tune or route; a plan that needs SLs against deadlock has no \
                paths.bin, since another SL would break it";
    let bytes = std::fs::read(&file)
        .map_err(|error| refuse(format!("cannot read the plan's paths: {error}"), help))?;
    let data = bytes
        .strip_prefix(HEADER)
        .and_then(|rest| rest.split_first_chunk::<32>())
        .filter(|(sum, data)| blake3::hash(data) == **sum);
    data.and_then(|(_, data)| postcard::from_bytes(data).ok()).ok_or_else(|| {
        refuse(
            "the file is damaged, or is from a later release".into(),
            "make the plan again, or upgrade hopweave",
        )
    })
}
