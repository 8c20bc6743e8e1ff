//! The rows of every table of figures, so that the terminal and the page show the same.

use hopweave_flow::Ranking;
use serde::Serialize;

use crate::Assessment;

/// A change in a rate below this part of it is taken for the chance of sampling.
const NOISE: f64 = 0.01;

/// What a figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    /// Routes or pairs. Fewer is better.
    Count,
    /// A fraction of line rate. More is better.
    Rate,
}

/// How a figure changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say all")]
pub enum Trend {
    Better,
    Same,
    Worse,
}

/// One figure of one routing.
#[derive(Clone, Debug, Serialize)]
pub struct Figure {
    /// What it is.
    pub label: String,
    /// `tables`, `flow` or `packet`: what gave it.
    pub model: &'static str,
    /// What it counts.
    pub unit: Unit,
    /// The figure.
    pub value: f64,
}

impl Figure {
    /// The label of the busiest link.
    pub const MAX_ROUTES: &str = "routes on the busiest link";
    /// The label of the mean over permutations.
    pub const PERMUTATIONS: &str = "random permutations, mean rate";
    /// The label of the given traffic.
    pub const GIVEN: &str = "given traffic, mean rate";
    /// The label of the slowest given flow.
    pub const GIVEN_SLOWEST: &str = "given traffic, slowest flow";

    /// The value as reports print it.
    pub fn text(&self) -> String {
        match self.unit {
            Unit::Count => format!("{:.0}", self.value),
            Unit::Rate => format!("{:.3}", self.value),
        }
    }

    /// How it differs from an earlier value.
    pub fn trend(&self, earlier: &Self) -> Trend {
        let gain = match self.unit {
            Unit::Count => earlier.value - self.value,
            Unit::Rate if (self.value - earlier.value).abs() <= NOISE * earlier.value => 0.0,
            Unit::Rate => self.value - earlier.value,
        };
        if gain > 0.0 {
            Trend::Better
        } else if gain < 0.0 {
            Trend::Worse
        } else {
            Trend::Same
        }
    }

    /// `-25%`, or nothing where a percentage would mean nothing.
    pub fn change(&self, earlier: &Self) -> String {
        let percent = 100.0 * (self.value / earlier.value - 1.0);
        match percent.abs() {
            _ if !percent.is_finite() || self.trend(earlier) == Trend::Same => String::new(),
            ..9.95 => format!("{percent:+.1}%"),
            _ => format!("{percent:+.0}%"),
        }
    }
}

/// The figures of a routing. Those of one fabric and workload come in the same order.
pub fn figures(assessment: &Assessment) -> Vec<Figure> {
    let rate =
        |label: &str, model, value| Figure { label: label.into(), model, unit: Unit::Rate, value };
    let routes = rate(Figure::MAX_ROUTES, "tables", assessment.max_routes as f64);
    let mut figures = vec![Figure { unit: Unit::Count, ..routes }];
    if let Some(traffic) = &assessment.traffic {
        figures.push(rate(Figure::GIVEN, "flow", traffic.mean_rate));
        figures.push(rate(Figure::GIVEN_SLOWEST, "flow", traffic.slowest_rate));
    }
    if assessment.pairs > 0 {
        figures.push(rate(Figure::PERMUTATIONS, "flow", assessment.permutation_rate));
    }
    for collective in &assessment.collectives {
        let ranks = if collective.ranking == Ranking::ByRail { "by rail" } else { "in host order" };
        figures.push(rate(&format!("{} {ranks}", collective.name), "flow", collective.rate));
    }
    for prediction in &assessment.simulated {
        let label = format!("{} traffic, simulated", prediction.traffic);
        figures.push(rate(&label, "packet", prediction.mean_rate));
    }
    figures
}

/// One row of a table of before and after.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// Before, where that is known.
    pub before: Option<Figure>,
    /// After.
    pub after: Figure,
    /// Under an even split over the minimal ports, where that was worked out.
    pub even: Option<Figure>,
}

impl Comparison {
    /// Whether the figure gets worse.
    pub fn is_worse(&self) -> bool {
        self.before.as_ref().is_some_and(|before| self.after.trend(before) == Trend::Worse)
    }

    /// The figure before, as reports print it.
    pub fn before_text(&self) -> String {
        self.before.as_ref().map_or("unknown".into(), Figure::text)
    }

    /// The change, as reports print it.
    pub fn change(&self) -> String {
        self.before.as_ref().map(|before| self.after.change(before)).unwrap_or_default()
    }

    /// The figures that both routings have.
    pub fn all(before: &Assessment, after: &Assessment) -> Vec<Self> {
        let earlier = figures(before);
        let row = |after: Figure| {
            let before = earlier.iter().find(|before| before.label == after.label)?.clone();
            Some(Self { before: Some(before), after, even: None })
        };
        figures(after).into_iter().filter_map(row).collect()
    }
}
