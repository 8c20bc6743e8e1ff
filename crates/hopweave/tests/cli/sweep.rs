use std::fs;
use std::process::{Command, Stdio};

use crate::assert_says;
use crate::bad_input::assert_refused;
use crate::run::{BINARY, Desk};

const SWEEP: &str = "fabric = 'tree:k=4,n=2'\nduration = '300us'\nswitch = ['voq', 'fifo']\nload \
                     = [0.2, 0.4, 0.9]\nseeds = 3\n";

#[test]
fn every_point_equals_its_own_simulation_and_is_plotted() {
    let desk = Desk::new();
    desk.write("s.toml", SWEEP);
    let results = desk.json("sweep s.toml --out out", 0);
    let point = &results["points"][16];
    let alone = desk.json("sim s.toml --switch fifo --load 0.9 --seed 2", 0);
    assert!(
        ["digest", "scenario", "seed", "version"]
            .iter()
            .all(|&key| point[key] == alone[key] && !point[key].is_null())
    );
    let csv = desk.read("out/results.csv");
    assert!(csv.starts_with("switch,load,seed,outcome,") && csv.lines().count() == 1 + 18, "{csv}");
    assert_says(&csv, &["fifo,0.9,2,saturated,"]);
    assert_says(&desk.read("out/latency.svg"), &["switch voq", "switch fifo", "offered load"]);
}

#[test]
fn a_killed_sweep_resumes_and_a_changed_input_is_run_again() {
    let desk = Desk::new();
    desk.write("t.csv", "source,destination\nnode01,node09\n");
    desk.write("s.toml", SWEEP.replace("300us", "3ms"));
    let mut sweep = Command::new(BINARY);
    sweep.args("sweep s.toml --threads 1 --out killed".split(' ')).current_dir(desk.path(""));
    let mut child = sweep.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let is_result = |file: &fs::DirEntry| file.path().extension().is_some_and(|end| end == "json");
    let done = || {
        fs::read_dir(desk.path("killed/points"))
            .into_iter()
            .flatten()
            .flatten()
            .filter(is_result)
            .count()
    };
    while done() == 0 && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    let kept = format!("kept {} from before", done());
    assert_says(&desk.run("sweep s.toml --out killed").out, &[&kept]);
    desk.json("sweep s.toml --out whole", 0);
    assert_eq!(desk.read("killed/results.json"), desk.read("whole/results.json"));

    let again = || desk.run("sweep s.toml --traffic t.csv --out whole").out;
    assert_says(&(again() + &again()), &["Ran 18 points", "Ran 0 points"]);
    desk.write("t.csv", "source,destination\nnode01,node10\n");
    assert_says(&again(), &["Ran 18 points"]);
}

#[test]
fn a_bad_value_at_the_last_point_is_refused_before_the_first_runs() {
    let desk = Desk::new();
    desk.write("s.toml", SWEEP.replace("0.9]", "0.9,\n  1.1]"));
    assert_refused(&desk, "sweep s.toml --out out", &["1.1", "s.toml:5"]);
}

#[test]
fn results_of_format_1_keep_their_keys() {
    let desk = Desk::new();
    desk.json("sweep data/scenario-v1.toml --out out", 0);
    let [old, new] = ["data/results-v1.json", "out/results.json"]
        .map(|file| serde_json::from_str::<serde_json::Value>(&desk.read(file)).unwrap());
    assert_eq!(old["axes"], new["axes"]);
    assert!(
        old["points"][0].as_object().unwrap().keys().all(|key| new["points"][0].get(key).is_some())
    );
}
