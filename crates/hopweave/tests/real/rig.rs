//! A private fabric whose OpenSM keeps running, for the commands that change it.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::ibsim::Ibsim;
use crate::opensm::entries;
use crate::run::{BINARY, Desk};
use crate::serving::eventually;

/// Minhop would keep our routes where they are shortest, and so hide a release.
pub const READY: &str = "routing_engine file,ftree\nlfts_file lfts";

/// A process that ends with the test.
pub struct Running(pub Child);

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn end(&mut self, signal: Signal) -> Option<i32> {
        self.signal(signal);
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

pub struct Rig<'a> {
    pub opensm: Running,
    pub sim: Ibsim<'a>,
    pub desk: &'a Desk,
}

fn start_opensm(desk: &Desk, sim: &Ibsim) -> Running {
    desk.write("sm.log", "");
    let mut opensm = sim.bare_client("opensm -F sm.conf -f sm.log -d2");
    let mut opensm = Running(
        opensm
            .env("LD_LIBRARY_PATH", desk.path(""))
            .env("HOPWEAVE_STATE", "state")
            .env("HOPWEAVE_ENGINE_TIMEOUT", "8")
            .stdout(Stdio::null())
            .spawn()
            .unwrap(),
    );
    eventually(|| {
        assert!(
            opensm.0.try_wait().unwrap().is_none(),
            "OpenSM has ended: {}",
            desk.read("sm.log")
        );
        desk.read("sm.log").contains("SUBNET UP").then_some(()).ok_or(desk.read("sm.log"))
    });
    opensm
}

impl<'a> Rig<'a> {
    pub fn new(desk: &'a Desk, fabric: &str, options: &str) -> Self {
        desk.json(&format!("export {fabric} --format ibsim --out fabric.net"), 0);
        desk.write(
            "sm.conf",
            format!("force_log_flush TRUE\ndump_files_dir .\nqos_policy_file policy\n{options}\n"),
        );
        let sim = Ibsim::start(desk, "fabric.net");
        Self { opensm: start_opensm(desk, &sim), sim, desk }
    }

    pub fn restart_opensm(&mut self) {
        self.opensm.signal(Signal::TERM);
        self.opensm.end(Signal::CONT);
        self.opensm = start_opensm(self.desk, &self.sim);
    }

    /// Starts hopweave, with its output in `out` and `err`.
    pub fn spawn(&self, arguments: &str) -> Running {
        let [out, err] = ["out", "err"].map(|name| File::create(self.desk.path(name)).unwrap());
        let mut command = self.sim.bare_client(&format!("{BINARY} {arguments}"));
        Running(
            command
                .env("HOPWEAVE_STATE", "state")
                .env("HOPWEAVE_JOBS", "none")
                .stdout(out)
                .stderr(err)
                .spawn()
                .unwrap(),
        )
    }

    #[track_caller]
    pub fn result(&self, mut running: Running, code: i32) -> Value {
        assert_eq!(running.0.wait().unwrap().code(), Some(code), "{}", self.desk.read("err"));
        serde_json::from_str(&self.desk.read("out")).unwrap_or_default()
    }

    #[track_caller]
    pub fn json(&self, arguments: &str, code: i32) -> Value {
        self.result(self.spawn(&format!("{arguments} --json")), code)
    }

    /// As `dump_fts` reads them. It leaves out the top LID.
    pub fn tables(&self) -> BTreeMap<(String, u16), u8> {
        entries(&self.sim.run("dump_fts"))
    }

    pub fn has_tables_of(&self, plan: &str) -> bool {
        let wished = entries(&self.desk.read(&format!("{plan}/lfts.dump")));
        let read = self.tables();
        10 * read.len() > 9 * wished.len()
            && read.iter().all(|(place, port)| wished.get(place) == Some(port))
    }

    /// Waits until the diagnostics show this many hosts, all routed without a credit loop.
    #[track_caller]
    pub fn await_sound(&self, hosts: u64) {
        eventually(|| {
            self.desk.write("now.topo", self.sim.run("ibnetdiscover"));
            self.desk.write("now.lfts", self.sim.run("dump_fts"));
            let verdict = self.desk.run("check now.topo --tables now.lfts --json");
            let pairs =
                serde_json::from_str::<Value>(&verdict.out).unwrap_or_default()["pairs"].as_u64();
            // dump_fts leaves out a top LID that is a multiple of 64.
            (matches!(verdict.code, 0 | 3) && pairs == Some(hosts * (hosts - 1)))
                .then_some(())
                .ok_or(verdict.out + &verdict.err)
        });
    }

    /// Runs `cause`, and waits until OpenSM has finished a sweep since.
    pub fn swept(&self, cause: impl FnOnce()) {
        let sweeps = || self.desk.read("sm.log").matches("SUBNET UP").count();
        let before = sweeps();
        cause();
        eventually(|| (sweeps() > before).then_some(()).ok_or("no sweep".into()));
    }

    pub fn await_file(&self, is_there: bool) {
        eventually(|| {
            (self.desk.path("lfts").exists() == is_there).then_some(()).ok_or(self.desk.read("err"))
        });
    }

    /// Waits until the journal has this many entries with these words.
    #[track_caller]
    pub fn await_journal(&self, words: &str, count: usize) {
        eventually(|| {
            let journal =
                std::fs::read_to_string(self.desk.path("state/journal.jsonl")).unwrap_or_default();
            (journal.matches(words).count() >= count)
                .then_some(())
                .ok_or(journal + &self.desk.read("err"))
        });
    }

    /// `Unlink` or `ReLink`, for a port of the node with this description.
    pub fn cable(&self, order: &str, node: &str, port: u8) {
        let net = self.desk.read("fabric.net");
        let line = net
            .lines()
            .find(|line| !line.starts_with('[') && line.contains(&format!("# \"{node}")))
            .unwrap();
        self.sim.tell(&format!("{order} \"{}\"[{port}]", line.split('"').nth(1).unwrap()));
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}
