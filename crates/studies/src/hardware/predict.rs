//! The time of each run, from the packet engine.

use std::collections::{BTreeMap, HashMap};

use hopweave_experiment::{Constants, Hosts, JobSpec, Network, Scenario, Traffic, simulate_with};
use hopweave_formats::{Benchmark, BenchmarkRun, Beside};
use hopweave_model::Diagnostic;
use hopweave_traffic::{Algorithm, Arrivals, NvLink, Pattern, Program, Work};
use rayon::prelude::*;

use super::machine::{GPUS, Seating};
use crate::us;

const MTU: u64 = 4096;

/// The fewest packets to which a message is cut down.
const LEAST_PACKETS: u64 = 8;

/// What one simulation gives, or a run's extrapolation from two.
#[derive(Clone, Copy)]
pub(super) struct Prediction {
    pub us: f64,
    /// What NCCL chose.
    pub algorithm: Option<&'static str>,
    pub is_extrapolated: bool,
}

/// One simulation on a known network.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Trial {
    benchmark: Benchmark,
    beside: Option<Beside>,
    bytes: u64,
    thinning: u64,
}

impl Trial {
    /// The run with its bulk divided by a factor. Only an all-reduce has choices to keep.
    fn of(run: &BenchmarkRun, factor: u64) -> Self {
        let BenchmarkRun { benchmark, beside, bytes, .. } = *run;
        match benchmark {
            Benchmark::AllReduce => Self { benchmark, beside, bytes, thinning: factor },
            _ => Self { benchmark, beside, bytes: bytes.div_ceil(factor), thinning: 1 },
        }
    }

    fn run(
        self,
        base: &Scenario,
        seating: Seating,
        network: &Network,
    ) -> Result<Prediction, Diagnostic> {
        let [own, other] = seating.hosts();
        let algorithm = match self.benchmark {
            // Between two hosts this is one message each way.
            Benchmark::Send => Algorithm::AllGather,
            Benchmark::AllReduce => Algorithm::NcclAllReduce,
            Benchmark::AllToAll => Algorithm::NcclAllToAll,
        };
        let timed = JobSpec::default().traffic(Traffic::Application(algorithm));
        let mut jobs = vec![timed.hosts(Hosts::Next(own)).message(self.bytes)];
        if let Some(beside) = self.beside {
            let (pattern, load) = match beside {
                // MPI's receiver asks for each long message, so those on other nodes together send
                // no more than its link carries.
                Beside::Incast => (Pattern::Incast(None), 1.0 / (other - usize::from(GPUS)) as f64),
                // An exchange in pairs is a shift at any one time.
                Beside::AllToAll => (Pattern::Shift(None), 1.0),
            };
            let job = JobSpec::default().traffic(Traffic::Pattern(pattern)).message(128 << 10);
            jobs.push(job.load(load).arrivals(Arrivals::Even).hosts(Hosts::Next(other)));
            // The other job has filled the buffers by then.
            jobs[0].start = Some(us(1000));
        }
        let report = simulate_with(&base.with_jobs(jobs), network, 1, &|_| {}, &|jobs, _| {
            if let Work::Program(Program::Application(application)) = &mut jobs[0].work {
                application.thin(self.thinning);
            }
            Ok(())
        })?;
        let job = &report.jobs[0];
        let ns = job.completion_ns.ok_or_else(|| {
            let help = "the second job starves it: leave this row out";
            Diagnostic::error("sim::never-finishes", "the benchmark does not finish", help)
        })?;
        Ok(Prediction { us: ns / 1000.0, algorithm: job.algorithm, is_extrapolated: false })
    }
}

/// The power of two that brings a run down to about this many packets.
fn factor(run: &BenchmarkRun, packets: u64) -> u64 {
    let nodes = run.seats.len() as u64;
    let (messages, each) = match run.benchmark {
        Benchmark::Send => (2, run.bytes),
        Benchmark::AllReduce => (8 * nodes * nodes, run.bytes / (4 * nodes)),
        Benchmark::AllToAll => (16 * nodes * nodes, run.bytes),
    };
    // A second job adds chance, which extrapolation multiplies.
    let packets = if run.beside.is_some() { 8 * packets } else { packets };
    let affordable = (packets / messages).max(LEAST_PACKETS) * MTU;
    1 << (each / affordable).max(1).ilog2()
}

/// Runs, with the network of each.
pub(super) struct Predictor<'a> {
    runs: Vec<&'a BenchmarkRun>,
    /// Each with the places of its runs.
    networks: Vec<(Seating<'a>, Network, Vec<usize>)>,
    seed: u64,
}

impl<'a> Predictor<'a> {
    pub fn new(runs: Vec<&'a BenchmarkRun>, seed: u64) -> Result<Self, Diagnostic> {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for (place, run) in runs.iter().enumerate() {
            places.entry(Seating::of(run)?).or_default().push(place);
        }
        let mut networks = Vec::new();
        for (seating, places) in places {
            networks.push((seating, seating.network()?, places));
        }
        Ok(Self { runs, networks, seed })
    }

    /// A run of more than about `packets` is simulated at two smaller sizes, and extrapolated.
    pub fn predict(
        &self,
        constants: Constants,
        packets: u64,
    ) -> Result<Vec<Prediction>, Diagnostic> {
        // The networks are loaded already, so this name is only ever quoted.
        let base = Scenario::default().fabric("Leonardo".into());
        let base = base.seed(self.seed).with_constants(constants);
        let base = base.nvlink(Some(NvLink::USUAL_GBPS));
        // Runs of many sizes come down to the same trials.
        let mut trials = HashMap::new();
        for (number, (_, _, places)) in self.networks.iter().enumerate() {
            for run in places.iter().map(|&place| self.runs[place]) {
                let factor = factor(run, packets);
                trials.entry((number, Trial::of(run, factor))).or_insert(run.line);
                if factor > 1 {
                    trials.entry((number, Trial::of(run, 2 * factor))).or_insert(run.line);
                }
            }
        }
        let simulate = |(&key @ (number, trial), &line): (&(usize, Trial), &u32)| {
            let (seating, network, _) = &self.networks[number];
            Ok((key, trial.run(&base, *seating, network).map_err(|error| error.at(line))?))
        };
        let trials = Vec::from_iter(&trials);
        let results: HashMap<_, _> = trials
            .into_par_iter()
            .with_max_len(1)
            .map(simulate)
            .collect::<Result<_, Diagnostic>>()?;
        let mut predictions = BTreeMap::new();
        for (number, (_, _, places)) in self.networks.iter().enumerate() {
            for &place in places {
                let run = self.runs[place];
                let factor = factor(run, packets);
                let mut prediction: Prediction = results[&(number, Trial::of(run, factor))];
                if factor > 1 {
                    let half = prediction.us - results[&(number, Trial::of(run, 2 * factor))].us;
                    prediction.us += 2.0 * half.max(0.0) * (factor - 1) as f64;
                    prediction.is_extrapolated = true;
                }
                predictions.insert(place, prediction);
            }
        }
        Ok(predictions.into_values().collect())
    }
}
