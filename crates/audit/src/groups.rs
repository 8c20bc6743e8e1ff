//! What port groups give: all-to-all between the even split and the best one.

use hopweave_flow::Split;
use hopweave_model::{GroupSource, Pick, PortGroups, Routing, listed};
use serde::Serialize;

/// All-to-all under one way to split traffic.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct SplitReport {
    /// Host-pair routes on the busiest link between switches.
    pub max_routes: f64,
    /// The fraction of line rate at which all pairs can run at once.
    pub all_to_all_rate: f64,
}

impl SplitReport {
    /// From the routes on each link.
    pub fn new(split: &Split, routes: &[f64]) -> Self {
        let overload = split.overloads(routes).into_iter().fold(1.0, f64::max);
        Self {
            max_routes: routes.iter().copied().fold(0.0, f64::max),
            all_to_all_rate: 1.0 / overload,
        }
    }
}

/// The port groups of a routing.
#[derive(Clone, Debug, Serialize)]
pub struct GroupsReport {
    /// Where they come from.
    pub source: GroupSource,
    /// Whether the verdict covers every choice among them.
    pub proved: bool,
    /// The SLs that pick by load, where the entry says so.
    pub adaptive_sls: Vec<u8>,
    /// The SLs that pick by a hash.
    pub hashed_sls: Vec<u8>,
    /// The SL that the figures are for.
    pub sl: u8,
    /// The even split and the best one, unless that SL takes the static ports.
    pub even: Option<SplitReport>,
    /// See `even`.
    pub best: Option<SplitReport>,
}

impl GroupsReport {
    /// `even` has the split with its even routes, where the routing's SL uses the groups.
    pub(crate) fn new(
        routing: &Routing,
        groups: &PortGroups,
        proved: bool,
        even: Option<(&Split, &[f64])>,
    ) -> Self {
        let picking = |pick| {
            let sls =
                groups.masks.sls().filter(|&sl| groups.masks.pick(sl, Pick::Free) == Some(pick));
            sls.map(|sl| sl.0).collect()
        };
        Self {
            source: groups.source,
            proved,
            adaptive_sls: picking(Pick::Free),
            hashed_sls: picking(Pick::Hashed),
            sl: routing.sls.in_use().first().map_or(0, |sl| sl.0),
            even: even.map(|(split, routes)| SplitReport::new(split, routes)),
            best: even.map(|(split, routes)| SplitReport::new(split, &split.best_routes(routes))),
        }
    }

    /// What the groups are, and what the figures mean under them.
    pub fn sentences(&self) -> String {
        let origin = match (self.source, self.proved) {
            (GroupSource::Assumed, true) => {
                "The port groups are assumed: they are those that ar_updn would make on this \
                 cabling. The verdict covers every choice among them."
            }
            (GroupSource::Assumed, false) => {
                "The port groups are assumed: they are those that ar_updn would make on this \
                 cabling. They give the figures, and prove nothing."
            }
            (GroupSource::PrivateTables, _) => {
                "Each port group has the ports of all private tables, since it is not known which \
                 packets use which."
            }
            _ => "The verdict covers every choice among the port groups of the dump.",
        };
        let sl = self.sl;
        let Some((even, best)) = self.even.zip(self.best) else {
            let sls = listed(&self.adaptive_sls, 16);
            return format!(
                "{origin} The figures are for SL {sl}, which takes the static ports; the SLs \
                 that adapt are {sls}."
            );
        };
        format!(
            "{origin} The figures are for SL {sl}, with each switch's traffic split evenly. How a \
             switch really chooses is not public: all-to-all runs at {:.3} under that split, and \
             at {:.3} under the best, which has {:.0} routes on the busiest link.",
            even.all_to_all_rate, best.all_to_all_rate, best.max_routes
        )
    }
}
