//! The channel dependency graph: which buffer a packet may wait for while it holds another.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use hopweave_model::{Fabric, Far, Multicast, PortId, Sl, Sl2Vl, Vl};

/// One lane of one direction of a link between switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Channel {
    /// The port it leaves by.
    pub port: PortId,
    /// The lane.
    pub vl: Vl,
}

/// For each channel, a row of bits over the channels that leave the switch it reaches. Bits are
/// only ever set, so threads may add in any order.
pub(crate) struct Waits<'a> {
    fabric: &'a Fabric,
    lanes: usize,
    /// By port: the first word of its rows, and the words in each.
    rows: Vec<(usize, usize)>,
    bits: Vec<AtomicU64>,
}

impl<'a> Waits<'a> {
    pub fn new(fabric: &'a Fabric, lanes: usize) -> Self {
        let mut total = 0;
        let row = |port| {
            let words = match fabric.far(port) {
                Far::Switch(next) if fabric.is_trunk(port) => {
                    ((usize::from(fabric.node(next).ports) + 1) * lanes).div_ceil(64)
                }
                _ => 0,
            };
            total += words * lanes;
            (total - words * lanes, words)
        };
        let rows = fabric.ports().map(row).collect();
        Self { fabric, lanes, rows, bits: (0..total).map(|_| 0.into()).collect() }
    }

    /// Records that a packet in `held` may ask for this port and lane of the next switch.
    #[inline]
    pub fn add(&self, held: Channel, number: u8, vl: Vl) {
        let (first, words) = self.rows[held.port.index()];
        let bit = usize::from(number) * self.lanes + usize::from(vl.0);
        let word = &self.bits[first + usize::from(held.vl.0) * words + bit / 64];
        // Most bits are set already, and a load leaves the cache line shared.
        if word.load(Relaxed) >> (bit % 64) & 1 == 0 {
            word.fetch_or(1 << (bit % 64), Relaxed);
        }
    }

    /// Adds all of another graph of the same fabric and lanes.
    pub fn merge(&mut self, other: &Self) {
        for (word, other) in self.bits.iter_mut().zip(&other.bits) {
            *word.get_mut() |= other.load(Relaxed);
        }
    }

    /// A graph with the same waits.
    pub fn copy(&self) -> Self {
        let bits = self.bits.iter().map(|word| word.load(Relaxed).into()).collect();
        Self { rows: self.rows.clone(), bits, ..*self }
    }

    /// Adds waits from one port's link to the next, on VL 0, unless they would close a cycle.
    /// Returns whether it did.
    pub fn try_turns(&mut self, turns: &[[PortId; 2]]) -> bool {
        let mut added: Vec<(usize, usize)> = Vec::new();
        for &[from, to] in turns {
            let [held, next] = [from, to].map(|port| port.index() * self.lanes);
            if self.successors(held).any(|known| known == next) {
                continue;
            }
            if self.leads(next, held) {
                for (word, bit) in added {
                    *self.bits[word].get_mut() &= !(1 << bit);
                }
                return false;
            }
            let number = self.fabric.port(to).number;
            let bit = usize::from(number) * self.lanes;
            self.add(Channel { port: from, vl: Vl(0) }, number, Vl(0));
            added.push((self.rows[from.index()].0 + bit / 64, bit % 64));
        }
        true
    }

    /// Whether a chain of waits leads from one channel to the other.
    fn leads(&self, from: usize, to: usize) -> bool {
        let mut seen = vec![false; self.rows.len() * self.lanes];
        let mut stack = vec![from];
        while let Some(channel) = stack.pop() {
            if channel == to {
                return true;
            }
            let is_new = |next: &usize| !std::mem::replace(&mut seen[*next], true);
            stack.extend(self.successors(channel).filter(is_new));
        }
        false
    }

    fn successors(&self, channel: usize) -> impl Iterator<Item = usize> {
        let port = PortId::new(channel / self.lanes);
        let vl = channel % self.lanes;
        let (first, words) = self.rows[port.index()];
        let peer = self.fabric.port(port).peer.unwrap_or(port);
        let zero = (peer.index() - usize::from(self.fabric.port(peer).number)) * self.lanes;
        self.bits[first + vl * words..][..words].iter().enumerate().flat_map(move |(n, word)| {
            let rest = |&word: &u64| Some(word & word.wrapping_sub(1));
            let bits = std::iter::successors(Some(word.load(Relaxed)), rest);
            let bits = bits.take_while(|&word| word != 0);
            bits.map(move |word| zero + 64 * n + word.trailing_zeros() as usize)
        })
    }

    /// By channel: its place in an order that every wait follows, as close to `wished` as they
    /// allow. Returns `None` if there is a cycle.
    pub fn order(&self, wished: &[u32]) -> Option<Vec<u32>> {
        let count = self.rows.len() * self.lanes;
        let mut before = vec![0_u32; count];
        for next in (0..count).flat_map(|channel| self.successors(channel)) {
            before[next] += 1;
        }
        let entry = |channel: usize| Reverse((wished.get(channel).copied(), channel));
        let mut free: BinaryHeap<_> =
            (0..count).filter(|&channel| before[channel] == 0).map(entry).collect();
        let mut places = vec![0; count];
        let mut placed = 0;
        while let Some(Reverse((_, channel))) = free.pop() {
            places[channel] = placed;
            placed += 1;
            for next in self.successors(channel) {
                before[next] -= 1;
                if before[next] == 0 {
                    free.push(entry(next));
                }
            }
        }
        (placed as usize == count).then_some(places)
    }

    /// Adds the waits of multicast packets on SL 0. One that comes in by a port waits for all the
    /// other ports of its group.
    pub fn add_multicast(&self, sl2vl: &Sl2Vl, groups: &Multicast) {
        let fabric = self.fabric;
        let vl = |input: PortId, output| sl2vl.map(fabric.port(input).number, output).get(Sl(0));
        for ports in groups.0.values() {
            let members = |node| {
                let start = ports.partition_point(|&port| fabric.port(port).node < node);
                let rest = ports[start..].iter().copied();
                rest.take_while(move |&port| fabric.port(port).node == node)
            };
            for &port in ports.iter().filter(|&&port| fabric.is_trunk(port)) {
                let Some(entry) = fabric.port(port).peer else { continue };
                let held = members(fabric.port(port).node)
                    .filter(|&input| input != port)
                    .fold(0_u16, |vls, input| vls | 1 << vl(input, port).0);
                for onward in members(fabric.port(entry).node) {
                    if onward == entry || !fabric.is_trunk(onward) {
                        continue;
                    }
                    let next_vl = vl(entry, onward);
                    if usize::from(next_vl.0) >= self.lanes {
                        continue;
                    }
                    let number = fabric.port(onward).number;
                    for lane in (0..self.lanes as u8).filter(|lane| held >> lane & 1 == 1) {
                        self.add(Channel { port, vl: Vl(lane) }, number, next_vl);
                    }
                }
            }
        }
    }

    /// A cycle, if there is any: the shortest through the first channel found to be on one.
    pub fn cycle(&self) -> Option<Vec<Channel>> {
        let start = self.channel_on_a_cycle()?;
        let mut came_from = vec![usize::MAX; self.rows.len() * self.lanes];
        let mut queue = VecDeque::from([start]);
        while came_from[start] == usize::MAX {
            let channel = queue.pop_front()?;
            for next in self.successors(channel) {
                if came_from[next] == usize::MAX {
                    came_from[next] = channel;
                    queue.push_back(next);
                }
            }
        }
        let back = |&channel: &usize| Some(came_from[channel]).filter(|&from| from != start);
        let mut cycle: Vec<_> = std::iter::successors(Some(start), back).collect();
        cycle.reverse();
        let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at])?;
        cycle.rotate_left(lowest);
        let channel =
            |c| Channel { port: PortId::new(c / self.lanes), vl: Vl((c % self.lanes) as u8) };
        Some(cycle.into_iter().map(channel).collect())
    }

    fn channel_on_a_cycle(&self) -> Option<usize> {
        #[derive(Clone, Copy, PartialEq)]
        enum Mark {
            New,
            Open,
            Done,
        }
        let mut marks = vec![Mark::New; self.rows.len() * self.lanes];
        let mut stack = Vec::new();
        for root in 0..marks.len() {
            if marks[root] == Mark::New {
                marks[root] = Mark::Open;
                stack.push((root, self.successors(root)));
            }
            while let Some((channel, successors)) = stack.last_mut() {
                match successors.find(|&next| marks[next] != Mark::Done) {
                    Some(next) if marks[next] == Mark::Open => return Some(next),
                    Some(next) => {
                        marks[next] = Mark::Open;
                        stack.push((next, self.successors(next)));
                    }
                    None => {
                        marks[*channel] = Mark::Done;
                        stack.pop();
                    }
                }
            }
        }
        None
    }
}
