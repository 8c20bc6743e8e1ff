//! The state of switches that choose among options: which packets ask for which ports.

use std::collections::VecDeque;

use hopweave_model::{Time, Vl};

use crate::settings::BLOCK;
use crate::{Options, Settings, SwitchModel};

/// What a packet asks of a port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    /// Any room in the next buffer.
    Whole,
    /// Room outside the escape's part.
    Adaptive,
    /// Any room, once it has waited in vain for a shorter way.
    Late,
}

/// One way on for a packet.
#[derive(Clone, Copy)]
pub(crate) struct Way {
    pub port: usize,
    pub vl: Vl,
    /// The credits that must be there.
    pub need: u32,
    pub claim: Claim,
}

/// A packet's request for a port. It is stale once the packet has another ticket.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub slot: u32,
    pub ticket: u32,
    pub due: Time,
}

pub(crate) struct Arbiters<'a> {
    pub options: &'a Options,
    /// By output lane, then by claim. No queue has a stale request at its head.
    pub requests: Vec<[VecDeque<Request>; 3]>,
    /// In a FIFO switch, by input lane.
    pub lines: Vec<VecDeque<u32>>,
    /// Kept in a packet's `last` while it asks, and `NONE` otherwise.
    pub next_ticket: u32,
    /// In blocks, and 0 where the buffer is not split.
    pub reserve: u32,
    pub patience: Option<Time>,
    pub takes_detours: bool,
    pub spares_escape: bool,
}

impl<'a> Arbiters<'a> {
    pub fn new(options: &'a Options, is_full: bool, settings: &Settings, lanes: usize) -> Self {
        let escape = settings.escape.filter(|_| is_full);
        let lines = if settings.switch == SwitchModel::Fifo { lanes } else { 0 };
        Self {
            options,
            requests: vec![Default::default(); lanes],
            lines: vec![VecDeque::new(); lines],
            next_ticket: 0,
            reserve: escape.map_or(0, |escape| escape.buffer.div_ceil(BLOCK)),
            patience: escape.map(|escape| escape.after),
            spares_escape: escape.is_some_and(|escape| !escape.admits_new),
            takes_detours: !is_full || escape.is_some(),
        }
    }
}
