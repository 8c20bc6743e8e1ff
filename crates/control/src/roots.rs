//! Which full ports the waits are for.
//!
//! A port that one flow fills at line rate looks like one that many fight for: both send all the
//! time and never wait. Three things tell them apart. A switch sends what it receives, so a port
//! that the inputs which do not wait cannot fill is fed by one that does. A lone flow leaves a
//! clear path from its sender to its receiver. And every wait has a cause.

use hopweave_model::{EndpointId, Far, PortId, SwitchId};

use crate::estimate::last_hop;
use crate::turns::Turns;
use crate::{FULL, Observation};

/// A port that holds traffic back has no idle time, so it is at least this busy.
const SATURATED: f32 = 0.95;
/// Sums of rates that differ by less than this part of a link are taken to be equal.
const SLACK: f64 = 0.2;
/// A route of more links than this is a loop.
const LONGEST_ROUTE: usize = 64;
/// Tables are stored by destination, so the entries of this many switches share a cache line.
const SWITCHES_AT_ONCE: usize = 64;

/// Full ports of one switch. Waits are for the only one, or for some of several.
type Suspects = Vec<PortId>;

/// What may be filling a port.
pub(crate) struct Readings {
    /// The links to the full hosts that its traffic may all be for.
    pub hot: Vec<PortId>,
    /// Whether other hosts beyond it receive enough to account for its traffic.
    pub may_collide: bool,
    /// The links from it to the nearest of those full hosts.
    pub distance: usize,
}

pub(crate) struct Evidence<'a> {
    seen: Observation<'a>,
    turns: &'a Turns<'a>,
    /// By host: its job, if it has just one.
    job_of: &'a [Option<usize>],
    /// By port, in Gb/s.
    rates: Vec<f64>,
    /// By port: whether one flow, which waits nowhere, may be all that it carries.
    is_lone: Vec<bool>,
}

impl<'a> Evidence<'a> {
    pub fn new(seen: Observation<'a>, turns: &'a Turns<'a>, job_of: &'a [Option<usize>]) -> Self {
        let rates = seen.fabric.ports().map(|port| seen.fabric.rate(port).gbps()).collect();
        let mut evidence = Self { seen, turns, job_of, rates, is_lone: Vec::new() };
        evidence.is_lone = evidence.lone_ports();
        evidence
    }

    fn gbps(&self, port: PortId) -> f64 {
        f64::from(self.busy(port)) * self.rate(port)
    }

    fn rate(&self, port: PortId) -> f64 {
        self.rates[port.index()]
    }

    fn busy(&self, port: PortId) -> f32 {
        self.seen.loads[port.index()].busy.unwrap_or(0.0)
    }

    fn waiting(&self, port: PortId) -> f32 {
        self.seen.loads[port.index()].waiting.unwrap_or(0.0)
    }

    fn is_full(&self, port: PortId) -> bool {
        self.seen.loads[port.index()].is_full()
    }

    fn waits(&self, port: PortId) -> bool {
        self.seen.loads[port.index()].waits()
    }

    /// The most that a port may be sending.
    fn at_most(&self, port: PortId) -> f64 {
        self.seen.loads[port.index()].busy.map_or(self.rate(port), |_| self.gbps(port))
    }

    /// Whether a flow of this rate can pass without waiting.
    fn is_clear(&self, port: PortId, gbps: f64) -> bool {
        !self.waits(port) && self.at_most(port) >= f64::from(FULL) * gbps
    }

    fn faces_host(&self, port: PortId) -> bool {
        matches!(self.seen.fabric.far(port), Far::Endpoint(_))
    }

    /// The ports from a switch to a host, as far as they meet a condition. Returns whether that is
    /// all the way.
    fn follow(
        &self,
        mut switch: SwitchId,
        to: EndpointId,
        path: &mut Vec<PortId>,
        goes_on: impl Fn(PortId) -> bool,
    ) -> bool {
        let fabric = self.seen.fabric;
        let Some(lfts) = self.seen.static_tables() else { return false };
        let column = lfts.column(to.into());
        path.clear();
        while let Some(port) = fabric.port_at(switch, column[switch.index()]) {
            if !goes_on(port) || path.contains(&port) {
                break;
            }
            path.push(port);
            match fabric.far(port) {
                Far::Switch(next) => switch = next,
                far => return far == Far::Endpoint(to),
            }
        }
        false
    }

    /// Jobs talk among themselves, and hosts of none with anybody.
    fn may_talk(&self, a: EndpointId, b: EndpointId) -> bool {
        a != b && self.job_of[a.index()].zip(self.job_of[b.index()]).is_none_or(|(a, b)| a == b)
    }

    fn lone_ports(&self) -> Vec<bool> {
        let fabric = self.seen.fabric;
        if self.seen.static_tables().is_none() {
            // Any turn is possible, so only the step before a port can be judged.
            let has_clear_feeder = |port: PortId| {
                self.is_full(port)
                    && self.turns.feeders(port).any(|input| self.is_clear(input, self.gbps(port)))
            };
            return fabric.ports().map(has_clear_feeder).collect();
        }
        let own_port = |host| fabric.endpoint(host).port;
        let mut senders = Vec::from_iter(fabric.switches().zip(fabric.hosts_by_switch()));
        for (_, hosts) in &mut senders {
            hosts.retain(|&host| !self.waits(own_port(host)) && self.at_most(own_port(host)) > 0.0);
        }
        senders.retain(|(_, hosts)| !hosts.is_empty());
        let mut is_lone = vec![false; fabric.ports().len()];
        let mut path = Vec::new();
        for &to in &self.turns.receivers {
            let Some(last) = last_hop(fabric, to).filter(|&last| self.is_full(last)) else {
                continue;
            };
            let gbps = self.gbps(last);
            let is_clear = |port| self.is_clear(port, gbps);
            for (switch, hosts) in &senders {
                if self.follow(*switch, to, &mut path, is_clear)
                    && hosts.iter().any(|&from| self.may_talk(from, to) && is_clear(own_port(from)))
                {
                    for port in &path {
                        is_lone[port.index()] = true;
                    }
                }
            }
        }
        is_lone
    }

    /// What these outputs send beyond all that the inputs which do not wait can bring them, in
    /// Gb/s. That much comes from inputs that wait.
    fn unmet(&self, outputs: &[PortId], inputs: &[PortId]) -> f64 {
        let feeds = |input: PortId| outputs.iter().any(|&port| self.turns.may_turn(input, port));
        // A host that sends at line rate fills a port only if it has a clear path from there.
        let may_be_lone = outputs.iter().any(|port| self.is_lone[port.index()]);
        let is_elsewhere = |input: PortId| {
            !may_be_lone
                && !self.seen.fabric.is_trunk(input)
                && self.is_full(input)
                && outputs.iter().all(|&port| self.rate(port) <= self.rate(input))
        };
        let free = inputs
            .iter()
            .filter(|&&input| !self.waits(input) && feeds(input) && !is_elsewhere(input));
        let sent: f64 = outputs.iter().map(|&port| self.gbps(port)).sum();
        sent - free.map(|&input| self.at_most(input)).sum::<f64>()
    }

    /// Whether several senders must be filling a link to a host.
    pub fn is_shared(&self, last_hop: PortId) -> bool {
        !self.is_lone[last_hop.index()] && self.busy(last_hop) >= SATURATED
    }

    /// All groups of suspects, each port with what may be filling it.
    pub fn cases(&self) -> Vec<Vec<(PortId, Readings)>> {
        let switches = Vec::from_iter(self.seen.fabric.switches());
        let mut cases = Vec::new();
        for block in switches.chunks(SWITCHES_AT_ONCE) {
            let groups = Vec::from_iter(block.iter().map(|&switch| self.suspects(switch)));
            // By switch and port number: the receivers that lie beyond a suspect.
            let mut beyond = vec![vec![None; 256]; block.len()];
            for (own, groups) in beyond.iter_mut().zip(&groups) {
                for &port in groups.iter().flatten() {
                    own[usize::from(self.seen.fabric.port(port).number)] = Some(Vec::new());
                }
            }
            if let Some(lfts) = self.seen.static_tables() {
                for &to in &self.turns.receivers {
                    let column = &lfts.column(to.into())[block[0].index()..];
                    for (own, &number) in beyond.iter_mut().zip(column) {
                        if let Some(hosts) = &mut own[usize::from(number)] {
                            hosts.push(to);
                        }
                    }
                }
            }
            for (groups, own) in groups.into_iter().zip(beyond) {
                let read = |port: PortId| {
                    let hosts = &own[usize::from(self.seen.fabric.port(port).number)];
                    (port, self.readings(port, hosts.as_deref().unwrap_or_default()))
                };
                cases.extend(groups.into_iter().map(|ports| ports.into_iter().map(read).collect()));
            }
        }
        cases
    }

    /// The full ports of this switch that its inputs wait for.
    fn suspects(&self, switch: SwitchId) -> Vec<Suspects> {
        let fabric = self.seen.fabric;
        let inputs = Vec::from_iter(self.turns.inputs(switch));
        let mut waiting = Vec::from_iter(inputs.iter().copied().filter(|&input| self.waits(input)));
        let is_candidate = |&port: &PortId| {
            // An input that waits passes its rate on. One alone overloads only a slower link.
            let brought = || self.turns.feeders(port).map(|input| self.rate(input)).sum::<f64>();
            self.is_full(port)
                && self.waiting(port) < 1.0 - SATURATED
                && waiting.iter().any(|&input| self.turns.may_turn(input, port))
                && brought() > self.rate(port)
        };
        let candidates = Vec::from_iter(fabric.ports_of(switch).filter(is_candidate));
        if candidates.is_empty() {
            return Vec::new();
        }
        // A port that waits a little is no root, but passes those waits on.
        let passes_waits = |&port: &PortId| self.waiting(port) >= (1.0 - SATURATED) / 2.0;
        let mut blocked = Vec::from_iter(fabric.ports_of(switch).filter(passes_waits));
        let only_choice = |&input: &PortId| {
            let ports = candidates.iter().chain(&blocked).copied();
            let mut choices = ports.filter(|&port| self.turns.may_turn(input, port));
            choices.next().filter(|&first| choices.all(|other| other == first))
        };
        let only_choices = Vec::from_iter(waiting.iter().filter_map(only_choice));
        let is_proven = |&port: &PortId| {
            only_choices.contains(&port)
                || self.unmet(&[port], &inputs) > SLACK * self.rate(port)
                || self.faces_host(port) && self.is_shared(port)
        };
        let (roots, mut open): (Vec<_>, Vec<_>) = candidates.iter().copied().partition(is_proven);
        let mut found = Vec::from_iter(roots.iter().map(|&port| vec![port]));

        // Some of the trunks, or some of the links to hosts, may be needed though no single one is.
        blocked.extend(roots);
        let (to_hosts, trunks): (Vec<_>, Vec<_>) =
            open.iter().partition(|&&port| self.faces_host(port));
        for ports in [trunks, to_hosts] {
            let least = ports.iter().map(|&port| self.rate(port)).fold(f64::MAX, f64::min);
            if self.unmet(&ports, &inputs) > 2.0 * SLACK * least {
                open.retain(|port| !ports.contains(port));
                blocked.extend(&ports);
                found.push(self.fullest(ports));
            }
        }
        open.retain(|port| !blocked.contains(port));
        let trunks = Vec::from_iter(open.iter().copied().filter(|&port| !self.faces_host(port)));
        if !blocked.is_empty() && self.overflows(switch, &waiting, &blocked, &trunks) {
            open.retain(|port| !trunks.contains(port));
            blocked.extend(&trunks);
            found.push(self.fullest(trunks));
        }
        // The input with the fewest ports to wait for tells the most, so it is explained first.
        loop {
            waiting.retain(|&input| !blocked.iter().any(|&port| self.turns.may_turn(input, port)));
            let choices = |&input: &PortId| {
                Vec::from_iter(
                    open.iter().copied().filter(|&port| self.turns.may_turn(input, port)),
                )
            };
            let choices = waiting.iter().map(choices).filter(|ports| !ports.is_empty());
            let Some(ports) = choices.min_by_key(Vec::len) else { return found };
            blocked.extend(&ports);
            found.push(self.fullest(ports));
        }
    }

    /// Whether the inputs that wait send more than fits elsewhere than on these trunks. A host that
    /// waits is taken to send only to the ports that are blocked, as it does with one flow.
    fn overflows(
        &self,
        switch: SwitchId,
        waiting: &[PortId],
        blocked: &[PortId],
        trunks: &[PortId],
    ) -> bool {
        let fabric = self.seen.fabric;
        let Some(least) = trunks.iter().map(|&port| self.rate(port)).reduce(f64::min) else {
            return false;
        };
        let exceeds = |inputs: &[PortId], outputs: &mut dyn Iterator<Item = PortId>| {
            let fed = outputs
                .filter(|&port| inputs.iter().any(|&input| self.turns.may_turn(input, port)));
            let sent: f64 = inputs.iter().map(|&input| self.gbps(input)).sum();
            sent - fed.map(|port| self.at_most(port)).sum::<f64>() > SLACK * least
        };
        let hosts =
            Vec::from_iter(waiting.iter().copied().filter(|&input| !fabric.is_trunk(input)));
        let is_other = |port: &PortId| fabric.port(*port).peer.is_some() && !trunks.contains(port);
        exceeds(&hosts, &mut blocked.iter().copied())
            || exceeds(waiting, &mut fabric.ports_of(switch).filter(is_other))
    }

    /// Leaves out the ports that have time to spare, where others remain.
    fn fullest(&self, mut ports: Vec<PortId>) -> Suspects {
        if ports.iter().any(|&port| self.busy(port) >= SATURATED) {
            ports.retain(|&port| self.busy(port) >= SATURATED);
        }
        ports
    }

    /// The most that a port can be sending to these hosts, whose routes all take it. It is sought
    /// only up to `enough`.
    fn capacity(&self, port: PortId, mut hosts: Vec<EndpointId>, enough: f64, hops: usize) -> f64 {
        let fabric = self.seen.fabric;
        let most = self.at_most(port).min(enough);
        let (Far::Switch(next), Some(lfts)) = (fabric.far(port), self.seen.static_tables()) else {
            return most;
        };
        if hops == LONGEST_ROUTE {
            return 0.0;
        }
        let exit = |host: EndpointId| lfts.get(next, host.into());
        let mut sum = 0.0;
        while let Some(&first) = hosts.first().filter(|_| sum < most) {
            let number = exit(first);
            let behind = hosts.extract_if(.., |host| exit(*host) == number).collect();
            if let Some(onward) = fabric.port_at(next, number) {
                sum += self.capacity(onward, behind, most - sum, hops + 1);
            }
        }
        sum.min(most)
    }

    /// What a full port may be full of, given the receivers beyond it. An incast whose flows merge
    /// early fills a trunk first, and passes freely from there.
    fn readings(&self, port: PortId, beyond: &[EndpointId]) -> Readings {
        let fabric = self.seen.fabric;
        let switch = fabric.as_switch(fabric.port(port).node);
        let (Far::Switch(_), Some(switch)) = (fabric.far(port), switch) else {
            return Readings { hot: vec![port], may_collide: false, distance: 0 };
        };
        let mut readings = Readings { hot: Vec::new(), may_collide: true, distance: usize::MAX };
        let mut others = Vec::new();
        let mut path = Vec::new();
        let enough = (1.0 - SLACK) * self.gbps(port);
        for &to in beyond {
            let takes_all = |&last: &PortId| {
                self.is_full(last)
                    && self.rate(last) >= enough
                    && self.follow(switch, to, &mut path, |hop| self.is_clear(hop, self.gbps(last)))
            };
            match last_hop(fabric, to).filter(takes_all) {
                Some(last) => {
                    readings.hot.push(last);
                    readings.distance = readings.distance.min(path.len() - 1);
                }
                None => others.push(to),
            }
        }
        if !readings.hot.is_empty() {
            readings.may_collide = self.capacity(port, others, 1.01 * enough, 0) >= enough;
        }
        readings
    }
}
