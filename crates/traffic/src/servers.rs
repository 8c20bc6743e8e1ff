//! Servers whose GPUs, one for each adapter, reach each other without the fabric.

use hopweave_model::{EndpointId, Fabric, Machines, Time};

/// Which hosts share a server.
#[derive(Clone, Debug)]
pub struct Servers {
    /// By host.
    server_of: Vec<u32>,
    count: usize,
}

impl Servers {
    /// The servers of a fabric, by the names of its hosts.
    pub fn new(fabric: &Fabric) -> Self {
        let machines = Machines::new(fabric).all;
        let mut server_of = vec![0; fabric.hosts().len()];
        for (machine, number) in machines.iter().zip(0..) {
            for host in &machine.ports {
                server_of[host.index()] = number;
            }
        }
        Self { server_of, count: machines.len() }
    }

    /// Whether any server has several hosts.
    pub fn any_is_shared(&self) -> bool {
        self.count < self.server_of.len()
    }

    /// Whether two hosts are in one server.
    #[inline]
    pub fn join(&self, a: EndpointId, b: EndpointId) -> bool {
        self.server_of[a.index()] == self.server_of[b.index()]
    }

    /// The positions of these hosts, server by server in the order in which they first appear.
    pub fn group(&self, hosts: &[EndpointId]) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        let mut group_of = vec![None; self.count];
        for (position, host) in hosts.iter().enumerate() {
            let server = self.server_of[host.index()] as usize;
            let group = *group_of[server].get_or_insert(groups.len());
            groups.resize(groups.len().max(group + 1), Vec::new());
            groups[group].push(position);
        }
        groups
    }
}

/// A link of its own from each GPU of a server to each other one.
#[derive(Clone, Debug)]
pub struct NvLink {
    /// The GPUs that it joins.
    pub servers: Servers,
    /// Each way between any two.
    pub gbps: f64,
    /// Whether offered loads take it too, and not only the messages of programs.
    pub carries_offers: bool,
}

impl NvLink {
    /// The rate between two of four A100 GPUs.
    pub const USUAL_GBPS: f64 = 800.0;
    /// From the last byte's leaving to its arrival. NCCL reckons with about this much for a hop.
    pub const DELAY: Time = Time::ns(500);

    /// How long these bytes take to send.
    pub fn time_for(&self, bytes: u64) -> Time {
        time_at(self.gbps, bytes as f64)
    }
}

/// The cap keeps the slowest rate from overflowing the clock.
pub(crate) fn time_at(gbps: f64, bytes: f64) -> Time {
    Time((8000.0 * bytes / gbps).min(1e17) as u64)
}
