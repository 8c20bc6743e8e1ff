//! `hopweave sim`

use std::path::PathBuf;

use clap::Args;
use hopweave_experiment::{FlowRate, Network, SimReport, simulate};
use hopweave_model::{Diagnostic, Time, as_text, counted, listed};

use crate::options::FABRIC;
use crate::scenario::ScenarioFlags;
use crate::show::SHOWN;
use crate::table::{Table, paragraph};
use crate::terminal::{Answer, Terminal};
use crate::{Common, show};

#[derive(Args)]
pub struct Sim {
    #[arg(value_name = "FABRIC|SCENARIO.toml", required_unless_present = "plan", help = format!("{FABRIC}; or a scenario, whose keys are these flags"))]
    input: Option<PathBuf>,
    #[command(flatten)]
    flags: ScenarioFlags<true>,
}

impl Sim {
    pub fn run(self, common: &Common, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let mut experiment = self.flags.over(self.input.as_deref(), common)?;
        common.threads.inspect(|threads| experiment.set("threads", &threads.to_string()));
        let scenario = experiment.only()?;
        scenario.validate()?;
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
        "steady" if report.dropped > 0 => "Steady, but the fabric DROPS packets.".into(),
        "steady" if report.offered_load.is_none() => "Steady, until the time was up.".into(),
        "steady" => "Steady: the fabric keeps up with what is offered.".into(),
        "saturated" => "Saturated: some backlog keeps growing, so latencies only tell how long \
                        the run was."
            .into(),
        "finished" => format!("Finished after {}.", time(report.completion_ns)),
        _ => format!(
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

fn figures(report: &SimReport) -> String {
    let latency = &report.latency_ns;
    let give_or_take = |text: String| if text.is_empty() { text } else { format!(" ± {text}") };
    let percentiles = [
        ("median", latency.p50),
        ("90%", latency.p90),
        ("99%", latency.p99),
        ("99.9%", latency.p999),
        ("most", latency.max),
    ];
    let unreal = Some(listed(&report.simulation_only, 9))
        .filter(|list| !list.is_empty())
        .map(|list| format!(", with {list} (simulation only)"));
    let order = report.order.as_ref();
    let rows = [
        (
            "routed by",
            Some(format!(
                "{}{}",
                report.engine,
                unreal.unwrap_or(", which stock switches can run".into())
            )),
        ),
        (
            "measured",
            Some(format!(
                "{} after a warm-up of {}",
                time(Some(report.duration_ns)),
                time(Some(report.warmup_ns))
            )),
        ),
        ("offered load", report.offered_load.map(|offered| load(Some(offered)))),
        (
            "accepted load",
            Some(format!(
                "{:.3}{}, or {:.1} Gb/s in all",
                report.accepted_load,
                give_or_take(load(report.accepted_load_ci95)),
                report.accepted_gbps
            )),
        ),
        (
            "mean latency",
            latency.mean.map(|mean| time(Some(mean)) + &give_or_take(time(latency.ci95))),
        ),
        (
            "latencies",
            latency
                .mean
                .map(|_| listed(percentiles.map(|(name, ns)| format!("{name} {}", time(ns))), 9)),
        ),
        ("switches crossed", report.switches_crossed.map(|mean| format!("{mean:.2}"))),
        (
            "slowest flow",
            report.slowest_flow.as_ref().map(|flow| {
                format!(
                    "{:.3} of {} offered, {}",
                    flow.rate,
                    load(flow.offered_load),
                    flow_name(flow)
                )
            }),
        ),
        ("fairness", report.fairness.map(|index| format!("{index:.3}, by Jain's index"))),
        ("open paths", report.open_paths.map(|mean| format!("{mean:.2} for a mean pair of hosts"))),
        (
            "out of order",
            report.arrived_out_of_order.zip(order).filter(|&(part, _)| part > 0.0).map(
                |(part, order)| {
                    let places = order.mean_places.unwrap_or_default();
                    let delivered = 100.0 * report.delivered_out_of_order.unwrap_or_default();
                    format!(
                        "{:.2}% on arrival, by {places:.1} places and at most {}; {delivered:.2}% \
                         on delivery",
                        100.0 * part,
                        order.max_places
                    )
                },
            ),
        ),
        (
            "marked for order",
            order
                .and_then(|order| order.ordered_out_of_order)
                .map(|part| format!("{:.2}% of those were overtaken", 100.0 * part)),
        ),
        (
            "held back",
            order.filter(|order| order.peak_bytes > 0).map(|order| {
                format!(
                    "for {} on average; at most {}B at one host",
                    time(Some(order.wait_ns)),
                    order.peak_bytes
                )
            }),
        ),
        (
            "sent again",
            order.filter(|order| order.resent > 0.0).map(|order| {
                format!(
                    "{:.3} for each packet, with {:.3} discards and {:.3} duplicates",
                    order.resent, order.discarded, order.duplicates
                )
            }),
        ),
        (
            "replies",
            (report.replies > 0.0).then(|| {
                format!(
                    "{:.3} for each packet; {:.2}% of packets were marked",
                    report.replies,
                    100.0 * report.marked
                )
            }),
        ),
        (
            "packets",
            Some(format!(
                "{} delivered, {} dropped, digest {}",
                report.packets, report.dropped, report.digest
            )),
        ),
    ];
    let mut table = Table::new(&["", ""]);
    rows.iter()
        .filter_map(|(label, value)| Some((label, value.as_ref()?)))
        .for_each(|(label, value)| table.row(&[label, value]));
    format!(
        "{table}\n{}",
        paragraph(
            "",
            "Loads are fractions of the sending hosts' link rates, headers included. ± gives a \
             95% confidence interval."
        )
    )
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
