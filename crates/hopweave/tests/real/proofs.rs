//! Every engine's plans in real OpenSM, and multicast beside ibdmchk.

use crate::Test;
use crate::ibsim::Ibsim;
use crate::opensm::{LAB, assert_sound, bring_up, entries, options_of};
use crate::run::Desk;

pub const TESTS: &[Test] = &[
    ("opensm_loads_every_engines_tables_and_ibdmchk_agrees", LAB, engines),
    ("multicast_verdicts_are_ibdmchks", LAB, multicast),
    ("opensm_takes_the_lmc_of_a_plan", LAB, lmc),
];

fn engines() {
    let any = &["weave", "updn", "nue", "lash", "dfsssp"][..];
    for (fabric, engines) in [
        ("random:switches=16,degree=4,hosts=2,lost-links=4", any),
        ("torus:dims=5x4,lost-links=3", any),
        ("fat-tree:radix=6,levels=3,lost-links=9", &["ftree"]),
        ("fat-tree:radix=6", &["minhop", "sssp"]),
        ("torus:dims=5x6,trunk=2", &["dor"]),
        ("dragonfly:p=1,a=4,h=2", &["dragonfly"]),
    ] {
        let desk = Desk::new();
        let sim = bring_up(&desk, fabric, "");
        for engine in engines {
            desk.json(&format!("route live.topo --engine {engine} --out plan"), 0);
            assert!(
                sim.sweep("routing_engine file\nlfts_file plan/lfts.dump")
                    .contains("file tables configured")
            );
            assert!(
                entries(&sim.run("dump_fts")) == entries(&desk.read("plan/lfts.dump")),
                "{engine} on {fabric}"
            );
            let files = [("-c", "plan/path-sls.psl"), ("-d", "plan/sl2vl.slvl")]
                .into_iter()
                .filter(|(_, file)| desk.path(file).exists());
            assert_sound(
                &sim.ibdmchk(
                    &files.map(|(flag, file)| format!("{flag} {file} ")).collect::<String>(),
                ),
            );
        }
    }
}

/// Writes `sa.db`, which has every host of this fabric in IPoIB's broadcast group.
pub fn write_members(desk: &Desk, fabric: &str) {
    let mut database = "MC Group 0xc000 : mgid=0xff12401bffff0000:0x00000000ffffffff \
                        port_gid=0x0:0x0 qkey=0x00000b1b mlid=0xc000 mtu=0x84 tclass=0x00 \
                        pkey=0xffff rate=0x83 pkt_life=0x92 sl_flow_hop=0x00000000 \
                        scope_state=0x21 proxy_join=0x0\n\n"
        .to_owned();
    for node in desk.json(&format!("export {fabric} --format json"), 0)["nodes"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|node| node["kind"] == "adapter")
    {
        let guid = node["addresses"][0]["guid"].as_str().unwrap();
        database += &format!(
            "mcm_port: port_gid=0xfe80000000000000:{guid} scope_state=0x21 proxy_join=0x0\n\n"
        );
    }
    desk.write("sa.db", database);
}

/// Has OpenSM load the plan with every host in IPoIB's broadcast group.
fn join_all(desk: &Desk, sim: &Ibsim) {
    write_members(desk, "live.topo");
    sim.sweep(&format!("{}sa_db_file sa.db", options_of(desk)));
}

fn multicast() {
    let mut seen = [0; 2];
    for fabric in [
        "fat-tree:radix=8",
        "fat-tree:radix=4,levels=3",
        "fat-tree:radix=6,levels=3,lost-links=25",
        "torus:dims=5x5",
        "random:switches=16,degree=3",
        "mesh:dims=6",
    ] {
        let desk = Desk::new();
        let sim = bring_up(&desk, fabric, "");
        desk.json("route live.topo --out plan", 0);
        join_all(&desk, &sim);
        desk.write("live.mfts", sim.run("dump_fts -M"));
        let verdict = sim.ibdmchk("-M");
        let has_loop = verdict.contains("-E- credit loops");
        assert!(has_loop || verdict.contains("no credit loops"), "{verdict}");
        for file in ["opensm.mcfdbs", "live.mfts"] {
            let ours = &desk
                .json(&format!("check live.topo --tables opensm.fdbs --multicast {file}"), 0)["multicast"];
            assert!(
                ours["checked"] == true && ours["groups"] == 1 && ours["credit_loop"] == has_loop,
                "{fabric} {file}: {ours}\n{verdict}"
            );
        }
        seen[usize::from(has_loop)] += 1;
    }
    assert!(seen.iter().all(|&count| count >= 2), "{seen:?}");
}

fn lmc() {
    let desk = Desk::new();
    let sim = bring_up(&desk, "fat-tree:radix=8,lost-links=2", "");
    let planned = desk.json("route live.topo --lmc 2 --out plan", 0);
    sim.sweep(&options_of(&desk));
    desk.write("now.topo", sim.run("ibnetdiscover"));
    assert_eq!(entries(&desk.read("opensm-lfts.dump")).len(), 12 * (4 * 32 + 12));
    assert_eq!(
        desk.json("check now.topo --tables opensm-lfts.dump --strict", 0)["max_routes"],
        planned["max_routes"]
    );
}
