//! Cabling in the layout of each outside tool.

use hopweave_model::{Fabric, Guid, Lids, NodeKind, PortId, Speed};

/// What the tools print of one port.
struct End {
    is_switch: bool,
    node: Guid,
    guid: Guid,
    ports: u8,
    number: u8,
    lid: u16,
    name: String,
    width: String,
    speed: Speed,
}

/// By node: each cable from that node's end.
fn ends(fabric: &Fabric, lids: &Lids) -> Vec<Vec<[End; 2]>> {
    let end = |id: PortId| {
        let node = fabric.owner(id);
        let port = fabric.port(id);
        let endpoint =
            port.endpoint.or(fabric.as_switch(port.node).map(|switch| fabric.endpoint_of(switch)));
        End {
            is_switch: node.kind == NodeKind::Switch,
            node: node.guid,
            guid: fabric.port_guid(id),
            ports: node.ports,
            number: port.number,
            lid: lids.get(endpoint.unwrap()).unwrap().base.get(),
            name: node.name.clone(),
            width: port.link.to_string().split('x').next().unwrap().to_owned(),
            speed: port.link.speed,
        }
    };
    let cables = |node| {
        fabric
            .ports_of(node)
            .filter_map(|port| Some([port, fabric.port(port).peer?].map(end)))
            .collect()
    };
    fabric.nodes().map(cables).collect()
}

impl End {
    fn kind(&self) -> &str {
        if self.is_switch { "SW" } else { "CA" }
    }

    /// One lane's rate, as a tool that has a word for FDR10 gives it.
    fn lane(&self, fdr10: &str) -> String {
        if self.speed == Speed::Fdr10 { fdr10.into() } else { self.speed.lane_gbps().to_string() }
    }
}

pub fn ports(fabric: &Fabric, lids: &Lids) -> String {
    let side = |end: &End| format!("{} {:5} {:2} {}", end.kind(), end.lid, end.number, end.guid);
    let line = |[a, b]: &[End; 2]| {
        format!(
            "{} {}x {} - {} ( '{}' - '{}' )\n",
            side(a),
            a.width,
            a.speed,
            side(b),
            a.name,
            b.name
        )
    };
    ends(fabric, lids).iter().flatten().map(line).collect()
}

fn link_info([a, b]: &[End; 2], far_guid: &str) -> String {
    let rate = if a.speed == Speed::Fdr10 {
        "10.0 Gbps (FDR10)".into()
    } else {
        format!("{} Gbps", a.lane(""))
    };
    let state = format!("==( {}X {rate:>18} Active/  LinkUp)==>", a.width);
    format!(
        "{:6} {:4}[  ] {state} {far_guid} {:6} {:4}[  ] \"{}\" ( )\n",
        a.lid, a.number, b.lid, b.number, b.name
    )
}

pub fn iblinkinfo(fabric: &Fabric, lids: &Lids) -> String {
    let block = |cables: &Vec<[End; 2]>| {
        let rows: String = cables.iter().map(|cable| link_info(cable, "")).collect();
        match &cables[0][0] {
            End { is_switch: true, guid, name, .. } => format!("Switch: {guid} {name}:\n{rows}"),
            End { guid, name, .. } => format!("CA: {name}:\n      {guid} {rows}"),
        }
    };
    ends(fabric, lids).iter().map(block).collect()
}

pub fn iblinkinfo_lines(fabric: &Fabric, lids: &Lids) -> String {
    let line = |cable: &[End; 2]| {
        format!(
            "{} \"{:>30}\" {}",
            cable[0].guid,
            cable[0].name,
            link_info(cable, &cable[1].guid.to_string())
        )
    };
    ends(fabric, lids).iter().flatten().map(line).collect()
}

pub fn subnet_lst(fabric: &Fabric, lids: &Lids) -> String {
    let side = |end: &End| {
        let guids = format!(
            "SystemGUID:{0:016x} NodeGUID:{0:016x} PortGUID:{1:016x}",
            end.node.0, end.guid.0
        );
        let rest = format!(
            "VenID:0002C9 DevID:1017 Rev:00000000 {{{}}} LID:{:04X} PN:{:02X}",
            end.name, end.lid, end.number
        );
        format!("{{ {} Ports:{:02X} {guids} {rest} }}", end.kind(), end.ports)
    };
    let line = |[a, b]: &[End; 2]| {
        format!("{} {} PHY={}x LOG=ACT SPD={}\n", side(a), side(b), a.width, a.lane("FDR10"))
    };
    ends(fabric, lids).iter().flatten().map(line).collect()
}

pub fn db_csv(fabric: &Fabric, lids: &Lids) -> String {
    let mut nodes = String::new();
    let mut ports = String::new();
    let mut links = String::new();
    for cables in ends(fabric, lids) {
        let own = &cables[0][0];
        nodes += &format!(
            "\"{}\",{},{},{}\n",
            own.name,
            own.ports,
            1 + u8::from(own.is_switch),
            own.node
        );
        ports.extend(own.is_switch.then(|| format!("{0},{0},0,{1},N/A,N/A\n", own.node, own.lid)));
        for [a, b] in &cables {
            let width =
                1 << ["1", "4", "8", "12", "2"].iter().position(|width| *width == a.width).unwrap();
            let bits = [
                ("SDR", 1),
                ("DDR", 2),
                ("QDR", 4),
                ("FDR", 256),
                ("EDR", 512),
                ("HDR", 1024),
                ("NDR", 2048),
                ("FDR10", 65536),
            ];
            let speed = bits.iter().find(|(name, _)| *name == a.speed.to_string()).unwrap().1;
            ports += &format!(
                "{},{},{},{},{width},{speed}\n",
                a.node,
                a.guid,
                a.number,
                if a.is_switch { 0 } else { a.lid }
            );
            links.extend(
                (a.node < b.node)
                    .then(|| format!("{},{},{},{}\n", a.node, a.number, b.node, b.number)),
            );
        }
    }
    format!(
        "START_NODES\nNodeDesc,NumPorts,NodeType,NodeGUID\n{nodes}END_NODES\n\nSTART_PORTS\
         \nNodeGuid,PortGuid,PortNum,LID,LinkWidthActv,LinkSpeedActv\n{ports}END_PORTS\n\
         \nSTART_LINKS\nNodeGuid1,PortNum1,NodeGuid2,PortNum2\n{links}END_LINKS\n"
    )
}

pub fn net_dump(fabric: &Fabric, lids: &Lids) -> String {
    let label = |end: &End| {
        if end.is_switch {
            format!("1/{}/{}", end.number.div_ceil(2), 2 - end.number % 2)
        } else {
            "1".into()
        }
    };
    let row = |[a, b]: &[End; 2]| {
        let own = format!(
            "{} : {} : ACT : LINK UP : 5 : {}x : {}",
            label(a),
            a.number,
            a.width,
            a.lane("FDR10")
        );
        format!(
            "  {own} : NO-FEC : NO-RTR : {} : {} : {} : \"{}\"\n",
            b.guid,
            label(b),
            b.lid,
            b.name
        )
    };
    let block = |cables: &Vec<[End; 2]>| {
        let own = &cables[0][0];
        let rows = cables.iter().map(row).collect::<String>();
        let heading = "# : IB# : Sta : PhysSta : MTU : LWA : LSA : FEC mode : Retran : Neighbor \
                       Guid : N# : NLID : Neighbor Description";
        format!("\"{}\", Mellanox, {}, LID {}\n  {heading}\n{rows}\n", own.name, own.guid, own.lid)
    };
    ends(fabric, lids).iter().filter(|cables| cables[0][0].is_switch).map(block).collect()
}
