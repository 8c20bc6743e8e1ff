//! The packet engine's curves beside those of BookSim 2, as a table and as `docs/booksim-*.svg`.
//!
//! `cargo bench --bench booksim`

#[path = "../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;

use hopweave_report::{Chart, Series};
use run::Desk;

/// A flit is 64 B, and a cycle 1 ns.
const ROUTER: &str =
    "--switch fifo --mtu 1024B --header 0B --rate 512Gb/s --switch-delay 2ns --arrivals random";
const SHORT: &str = "--buffer 4096B --link-delay 1ns";
const DRAGONFLY: &str = "dragonfly:p=4,a=8,h=4,arrangement=absolute --buffer 16384B --link-delay \
                         10ns --host-delay 1ns --global-delay 100ns";

/// A workload's name, its cycles of warm-up and of measuring, and its flags.
fn workload(id: &str, routing: &str) -> Option<(&'static str, u32, String)> {
    Some(match (id, routing) {
        ("W1", _) => ("switch", 50_000, format!("switch:ports=32 {SHORT}")),
        ("W2", "random-up") => {
            ("tree", 1500, format!("tree:k=8,n=3 --engine ftree --adaptive random {SHORT}"))
        }
        ("W2", _) => ("tree", 1500, format!("tree:k=8,n=3 --engine ftree {SHORT}")),
        ("W3a", _) => ("8x8 torus", 10_000, format!("torus:dims=8x8 --engine dor --vls 2 {SHORT}")),
        ("W3b", _) => {
            ("8x8x8 torus", 1500, format!("torus:dims=8x8x8 --engine dor --vls 2 {SHORT}"))
        }
        ("W4", "minimal") => ("dragonfly", 1500, format!("{DRAGONFLY} --engine dragonfly --vls 2")),
        ("W4", "valiant") => ("dragonfly", 1500, format!("{DRAGONFLY} --adaptive valiant --vls 4")),
        ("W4", "ugal") => {
            ("dragonfly", 1500, format!("{DRAGONFLY} --adaptive ugal --ugal-bias 1920B --vls 3"))
        }
        _ => return None,
    })
}

fn main() {
    let desk = Desk::new();
    let text = desk.read("data/booksim.csv");
    let rows: Vec<Vec<_>> = text.lines().skip(1).map(|line| line.split(',').collect()).collect();
    println!(
        "| Network | Offered | Figure | BookSim | hopweave | Difference \
         |\n|---|---|---|---|---|---|"
    );
    for rows in rows.chunk_by(|a, b| a[..4] == b[..4]) {
        let Some((name, cycles, flags)) = workload(rows[0][0], rows[0][2]) else { continue };
        let title = format!("{name}, {}, {}", rows[0][2], rows[0][3]);
        let traffic = rows[0][3].replace("group+1", "next-group");
        // The mean accepted load and latency of three seeds.
        let ours = |load: f64| {
            let flags = format!(
                "sim {flags} {ROUTER} --traffic {traffic} --load {load} --warmup {cycles}ns \
                 --duration {cycles}ns"
            );
            let runs = [1, 2, 3].map(|seed| desk.json(&format!("{flags} --seed {seed}"), 0));
            ["/accepted_load", "/latency_ns/mean"].map(|key| {
                runs.iter()
                    .map(|run| run.pointer(key).unwrap().as_f64().unwrap() / 3.0)
                    .sum::<f64>()
            })
        };
        let mut theirs = Vec::new();
        for row in rows {
            let [load, accepted, latency] = [4, 5, 6].map(|cell| row[cell].parse::<f64>().ok());
            let load = load.unwrap();
            let figure = usize::from(latency.is_some());
            let peer = latency.or(accepted).unwrap();
            let own = ours(load)[figure];
            let digits = [3, 1][figure];
            let figure = ["accepted", "latency"][figure];
            let percent = 100.0 * (own / peer - 1.0);
            println!(
                "| {title} | {load} | {figure} | {peer:.digits$} | {own:.digits$} | \
                 {percent:+.1}% |"
            );
            theirs.extend(latency.map(|latency| (load, latency, 0.0)));
        }
        if traffic == "uniform"
            && !["d-mod-k", "valiant", "ugal"].contains(&rows[0][2])
            && name != "8x8x8 torus"
        {
            let top = theirs[theirs.len() - 1].0;
            let own = (0..=10)
                .map(|step| 0.01 + (top - 0.01) * f64::from(step) / 10.0)
                .map(|load| (load, ours(load)[1], 0.0));
            let series = [("hopweave", own.collect()), ("BookSim", theirs)]
                .map(|(label, points)| Series { label: label.into(), points });
            let chart = Chart {
                is_log: [false; 2],
                name: String::new(),
                titles: [format!("offered load: {title}"), "mean latency (cycles)".into()],
                categories: Vec::new(),
                series: series.into(),
            };
            let file = format!(
                "{}/../../docs/booksim-{}.svg",
                env!("CARGO_MANIFEST_DIR"),
                name.trim_start_matches("8x8 ")
            );
            hopweave_web::write_chart(&chart, &mut std::fs::File::create(file).unwrap()).unwrap();
        }
    }
}
