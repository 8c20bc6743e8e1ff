//! Which of several safe routings becomes the plan.

use hopweave_audit::{Assessment, figures};
use hopweave_report::{Comparison, FigureKind, Trend};

/// The part by which the slowest given flow may fall, which is rounding.
const ROUNDING: f64 = 1e-3;

/// How new tables stand beside those before. Later ones are the better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    /// Something gets worse, and the gains do not make up for it.
    Loses,
    /// Nothing gets worse, and nothing better.
    Level,
    /// The gains are greater than the losses.
    Trades,
    /// Something gets better, and nothing worse.
    Gains,
}

/// The figures of new tables, beside those before.
pub(crate) struct Weighing(Vec<Comparison>);

impl Weighing {
    pub fn new(before: &Assessment, after: &Assessment) -> Self {
        Self(Comparison::all(&figures(before), &figures(after)))
    }

    fn given(&self) -> impl Iterator<Item = &Comparison> {
        self.0.iter().filter(|row| row.after.kind.is_of_given())
    }

    /// Whether the flow model has the given traffic run faster.
    pub fn serves_given(&self) -> bool {
        let is_of_flows = |row: &&Comparison| !matches!(row.after.kind, FigureKind::Simulated(_));
        self.given().filter(is_of_flows).any(|row| row.trend() == Trend::Better)
    }

    /// Whether the given traffic gets slower, or its slowest flow does at all.
    pub fn harms_given(&self) -> bool {
        self.given().any(|row| {
            row.is_worse() || row.after.kind == FigureKind::GivenSlowest && row.gain() < -ROUNDING
        })
    }

    /// The mean of the logarithms of the gains, so that a doubling and a halving cancel.
    pub fn merit(&self) -> f64 {
        let log = |row: &Comparison| {
            let factor = match row.after.kind {
                FigureKind::MaxRoutes => 1.0 / (1.0 - row.gain()),
                _ => 1.0 + row.gain(),
            };
            factor.clamp(0.01, 100.0).ln()
        };
        self.0.iter().map(log).sum::<f64>() / self.0.len().max(1) as f64
    }

    pub fn standing(&self) -> Standing {
        let any = |trend| self.0.iter().any(|row| row.trend() == trend);
        let pays = self.serves_given() || any(Trend::Better) && self.merit() > 0.0;
        match (any(Trend::Worse), pays) {
            _ if self.harms_given() => Standing::Loses,
            (false, true) => Standing::Gains,
            (false, false) => Standing::Level,
            (true, true) => Standing::Trades,
            (true, false) => Standing::Loses,
        }
    }

    /// The figures with this trend, each with its change, such as `ring in host order -50%`.
    pub fn listed(&self, trend: Trend) -> Vec<String> {
        let rows = self.0.iter().filter(|row| row.trend() == trend);
        rows.map(|row| format!("{} {}", row.after.kind, row.change())).collect()
    }
}

#[cfg(test)]
mod tests {
    use hopweave_model::Collective::Ring;
    use hopweave_report::Figure;

    use super::*;

    #[test]
    fn a_fall_of_over_two_percent_is_a_trade_and_the_slowest_given_flow_is_never_traded() {
        use FigureKind::{Collective, GivenMean, GivenSlowest, MaxRoutes};
        let of = |values: [f64; 4]| {
            let kinds = [MaxRoutes, Collective(Ring), GivenMean, GivenSlowest];
            Vec::from_iter(
                kinds.into_iter().zip(values).map(|(kind, value)| Figure { kind, value }),
            )
        };
        let before = of([100.0, 0.5, 0.5, 0.25]);
        for (after, standing) in [
            ([100.0, 0.5, 0.5, 0.25], Standing::Level),
            ([90.0, 0.491, 0.5, 0.25], Standing::Gains),
            ([90.0, 0.489, 0.5, 0.25], Standing::Trades),
            ([103.0, 1.0, 0.5, 0.25], Standing::Trades),
            ([90.0, 0.25, 0.5, 0.25], Standing::Loses),
            ([125.0, 0.1, 0.6, 0.25], Standing::Trades),
            ([50.0, 1.0, 0.9, 0.249], Standing::Loses),
        ] {
            assert_eq!(
                Weighing(Comparison::all(&before, &of(after))).standing(),
                standing,
                "{after:?}"
            );
        }
    }
}
