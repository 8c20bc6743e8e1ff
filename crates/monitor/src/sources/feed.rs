//! Samples as lines of text, from `hopweave agent` or any other monitor.
//!
//! ```text
//! port 0x0002c90100000021 1 time=1700000000.25 PortXmitData=250 PortXmitWait=7
//! host node01 cpu=0.93 memory=0.41
//! ```

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, PoisonError};

use hopweave_model::{Counter, Diagnostic, counted};

use crate::{Frame, Readings, Source, Topology, now};

const MAX_LINE: u64 = 4096;
const MAX_CONNECTIONS: usize = 8192;
/// Ports and hosts between two samples.
const MAX_KEYS: usize = 1_000_000;

#[derive(Default)]
struct Inbox {
    ports: HashMap<(String, u8), Readings>,
    hosts: HashMap<String, (f64, [Option<f32>; 2])>,
    /// Lines that could not be read, and the first of them with its number.
    faults: (usize, Option<(u32, String)>),
}

impl Inbox {
    fn take(&mut self, line: &str) -> Option<()> {
        let mut words = line.split_whitespace();
        let Some(kind) = words.next().filter(|word| !word.starts_with('#')).map(str::to_lowercase)
        else {
            return Some(());
        };
        let name = words.next()?.to_owned();
        let mut readings = Readings::default();
        let mut machine = [None; 2];
        let number = if kind == "port" { words.next()?.parse().ok()? } else { 0 };
        readings.time = now();
        for field in words {
            let (key, value) = field.split_once('=')?;
            let part = || value.parse().ok().filter(|part| (0.0..=1.0).contains(part));
            match (&*key.to_lowercase(), Counter::from_name(key)) {
                ("time", _) => {
                    readings.time = value.parse().ok().filter(|time| (1.0..1e11).contains(time))?
                }
                ("cpu", _) => machine[0] = Some(part()?),
                ("memory", _) => machine[1] = Some(part()?),
                (_, Some(counter)) => {
                    readings.set(counter, counter.reading(value.parse().ok()?, false))
                }
                // Later releases may know more.
                _ => {}
            }
        }
        (self.ports.len() + self.hosts.len() < MAX_KEYS).then_some(())?;
        match &*kind {
            "port" => _ = self.ports.insert((name, number), readings),
            "host" => _ = self.hosts.insert(name, (now(), machine)),
            _ => return None,
        }
        Some(())
    }
}

/// Keeps the latest line of each port and host until the next sample.
#[derive(Clone)]
pub struct Feed {
    name: String,
    inbox: Arc<Mutex<Inbox>>,
}

impl Feed {
    /// It has no input yet. `name` is for messages.
    pub fn new(name: impl ToString) -> Self {
        Self { name: name.to_string(), inbox: Arc::default() }
    }

    /// Reads to the end of a stream, or to a line above the limit.
    pub fn drain(&self, stream: impl Read) {
        let mut stream = BufReader::with_capacity(2048, stream);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            // A last line without an end may have been cut within a number.
            if !stream
                .by_ref()
                .take(MAX_LINE)
                .read_until(b'\n', &mut line)
                .is_ok_and(|length| length > 0)
            {
                return;
            }
            let text = String::from_utf8_lossy(&line);
            let mut inbox = self.inbox.lock().unwrap_or_else(PoisonError::into_inner);
            if !line.ends_with(b"\n") || inbox.take(text.trim_start_matches('\u{feff}')).is_none() {
                inbox.faults.0 += 1;
                inbox
                    .faults
                    .1
                    .get_or_insert_with(|| (number, text.trim().chars().take(80).collect()));
            }
            if !line.ends_with(b"\n") {
                return;
            }
        }
    }

    /// Takes lines from all that connect.
    pub fn serve(&self, listener: TcpListener) {
        let feed = self.clone();
        let seats = Arc::new(());
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                // Out of descriptors, most likely.
                let Ok(stream) = stream
                    .inspect_err(|_| std::thread::sleep(std::time::Duration::from_millis(100)))
                else {
                    continue;
                };
                if Arc::strong_count(&seats) <= MAX_CONNECTIONS
                    && stream.set_read_timeout(Some(std::time::Duration::from_secs(600))).is_ok()
                {
                    let feed = feed.clone();
                    let seat = seats.clone();
                    _ = std::thread::Builder::new()
                        .stack_size(64 << 10)
                        .spawn(move || (feed.drain(stream), drop(seat)));
                }
            }
        });
    }
}

impl Source for Feed {
    fn read(&mut self, topology: &Topology, frame: &mut Frame) -> Result<(), Diagnostic> {
        let Inbox { ports, hosts, faults } =
            std::mem::take(&mut *self.inbox.lock().unwrap_or_else(PoisonError::into_inner));
        let mut stranger = None;
        for ((owner, number), readings) in ports {
            match topology.port(&owner, number) {
                Some(port) => frame.ports[port.index()] = readings,
                None => stranger = stranger.into_iter().chain([(owner, number)]).min(),
            }
        }
        frame.machines.extend(hosts.iter().flat_map(|(name, &usage)| {
            topology.hosts(name).iter().map(move |&host| (host, usage))
        }));
        let warning = match (faults, stranger) {
            ((count, Some((number, text))), _) => Diagnostic::warning(
                "feed::line",
                format!("left out {}, such as: {text}", counted(count, "line")),
                "write port GUID NUMBER PortXmitData=N, or host NAME cpu=0.5, and end each line",
            )
            .at(number),
            (_, Some((owner, number))) => Diagnostic::warning(
                "feed::unknown-port",
                format!("the fabric has no port {owner} {number}"),
                "name it by GUID, or by host/device as in its description",
            ),
            _ => return Ok(()),
        };
        Err(warning.in_file(&self.name))
    }
}
