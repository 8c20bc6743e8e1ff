//! Stands between ibsim and the lab's clients, and completes the answers of performance agents.
//!
//! ibsim's library speaks over abstract datagram sockets. A client asks `NAME:ctl` for a seat, and
//! MADs then pass between its `NAME:inPID` and the simulator's `NAME:outSEAT`.

use std::collections::HashMap;
use std::io;
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use super::counters::{Counters, PORT_SAMPLES_CONTROL};

/// The size of a control message, and the places of its words.
const CONTROL: usize = 80;
const SEAT: usize = 4;
const KIND: usize = 8;
/// The client's process in a request for a seat, and the seat in the answer.
const ARGUMENT: usize = 16;
const CONNECT: u32 = 1;
const DISCONNECT: u32 = 2;

/// The size of a packet, and the places of its words and of the fields of its MAD.
const PACKET: usize = 288;
const TO_LID: usize = 0;
const FROM_LID: usize = 4;
const TO_QP: usize = 8;
const FROM_QP: usize = 12;
const STATUS: usize = 16;
const CLASS: usize = 33;
const METHOD: usize = 35;
const ATTRIBUTE: usize = 48;
const DATA: usize = 96;
const PERFORMANCE: u8 = 0x04;
const GET_RESPONSE: u8 = 0x81;

/// ibsim answers a control message at once, unless it has ended.
const PATIENCE: Duration = Duration::from_secs(30);

type Packet = [u8; PACKET];

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_ne_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

/// ibsim counts the end of the C string as a part of the name.
fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("{name}\0"))
}

fn bind(name: &str) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&address(name)?)
}

fn attribute_of(packet: &Packet) -> Option<u16> {
    let attribute = u16::from_be_bytes([packet[ATTRIBUTE], packet[ATTRIBUTE + 1]]);
    (packet[CLASS] == PERFORMANCE).then_some(attribute)
}

/// The two sockets of one client.
struct Line {
    client: UnixDatagram,
    ibsim: UnixDatagram,
    counters: Arc<Mutex<Counters>>,
}

impl Line {
    fn answer(&self, packet: &mut Packet) {
        let is_answer = packet[METHOD] == GET_RESPONSE && word(packet, STATUS) == 0;
        if let Some(attribute) = attribute_of(packet).filter(|_| is_answer) {
            let lid = u16::from_be(word(packet, FROM_LID) as u16);
            let counters = self.counters.lock().unwrap_or_else(PoisonError::into_inner);
            counters.complete(lid, attribute, &mut packet[DATA..]);
        }
        // A client that has died loses its seat when the next one comes.
        _ = self.client.send(packet);
    }

    fn pass_queries(&self) {
        let mut packet = [0; PACKET];
        while self.client.recv(&mut packet).is_ok_and(|length| length > 0) {
            // ibsim would hand this query to any OpenSM on the node, which then crashes.
            if attribute_of(&packet) == Some(PORT_SAMPLES_CONTROL) {
                for byte in 0..4 {
                    packet.swap(TO_LID + byte, FROM_LID + byte);
                    packet.swap(TO_QP + byte, FROM_QP + byte);
                }
                packet[METHOD] = GET_RESPONSE;
                self.answer(&mut packet);
            } else if self.ibsim.send(&packet).is_err() {
                return;
            }
        }
    }

    fn pass_answers(&self) {
        let mut packet = [0; PACKET];
        while self.ibsim.recv(&mut packet).is_ok_and(|length| length > 0) {
            self.answer(&mut packet);
        }
    }
}

struct Session {
    /// Its request for a seat.
    request: [u8; CONTROL],
    line: Arc<Line>,
    threads: Vec<JoinHandle<()>>,
}

impl Drop for Session {
    fn drop(&mut self) {
        _ = self.line.client.shutdown(Shutdown::Both);
        _ = self.line.ibsim.shutdown(Shutdown::Both);
        // The sockets' names are free only when the threads have let go of them.
        for thread in self.threads.drain(..) {
            _ = thread.join();
        }
    }
}

struct Relay {
    /// The names of the sockets that clients use, and of ibsim's own.
    front: String,
    back: String,
    control: UnixDatagram,
    counters: Arc<Mutex<Counters>>,
    sessions: HashMap<u32, Session>,
}

impl Relay {
    /// Replaces a control message with ibsim's answer.
    fn ask(&self, message: &mut [u8; CONTROL]) -> io::Result<()> {
        self.control.send(message)?;
        self.control.recv(message).map(drop)
    }

    fn free_seats_of_the_dead(&mut self) -> io::Result<()> {
        let is_dead = |_: &u32, session: &mut Session| {
            !Path::new(&format!("/proc/{}", word(&session.request, ARGUMENT))).exists()
        };
        for (seat, session) in Vec::from_iter(self.sessions.extract_if(is_dead)) {
            let mut message = session.request;
            message[SEAT..SEAT + 4].copy_from_slice(&seat.to_ne_bytes());
            message[KIND..KIND + 4].copy_from_slice(&DISCONNECT.to_ne_bytes());
            self.ask(&mut message)?;
        }
        Ok(())
    }

    fn connect(&mut self, message: &mut [u8; CONTROL]) -> io::Result<()> {
        self.free_seats_of_the_dead()?;
        let request = *message;
        let process = word(message, ARGUMENT);
        // A process that has become another program asks again.
        self.sessions.retain(|_, session| word(&session.request, ARGUMENT) != process);
        let ibsim = bind(&format!("{}:in{process}", self.back))?;
        self.ask(message)?;
        if word(message, KIND) != CONNECT {
            return Ok(());
        }
        let seat = word(message, ARGUMENT);
        self.sessions.remove(&seat);
        ibsim.connect_addr(&address(&format!("{}:out{seat}", self.back))?)?;
        let client = bind(&format!("{}:out{seat}", self.front))?;
        client.connect_addr(&address(&format!("{}:in{process}", self.front))?)?;
        let line = Arc::new(Line { client, ibsim, counters: self.counters.clone() });
        let threads = [Line::pass_queries, Line::pass_answers].map(|pass| {
            let line = line.clone();
            std::thread::spawn(move || pass(&line))
        });
        self.sessions.insert(seat, Session { request, line, threads: threads.into() });
        Ok(())
    }

    fn serve(mut self, door: &UnixDatagram) {
        let mut message = [0; CONTROL];
        while let Ok((_, client)) = door.recv_from(&mut message) {
            let kind = word(&message, KIND);
            let seat = word(&message, SEAT);
            let outcome =
                if kind == CONNECT { self.connect(&mut message) } else { self.ask(&mut message) };
            if kind == DISCONNECT {
                self.sessions.remove(&seat);
            }
            if outcome.is_err() {
                // This kind is ibsim's own refusal.
                message[KIND..KIND + 4].fill(0);
            }
            _ = door.send_to_addr(&message, &client);
        }
    }
}

/// Starts a relay to the ibsim of this name, and returns the name for its clients.
pub(super) fn start(ibsim: &str, counters: Arc<Mutex<Counters>>) -> io::Result<String> {
    let front = format!("{ibsim}relay");
    let door = bind(&format!("{front}:ctl"))?;
    let control = bind(&format!("{front}:back"))?;
    control.connect_addr(&address(&format!("{ibsim}:ctl"))?)?;
    control.set_read_timeout(Some(PATIENCE))?;
    let relay = Relay {
        front: front.clone(),
        back: ibsim.to_owned(),
        control,
        counters,
        sessions: HashMap::new(),
    };
    std::thread::Builder::new().spawn(move || relay.serve(&door))?;
    Ok(front)
}
