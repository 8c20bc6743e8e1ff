//! OpenSM's log, for the engine that really ran. It falls back without failing.

use hopweave_model::Diagnostic;

use crate::{Format, Lines};

/// The message after `0x02 ->`.
fn message(text: &str) -> Option<&str> {
    let (stamp, message) = text.split_once("->")?;
    let level = stamp.split_whitespace().next_back()?;
    (level.len() == 4 && level[..level.floor_char_boundary(2)].eq_ignore_ascii_case("0x"))
        .then(|| message.trim())
}

pub(crate) fn recognise(text: &str) -> bool {
    message(text).is_some()
}

/// The last routing in a log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EngineRun {
    /// The engine whose tables were installed.
    pub engine: String,
    /// The engines that gave up just before it.
    pub refused: Vec<String>,
    /// The line that says so.
    pub line: u32,
}

impl EngineRun {
    /// Reads a log.
    pub fn read(mut lines: Lines) -> Result<Self, Diagnostic> {
        lines.expect(&[Format::OpensmLog], "OpenSM log", "cp /var/log/opensm.log .")?;
        let mut last = None;
        let mut refused = Vec::new();
        while let Some(line) = lines.next()? {
            let text = line.text();
            // Only the start of a message is OpenSM's own: a node description may follow.
            let words = message(&text)
                .unwrap_or_default()
                .split_whitespace()
                .take(6)
                .collect::<Vec<_>>()
                .join(" ");
            match words.to_lowercase().split(' ').collect::<Vec<_>>()[..] {
                ["osm_ucast_mgr_process:", engine, "tables", "configured", ..] => {
                    last = Some(Self {
                        engine: engine.to_owned(),
                        refused: std::mem::take(&mut refused),
                        line: line.number,
                    });
                }
                ["ucast_mgr_route:", engine, "cannot", "build", ..] => {
                    let engine = engine.trim_end_matches(':').to_owned();
                    refused.extend(
                        (refused.len() < 20 && !refused.contains(&engine)).then_some(engine),
                    );
                }
                _ => {}
            }
        }
        last.ok_or_else(|| {
            let help = "give a log that covers a heavy sweep, with log_flags of 0x03 or more";
            Diagnostic::error("log::no-routing", "the log shows no routing that succeeded", help)
                .at(lines.number())
                .in_file(lines.name())
        })
    }
}
