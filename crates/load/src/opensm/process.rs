//! What `/proc` tells of an OpenSM: its command line, its build, its port and its unit.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hopweave_model::Guid;

/// One of OpenSM's flags.
pub(super) struct Flag {
    pub letter: Option<char>,
    long: &'static str,
    /// The option that it sets.
    pub key: &'static str,
    takes_value: bool,
}

const fn flag(letter: char, long: &'static str, key: &'static str, takes_value: bool) -> Flag {
    Flag { letter: if letter == ' ' { None } else { Some(letter) }, long, key, takes_value }
}

/// The flags that bear on routes, lanes and partitions.
pub(super) const FLAGS: [Flag; 20] = [
    flag('F', "config", "config", true),
    flag('R', "routing_engine", "routing_engine", true),
    flag('U', "lfts_file", "lfts_file", true),
    flag('Y', "qos_policy_file", "qos_policy_file", true),
    flag('P', "Pconfig", "partition_config_file", true),
    flag('g', "guid", "guid", true),
    flag('a', "root_guid_file", "root_guid_file", true),
    flag('u', "cn_guid_file", "cn_guid_file", true),
    flag('G', "io_guid_file", "io_guid_file", true),
    flag('w', "hop_weights_file", "hop_weights_file", true),
    flag('i', "ignore_guids", "port_prof_ignore_file", true),
    flag('O', "port_search_ordering_file", "port_search_ordering_file", true),
    flag('X', "guid_routing_order_file", "guid_routing_order_file", true),
    flag('M', "lid_matrix_file", "lid_matrix_dump_file", true),
    flag(' ', "scatter-ports", "scatter_ports", true),
    flag(' ', "nue_max_num_vls", "nue_max_num_vls", true),
    flag(' ', "port-shifting", "port_shifting", false),
    flag('A', "ucast_cache", "use_ucast_cache", false),
    flag('Q', "qos", "qos", false),
    flag(' ', "congestion_control", "congestion_control", false),
];

/// The letters of the flags that take no value, and so may come before others in one word.
const SWITCHES: &str = "ezANWBIQvVhoryx";

/// By option: the value that these words of a command line give it.
pub(super) fn flags_of(mut words: impl Iterator<Item = String>) -> BTreeMap<&'static str, String> {
    let mut flags = BTreeMap::new();
    while let Some(word) = words.next() {
        let Some(short) = word.strip_prefix('-') else { continue };
        let long = short.trim_start_matches('-');
        let (name, value) =
            long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
        let mut found: Vec<_> =
            FLAGS.iter().filter(|flag| flag.long == name).map(|flag| (flag, value)).collect();
        if found.is_empty() && !short.starts_with('-') {
            for (at, letter) in short.char_indices() {
                let rest = Some(&short[at + letter.len_utf8()..]).filter(|rest| !rest.is_empty());
                found.extend(
                    FLAGS
                        .iter()
                        .filter(|flag| flag.letter == Some(letter))
                        .map(|flag| (flag, rest)),
                );
                if !SWITCHES.contains(letter) {
                    break;
                }
            }
        }
        for (flag, value) in found {
            let value = if flag.takes_value {
                value.map(str::to_owned).or_else(|| words.next())
            } else {
                Some("TRUE".into())
            };
            flags.extend(value.map(|value| (flag.key, value)));
        }
    }
    flags
}

/// What was compiled into an OpenSM.
#[derive(Clone, Debug, Default)]
pub(super) struct Build {
    /// The options that it reads without `-F`. Its other default files are beside them.
    pub options: Option<PathBuf>,
    pub is_nvidia: bool,
}

impl Build {
    /// From the strings in its program.
    fn of(program: &[u8]) -> Self {
        let mut build = Self::default();
        for text in program.split(|&byte| byte == 0).filter_map(|bytes| str::from_utf8(bytes).ok())
        {
            if text.starts_with('/') && text.ends_with("/opensm.conf") && !text.contains(' ') {
                build.options.get_or_insert(text.into());
            }
            build.is_nvidia |= text.contains("ar_updn");
        }
        build
    }
}

/// A process of this machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Process(pub u32);

impl Process {
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    fn file(self, name: &str) -> PathBuf {
        PathBuf::from(format!("/proc/{}/{name}", self.0))
    }

    fn text(self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.file(name)).unwrap_or_default()).into_owned()
    }

    pub fn words(self) -> Vec<String> {
        self.text("cmdline").split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn folder(self) -> std::io::Result<PathBuf> {
        fs::read_link(self.file("cwd"))
    }

    pub fn program(self) -> Option<PathBuf> {
        fs::read_link(self.file("exe")).ok()
    }

    /// Whether it is OpenSM itself, and has not ended. A script that starts OpenSM, such as Red
    /// Hat's `opensm-launch`, has a shell for its program.
    pub fn is_opensm(self) -> bool {
        let name = match self.program() {
            Some(program) => program.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            // Another user's program is hidden.
            None => self.text("comm"),
        };
        // An upgrade leaves the running program without its file.
        name.trim_end().trim_end_matches(" (deleted)") == "opensm" && !self.words().is_empty()
    }

    /// A path to the file that it has open under a name that starts with this.
    pub fn open_file(self, name: &str) -> Option<PathBuf> {
        let mut open = fs::read_dir(self.file("fd")).ok()?.flatten().map(|entry| entry.path());
        open.find(|fd| fs::read_link(fd).is_ok_and(|to| to.to_string_lossy().starts_with(name)))
    }

    pub fn build(self) -> Build {
        Build::of(&fs::read(self.file("exe")).unwrap_or_default())
    }

    /// The field of `stat` with this number in proc(5), from 3 up.
    fn status_field(self, number: usize) -> Option<u64> {
        self.text("stat").rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
    }

    pub fn parent(self) -> Option<Self> {
        self.status_field(4).map(|pid| Self(pid as u32))
    }

    /// When it started, in hundredths of a second since boot.
    pub fn start_ticks(self) -> Option<u64> {
        self.status_field(22)
    }

    pub fn start_time(self) -> Option<SystemTime> {
        let uptime: f64 =
            fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        let age = Duration::try_from_secs_f64(uptime - self.start_ticks()? as f64 / 100.0);
        SystemTime::now().checked_sub(age.unwrap_or_default())
    }

    /// Whether it handles SIGHUP, which would end an OpenSM that is still starting.
    pub fn catches_hangup(self) -> bool {
        let mask = |line: &str| u64::from_str_radix(line.strip_prefix("SigCgt:")?.trim(), 16).ok();
        self.text("status").lines().find_map(mask).is_some_and(|mask| mask & 1 == 1)
    }

    /// The name of the ibsim that it is attached to, if that was given.
    pub fn simulator(self) -> Option<String> {
        let environment = self.text("environ");
        environment
            .split('\0')
            .find_map(|word| word.strip_prefix("IBSIM_SOCKNAME="))
            .map(str::to_owned)
    }

    /// Its unit of systemd, if it has one of its own.
    pub fn unit(self) -> Option<String> {
        let groups = self.text("cgroup");
        let is_own = |name: &&str| name.starts_with("opensm") && name.ends_with(".service");
        groups.split(['/', '\n']).find(is_own).map(str::to_owned)
    }

    /// The GUID of the port whose management device it has open.
    pub fn port(self) -> Option<Guid> {
        let of_device = |device: PathBuf| {
            let name = device.strip_prefix("/dev/infiniband").ok()?;
            port_of_device(Path::new("/sys"), name.to_str()?)
        };
        let descriptors = fs::read_dir(self.file("fd")).into_iter().flatten().flatten();
        let mut devices = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
        // ibsim gives each client a sysfs of its own, in its working directory.
        let simulated = self.file("cwd").join(format!("sys-{}/sys", self.0));
        devices.find_map(of_device).or_else(|| port_of_device(&simulated, "umad0"))
    }
}

/// The port GUID behind a device such as `umad3`.
fn port_of_device(sysfs: &Path, device: &str) -> Option<Guid> {
    let read = |path: String| Some(fs::read_to_string(sysfs.join(path)).ok()?.trim().to_owned());
    let adapter = read(format!("class/infiniband_mad/{device}/ibdev"))?;
    let number = read(format!("class/infiniband_mad/{device}/port"))?;
    // The first GID is the subnet's prefix, and then the GUID.
    let gid = read(format!("class/infiniband/{adapter}/ports/{number}/gids/0"))?.replace(':', "");
    Guid::parse(gid.get(16..)?).filter(|guid| guid.0 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_read_in_every_spelling_that_opensm_takes() {
        let plain = flags_of("-R file,nue -U t -Q".split(' ').map(str::to_owned));
        assert_eq!(Vec::from_iter(plain.values()), ["t", "TRUE", "file,nue"]);
        for line in [
            "-Rfile,nue -eQU t -f -",
            "--routing_engine=file,nue --lfts_file t --qos",
            "-routing_engine file,nue -Ut -D 0x43 -BQ -fA.log",
        ] {
            assert_eq!(flags_of(line.split(' ').map(str::to_owned)), plain, "{line}");
        }
    }
}
