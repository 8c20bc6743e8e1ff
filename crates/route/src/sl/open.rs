//! Who uses which lane of which link now.

use hopweave_model::{EndpointId, Paths};
use rustc_hash::FxHashMap;

use super::{NewFlow, SlPolicy};

/// A large job's links are found from this many senders for each receiver.
const SENDERS: usize = 24;

/// The flows and jobs that are open. A *user* of a lane is a job, or all the flows to one host.
#[derive(Clone, Debug)]
pub struct OpenFlows {
    classes: usize,
    opened: u64,
    /// By link, then class: its users.
    users: Vec<u32>,
    /// By class: its users on any link.
    totals: Vec<u32>,
    /// By receiver, then class: its flows.
    towards: Vec<u32>,
    /// By link, receiver and class: its flows.
    sharing: FxHashMap<u64, u32>,
}

/// Adds 1 or -1, and returns whether the count has left zero or come back to it.
fn crosses_zero(count: &mut u32, change: i32) -> bool {
    *count = count.wrapping_add_signed(change);
    *count == u32::from(change > 0)
}

impl OpenFlows {
    /// None yet, in from 1 to 16 classes.
    pub fn new(paths: &Paths, classes: usize) -> Self {
        let [users, totals, towards] =
            [paths.links(), 1, paths.seats().len()].map(|count| vec![0; count * classes]);
        Self { classes, opened: 0, users, totals, towards, sharing: FxHashMap::default() }
    }

    /// How many classes there are.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// How many flows have ever opened.
    pub fn opened(&self) -> u64 {
        self.opened
    }

    /// Takes over the count of flows from a record that others share.
    #[doc(hidden)]
    pub fn set_opened(&mut self, count: u64) {
        self.opened = count;
    }

    /// The users of one lane of a link.
    pub fn users(&self, link: usize, class: usize) -> u32 {
        self.users[link * self.classes + class]
    }

    /// The class of a flow that is open to this host.
    pub fn class_towards(&self, host: EndpointId) -> Option<usize> {
        self.towards[host.index() * self.classes..][..self.classes]
            .iter()
            .position(|&flows| flows > 0)
    }

    /// The class with the fewest users on these links, and of those the fewest anywhere.
    pub fn least_used(&self, links: impl Iterator<Item = usize>) -> usize {
        let mut sums = [0_u64; 16];
        for link in links {
            (0..self.classes).for_each(|class| sums[class] += u64::from(self.users(link, class)));
        }
        (0..self.classes).min_by_key(|&class| (sums[class], self.totals[class])).unwrap_or(0)
    }

    /// The class that a policy would give this flow.
    pub fn ask(&self, policy: &dyn SlPolicy, flow: &NewFlow) -> usize {
        policy.class(flow, self) % self.classes
    }

    /// Notes that a flow opens, with a change of 1, or that an open one closes, with -1.
    pub fn count_flow(&mut self, flow: &NewFlow, class: usize, change: i32) {
        let lane = flow.destination.index() * self.classes + class;
        self.opened += u64::from(change > 0);
        if crosses_zero(&mut self.towards[lane], change) {
            crosses_zero(&mut self.totals[class], change);
        }
        for link in flow.links() {
            let key = (link as u64) << 32 | lane as u64;
            if crosses_zero(self.sharing.entry(key).or_default(), change) {
                crosses_zero(&mut self.users[link * self.classes + class], change);
                if change < 0 {
                    self.sharing.remove(&key);
                }
            }
        }
    }

    /// The links that these hosts use among themselves.
    pub fn links_of_job(paths: &Paths, hosts: &[EndpointId]) -> Vec<usize> {
        let mut links = Vec::new();
        let mut seen = vec![false; paths.links()];
        let stride = hosts.len().div_ceil(SENDERS).max(1);
        for (nth, &to) in hosts.iter().enumerate() {
            for &from in hosts.iter().skip(nth % stride).step_by(stride) {
                links.extend(
                    paths
                        .between(from, to)
                        .filter(|&link| !std::mem::replace(&mut seen[link], true)),
                );
            }
        }
        links
    }

    /// As [`Self::count_flow`], for a job on these links.
    pub fn count_job(&mut self, links: &[usize], class: usize, change: i32) {
        crosses_zero(&mut self.totals[class], change);
        links.iter().for_each(|link| {
            _ = crosses_zero(&mut self.users[link * self.classes + class], change)
        });
    }
}
