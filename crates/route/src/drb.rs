//! Distributed routing balancing, for one sender and one receiver. It knows nothing of what carries
//! the packets: it is told how long some took, and says which path the next should take.

/// Of a new sample in a path's latency.
const SMOOTHING: f64 = 0.25;

/// In idle latencies: how long a new path takes to show whether it is enough.
const SEARCH: f64 = 20.0;

/// The cures that one metapath remembers.
const MEMORY: usize = 8;

/// When paths open and close. Latencies are multiples of that of an idle path.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct DrbRules {
    /// A path opens when the metapath's latency is above this.
    pub upper: f64,
    /// One closes when it has stayed below this. It must be above 1/2, or two idle paths stay
    /// open.
    pub lower: f64,
    /// For how long it must have stayed there. A silence of this length closes a path too.
    pub hold: f64,
    /// Whether marks by the switches open paths, in place of latency.
    pub by_marks: bool,
    /// PR-DRB: whether to open at once all paths that the same contenders needed before.
    pub recalls: bool,
}

impl Default for DrbRules {
    fn default() -> Self {
        Self { upper: 1.25, lower: 0.6, hold: 50.0, by_marks: false, recalls: false }
    }
}

/// What an acknowledgement tells of one packet.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct PathSample {
    /// The path that it took.
    pub path: usize,
    /// From leaving its sender to arriving.
    pub latency: f64,
    /// Whether a switch set its FECN bit.
    pub is_marked: bool,
    /// One bit, by any hash, for each flow that it queued with.
    pub contenders: u32,
}

impl PathSample {
    /// A sample without marks or contenders.
    pub fn new(path: usize, latency: f64) -> Self {
        Self { path, latency, is_marked: false, contenders: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
struct Path {
    number: usize,
    latency: f64,
    /// What it is owed of the packets so far.
    credit: f64,
}

/// The open paths to one receiver. Times and latencies may have any one unit.
#[derive(Clone, Debug)]
pub struct Metapath {
    rules: DrbRules,
    paths: usize,
    idle: f64,
    open: Vec<Path>,
    /// The path that opened last.
    newest: usize,
    /// No path opens before this.
    settles_at: f64,
    /// Since when the metapath has been faster than it needs to be, and when it was last heard of.
    calm_since: f64,
    heard_at: f64,
    /// The contenders of each congestion so far, the present one last, and the paths that it took.
    cures: Vec<(u32, Vec<usize>)>,
}

impl Metapath {
    /// Path 0 alone is open, of this many. `idle` is the latency of a path without load, above
    /// zero.
    pub fn new(rules: DrbRules, paths: usize, idle: f64) -> Self {
        let open = vec![Path { number: 0, latency: idle, credit: 0.0 }];
        Self {
            rules,
            paths,
            idle,
            open,
            newest: 0,
            settles_at: f64::NEG_INFINITY,
            calm_since: 0.0,
            heard_at: 0.0,
            cures: Vec::new(),
        }
    }

    /// The latency of all open paths side by side.
    pub fn latency(&self) -> f64 {
        1.0 / self.open.iter().map(|path| 1.0 / path.latency).sum::<f64>()
    }

    /// How many paths are open at this time.
    pub fn width(&self, now: f64) -> usize {
        let silences = (now - self.heard_at) / (self.rules.hold * self.idle + self.slowest().1);
        self.open.len().saturating_sub(silences as usize).max(1)
    }

    /// Whether it is about to open a path, so that samples are worth more than usual.
    pub fn is_searching(&self) -> bool {
        self.open.len() < self.paths
            && (self.heard_at < self.settles_at + SEARCH * self.idle
                || self.latency() > self.rules.upper * self.idle)
    }

    fn slowest(&self) -> (usize, f64) {
        self.open
            .iter()
            .map(|path| path.latency)
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .expect("a path is open")
    }

    fn narrow(&mut self, width: usize) {
        while self.open.len() > width {
            self.open.remove(self.slowest().0);
        }
    }

    /// The path for the next packet or message. Each gets a share in inverse proportion to its
    /// latency there and back, with an idle way back. Shares are dealt evenly,
    /// since chance would make queues of its own.
    pub fn select(&mut self, now: f64) -> usize {
        if let [only] = self.open[..] {
            return only.number;
        }
        let width = self.width(now);
        if width < self.open.len() {
            self.narrow(width);
            self.heard_at = now;
        }
        let idle = self.idle;
        let whole = self.open.iter().map(|path| 1.0 / (path.latency + self.idle)).sum::<f64>();
        self.open.iter_mut().for_each(|path| path.credit += 1.0 / (path.latency + idle) / whole);
        let next = self
            .open
            .iter_mut()
            .max_by(|a, b| a.credit.total_cmp(&b.credit))
            .expect("a path is open");
        next.credit -= 1.0;
        next.number
    }

    /// Takes in an acknowledgement, and opens or closes a path if it is time to.
    pub fn observe(&mut self, sample: PathSample, now: f64) {
        self.heard_at = now;
        let Some(path) = self.open.iter_mut().find(|path| path.number == sample.path) else {
            return;
        };
        path.latency += SMOOTHING * (sample.latency.max(self.idle) - path.latency);
        let rules = self.rules;
        let load = self.latency() / self.idle;
        let (is_slow, is_calm) = if rules.by_marks {
            (sample.is_marked, !sample.is_marked)
        } else {
            (load > rules.upper, load < rules.lower)
        };
        if !is_calm {
            self.calm_since = now;
        }
        if is_slow && now >= self.settles_at && self.open.len() < self.paths {
            self.widen(sample.contenders);
            self.settles_at = now + sample.latency + self.idle;
        } else if now - self.calm_since > rules.hold * self.idle {
            self.narrow(self.open.len().max(2) - 1);
            self.calm_since = now;
        }
    }

    fn add(&mut self, number: usize) -> bool {
        let is_new = self.open.iter().all(|path| path.number != number);
        self.open.extend(is_new.then_some(Path { number, latency: self.idle, credit: 0.0 }));
        is_new
    }

    fn widen(&mut self, contenders: u32) {
        if self.rules.recalls && self.open.len() == 1 {
            let is_like = |other: u32| {
                5 * (other & contenders).count_ones() >= 4 * (other | contenders).count_ones()
            };
            let known =
                self.cures.iter().position(|cure| is_like(cure.0)).map(|at| self.cures.remove(at));
            let cure = known.unwrap_or((contenders, Vec::new()));
            cure.1.iter().for_each(|&number| _ = self.add(number));
            self.cures.drain(..self.cures.len().saturating_sub(MEMORY - 1));
            self.cures.push(cure);
            if self.open.len() > 1 {
                return;
            }
        }
        // In rotation, so that the path that closed last is tried last.
        loop {
            self.newest = (self.newest + 1) % self.paths;
            if self.add(self.newest) {
                break;
            }
        }
        if let Some((_, cure)) = self.cures.last_mut().filter(|cure| cure.1.len() < self.open.len())
        {
            *cure = self.open.iter().map(|path| path.number).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends one packet in each unit of time, each of this latency, and returns the width after
    /// each.
    fn drive(
        metapath: &mut Metapath,
        times: std::ops::Range<u32>,
        latency: f64,
        contenders: u32,
    ) -> Vec<usize> {
        let step = |now| {
            let path = metapath.select(now);
            metapath.observe(PathSample { contenders, ..PathSample::new(path, latency) }, now);
            metapath.width(now)
        };
        times.map(f64::from).map(step).collect()
    }

    #[test]
    fn paths_open_until_the_metapath_is_fast_enough_and_close_when_idle_or_silent() {
        let mut metapath = Metapath::new(DrbRules::default(), 8, 1.0);
        assert_eq!(drive(&mut metapath, 0..500, 3.0, 0)[499], 3);
        assert_eq!([500.0, 600.0, 700.0].map(|now| metapath.width(now)), [3, 2, 1]);
        assert_eq!(drive(&mut metapath, 500..700, 1.0, 0)[199], 1);
    }

    #[test]
    fn a_path_of_three_times_the_round_trip_gets_a_third_as_much() {
        let mut metapath = Metapath::new(DrbRules::default(), 2, 1.0);
        let mut counts = [0, 0];
        for now in (0..1100).map(f64::from) {
            let path = metapath.select(now);
            metapath.observe(PathSample::new(path, [11.0, 3.0][path]), now);
            counts[path] += u32::from(now >= 100.0);
        }
        assert_eq!(counts, [250, 750]);
    }

    #[test]
    fn a_cure_is_recalled_for_the_same_contenders_only() {
        let first_step = |recalls, contenders| {
            let mut metapath = Metapath::new(DrbRules { recalls, ..DrbRules::default() }, 4, 1.0);
            assert!(drive(&mut metapath, 0..300, 20.0, 0b11111).contains(&2));
            drive(&mut metapath, 300..700, 1.0, 0);
            drive(&mut metapath, 700..800, 20.0, contenders).into_iter().find(|&width| width > 1)
        };
        assert_eq!(
            [first_step(true, 0b1111), first_step(true, 0b11), first_step(false, 0b11111)],
            [Some(4), Some(2), Some(2)]
        );
    }
}
