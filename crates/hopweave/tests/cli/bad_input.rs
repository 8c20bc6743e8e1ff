use crate::assert_says;
use crate::run::Desk;

const TREE: &str = "data/opensm/fat-tree";

/// The command must fail with these words and a remedy, and leave nothing behind.
#[track_caller]
pub fn assert_refused(desk: &Desk, arguments: &str, phrases: &[&str]) {
    let files = || std::fs::read_dir(desk.path("")).unwrap().count();
    let before = files();
    let output = desk.run(arguments);
    assert_eq!((output.code, &*output.out), (2, ""), "{}", output.err);
    assert_says(&output.err, &[phrases, &["help: "]].concat());
    assert_eq!(files(), before);
}

#[test]
fn a_dump_cut_anywhere_is_refused() {
    let desk = Desk::new();
    let topology = format!("{TREE}/ibnetdiscover.txt");
    let tables = format!("{TREE}/dump_fts.txt");
    for (file, arguments) in
        [(&topology, "cut".to_owned()), (&tables, format!("{topology} --tables cut"))]
    {
        let text = desk.read(file);
        for length in (400..text.len() - 200).step_by(text.len() / 23) {
            desk.write("cut", &text[..length]);
            assert_refused(&desk, &format!("tune {arguments} --out plan"), &["--> cut:"]);
        }
    }
}

#[test]
fn tables_of_another_fabric_are_refused() {
    let arguments =
        format!("tune {TREE}/ibnetdiscover.txt --tables data/cases/11-ring.lfts --out plan");
    assert_refused(&Desk::new(), &arguments, &["another fabric", "11-ring.lfts:1"]);
}

#[test]
fn an_unknown_host_in_the_traffic_is_named_with_its_line() {
    let desk = Desk::new();
    desk.write("t.csv", "source,destination\nwren01,wren03\nwren02,wren44\n");
    assert_refused(
        &desk,
        "tune data/cases/10-collision.topo --traffic t.csv --out plan",
        &["wren44", "t.csv:3"],
    );
}

#[test]
fn a_split_fabric_is_refused() {
    assert_refused(
        &Desk::new(),
        "tune data/cases/09-two-planes.topo --out plan",
        &["2 subnets", "09-two-planes.topo:"],
    );
}

#[test]
fn an_unwritable_folder_is_refused() {
    let desk = Desk::new();
    desk.write("file", "");
    for out in ["file", "file/plan", "/proc/plan"] {
        assert_refused(&desk, &format!("tune example --out {out}"), &["cannot write", out]);
    }
}

#[test]
fn a_failed_run_leaves_an_earlier_plan_as_it_was() {
    let desk = Desk::new();
    desk.json("tune tree:k=2,n=2 --out plan", 0);
    assert_refused(&desk, "tune data/cases/09-two-planes.topo --out plan", &[]);
    assert_eq!(std::fs::read_dir(desk.path("plan")).unwrap().count(), 6);
    desk.json("check --plan plan --strict", 0);
}

#[test]
fn a_plan_from_a_later_release_is_refused() {
    let desk = Desk::new();
    desk.json("tune tree:k=2,n=2 --out plan", 0);
    desk.write(
        "plan/plan.json",
        desk.read("plan/plan.json").replace("\"format_version\": ", "\"format_version\": 9"),
    );
    assert_refused(&desk, "check --plan plan", &["upgrade"]);
}

#[test]
fn sizes_beyond_the_limits_are_refused() {
    let desk = Desk::new();
    assert_refused(&desk, "tune fat-tree:radix=254,levels=6 --out plan", &[]);
    assert_refused(&desk, "tune fat-tree:radix=60,levels=3 --out plan", &["LIDs"]);
    assert_refused(&desk, "tune /dev/zero --out plan", &["/dev/zero"]);
}

#[test]
fn no_output_replaces_a_file_of_the_user() {
    let desk = Desk::new();
    desk.json("export tree:k=2,n=2 --format ibsim --out fabric.topo", 0);
    assert_refused(&desk, "tune fabric.topo --out .", &["would replace", "fabric.topo"]);
    assert_refused(&desk, "route fabric.topo --out .", &["would replace"]);
    assert_refused(&desk, "export fabric.topo --format csv --out ./fabric.topo", &["own input"]);
    desk.json("tune fabric.topo --no-simulate --out plan", 0);
    let report = desk.read("plan/report.html");
    desk.json("inspect fabric.topo --out plan", 0);
    assert!(desk.path("plan/audit.html").exists() && desk.read("plan/report.html") == report);
}

#[test]
fn an_lmc_that_the_files_disagree_on_is_never_passed_over() {
    let desk = Desk::new();
    let lmc2 = "data/opensm/fat-tree-lmc2";
    desk.json(&format!("route {lmc2}/ibnetdiscover.txt --lmc 0 --out plan"), 0);
    assert_says(&desk.read("plan/opensm.conf"), &["lmc 0"]);
    assert_says(
        &desk.run(&format!("check {lmc2}/ibnetdiscover.txt --plan plan")).err,
        &["plan is for LMC 0"],
    );
    let without_guids = format!("check {lmc2}/opensm-subnet.lst --tables {lmc2}/opensm.fdbs");
    desk.json(&without_guids, 0);
    // Nothing tells of the further LIDs but their rows, and those are proved too.
    let tables = desk.read(&format!("{lmc2}/opensm.fdbs"));
    let topology = desk.read(&format!("{lmc2}/ibnetdiscover.txt"));
    let base: u16 =
        topology.split_once(" lmc 2").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap();
    let row = format!("0x{:04X} : ", base + 1);
    let lose_uplink = |line: &str| line.starts_with(&row) && !line.contains(": 01 ");
    let lost: Vec<_> = tables.lines().filter(|line| lose_uplink(line)).take(1).collect();
    desk.write(
        "holed.fdbs",
        tables.replace(&format!("{}\n", lost[0]), &format!("{row}UNREACHABLE\n")),
    );
    let holed = desk.json(&format!("check {lmc2}/opensm-subnet.lst --tables holed.fdbs"), 1);
    assert_eq!(holed["stops"][0]["virtual_lid"], base + 1);
}

#[test]
fn new_tables_are_not_said_to_mend_a_dropped_sl() {
    let desk = Desk::new();
    desk.write("conf", "qos TRUE\nqos_sl2vl 0,1,15\n");
    let given =
        format!("{TREE}/ibnetdiscover.txt --tables {TREE}/dump_fts.txt --sl 2 --opensm-conf conf");
    assert_refused(&desk, &format!("tune {given} --out plan"), &["VL15"]);
    let cabling = desk.json(&format!("export {TREE}/ibnetdiscover.txt --format json"), 0);
    let lost = desk.json(
        &format!("what-if {given} --lose {}", cabling["nodes"][0]["guid"].as_str().unwrap()),
        0,
    );
    assert_eq!(lost["after"]["undelivered"], lost["after"]["pairs"]);
}

#[test]
fn two_captures_a_garbled_port_and_a_misspelt_column_are_refused() {
    let desk = Desk::new();
    let [whole, worn] = ["", ",lost-links=1"]
        .map(|loss| desk.run(&format!("export tree:k=3,n=2{loss} --format ibsim --out -")).out);
    desk.write("two", whole.clone() + &worn);
    assert_refused(&desk, "route two", &["two captures"]);
    desk.write("twice", whole.repeat(2));
    desk.json("route twice", 0);
    desk.write("tables", desk.read(&format!("{TREE}/dump_fts.txt")).replacen(" 001 ", " 1x3 ", 1));
    assert_refused(&desk, &format!("check {TREE}/ibnetdiscover.txt --tables tables"), &["damaged"]);
    desk.write("t.csv", "source,destination,wieght\nwren01,wren03,2\n");
    assert_refused(
        &desk,
        "route data/cases/10-collision.topo --traffic t.csv",
        &["wieght", "t.csv:1"],
    );
}
