//! The lab's counters, which rise as those of NVIDIA's switches do.
//!
//! ibsim has only 32 bits for PortXmitWait, which a Quantum fills in little more than a second,
//! and does not tell the unit. So these counts are added to its answers on their way.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use hopweave_mad::set_wide_wait;
use hopweave_model::{Fabric, Lids, NodeId, PortId, Speed};

/// The words of a packet of 4 KiB, with its headers.
const WORDS_A_PACKET: f64 = 1030.0;

pub(super) const PORT_SAMPLES_CONTROL: u16 = 0x10;
const PORT_COUNTERS: u16 = 0x12;
const PORT_COUNTERS_EXTENDED: u16 = 0x1d;

/// In the attributes of a port: the byte of its number, and in PortSamplesControl that of the tick.
const PORT_SELECT: usize = 1;
const TICK: usize = 2;
/// The bytes of fields of PortCounters. Words and packets, sent and received, follow each other
/// there and in PortCountersExtended.
const SYMBOL_ERRORS: Range<usize> = 4..6;
const LINK_DOWNED: Range<usize> = 7..8;
const XMIT_WAIT: Range<usize> = 40..44;
const TRAFFIC: usize = 24;
const WIDE_TRAFFIC: usize = 8;

/// A count that rises evenly.
#[derive(Clone, Copy, Default)]
struct Ramp {
    start: f64,
    per_second: f64,
}

impl Ramp {
    fn after(self, seconds: f64) -> f64 {
        self.start + self.per_second * seconds
    }

    /// Goes on from its present count at another pace.
    fn bend(&mut self, seconds: f64, per_second: f64) {
        *self = Self { start: self.after(seconds) - per_second * seconds, per_second };
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    words: Ramp,
    waits: Ramp,
    symbol_errors: Ramp,
    downs: f64,
}

pub(super) struct Counters {
    fabric: Fabric,
    /// By LID: a port of the node that has it.
    owners: HashMap<u16, PortId>,
    tallies: Vec<Tally>,
    started: Instant,
}

/// Adds to a big-endian field, which stops at its maximum.
fn add(field: &mut [u8], count: f64) {
    let start = 8 - field.len();
    let mut bytes = [0; 8];
    bytes[start..].copy_from_slice(field);
    let sum = u64::from_be_bytes(bytes).saturating_add(count as u64).min(u64::MAX >> (8 * start));
    field.copy_from_slice(&sum.to_be_bytes()[start..]);
}

impl Counters {
    pub fn new(fabric: &Fabric, lids: &Lids) -> Self {
        let owners = lids.all().map(|(lid, owner, _)| (lid.get(), fabric.endpoint(owner).port));
        Self {
            fabric: fabric.clone(),
            owners: owners.collect(),
            tallies: vec![Tally::default(); fabric.ports().len()],
            started: Instant::now(),
        }
    }

    fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// A node with a link of HDR or faster counts as a Quantum, and any other as a Switch-IB.
    fn is_quantum(&self, node: NodeId) -> bool {
        let mut ports = self.fabric.ports_of(node).map(|port| self.fabric.port(port));
        ports.any(|port| port.peer.is_some() && port.link.speed >= Speed::Hdr)
    }

    /// From now on the port sends and waits for these parts of the time.
    pub fn set_load(&mut self, port: PortId, [busy, waiting]: [f64; 2]) {
        let seconds = self.seconds();
        let bytes = self.fabric.rate(port).gbps() * 1e9 / 8.0;
        let own = self.fabric.port(port);
        // From ibdiagnet's manual, "Congestion Assessment on InfiniBand Links".
        let bytes_a_count =
            if self.is_quantum(own.node) { 8.0 } else { 32.0 * f64::from(own.link.width) };
        let tally = &mut self.tallies[port.index()];
        tally.words.bend(seconds, busy * bytes / 4.0);
        tally.waits.bend(seconds, waiting * bytes / bytes_a_count);
    }

    pub fn set_errors(&mut self, port: PortId, per_second: f64) {
        let seconds = self.seconds();
        self.tallies[port.index()].symbol_errors.bend(seconds, per_second);
    }

    pub fn count_down(&mut self, port: PortId) {
        self.tallies[port.index()].downs += 1.0;
    }

    /// Completes the data of an answer from the performance agent at this LID.
    pub fn complete(&self, lid: u16, attribute: u16, data: &mut [u8]) {
        let Some(&own) = self.owners.get(&lid) else { return };
        let node = self.fabric.port(own).node;
        if attribute == PORT_SAMPLES_CONTROL {
            data[TICK] = if self.is_quantum(node) { 7 } else { 31 };
        }
        let Some(port) = self.fabric.port_at(node, data[PORT_SELECT]) else { return };
        let seconds = self.seconds();
        let tally = self.tallies[port.index()];
        let sent = tally.words.after(seconds);
        let peer = self.fabric.port(port).peer;
        let received = peer.map_or(0.0, |peer| self.tallies[peer.index()].words.after(seconds));
        let traffic = [sent, received, sent / WORDS_A_PACKET, received / WORDS_A_PACKET];
        if attribute == PORT_COUNTERS_EXTENDED {
            for (field, count) in data[WIDE_TRAFFIC..].chunks_mut(8).zip(traffic) {
                add(field, count);
            }
        } else if attribute == PORT_COUNTERS {
            for (field, count) in data[TRAFFIC..].chunks_mut(4).zip(traffic) {
                add(field, count);
            }
            add(&mut data[LINK_DOWNED], tally.downs);
            // These are cleared as they fill, as OpenSM's performance manager would do.
            let waits = tally.waits.after(seconds);
            add(&mut data[SYMBOL_ERRORS], tally.symbol_errors.after(seconds) % f64::from(u16::MAX));
            add(&mut data[XMIT_WAIT], waits % f64::from(u32::MAX));
            set_wide_wait(data, waits as u64);
        }
    }
}
