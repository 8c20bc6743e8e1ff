//! SL-to-VL tables (`opensm-sl2vl.dump`, `smpquery sl2vl`, ibdmchk's `.slvl`, `opensm.conf`) and
//! path SLs (ibdmchk's `.psl`).

use std::io::{self, Write};

use hopweave_model::{
    Address, Diagnostic, EndpointId, Fabric, Guid, Lid, Lids, NodeKind, PathSls, Sl, Sl2Vl, Vl,
    VlMap, counted,
};
use rustc_hash::FxHashMap;

use crate::cursor::Cursor;
use crate::{Format, Lines, OpensmConf};

/// The most path SLs that are held, at one byte each.
const MAX_PATHS: usize = 1 << 31;

/// The code of the warning that a file covers only some ports or paths. The others get the
/// defaults.
pub const INCOMPLETE_LANES: &str = "lanes::incomplete";

/// How a block or row names its node.
#[derive(Clone, Copy)]
enum Owner {
    Guid(Guid),
    Lid(u64),
}

fn heading(text: &str) -> Option<Owner> {
    let mut cursor = Cursor(text);
    if cursor.words("# SL2VL table :").is_some() {
        return cursor.field("Lid").map(Owner::Lid);
    }
    ["Switch", "Channel Adapter", "Router"].iter().find_map(|words| cursor.words(words))?;
    let guid = cursor.guid()?;
    cursor.words(", base LID").map(|()| Owner::Guid(guid))
}

/// A row's owner if it names one, its input and output ports, and its map.
fn row(text: &str) -> Option<(Option<Owner>, u8, u8, VlMap)> {
    let mut cursor = Cursor(text);
    let owner = { cursor }.word("0x").and_then(|()| cursor.guid()).map(Owner::Guid);
    cursor.words("ports : in");
    let input = cursor.decimal()?;
    cursor.words(", out");
    let output = cursor.decimal()?;
    let mut vls = [0; 16];
    if owner.is_some() {
        for pair in vls.chunks_mut(2) {
            let byte = u8::try_from(cursor.hex()?).ok()?;
            pair.copy_from_slice(&[byte >> 4, byte & 15]);
        }
    } else {
        cursor.word(":")?;
        for vl in &mut vls {
            cursor.word("|");
            *vl = cursor.decimal().filter(|&vl| vl < 16)?;
        }
    }
    Some((owner, input, output, VlMap::from_fn(|sl| Vl(vls[usize::from(sl.0)]))))
}

pub(crate) fn recognise_sl2vl(text: &str) -> bool {
    heading(text).is_some() || row(text).is_some_and(|row| row.0.is_some())
}

fn stranger(what: String) -> Diagnostic {
    let help = "take this file and the cabling from the same sweep";
    Diagnostic::error(
        "lanes::other-fabric",
        format!("this file is of another fabric: this one has no {what}"),
        help,
    )
}

fn damaged() -> Diagnostic {
    Diagnostic::error(
        "lanes::damaged",
        "this row is cut off or damaged",
        "the fault is in the file, not the fabric; take it again",
    )
}

/// Reads SL-to-VL tables, and warns of switches that have none.
pub fn read_sl2vl(
    mut lines: Lines,
    fabric: &Fabric,
    lids: &Lids,
) -> Result<(Sl2Vl, Vec<Diagnostic>), Diagnostic> {
    let formats = [Format::Sl2Vl, Format::OpensmConf];
    if lines.expect(&formats, "SL-to-VL tables", "opensm -Q -D 0x43")? == Format::OpensmConf {
        let conf = OpensmConf::read(lines)?;
        return Ok((conf.lanes(fabric), conf.warnings));
    }
    let file = lines.name().to_owned();
    let by_guid = fabric.by_guid();
    let by_lid = lids.owners();
    let mut sl2vl = Sl2Vl::default();
    let mut current = None;
    let mut given = vec![false; fabric.ports().len()];
    lines.allow(fabric.ports().len() as u64 * 256 * 128);
    while let Some(line) = lines.next()? {
        let text = line.text();
        let placed = |error: Diagnostic| error.at(line.number).in_file(&file);
        let Some((owner, input, output, map)) = row(&text) else {
            let mut start = Cursor(&text);
            if start.word("ports:").is_some()
                || (start.number().is_some() && start.number().is_some())
            {
                return Err(placed(damaged()));
            }
            current = heading(&text).or(current);
            continue;
        };
        let endpoint = match owner.or(current).ok_or_else(|| placed(damaged()))? {
            Owner::Guid(guid) => {
                by_guid.get(&guid).ok_or_else(|| placed(stranger(format!("node {guid}"))))
            }
            Owner::Lid(lid) => by_lid
                .get(lid as usize)
                .and_then(|owners| owners.first())
                .ok_or_else(|| placed(stranger(format!("LID {lid}")))),
        }?;
        let node = fabric.node_of(*endpoint);
        let own = fabric.endpoint(*endpoint).port;
        let (input, port) = match fabric.node(node).kind {
            NodeKind::Switch => (input, fabric.port_at(node, output)),
            _ => (0, Some(own)),
        };
        if let Some(port) = port {
            sl2vl.set(fabric, input, port, map);
            given[port.index()] = true;
        }
    }
    let missing: Vec<_> = fabric.trunks().filter(|port| !given[port.index()]).collect();
    let warning = missing.first().map(|&first| {
        let message = format!(
            "no SL-to-VL table for {}, such as {}",
            counted(missing.len(), "port"),
            fabric.port_name(first)
        );
        Diagnostic::warning(INCOMPLETE_LANES, message, "give the whole dump")
            .at(lines.number())
            .in_file(&file)
    });
    Ok((sl2vl, warning.into_iter().collect()))
}

/// Writes the tables of every switch as ibdmchk reads them.
pub fn write_sl2vl(fabric: &Fabric, sl2vl: &Sl2Vl, out: &mut dyn Write) -> io::Result<()> {
    for switch in fabric.switches() {
        let cabled = || fabric.ports_of(switch).filter(|&port| fabric.port(port).peer.is_some());
        for output in cabled() {
            for input in std::iter::once(0).chain(cabled().map(|port| fabric.port(port).number)) {
                write!(out, "{} {input} {}", fabric.node(switch).guid, fabric.port(output).number)?;
                let vl = |sl| sl2vl.map(input, output).get(Sl(sl)).0;
                (0..8).try_for_each(|pair| {
                    write!(out, " {:#04x}", vl(2 * pair) << 4 | vl(2 * pair + 1))
                })?;
                writeln!(out)?;
            }
        }
    }
    Ok(())
}

/// `0xSOURCE DLID SL`
#[inline]
fn path(text: &str) -> Option<(Guid, u16, Sl)> {
    let mut cursor = Cursor(text);
    { cursor }.word("0x")?;
    let guid = cursor.guid()?;
    let lid = cursor.decimal()?;
    let sl = cursor.decimal().filter(|&sl| sl < 16)?;
    cursor.rest().is_empty().then_some((guid, lid, Sl(sl)))
}

pub(crate) fn recognise_path_sls(text: &str) -> bool {
    path(text).is_some()
}

/// Reads the SL of each path, and warns of host pairs that have none.
pub fn read_path_sls(
    mut lines: Lines,
    fabric: &Fabric,
    lids: &Lids,
) -> Result<(PathSls, Vec<Diagnostic>), Diagnostic> {
    const UNSET: Sl = Sl(u8::MAX);
    lines.expect(&[Format::PathSls], "path SLs", "ibdiagnet -r")?;
    let file = lines.name().to_owned();
    let addresses = lids.addresses();
    let rows = fabric.endpoints().len();
    if rows * addresses.all().len() > MAX_PATHS {
        let message = format!(
            "the fabric has more than the limit of {MAX_PATHS} paths with SLs of their own"
        );
        return Err(
            Diagnostic::error("input::too-large", message, "check it on one SL").in_file(file)
        );
    }
    lines.allow((rows * addresses.all().len() * 64) as u64);
    let mut sources = FxHashMap::<Guid, Vec<EndpointId>>::default();
    fabric.endpoints().for_each(|end| {
        sources.entry(fabric.node(fabric.node_of(end)).guid).or_default().push(end)
    });
    fabric
        .endpoints()
        .for_each(|end| _ = sources.entry(fabric.endpoint(end).guid).or_insert_with(|| vec![end]));
    let mut by_lid = vec![None::<Address>; Lid::COUNT + 1];
    lids.all().for_each(|(lid, end, offset)| {
        by_lid[usize::from(lid.get())] = addresses.of(end).nth(offset)
    });
    let mut sls = vec![UNSET; rows * addresses.all().len()];
    while let Some(line) = lines.next()? {
        let text = line.text();
        let placed = |error: Diagnostic| error.at(line.number).in_file(&file);
        match path(&text) {
            Some((guid, lid, sl)) => {
                let from =
                    sources.get(&guid).ok_or_else(|| placed(stranger(format!("node {guid}"))))?;
                let to = by_lid
                    .get(usize::from(lid))
                    .copied()
                    .flatten()
                    .ok_or_else(|| placed(stranger(format!("LID {lid}"))))?;
                from.iter().for_each(|from| sls[to.index() * rows + from.index()] = sl);
            }
            None if Cursor(&text).word("0x").is_some() => return Err(placed(damaged())),
            None => {}
        }
    }
    let unset = |to: EndpointId| {
        let unset_to = |at: Address| {
            fabric
                .hosts()
                .filter(|&from| from != to && sls[at.index() * rows + from.index()] == UNSET)
                .count()
        };
        addresses.of(to).map(unset_to).sum::<usize>()
    };
    let missing: usize = fabric.hosts().map(unset).sum();
    let warning = (missing > 0).then(|| {
        let message = format!("no SL for {} between hosts", counted(missing, "path"));
        Diagnostic::warning(INCOMPLETE_LANES, message, "give the whole file")
            .at(lines.number())
            .in_file(&file)
    });
    sls.iter_mut().filter(|sl| **sl == UNSET).for_each(|sl| *sl = Sl(0));
    Ok((
        PathSls::PerPair { row_of: (0..rows as u32).collect(), rows, sls },
        warning.into_iter().collect(),
    ))
}

/// Writes the SL from every endpoint to every LID. A source is its node's GUID, as ibdmchk wants,
/// unless the node has several ports.
pub fn write_path_sls(
    fabric: &Fabric,
    lids: &Lids,
    sls: &PathSls,
    out: &mut dyn Write,
) -> io::Result<()> {
    let addresses = lids.addresses();
    let targets: Vec<_> = lids
        .all()
        .filter_map(|(lid, end, offset)| {
            Some((format!(" {} ", lid.get()), addresses.of(end).nth(offset)?))
        })
        .collect();
    let endings: Vec<_> = (0..16).map(|sl| format!("{sl}\n")).collect();
    for from in fabric.endpoints() {
        let node = fabric.node_of(from);
        let several =
            fabric.ports_of(node).filter(|&port| fabric.port(port).endpoint.is_some()).count() > 1;
        let guid =
            if several { fabric.endpoint(from).guid } else { fabric.node(node).guid }.to_string();
        for (lid, to) in &targets {
            [&guid, lid, &endings[usize::from(sls.get(from, *to).0)]]
                .iter()
                .try_for_each(|part| out.write_all(part.as_bytes()))?;
        }
    }
    Ok(())
}
