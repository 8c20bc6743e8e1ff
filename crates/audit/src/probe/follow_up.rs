//! The rounds that settle what the results leave open.

use std::collections::BTreeSet;

use hopweave_model::Random;

use super::causes::Cause;
use super::files::Record;
use super::net::{HostId, Link, Pair};
use super::rounds::Round;
use super::search::{Search, Wanted};

/// The pairs sought for each direction of a doubtful cable, and the tries for them.
const PAIRS: usize = 2;
const TRIES: usize = 8;

/// The sound adapters that send to themselves, for comparison with a doubtful one.
const CONTROLS: usize = 3;

/// What is still to be run.
pub(super) struct FollowUp<'a> {
    record: &'a Record,
    /// Cables that are suspect, or whose hosts gave no result. No new pair should rely on one.
    avoided: BTreeSet<usize>,
    pairs: BTreeSet<Pair>,
}

impl<'a> FollowUp<'a> {
    pub fn new(record: &'a Record, avoided: BTreeSet<usize>) -> Self {
        Self { record, avoided, pairs: BTreeSet::new() }
    }

    pub fn repeat(&mut self, pairs: impl IntoIterator<Item = Pair>) {
        self.pairs.extend(pairs);
    }

    /// Has these adapters send to themselves. That crosses the host's bus, and no cable.
    pub fn loop_back(&mut self, hosts: &[HostId]) {
        let Some(&first) = hosts.first() else { return };
        let net = &self.record.net;
        let cable = |host: HostId| net.hosts[host].link.cable();
        let is_control = |&host: &HostId| {
            !self.avoided.contains(&cable(host))
                && net.hosts[host].node != net.hosts[first].node
                && net.cables[cable(host)].gbps == net.cables[cable(first)].gbps
        };
        let controls = (first..net.hosts.len()).chain(0..first).filter(is_control).take(CONTROLS);
        let all: Vec<_> = controls.chain(hosts.iter().copied()).collect();
        self.pairs.extend(all.into_iter().map(|host| Pair(host, host)));
    }

    /// Adds pairs that cross one of each cause's cables without the others, or at least without
    /// some. Returns for each cause whether there is any such pair.
    pub fn tell_apart(&mut self, causes: &[&Cause]) -> Vec<bool> {
        if causes.is_empty() {
            return Vec::new();
        }
        let random = &mut Random::new(self.record.settings.seed, "probe", 1);
        let search = Search::new(&self.record.net, random);
        let mut are_parted = Vec::new();
        for cause in causes {
            let mut is_parted = false;
            for &link in cause.cables.values().flatten() {
                let mut all = self.avoided.clone();
                all.remove(&link.cable());
                let mut found = self.pairs_through(&search, link, &all, random);
                for &rival in cause.cables.keys().filter(|&&rival| rival != link.cable()) {
                    if found.is_empty() {
                        let mut one = all.clone();
                        one.retain(|cable| *cable == rival || !cause.cables.contains_key(cable));
                        found = self.pairs_through(&search, link, &one, random);
                    }
                }
                is_parted |= !found.is_empty();
                self.pairs.extend(found);
            }
            are_parted.push(is_parted);
        }
        are_parted
    }

    fn pairs_through(
        &self,
        search: &Search,
        link: Link,
        avoided: &BTreeSet<usize>,
        random: &mut Random,
    ) -> BTreeSet<Pair> {
        let Record { net, settings, .. } = self.record;
        let is_open = |link: Link| !avoided.contains(&link.cable());
        let cost = |link: Link| is_open(link).then_some(0);
        let admits = |pair: Pair| {
            let route = net.route(pair, settings.both_ways);
            net.talk(pair) && route.is_some_and(|route| route.into_iter().all(is_open))
        };
        let wanted = Wanted { cost: &cost, admits: &admits, effort: usize::MAX };
        let mut found = BTreeSet::new();
        for _ in 0..TRIES {
            if found.len() < PAIRS {
                found.extend(search.pair_through(link, &wanted, random));
            }
        }
        found
    }

    /// Puts each pair into the first round that has room for it.
    pub fn rounds(self) -> Vec<Vec<Pair>> {
        let Record { net, settings, .. } = self.record;
        let mut rounds = Vec::<Round>::new();
        for pair in self.pairs {
            let Some(mut links) = net.route(pair, settings.both_ways) else { continue };
            if links.is_empty() {
                links = vec![net.hosts[pair.0].link, net.hosts[pair.0].link.back()];
            }
            let at = rounds.iter().position(|round| round.has_room(&links)).unwrap_or(rounds.len());
            if at == rounds.len() {
                rounds.push(Round::new(net, settings));
            }
            rounds[at].add(pair, &links);
        }
        rounds.into_iter().map(|round| round.pairs).collect()
    }
}
