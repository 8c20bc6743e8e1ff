//! What a site wants of one subnet: a plan and drains. All is kept by GUID, so it outlasts changes
//! of cabling and restarts.

mod absent;
mod portable;
mod resolve;
mod store;

use hopweave_model::{Fabric, Guid, PortId, SwitchId};
use serde::{Deserialize, Serialize};

pub(crate) use self::portable::{Lanes, Portable};
pub(crate) use self::resolve::{Resolver, Target};
pub(crate) use self::store::{Memory, Store};

/// A switch's node GUID, and one of its ports.
pub(crate) type End = (u64, u8);

pub(crate) fn end_of(fabric: &Fabric, port: PortId) -> End {
    (fabric.owner(port).guid.0, fabric.port(port).number)
}

pub(crate) fn switch_with(fabric: &Fabric, guid: u64) -> Option<SwitchId> {
    fabric.switches().find(|&switch| fabric.node(switch).guid == Guid(guid))
}

/// What a drain keeps traffic off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Drained {
    /// Every cable that this switch has or gets.
    Switch(u64),
    /// Any cable at either of these ports, the lesser first.
    Cable([End; 2]),
}

/// A switch or cable that is out of service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Drain {
    pub name: String,
    pub what: Drained,
    /// Whether it came with the plan's `--avoid`, and so goes with the plan.
    pub is_of_plan: bool,
}

impl Drain {
    /// The drains of the cables at these ports. A switch with all its cables among them is one.
    pub fn of_ports(fabric: &Fabric, ports: &[PortId], is_of_plan: bool) -> Vec<Self> {
        let mut is_left = vec![false; fabric.ports().len()];
        let ends = |port: PortId| [Some(port), fabric.port(port).peer].into_iter().flatten();
        for end in ports.iter().flat_map(|&port| ends(port)) {
            is_left[end.index()] = true;
        }
        let cabled = |switch| fabric.ports_of(switch).filter(|&p| fabric.port(p).peer.is_some());
        let is_whole = |&switch: &SwitchId| {
            cabled(switch).count() > 1 && cabled(switch).all(|port| is_left[port.index()])
        };
        let whole: Vec<_> = fabric.switches().filter(is_whole).collect();
        let mut drains = Vec::new();
        for switch in whole {
            let node = fabric.node(switch);
            let what = Drained::Switch(node.guid.0);
            drains.push(Self { name: node.name.clone(), what, is_of_plan });
            for end in cabled(switch).flat_map(ends) {
                is_left[end.index()] = false;
            }
        }
        for (near, far) in fabric.cables().filter(|(near, _)| is_left[near.index()]) {
            let mut ends = [near, far].map(|port| end_of(fabric, port));
            ends.sort_unstable();
            let what = Drained::Cable(ends);
            drains.push(Self { name: fabric.link_name(near), what, is_of_plan });
        }
        drains
    }

    /// Whether this is its name, or the name or GUID of its switch. That may be switched off.
    pub fn is_named(&self, name: &str) -> bool {
        let is_switch = |guid| {
            Guid::parse(name) == Some(Guid(guid))
                || self.name.split([' ', ';', ':', '/']).any(|word| word.eq_ignore_ascii_case(name))
        };
        self.name.eq_ignore_ascii_case(name)
            || matches!(self.what, Drained::Switch(guid) if is_switch(guid))
    }

    /// Its ports that have a cable to another switch now.
    pub fn ports(&self, fabric: &Fabric) -> Vec<PortId> {
        let mut ports: Vec<_> = match self.what {
            Drained::Switch(guid) => {
                switch_with(fabric, guid).into_iter().flat_map(|at| fabric.ports_of(at)).collect()
            }
            Drained::Cable(ends) => {
                let port = |(guid, number)| fabric.port_at(switch_with(fabric, guid)?, number);
                ends.into_iter().filter_map(port).collect()
            }
        };
        ports.retain(|&port| fabric.is_trunk(port));
        ports
    }
}

/// The routing to return to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WantedPlan {
    /// Where it came from, as a phrase.
    pub name: String,
    pub tables: Portable,
    pub lanes: Option<Lanes>,
}

/// The desired state of one subnet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wanted {
    /// Differs from one version to the next.
    pub generation: u64,
    /// Without one, weave routes as `tune` would.
    pub plan: Option<WantedPlan>,
    pub drains: Vec<Drain>,
    /// The tables that a command installed last. They stand whenever the cabling is theirs.
    pub step: Option<Portable>,
    /// Whether the user vouched that no traffic runs while those go in.
    pub is_drained: bool,
}

impl Wanted {
    /// The ports of all drains.
    pub fn avoided(&self, fabric: &Fabric) -> Vec<PortId> {
        self.drains.iter().flat_map(|drain| drain.ports(fabric)).collect()
    }

    /// Adds the drains that are new.
    pub fn drain(&mut self, drains: Vec<Drain>) {
        for drain in drains {
            match self.drains.iter_mut().find(|known| known.what == drain.what) {
                Some(known) => known.is_of_plan &= drain.is_of_plan,
                None => self.drains.push(drain),
            }
        }
    }

    /// Takes another plan, with the drains that belong to it. Returns its name.
    pub fn adopt(&mut self, plan: WantedPlan, drains: Vec<Drain>) -> String {
        let name = plan.name.clone();
        self.plan = Some(plan);
        self.step = None;
        self.drains.retain(|drain| !drain.is_of_plan);
        self.drain(drains);
        name
    }
}
