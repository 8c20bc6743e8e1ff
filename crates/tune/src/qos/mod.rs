//! Service levels on a real subnet: the options that set them up, and what a job then gets.

mod check;
mod classes;
mod jobs;
mod plan;
mod rank;

use hopweave_load::{Loaded, Site};
use hopweave_model::{Arbitration, Diagnostic, EndpointId, Flow, Sl, Time, Vl};
use hopweave_route::{MinHop, RoutingEngine};
use hopweave_sim::{Settings, Setup, Simulation, Steering, measure};
use hopweave_traffic::{Chooser, Job};

pub use self::check::{LaneCheck, LaneSources};
pub use self::jobs::job_sls;
pub use self::plan::LanePlan;
pub use self::rank::{PolicyScore, rank_policies};

/// The share of one link that each of these VLs gets when all are busy with full packets, by the
/// packet engine. A VL without a weight gets none.
fn shares(arbitration: Option<&Arbitration>, vls: &[Vl], mtu: u32) -> Result<Vec<f64>, Diagnostic> {
    let subnet =
        Loaded::whole(format!("switch:ports={}", vls.len() + 2).as_ref(), &Site::default())?;
    let fabric = &subnet.fabric;
    let routing = MinHop.route(&subnet.request()?)?;
    let is_served = |vl: Vl| arbitration.is_none_or(|tables| tables.serves(vl));
    let job = |(&vl, sender): (&Vl, usize)| {
        let flow = Flow::new(EndpointId::new(sender), EndpointId::new(0));
        is_served(vl).then(|| Job {
            sl: Some(Chooser::always(Sl(vl.0))),
            ..Job::even(Vec::new(), Some(&[flow]), 1.0)
        })
    };
    let jobs = &Vec::from_iter(vls.iter().zip(1..).filter_map(job));
    if jobs.is_empty() {
        return Ok(vec![0.0; vls.len()]);
    }
    let settings = &Settings { mtu, arbitration: arbitration.cloned(), ..Settings::default() };
    let mut simulation: Simulation = Simulation::new(Setup {
        fabric,
        routing: &routing,
        steering: &Steering::Tables,
        settings,
        jobs,
    })?;
    let packet = settings.packet_time(fabric).0;
    let totals =
        measure(&mut simulation, Time(1000 * packet), Some(Time(100_000 * packet)), &|_| {})?
            .totals;
    let mut shares =
        totals.flows.iter().map(|flow| flow.packets as f64 / totals.measured().packets as f64);
    Ok(vls
        .iter()
        .map(|&vl| if is_served(vl) { shares.next().unwrap_or(0.0) } else { 0.0 })
        .collect())
}
