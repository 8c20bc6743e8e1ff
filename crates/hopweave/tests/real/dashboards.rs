//! The monitor's outputs in real Prometheus and Chromium.

use std::process::Command;

use serde_json::{Value, json};

use crate::Test;
use crate::ibsim::{command, output};
use crate::run::{Desk, HOSTILE};
use crate::serving::{Serving, eventually, kinds};

pub const TESTS: &[Test] = &[
    (
        "node_exporters_counters_are_a_source",
        &["prometheus", "prometheus-node-exporter"],
        node_exporter,
    ),
    (
        "prometheus_scrapes_the_monitor_and_serves_as_a_source",
        &["ibsim", "opensm", "prometheus", "promtool"],
        prometheus,
    ),
    ("a_hostile_name_stays_text_in_chromium", &["ibsim", "opensm", "chromium"], page),
];

const PACKAGING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging");

/// A lab with an incast on the first host, which has a hostile name.
fn incast(desk: &Desk) -> Serving {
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
        &format!(
            "watch fabric.topo --prometheus {} --wait-tick 1us --interval 250ms",
            server.address
        ),
    );
    // ibsim's links run at the rates of the file, so both monitors see the same.
    let state = second.until(|state| kinds(state) == ["incast"]);
    assert_eq!(state["findings"][0]["senders"].as_array().unwrap().len(), 3);
}

fn page() {
    let desk = Desk::new();
    let lab = incast(&desk);
    let link = &lab.json("/api/state")["findings"][0]["ports"][0];
    for path in
        ["?pause".into(), format!("port?name={}:{}", link["guid"].as_str().unwrap(), link["port"])]
    {
        let mut chromium = command(&desk, "chromium");
        chromium.args(
            "--headless --dump-dom --user-data-dir=profile --no-proxy-server \
             --disable-background-networking --disable-component-update"
                .split(' '),
        );
        chromium
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .env("HOME", desk.path(""));
        // Chromium does not start as root with its sandbox.
        chromium
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("http://{}/{path}", lab.address));
        let dom = output(chromium);
        assert!(
            dom.contains("&lt;script&gt;x&lt;/script&gt;&amp;$(id)") && dom.contains("<svg"),
            "{dom}"
        );
        assert!(
            !dom.contains("<script>x") && !dom.contains('\u{1b}') && !dom.contains("src=\"http")
        );
    }
}

fn node_exporter() {
    let desk = Desk::new();
    let device = "sys/class/infiniband/mlx5_0";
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
        ("ports/1/counters/port_xmit_data", "250"),
        ("ports/1/counters/port_xmit_wait", "7"),
    ] {
        desk.write(&format!("{device}/{file}"), content);
    }
    let mut exporter = Command::new("prometheus-node-exporter");
    exporter.args(
        "--path.sysfs=sys --collector.disable-defaults --collector.infiniband \
         --web.listen-address=127.0.0.1:0"
            .split(' '),
    );
    let exporter = Serving::start(&desk, exporter, "exporter.log", LISTENING);
    let target = json!({ "targets": [exporter.address], "labels": { "instance": "wren01:9100" } });
    let scrape =
        json!({ "job_name": "nodes", "scrape_interval": "1s", "static_configs": [target] });
    desk.write("prometheus.yml", json!({ "scrape_configs": [scrape] }).to_string());
    let server = start_prometheus(&desk);
    let watch = format!(
        "watch data/cases/10-collision.topo --prometheus {} --samples 1 --jobs none --json",
        server.address
    );
    let counters = eventually(|| {
        let output = desk.run(&watch);
        let state: Value = serde_json::from_str(&output.out).unwrap();
        let port = state["ports"]
            .as_array()
            .unwrap()
            .iter()
            .find(|port| port["guid"] == "0x02aa000000002001");
        Some(port.unwrap()["counters"].clone())
            .filter(|counters| *counters != json!({}))
            .ok_or(output.err)
    });
    // The exporter gives bytes, and they are words again here.
    assert_eq!(counters, json!({ "PortXmitData": 250, "PortXmitWait": 7 }));
}
