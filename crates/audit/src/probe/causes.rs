//! From the rates of runs to the fewest cables, or under adaptive routing the leaves, that explain
//! the slow ones.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use hopweave_formats::Method;

use super::net::{HostId, Link, Net};
use super::runs::Run;

/// A leaf is slow if its runs fall short by this many standard errors, and by this share at least.
const LEAF_SIGMAS: f64 = 6.0;
const LEAF_SHORTFALL: f64 = 0.02;

/// The value below which this share of some values lie.
pub(super) fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get((values.len() as f64 * share) as usize).copied()
}

/// By run: the share of its links' data rate that a sound pair gets by its method. Headers and the
/// hosts' buses take the rest, so it is learnt from the results, of which a quarter must be sound.
pub(super) fn efficiencies(runs: &[Run]) -> Vec<f64> {
    let class = |run: &Run| (run.method, run.expected.to_bits());
    let mut shares = BTreeMap::<_, Vec<_>>::new();
    runs.iter().for_each(|run| shares.entry(class(run)).or_default().push(run.gbps / run.expected));
    let own = |class| quantile(shares[&class].iter().copied(), 0.75).unwrap_or(1.0);
    let mut commonest = BTreeMap::<Method, (usize, u64)>::new();
    for (&(method, rate), shares) in &shares {
        let most = commonest.entry(method).or_default();
        *most = (*most).max((shares.len(), rate));
    }
    let of_class = |&(method, rate): &(Method, u64)| {
        // The few pairs of an odd rate may all be slow. They should do as well as the common ones,
        // in share if their links are slower and in Gb/s if those are faster.
        let (_, main) = commonest[&method];
        let scale = (f64::from_bits(main) / f64::from_bits(rate)).min(1.0);
        ((method, rate), own((method, rate)).max(own((method, main)) * scale))
    };
    let by_class: BTreeMap<_, _> = shares.keys().map(of_class).collect();
    runs.iter().map(|run| by_class[&class(run)]).collect()
}

/// Runs, each with its rate as a share of a sound pair's.
pub(super) struct Evidence<'a> {
    pub net: &'a Net,
    pub runs: &'a [Run],
    pub shares: &'a [f64],
    /// How far under a sound pair's rate a run may be, and not be slow.
    pub tolerance: f64,
}

/// A cable that explains slow runs, or several of which any one would.
pub(super) struct Cause {
    /// By cable: its directions that the slow runs crossed.
    pub cables: BTreeMap<usize, BTreeSet<Link>>,
    /// The slow runs that nothing else explains.
    pub runs: Vec<usize>,
}

/// A leaf whose runs to other leaves are slow.
pub(super) struct SlowLeaf {
    pub switch: usize,
    pub runs: Vec<usize>,
    pub share: f64,
}

impl Evidence<'_> {
    pub fn is_slow(&self, run: usize) -> bool {
        self.shares[run] < 1.0 - self.tolerance
    }

    /// The data rate that a run has shown its links to have.
    fn shown(&self, run: usize) -> f64 {
        self.shares[run] * self.runs[run].expected
    }

    /// By link: the rates that its runs have shown, the highest first.
    fn shown_by_link(&self) -> Vec<Vec<f64>> {
        let mut shown = vec![Vec::new(); self.net.links().len()];
        for (at, run) in self.runs.iter().enumerate() {
            run.links.iter().for_each(|link| shown[link.index()].push(self.shown(at)));
        }
        shown.iter_mut().for_each(|rates| rates.sort_by(|a, b| b.total_cmp(a)));
        shown
    }

    /// The causes of these slow runs, among the links that were fast in at most the share
    /// `forgiven` of their runs. The runs that they explain are taken out.
    pub fn causes(&self, slow: &mut BTreeSet<usize>, forgiven: f64) -> Vec<Cause> {
        let shown = self.shown_by_link();
        let candidates = |&run: &usize| {
            let could_explain = |link: &&Link| {
                let rates = &shown[link.index()];
                let best = rates[(rates.len() as f64 * forgiven) as usize];
                best * (1.0 - self.tolerance) <= self.shown(run)
                    && best < self.runs[run].expected * (1.0 - self.tolerance / 2.0)
            };
            (run, self.runs[run].links.iter().filter(could_explain).copied().collect())
        };
        let found = fewest(&slow.iter().map(candidates).collect());
        // Noise may put a run of a slow cable too low for that cable to be its candidate.
        let named = found.iter().flat_map(|cause| cause.cables.values().flatten());
        let named: BTreeSet<_> = named.copied().collect();
        slow.retain(|&run| !self.runs[run].links.iter().any(|link| named.contains(link)));
        found
    }

    /// By leaf, then host: the runs between that host and other leaves.
    fn by_leaf(&self, runs: &BTreeSet<usize>) -> BTreeMap<usize, BTreeMap<HostId, Vec<usize>>> {
        let mut by_leaf = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for &run in runs {
            let pair = self.runs[run].pair;
            if let [Some(from), Some(to)] = [pair.0, pair.1].map(|host| self.net.leaf(host))
                && from != to
            {
                by_leaf.entry(from).or_default().entry(pair.0).or_default().push(run);
                by_leaf.entry(to).or_default().entry(pair.1).or_default().push(run);
            }
        }
        by_leaf
    }

    fn median(&self, runs: &[usize]) -> f64 {
        quantile(runs.iter().map(|&run| self.shares[run]), 0.5).unwrap_or(1.0)
    }

    /// The leaves on which most hosts are slower than elsewhere, as when adaptive routing spreads
    /// their traffic over uplinks of which one is slow.
    pub fn slow_leaves(&self) -> Vec<SlowLeaf> {
        let mut left: BTreeSet<_> = (0..self.runs.len()).collect();
        let mut found = Vec::new();
        loop {
            let mut leaves = Vec::new();
            let mut deviations = Vec::new();
            for (switch, hosts) in self.by_leaf(&left).into_iter().filter(|(_, on)| on.len() > 1) {
                // By hosts, so that one slow host does not speak for its leaf.
                let share = quantile(hosts.values().map(|runs| self.median(runs)), 0.5);
                let share = share.unwrap_or(1.0);
                let runs: Vec<_> = hosts.into_values().flatten().collect();
                deviations.extend(runs.iter().map(|&run| (self.shares[run] - share).abs()));
                leaves.push(SlowLeaf { switch, runs, share });
            }
            // Of a normal distribution, half lies within 0.6745 standard deviations.
            let sigma = quantile(deviations, 0.5).unwrap_or(0.0) / 0.6745;
            let usual = quantile(leaves.iter().map(|leaf| leaf.share), 0.5).unwrap_or(1.0);
            leaves.retain(|leaf| {
                // Each of the two medians widens the error by a quarter.
                let error = 1.25 * 1.25 * sigma / (leaf.runs.len() as f64).sqrt();
                usual - leaf.share > LEAF_SHORTFALL.max(LEAF_SIGMAS * error)
            });
            let Some(worst) = leaves.into_iter().min_by(|a, b| a.share.total_cmp(&b.share)) else {
                return found;
            };
            worst.runs.iter().for_each(|run| _ = left.remove(run));
            found.push(SlowLeaf { share: worst.share / usual, ..worst });
        }
    }

    /// The leaves on which at least three of these slow runs end, and most of them, as when a hash
    /// keeps some flows on one slow uplink. Those runs are taken out.
    pub fn crowded_leaves(&self, slow: &mut BTreeSet<usize>) -> Vec<SlowLeaf> {
        let mut found = Vec::new();
        loop {
            let leaves = self.by_leaf(slow).into_iter().map(|(switch, hosts)| {
                let runs: Vec<_> = hosts.into_values().flatten().collect();
                SlowLeaf { switch, share: self.median(&runs), runs }
            });
            let mut leaves: Vec<_> = leaves.collect();
            leaves.sort_by_key(|leaf| leaf.runs.len());
            // A slow run has two ends, and the far ones are scattered.
            let scattered =
                leaves.get(leaves.len().saturating_sub(1) / 2).map_or(0, |l| l.runs.len());
            let Some(worst) = leaves.pop().filter(|leaf| leaf.runs.len() >= 3 * scattered) else {
                return found;
            };
            worst.runs.iter().for_each(|run| _ = slow.remove(run));
            found.push(worst);
        }
    }
}

/// A small set of cables that explains each run, from each run's candidates: first the cables that
/// some run leaves no choice about, then the one that explains the most, and so on.
fn fewest(candidates: &BTreeMap<usize, Vec<Link>>) -> Vec<Cause> {
    let mut explains = BTreeMap::<usize, BTreeSet<usize>>::new();
    let mut forced = BTreeSet::new();
    for (&run, links) in candidates {
        links.iter().for_each(|link| _ = explains.entry(link.cable()).or_default().insert(run));
        if let Some(first) = links.first().filter(|a| links.iter().all(|b| a.cable() == b.cable()))
        {
            forced.insert(first.cable());
        }
    }
    // By run: how many of the chosen cables explain it.
    let mut explained = BTreeMap::<usize, usize>::new();
    let mut chosen = Vec::new();
    let entry = |(&cable, runs): (&usize, &BTreeSet<_>)| {
        (forced.contains(&cable), runs.len(), Reverse(cable))
    };
    let mut queue: BinaryHeap<_> = explains.iter().map(entry).collect();
    while let Some((is_forced, was, Reverse(cable))) = queue.pop() {
        let new = explains[&cable].iter().filter(|run| !explained.contains_key(run)).count();
        if new == was {
            explains[&cable].iter().for_each(|&run| *explained.entry(run).or_default() += 1);
            chosen.push(cable);
        } else if new > 0 {
            queue.push((is_forced, new, Reverse(cable)));
        }
    }
    // An early choice may have become needless.
    chosen.retain(|cable| {
        let is_needed = explains[cable].iter().any(|run| explained[run] == 1);
        if !is_needed {
            explains[cable].iter().for_each(|&run| *explained.entry(run).or_default() -= 1);
        }
        is_needed
    });
    let cause = |cable: usize| {
        let runs: Vec<_> = explains[&cable].iter().copied().filter(|r| explained[r] == 1).collect();
        let mut cables = BTreeMap::<_, BTreeSet<_>>::new();
        for &link in runs.iter().flat_map(|run| &candidates[run]) {
            cables.entry(link.cable()).or_default().insert(link);
        }
        cables.retain(|rival, _| runs.iter().all(|run| explains[rival].contains(run)));
        let own = explains[&cable].iter().flat_map(|run| &candidates[run]);
        cables.entry(cable).or_default().extend(own.filter(|link| link.cable() == cable));
        Cause { cables, runs }
    };
    chosen.into_iter().map(cause).collect()
}
