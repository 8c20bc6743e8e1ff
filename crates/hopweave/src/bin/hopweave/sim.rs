//! `hopweave sim`

use std::path::PathBuf;

use clap::Args;
use hopweave_experiment::{FlowRate, Network, RunOutcome, SimReport, simulate};
use hopweave_model::{Diagnostic, Time, as_text, counted, listed};

use crate::options::FABRIC;
use crate::scenario::ScenarioFlags;
use crate::show::SHOWN;
use crate::table::{Table, paragraph};
use crate::terminal::{Answer, Terminal};
use crate::{Common, show};

#[derive(Args)]
pub struct Sim {
    #[arg(value_name = "FABRIC|SCENARIO.toml", required_unless_present = "plan")]
    #[arg(help = format!("{FABRIC}; or a scenario, whose keys are these flags"))]
    input: Option<PathBuf>,
    #[command(flatten)]
    flags: ScenarioFlags<true>,
}

impl Sim {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let mut experiment = self.flags.over(self.input.as_deref(), common)?;
        if let Some(threads) = common.threads {
            experiment.set("threads", &threads.to_string());
        }
        let scenario = experiment.only()?;
        terminal.progress("routing");
        let network = Network::new(&scenario)?;
        let report = simulate(&scenario, &network, rayon::current_num_threads(), &|stage| {
            terminal.progress(stage)
        })?;
        let show = || {
            show::subnet(&network.subnet) + &verdict(&report) + &figures(&report) + &lists(&report)
        };
        Ok(terminal.answer(&report, report.warnings.clone(), report.is_broken(), show))
    }
}

fn time(ns: Option<f64>) -> String {
    ns.map(|ns| Time((1000.0 * ns).round() as u64).to_string()).unwrap_or_default()
}

fn load(load: Option<f64>) -> String {
    load.map(|load| format!("{load:.3}")).unwrap_or_default()
}

fn verdict(report: &SimReport) -> String {
    let text = match report.outcome {
        RunOutcome::Steady if report.dropped > 0 => "Steady, but the fabric DROPS packets.".into(),
        RunOutcome::Steady if report.offered_load.is_none() => {
            "Steady, until the time was up.".into()
        }
        RunOutcome::Steady => "Steady: the fabric keeps up with what is offered.".into(),
        RunOutcome::Saturated => {
            "Saturated: some backlog keeps growing, so latencies only tell how long \
                        the run was."
                .into()
        }
        RunOutcome::Finished => format!("Finished after {}.", time(report.completion_ns)),
        RunOutcome::Deadlock => format!(
            "DEADLOCK in a cycle of {}. Each waits for the next, and the last for the first:",
            counted(report.cycle.len(), "link")
        ),
    };
    let cycle = report.cycle.iter().map(|link| format!("  {link}  VL {}\n", link.vl.unwrap_or(0)));
    format!("{text}\n{}\n", cycle.collect::<String>())
}

fn flow_name(flow: &FlowRate) -> String {
    flow.destination
        .as_ref()
        .map_or(format!("all from {}", flow.source), |to| format!("{} to {to}", flow.source))
}

/// The rows on disorder, and on what its cure cost.
fn order_rows(report: &SimReport, row: &mut dyn FnMut(&str, String)) {
    let Some(order) = &report.order else { return };
    let arrived = 100.0 * report.arrived_out_of_order.unwrap_or_default();
    if arrived > 0.0 {
        let places = order.mean_places.unwrap_or_default();
        let delivered = 100.0 * report.delivered_out_of_order.unwrap_or_default();
        let how_far = format!("by {places:.1} places and at most {}", order.max_places);
        let text = format!("{arrived:.2}% on arrival, {how_far}; {delivered:.2}% on delivery");
        row("out of order", text);
    }
    if let Some(part) = order.ordered_out_of_order {
        row("marked for order", format!("{:.2}% of those were overtaken", 100.0 * part));
    }
    if order.peak_bytes > 0 {
        let wait = time(Some(order.wait_ns));
        let peak = order.peak_bytes;
        row("held back", format!("for {wait} on average; at most {peak}B at one host"));
    }
    if order.resent > 0.0 {
        let text = format!(
            "{:.3} for each packet, with {:.3} discards and {:.3} duplicates",
            order.resent, order.discarded, order.duplicates
        );
        row("sent again", text);
    }
}

fn figures(report: &SimReport) -> String {
    let SimReport { engine, latency_ns: latency, packets, dropped, digest, replies, .. } = report;
    let give_or_take = |text: String| if text.is_empty() { text } else { format!(" ± {text}") };
    let mut table = Table::new(&["", ""]);
    let mut row = |label: &str, value: String| table.row(&[&label, &value]);
    match &*listed(&report.simulation_only, 9) {
        "" => row("routed by", format!("{engine}, which stock switches can run")),
        features => row("routed by", format!("{engine}, with {features} (simulation only)")),
    }
    let warmup = time(Some(report.warmup_ns));
    row("measured", format!("{} after a warm-up of {warmup}", time(Some(report.duration_ns))));
    if report.offered_load.is_some() {
        row("offered load", load(report.offered_load));
    }
    let accepted =
        load(Some(report.accepted_load)) + &give_or_take(load(report.accepted_load_ci95));
    row("accepted load", format!("{accepted}, or {:.1} Gb/s in all", report.accepted_gbps));
    if latency.mean.is_some() {
        row("mean latency", time(latency.mean) + &give_or_take(time(latency.ci95)));
        let [p50, p90, p99, p999, max] =
            [latency.p50, latency.p90, latency.p99, latency.p999, latency.max].map(time);
        row("latencies", format!("median {p50}, 90% {p90}, 99% {p99}, 99.9% {p999}, most {max}"));
    }
    if let Some(mean) = report.switches_crossed {
        row("switches crossed", format!("{mean:.2}"));
    }
    if let Some(flow) = &report.slowest_flow {
        let offered = load(flow.offered_load);
        row("slowest flow", format!("{:.3} of {offered} offered, {}", flow.rate, flow_name(flow)));
    }
    if let Some(index) = report.fairness {
        row("fairness", format!("{index:.3}, by Jain's index"));
    }
    if let Some(mean) = report.open_paths {
        row("open paths", format!("{mean:.2} for a mean pair of hosts"));
    }
    order_rows(report, &mut row);
    if *replies > 0.0 {
        let marked = 100.0 * report.marked;
        row(
            "replies",
            format!("{replies:.3} for each packet; {marked:.2}% of packets were marked"),
        );
    }
    row("packets", format!("{packets} delivered, {dropped} dropped, digest {digest}"));
    let note = "Loads are fractions of the sending hosts' link rates, headers included. ± gives a \
                95% confidence interval.";
    format!("{table}\n{}", paragraph("", note))
}

fn lists(report: &SimReport) -> String {
    let mut text = String::new();
    if report.jobs.len() > 1 {
        let mut table = Table::new(&[
            "job",
            ">senders",
            ">offered",
            ">accepted",
            ">latency",
            ">took",
            "traffic",
        ]);
        for job in &report.jobs {
            table.row(&[
                &job.name,
                &job.senders,
                &load(job.offered_load),
                &load(Some(job.accepted_load)),
                &time(job.latency_ns),
                &time(job.completion_ns),
                &as_text(&job.traffic),
            ]);
        }
        text += &format!("\n{table}");
    }
    let mut flows: Vec<_> = report.flows.iter().filter(|flow| flow.destination.is_some()).collect();
    flows.sort_by(|a, b| a.rate.total_cmp(&b.rate));
    if !flows.is_empty() {
        let mut table = Table::new(&[">offered", ">rate", ">Gb/s", ">latency", ">SL", "flow"]);
        for flow in flows.iter().take(SHOWN) {
            table.row(&[
                &load(flow.offered_load),
                &load(Some(flow.rate)),
                &format!("{:.1}", flow.gbps),
                &time(flow.latency_ns),
                &flow.sl.unwrap_or(0),
                &flow_name(flow),
            ]);
        }
        text += &format!("\nFlows, the slowest first:\n{table}{}", show::more(flows.len(), SHOWN));
    }
    if !report.busiest_links.is_empty() {
        let mut table = Table::new(&[">busy", ">waits", ">PortXmitData", ">PortXmitWait", "link"]);
        for hot in &report.busiest_links {
            table.row(&[
                &load(Some(hot.busy)),
                &load(Some(hot.waiting)),
                &hot.port_xmit_data,
                &hot.port_xmit_wait,
                &hot.link,
            ]);
        }
        text += &format!("\nThe hottest links:\n{table}");
    }
    if !report.followed.is_empty() {
        let mut table = Table::new(&[">waited", ">first byte out", ">last byte in", ">VL", "link"]);
        for hop in &report.followed {
            table.row(&[
                &time(Some(hop.waited_ns)),
                &time(Some(hop.first_byte_out_ns)),
                &time(Some(hop.last_byte_in_ns)),
                &hop.link.vl.unwrap_or(0),
                &hop.link,
            ]);
        }
        text += &format!("\nThe followed packet, from its creation:\n{table}");
    }
    text
}
