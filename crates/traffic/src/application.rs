//! Built-in applications. A rank's steps are worked out as it reaches them, since a ring of 10,000
//! ranks has 200 million.

use hopweave_model::{Diagnostic, EndpointId, Fabric, Machines, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::nccl::{self, AllReduce};
use crate::{Action, Nccl, Servers, Signal};

/// The most ends of phases that a rank notes.
const MAX_PHASE_ENDS: usize = 3000;

/// An algorithm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// All-reduce: a reduce-scatter and an all-gather round a ring.
    RingAllReduce,
    /// All-reduce: whole exchanges with `rank xor 2^k`. Ranks above a power of two join one below.
    RecursiveDoubling,
    /// All-reduce: up a binomial tree, and down again.
    TreeAllReduce,
    /// A message for every other rank, by shifts.
    AllToAll,
    /// Every rank's block goes round a ring.
    AllGather,
    /// A message to both neighbours in each dimension of a periodic grid. By default it has three.
    Halo(Vec<usize>),
    /// A ring all-reduce on each rail, of that rail's part. Traffic within a server is free.
    Training,
    /// Each rank gets the sum of its part of the vector, round a ring.
    ReduceScatter,
    /// All-reduce by ring or tree, as NCCL chooses for the size and the servers.
    NcclAllReduce,
    /// A message for every other rank, as NCCL's grouped sends and receives.
    NcclAllToAll,
}

const NAMES: [(&str, Algorithm); 10] = [
    ("all-reduce", Algorithm::NcclAllReduce),
    ("all-reduce-ring", Algorithm::RingAllReduce),
    ("all-reduce-doubling", Algorithm::RecursiveDoubling),
    ("all-reduce-tree", Algorithm::TreeAllReduce),
    ("all-to-all", Algorithm::AllToAll),
    ("all-to-all-nccl", Algorithm::NcclAllToAll),
    ("reduce-scatter", Algorithm::ReduceScatter),
    ("all-gather", Algorithm::AllGather),
    ("halo", Algorithm::Halo(Vec::new())),
    ("training", Algorithm::Training),
];

impl Algorithm {
    /// Every name.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.into_iter().map(|(name, _)| name)
    }

    /// Reads a name, or `halo:4x4`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase().replace(['_', '-'], "");
        match text.strip_prefix("halo:") {
            Some(sizes) => sizes
                .split('x')
                .map(|size| size.trim().parse().ok())
                .collect::<Option<_>>()
                .map(Self::Halo),
            None => NAMES
                .iter()
                .find(|(name, _)| name.replace('-', "") == text)
                .map(|(_, algorithm)| algorithm.clone()),
        }
    }
}

/// An algorithm laid out on some ranks.
#[derive(Clone, Debug)]
pub struct Application {
    algorithm: Algorithm,
    ranks: usize,
    bytes: u64,
    /// Before each iteration.
    compute: Time,
    iterations: u32,
    /// In one iteration.
    steps: u32,
    /// By rank: the next rank on its ring, and that ring's length.
    rings: Vec<(usize, usize)>,
    rails: usize,
    /// Each phase of an iteration with its steps.
    phases: Vec<(&'static str, u32)>,
    costs: Nccl,
    all_reduce: Option<Box<AllReduce>>,
    /// Divides the bulk of the payloads of NCCL's all-reduce.
    thinning: u64,
}

/// What one rank does in one step. It ends when its messages have left and its bytes have come.
#[derive(Default)]
pub(crate) struct Step {
    pub sends: Vec<(usize, u64)>,
    pub receives: u64,
    /// Before it sends.
    pub delay: Time,
    /// From then to its earliest end.
    pub least: Time,
}

impl Step {
    /// Sends these bytes, and waits for as many.
    pub fn exchange(to: usize, bytes: u64) -> Self {
        Self { sends: vec![(to, bytes)], receives: bytes, ..Self::default() }
    }

    fn one_way(from: Option<usize>, to: Option<usize>, bytes: u64) -> Self {
        Self {
            sends: to.map(|to| (to, bytes)).into_iter().collect(),
            receives: from.map_or(0, |_| bytes),
            ..Self::default()
        }
    }

    /// A step on the way up to rank 0, and then down again.
    pub fn of_binomial_tree(rank: usize, ranks: usize, index: usize, bytes: u64) -> Self {
        let levels = ranks.next_power_of_two().ilog2() as usize;
        let rises = index < levels;
        let distance = 1 << if rises { index } else { 2 * levels - 1 - index };
        let child = Some(rank + distance)
            .filter(|&child| rank.is_multiple_of(2 * distance) && child < ranks);
        let parent = (rank % (2 * distance) == distance).then(|| rank - distance);
        if rises {
            Self::one_way(child, parent, bytes)
        } else {
            Self::one_way(parent, child, bytes)
        }
    }
}

/// Three factors, as near to each other as may be.
fn cuboid(count: usize) -> Vec<usize> {
    let factor = |count: usize, power| {
        (1..=count)
            .rev()
            .find(|&f| count.is_multiple_of(f) && f.saturating_pow(power) <= count)
            .unwrap_or(1)
    };
    let first = factor(count, 3);
    let second = factor(count / first, 2);
    vec![count / first / second, second, first]
}

impl Application {
    /// `bytes` is the vector of an all-reduce or a reduce-scatter, and otherwise each message. NCCL
    /// has these costs, and takes the adapters to have links of this many Gb/s.
    pub fn new(
        mut algorithm: Algorithm,
        fabric: &Fabric,
        hosts: &[EndpointId],
        bytes: u64,
        (compute, iterations): (Time, u32),
        (costs, link_gbps): (Nccl, f64),
    ) -> Result<Self, Diagnostic> {
        let ranks = hosts.len();
        let refuse =
            |message: String, help| Err(Diagnostic::error("traffic::unfit", message, help));
        let mut rails = vec![Vec::from_iter(0..ranks)];
        let servers =
            if algorithm == Algorithm::Training { Machines::new(fabric).all } else { Vec::new() };
        if !servers.is_empty() {
            let rank_of: FxHashMap<_, _> = hosts.iter().zip(0..).collect();
            rails.clear();
            for server in &servers {
                for (rail, &rank) in
                    server.ports.iter().filter_map(|port| rank_of.get(port)).enumerate()
                {
                    rails.resize(rails.len().max(rail + 1), Vec::new());
                    rails[rail].push(rank);
                }
            }
        }
        let mut rings = vec![(0, 0); ranks];
        let longest = rails.iter().map(Vec::len).max().unwrap_or(0);
        for rail in &rails {
            rail.iter()
                .zip(rail.iter().cycle().skip(1))
                .for_each(|(&rank, &next)| rings[rank] = (next, rail.len()));
        }
        if longest < 2 {
            return refuse("an application needs two hosts".into(), "give it more");
        }
        let bytes = bytes.max(1);
        let mut all_reduce = None;
        if algorithm == Algorithm::NcclAllReduce {
            let servers = Servers::new(fabric).group(hosts);
            all_reduce = (servers.len() > 1)
                .then(|| Box::new(AllReduce::new(costs, servers, bytes, link_gbps)));
        }
        let others = longest as u32 - 1;
        let levels = ranks.next_power_of_two().ilog2();
        let ring = vec![("reduce-scatter", others), ("all-gather", others)];
        let phases = match &mut algorithm {
            // Within one server NCCL takes a ring.
            Algorithm::NcclAllReduce => all_reduce.as_ref().map_or(ring, |own| own.phases()),
            Algorithm::RingAllReduce | Algorithm::Training => ring,
            Algorithm::RecursiveDoubling => vec![("exchange", ranks.ilog2() + 2)],
            Algorithm::TreeAllReduce => vec![("up", levels), ("down", levels)],
            Algorithm::AllToAll => vec![("exchange", others)],
            Algorithm::NcclAllToAll => vec![("handshake", others), ("exchange", 1)],
            Algorithm::AllGather => vec![("all-gather", others)],
            Algorithm::ReduceScatter => vec![("reduce-scatter", others)],
            Algorithm::Halo(sizes) if sizes.is_empty() => {
                *sizes = cuboid(ranks);
                vec![("exchange", 1)]
            }
            Algorithm::Halo(sizes)
                if sizes.iter().try_fold(1_usize, |product, &size| product.checked_mul(size))
                    != Some(ranks) =>
            {
                return refuse(
                    format!("the halo's grid does not hold the job's {ranks} ranks"),
                    "give sizes whose product that is, or none",
                );
            }
            Algorithm::Halo(_) => vec![("exchange", 1)],
        };
        let steps: u32 = phases.iter().map(|phase| phase.1).sum();
        if steps.checked_mul(iterations).is_none() {
            return refuse(
                format!("{iterations} iterations pass the limit of {} steps", u32::MAX),
                "use fewer",
            );
        }
        Ok(Self {
            algorithm,
            ranks,
            bytes,
            compute,
            iterations,
            steps,
            rings,
            rails: rails.len(),
            phases,
            costs,
            all_reduce,
            thinning: 1,
        })
    }

    /// Divides the bulk of NCCL's all-reduce, and keeps all its choices and delays. The time is
    /// then linear in the inverse of the factor, so two short runs tell that of a long one.
    pub fn thin(&mut self, factor: u64) {
        self.thinning = factor.max(1);
    }

    /// What NCCL chose for an all-reduce between servers.
    pub fn choice(&self) -> Option<&'static str> {
        self.all_reduce.as_ref().map(|all_reduce| all_reduce.name())
    }

    /// The phases of an iteration.
    pub fn phases(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.phases.iter().map(|phase| phase.0)
    }

    /// What it computes before each iteration.
    pub fn compute(&self) -> Time {
        self.compute
    }

    /// Whether a phase ends with the step before this one.
    fn ends_phase(&self, number: u32) -> bool {
        let mut end = 0;
        self.phases.iter().any(|phase| {
            end += phase.1;
            end % self.steps == number % self.steps
        })
    }

    /// About how many messages all ranks send, and their bytes.
    pub fn volume(&self) -> (f64, f64) {
        let sends: Vec<_> = (0..self.steps).flat_map(|number| self.step(0, number).sends).collect();
        let times = self.ranks as f64 * f64::from(self.iterations);
        (times * sends.len() as f64, times * sends.iter().map(|send| send.1 as f64).sum::<f64>())
    }

    /// Each rank with those that it sends to, step by step.
    pub(crate) fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        let sends = move |number, rank| {
            self.step(rank, number).sends.into_iter().map(move |(to, _)| (rank, to))
        };
        (0..self.steps)
            .flat_map(move |number| (0..self.ranks).flat_map(move |rank| sends(number, rank)))
    }

    pub(crate) fn step(&self, rank: usize, number: u32) -> Step {
        let index = (number % self.steps) as usize;
        let ranks = self.ranks;
        let bytes = self.bytes;
        if let Some(all_reduce) = &self.all_reduce {
            return all_reduce.step(rank, index, self.thinning);
        }
        let exchange = Step::exchange;
        let one_way = |from, to| Step::one_way(from, to, bytes);
        let (next, length) = self.rings[rank];
        match &self.algorithm {
            Algorithm::RingAllReduce | Algorithm::Training if index >= 2 * (length - 1) => {
                Step::default()
            }
            Algorithm::NcclAllToAll => nccl::all_to_all(&self.costs, rank, ranks, index, bytes),
            Algorithm::RingAllReduce
            | Algorithm::Training
            | Algorithm::ReduceScatter
            | Algorithm::NcclAllReduce => {
                exchange(next, bytes.div_ceil((length * self.rails) as u64))
            }
            Algorithm::AllGather => exchange(next, bytes),
            Algorithm::AllToAll => exchange((rank + index + 1) % ranks, bytes),
            Algorithm::RecursiveDoubling => {
                let power = 1 << ranks.ilog2();
                let above = Some(rank + power).filter(|&other| other < ranks);
                let below = rank.checked_sub(power);
                match index {
                    0 => one_way(above, below),
                    last if last + 1 == self.steps as usize => one_way(below, above),
                    _ if rank >= power => Step::default(),
                    _ => exchange(rank ^ 1 << (index - 1), bytes),
                }
            }
            Algorithm::TreeAllReduce => Step::of_binomial_tree(rank, ranks, index, bytes),
            Algorithm::Halo(sizes) => {
                let mut sends = Vec::new();
                let mut stride = 1;
                for &size in sizes.iter().filter(|&&size| size > 1) {
                    let at = rank / stride % size;
                    sends.extend(
                        [1, size - 1].map(|ahead| {
                            (rank - at * stride + (at + ahead) % size * stride, bytes)
                        }),
                    );
                    stride *= size;
                }
                Step { receives: bytes * sends.len() as u64, sends, ..Step::default() }
            }
        }
    }
}

/// Where one rank is.
#[derive(Default)]
pub(crate) struct Stepper {
    /// The next step to start.
    next: u32,
    has_started: bool,
    is_computing: bool,
    /// Whether the wait before the next step has begun.
    has_paused: bool,
    sending: usize,
    /// The step whose bytes it waits for.
    awaited: Option<u32>,
    /// Steps whose bytes have all come. Others may be ahead of this rank.
    received: FxHashSet<u32>,
    /// The steps that are known to have ended.
    ended: u32,
    pub phase_ends: Vec<Time>,
}

impl Stepper {
    /// Returns whether the rank is done.
    pub fn on(
        &mut self,
        application: &Application,
        rank: usize,
        signal: Signal,
        now: Time,
        actions: &mut Vec<Action>,
    ) -> bool {
        match signal {
            Signal::Start => self.has_started = true,
            Signal::Sent(_) => self.sending -= 1,
            Signal::Received(step) => _ = self.received.insert(step),
            Signal::Computed(_) => self.is_computing = false,
        }
        loop {
            self.awaited.take_if(|step| self.received.remove(step));
            if !self.has_started || self.is_computing || self.sending > 0 || self.awaited.is_some()
            {
                return false;
            }
            let number = self.next;
            if std::mem::replace(&mut self.ended, number) < number
                && application.ends_phase(number)
                && self.phase_ends.len() < MAX_PHASE_ENDS
            {
                self.phase_ends.push(now);
            }
            if number == application.steps * application.iterations {
                return true;
            }
            let Step { sends, receives, mut delay, least } = application.step(rank, number);
            if number.is_multiple_of(application.steps) {
                delay = delay + application.compute;
            }
            self.has_paused = delay > Time(0) && !self.has_paused;
            let wait = if self.has_paused { delay } else { least };
            if wait > Time(0) {
                self.is_computing = true;
                actions.push(Action::Compute(now + wait, number));
            }
            if self.has_paused {
                return false;
            }
            self.sending = sends.len();
            self.awaited = (receives > 0).then_some(number);
            self.next = number + 1;
            actions.extend(sends.into_iter().map(|(to, bytes)| Action::Send { to, bytes, number }));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Whose data each rank has heard of, directly or not, once all steps are done.
    #[test]
    fn every_collective_brings_each_ranks_data_to_all_and_expects_what_is_sent() {
        let fabric = hopweave_topo::generate("switch:ports=13", 0).unwrap();
        for (count, (name, algorithm)) in
            (2..=13).flat_map(|count| NAMES.map(|named| (count, named)))
        {
            let hosts: Vec<_> = fabric.hosts().take(count).collect();
            let application = Application::new(
                algorithm,
                &fabric,
                &hosts,
                1000,
                (Time(0), 1),
                (Nccl::default(), 100.0),
            )
            .unwrap();
            let mut known: Vec<_> = (0..count).map(|rank| BTreeSet::from([rank])).collect();
            for number in 0..application.steps {
                let before = known.clone();
                let mut got = vec![0; count];
                for (from, heard) in before.iter().enumerate() {
                    for (to, bytes) in application.step(from, number).sends {
                        assert_ne!(to, from);
                        known[to].extend(heard);
                        got[to] += bytes;
                    }
                }
                assert!(
                    (0..count).all(|rank| application.step(rank, number).receives == got[rank]),
                    "{name} on {count}"
                );
            }
            assert!(
                name == "halo" || known.iter().all(|heard| heard.len() == count),
                "{name} on {count}"
            );
        }
        assert_eq!([cuboid(64), cuboid(36), cuboid(7)], [[4, 4, 4], [4, 3, 3], [7, 1, 1]]);
    }
}
