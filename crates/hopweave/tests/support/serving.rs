//! A monitor, a lab or a Prometheus that runs in the background, on a port of loopback that the
//! kernel chose.

use std::fs::File;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::run::{BINARY, Desk};

/// Asks until there is an answer. The deadline only ends a test that hangs.
#[track_caller]
pub fn eventually<T>(mut ask: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match ask() {
            Ok(answer) => return answer,
            Err(last) => assert!(Instant::now() < deadline, "it stayed at: {last}"),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The address that follows these words in a log, once it is there.
pub fn address_after(desk: &Desk, log: &str, words: &str) -> String {
    eventually(|| {
        let text = desk.read(log);
        let port = text
            .split_once(&format!("{words}127.0.0.1:"))
            .and_then(|(_, rest)| rest.split_once(|c: char| !c.is_ascii_digit()));
        port.map(|(port, _)| format!("127.0.0.1:{port}")).ok_or(text.clone())
    })
}

pub struct Serving {
    pub child: Child,
    pub address: String,
}

impl Serving {
    /// Its stderr goes to `log`, where its address follows `words`.
    pub fn start(desk: &Desk, mut command: Command, log: &str, words: &str) -> Self {
        command.current_dir(desk.path("")).stdin(Stdio::piped()).stdout(Stdio::null());
        let child = command.stderr(File::create(desk.path(log)).unwrap()).spawn().unwrap();
        let mut serving = Self { child, address: String::new() };
        serving.address = address_after(desk, log, words);
        serving
    }

    /// `watch` or `lab` with these arguments. Its log is `monitor.log`, and its temporary files are
    /// in `tmp`.
    pub fn hopweave(desk: &Desk, arguments: &str) -> Self {
        let mut command = Command::new(BINARY);
        std::fs::create_dir_all(desk.path("tmp")).unwrap();
        command.args(arguments.split_whitespace()).args(["--listen", "0"]);
        command.env("HOPWEAVE_JOBS", "none").env("TMPDIR", desk.path("tmp"));
        Self::start(desk, command, "monitor.log", "Serving http://")
    }

    pub fn get(&self, path: &str) -> String {
        let client: ureq::Agent =
            ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        client
            .get(format!("http://{}{path}", self.address))
            .call()
            .unwrap()
            .into_body()
            .into_with_config()
            .limit(1 << 30)
            .read_to_string()
            .unwrap()
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get(path)).unwrap_or_default()
    }

    /// The first state that meets a condition.
    #[track_caller]
    pub fn until(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            let state = self.json("/api/state");
            if holds(&state) { Ok(state) } else { Err(state.to_string()) }
        })
    }

    /// The state after this many more samples.
    pub fn after(&self, samples: u64) -> Value {
        let last = self.json("/api/state")["samples"].as_u64().unwrap() + samples;
        self.until(|state| state["samples"].as_u64() >= Some(last))
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            _ = self.child.wait();
        }
    }
}

/// The kind of each finding.
pub fn kinds(state: &Value) -> Vec<&str> {
    state["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["kind"].as_str().unwrap())
        .collect()
}
