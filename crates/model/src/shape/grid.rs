//! Factors the switch graph into a Cartesian product of rings, paths and cliques.

use std::collections::BTreeSet;
use std::fmt;

use crate::{Graph, SwitchId};

/// How the switches along one dimension are cabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    /// Each to the next.
    Path,
    /// Each to the next, and the last to the first. There are five or more: a ring of three is a
    /// clique, and one of four is two dimensions of two.
    Ring,
    /// Each to all.
    Clique,
}

/// One dimension.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// The switches along it.
    pub size: usize,
    /// How they are cabled.
    pub line: Line,
}

/// Switches with coordinates.
#[derive(Clone, Debug)]
pub struct Grid {
    /// The dimensions.
    pub axes: Vec<Axis>,
    /// Whether each line is joined by a crossbar switch without hosts, as in KNS.
    pub crossbars: bool,
    /// By switch. A crossbar has none.
    pub coordinates: Vec<Vec<usize>>,
}

impl Grid {
    /// Returns `None` unless every cable of the product is there, and no other.
    pub fn recognise(graph: &Graph) -> Option<Self> {
        let around = super::neighbours(graph);
        let has_hosts = |switch: usize| graph.hosts(SwitchId::new(switch)) > 0;
        let all = || 0..around.len();
        if !all().all(|at| around[at].iter().all(|&other| has_hosts(other) != has_hosts(at))) {
            return factor(&around, 0, around.len());
        }
        let root = all().find(|&switch| has_hosts(switch))?;
        let routers = all().filter(|&switch| has_hosts(switch)).count();
        // In KNS, the sizes of one router's crossbars multiply to the number of routers.
        let product = around[root]
            .iter()
            .try_fold(1_usize, |product, &bar| product.checked_mul(around[bar].len()));
        product.filter(|&product| product == routers)?;
        let through = |at: usize| {
            let others = around[at].iter().filter(|_| has_hosts(at)).flat_map(|&bar| &around[bar]);
            others.copied().filter(|&other| other != at).collect()
        };
        let grid = factor(&all().map(through).collect::<Vec<_>>(), root, routers)?;
        let regular = all().all(|at| !has_hosts(at) || around[at].len() == grid.axes.len());
        regular.then_some(Self { crossbars: true, ..grid })
    }

    pub(super) fn family(&self) -> &'static str {
        let any =
            |line, least| self.axes.iter().any(|axis| axis.line == line && axis.size >= least);
        match () {
            () if self.crossbars => "kns",
            () if any(Line::Clique, 4) => "hyperx",
            () if any(Line::Path, 3) || self.coordinates.len() == 2 => "mesh",
            () => "torus",
        }
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sizes: Vec<_> = self.axes.iter().map(|axis| axis.size).collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        while self.family() == "torus"
            && let [.., 2, 2] = sizes[..]
        {
            sizes.truncate(sizes.len() - 2);
            sizes.insert(sizes.partition_point(|&size| size > 4), 4);
        }
        match (&sizes[..], self.family()) {
            ([size], "mesh") => write!(f, "line of {size} switches"),
            ([size], "torus") => write!(f, "ring of {size} switches"),
            (_, family) => write!(
                f,
                "{} {family}",
                sizes.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
            ),
        }
    }
}

/// Factors the `count` switches that `root` should reach.
pub(super) fn factor(around: &[Vec<usize>], root: usize, count: usize) -> Option<Grid> {
    // Two neighbours of the root lie in different dimensions exactly when they span a square.
    let spans = |a: usize, b: usize| {
        !around[a].contains(&b)
            && around[a].iter().any(|far| *far != root && around[b].contains(far))
    };
    let mut firsts: Vec<usize> = Vec::new();
    for &next in &around[root] {
        firsts.extend(firsts.iter().all(|&first| spans(first, next)).then_some(next));
    }
    (1..=24).contains(&firsts.len()).then_some(())?;

    // For now, a coordinate is the switch on that axis through the root.
    let mut hops = vec![usize::MAX; around.len()];
    let mut at = vec![Vec::new(); around.len()];
    (hops[root], at[root]) = (0, vec![root; firsts.len()]);
    let mut order = vec![root];
    let mut next = 0;
    let mut axes = vec![vec![root]; firsts.len()];
    while let Some(&switch) = order.get(next) {
        next += 1;
        for &other in &around[switch] {
            if hops[other] == usize::MAX {
                hops[other] = hops[switch] + 1;
                order.push(other);
            }
        }
        let nearer = || around[switch].iter().filter(|&&other| hops[other] < hops[switch]);
        let farthest =
            |axis: usize| nearer().map(|&other| at[other][axis]).max_by_key(|&on| hops[on]);
        let Some(mut own) = (0..firsts.len()).map(farthest).collect::<Option<Vec<_>>>() else {
            continue;
        };
        let moved: Vec<_> = (0..own.len()).filter(|&axis| own[axis] != root).collect();
        if moved.len() < 2 {
            let by_root =
                || firsts.iter().position(|&first| first == switch || !spans(first, switch));
            let axis = moved.first().copied().or_else(by_root)?;
            own[axis] = switch;
            axes[axis].push(switch);
        }
        at[switch] = own;
    }
    let product = axes.iter().try_fold(1_usize, |product, axis| product.checked_mul(axis.len()))?;
    (product == count && order.len() == count).then_some(())?;

    let mut place = vec![vec![0; around.len()]; axes.len()];
    let lines: Vec<_> = axes
        .iter()
        .zip(&mut place)
        .map(|(axis, place)| line(around, axis, place))
        .collect::<Option<_>>()?;
    let placed = |own: &Vec<usize>| own.iter().zip(&place).map(|(&on, place)| place[on]).collect();
    let coordinates: Vec<Vec<_>> = at.iter().map(placed).collect();
    let fits = |&switch: &usize| {
        let is_step = |&other: &usize| {
            let mut differ = (0..axes.len()).filter(|&axis| at[switch][axis] != at[other][axis]);
            differ.next().is_some_and(|axis| around[at[switch][axis]].contains(&at[other][axis]))
                && differ.next().is_none()
        };
        let degree = |axis: usize| match lines[axis] {
            Axis { line: Line::Clique, size } => size - 1,
            Axis { line: Line::Path, size }
                if [0, size - 1].contains(&coordinates[switch][axis]) =>
            {
                1
            }
            _ => 2,
        };
        around[switch].iter().all(is_step)
            && around[switch].len() == (0..axes.len()).map(degree).sum()
    };
    let distinct =
        order.iter().map(|&switch| &coordinates[switch]).collect::<BTreeSet<_>>().len() == count;
    (distinct && order.iter().all(fits)).then_some(Grid {
        axes: lines,
        crossbars: false,
        coordinates,
    })
}

/// Tells how an axis is cabled, and numbers its switches along it.
fn line(around: &[Vec<usize>], members: &[usize], place: &mut [usize]) -> Option<Axis> {
    let (size, set): (_, BTreeSet<_>) = (members.len(), members.iter().collect());
    let within = |switch: usize| around[switch].iter().copied().filter(|other| set.contains(other));
    if members.iter().all(|&member| within(member).count() == size - 1) {
        members.iter().enumerate().for_each(|(number, &member)| place[member] = number);
        return Some(Axis { size, line: Line::Clique });
    }
    members.iter().all(|&member| within(member).count() <= 2).then_some(())?;
    let end = members.iter().copied().find(|&member| within(member).count() == 1);
    let mut before = usize::MAX;
    let mut at = end.unwrap_or(members[0]);
    for number in 1..size {
        (before, at) = (at, within(at).find(|&next| next != before)?);
        place[at] = number;
    }
    Some(Axis { size, line: if end.is_some() { Line::Path } else { Line::Ring } })
}
