use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use hopweave::{Lanes, policy_named};

use crate::assert_says;
use crate::run::{BINARY, Desk};

/// A job that prints its SL and runs until its stdin closes.
fn start(desk: &Desk, options: &str) -> Child {
    let mut job = Command::new(BINARY);
    job.args(format!("sl run --plan plan {options} -- sh -c").split(' '))
        .current_dir(desk.path(""));
    job.arg(
        "echo $UCX_IB_SL $NCCL_IB_SL $OMPI_MCA_btl_openib_ib_service_level \
         $MV2_DEFAULT_SERVICE_LEVEL; read x; exit 7",
    );
    job.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

fn sl_of(job: &mut Child) -> u8 {
    let mut line = String::new();
    BufReader::new(job.stdout.take().unwrap()).read_line(&mut line).unwrap();
    let sls: Vec<u8> = line.split_whitespace().map(|sl| sl.parse().unwrap()).collect();
    assert_eq!(sls, [sls[0]; 4]);
    sls[0]
}

fn planned() -> Desk {
    let desk = Desk::new();
    desk.json("route mesh:dims=4,hosts=4 --out plan", 0);
    desk
}

#[test]
fn jobs_that_start_together_get_different_sls_and_a_killed_one_frees_its_own() {
    let desk = planned();
    let mut jobs: Vec<_> = (0..8).map(|_| start(&desk, "--hosts node[01-16] --sls 0-7")).collect();
    let sls: Vec<_> = jobs.iter_mut().map(sl_of).collect();
    assert_eq!(std::collections::BTreeSet::from_iter(&sls).len(), 8);
    jobs[5].kill().unwrap();
    assert_eq!(
        std::mem::replace(&mut jobs[5], start(&desk, "--hosts node[01-16] --sls 0-7"))
            .wait()
            .unwrap()
            .signal(),
        Some(9)
    );
    assert_eq!(sl_of(&mut jobs[5]), sls[5]);
    assert!(jobs.iter_mut().all(|job| job.wait().unwrap().code() == Some(7)));
    assert_eq!(desk.json("sl list --plan plan", 0)["leases"], serde_json::json!([]));
}

#[test]
fn a_job_avoids_the_sl_of_those_that_share_its_links() {
    let desk = planned();
    // Two jobs lie within the first switch. The third and fourth cross the cable between the last
    // two.
    let mut jobs = Vec::new();
    for (hosts, expected) in [
        ("01,02", 0),
        ("03,04", 1),
        ("09,13", 0),
        ("10,14", 1),
        ("01,02", 1),
        ("02,01", 0),
        ("03,04", 0),
    ] {
        jobs.push(start(&desk, &format!("--hosts node[{hosts}] --sls 0,1")));
        assert_eq!(sl_of(jobs.last_mut().unwrap()), expected, "{hosts}");
    }
    jobs.iter_mut().for_each(|job| _ = job.wait().unwrap());
}

#[test]
fn a_job_starts_even_when_no_sl_can_be_chosen() {
    let desk = planned();
    desk.write("plan/paths.bin", &std::fs::read(desk.path("plan/paths.bin")).unwrap()[..200]);
    for options in [
        "",
        "--plan plan",
        "--plan nowhere",
        "--leases /proc/x",
        "--leases s --sls 99",
        "--leases s --opensm-conf none",
    ] {
        let output = desk.run(&format!("sl run {options} -- env"));
        assert!(
            output.code == 0
                && output.out.contains("PATH=")
                && !output.out.contains("HOPWEAVE_SL="),
            "{options}"
        );
        assert_says(&output.err, &["starts on its default SL"]);
    }
}

#[test]
fn commands_and_the_library_share_leases_through_torn_and_rewritten_logs() {
    let desk = planned();
    let policy = policy_named("least-conflict").unwrap();
    let attach = || {
        Lanes::new(Some(&desk.path("plan")), &[0, 1, 2, 3])
            .unwrap()
            .shared(&desk.path("plan/leases"))
            .unwrap()
    };
    let mut lanes = attach();
    let mut other = attach();
    let held = desk.json("sl open node01 node16 --plan plan", 0);
    desk.write(
        "plan/leases/leases.jsonl",
        desk.read("plan/leases/leases.jsonl") + "{\"open\":{\"id\":",
    );
    let [from, to, third] =
        ["node02", "NODE15 mlx5_0", "node14"].map(|name| lanes.port(name).unwrap());
    for _ in 0..1500 {
        let lease = lanes.open(policy, from, to).unwrap();
        assert!(held["sl"] == 0 && lease.sl == 1 && lanes.close(lease.id).unwrap());
    }
    assert!(desk.read("plan/leases/leases.jsonl").lines().count() < 2000);
    assert_eq!(
        [lanes.open(policy, from, to), other.open(policy, from, third)]
            .map(|lease| lease.unwrap().sl),
        [1, 2]
    );
    desk.json(&format!("sl close {} --plan plan --strict", held["lease"]), 0);
    assert_eq!(
        desk.json(&format!("sl open node03 node13 --plan plan --owner {}", std::process::id()), 0)
            ["sl"],
        0
    );
    drop((lanes, other));
    assert_eq!(desk.json("sl list --plan plan", 0)["leases"], serde_json::json!([]));
}

#[test]
fn paths_and_leases_of_format_1_still_open() {
    let desk = Desk::new();
    desk.write("leases.jsonl", desk.read("data/leases-v1.jsonl"));
    let lease = desk.json("sl open node2 node4 --plan data/plan-v1-paths --leases . --sls 0-3", 0);
    assert_eq!((&lease["sl"], &lease["lease"]), (&3.into(), &42.into()));
}

#[test]
fn jobs_never_get_the_lane_of_storage_or_management() {
    let desk = planned();
    let sls_of = |options: &str| {
        let mut jobs: Vec<_> =
            (0..5).map(|_| start(&desk, &format!("--hosts node[01-16]{options}"))).collect();
        let sls = std::collections::BTreeSet::from_iter(jobs.iter_mut().map(sl_of));
        jobs.iter_mut().for_each(|job| _ = job.wait());
        Vec::from_iter(sls)
    };
    assert_eq!(sls_of(""), [0]);
    desk.json("sl plan --plan plan --classes data/classes-v1.toml --out classes", 0);
    assert_eq!(sls_of(" --opensm-conf classes/opensm.conf"), [0]);
    // Without our comment, the policy tells which lanes are taken.
    let options = desk.read("classes/opensm.conf").replace("# hopweave: jobs", "#");
    desk.write(
        "classes/opensm.conf",
        options + "qos_sl2vl 0,1,0,3,0,2\nqos_vlarb_low 0:64,1:64,3:64\n",
    );
    assert_eq!(sls_of(" --opensm-conf classes/opensm.conf"), [0, 3]);

    desk.write("two-vls.conf", "max_op_vls 2\n");
    let plan = "sl plan --plan plan --sl-policy dbbm --opensm-conf two-vls.conf";
    assert_eq!(desk.json(&format!("{plan} --out qos"), 0)["classes"].as_array().unwrap().len(), 2);
    assert_eq!(desk.run(&format!("{plan} --vls 4")).code, 2);
    assert_eq!(
        desk.run("sl plan --plan plan --classes data/classes-v1.toml --opensm-conf two-vls.conf")
            .code,
        2
    );
    assert_eq!(sls_of(" --opensm-conf qos/opensm.conf"), [0, 1]);
    desk.write("plan/lanes.json", desk.read("qos/lanes.json"));
    assert_eq!(sls_of(""), [0, 1]);
}

#[test]
fn the_folder_of_leases_lets_every_user_in_whatever_the_umask() {
    use std::os::unix::fs::PermissionsExt;
    let desk = planned();
    let script = "umask 077; exec \"$0\" sl run --plan plan --leases new/leases --sls 0-3 -- true";
    assert!(
        Command::new("sh")
            .args(["-c", script, BINARY])
            .current_dir(desk.path(""))
            .status()
            .unwrap()
            .success()
    );
    let mode = |name| desk.path(name).metadata().unwrap().permissions().mode() & 0o7777;
    assert_eq!(["new", "new/leases", "new/leases/leases.jsonl"].map(mode), [0o755, 0o777, 0o666]);
}
