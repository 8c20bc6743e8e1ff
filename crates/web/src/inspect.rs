//! The report of `inspect`: the findings, a map that leads to them, and the work order.

use std::io::{self, Write};

use askama::Template;
use hopweave_audit::{CaseReport, Certainty, Inspection, switch_at};
use hopweave_load::Loaded;
use hopweave_model::{Fabric, SwitchId, counted};
use hopweave_verify::Rank;

use crate::map::{Layout, Map};

/// The cases of a finding that show at once.
const OPEN: usize = 5;

/// The colour class of each rank, and of no finding.
const LEGEND: [(u64, &str); 4] = [(5, "error"), (4, "warning"), (2, "note"), (0, "no finding")];

/// The room for each missing switch in the row under the map, in the units of the SVG.
const GHOST_PITCH: f64 = 30.0;
const GHOST_SIDE: f64 = 18.0;
const GHOSTS_IN_ROW: usize = 32;

/// A case, by the place of its finding and its place in that.
type CaseId = (usize, usize);

/// A switch on the map.
struct Mark {
    id: String,
    x: f64,
    y: f64,
    side: f64,
    class: u64,
    title: String,
    /// Its most urgent case.
    case: Option<CaseId>,
    is_missing: bool,
}

impl Mark {
    fn centre(&self) -> (f64, f64) {
        (self.x + self.side / 2.0, self.y + self.side / 2.0)
    }
}

/// A cable of the work order.
struct Stroke {
    from: (f64, f64),
    to: (f64, f64),
    class: u64,
    is_missing: bool,
}

struct Picture {
    /// The intact cables, and the labels of the levels.
    map: Map,
    /// Each switch in its own place, then the missing ones.
    marks: Vec<Mark>,
    strokes: Vec<Stroke>,
}

#[derive(Template)]
#[template(path = "inspect.html")]
struct Page<'a> {
    subnet: &'a Loaded,
    inspection: &'a Inspection,
    picture: Picture,
}

impl Page<'_> {
    /// The id of the mark that stands for a case.
    fn mark_of(&self, id: &CaseId, case: &CaseReport) -> Option<&str> {
        let (switches, ghosts) = self.picture.marks.split_at(self.subnet.fabric.switches().len());
        let ghost = ghosts.iter().find(|ghost| ghost.case == Some(*id));
        let first = || Some(&switches[switches_of(&self.subnet.fabric, case).next()?.index()]);
        ghost.or_else(first).map(|mark| mark.id.as_str())
    }
}

fn switches_of(fabric: &Fabric, case: &CaseReport) -> impl Iterator<Item = SwitchId> {
    case.ports.iter().filter_map(|port| switch_at(fabric, port.id))
}

fn class_of(rank: Rank) -> u64 {
    LEGEND[rank as usize].0
}

impl Picture {
    fn new(fabric: &Fabric, inspection: &Inspection) -> Self {
        let mut map = Layout::new(fabric).paint(|_| 0, |_| 0, |_| String::new());
        map.lines.retain(|_| map.is_whole);
        let marks = fabric.switches().zip(&map.cells).map(|(switch, cell)| Mark {
            id: format!("switch-{}", switch.index()),
            x: cell.x,
            y: cell.y,
            side: map.side,
            class: 0,
            title: fabric.node(switch).name.clone(),
            case: None,
            is_missing: false,
        });
        let mut picture = Self { marks: marks.collect(), map, strokes: Vec::new() };
        let mut ghosts = Vec::new();
        for (place, finding) in inspection.findings.iter().enumerate() {
            for (at, case) in finding.cases.iter().enumerate() {
                if finding.kind == "missing_switch" {
                    // Its neighbours are not at fault, and keep their own colours.
                    ghosts.push(((place, at), case));
                    continue;
                }
                switches_of(fabric, case).for_each(|s| picture.mark(s, (place, at), inspection));
            }
        }
        ghosts.iter().enumerate().for_each(|(at, ghost)| picture.add_ghost(at, *ghost, inspection));
        picture.draw_work(fabric, inspection);
        for mark in picture.marks.iter_mut().filter(|mark| mark.case.is_none()) {
            mark.title += ": no finding";
        }
        picture
    }

    /// Findings come in order of urgency, so the first to reach a switch gives its colour.
    fn mark(&mut self, switch: SwitchId, case: CaseId, inspection: &Inspection) {
        let finding = &inspection.findings[case.0];
        let mark = &mut self.marks[switch.index()];
        if mark.case.is_none_or(|first| case < first) {
            mark.case = Some(case);
            mark.class = class_of(finding.rank);
        }
        let line = format!("\n{}: {}", finding.rank, finding.title);
        if !mark.title.contains(&line) {
            mark.title += &line;
        }
    }

    fn add_ghost(&mut self, at: usize, (id, case): (CaseId, &CaseReport), inspection: &Inspection) {
        if at == 0 {
            self.map.labels.push((self.map.height + 24.0, "missing".into()));
            self.map.height += GHOST_PITCH;
        }
        if at.is_multiple_of(GHOSTS_IN_ROW) {
            self.map.height += GHOST_PITCH;
        }
        self.marks.push(Mark {
            id: format!("missing-{at}"),
            x: 2.0 + GHOST_PITCH * (at % GHOSTS_IN_ROW) as f64,
            y: self.map.height - GHOST_PITCH,
            side: GHOST_SIDE,
            class: class_of(inspection.findings[id.0].rank),
            title: case.text.clone(),
            case: Some(id),
            is_missing: true,
        });
    }

    fn draw_work(&mut self, fabric: &Fabric, inspection: &Inspection) {
        // The least urgent first, so that the most urgent lie on top.
        for item in inspection.work_order.iter().rev() {
            let ghosts = &self.marks[fabric.switches().len()..];
            let ghost = ghosts.iter().find(|ghost| ghost.case == Some(item.case)).map(Mark::centre);
            let ends = [item.from.switch, item.to.switch];
            if ghost.is_none() {
                ends.into_iter().flatten().for_each(|end| self.mark(end, item.case, inspection));
            }
            let [from, to] = ends.map(|end| Some(self.marks[end?.index()].centre()));
            if let Some((from, to)) = from.zip(to.or(ghost)).filter(|(from, to)| from != to) {
                let is_missing = item.ports != Certainty::Seen;
                self.strokes.push(Stroke { from, to, class: class_of(item.rank), is_missing });
            }
        }
    }
}

/// Writes the page.
pub fn write_inspect_report(
    subnet: &Loaded,
    inspection: &Inspection,
    out: &mut dyn Write,
) -> io::Result<()> {
    Page { subnet, inspection, picture: Picture::new(&subnet.fabric, inspection) }.write_into(out)
}
