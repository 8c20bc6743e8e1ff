//! The library and the binary give the same answers.

use std::time::Duration;

use hopweave::{
    Diagnostic, Inputs, InspectOptions, Network, Proof, Site, TuneOptions, TuneOutcome, Weave,
    tables_or_plan,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::run::Desk;

const TREE: &str = "fat-tree:radix=8,levels=2,lost-links=3";

#[test]
fn the_library_answers_as_the_binary_does() -> Result<(), Diagnostic> {
    let desk = Desk::new();
    // Results name their files, so both sides get the same absolute paths.
    let path = |name: &str| desk.path(name).display().to_string();
    let case = |name: &str| path(&format!("data/cases/{name}"));
    let site = Site::load(1, None, None)?;
    let same = |result: Value, command: String, code| {
        assert_eq!(result, desk.json(&command, code), "{command}");
    };

    let inputs = Inputs { traffic: Some("permutation".into()), ..Inputs::of(TREE) };
    let options = TuneOptions { out: Some(desk.path("ours")), ..TuneOptions::default() };
    let tuned = hopweave::tune(&inputs, &site, &options, &|_| {})?;
    assert_eq!(tuned.result.outcome, TuneOutcome::Improved);
    same(json!(tuned), format!("tune {TREE} --traffic permutation --out theirs"), 0);
    for file in ["lfts.dump", "plan.json"] {
        assert_eq!(desk.read(&format!("ours/{file}")), desk.read(&format!("theirs/{file}")));
    }

    let [ring, tables] = ["11-ring.topo", "11-ring.lfts"].map(case);
    let inputs = Inputs { routing: tables_or_plan(&tables)?, ..Inputs::of(&ring) };
    let checked = hopweave::check(&inputs, &site, 10, &|_| {})?;
    assert_eq!(checked.result.assessment.verdict, Proof::Unsafe);
    same(json!(checked), format!("check {ring} --tables {tables}"), 1);
    let inputs = Inputs { routing: tables_or_plan(path("ours"))?, ..Inputs::default() };
    let checked = hopweave::check(&inputs, &site, 10, &|_| {})?;
    same(json!(checked), format!("check --plan {}", path("ours")), 0);

    let [fabric, first, second] =
        ["10-collision.topo", "02-words.t0.perfquery", "02-words.t10.perfquery"].map(case);
    let counters = vec![first.clone().into(), second.clone().into()];
    let options = InspectOptions {
        counters,
        interval: Some(Duration::from_secs(10)),
        ..InspectOptions::default()
    };
    let command = format!("inspect {fabric} --counters {first} --counters {second} --interval 10s");
    same(json!(hopweave::inspect(&fabric, &site, &options)?), command, 0);
    for file in [&first, &tables] {
        let inspected = hopweave::inspect(file, &site, &InspectOptions::default())?;
        same(json!(inspected), format!("inspect {file}"), 0);
    }

    desk.json(&format!("route {TREE} --engine updn --out updn"), 0);
    for [old, new] in [["fat-tree:radix=8,levels=2", TREE], [&path("updn"), &path("ours")]] {
        same(json!(hopweave::diff([old, new], None, &site, 10)?), format!("diff {old} {new}"), 0);
    }

    let routes = Network::load(TREE, 1)?.route(&Weave)?;
    let run = routes.simulation().set("load", 0.4).set("duration", "50us").run()?;
    let command = format!("sim {TREE} --engine weave --load 0.4 --duration 50us");
    let simulated = desk.json(&command, 0);
    assert_eq!(simulated["accepted_load"], run.accepted_load);
    assert_eq!(simulated["latency_ns"]["mean"], run.mean_latency_ns);

    let designs = hopweave::design(hopweave::brief(24, 8)?, &|_| {})?;
    same(json!(designs), "design --hosts 24 --radix 8".into(), 0);
    Ok(())
}

#[test]
fn the_library_refuses_what_the_flags_would() {
    fn code(result: Result<impl Serialize, Diagnostic>) -> &'static str {
        result.err().expect("it is refused").code
    }
    let site = Site::default();
    let mut inputs = Inputs::of(TREE);
    assert_eq!(code(hopweave::check(&inputs, &site, 10, &|_| {})), "check::no-tables");
    let options = TuneOptions { vls: Some(0), ..TuneOptions::default() };
    assert_eq!(code(hopweave::tune(&inputs, &site, &options, &|_| {})), "setting::range");
    inputs.routing.sl = Some(16);
    assert_eq!(code(hopweave::check(&inputs, &site, 10, &|_| {})), "setting::range");
    assert_eq!(code(hopweave::design(hopweave::brief(0, 8).unwrap(), &|_| {})), "setting::range");
}
