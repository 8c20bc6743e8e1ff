//! What a site says of its hosts: which serve storage, and which may talk to which.

use crate::EndpointId;

/// The hosts that share one P_Key. Two of them can talk unless both are limited members.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Partition {
    /// By host: `None` for no member, and otherwise whether it is a full one.
    pub members: Vec<Option<bool>>,
}

/// By default all hosts are alike, and all talk to all.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Classes {
    /// By host: whether it is other than a compute node. Empty if none is.
    pub storage: Vec<bool>,
    /// The partitions, if the subnet has any but the default.
    pub partitions: Option<Vec<Partition>>,
}

impl Classes {
    /// Whether this host is other than a compute node.
    pub fn is_storage(&self, host: EndpointId) -> bool {
        self.storage.get(host.index()).is_some_and(|&storage| storage)
    }

    /// Whether the two hosts share a partition in which they can talk.
    pub fn talk(&self, a: EndpointId, b: EndpointId) -> bool {
        let joins = |partition: &Partition| {
            let are_full = partition.members[a.index()].zip(partition.members[b.index()]);
            are_full.is_some_and(|(a, b)| a || b)
        };
        self.partitions.as_ref().is_none_or(|partitions| partitions.iter().any(joins))
    }

    /// The ordered pairs of hosts that share no such partition.
    pub fn partitioned_pairs(&self, hosts: usize) -> u64 {
        let Some(partitions) = &self.partitions else { return 0 };
        let bits_of = |partition: &Partition, least: bool| {
            let mut bits = vec![0_u64; hosts.div_ceil(64)];
            for (host, &is_full) in partition.members.iter().enumerate() {
                bits[host / 64] |= u64::from(is_full >= Some(least)) << (host % 64);
            }
            bits
        };
        // By partition: whom a limited member reaches, and whom a full one does.
        let reach: Vec<_> =
            partitions.iter().map(|p| [bits_of(p, true), bits_of(p, false)]).collect();
        let mut partitioned = 0;
        let mut reached = vec![0_u64; hosts.div_ceil(64)];
        for host in 0..hosts {
            reached.fill(0);
            reached[host / 64] = 1 << (host % 64);
            for (partition, reach) in partitions.iter().zip(&reach) {
                let Some(is_full) = partition.members[host] else { continue };
                for (word, more) in reached.iter_mut().zip(&reach[usize::from(is_full)]) {
                    *word |= more;
                }
            }
            partitioned +=
                hosts as u64 - reached.iter().map(|word| u64::from(word.count_ones())).sum::<u64>();
        }
        partitioned
    }
}
