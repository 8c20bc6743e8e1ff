//! A snapshot in Prometheus's text format, under infiniband_exporter's names and our own.

use std::fmt::{Display, Write};

use hopweave_model::{Counter, NodeKind, PortId};

use crate::Snapshot;

/// infiniband_exporter's name for each counter.
pub(crate) const NAMES: [(&str, &str); 22] = [
    ("transmit_data_bytes", "PortXmitData"),
    ("receive_data_bytes", "PortRcvData"),
    ("transmit_packets", "PortXmitPkts"),
    ("receive_packets", "PortRcvPkts"),
    ("unicast_transmit_packets", "PortUnicastXmitPkts"),
    ("unicast_receive_packets", "PortUnicastRcvPkts"),
    ("multicast_transmit_packets", "PortMulticastXmitPkts"),
    ("multicast_receive_packets", "PortMulticastRcvPkts"),
    ("symbol_error", "SymbolErrorCounter"),
    ("link_error_recovery", "LinkErrorRecoveryCounter"),
    ("link_downed", "LinkDownedCounter"),
    ("receive_errors", "PortRcvErrors"),
    ("receive_remote_physical_errors", "PortRcvRemotePhysicalErrors"),
    ("receive_switch_relay_errors", "PortRcvSwitchRelayErrors"),
    ("transmit_discards", "PortXmitDiscards"),
    ("transmit_constraint_errors", "PortXmitConstraintErrors"),
    ("receive_constraint_errors", "PortRcvConstraintErrors"),
    ("local_link_integrity_errors", "LocalLinkIntegrityErrors"),
    ("excessive_buffer_overrun_errors", "ExcessiveBufferOverrunErrors"),
    ("vl15_dropped", "VL15Dropped"),
    ("transmit_wait", "PortXmitWait"),
    ("qp1_dropped", "QP1Dropped"),
];

/// Node descriptions and job names stay text.
fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

struct Page(String);

impl Page {
    /// A name that ends in `_total` is a counter.
    fn family<L: Display, V: Display>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (L, V)>,
    ) {
        let mut series = series.into_iter().peekable();
        if series.peek().is_some() {
            _ = writeln!(
                self.0,
                "# HELP {name} {help}\n# TYPE {name} {}",
                if name.ends_with("_total") { "counter" } else { "gauge" }
            );
            series.for_each(|(labels, value)| _ = writeln!(self.0, "{name}{{{labels}}} {value}"));
        }
    }
}

fn of_plugin(page: &mut Page, report: &hopweave_load::PluginReport) {
    let engines = [("weave", report.is_routing), ("fallback", !report.is_routing)];
    page.family(
        "hopweave_routing_engine",
        "One for the engine that made the present tables.",
        engines.map(|(engine, routes)| (label("engine", engine), u8::from(routes))),
    );
    page.family(
        "hopweave_routing_failures_total",
        "Sweeps at which weave failed, and OpenSM took its fallback.",
        [("", report.failures)],
    );
    page.family(
        "hopweave_routing_entries_from_plan",
        "Entries in which the tables differ from the plan's.",
        report.last.entries_from_plan.map(|entries| ("", entries)),
    );
    let drained = std::collections::BTreeSet::from_iter(&report.last.drained);
    page.family(
        "hopweave_drained",
        "One for each drained switch or cable.",
        drained.into_iter().map(|name| (label("name", name), 1)),
    );
}

fn of_exporter(
    page: &mut Page,
    Snapshot { topology, frame, .. }: &Snapshot,
    kind: &str,
    ports: &[(PortId, String)],
) {
    let fabric = &topology.fabric;
    let is_switch = kind == "switch";
    for (name, counter) in
        NAMES.into_iter().filter_map(|(name, counter)| Some((name, Counter::from_name(counter)?)))
    {
        let unit = if name.ends_with("bytes") { 4 } else { 1 };
        let series = ports.iter().filter_map(|(port, labels)| {
            Some((labels, u128::from(frame.ports[port.index()].get(counter)?.value) * unit))
        });
        page.family(
            &format!("infiniband_{kind}_port_{name}_total"),
            &format!("The port's {}.", counter.name()),
            series,
        );
    }
    let lid = |port: PortId| {
        let own = fabric
            .as_switch(fabric.port(port).node)
            .map(|switch| fabric.endpoint_of(switch))
            .or(fabric.port(port).endpoint);
        own.and_then(|own| topology.lids.get(own)).map_or(0, |lid| lid.base.get())
    };
    let guid = |port: PortId| format!("guid=\"{}\"", fabric.port_guid(port));
    // Ports that share a GUID, as those of a switch do, give one series.
    let owners = std::collections::BTreeMap::from_iter(
        ports.iter().map(|&(port, _)| (fabric.port_guid(port), port)),
    );
    let infos = owners.values().map(|&port| {
        (
            format!(
                "{},{},lid=\"{}\"",
                guid(port),
                label(kind, &fabric.owner(port).name),
                lid(port)
            ),
            1,
        )
    });
    page.family(&format!("infiniband_{kind}_info"), "Its name and LID.", infos);
    let uplinks = ports.iter().filter_map(|(port, labels)| {
        let (far, (own, peer)) = (
            fabric.port(*port).peer?,
            (
                label(kind, &fabric.owner(*port).name),
                fabric.port(*port).peer.map(|far| fabric.owner(far))?,
            ),
        );
        let name = label("uplink", &peer.name);
        let kind = if peer.kind == NodeKind::Switch { "SW" } else { "CA" };
        let number = fabric.port(far).number;
        Some((
            format!(
                "{labels},{own},{name},uplink_{},uplink_type=\"{kind}\",uplink_port=\"{number}\",\
                 uplink_lid=\"{}\"",
                guid(far),
                lid(far)
            ),
            1,
        ))
    });
    page.family(
        &format!("infiniband_{kind}_uplink_info"),
        "The other end of the port's cable.",
        uplinks,
    );
    for raw in ["", "raw_"] {
        let gbps = |link: hopweave_model::LinkType| {
            if raw.is_empty() {
                link.rate().gbps()
            } else {
                link.speed.lane_gbps() * f64::from(link.width)
            }
        };
        let series = ports.iter().map(|(port, labels)| {
            (
                if is_switch { labels.clone() } else { guid(*port) },
                gbps(fabric.port(*port).link) * 1.25e8,
            )
        });
        page.family(
            &format!(
                "infiniband_{kind}_{}{raw}rate_bytes_per_second",
                if is_switch { "port_" } else { "" }
            ),
            "The link's rate.",
            series,
        );
    }
}

/// The whole page.
pub fn metrics(snapshot: &Snapshot) -> String {
    let Snapshot { topology, frame, loads, view, warnings, .. } = snapshot;
    let mut page = Page(String::new());
    let fabric = &topology.fabric;
    let place = |guid: &dyn Display, number: u8| format!("guid=\"{guid}\",port=\"{number}\"");
    // Of ports that claim one GUID only the first can be told apart.
    let own = topology.cabled().filter(|&port| topology.find(topology.key(port)) == Some(port));
    let ports = Vec::from_iter(
        own.map(|port| (port, place(&fabric.port_guid(port), fabric.port(port).number))),
    );
    let (switches, adapters) = ports
        .split_at(ports.partition_point(|&(port, _)| fabric.owner(port).kind == NodeKind::Switch));
    of_exporter(&mut page, snapshot, "switch", switches);
    of_exporter(&mut page, snapshot, "hca", adapters);
    let silent = |is_switch: bool| {
        frame
            .silent
            .iter()
            .filter(|&&port| (fabric.owner(port).kind == NodeKind::Switch) == is_switch)
            .count()
    };
    let collectors = ["switch", "hca"].map(|kind| label("collector", kind));
    page.family(
        "infiniband_exporter_collect_timeouts",
        "Nodes that did not answer.",
        collectors.iter().zip([silent(true), silent(false)]),
    );
    page.family(
        "infiniband_exporter_collect_errors",
        "Sources that failed.",
        collectors.iter().map(|labels| (labels, warnings.len())),
    );

    page.family(
        "hopweave_port_busy_ratio",
        "The part of the time in which the port sent.",
        ports.iter().filter_map(|(port, labels)| Some((labels, loads[port.index()].busy?))),
    );
    page.family(
        "hopweave_port_waiting_ratio",
        "The part in which it had data and no credits.",
        ports.iter().filter_map(|(port, labels)| Some((labels, loads[port.index()].waiting?))),
    );
    let stuck = ports.iter().flat_map(|(port, labels)| {
        frame.ports[port.index()]
            .all()
            .filter(|(_, reading)| reading.saturated)
            .map(move |(counter, _)| (format!("{labels},{}", label("name", counter.name())), 1))
    });
    page.family(
        "hopweave_port_saturated",
        "One for each reading that is stuck at its maximum.",
        stuck,
    );
    let findings = view.findings.iter().flat_map(|finding| {
        finding.ports.iter().map(|link| {
            format!(
                "kind=\"{}\",{},{},cable=\"{}\",certain=\"{}\"",
                finding.kind,
                place(&link.guid, link.port),
                label("link", &link.name),
                if link.is_trunk { "trunk" } else { "host" },
                finding.is_certain
            )
        })
    });
    page.family(
        "hopweave_finding",
        "One for each port of each finding.",
        std::collections::BTreeSet::from_iter(findings).into_iter().map(|labels| (labels, 1)),
    );
    let jobs = std::collections::BTreeMap::from_iter(view.jobs.iter().map(|job| {
        (format!("{},{}", label("slurm_job", &job.id), label("job_name", &job.name)), job)
    }));
    page.family(
        "hopweave_job_waiting_ratio",
        "The most that any port of the job waits.",
        jobs.iter().filter_map(|(labels, job)| Some((labels, job.waiting?))),
    );
    let is_victim = |job: &String| {
        u8::from(view.findings.iter().any(|finding| finding.victim_jobs.contains(job)))
    };
    page.family(
        "hopweave_job_victim",
        "Whether the job waits for congestion that it does not cause.",
        jobs.iter().map(|(labels, job)| (labels, is_victim(&job.job))),
    );
    if let Some(report) = &view.routing {
        of_plugin(&mut page, report);
    }
    for (name, help, value) in [
        ("samples_total", "Samples taken.", view.samples as f64),
        ("discoveries_total", "Discoveries of the cabling.", view.discoveries as f64),
        ("mads_total", "Management datagrams sent.", frame.mads as f64),
        ("sample_duration_seconds", "What the last sample took.", view.sample_seconds),
        ("sample_timestamp_seconds", "When it ended.", view.time),
        ("measured_ports", "Ports whose load is known.", view.measured_ports as f64),
        ("recording", "Whether history is being written.", f64::from(view.recording)),
    ] {
        page.family(&format!("hopweave_{name}"), help, [("", value)]);
    }
    page.0
}
