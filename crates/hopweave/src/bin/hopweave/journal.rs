//! `hopweave journal`

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use hopweave_model::{Diagnostic, as_text, counted};
use hopweave_operate::{Journal, Recording};
use serde_json::{Value, json};

use crate::options::count_or_all;
use crate::terminal::{Answer, Terminal};

#[derive(Args)]
pub struct ShowJournal {
    /// The folder of the journal
    #[arg(long, env = "HOPWEAVE_STATE", default_value = crate::opensm::STATE, value_name = "DIR")]
    state: PathBuf,
    /// How many of the latest entries to show, or all
    #[arg(long, default_value = "40", value_name = "N", value_parser = count_or_all)]
    last: usize,
    /// Decide again from a pilot's recorded samples, and compare with what it decided
    #[arg(long)]
    replay: bool,
    /// The run to replay [default: the latest]
    #[arg(long, requires = "replay", value_name = "N")]
    run: Option<u64>,
}

fn line(entry: &Value) -> String {
    let time = SystemTime::UNIX_EPOCH
        + Duration::from_secs((entry["time"].as_f64().unwrap_or(0.0) as u64).min(1 << 37));
    let [command, text] =
        ["command", "text"].map(|key| as_text(entry[key].as_str().unwrap_or_default()));
    format!("{}  {command:8}  {text}\n", humantime::format_rfc3339_seconds(time))
}

impl ShowJournal {
    pub fn run(self, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let entries = Journal::read(&self.state)?;
        if !self.replay {
            let latest = &entries[entries.len().saturating_sub(self.last)..];
            return Ok(terminal.answer(&json!({ "entries": latest }), Vec::new(), false, || {
                latest.iter().map(line).collect()
            }));
        }
        terminal.progress("replaying");
        let (run, decisions) = Recording::replay(&self.state, self.run)?;
        let noted =
            entries.iter().filter(|entry| entry["run"] == run && entry["event"] == "decision");
        let pairs = Vec::from_iter(noted.filter_map(|entry| {
            Some((
                &entry["decision"],
                decisions.get((entry["decision"]["round"].as_u64()? as usize).checked_sub(1)?)?,
            ))
        }));
        let differing = Vec::from_iter(
            pairs.iter().filter(|(noted, made)| **noted != json!(made)).map(|(_, made)| made.round),
        );
        let text = || match differing.first() {
            None => format!(
                "Run {run}: the replay gives the same {}.\n",
                counted(pairs.len(), "decision")
            ),
            Some(round) => format!(
                "Run {run}: {} of {} differ, first in round {round}. Only the release that made \
                 them is bound to repeat them.\n",
                differing.len(),
                counted(pairs.len(), "decision")
            ),
        };
        Ok(terminal.answer(&json!({ "run": run, "compared": pairs.len(), "differing_rounds": differing, "decisions": decisions }), Vec::new(), !differing.is_empty(), text))
    }
}
