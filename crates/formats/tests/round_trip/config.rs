use hopweave_formats::{
    EngineRun, Format, NameMap, OpensmConf, Partitions, SlurmTopology, contents,
};
use hopweave_model::{Guid, Partition, Vl, VlMap, listed};

use crate::{as_pasted, fabric, for_each_seed, lines, written};

#[test]
fn a_name_map_comes_back() {
    for_each_seed(|random| {
        let names = NameMap(
            (0..9)
                .map(|n| {
                    (
                        Guid(0xb8_0000_0000_0000 + random.below(1 << 30) as u64),
                        format!("rack {n} #{n}"),
                    )
                })
                .collect(),
        );
        let text: String = names
            .0
            .iter()
            .map(|(guid, name)| format!("# comment\n{:#x}\t\"{name}\"\n", guid.0))
            .collect();
        assert_eq!(NameMap::read(lines(&as_pasted(&text, random))).unwrap(), names);
    });
}

#[test]
fn options_come_back() {
    for_each_seed(|random| {
        let (vls, engine): (Vec<_>, _) = (
            (0..16).map(|_| random.below(16) as u8).collect(),
            ["ftree", "ar_updn"][random.below(2)],
        );
        let list = listed(&vls, 16).replace(' ', "");
        let text = format!(
            "# OPTIONS\nrouting_engine \
             dor\nrouting_engine\t{engine},updn,no_fallback\ncn_guid_file (null)\nqos \
             TRUE\nqos_sl2vl {list}\n"
        );
        let conf = OpensmConf::read(lines(&as_pasted(&text, random))).unwrap();
        assert_eq!(
            (conf.engines().listed(), conf.get("cn_guid_file"), conf.is_on("qos")),
            (vec![engine, "updn"], None, true)
        );
        assert_eq!(
            conf.sl2vl(hopweave_formats::PortClass::Switch),
            VlMap::from_fn(|sl| Vl(vls[usize::from(sl.0)]))
        );
    });
}

#[test]
fn partitions_come_back() {
    for_each_seed(|random| {
        let (fabric, _) = fabric(random, 0);
        let mut partition = |_| Partition {
            members: fabric
                .hosts()
                .map(|_| [None, Some(false), Some(true)][random.below(3)])
                .collect(),
        };
        let partitions: Vec<_> = (0..3).map(&mut partition).collect();
        let rule = |(partition, key): (&Partition, u16)| {
            let members = fabric.hosts().zip(&partition.members);
            let members = members.filter_map(|(host, full)| {
                Some(format!(
                    "{}={},\n",
                    fabric.endpoint(host).guid,
                    if (*full)? { "full" } else { "limited" }
                ))
            });
            format!(
                "# tenant\nT{key}={key:#06x}, ipoib :\n\tmgid=ff12:401b::1,sl=1\n\t{} SELF=full \
                 ;\n",
                members.collect::<String>()
            )
        };
        let text: String = partitions.iter().zip(1..).map(rule).collect();
        let mut read =
            Partitions::read(lines(&as_pasted(&text, random))).unwrap().on(&fabric, None);
        let default = read.pop().unwrap();
        assert!(default.members.iter().all(|&member| member == Some(false)));
        assert_eq!(read, partitions);
        let classes = hopweave_model::Classes { storage: Vec::new(), partitions: Some(read) };
        let pairs = fabric.hosts().flat_map(|a| fabric.hosts().map(move |b| (a, b)));
        let apart = pairs.filter(|&(a, b)| a != b && !classes.talk(a, b)).count();
        assert_eq!(classes.partitioned_pairs(fabric.hosts().len()), apart as u64);
    });
}

#[test]
fn a_log_gives_its_last_routing() {
    for_each_seed(|random| {
        let engines = ["ftree", "updn", "nue", "minhop"];
        let mut text = String::new();
        let mut last = 0;
        for _ in 0..3 {
            last = random.below(4);
            text.extend(engines[..last].iter().map(|name| {
                format!(
                    "Mar 03 09:12:01 481 [7F] 0x01 -> ucast_mgr_route: {name}: cannot build fwd \
                     tables\n"
                )
            }));
            text += &format!(
                "Mar 03 09:12:01 482 [7F] 0x02 -> osm_ucast_mgr_process: {} tables configured on \
                 all switches\n",
                engines[last]
            );
        }
        let run = EngineRun::read(lines(&as_pasted(&text, random))).unwrap();
        assert!(run.engine == engines[last] && run.refused == engines[..last]);
    });
}

#[test]
fn slurms_files_and_qos_policies_give_back_their_counts() {
    for_each_seed(|random| {
        let spec = format!("fat-tree:radix={}", 4 + 2 * random.below(9));
        let fabric = hopweave_topo::generate(&spec, 0).unwrap();
        let slurm = SlurmTopology::new(&fabric, Default::default()).unwrap();
        let leaves =
            fabric.hosts_by_switch().iter().filter(|hosts| !hosts.is_empty()).count() as u64;
        let counts = |text: &str, format| {
            Vec::from_iter(
                contents(lines(text), format).unwrap().into_iter().map(|(_, count)| count),
            )
        };
        let hosts = fabric.hosts().len() as u64;
        assert_eq!(
            counts(&as_pasted(&written(|out| slurm.write_blocks(out)), random), Format::Slurm),
            [0, leaves, hosts]
        );
        assert_eq!(
            counts(&as_pasted(&written(|out| slurm.write_tree(out)), random), Format::Slurm)[1..],
            [0, hosts]
        );

        let sizes = [(); 3].map(|()| random.below(4));
        let section = |(name, size): (&&str, usize)| {
            format!(
                "{name}s\n{}end-{name}s\n",
                format!("\t{name}\n\t\tname: x # y\n\tend-{name}\n").repeat(size)
            )
        };
        let text: String =
            ["port-group", "qos-level", "qos-match-rule"].iter().zip(sizes).map(section).collect();
        assert_eq!(
            counts(&as_pasted(&text, random), Format::QosPolicy),
            sizes.map(|size| size as u64)
        );
    });
}
