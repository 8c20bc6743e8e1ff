//! Our lines in the site's own files. They stand between two marks, so that taking them out
//! restores each file to the byte.

use std::path::{Path, PathBuf};
use std::{fs, io};

use hopweave_load::{MARKING_RATE, Manager};
use hopweave_model::{Diagnostic, Fabric, Guid, Sl};
use hopweave_verify::Qos;
use serde::{Deserialize, Serialize};

fn write_file(
    path: &Path,
    content: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
) -> io::Result<()> {
    hopweave_load::write_file(path, content).map_err(|error| io::Error::other(error.message))
}

const BEGIN: &str = "\n# hopweave pilot: begin\n";
const END: &str = "# hopweave pilot: end\n";

/// What the pilot tells new jobs.
#[derive(Debug, Serialize, Deserialize)]
pub struct SlowLane {
    format_version: u32,
    /// The SL for a job that has one of these machines.
    pub sl: u8,
    /// In lower case, without a domain.
    pub machines: Vec<String>,
}

impl SlowLane {
    pub(super) fn file(state: &Path) -> PathBuf {
        state.join("slow-lane.json")
    }

    /// Returns `None` while there is no such file, and so no hot host.
    pub fn read(path: &Path) -> Result<Option<Self>, Diagnostic> {
        let Ok(text) = fs::read(path) else { return Ok(None) };
        let lane = serde_json::from_slice(&text)
            .ok()
            .filter(|lane: &Self| lane.format_version == 1 && lane.sl < 16);
        lane.map(Some).ok_or_else(|| {
            Diagnostic::error(
                "sl::slow-lane",
                "this is no slow lane of this release",
                "name slow-lane.json in the pilot's --state",
            )
            .in_file(path.display())
        })
    }

    /// Whether this machine is hot.
    pub fn has(&self, machine: &str) -> bool {
        self.machines.contains(&short_name(machine))
    }
}

fn short_name(description: &str) -> String {
    description.split([' ', '.']).next().unwrap_or_default().to_lowercase()
}

/// Where our lines must stand to win over the site's.
#[derive(Clone, Copy)]
enum Place {
    /// In a policy, the first rule that matches counts.
    First,
    /// Of a repeated option, the last counts.
    Last,
}

/// A policy's sections that send paths to these ports on this SL. Rules under `qos-ulps` would be
/// shorter, but OpenSM tries those after all others.
fn slow_lane_rules(ports: &[Guid], sl: u8, needs_default: bool) -> String {
    let guids: String = ports.iter().map(|guid| format!("    port-guid: {guid}\n")).collect();
    let level = |name: &str, sl: u8| {
        format!("  qos-level\n    name: {name}\n    sl: {sl}\n  end-qos-level\n")
    };
    let default = if needs_default { level("DEFAULT", 0) } else { String::new() };
    [
        format!(
            "port-groups\n  port-group\n    name: hopweave-hot\n{guids}  \
             end-port-group\nend-port-groups\n"
        ),
        format!("qos-levels\n{default}{}end-qos-levels\n", level("hopweave-slow", sl)),
        "qos-match-rules\n  qos-match-rule\n    destination: hopweave-hot\n".into(),
        "    qos-level-name: hopweave-slow\n  end-qos-match-rule\nend-qos-match-rules\n".into(),
    ]
    .concat()
}

/// Puts these lines in place of ours, given the site's own text. Returns whether the file has
/// changed.
fn set_block(path: &Path, place: Place, lines: impl FnOnce(&str) -> String) -> io::Result<bool> {
    let old = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read?,
    };
    let find = |mark: &str| old.windows(mark.len()).position(|window| window == mark.as_bytes());
    let mut new = match (find(BEGIN), find(END)) {
        (Some(begin), Some(end)) if begin < end => {
            [&old[..begin], &old[end + END.len()..]].concat()
        }
        _ => old.clone(),
    };
    let lines = lines(&String::from_utf8_lossy(&new));
    if !lines.is_empty() {
        let at = match place {
            Place::First => 0,
            Place::Last => new.len(),
        };
        new.splice(at..at, format!("{BEGIN}{lines}{END}").bytes());
    }
    match &new[..] {
        same if same == old => return Ok(false),
        [] => hopweave_load::remove_file(path)?,
        _ => write_file(path, |out| out.write_all(&new))?,
    }
    Ok(true)
}

/// Writes the settings for OpenSM's next reload.
pub(super) fn set(
    manager: &Manager,
    state: &Path,
    fabric: &Fabric,
    qos: &Qos,
    slow_sl: Option<Sl>,
) -> io::Result<()> {
    if let Some(Sl(sl)) = slow_sl {
        let ports: Vec<_> = qos.slow.iter().map(|&host| fabric.endpoint(host).guid).collect();
        set_block(&manager.policy_file(), Place::First, |own| {
            // A policy must have a default, and only one.
            let is_empty = own
                .lines()
                .all(|line| line.split('#').next().unwrap_or_default().trim().is_empty());
            if ports.is_empty() { String::new() } else { slow_lane_rules(&ports, sl, is_empty) }
        })?;
        let machines = qos
            .slow
            .iter()
            .map(|&host| short_name(&fabric.node(fabric.node_of(host)).name))
            .collect();
        write_file(&SlowLane::file(state), |out| {
            Ok(serde_json::to_writer(out, &SlowLane { format_version: 1, sl, machines })?)
        })?;
    }
    qos.marking_rate.map_or(Ok(()), |rate| {
        set_block(Path::new(&manager.conf.file), Place::Last, |_| {
            format!("{MARKING_RATE} {rate}\n")
        })
        .map(drop)
    })
}

/// Whether OpenSM's files have lines of ours.
pub(super) fn are_set(manager: &Manager) -> bool {
    let has_block =
        |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(BEGIN);
    has_block(&manager.policy_file()) || has_block(manager.conf.file.as_ref())
}

/// Takes all ours out. Returns whether OpenSM must reload.
pub(super) fn clear(manager: &Manager, state: &Path) -> io::Result<bool> {
    _ = fs::remove_file(SlowLane::file(state));
    let [policy, options] = [&manager.policy_file(), Path::new(&manager.conf.file)]
        .map(|path| set_block(path, Place::Last, |_| String::new()));
    Ok(policy? | options?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_restored_to_the_byte() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("options");
        for own in [&b"qos TRUE\n"[..], b"no line end", b"caf\xe9\r\n\n"] {
            fs::write(&path, own).unwrap();
            for line in ["a 1\n", "a 2\n"] {
                assert!(set_block(&path, Place::Last, |_| line.into()).unwrap());
                assert_eq!(
                    fs::read(&path).unwrap(),
                    [own, format!("{BEGIN}{line}{END}").as_bytes()].concat()
                );
            }
            assert!(
                set_block(&path, Place::Last, |_| String::new()).unwrap()
                    && !set_block(&path, Place::Last, |_| String::new()).unwrap()
            );
            assert_eq!(fs::read(&path).unwrap(), own);
        }
    }
}
