//! A private fabric under real ibsim, with real OpenSM and diagnostics attached to it.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::run::Desk;

/// Debian puts these tools in folders that a user's `PATH` may lack.
pub fn search_path() -> String {
    format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default())
}

pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&search_path()).any(|folder| folder.join(program).is_file())
}

/// A program that runs in the desk's folder, and is ended if it hangs.
pub fn command(desk: &Desk, program: &str) -> Command {
    let mut command = Command::new("timeout");
    command.args(["-k", "5", "900", program]).current_dir(desk.path("")).env("PATH", search_path());
    command.stdin(Stdio::null());
    command
}

/// What a program prints on stdout, whatever its exit code.
pub fn output(mut command: Command) -> String {
    String::from_utf8_lossy(&command.output().unwrap().stdout).into_owned()
}

pub struct Ibsim<'a> {
    desk: &'a Desk,
    socket: String,
    child: Child,
}

impl<'a> Ibsim<'a> {
    /// Clients attach at the net file's first node.
    pub fn start(desk: &'a Desk, net_file: &str) -> Self {
        let folder: PathBuf = desk.path("").components().collect();
        let socket = format!("hopweave{}-", folder.file_name().unwrap().display());
        let nodes = desk.read(net_file).matches("\n\n").count() + 64;
        let log = File::create(desk.path("ibsim.log")).unwrap();
        let mut ibsim = Command::new("ibsim");
        ibsim
            .args(format!("-s -N {nodes} -S {nodes} -P {} -L 49152", 16 * nodes + 4096).split(' '));
        ibsim
            .arg(net_file)
            .current_dir(&folder)
            .env("PATH", search_path())
            .env("IBSIM_SOCKNAME", &socket);
        let child = ibsim
            .stdin(Stdio::piped())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let mut sim = Self { desk, socket, child };
        // A client that starts before its ibsim waits for ever.
        while !fs::read_to_string("/proc/net/unix").unwrap().contains(&sim.socket) {
            assert!(sim.child.try_wait().unwrap().is_none(), "{}", desk.read("ibsim.log"));
            std::thread::sleep(Duration::from_millis(10));
        }
        sim
    }

    /// A command line, split at spaces, that reaches this fabric and no other.
    pub fn client(&self, line: &str) -> Command {
        self.reaching(command(self.desk, "ibsim-run"), line)
    }

    /// The same with nothing around it, so that signals reach the program itself.
    pub fn bare_client(&self, line: &str) -> Command {
        let mut client = Command::new("ibsim-run");
        client.current_dir(self.desk.path("")).env("PATH", search_path()).stdin(Stdio::null());
        self.reaching(client, line)
    }

    fn reaching(&self, mut client: Command, line: &str) -> Command {
        client
            .args(line.split_whitespace())
            .env_remove("LD_PRELOAD")
            .env("IBSIM_SOCKNAME", &self.socket);
        client.env("OSM_CACHE_DIR", self.desk.path("")).env("OSM_TMP_DIR", self.desk.path(""));
        client
    }

    /// Types a line at ibsim's console.
    pub fn tell(&self, line: &str) {
        self.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    pub fn run(&self, line: &str) -> String {
        output(self.client(line))
    }

    /// One sweep of OpenSM with these options, which leaves its dumps in the folder. Returns its
    /// log.
    pub fn sweep(&self, options: &str) -> String {
        self.desk.write("sm.conf", format!("log_flags 0x43\ndump_files_dir .\n{options}\n"));
        let said = self.run("opensm -F sm.conf -o -e -f opensm.log");
        let log = self.desk.read("opensm.log");
        assert!(log.contains("SUBNET UP"), "{said}{log}");
        log
    }

    /// What ibdmchk says of OpenSM's dumps. It crashes after its verdict, so only its words count.
    pub fn ibdmchk(&self, options: &str) -> String {
        let mut ibdmchk = command(self.desk, "ibdmchk");
        ibdmchk.args("-s opensm-subnet.lst -f opensm.fdbs -m opensm.mcfdbs".split(' '));
        ibdmchk.args(options.split_whitespace());
        output(ibdmchk)
    }
}

impl Drop for Ibsim<'_> {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
