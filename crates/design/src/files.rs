//! What a buyer takes away.

use std::io::{self, Write};

use hopweave_formats::{as_cell, write_topology};
use hopweave_load::Folder;
use hopweave_model::{Diagnostic, Fabric, Lids};
use hopweave_topo::Floor;

use crate::Designs;

impl Designs {
    fn write_parts(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(["kind", "part", "ports", "length_m", "count", "price", "sum", "watts"])?;
        for part in &self.candidates[0].parts {
            let [ports, length] = [true, false].map(|is_switch| {
                if is_switch == (part.kind == "switch") {
                    part.size.to_string()
                } else {
                    String::new()
                }
            });
            let [price, sum, watts] =
                [part.price, part.count as f64 * part.price, part.count as f64 * part.watts]
                    .map(|value| format!("{value:.2}"));
            csv.write_record([
                part.kind.into(),
                as_cell(&part.name),
                ports,
                length,
                part.count.to_string(),
                price,
                sum,
                watts,
            ])?;
        }
        csv.flush()
    }

    /// By cabinet and port, in the form of a cabling plan. It has no GUIDs, since the real ones
    /// will differ.
    fn write_cables(&self, fabric: &Fabric, floor: &Floor, out: &mut dyn Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        let cabinet = |port| floor.cabinet_of(fabric.owner(port));
        let mut cables = Vec::from_iter(fabric.cables());
        cables.sort_by_key(|&(from, _)| cabinet(from));
        csv.write_record([
            "from_cabinet",
            "from",
            "from_port",
            "to_cabinet",
            "to",
            "to_port",
            "link",
            "length_m",
            "part",
        ])?;
        for (from, to) in cables {
            let part = self.brief.pricing.catalogue.cable(cabinet(from).cable_dm(cabinet(to)), 1);
            let ends = [from, to].map(|port| {
                [
                    cabinet(port).to_string(),
                    as_cell(&fabric.owner(port).name),
                    fabric.port(port).number.to_string(),
                ]
            });
            let link =
                self.brief.pricing.catalogue.link.map(|link| link.to_string()).unwrap_or_default();
            csv.write_record(ends.into_iter().flatten().chain([
                link,
                part.size.to_string(),
                as_cell(&part.name),
            ]))?;
        }
        csv.flush()
    }

    /// Writes the best design's cabling, cable list and bill of materials, and returns its floor.
    pub fn write(&self, folder: &mut Folder) -> Result<Floor, Diagnostic> {
        let best = &self.candidates[0];
        let fabric = hopweave_topo::generate(&best.generator, 0)?;
        let floor = self.brief.pricing.floor(best)?;
        folder.write("fabric.topo", |out| {
            write_topology(
                &fabric,
                &Lids::assign(&fabric, 0).unwrap_or_else(|| Lids::none(&fabric)),
                out,
            )
        })?;
        folder.write("cables.csv", |out| self.write_cables(&fabric, &floor, out))?;
        folder.write("materials.csv", |out| self.write_parts(out)).map(|()| floor)
    }
}
