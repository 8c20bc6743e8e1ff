//! `watch` and `agent`, with counters from lines of text.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use crate::assert_says;
use crate::run::{BINARY, Desk};
use crate::serving::{Serving, address_after, eventually, kinds};

const WATCH: &str = "watch data/cases/10-collision.topo --feed 0 --interval 20ms";
/// Port 1 of leaf-a, to wren01, at 200 Gb/s.
const PORT: &str = "port 0x02aa000000001000 1";

pub fn feed(desk: &Desk, monitor: &Serving, lines: &str) -> Value {
    let mut stream =
        TcpStream::connect(address_after(desk, "monitor.log", "Taking lines on ")).unwrap();
    stream.write_all(lines.as_bytes()).unwrap();
    // The monitor closes its end once it has read all.
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    _ = std::io::read_to_string(stream);
    monitor.after(3)
}

/// The counters of a dump by perfquery, as a line.
pub fn line_of(desk: &Desk, case: &str, time: u32) -> String {
    let text = desk.read(&format!("data/cases/{case}.t{time}.perfquery"));
    let fields = text.lines().skip(3).map(|line| line.replace('.', "").replace(':', "="));
    format!("{PORT} time={} {}\n", 1000 + time, Vec::from_iter(fields).join(" "))
}

#[test]
fn data_is_counted_in_words_of_four_bytes() {
    let desk = Desk::new();
    let monitor = Serving::hopweave(&desk, WATCH);
    assert_eq!(feed(&desk, &monitor, &line_of(&desk, "02-words", 0))["measured_ports"], 0);
    let state = feed(&desk, &monitor, &line_of(&desk, "02-words", 10));
    assert_eq!(
        (&state["busiest_links"][0]["gbps"], &state["busiest_links"][0]["busy"]),
        (&json!(50.0), &json!(0.25))
    );
    assert_says(
        &monitor.get("/metrics"),
        &["infiniband_switch_port_transmit_data_bytes_total{guid=\"0x02aa000000001000\",port=\"1\
           \"} 66500000000"],
    );
    assert_says(&monitor.get("/text"), &["25%", "leaf-a"]);
}

#[test]
fn a_saturated_counter_has_no_rate_and_a_fall_is_a_reset() {
    let desk = Desk::new();
    let monitor = Serving::hopweave(&desk, WATCH);
    feed(&desk, &monitor, &line_of(&desk, "03-stuck", 0));
    let state = feed(&desk, &monitor, &line_of(&desk, "03-stuck", 60));
    assert_eq!(kinds(&state), ["flapping", "saturated_counter"]);
    assert_says(
        &state.to_string(),
        &[
            "went down 2 times",
            "rate unknown",
            "SymbolErrorCounter",
            "PortXmitWait",
            "reset LinkDownedCounter",
        ],
    );
    assert!(!monitor.get("/metrics").contains("hopweave_port_waiting_ratio"));
}

#[test]
fn the_agent_leaves_out_a_counter_that_is_absent() {
    let desk = Desk::new();
    for (path, content) in
        desk.read("data/cases/05-no-pma.sysfs.txt").lines().filter_map(|line| line.split_once(':'))
    {
        std::fs::create_dir_all(desk.path("sys").join(path).parent().unwrap()).unwrap();
        desk.write(&format!("sys/{path}"), format!("{content}\n"));
    }
    let agent = "agent --sysfs sys --name wren01 --interval 20ms --samples";
    let lines = desk.run(&format!("{agent} 1")).out;
    let words = Vec::from_iter(
        lines
            .lines()
            .map(|line| Vec::from_iter(line.split(' ').filter(|word| !word.starts_with("time=")))),
    );
    assert_eq!(
        words[..2],
        [
            vec!["port", "wren01/mlx5_0", "1", "PortXmitData=250"],
            vec!["port", "wren01/mlx5_1", "1"]
        ]
    );
    assert!(words[2][2].starts_with("memory=0."));

    let monitor = Serving::hopweave(&desk, &WATCH.replace("20ms", "300ms"));
    let to = address_after(&desk, "monitor.log", "Taking lines on ");
    eventually(|| {
        assert_eq!(desk.run(&format!("{agent} 2 --to {to}")).code, 0);
        let metrics = monitor.get("/metrics");
        let sent = "infiniband_hca_port_transmit_data_bytes_total{guid=\"0x02aa000000002001\",\
                    port=\"1\"} 1000\n";
        metrics.contains(sent).then_some(()).ok_or(metrics.clone())
    });
}

#[test]
fn a_busy_host_is_told_from_a_slow_receiver() {
    let desk = Desk::new();
    desk.write(
        "jobs",
        "\u{feff}$ squeue\r\nJOBID|NODELIST|NAME\r\n7 | wren[01-02] | solver\r\n\r\n",
    );
    let monitor = Serving::hopweave(&desk, &format!("{WATCH} --wait-tick 1us --jobs jobs"));
    feed(&desk, &monitor, &format!("{PORT} time=1000 PortXmitData=0 PortXmitWait=0\n"));
    // For 100 s it sends a quarter of the time, and waits for half.
    let state = feed(
        &desk,
        &monitor,
        "PORT\t0x02AA000000001000  1 TIME=1100 portxmitdata=156250000000 PortXmitWait=50000000\r\n",
    );
    assert_eq!(kinds(&state), ["slow_receiver"]);
    assert_eq!(state["findings"][0]["jobs"], json!(["7 solver"]));
    assert_says(
        &monitor.get("/metrics"),
        &["hopweave_job_victim{slurm_job=\"7\",job_name=\"solver\"} 0"],
    );
    assert_eq!(kinds(&feed(&desk, &monitor, "host wren01 cpu=0.99\n")), ["busy_host"]);
    desk.write("jobs", "7,wren[01-02],solver\n");
    assert_says(&monitor.after(2)["events"].to_string(), &["write ID|HOSTS|NAME"]);
}

#[test]
fn a_bad_line_is_named_and_costs_only_itself() {
    let desk = Desk::new();
    let monitor = Serving::hopweave(&desk, WATCH);
    feed(&desk, &monitor, &line_of(&desk, "02-words", 0));
    let state = feed(
        &desk,
        &monitor,
        &format!("# a comment\n{PORT} PortXmitData=-1\n{}", line_of(&desk, "02-words", 10)),
    );
    assert_says(&state["events"].to_string(), &[":2: left out 1 line", "PortXmitData=-1"]);
    assert_eq!(state["busiest_links"][0]["gbps"], 50.0);
}

fn was_a_quarter_busy(monitor: &Serving) -> bool {
    monitor.json("/api/history?name=leaf-a:1")["history"]
        .as_array()
        .unwrap()
        .iter()
        .any(|moment| moment["busy"] == 0.25)
}

#[test]
fn history_outlives_a_kill_and_has_one_writer() {
    let desk = Desk::new();
    let watch = format!("{WATCH} --state state");
    let mut monitor = Serving::hopweave(&desk, &watch);
    assert!(!was_a_quarter_busy(&monitor));
    for time in [0, 10] {
        feed(&desk, &monitor, &line_of(&desk, "02-words", time));
    }
    assert_says(&desk.run(&format!("{watch} --samples 1")).err, &["another monitor"]);
    monitor.child.kill().and_then(|()| monitor.child.wait()).unwrap();
    assert!(was_a_quarter_busy(&Serving::hopweave(&desk, &watch)));
}

#[test]
fn history_of_format_1_opens() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path("state")).unwrap();
    desk.write("state/history.sqlite", std::fs::read(desk.path("data/history-v1.sqlite")).unwrap());
    assert!(was_a_quarter_busy(&Serving::hopweave(&desk, &format!("{WATCH} --state state"))));
}

#[test]
fn history_is_thinned_to_its_room() {
    let desk = Desk::new();
    let watch =
        "watch example --feed 0 --jobs none --state state --history-size 1MiB --interval 1ms";
    desk.json(&format!("{watch} --samples 400"), 0);
    // Whole, these samples would take 6 MB.
    assert!(desk.path("state/history.sqlite").metadata().unwrap().len() <= 1 << 20);
    let history =
        Serving::hopweave(&desk, &watch.replace("1ms", "60s")).json("/api/history?name=node001");
    let moments = history["history"].as_array().unwrap();
    assert_eq!(
        (&moments[0]["samples"], &moments.last().unwrap()["samples"]),
        (&json!(30), &json!(1))
    );
}

#[test]
fn a_disk_that_takes_no_more_stops_only_the_recording() {
    let desk = Desk::new();
    let mut shell = Command::new("sh");
    let script = "trap '' XFSZ; ulimit -f 200; exec \"$0\" watch example --feed 0 --jobs none \
                  --state state --interval 5ms --listen 0";
    shell.args(["-c", script, BINARY]);
    let monitor = Serving::start(&desk, shell, "monitor.log", "Serving http://");
    monitor.until(|state| state["recording"] == false);
    assert_says(&monitor.after(5)["events"].to_string(), &["history is not being recorded"]);
}

/// A monitor under these limits on open files, and this many agents that have each sent a line.
fn crowded(desk: &Desk, limits: &str, agents: usize) -> (Serving, Vec<TcpStream>) {
    let most = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    let limit = rustix::process::Rlimit { current: most, maximum: most };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
    let mut shell = Command::new("sh");
    let script = format!(
        "ulimit {limits}; exec \"$0\" watch fat-tree:radix=18,levels=3 --feed 0 --jobs none \
         --interval 200ms --listen 0"
    );
    shell.args(["-c", &script, BINARY]);
    let monitor = Serving::start(desk, shell, "monitor.log", "Serving http://");
    let address = address_after(desk, "monitor.log", "Taking lines on ");
    let streams = Vec::from_iter((0..agents).map(|_| TcpStream::connect(&address).unwrap()));
    (monitor, streams)
}

#[test]
fn the_usual_limit_on_open_files_stops_no_agent() {
    let desk = Desk::new();
    let (monitor, mut agents) = crowded(&desk, "-S -n 1024", 1200);
    let mut time = 1000;
    eventually(|| {
        time += 10;
        for (agent, host) in agents.iter_mut().zip(1..) {
            writeln!(agent, "port node{host:04}/mlx5_0 1 time={time} PortXmitData=5").unwrap();
        }
        let state = monitor.after(1);
        (state["measured_ports"] == 1200).then_some(()).ok_or(state["events"].to_string())
    });
}

#[test]
fn agents_beyond_the_hard_limit_are_named_and_leave_the_metrics_alone() {
    let desk = Desk::new();
    let (monitor, _agents) = crowded(&desk, "-n 400", 450);
    monitor.until(|state| state["events"].to_string().contains("there is room for 80"));
    assert_says(&monitor.get("/metrics"), &["hopweave_samples_total"]);
}

#[test]
fn clients_that_never_read_hold_no_scrape_up() {
    let desk = Desk::new();
    let monitor =
        Serving::hopweave(&desk, "watch fat-tree:radix=24,levels=3 --feed 0 --interval 50ms");
    let stall = |_| {
        let mut client = TcpStream::connect(&monitor.address).unwrap();
        client.write_all(b"GET /metrics HTTP/1.1\r\nHost: monitor\r\n\r\n").unwrap();
        client
    };
    let _stalled = Vec::from_iter((0..200).map(stall));
    monitor.after(2);
    assert!(monitor.get("/metrics").ends_with("hopweave_recording{} 1\n"));
}

#[test]
fn a_token_is_sent_to_prometheus_and_never_shown() {
    let desk = Desk::new();
    desk.write("token", "\u{feff}s3cret.token\r\n");
    // Prometheus leaves tokens to a proxy before it. This one refuses all.
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = proxy.local_addr().unwrap();
    let headers = std::thread::spawn(move || {
        let (mut stream, _) = proxy.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let headers = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        stream.write_all(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n").unwrap();
        _ = std::io::read_to_string(stream);
        headers
    });
    let watch =
        format!("watch switch:ports=2 --samples 1 --jobs none --json --prometheus {address}");
    let output = desk.run(&format!("{watch} --prometheus-token-file token"));
    assert!(headers.join().unwrap().contains(&"authorization: Bearer s3cret.token".to_owned()));
    assert_says(&output.err, &["401", "--prometheus-token-file"]);
    assert!(!(output.out + &output.err).contains("s3cret"));
    desk.write("token", "two words");
    for flag in ["--prometheus-token-file", "--prometheus-ca"] {
        assert_eq!(desk.run(&format!("{watch} {flag} token")).code, 2);
    }
}

#[test]
fn what_is_missing_is_named_with_its_remedy() {
    let desk = Desk::new();
    let unfed = desk.run("watch example --samples 1");
    let unplugged = desk.run("inspect live --ca no_such_adapter");
    assert_eq!((unfed.code, unplugged.code), (2, 2));
    assert_says(&unfed.err, &["no source of counters", "--prometheus"]);
    assert!(
        ["live::no-port", "live::no-library"].iter().any(|code| unplugged.err.contains(code)),
        "{}",
        unplugged.err
    );
}
