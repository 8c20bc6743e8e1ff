//! Samples as lines of text, from `hopweave agent` or any other monitor.
//!
//! ```text
//! port 0x0002c90100000021 1 time=1700000000.25 PortXmitData=250 PortXmitWait=7
//! host node01 cpu=0.93 memory=0.41
//! ```

use std::collections::HashMap;
use std::io::{self, Read};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hopweave_model::{Counter, Diagnostic, counted};

use super::senders::Senders;
use crate::{Clock, Frame, Readings, Source, Topology};

const MAX_LINE: usize = 4096;
/// Ports and hosts between two samples.
const MAX_KEYS: usize = 250_000;

#[derive(Default)]
struct Inbox {
    ports: HashMap<(String, u8), Readings>,
    hosts: HashMap<String, (f64, [Option<f32>; 2])>,
    /// Lines that could not be read, and the first of them with its number.
    faults: (usize, Option<(u32, String)>),
    /// The seats for senders, if one has been turned away for want of another.
    outgrown: Option<usize>,
}

impl Inbox {
    /// Notes that the line at the cursor was left out.
    fn refuse(&mut self, cursor: &Cursor) {
        self.faults.0 += 1;
        self.faults.1.get_or_insert_with(|| {
            let line = String::from_utf8_lossy(&cursor.unfinished);
            (cursor.lines.saturating_add(1), line.trim().chars().take(80).collect())
        });
    }

    fn take(&mut self, line: &str, now: f64) -> Option<()> {
        let mut words = line.split_whitespace();
        let Some(kind) = words.next().filter(|word| !word.starts_with('#')).map(str::to_lowercase)
        else {
            return Some(());
        };
        let name = words.next()?.to_owned();
        let mut readings = Readings::default();
        let mut machine = [None; 2];
        let number = if kind == "port" { words.next()?.parse().ok()? } else { 0 };
        readings.time = now;
        for field in words {
            let (key, value) = field.split_once('=')?;
            let part = || value.parse().ok().filter(|part| (0.0..=1.0).contains(part));
            match (&*key.to_lowercase(), Counter::from_name(key)) {
                ("time", _) => {
                    readings.time = value.parse().ok().filter(|time| (1.0..1e11).contains(time))?
                }
                ("tick", _) => readings.tick = Some(value.parse().ok()?),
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
            "host" => _ = self.hosts.insert(name, (now, machine)),
            _ => return None,
        }
        Some(())
    }
}

/// How far one stream has been read.
#[derive(Default)]
pub(super) struct Cursor {
    /// The lines that have ended.
    lines: u32,
    /// The start of the next.
    unfinished: Vec<u8>,
}

/// Keeps the latest line of each port and host until the next sample.
#[derive(Clone)]
pub struct Feed {
    name: String,
    clock: Clock,
    inbox: Arc<Mutex<Inbox>>,
}

impl Feed {
    /// It has no input yet. `name` is for messages.
    pub fn new(name: impl ToString, clock: Clock) -> Self {
        Self { name: name.to_string(), clock, inbox: Arc::default() }
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes what a read of a stream gave, and returns whether to read on: not after its end, which
    /// gives no bytes, and not after a line above the limit.
    pub(super) fn take(&self, cursor: &mut Cursor, bytes: &[u8]) -> bool {
        let now = self.clock.now();
        let mut inbox = self.inbox();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            cursor.unfinished.extend_from_slice(piece);
            if cursor.unfinished.len() > MAX_LINE {
                inbox.refuse(cursor);
                return false;
            }
            if piece.ends_with(b"\n") {
                let line = String::from_utf8_lossy(&cursor.unfinished);
                if inbox.take(line.trim_start_matches('\u{feff}'), now).is_none() {
                    inbox.refuse(cursor);
                }
                cursor.lines = cursor.lines.saturating_add(1);
                cursor.unfinished.clear();
            }
        }
        // A last line without an end may have been cut within a number.
        if bytes.is_empty() && !cursor.unfinished.is_empty() {
            inbox.refuse(cursor);
        }
        !bytes.is_empty()
    }

    pub(super) fn note_outgrown(&self, seats: usize) {
        self.inbox().outgrown = Some(seats);
    }

    /// Reads to the end of a stream, or to a line above the limit.
    pub fn drain(&self, mut stream: impl Read) {
        let mut cursor = Cursor::default();
        let mut buffer = [0; MAX_LINE];
        loop {
            match stream.read(&mut buffer) {
                Ok(length) if self.take(&mut cursor, &buffer[..length]) => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    }

    /// Takes lines from all that connect, up to `seats` at a time, on one thread.
    pub fn serve(&self, listener: TcpListener, seats: usize) -> io::Result<()> {
        let senders = Senders::new(self.clone(), self.clock.clone(), listener, seats)?;
        std::thread::Builder::new().spawn(move || senders.serve()).map(drop)
    }
}

impl Source for Feed {
    fn read(&mut self, topology: &Topology, frame: &mut Frame) -> Result<(), Diagnostic> {
        let Inbox { ports, hosts, faults, outgrown } = std::mem::take(&mut *self.inbox());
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
        if let Some(seats) = outgrown {
            let message = format!("senders are turned away, since there is room for {seats}");
            let help = "raise the hard limit on open files, as LimitNOFILE does in a unit, or have \
                        one sender pass on the lines of many";
            return Err(Diagnostic::warning("feed::full", message, help).in_file(&self.name));
        }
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
