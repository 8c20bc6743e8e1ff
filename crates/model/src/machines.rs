//! Groups host ports into machines and rails, by their node descriptions.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{EndpointId, Fabric, most_common};

/// One server.
#[derive(Clone, Debug)]
pub struct Machine {
    /// Its host name. An adapter with a factory name is a machine of its own, with none.
    pub name: Option<String>,
    /// Its ports, in order.
    pub ports: Vec<EndpointId>,
}

impl Machine {
    /// Its name, unless that is one that a host has before it gets its own.
    pub fn host_name(&self) -> Option<&str> {
        self.name.as_deref().filter(|name| !is_placeholder(name))
    }
}

/// Whether the first word of a description is `localhost`, or already the device.
fn is_placeholder(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let stem = lower.trim_end_matches(|c: char| c.is_ascii_digit());
    lower.split('.').next() == Some("localhost")
        || ["(none)", "hca-", "mlx4_", "mlx5_"].contains(&stem)
}

/// All servers, in natural name order.
#[derive(Clone, Debug)]
pub struct Machines {
    /// The servers.
    pub all: Vec<Machine>,
    /// Rail `r` holds the `r`-th port of each server. Empty if most have a single port.
    pub rails: Vec<Vec<EndpointId>>,
}

impl Machines {
    /// The machines of this fabric.
    pub fn new(fabric: &Fabric) -> Self {
        let node = |host| fabric.owner(fabric.endpoint(host).port);
        let mut all: Vec<Machine> = Vec::new();
        let mut known = FxHashMap::default();
        // Several servers that are all called localhost cannot be told apart.
        let mut seen = FxHashSet::default();
        let mut shared = FxHashSet::default();
        for host in fabric.hosts().filter(|&host| is_placeholder(node(host).short_name())) {
            if !seen.insert(fabric.endpoint_name(host)) {
                shared.insert(node(host).short_name());
            }
        }
        for host in fabric.hosts() {
            let name = (!node(host).has_factory_name()).then(|| node(host).short_name());
            let name = name.filter(|name| !shared.contains(name));
            let index = *known.entry(name.ok_or(node(host).guid)).or_insert_with(|| {
                all.push(Machine { name: name.map(str::to_owned), ports: Vec::new() });
                all.len() - 1
            });
            all[index].ports.push(host);
        }

        let named = || all.iter().filter(|machine| machine.name.is_some());
        let width = most_common(named().map(|machine| machine.ports.len())).unwrap_or(1);
        let mut rails = vec![Vec::new(); if width > 1 { width } else { 0 }];
        // A machine that lacks an adapter has its others on the rails of their namesakes.
        let device = |host| {
            let number = fabric.port(fabric.endpoint(host).port).number;
            (node(host).name.split_once(' ').map(|(_, device)| device), number)
        };
        let whole = named().filter(|machine| machine.ports.len() == rails.len());
        let positions = whole.flat_map(|machine| machine.ports.iter().enumerate());
        let rail_of: FxHashMap<_, _> =
            positions.map(|(rail, &host)| (device(host), rail)).collect();
        for machine in named() {
            for (position, &host) in machine.ports.iter().enumerate() {
                if machine.ports.len() == rails.len() {
                    rails[position].push(host);
                } else if let Some(&rail) = rail_of.get(&device(host))
                    && 2 * machine.ports.len() > width
                {
                    rails[rail].push(host);
                }
            }
        }
        Self { all, rails }
    }
}
