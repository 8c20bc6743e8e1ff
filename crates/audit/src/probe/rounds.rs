//! Packs pairs into rounds, until each link is tested often enough to be told from every other.

use std::collections::HashSet;

use hopweave_model::Random;

use super::files::Settings;
use super::net::{Link, Net, Pair};
use super::search::{Search, Wanted};

/// The runs wanted on each direction of a cable, so that one fluke or failure does not decide.
const RUNS: usize = 3;

/// Under adaptive routing a fault shows only in the mean of many runs.
const ADAPTIVE_RUNS: usize = 8;

/// The pairs that are weighed for each link, and the receivers tried for each of those.
const TRIES: usize = 3;
const EFFORT: usize = 12;

/// What a pair gains on one link: by its first run, by each further one that is wanted, and by
/// parting it from a companion.
const FIRST_RUN: usize = 10;
const FURTHER_RUN: usize = 2;
const PARTING: usize = 3;

/// The pairs that run at once.
pub(super) struct Round {
    pub pairs: Vec<Pair>,
    is_taken: Vec<bool>,
    whole_cables: bool,
}

impl Round {
    pub fn new(net: &Net, settings: &Settings) -> Self {
        // With a cable to itself, a pair also has its hosts and its way back to itself. Adaptive
        // routing would go round a slow cable unless both directions of all are full.
        let whole_cables = !settings.is_adaptive;
        Self { pairs: Vec::new(), is_taken: vec![false; net.links().len()], whole_cables }
    }

    pub fn is_open(&self, link: Link) -> bool {
        !self.is_taken[link.index()]
    }

    pub fn has_room(&self, links: &[Link]) -> bool {
        links.iter().all(|&link| self.is_open(link))
    }

    pub fn add(&mut self, pair: Pair, links: &[Link]) {
        self.pairs.push(pair);
        for link in links {
            self.is_taken[link.index()] = true;
            self.is_taken[link.back().index()] |= self.whole_cables;
        }
    }
}

/// How a link has been tested so far.
#[derive(Clone, Default)]
pub(super) struct Cover {
    pub runs: usize,
    /// The other cables that were on the route of each of those runs.
    pub companions: Vec<usize>,
}

impl Cover {
    fn is_wanting(&self, wanted_runs: usize) -> bool {
        self.runs < wanted_runs || !self.companions.is_empty()
    }

    fn gain(&self, route: &[Link], wanted_runs: usize) -> usize {
        let is_parted = |&&cable: &&usize| route.iter().all(|link| link.cable() != cable);
        let by_runs = match self.runs {
            0 => FIRST_RUN,
            runs if runs < wanted_runs => FURTHER_RUN,
            _ => 0,
        };
        by_runs + PARTING * self.companions.iter().filter(is_parted).count()
    }

    fn add(&mut self, own: Link, route: &[Link]) {
        let cables = || route.iter().map(|link| link.cable());
        if self.runs == 0 {
            self.companions = cables().filter(|&cable| cable != own.cable()).collect();
        }
        self.companions.retain(|&companion| cables().any(|cable| cable == companion));
        self.runs += 1;
    }
}

struct Planner<'a> {
    net: &'a Net,
    settings: &'a Settings,
    search: Search<'a>,
    covers: Vec<Cover>,
    planned: HashSet<Pair>,
    wanted_runs: usize,
}

impl Planner<'_> {
    /// A new pair through a link, over open links and not over the cable `shunned`.
    fn pair_through(
        &self,
        link: Link,
        shunned: Option<usize>,
        round: &Round,
        effort: usize,
        random: &mut Random,
    ) -> Option<Pair> {
        let Self { net, settings, covers, .. } = self;
        let is_open = |link: Link| round.is_open(link) && Some(link.cable()) != shunned;
        let cost = |link: Link| is_open(link).then(|| covers[link.index()].runs);
        let admits = |pair: Pair| {
            let route = || net.route(pair, settings.both_ways);
            !self.planned.contains(&pair)
                && net.talk(pair)
                && route().is_some_and(|route| route.into_iter().all(is_open))
        };
        self.search.pair_through(link, &Wanted { cost: &cost, admits: &admits, effort }, random)
    }

    /// The best of a few pairs that would improve a link's cover, with its route.
    fn best_pair(
        &self,
        link: Link,
        round: &Round,
        random: &mut Random,
    ) -> Option<(Pair, Vec<Link>)> {
        let Self { net, settings, covers, wanted_runs, .. } = self;
        let cover = &covers[link.index()];
        let effort = if cover.runs == 0 { usize::MAX } else { EFFORT };
        let mut best = None;
        // Two adapters of one server share its memory, so such a pair comes last.
        let mut best_score = (false, 0);
        for _ in 0..TRIES {
            let shunned = cover.companions.get(random.below(cover.companions.len())).copied();
            let mut found = self.pair_through(link, shunned, round, effort, random);
            if found.is_none() && shunned.is_some() && cover.runs < *wanted_runs {
                found = self.pair_through(link, None, round, effort, random);
            }
            let Some(pair) = found else { continue };
            let route = net.route(pair, settings.both_ways)?;
            let gain = route.iter().map(|on| covers[on.index()].gain(&route, *wanted_runs)).sum();
            let score = (net.hosts[pair.0].node != net.hosts[pair.1].node, gain);
            if score > best_score {
                best_score = score;
                best = Some((pair, route));
            }
        }
        best
    }

    /// One more round, for the links that are least tested. With `only_untested`, for cables that
    /// have had no run at all.
    fn round(&mut self, only_untested: bool, random: &mut Random) -> Round {
        let net = self.net;
        let runs = |link: Link| self.covers[link.index()].runs;
        let mut links: Vec<_> = net.links().filter(|&link| self.search.is_used(link)).collect();
        links.retain(|link| self.covers[link.index()].is_wanting(self.wanted_runs));
        links.retain(|&link| !only_untested || runs(link) + runs(link.back()) == 0);
        random.shuffle(&mut links);
        // Hosts' links are tested along with any other, so those between switches go first.
        links
            .sort_by_cached_key(|&link| (runs(link), runs(link.back()).min(1), net.is_hosts(link)));
        let mut round = Round::new(net, self.settings);
        for link in links {
            if !round.is_open(link) || !self.covers[link.index()].is_wanting(self.wanted_runs) {
                continue;
            }
            let Some((pair, route)) = self.best_pair(link, &round, random) else { continue };
            route.iter().for_each(|&on| self.covers[on.index()].add(on, &route));
            round.add(pair, &route);
            self.planned.insert(pair);
            if self.settings.both_ways {
                self.planned.insert(Pair(pair.1, pair.0));
            }
        }
        round
    }
}

/// The rounds, and by link how they cover it. There are more than `most` only where covering every
/// cable takes more.
pub(super) fn plan(net: &Net, settings: &Settings, most: usize) -> (Vec<Vec<Pair>>, Vec<Cover>) {
    let random = &mut Random::new(settings.seed, "probe", 0);
    let mut planner = Planner {
        net,
        settings,
        search: Search::new(net, random),
        covers: vec![Cover::default(); net.links().len()],
        planned: HashSet::new(),
        wanted_runs: if settings.is_adaptive { ADAPTIVE_RUNS } else { RUNS },
    };
    let mut rounds = Vec::new();
    // The search is by chance, so one empty round does not prove that nothing is left.
    let mut empty = 0;
    while empty < 2 {
        let mut pairs = planner.round(rounds.len() >= most, random).pairs;
        pairs.sort_unstable();
        if pairs.is_empty() {
            empty += 1;
        } else {
            rounds.push(pairs);
        }
    }
    (rounds, planner.covers)
}
