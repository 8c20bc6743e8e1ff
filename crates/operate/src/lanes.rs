//! Puts the files of `sl plan` where the master OpenSM reads them, and reads the lanes back.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use hopweave_formats::{OpensmConf, PortClass, check_qos_policy};
use hopweave_load::{
    LANES_MARK, LaneRecord, Manager, Probe, Survey, overriding_keys, read_text, remove_file,
    unreadable, unwritable, write_file,
};
use hopweave_mad::Mads;
use hopweave_model::{Diagnostic, Guid, Setback, Sl, VlMap};

use crate::Master;
use crate::change::Inbox;
use crate::master::reload;

/// The site's options without the lines of `sl plan`, which end with the name of the policy.
fn without_ours(options: &[u8]) -> Vec<u8> {
    let find = |from: usize, text: &str| {
        let found =
            options[from..].windows(text.len()).position(|window| window == text.as_bytes());
        found.map(|at| from + at)
    };
    let block = || {
        let start = find(0, &format!("\n{LANES_MARK}\n"))?;
        let last_line = find(start, "\nqos_policy_file ")?;
        Some([&options[..start], &options[find(last_line + 1, "\n")? + 1..]].concat())
    };
    block().map_or(options.to_vec(), |rest| without_ours(&rest))
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>, Diagnostic> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| unreadable(path, &error)),
    }
}

/// `None` stands for no file.
fn write_or_remove(path: &Path, content: Option<&[u8]>) -> Result<(), Diagnostic> {
    match content {
        Some(bytes) => write_file(path, |out| out.write_all(bytes)),
        None => remove_file(path).map_err(|error| unwritable(path, &error)),
    }
}

/// A change to the QoS settings of the master OpenSM.
pub struct LaneUpdate {
    manager: Manager,
    options: PathBuf,
    policy: PathBuf,
    /// The site's own policy, while ours stands in its place.
    kept_policy: PathBuf,
    _lock: Option<fs::File>,
}

impl LaneUpdate {
    /// Refuses while a pilot or an `apply` has the fabric, since those write the same files.
    pub fn new(master: Master) -> Result<Self, Diagnostic> {
        let Master { manager, plugin, store, .. } = master;
        let inbox = plugin.map(|_| store.wanted_file()).or(manager.lfts_file()).map(Inbox);
        let _lock = inbox.filter(Inbox::is_known).map(|inbox| inbox.lock_plan()).transpose()?;
        let policy = manager.policy_file();
        let kept_policy = policy.with_added_extension("before-hopweave");
        Ok(Self { options: manager.conf.file.clone().into(), policy, kept_policy, manager, _lock })
    }

    /// The command that restarts OpenSM.
    pub fn restart_command(&self) -> String {
        self.manager.restart_command()
    }

    /// Refuses lanes that the fabric lacks, or that would replace those of its engine.
    fn require_fit(&self, map: VlMap, survey: &Survey) -> Result<(), Diagnostic> {
        let conf = &self.manager.conf;
        let refuse =
            |message: String, help: &str| Err(Diagnostic::refusal("refused::lanes", message, help));
        let engines = conf.engines();
        if let Some(engine) = engines.with_path_sls().or(engines.with_own_lanes()) {
            let message = format!(
                "{engine} needs SLs or VLs against deadlock, and these options would replace them"
            );
            return refuse(message, "first route with an engine that is safe on one lane");
        }
        let needed = Sl::ALL.iter().map(|&sl| usize::from(map.get(sl).0) + 1).max().unwrap_or(1);
        let vls = survey.operational_vls().unwrap_or(needed);
        if needed > vls {
            let message =
                format!("the plan needs {needed} VLs, and some ports have only {vls} in operation");
            return refuse(message, "plan again with hopweave sl plan live, or raise max_op_vls");
        }
        if let Some(warning) = overriding_keys(conf).into_iter().next() {
            return Err(Diagnostic {
                code: "refused::lanes",
                ..warning.with_setback(Setback::Refused)
            });
        }
        Ok(())
    }

    /// Installs what `sl plan` wrote in this folder. Unless lanes and path records read back in
    /// time, it puts the earlier files back.
    pub fn install(
        &mut self,
        folder: &Path,
        survey: &Survey,
        mads: &mut Mads,
        timeout: Duration,
    ) -> Result<(), Diagnostic> {
        let record = LaneRecord::read(folder)?;
        let block = read_text(&folder.join("opensm.conf"))?;
        let policy_file = folder.join("qos-policy.conf");
        let policy =
            fs::read_to_string(&policy_file).map_err(|error| unreadable(&policy_file, &error))?;
        check_qos_policy(&policy).map_err(|error| error.in_file(policy_file.display()))?;
        let map = OpensmConf::parse("", block.as_bytes()).sl2vl(PortClass::Switch);
        self.require_fit(map, survey)?;
        let restart =
            format!("restart it once, with {}, and run this again", self.restart_command());
        let Some(old_options) = read_if_there(&self.options)? else {
            let message =
                "OpenSM started without a file of options, and a reload would not read one";
            let help = format!("make an empty {}, {restart}", self.options.display());
            return Err(Diagnostic::refusal("refused::opensm", message, help));
        };
        let old_policy = read_if_there(&self.policy)?;
        let mut options = without_ours(&old_options);
        let is_first = options == old_options;
        // A reload does not take a new name for the policy, so it goes where OpenSM looks already.
        for line in block.lines() {
            let own = line
                .starts_with("qos_policy_file ")
                .then(|| format!("qos_policy_file {}", self.policy.display()));
            options.extend(format!("{}\n", own.as_deref().unwrap_or(line)).bytes());
        }
        if is_first {
            write_or_remove(&self.kept_policy, old_policy.as_deref())?;
        }
        let written = write_or_remove(&self.policy, Some(policy.as_bytes()))
            .and_then(|()| write_or_remove(&self.options, Some(&options)));
        let start = Instant::now();
        let is_told = written.is_ok() && reload(&mut self.manager);
        while is_told && start.elapsed() < timeout {
            if is_in_force(map, &record.probes, survey, mads) {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        write_or_remove(&self.options, Some(&old_options))?;
        write_or_remove(&self.policy, old_policy.as_deref())?;
        if is_first {
            write_or_remove(&self.kept_policy, None)?;
        }
        written?;
        reload(&mut self.manager);
        let message =
            "the lanes or path records did not read back in time; the earlier files are back";
        Err(Diagnostic::error(
            "apply::undone",
            message,
            format!("OpenSM may have started before its options were there: {restart}"),
        )
        .with_setback(Setback::Undone))
    }

    /// Restores the site's own options and policy. Returns whether ours were there.
    pub fn undo(&self) -> Result<bool, Diagnostic> {
        let options = read_if_there(&self.options)?.unwrap_or_default();
        let own = without_ours(&options);
        if own == options {
            return Ok(false);
        }
        write_or_remove(&self.policy, read_if_there(&self.kept_policy)?.as_deref())?;
        write_or_remove(&self.options, Some(&own))?;
        write_or_remove(&self.kept_policy, None).map(|()| true)
    }
}

/// Whether the switches have this map, and the probed paths their SLs.
fn is_in_force(map: VlMap, probes: &[Probe], survey: &Survey, mads: &mut Mads) -> bool {
    let fabric = &survey.fabric;
    let by_guid = fabric.by_guid();
    let host = |guid: &str| by_guid.get(&Guid::parse(guid)?).copied();
    let has_map = survey.lanes(mads, false).is_ok_and(|lanes| {
        let mut cables = fabric.cables().map(|(port, _)| port);
        cables.all(|port| lanes.map(fabric.port(port).number, port) == map)
    });
    has_map
        && probes.iter().all(|probe| match host(&probe.source).zip(host(&probe.destination)) {
            Some((from, to)) => {
                survey.path_sl(mads, from, to).is_ok_and(|sl| sl.is_none_or(|sl| sl.0 == probe.sl))
            }
            None => true,
        })
}
