//! Questions to a full history of 1 GiB, beside reading its file once.
//!
//! A monitor fills the finest level, with jobs and faults that come and go. The coarser levels
//! would take two weeks, so they and the older records are copies, moved back in time.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hopweave_model::{Counter, Diagnostic, Lids};
use hopweave_monitor::{Clock, Frame, History, JobList, Monitor, Source, Topology};
use hopweave_route::{Ftree, Request, RoutingEngine};
use rusqlite::Connection;

use crate::run::Desk;
use crate::serving::Serving;

const FABRIC: &str = "fat-tree:radix=36,levels=3,pods=18";
const ROOM: u64 = 1 << 30;
const START: u64 = 1_772_373_600;
const SAMPLES: u64 = 1400;

/// Every port has a load of its own, and one in a thousand has errors for a while.
struct Traffic(Clock);

impl Source for Traffic {
    fn read(&mut self, topology: &Topology, frame: &mut Frame) -> Result<(), Diagnostic> {
        let errors = Counter::from_name("SymbolErrorCounter").unwrap();
        let second = self.0.now() as u64 - START;
        for port in topology.cabled() {
            let own = port.index() as u64;
            let readings = &mut frame.ports[port.index()];
            readings.time = self.0.now();
            for (counter, value) in [
                (Counter::XMIT_DATA, second * (own % 80) * 30_000_000),
                (Counter::XMIT_WAIT, second * own),
                (errors, if own.is_multiple_of(1000) { (second + own / 1000) / 100 } else { 0 }),
            ] {
                readings.set(counter, counter.reading(value, true));
            }
        }
        Ok(())
    }
}

/// Two runs of a job on 2,048 hosts, and 236 small ones that last ten minutes each.
fn jobs(second: u64) -> String {
    let large = format!("{}|node[0001-2048]|large\n", 1 + 2 * second / SAMPLES);
    let small = (0..236).map(|slot| {
        let first = 2049 + 16 * slot;
        let id = 1000 * (1 + (second + 7 * slot) / 600) + slot;
        format!("{id}|node[{first}-{}]|small\n", first + 15)
    });
    large + &String::from_iter(small)
}

fn record(desk: &Desk) {
    let fabric = hopweave_topo::generate(FABRIC, 0).unwrap();
    let lids = Lids::assign(&fabric, 0).unwrap();
    let tables = Ftree.route(&Request::new(&fabric, lids.addresses()).unwrap()).unwrap().lfts;
    let time = Arc::new(AtomicU64::new(START));
    let shown = time.clone();
    let clock = Clock::new(move || shown.load(Relaxed) as f64);
    let history = Arc::new(History::open(Some(&desk.path("state")), ROOM).unwrap());
    let mut monitor =
        Monitor::new(Topology::new(fabric, lids), Duration::from_secs(1), history, clock);
    monitor.set_tables(tables);
    monitor.jobs = JobList::File(desk.path("jobs"));
    monitor.sources.push(Box::new(Traffic(monitor.clock())));
    for second in 0..SAMPLES {
        time.store(START + second, Relaxed);
        desk.write("jobs", jobs(second));
        assert!(monitor.sample().view.recording);
    }
}

fn add_the_weeks_before(desk: &Desk) {
    let store = Connection::open(desk.path("state/history.sqlite")).unwrap();
    let run = |sql: String| store.execute_batch(&sql).unwrap();
    let end = START + SAMPLES;
    run("DELETE FROM frames WHERE level > 0; DELETE FROM parts WHERE id >= 1 << 60".into());
    for (level, samples) in [(1, 30), (2, 900)] {
        run(format!(
            "INSERT INTO frames SELECT {level}, number, {end} - {samples} * ({end} - time), layout, cells
                 FROM frames WHERE level = 0;
             INSERT INTO parts SELECT id + ({level} << 60), cells FROM parts WHERE id < 1 << 60"
        ));
    }
    // A row's id counts bytes, so each table is doubled until it has its share of the room.
    for (table, share, columns) in [
        ("findings", 32, "start - BACK, coalesce(end, start) - BACK, jobs, data"),
        ("events", 64, "time - BACK, text, is_of_finding"),
        (
            "jobs",
            64,
            "job || '-' || BACK, name, start - BACK, coalesce(end, start) - BACK, gbps, gbps_samples, waiting, waiting_samples, hosts",
        ),
    ] {
        let mut back = SAMPLES;
        let size = format!("SELECT max(id) - min(id) + 1 FROM {table}");
        loop {
            let bytes: i64 = store.query_row(&size, [], |row| row.get(0)).unwrap();
            if bytes as u64 >= ROOM / share {
                break;
            }
            let columns = columns.replace("BACK", &back.to_string());
            run(format!("INSERT INTO {table} SELECT id - {bytes}, {columns} FROM {table}"));
            back *= 2;
        }
    }
    let first = end - 900 * SAMPLES;
    run(format!(
        "UPDATE states SET time = {first}; UPDATE jobs SET start = {first} WHERE job = '1'"
    ));
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn measure() {
    let desk = Desk::new();
    record(&desk);
    add_the_weeks_before(&desk);
    let mut file = std::fs::File::open(desk.path("state/history.sqlite")).unwrap();
    let mut bytes = 0;
    let reading = seconds(|| bytes = std::io::copy(&mut file, &mut std::io::sink()).unwrap());
    println!("to read the file of {} MiB: {reading:.2} s", bytes >> 20);
    let end = START + SAMPLES;
    for question in [
        String::new(),
        format!("--at {}", end - 60),
        format!("--at {}", end - 86_400),
        "--job 2100".into(),
        "--job 1".into(),
        "--job 2".into(),
    ] {
        let took = seconds(|| {
            let output = desk.run(&format!("history --state state {question}"));
            assert_eq!((output.code, &*output.err), (0, ""));
        });
        println!("history {question}: {took:.2} s");
    }
    let monitor =
        Serving::hopweave(&desk, &format!("watch {FABRIC} --feed 0 --state state --interval 600s"));
    for path in [
        "/api/history?name=node5832".into(),
        "/api/history?name=leaf324".into(),
        format!("/?at={}", end - 86_400),
        "/?q=small".into(),
        "/job?id=2".into(),
    ] {
        let took = seconds(|| assert!(monitor.get(&path).len() > 20_000, "{path}"));
        println!("{path}: {took:.2} s");
    }
}
