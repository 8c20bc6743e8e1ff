//! The file that OpenSM's `file` engine loads.

use std::io::{self, Write};

use hopweave_model::{Address, Fabric, Lfts, Lids, NO_ROUTE, PathSls, Routing, Sl};

/// The length of `0x0001 002 # portguid 0x0002c90100000021` and its line end.
const ROW: usize = 41;

/// Writes every table. Rows carry the port GUID, so that OpenSM follows a port to a new LID, and
/// no node description, so that none can be taken for a row. A port without a LID is written as
/// LID 0: were the port gone, OpenSM would use the LID as it stands, and that one harms no other.
pub fn write_tables(
    fabric: &Fabric,
    lids: &Lids,
    lfts: &Lfts,
    out: &mut dyn Write,
) -> io::Result<()> {
    let addresses = lfts.addresses();
    let lid_of = |address| {
        let (endpoint, offset) = addresses.owner(address);
        lids.get(endpoint).map_or(0, |lid| usize::from(lid.base.get()) + offset)
    };
    let mut order: Vec<_> = addresses.all().collect();
    order.sort_by_cached_key(|&address| lid_of(address));
    write_rows(fabric, lfts, &order, lid_of, out)
}

/// Writes tables that OpenSM may read again after any port has gone. It would take that port's LIDs
/// as they stand, so each row has only the offset from its base LID. Offsets above 0 may be LIDs of
/// switches, whose own rows therefore come last, and win. `lanes` are written for our plugin, as
/// comments.
pub fn write_tables_for_opensm(
    fabric: &Fabric,
    lfts: &Lfts,
    lanes: Option<&Routing>,
    out: &mut dyn Write,
) -> io::Result<()> {
    lanes.map_or(Ok(()), |routing| write_lanes_for_opensm(fabric, routing, out))?;
    let order =
        Vec::from_iter(fabric.endpoints().flat_map(|endpoint| lfts.addresses().of(endpoint)));
    write_rows(fabric, lfts, &order, |address| lfts.addresses().owner(address).1, out)
}

/// `#row PORT N` for each sender, `#sl PORT OFFSET DIGITS` with the SL of each row, and `#vl NODE
/// IN OUT DIGITS` with the VL of each SL.
pub fn write_lanes_for_opensm(
    fabric: &Fabric,
    routing: &Routing,
    out: &mut dyn Write,
) -> io::Result<()> {
    let addresses = routing.lfts.addresses();
    let mut senders = std::collections::BTreeMap::new();
    for endpoint in fabric.endpoints() {
        let key = if let PathSls::PerPair { row_of, .. } = &routing.sls {
            row_of[endpoint.index()]
        } else {
            0
        };
        let count = senders.len();
        writeln!(
            out,
            "#row {} {}",
            fabric.endpoint(endpoint).guid,
            senders.entry(key).or_insert((count, endpoint)).0
        )?;
    }
    let mut senders = Vec::from_iter(senders.into_values());
    let digit = |value: u8| char::from_digit(value.into(), 16).unwrap_or('0');
    senders.sort_unstable();
    for (to, (owner, offset)) in addresses.all().map(|to| (to, addresses.owner(to))) {
        let sls: String =
            senders.iter().map(|&(_, from)| digit(routing.sls.get(from, to).0)).collect();
        writeln!(out, "#sl {} {offset} {sls}", fabric.endpoint(owner).guid)?;
    }
    for switch in fabric.switches() {
        for (input, output) in (0..=fabric.node(switch).ports)
            .flat_map(|input| fabric.ports_of(switch).map(move |output| (input, output)))
        {
            let vls: String =
                (0..16).map(|sl| digit(routing.sl2vl.map(input, output).get(Sl(sl)).0)).collect();
            writeln!(
                out,
                "#vl {} {input} {} {vls}",
                fabric.node(switch).guid,
                fabric.port(output).number
            )?;
        }
    }
    Ok(())
}

fn write_rows(
    fabric: &Fabric,
    lfts: &Lfts,
    order: &[Address],
    lid_of: impl Fn(Address) -> usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let addresses = lfts.addresses();
    let of_aliases = lfts.aliases().map(|(_, alias)| usize::from(alias.lid.get()));
    let top = order.iter().map(|&address| lid_of(address)).chain(of_aliases).max().unwrap_or(0);
    // All tables have the same rows but for the port, which is filled in for each.
    let mut text = Vec::with_capacity(ROW * order.len());
    for &address in order {
        let guid = fabric.endpoint(addresses.owner(address).0).guid;
        writeln!(text, "{:#06x} 000 # portguid {guid}", lid_of(address))?;
    }
    let switches: Vec<_> = fabric.switches().collect();
    for band in switches.chunks(64) {
        let rows = lfts.rows(band[0].index()..band[0].index() + band.len());
        for (&switch, ports) in band.iter().zip(rows.chunks(order.len())) {
            let lid = lid_of(fabric.endpoint_of(switch).into());
            let guid = fabric.node(switch).guid;
            writeln!(out, "Unicast lids [0-{top}] of switch Lid {lid} guid {guid} :")?;
            // Aliases come first, so that a physical port wins a LID that it has been given since.
            for (address, alias) in lfts.aliases() {
                let port = lfts.get(switch, address);
                if port != NO_ROUTE {
                    let owner = alias.guid.map(|guid| format!(" # portguid {guid}"));
                    writeln!(
                        out,
                        "{:#06x} {port:03}{}",
                        alias.lid.get(),
                        owner.unwrap_or_default()
                    )?;
                }
            }
            let mut written = 0;
            for (row, address) in order.iter().enumerate() {
                let port = ports[address.index()];
                let digits = [port / 100, port / 10 % 10, port % 10].map(|digit| b'0' + digit);
                text[row * ROW + 7..][..3].copy_from_slice(&digits);
                // OpenSM rejects a whole file over port 255. An absent row means no route.
                if port == NO_ROUTE {
                    out.write_all(&text[written..row * ROW])?;
                    written = (row + 1) * ROW;
                }
            }
            out.write_all(&text[written..])?;
            writeln!(out, "{top} lids dumped")?;
        }
    }
    Ok(())
}
