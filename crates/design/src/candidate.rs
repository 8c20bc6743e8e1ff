//! One design: laid out, priced, and held against the buyer's limits.

use hopweave_model::{Diagnostic, Lid};
use hopweave_topo::{Blueprint, Floor, Wired};
use serde::Serialize;

use crate::catalogue::{Catalogue, Purchase};
use crate::rating::{FlowRating, PacketRating};

/// How designs are laid out and paid for.
#[derive(Clone, Debug, Serialize)]
pub struct Pricing {
    /// The parts.
    pub catalogue: Catalogue,
    /// The most ports of a switch.
    pub radix: usize,
    /// Whether a switch that is priced by the port costs only those in use.
    #[serde(rename = "pay_used_ports")]
    pub pays_used_ports: bool,
    /// Host ports.
    pub hosts_per_cabinet: usize,
}

/// What the cables allow, as parts of line rate.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bounds {
    /// On shortest routes.
    pub uniform: f64,
    /// On shortest routes, for the shift that suits its family worst.
    pub adversarial: f64,
}

/// A design.
#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    /// The name of the design's family of generators.
    pub family: &'static str,
    /// The generator, as every command takes it for a fabric.
    pub generator: String,
    /// The ports for hosts, which may be more than were asked for.
    pub hosts: usize,
    /// The number of switches.
    pub switches: u64,
    /// The number of cables, the hosts' included.
    pub cables: u64,
    /// The price of switches and cables.
    pub cost: f64,
    /// The power of switches and cables.
    pub watts: f64,
    /// Uniform traffic, as a part of line rate, by the best model that has run.
    pub throughput: f64,
    /// The model that gave the throughput: `bounds`, `flow` or `packet`.
    pub model: &'static str,
    /// The cost for each host that was asked for, over the throughput.
    pub cost_per_throughput: f64,
    /// At 1 uniform traffic crosses the middle at line rate, and at 2 all hosts can send across
    /// it.
    pub bisection: f64,
    /// The most ports that one switch uses.
    pub ports: usize,
    /// The number of cabinets.
    pub cabinets: usize,
    /// The longest cable in metres, before it is rounded up.
    pub longest_cable: f64,
    /// The number of optical cables.
    pub optical_cables: u64,
    /// The LIDs that shortest routes need.
    pub lids: usize,
    /// The SLs that shortest routes need.
    pub sls: usize,
    /// The VLs that shortest routes need.
    pub vls: usize,
    /// The resources of which the design needs more than one InfiniBand subnet has.
    pub beyond_infiniband: Vec<String>,
    /// The throughput that the cuts allow.
    pub bounds: Bounds,
    /// The throughput on real routes.
    pub flow: Option<FlowRating>,
    /// The throughput in simulation.
    pub packet: Option<PacketRating>,
    /// The bill of materials.
    pub parts: Vec<Purchase>,
    /// The family and its parameters.
    #[serde(skip)]
    pub blueprint: Blueprint,
    /// Which of the blueprint's layouts is the cheapest.
    #[serde(skip)]
    layout: usize,
}

/// The resources of which a blueprint needs more than one subnet has.
pub(crate) fn beyond_infiniband(blueprint: &Blueprint) -> Vec<String> {
    let lids = blueprint.hosts() + blueprint.switches().iter().map(|kind| kind.0).sum::<usize>();
    let (sls, vls) = blueprint.lanes();
    let needs = [(lids, Lid::COUNT, "LIDs"), (sls, 16, "SLs"), (vls, 15, "VLs")];
    needs
        .into_iter()
        .filter(|(need, most, _)| need > most)
        .map(|(need, most, what)| format!("{need} {what}, of {most}"))
        .collect()
}

fn total(parts: &[Purchase], of: fn(&Purchase) -> f64) -> f64 {
    parts.iter().map(|part| part.count as f64 * of(part)).sum()
}

impl Pricing {
    /// The price of a switch, by its ports in use.
    fn switch(&self, used: usize, count: u64) -> Purchase {
        self.catalogue.switch(used, if self.pays_used_ports { used } else { self.radix }, count)
    }

    /// Gives a quick guess of a blueprint's cost, to choose those that are worth laying out.
    pub fn guess(&self) -> impl Fn(&Blueprint) -> f64 + Sync + use<> {
        let price = |used| {
            Some(self.switch(used, 1))
                .filter(|part| part.size >= used as f64)
                .map_or(1e15, |part| part.price)
        };
        let switches = Vec::from_iter((0..=self.radix).map(price));
        let [host, local, far] = [10, 25, 100].map(|dm| self.catalogue.cable(dm, 1).price);
        move |blueprint| {
            let kinds = blueprint.switches();
            let hosts = blueprint.hosts();
            let near = blueprint.local_cables();
            let trunks =
                (kinds.iter().map(|(count, ports)| count * ports).sum::<usize>() - hosts) / 2;
            kinds.iter().map(|&(count, ports)| count as f64 * switches[ports]).sum::<f64>()
                + hosts as f64 * host
                + near as f64 * local
                + (trunks - near) as f64 * far
        }
    }

    /// Lays a blueprint out in the cheapest way whose cables are no longer than `reach`, or else in
    /// that with the shortest.
    pub fn candidate(
        &self,
        blueprint: &Blueprint,
        wanted: usize,
        reach: f64,
    ) -> Result<Candidate, Diagnostic> {
        let wired = Wired::new(blueprint)?;
        let cuts = blueprint.cuts();
        let (sls, vls) = blueprint.lanes();
        let ports = wired.ports_used();
        let floors = wired.floors(self.hosts_per_cabinet);
        let priced = floors.iter().enumerate().map(|(layout, floor)| {
            let lengths = wired.lengths(floor);
            let cables =
                Vec::from_iter(lengths.iter().map(|&(dm, count)| self.catalogue.cable(dm, count)));
            (layout, lengths.last().map_or(0.0, |last| f64::from(last.0) / 10.0), cables)
        });
        let rank = |(layout, longest, cables): &(usize, f64, Vec<Purchase>)| {
            let sold = cables.last().map_or(0.0, |cable| cable.size);
            [
                (longest - reach.min(sold)).max(0.0),
                total(cables, |cable| cable.price),
                *longest,
                *layout as f64,
            ]
        };
        let (layout, longest_cable, cables) = priced
            .min_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("prices are finite"))
            .expect("there is a layout");
        let mut parts = Vec::<Purchase>::new();
        for part in ports.iter().map(|(&used, &count)| self.switch(used, count)).chain(cables) {
            match parts.iter_mut().rev().find(|known| {
                (known.kind, &known.name, known.size) == (part.kind, &part.name, part.size)
            }) {
                Some(known) => known.count += part.count,
                None => parts.push(part),
            }
        }
        let count = |kind| {
            parts.iter().filter(|part| part.kind == kind).map(|part| part.count).sum::<u64>()
        };
        let cost = total(&parts, |part| part.price);
        let bounds =
            Bounds { uniform: cuts.uniform.min(1.0), adversarial: cuts.adversarial.min(1.0) };
        Ok(Candidate {
            family: blueprint.family(),
            generator: blueprint.generator()
                + &self.catalogue.link.map(|link| format!(",link={link}")).unwrap_or_default(),
            hosts: blueprint.hosts(),
            switches: count("switch"),
            cables: count("copper") + count("optical"),
            cost,
            watts: total(&parts, |part| part.watts),
            throughput: bounds.uniform,
            model: "bounds",
            cost_per_throughput: cost / wanted as f64 / bounds.uniform,
            bisection: cuts.bisection,
            ports: ports.keys().copied().max().unwrap_or(0),
            cabinets: floors[layout].contents().len(),
            longest_cable,
            optical_cables: count("optical"),
            lids: blueprint.hosts() + count("switch") as usize,
            sls,
            vls,
            beyond_infiniband: beyond_infiniband(blueprint),
            bounds,
            flow: None,
            packet: None,
            parts,
            blueprint: blueprint.clone(),
            layout,
        })
    }

    /// Where a design's switches and hosts stand.
    pub fn floor(&self, candidate: &Candidate) -> Result<Floor, Diagnostic> {
        Ok(Wired::new(&candidate.blueprint)?
            .floors(self.hosts_per_cabinet)
            .swap_remove(candidate.layout))
    }
}

impl Candidate {
    /// Takes the throughput of a better model.
    pub(crate) fn rate(&mut self, model: &'static str, throughput: f64) {
        let throughput = throughput.max(1e-9);
        self.cost_per_throughput = self.cost_per_throughput * self.throughput / throughput;
        self.throughput = throughput;
        self.model = model;
    }

    /// The rate of the shift that suits its family worst, by the best model that has run.
    pub(crate) fn adversarial(&self) -> f64 {
        match (&self.packet, &self.flow) {
            (Some(packet), _) => packet.adversarial.best,
            (None, Some(flow)) => flow.adversarial,
            (None, None) => self.bounds.adversarial,
        }
    }

    /// The largest part of these kinds that it buys.
    pub(crate) fn largest(&self, is_switch: bool) -> f64 {
        self.parts
            .iter()
            .filter(|part| (part.kind == "switch") == is_switch)
            .map(|part| part.size)
            .fold(0.0, f64::max)
    }
}
