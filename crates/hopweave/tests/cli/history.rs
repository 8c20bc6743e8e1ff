//! `history`, on the stored fixtures. `testdata/README.md` says what happened in them.

use serde_json::{Value, json};

use crate::assert_says;
use crate::run::Desk;

const HISTORY: &str = "history --state data/history-v2";

fn texts(answer: &Value) -> Vec<&str> {
    answer["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["text"].as_str().unwrap())
        .collect()
}

#[test]
fn what_was_wrong_then_is_told_and_nothing_later() {
    let desk = Desk::new();
    let then = desk.json(&format!("{HISTORY} --at 2026-03-01T14:02:30Z"), 0);
    assert_eq!(crate::serving::kinds(&then), ["incast"]);
    assert_eq!(texts(&then)[0], "More is sent to node09 mlx5_0 than its link carries");
    assert_eq!(desk.json(&format!("{HISTORY} --at 1772373750"), 0), then);
    assert_eq!(desk.run(&format!("{HISTORY} --at 1772373750 --strict")).code, 1);
    let calm = desk.run(&format!("{HISTORY} --at 2026-03-01T15:01+01:00")).out;
    assert!(calm.contains("Nothing is wrong") && !calm.contains("More is sent"), "{calm}");
}

#[test]
fn a_time_without_a_sample_is_unknown_and_not_fine() {
    let desk = Desk::new();
    for time in ["2026-03-01T14:05:00Z", "2020-01-01", "-2h"] {
        let answer = desk.json(&format!("{HISTORY} --at {time}"), 0);
        assert_eq!(
            (&answer["warnings"][0]["code"], answer.get("findings")),
            (&json!("history::no-sample"), None)
        );
    }
}

#[test]
fn a_job_is_told_why_it_was_slow() {
    let desk = Desk::new();
    assert_says(
        &desk.run(&format!("{HISTORY} --job 12")).out,
        &[
            "It waited for the traffic of job 13 backup",
            "as a victim",
            "shared with job 13",
            "Beside job 11",
        ],
    );
    let answer = desk.json(&format!("{HISTORY} --job 12"), 0);
    assert_eq!(texts(&answer).last(), Some(&"Job 12 solver started on 2 host ports"));
    assert_says(&desk.run(HISTORY).out, &["11 solver", "13 backup", "Watching 64 ports"]);
}

#[test]
fn what_cannot_be_answered_is_refused_with_its_remedy() {
    let desk = Desk::new();
    desk.write("history.sqlite", "This is no database, but it is long enough to be taken for one.");
    for (arguments, words) in [
        (format!("{HISTORY} --job solver"), "12 solver"),
        (format!("{HISTORY} --job 99"), "no job 99"),
        (format!("{HISTORY} --at 01/03/2026"), "yesterday 14:00"),
        ("history --state nowhere".into(), "watch --state"),
        ("history --state .".into(), "damaged"),
    ] {
        let output = desk.run(&arguments);
        assert_eq!(output.code, 2, "{arguments}");
        assert_says(&output.err, &[words]);
    }
}

#[test]
fn a_history_of_format_1_is_read_unchanged_and_then_goes_on() {
    let desk = Desk::new();
    let stored = std::fs::read(desk.path("data/history-v1.sqlite")).unwrap();
    desk.write("history.sqlite", &stored);
    let before = desk.json("history --state . --last all", 0);
    let last = format!("history --state . --at {}", before["span"]["to"]);
    assert_eq!(desk.json(&last, 0)["busiest_links"][0]["busy"], 0.25);
    assert_eq!(std::fs::read(desk.path("history.sqlite")).unwrap(), stored);

    desk.json(
        "watch data/cases/10-collision.topo --feed /dev/null --jobs none --state . --samples 1",
        0,
    );
    let after = desk.json("history --state . --last all", 0);
    assert_eq!(
        (&texts(&after)[1..], &after["span"]["from"]),
        (&texts(&before)[..], &before["span"]["from"])
    );
    assert_says(desk.json(&last, 0)["busiest_links"][0]["name"].as_str().unwrap(), &["leaf-a"]);
}
