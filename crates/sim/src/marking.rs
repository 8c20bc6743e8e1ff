//! What a switch notes of its queues: FECN marks, and for PR-DRB the flows that meet there.

use hopweave_model::{CongestionControl, Random};

use crate::queues::Packet;
use crate::settings::{BLOCK, blocks};
use crate::{PathChoice, Settings};

/// What waits for one VL of one output, at all inputs together.
#[derive(Clone, Copy, Default)]
struct Backlog {
    blocks: u32,
    /// The flows that have joined since it was last empty.
    flows: u32,
    is_congested: bool,
}

pub(crate) struct Marker<'a> {
    settings: Option<&'a CongestionControl>,
    /// In blocks. Congestion starts above this and ends at a quarter of it. With one level for
    /// both, the senders that are nearest would get nearly all the marks.
    level: u32,
    recalls: bool,
    lanes: Vec<Backlog>,
}

impl<'a> Marker<'a> {
    pub fn new(settings: &'a Settings, lanes: usize) -> Option<Self> {
        let marking = settings.congestion.as_ref().filter(|congestion| congestion.threshold > 0);
        let level = marking.map_or(u32::MAX, |marking| {
            settings.buffer / BLOCK * (16 - u32::from(marking.threshold)) / 16
        });
        let recalls = matches!(settings.paths, PathChoice::Drb(rules) if rules.recalls);
        (marking.is_some() || recalls).then(|| Self {
            settings: marking,
            level,
            recalls,
            lanes: vec![Backlog::default(); lanes],
        })
    }

    #[inline]
    pub fn enter(&mut self, lane: usize, packet: &Packet) {
        let backlog = &mut self.lanes[lane];
        backlog.is_congested |= backlog.blocks > self.level;
        backlog.blocks += blocks(packet.bytes.into());
        backlog.flows |=
            u32::from(!packet.is(Packet::REPLY)) << (packet.flow.wrapping_mul(0x9E37_79B9) >> 27);
    }

    /// A port that has `credits` for a further packet is a root of congestion, and any other a
    /// victim.
    #[inline]
    pub fn leave(&mut self, lane: usize, packet: &mut Packet, credits: u32, random: &mut Random) {
        let backlog = &mut self.lanes[lane];
        let size = blocks(packet.bytes.into());
        if !packet.is(Packet::REPLY) {
            packet.memo |= if self.recalls { backlog.flows } else { 0 };
            if backlog.is_congested
                && let Some(settings) = self.settings
                && size >= settings.packet_size.into()
                && (credits >= 2 * size || settings.victim_mask.has(packet.output))
                && random.below(usize::from(settings.marking_rate) + 1) == 0
            {
                packet.flags |= Packet::MARKED;
            }
        }
        self.relieve(lane, size);
    }

    #[inline]
    fn relieve(&mut self, lane: usize, size: u32) {
        let backlog = &mut self.lanes[lane];
        backlog.blocks -= size;
        backlog.is_congested &= backlog.blocks > self.level / 4;
        backlog.flows = if backlog.blocks == 0 { 0 } else { backlog.flows };
    }

    /// A packet that was counted for one lane is about to leave by another.
    pub fn divert(&mut self, [from, to]: [usize; 2], packet: &Packet) {
        if from != to {
            self.relieve(from, blocks(packet.bytes.into()));
            self.lanes[to].blocks += blocks(packet.bytes.into());
        }
    }
}
