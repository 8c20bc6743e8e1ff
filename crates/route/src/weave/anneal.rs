//! Prices collectives. Balanced tables are annealed until few steps have a link that stands out.
//!
//! Balance alone does not protect collectives: it counts the routes on a link, and not which of
//! them run at the same time.

use hopweave_model::{Collective, Lfts};
use libm::{logf, powf};

use super::freedom::Freedom;
use super::mover::Mover;
use super::steps::Steps;
use crate::Request;
use crate::climb::group;
use crate::loads::Loads;
use crate::plane::{Senders, add_loads, base_loads};
use crate::request::Target;

/// The part by which a figure may be worse than the floor's. `tune` allows a little more.
const MARGIN: f32 = 1.015;
/// The same for collisions. Random permutations slow by about a quarter of their rise.
const COLLISION_MARGIN: f32 = 1.04;

/// One cooling.
#[derive(Clone, Copy)]
struct Round {
    /// The weight of collisions, beside 1 for the time of shifts. A high one keeps the routes to a
    /// host merged, which random traffic needs.
    collisions: f32,
    /// The moves by which a link may come to stand above the busiest of the start.
    room: f32,
    /// The heat at its start. At 1, chance raises the collisions by about a tenth.
    heat: f32,
    /// It ends after this many passes, if its work lasts so long.
    passes: f32,
}

/// Most fabrics have work for the first alone. Small ones also try bolder ones.
const ROUNDS: [Round; 5] = [
    Round { collisions: 8.0, room: 1.0, heat: 1.0, passes: 24.0 },
    Round { collisions: 2.0, room: 1.0, heat: 4.0, passes: 40.0 },
    Round { collisions: 1.0, room: 2.0, heat: 10.0, passes: 80.0 },
    Round { collisions: 8.0, room: 1.0, heat: 2.0, passes: 80.0 },
    Round { collisions: 1.0, room: 1.0, heat: 20.0, passes: 80.0 },
];

/// What tables are judged by. Lower is better in each.
#[derive(Clone)]
struct Figures {
    /// Of each collective, as a multiple of that on an idle fabric.
    times: Vec<f32>,
    collisions: f32,
    top: f32,
}

impl Figures {
    fn new(times: Vec<f32>, loads: &Loads) -> Self {
        Self { times, collisions: (loads.collisions as f32).max(1.0), top: loads.max().max(1.0) }
    }
}

/// What the search aims at.
struct Aims {
    start: Figures,
    floor: Option<Figures>,
    /// By link: the most routes that keep the busiest link within the floor's.
    most_routes: Vec<u32>,
    /// Of each collective.
    weights: Vec<f32>,
}

impl Aims {
    /// The parts by which each collective's time, and the collisions, are worse than the floor's.
    fn shortfalls(&self, figures: &Figures) -> (Vec<f32>, f32) {
        let floor = self.floor.as_ref();
        let over =
            |value: f32, most: Option<f32>| most.map_or(0.0, |most| (value / most - 1.0).max(0.0));
        let time =
            |series: usize| over(figures.times[series], floor.map(|f| MARGIN * f.times[series]));
        let collisions = over(figures.collisions, floor.map(|f| COLLISION_MARGIN * f.collisions));
        ((0..figures.times.len()).map(time).collect(), collisions)
    }

    /// Lower is better. It sums relative changes, and charges for any figure that gets worse.
    fn score(&self, figures: &Figures) -> f32 {
        let mut score = 3.0 * logf(figures.collisions / self.start.collisions)
            + 0.2 * logf(figures.top / self.start.top);
        for ((time, first), weight) in
            figures.times.iter().zip(&self.start.times).zip(&self.weights)
        {
            // What runs at full rate is never traded.
            let charge = if *first == 1.0 { 100.0 } else { 3.0 };
            score += weight * logf(time / first) + charge * (time / first - 1.0).max(0.0);
        }
        let (times, collisions) = self.shortfalls(figures);
        let missed = times.into_iter().chain([collisions / 4.0]).filter(|&part| part > 0.0);
        score + missed.map(|part| 1.0 + 30.0 * part).sum::<f32>()
    }
}

struct Search<'a> {
    request: &'a Request<'a>,
    mover: Mover<'a>,
    aims: Aims,
    targets: Vec<Target>,
    /// Whether the busiest link may get a little busier.
    has_slack: bool,
    /// Of the tables as they are now.
    figures: Figures,
    best: (f32, Lfts),
}

/// The work for a fabric of this many hosts: about half a second's for some hundreds, and two
/// passes for thousands, which gain nearly all that there is.
pub(super) fn full_work(request: &Request) -> u64 {
    let hosts = request.fabric.hosts().len() as u64;
    let small = (500_000 * hosts).min(160_000_000);
    small.max((220 * hosts * hosts).min(240_000_000)).max(36 * hosts * hosts)
}

/// Moves the routes to the base LIDs of compute nodes. With earlier tables, an entry that they
/// have moves only for a clear gain. Does nothing on a fabric that is too large.
pub(super) fn anneal(
    request: &Request,
    senders: &Senders,
    freedom: &Freedom,
    work: u64,
    lfts: &mut Lfts,
) {
    let is_as_before = |previous: &Lfts| {
        request.fabric.hosts().all(|host| previous.column(host.into()) == lfts.column(host.into()))
    };
    if work == 0 || request.previous.is_some_and(is_as_before) {
        return;
    }
    let Some(mut search) = Search::new(request, senders, freedom, lfts) else { return };
    let loads = search.mover.loads.clone();
    for round in ROUNDS {
        let left = work.saturating_sub(search.mover.work);
        if 4 * left < work || search.is_ideal() || search.cool(round, &loads, left, lfts).is_none()
        {
            break;
        }
    }
    *lfts = search.best.1;
}

impl<'a> Search<'a> {
    fn new(
        request: &'a Request,
        senders: &'a Senders,
        freedom: &'a Freedom,
        lfts: &Lfts,
    ) -> Option<Self> {
        let Request { fabric, graph, .. } = request;
        let mut targets = request.targets().concat();
        targets.retain(|target| target.offset == 0 && request.class_of(target.endpoint) == 0);
        let loads_of = |lfts: &Lfts| {
            let mut loads = Loads::new(fabric, graph);
            add_loads(graph, targets.iter().copied(), senders, lfts, &mut loads);
            loads
        };
        let mut steps = Steps::new(request)?;
        let loads = loads_of(lfts);
        let busiest = |loads: &Loads| loads.routes().iter().copied().max().unwrap_or(0) as f32;
        let mut most_routes = vec![u32::MAX; graph.links().len()];
        let mut floor = None;
        if let Some(tables) = request.floor {
            let most = MARGIN * busiest(&base_loads(request, senders, tables));
            let all = base_loads(request, senders, lfts);
            // Tables with a credit loop or more lanes may be out of reach, and are then no guide.
            if busiest(&all) <= 1.1 * most {
                // Routes to storage stay where they are, and take their part of the room.
                let fixed = all.routes().iter().zip(loads.routes()).map(|(all, own)| all - own);
                most_routes = fixed.map(|fixed| (most as u32).saturating_sub(fixed)).collect();
                floor = steps.count(tables).map(|times| Figures::new(times, &loads_of(tables)));
            }
        }
        let start = Figures::new(steps.count(lfts)?, &loads);
        // Recursive doubling has few steps, each of which would otherwise outweigh many shifts.
        let weight =
            |collective| if collective == Collective::RecursiveDoubling { 0.5 } else { 1.0 };
        let weights = steps.collectives().map(weight).collect();
        let aims = Aims { start: start.clone(), floor, most_routes, weights };
        let score = if fits(&loads, &aims.most_routes) { aims.score(&start) } else { f32::MAX };
        let has_slack = request.previous.is_none() && matches!(freedom, Freedom::Tree(_));
        let mut mover = Mover::new(request, senders, freedom, steps, loads);
        // Collectives may add a little to a repair, which is to change few entries.
        mover.changes_left = request.previous.map_or(0, |old| 24 + lfts.changes_from(old) / 16);
        Some(Self {
            request,
            mover,
            aims,
            targets,
            has_slack,
            figures: start,
            best: (score, lfts.clone()),
        })
    }

    /// Whether the tables are as good as on an intact tree, where any move would slow some shift.
    fn is_ideal(&self) -> bool {
        let mut series = self.mover.steps.collectives().zip(&self.aims.start.times);
        self.best.0 == 0.0
            && series.all(|(collective, &time)| collective != Collective::Shifts || time == 1.0)
    }

    /// `first` has the loads of the start. Returns `None` if the steps can no longer be counted.
    fn cool(&mut self, round: Round, first: &Loads, work: u64, lfts: &mut Lfts) -> Option<()> {
        let Self { request, mover, aims, .. } = self;
        let graph = &request.graph;
        let hosts = request.fabric.hosts().len() as f32;
        let group = group(request);
        let slack = (1.001 + round.room * group / aims.start.top).max(1.04);
        // A repair has used up its slack already, and off a tree the busiest link is far above the
        // rest, which leaves room enough.
        let room = first.limits(if self.has_slack { slack } else { 1.001 });
        mover.terms.limits = room.iter().zip(&aims.most_routes).map(|(a, b)| *a.min(b)).collect();
        // Chance disturbs every entry, so its weight is that of collisions, shared among them.
        let leaves = graph.switches().filter(|&switch| graph.hosts(switch) > 0).count() as f32;
        let unit = 0.1 * round.collisions / (hosts * leaves);
        mover.terms.rest = 2.0 * unit;
        // A figure that stays short of the floor grows in weight, pass by pass.
        let mut urges = vec![1.0_f32; aims.weights.len()];
        let mut collision_urge = 1.0_f32;
        // The first pass is cold, and shows how many the work will allow. Few cannot undo heat.
        let mut heat = 0.0;
        let begun = mover.work;
        for pass in 0.. {
            let spent = (mover.work - begun) as f32;
            let progress = (spent / work as f32).max(pass as f32 / round.passes);
            if progress > 1.3 || progress >= 1.0 && fits(&mover.loads, &mover.terms.limits) {
                break;
            }
            if pass == 1 {
                heat = unit * round.heat * (work as f32 / spent / 30.0).min(1.0);
            }
            let (times, collisions) = aims.shortfalls(&self.figures);
            let each = urges.iter_mut().zip(times).chain([(&mut collision_urge, collisions)]);
            for (urge, shortfall) in each {
                *urge = (*urge * if shortfall > 0.0 { 1.4 } else { 0.95 }).clamp(1.0, 30.0);
            }
            let price = |((weight, urge), time)| weight * urge / time;
            let each = aims.weights.iter().zip(&urges).zip(&self.figures.times);
            mover.steps.set_tolls(&Vec::from_iter(each.map(price)));
            mover.terms.heat = heat * powf(0.1, progress);
            mover.terms.collision_price = collision_urge * round.collisions / aims.start.collisions;
            // A move over the limit starts at a third of a slower shift, and ends beyond reach.
            let most_urge = urges.iter().copied().fold(1.0, f32::max);
            let slower_shift = most_urge / (hosts * self.figures.times[0]);
            mover.terms.excess_price = 0.3 * powf(300.0, progress) * slower_shift / group;
            mover.terms.change_price = 0.2 * slower_shift;
            mover.pass(&self.targets, begun + 3 * work / 2, lfts);
            self.figures = Figures::new(mover.steps.measure()?, &mover.loads);
            mover.work += (graph.links().len() * request.fabric.hosts().len() / 8) as u64;
            let score = aims.score(&self.figures);
            if score < self.best.0 && fits(&mover.loads, &mover.terms.limits) {
                self.best = (score, lfts.clone());
            }
        }
        Some(())
    }
}

fn fits(loads: &Loads, limits: &[u32]) -> bool {
    loads.routes().iter().zip(limits).all(|(routes, most)| routes <= most)
}
