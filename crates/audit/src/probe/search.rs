//! Finds a pair of hosts whose route crosses a given link.
//!
//! The routes to one host form a tree. So a receiver is chosen among those that the link serves,
//! and a sender by going back down that tree.

use hopweave_model::{NO_ROUTE, Random};

use super::net::{HostId, Link, Net, Pair};

/// The receivers that are kept for each link. One is enough to cover it, and more give a choice.
const WITNESSES: usize = 48;

pub(super) struct Search<'a> {
    net: &'a Net,
    /// The net's table, with only the entries that some sender's route takes and arrives by.
    used: Vec<u8>,
    /// By switch: the links into it from other switches, with the switch and port that they leave.
    trunks: Vec<Vec<(Link, usize, u8)>>,
    /// By link that leaves a switch: a sample of the receivers whose routes cross it.
    witnesses: Vec<Vec<HostId>>,
    /// By link: the host that sends on it.
    senders: Vec<Option<HostId>>,
    /// By switch: its hosts.
    hosts_on: Vec<Vec<HostId>>,
}

/// What is asked of a pair.
pub(super) struct Wanted<'a> {
    /// How little a link is wanted on the route, or `None` if it may not be there.
    pub cost: &'a dyn Fn(Link) -> Option<usize>,
    /// Whether a pair may be taken.
    pub admits: &'a dyn Fn(Pair) -> bool,
    /// The most receivers to try.
    pub effort: usize,
}

impl<'a> Search<'a> {
    pub fn new(net: &'a Net, random: &mut Random) -> Self {
        let mut senders = vec![None; net.links().len()];
        let mut hosts_on = vec![Vec::new(); net.switches];
        for (id, host) in net.hosts.iter().enumerate() {
            senders[host.link.index()] = Some(id);
            net.leaf(id).into_iter().for_each(|leaf| hosts_on[leaf].push(id));
        }
        let mut used = vec![NO_ROUTE; net.table.len()];
        let mut witnesses = vec![Vec::new(); senders.len()];
        let mut served = vec![0; senders.len()];
        let mut way = Vec::new();
        for (to, used) in used.chunks_mut(net.switches.max(1)).enumerate() {
            let last = net.hosts[to].link.back();
            let mut is_seen = vec![false; net.switches];
            for leaf in (0..net.switches).filter(|&s| hosts_on[s].iter().any(|&host| host != to)) {
                way.clear();
                let mut switch = leaf;
                let arrives = loop {
                    if std::mem::replace(&mut is_seen[switch], true) {
                        break used[switch] != NO_ROUTE;
                    }
                    let Some(exit) = net.exit(switch, to) else { break false };
                    way.push((switch, exit));
                    match net.onward(exit) {
                        Some(next) => switch = next,
                        None => break exit == last,
                    }
                };
                for &(switch, exit) in way.iter().filter(|_| arrives) {
                    used[switch] = net.table[to * net.switches + switch];
                    served[exit.index()] += 1;
                    let sample = &mut witnesses[exit.index()];
                    if sample.len() < WITNESSES {
                        sample.push(to);
                    } else if let Some(slot) = sample.get_mut(random.below(served[exit.index()])) {
                        *slot = to;
                    }
                }
            }
        }
        let trunk = |link| Some((link, net.start(link)?, net.near(link).port));
        let trunks =
            (0..net.switches).map(|switch| net.entries(switch).filter_map(trunk).collect());
        Self { net, used, trunks: trunks.collect(), witnesses, senders, hosts_on }
    }

    /// Whether a route between hosts under test may cross this link.
    pub fn is_used(&self, link: Link) -> bool {
        self.senders[link.index()].is_some() || !self.witnesses[link.index()].is_empty()
    }

    pub fn pair_through(&self, link: Link, wanted: &Wanted, random: &mut Random) -> Option<Pair> {
        let net = self.net;
        // Only a neighbour tells a host's own link from the uplinks of its leaf.
        let neighbours = net.onward(link).map(|leaf| &self.hosts_on[leaf][..]);
        let has_others = |hosts: &&[HostId]| hosts.len() > 1;
        let receivers = match self.senders[link.index()] {
            Some(_) => neighbours.filter(has_others).filter(|_| random.below(3) == 0),
            None => Some(&self.witnesses[link.index()][..]),
        };
        let count = receivers.map_or(net.hosts.len(), <[_]>::len);
        let start = random.below(count);
        for at in (start..count).chain(0..start).take(wanted.effort) {
            let to = receivers.map_or(at, |receivers| receivers[at]);
            let is_open = |link: Link| (wanted.cost)(link).is_some();
            if is_open(net.hosts[to].link.back())
                && net.route_from(link, to).is_some_and(|route| route.into_iter().all(is_open))
                && let Some(pair) = self.sender_behind(link, to, wanted, random)
            {
                return Some(pair);
            }
        }
        None
    }

    /// Goes back from a link over open links, the least costly first, to a host that may send.
    fn sender_behind(
        &self,
        link: Link,
        to: HostId,
        wanted: &Wanted,
        random: &mut Random,
    ) -> Option<Pair> {
        let net = self.net;
        let used = &self.used[to * net.switches..][..net.switches];
        let mut stack = vec![(0, link)];
        while let Some((_, link)) = stack.pop() {
            let Some(switch) = net.start(link) else {
                let pair = self.senders[link.index()].map(|from| Pair(from, to));
                match pair.filter(|&pair| pair.0 != to && (wanted.admits)(pair)) {
                    Some(pair) => return Some(pair),
                    None => continue,
                }
            };
            let trunks = self.trunks[switch].iter().filter(|&&(_, from, port)| used[from] == port);
            let of_hosts = self.hosts_on[switch].iter().map(|&host| net.hosts[host].link);
            let first = stack.len();
            for entry in trunks.map(|&(link, ..)| link).chain(of_hosts) {
                // Chance may outweigh one step of cost, so that tries differ.
                let cost = (wanted.cost)(entry).map(|cost| 64 * cost + random.below(128));
                stack.extend(cost.map(|cost| (cost, entry)));
            }
            stack[first..].sort_unstable_by(|a, b| b.cmp(a));
        }
        None
    }
}
