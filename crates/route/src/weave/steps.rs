//! The flows that each step of each collective puts on each link, and what one more costs.
//!
//! A step takes as long as its busiest link. So a flow is dear where it would raise that peak,
//! and where it stands at a peak that few links share, since moving those would shorten the step.

use std::ops::Range;

use hopweave_model::{Collective, EndpointId, Lfts, LinkId, Ranking, SwitchId, most_common};

use crate::Request;
use crate::column::onward_links;

/// The most counts to hold, one byte each. That is enough for a tree of 8,000 hosts.
const MOST_COUNTS: usize = 300_000_000;
/// A count fits a byte, with room to rise during a pass.
const MOST_FLOWS: u8 = 240;

/// One collective among one set of groups of ranks.
struct Series {
    collective: Collective,
    /// The place of its ranking in [`Steps::rankings`].
    ranking: usize,
    steps: Range<usize>,
}

struct Ranks {
    /// By group and rank: the switch.
    switches: Vec<Vec<SwitchId>>,
    /// By host: its group and rank.
    places: Vec<Option<(usize, usize)>>,
}

/// The price of one more flow of a step, by how far a link's count is above `free`.
#[derive(Clone, Copy, Default)]
struct Toll {
    free: u8,
    prices: [f32; 5],
}

/// The busiest links of one class in one step.
#[derive(Clone, Copy, Default)]
struct Peak {
    flows: u8,
    links: u32,
}

/// All steps of all collectives.
pub(super) struct Steps<'a> {
    request: &'a Request<'a>,
    rankings: Vec<Ranks>,
    series: Vec<Series>,
    width: usize,
    /// By link and then step.
    counts: Vec<u8>,
    /// By link: the place of its rate in `capacities`.
    class_of: Vec<u8>,
    /// The flows that a link of each rate carries at the usual host's rate.
    capacities: Vec<f32>,
    /// By class and then step.
    peaks: Vec<Peak>,
    tolls: Vec<Toll>,
    /// By step: its time, as a multiple of that on an idle fabric.
    times: Vec<f32>,
}

impl<'a> Steps<'a> {
    /// Returns `None` for a fabric that is too large, or has no links.
    pub fn new(request: &'a Request) -> Option<Self> {
        let Request { fabric, graph, .. } = request;
        let mut rankings = Vec::new();
        let mut series = Vec::new();
        let mut width = 0;
        for (_, groups) in Ranking::all(fabric) {
            let mut places = vec![None; fabric.hosts().len()];
            for (group, ranks) in groups.iter().enumerate() {
                for (rank, host) in ranks.iter().enumerate() {
                    places[host.index()] = Some((group, rank));
                }
            }
            for collective in Collective::ALL {
                let steps = groups.iter().map(|ranks| collective.steps(ranks.len())).max()?;
                series.push(Series {
                    collective,
                    ranking: rankings.len(),
                    steps: width..width + steps,
                });
                width += steps;
            }
            let switch_of = |&host: &EndpointId| Some(fabric.attachment(host)?.0);
            let switches = groups.iter().map(|ranks| ranks.iter().map(switch_of).collect());
            rankings.push(Ranks { switches: switches.collect::<Option<_>>()?, places });
        }
        series.retain(|series| !series.steps.is_empty());
        if !(1..=MOST_COUNTS).contains(&(width * graph.links().len())) {
            return None;
        }

        let usual = most_common(fabric.hosts().map(|host| fabric.line_rate(host, host)))?;
        let rates = Vec::from_iter(graph.links().map(|link| fabric.rate(graph.link(link).port)));
        let mut classes = rates.clone();
        classes.sort_unstable();
        classes.dedup();
        let class_of = rates.iter().map(|rate| classes.partition_point(|c| c < rate) as u8);
        Some(Self {
            request,
            rankings,
            series,
            width,
            counts: vec![0; width * rates.len()],
            class_of: class_of.collect(),
            capacities: classes.iter().map(|rate| (rate.gbps() / usual.gbps()) as f32).collect(),
            peaks: vec![Peak::default(); width * classes.len()],
            tolls: vec![Toll::default(); width * classes.len()],
            times: vec![1.0; width],
        })
    }

    /// Sets each switch's entry in `lists` to the steps at which it sends to a host.
    pub fn list(&self, host: EndpointId, lists: &mut [Vec<u32>]) {
        lists.iter_mut().for_each(Vec::clear);
        for &Series { collective, ranking, ref steps } in &self.series {
            let ranks = &self.rankings[ranking];
            let Some((group, rank)) = ranks.places[host.index()] else { continue };
            let switches = &ranks.switches[group];
            for step in 0..collective.steps(switches.len()) {
                if let Some(sender) = collective.sender(switches.len(), rank, step) {
                    lists[switches[sender].index()].push((steps.start + step) as u32);
                }
            }
        }
    }

    /// Counts the flows under these tables, and returns each collective's time. Returns `None` if
    /// a link has too many to count.
    pub fn count(&mut self, lfts: &Lfts) -> Option<Vec<f32>> {
        let Request { fabric, graph, .. } = self.request;
        let mut lists = vec![Vec::new(); graph.switches().len()];
        self.counts.fill(0);
        for host in fabric.hosts() {
            self.list(host, &mut lists);
            for (switch, steps) in graph.switches().zip(&lists).filter(|(_, s)| !s.is_empty()) {
                for link in onward_links(graph, lfts.column(host.into()), switch) {
                    self.shift(link, steps, 1);
                }
            }
        }
        self.measure()
    }

    /// Adds a flow in each of these steps to a link, or takes it off.
    #[inline]
    pub fn shift(&mut self, link: LinkId, steps: &[u32], by: i8) {
        let counts = &mut self.counts[link.index() * self.width..][..self.width];
        for &step in steps {
            counts[step as usize] = counts[step as usize].saturating_add_signed(by);
        }
    }

    /// Finds the peaks, and returns each collective's time.
    pub fn measure(&mut self) -> Option<Vec<f32>> {
        let width = self.width;
        let mut most = vec![0_u8; self.peaks.len()];
        let mut links = vec![0_u32; self.peaks.len()];
        let rows = || self.counts.chunks(width).zip(&self.class_of);
        for (row, &class) in rows() {
            let most = &mut most[usize::from(class) * width..];
            most.iter_mut().zip(row).for_each(|(most, &count)| *most = count.max(*most));
        }
        for (row, &class) in rows() {
            let first = usize::from(class) * width;
            for ((links, most), count) in links[first..].iter_mut().zip(&most[first..]).zip(row) {
                *links += u32::from(count == most);
            }
        }
        self.times.fill(1.0);
        for (index, peak) in self.peaks.iter_mut().enumerate() {
            *peak = Peak { flows: most[index], links: links[index] };
            let time = &mut self.times[index % width];
            *time = time.max(f32::from(peak.flows) / self.capacities[index / width]);
        }
        let time = |series: &Series| {
            self.times[series.steps.clone()].iter().sum::<f32>() / series.steps.len() as f32
        };
        most.iter().all(|&most| most <= MOST_FLOWS).then(|| self.series.iter().map(time).collect())
    }

    pub fn collectives(&self) -> impl Iterator<Item = Collective> {
        self.series.iter().map(|series| series.collective)
    }

    /// Sets the tolls by the last peaks, with a price for each collective's time.
    pub fn set_tolls(&mut self, prices: &[f32]) {
        for (series, price) in self.series.iter().zip(prices) {
            let price = price / series.steps.len() as f32;
            for step in series.steps.clone() {
                let time = self.times[step];
                let peaks =
                    || self.peaks.iter().skip(step).step_by(self.width).zip(&self.capacities);
                let at_peak = peaks().filter(|(peak, room)| f32::from(peak.flows) / *room >= time);
                let links: u32 = at_peak.map(|(peak, _)| peak.links).sum();
                let pull = 1.0 / links.max(1) as f32;
                for (class, &room) in self.capacities.iter().enumerate() {
                    // The most flows that do not lengthen the step.
                    let fitting = (time * room + 0.001).min(MOST_FLOWS.into()) as u8;
                    let toll = |flows: u8| {
                        let load = f32::from(flows) / room;
                        price
                            * (pull * (load - 1.0).clamp(0.0, 1.0 / room) + (load - time).max(0.0))
                    };
                    let free = fitting.saturating_sub(1);
                    let [peak, above, far] = [1, 2, 3].map(|more| toll(free + more));
                    let prices = [0.0, peak, above, far, f32::INFINITY];
                    self.tolls[class * self.width + step] = Toll { free, prices };
                }
            }
        }
    }

    /// The price of a flow in each of these steps on a link, which may have them already.
    #[inline]
    pub fn price(&self, link: LinkId, steps: &[u32], has_them: bool) -> f32 {
        let counts = &self.counts[link.index() * self.width..][..self.width];
        let tolls =
            &self.tolls[usize::from(self.class_of[link.index()]) * self.width..][..self.width];
        let price = |&step: &u32| {
            let toll = &tolls[step as usize];
            let above = (counts[step as usize] + u8::from(!has_them)).saturating_sub(toll.free);
            toll.prices[usize::from(above).min(4)]
        };
        steps.iter().map(price).sum()
    }
}
