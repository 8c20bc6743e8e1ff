//! Groups the endpoints whose packets no table can tell apart, so that each group is followed once.

use hopweave_model::{EndpointId, Fabric, PathSls, Routing, SwitchId};
use rustc_hash::FxHashMap;

/// Endpoints on one switch, with the same SLs and the same SL-to-VL maps on the first hop.
pub(crate) struct Group {
    /// `None` for an endpoint that is cabled to no switch.
    pub switch: Option<SwitchId>,
    /// The port by which the first member's packets enter that switch.
    pub input: u8,
    pub is_host: bool,
    pub members: Vec<EndpointId>,
}

/// All groups, those of hosts first.
pub(crate) struct Senders {
    pub groups: Vec<Group>,
    /// By endpoint.
    pub group_of: Vec<usize>,
}

impl Senders {
    /// `drops` says whether any map sends an SL in use to VL 15.
    pub fn new(fabric: &Fabric, routing: &Routing, drops: bool) -> Self {
        let mut groups = Vec::new();
        let mut group_of = Vec::new();
        let mut known = FxHashMap::default();
        for endpoint in fabric.endpoints() {
            let (switch, input) = fabric.attachment(endpoint).unzip();
            let input = input.unwrap_or(0);
            let is_host = fabric.is_host(endpoint);
            let row = match &routing.sls {
                PathSls::PerPair { row_of, .. } => row_of[endpoint.index()],
                _ => 0,
            };
            let mut maps = Vec::new();
            if let (Some(switch), None) = (switch, routing.sl2vl.as_shared()) {
                maps.push(routing.sl2vl.map(0, fabric.endpoint(endpoint).port));
                let trunks = fabric.ports_of(switch).filter(|&port| fabric.is_trunk(port));
                maps.extend(trunks.map(|port| routing.sl2vl.map(input, port)));
            }
            // Where a map drops packets, even two neighbours may fare differently.
            let alone = switch.is_none() || drops;
            let key = (switch, is_host, row, maps, alone.then_some(endpoint));
            let group = *known.entry(key).or_insert_with(|| {
                groups.push(Group { switch, input, is_host, members: Vec::new() });
                groups.len() - 1
            });
            groups[group].members.push(endpoint);
            group_of.push(group);
        }
        Self { groups, group_of }
    }
}
