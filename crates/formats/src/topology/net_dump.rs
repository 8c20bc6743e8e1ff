//! `ibdiagnet2.net_dump`: a block for each switch, and a row for each of its ports.
//!
//! A far port is named by its panel label, which that switch's own block turns into a number.

use hopweave_model::{Diagnostic, Guid, LinkType, NodeKind, Speed};
use rustc_hash::FxHashMap;

use super::assembly::{Assembly, CAPTURE_AGAIN, Side, adapter_port, link_of_lanes};
use crate::Lines;
use crate::columns::Columns;
use crate::cursor::Cursor;

/// The columns where a block has no heading of its own.
const USUAL: &str =
    "#:IB#:Sta:PhysSta:MTU:LWA:LSA:FEC mode:Retran:Neighbor Guid:N#:NLID:Neighbor Description";

/// `"name", Mellanox, 0x.., LID 7`
fn block(text: &str) -> Option<Side<'_>> {
    let mut cursor = Cursor(text);
    let name = cursor.description()?;
    cursor.word(",")?;
    cursor.until(",")?;
    let guid = cursor.guid()?;
    cursor.word(",")?;
    let lid = Some(cursor.field("LID")?);
    Some(Side { kind: NodeKind::Switch, node: guid, port: Some(guid), number: 0, lid, name })
}

pub(crate) fn recognise(text: &str) -> bool {
    block(text).is_some()
}

struct Row {
    line: u32,
    near: Side<'static>,
    far: Side<'static>,
    far_label: String,
    far_name: String,
    link: Option<LinkType>,
}

pub(crate) fn read(lines: &mut Lines, assembly: &mut Assembly) -> Result<(), Diagnostic> {
    let mut columns = Columns::new(USUAL.split(':'));
    let mut switch = None;
    let mut rows = Vec::new();
    let mut labels = FxHashMap::<Guid, FxHashMap<String, u8>>::default();
    while let Some(line) = lines.next()? {
        assembly.line = line.number;
        let text = line.text();
        let cells: Vec<_> = text.splitn(columns.len(), ':').collect();
        if let Some(side) = block(&text) {
            assembly.side(side)?;
            labels.entry(side.node).or_default();
            switch = Some(Side { name: "", ..side });
        } else if Columns::new(cells.iter().copied().take(2)).has("ib#") {
            columns = Columns::new(text.split(':'));
            if !["neighborguid", "n#", "neighbordescription"].iter().all(|name| columns.has(name)) {
                assembly.damaged(&text);
            }
        } else if Columns::new(cells.iter().copied().take(1)).has("#") && cells.len() > 9 {
            assembly.damaged(&text);
        } else if let (Some(switch), Some(number)) = (switch, columns.number(&cells, &["ib#"])) {
            let cell = |name| columns.text(&cells, &[name]);
            let near = Side { number: number.min(255) as u8, ..switch };
            let own = assembly.side(near)?;
            let label = cell("#").to_lowercase();
            if label != number.to_string() {
                assembly.builder.set_label(own, cell("#"));
            }
            labels.entry(switch.node).or_default().insert(label, near.number);
            let far = (
                Guid::parse(cell("neighborguid")),
                Cursor(cell("neighbordescription")).description(),
            );
            if let (Some(guid), Some(name)) = far {
                let width = cell("lwa");
                let speed = cell("lsa");
                let lid = columns.number(&cells, &["nlid"]);
                let link = assembly.known(link_of_lanes(width, speed), &format!("{width} {speed}"));
                let far = Side {
                    kind: NodeKind::Adapter,
                    node: guid,
                    port: Some(guid),
                    number: 1,
                    lid,
                    name: "",
                };
                assembly.state(cell("sta"), "ACT");
                assembly.within_limit(rows.len())?;
                rows.push(Row {
                    line: line.number,
                    near,
                    far,
                    far_label: cell("n#").to_lowercase(),
                    far_name: name.to_owned(),
                    link,
                });
            } else if far.0.is_some()
                || (cells.len() < columns.len() && !cell("sta").eq_ignore_ascii_case("down"))
            {
                assembly.damaged(&text);
            } else if !cell("sta").eq_ignore_ascii_case("down") {
                assembly.state("without a neighbour", "");
            }
        }
    }
    // A node without a block is an adapter, unless several of its ports are cabled.
    let last = assembly.line;
    let mut seen = FxHashMap::default();
    for Row { line, near, far, far_label, far_name, link } in rows {
        assembly.line = line;
        let far = match labels.get(&far.node) {
            Some(ports) => {
                ports.get(&far_label).map(|&number| Side { kind: NodeKind::Switch, number, ..far })
            }
            None => {
                // The planes of one XDR port share its GUID, and each is a link of one lane.
                let is_plane = link == LinkType::new(1, Speed::Xdr);
                let number = if is_plane {
                    adapter_port(&far_label)
                } else {
                    far_label.parse().unwrap_or(1)
                };
                let is_adapter = number <= 4
                    && !far_name.starts_with("MF0;")
                    && (is_plane
                        || *seen.entry(far.node).or_insert(far_label.clone()) == far_label);
                is_adapter.then_some(Side { number, ..far })
            }
        };
        match far {
            Some(far) => _ = assembly.link(near, Side { name: &far_name, ..far }, link)?,
            None => assembly.gaps.add("topology::cut-off", line, || {
                let what = format!(
                    "it has no row for \"{far_name}\" port {far_label}, to which this cable leads"
                );
                (format!("the capture is cut off or incomplete: {what}"), CAPTURE_AGAIN.into())
            }),
        }
    }
    assembly.line = last;
    assembly.note_one_sided(|kind| kind == NodeKind::Switch);
    Ok(())
}
