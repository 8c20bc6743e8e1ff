//! A picture of the fabric: a cell for each switch, and lines for as many cables as can be told
//! apart.

use std::cmp::Reverse;
use std::f64::consts::TAU;

use hopweave_model::{Fabric, Graph, Levels, LinkId, PortId, SwitchId, counted};

/// In the units of the SVG.
const WIDTH: f64 = 960.0;
const LEVEL_GAP: f64 = 90.0;
/// A level with more switches than this is folded into several rows.
const ROW: usize = 100;
/// Up to this many cables are all drawn. Of more, only [`FEW_CABLES`].
const ALL_CABLES: usize = 700;
const FEW_CABLES: usize = 80;

/// Where each switch is drawn.
pub(crate) struct Layout<'a> {
    fabric: &'a Fabric,
    graph: Graph,
    centres: Vec<(f64, f64)>,
    side: f64,
    height: f64,
    labels: Vec<(f64, String)>,
}

pub(crate) struct Cell {
    pub x: f64,
    pub y: f64,
    pub class: u64,
    pub title: String,
}

pub(crate) struct Line {
    pub from: (f64, f64),
    pub to: (f64, f64),
    pub class: u64,
}

pub(crate) struct Map {
    pub height: f64,
    pub side: f64,
    pub labels: Vec<(f64, String)>,
    pub cells: Vec<Cell>,
    /// The hottest last, so that they lie on top.
    pub lines: Vec<Line>,
    pub is_whole: bool,
}

impl<'a> Layout<'a> {
    /// Trees are drawn level by level, and other fabrics round a circle.
    pub fn new(fabric: &'a Fabric) -> Self {
        let graph = Graph::new(fabric);
        let count = graph.switches().len();
        let mut centres = vec![(0.0, 0.0); count];
        let mut labels = Vec::new();
        let Some(levels) = Levels::recognise(&graph) else {
            for (index, centre) in centres.iter_mut().enumerate() {
                let (sin, cos) = (TAU * index as f64 / count as f64).sin_cos();
                *centre = (WIDTH / 2.0 + 220.0 * sin, 240.0 - 220.0 * cos);
            }
            let side = (1100.0 / count as f64).clamp(3.0, 18.0);
            return Self { fabric, graph, centres, side, height: 480.0, labels };
        };
        let order = levels.order(fabric, &graph);
        let level = |height| {
            order.iter().copied().filter(|&s| levels.height(s) == height).collect::<Vec<_>>()
        };
        let widest = (0..levels.count()).map(|height| level(height).len()).max().unwrap_or(1);
        let side = (0.8 * WIDTH / widest.min(ROW) as f64).min(18.0);
        let mut y = 20.0;
        for height in (0..levels.count()).rev() {
            let switches = level(height);
            let name =
                if height == 0 { "leaves".to_owned() } else { format!("level {}", height + 1) };
            labels.push((y - 6.0, format!("{name}: {}", counted(switches.len(), "switch"))));
            // Filled column by column, so that a pod stays together.
            let rows = switches.len().div_ceil(ROW).max(1);
            let pitch = WIDTH / switches.len().div_ceil(rows) as f64;
            for (index, switch) in switches.iter().enumerate() {
                let column = (index / rows) as f64;
                let row = (index % rows) as f64;
                centres[switch.index()] =
                    (pitch * (column + 0.5), y + (side + 2.0) * row + side / 2.0);
            }
            y += (side + 2.0) * rows as f64 + LEVEL_GAP;
        }
        Self { fabric, graph, centres, side, height: y - LEVEL_GAP + 4.0, labels }
    }

    /// Colours each cable by the larger `value` of its two ends, and each switch by its largest.
    pub fn paint(
        &self,
        value: impl Fn(PortId) -> u64,
        class: impl Fn(u64) -> u64,
        describe: impl Fn(u64) -> String,
    ) -> Map {
        let graph = &self.graph;
        let of_cable = |link: LinkId| {
            let link = graph.link(link);
            value(link.port).max(value(graph.link(link.back).port))
        };
        let cell = |switch: SwitchId| {
            let own = self.fabric.ports_of(switch).map(&value);
            let most = graph.out(switch).map(of_cable).chain(own).max().unwrap_or(0);
            let (x, y) = self.centres[switch.index()];
            let name = &self.fabric.node(switch).name;
            let title = format!("{name}: {}", describe(most));
            Cell { x: x - self.side / 2.0, y: y - self.side / 2.0, class: class(most), title }
        };
        let mut cables: Vec<_> =
            graph.links().filter(|&link| link < graph.link(link).back).collect();
        // Equal cables are taken from all over the fabric, and not all from its first switch.
        cables.sort_by_key(|&link| {
            (Reverse(of_cable(link)), (link.index() as u32).wrapping_mul(0x9E37_79B9))
        });
        let is_whole = cables.len() <= ALL_CABLES;
        cables.truncate(if is_whole { ALL_CABLES } else { FEW_CABLES });
        let line = |&link: &LinkId| {
            let [from, to] =
                [graph.link(link).from, graph.link(link).to].map(|end| self.centres[end.index()]);
            Line { from, to, class: class(of_cable(link)) }
        };
        let cells = graph.switches().map(cell).collect();
        let lines = cables.iter().rev().map(line).collect();
        Map {
            height: self.height,
            side: self.side,
            labels: self.labels.clone(),
            cells,
            lines,
            is_whole,
        }
    }
}
