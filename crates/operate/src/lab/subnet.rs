//! A private fabric under real ibsim and OpenSM.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hopweave_formats::write_topology;
use hopweave_model::{Diagnostic, Fabric, Lids};
use tempfile::TempDir;

use super::counters::Counters;
use super::relay;

/// A process that ends when this is dropped.
pub(super) struct Daemon(pub Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Its parts go in this order: the clients, the simulator, the folder.
pub(super) struct Simulated {
    pub opensm: Option<Daemon>,
    ibsim: Daemon,
    /// The name by which clients reach it.
    socket: String,
    folder: TempDir,
}

pub(super) fn failed(what: &str, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(
        "lab::failed",
        format!("{what}: {why}"),
        "the lab needs the Debian packages opensm, ibsim-utils and libumad2sim0, and room in the \
         temporary folder",
    )
}

/// A program that the kernel ends if this process is killed, and that Ctrl-C does not reach.
fn tethered(program: &str) -> Command {
    let mut command = Command::new("setpriv");
    command
        .args(["--pdeathsig", "KILL", program])
        .env("PATH", format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default()));
    command.env_remove("LD_PRELOAD").env_remove("SIM_HOST");
    command
}

impl Simulated {
    /// Starts ibsim, behind a relay that adds these counters. Clients attach at the first host.
    pub fn new(fabric: &Fabric, counters: Arc<Mutex<Counters>>) -> Result<Self, Diagnostic> {
        let start = || {
            let folder = tempfile::Builder::new().prefix("hopweave-lab-").tempdir()?;
            let mut net = io::BufWriter::new(File::create(folder.path().join("fabric.net"))?);
            write_topology(fabric, &Lids::none(fabric), &mut net).and_then(|()| net.flush())?;
            let socket = format!("{}-", folder.path().file_name().unwrap_or_default().display());
            let mut ibsim = tethered("ibsim");
            let sizes = format!(
                "-s -N {0} -S {0} -P {1} -L 49152 fabric.net",
                fabric.nodes().len() + 8,
                fabric.ports().len() + 8
            );
            ibsim
                .args(sizes.split(' '))
                .current_dir(&folder)
                .env("IBSIM_SOCKNAME", &socket)
                .process_group(0);
            let ibsim = ibsim
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(File::create(folder.path().join("ibsim.log"))?)
                .spawn()?;
            io::Result::Ok(Self { opensm: None, ibsim: Daemon(ibsim), socket, folder })
        };
        let mut simulated = start().map_err(|error| failed("cannot start ibsim", error))?;
        // A client that starts before its simulator waits for ever.
        while !fs::read_to_string("/proc/net/unix")
            .is_ok_and(|sockets| sockets.contains(&format!("{}:ctl", simulated.socket)))
        {
            simulated.check()?;
            std::thread::sleep(Duration::from_millis(10));
        }
        simulated.socket = relay::start(&simulated.socket, counters)
            .map_err(|error| failed("cannot reach ibsim", error))?;
        Ok(simulated)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A program that reaches this fabric and no other.
    pub fn client(&self, program: &Path) -> Command {
        let mut client = tethered("ibsim-run");
        client
            .arg(program)
            .env("IBSIM_SOCKNAME", &self.socket)
            .env("OSM_CACHE_DIR", self.folder.path())
            .env("OSM_TMP_DIR", self.folder.path());
        client
    }

    pub fn start_opensm(&mut self, options: &str) -> Result<(), Diagnostic> {
        let mut opensm = self.client(Path::new("opensm"));
        opensm
            .args(["-F", "opensm.conf"])
            .current_dir(&self.folder)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        let mut start = || {
            fs::write(
                self.path("opensm.conf"),
                format!("{options}\nlog_file opensm.log\nforce_log_flush TRUE\ndump_files_dir .\n"),
            )?;
            opensm.stderr(File::create(self.path("opensm.err"))?).spawn()
        };
        self.opensm = Some(Daemon(start().map_err(|error| failed("cannot start OpenSM", error))?));
        Ok(())
    }

    /// How often OpenSM has brought the subnet up.
    pub fn sweeps(&self) -> usize {
        fs::read(self.path("opensm.log"))
            .map_or(0, |log| String::from_utf8_lossy(&log).matches("SUBNET UP").count())
    }

    /// An error if ibsim or OpenSM has ended.
    pub fn check(&mut self) -> Result<(), Diagnostic> {
        for (daemon, name, log) in [
            (Some(&mut self.ibsim), "ibsim", "ibsim.log"),
            (self.opensm.as_mut(), "OpenSM", "opensm.err"),
        ] {
            if daemon.is_some_and(|daemon| !matches!(daemon.0.try_wait(), Ok(None))) {
                let said = fs::read_to_string(self.folder.path().join(log)).unwrap_or_default();
                return Err(failed(
                    &format!("{name} has ended"),
                    said.lines().last().unwrap_or("it said nothing"),
                ));
            }
        }
        Ok(())
    }

    /// Has ibsim run these lines of its console, with no MAD between them.
    pub fn tell(&mut self, file: &str, lines: &str) -> Result<(), Diagnostic> {
        let written = fs::write(self.path("next"), lines)
            .and_then(|()| fs::rename(self.path("next"), self.path(file)));
        let console = self.ibsim.0.stdin.as_mut().expect("it is a pipe");
        written
            .and_then(|()| console.write_all(format!("!{file}\n").as_bytes()))
            .map_err(|error| failed("cannot reach ibsim", error))
    }
}
