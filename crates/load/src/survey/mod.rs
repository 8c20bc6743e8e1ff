//! Finds the cabling by directed routes, which work whatever the tables hold.

mod path_records;
mod tables;

use hopweave_formats::NameMap;
use hopweave_mad::{Attribute, Errand, Mads, NodeInfo, PortInfo, Target, description_of, is_fdr10};
use hopweave_model::{
    Builder, Diagnostic, End, EndpointId, Fabric, Guid, Lids, LinkType, NodeKind, NodeRef, PortId,
    Speed, counted, listed,
};
use rustc_hash::FxHashMap;

pub use self::path_records::NoRecords;

/// The longest directed route.
const MAX_HOPS: usize = 63;

/// A fabric as it was found.
#[derive(Clone, Debug)]
pub struct Survey {
    /// The cabling.
    pub fabric: Fabric,
    /// The LIDs.
    pub lids: Lids,
    /// The nodes that did not answer, so that they and what is behind them may be missing.
    pub gaps: Vec<Diagnostic>,
    /// Those that it was made with.
    names: NameMap,
    /// Links that carry no data yet.
    pub warnings: Vec<Diagnostic>,
    /// By the GUID of a switch or of an adapter's port: the way to it, and its ports' states from
    /// port 0 up.
    found: FxHashMap<Guid, (Vec<u8>, Vec<PortInfo>)>,
}

/// A node, or a further port of an adapter, whose details are still to be asked.
struct Visit {
    route: Vec<u8>,
    node: NodeRef,
    info: NodeInfo,
    ports: Vec<PortInfo>,
}

fn route_name(route: &[u8]) -> String {
    listed(std::iter::once(&0).chain(route), usize::MAX).replace(' ', "")
}

impl Survey {
    /// Goes outwards, one hop in each round.
    pub fn new(mads: &mut Mads, names: &NameMap) -> Result<Self, Diagnostic> {
        let refuse = |error: hopweave_model::BuildError| {
            Diagnostic::error(
                "live::cabling",
                error.to_string(),
                "two nodes may have one GUID, or a cable was moved just now; try again",
            )
            .in_file("live")
        };
        let mut builder = Builder::default();
        let mut nodes = FxHashMap::default();
        let mut found = FxHashMap::default();
        let mut frontier = vec![(Vec::new(), None::<End>)];
        let mut silent = Vec::new();
        let mut links = Vec::new();
        let mut inactive = 0;
        let mut doubts = (Vec::new(), Vec::new());
        while !frontier.is_empty() {
            let ask = |(route, _): &(Vec<u8>, _)| Errand {
                target: Target::Route(route.clone()),
                queries: vec![(Attribute::NodeInfo, 0)],
            };
            let mut infos = vec![None; frontier.len()];
            let mut visits = Vec::new();
            mads.run(&Vec::from_iter(frontier.iter().map(ask)), |nth, _, answer| {
                infos[nth] = answer.ok().map(NodeInfo::new)
            });
            for ((route, from), info) in frontier.drain(..).zip(infos) {
                let Some(info) = info else {
                    silent.push(route);
                    continue;
                };
                let known = nodes.get(&info.guid).copied();
                let is_switch = info.kind == NodeKind::Switch;
                // A port of an adapter that is met twice belongs to two adapters with one GUID.
                let is_twin = |node| !is_switch && builder.peer((node, info.entry)).is_some();
                let node = match known.filter(|&node| !is_twin(node)) {
                    Some(node) => node,
                    None => builder.add(info.kind, info.guid, "").map_err(refuse)?,
                };
                nodes.insert(info.guid, node);
                builder.node(node).system = Some(info.system_guid);
                builder.reach((node, info.ports.max(info.entry))).map_err(refuse)?;
                from.map_or(Ok(()), |from| builder.cable(from, (node, info.entry), None))
                    .map_err(refuse)?;
                if known.is_none() || !is_switch {
                    visits.push(Visit {
                        route,
                        node,
                        info,
                        ports: vec![
                            PortInfo::default();
                            usize::from(info.ports.max(info.entry)) + 1
                        ],
                    });
                }
            }
            let details = |Visit { route, info, .. }: &Visit| {
                let numbers = if info.kind == NodeKind::Switch {
                    0..=info.ports
                } else {
                    info.entry..=info.entry
                };
                let queries = std::iter::once((Attribute::NodeDescription, 0))
                    .chain(numbers.map(|number| (Attribute::PortInfo, number.into())));
                Errand { target: Target::Route(route.clone()), queries: queries.collect() }
            };
            let errands = Vec::from_iter(visits.iter().map(details));
            mads.run(&errands, |nth, query, answer| match (answer, &mut visits[nth]) {
                (Ok(data), visit) if query == 0 => {
                    builder.node(visit.node).name = description_of(data)
                }
                (Ok(data), visit) => {
                    visit.ports[errands[nth].queries[query].1 as usize] = PortInfo::new(data)
                }
                // Some switches refuse to speak of the ports that a split cable leaves unused.
                (Err(failure), visit)
                    if failure.is_unsupported()
                        && visit.info.kind == NodeKind::Switch
                        && errands[nth].queries[query].1 > 0 => {}
                (Err(_), visit) => silent.push(visit.route.clone()),
            });
            for Visit { route, node, info, ports } in visits {
                let is_switch = info.kind == NodeKind::Switch;
                let own = if is_switch { 0 } else { info.entry };
                builder.set_guid((node, own), info.port_guid);
                ports[usize::from(own)].lid.inspect(|&lid| builder.set_lid((node, own), lid));
                for (port, number) in
                    ports.iter().zip(0..=254).skip(1).filter(|(port, _)| port.is_up)
                {
                    let link = port.link(&ports[usize::from(own)]);
                    if info.is_mellanox && link.is_some_and(|link| link.speed == Speed::Qdr) {
                        doubts.0.push(Errand {
                            target: Target::Route(route.clone()),
                            queries: vec![(Attribute::VendorPortInfo, number.into())],
                        });
                        doubts.1.push(links.len());
                    }
                    links.push(((node, number), link));
                    inactive += usize::from(!port.is_active);
                    if (is_switch || route.is_empty()) && builder.peer((node, number)).is_none() {
                        let onward = [&route[..], &[number]].concat();
                        if route.len() < MAX_HOPS {
                            frontier.push((onward, Some((node, number))))
                        } else {
                            silent.push(onward)
                        }
                    }
                }
                found.insert(if is_switch { info.guid } else { info.port_guid }, (route, ports));
            }
        }
        mads.run(&doubts.0, |nth, _, answer| {
            let link = &mut links[doubts.1[nth]].1;
            *link = link.map(|link| {
                if answer.is_ok_and(is_fdr10) {
                    LinkType { speed: Speed::Fdr10, ..link }
                } else {
                    link
                }
            });
        });
        for (end, link) in links {
            builder
                .peer(end)
                .map_or(Ok(()), |peer| builder.cable(end, peer, link))
                .map_err(refuse)?;
        }
        builder.rename(|guid| names.get(guid));
        let (fabric, lids) = builder.build();
        if fabric.cables().next().is_none() {
            let help = "see that ibstat shows this port's link as up; if the subnet has an M_Key, \
                        give it with --m-key";
            return Err(Diagnostic::error(
                "live::no-answer",
                "nothing answers beyond this port",
                help,
            )
            .in_file("live"));
        }
        silent.dedup();
        let gap = (!silent.is_empty()).then(|| {
            let message = format!(
                "{} did not answer, by directed route: {}",
                counted(silent.len(), "node"),
                listed(silent.iter().map(|route| route_name(route)), 3).replace(", ", "; ")
            );
            Diagnostic::warning(
                "topology::no-answer",
                message,
                "it and what is behind it may be missing; try again, or give --m-key or a longer \
                 --mad-timeout",
            )
            .in_file("live")
        });
        let warning = (inactive > 0).then(|| {
            let message =
                format!("the links of {} are up but not active", counted(inactive, "port"));
            Diagnostic::warning(
                "topology::not-active",
                message,
                "they carry no traffic until a subnet manager brings them up",
            )
            .in_file("live")
        });
        Ok(Self {
            fabric,
            lids,
            gaps: Vec::from_iter(gap),
            names: names.clone(),
            warnings: Vec::from_iter(warning),
            found,
        })
    }

    /// Whether that fabric has the same cables, under the same ids.
    pub fn has_cabling_of(&self, other: &Fabric) -> bool {
        let ends = |fabric: &Fabric| {
            Vec::from_iter(
                fabric.ports().map(|port| (fabric.port_guid(port), fabric.port(port).peer)),
            )
        };
        ends(&self.fabric) == ends(other)
    }

    /// A new survey, if it is whole and finds the same cabling.
    pub fn again(&self, mads: &mut Mads) -> Result<Self, Diagnostic> {
        let new = Self::new(mads, &self.names)?;
        if let Some(gap) = new.gaps.first() {
            return Err(gap.clone().with_severity(hopweave_model::Severity::Error));
        } else if !new.has_cabling_of(&self.fabric) || new.lids.addresses() != self.lids.addresses()
        {
            return Err(Diagnostic::refusal(
                "refused::stale",
                "the cabling has just changed",
                "make the plan again",
            )
            .with_setback(hopweave_model::Setback::Stale));
        }
        Ok(new)
    }

    /// The port that this machine asks through.
    pub fn own_port(&self) -> Option<EndpointId> {
        let (guid, _) = self.found.iter().find(|(_, (route, _))| route.is_empty())?;
        self.fabric.by_guid().get(guid).copied()
    }

    /// The subnet administrator, as this machine's port knows it.
    pub(crate) fn administrator(&self) -> Option<Target> {
        let info = self.port_info(self.fabric.endpoint(self.own_port()?).port)?;
        (info.master != 0).then_some(Target::Administrator { lid: info.master, sl: info.master_sl })
    }

    /// The port of the master subnet manager.
    pub fn master_port(&self) -> Option<EndpointId> {
        let Target::Administrator { lid: master, .. } = self.administrator()? else { return None };
        self.lids.all().find(|(lid, ..)| lid.get() == master).map(|(_, endpoint, _)| endpoint)
    }

    /// That port's GUID.
    pub fn master_guid(&self) -> Option<Guid> {
        self.master_port().map(|master| self.fabric.endpoint(master).guid)
    }

    /// The fewest data VLs that any cabled port has in operation. SHARP nodes carry no job's
    /// traffic.
    pub fn operational_vls(&self) -> Option<usize> {
        let ends = self.fabric.cables().flat_map(|(near, far)| [near, far]);
        ends.filter_map(|port| self.port_info(port)).map(|info| usize::from(info.vls)).min()
    }

    /// A port's state as it was found.
    pub(crate) fn port_info(&self, port: PortId) -> Option<&PortInfo> {
        let (_, ports) = self.found.get(&self.fabric.port_guid(port))?;
        ports.get(usize::from(self.fabric.port(port).number))
    }

    /// Asks the node of this port.
    pub fn errand(&self, port: PortId, queries: Vec<(Attribute, u32)>) -> Errand {
        let route = self.found.get(&self.fabric.port_guid(port));
        Errand {
            queries: if route.is_some() { queries } else { Vec::new() },
            target: Target::Route(route.map(|found| found.0.clone()).unwrap_or_default()),
        }
    }

    /// Whether this port is still as it was found.
    pub fn is_unchanged(&self, port: PortId, now: PortInfo) -> bool {
        let then = self.port_info(port);
        then.is_some_and(|then| *then == now || !(then.is_up || now.is_up))
    }
}
