//! The classic synthetic patterns.

use hopweave_model::{Diagnostic, EndpointId, Fabric, Flow, Graph, Grid, Random, Shape, WornTorus};
use rustc_hash::FxHashMap;

use crate::{Lottery, Targets};

/// A rule that gives each host its destination.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// Each packet goes to a random other host.
    Uniform,
    /// Each host sends to one random other, and receives from one.
    Permutation,
    /// Rank `r` sends to `r + distance`; by default, half way round.
    Shift(Option<usize>),
    /// The rank with every bit inverted.
    BitComplement,
    /// The rank with its bits in reverse order.
    BitReversal,
    /// The rank with its bits rotated left by one.
    Shuffle,
    /// Row and column exchanged, with the hosts as a square matrix.
    Transpose,
    /// Just short of half way round in every dimension of a torus, and elsewhere round the ranks.
    Tornado,
    /// Each message goes to a random host of a dragonfly's next group, or else of the next switch.
    NextGroup,
    /// As uniform, but this share of all messages goes to this many hosts, spread over the ranks.
    HotSpot(f64, usize),
    /// This many of the last ranks, or all others, send to the first.
    Incast(Option<usize>),
}

const NAMES: [(&str, Pattern); 11] = [
    ("uniform", Pattern::Uniform),
    ("permutation", Pattern::Permutation),
    ("shift", Pattern::Shift(None)),
    ("bit-complement", Pattern::BitComplement),
    ("bit-reversal", Pattern::BitReversal),
    ("shuffle", Pattern::Shuffle),
    ("transpose", Pattern::Transpose),
    ("tornado", Pattern::Tornado),
    ("next-group", Pattern::NextGroup),
    ("hot-spot", Pattern::HotSpot(0.1, 1)),
    ("incast", Pattern::Incast(None)),
];

impl Pattern {
    /// Every pattern's name.
    pub fn names() -> impl Iterator<Item = &'static str> {
        NAMES.iter().map(|(name, _)| *name)
    }

    /// Reads a name, or `shift:D`, `incast:N` or `hot-spot:SHARE[:N]`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(':').map(str::trim);
        let name = parts.next()?.to_lowercase().replace(['_', '-'], "");
        let (_, plain) = *NAMES.iter().find(|(known, _)| known.replace('-', "") == name)?;
        let count = |text: &str| text.parse().ok().filter(|&count| count > 0);
        let pattern = match (plain, parts.next()) {
            (_, None) => plain,
            (Self::Shift(_), Some(distance)) => Self::Shift(Some(distance.parse().ok()?)),
            (Self::Incast(_), Some(senders)) => Self::Incast(Some(count(senders)?)),
            (Self::HotSpot(..), Some(share)) => Self::HotSpot(
                share.parse().ok().filter(|share| (0.0..=1.0).contains(share))?,
                parts.next().map_or(Some(1), count)?,
            ),
            _ => return None,
        };
        parts.next().is_none().then_some(pattern)
    }

    /// Who sends to whom among these hosts. No host sends to itself.
    pub fn targets(
        self,
        fabric: &Fabric,
        ranks: &[EndpointId],
        random: &mut Random,
    ) -> Result<Targets, Diagnostic> {
        let count = ranks.len();
        let unfit = |need: &str| {
            let message = format!(
                "this pattern needs {need}, and has {}",
                hopweave_model::counted(count, "host")
            );
            Diagnostic::error(
                "traffic::unfit",
                message,
                "use permutation, shift or a CSV file, or other hosts",
            )
        };
        let bits = count.trailing_zeros();
        let side = count.isqrt();
        let partner: Box<dyn Fn(usize) -> usize> = match self {
            _ if count < 2 => return Err(unfit("two hosts")),
            Self::Uniform => return Ok(Targets::Drawn(Lottery::uniform(ranks))),
            Self::HotSpot(_, more) | Self::Incast(Some(more)) if more >= count => {
                return Err(unfit(&format!("more than {more} hosts")));
            }
            Self::HotSpot(share, spots) => {
                let hot = (0..spots).map(|spot| ranks[spot * count / spots]).collect();
                return Ok(Targets::Drawn(Lottery {
                    hot: (hot, share),
                    ..Lottery::uniform(ranks)
                }));
            }
            Self::NextGroup => {
                return next_group(fabric, ranks)
                    .map(Targets::Drawn)
                    .ok_or_else(|| unfit("two groups or switches"));
            }
            Self::Permutation => return Ok(Targets::Flows(ring(ranks.to_vec(), random))),
            Self::Incast(senders) => {
                Box::new(
                    move |rank| if rank + senders.unwrap_or(count) >= count { 0 } else { rank },
                )
            }
            Self::Shift(distance) => match distance.unwrap_or(count / 2) % count {
                0 => return Err(unfit("a distance that is no multiple of the number of hosts")),
                distance => Box::new(move |rank| (rank + distance) % count),
            },
            Self::Tornado => match tornado(fabric, ranks) {
                Some(partners) => Box::new(move |rank| partners[rank]),
                None => Box::new(|rank| (rank + ((count - 1) / 2).max(1)) % count),
            },
            Self::BitComplement => Box::new(|rank| count - 1 - rank),
            Self::Transpose if side * side != count => return Err(unfit("a square number")),
            Self::Transpose => Box::new(|rank| rank % side * side + rank / side),
            _ if !count.is_power_of_two() || count < 4 => return Err(unfit("a power of two")),
            Self::BitReversal => Box::new(|rank| rank.reverse_bits() >> (usize::BITS - bits)),
            Self::Shuffle => Box::new(|rank| (rank << 1 | rank >> (bits - 1)) % count),
        };
        let flows = (0..count).map(|rank| Flow::new(ranks[rank], ranks[partner(rank)]));
        Ok(Targets::Flows(flows.filter(|flow| flow.source != flow.destination).collect()))
    }

    /// The flows among all hosts. `None` stands for all pairs.
    pub fn flows(self, fabric: &Fabric, seed: u64) -> Result<Option<Vec<Flow>>, Diagnostic> {
        let ranks: Vec<_> = fabric.hosts().collect();
        match self {
            Self::Uniform => Ok(None),
            Self::HotSpot(..) => Err(Diagnostic::error(
                "traffic::unfit",
                "only the simulator takes hot spots",
                "use incast",
            )),
            _ => Ok(Some(
                match self.targets(fabric, &ranks, &mut Random::new(seed, "traffic", 0))? {
                    Targets::Flows(flows) => flows,
                    Targets::Drawn(lottery) => ranks
                        .iter()
                        .flat_map(|&from| {
                            lottery.pool(from.index()).iter().map(move |&to| Flow::new(from, to))
                        })
                        .collect(),
                },
            )),
        }
    }
}

/// By rank: its partner, if the fabric is a grid and every partner is another rank.
fn tornado(fabric: &Fabric, ranks: &[EndpointId]) -> Option<Vec<usize>> {
    let graph = Graph::new(fabric);
    let worn = || WornTorus::recognise(&graph).map(|torus| torus.grid);
    let Grid { axes, coordinates, .. } = Grid::recognise(&graph).or_else(worn)?;
    let hosts = fabric.hosts_by_switch();
    let place = |&host: &EndpointId| {
        let switch = fabric.attachment(host)?.0.index();
        Some((coordinates[switch].clone(), hosts[switch].binary_search(&host).ok()?))
    };
    let places: Vec<_> = ranks.iter().map(place).collect::<Option<_>>()?;
    let rank_at: FxHashMap<_, _> = places.iter().zip(0..).collect();
    let partner = |(at, nth): &(Vec<usize>, usize)| {
        let far: Vec<_> =
            at.iter().zip(&axes).map(|(at, axis)| (at + (axis.size - 1) / 2) % axis.size).collect();
        (far != *at).then(|| rank_at.get(&(far, *nth)).copied())?
    };
    places.iter().map(partner).collect()
}

fn next_group(fabric: &Fabric, ranks: &[EndpointId]) -> Option<Lottery> {
    let graph = Graph::new(fabric);
    let mut group_of = Vec::from_iter(0..graph.switches().len());
    match Shape::recognise(&graph) {
        Shape::Dragonfly(groups) => group_of = groups.group_of,
        Shape::DragonflyPlus(_) => {
            // The leaves of one group have the same spines.
            graph.switches().for_each(|leaf| {
                group_of[leaf.index()] = graph.neighbours(leaf).min().unwrap_or(leaf).index()
            });
        }
        _ => {}
    }
    let mut numbers = FxHashMap::default();
    let mut pools = Vec::new();
    let mut own = Vec::new();
    for &host in ranks {
        let number =
            *numbers.entry(group_of[fabric.attachment(host)?.0.index()]).or_insert(pools.len());
        pools.resize(pools.len().max(number + 1), Vec::new());
        pools[number].push(host);
        own.push(number);
    }
    let pool_of = own.iter().map(|own| ((own + 1) % pools.len()) as u32).collect();
    (pools.len() > 1).then_some(Lottery { pools, pool_of, hot: (Vec::new(), 0.0) })
}

fn ring(mut hosts: Vec<EndpointId>, random: &mut Random) -> Vec<Flow> {
    random.shuffle(&mut hosts);
    let next = hosts.iter().cycle().skip(1);
    let mut flows: Vec<_> = hosts.iter().zip(next).map(|(&a, &b)| Flow::new(a, b)).collect();
    flows.retain(|flow| flow.source != flow.destination);
    flows.sort_by_key(|flow| flow.source);
    flows
}

/// All hosts in one random ring, listed by sender.
pub fn random_permutation(fabric: &Fabric, random: &mut Random) -> Vec<Flow> {
    ring(fabric.hosts().collect(), random)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_send_rank_three_where_their_definitions_say() {
        let fabric = hopweave_topo::generate("tree:k=4,n=2", 0).unwrap();
        for (name, partner) in [
            ("shift", 11),
            ("shift:15", 2),
            ("bit-complement", 0b1100),
            ("Bit_Reversal", 0b1100),
            ("shuffle", 0b0110),
            ("transpose", 0b1100),
            ("tornado", 10),
            ("incast", 0),
            ("next-group", 4),
        ] {
            let flows = Pattern::parse(name).unwrap().flows(&fabric, 0).unwrap().unwrap();
            let flow = flows.iter().find(|flow| flow.source.index() == 0b0011).unwrap();
            assert_eq!(flow.destination.index(), partner, "{name}");
        }
    }

    #[test]
    fn a_random_permutation_reaches_every_host_once() {
        let fabric = hopweave_topo::generate("tree:k=3,n=3", 0).unwrap();
        let flows = Pattern::Permutation.flows(&fabric, 5).unwrap().unwrap();
        let mut reached: Vec<_> = flows.iter().map(|flow| flow.destination).collect();
        reached.sort();
        assert!(reached.into_iter().eq(fabric.hosts()));
        assert!(Pattern::Shuffle.flows(&fabric, 5).is_err());
    }
}
