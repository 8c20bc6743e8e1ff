//! Recognises a torus that has lost cables or switches, by putting them back.
//!
//! Two cables of different dimensions at one switch span exactly one square. So a lost cable leaves
//! squares with three sides, and the ends that most such squares agree on are tried first.

use std::cmp::Reverse;

use super::grid::{Grid, Line, factor};
use crate::{Graph, SwitchId};

/// The most guesses for each cable that seems lost, and beside those. It ends the search on a
/// fabric that is no torus.
const GUESSES_EACH: usize = 20;
const GUESSES: usize = 2_000;
/// A torus of six dimensions has twelve neighbours.
const MOST_NEIGHBOURS: usize = 12;
/// Each guess looks at every open end, and recurses.
const MOST_LOST: usize = 1_000;

/// A torus with parts missing.
#[derive(Clone, Debug)]
pub struct WornTorus {
    /// The whole torus, with the coordinates of the switches that are left.
    pub grid: Grid,
    /// The neighbours that have no cable between them.
    pub lost_cables: Vec<[SwitchId; 2]>,
    /// The places without a switch.
    pub lost_switches: usize,
}

struct Mender {
    around: Vec<Vec<usize>>,
    degree: usize,
    /// Whether every cable runs straight on at its end, as in rings of five or more.
    has_rings: bool,
    /// The switches that may still be made up.
    spare: usize,
    guesses: usize,
}

impl WornTorus {
    /// Allows for the loss of a fifth of the cables, and of one switch in thirty.
    pub fn recognise(graph: &Graph) -> Option<Self> {
        let left = super::neighbours(graph);
        let degree = left.iter().map(Vec::len).max().filter(|&most| most <= MOST_NEIGHBOURS)?;
        let lost = left.iter().map(|around| degree - around.len()).sum::<usize>() / 2;
        if degree < 3 || lost == 0 || lost > MOST_LOST || 10 * lost > degree * left.len() {
            return None;
        }
        let guesses = GUESSES + GUESSES_EACH * lost;
        let spare = left.len().div_ceil(30);
        let attempt = |(spare, has_rings)| {
            let mut mender = Mender { around: left.clone(), degree, has_rings, spare, guesses };
            Some((mender.mend()?, mender))
        };
        let attempts = [(0, true), (0, false), (spare, true), (spare, false)];
        let (mut grid, mender) = attempts.into_iter().find_map(attempt)?;
        grid.coordinates.truncate(left.len());
        let mut lost_cables = Vec::new();
        for (at, had) in left.iter().enumerate() {
            let added = mender.around[at][had.len()..].iter();
            let others = added.filter(|&&other| at < other && other < left.len());
            lost_cables.extend(others.map(|&other| [at, other].map(SwitchId::new)));
        }
        Some(Self { grid, lost_cables, lost_switches: mender.around.len() - left.len() })
    }
}

impl Mender {
    fn is_open(&self, switch: usize) -> bool {
        self.around[switch].len() < self.degree
    }

    /// Whether the cables from `corner` to `a` and to `b` span a square or a triangle.
    fn spans(&self, a: usize, corner: usize, b: usize) -> bool {
        let closes = |far: &usize| *far == b || *far != corner && self.around[b].contains(far);
        self.around[a].iter().any(closes)
    }

    /// Whether those two cables may yet span a square. Each cable runs straight on into one other,
    /// so they cannot if all else is settled for both.
    fn may_span(&self, a: usize, corner: usize, b: usize) -> bool {
        let is_settled = |one: usize, other: usize| {
            let mut rest = self.around[corner].iter().filter(|&&n| n != one && n != other);
            !self.is_open(corner) && rest.all(|&third| self.spans(one, corner, third))
        };
        let is_straight = || self.has_rings && is_settled(a, b) && is_settled(b, a);
        !(self.spans(a, corner, b) || is_straight())
    }

    /// The open switches that a cable from this one could lead to, each with the squares that it
    /// would close, the best first.
    fn offers(&self, switch: usize) -> Vec<(usize, usize)> {
        let mut ends = Vec::new();
        for &a in &self.around[switch] {
            for &b in self.around[a].iter().filter(|&&b| b != switch) {
                let is_free = |&end: &usize| {
                    end != switch && self.is_open(end) && !self.around[switch].contains(&end)
                };
                let closes = |&end: &usize| self.may_span(switch, a, b) && self.may_span(a, b, end);
                ends.extend(self.around[b].iter().copied().filter(is_free).filter(closes));
            }
        }
        ends.sort_unstable();
        let mut offers =
            Vec::from_iter(ends.chunk_by(|a, b| a == b).map(|same| (same.len(), same[0])));
        offers.sort_by_key(|&(squares, _)| Reverse(squares));
        offers
    }

    fn mend(&mut self) -> Option<Grid> {
        self.guesses = self.guesses.checked_sub(1)?;
        let open = (0..self.around.len()).filter(|&switch| self.is_open(switch));
        let mut surest = None;
        for switch in open {
            let offers = self.offers(switch);
            let squares = offers.first().map_or(0, |&(squares, _)| squares);
            if surest.as_ref().is_none_or(|&(most, _, _)| squares > most) {
                surest = Some((squares, switch, offers));
            }
            if squares >= self.degree - 2 {
                break;
            }
        }
        let Some((_, switch, offers)) = surest else {
            let grid = factor(&self.around, 0, self.around.len())?;
            let is_round = |axis: &super::Axis| axis.line == Line::Ring || axis.size <= 3;
            return grid.axes.iter().all(is_round).then_some(grid);
        };
        if let Some(grid) = offers.iter().find_map(|&(_, end)| self.mend_with(switch, end)) {
            return Some(grid);
        }
        self.spare = self.spare.checked_sub(1)?;
        self.around.push(Vec::new());
        let grid = self.mend_with(switch, self.around.len() - 1);
        if grid.is_none() {
            self.around.pop();
            self.spare += 1;
        }
        grid
    }

    /// Lays one cable and goes on. It is taken out again if that leads nowhere.
    fn mend_with(&mut self, a: usize, b: usize) -> Option<Grid> {
        self.around[a].push(b);
        self.around[b].push(a);
        let grid = self.mend();
        if grid.is_none() {
            self.around[a].pop();
            self.around[b].pop();
        }
        grid
    }
}
