//! The rows of every table of figures, so that the terminal and the page show the same.

use std::fmt;

use hopweave_model::Collective;
use serde::{Serialize, Serializer};

/// A change in a rate below this part of it is taken for the chance of sampling.
const NOISE: f64 = 0.01;
/// A figure is worse once it has fallen by more than this part.
const TOLERANCE: f64 = 0.02;

/// The traffic of a short packet simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say all")]
pub enum SimulatedTraffic {
    Uniform,
    Permutation,
    Given,
}

/// What a figure measures. Text and JSON show its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FigureKind {
    /// Routes on the busiest link, of which fewer is better. The other kinds are rates.
    MaxRoutes,
    /// The mean rate of the given traffic.
    GivenMean,
    /// The rate of the slowest given flow.
    GivenSlowest,
    /// The mean rate under random permutations.
    Permutations,
    /// The rate of a collective, with its ranks in host order.
    Collective(Collective),
    /// The rate of a collective, with its ranks by rail.
    CollectiveByRail(Collective),
    /// The mean rate in a packet simulation.
    Simulated(SimulatedTraffic),
}

impl FigureKind {
    /// Whether it is a figure of the given traffic.
    pub fn is_of_given(&self) -> bool {
        matches!(
            self,
            Self::GivenMean | Self::GivenSlowest | Self::Simulated(SimulatedTraffic::Given)
        )
    }

    /// What the figure tells of, in the words of those who run jobs.
    pub fn workload(&self) -> &'static str {
        use SimulatedTraffic::{Given, Permutation, Uniform};
        match self {
            Self::MaxRoutes => "All-to-all, all at once",
            Self::GivenMean | Self::GivenSlowest | Self::Simulated(Given) => "Your traffic",
            Self::Permutations | Self::Simulated(Permutation) => "Jobs placed at random",
            Self::Collective(collective) | Self::CollectiveByRail(collective) => match collective {
                Collective::Shifts => "All-to-all, step by step",
                Collective::Ring => "All-reduce of large messages",
                Collective::RecursiveDoubling => "All-reduce of small messages",
            },
            Self::Simulated(Uniform) => "All-to-all, packet by packet",
        }
    }
}

impl fmt::Display for FigureKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use SimulatedTraffic::{Given, Permutation, Uniform};
        match self {
            Self::MaxRoutes => write!(f, "routes on the busiest link"),
            Self::GivenMean => write!(f, "given traffic, mean rate"),
            Self::GivenSlowest => write!(f, "given traffic, slowest flow"),
            Self::Permutations => write!(f, "random permutations, mean rate"),
            Self::Collective(collective) => write!(f, "{} in host order", collective.name()),
            Self::CollectiveByRail(collective) => write!(f, "{} by rail", collective.name()),
            Self::Simulated(Uniform) => write!(f, "uniform traffic, simulated"),
            Self::Simulated(Permutation) => write!(f, "permutation traffic, simulated"),
            Self::Simulated(Given) => write!(f, "given traffic, simulated"),
        }
    }
}

impl Serialize for FigureKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// How a figure changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say all")]
pub enum Trend {
    Better,
    Same,
    Worse,
}

/// One figure of one routing.
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    /// What is measured.
    pub kind: FigureKind,
    /// A number of routes, or a fraction of line rate.
    pub value: f64,
}

impl Figure {
    /// The name of the model that gave the figure.
    pub fn model(&self) -> &'static str {
        match self.kind {
            FigureKind::MaxRoutes => "tables",
            FigureKind::Simulated(_) => "packet",
            _ => "flow",
        }
    }

    /// The value as reports print it.
    pub fn text(&self) -> String {
        let decimals = if self.kind == FigureKind::MaxRoutes { 0 } else { 3 };
        format!("{:.decimals$}", self.value)
    }
}

/// One row of a table of before and after.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The figure before, where that is known.
    pub before: Option<Figure>,
    /// The figure after.
    pub after: Figure,
    /// The figure under an even split over the minimal ports, where that was worked out.
    pub even: Option<Figure>,
}

impl Comparison {
    /// A row for each figure after, beside the figure of its kind before.
    pub fn all(before: &[Figure], after: &[Figure]) -> Vec<Self> {
        let earlier = |kind| before.iter().copied().find(|figure| figure.kind == kind);
        after.iter().map(|&after| Self { before: earlier(after.kind), after, even: None }).collect()
    }

    /// The part by which the figure gets better. One that is not known before stays as it is.
    pub fn gain(&self) -> f64 {
        match self.before.map(|before| before.value) {
            Some(before) if before == self.after.value => 0.0,
            Some(before) if self.after.kind == FigureKind::MaxRoutes => {
                1.0 - self.after.value / before
            }
            Some(before) => self.after.value / before - 1.0,
            None => 0.0,
        }
    }

    /// How the figure changes.
    pub fn trend(&self) -> Trend {
        let noise = if self.after.kind == FigureKind::MaxRoutes { 0.0 } else { NOISE };
        match self.gain() {
            gain if gain > noise => Trend::Better,
            gain if gain < -TOLERANCE => Trend::Worse,
            _ => Trend::Same,
        }
    }

    /// Whether the figure gets worse.
    pub fn is_worse(&self) -> bool {
        self.trend() == Trend::Worse
    }

    /// The figure before, as reports print it.
    pub fn before_text(&self) -> String {
        self.before.as_ref().map_or("unknown".into(), Figure::text)
    }

    /// `-25%`, or nothing where a percentage would mean nothing.
    pub fn change(&self) -> String {
        let Some(before) = self.before else { return String::new() };
        let percent = 100.0 * (self.after.value / before.value - 1.0);
        match percent.abs() {
            _ if !percent.is_finite() || self.trend() == Trend::Same && self.gain() >= -NOISE => {
                String::new()
            }
            ..9.95 => format!("{percent:+.1}%"),
            _ => format!("{percent:+.0}%"),
        }
    }
}
