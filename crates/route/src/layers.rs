//! Makes any tables safe by spreading their paths over VLs: each takes the first on which it closes
//! no cycle. The VL is the path's SL.

use std::sync::Arc;

use hopweave_model::{Diagnostic, Lfts, PathSls, Routing, Sl, SwitchId};

use crate::Request;
use crate::channels::{Channels, Lanes, Wait};
use crate::column::onward_links;
use crate::turns::Turns;

struct Layers<'a> {
    request: &'a Request<'a>,
    channels: Arc<Channels<'a>>,
    turns: Vec<Turns<'a>>,
    taken: Vec<Wait>,
}

impl Layers<'_> {
    /// The first VL that takes all these turns, opening a new one if allowed.
    fn place(&mut self, may_open: bool, path: impl Fn(usize, &mut Vec<Wait>)) -> Option<usize> {
        (0..self.request.most_vls()).find(|&layer| {
            if layer == self.turns.len() && may_open {
                self.turns.push(Turns::new(self.channels.clone()));
            }
            let Some(turns) = self.turns.get_mut(layer) else { return false };
            self.taken.clear();
            path(layer, &mut self.taken);
            turns.take_all(&self.taken)
        })
    }
}

/// With `symmetric`, all LIDs of a switch must share their routes, and both directions between two
/// switches get one SL. Paths to and from switches use the VLs that hosts need, where they fit.
pub(crate) fn layered(
    request: &Request,
    lfts: Lfts,
    symmetric: bool,
) -> Result<Routing, Diagnostic> {
    let Request { fabric, graph, .. } = request;
    let targets = request.targets();
    let rows = graph.switches().len();
    let channels = Arc::new(Channels::new(request, Lanes::ONE));
    let mut layers =
        Layers { request, channels: channels.clone(), turns: Vec::new(), taken: Vec::new() };
    let mut sls = vec![Sl(0); rows * request.addresses.all().len()];
    // By switch: the VLs on which the rest of its route to the LID in hand has been taken.
    let mut done = vec![0_u16; rows];
    for of_hosts in [true, false] {
        let own_routes = targets.iter().flat_map(|all| if symmetric { &all[..1] } else { all });
        for target in own_routes.filter(|target| !of_hosts || fabric.is_host(target.endpoint)) {
            let column = lfts.column(target.address);
            done.fill(0);
            for from in graph.switches().filter(|&from| !symmetric || from < target.switch) {
                if of_hosts != (graph.hosts(from) > 0 && fabric.is_host(target.endpoint)) {
                    continue;
                }
                let path = |layer: usize, turns: &mut Vec<_>| {
                    let mut extend = |column, start: SwitchId, done: &[u16]| {
                        let mut links = onward_links(graph, column, start);
                        let Some(mut held) = links.next() else { return };
                        for link in links {
                            let turn = [std::mem::replace(&mut held, link), link];
                            turns.extend(channels.first_wait(turn.into_iter()));
                            if done
                                .get(graph.link(link).from.index())
                                .is_some_and(|done| done >> layer & 1 == 1)
                            {
                                break;
                            }
                        }
                    };
                    extend(column, from, &done);
                    if symmetric {
                        extend(lfts.column(targets[from.index()][0].address), target.switch, &[]);
                    }
                };
                let Some(layer) = layers.place(of_hosts, path) else {
                    if of_hosts {
                        return Err(out_of_vls(request.most_vls()));
                    }
                    continue;
                };
                done[from.index()] |= 1 << layer;
                layers
                    .taken
                    .iter()
                    .take_while(|_| !symmetric)
                    .for_each(|turn| done[graph.link(turn.wanted).from.index()] |= 1 << layer);
                sls[target.address.index() * rows + from.index()] = Sl(layer as u8);
                for (a, b) in
                    [(from, target.switch), (target.switch, from)].into_iter().filter(|_| symmetric)
                {
                    targets[b.index()].iter().for_each(|to| {
                        sls[to.address.index() * rows + a.index()] = Sl(layer as u8)
                    });
                }
            }
        }
        if layers.turns.len() < 2 {
            return Ok(lfts.into());
        }
    }
    Ok(Routing::new(lfts, by_source_switch(request, sls), Default::default()))
}

/// From SLs indexed by `address * switches + switch`.
pub(crate) fn by_source_switch(request: &Request, sls: Vec<Sl>) -> PathSls {
    let row = |end| request.fabric.attachment(end).map_or(0, |(switch, _)| switch.index() as u32);
    PathSls::PerPair {
        row_of: request.fabric.endpoints().map(row).collect(),
        rows: request.graph.switches().len(),
        sls,
    }
}

pub(crate) fn out_of_vls(most: usize) -> Diagnostic {
    let message =
        format!("these routes cannot be made safe on {}", hopweave_model::counted(most, "VL"));
    Diagnostic::error(
        "route::out-of-vls",
        message,
        "allow more with --vls, or use weave or nue, which need only one",
    )
}
