//! What to mend first: the faulty cables, ranked by the throughput that each repair returns.
//!
//! Throughput is the mean rate of a pair in all-to-all, with traffic split evenly over all minimal
//! ports and each pair held back by its worst link. Repairs help each other, so each is scored on
//! top of those before it.

use hopweave_flow::Split;
use hopweave_model::{
    Fabric, Graph, Levels, LinkId, LinkType, PortId, Random, SwitchId, most_common,
};
use hopweave_verify::{Finding, Spot};
use rayon::prelude::*;
use serde::Serialize;

/// Links times leaves, over all the fabrics that are scored in full: about a second.
const WORK: usize = 60_000_000;
const MOST_TRIALS: usize = 1_500;
/// The repairs at the head that are scored in full, and the first of those that are chosen as a
/// set.
const SCORED: usize = 10;
const SET: usize = 5;

/// What is wrong with a cable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Fault {
    Missing,
    Slow,
    /// It counts as out of service, which is what isolating it would leave.
    Erring,
}

/// A cable to mend.
#[derive(Clone, Debug)]
pub(crate) struct Mend {
    fault: Fault,
    pub ends: [PortId; 2],
    /// The link once it is mended.
    pub link: LinkType,
}

/// One repair.
#[derive(Clone, Debug, Serialize)]
pub struct RankedRepair {
    fault: Fault,
    /// The two ends. The ports of a missing cable are the likely ones.
    pub name: String,
    /// The throughput that it adds to the repairs before it, as a fraction of line rate.
    pub gain: f64,
    /// Whether that is a share of what the later repairs return together, and not its own score.
    pub is_estimate: bool,
}

impl RankedRepair {
    /// What is wrong, in a word.
    pub fn fault(&self) -> &'static str {
        ["missing", "slow", "erring"][self.fault as usize]
    }
}

/// All repairs, the best first.
#[derive(Clone, Debug, Serialize)]
pub struct Repairs {
    /// The throughput now, without the erring cables.
    pub throughput: f64,
    /// The throughput after all repairs.
    pub throughput_mended: f64,
    /// The repairs.
    pub repairs: Vec<RankedRepair>,
    /// Missing cables that cannot be scored, since the far switch is absent or not known.
    pub unranked: usize,
}

/// The cables that these findings call missing, slow or erring, and how many cannot be placed.
pub(crate) fn mends(fabric: &Fabric, findings: &[Finding]) -> (Vec<Mend>, usize) {
    let usual_of = |is_trunk| {
        let cabled = fabric.cables().filter(|&(a, _)| fabric.is_trunk(a) == is_trunk);
        most_common(cabled.map(|(a, _)| fabric.port(a).link)).unwrap_or(LinkType::DEFAULT)
    };
    let usual = [false, true].map(usual_of);
    let mut is_taken = vec![false; fabric.ports().len()];
    let mut mends = Vec::new();
    let mut unranked = 0;
    for (fault, kinds) in [
        (Fault::Erring, &["link_errors", "high_ber"][..]),
        (Fault::Slow, &["slow_link"]),
        (Fault::Missing, &["missing_uplink", "missing_link", "missing_switch"]),
    ] {
        let cases = findings.iter().filter(|f| kinds.contains(&f.kind)).flat_map(|f| &f.cases);
        let mut seen = std::collections::BTreeSet::new();
        for repair in cases.flat_map(|case| &case.repairs) {
            let is_idle =
                |port: &PortId| fabric.port(*port).peer.is_none() && !is_taken[port.index()];
            let port_of = |spot: &Spot| match *spot {
                Spot::Seen(port) if fault != Fault::Missing => Some(port),
                Spot::Likely(port) if fabric.port(port).node.index() < fabric.switches().len() => {
                    Some(port)
                }
                Spot::Switch(switch) => fabric.ports_of(switch).find(is_idle),
                _ => None,
            };
            let [Some(a), Some(b)] = repair.ends.each_ref().map(port_of) else {
                unranked +=
                    usize::from(fault == Fault::Missing && seen.insert(repair.ends.clone()));
                continue;
            };
            if [a, b].iter().any(|port| is_taken[port.index()]) {
                continue;
            }
            [a, b].iter().for_each(|port| is_taken[port.index()] = true);
            let usual = usual[usize::from(fault == Fault::Missing || fabric.is_trunk(a))];
            let own = fabric.port(a).link;
            let is_faster = fault != Fault::Missing && own.rate() > usual.rate();
            mends.push(Mend { fault, ends: [a, b], link: if is_faster { own } else { usual } });
        }
    }
    (mends, unranked)
}

impl Mend {
    /// Whether both ends are on switches.
    pub fn is_trunk(&self, fabric: &Fabric) -> bool {
        self.ends.iter().all(|&port| fabric.port(port).node.index() < fabric.switches().len())
    }
}

/// A fabric with some repairs made.
struct Trial {
    throughput: f64,
    /// By mend: a rough gain from making it next, for choosing which to score.
    promise: Vec<f64>,
}

struct Workshop<'a> {
    /// Without its erring cables between switches.
    fabric: Fabric,
    levels: Option<Levels>,
    mends: &'a [Mend],
}

impl<'a> Workshop<'a> {
    fn new(fabric: &Fabric, mends: &'a [Mend]) -> Self {
        let erring =
            mends.iter().filter(|mend| mend.fault == Fault::Erring && mend.is_trunk(fabric));
        let levels = Levels::recognise(&Graph::new(fabric));
        Self { fabric: fabric.without_cables(erring.map(|mend| mend.ends[0])), levels, mends }
    }

    /// The part of its rate that the link of a host lacks until it is mended.
    fn lack(&self, mend: &Mend) -> f64 {
        match mend.fault {
            Fault::Erring => 1.0,
            _ => (1.0 - self.fabric.rate(mend.ends[0]).gbps() / mend.link.rate().gbps()).max(0.0),
        }
    }

    fn trial(&self, made: &[usize]) -> Trial {
        let mut fabric = self.fabric.clone();
        for mend in
            made.iter().map(|&at| &self.mends[at]).filter(|mend| mend.is_trunk(&self.fabric))
        {
            fabric.lay_cable(mend.ends, mend.link);
        }
        let graph = Graph::new(&fabric);
        let split = Split::minimal(&fabric, &graph);
        let routes = split.even_routes();
        let overloads = split.overloads(&routes);
        let hosts = fabric.hosts().len().max(1) as f64;
        let left = (0..self.mends.len()).filter(|at| !made.contains(at)).map(|at| &self.mends[at]);
        let lacking: f64 =
            left.filter(|mend| !mend.is_trunk(&fabric)).map(|mend| self.lack(mend)).sum();
        // A host's own link holds back the pairs that it sends in, and those that it receives in.
        let throughput = split.mean_pair_rate(&overloads) * (1.0 - lacking / hosts).powi(2);

        // A cable eases the links beside it: its own trunk, or else all that lead the same way.
        let relief = |ends: [PortId; 2], added: f64| {
            let [near, far] = ends.map(|port| SwitchId::new(fabric.port(port).node.index()));
            let height = |switch| self.levels.as_ref().map(|levels| levels.height(switch));
            let mut beside =
                Vec::from_iter(graph.out(near).filter(|&link| graph.link(link).to == far));
            if height(near) <= height(far) {
                beside =
                    graph.out(near).filter(|&l| height(graph.link(l).to) == height(far)).collect();
            }
            let gbps: f64 =
                beside.iter().map(|&link| fabric.rate(graph.link(link).port).gbps()).sum();
            let eased = |&link: &LinkId| {
                let overload = overloads[link.index()];
                let after = overload * gbps / (gbps + added);
                // The last term orders repairs that ease no full link.
                routes[link.index()]
                    * (1.0 / after.max(1.0) - 1.0 / overload.max(1.0) + 1e-3 * (overload - after))
            };
            beside.iter().map(eased).sum::<f64>()
        };
        let promise = |mend: &Mend| {
            if !mend.is_trunk(&fabric) {
                return 2.0 * self.lack(mend) / hosts * throughput;
            }
            let [a, b] = mend.ends;
            let now = fabric.port(a).peer.map_or(0.0, |_| fabric.rate(a).gbps());
            let added = mend.link.rate().gbps() - now;
            (relief([a, b], added) + relief([b, a], added)) / (hosts * hosts)
        };
        Trial { throughput, promise: self.mends.iter().map(promise).collect() }
    }

    /// The mends that are not made, the most promising first.
    fn waiting(&self, made: &[usize], trial: &Trial) -> Vec<usize> {
        let mut waiting = Vec::from_iter((0..self.mends.len()).filter(|at| !made.contains(at)));
        waiting.sort_by(|&a, &b| trial.promise[b].total_cmp(&trial.promise[a]));
        waiting
    }

    /// The first of these mends that does most on top of those made.
    fn best_of(&self, made: &[usize], offered: &[usize]) -> Option<(usize, Trial)> {
        let tried = offered.par_iter().map(|&next| (next, self.trial(&[made, &[next]].concat())));
        let is_better = |best: &(usize, Trial), other: &(usize, Trial)| {
            other.1.throughput > best.1.throughput + 1e-12
        };
        tried
            .collect::<Vec<_>>()
            .into_iter()
            .reduce(|best, other| if is_better(&best, &other) { other } else { best })
    }

    /// Chooses one at a time, each among the `width` most promising, or among `only`.
    fn extend(
        &self,
        made: &mut Vec<usize>,
        trials: &mut Vec<Trial>,
        count: usize,
        width: usize,
        only: Option<&[usize]>,
    ) {
        while made.len() < count {
            let mut offered = self.waiting(made, &trials[made.len()]);
            offered.retain(|at| only.is_none_or(|only| only.contains(at)));
            offered.truncate(width);
            let Some((next, trial)) = self.best_of(made, &offered) else { return };
            made.push(next);
            trials.push(trial);
        }
    }

    /// Exchanges members of a set for others, while that gains. Two repairs may be worth much
    /// together and little alone, which a choice of one at a time misses. Returns the throughput.
    fn improve(&self, set: &mut [usize], others: &[usize]) -> f64 {
        let mut throughput = self.trial(set).throughput;
        for _ in 0..2 {
            for place in 0..set.len() {
                let rest = [&set[..place], &set[place + 1..]].concat();
                let offered = Vec::from_iter(others.iter().copied().filter(|at| !set.contains(at)));
                if let Some((next, trial)) = self.best_of(&rest, &offered)
                    && trial.throughput > throughput + 1e-12
                {
                    set[place] = next;
                    throughput = trial.throughput;
                }
            }
        }
        throughput
    }
}

impl Repairs {
    /// Ranks the cables that these findings of the audit name.
    pub fn new(fabric: &Fabric, findings: &[Finding]) -> Self {
        let (mends, unranked) = mends(fabric, findings);
        Self { unranked, ..Self::of(fabric, &mends) }
    }

    fn of(fabric: &Fabric, mends: &[Mend]) -> Self {
        let workshop = Workshop::new(fabric, mends);
        let leaves = fabric.hosts_by_switch().iter().filter(|hosts| !hosts.is_empty()).count();
        let most_trials = (WORK / (leaves * fabric.trunks().count()).max(1)).clamp(3, MOST_TRIALS);
        let width = (most_trials / (2 * SCORED)).max(1);
        let mut made = Vec::new();
        let mut trials = vec![workshop.trial(&[])];
        workshop.extend(&mut made, &mut trials, SET.min(most_trials), width, None);
        if width > 2 {
            let mut others = workshop.waiting(&[], &trials[0]);
            others.truncate(width);
            let mut set = std::mem::take(&mut made);
            let mut throughput = workshop.improve(&mut set, &others);
            // Three or more may gain only together, so spare trials go to other starting sets.
            let starts =
                if others.len() > SET { most_trials / (2 * SET * others.len()) } else { 0 };
            for start in 1..starts {
                Random::new(start as u64, "repairs", 0).shuffle(&mut others);
                let mut rival = others[..SET].to_vec();
                let reached = workshop.improve(&mut rival, &others);
                if reached > throughput + 1e-12 {
                    (set, throughput) = (rival, reached);
                }
            }
            trials.truncate(1);
            workshop.extend(&mut made, &mut trials, SET, SET, Some(&set));
        }
        workshop.extend(&mut made, &mut trials, SCORED.min(most_trials), width, None);

        let last = &trials[made.len()];
        let rest = workshop.waiting(&made, last);
        let throughput_mended = workshop.trial(&Vec::from_iter(0..mends.len())).throughput;
        let promised: f64 = rest.iter().map(|&at| last.promise[at]).sum();
        let unit = (throughput_mended - last.throughput) / promised.max(f64::MIN_POSITIVE);
        let scored = made
            .iter()
            .zip(trials.windows(2))
            .map(|(&at, pair)| (at, pair[1].throughput - pair[0].throughput, false));
        let estimated = rest.iter().map(|&at| (at, unit * last.promise[at], true));
        let report = |(at, gain, is_estimate): (usize, f64, bool)| {
            let Mend { fault, ends, .. } = mends[at];
            RankedRepair {
                fault,
                name: ends.map(|port| fabric.port_name(port)).join(" <-> "),
                gain,
                is_estimate,
            }
        };
        let repairs = scored.chain(estimated).map(report).collect();
        Self { throughput: trials[0].throughput, throughput_mended, repairs, unranked: 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every set of this many of the first `count` numbers.
    fn sets(count: usize, size: usize) -> Vec<Vec<usize>> {
        let masks = (0_u32..1 << count).filter(|mask| mask.count_ones() as usize == size);
        masks.map(|mask| (0..count).filter(|at| mask >> at & 1 == 1).collect()).collect()
    }

    #[test]
    fn the_first_five_return_nearly_as_much_as_the_best_five() {
        let trees =
            ["radix=12,levels=2", "radix=8,levels=3,pods=4", "radix=16,levels=2,trunk=2,pods=8"];
        for seed in 0..9 {
            let spec = format!("fat-tree:{}", trees[seed % 3]);
            let whole = hopweave_topo::generate(&spec, 0).unwrap();
            let mut cables = Vec::from_iter(whole.cables().filter(|&(a, _)| whole.is_trunk(a)));
            Random::new(seed as u64, "test", 0).shuffle(&mut cables);
            let mend = |&(a, b): &_| Mend {
                fault: Fault::Missing,
                ends: [a, b],
                link: whole.port(a).link,
            };
            let mends = Vec::from_iter(cables[..11].iter().map(mend));
            let fabric = whole.without_cables(mends.iter().map(|mend| mend.ends[0]));
            let workshop = Workshop::new(&fabric, &mends);
            let each = sets(mends.len(), 5).into_iter().map(|set| workshop.trial(&set).throughput);
            let ranked = Repairs::of(&fabric, &mends);
            let best = each.fold(0.0, f64::max) - ranked.throughput;
            let ours: f64 = ranked.repairs[..5].iter().map(|repair| repair.gain).sum();
            assert!(best > 0.0 && ours >= 0.95 * best, "{spec}, seed {seed}: {ours} of {best}");
            assert!(ranked.throughput_mended > 0.999, "{spec}, seed {seed}");
        }
    }
}
