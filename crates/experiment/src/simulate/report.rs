//! The result of a simulation, under the names that reports use.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hopweave_model::{
    Adaptivity, CongestionControl, Diagnostic, EndpointId, PortId, Time, counted,
};
use hopweave_report::LinkReport;
use hopweave_sim::{Estimate, FlowTally, Measurement, Outcome, Setup, Steering};
use hopweave_traffic::{Job, Work};
use serde::Serialize;

use super::Network;
use super::order::OrderReport;
use crate::scenario::Scenario;

/// The version of a result's format.
const FORMAT: u32 = 1;

/// From a packet's creation to the arrival of its last byte. All are missing if none arrived.
#[derive(Clone, Debug, Serialize)]
pub struct Latency {
    pub mean: Option<f64>,
    /// Half the width of the mean's 95% confidence interval.
    pub ci95: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
}

/// One flow, or all that one rank sends.
#[derive(Clone, Debug, Serialize)]
pub struct FlowRate {
    /// Its job.
    pub job: String,
    /// The sender.
    pub source: String,
    /// The receiver, if it has just one.
    pub destination: Option<String>,
    /// Its SL, if it has one receiver.
    pub sl: Option<u8>,
    /// What it offers while measured, as a fraction of its sender's link.
    pub offered_load: Option<f64>,
    /// What it delivers, likewise.
    pub rate: f64,
    /// The same in Gb/s, headers included.
    pub gbps: f64,
    /// The mean latency of its packets.
    pub latency_ns: Option<f64>,
}

/// One job.
#[derive(Clone, Debug, Serialize)]
pub struct JobReport {
    pub name: String,
    pub traffic: String,
    pub senders: usize,
    /// As fractions of its senders' links, over all the measured time.
    pub offered_load: Option<f64>,
    pub accepted_load: f64,
    pub latency_ns: Option<f64>,
    /// From its start to its end, if it is an application and has finished.
    pub completion_ns: Option<f64>,
}

/// One direction of a cable while measuring.
#[derive(Clone, Debug, Serialize)]
pub struct LinkUse {
    #[serde(flatten)]
    pub link: LinkReport,
    /// The parts of the time in which it sent, and in which it had data and could not.
    pub busy: f64,
    pub waiting: f64,
    /// In words of 4 bytes.
    pub port_xmit_data: u64,
    /// In ticks, each the time of one byte on one lane.
    pub port_xmit_wait: u64,
}

/// One link on the followed packet's way, with times from its creation.
#[derive(Clone, Debug, Serialize)]
pub struct FollowedHop {
    #[serde(flatten)]
    pub link: LinkReport,
    /// Beyond the switch's own delay.
    pub waited_ns: f64,
    pub first_byte_out_ns: f64,
    pub last_byte_in_ns: f64,
}

/// What a simulation gives.
#[derive(Clone, Debug, Serialize)]
pub struct SimReport {
    format_version: u32,
    /// The release that made it.
    pub version: &'static str,
    /// The keys that were set.
    pub scenario: Scenario,
    /// The seed.
    pub seed: u64,
    /// The engine, or what stood in for one.
    pub engine: String,
    /// What this run did that stock hardware cannot.
    pub simulation_only: Vec<&'static str>,
    /// `steady`, `saturated`, `finished` or `deadlock`.
    pub outcome: &'static str,
    /// Not measured.
    pub warmup_ns: f64,
    /// Measured.
    pub duration_ns: f64,
    /// As a fraction of the links of the hosts that send. Applications offer no set load.
    pub offered_load: Option<f64>,
    /// What was delivered, likewise.
    pub accepted_load: f64,
    /// Half the width of its 95% confidence interval, by batch means.
    pub accepted_load_ci95: Option<f64>,
    /// The same in Gb/s, headers included.
    pub accepted_gbps: f64,
    /// Of packets.
    pub latency_ns: Latency,
    /// By the mean packet.
    pub switches_crossed: Option<f64>,
    /// When the last application finished, if all did.
    pub completion_ns: Option<f64>,
    /// Delivered, the warm-up included.
    pub packets: u64,
    /// Lost to a missing entry, a dead port, VL15 or a forwarding loop.
    pub dropped: u64,
    /// The part of the packets that a later one of their flow overtook, unless random ports leave
    /// that uncounted.
    pub arrived_out_of_order: Option<f64>,
    /// The same, as the receiver's application sees them.
    pub delivered_out_of_order: Option<f64>,
    /// How far, and what it cost, where packets can pass each other.
    pub order: Option<OrderReport>,
    /// The part of the packets that a switch marked with FECN.
    pub marked: f64,
    /// Acknowledgements and congestion notifications, for each packet of data.
    pub replies: f64,
    /// Under DRB: the open paths of a mean pair of hosts while measuring.
    pub open_paths: Option<f64>,
    /// The same through the whole run, as pairs of a time in ns and a mean.
    pub open_paths_over_time: Vec<(f64, f64)>,
    /// By port: the rise of its counters while measuring.
    #[serde(skip)]
    pub(crate) counters: Vec<hopweave_sim::PortCounters>,
    /// The settings of congestion control, where it was on.
    #[serde(skip)]
    pub congestion: Option<CongestionControl>,
    /// By all packets.
    pub link_crossings: u64,
    /// Depends on which packet reached whom, and when.
    pub digest: String,
    /// Jain's index of the parts of their offers that flows get: 1 if all get the same.
    pub fairness: Option<f64>,
    /// The flow that gets the least part of its offer.
    pub slowest_flow: Option<FlowRate>,
    /// In the scenario's order.
    pub jobs: Vec<JobReport>,
    /// The most used first.
    pub busiest_links: Vec<LinkUse>,
    /// The links of a deadlock. Each waits for the next, and the last for the first.
    pub cycle: Vec<LinkReport>,
    /// The way of the followed packet.
    pub followed: Vec<FollowedHop>,
    /// Job by job, and in a file's order.
    pub flows: Vec<FlowRate>,
    /// What the user should know.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

pub(super) fn job_name(keys: crate::scenario::View, number: usize) -> String {
    keys.text("name").map_or(format!("job{}", number + 1), str::to_owned)
}

struct Reporter<'a> {
    setup: Setup<'a>,
    warmup: Time,
    measured: &'a Measurement,
}

impl Reporter<'_> {
    fn gbps_of(&self, host: EndpointId) -> f64 {
        self.setup.settings.rate_of(self.setup.fabric, self.setup.fabric.endpoint(host).port).gbps()
    }

    /// The hosts that send in these jobs, and their links' rates together.
    fn capacity(&self, jobs: &[Job]) -> (usize, f64) {
        let senders: BTreeSet<_> =
            jobs.iter().flat_map(Job::senders).map(|(host, _)| host).collect();
        (
            senders.len(),
            senders.into_iter().map(|host| self.gbps_of(host)).sum::<f64>().max(f64::MIN_POSITIVE),
        )
    }

    /// A job's load, as a mean over the measured time.
    fn offered(&self, job: &Job) -> Option<f64> {
        let Work::Offer(offer) = &job.work else { return None };
        let from = job.start.max(self.warmup);
        let end = self.warmup + self.measured.duration;
        Some(
            offer.load
                * (offer.stop.map_or(end, |stop| stop.min(end)).0.saturating_sub(from.0) as f64
                    / self.measured.duration.0.max(1) as f64),
        )
    }

    fn link(&self, port: PortId, vl: Option<u8>) -> LinkReport {
        LinkReport {
            vl,
            gbps: self.setup.settings.rate_of(self.setup.fabric, port).gbps(),
            ..LinkReport::new(self.setup.fabric, port)
        }
    }

    fn busiest_links(&self, count: usize) -> Vec<LinkUse> {
        let Setup { fabric, settings, .. } = self.setup;
        let Measurement { counters, duration, .. } = self.measured;
        let time = duration.0.max(1) as f64;
        let gbps = |port| settings.rate_of(fabric, port).gbps();
        let used =
            |port: PortId| 32_000.0 * counters[port.index()].xmit_data as f64 / gbps(port) / time;
        let mut ports: Vec<_> =
            fabric.ports().filter(|port| counters[port.index()] != Default::default()).collect();
        ports.sort_by_cached_key(|&port| {
            Reverse((used(port).to_bits(), counters[port.index()].stalled))
        });
        let link = |port: PortId| {
            let counters = counters[port.index()];
            let tick = 8000.0 * f64::from(fabric.port(port).link.width) / gbps(port);
            let waiting = counters.stalled.0 as f64 / time;
            let port_xmit_wait = (counters.stalled.0 as f64 / tick) as u64;
            // A packet counts as it starts, so the last may stick out of a short run.
            LinkUse {
                link: self.link(port, None),
                busy: used(port).min(1.0),
                waiting,
                port_xmit_data: counters.xmit_data,
                port_xmit_wait,
            }
        };
        ports.into_iter().take(count).map(link).collect()
    }

    fn followed(&self) -> Vec<FollowedHop> {
        let hops = &self.measured.totals.followed;
        let ready = hops
            .first()
            .map(|first| first.created)
            .into_iter()
            .chain(hops.iter().map(|hop| hop.arrived + self.setup.settings.switch_delay));
        let hop = |(hop, ready): (&hopweave_sim::Hop, Time)| FollowedHop {
            link: self.link(hop.port, Some(hop.vl.0)),
            waited_ns: (hop.sent - ready).as_ns(),
            first_byte_out_ns: (hop.sent - hop.created).as_ns(),
            last_byte_in_ns: (hop.done - hop.created).as_ns(),
        };
        hops.iter().zip(ready).map(hop).collect()
    }

    fn jobs(&self, scenario: &Scenario) -> (Vec<JobReport>, Vec<FlowRate>) {
        let Setup { fabric, jobs, .. } = self.setup;
        let Measurement { totals, duration, finished, .. } = self.measured;
        let mut reports = Vec::new();
        let mut flows = Vec::new();
        for (number, (job, keys)) in jobs.iter().zip(scenario.jobs()).enumerate() {
            let senders = job.senders();
            let name = job_name(keys, number);
            let tallies = &totals.flows[flows.len()..][..senders.len()];
            flows.extend(senders.iter().zip(tallies).enumerate().map(
                |(nth, (&(host, share), tally))| FlowRate {
                    job: name.clone(),
                    source: fabric.endpoint_name(host),
                    destination:
                        job.flows().map(|flows| fabric.endpoint_name(flows[nth].destination)),
                    sl: job.flows().map(|flows| {
                        self.setup.sl(number as u16, nth, host, flows[nth].destination).0
                    }),
                    offered_load: self.offered(job).map(|load| load * share),
                    rate: tally.gbps(*duration) / self.gbps_of(host),
                    gbps: tally.gbps(*duration),
                    latency_ns: tally.mean_latency_ns(),
                },
            ));
            let sum = tallies.iter().copied().sum::<FlowTally>();
            let (senders, capacity) = self.capacity(std::slice::from_ref(job));
            reports.push(JobReport {
                name,
                traffic: keys.text("traffic").unwrap_or("uniform").to_owned(),
                senders,
                offered_load: self.offered(job),
                accepted_load: sum.gbps(*duration) / capacity,
                latency_ns: sum.mean_latency_ns(),
                completion_ns: finished[number].map(|end| (end - job.start).as_ns()),
            });
        }
        (reports, flows)
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        let Measurement { totals, finished, outcome, .. } = self.measured;
        let mut warnings = Vec::new();
        let mut warn =
            |code, message: String, help| warnings.push(Diagnostic::warning(code, message, help));
        if totals.dropped > 0 {
            warn(
                "sim::dropped",
                format!("the fabric dropped {}", counted(totals.dropped, "packet")),
                "hopweave check shows where, with the same tables and SL",
            );
        }
        if matches!(outcome, Outcome::Deadlock(_)) {
            return warnings;
        }
        if self
            .setup
            .jobs
            .iter()
            .zip(finished)
            .any(|(job, end)| matches!(job.work, Work::Program(_)) && end.is_none())
        {
            warn(
                "sim::unfinished",
                "an application had not finished when the run ended".into(),
                "give a longer duration or none, and see that its lane is served",
            );
        } else if self.setup.jobs.iter().zip(finished).any(|(job, end)| {
            self.offered(job) == Some(0.0)
                && matches!(&job.work, Work::Offer(offer) if offer.load > 0.0)
                || end.is_some_and(|end| end <= self.warmup)
        }) {
            warn(
                "sim::outside",
                "a job lies wholly outside the measured time".into(),
                "start and stop count from 0, and measuring begins after the warm-up: give warmup \
                 and duration",
            );
        } else if totals.measured().packets < 100
            && totals.dropped == 0
            && *outcome != Outcome::Finished
        {
            warn(
                "sim::short",
                format!(
                    "only {} arrived while measuring",
                    counted(totals.measured().packets, "packet")
                ),
                "give a longer duration",
            );
        }
        if self.setup.settings.follow.is_some() && totals.followed.is_empty() {
            warn(
                "sim::follow",
                "the host to follow sent nothing while measuring".into(),
                "name a sender",
            );
        }
        warnings
    }
}

impl SimReport {
    pub(super) fn new(
        scenario: &Scenario,
        network: &Network,
        setup: Setup,
        warmup: Time,
        measured: &Measurement,
        links: usize,
    ) -> Self {
        let reporter = Reporter { setup, warmup, measured };
        let Measurement { totals, duration, batches, .. } = measured;
        let (jobs, flows) = reporter.jobs(scenario);
        let (_, capacity) = reporter.capacity(setup.jobs);
        let sum = totals.measured();
        let interval = |of: &dyn Fn(&FlowTally) -> Option<f64>| {
            Estimate::of(&batches.iter().filter_map(of).collect::<Vec<_>>())?.ci95
        };
        let parts: Vec<_> = flows
            .iter()
            .filter_map(|flow| {
                Some((flow.rate / flow.offered_load.filter(|&offered| offered > 0.0)?, flow))
            })
            .collect();
        let [total, squares] =
            [1, 2].map(|power| parts.iter().map(|(part, _)| part.powi(power)).sum::<f64>());
        let offered = setup.jobs.iter().map(|job| {
            Some(
                reporter.offered(job)?
                    * (reporter.capacity(std::slice::from_ref(job)).1 / capacity),
            )
        });
        let offered = offered.sum::<Option<f64>>();
        let accepted = sum.gbps(*duration) / capacity;
        // Long messages or bursts hide the growth of a backlog in chance, but not a link that never
        // rests.
        let is_short =
            totals.dropped == 0 && offered.is_some_and(|offered| accepted < 0.9 * offered);
        let is_choked =
            is_short && reporter.busiest_links(1).first().is_some_and(|link| link.busy > 0.98);
        let doubt =
            (is_short && !is_choked && measured.outcome == Outcome::Steady && sum.packets >= 100)
                .then(|| {
                    Diagnostic::warning(
                        "sim::short",
                        "less arrived than was offered, and the run is too short to tell whether \
                         by chance",
                        "give a longer warm-up and duration",
                    )
                });
        let (outcome, cycle) = match &measured.outcome {
            Outcome::Steady if is_choked => ("saturated", &[][..]),
            Outcome::Steady => ("steady", &[][..]),
            Outcome::Saturated => ("saturated", &[][..]),
            Outcome::Finished => ("finished", &[][..]),
            Outcome::Deadlock(cycle) => ("deadlock", &cycle[..]),
        };
        let [p50, p90, p99, p999, max] =
            [0.5, 0.9, 0.99, 0.999, 1.0].map(|quantile| totals.latency_ns(quantile));
        let each = |count: u64| count as f64 / sum.packets.max(1) as f64;
        let is_known = setup.settings.counts_disorder
            || (matches!(setup.steering, Steering::Tables) && setup.settings.any_of_vls.is_none());
        let widths: Vec<_> = measured
            .open_paths
            .iter()
            .filter(|(time, _)| *time > warmup)
            .map(|&(_, width)| width)
            .collect();
        let unreal = [
            (matches!(setup.steering, Steering::Random(_)), "random ports"),
            (
                matches!(setup.steering, Steering::Options(_)),
                if setup.routing.adaptivity == Some(Adaptivity::Full) {
                    "full adaptivity"
                } else {
                    "partial adaptivity"
                },
            ),
            (matches!(setup.steering, Steering::Router(_)), "a way for each packet"),
            (
                setup
                    .settings
                    .restore
                    .is_some_and(|rules| rules.resend != hopweave_sim::Resend::GoBack),
                "reorder buffers",
            ),
            (setup.settings.any_of_vls.is_some(), "injection on any VL"),
        ];
        Self {
            format_version: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            scenario: scenario.clone(),
            seed: setup.settings.seed,
            engine: network.routed_by.clone(),
            simulation_only: unreal
                .into_iter()
                .filter_map(|(is_on, what)| is_on.then_some(what))
                .collect(),
            outcome,
            warmup_ns: warmup.as_ns(),
            duration_ns: duration.as_ns(),
            offered_load: offered,
            accepted_load: accepted,
            accepted_load_ci95: interval(&|batch| {
                Some(batch.gbps(*duration) * batches.len() as f64 / capacity)
            }),
            accepted_gbps: sum.gbps(*duration),
            latency_ns: Latency {
                mean: sum.mean_latency_ns(),
                ci95: interval(&FlowTally::mean_latency_ns),
                p50,
                p90,
                p99,
                p999,
                max,
            },
            switches_crossed: totals.mean_switches(),
            completion_ns: measured
                .finished
                .iter()
                .flatten()
                .max()
                .filter(|_| outcome == "finished")
                .map(|end| end.as_ns()),
            packets: totals.packets,
            dropped: totals.dropped,
            arrived_out_of_order: is_known
                .then(|| totals.order.overtaken as f64 / totals.order.arrivals.max(1) as f64),
            delivered_out_of_order: is_known.then(|| {
                totals.order.misdelivered as f64
                    / (totals.order.arrivals - totals.order.discarded - totals.order.duplicates)
                        .max(1) as f64
            }),
            order: setup
                .settings
                .counts_disorder
                .then(|| OrderReport::new(setup, &totals.order, sum.packets)),
            marked: each(totals.marked),
            replies: each(totals.replies),
            open_paths: Estimate::of(&widths).map(|width| width.mean),
            open_paths_over_time: measured
                .open_paths
                .iter()
                .map(|&(time, width)| (time.as_ns(), width))
                .collect(),
            counters: measured.counters.clone(),
            congestion: setup.settings.congestion.clone(),
            link_crossings: totals.crossings,
            digest: format!("{:016x}", totals.digest),
            fairness: (squares > 0.0).then(|| total * total / squares / parts.len() as f64),
            slowest_flow: parts
                .iter()
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .map(|&(_, flow)| flow.clone()),
            jobs,
            busiest_links: reporter.busiest_links(links),
            cycle: cycle.iter().map(|&(port, vl)| reporter.link(port, Some(vl.0))).collect(),
            followed: reporter.followed(),
            flows,
            warnings: network
                .subnet
                .warnings
                .iter()
                .cloned()
                .chain(reporter.warnings())
                .chain(doubt)
                .chain(scenario.unused())
                .collect(),
        }
    }

    /// Whether it found something that breaks the fabric.
    pub fn is_broken(&self) -> bool {
        !self.cycle.is_empty() || self.dropped > 0
    }
}
