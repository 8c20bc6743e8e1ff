//! OpenSM's own engines, scored on the fabric that `live.topo` shows.

use std::fmt;

use hopweave::Network;
use serde_json::Value;

use crate::ibsim::Ibsim;
use crate::run::Desk;

/// The routes on the busiest link, and the rates of permutations, shifts and recursive doubling.
#[derive(Clone, Copy)]
pub struct Figures {
    routes: f64,
    rates: [f64; 3],
}

impl Figures {
    /// From the JSON of `check`.
    pub fn of(checked: &Value) -> Self {
        let keys = ["/permutation_rate", "/collectives/0/rate", "/collectives/2/rate"];
        let rates = keys.map(|key| checked.pointer(key).unwrap().as_f64().unwrap());
        Self { routes: checked["max_routes"].as_f64().unwrap(), rates }
    }

    /// Whether none is worse than the other's by more than this part.
    pub fn is_within(&self, part: f64, other: &Self) -> bool {
        let holds = |(ours, theirs): (&f64, f64)| *ours >= (1.0 - part) * theirs;
        self.routes <= (1.0 + part) * other.routes && self.rates.iter().zip(other.rates).all(holds)
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [permutations, shifts, doubling] = self.rates;
        write!(f, "{}; {permutations:.3}; {shifts:.3}; {doubling:.3}", self.routes)
    }
}

/// The GUIDs of a tree's top switches, or of any other fabric's first one.
pub fn roots(desk: &Desk) -> String {
    let network = Network::load(desk.path("live.topo"), 1).unwrap();
    let fabric = network.fabric();
    let graph = hopweave_model::Graph::new(network.fabric());
    let shape = hopweave_model::Shape::recognise(&graph);
    let is_root = |switch: &hopweave_model::SwitchId| {
        shape
            .levels()
            .map_or(switch.index() == 0, |levels| levels.height(*switch) + 1 == levels.count())
    };
    fabric
        .switches()
        .filter(is_root)
        .map(|switch| format!("{}\n", fabric.node(switch).guid))
        .collect()
}

/// The best of each figure among the engines that route the fabric without a credit loop. `show`
/// is given each engine that routes it at all.
pub fn best_of_opensm(desk: &Desk, sim: &Ibsim, show: impl Fn(&str, &Value)) -> Figures {
    desk.write("roots", roots(desk));
    let mut best = Figures { routes: f64::INFINITY, rates: [0.0; 3] };
    let rooted = "root_guid_file roots";
    for (engine, options) in [
        ("minhop", ""),
        ("updn", ""),
        ("updn", rooted),
        ("ftree", ""),
        ("ftree", rooted),
        ("sssp", ""),
        ("nue", "qos TRUE\nnue_max_num_vls 1"),
    ] {
        let log = sim.sweep(&format!("routing_engine {engine}\n{options}"));
        if !log.contains(&format!("{engine} tables configured")) {
            continue;
        }
        let checked = desk.run("check live.topo --tables opensm-lfts.dump --json").out;
        let checked: Value = serde_json::from_str(&checked).unwrap();
        show(&format!("{engine}{}", if options == rooted { " with roots" } else { "" }), &checked);
        if checked["verdict"] == "safe" {
            let Figures { routes, rates } = Figures::of(&checked);
            best.routes = best.routes.min(routes);
            best.rates = [0, 1, 2].map(|at| best.rates[at].max(rates[at]));
        }
    }
    assert!(best.routes.is_finite(), "no engine is safe");
    best
}
