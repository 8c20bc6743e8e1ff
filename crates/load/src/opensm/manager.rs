//! The OpenSMs that run on this machine, and which of them is master of a surveyed subnet.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hopweave_formats::OpensmConf;
use hopweave_model::{Diagnostic, Guid, NodeKind, listed};

use super::process::{Process, flags_of};
use crate::Survey;

/// Where OpenSM is told to look for tables, unless its own folder is known to be another.
pub const LFTS_FILE: &str = "/etc/opensm/hopweave-lfts.dump";

/// Debian's and NVIDIA's, and Red Hat's and SUSE's.
pub const USUAL_OPTIONS: [&str; 2] = ["/etc/opensm/opensm.conf", "/etc/rdma/opensm.conf"];

/// The options that name a file, with the name that it has by default.
const FILES: [(&str, Option<&str>); 5] = [
    ("lfts_file", None),
    ("cn_guid_file", None),
    ("io_guid_file", None),
    ("partition_config_file", Some("partitions.conf")),
    ("qos_policy_file", Some("qos-policy.conf")),
];

/// A running OpenSM.
#[derive(Clone, Debug)]
pub struct Manager {
    /// Its process.
    pub pid: u32,
    /// Its options, with those of its command line, and with absolute paths. The file may have
    /// changed since it started.
    pub conf: OpensmConf,
    pub(super) flags: BTreeMap<&'static str, String>,
    /// The folder of its default files.
    pub(super) folder: PathBuf,
    pub(super) is_of_ufm: bool,
    port: Option<Guid>,
    simulator: Option<String>,
}

/// The same for two names of one file, which need not exist.
pub(super) fn settled(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or(path.to_owned());
    path.parent()
        .and_then(|folder| Some(folder.canonicalize().ok()?.join(path.file_name()?)))
        .unwrap_or(path)
}

fn unreadable(what: String) -> Diagnostic {
    Diagnostic::error("opensm::unreadable", what, "run this on OpenSM's machine, as OpenSM's user")
}

/// Reads options as an OpenSM in `working_folder` would, whose default files are in `folder`.
fn read_options(
    path: &Path,
    flags: &BTreeMap<&str, String>,
    working_folder: &Path,
    folder: &Path,
) -> Result<OpensmConf, Diagnostic> {
    let mut bytes = Vec::new();
    if path.is_file() {
        bytes = fs::read(path)
            .map_err(|error| unreadable(format!("cannot read {}: {error}", path.display())))?;
    }
    let mut conf = OpensmConf::parse(&path.display().to_string(), &bytes);
    conf.is_in_use = true;
    for (key, value) in flags {
        conf.set(key, value);
    }
    for (key, default) in FILES {
        let named = conf.get(key).map(|path| working_folder.join(path));
        if let Some(path) = named.or(default.map(|name| folder.join(name))) {
            conf.set(key, &settled(&path).to_string_lossy());
        }
    }
    Ok(conf)
}

impl Manager {
    /// One that does not run, and so can only name its files.
    pub fn at_rest(options: &Path) -> Result<Self, Diagnostic> {
        let flags = BTreeMap::new();
        let folder = settled(options).with_file_name("");
        let conf = read_options(options, &flags, &folder, &folder)?;
        Ok(Self { pid: 0, conf, flags, folder, is_of_ufm: false, port: None, simulator: None })
    }

    fn of(process: Process) -> Result<Self, Diagnostic> {
        let Process(pid) = process;
        let working_folder = process
            .folder()
            .map_err(|error| unreadable(format!("cannot look into process {pid}: {error}")))?;
        let words = process.words();
        let mut paths = words.iter().map(PathBuf::from).chain(process.program());
        let is_of_ufm = paths.any(|path| path.starts_with("/opt/ufm"));
        let flags = flags_of(words.into_iter().skip(1));
        let build = process.build();
        let default = build.options.unwrap_or(USUAL_OPTIONS[0].into());
        let folder = default.with_file_name("");
        let options = flags.get("config").map_or(default, |path| working_folder.join(path));
        let mut conf = read_options(&options, &flags, &working_folder, &folder)?;
        conf.is_for_nvidia = Some(build.is_nvidia);
        // The flag is hexadecimal even without `0x`.
        let told =
            flags.get("guid").map_or(conf.number("guid").map(Guid), |guid| Guid::parse(guid));
        let port = process.port().or(told.filter(|guid| guid.0 != 0));
        Ok(Self { pid, conf, flags, folder, is_of_ufm, port, simulator: process.simulator() })
    }

    fn all() -> impl Iterator<Item = Self> {
        Process::all()
            .filter(|process| process.is_opensm())
            .filter_map(|process| Self::of(process).ok())
    }

    /// Whether it and this process are both on real fabrics, or both on one ibsim.
    fn is_beside_us(&self) -> bool {
        self.simulator == std::env::var("IBSIM_SOCKNAME").ok()
    }

    /// The OpenSM of this process id, or the one that this process has started. Without an id, all
    /// that run on this machine. There may be none.
    pub fn find(pid: Option<u32>) -> Result<Vec<Self>, Diagnostic> {
        let Some(named) = pid.map(Process) else {
            return Ok(Self::all().filter(Self::is_beside_us).collect());
        };
        // A service's main process may be the script that starts OpenSM.
        let is_launcher = named.words().iter().take(2).any(|word| word.ends_with("opensm-launch"));
        let is_meant = |process: &Process| {
            *process == named || (is_launcher && process.parent() == Some(named))
        };
        Process::all().filter(is_meant).filter(|found| found.is_opensm()).map(Self::of).collect()
    }

    /// As [`Self::find`], and there must be one.
    pub fn running(pid: Option<u32>) -> Result<Vec<Self>, Diagnostic> {
        let found = Self::find(pid)?;
        if found.is_empty() { Err(Self::not_found(pid)) } else { Ok(found) }
    }

    /// The error for a search that found none.
    pub fn not_found(pid: Option<u32>) -> Diagnostic {
        let (message, help) = match pid {
            Some(pid) => {
                (format!("process {pid} is no running OpenSM"), "pgrep -x opensm gives its id")
            }
            None => (
                "no OpenSM runs on this machine".into(),
                "run this as root where the master OpenSM runs; under UFM or a switch's own \
                 subnet manager, hopweave pilot live only advises",
            ),
        };
        Diagnostic::error("opensm::not-found", message, help)
    }

    /// The one among these that is master of the surveyed subnet.
    pub fn master_among(managers: &[Self], survey: &Survey) -> Result<Self, Diagnostic> {
        let fabric = &survey.fabric;
        let master = survey.master_port().or(survey.own_port());
        let guid = master.map(|master| fabric.endpoint(master).guid);
        let is_master = |manager: &&Self| match manager.port {
            Some(port) => Some(port) == guid,
            // The master is on this machine, so the only OpenSM here is the master.
            None => {
                master == survey.own_port() && Self::all().filter(Self::is_beside_us).count() == 1
            }
        };
        if let Some(found) =
            managers.iter().filter(|manager| manager.is_beside_us()).find(is_master)
        {
            return Ok(found.clone());
        }
        let place = match master {
            Some(master) if fabric.node(fabric.node_of(master)).kind == NodeKind::Switch => {
                format!("on the switch {}", fabric.endpoint_name(master))
            }
            Some(master) => {
                format!("at {} ({})", fabric.endpoint_name(master), fabric.endpoint(master).guid)
            }
            None => "elsewhere".into(),
        };
        let others = managers.iter().map(|manager| match manager.port {
            Some(port) => format!("{} on port {port}", manager.pid),
            None => manager.pid.to_string(),
        });
        Err(Diagnostic::refusal(
            "refused::foreign",
            format!(
                "this subnet's master runs {place}; OpenSM {} is a standby, or manages another \
                 subnet",
                listed(others, 4)
            ),
            "only the master's tables count: leave out --opensm-pid, or choose the subnet with \
             --ca and --ca-port; from any other machine, hopweave pilot live advises",
        ))
    }

    /// The file that it reads tables from.
    pub fn lfts_file(&self) -> Option<PathBuf> {
        self.conf.get("lfts_file").map(PathBuf::from)
    }

    /// The file that it should read tables from, unless the site chooses another.
    pub fn usual_lfts_file(&self) -> PathBuf {
        self.folder.join(Path::new(LFTS_FILE).file_name().unwrap_or_default())
    }

    /// The file of its QoS policy.
    pub fn policy_file(&self) -> PathBuf {
        self.conf.get("qos_policy_file").unwrap_or_default().into()
    }

    /// The other OpenSMs that would take their tables from this file, on any subnet.
    pub fn others_reading(&self, file: &Path) -> Vec<Self> {
        // A child between its fork and its exec still shows its parent's program.
        let is_other = |process: &Process| {
            process.0 != self.pid && process.parent() != Some(Process(self.pid))
        };
        let others = Process::all().filter(|process| process.is_opensm()).filter(is_other);
        let reads = |other: &Self| {
            other.conf.engines().reads_file() && other.lfts_file().as_deref() == Some(file)
        };
        others.filter_map(|process| Self::of(process).ok()).filter(reads).collect()
    }

    /// Tells one run of OpenSM from the next.
    pub fn run_id(&self) -> String {
        format!("{}-{}", self.pid, Process(self.pid).start_ticks().unwrap_or(0))
    }

    /// Whether its file of options has changed since it started, so that it may run on other
    /// engines than the file names.
    pub fn has_newer_options(&self) -> bool {
        // Both clocks are coarse.
        let started = Process(self.pid).start_time().map(|time| time + Duration::from_millis(100));
        let modified = fs::metadata(&self.conf.file).and_then(|file| file.modified());
        modified.is_ok_and(|modified| started.is_none_or(|started| modified > started))
    }

    /// The command that restarts it.
    pub fn restart_command(&self) -> String {
        let usual = if self.conf.is_for_nvidia == Some(true) { "opensmd" } else { "opensm" };
        format!("systemctl restart {}", Process(self.pid).unit().unwrap_or(usual.into()))
    }

    /// Follows it to its new process, if it has been restarted. Returns whether it runs and can
    /// take a signal.
    pub fn is_ready(&mut self) -> bool {
        if !Process(self.pid).is_opensm() {
            let is_heir = |other: &Self| {
                other.lfts_file() == self.lfts_file()
                    && other.simulator == self.simulator
                    && self.port.is_none_or(|port| other.port == Some(port))
            };
            let Some(heir) = Self::all().find(is_heir) else { return false };
            *self = heir;
        }
        Process(self.pid).catches_hangup()
    }
}
