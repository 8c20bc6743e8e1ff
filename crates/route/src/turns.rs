//! The channel dependency graph of one VL, kept free of cycles as routes come and go.

use hopweave_model::{Graph, Levels, LinkId, SwitchId};

/// Marks a turn that was found to close a cycle.
const REFUSED: u32 = u32::MAX;

/// How many routes take each turn from one link into the next.
///
/// The links are held in an order that every used turn follows. A new turn against that order
/// needs a search only among the links between its two ends (Pearce and Kelly).
#[derive(Clone)]
pub(crate) struct Turns<'a> {
    graph: &'a Graph,
    /// By link: where its turns start in `uses`, less the number of the first link they lead to.
    base: Vec<usize>,
    uses: Vec<u32>,
    place: Vec<u32>,
    /// By link, during a search: whether the forward side reached it, or the backward.
    seen: Vec<Option<bool>>,
    ahead: Vec<LinkId>,
    behind: Vec<LinkId>,
    /// Turns examined by searches, as a measure of work.
    pub work: u64,
}

impl<'a> Turns<'a> {
    /// No turns. Those that go up and then down are the cheapest to add.
    pub fn for_graph(graph: &'a Graph) -> Self {
        let levels = Levels::recognise(graph);
        let (hops, _) = graph.search(graph.switches().next());
        let height = |at: SwitchId| {
            levels.as_ref().map_or(-i32::from(hops[at.index()]), |l| l.height(at).into())
        };
        let mut order: Vec<_> = graph.links().collect();
        order.sort_by_key(|&link| {
            let from = height(graph.link(link).from);
            let to = height(graph.link(link).to);
            if to > from { (0, from) } else { (1, -from) }
        });
        let mut base = Vec::new();
        let mut count = 0_usize;
        for link in graph.links().map(|link| graph.link(link)) {
            base.push(count.wrapping_sub(graph.first_out(link.to).index()));
            count += graph.out(link.to).len();
        }
        let mut place = vec![0; order.len()];
        order.iter().enumerate().for_each(|(at, link)| place[link.index()] = at as u32);
        let uses = vec![0; count];
        let seen = vec![None; order.len()];
        Self { graph, base, uses, place, seen, ahead: Vec::new(), behind: Vec::new(), work: 0 }
    }

    #[inline]
    fn index(&self, from: LinkId, to: LinkId) -> usize {
        debug_assert_eq!(self.graph.link(from).to, self.graph.link(to).from);
        self.base[from.index()].wrapping_add(to.index())
    }

    #[inline]
    pub fn is_used(&self, from: LinkId, to: LinkId) -> bool {
        !matches!(self.uses[self.index(from, to)], 0 | REFUSED)
    }

    #[inline]
    pub fn was_refused(&self, from: LinkId, to: LinkId) -> bool {
        self.uses[self.index(from, to)] == REFUSED
    }

    /// Adds one use of a turn, unless that would close a cycle.
    #[inline]
    pub fn take(&mut self, from: LinkId, to: LinkId) -> bool {
        let index = self.index(from, to);
        let uses = self.uses[index];
        match uses {
            REFUSED => return false,
            0 if self.place[from.index()] > self.place[to.index()] && !self.reorder(from, to) => {
                self.uses[index] = REFUSED;
                return false;
            }
            _ => self.uses[index] += 1,
        }
        true
    }

    #[inline]
    pub fn release(&mut self, from: LinkId, to: LinkId) {
        debug_assert!(self.is_used(from, to));
        let index = self.index(from, to);
        self.uses[index] -= 1;
    }

    /// By link: its place in an order that every used turn follows.
    pub fn into_places(self) -> Vec<u32> {
        self.place
    }

    /// Lets refused turns be tried again, since releases may have opened them.
    pub fn forget_refusals(&mut self) {
        self.uses.iter_mut().filter(|uses| **uses == REFUSED).for_each(|uses| *uses = 0);
    }

    /// Moves `from` before `to`, unless `to` leads to it.
    fn reorder(&mut self, from: LinkId, to: LinkId) -> bool {
        let graph = self.graph;
        let low = self.place[to.index()];
        let high = self.place[from.index()];
        let mut ahead = std::mem::take(&mut self.ahead);
        let mut behind = std::mem::take(&mut self.behind);
        ahead.push(to);
        behind.push(from);
        self.seen[to.index()] = Some(true);
        self.seen[from.index()] = Some(false);
        // The two searches take steps in turn, since a cycle shows as soon as they meet.
        let mut done_ahead = 0;
        let mut done_behind = 0;
        let mut met = false;
        while !met && (done_ahead < ahead.len() || done_behind < behind.len()) {
            let forward = done_behind == behind.len()
                || (done_ahead < ahead.len() && done_ahead <= done_behind);
            let (list, done) = if forward {
                (&mut ahead, &mut done_ahead)
            } else {
                (&mut behind, &mut done_behind)
            };
            let link = list[*done];
            *done += 1;
            let at = if forward { graph.link(link).to } else { graph.link(link).from };
            self.work += graph.out(at).len() as u64;
            for out in graph.out(at) {
                let next = if forward { out } else { graph.link(out).back };
                let used =
                    if forward { self.is_used(link, next) } else { self.is_used(next, link) };
                if !used || !(low..=high).contains(&self.place[next.index()]) {
                    continue;
                }
                match self.seen[next.index()] {
                    Some(side) => met |= side != forward,
                    None => {
                        self.seen[next.index()] = Some(forward);
                        list.push(next);
                    }
                }
            }
        }
        if !met {
            behind.sort_unstable_by_key(|link| self.place[link.index()]);
            ahead.sort_unstable_by_key(|link| self.place[link.index()]);
            let moved = || behind.iter().chain(&ahead);
            let mut places: Vec<_> = moved().map(|link| self.place[link.index()]).collect();
            places.sort_unstable();
            moved().zip(places).for_each(|(link, place)| self.place[link.index()] = place);
        }
        ahead.drain(..).chain(behind.drain(..)).for_each(|link| self.seen[link.index()] = None);
        self.ahead = ahead;
        self.behind = behind;
        !met
    }
}

#[cfg(test)]
mod tests {
    use hopweave_model::Random;

    use super::*;

    fn leads_to(taken: &[(LinkId, LinkId)], from: LinkId, to: LinkId) -> bool {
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
        let graph = Graph::new(&hopweave_topo::generate("tree:k=3,n=2", 0).unwrap());
        let mut refused = 0;
        for seed in 0..20 {
            let mut random = Random::new(seed, "test", 0);
            let mut turns = Turns::for_graph(&graph);
            let mut taken = Vec::new();
            for _ in 0..200 {
                let from = LinkId::new(random.below(graph.links().len()));
                let to = graph.out(graph.link(from).to).nth(random.below(3)).unwrap();
                let closes = leads_to(&taken, to, from);
                assert_eq!(turns.take(from, to), !closes);
                refused += usize::from(closes);
                taken.extend((!closes).then_some((from, to)));
                if random.below(3) == 0 && !taken.is_empty() {
                    let (from, to) = taken.swap_remove(random.below(taken.len()));
                    turns.release(from, to);
                    turns.forget_refusals();
                }
            }
        }
        assert!(refused > 100);
    }
}
