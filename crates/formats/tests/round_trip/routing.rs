use hopweave_formats::{
    Age, TablesReader, read_flows, read_multicast, read_path_sls, read_sl2vl, write_far,
    write_path_sls, write_sl2vl, write_tables,
};
use hopweave_model::{
    Fabric, Flow, GroupSource, GroupWriter, Lfts, Lids, Multicast, NO_ROUTE, PathSls, Pick, Random,
    Routing, Sl, Sl2Vl, SwitchId, Vl, VlMap,
};

use crate::{as_pasted, fabric, for_each_seed, lines, written};

pub fn random_tables(fabric: &Fabric, lids: &Lids, random: &mut Random) -> Lfts {
    let mut lfts = Lfts::new(fabric, lids.addresses());
    for (switch, address) in fabric
        .switches()
        .flat_map(|switch| lids.addresses().all().map(move |address| (switch, address)))
    {
        let (last, port) = fabric.attachment(lfts.addresses().owner(address).0).unwrap();
        let any = if random.below(30) == 0 { NO_ROUTE } else { 1 + random.below(4) as u8 };
        lfts.set(switch, address, if switch == last { port } else { any });
    }
    lfts
}

/// As the product, `dump_fts` and `opensm.fdbs` write them.
pub fn table_texts(fabric: &Fabric, lids: &Lids, lfts: &Lfts) -> [String; 3] {
    let mut all: Vec<_> = lids.all().collect();
    all.sort();
    let mut dump = String::new();
    let mut fdbs = String::new();
    let top = all[all.len() - 1].0.get();
    for switch in fabric.switches() {
        let guid = fabric.node(switch).guid;
        let name = &fabric.node(switch).name;
        let mut valid = 0;
        dump += &format!(
            "Unicast lids [0x0-{top:#x}] of switch DR path slid 0; dlid 0; 0,1 guid {guid} \
             ({name}):\n  Lid  Out   Destination\n       Port     Info \n"
        );
        fdbs += &format!("dump_ucast_routes: Switch {guid}\nLID    : Port : Hops : Optimal\n");
        for &(lid, end, offset) in &all {
            let lid = lid.get();
            let port = lfts.get(switch, lfts.addresses().of(end).nth(offset).unwrap());
            if port == NO_ROUTE {
                fdbs += &format!("0x{lid:04X} : UNREACHABLE\n");
                continue;
            }
            fdbs += &format!("0x{lid:04X} : {port:03}  : 02   : yes\n");
            dump += &format!(
                "{lid:#06x} {port:03} : (Channel Adapter portguid {}: '{}')\n",
                fabric.endpoint(end).guid,
                fabric.endpoint_name(end)
            );
            valid += 1;
        }
        dump += &format!("{valid} valid lids dumped \n");
    }
    [written(|out| write_tables(fabric, lids, lfts, out)), dump, fdbs]
}

#[test]
fn every_form_of_tables_gives_back_the_entries() {
    for_each_seed(|random| {
        let lmc = random.below(3) as u8;
        let (fabric, lids) = fabric(random, lmc);
        let lfts = random_tables(&fabric, &lids, random);
        for text in table_texts(&fabric, &lids, &lfts) {
            let mut reader = TablesReader::new(&fabric, &lids, Age::Current);
            reader.read(lines(&as_pasted(&text, random))).unwrap();
            let tables = reader.finish().unwrap();
            assert!(
                tables.lfts == lfts && tables.lids == lids && tables.warnings.is_empty(),
                "{text}"
            );
        }
    });
}

#[test]
fn every_form_of_lanes_gives_back_the_maps() {
    for_each_seed(|random| {
        let (fabric, lids) = fabric(random, 0);
        let cabled = |switch: SwitchId| {
            fabric.ports_of(switch).filter(|&port| fabric.port(port).peer.is_some())
        };
        let mut sl2vl = Sl2Vl::default();
        let mut dump = String::new();
        let mut query = String::new();
        let mut places = Vec::new();
        for switch in fabric.switches() {
            let node = fabric.node(switch);
            let lid = lids.get(fabric.endpoint_of(switch)).unwrap().base.get();
            dump += &format!(
                "Switch {}, base LID {lid}, \"{}\"\n#in out : 0  1  2\n#------\n",
                node.guid, node.name
            );
            query += &format!("# SL2VL table: Lid {lid}\n#                 SL: | 0| 1|\n");
            for (input, output) in
                cabled(switch).flat_map(|input| cabled(switch).map(move |output| (input, output)))
            {
                let map = VlMap::from_fn(|_| Vl(random.below(16) as u8));
                let [from, to] = [input, output].map(|port| fabric.port(port).number);
                let vls = |mark: &str| {
                    (0..16).map(|sl| format!("{mark}{:2}", map.get(Sl(sl)).0)).collect::<String>()
                };
                dump += &format!("{from:<3} {to:<3} :{}\n", vls(" "));
                query += &format!("ports: in {from:2}, out {to:2}: {}|\n", vls("|"));
                sl2vl.set(&fabric, from, output, map);
                places.push((from, output));
            }
        }
        for text in [written(|out| write_sl2vl(&fabric, &sl2vl, out)), dump, query] {
            let (read, warnings) =
                read_sl2vl(lines(&as_pasted(&text, random)), &fabric, &lids).unwrap();
            assert!(
                warnings.is_empty()
                    && places.iter().all(|&(from, to)| read.map(from, to) == sl2vl.map(from, to)),
                "{text}"
            );
        }
    });
}

#[test]
fn path_sls_come_back() {
    for_each_seed(|random| {
        let (fabric, lids) = fabric(random, 1);
        let rows = fabric.endpoints().len();
        let sls =
            (0..rows * lids.addresses().all().len()).map(|_| Sl(random.below(16) as u8)).collect();
        let sls = PathSls::PerPair { row_of: (0..rows as u32).collect(), rows, sls };
        let text = as_pasted(&written(|out| write_path_sls(&fabric, &lids, &sls, out)), random);
        assert!(read_path_sls(lines(&text), &fabric, &lids).unwrap() == (sls, Vec::new()));
    });
}

#[test]
fn both_forms_of_multicast_tables_come_back() {
    for_each_seed(|random| {
        let (fabric, _) = fabric(random, 0);
        let mut groups = Multicast::default();
        let mut mcfdbs = String::new();
        let mut dump = String::new();
        for switch in fabric.switches() {
            let guid = fabric.node(switch).guid;
            mcfdbs += &format!("\nSwitch {guid}\nLID    : Out Port(s)\n");
            dump += &format!(
                "Multicast mlids [0xc000-0xc3ff] of switch Lid 1 guid {guid} (x):\n     Ports: 0 \
                 1 2 3 4\n MLid\n"
            );
            for lid in 0xC000..0xC003_u16 {
                let members: Vec<_> =
                    (0..5).filter(|&number| number == 1 || random.below(2) == 0).collect();
                mcfdbs += &format!(
                    "0x{lid:04X} :{}\n",
                    members.iter().map(|number| format!(" 0x{number:03X} ")).collect::<String>()
                );
                dump += &format!(
                    "{lid:#06x}      {}\n",
                    (0..5)
                        .map(|number| if members.contains(&number) { "x " } else { "  " })
                        .collect::<String>()
                );
                groups
                    .0
                    .entry(lid)
                    .or_default()
                    .extend(members.iter().map(|&number| fabric.port_at(switch, number).unwrap()));
            }
        }
        for text in [mcfdbs, dump] {
            assert_eq!(
                read_multicast(lines(&as_pasted(&text, random)), &fabric).unwrap().0,
                groups.0
            );
        }
    });
}

#[test]
fn flows_come_back() {
    for_each_seed(|random| {
        let (fabric, _) = fabric(random, 0);
        let hosts = Vec::from_iter(fabric.hosts());
        let separator = [",", ";", "\t"][random.below(3)];
        let flows: Vec<_> = hosts
            .windows(2)
            .map(|pair| Flow {
                weight: 0.5 + random.below(9) as f64,
                ..Flow::new(pair[0], pair[1])
            })
            .collect();
        let row = |flow: &Flow| {
            let source = format!("\"{}\"", fabric.endpoint_name(flow.source).replace('"', "\"\""));
            [
                source,
                fabric.endpoint(flow.destination).guid.to_string(),
                format!("{}\n", flow.weight),
            ]
            .join(separator)
        };
        let text = ["Source", "destination", "weight\n"].join(separator)
            + &flows.iter().map(row).collect::<String>();
        assert_eq!(read_flows(lines(&text), &fabric).unwrap().flows, flows);
    });
}

#[test]
fn port_groups_come_back_from_a_far() {
    for_each_seed(|random| {
        let fabric = hopweave_topo::generate("fat-tree:radix=4,levels=3", 0).unwrap();
        let lids = Lids::assign(&fabric, 0).unwrap();
        let mut routing = Routing::from(random_tables(&fabric, &lids, random));
        let mut writer = GroupWriter::default();
        for address in lids.addresses().all() {
            let mut group = |_| {
                let ports = Vec::from_iter((1..=4).filter(|_| random.below(3) == 0));
                writer.group(&ports, [Pick::Free, Pick::Hashed][random.below(2)])
            };
            let column = Vec::from_iter(fabric.switches().map(&mut group));
            writer.set([address], &column);
        }
        routing.groups = writer.finish(GroupSource::Dump);
        let text = written(|out| write_far(&fabric, &lids, &routing, out));
        let pasted = as_pasted(&text, random);
        let mut reader = TablesReader::new(&fabric, &lids, Age::Current);
        reader.read(lines(&pasted)).unwrap();
        let read = reader.finish().unwrap();
        assert!(read.lfts == routing.lfts && read.shows_groups);
        let [read, own] = [read.groups, routing.groups].map(Option::unwrap);
        for (switch, to) in
            fabric.switches().flat_map(|s| lids.addresses().all().map(move |a| (s, a)))
        {
            assert_eq!(read.at(switch, to), own.at(switch, to));
        }
    });
}
