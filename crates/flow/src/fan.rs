//! The links that traffic for one switch may take.

use hopweave_model::{Graph, LinkId, SwitchId};

/// A graph without cycles that leads to a target.
#[derive(Default)]
pub(crate) struct Fan {
    /// The switches whose every choice arrives, each after those that it forwards to. The target is
    /// the first.
    pub order: Vec<SwitchId>,
    /// By switch: its place in `order`.
    pub place: Vec<Option<u32>>,
    /// By switch: whether it picks by load, and so can give its links unequal parts.
    pub is_free: Vec<bool>,
    first: Vec<u32>,
    hops: Vec<(LinkId, SwitchId)>,
}

impl Fan {
    /// `offer(switch, ports)` lists a switch's ports, and returns whether it picks by load.
    pub fn fill(
        &mut self,
        graph: &Graph,
        target: SwitchId,
        mut offer: impl FnMut(SwitchId, &mut Vec<u8>) -> bool,
    ) {
        self.first.clear();
        self.hops.clear();
        self.is_free.clear();
        let mut ports = Vec::new();
        for switch in graph.switches() {
            let first = self.hops.len();
            self.first.push(first as u32);
            ports.clear();
            self.is_free.push(switch != target && offer(switch, &mut ports));
            self.hops.extend(ports.iter().filter_map(|&number| graph.hop_from(switch, number)));
            // A port that leads to no switch loses packets, and the switch with them.
            if self.hops.len() - first < ports.len() {
                self.hops.truncate(first);
            }
        }
        self.first.push(self.hops.len() as u32);
        self.sort(graph, target);
    }

    /// A search in depth. A switch on a loop, or before a dead end, gets no place.
    fn sort(&mut self, graph: &Graph, target: SwitchId) {
        let mut is_seen = vec![false; graph.switches().len()];
        self.place.clear();
        self.place.resize(is_seen.len(), None);
        self.order.clear();
        self.order.push(target);
        self.place[target.index()] = Some(0);
        is_seen[target.index()] = true;
        let mut stack = Vec::new();
        for start in graph.switches() {
            stack.extend(
                (!std::mem::replace(&mut is_seen[start.index()], true)).then_some((start, 0)),
            );
            while let Some((switch, done)) = stack.pop() {
                let hops = &self.from(switch)[done..];
                match hops.iter().position(|(_, next)| self.place[next.index()].is_none()) {
                    Some(open) if !is_seen[hops[open].1.index()] => {
                        is_seen[hops[open].1.index()] = true;
                        stack.extend([(switch, done + open), (hops[open].1, 0)]);
                    }
                    None if !hops.is_empty() => {
                        self.place[switch.index()] = Some(self.order.len() as u32);
                        self.order.push(switch);
                    }
                    _ => {}
                }
            }
        }
    }

    /// A switch's links, each with the switch that it reaches.
    #[inline]
    pub fn from(&self, switch: SwitchId) -> &[(LinkId, SwitchId)] {
        &self.hops[self.first[switch.index()] as usize..self.first[switch.index() + 1] as usize]
    }

    /// Passes on what each switch has in `through`, in even parts, and leaves that empty.
    /// `carry(link, part)` is told of each link in use.
    #[inline]
    pub fn spread(&self, through: &mut [f64], mut carry: impl FnMut(LinkId, f64)) {
        for &switch in self.order[1..].iter().rev() {
            if through[switch.index()] > 0.0 {
                let hops = self.from(switch);
                let part = through[switch.index()] / hops.len() as f64;
                for &(link, next) in hops {
                    carry(link, part);
                    through[next.index()] += part;
                }
            }
        }
        through.fill(0.0);
    }

    /// Sets `worst`, by switch, to the greatest of these values, by link, on any of its ways. It is
    /// infinite where there is no way.
    pub fn find_worst(&self, values: &[f64], worst: &mut [f64]) {
        worst.fill(f64::INFINITY);
        for &switch in &self.order {
            let each = self.from(switch).iter();
            let onward = each.map(|(link, next)| values[link.index()].max(worst[next.index()]));
            worst[switch.index()] = onward.fold(0.0, f64::max);
        }
    }
}
