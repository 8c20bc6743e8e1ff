//! Counters that a Prometheus server has from infiniband_exporter, node_exporter or UFM Telemetry.

use std::collections::HashMap;
use std::time::Duration;

use hopweave_model::{Counter, Diagnostic, PortId};
use serde::Deserialize;

use crate::metrics::NAMES;
use crate::{Frame, Readings, Source, Topology, now};

const MAX_BYTES: u64 = 1 << 30;

/// node_exporter's name for each counter, between `node_infiniband_` and `_total`.
const OF_NODES: &str = "port_data_transmitted_bytes:PortXmitData \
    port_data_received_bytes:PortRcvData \
     port_transmit_wait:PortXmitWait symbol_error:SymbolErrorCounter \
     link_error_recovery:LinkErrorRecoveryCounter link_downed:LinkDownedCounter \
     port_errors_received:PortRcvErrors port_discards_transmitted:PortXmitDiscards \
     local_link_integrity_errors:LocalLinkIntegrityErrors";

/// Asks one server.
pub struct Prometheus {
    url: String,
    client: ureq::Agent,
    query: String,
    /// By metric: its counter, and how many of its units make one count.
    metrics: HashMap<String, (Counter, f64)>,
}

#[derive(Deserialize)]
struct Answer {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: HashMap<String, String>,
    value: (f64, String),
}

/// A text without the user, password or query of any URL in it. Warnings reach the page and the
/// log.
fn without_secrets(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.to_owned() };
    // A password as typed may hold any character, so all before the last `@` goes.
    let address = rest.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{}", address.split(['?', '#']).next().unwrap_or_default())
}

impl Prometheus {
    /// `url` is the server's own, such as `http://localhost:9090`.
    pub fn new(url: &str) -> Self {
        let mut names = Vec::new();
        for (name, counter) in NAMES.iter().copied() {
            names.extend(
                [
                    format!("infiniband_switch_port_{name}_total"),
                    format!("infiniband_hca_port_{name}_total"),
                    counter.into(),
                    format!("{counter}Extended"),
                ]
                .map(|name| (name, counter)),
            );
        }
        names.extend(
            OF_NODES
                .split_whitespace()
                .filter_map(|pair| pair.split_once(':'))
                .map(|(name, counter)| (format!("node_infiniband_{name}_total"), counter)),
        );
        let unit = |name: &str| if name.contains("_bytes") { 4.0 } else { 1.0 };
        let metrics: HashMap<_, _> = names
            .into_iter()
            .filter_map(|(name, counter)| {
                Some((name.clone(), (Counter::from_name(counter)?, unit(&name))))
            })
            .collect();
        // A query gives the time of its own asking, so that of each scrape is asked for beside the
        // values.
        let tagged = |query: String, tag: &str| {
            format!(" or label_replace({query}, \"hopweave\", \"{tag}\", \"\", \"\")")
        };
        let mut query =
            format!("{{__name__=~\"{}\"}}", Vec::from_iter(metrics.keys().cloned()).join("|"));
        query.extend(
            metrics
                .iter()
                .filter(|(_, own)| own.0 == Counter::XMIT_DATA)
                .map(|(name, _)| tagged(format!("timestamp({name})"), "time")),
        );
        query += &tagged(
            "1 - avg by (instance) (irate(node_cpu_seconds_total{mode=\"idle\"}[5m]))".into(),
            "cpu",
        );
        let client = ureq::Agent::config_builder()
            .proxy(None)
            .timeout_global(Some(Duration::from_secs(30)))
            .build()
            .into();
        let url = format!(
            "{}{}",
            if url.contains("://") { "" } else { "http://" },
            url.trim_end_matches('/')
        );
        Self { url, client, query, metrics }
    }
}

impl Source for Prometheus {
    fn read(&mut self, topology: &Topology, frame: &mut Frame) -> Result<(), Diagnostic> {
        let refuse = |message: String, help| {
            Diagnostic::warning("prometheus::no-data", message, help)
                .in_file(without_secrets(&self.url))
        };
        let failed = |error: &dyn std::fmt::Display| {
            refuse(
                format!("the query failed: {}", without_secrets(&error.to_string())),
                "give the address of a Prometheus server, over plain HTTP",
            )
        };
        let response = self
            .client
            .post(format!("{}/api/v1/query", self.url))
            .send_form([("query", &self.query)])
            .map_err(|error| failed(&error))?;
        let body = std::io::BufReader::new(
            response.into_body().into_with_config().limit(MAX_BYTES).reader(),
        );
        let answer: Answer = serde_json::from_reader(body).map_err(|error| failed(&error))?;
        // By port and by who tells of it, since two exporters read one counter at different times.
        let mut ports = std::collections::BTreeMap::<(PortId, Option<&String>), Readings>::new();
        for Series { metric, value: (_, value) } in &answer.data.result {
            let label = |names: &[&str]| names.iter().find_map(|&name| metric.get(name));
            let value = value.parse::<f64>().unwrap_or(f64::NAN);
            let instance = label(&["instance"]);
            let tag = label(&["hopweave"]).map(String::as_str);
            if tag == Some("cpu") {
                frame.machines.extend(
                    instance
                        .into_iter()
                        .flat_map(|name| topology.hosts(name))
                        .map(|&host| (host, (now(), [Some(value as f32), None]))),
                );
            }
            let owner = label(&["guid", "port_guid", "node_guid"])
                .cloned()
                .or_else(|| Some(format!("{}/{}", instance?, label(&["device"])?)));
            let port = owner
                .zip(label(&["port_num", "port_number", "port"]))
                .and_then(|(owner, number)| topology.port(&owner, number.parse().ok()?));
            let Some(port) = port.filter(|_| value >= 0.0) else { continue };
            let readings = ports.entry((port, instance)).or_default();
            match label(&["__name__"]).and_then(|name| self.metrics.get(name)) {
                // Of a counter's two widths, the narrow one is the smaller.
                Some(&(counter, unit))
                    if readings
                        .get(counter)
                        .is_none_or(|known| (known.value as f64) < value / unit) =>
                {
                    readings.set(counter, counter.reading((value / unit) as u64, false))
                }
                None => readings.time = value,
                Some(_) => {}
            }
        }
        ports.retain(|_, readings| readings.time > 0.0);
        ports.iter().for_each(|(&(port, _), &readings)| frame.ports[port.index()] = readings);
        if ports.is_empty() {
            return Err(refuse(
                "the server has no data counter of any port of this fabric".into(),
                "see that it scrapes infiniband_exporter, node_exporter or UFM Telemetry",
            ));
        }
        Ok(())
    }
}
