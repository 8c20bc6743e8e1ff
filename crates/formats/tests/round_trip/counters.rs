use hopweave_formats::read_counters;
use hopweave_model::{Counter, Guid, PortKey, PortSample, Random, Sample, listed};

use crate::{as_pasted, fabric, for_each_seed, lines, tools};

fn assert_reads(
    text: &str,
    ports: impl IntoIterator<Item = (PortKey, PortSample)>,
    random: &mut Random,
) {
    let mut sample = Sample::default();
    assert_eq!(read_counters(lines(&as_pasted(text, random)), &mut sample).unwrap(), []);
    assert_eq!(sample.ports, ports.into_iter().collect(), "{text}");
}

fn random_port(random: &mut Random, extended: bool) -> PortSample {
    let reading = |counter: Counter| {
        (counter, counter.reading([1, 15, 255, 65535, 1 << 40][random.below(5)], extended))
    };
    PortSample { counters: Counter::all().map(reading).collect(), ..PortSample::default() }
}

#[test]
fn perfquery_comes_back() {
    for_each_seed(|random| {
        let extended = random.below(2) == 0;
        let ports: Vec<_> = (1..5)
            .map(|number| (1 + random.below(40_000) as u16, number, random_port(random, extended)))
            .collect();
        let block = |(lid, number, port): &(u16, u8, PortSample)| {
            let rows: String = port
                .counters
                .iter()
                .map(|(counter, reading)| {
                    format!("{:.<33}{}\n", format!("{}:", counter.name()), reading.value)
                })
                .collect();
            let kind = if extended { "extended " } else { "" };
            format!(
                "# Port {kind}counters: Lid {lid} port {number} (CapMask: \
                 0x1300)\nPortSelect:......{number}\nCounterSelect:...0x0000\n{rows}"
            )
        };
        let text: String = ports.iter().map(block).collect();
        assert_reads(
            &text,
            ports.into_iter().map(|(lid, number, port)| (PortKey::Lid(lid, number), port)),
            random,
        );
    });
}

#[test]
fn ibqueryerrors_comes_back() {
    for_each_seed(|random| {
        let guid = Guid(0xb800_0000 + random.below(1 << 20) as u64);
        let ports: Vec<_> = (1..5).map(|number| (number, random_port(random, false))).collect();
        let mut text = format!(
            "Errors for {guid} \"oak: GUID 0x1 port 1\"\n   GUID {guid} port ALL: \
             [LinkDownedCounter == 9]\n"
        );
        for (number, port) in &ports {
            let cells: String = port
                .counters
                .iter()
                .map(|(counter, reading)| {
                    format!(" [{} == {} (1.000K)]", counter.name(), reading.value)
                })
                .collect();
            text += &format!("   GUID {guid} port {number}:{cells}\n");
        }
        text += "\n## Summary: 1 nodes checked, 1 bad nodes found\n";
        assert_reads(
            &text,
            ports.into_iter().map(|(number, port)| (PortKey::Guid(guid, number), port)),
            random,
        );
    });
}

#[test]
fn ibdiagnets_counters_error_rates_and_serials_come_back() {
    for_each_seed(|random| {
        let (fabric, lids) = fabric(random, 0);
        let guid = fabric.node(fabric.switches().next().unwrap()).guid;
        let raw = 1 + random.below(12);
        let effective = 2 + random.below(30);
        let [raw_ber, effective_ber] =
            [format!("2e-{raw}"), format!("15e-{effective}")].map(|text| text.parse().ok());
        let rates = PortSample { raw_ber, effective_ber, ..PortSample::default() };
        let text = format!(
            "Ty : # : #IB : GUID : Raw BER : Effective BER : Node Desc\nSW : 1/1 : 3 : {guid} : \
             2e-{raw} : 15e-{effective} : \"a:b\"\n"
        );
        assert_reads(&text, [(PortKey::Guid(guid, 3), rates.clone())], random);

        let counters = random_port(random, false).counters;
        let names = listed(counters.keys().map(|counter| counter.name()), 99);
        let values = listed(counters.values().map(|reading| reading.value), 99);
        let text = tools::db_csv(&fabric, &lids)
            + &format!(
                "START_PM_INFO\nNodeGUID,PortNumber,{names}\n{guid},3,{values}\nEND_PM_INFO\n"
            )
            + &format!(
                "START_CABLE_INFO\nNodeGuid,PortNum,Vendor,SN\n{guid},3,\"a, \
                 b\",\"MT{raw}\"\nEND_CABLE_INFO\n"
            )
            + &format!(
                "START_PHY_DB16\nNodeGuid,PortNum,field12,field13,field14,field15\n{guid},3,2,\
                 {raw},15,{effective}\nEND_PHY_DB16\n"
            );
        assert_reads(
            &text,
            [(
                PortKey::Guid(guid, 3),
                PortSample { counters, serial: Some(format!("MT{raw}")), ..rates },
            )],
            random,
        );
    });
}
