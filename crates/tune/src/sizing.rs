//! The smallest reorder buffer or window that keeps a share of the unbounded throughput.

use std::collections::BTreeMap;

use hopweave_experiment::{Network, Order, Scenario, SimReport, UNLIMITED};
use hopweave_model::Diagnostic;
use hopweave_report::Progress;
use hopweave_sim::{Estimate, Resend, Window};
use rayon::prelude::*;
use serde::Serialize;

/// The size, in packets, beyond which the search gives up.
const MOST: u32 = 1 << 14;
const SEEDS: u64 = 2;

/// The limit to size, in packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// What a host holds back for all flows together.
    Pool,
    /// What a host holds back for each flow.
    Slots,
    /// What a flow has on its way.
    Window,
}

impl Limit {
    /// Every limit.
    pub const ALL: [Self; 3] = [Self::Pool, Self::Slots, Self::Window];

    /// The key of a scenario that sets the limit.
    pub fn key(self) -> &'static str {
        ["reorder-pool", "reorder-slots", "window"][self as usize]
    }
}

/// One size, as a mean over seeds.
#[derive(Clone, Debug, Serialize)]
pub struct SizeTried {
    /// The size in packets, which is missing for the unbounded buffer.
    pub size: Option<u32>,
    /// The memory that a host must have.
    pub reserved_bytes: Option<u64>,
    /// The most memory that one host used.
    pub peak_bytes: u64,
    /// The load delivered in order.
    pub accepted_load: f64,
    /// That load as a part of the unbounded buffer's.
    pub kept: f64,
    /// Packets sent again, for each one delivered.
    pub resent: f64,
    /// The mean latency, with the wait for earlier packets.
    pub latency_ns: f64,
}

/// The result of a search.
#[derive(Clone, Debug, Serialize)]
pub struct Sizing {
    /// The key that was varied.
    pub vary: &'static str,
    /// The share to keep.
    pub keep: f64,
    /// The unbounded buffer.
    pub unbounded: SizeTried,
    /// Missing if no size is enough, as where another limit binds.
    pub smallest: Option<SizeTried>,
    /// All that were run, in order of size.
    pub tried: Vec<SizeTried>,
    /// The warnings of the last run.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

impl Sizing {
    /// Doubles the limit until it keeps the share `keep`, and then halves the gap.
    pub fn search(
        scenario: &Scenario,
        network: &Network,
        limit: Limit,
        keep: f64,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        let vary = limit.key();
        let order = scenario.order.unwrap_or(Order::Buffer);
        if order != Order::Buffer && (order, limit) != (Order::GoBackN, Limit::Window) {
            let help = "only buffer has slots to size, and go-back-n a window";
            return Err(scenario.refuse("order", help));
        }
        let scenario = Scenario { order: Some(order), ..scenario.clone() };
        let mut warnings = Vec::new();
        let mut run = |scenario: Scenario, size| {
            let runs = (0..SEEDS).into_par_iter().map(|step| network.run(&scenario.reseeded(step)));
            let runs: Vec<_> = runs.collect::<Result<_, _>>()?;
            if runs.iter().any(SimReport::is_broken) {
                let message = "the fabric deadlocks or drops packets";
                let help = "hopweave sim with the same flags shows where";
                return Err(Diagnostic::error("size::broken", message, help));
            }
            let mean = |of: &dyn Fn(&SimReport) -> Option<f64>| {
                Estimate::of(&Vec::from_iter(runs.iter().filter_map(of)))
                    .map_or(0.0, |estimate| estimate.mean)
            };
            let orders = || runs.iter().flat_map(|run| &run.order);
            warnings = runs[0].warnings.clone();
            warnings.retain(|warning| warning.code != "scenario::unused");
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
        let roomy = scenario.order(Order::Buffer).reorder_slots(UNLIMITED).reorder_pool(UNLIMITED);
        let unbounded = run(roomy.window(Window::Fixed(UNLIMITED)).resend(Resend::Nack), None)?;
        // All below `low` fall short, and `high` is enough.
        let mut tried = BTreeMap::new();
        let mut low = u32::from(limit == Limit::Window);
        let mut high = None;
        while high.map_or(low <= MOST, |high| low < high) {
            let size = match high {
                Some(high) => low.midpoint(high),
                None if tried.is_empty() => low,
                None => (2 * (low - 1)).max(1),
            };
            progress(&format!("{vary} {size}"));
            let limited = match limit {
                Limit::Pool => scenario.reorder_pool(size),
                Limit::Slots => scenario.reorder_slots(size),
                Limit::Window => scenario.window(Window::Fixed(size)),
            };
            let mut sized = run(limited, Some(size))?;
            sized.kept = sized.accepted_load / unbounded.accepted_load.max(f64::MIN_POSITIVE);
            if sized.kept >= keep {
                high = Some(size);
            } else {
                low = size + 1;
            }
            tried.insert(size, sized);
        }
        let smallest = high.map(|size| tried[&size].clone());
        Ok(Self { vary, keep, unbounded, smallest, tried: tried.into_values().collect(), warnings })
    }
}
