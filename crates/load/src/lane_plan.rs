//! What others read of the folder that `sl plan` writes.

use std::path::Path;

use hopweave_formats::OpensmConf;
use hopweave_model::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::read_text;

/// The first line of the options, by which they are known from a user's own.
pub const LANES_MARK: &str = "# hopweave: service levels";

/// A path whose record shows that the policy is in force.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    /// The sender's port GUID.
    pub source: String,
    /// The receiver's.
    pub destination: String,
    /// The SL that the policy gives the path.
    pub sl: u8,
}

/// What is read of `lanes.json`.
#[derive(Deserialize)]
pub struct LaneRecord {
    /// The SLs that jobs may take.
    pub job_sls: Option<Vec<u8>>,
    /// Paths to read back.
    #[serde(default)]
    pub probes: Vec<Probe>,
}

impl LaneRecord {
    /// Reads the `lanes.json` of a folder.
    pub fn read(folder: &Path) -> Result<Self, Diagnostic> {
        let path = folder.join("lanes.json");
        serde_json::from_str(&read_text(&path)?).map_err(|error| {
            Diagnostic::error(
                "sl::plan",
                format!("the file is damaged: {error}"),
                "run hopweave sl plan again",
            )
            .at(error.line() as u32)
            .in_file(path.display())
        })
    }
}

/// A warning for each of the site's options that would win over those of a plan.
pub fn overriding_keys(conf: &OpensmConf) -> Vec<Diagnostic> {
    let keys = ["ca", "swe"].into_iter().flat_map(|class| {
        ["sl2vl", "vlarb_high", "vlarb_low"].map(|name| format!("qos_{class}_{name}"))
    });
    let warning = |key: String| {
        Diagnostic::warning(
            "sl::overridden",
            format!("{key} would override these options"),
            "take it out",
        )
        .at(conf.line(&key))
        .in_file(&conf.file)
    };
    keys.filter(|key| conf.get(key).is_some()).map(warning).collect()
}
