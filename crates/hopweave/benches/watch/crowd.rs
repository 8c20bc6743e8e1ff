//! The monitor's memory with an agent on each of 8,192 hosts, while 200 clients ask for the metrics
//! and never read them.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::run::{BINARY, Desk};
use crate::serving::{Serving, address_after};

const AGENTS: usize = 8192;
const STALLED: usize = 200;
const SECONDS: u64 = 40;

/// All that an agent sends.
fn lines(host: usize, second: u64) -> String {
    let words = second * 1_000_000_000;
    format!(
        "port node{host:04}/mlx5_0 1 PortXmitData={words} PortRcvData={words} PortXmitPkts={second} \
         PortRcvPkts={second} PortXmitWait=0 SymbolErrorCounter=0 LinkErrorRecoveryCounter=0 \
         LinkDownedCounter=0 PortRcvErrors=0 PortXmitDiscards=0 LocalLinkIntegrityErrors=0 \
         ExcessiveBufferOverrunErrors=0\nhost node{host:04} cpu=0.5 memory=0.5\n"
    )
}

fn peak_megabytes(monitor: &Serving) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", monitor.child.id())).unwrap();
    let kibibytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub fn measure() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let desk = Desk::new();
    let mut shell = std::process::Command::new("sh");
    let script = "ulimit -S -n 1024; exec \"$0\" watch fat-tree:radix=32,levels=3 --feed 0 \
                  --jobs none --state state --listen 0";
    shell.args(["-c", script, BINARY]);
    let monitor = Serving::start(&desk, shell, "monitor.log", "Serving http://");
    let feed = address_after(&desk, "monitor.log", "Taking lines on ");
    let mut agents = Vec::from_iter((0..AGENTS).map(|_| TcpStream::connect(&feed).unwrap()));
    let mut stalled = std::collections::VecDeque::new();
    let mut slowest = Duration::ZERO;
    let mut size = 0;
    for second in 1..=SECONDS {
        let start = Instant::now();
        for (agent, host) in agents.iter_mut().zip(1..) {
            agent.write_all(lines(host, second).as_bytes()).unwrap();
        }
        // They come during different samples, and so each would have a text of its own.
        for _ in 0..STALLED / 10 {
            let mut client = TcpStream::connect(&monitor.address).unwrap();
            client.write_all(b"GET /metrics HTTP/1.1\r\nHost: monitor\r\n\r\n").unwrap();
            stalled.push_back(client);
        }
        stalled.drain(..stalled.len().saturating_sub(STALLED));
        if second.is_multiple_of(5) {
            let asked = Instant::now();
            size = monitor.get("/metrics").len();
            slowest = slowest.max(asked.elapsed());
        }
        std::thread::sleep(Duration::from_secs(1).saturating_sub(start.elapsed()));
    }
    println!(
        "{AGENTS} agents and {} stalled clients: {:.0} MB at most, and {} ports measured; the slowest \
         scrape of {:.0} MB took {slowest:.1?}",
        stalled.len(),
        peak_megabytes(&monitor),
        monitor.json("/api/state")["measured_ports"],
        size as f64 / 1e6
    );
}
