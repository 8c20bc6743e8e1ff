//! The connections of a feed. One thread serves them all, so each costs only its descriptor and
//! the start of a line.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read};
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};

use super::feed::{Cursor, Feed};
use crate::Clock;

const DOOR: Token = Token(0);
/// In seconds. A host that dies closes no connection, so one that is silent for this long is ended.
const SILENCE: f64 = 600.0;
/// How often the silent are looked for, and how soon a failure to accept is tried again.
const ROUND: Duration = Duration::from_secs(1);

struct Sender {
    stream: TcpStream,
    cursor: Cursor,
    heard_at: f64,
    /// Whether it is in the queue of those with more to read.
    is_ready: bool,
}

pub(super) struct Senders {
    feed: Feed,
    clock: Clock,
    poll: Poll,
    listener: TcpListener,
    seats: usize,
    senders: HashMap<Token, Sender>,
    /// Those with more to read. They take turns, so that none can starve the others.
    ready: VecDeque<Token>,
    last_token: usize,
}

impl Senders {
    pub fn new(
        feed: Feed,
        clock: Clock,
        listener: std::net::TcpListener,
        seats: usize,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        let poll = Poll::new()?;
        poll.registry().register(&mut listener, DOOR, Interest::READABLE)?;
        let senders = HashMap::new();
        let ready = VecDeque::new();
        Ok(Self { feed, clock, poll, listener, seats, senders, ready, last_token: DOOR.0 })
    }

    fn admit(&mut self) {
        while let Ok((mut stream, _)) = self.listener.accept() {
            if self.senders.len() >= self.seats {
                self.feed.note_outgrown(self.seats);
                continue;
            }
            self.last_token += 1;
            let token = Token(self.last_token);
            if self.poll.registry().register(&mut stream, token, Interest::READABLE).is_ok() {
                let heard_at = self.clock.now();
                let sender =
                    Sender { stream, cursor: Cursor::default(), heard_at, is_ready: false };
                self.senders.insert(token, sender);
            }
        }
    }

    /// Reads once from each sender that is ready.
    fn read(&mut self, buffer: &mut [u8]) {
        for token in std::mem::take(&mut self.ready) {
            let Some(sender) = self.senders.get_mut(&token) else { continue };
            match sender.stream.read(buffer) {
                Ok(length) if self.feed.take(&mut sender.cursor, &buffer[..length]) => {
                    sender.heard_at = self.clock.now();
                    self.ready.push_back(token);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => sender.is_ready = false,
                _ => _ = self.senders.remove(&token),
            }
        }
    }

    pub fn serve(mut self) {
        let mut events = Events::with_capacity(1024);
        let mut buffer = vec![0; 16 << 10];
        let mut swept_at = self.clock.now();
        loop {
            let patience = if self.ready.is_empty() { ROUND } else { Duration::ZERO };
            // Only a signal makes it fail, and the next round goes on from there.
            _ = self.poll.poll(&mut events, Some(patience));
            for event in &events {
                if let Some(sender) = self.senders.get_mut(&event.token())
                    && !std::mem::replace(&mut sender.is_ready, true)
                {
                    self.ready.push_back(event.token());
                }
            }
            self.read(&mut buffer);
            self.admit();
            let now = self.clock.now();
            if (now - swept_at).abs() >= ROUND.as_secs_f64() {
                self.senders.retain(|_, sender| now - sender.heard_at < SILENCE);
                swept_at = now;
            }
        }
    }
}
