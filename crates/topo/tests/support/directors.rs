//! A seeded family of fabrics in which edge switches are cabled unevenly into directors.

use hopweave_model::{Builder, Fabric, Guid, LinkType, NodeKind, NodeRef, Random};

/// What tells the chips of a chassis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marks {
    None,
    Names,
    SystemGuids,
}

/// The ports on a board's front panel, and the spines of a director.
const PANEL: usize = 12;

struct Site {
    builder: Builder,
    used: Vec<u8>,
}

impl Site {
    /// A switch's true height is in its GUID, from bit 20.
    fn node(&mut self, kind: NodeKind, height: u64, name: &str) -> NodeRef {
        self.used.push(0);
        let guid = Guid(0x2_c900_0000_0000 + (height << 20) + 4 * self.used.len() as u64);
        self.builder.add(kind, guid, name).unwrap()
    }

    fn cable(&mut self, a: NodeRef, b: NodeRef) {
        let [a, b] = [a, b].map(|node| {
            self.used[node.index()] += 1;
            (node, self.used[node.index()])
        });
        self.builder.join(a, b, LinkType::DEFAULT).unwrap();
    }

    fn hosts(&mut self, switch: NodeRef, count: usize) {
        for _ in 0..count {
            let host = self.node(NodeKind::Adapter, 3, &format!("node{}", self.used.len()));
            self.cable(switch, host);
        }
    }
}

pub fn true_height(guid: Guid) -> u16 {
    (guid.0 >> 20) as u16 & 3
}

/// One to three directors, with hosts on boards, empty and half-filled boards, storage leaves, an
/// edge switch without hosts, and lost cables.
pub fn directors(seed: u64, marks: Marks) -> Fabric {
    let mut random = Random::new(seed, "directors", 0);
    let mut site = Site { builder: Builder::default(), used: Vec::new() };
    let count = 1 + random.below(3);
    let lost = random.below(4);
    let mut chassis = Vec::new();
    for director in 0..count {
        let chip = |site: &mut Site, height, slot: &str, number: usize| {
            let name = match marks {
                Marks::Names => format!("MF0;core{director}:SX6512/{slot}{number:02}/U1"),
                _ => format!("chip{}", site.used.len()),
            };
            let node = site.node(NodeKind::Switch, height, &name);
            if marks == Marks::SystemGuids {
                site.builder.node(node).system = Some(Guid(0x900 + director as u64));
            }
            node
        };
        let spines = Vec::from_iter((0..PANEL).map(|nth| chip(&mut site, 2, "S", nth)));
        let mut boards = Vec::new();
        for nth in 0..9 + random.below(4) {
            let board = chip(&mut site, 1, "L", nth);
            for &spine in spines.iter().filter(|_| random.below(100) >= lost) {
                site.cable(board, spine);
            }
            let hosts = [PANEL, PANEL / 2, 2, 0, 0, 0, 0, 0, 0, 0][random.below(10)];
            site.hosts(board, hosts);
            let empty = [PANEL, PANEL / 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0][random.below(12)];
            boards.push((board, (PANEL - hosts).saturating_sub(empty)));
        }
        chassis.push(boards);
    }
    let small = [4, 2, 0].into_iter().take(random.below(4));
    for hosts in small.chain(std::iter::repeat(PANEL)) {
        let share = PANEL / count;
        let free = |boards: &Vec<(NodeRef, usize)>| boards.iter().map(|b| b.1).sum::<usize>();
        if chassis.iter().any(|boards| free(boards) < share) {
            break;
        }
        let edge = site.node(NodeKind::Switch, 0, &format!("edge{}", site.used.len()));
        site.hosts(edge, hosts);
        for boards in &mut chassis {
            let mut left = share;
            while left > 0 {
                let pick = random.below(boards.len());
                let (board, room) = &mut boards[pick];
                let bundle = (2 + 2 * random.below(2)).min(left).min(*room);
                for _ in (0..bundle).filter(|_| random.below(100) >= lost) {
                    site.cable(edge, *board);
                }
                left -= bundle;
                *room -= bundle;
            }
        }
    }
    site.builder.build().0
}
