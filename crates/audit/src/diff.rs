//! What changed between two cablings, or between a cabling plan and a fabric.

use std::collections::{BTreeMap, BTreeSet};

use hopweave_formats::{PlannedCable, PlannedEnd};
use hopweave_model::{
    Diagnostic, Directory, EndpointId, Fabric, Guid, LinkType, NodeKind, PortId, most_common,
};
use serde::Serialize;

/// A port as both sides know it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// An endpoint of the fabric, with a port number if it is a switch's.
    Known(EndpointId, u8),
    /// Something that only the other side has.
    Other(String),
}

/// One end of a cable.
#[derive(Clone, Debug, Serialize)]
pub struct End {
    /// The node description.
    pub node: String,
    /// A switch's GUID or an adapter's port GUID, where it is known.
    pub guid: Option<Guid>,
    /// The port number, or what a plan calls the port.
    pub port: String,
    #[serde(skip)]
    place: Place,
    #[serde(skip)]
    text: String,
}

/// A cable.
#[derive(Clone, Debug, Serialize)]
pub struct Cable {
    /// The two ends.
    pub ends: [End; 2],
    /// The link type, where that is known.
    pub link: Option<LinkType>,
}

impl std::fmt::Display for Cable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} <-> {}", self.ends[0].text, self.ends[1].text)
    }
}

/// Something before and after.
#[derive(Clone, Debug, Serialize)]
pub struct Both<T> {
    /// The earlier side.
    pub old: T,
    /// The later side.
    pub new: T,
}

/// A switch or an adapter's port.
#[derive(Clone, Debug, Serialize)]
pub struct Device {
    /// The node description.
    pub node: String,
    /// The switch's GUID, or the port's.
    pub guid: Guid,
}

/// The differences between two cablings.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CablingDiff {
    /// Cables that have gone.
    pub lost: Vec<Cable>,
    /// New cables.
    pub added: Vec<Cable>,
    /// Cables of which one end has moved.
    pub moved: Vec<Both<Cable>>,
    /// Cables that run slower.
    pub slowed: Vec<Both<Cable>>,
    /// Cables that run faster.
    pub faster: Vec<Both<Cable>>,
    /// Hardware with a new GUID, under the old name or in the old place.
    pub replaced: Vec<Both<Device>>,
    /// Hardware with a new description.
    pub renamed: Vec<Both<Device>>,
    /// The fabric's cables of kinds that a plan does not list, and so does not speak for.
    pub not_compared: usize,
}

/// The switch or adapter port that a cabled port belongs to, and its number on a switch.
fn identity(fabric: &Fabric, port: PortId) -> (EndpointId, u8) {
    match fabric.as_switch(fabric.port(port).node) {
        Some(switch) => (fabric.endpoint_of(switch), fabric.port(port).number),
        None => (fabric.port(port).endpoint.expect("a cabled adapter port is an endpoint"), 0),
    }
}

fn cables(fabric: &Fabric, place: impl Fn(EndpointId, u8) -> Place) -> Vec<Cable> {
    let end = |port| {
        let (endpoint, number) = identity(fabric, port);
        let node = fabric.owner(port).name.clone();
        let guid = Some(fabric.port_guid(port));
        let text = fabric.port_name(port);
        let port = fabric.port(port).number.to_string();
        End { node, guid, port, place: place(endpoint, number), text }
    };
    let cable = |(a, b)| Cable { ends: [end(a), end(b)], link: Some(fabric.port(a).link) };
    fabric.cables().map(cable).collect()
}

/// The port of a switch with this number, or an adapter's own port for number 0.
fn port_of(fabric: &Fabric, end: EndpointId, number: u8) -> Option<PortId> {
    match number {
        0 => Some(fabric.endpoint(end).port),
        _ => fabric.port_at(fabric.node_of(end), number),
    }
}

/// By endpoint of `old`: the same one in `new`, by GUID, then by name, then by its neighbours.
fn counterparts(old: &Fabric, new: &Fabric) -> Vec<Option<EndpointId>> {
    let by_guid: BTreeMap<_, _> =
        new.endpoints().map(|end| (new.endpoint(end).guid, end)).collect();
    let mut found: Vec<_> =
        old.endpoints().map(|end| by_guid.get(&old.endpoint(end).guid).copied()).collect();
    let mut free: BTreeSet<_> = new.endpoints().collect();
    found.iter().flatten().for_each(|end| _ = free.remove(end));
    let node = |fabric: &'_ Fabric, end| fabric.node(fabric.node_of(end)).clone();
    let mut names = BTreeMap::<_, [Vec<_>; 2]>::new();
    let unmatched =
        old.endpoints().filter(|end| found[end.index()].is_none()).map(|end| (0, old, end));
    for (side, fabric, end) in unmatched.chain(free.iter().map(|&end| (1, new, end))) {
        if !node(fabric, end).has_factory_name() {
            names.entry((node(fabric, end).kind, fabric.endpoint_name(end))).or_default()[side]
                .push(end);
        }
    }
    for sides in names.values() {
        if let ([before], [after]) = (&sides[0][..], &sides[1][..]) {
            found[before.index()] = free.take(after);
        }
    }
    // Twice, so that a new adapter on a new switch is found too.
    for end in old.endpoints().chain(old.endpoints()) {
        if found[end.index()].is_some() {
            continue;
        }
        // Each known neighbour votes for what is now at the other end of its cable.
        let vote = |port| {
            let (neighbour, number) = identity(old, old.port(port).peer?);
            if identity(old, port).0 != end {
                return None;
            }
            let there = port_of(new, found[neighbour.index()]?, number)?;
            Some(new.port(there).peer.map(|peer| identity(new, peer).0))
        };
        let votes: Vec<_> = old.ports_of(old.node_of(end)).filter_map(vote).collect();
        let Some(winner) = most_common(votes.iter().flatten().copied()) else { continue };
        let has_majority = 2 * votes.iter().filter(|&&v| v == Some(winner)).count() > votes.len();
        let before = node(old, end);
        let after = node(new, winner);
        // Another host in the old one's port is a change of cabling, not of hardware.
        let is_other_host = before.kind != NodeKind::Switch
            && !before.has_factory_name()
            && !after.has_factory_name()
            && before.short_name() != after.short_name();
        if has_majority && before.kind == after.kind && !is_other_host {
            found[end.index()] = free.take(&winner);
        }
    }
    found
}

impl CablingDiff {
    /// Whether nothing differs.
    pub fn is_empty(&self) -> bool {
        let cables = self.lost.len() + self.added.len() + self.moved.len();
        let rates = self.slowed.len() + self.faster.len();
        cables + rates + self.replaced.len() + self.renamed.len() == 0
    }

    /// Compares two fabrics.
    pub fn of_fabrics(old: &Fabric, new: &Fabric) -> Self {
        let found = counterparts(old, new);
        let place = |end: EndpointId, number| {
            found[end.index()]
                .map_or(Place::Other(format!("{end:?} {number}")), |end| Place::Known(end, number))
        };
        let mut diff = Self::of_cables(cables(old, place), cables(new, Place::Known));
        let device = |fabric: &Fabric, end| Device {
            node: fabric.node(fabric.node_of(end)).name.clone(),
            guid: fabric.endpoint(end).guid,
        };
        for end in old.endpoints().filter(|&e| old.node(old.node_of(e)).kind != NodeKind::Sharp) {
            let Some(counterpart) = found[end.index()] else { continue };
            let both = Both { old: device(old, end), new: device(new, counterpart) };
            if both.old.guid != both.new.guid {
                diff.replaced.push(both);
            } else if both.old.node != both.new.node {
                diff.renamed.push(both);
            }
        }
        diff
    }

    /// Compares a fabric with a plan, which is the old side. A plan speaks only for the kinds of
    /// cable that it lists.
    pub fn of_plan(plan: &[PlannedCable], fabric: &Fabric) -> Result<Self, Diagnostic> {
        let directory = Directory::new(fabric, fabric.endpoints());
        let mut planned = Vec::new();
        let mut used = BTreeMap::new();
        for row in plan {
            let places = row.ends.each_ref().map(|end| places(fabric, &directory, end));
            let peer = |place: &Place| {
                let &Place::Known(end, number) = place else { return None };
                let peer = fabric.port(port_of(fabric, end, number)?).peer?;
                let (end, number) = identity(fabric, peer);
                Some(Place::Known(end, number))
            };
            // A name that several ports share means the one that is cabled as planned, if any is.
            let pick = |own: usize| match &places[own][..] {
                [only] => only.clone(),
                several => places[1 - own]
                    .iter()
                    .take(64)
                    .filter_map(peer)
                    .find(|place| several.contains(place))
                    .unwrap_or(Place::Other(format!("{} {own}", row.line))),
            };
            let end = |own: usize| {
                let PlannedEnd { node, port, guid, chip } = row.ends[own].clone();
                let node = node + &chip.unwrap_or_default();
                let device = port.rsplit(' ').next().unwrap_or_default();
                let text =
                    if port.is_empty() { node.clone() } else { format!("{node} port {device}") };
                End { node, guid: Guid::parse(&guid), port, place: pick(own), text }
            };
            let cable = Cable { ends: [end(0), end(1)], link: row.link };
            for (end, far) in [(0, 1), (1, 0)].map(|(a, b)| (&cable.ends[a], &cable.ends[b])) {
                let earlier = used.insert(end.place.clone(), (far.place.clone(), row.line));
                if let Some((_, first)) = earlier.filter(|(place, _)| *place != far.place) {
                    let message =
                        format!("{} is planned twice, here and on line {first}", end.text);
                    let help = "give each port one cable";
                    return Err(Diagnostic::error("plan::two-cables", message, help).at(row.line));
                }
            }
            planned.push(cable);
        }
        let kinds: BTreeSet<_> =
            planned.iter().filter_map(|cable| Kind::of(fabric, cable)).collect();
        let mut real = cables(fabric, Place::Known);
        let all = real.len();
        // Any cable in a port that the plan names is the plan's concern.
        real.retain(|cable| {
            kinds.is_empty()
                || Kind::of(fabric, cable).is_some_and(|kind| kinds.contains(&kind))
                || cable.ends.iter().any(|end| used.contains_key(&end.place))
        });
        Ok(Self { not_compared: all - real.len(), ..Self::of_cables(planned, real) })
    }

    fn of_cables(old: Vec<Cable>, new: Vec<Cable>) -> Self {
        let keyed = |cables: Vec<Cable>| -> BTreeMap<_, _> {
            let key =
                |cable: &Cable| BTreeSet::from(cable.ends.each_ref().map(|end| end.place.clone()));
            cables.into_iter().map(|cable| (key(&cable), cable)).collect()
        };
        let old = keyed(old);
        let mut new = keyed(new);
        let mut diff = Self::default();
        for (key, old) in old {
            let Some(new) = new.remove(&key) else {
                diff.lost.push(old);
                continue;
            };
            match old.link.zip(new.link).map(|(old, new)| new.rate().cmp(&old.rate())) {
                Some(std::cmp::Ordering::Less) => diff.slowed.push(Both { old, new }),
                Some(std::cmp::Ordering::Greater) => diff.faster.push(Both { old, new }),
                _ => {}
            }
        }
        // A lost and an added cable with one end in common are one that moved. A host's cable goes
        // with the host, and a switch's port that now leads to another host has not moved.
        let mut added: Vec<_> = new.into_values().map(Some).collect();
        let anchors = |cable: &Cable| {
            let places = cable.ends.each_ref().map(|end| end.place.clone()).to_vec();
            let mut hosts = places.clone();
            hosts.retain(|place| matches!(place, Place::Known(_, 0)));
            if hosts.is_empty() { places } else { hosts }
        };
        let mut by_anchor = BTreeMap::new();
        for (at, cable) in added.iter().flatten().enumerate() {
            by_anchor.extend(anchors(cable).into_iter().map(|place| (place, at)));
        }
        for old in std::mem::take(&mut diff.lost) {
            match anchors(&old).iter().find_map(|place| added[*by_anchor.get(place)?].take()) {
                Some(new) => diff.moved.push(Both { old, new }),
                None => diff.lost.push(old),
            }
        }
        diff.added = added.into_iter().flatten().collect();
        diff
    }
}

/// What a plan may list or leave out as a whole.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Host,
    BetweenSwitches,
    /// Between two chips of one director.
    Inner,
}

impl Kind {
    /// Returns `None` if an end that the fabric lacks leaves it open.
    fn of(fabric: &Fabric, cable: &Cable) -> Option<Self> {
        let chassis = |end| fabric.node(fabric.node_of(end)).name.rsplit_once(':').map(|n| n.0);
        match cable.ends.each_ref().map(|end| &end.place) {
            [Place::Known(_, 0), _] | [_, Place::Known(_, 0)] => Some(Self::Host),
            [&Place::Known(a, _), &Place::Known(b, _)] => {
                let is_inner = a != b && chassis(a).is_some() && chassis(a) == chassis(b);
                Some(if is_inner { Self::Inner } else { Self::BetweenSwitches })
            }
            _ => None,
        }
    }
}

/// The places that a planned end may mean. A port is a panel label if one matches, else a number.
fn places(fabric: &Fabric, directory: &Directory, end: &PlannedEnd) -> Vec<Place> {
    // A server's port may be given as its adapter's description, or as the device alone.
    let device = format!("{} {}", end.node, end.port);
    let is_device = end.port.contains(char::is_alphabetic);
    let names = [&end.guid, if is_device { &device } else { &end.node }, &end.node];
    let by_port = Some(directory.matches(&end.port)).filter(|_| end.port.contains(' '));
    let mut named = by_port.into_iter().chain(names.map(|name| directory.matches(name)));
    let named = named.find(|found| !found.is_empty()).unwrap_or_default();
    let place = |&endpoint: &EndpointId| {
        let node = fabric.node_of(endpoint);
        let number = end.port.parse::<u8>().ok();
        if fabric.as_switch(node).is_none() {
            let own = fabric.port(fabric.endpoint(endpoint).port).number;
            return number.is_none_or(|number| number == own).then_some(Place::Known(endpoint, 0));
        }
        if end.chip.as_ref().is_some_and(|chip| !fabric.node(node).name.ends_with(chip)) {
            return None;
        }
        // A plan with GUIDs was written by a program, in port numbers.
        let labelled = fabric.ports_of(node).find(|&port| {
            end.guid.is_empty()
                && fabric.label(port).is_some_and(|label| label.eq_ignore_ascii_case(&end.port))
        });
        let number = labelled.map(|port| fabric.port(port).number).or(number)?;
        (number > 0).then_some(Place::Known(endpoint, number))
    };
    let found: Vec<_> = named.iter().filter_map(place).collect();
    if found.is_empty() {
        let chip = end.chip.as_deref().unwrap_or_default();
        vec![Place::Other(format!("{}{chip} {}", end.node.to_lowercase(), end.port))]
    } else {
        found
    }
}
