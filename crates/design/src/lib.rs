//! For some hosts and switches: which network gives the most for the money?
//!
//! Every fabric of each family is listed and its cost guessed. The most promising are laid out and
//! priced, and the best of those routed.
//!
//! This crate is internal to hopweave and has no stable interface.

mod candidate;
mod catalogue;
mod files;
mod largest;
mod rating;
mod summary;

use hopweave_model::{Diagnostic, Lid, listed};
use hopweave_report::Progress;
use hopweave_topo::{Blueprint, Need};
use rayon::prelude::*;
use serde::Serialize;

pub use self::candidate::{Candidate, Pricing};
use self::catalogue::Purchase;
pub use self::catalogue::{CATALOGUES, Catalogue};
pub use self::largest::largest_fabrics;

/// The bisections at which the front is searched, beside the one that is asked for.
const THINNER: [f64; 4] = [0.25, 0.375, 0.5, 0.75];

/// The most hosts for which the short list is routed unasked.
const ROUTED: usize = 5_000;

/// How far designs are judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Depth {
    /// Designs are judged by their cuts.
    Bounds,
    /// The short list is routed too.
    Flow,
    /// The short list is routed and simulated.
    Packet,
}

/// What a buyer asks for.
#[derive(Clone, Debug, Serialize)]
pub struct Brief {
    /// Host ports, before the room to grow.
    pub hosts: usize,
    /// The part of the host ports that must be spare.
    pub grow: f64,
    /// The adapters in each server of a fat tree.
    pub rails: usize,
    /// The families to search.
    pub families: Vec<&'static str>,
    /// The most dimensions of a torus or HyperX.
    pub dimensions: usize,
    /// The least bisection. Without one, the short list has 1 and the front has any.
    pub bisection: Option<f64>,
    /// The most cost.
    pub budget: Option<f64>,
    /// The most watts.
    pub watts: Option<f64>,
    /// The longest cable allowed, in metres.
    pub longest_cable: Option<f64>,
    /// The most VLs that routes may need.
    pub vls: usize,
    /// The part of the cables between switches to fail.
    pub failed: f64,
    /// How far designs are judged. By default that goes by the size.
    pub model: Option<Depth>,
    /// The seed of the failures and the traffic.
    pub seed: u64,
    /// The parts and the floor.
    #[serde(flatten)]
    pub pricing: Pricing,
}

/// A family of which nothing fits.
#[derive(Clone, Debug, Serialize)]
pub struct Unfit {
    /// The name of its generator.
    pub family: &'static str,
    /// The constraints that its nearest design breaks.
    pub reason: String,
    /// The nearest design, if the family has any.
    pub nearest: Option<Candidate>,
}

/// The result of a search.
#[derive(Clone, Debug, Serialize)]
pub struct Designs {
    format_version: u32,
    version: &'static str,
    /// What was asked.
    pub brief: Brief,
    /// The best of each family, the least cost for each unit of throughput first.
    pub candidates: Vec<Candidate>,
    /// The designs that no other beats in both cost and uniform bound, the cheapest first.
    pub front: Vec<Candidate>,
    /// The other families.
    pub unfit: Vec<Unfit>,
    /// Each family's own front.
    #[serde(skip)]
    fronts: Vec<Vec<Candidate>>,
    /// What a buyer must know.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

/// The `count` of each number of dimensions or levels with the least score.
pub fn promising(
    need: &Need,
    family: &str,
    count: usize,
    score: impl Fn(&Blueprint) -> f64,
) -> Vec<Blueprint> {
    let mut kinds = vec![Vec::<(f64, Blueprint)>::new(); 8];
    need.each(family, &mut |blueprint| {
        let score = score(&blueprint);
        let best = &mut kinds[match &blueprint {
            Blueprint::Torus { dims, .. } | Blueprint::HyperX { dims, .. } => dims.len(),
            Blueprint::FatTree { levels, .. } => *levels,
            _ => 0,
        }];
        let at = best.partition_point(|known| known.0 <= score);
        if at < count {
            best.truncate(count - 1);
            best.insert(at, (score, blueprint));
        }
    });
    // No guess is wrong by half.
    let least = kinds.iter().flatten().map(|known| known.0).fold(f64::MAX, f64::min);
    kinds
        .into_iter()
        .flatten()
        .filter(|known| count > 32 || known.0 <= 1.5 * least)
        .map(|known| known.1)
        .collect()
}

fn front_of(mut all: Vec<Candidate>) -> Vec<Candidate> {
    all.sort_by(|a, b| {
        a.cost.total_cmp(&b.cost).then(b.bounds.uniform.total_cmp(&a.bounds.uniform))
    });
    let mut best = 0.0;
    all.retain(|candidate| {
        let is_better = candidate.bounds.uniform > best + 1e-9;
        best = candidate.bounds.uniform.max(best);
        is_better
    });
    all
}

impl Brief {
    fn need(&self, bisection: f64) -> Need {
        let hosts = (self.hosts as f64 * (1.0 + self.grow) - 1e-6).ceil() as usize;
        Need {
            hosts,
            radix: self.pricing.radix,
            bisection,
            rails: self.rails,
            dimensions: self.dimensions,
        }
    }

    /// The limits that a design breaks, each with how many times over.
    fn breaches(&self, design: &Candidate, bisection: f64) -> Vec<(f64, String)> {
        let limits = [
            (design.cost, self.budget, "--budget", ""),
            (design.watts, self.watts, "--power", " W"),
            (design.longest_cable, self.longest_cable, "--longest-cable", " m"),
            (
                design.longest_cable,
                Some(design.largest(false)),
                "the catalogue's longest cable",
                " m",
            ),
            (
                design.ports as f64,
                Some(design.largest(true)),
                "the catalogue's largest switch",
                " ports",
            ),
            (design.vls as f64, Some(self.vls as f64), "--vls", ""),
            (design.sls as f64, Some(16.0), "InfiniBand's number of SLs", ""),
        ];
        let round = |value: f64| (100.0 * value).round() / 100.0;
        let above = limits.into_iter().filter_map(|(need, most, name, unit)| {
            most.filter(|&most| need > most).map(|most| {
                (
                    need / most,
                    format!("it needs {}{unit} where {name} is {most}{unit}", round(need)),
                )
            })
        });
        let has = design.bisection.min(if design.bounds.uniform < 1.0 - 1e-9 {
            design.bounds.uniform
        } else {
            f64::MAX
        });
        above
            .chain((!self.need(bisection).is_met_by(&design.blueprint)).then(|| {
                (bisection / has, format!("it has {} where --bisection is {bisection}", round(has)))
            }))
            .collect()
    }

    /// Prices the `count` most promising of a family at one bisection. One that is too large to
    /// build is left out.
    fn priced(&self, family: &str, bisection: f64, count: usize) -> Vec<Candidate> {
        let guess = self.pricing.guess();
        let lanes = |blueprint: &Blueprint| {
            if blueprint.lanes().0 > 16 || blueprint.lanes().1 > self.vls { 1e3 } else { 1.0 }
        };
        let blueprints = promising(&self.need(bisection), family, count, |blueprint| {
            lanes(blueprint) * guess(blueprint) / blueprint.cuts().uniform.min(bisection)
        });
        let reach = self.longest_cable.unwrap_or(f64::INFINITY);
        blueprints
            .par_iter()
            .filter_map(|blueprint| self.pricing.candidate(blueprint, self.hosts, reach).ok())
            .collect()
    }

    /// A family's designs that fit, the best first, or why none does; and its front.
    fn family(&self, family: &'static str) -> (Result<Vec<Candidate>, Box<Unfit>>, Vec<Candidate>) {
        let bisection = self.bisection.unwrap_or(1.0);
        let hosts = self.need(0.0).hosts;
        let count = (400_000 / hosts).clamp(4, 32);
        let fits = |design: &Candidate| self.breaches(design, bisection).is_empty();
        let mut all = self.priced(family, bisection, count);
        if !all.is_empty() && !all.iter().any(fits) && hosts < 50_000 {
            // The guess knows nothing of lengths or power.
            all = self.priced(family, bisection, (2_000_000 / hosts).clamp(33, 200));
        }
        all.extend(
            THINNER
                .into_iter()
                .chain([1.0])
                .filter(|&other| other != bisection)
                .flat_map(|other| self.priced(family, other, count / 4)),
        );
        all.sort_by(|a, b| {
            a.cost_per_throughput
                .total_cmp(&b.cost_per_throughput)
                .then(a.generator.cmp(&b.generator))
        });
        all.dedup_by(|a, b| a.generator == b.generator);
        let front = front_of(
            all.iter()
                .filter(|design| self.breaches(design, self.bisection.unwrap_or(0.0)).is_empty())
                .cloned()
                .collect(),
        );
        if all.iter().any(fits) {
            return (Ok(all.into_iter().filter(fits).collect()), front);
        }
        let nearest = all.into_iter().min_by(|a, b| self.distance(a).total_cmp(&self.distance(b)));
        let reason = nearest.as_ref().map_or(
            format!("with --radix {} none has room for {hosts} hosts", self.pricing.radix),
            |design| {
                Vec::from_iter(self.breaches(design, bisection).into_iter().map(|breach| breach.1))
                    .join(", and ")
            },
        );
        (Err(Unfit { family, reason, nearest }.into()), front)
    }

    fn distance(&self, design: &Candidate) -> f64 {
        self.breaches(design, self.bisection.unwrap_or(1.0))
            .iter()
            .map(|breach| breach.0)
            .product::<f64>()
            * if self.need(self.bisection.unwrap_or(1.0)).is_met_by(&design.blueprint) {
                1.0
            } else {
                2.0
            }
    }

    /// The design among a family's best few that its real routes serve best.
    fn judged(&self, mut designs: Vec<Candidate>, depth: Depth) -> Result<Candidate, Diagnostic> {
        designs.truncate(if depth == Depth::Bounds { 1 } else { (6_000 / self.hosts).clamp(1, 5) });
        designs
            .par_iter_mut()
            .filter(|design| depth > Depth::Bounds && design.lids <= Lid::COUNT)
            .try_for_each(|design| design.route(self.vls, self.failed, self.seed))?;
        let mut best = designs
            .into_iter()
            .min_by(|a, b| a.cost_per_throughput.total_cmp(&b.cost_per_throughput))
            .expect("one fits");
        if depth == Depth::Packet {
            best.simulate(self.vls, self.seed)?;
        }
        Ok(best)
    }

    /// Searches. If nothing fits, the error names the constraint and the nearest design.
    pub fn search(self, progress: Progress) -> Result<Designs, Diagnostic> {
        if self.watts.is_some() && !self.pricing.catalogue.has_watts() {
            let message = "a switch of this catalogue has no watts, so --power cannot be judged";
            return Err(Diagnostic::error(
                "design::no-watts",
                message,
                "give each switch its watts",
            ));
        }
        progress("laying out and pricing");
        let families = self.families.iter().filter(|&&family| {
            (family != "switch" || self.hosts <= self.pricing.radix || self.families.len() == 1)
                && (self.rails == 1 || family == "fat-tree")
        });
        let (found, fronts): (Vec<_>, Vec<_>) =
            Vec::from_iter(families).par_iter().map(|family| self.family(family)).unzip();
        let mut fitting = Vec::new();
        let mut unfit = Vec::new();
        found.into_iter().for_each(|found| {
            _ = found.map(|designs| fitting.push(designs)).map_err(|family| unfit.push(*family))
        });
        if fitting.is_empty() {
            let nearest = unfit
                .iter()
                .filter_map(|unfit| Some((unfit.nearest.as_ref()?, &unfit.reason)))
                .min_by(|a, b| self.distance(a.0).total_cmp(&self.distance(b.0)));
            let (message, help) = match (nearest, unfit.first()) {
                (Some((design, reason)), _) => (
                    format!(
                        "the nearest is {}, at a cost of {:.0}: {reason}",
                        design.generator, design.cost
                    ),
                    "ease that limit, or ask for a thinner network with --bisection",
                ),
                (None, Some(unfit)) => (
                    unfit.reason.clone(),
                    "give a higher --radix; without --hosts, design lists the largest fabrics",
                ),
                (None, None) => {
                    ("only a fat tree has rails".into(), "leave out --rails or --family")
                }
            };
            return Err(Diagnostic::error(
                "design::nothing-fits",
                format!("nothing fits: {message}"),
                help,
            ));
        }
        let depth = self.model.unwrap_or(if self.need(0.0).hosts <= ROUTED {
            Depth::Flow
        } else {
            Depth::Bounds
        });
        let judge = |designs: Vec<Candidate>| {
            progress(&format!("judging the {}", designs[0].family));
            self.judged(designs, depth)
        };
        let mut candidates: Vec<_> =
            fitting.into_par_iter().with_max_len(1).map(judge).collect::<Result<_, _>>()?;
        // A bound flatters, so one that could not be routed does not outrank those that were.
        candidates.sort_by(|a, b| {
            a.flow
                .is_none()
                .cmp(&b.flow.is_none())
                .then(a.cost_per_throughput.total_cmp(&b.cost_per_throughput))
        });
        Ok(Designs {
            format_version: 1,
            version: env!("CARGO_PKG_VERSION"),
            front: front_of(fronts.concat()),
            warnings: self.warnings(&candidates),
            brief: self,
            candidates,
            unfit,
            fronts,
        })
    }

    fn warnings(&self, candidates: &[Candidate]) -> Vec<Diagnostic> {
        let catalogue = &self.pricing.catalogue;
        let mut warnings = Vec::from_iter(catalogue.warning.clone());
        let mut warn =
            |code, message: String, help| warnings.push(Diagnostic::warning(code, message, help));
        if catalogue.illustrative {
            warn(
                "design::illustrative",
                format!(
                    "these prices are illustrative: after {}, and not checked against it",
                    catalogue.source
                ),
                "before buying, give your own with --catalogue",
            );
        }
        let too_large =
            Vec::from_iter(candidates.iter().filter(|design| !design.beyond_infiniband.is_empty()));
        if let Some(first) = too_large.first() {
            let families = listed(too_large.iter().map(|design| design.family), 9);
            let needs = listed(&first.beyond_infiniband, 3);
            warn(
                "design::beyond",
                format!(
                    "more than one InfiniBand subnet has is needed by {families}: the first takes \
                     {needs}"
                ),
                "these are judged by their bounds alone; the routers between subnets are not \
                 priced",
            );
        }
        let is_small =
            |part: &&Purchase| part.kind == "switch" && part.size < self.pricing.radix as f64;
        if let Some(part) =
            candidates[0].parts.iter().find(is_small).filter(|_| !self.pricing.pays_used_ports)
        {
            warn(
                "design::smaller-switch",
                format!("the best design buys {}, which has {} ports", part.name, part.size),
                "all parts of a catalogue are taken to have the same links, so list one \
                 generation only",
            );
        }
        warnings
    }
}
