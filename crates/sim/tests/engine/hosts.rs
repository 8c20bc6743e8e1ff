//! Adapters and servers against what follows from their constants.

use hopweave_model::{CongestionControl, Fabric, Time};
use hopweave_sim::{Measurement, Settings};
use hopweave_topo::generate;
use hopweave_traffic::{Adapter, Job, NvLink, Servers, Service, Sizes, Work};

use crate::programs::application;
use crate::{assert_rates, flows, measured, route, settings, steady};

fn with_messages(mut jobs: Vec<Job>, sizes: &str) -> Vec<Job> {
    for job in &mut jobs {
        let Work::Offer(offer) = &mut job.work else { unreachable!() };
        offer.sizes = Some(Sizes::parse(sizes).unwrap());
    }
    jobs
}

fn finish(fabric: &Fabric, settings: &Settings, name: &str, bytes: u64) -> Measurement {
    let job = application(fabric, name, bytes, Time(0), 1);
    measured(fabric, &route(fabric), settings, &[job], None)
}

#[test]
fn control_that_never_marks_changes_nothing_under_either_adapter() {
    let fabric = &generate("switch:ports=12", 0).unwrap();
    let jobs = with_messages(vec![Job::even(fabric.hosts().collect(), None, 1.0)], "256KiB");
    let silent = CongestionControl { threshold: 0, ..CongestionControl::scaled(Time::ns(330)) };
    let [textbook, interleaved] = [Service::Textbook, Service::QueuePairs].map(|service| {
        let plain = settings(|s| s.adapter = Adapter::ideal(service));
        let controlled = Settings { congestion: Some(silent.clone()), ..plain.clone() };
        let [plain, controlled] = [plain, controlled].map(|own| steady(fabric, &own, &jobs).totals);
        assert_eq!(plain.digest, controlled.digest, "{service:?}");
        plain.measured().bytes as f64
    });
    assert!(interleaved > 1.2 * textbook);
}

#[test]
fn a_short_message_passes_a_long_one_only_where_queue_pairs_take_turns() {
    let fabric = &generate("switch:ports=3", 0).unwrap();
    let long = with_messages(flows(&[(0, 1, 0)], 0.5), "1MiB");
    let jobs = [long, flows(&[(0, 2, 0)], 0.01)].concat();
    let slowest_ns = |service| {
        let run = steady(fabric, &settings(|s| s.adapter = Adapter::ideal(service)), &jobs);
        run.totals.messages[0].quantile_ns(1.0)
    };
    // A packet takes 330 ns and its way 150 ns, and 1 MiB takes 84 us.
    assert!(slowest_ns(Service::QueuePairs) < 3.0 * 330.0 + 150.0);
    assert!(slowest_ns(Service::Textbook) > 60_000.0);
}

#[test]
fn a_message_takes_its_cost_its_fetch_and_its_way() {
    let fabric = &generate("switch:ports=2", 0).unwrap();
    let settings = &settings(|s| {
        s.header = 0;
        (s.adapter.message_cost, s.adapter.fetch_delay) = (Time::ns(700), Time::ns(500));
    });
    // 100 B take 8 ns.
    for (bytes, ns) in [(100, 700 + 150 + 8), (1000, 1200 + 150 + 3 * 80)] {
        assert_eq!(finish(fabric, settings, "all-gather", bytes).finished, [Some(Time::ns(ns))]);
    }
}

#[test]
fn a_rate_of_messages_limits_short_ones_only() {
    let fabric = &generate("switch:ports=4", 0).unwrap();
    let short = with_messages(flows(&[(0, 1, 0)], 1.0), "99B");
    let jobs = [short, flows(&[(2, 3, 0)], 1.0)].concat();
    let settings = &settings(|s| s.adapter.message_gap = Time::ns(100));
    assert_rates(&steady(fabric, settings, &jobs), &[10.0, 100.0]);
}

#[test]
fn sizes_are_drawn_by_weight_and_keep_the_load() {
    let fabric = &generate("switch:ports=2", 0).unwrap();
    let jobs = with_messages(flows(&[(0, 1, 0)], 0.5), "2KiB=3,8KiB=1");
    let run = measured(fabric, &route(fabric), &Settings::default(), &jobs, Some(50_000));
    assert_rates(&run, &[50.0]);
    let [short, long] = [0, 1].map(|class| run.totals.messages[class].count() as f64);
    assert!((short / long - 3.0).abs() < 0.1);
}

#[test]
fn what_stays_within_a_server_crosses_no_link() {
    let fabric = &generate("fat-tree:radix=8,levels=2,rails=4", 0).unwrap();
    let nvlink = NvLink { servers: Servers::new(fabric), gbps: 800.0, carries_offers: true };
    let settings = &settings(|s| s.nvlink = Some(nvlink));
    // Each of 32 GPUs has 28 peers in other servers.
    assert_eq!(finish(fabric, settings, "all-to-all", 4096).totals.packets, 32 * 28);
    let within = steady(fabric, settings, &flows(&[(0, 3, 0)], 0.5));
    assert_rates(&within, &[50.0]);
    assert_eq!(within.totals.crossings, 0);
}

#[test]
fn a_long_all_reduce_takes_as_long_as_its_bytes_on_one_adapter() {
    let fabric = &generate("fat-tree:radix=8,levels=2,rails=4", 0).unwrap();
    let bytes = 256 << 20;
    let run = finish(fabric, &settings(|s| s.header = 0), "all-reduce", bytes);
    let wire_ns = 2.0 * 31.0 / 32.0 * bytes as f64 / 4.0 / 12.5;
    let ratio = run.finished[0].unwrap().as_ns() / wire_ns;
    assert!((1.0..1.03).contains(&ratio), "{ratio}");
}
