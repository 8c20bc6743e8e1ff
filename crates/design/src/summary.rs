//! A search as tables and a plot.

use hopweave_report::{Chart, Report, Series, Topic};
use serde_json::{Value, json};

use crate::rating::Contest;
use crate::{Candidate, Designs};

fn rows(designs: &[Candidate], row: impl Fn(&Candidate) -> Option<Value>) -> Vec<Value> {
    designs.iter().filter_map(row).collect()
}

fn whole(value: f64) -> u64 {
    value.round() as u64
}

impl Designs {
    /// The report for the terminal and the page.
    pub fn report(&self) -> Report {
        let best = &self.candidates[0];
        let brief = &self.brief;
        let catalogue = &self.brief.pricing.catalogue;
        let ranking = rows(&self.candidates, |design| {
            Some(json!({
                "family": design.family, "cost": whole(design.cost),
                "throughput": design.throughput, "adversarial": design.adversarial(),
                "cost_per_throughput": whole(design.cost_per_throughput), "model": design.model,
                "generator": design.generator,
            }))
        });
        let hardware = rows(&self.candidates, |design| {
            Some(json!({
                "family": design.family, "hosts": design.hosts, "switches": design.switches,
                "ports": design.ports, "cables": design.cables, "optical": design.optical_cables,
                "longest,_m": design.longest_cable.to_string(), "cabinets": design.cabinets,
                "kW": catalogue.has_watts().then(|| format!("{:.1}", design.watts / 1000.0)),
                "bisection": design.bisection, "SLs": design.sls, "VLs": design.vls,
            }))
        });
        let routed = rows(&self.candidates, |design| {
            let flow = design.flow.as_ref()?;
            Some(json!({
                "family": design.family, "engine": flow.engine, "uniform": flow.uniform,
                "permutation": flow.permutation, "adversarial": flow.adversarial,
                "failed_cables": flow.failed_cables,
                "loss": flow.loss.map(|loss| format!("{:.1}%", 100.0 * loss)),
                "adaptive_after_failures": flow.worn_adaptive
                    .map(|[even, best]| format!("{even:.2} to {best:.2}")),
                "stock_OpenSM": if flow.is_plain { "loads them" } else { "needs the plugin" },
            }))
        });
        let simulated = rows(&self.candidates, |design| {
            let packet = design.packet.as_ref()?;
            let both = |Contest { fixed, best, adaptive }: &Contest, unit: f64| {
                format!("{:.2}; {:.2} ({adaptive})", fixed / unit, best / unit)
            };
            Some(json!({
                "family": design.family, "uniform": both(&packet.uniform, 1.0),
                "adversarial": both(&packet.adversarial, 1.0),
                "all-reduce,_us": both(&packet.all_reduce_ns, 1e3),
            }))
        });
        let mut steps = self.front.clone();
        steps.dedup_by(|next, kept| next.bounds.uniform < (1.05 * kept.bounds.uniform).min(1.0));
        let front = rows(&steps, |design| {
            Some(json!({
                "cost": whole(design.cost), "uniform_bound": design.bounds.uniform,
                "adversarial_bound": design.bounds.adversarial, "generator": design.generator,
            }))
        });
        let curve = |front: &Vec<Candidate>| {
            Some(Series {
                label: front.first()?.family.into(),
                points: front
                    .iter()
                    .map(|design| (design.bounds.uniform, design.cost / brief.hosts as f64, 0.0))
                    .collect(),
            })
        };
        let titles = [
            "bound on uniform throughput".into(),
            format!("cost for each host {}", catalogue.currency),
        ];
        let plot = Chart {
            is_log: [false; 2],
            name: "trade-off".into(),
            titles,
            categories: Vec::new(),
            series: self.fronts.iter().filter_map(curve).collect(),
        };
        let unfit = self.unfit.iter().map(|unfit| {
            let nearest = unfit.nearest.as_ref().map(|design| &design.generator);
            json!({ "family": unfit.family, "why": unfit.reason, "nearest": nearest })
        });
        let parts = best.parts.iter().map(|part| {
            let unit = if part.kind == "switch" { "ports" } else { "m" };
            json!({
                "part": part.name, "size": format!("{} {unit}", part.size), "count": part.count,
                "each": format!("{:.2}", part.price), "sum": whole(part.count as f64 * part.price),
            })
        });
        let prices = format!(
            "Prices are {}from {}{}. They cover switches and cables, those of hosts included, and \
             no adapters, cabinets or labour. Throughput is uniform traffic as a part of line \
             rate, and the ranking is by the cost for each host over that. Adversarial is the \
             shift that suits each family worst.",
            if catalogue.illustrative { "illustrative and unverified, " } else { "" },
            catalogue.source,
            catalogue.year.map(|year| format!(" ({year})")).unwrap_or_default()
        );
        let mut topics = vec![
            Topic::new("ranking", "The best of each family", &prices, ranking, Vec::new()),
            Topic::new(
                "hardware",
                "What they are made of",
                &format!(
                    "At a bisection of 1, uniform traffic crosses the middle at line rate; at 2, \
                     every host can send across it. Lengths are for {} host ports in a cabinet.",
                    brief.pricing.hosts_per_cabinet
                ),
                hardware,
                Vec::new(),
            ),
            Topic::new(
                "flow",
                "With real routes",
                "The flow model on proved tables, which may fall short of the bounds that sized a \
                 design. The loss is that of permutations over all shortest paths. Adaptive is \
                 all-to-all on a tree, from the even split to the best. Path SLs are \
                 unsafe for NCCL and UCX jobs.",
                routed,
                Vec::new(),
            ),
            Topic::new(
                "packet",
                "Simulated: on static tables, and with the best routing",
                "Peak accepted loads, and the time of an all-reduce of 64 KiB. Only those marked \
                 none run on stock switches as modelled.",
                simulated,
                Vec::new(),
            ),
            Topic::new(
                "front",
                "The front of cost against throughput",
                "No other design is both cheaper and has a higher bound. Real routes may rank \
                 them otherwise. The table goes by steps of 5% or more.",
                front,
                vec![plot],
            ),
            Topic::new("unfit", "Families that do not fit", "", unfit.collect(), Vec::new()),
            Topic::new(
                "parts",
                &format!("The parts of the {}", best.family),
                "",
                parts.collect(),
                Vec::new(),
            ),
        ];
        topics.retain(|topic| !topic.rows.is_empty());
        let caveat = if best.model == "bounds" {
            " That is by bounds alone: --model flow routes the short list, and may rank it \
             otherwise."
        } else {
            ""
        };
        let routes = match best.family {
            "fat-tree" | "switch" => "",
            _ => {
                " OpenSM's default engine can deadlock on it, so it needs a plan from hopweave \
                 route."
            }
        };
        let cost = format!("{:.0} {}", best.cost, catalogue.currency);
        Report::new(
            format!(
                "For {} hosts on switches of up to {} ports, the {} gives the most for the money: \
                 {:.2} of line rate for {}, and {:.2} under its worst shift.{routes}{caveat}",
                brief.hosts,
                brief.pricing.radix,
                best.family,
                best.throughput,
                cost.trim_end(),
                best.adversarial()
            ),
            topics,
        )
    }
}
