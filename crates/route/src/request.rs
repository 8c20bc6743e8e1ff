//! What an engine is given.

use hopweave_model::{
    Address, Addresses, Classes, Diagnostic, EndpointId, Fabric, Flow, Graph, Guid, Lfts, Subnet,
    SwitchId, Vl, counted,
};

use crate::channels::Lanes;

/// The VL at the switch of this GUID, from one port number to another.
pub type TurnLanes<'a> = dyn Fn(Guid, u8, u8) -> Vl + Sync + 'a;

/// A fabric to route, and the user's wishes. An engine ignores wishes that it cannot serve.
#[derive(Clone)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The cabling. It is one subnet.
    pub fabric: &'a Fabric,
    /// Its switches and the links between them.
    pub graph: Graph,
    /// The LIDs that need routes.
    pub addresses: Addresses,
    /// Flows to tune for. Without any, the aim is all-to-all.
    pub traffic: &'a [Flow],
    /// Which hosts serve storage, and which may talk.
    pub classes: Classes,
    /// The most VLs to use. By default an engine takes one if it can, and otherwise up to 8.
    pub vls: Option<usize>,
    /// Whether every path must be safe on SL 0. Lanes are then chosen by the turn taken.
    pub one_sl: bool,
    /// With `one_sl`: the lanes by turn that are installed and are to stay.
    pub kept_lanes: Option<&'a TurnLanes<'a>>,
    /// Tables under whose figures the new ones should not fall. They must deliver every pair.
    pub floor: Option<&'a Lfts>,
    /// Tables to change as little as possible.
    pub previous: Option<&'a Lfts>,
    /// For random choices.
    pub seed: u64,
}

/// One LID, and where it is delivered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub address: Address,
    pub endpoint: EndpointId,
    /// From the base LID.
    pub offset: usize,
    pub switch: SwitchId,
}

impl<'a> Request<'a> {
    /// A request for balanced tables for every LID and class of host of a subnet.
    pub fn for_subnet(subnet: &'a Subnet, seed: u64) -> Result<Self, Diagnostic> {
        let request = Self::new(&subnet.fabric, subnet.lids.addresses())?;
        Ok(Self { classes: subnet.classes.clone(), seed, ..request })
    }

    /// A request for balanced tables. Refuses a fabric that is not one subnet.
    pub fn new(fabric: &'a Fabric, addresses: Addresses) -> Result<Self, Diagnostic> {
        let graph = Graph::new(fabric);
        let split = |message: String, line| {
            let help = "one subnet manager routes one subnet: give each subnet's own capture, or \
                        capture again if cables are missing";
            Err(Diagnostic::error("fabric::split", message, help).at(line))
        };
        let mut parts = graph.components(|_| true);
        parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
        if let [main, other, ..] = &parts[..] {
            let main = fabric.node(main[0]);
            let other = fabric.node(other[0]);
            let count = counted(parts.len(), "subnet");
            let a = &other.name;
            let b = &main.name;
            return split(
                format!("the fabric is split into {count}: {a} cannot reach {b}"),
                other.line,
            );
        }
        if let Some(loose) = fabric.endpoints().find(|&end| fabric.attachment(end).is_none()) {
            let node = fabric.owner(fabric.endpoint(loose).port);
            return split(format!("the fabric is split: {} is on no switch", node.name), node.line);
        }
        if parts.is_empty() {
            let message = "the fabric has no switch";
            let help = "there is nothing to route";
            return Err(Diagnostic::error("fabric::no-switch", message, help));
        }
        Ok(Self {
            fabric,
            graph,
            addresses,
            traffic: &[],
            classes: Classes::default(),
            vls: None,
            one_sl: false,
            kept_lanes: None,
            floor: None,
            previous: None,
            seed: 1,
        })
    }

    /// Tables that hold only the last hop to each LID.
    pub fn last_hops(&self) -> Result<Lfts, Diagnostic> {
        let mut lfts = Lfts::within_limit(self.fabric, self.addresses.clone())?;
        for endpoint in self.fabric.endpoints() {
            if let Some((switch, port)) = self.fabric.attachment(endpoint) {
                self.addresses.of(endpoint).for_each(|address| lfts.set(switch, address, port));
            }
        }
        Ok(lfts)
    }

    /// 0 for a compute node, 1 for another host, and 2 for the rest.
    pub(crate) fn class_of(&self, endpoint: EndpointId) -> usize {
        if self.fabric.is_host(endpoint) { self.classes.is_storage(endpoint).into() } else { 2 }
    }

    /// How many passes over every LID and link fit in this much work. At least one does.
    pub(crate) fn passes_within(&self, work: usize) -> usize {
        (work / (self.graph.links().len() * self.addresses.all().len()).max(1)).max(1)
    }

    /// The VLs that an engine which needs several may take. Most hardware has 8.
    pub(crate) fn most_vls(&self) -> usize {
        self.vls.unwrap_or(8).clamp(1, 15)
    }

    /// The lanes for an engine that can do with one. VL 15 carries no data.
    pub(crate) fn lanes(&self) -> Lanes {
        match self.vls.unwrap_or(1).clamp(1, 15) {
            vls @ 2.. if self.one_sl => Lanes::ByTurn(vls),
            vls => Lanes::ByDestination(vls),
        }
    }

    /// The ways to use lanes on one SL, the fewest first.
    pub(crate) fn lanes_on_one_sl(&self) -> Vec<Lanes> {
        match self.vls.unwrap_or(1).clamp(1, 15) {
            1 => vec![Lanes::ONE],
            vls if self.kept_lanes.is_some() => vec![Lanes::ByTurn(vls)],
            2 => vec![Lanes::ONE, Lanes::ByTurn(2)],
            vls => vec![Lanes::ONE, Lanes::ByTurn(2), Lanes::ByTurn(vls)],
        }
    }

    /// By switch: the LIDs that it delivers, hosts first.
    pub(crate) fn targets(&self) -> Vec<Vec<Target>> {
        let mut targets = vec![Vec::new(); self.graph.switches().len()];
        for endpoint in self.fabric.endpoints() {
            let Some((switch, _)) = self.fabric.attachment(endpoint) else { continue };
            for (offset, address) in self.addresses.of(endpoint).enumerate() {
                targets[switch.index()].push(Target { address, endpoint, offset, switch });
            }
        }
        targets
    }
}
