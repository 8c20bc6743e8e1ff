//! The unit of PortXmitWait, by ibdiagnet's manual, and the time of a line.

use std::sync::Arc;
use std::time::Duration;

use hopweave_model::{Lids, LinkType};
use hopweave_monitor::{Clock, Feed, History, Monitor, Topology};

/// What the monitor makes of port 1 of a switch, which sends for a fifth of 10 s and waits for half.
fn waiting(link: &str, bytes_a_count: f64, tick: &str) -> Option<f32> {
    let fabric = hopweave_topo::generate(&format!("switch:ports=4,link={link}"), 0).unwrap();
    let guid = fabric.node(fabric.switches().next().unwrap()).guid;
    let lids = Lids::none(&fabric);
    let history = Arc::new(History::open(None, 1 << 20).unwrap());
    let time = Arc::new(std::sync::Mutex::new(0.0));
    let shown = time.clone();
    let clock = Clock::new(move || *shown.lock().unwrap());
    let mut monitor =
        Monitor::new(Topology::new(fabric, lids), Duration::from_secs(10), history, clock);
    let feed = Feed::new("test", monitor.clock());
    monitor.sources.push(Box::new(feed.clone()));
    let mut waiting = None;
    for seconds in [0.0, 10.0] {
        // The line has no time, so the monitor's clock must give it one.
        *time.lock().unwrap() = 1000.0 + seconds;
        let bytes = seconds * LinkType::parse(link).unwrap().rate().gbps() * 1e9 / 8.0;
        let [words, counts] =
            [bytes / 5.0 / 4.0, bytes / 2.0 / bytes_a_count].map(|count| count as u64);
        feed.drain(
            format!("port {guid} 1 PortXmitData={words} PortXmitWait={counts} {tick}\n").as_bytes(),
        );
        waiting = monitor.sample().view.busiest_links.first().and_then(|link| link.waiting);
    }
    waiting
}

#[test]
fn a_wait_of_half_the_time_is_half_on_every_generation_told_or_not() {
    let quantums =
        ["4xHDR", "2xHDR", "1xHDR", "4xNDR", "2xNDR", "4xXDR"].map(|link| (link, 8.0, "tick=7"));
    let others =
        [("4xEDR", 128.0, "tick=31"), ("1xEDR", 32.0, "tick=31"), ("4xFDR", 128.0, "tick=31")];
    // This Quantum has only slow links, but counts too fast for a Switch-IB.
    let slow_quantum = [("4xEDR", 8.0, "tick=7")];
    for (link, bytes, tick) in quantums.into_iter().chain(others).chain(slow_quantum) {
        for tick in [tick, ""] {
            let waiting = waiting(link, bytes, tick).unwrap();
            assert!((waiting - 0.5).abs() < 1e-3, "{link} {tick}: {waiting}");
        }
    }
    // Another maker's, by the standard: one byte on each lane.
    assert_eq!(waiting("4xQDR", 4.0, "tick=0"), Some(0.5));
}
