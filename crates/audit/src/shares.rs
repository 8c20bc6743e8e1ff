//! The share of its bandwidth that each leaf and rail has left.

use hopweave_model::{Fabric, Graph, Levels, Machines, PortId, SwitchId};
use hopweave_verify::Finding;
use serde::Serialize;

use crate::repairs::mends;

/// What one leaf or rail has left.
#[derive(Clone, Debug, Serialize)]
pub struct Share {
    /// The leaf, or `rail N`.
    pub name: String,
    /// The part of its bandwidth to the rest of the fabric.
    pub share: f64,
}

/// What is left, beside the fabric with its missing and slow cables mended.
#[derive(Clone, Debug, Serialize)]
pub struct Shares {
    /// Each switch with hosts, the least first.
    pub leaves: Vec<Share>,
    /// Each rail: the mean over its hosts.
    pub rails: Vec<Share>,
}

impl Shares {
    /// After the cables at the `pulled` ports are lost too. A cable up counts for its rate times
    /// the share that the switch above has left.
    pub fn new(fabric: &Fabric, findings: &[Finding], pulled: &[PortId]) -> Self {
        let mut mended = fabric.clone();
        for mend in mends(fabric, findings).0.iter().filter(|mend| mend.is_trunk(fabric)) {
            mended.lay_cable(mend.ends, mend.link);
        }
        let whole = Graph::new(&mended);
        let left = fabric.without_cables(pulled.iter().copied());
        let levels = Levels::recognise(&Graph::new(fabric));
        let height = |switch: SwitchId| levels.as_ref().map(|levels| levels.height(switch));
        let mut top_down = Vec::from_iter(whole.switches());
        top_down.sort_by_key(|&switch| std::cmp::Reverse(height(switch)));
        let mut shares = vec![1.0; top_down.len()];
        for &switch in &top_down {
            let links = whole.out(switch).map(|link| whole.link(link));
            // Off a tree, all cables count, and each for its own rate.
            let upward = links.filter(|link| levels.is_none() || height(link.to) > height(switch));
            let mut full = 0.0;
            let mut live = 0.0;
            for link in upward {
                full += mended.rate(link.port).gbps();
                if left.port(link.port).peer.is_some() {
                    let beyond = if levels.is_some() { shares[link.to.index()] } else { 1.0 };
                    live += left.rate(link.port).gbps() * beyond;
                }
            }
            if full > 0.0 {
                shares[switch.index()] = live / full;
            }
        }
        let of_leaf = |switch: SwitchId| Share {
            name: fabric.node(switch).name.clone(),
            share: shares[switch.index()],
        };
        let mut leaves =
            Vec::from_iter(whole.switches().filter(|&s| whole.hosts(s) > 0).map(of_leaf));
        leaves.sort_by(|a, b| a.share.total_cmp(&b.share));
        let of_host =
            |&host: &_| left.attachment(host).map_or(0.0, |(leaf, _)| shares[leaf.index()]);
        let rails =
            Machines::new(fabric).rails.into_iter().enumerate().map(|(rail, hosts)| Share {
                name: format!("rail {rail}"),
                share: hosts.iter().map(of_host).sum::<f64>() / hosts.len().max(1) as f64,
            });
        Self { leaves, rails: rails.collect() }
    }

    /// The least share of any leaf.
    pub fn least(&self) -> f64 {
        self.leaves.first().map_or(1.0, |leaf| leaf.share)
    }
}
