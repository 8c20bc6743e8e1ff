//! Counters that a Prometheus server has from infiniband_exporter, node_exporter or UFM Telemetry.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hopweave_model::{Counter, Diagnostic, NodeKind, PortId, natural_order};
use serde::Deserialize;
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

use crate::metrics::NAMES;
use crate::{Clock, Frame, Readings, Source, Topology};

const MAX_BYTES: u64 = 1 << 30;

/// node_exporter's name for each counter, between `node_infiniband_` and `_total`.
const OF_NODES: [(&str, &str); 9] = [
    ("port_data_transmitted_bytes", "PortXmitData"),
    ("port_data_received_bytes", "PortRcvData"),
    ("port_transmit_wait", "PortXmitWait"),
    ("symbol_error", "SymbolErrorCounter"),
    ("link_error_recovery", "LinkErrorRecoveryCounter"),
    ("link_downed", "LinkDownedCounter"),
    ("port_errors_received", "PortRcvErrors"),
    ("port_discards_transmitted", "PortXmitDiscards"),
    ("local_link_integrity_errors", "LocalLinkIntegrityErrors"),
];

/// Run from cron, infiniband_exporter leaves a file that is scraped again and again. This metric
/// tells when it read the counters.
const LAST_RUN: &str = "infiniband_exporter_last_execution";

/// No packet has this many words: 4 KiB with all headers has under 1,050.
const TOO_MANY_WORDS: f64 = 1050.0;
/// The bytes of a MAD with its headers, which are all that an idle port sends.
const MAD_BYTES: f64 = 288.0;

/// What a metric counts its data in.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    /// As the hardware does. That holds for all counters but those of data too.
    Raw,
    Bytes,
    /// UFM's wide counters are in bytes, but were in words in its early releases.
    Ufm,
}

/// How to be let in by a server.
#[derive(Default)]
pub struct PrometheusAccess {
    /// A file with a bearer token. It is read for each query, so it may be replaced.
    pub token_file: Option<PathBuf>,
    /// A file with the certificates to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

/// Asks one server.
pub struct Prometheus {
    url: String,
    token_file: Option<PathBuf>,
    client: ureq::Agent,
    clock: Clock,
    query: String,
    metrics: HashMap<String, (Counter, Unit)>,
    /// Whether UFM's data has been seen to be too much for words.
    has_ufm_bytes: bool,
    /// By port: UFM's last count of data sent, and its time.
    last_sent: HashMap<PortId, (f64, f64)>,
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
    metric: Labels,
    value: (f64, String),
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "__name__")]
    name: Option<String>,
    /// What our own query has computed: `time` or `cpu`.
    hopweave: Option<String>,
    #[serde(default)]
    instance: String,
    collector: Option<String>,
    device: Option<String>,
    guid: Option<String>,
    port_guid: Option<String>,
    node_guid: Option<String>,
    port: Option<String>,
    port_num: Option<String>,
    port_number: Option<String>,
}

impl Labels {
    fn guid(&self) -> Option<&str> {
        self.guid.as_deref().or(self.port_guid.as_deref()).or(self.node_guid.as_deref())
    }

    fn number(&self) -> Option<u8> {
        self.port_num.as_ref().or(self.port_number.as_ref()).or(self.port.as_ref())?.parse().ok()
    }
}

impl Series {
    fn value(&self) -> Option<f64> {
        self.value.1.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0)
    }
}

/// What one exporter says of one port.
#[derive(Default)]
struct Told {
    time: Option<f64>,
    counts: Vec<(Counter, Unit, f64)>,
}

impl Told {
    fn get(&self, wanted: &str, unit: Unit) -> Option<f64> {
        let counts = self.counts.iter().filter(|own| own.0.name() == wanted && own.1 == unit);
        counts.map(|own| own.2).reduce(f64::max)
    }
}

/// Who tells of a port. Two exporters read one counter at different times, even behind one address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Teller<'a> {
    /// Of two, the greater counts, and a host's own exporter is the more frequent.
    is_node_exporter: bool,
    instance: &'a str,
}

/// A text without the user, password or query of any URL in it. Warnings reach the page and the
/// log.
fn without_secrets(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else { return text.to_owned() };
    // A password as typed may hold any character, so all before the last `@` goes.
    let address = rest.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{}", address.split(['?', '#']).next().unwrap_or_default())
}

fn known_metrics() -> HashMap<String, (Counter, Unit)> {
    let of_name = |name: &str| if name.ends_with("_bytes") { Unit::Bytes } else { Unit::Raw };
    let mut names = Vec::new();
    for (name, counter) in NAMES {
        for kind in ["switch", "hca"] {
            names.push((format!("infiniband_{kind}_port_{name}_total"), counter, of_name(name)));
        }
        let wide = if of_name(name) == Unit::Bytes { Unit::Ufm } else { Unit::Raw };
        names.push((counter.to_owned(), counter, Unit::Raw));
        names.push((format!("{counter}Extended"), counter, wide));
    }
    for (name, counter) in OF_NODES {
        names.push((format!("node_infiniband_{name}_total"), counter, of_name(name)));
    }
    let typed = |(name, counter, unit)| Some((name, (Counter::from_name(counter)?, unit)));
    names.into_iter().filter_map(typed).collect()
}

fn query_for(metrics: &HashMap<String, (Counter, Unit)>) -> String {
    let tagged = |query: &str, tag: &str| {
        format!(" or label_replace({query}, \"hopweave\", \"{tag}\", \"\", \"\")")
    };
    let names = Vec::from_iter(metrics.keys().map(String::as_str).chain([LAST_RUN]));
    let mut query = format!("{{__name__=~\"{}\"}}", names.join("|"));
    // A query gives the time of its own asking, so that of each scrape is asked for too.
    for (name, _) in metrics.iter().filter(|(_, own)| own.0 == Counter::XMIT_DATA) {
        query += &tagged(&format!("timestamp({name})"), "time");
    }
    query
        + &tagged("1 - avg by (instance) (irate(node_cpu_seconds_total{mode=\"idle\"}[5m]))", "cpu")
}

fn unreadable(path: &Path, why: impl std::fmt::Display, help: &str) -> Diagnostic {
    Diagnostic::error("prometheus::access", format!("cannot read it: {why}"), help)
        .in_file(path.display())
}

fn read_token(path: &Path) -> Result<String, Diagnostic> {
    let help = "name a file that holds the token and nothing else";
    let text = std::fs::read_to_string(path).map_err(|error| unreadable(path, error, help))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(unreadable(path, "that is not one token", help));
    }
    Ok(token.to_owned())
}

fn trusted(ca_file: Option<&Path>) -> Result<Vec<Certificate<'static>>, Diagnostic> {
    let Some(path) = ca_file else {
        let system = rustls_native_certs::load_native_certs().certs;
        return Ok(system.iter().map(|der| Certificate::from_der(der).to_owned()).collect());
    };
    let help = "name a file of certificates in PEM";
    let pem = std::fs::read(path).map_err(|error| unreadable(path, error, help))?;
    let mut certificates = Vec::new();
    for item in parse_pem(&pem) {
        if let PemItem::Certificate(own) = item.map_err(|error| unreadable(path, error, help))? {
            certificates.push(own);
        }
    }
    if certificates.is_empty() {
        return Err(unreadable(path, "it has no certificate", help));
    }
    Ok(certificates)
}

/// Finds the ports that node_exporter names by host and device.
struct Devices<'a> {
    topology: &'a Topology,
    /// By instance: the devices that it has, in order.
    of_instance: HashMap<&'a str, Vec<&'a str>>,
}

impl<'a> Devices<'a> {
    fn new(topology: &'a Topology, all: &'a [Series]) -> Self {
        let named = all.iter().filter_map(|series| {
            Some((series.metric.instance.as_str(), series.metric.device.as_deref()?))
        });
        let mut of_instance = HashMap::<_, Vec<_>>::new();
        for (instance, device) in BTreeSet::from_iter(named) {
            of_instance.entry(instance).or_default().push(device);
        }
        for devices in of_instance.values_mut() {
            devices.sort_by(|a, b| natural_order(a, b));
        }
        Self { topology, of_instance }
    }

    fn port(&self, labels: &Labels) -> Option<PortId> {
        let topology = self.topology;
        let number = labels.number()?;
        if let Some(guid) = labels.guid() {
            return topology.port(guid, number);
        }
        let instance = labels.instance.as_str();
        let device = labels.device.as_deref()?;
        let devices = &self.of_instance[instance];
        // Their order tells only if the exporter shows them all.
        if topology.adapter(instance, "", devices.len()).is_some() {
            return topology.port(&format!("{instance}/{device}"), number);
        }
        let adapter =
            topology.adapter(instance, device, devices.iter().position(|&d| d == device)?);
        let only = match (topology.hosts(instance), &devices[..]) {
            (&[only], [_]) => Some(only),
            _ => None,
        };
        topology.fabric.port_at(topology.fabric.node_of(adapter.or(only)?), number)
    }
}

impl Prometheus {
    /// `url` is the server's own, such as `http://localhost:9090`.
    pub fn new(url: &str, access: PrometheusAccess, clock: Clock) -> Result<Self, Diagnostic> {
        let scheme = if url.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", url.trim_end_matches('/'));
        access.token_file.as_deref().map(read_token).transpose()?;
        #[expect(deprecated, reason = "it lacks post-quantum ciphers, but builds in seconds")]
        let ciphers = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(ciphers.into())
            .root_certs(RootCerts::new_with_certs(&trusted(access.ca_file.as_deref())?))
            .build();
        let client = ureq::Agent::config_builder()
            .proxy(None)
            .tls_config(tls)
            .timeout_global(Some(Duration::from_secs(30)))
            .build();
        let metrics = known_metrics();
        Ok(Self {
            url,
            token_file: access.token_file,
            client: client.into(),
            clock,
            query: query_for(&metrics),
            metrics,
            has_ufm_bytes: false,
            last_sent: HashMap::new(),
        })
    }

    fn warning(&self, message: String, help: &str) -> Diagnostic {
        Diagnostic::warning("prometheus::no-data", message, help)
            .in_file(without_secrets(&self.url))
    }

    fn ask(&self) -> Result<Vec<Series>, Diagnostic> {
        let failed = |error: &dyn std::fmt::Display, help| {
            self.warning(format!("the query failed: {}", without_secrets(&error.to_string())), help)
        };
        let help = "give the address of a Prometheus server; if it has HTTPS under a certificate \
                    of your own, give --prometheus-ca";
        let mut request = self.client.post(format!("{}/api/v1/query", self.url));
        if let Some(path) = &self.token_file {
            request = request.header("Authorization", format!("Bearer {}", read_token(path)?));
        }
        let response =
            request.send_form([("query", &self.query)]).map_err(|error| match error {
                ureq::Error::StatusCode(401 | 403) => failed(
                    &error,
                    "give --prometheus-token-file, or a user and password in the URL",
                ),
                _ => failed(&error, help),
            })?;
        let body = response.into_body().into_with_config().limit(MAX_BYTES).reader();
        let answer: Result<Answer, _> = serde_json::from_reader(std::io::BufReader::new(body));
        answer.map(|answer| answer.data.result).map_err(|error| failed(&error, help))
    }

    /// Whether UFM's wide counters of data are in words. They are only if packets are counted too,
    /// and neither their size nor any link's rate speaks against it.
    fn has_ufm_words<'a>(
        &mut self,
        topology: &Topology,
        all: impl Iterator<Item = (PortId, &'a Told)>,
    ) -> bool {
        let mut has_packets = false;
        for (port, told) in all {
            let (Some(sent), Some(time)) = (told.get("PortXmitData", Unit::Ufm), told.time) else {
                continue;
            };
            if let Some(packets) = told.get("PortXmitPkts", Unit::Raw).filter(|&count| count > 0.0)
            {
                has_packets = true;
                let size = sent / packets;
                self.has_ufm_bytes |= size > TOO_MANY_WORDS || size == MAD_BYTES;
            }
            if let Some((earlier, then)) = self.last_sent.insert(port, (sent, time)) {
                let words = topology.fabric.rate(port).gbps() * 1e9 / 32.0 * (time - then);
                self.has_ufm_bytes |= time > then && sent - earlier > 1.5 * words;
            }
        }
        has_packets && !self.has_ufm_bytes
    }
}

/// When the exporter behind this instance last read ports of this kind, if it runs from cron.
fn last_run(runs: &[&Series], instance: &str, kind: NodeKind) -> Option<f64> {
    let collector = if kind == NodeKind::Switch { "switch" } else { "hca" };
    let is_own = |run: &Series| {
        run.metric.collector.as_ref().is_some_and(|name| name.starts_with(collector))
    };
    let runs = runs.iter().filter(|run| run.metric.instance == instance);
    runs.max_by_key(|run| is_own(run))?.value()
}

impl Source for Prometheus {
    fn read(&mut self, topology: &Topology, frame: &mut Frame) -> Result<(), Diagnostic> {
        let all = self.ask()?;
        let devices = Devices::new(topology, &all);
        let mut runs = Vec::new();
        let mut ports = BTreeMap::<(PortId, Teller), Told>::new();
        for series in &all {
            let labels = &series.metric;
            let Some(value) = series.value() else { continue };
            if labels.name.as_deref() == Some(LAST_RUN) {
                runs.push(series);
            } else if labels.hopweave.as_deref() == Some("cpu") {
                for &host in topology.hosts(&labels.instance) {
                    frame.machines.insert(host, (self.clock.now(), [Some(value as f32), None]));
                }
            } else if let Some(port) = devices.port(labels) {
                let teller = Teller {
                    is_node_exporter: labels.guid().is_none(),
                    instance: &labels.instance,
                };
                let told = ports.entry((port, teller)).or_default();
                match labels.name.as_ref().and_then(|name| self.metrics.get(name)) {
                    Some(&(counter, unit)) => told.counts.push((counter, unit, value)),
                    None => told.time = Some(value),
                }
            }
        }
        let has_ufm_words =
            self.has_ufm_words(topology, ports.iter().map(|(key, told)| (key.0, told)));
        let mut is_any_read = false;
        for ((port, teller), told) in &ports {
            let Some(scraped_at) = told.time else { continue };
            let run = last_run(&runs, teller.instance, topology.fabric.owner(*port).kind);
            let mut readings = Readings::default();
            readings.time = run.filter(|_| !teller.is_node_exporter).unwrap_or(scraped_at);
            for &(counter, unit, value) in &told.counts {
                let is_bytes = unit == Unit::Bytes || unit == Unit::Ufm && !has_ufm_words;
                let count = if is_bytes { value / 4.0 } else { value } as u64;
                // Of a counter's two widths, the narrow one is the smaller.
                if readings.get(counter).is_none_or(|known| known.value < count) {
                    readings.set(counter, counter.reading(count, false));
                }
            }
            frame.ports[port.index()] = readings;
            is_any_read = true;
        }
        if !is_any_read {
            return Err(self.warning(
                "the server has no data counter of any port of this fabric".into(),
                "see that it scrapes infiniband_exporter, node_exporter or UFM Telemetry",
            ));
        }
        Ok(())
    }
}
