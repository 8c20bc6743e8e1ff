//! The findings as work for someone at the racks: one row for each cable.

use std::collections::BTreeMap;
use std::io::{self, Write};

use hopweave_formats::as_cell;
use hopweave_model::{Fabric, Guid, PortId, SwitchId};
use hopweave_verify::{Finding, Rank, Samples, Spot};
use serde::Serialize;

/// How well the port of a cable's end is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Certainty {
    /// The capture shows it.
    Seen,
    /// It is inferred from the cabling of like switches or servers.
    Likely,
    /// Nothing points to one.
    Unknown,
}

/// One end of a cable to work on.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CableEnd {
    /// The node description, or words for a node that the capture lacks.
    pub node: Option<String>,
    /// A switch's GUID, or an adapter's port GUID.
    pub guid: Option<Guid>,
    /// The port number.
    pub port: Option<u8>,
    /// What the front panel calls the port.
    pub panel: Option<String>,
    /// The switch, or that of an adapter.
    #[serde(skip)]
    pub switch: Option<SwitchId>,
}

impl std::fmt::Display for CableEnd {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.node.as_deref().unwrap_or("unknown"))?;
        self.port.iter().try_for_each(|port| write!(f, " port {port}"))?;
        self.panel.iter().try_for_each(|panel| write!(f, " (panel {panel})"))
    }
}

/// One cable to work on.
#[derive(Clone, Debug, Serialize)]
pub struct WorkItem {
    /// That of its most urgent finding.
    #[serde(rename = "urgency")]
    pub rank: Rank,
    /// The kinds of its findings.
    pub kinds: Vec<&'static str>,
    /// One end.
    pub from: CableEnd,
    /// The other.
    pub to: CableEnd,
    /// How well the two ports are known.
    pub ports: Certainty,
    /// The cable's serial number.
    pub serial: Option<String>,
    /// What to do.
    pub action: String,
    /// The places of its first finding, and of its case in that.
    #[serde(skip)]
    pub case: (usize, usize),
}

/// What the front panel calls a port: what the capture says, or else what follows from the model.
pub(crate) fn panel(fabric: &Fabric, port: PortId) -> Option<String> {
    let node = fabric.owner(port);
    let number = fabric.port(port).number;
    // A QM9700 has two ports in each of its 32 cages, unless they are split.
    let is_twin = node.name.contains(":MQM97") && node.ports <= 65 && (1..=64).contains(&number);
    let of_twin = || is_twin.then(|| format!("{}/{}", number.div_ceil(2), 2 - number % 2));
    fabric.label(port).map(str::to_owned).or_else(of_twin)
}

fn end(fabric: &Fabric, spot: &Spot) -> CableEnd {
    match *spot {
        Spot::Seen(port) | Spot::Likely(port) => CableEnd {
            node: Some(fabric.owner(port).name.clone()),
            guid: Some(fabric.port_guid(port)),
            port: Some(fabric.port(port).number),
            panel: panel(fabric, port),
            switch: switch_at(fabric, port),
        },
        Spot::Switch(switch) => CableEnd {
            node: Some(fabric.node(switch).name.clone()),
            guid: Some(fabric.node(switch).guid),
            switch: Some(switch),
            ..CableEnd::default()
        },
        Spot::Absent(ref name, port) => {
            CableEnd { node: Some(name.clone()), port, ..CableEnd::default() }
        }
        Spot::Unknown => CableEnd::default(),
    }
}

/// The switch that has this port, or its other end.
pub fn switch_at(fabric: &Fabric, port: PortId) -> Option<SwitchId> {
    let mut ends = std::iter::once(port).chain(fabric.port(port).peer);
    ends.find_map(|end| fabric.as_switch(fabric.port(end).node))
}

fn certainty(spot: &Spot) -> Certainty {
    match spot {
        Spot::Seen(_) => Certainty::Seen,
        Spot::Likely(_) | Spot::Absent(..) => Certainty::Likely,
        Spot::Switch(_) | Spot::Unknown => Certainty::Unknown,
    }
}

/// A cable with several findings has one row, at the place of the first.
pub(crate) fn work_order(
    fabric: &Fabric,
    findings: &[Finding],
    samples: &Samples,
) -> Vec<WorkItem> {
    let mut items = Vec::<WorkItem>::new();
    let mut rows = BTreeMap::new();
    for (place, finding) in findings.iter().enumerate() {
        let cases = finding.cases.iter().enumerate();
        for (case, repair) in cases.flat_map(|(at, case)| case.repairs.iter().map(move |r| (at, r)))
        {
            let ports = repair.ends.iter().filter_map(|spot| match spot {
                Spot::Seen(port) | Spot::Likely(port) => Some(*port),
                _ => None,
            });
            let row = ports.clone().min().map(|port| *rows.entry(port).or_insert(items.len()));
            if let Some(item) = row.and_then(|row| items.get_mut(row)) {
                if !item.kinds.contains(&finding.kind) {
                    item.kinds.push(finding.kind);
                }
                if !item.action.contains(&repair.action) {
                    item.action += &format!("; {}", repair.action);
                }
                continue;
            }
            let [from, to] = &repair.ends;
            items.push(WorkItem {
                rank: finding.rank,
                kinds: vec![finding.kind],
                from: end(fabric, from),
                to: end(fabric, to),
                ports: certainty(from).max(certainty(to)),
                serial: ports.into_iter().find_map(|p| samples.now.ports.get(&p)?.serial.clone()),
                action: repair.action.clone(),
                case: (place, case),
            });
        }
    }
    items
}

impl std::fmt::Display for Certainty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["seen", "likely", "unknown"][*self as usize])
    }
}

/// Writes `work-order.csv`.
pub fn write_work_order(items: &[WorkItem], out: &mut dyn Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let header = "urgency,kind,from,from_port,from_panel,to,to_port,to_panel,ports,action,serial,\
                  from_guid,to_guid";
    csv.write_record(header.split(','))?;
    for item in items {
        let mut cells = vec![Some(item.rank.to_string()), Some(item.kinds.join(" "))];
        for end in [&item.from, &item.to] {
            // A spreadsheet would take a bare 3/1 for a date.
            let panel = end.panel.as_ref().map(|panel| format!("panel {panel}"));
            cells.extend([end.node.clone(), end.port.map(|port| port.to_string()), panel]);
        }
        cells.extend([
            Some(item.ports.to_string()),
            Some(item.action.clone()),
            item.serial.clone(),
        ]);
        cells.extend([&item.from, &item.to].map(|end| end.guid.map(|guid| guid.to_string())));
        csv.write_record(cells.iter().map(|cell| as_cell(cell.as_deref().unwrap_or_default())))?;
    }
    csv.flush()
}
