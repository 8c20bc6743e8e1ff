//! The main job: better tables than those installed, proved and scored beside them.

use hopweave_audit::{Assessment, ChangeReport, Scorer, Verdict, cautions, figures};
use hopweave_flow::{EvenSplit, Forwarding, permutation_rate, rates};
use hopweave_load::{Draft, Installed, Loaded, RouteOptions, Workload};
use hopweave_model::{Diagnostic, Routing, Speed, counted};
use hopweave_report::{Comparison, Figure, FigureKind, Progress, Trend};
use hopweave_route::{Request, Weave, minhop_trees, patch};
use hopweave_verify::check;
use serde::Serialize;

use crate::predict::predict;

/// What tuning came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The tables before had a fault, and the plan has none.
    Repaired,
    /// The plan is faster.
    Improved,
    /// No fault was found in the tables before, and nothing better.
    NoGain,
    /// The fabric routes adaptively, so what the plan would gain or lose is not known.
    Unknown,
}

/// The flow model's figures for an even split over the minimal ports. A rate is missing where the
/// split is too large to hold.
#[derive(Clone, Debug, Serialize)]
pub struct EvenReport {
    max_routes: f64,
    permutation_rate: Option<f64>,
    traffic_mean_rate: Option<f64>,
    traffic_slowest_rate: Option<f64>,
}

/// The result of [`tune`].
#[derive(Clone, Debug, Serialize)]
pub struct Tuning {
    /// Whether the plan is a gain.
    pub outcome: Outcome,
    /// Whether `before` is minhop standing in for tables that were not given.
    pub before_is_estimate: bool,
    /// Whether the fabric routes adaptively, so that `before` holds only its static routes.
    #[serde(rename = "before_is_adaptive")]
    pub is_adaptive: bool,
    /// The tables before.
    pub before: Assessment,
    /// The plan.
    pub after: Assessment,
    /// The second baseline.
    pub even_split: EvenReport,
    /// The figures that get worse.
    pub worse: Vec<FigureKind>,
    /// Table entries that differ between the two.
    pub changed_entries: usize,
    /// How to get from the installed tables to the plan, where those were given.
    pub change: Option<ChangeReport>,
    /// What was odd in the input, and what the user should know before loading the plan.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
    /// The plan's tables.
    #[serde(skip)]
    pub routing: Routing,
    /// The engine for OpenSM to fall back on.
    #[serde(skip)]
    pub fallback: String,
}

/// Whether `new` is worth installing in place of the safe `old`.
fn gains(new: &[Figure], old: &[Figure]) -> bool {
    use FigureKind::{GivenMean, MaxRoutes, Permutations};
    let mut changed = Comparison::all(old, new);
    changed.retain(|row| row.trend() != Trend::Same);
    // The figures that were tuned for decide. Others count only where those are level.
    for tier in [&[GivenMean][..], &[MaxRoutes, Permutations]] {
        let rows = Vec::from_iter(changed.iter().filter(|row| tier.contains(&row.after.kind)));
        if !rows.is_empty() {
            return rows.iter().any(|row| !row.is_worse());
        }
    }
    2 * changed.iter().filter(|row| !row.is_worse()).count() > changed.len()
}

/// Refuses where the installed SLs would lose pairs even under the new tables.
fn require_data_vls(subnet: &Loaded, old: &Routing, new: &Routing) -> Result<(), Diagnostic> {
    if !old.sl2vl.drops(&old.sls.in_use()) {
        return Ok(());
    }
    let on_old_lanes = Routing::new(new.lfts.clone(), old.sls.clone(), old.sl2vl.clone());
    let lost = check(&subnet.fabric, &on_old_lanes, &[]).hosts.undelivered;
    if lost == 0 {
        return Ok(());
    }
    let pairs = counted(lost, "pair");
    let message =
        format!("{pairs} use an SL that is mapped to VL15, which no forwarding table can mend");
    let help = "map that SL to a data VL, or use another, and tune again; hopweave check shows \
                where they stop";
    Err(Diagnostic::error("tune::dropped-sl", message, help).in_file(&subnet.name))
}

/// Ways to keep the old tables, with their holes filled from the new: on one lane, and then on
/// their own lanes where those are known.
fn ways_to_keep(request: &Request, old: &Installed, new: &Routing) -> Vec<Routing> {
    let Routing { lfts, sls, sl2vl, .. } = &old.routing;
    let mut patched = patch(request, lfts, &new.lfts);
    let aliases = lfts.aliases().map(|(to, alias)| (alias, lfts.column(to).to_vec()));
    patched.set_aliases(aliases.collect());
    let mut ways = vec![patched.clone().into()];
    if old.unknown_lanes.is_none() {
        ways.push(Routing::new(patched, sls.clone(), sl2vl.clone()));
    }
    ways
}

/// Routes with `weave` on at most `vls` lanes, proves the result, and scores it beside the subnet's
/// own tables, or beside minhop. With `simulate`, the packet engine scores both too.
pub fn tune(
    subnet: &Loaded,
    vls: Option<usize>,
    simulate: bool,
    progress: Progress,
) -> Result<Tuning, Diagnostic> {
    let workload = subnet.workload.as_ref();
    let fabric = &subnet.fabric;
    let seed = subnet.seed;
    let request = subnet.request()?;
    let traffic = workload.map_or(&[][..], |workload| &workload.flows);
    progress("routing");
    let weave = || subnet.route(&Weave, RouteOptions { vls, traffic, ..RouteOptions::default() });
    let (woven, old) = rayon::join(weave, || subnet.installed_or_estimate());
    let old = old?;
    // OpenSM builds its trees anew beside our tables.
    let multicast = old.multicast.as_ref().map(|groups| minhop_trees(fabric, groups));
    let as_plan = |mut routing: Routing| {
        routing.lfts.adopt_aliases(&old.routing.lfts);
        Installed { multicast: multicast.clone(), ..routing.into() }
    };
    let mut new = as_plan(woven?);

    progress("proving and scoring");
    let before_is_estimate = old.is_estimate;
    let is_adaptive = old.unknown_groups.is_some();
    let scorer = Scorer::new(subnet, workload);
    let mut before = scorer.assess(&old);
    let mut after = scorer.assess(&new);
    if !after.is_safe() {
        let message =
            format!("the new tables have {}, so no plan was written", after.hosts.phrase());
        let help = "this is a fault in hopweave: please report it with the fabric's file";
        return Err(Diagnostic::error("tune::unproved", message, help).in_file(&subnet.name));
    }
    require_data_vls(subnet, &old.routing, &new.routing)?;
    let mut outcome = match before.verdict {
        Verdict::Unsafe => Outcome::Repaired,
        _ if is_adaptive => Outcome::Unknown,
        _ => Outcome::Improved,
    };
    if outcome == Outcome::Improved && !gains(&figures(&after), &figures(&before)) {
        outcome = Outcome::NoGain;
        // A mere guess at what is installed is kept only if it is the better of the two.
        if !before_is_estimate || gains(&figures(&before), &figures(&after)) {
            for kept in ways_to_keep(&request, &old, &new.routing).into_iter().map(as_plan) {
                let assessment = scorer.assess(&kept);
                if assessment.is_safe() {
                    after = assessment;
                    new = kept;
                    break;
                }
            }
        }
    }
    let old = &old.routing;
    let routing = new.routing;
    // A change can be proved only from tables that are known.
    let change = (!before_is_estimate && before.missing.is_empty() && routing.is_plain())
        .then(|| ChangeReport::new(fabric, &old.lfts, &routing.lfts));
    let even_split = even_split(&request, workload);
    if simulate {
        progress("simulating packets");
        if before.missing.is_empty() {
            before.simulated = predict(fabric, old, workload, seed)?;
        }
        after.simulated = predict(fabric, &routing, workload, seed)?;
    }

    let mut warnings = [subnet.warnings.clone(), cautions(subnet, &routing, &after)].concat();
    let speed = fabric.trunks().map(|port| fabric.port(port).link.speed).max();
    let may_adapt = outcome != Outcome::Unknown && subnet.engines.first().is_none();
    if let Some(speed) = speed.filter(|&speed| may_adapt && speed >= Speed::Hdr) {
        let message = format!(
            "{speed} switches often route adaptively, and static tables may be slower than that"
        );
        let help = "look for an ar_ engine in the subnet manager's routing_engine, and if it has \
                    one compare the plan with the even split";
        warnings.push(Diagnostic::warning("tune::adaptive", message, help));
    }
    let mut tuning = Tuning {
        outcome,
        before_is_estimate,
        is_adaptive,
        before,
        after,
        even_split,
        worse: Vec::new(),
        changed_entries: routing.lfts.changes_from(&old.lfts),
        change,
        warnings,
        routing,
        fallback: subnet.fallback(),
    };
    let rows = tuning.comparisons().into_iter().filter(Comparison::is_worse);
    tuning.worse = rows.map(|row| row.after.kind).collect();
    Ok(tuning)
}

fn even_split(request: &Request, workload: Option<&Workload>) -> EvenReport {
    let split = EvenSplit::new(request.fabric, &request.graph);
    let given = workload.and_then(|w| rates(request.fabric, Forwarding::Even(&split), &w.flows));
    EvenReport {
        max_routes: split.max_routes(),
        permutation_rate: permutation_rate(request.fabric, Forwarding::Even(&split), request.seed),
        traffic_mean_rate: given.as_ref().map(|rates| rates.mean()),
        traffic_slowest_rate: given.as_ref().map(|rates| rates.slowest()),
    }
}

impl Tuning {
    /// What the plan holds.
    pub fn draft(&self) -> Draft<'_> {
        Draft {
            routing: &self.routing,
            is_proved: true,
            change: self.change.as_ref().map(|change| &change.proof),
            fallback: &self.fallback,
        }
    }

    /// Every figure, before and after.
    pub fn comparisons(&self) -> Vec<Comparison> {
        // Static routes are not what an adaptive fabric runs on, and so are nothing to gain over.
        let before = if self.is_adaptive { Vec::new() } else { figures(&self.before) };
        let mut rows = Comparison::all(&before, &figures(&self.after));
        for row in &mut rows {
            let even = match row.after.kind {
                FigureKind::MaxRoutes => Some(self.even_split.max_routes),
                FigureKind::Permutations => self.even_split.permutation_rate,
                FigureKind::GivenMean => self.even_split.traffic_mean_rate,
                FigureKind::GivenSlowest => self.even_split.traffic_slowest_rate,
                _ => None,
            };
            row.even = even.map(|value| Figure { value, ..row.after });
        }
        rows
    }

    /// The verdict in a sentence.
    pub fn headline(&self) -> String {
        let Self { before, after, .. } = self;
        let old = if self.before_is_estimate { "minhop's tables" } else { "the installed tables" };
        match (self.outcome, &before.traffic, &after.traffic) {
            (Outcome::Repaired, ..) => {
                format!("The plan is safe, and {old} are not: they have {}.", before.hosts.phrase())
            }
            (Outcome::Unknown, ..) => "The plan is safe, but no gain is promised: this fabric \
                                       routes adaptively, and may be faster as it is."
                .into(),
            (Outcome::NoGain, ..) if !before.is_safe() => {
                format!("No gain: no fault was found in {old}, and hopweave cannot beat them.")
            }
            (Outcome::NoGain, ..) => {
                format!("No gain: {old} are safe, and hopweave cannot beat them.")
            }
            (_, Some(old), Some(new)) if new.mean_rate > old.mean_rate => format!(
                "The plan is safe, and raises the given traffic's mean rate from {:.3} to {:.3}.",
                old.mean_rate, new.mean_rate
            ),
            _ if after.max_routes < before.max_routes => format!(
                "The plan is safe, and cuts the busiest link from {} to {} routes.",
                before.max_routes, after.max_routes
            ),
            _ => format!("The plan is safe, and some traffic runs faster than under {old}."),
        }
    }

    /// What "before" stands for, and what is not known of it.
    pub fn notes(&self) -> Vec<String> {
        let estimate = (self.before_is_estimate && !self.is_adaptive)
            .then(|| format!("\"Before\" is {}", Installed::ESTIMATE));
        let unknown = |missing: &Diagnostic| {
            format!("Not known of the fabric as it is: {}; {}.", missing.message, missing.help)
        };
        estimate.into_iter().chain(self.before.missing.iter().map(unknown)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_that_were_tuned_for_decide_a_gain() {
        use FigureKind::{Collective, GivenMean, MaxRoutes};
        let of = |routes, given, ring| {
            [(MaxRoutes, routes), (GivenMean, given), (Collective("ring"), ring)]
                .map(|(kind, value)| Figure { kind, value })
        };
        let old = of(10.0, 0.5, 0.5);
        assert!(gains(&of(20.0, 0.6, 0.1), &old) && !gains(&of(5.0, 0.4, 1.0), &old));
        assert!(gains(&of(9.0, 0.501, 0.1), &old) && !gains(&of(11.0, 0.5, 1.0), &old));
        assert!(gains(&of(10.0, 0.5, 0.6), &old) && !gains(&old, &old));
    }
}
