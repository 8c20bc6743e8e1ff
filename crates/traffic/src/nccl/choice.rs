//! Ring or tree, and by which protocol. NCCL takes whichever it expects to be the fastest, and the
//! figures here are those of its release 2.14 (`src/graph/tuning.cc` and `src/enqueue.cc`). None is
//! fitted. LL128 is left out, since NCCL allows it only on some servers.

/// How servers are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Ring,
    Tree,
}

/// How a receiver learns that data has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    /// A flag beside each word, which doubles the bytes.
    LowLatency,
    /// A flag after each chunk, behind a memory fence.
    Simple,
}

/// The channels that share one adapter.
pub(super) const CHANNELS: u64 = 2;

/// The part of its usual rate that NCCL expects of a tree, in tenths, for each power of two from
/// 64 B. Beyond them it expects all.
const LOW_LATENCY_TENTHS: [u8; 19] = [10, 10, 10, 10, 9, 8, 7, 7, 7, 7, 6, 5, 4, 4, 5, 6, 7, 8, 9];
const SIMPLE_TENTHS: [u8; 23] =
    [9, 9, 9, 9, 9, 9, 9, 8, 7, 6, 6, 5, 5, 5, 5, 6, 7, 8, 7, 7, 8, 9, 9];

/// An all-reduce to be done.
#[derive(Clone, Copy, Debug)]
pub(super) struct Task {
    pub bytes: u64,
    pub servers: usize,
    /// In each server.
    pub gpus: usize,
    pub link_gbps: f64,
}

/// A way to do it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Choice {
    pub shape: Shape,
    pub protocol: Protocol,
}

/// What NCCL expects, in µs.
pub(super) struct Latencies {
    base: f64,
    /// Of a hop within a server, and of one between two.
    pub within: f64,
    pub between: f64,
}

impl Choice {
    pub fn new(task: Task) -> Self {
        let protocols = [Protocol::LowLatency, Protocol::Simple];
        let with = |shape| protocols.map(|protocol| Self { shape, protocol });
        let all = [Shape::Tree, Shape::Ring].into_iter().flat_map(with);
        all.min_by(|a, b| a.expected_us(task).total_cmp(&b.expected_us(task))).expect("four")
    }

    pub fn latencies(self) -> Latencies {
        match (self.shape, self.protocol) {
            (Shape::Tree, Protocol::LowLatency) => {
                Latencies { base: 4.4, within: 0.94, between: 5.0 }
            }
            (Shape::Tree, Protocol::Simple) => Latencies { base: 0.0, within: 28.0, between: 28.0 },
            (Shape::Ring, Protocol::LowLatency) => {
                Latencies { base: 3.6, within: 0.85, between: 2.7 }
            }
            (Shape::Ring, Protocol::Simple) => Latencies { base: 8.4, within: 3.4, between: 9.6 },
        }
    }

    fn expected_us(self, Task { bytes, servers, gpus, link_gbps }: Task) -> f64 {
        let Latencies { base, within, between } = self.latencies();
        let is_simple = self.protocol == Protocol::Simple;
        let ranks = (servers * gpus) as f64;
        // In bytes for each µs. NCCL counts a link of 100 Gb/s as 12 GB/s.
        let adapters = 120.0 * link_gbps * gpus as f64;
        if self.shape == Shape::Ring {
            let steps = 2.0 * (ranks - 1.0);
            let crossings = 2.0 * servers as f64;
            let latency = base + (steps - crossings) * within + crossings * between;
            let plateau = if is_simple && bytes as f64 >= 4096.0 * ranks { 1.9 } else { 1.0 };
            let rate = adapters * ranks / steps / if is_simple { 1.0 } else { 4.0 };
            return plateau * latency + bytes as f64 / rate;
        }
        let tenths: &[u8] = if is_simple { &SIMPLE_TENTHS } else { &LOW_LATENCY_TENTHS };
        let tenths = tenths.get((bytes / 64).max(1).ilog2() as usize).map_or(10, |&own| own);
        // An adapter sends its part twice, but only once if there is just one other server.
        let copies = if servers == 2 { 1.0 } else { 2.0 };
        let rate =
            0.092 * f64::from(tenths) * adapters / copies / if is_simple { 1.0 } else { 3.8 };
        let depth = (gpus - 1) as f64 * within + f64::from(servers.ilog2()) * between;
        base + 2.0 * depth + bytes as f64 / rate
    }

    /// The bytes on the wire for each byte of data.
    pub fn inflation(self) -> u64 {
        if self.protocol == Protocol::Simple { 1 } else { 2 }
    }

    /// The data that a channel of a tree passes on at a time.
    pub fn chunk(self, Task { bytes, servers, gpus, .. }: Task) -> u64 {
        let is_simple = self.protocol == Protocol::Simple;
        // A channel is used only if all its threads have work.
        let least = if is_simple { 32 << 10 } else { 4 << 10 };
        let share = bytes.div_ceil((bytes / least).clamp(1, CHANNELS * gpus as u64));
        if !is_simple {
            return share.min(32 << 10);
        }
        let depth = gpus as u64 - 1 + u64::from(servers.ilog2());
        let mut chunk = 512 << 10;
        for (chunks, smallest) in [(8 * depth, 128 << 10), (4 * depth, 64 << 10), (depth, 32 << 10)]
        {
            while share / chunk < chunks && chunk > smallest {
                chunk /= 2;
            }
        }
        share.min(chunk)
    }
}
