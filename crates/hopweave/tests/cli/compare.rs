//! `diff` and `what-if`: one fabric against another, or against itself after a loss.

use serde_json::{Value, json};

use crate::assert_says;
use crate::bad_input::assert_refused;
use crate::inspect::recable;
use crate::run::Desk;

const COLLISION: &str = "data/cases/10-collision";

fn lengths(diff: &Value) -> [usize; 6] {
    ["lost", "added", "moved", "slowed", "replaced", "renamed"]
        .map(|key| diff[key].as_array().unwrap().len())
}

#[test]
fn lost_added_and_moved_cables_are_told_apart_against_a_fabric_or_a_plan() {
    let desk = Desk::new();
    recable(&desk, "fat-tree:radix=8", &[]);
    desk.write("old.net", desk.read("fabric.net"));
    desk.write(
        "plan.csv",
        desk.run("export old.net --format csv")
            .out
            .lines()
            .map(|row| row.split(',').take(4).collect::<Vec<_>>().join(";") + "\r\n")
            .collect::<String>(),
    );
    recable(
        &desk,
        "fat-tree:radix=8",
        &[["leaf2:5", ""], ["leaf3:30", "spine4:30"], ["leaf7:20", "node01 mlx5_0:1"]],
    );
    for old in ["old.net", "plan.csv"] {
        assert_eq!(
            lengths(&desk.json(&format!("diff {old} fabric.net --strict"), 1)),
            [1, 1, 1, 0, 0, 0],
            "{old}"
        );
        let text = desk.run(&format!("diff {old} fabric.net")).out;
        assert_says(
            &text,
            &[
                "Lost cables (1): leaf2 port 5 <-> spine1 port 2",
                "leaf7 port 20 <-> node01 mlx5_0 port 1, was leaf1 port 1",
            ],
        );
    }
}

#[test]
fn new_hardware_in_an_old_place_is_no_change_of_cabling() {
    let desk = Desk::new();
    let old = format!("{COLLISION}.topo");
    let new = desk
        .read(&old)
        .replace("2aa000000001020", "2aa00000000aaa0")
        .replace("spine-x", "spare")
        .replace("wren02", "wren22");
    desk.write("new", new.replacen("4xHDR", "4xEDR", 1));
    assert_eq!(lengths(&desk.json(&format!("diff {old} new"), 0)), [0, 0, 0, 1, 1, 1]);
}

#[test]
fn two_tables_show_what_moved_and_the_load() {
    let desk = Desk::new();
    let tables = format!("diff {COLLISION}.bad.lfts {COLLISION}.good.lfts");
    let diff = desk.json(&format!("{tables} --fabric {COLLISION}.topo"), 0);
    assert_eq!(
        json!([
            diff["before"]["max_routes"],
            diff["after"]["max_routes"],
            diff["change"]["safety"]
        ]),
        json!([4, 2, "any_order"])
    );
    let rows = |which| desk.read(&format!("{COLLISION}.{which}.lfts"));
    assert_eq!(
        diff["changed_entries"],
        rows("bad").lines().zip(rows("good").lines()).filter(|(a, b)| a != b).count()
    );
    // The two hosts of each leaf now reach one of the other's by another spine.
    assert_eq!(diff["moved_pairs"], 4);
    assert_refused(&desk, &tables, &["--fabric"]);
}

#[test]
fn a_loss_names_who_is_cut_off_and_the_load_after_rerouting() {
    let desk = Desk::new();
    let what_if = |loss| desk.json(&format!("what-if fat-tree:radix=8 --engine weave {loss}"), 0);
    // Of 28 other hosts, 7 are reached by each of 4 uplinks, and then 10 by one of 3.
    let spine = what_if("--lose spine1");
    assert_eq!(json!([spine["cut_off"], spine["undelivered_until_rerouted"]]), json!([[], 32 * 7]));
    assert_eq!(
        json!([spine["before"]["max_routes"], spine["after"]["undelivered"]]),
        json!([4 * 7, 0])
    );
    // For the sake of collectives, weave may add one leaf's routes to one host.
    assert!((4 * 10..=4 * 11).contains(&spine["after"]["max_routes"].as_u64().unwrap()));
    let leaf = what_if("--lose leaf2 --lose leaf1:1");
    assert_eq!(leaf["cut_off"], json!([1, 5, 6, 7, 8].map(|n| format!("node0{n} mlx5_0"))));
    assert_refused(&desk, "what-if fat-tree:radix=8 --lose leaf1:9", &["no cable in port 9"]);
}

#[test]
fn the_ranking_puts_the_last_uplinks_of_a_worn_leaf_first() {
    let desk = Desk::new();
    recable(
        &desk,
        "fat-tree:radix=8",
        &[["leaf2:5", ""], ["leaf2:6", ""], ["leaf5:5", ""], ["leaf5:6", ""], ["leaf5:7", ""]],
    );
    let result = desk.json("what-if fabric.net --rank --engine weave", 0);
    let failures = result["failures"].as_array().unwrap();
    let cables: Vec<_> = failures.iter().filter(|harm| harm["kind"] == "cable").collect();
    assert_eq!((failures.len(), cables.len()), (12 + 27, 27));
    assert_eq!(
        json!([cables[0]["name"], cables[0]["cut_off"]]),
        json!(["leaf5 port 8 <-> spine4 port 5", 4])
    );
    assert!(
        cables[1..]
            .is_sorted_by_key(|harm| std::cmp::Reverse(harm["max_routes"].as_u64().unwrap()))
    );
}
