//! The packet engine against theory and against its slow twin. Every stretch of every run also
//! checks that no credit is lost or made.

mod hosts;
mod link;
mod order;
mod programs;
mod twins;

use hopweave_model::{
    Builder, EndpointId, Fabric, Flow, Guid, Lids, LinkType, NodeKind, Routing, Sl, Time,
};
use hopweave_route::{Request, RoutingEngine, Weave};
use hopweave_sim::{Measurement, Settings, Setup, Simulation, Steering, measure};
use hopweave_traffic::{Chooser, Job};

/// Settings that differ from the usual ones in what `change` does.
fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    change(&mut settings);
    settings
}

fn request(fabric: &Fabric) -> Request<'_> {
    Request::new(fabric, Lids::assign(fabric, 1).unwrap().addresses()).unwrap()
}

fn route(fabric: &Fabric) -> Routing {
    Weave.route(&request(fabric)).unwrap()
}

/// A job for each source, destination and SL.
fn flows(list: &[(usize, usize, u8)], load: f64) -> Vec<Job> {
    let job = |&(from, to, sl)| {
        let flow = Flow::new(EndpointId::new(from), EndpointId::new(to));
        Job { sl: Some(Chooser::always(Sl(sl))), ..Job::even(Vec::new(), Some(&[flow]), load) }
    };
    list.iter().map(job).collect()
}

/// Measures for this many microseconds, after a tenth as many.
fn measured(
    fabric: &Fabric,
    routing: &Routing,
    settings: &Settings,
    jobs: &[Job],
    us: Option<u64>,
) -> Measurement {
    let mut simulation: Simulation =
        Simulation::new(Setup { fabric, routing, steering: &Steering::Tables, settings, jobs })
            .unwrap();
    measure(
        &mut simulation,
        Time::ns(100 * us.unwrap_or(0)),
        us.map(|us| Time::ns(1000 * us)),
        &|_| {},
    )
    .unwrap()
}

fn steady(fabric: &Fabric, settings: &Settings, jobs: &[Job]) -> Measurement {
    measured(fabric, &route(fabric), settings, jobs, Some(2000))
}

/// Two switches joined by one cable, with hosts on links of these types.
fn dumbbell(left: &[&str], trunk: &str, right: &[&str]) -> Fabric {
    let mut builder = Builder::default();
    let link = |text| LinkType::parse(text).unwrap();
    let switches = [1, 2].map(|guid| builder.add(NodeKind::Switch, Guid(guid), "switch").unwrap());
    builder.join((switches[0], 1), (switches[1], 1), link(trunk)).unwrap();
    let hosts = left.iter().map(|text| (0, text)).chain(right.iter().map(|text| (1, text)));
    for ((side, text), number) in hosts.zip(2..) {
        let host =
            builder.add(NodeKind::Adapter, Guid(16 * u64::from(number)), &format!("h{number}"));
        builder.join((switches[side], number), (host.unwrap(), 1), link(text)).unwrap();
    }
    builder.build().0
}

/// In Gb/s, within 1%.
#[track_caller]
fn assert_rates(run: &Measurement, expected: &[f64]) {
    let rates: Vec<_> = run.totals.flows.iter().map(|flow| flow.gbps(run.duration)).collect();
    assert_eq!(rates.len(), expected.len());
    assert!(
        rates.iter().zip(expected).all(|(got, due)| (got - due).abs() <= 0.01 * due),
        "{rates:?}"
    );
}
