//! Plans in real OpenSM, and our verdicts beside ibdmchk's.

use std::collections::BTreeMap;

use crate::Test;
use crate::ibsim::Ibsim;
use crate::rivals::{Figures, best_of_opensm};
use crate::run::Desk;

pub const LAB: &[&str] = &["ibsim", "ibsim-run", "opensm", "ibnetdiscover", "dump_fts", "ibdmchk"];

pub const TESTS: &[Test] = &[
    ("opensm_installs_a_plan_and_ibdmchk_finds_no_fault", LAB, install),
    ("a_plan_covers_every_lid_of_lmc", LAB, lmc),
    ("our_minhop_is_opensms", LAB, minhop),
    ("on_worn_trees_no_engine_of_opensm_beats_weave_in_any_figure", LAB, no_engine_is_better),
    ("without_the_table_file_opensm_routes_safely_by_itself", LAB, fall_back),
];

/// By switch GUID and LID: the port. This reads dumps without the product's reader.
pub fn entries(dump: &str) -> BTreeMap<(String, u16), u8> {
    let mut switch = String::new();
    let mut entries = BTreeMap::new();
    for line in dump.lines() {
        let mut words = line.split_whitespace();
        if let Some((_, rest)) = line.split_once(" guid ").filter(|_| line.starts_with("Unicast")) {
            switch = rest[..18].to_owned();
        } else if let Some(lid) = words.next().and_then(|word| word.strip_prefix("0x")) {
            let port = words.next().unwrap().parse().unwrap();
            entries.insert((switch.clone(), u16::from_str_radix(lid, 16).unwrap()), port);
        }
    }
    entries
}

/// Brings a fabric up, and leaves `live.topo` and `live.lfts` as an administrator would capture
/// them.
pub fn bring_up<'a>(desk: &'a Desk, fabric: &str, options: &str) -> Ibsim<'a> {
    desk.json(&format!("export {fabric} --format ibsim --out fabric.net"), 0);
    let sim = Ibsim::start(desk, "fabric.net");
    sim.sweep(&format!("reassign_lids TRUE\n{options}"));
    desk.write("live.topo", sim.run("ibnetdiscover"));
    desk.write("live.lfts", sim.run("dump_fts"));
    sim
}

/// The plan's options, after others that they must override.
pub fn options_of(desk: &Desk) -> String {
    let fragment =
        desk.read("plan/opensm.conf").replace("/etc/opensm/hopweave-lfts.dump", "plan/lfts.dump");
    format!("routing_engine updn\n{fragment}")
}

pub fn assert_sound(verdict: &str) {
    assert!(verdict.contains("-I- no credit loops found") && !verdict.contains("-E-"), "{verdict}");
}

fn install() {
    for fabric in [
        "example",
        "fat-tree:radix=8,levels=3,lost-links=60,lost-switches=1",
        "data/cases/11-ring.topo",
    ] {
        let desk = Desk::new();
        let sim = bring_up(&desk, fabric, "");
        let tuning = desk.json("tune live.topo --tables live.lfts --no-simulate --out plan", 0);
        assert_ne!(tuning["outcome"], "no_gain");
        assert!(sim.sweep(&options_of(&desk)).contains("file tables configured on all switches"));
        desk.write("now.lfts", sim.run("dump_fts"));
        assert!(
            entries(&desk.read("now.lfts")) == entries(&desk.read("plan/lfts.dump")),
            "{fabric}"
        );
        assert_sound(&sim.ibdmchk("-a"));
        let now = desk.json("check live.topo --tables now.lfts --strict", 0);
        assert_eq!(now["max_routes"], tuning["after"]["max_routes"]);
    }
}

fn lmc() {
    let desk = Desk::new();
    let sim = bring_up(&desk, "fat-tree:radix=8,levels=2,lost-links=3", "lmc 2");
    desk.json("tune live.topo --tables live.lfts --no-simulate --out plan", 0);
    sim.sweep(&format!("lmc 2\n{}", options_of(&desk)));
    let installed = entries(&desk.read("opensm-lfts.dump"));
    assert_eq!(installed.len(), 12 * (4 * 32 + 12));
    assert!(installed == entries(&desk.read("plan/lfts.dump")));
}

fn minhop() {
    for fabric in ["example", "fat-tree:radix=8,levels=3,lost-links=20"] {
        let desk = Desk::new();
        let _sim = bring_up(&desk, fabric, "");
        let estimate = desk.json("tune live.topo --no-simulate --out plan", 0);
        let real = desk.json("check live.topo --tables opensm-lfts.dump", 0);
        for key in ["max_routes", "permutation_rate", "busiest_links"] {
            assert_eq!(estimate["before"][key], real[key], "{fabric}: {key}");
        }
    }
}

fn fall_back() {
    let desk = Desk::new();
    let sim = bring_up(&desk, "data/cases/11-ring.topo", "");
    assert!(sim.ibdmchk("").contains("-E- credit loops in routing"));
    assert_eq!(desk.json("check live.topo --tables live.lfts", 1)["credit_loop"], true);
    desk.json("tune live.topo --no-simulate --out plan", 0);
    std::fs::remove_file(desk.path("plan/lfts.dump")).unwrap();
    assert!(sim.sweep(&options_of(&desk)).contains("nue tables configured on all switches"));
    assert_sound(&sim.ibdmchk(""));
}

/// `HOPWEAVE_TREES` sets how many seeded trees are tried.
fn no_engine_is_better() {
    let count = std::env::var("HOPWEAVE_TREES").map_or(4, |count| count.parse().unwrap());
    let mut misses = Vec::new();
    for seed in 0..count {
        let mut random = hopweave_model::Random::new(seed, "test", 0);
        let levels = 2 + seed as u32 % 2;
        let radix = if levels == 2 { 8 + 4 * random.below(5) } else { 6 + 2 * random.below(4) };
        let lost = 1 + random.below(radix.pow(levels) / 20);
        let fabric =
            format!("fat-tree:radix={radix},levels={levels},lost-links={lost},seed={seed}");
        let desk = Desk::new();
        let sim = bring_up(&desk, &fabric, "");
        let theirs = best_of_opensm(&desk, &sim, |_, _| {});
        let ours = Figures::of(&desk.json("route live.topo", 0));
        if !ours.is_within(0.02, &theirs) {
            misses.push(format!("{fabric}: {ours}, beside {theirs}"));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}
