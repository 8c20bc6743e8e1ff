//! The page of the whole fabric.

use std::collections::BTreeSet;

use askama::Template;
use hopweave_model::{Diagnostic, EndpointId, Far, PortId, SwitchId, counted};
use hopweave_monitor::{Event, History, JobRun, Kind, LinkView, View};

use super::Visit;
use super::text::{about, percent};
use super::visit::ROWS;

/// The classes of the map.
const LEGEND: [&str; 6] =
    ["idle or unknown", "up to 30% busy", "up to 60%", "above that", "waits", "a finding"];

/// The findings that the page shows before their list is opened.
const FINDINGS: usize = 8;
/// Up to this many cables are all drawn. Of more, only the worst [`FEW_CABLES`].
const ALL_CABLES: usize = 700;
const FEW_CABLES: usize = 150;
/// An open list of links or events has at most this many rows, which a browser still lays out
/// within a second.
const MOST_ROWS: usize = 5000;

struct Square {
    id: usize,
    x: f64,
    y: f64,
    class: usize,
    name: String,
    title: String,
    href: String,
    is_found: bool,
}

struct Stroke {
    id: usize,
    from: (f64, f64),
    to: (f64, f64),
    class: usize,
    link: LinkView,
}

#[derive(Template)]
#[template(path = "live/overview.html")]
struct Page<'a> {
    visit: &'a Visit<'a>,
    view: &'a View,
    /// What the search has found: nodes, each with its address, and jobs.
    nodes: Vec<(String, String)>,
    runs: Vec<JobRun>,
    squares: Vec<Square>,
    strokes: Vec<Stroke>,
    is_whole: bool,
    links: Vec<LinkView>,
    used_links: usize,
    events: Vec<Event>,
}

fn whole(number: &Option<f64>) -> String {
    number.map(|number| format!("{number:.0}")).unwrap_or_default()
}

/// How hot each port is: percents of load, and above those the two marks.
struct Heat(Vec<u8>);

impl Heat {
    const WAITS: u8 = 101;
    const NAMED: u8 = 102;

    fn new(visit: &Visit) -> Self {
        let snapshot = visit.snapshot;
        let of_loads = snapshot.loads.iter().map(|load| match load.waits() {
            true => Self::WAITS,
            false => (100.0 * load.busy.unwrap_or(0.0)).round() as u8,
        });
        let mut heat = Vec::from_iter(of_loads);
        let findings =
            snapshot.view.findings.iter().filter(|own| own.kind != Kind::SaturatedCounter);
        for link in findings.flat_map(|finding| &finding.ports) {
            if let Some(port) = snapshot.topology.port(&link.guid, link.port) {
                heat[port.index()] = Self::NAMED;
            }
        }
        Self(heat)
    }

    fn of(&self, port: PortId) -> u8 {
        self.0[port.index()]
    }

    fn class(heat: u8) -> usize {
        [1, 31, 61, Self::WAITS, Self::NAMED].iter().filter(|&&from| heat >= from).count()
    }
}

fn squares(visit: &Visit, heat: &Heat, found: &[EndpointId]) -> Vec<Square> {
    let fabric = &visit.snapshot.topology.fabric;
    let switch_of = |&endpoint: &EndpointId| {
        let own = fabric.as_switch(fabric.node_of(endpoint));
        own.or_else(|| Some(fabric.attachment(endpoint)?.0))
    };
    let found = BTreeSet::from_iter(found.iter().filter_map(switch_of));
    let square = |switch: SwitchId| {
        let ends = fabric
            .ports_of(switch)
            .flat_map(|port| fabric.port(port).peer.into_iter().chain([port]));
        let class = Heat::class(ends.map(|port| heat.of(port)).max().unwrap_or(0));
        let node = fabric.node(switch);
        let cell = &visit.atlas.map.cells[switch.index()];
        Square {
            id: switch.index(),
            x: cell.x,
            y: cell.y,
            class,
            name: node.short_name().to_owned(),
            title: format!("{}: {}", node.name, LEGEND[class]),
            href: visit.href("node", &[("name", &node.guid.to_string())]),
            is_found: found.contains(&switch),
        }
    };
    fabric.switches().map(square).collect()
}

/// The cables to draw, the hottest last so that they lie on top, and whether those are all.
fn strokes(visit: &Visit, heat: &Heat) -> (Vec<Stroke>, bool) {
    let fabric = &visit.snapshot.topology.fabric;
    let trunks = fabric.cables().filter(|&(near, _)| fabric.is_trunk(near));
    let mut ports = Vec::from_iter(
        trunks.map(|(near, far)| if heat.of(far) > heat.of(near) { far } else { near }),
    );
    let is_whole = ports.len() <= ALL_CABLES;
    // Equal cables are taken from all over the fabric, and not all from its first switch.
    ports.sort_by_key(|&port| {
        (Heat::class(heat.of(port)), (port.index() as u32).wrapping_mul(0x9E37_79B9))
    });
    let stroke = |&port: &PortId| {
        let Far::Switch(far) = fabric.far(port) else { return None };
        Some(Stroke {
            id: port.index(),
            from: visit.atlas.centre(fabric.as_switch(fabric.port(port).node)?),
            to: visit.atlas.centre(far),
            class: Heat::class(heat.of(port)),
            link: visit.snapshot.link(port),
        })
    };
    let first = if is_whole { 0 } else { ports.len() - FEW_CABLES };
    (ports[first..].iter().filter_map(stroke).collect(), is_whole)
}

pub(crate) fn overview_page(visit: &Visit, history: &History) -> Result<String, Diagnostic> {
    let snapshot = visit.snapshot;
    let fabric = &snapshot.topology.fabric;
    let view = &snapshot.view;
    let sought = visit.get("q");
    let found = visit.atlas.search(sought);
    let node = |&endpoint: &EndpointId| {
        let guid = fabric.endpoint(endpoint).guid.to_string();
        (fabric.endpoint_name(endpoint), visit.href("node", &[("name", &guid)]))
    };
    let heat = Heat::new(visit);
    let (strokes, is_whole) = strokes(visit, &heat);
    let busiest = snapshot.busiest();
    let shown = busiest.iter().take(visit.shown("links", ROWS).min(MOST_ROWS));
    let page = Page {
        visit,
        view,
        nodes: found.iter().map(node).collect(),
        runs: if sought.is_empty() { Vec::new() } else { history.jobs_named(sought, MOST_ROWS)? },
        squares: squares(visit, &heat, &found),
        strokes,
        is_whole,
        links: shown.map(|&port| snapshot.link(port)).collect(),
        used_links: busiest.len(),
        events: match visit.is_open("events") && view.recording {
            true => history.events(view.time, MOST_ROWS)?,
            false => view.events.clone(),
        },
    };
    Ok(page.to_string())
}
