//! What the real tools print of one fabric, in every form.

use serde_json::json;

use crate::Test;
use crate::opensm::bring_up;
use crate::run::Desk;

const TOOLS: &[&str] = &[
    "ibsim",
    "ibsim-run",
    "opensm",
    "ibnetdiscover",
    "iblinkinfo",
    "dump_fts",
    "perfquery",
    "ibqueryerrors",
    "smpquery",
];

pub const TESTS: &[Test] = &[
    ("every_tools_capture_gives_the_exported_cabling", TOOLS, cabling),
    ("real_counters_and_lanes_are_read_without_complaint", TOOLS, counters),
    ("the_log_names_the_engine_that_really_ran", TOOLS, fallback),
];

fn cabling() {
    let desk = Desk::new();
    let spec = "fat-tree:radix=6,levels=3,lost-links=7,link=HDR";
    let sim = bring_up(&desk, spec, "");
    let forms = [
        "ibnetdiscover",
        "ibnetdiscover -p",
        "ibnetdiscover -f",
        "ibnetdiscover -g",
        "ibnetdiscover -s -p",
        "iblinkinfo",
        "iblinkinfo -l",
    ];
    for text in
        forms.map(|command| sim.run(command)).into_iter().chain([desk.read("opensm-subnet.lst")])
    {
        desk.write("capture", &text);
        assert_eq!(
            desk.run(&format!("diff {spec} capture --strict")).out,
            "The cabling is the same.\n",
            "{text}"
        );
        desk.json(
            "check capture --tables opensm.fdbs",
            i32::from(sim.ibdmchk("").contains("-E- credit")),
        );
    }
}

fn counters() {
    let desk = Desk::new();
    let sim =
        bring_up(&desk, "fat-tree:radix=4", "qos TRUE\nqos_sl2vl 0,1,15,3,4,5,6,7,0,1,2,3,4,5,6,7");
    for command in [
        "perfquery 1 1",
        "perfquery -x 1 1",
        "ibqueryerrors --skip-sl",
        "ibqueryerrors --skip-sl --data --report-port",
        "ibqueryerrors --skip-sl --counters",
    ] {
        desk.write("counters", sim.run(command));
        let result = desk.json("inspect live.topo --counters counters", 0);
        assert_eq!(result["warnings"], json!([]), "{command}");
    }
    for lanes in ["opensm-sl2vl.dump", "sm.conf"] {
        let check = format!("check live.topo --tables live.lfts --sl2vl {lanes} --sl");
        assert_eq!(
            [
                &desk.json(&format!("{check} 3"), 0)["vls"],
                &desk.json(&format!("{check} 2"), 1)["undelivered"]
            ],
            [4, 56]
        );
    }
}

fn fallback() {
    for (case, engine, code) in [("16-not-a-fat-tree", "ftree", 0), ("11-ring", "updn", 1)] {
        let desk = Desk::new();
        let _sim = bring_up(
            &desk,
            &format!("data/cases/{case}.topo"),
            &format!("routing_engine {engine}"),
        );
        let result = desk.json("check live.topo --tables live.lfts --log opensm.log", code);
        let warning = format!("OpenSM was asked for {engine}, and fell back to minhop");
        assert!(
            result["engine"] == "minhop" && result["warnings"].to_string().contains(&warning),
            "{result}"
        );
    }
}
