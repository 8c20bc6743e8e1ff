//! Short runs of the packet engine at full load, which show what head-of-line blocking costs.

use hopweave_audit::Prediction;
use hopweave_load::Workload;
use hopweave_model::{Diagnostic, Fabric, Flow, Random, Routing, Time};
use hopweave_report::SimulatedTraffic::{self, Given, Permutation, Uniform};
use hopweave_sim::{Settings, Setup, Simulation, Steering};
use hopweave_traffic::{Job, random_permutation};
use rayon::prelude::*;

/// In packet times of the usual host link. Buffers fill along the longest route within the first.
const WARMUP: u64 = 150;
const WINDOW: u64 = 250;
/// Small fabrics are measured for longer, up to this many packets in all.
const PACKETS: u64 = 200_000;

/// Simulates all-to-all, one random permutation, and the workload if there is one.
pub(crate) fn predict(
    fabric: &Fabric,
    routing: &Routing,
    workload: Option<&Workload>,
    seed: u64,
) -> Result<Vec<Prediction>, Diagnostic> {
    let settings = &Settings { seed, ..Settings::default() };
    let packet = settings.packet_time(fabric).0;
    let window = (PACKETS / fabric.hosts().len().max(1) as u64).clamp(WINDOW, 10 * WINDOW);
    let run = |&(traffic, flows): &(SimulatedTraffic, Option<&[Flow]>)| {
        let own_rates = fabric.hosts().map(|host| fabric.line_rate(host, host).gbps());
        let asked: f64 =
            flows.map_or(own_rates.sum(), |flows| Flow::demands(fabric, flows).iter().sum());
        let jobs = &[Job::even(fabric.hosts().collect(), flows, 1.0)];
        let duration = Time(window * packet);
        let setup = Setup { fabric, routing, steering: &Steering::Tables, settings, jobs };
        let mut simulation: Simulation = Simulation::new(setup)?;
        simulation.run(Time(WARMUP * packet));
        simulation.start_measuring();
        simulation.run(simulation.now() + duration);
        let totals = simulation.totals();
        let mean_rate = (totals.measured().gbps(duration) / asked).min(1.0);
        let duration_ns = duration.as_ns();
        Ok(Prediction { traffic, mean_rate, duration_ns, packets: totals.packets })
    };
    let permutation = random_permutation(fabric, &mut Random::new(seed, "permutations", 0));
    let mut cases = vec![(Uniform, None), (Permutation, Some(&permutation[..]))];
    cases.extend(workload.map(|workload| (Given, Some(&workload.flows[..]))));
    cases.retain(|_| fabric.hosts().len() > 1);
    cases.par_iter().map(run).collect()
}
