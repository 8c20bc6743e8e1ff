//! Valiant's routing, which sends each packet by way of a random switch, and UGAL, which does so
//! only where the first switch finds that the shorter queue.

use hopweave_model::{Diagnostic, EndpointId, Groups, Lfts, Shape, SwitchId, Vl, counted};

use crate::{Dragonfly, Junction, MinHop, PacketRouter, Request, RoutingEngine};

/// A packet's memo is one more than the host that it goes by way of, or 0 once it is past that.
/// This bit says that it has crossed a global cable since it last changed its aim.
const HAS_CROSSED: u32 = 1 << 31;

/// Both legs follow minimal tables. The VL never falls, and rises wherever a wait could close a
/// loop.
pub struct Detours {
    /// UGAL's lean towards the minimal route, in bytes. Without one, every packet that can takes a
    /// detour.
    bias: Option<u32>,
    lfts: Lfts,
    /// By host.
    homes: Vec<SwitchId>,
    /// By switch. Off a dragonfly, each is its own group and each hop has its own VL.
    group_of: Vec<usize>,
    /// On a dragonfly, by switch and port number.
    is_global: Option<Vec<Vec<bool>>>,
    vls: usize,
}

impl Detours {
    /// UGAL if it has a `bias`, and otherwise Valiant. With 3 VLs a dragonfly's packet turns as it
    /// enters the drawn switch's group, and with 4 at that switch.
    pub fn new(request: &Request, bias: Option<u32>) -> Result<Self, Diagnostic> {
        let Request { fabric, graph, .. } = request;
        let groups = Groups::recognise(graph)
            .filter(|_| !matches!(Shape::recognise(graph), Shape::Tree(_) | Shape::Grid(_)));
        let homes =
            Vec::from_iter(fabric.hosts().filter_map(|host| Some(fabric.attachment(host)?.0)));
        let longest = || {
            let leaves = || graph.switches().filter(|&switch| graph.hosts(switch) > 0);
            let farthest = |from| {
                let (hops, _) = graph.search([from]);
                leaves().map(|to| hops[to.index()]).max()
            };
            usize::from(leaves().filter_map(farthest).max().unwrap_or(0))
        };
        let need = if groups.is_some() { 3 } else { (2 * longest()).max(1) };
        if need > request.most_vls() {
            let message = format!(
                "against deadlock a detour needs {} here, and there are {}",
                counted(need, "VL"),
                request.most_vls()
            );
            return Err(Diagnostic::error(
                "route::out-of-vls",
                message,
                "give more with --vls, up to 15, or use full adaptivity",
            ));
        }
        let Some(Groups { group_of, .. }) = groups else {
            let lfts = MinHop.route(request)?.lfts;
            let group_of = Vec::from_iter(0..graph.switches().len());
            return Ok(Self { bias, lfts, homes, group_of, is_global: None, vls: need });
        };
        let ports = |switch: SwitchId| {
            let leaves_group = |number| {
                graph.link_from(switch, number).is_some_and(|link| {
                    group_of[graph.link(link).to.index()] != group_of[switch.index()]
                })
            };
            (0..=u8::MAX).map(leaves_group).collect()
        };
        let is_global = Some(graph.switches().map(ports).collect());
        Ok(Self {
            bias,
            lfts: Dragonfly.route(request)?.lfts,
            homes,
            group_of,
            is_global,
            vls: request.most_vls().min(4),
        })
    }

    /// The minimal tables.
    pub fn tables(&self) -> &Lfts {
        &self.lfts
    }

    fn group(&self, host: EndpointId) -> usize {
        self.group_of[self.homes[host.index()].index()]
    }

    /// The host whose switch a new packet goes by way of, if any.
    fn draw(&self, at: &mut Junction) -> Option<EndpointId> {
        let own = self.group_of[at.switch.index()];
        let via = EndpointId::new(at.random.below(self.homes.len()));
        let backlog =
            |host: EndpointId| u64::from((at.backlog)(self.lfts.get(at.switch, host.into())));
        // A detour is taken to be twice as long.
        let pays = |bias: u32| backlog(at.destination) > 2 * backlog(via) + u64::from(bias);
        (self.group(via) != own && self.group(at.destination) != own && self.bias.is_none_or(pays))
            .then_some(via)
    }
}

impl PacketRouter for Detours {
    fn name(&self) -> &str {
        if self.bias.is_some() { "ugal" } else { "valiant" }
    }

    fn vls(&self) -> usize {
        self.vls
    }

    fn route(&self, mut at: Junction) -> (u8, Vl) {
        if at.hops == 0 && at.may_adapt {
            *at.memo = self.draw(&mut at).map_or(0, |via| via.index() as u32 + 1);
        }
        let turns_early = self.is_global.is_some() && self.vls == 3;
        let has_come = |via: &EndpointId| {
            [*via, at.destination].iter().any(|host| self.homes[host.index()] == at.switch)
                || (turns_early && self.group(*via) == self.group_of[at.switch.index()])
        };
        let mut via =
            (*at.memo & !HAS_CROSSED).checked_sub(1).map(|host| EndpointId::new(host as usize));
        if via.take_if(|via| has_come(via)).is_some() {
            *at.memo = 0;
        }
        let port = self.lfts.get(at.switch, via.unwrap_or(at.destination).into());
        let Some(is_global) = &self.is_global else {
            return (port, Vl(at.hops.min(self.vls as u8 - 1)));
        };
        *at.memo |= HAS_CROSSED * u32::from(is_global[at.switch.index()][usize::from(port)]);
        let has_crossed = u8::from(*at.memo & HAS_CROSSED != 0);
        let vl = match via {
            Some(_) if turns_early => 0,
            Some(_) => has_crossed,
            None => self.vls as u8 - 2 + has_crossed,
        };
        (port, Vl(vl))
    }
}
