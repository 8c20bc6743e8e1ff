use std::collections::BTreeSet;

use hopweave_formats::{
    Format, NameMap, read_cabling_plan, read_topology, write_csv, write_topology,
};
use hopweave_model::{Fabric, Lids};

use crate::{as_pasted, fabric, for_each_seed, lines, tools, written};

type Writer = fn(&Fabric, &Lids) -> String;

pub const WRITERS: [(Format, Writer); 7] = [
    (Format::Ibnetdiscover, |fabric, lids| written(|out| write_topology(fabric, lids, out))),
    (Format::Ports, tools::ports),
    (Format::Iblinkinfo, tools::iblinkinfo),
    (Format::Iblinkinfo, tools::iblinkinfo_lines),
    (Format::SubnetLst, tools::subnet_lst),
    (Format::DbCsv, tools::db_csv),
    (Format::NetDump, tools::net_dump),
];

/// All that every format gives. The product's writer turns a double quote into a single one.
fn facts(fabric: &Fabric, lids: &Lids) -> BTreeSet<String> {
    let end = |port| format!("{} {}", fabric.port_guid(port), fabric.port(port).number);
    let cables = fabric
        .cables()
        .map(|(a, b)| format!("{:?} {}", BTreeSet::from([a, b].map(end)), fabric.port(a).link));
    let nodes = fabric.endpoints().map(|id| {
        let node = fabric.node(fabric.node_of(id));
        format!(
            "{} {:?} {} {:?}",
            fabric.endpoint(id).guid,
            node.kind,
            node.name.replace('"', "'"),
            lids.get(id)
        )
    });
    cables.chain(nodes).collect()
}

#[test]
fn every_format_gives_back_the_cabling() {
    for_each_seed(|random| {
        let (fabric, lids) = fabric(random, 0);
        for (format, write) in WRITERS {
            let read = read_topology(
                lines(&as_pasted(&write(&fabric, &lids), random)),
                &NameMap::default(),
            )
            .unwrap();
            assert_eq!(
                (read.format, &read.gaps[..], &read.warnings[..]),
                (format, &[][..], &[][..])
            );
            let got = facts(&read.fabric, &read.lids);
            let wanted = facts(&fabric, &lids);
            assert_eq!(Vec::from_iter(got.symmetric_difference(&wanted)), [""; 0], "{format}");
        }
    });
}

#[test]
fn a_capture_that_is_cut_off_never_passes_for_other_cabling() {
    for_each_seed(|random| {
        let (fabric, lids) = fabric(random, 0);
        for (format, write) in WRITERS {
            let text = write(&fabric, &lids);
            let cut = &text
                [..text.floor_char_boundary(text.len() / 4 + random.below(3 * text.len() / 4))];
            if let Ok(read) = read_topology(lines(cut), &NameMap::default()) {
                assert!(
                    !read.gaps.is_empty() || read.fabric.fingerprint() == fabric.fingerprint(),
                    "{format}:\n{cut}"
                );
            }
        }
    });
}

#[test]
fn net_dump_gives_panel_labels() {
    let (fabric, lids) = fabric(&mut hopweave_model::Random::new(1, "test", 0), 0);
    let read =
        read_topology(lines(&tools::net_dump(&fabric, &lids)), &NameMap::default()).unwrap().fabric;
    assert!(
        read.port_name(read.port_at(read.switches().next().unwrap(), 3).unwrap())
            .ends_with("port 3 (panel 1/2/1)")
    );
}

#[test]
fn a_cabling_plan_gives_back_its_cables() {
    for_each_seed(|random| {
        let (fabric, _) = fabric(random, 0);
        let (plan, warnings) =
            read_cabling_plan(lines(&as_pasted(&written(|out| write_csv(&fabric, out)), random)))
                .unwrap();
        assert_eq!((plan.len(), warnings.len()), (fabric.cables().count(), 0));
        for (row, (a, b)) in plan.iter().zip(fabric.cables()) {
            assert_eq!(row.link, Some(fabric.port(a).link));
            for (end, port) in row.ends.iter().zip([a, b]) {
                assert_eq!(
                    (&end.node, &end.port),
                    (&fabric.owner(port).name, &fabric.port(port).number.to_string())
                );
            }
        }
    });
}
