//! The groups of a dragonfly: cliques of one size, each cabled to every other.

use std::collections::BTreeSet;

use crate::{Graph, SwitchId};

/// Switches in groups.
#[derive(Clone, Debug)]
pub struct Groups {
    /// Each group's switches.
    pub members: Vec<Vec<SwitchId>>,
    /// By switch.
    pub group_of: Vec<usize>,
}

impl Groups {
    /// Allows for a few lost cables.
    pub fn recognise(graph: &Graph) -> Option<Self> {
        let around = super::neighbours(graph);
        let mut marks = vec![usize::MAX; around.len()];
        let mut shared = |at: usize| {
            around[at].iter().for_each(|&other| marks[other] = at);
            let count =
                |&other: &usize| around[other].iter().filter(|&&far| marks[far] == at).count();
            around[at].iter().map(count).collect::<Vec<_>>()
        };
        let shared: Vec<_> = (0..around.len()).map(&mut shared).collect();
        // The ends of a local cable have the rest of their group as common neighbours.
        let by_triangles = |least: usize| collect(&around, |_, at, nth| shared[at][nth] >= least);
        // Where global cables make triangles too, local ones are those in the first ports.
        let by_ports = |size: usize| {
            collect(&around, |members, at, nth| {
                members.len() < size
                    && members.iter().all(|member| around[around[at][nth]].contains(member))
            })
        };
        let most = shared.iter().flatten().copied().max()?;
        let levels: BTreeSet<_> =
            shared.iter().flatten().copied().filter(|&count| count > 0).collect();
        let guesses =
            levels.into_iter().map(by_triangles).chain((2..=most + 2).rev().map(by_ports));
        guesses.into_iter().find(|groups| groups.is_dragonfly(&around))
    }

    fn is_dragonfly(&self, around: &[Vec<usize>]) -> bool {
        let count = self.members.len();
        let size = self.members[0].len();
        let sound = |(group, members): (usize, &Vec<SwitchId>)| {
            let reached = || {
                members.iter().flat_map(|member| &around[member.index()]).map(|&n| self.group_of[n])
            };
            let others = reached().filter(|&other| other != group).collect::<BTreeSet<_>>().len();
            members.len() == size
                && 5 * others >= 4 * (count - 1)
                && 5 * reached().filter(|&g| g == group).count() >= 4 * size * (size - 1)
        };
        count > 1 && size > 1 && self.members.iter().enumerate().all(sound)
    }
}

/// Grows groups from the lowest free switch. `joins(members, switch, n)` says whether the `n`-th
/// neighbour of a member joins.
fn collect(around: &[Vec<usize>], joins: impl Fn(&[usize], usize, usize) -> bool) -> Groups {
    let mut groups = Groups { members: Vec::new(), group_of: vec![usize::MAX; around.len()] };
    for start in 0..around.len() {
        if groups.group_of[start] != usize::MAX {
            continue;
        }
        groups.group_of[start] = groups.members.len();
        let mut members = vec![start];
        let mut next = 0;
        while let Some(&at) = members.get(next) {
            next += 1;
            for (nth, &other) in around[at].iter().enumerate() {
                if groups.group_of[other] == usize::MAX && joins(&members, at, nth) {
                    groups.group_of[other] = groups.members.len();
                    members.push(other);
                }
            }
        }
        groups.members.push(members.into_iter().map(SwitchId::new).collect());
    }
    groups
}
