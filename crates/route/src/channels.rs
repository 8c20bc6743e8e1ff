//! The buffers that packets wait for: one for each link, or one for each lane that a turn chooses.
//!
//! An SL-to-VL table gives the lane by the ports that a packet comes in and leaves by. So lanes can
//! part the routes even where all have one SL. A packet's first link is on VL 0, which no packet
//! from another switch asks for, so no cycle can pass through it. The other lanes are shared out
//! among the turns into each link.

use hopweave_model::{Fabric, Graph, Levels, LinkId, Sl2Vl, SwitchId, Vl, VlMap};

use crate::Request;
use crate::column::{feeders, onward_links};

/// How a routing uses its VLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lanes {
    /// Each destination has one of this many VLs, by its SL.
    ByDestination(usize),
    /// Every path is on SL 0, and the turns choose among this many VLs.
    ByTurn(usize),
}

impl Lanes {
    pub const ONE: Self = Self::ByDestination(1);
}

/// One lane of one link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Channel {
    pub link: LinkId,
    /// Counted among the lanes for packets in transit.
    lane: u8,
}

/// A packet that holds a channel, and waits for the next link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait {
    pub held: Channel,
    pub wanted: LinkId,
}

/// Numbers the channels and waits of a fabric.
pub(crate) struct Channels<'a> {
    pub graph: &'a Graph,
    /// The channels of each link.
    width: usize,
    /// By link: where its turns start, less the number of the first link that they lead to.
    base: Vec<usize>,
    turns: usize,
    /// By turn: its lane. Empty unless turns choose lanes.
    lane_of: Vec<u8>,
    /// Links that climb before links that descend.
    ascending: Vec<LinkId>,
}

impl<'a> Channels<'a> {
    pub fn new(request: &'a Request, lanes: Lanes) -> Self {
        let Request { fabric, graph, .. } = request;
        let levels = Levels::recognise(graph);
        let (hops, _) = graph.search(graph.switches().next());
        let height = |at: SwitchId| {
            levels.as_ref().map_or(-i32::from(hops[at.index()]), |l| l.height(at).into())
        };
        let rise = |&link: &LinkId| {
            let from = height(graph.link(link).from);
            let to = height(graph.link(link).to);
            if to > from { (0, from) } else { (1, -from) }
        };
        let mut ascending: Vec<_> = graph.links().collect();
        ascending.sort_by_key(rise);
        let mut base = Vec::new();
        let mut turns = 0_usize;
        for link in graph.links().map(|link| graph.link(link)) {
            base.push(turns.wrapping_sub(graph.first_out(link.to).index()));
            turns += graph.out(link.to).len();
        }
        let mut channels = Self { graph, width: 1, base, turns, lane_of: Vec::new(), ascending };
        if let Lanes::ByTurn(vls @ 2..) = lanes {
            channels.width = vls - 1;
            channels.lane_of = vec![0; turns];
            for out in graph.links() {
                let others = graph.out(graph.link(out).from).filter(|&other| other != out);
                let mut inward = Vec::from_iter(others.map(|other| graph.link(other).back));
                inward.sort_by_key(rise);
                for (nth, &link) in inward.iter().enumerate() {
                    let turn = channels.turn(link, out);
                    let [input, output] = [graph.link(link).back, out].map(|at| graph.link(at));
                    let lane =
                        request.kept_lanes.map_or(nth * channels.width / inward.len(), |kept| {
                            let vl =
                                kept(fabric.node(output.from).guid, input.number, output.number);
                            usize::from(vl.0).clamp(1, channels.width) - 1
                        });
                    channels.lane_of[turn] = lane as u8;
                }
            }
        }
        channels
    }

    pub fn is_by_turn(&self) -> bool {
        !self.lane_of.is_empty()
    }

    #[inline]
    fn turn(&self, from: LinkId, to: LinkId) -> usize {
        debug_assert_eq!(self.graph.link(from).to, self.graph.link(to).from);
        self.base[from.index()].wrapping_add(to.index())
    }

    /// The channel that a packet takes when it turns from one link into the next.
    #[inline]
    pub fn after(&self, from: LinkId, link: LinkId) -> Channel {
        Channel { link, lane: self.lane_of.get(self.turn(from, link)).copied().unwrap_or(0) }
    }

    pub fn of(&self, link: LinkId) -> impl Iterator<Item = Channel> + use<> {
        (0..self.width as u8).map(move |lane| Channel { link, lane })
    }

    /// All channels, in an order that suits routes which go up and then down.
    pub fn ascending(&self) -> impl Iterator<Item = Channel> {
        self.ascending.iter().flat_map(|&link| self.of(link))
    }

    pub fn count(&self) -> usize {
        self.base.len() * self.width
    }

    #[inline]
    pub fn index(&self, channel: Channel) -> usize {
        channel.link.index() * self.width + usize::from(channel.lane)
    }

    pub fn wait_count(&self) -> usize {
        self.turns * self.width
    }

    #[inline]
    pub fn wait_index(&self, Wait { held, wanted }: Wait) -> usize {
        self.turn(held.link, wanted) * self.width + usize::from(held.lane)
    }

    /// The first wait along a route that can be part of a cycle. The route's later waits are the
    /// first ones of the switches that it passes.
    #[inline]
    pub fn first_wait(&self, mut route: impl Iterator<Item = LinkId>) -> Option<Wait> {
        let first = route.next()?;
        let second = route.next()?;
        if self.is_by_turn() {
            Some(Wait { held: self.after(first, second), wanted: route.next()? })
        } else {
            Some(Wait { held: Channel { link: first, lane: 0 }, wanted: second })
        }
    }

    /// The waits of all routes in a column.
    pub fn waits_of<'b>(&'b self, column: &'b [u8]) -> impl Iterator<Item = Wait> + 'b {
        let graph: &Graph = self.graph;
        graph
            .switches()
            .filter_map(move |switch| self.first_wait(onward_links(graph, column, switch)))
    }

    /// Sets `waits` to those that a column would have because a switch forwards by `link`.
    pub fn waits_through(&self, column: &[u8], link: LinkId, waits: &mut Vec<Wait>) {
        let graph = self.graph;
        let route =
            || std::iter::once(link).chain(onward_links(graph, column, graph.link(link).to));
        waits.clear();
        waits.extend(self.first_wait(route()));
        for feeder in feeders(graph, column, graph.link(link).from) {
            waits.extend(self.first_wait([feeder].into_iter().chain(route())));
            if self.is_by_turn() {
                let earlier = feeders(graph, column, graph.link(feeder).from);
                waits.extend(
                    earlier.map(|far| Wait { held: self.after(far, feeder), wanted: link }),
                );
            }
        }
    }

    /// The tables that give these lanes. All SLs get the same, so that any job is safe.
    pub fn sl2vl(&self, fabric: &Fabric) -> Sl2Vl {
        if !self.is_by_turn() {
            return Sl2Vl::default();
        }
        let graph = self.graph;
        let mut sl2vl = Sl2Vl::shared(VlMap::from_fn(|_| Vl(0)));
        for inward in graph.links() {
            let input = graph.link(graph.link(inward).back).number;
            for out in graph.out(graph.link(inward).to) {
                let vl = Vl(1 + self.after(inward, out).lane);
                sl2vl.set(fabric, input, graph.link(out).port, VlMap::from_fn(|_| vl));
            }
        }
        sl2vl
    }
}
