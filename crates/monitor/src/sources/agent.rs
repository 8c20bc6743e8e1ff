//! One host's counters from sysfs, and its CPU and memory from procfs, as lines for a
//! [`crate::Feed`].

use std::fs;
use std::path::{Path, PathBuf};

use hopweave_model::Diagnostic;

use crate::Clock;

/// Each file in a port's `counters`, and its standard name. Data is in words of 4 bytes there too.
const FILES: &str = "port_xmit_data:PortXmitData port_rcv_data:PortRcvData \
                     port_xmit_packets:PortXmitPkts port_rcv_packets:PortRcvPkts \
                     port_xmit_wait:PortXmitWait symbol_error:SymbolErrorCounter \
                     link_error_recovery:LinkErrorRecoveryCounter link_downed:LinkDownedCounter \
                     port_rcv_errors:PortRcvErrors port_xmit_discards:PortXmitDiscards \
                     local_link_integrity_errors:LocalLinkIntegrityErrors \
                     excessive_buffer_overrun_errors:ExcessiveBufferOverrunErrors";

/// Reads one machine.
pub struct Agent {
    name: String,
    sysfs: PathBuf,
    clock: Clock,
    /// Ticks of all CPUs at the last reading: all of them, and the idle ones.
    ticks: Option<[u64; 2]>,
}

fn entries(folder: &Path) -> Vec<(String, PathBuf)> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| {
        (entry.file_name().to_string_lossy().replace(char::is_whitespace, "_"), entry.path())
    });
    Vec::from_iter(std::collections::BTreeSet::from_iter(all))
}

fn cpu_ticks() -> Option<[u64; 2]> {
    let text = fs::read_to_string("/proc/stat").ok()?;
    let ticks: Vec<u64> =
        text.split_whitespace().skip(1).take(8).map_while(|count| count.parse().ok()).collect();
    Some([ticks.iter().sum(), ticks.get(3..5)?.iter().sum()])
}

fn memory_used() -> Option<f64> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let kib = |key| text.split_once(key)?.1.split_whitespace().next()?.parse::<f64>().ok();
    Some(1.0 - kib("MemAvailable:")? / kib("MemTotal:")?)
}

impl Agent {
    /// `sysfs` has a folder for each adapter.
    pub fn new(name: &str, sysfs: &Path, clock: Clock) -> Self {
        Self {
            name: name.replace(char::is_whitespace, "_"),
            sysfs: sysfs.to_owned(),
            clock,
            ticks: None,
        }
    }

    /// Says so if there is no adapter.
    pub fn warning(&self) -> Option<Diagnostic> {
        let warning = || {
            Diagnostic::warning(
                "agent::no-adapter",
                "there is no adapter here, so only CPU and memory are read",
                "load the adapter's driver, or give --sysfs",
            )
        };
        entries(&self.sysfs).is_empty().then(|| warning().in_file(self.sysfs.display()))
    }

    /// One sample. A counter that holds no number, such as `N/A (no PMA)`, is left out.
    pub fn lines(&mut self) -> String {
        let mut text = String::new();
        for (device, folder) in entries(&self.sysfs) {
            for (number, port) in entries(&folder.join("ports")) {
                let read = |file: &str| {
                    fs::read_to_string(port.join(file)).ok().map(|text| text.trim().to_owned())
                };
                if read("link_layer").is_some_and(|layer| layer != "InfiniBand") {
                    continue;
                }
                let guid = read("gids/0")
                    .and_then(|gid| hopweave_model::Guid::parse(gid.replace(':', "").get(16..)?))
                    .filter(|guid| guid.0 != 0);
                text += &format!(
                    "port {} {number} time={:.4}",
                    guid.map_or(format!("{}/{device}", self.name), |guid| guid.to_string()),
                    self.clock.now()
                );
                for (file, name) in FILES.split_whitespace().filter_map(|pair| pair.split_once(':'))
                {
                    text.extend(
                        read(&format!("counters/{file}"))
                            .and_then(|value| value.parse::<u64>().ok())
                            .map(|value| format!(" {name}={value}")),
                    );
                }
                text += "\n";
            }
        }
        let ticks = std::mem::replace(&mut self.ticks, cpu_ticks())
            .zip(self.ticks)
            .filter(|(then, now)| now[0] > then[0]);
        let cpu = ticks.map(|(then, now)| {
            1.0 - now[1].saturating_sub(then[1]) as f64 / (now[0] - then[0]) as f64
        });
        text += &format!("host {}", self.name);
        text.extend(
            [("cpu", cpu), ("memory", memory_used())]
                .into_iter()
                .filter_map(|(key, part)| Some(format!(" {key}={:.3}", part?.clamp(0.0, 1.0)))),
        );
        text + "\n"
    }
}
