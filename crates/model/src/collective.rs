//! The communication steps of collective operations.

use crate::{EndpointId, Fabric, Flow, Machines};

/// Which ports take part together, and in what order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ranking {
    /// All host ports, in natural name order.
    HostOrder,
    /// The first port of every machine, the second of every machine, and so on, all at once.
    ByRail,
}

impl Ranking {
    /// Host order, and by rail where machines have several ports. Each comes with its groups of
    /// ranks.
    pub fn all(fabric: &Fabric) -> Vec<(Self, Vec<Vec<EndpointId>>)> {
        let rails = Machines::new(fabric).rails;
        let mut rankings = vec![(Self::HostOrder, vec![fabric.hosts().collect()])];
        if rails.len() > 1 {
            rankings.push((Self::ByRail, rails));
        }
        rankings
    }
}

/// An algorithm in which every rank has one partner at each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    /// All-to-all: at step `k`, rank `r` sends to `r + k + 1`.
    Shifts,
    /// Ring all-reduce and all-gather: always to the next rank.
    Ring,
    /// At step `k`, rank `r` exchanges with `r xor 2^k`, if there is such a rank.
    RecursiveDoubling,
}

impl serde::Serialize for Collective {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Collective {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Shifts, Self::Ring, Self::RecursiveDoubling];

    /// The name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Shifts => "shifts",
            Self::Ring => "ring",
            Self::RecursiveDoubling => "recursive doubling",
        }
    }

    /// How many different steps this many ranks take.
    pub fn steps(self, ranks: usize) -> usize {
        match self {
            _ if ranks < 2 => 0,
            Self::Shifts => ranks - 1,
            Self::Ring => 1,
            Self::RecursiveDoubling => ranks.next_power_of_two().trailing_zeros() as usize,
        }
    }

    /// The rank that sends to this one at a step, among so many ranks.
    #[inline]
    pub fn sender(self, ranks: usize, rank: usize, step: usize) -> Option<usize> {
        match self {
            Self::Shifts | Self::Ring if step < rank => Some(rank - step - 1),
            Self::Shifts | Self::Ring => Some(ranks + rank - step - 1),
            Self::RecursiveDoubling => Some(rank ^ (1 << step)).filter(|&other| other < ranks),
        }
    }

    /// The flows of one step. There are none beyond the last step.
    pub fn flows(self, ranks: &[EndpointId], step: usize) -> impl Iterator<Item = Flow> {
        let senders = if step < self.steps(ranks.len()) { ranks } else { &[] };
        senders.iter().enumerate().filter_map(move |(rank, &source)| {
            let partner = match self {
                Self::Shifts | Self::Ring => {
                    let ahead = rank + step + 1;
                    ahead.checked_sub(ranks.len()).unwrap_or(ahead)
                }
                Self::RecursiveDoubling => rank ^ (1 << step),
            };
            Some(Flow::new(source, *ranks.get(partner)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_receives_from_the_one_that_sends_to_it() {
        let ranks = Vec::from_iter(EndpointId::range(0..11));
        for collective in Collective::ALL {
            for step in 0..collective.steps(11) {
                let mut senders = vec![None; 11];
                for flow in collective.flows(&ranks, step) {
                    senders[flow.destination.index()] = Some(flow.source.index());
                }
                assert!((0..11).map(|rank| collective.sender(11, rank, step)).eq(senders));
            }
        }
    }
}
