//! The page of a switch, a host or a port.

use std::sync::Arc;

use askama::Template;
use hopweave_model::{Diagnostic, Directory, PortId, as_text, cables_named};
use hopweave_monitor::{Finding, History, Job, Key, LinkView, Topology};

use super::Visit;
use super::text::percent;

const LONGEST_NAME: usize = 200;

/// The ports that a name stands for.
pub(crate) struct Place {
    /// The cabling that has them, which is an earlier one if they have gone.
    topology: Arc<Topology>,
    ports: Vec<PortId>,
    gone_since: Option<f64>,
}

/// A name's node and port number, if it is `NODE:NUMBER`.
fn node_and_number(name: &str) -> Option<(&str, u8)> {
    let (node, number) = name.rsplit_once(':').or(name.rsplit_once(" port "))?;
    Some((node, number.trim().parse().ok()?))
}

fn ports_named(topology: &Topology, name: &str) -> Result<Vec<PortId>, Diagnostic> {
    let fabric = &topology.fabric;
    // A port that has lost its cable has a past all the same.
    let by_number = node_and_number(name).and_then(|(node, number)| {
        topology.port(node, number).or_else(|| {
            let endpoint = Directory::new(fabric, fabric.endpoints()).find(node, "node").ok()?;
            fabric.port_at(fabric.node_of(endpoint), number)
        })
    });
    match by_number {
        Some(port) => Ok(vec![port]),
        None => Ok(cables_named(fabric, &[name.to_owned()])?.concat()),
    }
}

impl Place {
    pub fn find(
        topology: &Arc<Topology>,
        history: &History,
        name: &str,
    ) -> Result<Self, Diagnostic> {
        if !(1..LONGEST_NAME).contains(&name.len()) {
            let help = "name a switch, a host, SWITCH:NUMBER or GUID:NUMBER";
            return Err(Diagnostic::error("name::unknown", "nothing is named", help));
        }
        let error = match ports_named(topology, name) {
            Ok(ports) => return Ok(Self { topology: topology.clone(), ports, gone_since: None }),
            Err(error) if error.code == "name::unknown" => error,
            Err(error) => return Err(error),
        };
        let node = node_and_number(name).map_or(name, |(node, _)| node);
        let has_it = |topology: &Topology| ports_named(topology, name).ok();
        let Some((topology, ports, since)) = history.last_cabling_with(node, has_it)? else {
            return Err(error);
        };
        Ok(Self { topology, ports, gone_since: Some(since) })
    }

    /// The keys of its own ports, or of those at the far ends of their cables.
    pub fn keys(&self, are_far: bool) -> Vec<Key> {
        let end = |&port: &PortId| {
            if are_far { self.topology.fabric.port(port).peer } else { Some(port) }
        };
        self.ports.iter().filter_map(end).map(|port| self.topology.key(port)).collect()
    }
}

/// One cable, as seen from the place.
struct Row {
    name: String,
    link_type: String,
    sent: LinkView,
    /// The far end's name and direction, unless there is no cable.
    received: Option<(String, LinkView)>,
}

#[derive(Template)]
#[template(path = "live/place.html")]
struct Page<'a> {
    visit: &'a Visit<'a>,
    title: String,
    /// What it is, with its GUID.
    about: String,
    /// The node that has all its ports.
    owner: Option<String>,
    gone_since: Option<f64>,
    rows: Vec<Row>,
    findings: Vec<&'a Finding>,
    jobs: Vec<String>,
    /// The title and the source of each plot.
    plots: Vec<(String, String)>,
    /// Each counter's name, and its values here and at the far end.
    counters: Vec<(&'static str, [String; 2])>,
}

fn counters(visit: &Visit, port: PortId) -> Vec<(&'static str, [String; 2])> {
    let snapshot = visit.snapshot;
    let ends = [Some(port), snapshot.topology.fabric.port(port).peer];
    let value = |counter, end: Option<PortId>| {
        let reading = snapshot.frame.ports[end?.index()].get(counter)?;
        Some(format!("{}{}", reading.value, if reading.saturated { ", saturated" } else { "" }))
    };
    let all = hopweave_model::Counter::all()
        .map(|counter| (counter, ends.map(|end| value(counter, end))));
    let known = all.filter(|(_, values)| values.iter().any(Option::is_some));
    known.map(|(counter, values)| (counter.name(), values.map(Option::unwrap_or_default))).collect()
}

pub(crate) fn place_page(visit: &Visit, place: &Place) -> String {
    let Place { topology, ports, gone_since } = place;
    let snapshot = visit.snapshot;
    let fabric = &topology.fabric;
    let is_here = gone_since.is_none();
    let link = |port| match is_here {
        true => snapshot.link(port),
        false => LinkView::new(topology, port, Default::default()),
    };
    let is_one_node =
        ports.iter().all(|&port| fabric.port(port).node == fabric.port(ports[0]).node);
    let row = |&port: &PortId| Row {
        name: if is_one_node {
            fabric.port(port).number.to_string()
        } else {
            fabric.port_name(port)
        },
        link_type: fabric.port(port).link.to_string(),
        sent: link(port),
        received: fabric.port(port).peer.map(|peer| (fabric.port_name(peer), link(peer))),
    };
    let rows = Vec::from_iter(ports.iter().map(row));
    let is_own = |link: &LinkView| {
        let mut ends =
            rows.iter().flat_map(|row| row.received.iter().map(|far| &far.1).chain([&row.sent]));
        ends.any(|end| (&end.guid, end.port) == (&link.guid, link.port))
    };
    let node = ports.first().map(|&port| fabric.owner(port));
    let is_touched = |finding: &&Finding| {
        let is_named = |name: &String| node.is_some_and(|node| *name == node.name);
        let lost_cable = |link: &LinkView| {
            visit.page == "node" && node.is_some_and(|node| link.guid == node.guid.to_string())
        };
        finding.ports.iter().any(|link| is_own(link) || lost_cable(link))
            || finding.branches.iter().any(|(_, link)| is_own(link))
            || finding.senders.iter().any(is_named)
    };
    let name = visit.get("name");
    let title = match (node, &ports[..]) {
        (_, &[port]) if visit.page == "port" => fabric.link_name(port),
        (Some(node), _) if is_one_node => node.name.clone(),
        _ => as_text(name).into_owned(),
    };
    let both_ends = ports.iter().flat_map(|&port| fabric.port(port).peer.into_iter().chain([port]));
    let jobs = if is_here { snapshot.jobs_over(&Vec::from_iter(both_ends)) } else { Vec::new() };
    let plot =
        |title: String, end| (title, visit.href("api/history", &[("name", name), ("end", end)]));
    let mut plots = Vec::new();
    match &ports[..] {
        &[port] => {
            let ends = [Some(port), fabric.port(port).peer].into_iter().zip(["near", "far"]);
            for (port, end) in ends.filter_map(|(port, end)| Some((port?, end))) {
                plots.push(plot(
                    format!("What {} sends, and the errors that it counts", fabric.port_name(port)),
                    end,
                ));
            }
        }
        _ => {
            plots.push(plot(
                "The most that any port sends and waits, and all errors".into(),
                "near",
            ));
            plots.push(plot("The same at the far ends of its cables".into(), "far"));
        }
    }
    let about = node.filter(|_| is_one_node).map(|node| format!("{:?} {}", node.kind, node.guid));
    Page {
        visit,
        title,
        about: about.unwrap_or_default(),
        owner: node.filter(|_| is_one_node).map(|node| node.name.clone()),
        gone_since: *gone_since,
        findings: snapshot.view.findings.iter().filter(is_touched).collect(),
        jobs: jobs.into_iter().map(Job::title).collect(),
        plots,
        counters: if let (&[port], true) = (&ports[..], is_here) {
            counters(visit, port)
        } else {
            Vec::new()
        },
        rows,
    }
    .to_string()
}
