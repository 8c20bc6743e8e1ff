//! Sets of LIDs that are balanced in their own right, and who sends to each.

use std::collections::BTreeMap;

use hopweave_model::{Classes, EndpointId, Fabric, Graph, Lfts};

use crate::Request;
use crate::column::Carried;
use crate::loads::Loads;
use crate::request::Target;

/// By switch, the hosts that may talk to each host.
pub(crate) struct Senders {
    counts: Vec<Vec<u32>>,
    /// By host: its place in `counts`. Hosts of the same partitions share one.
    row_of: Vec<usize>,
}

impl Senders {
    pub fn new(fabric: &Fabric, classes: &Classes) -> Self {
        let by_switch = fabric.hosts_by_switch();
        let mut known = BTreeMap::new();
        let mut counts = Vec::new();
        let row = |host: EndpointId| {
            let memberships: Vec<_> =
                classes.partitions.iter().flatten().map(|p| p.members[host.index()]).collect();
            *known.entry(memberships).or_insert_with(|| {
                let talking = |hosts: &Vec<_>| {
                    hosts.iter().filter(|&&other| classes.talk(other, host)).count() as u32
                };
                counts.push(by_switch.iter().map(talking).collect());
                counts.len() - 1
            })
        };
        Self { row_of: fabric.hosts().map(row).collect(), counts }
    }

    /// Nothing for a LID that is no host's.
    #[inline]
    pub fn to(&self, target: &Target) -> Option<&[u32]> {
        self.row_of.get(target.endpoint.index()).map(|&row| &self.counts[row][..])
    }
}

/// The LIDs of one class of host, at one offset from the base.
pub(crate) struct Plane<'a> {
    pub targets: Vec<Target>,
    pub senders: &'a Senders,
    /// Tables to keep to, and the cost of changing one entry.
    pub previous: Option<(&'a Lfts, f32)>,
}

impl<'a> Plane<'a> {
    /// Splits host LIDs, keeping their order. Base LIDs come first.
    pub fn all(
        request: &Request,
        senders: &'a Senders,
        targets: impl Iterator<Item = Target>,
    ) -> Vec<Self> {
        let mut planes = BTreeMap::<_, Vec<_>>::new();
        for target in targets.filter(|target| request.fabric.is_host(target.endpoint)) {
            let key = (target.offset, request.class_of(target.endpoint));
            planes.entry(key).or_default().push(target);
        }
        planes.into_values().map(|targets| Self { targets, senders, previous: None }).collect()
    }

    pub fn senders(&self, target: &Target) -> &'a [u32] {
        self.senders.to(target).expect("a plane holds only hosts")
    }

    /// Makes `loads` ready for rerouting this LID.
    #[inline]
    pub fn set_tolls(&self, graph: &Graph, target: &Target, lfts: &Lfts, loads: &mut Loads) {
        let siblings = lfts.addresses().of(target.endpoint).take(target.offset);
        let siblings: Vec<_> = siblings.map(|address| lfts.column(address)).collect();
        let previous =
            self.previous.map(|(tables, change)| (tables.column(target.address), change));
        loads.set_tolls(graph, previous, &siblings);
    }
}

/// The load of all host pairs that may talk, on base LIDs.
pub(crate) fn base_loads(request: &Request, senders: &Senders, lfts: &Lfts) -> Loads {
    let mut loads = Loads::new(request.fabric, &request.graph);
    let targets = request.targets().into_iter().flatten().filter(|target| target.offset == 0);
    add_loads(&request.graph, targets, senders, lfts, &mut loads);
    loads
}

/// Adds the routes to these LIDs.
pub(crate) fn add_loads(
    graph: &Graph,
    targets: impl Iterator<Item = Target>,
    senders: &Senders,
    lfts: &Lfts,
    loads: &mut Loads,
) {
    let mut carried = Carried::default();
    for target in targets {
        let Some(senders) = senders.to(&target) else { continue };
        carried.trace(graph, lfts.column(target.address), senders);
        loads.add(&carried.tree);
    }
}
