//! What the buffers hold between stretches: the credit invariant, and the proof of a deadlock.

use std::collections::VecDeque;

use hopweave_model::{PortId, Vl};
use rustc_hash::FxHashMap;

use crate::event::{Event, Kind, Scheduler};
use crate::queues::{NONE, Packet};
use crate::settings::{BLOCK, blocks};
use crate::shard::Role;
use crate::{Simulation, SwitchModel};

/// A lane of a link, by the port that sends on it.
type Channel = (PortId, Vl);

/// A queued packet.
struct Waiter {
    holds: Channel,
    blocks: u32,
    /// The channel on which it, or the packet that it stands behind, needs this many credits.
    wants: (Channel, u32),
    /// Others that would do as well.
    or: Vec<(Channel, u32)>,
}

impl<S: Scheduler> Simulation<'_, S> {
    fn sender(&self, shard: usize, input: usize) -> PortId {
        let input = self.layout.ports[shard][input];
        self.setup.fabric.port(input).peer.unwrap_or(input)
    }

    /// In a FIFO buffer, all packets count as free to move if either read point is. That can only
    /// delay a verdict.
    fn waiters_with_options(
        &self,
        number: usize,
        lines: &[VecDeque<u32>],
        waiters: &mut Vec<Waiter>,
    ) {
        let shard = &self.shards[number];
        let mut ways = Vec::new();
        for (cell, own) in (0..).zip(&shard.cells) {
            let mut add = |slots: &[u32]| {
                let mut wants = Vec::new();
                for &slot in slots.iter().filter(|&&slot| shard.pool[slot].last != NONE) {
                    shard.find_ways(cell, slot, &mut ways);
                    wants.extend(
                        ways.iter()
                            .rev()
                            .map(|way| ((self.layout.ports[number][way.port], way.vl), way.need)),
                    );
                }
                waiters.extend(slots.iter().map(|&slot| &shard.pool[slot]).map(|packet| Waiter {
                    holds: (
                        self.sender(number, own.zero as usize + usize::from(packet.input)),
                        packet.vl,
                    ),
                    blocks: blocks(packet.bytes.into()),
                    wants: wants[0],
                    or: wants[1..].to_vec(),
                }));
            };
            match lines.get(
                own.zero as usize * shard.vls
                    ..(own.zero as usize + usize::from(own.highest) + 1) * shard.vls,
            ) {
                Some(lines) => lines.iter().for_each(|line| add(&Vec::from(line.clone()))),
                None => shard.asking(cell).chunks(1).for_each(add),
            }
        }
    }

    fn waiters(&self) -> Vec<Waiter> {
        let mut waiters = Vec::new();
        let size = |packet: &Packet| blocks(packet.bytes.into());
        for (number, shard) in self.shards.iter().enumerate() {
            if let Some(arbiters) = &shard.adaptive {
                self.waiters_with_options(number, &arbiters.lines, &mut waiters);
                continue;
            }
            let outputs = shard
                .ports
                .iter()
                .enumerate()
                .filter(|(_, port)| port.waiting != 0 && port.role != Role::Injects);
            for (port, lane) in outputs.flat_map(|(port, _)| {
                shard.lanes[port * shard.vls..][..shard.vls].iter().map(move |lane| (port, lane))
            }) {
                for head in shard.pool.chain(lane.round.first, |packet| packet.next_queue) {
                    let first = &shard.pool[if self.setup.settings.switch == SwitchModel::Fifo {
                        head
                    } else {
                        lane.round.first
                    }];
                    let wants = ((self.layout.ports[number][port], first.next_vl), size(first));
                    let sender = self.sender(
                        number,
                        port - usize::from(first.output) + usize::from(shard.pool[head].input),
                    );
                    let line = shard
                        .pool
                        .chain(head, |packet| packet.behind)
                        .map(|slot| &shard.pool[slot]);
                    waiters.extend(line.map(|packet| Waiter {
                        holds: (sender, packet.vl),
                        blocks: size(packet),
                        wants,
                        or: Vec::new(),
                    }));
                }
            }
        }
        waiters
    }

    /// By port: the bytes that wait for it. A packet with options counts at one of them.
    pub(crate) fn queued(&self) -> Vec<u64> {
        let mut bytes = vec![0; self.setup.fabric.ports().len()];
        for Waiter { wants: ((port, _), _), blocks, .. } in self.waiters() {
            bytes[port.index()] += u64::from(blocks * BLOCK);
        }
        bytes
    }

    /// On every link and VL: credits held, blocks in flight or buffered, and credits on their way
    /// back add up to the buffer.
    pub(crate) fn credits_add_up(&self) -> bool {
        let vls = self.shards[0].vls;
        let mut sums = vec![None; self.setup.fabric.ports().len() * vls];
        let mut add = |(port, vl): Channel, blocks| {
            *sums[port.index() * vls + usize::from(vl.0)].get_or_insert(0) += blocks
        };
        self.waiters().into_iter().for_each(|waiter| add(waiter.holds, waiter.blocks));
        for (number, (shard, ids)) in self.shards.iter().zip(&self.layout.ports).enumerate() {
            shard
                .lanes
                .iter()
                .enumerate()
                .for_each(|(at, lane)| add((ids[at / vls], Vl((at % vls) as u8)), lane.credits));
            for Event { tag, value, .. } in shard.scheduler.pending() {
                match tag.kind() {
                    Kind::Credit => add((ids[tag.port()], tag.vl()), value),
                    Kind::Caught if shard.ports[tag.port()].role == Role::Injects => {}
                    Kind::Arrival | Kind::Caught => add(
                        (self.sender(number, tag.port()), tag.vl()),
                        blocks(shard.pool[value].bytes.into()),
                    ),
                    Kind::Wake => {}
                }
            }
        }
        sums.into_iter().flatten().all(|sum| sum == self.setup.settings.buffer / BLOCK)
    }

    /// A cycle of channels that can never move again, even while the rest of the fabric does. Each
    /// waits for the next, and the last for the first.
    ///
    /// A packet can move once enough of the packets in the buffer that it wants can. Those that are
    /// left when no more can be shown to move are stuck for good.
    pub fn deadlock(&self) -> Option<Vec<(PortId, Vl)>> {
        let mut stuck = self.waiters();
        let room = self.setup.settings.buffer / BLOCK;
        let vls = self.shards[0].vls;
        let index = |(port, vl): Channel| port.index() * vls + usize::from(vl.0);
        let mut held = vec![0; self.setup.fabric.ports().len() * vls];
        stuck.iter().for_each(|waiter| held[index(waiter.holds)] += waiter.blocks);
        loop {
            let before = stuck.len();
            stuck.retain(|&Waiter { holds, blocks, wants, ref or }| {
                let stays = or
                    .iter()
                    .chain([&wants])
                    .all(|&(wanted, need)| held[index(wanted)] + need > room);
                held[index(holds)] -= if stays { 0 } else { blocks };
                stays
            });
            if stuck.len() == before {
                break;
            }
        }
        // In an order that no shard's numbering shows through.
        stuck.sort_by_key(|waiter| (waiter.holds, waiter.wants));
        let next: FxHashMap<_, _> =
            stuck.iter().map(|waiter| (waiter.holds, waiter.wants.0)).collect();
        let onward = |from| std::iter::successors(Some(from), |channel| Some(next[channel]));
        let start = onward(stuck.first()?.holds).nth(next.len())?;
        let mut cycle: Vec<_> = std::iter::once(start)
            .chain(onward(start).skip(1).take_while(|&channel| channel != start))
            .collect();
        let lowest = (0..cycle.len()).min_by_key(|&at| cycle[at])?;
        cycle.rotate_left(lowest);
        Some(cycle)
    }
}
