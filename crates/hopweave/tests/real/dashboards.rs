//! The monitor's outputs in real Prometheus, and its sources through one.

use std::process::Command;

use serde_json::{Value, json};

use crate::Test;
use crate::ibsim::command;
use crate::run::{BINARY, Desk, HOSTILE};
use crate::serving::{Serving, eventually, kinds};

pub const TESTS: &[Test] = &[
    ("node_exporters_counters_are_a_source", EXPORTER, node_exporter),
    (
        "prometheus_scrapes_the_monitor_and_serves_as_a_source",
        &["ibsim", "opensm", "prometheus", "promtool"],
        prometheus,
    ),
    ("an_exporter_run_from_cron_gives_true_rates", EXPORTER, cron),
    ("ufms_data_is_read_in_bytes_or_in_words", EXPORTER, ufm),
    (
        "prometheus_is_asked_over_https",
        &["prometheus", "prometheus-node-exporter", "openssl"],
        https,
    ),
    ("a_reboot_wakes_nobody_and_a_dead_monitor_does", &["promtool"], alerts),
    ("the_monitors_unit_is_valid", &["systemd-analyze"], unit),
];

const EXPORTER: &[&str] = &["prometheus", "prometheus-node-exporter"];

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging");

/// A lab with an incast on the first host, which has a hostile name.
pub fn incast(desk: &Desk) -> Serving {
    let net = desk.run("export switch:ports=4 --format ibsim").out;
    desk.write("fabric.topo", net.replace("node1 mlx5_0", HOSTILE));
    let lab = Serving::hopweave(desk, "lab fabric.topo --traffic incast --interval 250ms");
    lab.until(|state| kinds(state) == ["incast"]);
    lab
}

const LISTENING: &str = "\"Listening on\" address=";

fn start_prometheus(desk: &Desk) -> Serving {
    let mut server = Command::new("prometheus");
    server.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--web.listen-address=127.0.0.1:0",
    ]);
    server.args(desk.path("web.yml").exists().then_some("--web.config.file=web.yml"));
    Serving::start(desk, server, "prometheus.log", LISTENING)
}

#[track_caller]
fn promtool(desk: &Desk, arguments: &str) {
    let said = command(desk, "sh").args(["-c", &format!("promtool {arguments}")]).output().unwrap();
    assert!(said.status.success(), "{said:?}");
}

fn prometheus() {
    let desk = Desk::new();
    let lab = incast(&desk);
    desk.write("metrics", lab.get("/metrics"));
    promtool(&desk, "check metrics < metrics");
    let dashboard: Value = serde_json::from_str(
        &std::fs::read_to_string(format!("{PACKAGING}/grafana/hopweave.json")).unwrap(),
    )
    .unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules = Vec::from_iter(targets.enumerate().map(|(nth, target)| json!({ "record": format!("panel{nth}"), "expr": target["expr"].as_str().unwrap().replace("$__rate_interval", "1m") })));
    desk.write(
        "panels.yml",
        json!({ "groups": [{ "name": "panels", "rules": rules }] }).to_string(),
    );
    let config = json!({
        "global": { "scrape_interval": "2s", "evaluation_interval": "1s" },
        "rule_files": ["panels.yml", format!("{PACKAGING}/prometheus/*.rules.yml")],
        "scrape_configs": [{ "job_name": "fabric", "static_configs": [{ "targets": [lab.address] }] }],
    });
    desk.write("prometheus.yml", config.to_string());
    promtool(&desk, "check config prometheus.yml");

    let server = start_prometheus(&desk);
    eventually(|| {
        Some(server.get("/api/v1/alerts"))
            .filter(|alerts| alerts.contains("InfinibandHotEndpoint"))
            .ok_or("no alert".into())
    });
    let second = Serving::hopweave(
        &desk,
        &format!("watch fabric.topo --prometheus {} --interval 250ms", server.address),
    );
    // ibsim's links run at the rates of the file, so both monitors see the same.
    let state = second.until(|state| kinds(state) == ["incast"]);
    assert_eq!(state["findings"][0]["senders"].as_array().unwrap().len(), 3);
}

/// Prometheus, and the node_exporter of wren01 that it scrapes. That has these devices, each with
/// its words sent, and serves `files/*.prom` too.
fn scraped(desk: &Desk, devices: &[(&str, &str)]) -> [Serving; 2] {
    std::fs::create_dir_all(desk.path("files")).unwrap();
    std::fs::create_dir_all(desk.path("sys/class/infiniband")).unwrap();
    for (device, words) in devices {
        let device = format!("sys/class/infiniband/{device}");
        for folder in ["counters", "hw_counters"] {
            std::fs::create_dir_all(desk.path(&format!("{device}/ports/1/{folder}"))).unwrap();
        }
        for (file, content) in [
            ("board_id", "x"),
            ("fw_ver", "1"),
            ("hca_type", "x"),
            ("ports/1/state", "4: ACTIVE"),
            ("ports/1/phys_state", "5: LinkUp"),
            ("ports/1/rate", "200 Gb/sec (4X HDR)"),
            ("ports/1/counters/port_xmit_data", words),
            ("ports/1/counters/port_xmit_wait", "7"),
        ] {
            desk.write(&format!("{device}/{file}"), content);
        }
    }
    let mut exporter = Command::new("prometheus-node-exporter");
    exporter.args(
        "--path.sysfs=sys --collector.disable-defaults --collector.infiniband --collector.textfile \
         --collector.textfile.directory=files --web.listen-address=127.0.0.1:0"
            .split(' '),
    );
    let exporter = Serving::start(desk, exporter, "exporter.log", LISTENING);
    let target = json!({ "targets": [exporter.address], "labels": { "instance": "wren01:9100" } });
    let scrape =
        json!({ "job_name": "nodes", "scrape_interval": "300ms", "static_configs": [target] });
    desk.write("prometheus.yml", json!({ "scrape_configs": [scrape] }).to_string());
    [start_prometheus(desk), exporter]
}

const FABRIC: &str = "data/cases/10-collision.topo";
const WREN01: &str = "0x02aa000000002001";
const LEAF: &str = "0x02aa000000001000";

/// Waits until port 1 of this GUID has these counters.
fn expect_counters(desk: &Desk, watch: &str, guid: &str, counters: &Value) {
    eventually(|| {
        let output = desk.run(&format!("watch {watch} --samples 1 --jobs none --json"));
        let state: Value = serde_json::from_str(&output.out).expect(&output.err);
        let mut ports = state["ports"].as_array().unwrap().iter();
        let port = ports.find(|port| port["guid"] == guid && port["port"] == 1).unwrap();
        (port["counters"] == *counters).then_some(()).ok_or(format!("{port} {}", output.err))
    });
}

fn node_exporter() {
    let desk = Desk::new();
    let [server, _exporter] = &scraped(&desk, &[("mlx5_0", "250"), ("mlx5_10", "500")]);
    for (name, words) in [("wren01 mlx5_0", 250), ("wren01 HCA-1", 250), ("wren01 HCA-2", 500)] {
        desk.write("fabric.topo", desk.read(FABRIC).replace("wren01 mlx5_0", name));
        // The exporter gives bytes, and they are words again here.
        let counters = json!({ "PortXmitData": words, "PortXmitWait": 7 });
        let watch = format!("fabric.topo --prometheus {}", server.address);
        expect_counters(&desk, &watch, WREN01, &counters);
    }
}

fn publish(desk: &Desk, text: String) {
    desk.write("next", text);
    std::fs::rename(desk.path("next"), desk.path("files/fabric.prom")).unwrap();
}

/// Many scrapes see each of two runs, which are a minute apart by their own word. In that minute a
/// Quantum of 200 Gb/s sends for a quarter of the time, and waits for half.
fn cron() {
    let desk = Desk::new();
    let [server, _exporter] = &scraped(&desk, &[]);
    let watch = format!("watch {FABRIC} --prometheus {} --interval 100ms", server.address);
    let monitor = Serving::hopweave(&desk, &watch);
    for minute in [0_u64, 1] {
        let time = 1_700_000_000 + 60 * minute;
        let port = format!("{{guid=\"{LEAF}\",port=\"1\"}}");
        let bytes = 60 * minute * 25_000_000_000;
        publish(
            &desk,
            format!(
                "infiniband_switch_port_transmit_data_bytes_total{port} {}\n\
             infiniband_switch_port_transmit_wait_total{port} {}\n\
             infiniband_exporter_last_execution{{collector=\"switch-runonce\"}} {time}\n\
             infiniband_exporter_last_execution{{collector=\"ibnetdiscover-runonce\"}} 7\n",
                bytes / 4,
                bytes / 2 / 8
            ),
        );
        monitor.until(|state| state["read_at"].as_f64() == Some(time as f64));
    }
    let link = &monitor.after(15)["busiest_links"][0];
    assert_eq!((&link["busy"], &link["waiting"]), (&json!(0.25), &json!(0.5)));
}

fn ufm() {
    let desk = Desk::new();
    let [server, _exporter] = &scraped(&desk, &[]);
    let watch = format!("{FABRIC} --prometheus {}", server.address);
    let port = format!("{{port_guid=\"{LEAF}\",port_num=\"1\"}}");
    // A thousand packets of 4,120 bytes: in bytes with no count of packets, with one, and in words.
    for (data, packets) in [(4_120_000, None), (4_120_000, Some(1000)), (1_030_000, Some(1000))] {
        let mut counters = json!({ "PortXmitData": 1_030_000 });
        let mut text = format!("PortXmitDataExtended{port} {data}\n");
        if let Some(packets) = packets {
            // This tells one round's answer from that of the round before.
            text += &format!("PortXmitPktsExtended{port} {packets}\nPortRcvPkts{port} {data}\n");
            counters["PortXmitPkts"] = packets.into();
            counters["PortRcvPkts"] = data.into();
        }
        publish(&desk, text);
        expect_counters(&desk, &watch, LEAF, &counters);
    }
}

fn https() {
    let desk = Desk::new();
    let mut openssl = command(&desk, "openssl");
    openssl.args(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
         -subj /CN=monitoring -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            .split(' '),
    );
    assert!(openssl.output().unwrap().status.success());
    desk.write("web.yml", "tls_server_config: { cert_file: cert.pem, key_file: key.pem }");
    let [server, _exporter] = &scraped(&desk, &[("mlx5_0", "250")]);
    let watch = format!("{FABRIC} --prometheus https://{}", server.address);
    let counters = json!({ "PortXmitData": 250, "PortXmitWait": 7 });
    expect_counters(&desk, &format!("{watch} --prometheus-ca cert.pem"), WREN01, &counters);
    let untrusted = desk.run(&format!("watch {watch} --samples 1 --jobs none")).err;
    assert!(
        untrusted.contains("certificate") && untrusted.contains("--prometheus-ca"),
        "{untrusted}"
    );
}

fn alerts() {
    let desk = Desk::new();
    let series = |name: &str, values: &str| json!({ "series": name, "values": values });
    let finding = |kind: &str, cable: &str, values: &str| {
        series(&format!("hopweave_finding{{kind=\"{kind}\",cable=\"{cable}\"}}"), values)
    };
    let alive = |values: &str| series("hopweave_sample_timestamp_seconds{instance=\"a\"}", values);
    let other = series("hopweave_sample_timestamp_seconds{instance=\"b\"}", "0+60x30");
    // Each case has its series by the minute, a time, and the alerts that fire then.
    let cases = [
        (
            vec![
                finding("link_down", "host", "1x8 stale"),
                finding("flapping", "host", "1x12 stale"),
            ],
            "7m",
            vec![],
        ),
        (
            vec![finding("link_down", "host", "1x30")],
            "25m",
            vec![("InfinibandHostDown", "warning")],
        ),
        (
            vec![finding("link_down", "trunk", "1x30")],
            "2m",
            vec![("InfinibandCableDown", "critical")],
        ),
        (
            vec![finding("switch_down", "trunk", "1x30")],
            "2m",
            vec![("InfinibandSwitchDown", "critical")],
        ),
        (vec![alive("0+60x5 stale")], "10m", vec![("HopweaveDown", "critical")]),
    ];
    let test = |mut input: Vec<Value>, time: &str, firing: Vec<(&str, &str)>, with_other: bool| {
        input.extend(with_other.then(|| other.clone()));
        let sample = |(name, severity): (&str, &str)| json!({ "labels": format!("{{alertname=\"{name}\",severity=\"{severity}\"}}"), "value": 1 });
        let query = json!({
            "expr": "count by (alertname, severity) (ALERTS{alertstate=\"firing\"})",
            "eval_time": time,
            "exp_samples": Vec::from_iter(firing.into_iter().map(sample)),
        });
        json!({ "interval": "1m", "input_series": input, "promql_expr_test": [query] })
    };
    let mut tests =
        Vec::from_iter(cases.map(|(input, time, firing)| test(input, time, firing, true)));
    for input in [vec![], vec![alive("0+60x5 stale")]] {
        tests.push(test(input, "10m", vec![("HopweaveDown", "critical")], false));
    }
    let rules = format!("{PACKAGING}/prometheus/alerts.rules.yml");
    desk.write("tests.yml", json!({ "rule_files": [rules], "tests": tests }).to_string());
    promtool(&desk, "test rules tests.yml");
}

fn unit() {
    let desk = Desk::new();
    let unit =
        std::fs::read_to_string(format!("{PACKAGING}/systemd/hopweave-watch.service")).unwrap();
    desk.write("hopweave-watch.service", unit.replace("/usr/bin/hopweave", BINARY));
    let mut analyze = command(&desk, "systemd-analyze");
    let said = analyze.args(["verify", "--man=no", "./hopweave-watch.service"]).output().unwrap();
    assert!(
        said.status.success() && !String::from_utf8_lossy(&said.stderr).contains("hopweave"),
        "{said:?}"
    );
    let line =
        unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/bin/hopweave ")).unwrap();
    assert_eq!(desk.run(&line.replace("$HOPWEAVE_WATCH", "--help")).code, 0);
}
