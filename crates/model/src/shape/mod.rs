//! Recognises a fabric's family from its cabling alone, so that an imported torus works like a
//! generated one.

mod grid;
mod groups;
mod worn;

use std::fmt;

pub use self::grid::{Axis, Grid, Line};
pub use self::groups::Groups;
pub use self::worn::WornTorus;
use crate::{Graph, Levels, SwitchId, counted};

/// The family of a fabric.
#[derive(Clone, Debug)]
pub enum Shape {
    /// At most one switch.
    Switch,
    /// A fat tree or Clos, worn or not.
    Tree(Levels),
    /// An intact torus, mesh, HyperX or KNS.
    Grid(Grid),
    /// A torus that has lost cables or switches.
    WornTorus(WornTorus),
    /// A dragonfly.
    Dragonfly(Groups),
    /// Pods whose top switches are cabled to each other.
    DragonflyPlus(Levels),
    /// None of those.
    Irregular,
}

impl Shape {
    /// The shape of this graph.
    pub fn recognise(graph: &Graph) -> Self {
        if graph.switches().len() < 2 {
            return Self::Switch;
        }
        let levels = Levels::recognise(graph);
        let grid = Grid::recognise(graph)
            .filter(|grid| levels.is_none() || (grid.crossbars && grid.axes.len() > 1));
        match (grid, levels) {
            (Some(grid), _) => Self::Grid(grid),
            (_, Some(levels)) if is_dragonfly_plus(graph, &levels) => Self::DragonflyPlus(levels),
            (_, Some(levels)) => Self::Tree(levels),
            _ => Groups::recognise(graph)
                .map(Self::Dragonfly)
                .or_else(|| WornTorus::recognise(graph).map(Self::WornTorus))
                .unwrap_or(Self::Irregular),
        }
    }

    /// The levels, where it has any.
    pub fn levels(&self) -> Option<&Levels> {
        match self {
            Self::Tree(levels) | Self::DragonflyPlus(levels) => Some(levels),
            _ => None,
        }
    }

    /// One word for programs.
    pub fn family(&self) -> &'static str {
        match self {
            Self::Switch => "switch",
            Self::Tree(_) => "tree",
            Self::Grid(grid) | Self::WornTorus(WornTorus { grid, .. }) => grid.family(),
            Self::Dragonfly(_) => "dragonfly",
            Self::DragonflyPlus(_) => "dragonfly+",
            Self::Irregular => "irregular",
        }
    }
}

fn is_dragonfly_plus(graph: &Graph, levels: &Levels) -> bool {
    let spines = || graph.switches().filter(|&switch| levels.height(switch) == 1);
    let has_peer =
        |&spine: &SwitchId| graph.neighbours(spine).any(|other| levels.height(other) == 1);
    levels.count() == 2 && 2 * spines().filter(has_peer).count() > spines().count()
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Switch => f.write_str("one switch"),
            Self::Tree(levels) => write!(f, "tree of {}", counted(levels.count(), "level")),
            Self::Grid(grid) | Self::WornTorus(WornTorus { grid, .. }) => grid.fmt(f),
            Self::Dragonfly(groups) => write!(
                f,
                "dragonfly of {} groups of {}",
                groups.members.len(),
                groups.members[0].len()
            ),
            _ => f.write_str(self.family()),
        }
    }
}

/// By switch: its distinct neighbours, in port order.
fn neighbours(graph: &Graph) -> Vec<Vec<usize>> {
    let distinct = |switch| {
        let mut seen = Vec::new();
        for other in graph.neighbours(switch).map(SwitchId::index) {
            seen.extend((!seen.contains(&other)).then_some(other));
        }
        seen
    };
    graph.switches().map(distinct).collect()
}
