//! A floor plan, to scale. Its units are decimetres.

use askama::Template;
use hopweave_topo::{AISLE_DM, Floor, PITCH_DM};

#[derive(Template)]
#[template(path = "floor.svg")]
struct Plan {
    /// Each cabinet's corner, whether it has hosts, and what it holds.
    cabinets: Vec<(u32, u32, bool, String)>,
    size: [u32; 2],
    /// The size of the picture, which leaves room for the caption.
    width: u32,
    type_size: f64,
}

/// The floor plan as SVG.
pub fn floor_plan(floor: &Floor) -> String {
    let mut cabinets = Vec::new();
    for (place, [switches, hosts]) in floor.contents() {
        let title = format!("{place}: switches {switches}, host ports {hosts}");
        cabinets.push((place.column * PITCH_DM, place.row * AISLE_DM, hosts > 0, title));
    }
    let size = cabinets.iter().fold([0; 2], |[width, depth], cabinet| {
        [width.max(cabinet.0 + PITCH_DM), depth.max(cabinet.1 + 12)]
    });
    let width = size[0].max(size[1]).max(120);
    Plan { cabinets, size, width, type_size: f64::from(width) / 45.0 }.to_string()
}
