//! One packet simulation, from a scenario to its report.

mod adaptive;
mod custom;
mod hardware;
mod jobs;
mod lanes;
mod network;
mod order;
mod report;
mod senders;

use hopweave_model::{Diagnostic, Fabric, Time, counted};
use hopweave_report::Progress;
use hopweave_sim::{Settings, Setup, Simulation, Steering, SwitchModel, measure};
use hopweave_traffic::{Job, Program, Verb, Work};

pub use self::custom::Custom;
use self::hardware::Hardware;
use self::jobs::{Wish, placer};
pub use self::lanes::USUAL_VLS;
pub use self::network::Network;
use self::network::Wanted;
pub use self::order::OrderReport;
pub use self::report::{FlowRate, SimReport};
use crate::scenario::{Scenario, View};

/// The most packets that a run may make: days of work.
const MAX_PACKETS: f64 = 1e11;

/// By default a run is measured for about this many packets at full load.
const USUAL_PACKETS: u64 = 400_000;

/// Threads pay only where each has this many ports.
const PORTS_PER_THREAD: usize = 8_000;

/// A scenario whose values are all well formed.
struct Parsed<'a> {
    wanted: Wanted,
    hardware: Hardware<'a>,
    jobs: Vec<Wish<'a>>,
    warmup: Option<Time>,
    duration: Option<Time>,
    threads: Option<usize>,
    links: usize,
}

impl<'a> Parsed<'a> {
    fn new(scenario: &'a Scenario) -> Result<Self, Diagnostic> {
        let keys = scenario.view();
        let length = |text: &str| {
            Some(Time::parse(text)?).filter(|&time| time > Time(0)).ok_or("give a time above zero")
        };
        let links = |text: &str| {
            if text == "all" {
                Ok(usize::MAX)
            } else {
                text.parse().map_err(|_| "give a count, or all")
            }
        };
        Ok(Self {
            wanted: Wanted::new(keys)?,
            hardware: Hardware::new(keys)?,
            jobs: scenario.jobs().into_iter().map(Wish::new).collect::<Result<_, _>>()?,
            warmup: keys.get("warmup", Time::parse)?,
            duration: keys.get("duration", length)?,
            threads: keys.number("threads", 1..=u16::MAX.into())?.map(|threads| threads as usize),
            links: keys.get("links", links)?.unwrap_or(5),
        })
    }
}

impl Scenario {
    /// Refuses what is wrong whatever the fabric, without loading that.
    pub fn validate(&self) -> Result<(), Diagnostic> {
        Parsed::new(self).map(drop)
    }
}

/// Long enough for buffers to fill and for a fair sample, and no less than many crossings of the
/// slowest cable.
fn usual_duration(fabric: &Fabric, settings: &Settings, jobs: &[Job]) -> Time {
    let packet = settings.packet_time(fabric).0;
    let slowest =
        settings.cable_delays.iter().map(|cable| cable.1).fold(settings.link_delay, Time::max)
            + settings.switch_delay;
    let message = |job: &Job| {
        if let Work::Offer(offer) = &job.work {
            offer.message.unwrap_or(0) / u64::from(settings.mtu)
        } else {
            0
        }
    };
    let packets = (USUAL_PACKETS / fabric.hosts().len().max(1) as u64).clamp(450, 30_000);
    // Congestion control settles over many periods of its timer.
    let packets = packets
        .max(if settings.throttles && settings.congestion.is_some() { 15_000 } else { 0 })
        .max(15 * u64::from(settings.buffer / settings.packet()))
        .max(20 * jobs.iter().map(message).max().unwrap_or(0));
    Time(packets.saturating_mul(packet).clamp(60 * slowest.0, 1 << 56))
        + jobs.iter().map(|job| job.start).max().unwrap_or_default()
}

fn refuse_endless(
    keys: View,
    fabric: &Fabric,
    settings: &Settings,
    jobs: &[Job],
    end: Time,
) -> Result<(), Diagnostic> {
    let mtu = f64::from(settings.mtu);
    let of_program = |job: &Job| match &job.work {
        Work::Offer(_) => 0.0,
        Work::Program(Program::Application(application)) => {
            application.volume().0 + application.volume().1 / mtu
        }
        Work::Program(Program::Trace(trace)) => trace
            .operations
            .iter()
            .filter(|op| op.verb == Verb::Send)
            .map(|op| op.amount as f64 / mtu)
            .sum(),
    };
    let of_offer = |job: &Job| match &job.work {
        Work::Offer(offer) => {
            let bytes =
                offer.message.map_or(settings.mtu, |bytes| bytes.min(settings.mtu.into()) as u32)
                    + settings.header;
            let time =
                offer.stop.map_or(end, |stop| stop.min(end)).0.saturating_sub(job.start.0) as f64;
            let each = |&(host, share): &(_, f64)| {
                share
                    / settings.rate_of(fabric, fabric.endpoint(host).port).time_for(bytes).0 as f64
            };
            offer.load * time * job.senders().iter().map(each).sum::<f64>()
        }
        Work::Program(_) => 0.0,
    };
    let packets: f64 = jobs.iter().map(|job| of_program(job) + of_offer(job)).sum();
    if packets > MAX_PACKETS {
        let message = format!(
            "the run would make about {packets:.0e} packets, above the limit of {MAX_PACKETS:.0e}"
        );
        return Err(keys.place(
            &["duration", "message"],
            Diagnostic::error(
                "input::too-large",
                message,
                "shorten it; a millisecond is long for a fabric",
            ),
        ));
    }
    Ok(())
}

/// A scenario's jobs with their names.
pub fn jobs_of(scenario: &Scenario, fabric: &Fabric) -> Result<Vec<(String, Job)>, Diagnostic> {
    let Parsed { wanted, jobs, .. } = Parsed::new(scenario)?;
    let mut placer = placer(fabric);
    let all = jobs.iter().zip(scenario.jobs()).enumerate();
    all.map(|(number, (wish, keys))| {
        Ok((report::job_name(keys, number), wish.job(&mut placer, wanted.seed, number)?))
    })
    .collect()
}

/// The MTU that a scenario sets.
pub fn mtu_of(scenario: &Scenario) -> Result<u32, Diagnostic> {
    Ok(Hardware::new(scenario.view())?.settings.mtu)
}

/// Runs a scenario on its network. `spare_threads` is how many it may take if it does not say.
pub fn simulate(
    scenario: &Scenario,
    network: &Network,
    spare_threads: usize,
    progress: Progress,
) -> Result<SimReport, Diagnostic> {
    simulate_with(scenario, network, spare_threads, progress, &|_, _| Ok(()))
}

/// The most that a scenario's fabric delivers at any load. Throughput can fall past saturation, so
/// this bisects for the highest load that is carried, in `steps` runs after one at full load.
pub fn peak_load(scenario: &Scenario, network: &Network, steps: usize) -> Result<f64, Diagnostic> {
    let accepted = |load: f64| {
        simulate(&scenario.with(&format!("load={load} arrivals=random")), network, 1, &|_| {})
            .map(|run| run.accepted_load)
    };
    let mut peak = accepted(1.0)?;
    let mut low = 0.8 * peak;
    let mut high = (10.0 * peak).clamp(0.05, 1.0);
    for _ in 0..steps {
        let load = (low.max(high / 16.0) * high).sqrt();
        let carried = accepted(load)?;
        (peak, low, high) = if carried > 0.97 * load {
            (peak.max(carried), load, high)
        } else {
            (peak.max(carried), low, load)
        };
    }
    Ok(peak)
}

/// The settings that a scenario has on its network.
pub fn settings_of(scenario: &Scenario, network: &Network) -> Result<Settings, Diagnostic> {
    Hardware::new(scenario.view())?.on(network, scenario.view())
}

/// A last word on a scenario's jobs and settings.
type Adjust<'a> = dyn Fn(&mut [Job], &mut Settings) -> Result<(), Diagnostic> + 'a;

/// As [`simulate`], with that last word.
pub fn simulate_with(
    scenario: &Scenario,
    network: &Network,
    spare_threads: usize,
    progress: Progress,
    adjust: &Adjust,
) -> Result<SimReport, Diagnostic> {
    let keys = scenario.view();
    let fabric = &network.subnet.fabric;
    let routing = &network.routing;
    let Parsed { wanted, hardware, jobs, warmup, duration, threads, links } =
        Parsed::new(scenario)?;
    let mut placer = placer(fabric);
    let mut jobs: Vec<_> = jobs
        .iter()
        .enumerate()
        .map(|(number, wish)| wish.job(&mut placer, wanted.seed, number))
        .collect::<Result<_, _>>()?;
    network
        .classes
        .iter()
        .try_for_each(|classes| classes.assign(&mut jobs))
        .map_err(|error| keys.place(&["sl-policy"], error))?;
    let injects_anywhere = hardware.injects_anywhere;
    let mut settings = hardware.on(network, keys)?;
    adjust(&mut jobs, &mut settings)?;
    settings.seed = wanted.seed;
    settings.threads =
        threads.unwrap_or(spare_threads.min(fabric.ports().len() / PORTS_PER_THREAD));

    let sls: Vec<_> = jobs
        .iter()
        .flat_map(|job| {
            job.sl.as_ref().map_or_else(|| routing.sls.in_use(), |chooser| chooser.sls.clone())
        })
        .collect();
    let used = match &network.steering {
        Steering::Router(router) => router.vls(),
        _ => routing.sl2vl.lanes_between_switches(fabric, &sls),
    };
    if wanted.vls.is_some_and(|vls| vls < used) {
        return Err(keys
            .refuse("vls", format!("the routing and the jobs' SLs need {}", counted(used, "VL"))));
    }
    let has_connections = settings.has_connections();
    if has_connections && injects_anywhere == Some(true) {
        return Err(keys.refuse(
            "inject",
            "congestion control, several paths and order need each flow on its own SL's lane",
        ));
    }
    let is_textbook = !has_connections
        && settings.switch == SwitchModel::Fifo
        && settings.arbitration.is_none()
        && jobs.iter().all(|job| job.sl.is_none());
    settings.any_of_vls = Some(wanted.vls.unwrap_or(used))
        .filter(|&vls| vls > 1 && injects_anywhere.unwrap_or(is_textbook));

    let has_programs = jobs.iter().any(|job| matches!(job.work, Work::Program(_)));
    let usual = (!has_programs).then(|| usual_duration(fabric, &settings, &jobs));
    let warmup = warmup.or(usual.map(|usual| Time(usual.0 / 3))).unwrap_or_default();
    let duration = duration.or(usual);
    let last_start = jobs.iter().map(|job| job.start).max().unwrap_or_default();
    refuse_endless(keys, fabric, &settings, &jobs, warmup + duration.unwrap_or(last_start))?;

    let setup =
        Setup { fabric, routing, steering: &network.steering, settings: &settings, jobs: &jobs };
    let mut simulation: Simulation = Simulation::new(setup)
        .map_err(|error| keys.place(&["vlarb-low", "vlarb-high", "opensm-conf"], error))?;
    let end = duration.map(|duration| format!(" of {}", warmup + duration)).unwrap_or_default();
    let measured = measure(&mut simulation, warmup, duration, &|now| {
        progress(&format!("simulating: {now}{end}"))
    });
    let trace = scenario
        .jobs()
        .into_iter()
        .zip(&jobs)
        .find(|(_, job)| matches!(job.work, Work::Program(Program::Trace(_))));
    let measured =
        measured.map_err(|error| match trace.and_then(|(keys, _)| keys.text("traffic")) {
            Some(file) if error.line.is_some() => error.in_file(file),
            _ => error,
        })?;
    let mut report = SimReport::new(scenario, network, setup, warmup, &measured, links);
    report.warnings.append(&mut placer.warnings);
    Ok(report)
}
