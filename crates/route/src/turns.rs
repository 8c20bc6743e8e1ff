//! A channel dependency graph, kept free of cycles as routes come and go.

use std::sync::Arc;

use crate::channels::{Channel, Channels, Wait};

/// Marks a wait that was found to close a cycle.
const REFUSED: u32 = u32::MAX;

/// How many routes take each turn from a channel into the next link.
///
/// The channels are held in an order that every used turn follows. A new turn against that order
/// needs a search only among the channels between its two ends (Pearce and Kelly).
#[derive(Clone)]
pub(crate) struct Turns<'a> {
    channels: Arc<Channels<'a>>,
    uses: Vec<u32>,
    place: Vec<u32>,
    /// By channel, during a search: whether the forward side reached it, or the backward.
    seen: Vec<Option<bool>>,
    ahead: Vec<Channel>,
    behind: Vec<Channel>,
    /// Turns examined by searches, as a measure of work.
    pub work: u64,
}

impl<'a> Turns<'a> {
    /// No turns. Those that go up and then down are the cheapest to add.
    pub fn new(channels: Arc<Channels<'a>>) -> Self {
        let mut place = vec![0; channels.count()];
        for (channel, at) in channels.ascending().zip(0..) {
            place[channels.index(channel)] = at;
        }
        let uses = vec![0; channels.wait_count()];
        let seen = vec![None; place.len()];
        Self { channels, uses, place, seen, ahead: Vec::new(), behind: Vec::new(), work: 0 }
    }

    #[inline]
    pub fn is_used(&self, wait: Wait) -> bool {
        !matches!(self.uses[self.channels.wait_index(wait)], 0 | REFUSED)
    }

    #[inline]
    pub fn was_refused(&self, wait: Wait) -> bool {
        self.uses[self.channels.wait_index(wait)] == REFUSED
    }

    /// Whether a wait follows the present order. Any set of those is free of cycles.
    #[inline]
    pub fn is_in_order(&self, Wait { held, wanted }: Wait) -> bool {
        self.place(held) < self.place(self.channels.after(held.link, wanted))
    }

    #[inline]
    fn place(&self, channel: Channel) -> u32 {
        self.place[self.channels.index(channel)]
    }

    /// Adds one use of a turn, unless that would close a cycle.
    #[inline]
    pub fn take(&mut self, wait: Wait) -> bool {
        let index = self.channels.wait_index(wait);
        let uses = self.uses[index];
        match uses {
            REFUSED => return false,
            0 if !self.is_in_order(wait) && !self.reorder(wait) => {
                self.uses[index] = REFUSED;
                return false;
            }
            _ => self.uses[index] += 1,
        }
        true
    }

    /// Takes all of these turns, or none.
    pub fn take_all(&mut self, waits: &[Wait]) -> bool {
        if waits.iter().any(|&wait| self.was_refused(wait)) {
            return false;
        }
        let taken = waits.iter().take_while(|&&wait| self.take(wait)).count();
        if taken < waits.len() {
            waits[..taken].iter().for_each(|&wait| self.release(wait));
        }
        taken == waits.len()
    }

    #[inline]
    pub fn release(&mut self, wait: Wait) {
        debug_assert!(self.is_used(wait));
        self.uses[self.channels.wait_index(wait)] -= 1;
    }

    /// Lets refused turns be tried again, since releases may have opened them.
    pub fn forget_refusals(&mut self) {
        self.uses.iter_mut().filter(|uses| **uses == REFUSED).for_each(|uses| *uses = 0);
    }

    /// Moves the held channel before the wanted one, unless that one leads to it.
    fn reorder(&mut self, wait: Wait) -> bool {
        let Self { channels, uses, place, seen, ahead, behind, work } = self;
        let graph = channels.graph;
        let is_used = |wait| !matches!(uses[channels.wait_index(wait)], 0 | REFUSED);
        let wanted = channels.after(wait.held.link, wait.wanted);
        let between = place[channels.index(wanted)]..=place[channels.index(wait.held)];
        ahead.push(wanted);
        behind.push(wait.held);
        seen[channels.index(wanted)] = Some(true);
        seen[channels.index(wait.held)] = Some(false);
        // The two searches take steps in turn, since a cycle shows as soon as they meet.
        let mut done_ahead = 0;
        let mut done_behind = 0;
        let mut met = false;
        while !met && (done_ahead < ahead.len() || done_behind < behind.len()) {
            let forward = done_behind == behind.len()
                || (done_ahead < ahead.len() && done_ahead <= done_behind);
            let (list, done) = if forward {
                (&mut *ahead, &mut done_ahead)
            } else {
                (&mut *behind, &mut done_behind)
            };
            let channel = list[*done];
            *done += 1;
            let mut visit = |next: Channel| {
                let index = channels.index(next);
                match seen[index] {
                    _ if !between.contains(&place[index]) => {}
                    Some(side) => met |= side != forward,
                    None => {
                        seen[index] = Some(forward);
                        list.push(next);
                    }
                }
            };
            let link = graph.link(channel.link);
            *work += graph.out(link.to).len() as u64;
            if forward {
                let onward =
                    graph.out(link.to).filter(|&wanted| is_used(Wait { held: channel, wanted }));
                onward.for_each(|wanted| visit(channels.after(channel.link, wanted)));
                continue;
            }
            for inward in graph.out(link.from).map(|out| graph.link(out).back) {
                if channels.after(inward, channel.link) == channel {
                    let waits = |&held: &Channel| is_used(Wait { held, wanted: channel.link });
                    channels.of(inward).filter(waits).for_each(&mut visit);
                }
            }
        }
        if !met {
            behind.sort_unstable_by_key(|&channel| place[channels.index(channel)]);
            ahead.sort_unstable_by_key(|&channel| place[channels.index(channel)]);
            let moved = || behind.iter().chain(&*ahead).map(|&channel| channels.index(channel));
            let mut places: Vec<_> = moved().map(|index| place[index]).collect();
            places.sort_unstable();
            moved().zip(places).for_each(|(index, at)| place[index] = at);
        }
        for channel in ahead.drain(..).chain(behind.drain(..)) {
            seen[channels.index(channel)] = None;
        }
        !met
    }
}

#[cfg(test)]
mod tests {
    use hopweave_model::{Lids, LinkId, Random};

    use super::*;
    use crate::Request;
    use crate::channels::Lanes;

    fn leads_to(taken: &[(Channel, Channel)], from: Channel, to: Channel) -> bool {
        let mut reached = vec![from];
        while let Some(turn) =
            taken.iter().find(|turn| reached.contains(&turn.0) && !reached.contains(&turn.1))
        {
            reached.push(turn.1);
        }
        reached.contains(&to)
    }

    #[test]
    fn a_turn_is_refused_exactly_when_it_closes_a_cycle() {
        let fabric = hopweave_topo::generate("tree:k=3,n=2", 0).unwrap();
        let request = Request::new(&fabric, Lids::assign(&fabric, 0).unwrap().addresses()).unwrap();
        let graph = &request.graph;
        for lanes in [Lanes::ONE, Lanes::ByTurn(3)] {
            let channels = Arc::new(Channels::new(&request, lanes));
            let mut refused = 0;
            for seed in 0..20 {
                let mut random = Random::new(seed, "test", 0);
                let mut turns = Turns::new(channels.clone());
                let mut taken = Vec::new();
                for _ in 0..200 {
                    let mut route = vec![LinkId::new(random.below(graph.links().len()))];
                    for hop in 0..2 {
                        route.extend(graph.out(graph.link(route[hop]).to).nth(random.below(3)));
                    }
                    let wait = channels.first_wait(route.into_iter()).unwrap();
                    let wanted = channels.after(wait.held.link, wait.wanted);
                    let closes = leads_to(&taken, wanted, wait.held);
                    assert_eq!(turns.take(wait), !closes);
                    refused += usize::from(closes);
                    taken.extend((!closes).then_some((wait.held, wanted)));
                    if random.below(3) == 0 && !taken.is_empty() {
                        let (held, wanted) = taken.swap_remove(random.below(taken.len()));
                        turns.release(Wait { held, wanted: wanted.link });
                        turns.forget_refusals();
                    }
                }
            }
            assert!(refused > 100);
        }
    }
}
