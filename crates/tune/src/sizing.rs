//! The smallest reorder buffer or window that keeps a share of the unbounded throughput.

use std::collections::BTreeMap;

use hopweave_experiment::{Network, Scenario, SimReport, simulate};
use hopweave_model::Diagnostic;
use hopweave_report::Progress;
use hopweave_sim::Estimate;
use rayon::prelude::*;
use serde::Serialize;

/// In packets. The search gives up beyond it.
const MOST: u32 = 1 << 14;
const SEEDS: u64 = 2;

/// One size, as a mean over seeds.
#[derive(Clone, Debug, Serialize)]
pub struct SizeTried {
    /// In packets, and missing for the unbounded buffer.
    pub size: Option<u32>,
    /// What a host must have for it, and the most that one used.
    pub reserved_bytes: Option<u64>,
    /// See `reserved_bytes`.
    pub peak_bytes: u64,
    /// Delivered in order.
    pub accepted_load: f64,
    /// As a part of that of the unbounded buffer.
    pub kept: f64,
    /// For each packet.
    pub resent: f64,
    /// With the wait for earlier packets.
    pub latency_ns: f64,
}

/// The result of a search.
#[derive(Clone, Debug, Serialize)]
pub struct Sizing {
    /// The key that was varied.
    pub vary: String,
    /// The share to keep.
    pub keep: f64,
    /// What it is a share of.
    pub unbounded: SizeTried,
    /// Missing if no size is enough, as where another limit binds.
    pub smallest: Option<SizeTried>,
    /// All that were run, in order of size.
    pub tried: Vec<SizeTried>,
    /// Of the last run.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

impl Sizing {
    /// Doubles the size until it is enough, and then halves the gap. `vary` is a key that counts
    /// packets.
    pub fn search(
        scenario: &Scenario,
        network: &Network,
        (vary, keep): (&str, f64),
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        let keys = scenario.view();
        if keys.text("order").is_some_and(|order| {
            !order.eq_ignore_ascii_case("buffer")
                && (vary != "window" || !order.eq_ignore_ascii_case("go-back-n"))
        }) {
            return Err(
                keys.refuse("order", "only buffer has slots to size, and go-back-n a window")
            );
        }
        let first = keys.number("seed", 0..=u64::MAX)?.unwrap_or(1);
        let mut warnings = Vec::new();
        let scenario =
            scenario.with(if keys.text("order").is_none() { "order=buffer" } else { "" });
        let mut run = |more: &str, size| {
            let one = |seed| {
                simulate(
                    &scenario.with(&format!("{more} seed={}", first.wrapping_add(seed))),
                    network,
                    1,
                    &|_| {},
                )
            };
            let runs: Vec<_> = (0..SEEDS).into_par_iter().map(one).collect::<Result<_, _>>()?;
            if runs.iter().any(SimReport::is_broken) {
                return Err(Diagnostic::error(
                    "size::broken",
                    "the fabric deadlocks or drops packets",
                    "hopweave sim with the same flags shows where",
                ));
            }
            let mean = |of: &dyn Fn(&SimReport) -> Option<f64>| {
                Estimate::of(&Vec::from_iter(runs.iter().filter_map(of)))
                    .map_or(0.0, |estimate| estimate.mean)
            };
            let orders = || runs.iter().flat_map(|run| &run.order);
            warnings = Vec::from_iter(
                runs[0]
                    .warnings
                    .iter()
                    .filter(|warning| warning.code != "scenario::unused")
                    .cloned(),
            );
            Ok(SizeTried {
                size,
                reserved_bytes: orders().find_map(|order| order.reserved_bytes),
                peak_bytes: orders().map(|order| order.peak_bytes).max().unwrap_or(0),
                accepted_load: mean(&|run| Some(run.accepted_load)),
                kept: 1.0,
                resent: mean(&|run| Some(run.order.as_ref()?.resent)),
                latency_ns: mean(&|run| run.latency_ns.mean),
            })
        };
        progress("the unbounded buffer");
        let unbounded = run(
            "order=buffer reorder-slots=unlimited reorder-pool=unlimited window=unlimited \
             resend=nack",
            None,
        )?;
        // All below `low` fall short, and `high` is enough.
        let mut tried = BTreeMap::new();
        let mut low = u32::from(vary == "window");
        let mut high = None;
        while high.map_or(low <= MOST, |high| low < high) {
            let size = high.map_or_else(
                || if tried.is_empty() { low } else { (2 * (low - 1)).max(1) },
                |high| low.midpoint(high),
            );
            progress(&format!("{vary} {size}"));
            let mut sized = run(&format!("{vary}={size}"), Some(size))?;
            sized.kept = sized.accepted_load / unbounded.accepted_load.max(f64::MIN_POSITIVE);
            (low, high) = if sized.kept >= keep { (low, Some(size)) } else { (size + 1, high) };
            tried.insert(size, sized);
        }
        let smallest = high.map(|size| tried[&size].clone());
        Ok(Self {
            vary: vary.into(),
            keep,
            unbounded,
            smallest,
            tried: tried.into_values().collect(),
            warnings,
        })
    }
}
