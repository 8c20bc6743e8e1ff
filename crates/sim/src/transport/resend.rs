//! A sender that keeps each packet until it is acknowledged.

use std::collections::{BTreeSet, VecDeque};

use hopweave_model::Time;

use crate::queues::Packet;
use crate::{Resend, Restore, Window};

/// A timeout doubles at most this often.
const DOUBLINGS: u32 = 6;

/// When it runs out, the connection, and the packet with its try.
pub(crate) type Timer = (Time, u32, u64, u32);

#[derive(Clone, Copy)]
pub(crate) struct Message {
    pub created: Time,
    /// When the adapter can start on it.
    pub ready: Time,
    /// Payload still to send.
    pub left: u64,
    /// A program's number for it, or else how many packets it has.
    pub number: u32,
}

struct Copy {
    /// The packet, whose payload is `left`.
    part: Message,
    tries: u32,
    is_resent: bool,
}

/// The packets of one connection from the oldest that is not acknowledged. Their numbers here never
/// wrap.
pub(crate) struct Outstanding {
    base: u64,
    copies: VecDeque<Copy>,
    rejected: BTreeSet<u64>,
    /// The packets that have been sent again, and of which nothing has been heard since.
    resent: u32,
    /// Under a variable window: the first that may not be sent.
    limit: u64,
}

impl Outstanding {
    pub fn new() -> Self {
        Self { base: 0, copies: VecDeque::new(), rejected: BTreeSet::new(), resent: 0, limit: 1 }
    }

    /// The packet to send again now, if any. The oldest never waits, since a later one may be held
    /// back for it.
    pub fn next_rejected(&self, rules: &Restore) -> Option<&Message> {
        let may_go = |first: u64| first == self.base || self.resent < rules.reinject;
        let first = self.rejected.first().filter(|&&first| may_go(first))?;
        Some(&self.copies[(first - self.base) as usize].part)
    }

    pub fn may_send_new(&self, rules: &Restore) -> bool {
        let is_recovering =
            !self.rejected.is_empty() || (self.resent > 0 && rules.reinject != u32::MAX);
        !is_recovering
            && match rules.window {
                Window::Fixed(size) => self.copies.len() < size as usize,
                Window::Variable => self.base + (self.copies.len() as u64) < self.limit,
            }
    }

    /// Keeps a new packet, and returns its number.
    pub fn keep(&mut self, part: Message) -> u64 {
        self.copies.push_back(Copy { part, tries: 0, is_resent: false });
        self.base + self.copies.len() as u64 - 1
    }

    /// Takes the packet of [`Self::next_rejected`], with its number.
    pub fn take_rejected(&mut self) -> Option<(u64, Message)> {
        let number = self.rejected.pop_first()?;
        let copy = &mut self.copies[(number - self.base) as usize];
        copy.tries += 1;
        copy.is_resent = true;
        self.resent += 1;
        Some((number, copy.part))
    }

    /// For a packet that has just been sent, unless every discard gets a NACK.
    pub fn timer(&self, rules: &Restore, connection: u32, number: u64, now: Time) -> Option<Timer> {
        let tries = self.copies[(number - self.base) as usize].tries;
        (rules.resend != Resend::Nack).then(|| {
            (now + Time(rules.timeout.0 << tries.min(DOUBLINGS)), connection, number, tries)
        })
    }

    pub fn is_running(&self, &(_, _, number, tries): &Timer) -> bool {
        number.checked_sub(self.base).is_some_and(|at| self.copies[at as usize].tries == tries)
            && !self.rejected.contains(&number)
    }

    /// This packet is taken to be lost, or under go-back-N all are.
    pub fn reject(&mut self, rules: &Restore, number: u64) {
        let numbers = if rules.resend == Resend::GoBack {
            self.base..self.base + self.copies.len() as u64
        } else {
            number..number + 1
        };
        for number in numbers {
            let copy = &mut self.copies[(number - self.base) as usize];
            self.resent -= u32::from(std::mem::take(&mut copy.is_resent));
            self.rejected.insert(number);
        }
    }

    /// Acts on a receipt. One that has been overtaken says nothing new.
    pub fn hear(&mut self, rules: &Restore, receipt: &Packet) {
        let Ok(at) = usize::try_from(receipt.psn.wrapping_sub(self.base as u32) as i32) else {
            return;
        };
        let number = self.base + at as u64;
        if receipt.is(Packet::ACK) || rules.resend == Resend::GoBack {
            self.resent -= self.copies.drain(..at).filter(|copy| copy.is_resent).count() as u32;
            while self.rejected.first().is_some_and(|&first| first < number) {
                self.rejected.pop_first();
            }
            self.base = number;
            self.limit = self.limit.max(number + u64::from(receipt.ahead));
        }
        if receipt.is(Packet::NACK) {
            self.reject(rules, number);
        }
    }
}
