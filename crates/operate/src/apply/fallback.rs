//! What OpenSM routes with once our file is gone. It tries its engines in turn, and runs minhop in
//! silence when all refuse the fabric, so the name in its options proves nothing.

use std::collections::BTreeMap;
use std::path::Path;

use hopweave_audit::{Assessment, ChangeReport, Safety, Scorer, Verdict};
use hopweave_formats::Engines;
use hopweave_load::{Loaded, Manager};
use hopweave_model::{Diagnostic, Far, Graph, Lfts, NodeKind, Routing, SwitchId, UNREACHED};
use hopweave_route::{Ftree, MinHop, Nue, RoutingEngine};
use serde::Serialize;

use super::{Attached, kept};

/// Options under which OpenSM's minhop chooses other ports than ours does.
const MINHOP_FILES: [&str; 5] = [
    "hop_weights_file",
    "port_prof_ignore_file",
    "port_search_ordering_file",
    "guid_routing_order_file",
    "lid_matrix_dump_file",
];

/// Where a fallback's tables come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// They are installed now.
    Switches,
    /// They were read before, from this run of OpenSM on this cabling.
    Kept,
    /// They are worked out by OpenSM's rules.
    Estimate,
    /// They are not known.
    Unknown,
}

/// What OpenSM routes with once the file is gone.
#[derive(Clone, Debug, Serialize)]
pub struct Fallback {
    /// The engine that will really run, as far as that can be told.
    pub engine: String,
    /// Where `tables` come from.
    pub source: Source,
    /// On one VL: connections keep SL 0 across the change.
    pub verdict: Verdict,
    /// The figures of its tables.
    pub tables: Option<Assessment>,
    /// From the new tables to those. OpenSM makes it in one go.
    pub change: Option<ChangeReport>,
}

/// What OpenSM's ftree makes of a fabric, without a file of roots.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tree {
    /// It takes the fabric, and every shortest path between hosts goes up and then down.
    Pure,
    /// It takes the fabric, though not every top switch reaches every leaf.
    Odd,
    Refused,
}

/// OpenSM takes every switch with an adapter or a SHARP node for a leaf. It wants 2 to 8 levels, no
/// cable within a level, and the switches of each level cabled alike.
fn tree_of(subnet: &Loaded) -> Tree {
    let fabric = &subnet.fabric;
    let graph = Graph::new(fabric);
    let is_adapter = |port| match fabric.far(port) {
        Far::Endpoint(end) => fabric.node(fabric.node_of(end)).kind != NodeKind::Router,
        _ => false,
    };
    let leaves: Vec<_> =
        fabric.switches().filter(|&switch| fabric.ports_of(switch).any(is_adapter)).collect();
    let (heights, _) = graph.search(leaves.iter().copied());
    let height = |switch: SwitchId| heights[switch.index()];
    let top = heights.iter().copied().max().unwrap_or(UNREACHED);
    // By level and direction: the cables to each neighbour that way.
    let mut bundles_by_level = BTreeMap::new();
    for switch in graph.switches() {
        for is_up in [true, false] {
            let mut cables = BTreeMap::<SwitchId, usize>::new();
            for next in
                graph.neighbours(switch).filter(|&next| (height(next) > height(switch)) == is_up)
            {
                *cables.entry(next).or_default() += 1;
            }
            let is_flat = cables.keys().any(|&next| height(next) == height(switch));
            let bundles: Vec<_> = cables.into_values().collect();
            let is_uneven = bundles.iter().any(|&cables| cables != bundles[0]);
            if is_flat
                || is_uneven
                || *bundles_by_level.entry((height(switch), is_up)).or_insert(bundles.clone())
                    != bundles
            {
                return Tree::Refused;
            }
        }
    }
    if !(1..8).contains(&top) {
        return Tree::Refused;
    }
    let reaches_all = |root| {
        let (hops, _) = graph.search([root]);
        leaves.iter().all(|leaf| hops[leaf.index()] == top)
    };
    if graph.switches().filter(|&switch| height(switch) == top).all(reaches_all) {
        Tree::Pure
    } else {
        Tree::Odd
    }
}

/// The engine that OpenSM will run on this cabling, and tables that are safe only if that engine's
/// are. There are no tables where its rules are not known well enough.
fn foresee(subnet: &Loaded, manager: &Manager, new: &Lfts) -> (String, Vec<Lfts>) {
    let conf = &manager.conf;
    let engines = conf.engines();
    let is_upstream = conf.is_for_nvidia == Some(false);
    let has_roots = conf.get("root_guid_file").is_some();
    let tree = tree_of(subnet);
    let refuses = |name: &str| match name {
        "ftree" => subnet.lids.lmc() > 0 || (tree == Tree::Refused && !has_roots),
        name => is_upstream && !Engines::is_upstream(name),
    };
    let default = engines.first().filter(|_| engines.listed().is_empty());
    let mut tried = engines
        .listed()
        .into_iter()
        .chain(default)
        .chain(engines.ends_in_minhop().then_some("minhop"));
    let Some(engine) = tried.find(|name| !refuses(name)) else {
        return ("none".into(), Vec::new());
    };

    let is_minhop_ours = MINHOP_FILES.iter().all(|key| conf.get(key).is_none())
        && conf.number("scatter_ports").unwrap_or(0) == 0
        && !conf.is_on("port_shifting");
    let is_pure = tree == Tree::Pure && !has_roots;
    let tables = || {
        let request = subnet.request().ok()?;
        let route =
            |engine: &dyn RoutingEngine| engine.route(&request).ok().map(|routing| routing.lfts);
        Some(match engine {
            // It routes afresh when the cabling changes, and otherwise keeps what it can of our
            // tables.
            "minhop" if is_minhop_ours || is_pure => {
                vec![route(&MinHop)?, MinHop::keeping(&request, new).ok()?]
            }
            "ftree" if is_pure => vec![route(&Ftree)?],
            "updn" | "dnup" | "sssp" | "dfsssp" | "lash" | "dor" if is_pure => {
                vec![route(&MinHop)?]
            }
            // On one VL, nue keeps its routes free of loops on any cabling.
            "nue" if engines.with_path_sls().is_none() => vec![route(&Nue)?],
            _ => Vec::new(),
        })
    };
    (engine.to_owned(), tables().unwrap_or_default())
}

impl Fallback {
    pub(super) fn new(
        attached: &Attached,
        manager: &Manager,
        state: &Path,
        new: &Lfts,
        scorer: &Scorer,
    ) -> Self {
        let subnet = &attached.subnet;
        let (engine, foreseen) = foresee(subnet, manager, new);
        let unknown = |engine| Self {
            engine,
            source: Source::Unknown,
            verdict: Verdict::Unknown,
            tables: None,
            change: None,
        };
        if engine == "none" || manager.conf.engines().adaptive() == Some(&engine) {
            return unknown(engine);
        }
        let seen = kept::of_fallback(attached, manager, state);
        // Options that were edited since OpenSM started do not tell what it runs, so alone they
        // prove nothing.
        let is_proof = seen.is_some() || !manager.has_newer_options();
        let candidates =
            seen.into_iter().chain(foreseen.into_iter().map(|lfts| (Source::Estimate, lfts)));
        let assess = |(source, lfts): (Source, Lfts)| {
            (source, scorer.assess(&Routing::from(lfts.clone()).into()), lfts)
        };
        // The first of the worst.
        let worst =
            candidates.map(assess).reduce(|a, b| if b.1.verdict > a.1.verdict { b } else { a });
        match worst {
            Some((source, tables, lfts)) if is_proof || tables.is_broken() => Self {
                engine,
                source,
                verdict: tables.verdict,
                change: tables.is_safe().then(|| ChangeReport::new(&subnet.fabric, new, &lfts)),
                tables: Some(tables),
            },
            _ => unknown(engine),
        }
    }

    /// A warning unless the fallback's tables are proved safe. It stops a change, unless the user
    /// has accepted it.
    pub(super) fn doubt(&self, subnet: &Loaded, manager: &Manager) -> Option<Diagnostic> {
        let engine = &self.engine;
        let engines = manager.conf.engines();
        let instead = engines
            .first()
            .filter(|first| first != engine)
            .map(|first| format!(" in place of {first}"));
        let runs = format!(
            "at its next sweep, OpenSM will route with {engine}{}",
            instead.unwrap_or_default()
        );
        let list = format!("{},{}", engines.file_engine().unwrap_or("file"), subnet.safe_engines());
        let remedy = manager.lines_to_set("", &[("routing_engine", list)]).help;
        let accept = "or accept the risk with --allow-unsafe-fallback";
        match &self.tables {
            Some(tables) if tables.is_safe() => None,
            Some(tables) => Some(Diagnostic::warning(
                "fallback::unsafe",
                format!("{runs}, whose tables are NOT SAFE on one VL: {}", tables.hosts.phrase()),
                format!("{remedy}; {accept}"),
            )),
            None => Some(Diagnostic::warning(
                "fallback::unknown",
                format!("{runs}, whose tables are not known"),
                format!(
                    "run hopweave release, after which they can be read and proved; or {remedy}; \
                     {accept}"
                ),
            )),
        }
    }

    /// A warning if the tables at both ends are safe, and a mixture of them is not.
    pub(super) fn hazard_of_change(&self) -> Option<Diagnostic> {
        self.change.as_ref().filter(|change| change.safety != Safety::AnyOrder)?;
        Some(Diagnostic::warning(
            "fallback::change",
            format!(
                "the change back to the fallback engine, {}, can deadlock or lose packets while \
                 OpenSM makes it",
                self.engine
            ),
            "hopweave rollback goes back in proved stages; to keep the tables, run hopweave plugin",
        ))
    }
}
