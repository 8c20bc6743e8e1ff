//! The probe's script under a real Slurm, and the audit's report in Chromium.

use serde_json::{Value, json};

use crate::Test;
use crate::ibsim::{command, output};
use crate::run::{Desk, HOSTILE};
use crate::slurm::{SLURM, beside_slurm};

pub const TESTS: &[Test] = &[
    ("the_probes_script_runs_under_slurm_and_its_logs_name_the_cable", SLURM, script),
    ("the_probes_script_passes_shellcheck", &["shellcheck"], lint),
    ("perftest_takes_the_options_of_the_probes_script", &["ib_write_bw"], options),
    ("the_audits_report_fits_400_px_and_its_map_leads_to_the_list", &["chromium"], report),
];

/// Stands in for ib_write_bw, with its output. As the real one does, a client fails at once if no
/// server listens, and a second server cannot take the same TCP port. mlx5_2 gets half the rate
/// over its cable, and mlx5_3 has no driver.
const BENCHMARK: &str = r#"#!/bin/bash
while getopts d:i:p:S:s:q:D:F-: option; do
    case $option in d) device=$OPTARG ;; p) port=$OPTARG ;; '?') exit 2 ;; esac
done
address=${!OPTIND:-}
[ "$device" != mlx5_3 ] || { echo " Unable to find the Infiniband/RoCE device"; exit 1; }
if [ -z "$address" ]; then
    sleep 0.2
    mkdir "$DESK/port-$port" || exit 1
    echo "$device" >"$DESK/port-$port/new" && mv "$DESK/port-$port/"{new,server}
    for _ in {1..40}; do [ -e "$DESK/port-$port/client" ] || sleep 0.05; done
    exec rm -r "$DESK/port-$port"
fi
[ "$address" = 127.0.0.1 ] || exit 2
[ "$port" != 18518 ] || { echo "Failed to exchange data between server and clients"; exit 1; }
server=$(cat "$DESK/port-$port/server") || { echo "Couldn't connect to $address:$port"; exit 1; }
touch "$DESK/port-$port/client"
rate=97.31
[[ $device = "$server" || "$device $server" != *mlx5_2* ]] || rate=48.70
printf '%s\n' '                    RDMA_Write BW Test' ' TX depth        : 128' \
    ' #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]' \
    " 1048576    34800            0.00               $rate  		   0.011600"
"#;

/// Plans a probe of eight adapters, of which seven are in Slurm's one node.
fn plan(desk: &Desk) {
    let mut fabric = desk.run("export fat-tree:radix=4 --format ibsim").out;
    for adapter in 0..7 {
        // Such descriptions do not name the device.
        fabric = fabric
            .replace(&format!("node{} mlx5_0", adapter + 1), &format!("node01 HCA-{adapter}"));
    }
    desk.write("fabric", fabric);
    desk.json("route fabric --out plan", 0);
    desk.json("probe plan fabric --plan plan --out probe", 0);
}

fn script() {
    let desk = Desk::new();
    plan(&desk);
    for node in desk.json("export fabric --format json", 0)["nodes"].as_array().unwrap() {
        if let Some(number) = node["name"].as_str().unwrap().strip_prefix("node01 HCA-") {
            let guid = &node["addresses"][0]["guid"].as_str().unwrap()[2..];
            let folder = format!("sys/mlx5_{number}/ports/1/gids");
            std::fs::create_dir_all(desk.path(&folder)).unwrap();
            let groups = [0, 4, 8, 12].map(|at| &guid[at..at + 4]).join(":");
            desk.write(&format!("{folder}/0"), format!("fe80:0000:0000:0000:{groups}\n"));
        }
    }
    desk.write("ib_write_bw", BENCHMARK);
    let script = r#"
        chmod +x ib_write_bw; export DESK=$PWD PATH=$PWD:$PATH IB_SYSFS=$PWD/sys
        "$0" export fabric --format slurm --nodes sinfo > topology
        "$0" probe plan fabric --plan plan --out probe --nodes sinfo --rounds 6 >&2
        sbatch --wait probe/probe.sbatch >&2
        "$0" probe judge probe --json > first
        sbatch --wait probe/probe.sbatch next >&2
        "$0" probe judge probe --json"#;
    let second: Value = serde_json::from_str(&beside_slurm(&desk, script)).unwrap();
    let first: Value = serde_json::from_str(&desk.read("first")).unwrap();
    assert!(desk.read("topology").ends_with("Nodes=node01\n"));
    assert_eq!(json!([first["missing"], first["silent_hosts"]]), json!([[], ["node01 HCA-3"]]));
    assert!(first["failed"].to_string().contains("Unable to find the Infiniband/RoCE device"));
    assert!(first["suspects"].to_string().contains("\"may_be_host\":true"), "{first:#}");
    let [suspect] = &second["suspects"].as_array().unwrap()[..] else { panic!("{second:#}") };
    assert_eq!(json!([suspect["to"], suspect["may_be_host"]]), json!(["node01 HCA-2", false]));
}

fn lint() {
    let desk = Desk::new();
    plan(&desk);
    let said = command(&desk, "shellcheck").arg("probe/probe.sbatch").output().unwrap();
    assert!(said.status.success(), "{}", String::from_utf8_lossy(&said.stdout));
}

/// The real program parses its options before it looks for the device, which no machine has.
fn options() {
    let desk = Desk::new();
    plan(&desk);
    std::fs::create_dir(desk.path("probe/results")).unwrap();
    desk.write("probe/nodes-1.txt", "node01 127.0.0.1\n");
    let mut round = command(&desk, "bash");
    round.args(["probe/probe.sbatch", "round", "runs.tsv", "1"]);
    round.envs([("SLURM_JOB_ID", "1"), ("SLURMD_NODENAME", "node01")]);
    output(round);
    let said = desk.run("probe judge probe").err;
    assert!(said.contains("Unable to find the Infiniband/RoCE device"), "{said}");
}

/// The report has no script, so this page measures it in a frame.
const FRAME: &str = r##"<iframe src="audit/report.html" width="WIDTH" height="700" style="border: 0"></iframe>
<pre></pre><script>
onload = async () => {
    const page = frames[0].document;
    const all = selector => [...page.querySelectorAll(selector)];
    const target = link => page.getElementById(link.getAttribute("href").slice(1));
    const marks = all("#map a");
    const unseen = [];
    for (const mark of marks) {
        mark.dispatchEvent(new MouseEvent("click", { bubbles: true }));
        await new Promise(done => setTimeout(done, 20));
        const item = page.querySelector(":target");
        if (item !== target(mark) || !item.checkVisibility()) unseen.push(mark.getAttribute("href"));
    }
    document.querySelector("pre").textContent = JSON.stringify({
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
        broken: all("a").filter(link => !target(link)).length,
        unseen,
        scripts: all("script").length,
        marks: marks.map(mark => mark.querySelector("title").textContent.split("\n")[0]),
        rows: all(".work tbody tr").length,
    });
};
</script>"##;

fn report() {
    let desk = Desk::new();
    let fabric =
        desk.run("export fat-tree:radix=24,lost-links=12,lost-switches=1 --format ibsim").out;
    desk.write("fabric", fabric.replace("\"leaf", &format!("\"MF0;{HOSTILE}:A09-P1-IBLEAF-")));
    let result = desk.json("inspect fabric --out audit", 0);
    let rows = result["work_order"].as_array().unwrap();
    assert_eq!(result["findings"][0]["kind"], "missing_switch");
    for width in [400, 1200] {
        desk.write("frame.html", FRAME.replace("WIDTH", &width.to_string()));
        let mut chromium = command(&desk, "chromium");
        let flags = "--headless --dump-dom --user-data-dir=profile --no-proxy-server \
                     --disable-background-networking --disable-component-update \
                     --allow-file-access-from-files --virtual-time-budget=20000";
        chromium.args(flags.split(' ')).arg("--host-resolver-rules=MAP * ~NOTFOUND");
        // Chromium does not start as root with its sandbox.
        chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        chromium.env("HOME", desk.path("")).arg(desk.path("frame.html"));
        let dom = output(chromium);
        let text = dom.split_once("<pre>").unwrap().1.split_once("</pre>").unwrap().0;
        let text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
        let seen: Value = serde_json::from_str(&text).expect(&dom);
        let keys = ["overflow", "broken", "unseen", "scripts", "rows"];
        assert_eq!(json!(keys.map(|key| &seen[key])), json!([0, 0, [], 0, rows.len()]), "{width}");
        let marks = seen["marks"].as_array().unwrap();
        assert!(marks.contains(&result["findings"][0]["cases"][0]["text"]));
        for row in rows.iter().filter(|row| row["kinds"][0] == "missing_uplink") {
            assert!(marks.contains(&row["from"]["node"]) && marks.contains(&row["to"]["node"]));
        }
    }
}
