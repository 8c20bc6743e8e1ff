//! `probe plan`: which hosts can be tested, on which SL, and what their rounds cover.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hopweave_formats::{PortClass, as_cell, is_slurm_name};
use hopweave_load::{Folder, Installed, Loaded};
use hopweave_model::{Diagnostic, EndpointId, Machines, Sl, Vl, counted};
use serde::Serialize;

use super::files::{LISTS, NEXT, RECORD, RESULTS, Record, SCRIPT, Settings};
use super::net::{CableReport, Link, Net};
use super::rounds::{self, Cover};
use crate::slurm_nodes;

const UNREACHED: &str = "unreached.csv";

/// The choices of [`plan_probe`].
#[derive(Clone, Debug)]
pub struct ProbeOptions {
    /// The only servers to test: a list of hosts, a file of such lists, or `sinfo`.
    pub nodes: Option<String>,
    /// The most rounds, unless covering every cable takes more.
    pub rounds: usize,
    /// The SL of the runs. It is taken to be routed statically, unless OpenSM's options deny that.
    pub sl: Option<u8>,
    /// Whether to keep each pair's way back free too, for a benchmark that sends both ways.
    pub both_ways: bool,
    /// The length of each run.
    pub seconds: u64,
}

impl Default for ProbeOptions {
    fn default() -> Self {
        Self { nodes: None, rounds: 20, sl: None, both_ways: false, seconds: 5 }
    }
}

/// A cable that no pair can reach.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unreached {
    /// The cable.
    #[serde(flatten)]
    pub cable: CableReport,
    /// Why.
    pub reason: &'static str,
}

/// The result of [`plan_probe`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ProbePlan {
    /// The rounds.
    pub rounds: usize,
    /// The pairs of all rounds.
    pub pairs: usize,
    /// The host ports under test.
    pub hosts: usize,
    /// All cables of the fabric.
    pub cables: usize,
    /// Those that some pair crosses.
    pub covered: usize,
    /// Those of them that every pair crosses together with one same other cable.
    pub inseparable: usize,
    /// The others.
    pub unreached: Vec<Unreached>,
    /// The SL of the runs.
    pub sl: u8,
    /// Whether switches choose the routes on that SL, so that only hosts and leaves can be named.
    pub adaptive: bool,
    /// The script for `sbatch`.
    pub script: PathBuf,
}

/// The hosts that can run the benchmark with their servers' names, and why each other cannot.
type Hosts = (Vec<(EndpointId, String)>, BTreeMap<EndpointId, &'static str>);

fn hosts(subnet: &Loaded, options: &ProbeOptions) -> Result<Hosts, Diagnostic> {
    let fabric = &subnet.fabric;
    let nodes = options.nodes.as_deref().map(slurm_nodes).transpose()?;
    let has_lids = subnet.lids.all().next().is_some();
    let folded = |host| fabric.endpoint_name(host).to_lowercase();
    let mut bearers = BTreeMap::<_, usize>::new();
    fabric.hosts().for_each(|host| *bearers.entry(folded(host)).or_default() += 1);
    let mut tested = Vec::new();
    let mut left_out = BTreeMap::new();
    for machine in Machines::new(fabric).all {
        let name = machine.host_name().filter(|name| is_slurm_name(name));
        let node = nodes.as_ref().map_or(name, |nodes| nodes.name_of(name?));
        for &host in &machine.ports {
            let reason = match node {
                _ if name.is_none() => "its adapter has no usable host name",
                None => "its server is not among the given nodes",
                _ if bearers[&folded(host)] > 1 => "another adapter has the same description",
                _ if has_lids && subnet.lids.get(host).is_none() => "its adapter has no LID",
                Some(node) => {
                    tested.push((host, node.to_owned()));
                    continue;
                }
            };
            left_out.insert(host, reason);
        }
    }
    tested.sort();
    Ok((tested, left_out))
}

/// The SL of the runs, and whether it is routed adaptively.
fn service_level(subnet: &Loaded, wished: Option<u8>) -> (u8, bool) {
    let by_tables = subnet.installed.as_ref().is_some_and(|own| own.unknown_groups.is_some());
    let Some(conf) = subnet.conf.as_ref().filter(|_| subnet.engines.adaptive().is_some()) else {
        let is_adaptive = by_tables || subnet.adaptivity().is_some();
        return (wished.unwrap_or(0), is_adaptive && wished.is_none());
    };
    // Where adaptive routing is off, a hash of the packet may still choose the port.
    let hashed = conf.number("hbf_sl_mask").unwrap_or(0);
    let is_static = |sl: Sl| !subnet.engines.adapts_on(sl) && hashed >> sl.0 & 1 == 0;
    let is_carried = |sl: Sl| {
        [PortClass::Adapter, PortClass::Switch].iter().all(|&c| conf.sl2vl(c).get(sl) != Vl::DROP)
    };
    let first = Sl::ALL.into_iter().find(|&sl| is_static(sl) && is_carried(sl));
    let sl = wished.map(Sl).or(first).unwrap_or(Sl(0));
    (sl.0, !is_static(sl))
}

fn unreached(subnet: &Loaded, net: &Net, covers: &[Cover], hosts: &Hosts) -> Vec<Unreached> {
    let fabric = &subnet.fabric;
    let mut unreached = Vec::new();
    for (cable, (a, b)) in fabric.cables().enumerate() {
        if covers[2 * cable].runs + covers[2 * cable + 1].runs == 0 {
            let why = |port| hosts.1.get(&fabric.port(port).endpoint?).copied();
            let reason =
                why(a).or(why(b)).unwrap_or("no route between hosts under test crosses it");
            unreached.push(Unreached { cable: net.report(cable), reason });
        }
    }
    unreached
}

fn write_unreached(cables: &[Unreached], out: &mut dyn Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(["from", "from_port", "to", "to_port", "reason"])?;
    for Unreached { cable, reason } in cables {
        let [from_port, to_port] = [cable.from_port, cable.to_port].map(|port| port.to_string());
        let [from, to] = [&cable.from, &cable.to].map(|name| as_cell(name));
        csv.write_record([&from, &from_port, &to, &to_port, *reason])?;
    }
    csv.flush()
}

/// The cables that no result could tell from one other, in any direction that is tested.
fn inseparable(net: &Net, covers: &[Cover]) -> usize {
    let is_tied = |link: Link| {
        let [own, back] = [link, link.back()].map(|link| &covers[link.index()]);
        own.companions.iter().any(|cable| back.runs == 0 || back.companions.contains(cable))
    };
    net.links().step_by(2).filter(|&link| is_tied(link) || is_tied(link.back())).count()
}

fn prepare(out: &Path) -> Result<Folder, Diagnostic> {
    let results = out.join(RESULTS);
    if results.read_dir().is_ok_and(|mut files| files.next().is_some()) {
        let message = "this folder has results, which a new plan would misread";
        let error =
            Diagnostic::error("probe::has-results", message, "name a new folder with --out");
        return Err(error.in_file(results.display()));
    }
    Folder::prepare_for(out, RECORD, &[&LISTS[..], &[SCRIPT, UNREACHED]].concat())
}

/// Plans a probe of a subnet under its tables, and writes it into a folder.
pub fn plan_probe(
    subnet: &Loaded,
    options: &ProbeOptions,
    out: &Path,
) -> Result<(ProbePlan, Vec<Diagnostic>), Diagnostic> {
    let mut folder = prepare(out)?;
    let (sl, is_adaptive) = service_level(subnet, options.sl);
    let estimate;
    let installed = match &subnet.installed {
        Some(installed) => Some(installed),
        None if subnet.fabric.switches().len() == 0 => None,
        // Any shortest routes spread the pairs alike, and the judge does not rely on them.
        None if is_adaptive => {
            estimate = Installed::estimate(subnet)?;
            Some(&estimate)
        }
        None => {
            let message = "only the tables tell which cables a pair crosses";
            let help = "give --tables FILE or --plan DIR, or probe the fabric `live`";
            return Err(Diagnostic::error("probe::no-tables", message, help));
        }
    };
    let hosts = hosts(subnet, options)?;
    let no_pair = || {
        let help = "descriptions must be like \"node01 mlx5_0\", or come from --node-name-map; \
                    see that --nodes names such hosts, and that hopweave check finds routes";
        Diagnostic::error("probe::no-pair", "no two hosts can run the test", help)
            .in_file(&subnet.name)
    };
    if hosts.0.len() < 2 {
        return Err(no_pair());
    }
    let net = Net::new(subnet, installed.map(|installed| &installed.routing.lfts), &hosts.0);
    let ProbeOptions { both_ways, seconds, .. } = *options;
    let settings = Settings { seed: subnet.seed, sl, is_adaptive, both_ways, seconds };
    let (rounds, covers) = rounds::plan(&net, &settings, options.rounds);
    if rounds.is_empty() {
        return Err(no_pair());
    }
    let unreached = unreached(subnet, &net, &covers, &hosts);
    let plan = ProbePlan {
        rounds: rounds.len(),
        pairs: rounds.iter().map(Vec::len).sum(),
        hosts: net.hosts.len(),
        cables: net.cables.len(),
        covered: net.cables.len() - unreached.len(),
        inseparable: inseparable(&net, &covers),
        unreached,
        sl,
        adaptive: is_adaptive,
        script: out.join(SCRIPT),
    };
    folder.write(UNREACHED, |out| write_unreached(&plan.unreached, out))?;
    Record::new(settings, net, rounds).write(&mut folder)?;
    folder.commit_in_place_of(LISTS.iter().map(|name| format!("{NEXT}{name}")))?;
    let warnings = warnings(&plan, options);
    Ok((plan, warnings))
}

fn warnings(plan: &ProbePlan, options: &ProbeOptions) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    if plan.adaptive {
        let message = format!(
            "switches choose the routes on SL {}, so the judge can name hosts and leaves, and no \
             cable between switches",
            plan.sl
        );
        let help = "take an SL out of ar_sl_mask and hbf_sl_mask, and give --opensm-conf or --sl";
        warnings.push(Diagnostic::warning("probe::adaptive", message, help));
    }
    if plan.rounds > options.rounds {
        let message = format!("covering every cable takes {}", counted(plan.rounds, "round"));
        let help = "allow more with --rounds, so that cables are also told apart";
        warnings.push(Diagnostic::warning("probe::rounds", message, help));
    }
    warnings
}
