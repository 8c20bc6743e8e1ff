//! `qos_*` options and a policy file, from classes or from an SL policy.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use hopweave_experiment::{Network, Scenario, USUAL_VLS};
use hopweave_formats::{JOBS_MARK, OpensmConf, QosPolicy, QosRule};
use hopweave_load::{Folder, LANES_MARK, Probe, overriding_keys};
use hopweave_model::{Arbitration, Diagnostic, EndpointId, Fabric, Sl, Vl, listed};
use hopweave_route::NewFlow;
use hopweave_sim::Settings;
use serde::Serialize;

use super::classes::{Class, read_classes};

/// Where OpenSM is told to look for the policy.
const POLICY_FILE: &str = "/etc/opensm/qos-policy.conf";

/// One class as planned.
#[derive(Clone, Debug, Serialize)]
pub struct PlannedClass {
    pub name: String,
    pub sl: u8,
    pub vl: u8,
    pub priority: &'static str,
    /// The class's part of what the classes of its priority get together.
    pub asked_share: f64,
    /// The class's part of a link when all classes are busy, by the packet engine.
    pub simulated_share: f64,
    /// The class's part while the other priority is idle.
    pub simulated_share_of_priority: f64,
}

/// The lanes of a subnet.
#[derive(Clone, Debug, Serialize)]
pub struct LanePlan {
    format_version: u32,
    /// The SL policy, if it comes from one.
    pub policy: Option<String>,
    /// The payload that the weights are for.
    pub mtu: u32,
    /// The classes, by VL.
    pub classes: Vec<PlannedClass>,
    /// The SLs that jobs may take: that of the first class, or all those of a policy.
    pub job_sls: Vec<u8>,
    /// The paths for `sl apply` to read back.
    probes: Vec<Probe>,
    /// The lines for `opensm.conf`.
    pub options: String,
    /// What the user should know.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
    #[serde(skip)]
    rules: QosPolicy,
}

/// The table of at most so many entries whose whole packets come nearest to these shares. A VL's
/// entries are spread out, and a short round is preferred, so that no class waits long.
fn table(shares: &[(Vl, f64)], blocks: usize, entries: usize) -> Option<Vec<(Vl, u8)>> {
    let most = 255 / blocks;
    let sum = shares.iter().map(|share| share.1).sum::<f64>();
    let counts = (1..=4 * entries * most).map(|quarters| {
        Vec::from_iter(
            shares
                .iter()
                .map(|share| ((share.1 / sum * quarters as f64 / 4.0).round() as usize).max(1)),
        )
    });
    let error = |packets: &Vec<usize>| {
        let total = packets.iter().sum::<usize>() as f64;
        let miss = |(&own, share): (&usize, &(Vl, f64))| (own as f64 / total - share.1 / sum).abs();
        // Errors within 0.2% count as equal, so that the shorter round wins.
        (500.0 * packets.iter().zip(shares).map(miss).fold(0.0, f64::max)) as u32
    };
    let packets = counts
        .filter(|packets| packets.iter().map(|own| own.div_ceil(most)).sum::<usize>() <= entries)
        .min_by_key(error)?;
    let mut placed = Vec::new();
    for (&own, &(vl, _)) in packets.iter().zip(shares) {
        let turns = own.div_ceil(most);
        placed.extend(
            (0..turns).map(|turn| (1000 * turn / turns, vl, ((own + turn) / turns * blocks) as u8)),
        );
    }
    placed.sort_unstable();
    Some(placed.into_iter().map(|(_, vl, weight)| (vl, weight)).collect())
}

/// Rules that give each pair of hosts its class. Senders that agree on every receiver share a
/// group.
fn rules_of(fabric: &Fabric, class: impl Fn(EndpointId, EndpointId) -> u8) -> QosPolicy {
    let mut policy = QosPolicy::default();
    let mut rows = BTreeMap::<Vec<u8>, Vec<_>>::new();
    let mut numbers = HashMap::new();
    for from in fabric.hosts() {
        rows.entry(fabric.hosts().map(|to| class(from, to)).collect()).or_default().push(from);
    }
    let mut group = |hosts: Vec<EndpointId>| {
        let guids = Vec::from_iter(hosts.iter().map(|&host| fabric.endpoint(host).guid));
        *numbers.entry(hosts).or_insert_with(|| {
            policy.groups.push(guids);
            policy.groups.len() - 1
        })
    };
    for (row, senders) in &rows {
        for sl in 1..16 {
            let receivers: Vec<_> = fabric.hosts().filter(|to| row[to.index()] == sl).collect();
            if !receivers.is_empty() {
                let source = (rows.len() > 1).then(|| group(senders.clone()));
                policy.rules.push(QosRule {
                    source,
                    destination: Some(group(receivers)),
                    sl: Sl(sl),
                    ..QosRule::default()
                });
            }
        }
    }
    policy
}

/// A path for each of the first rules that name hosts, with the SL that the whole policy gives it.
fn probes_of(fabric: &Fabric, policy: &QosPolicy) -> Vec<Probe> {
    let all: Vec<_> = fabric.hosts().map(|host| fabric.endpoint(host).guid).collect();
    let members = |group: Option<usize>| group.map_or(&all, |group| &policy.groups[group]);
    let by_hosts =
        || policy.rules.iter().filter(|rule| rule.pkey.is_none() && rule.service_id.is_none());
    let probe = |rule: &QosRule| {
        let to = members(rule.destination).first()?;
        let from = members(rule.source).iter().find(|&from| from != to)?;
        let first = by_hosts().find(|rule| {
            members(rule.source).contains(from) && members(rule.destination).contains(to)
        })?;
        Some(Probe { source: from.to_string(), destination: to.to_string(), sl: first.sl.0 })
    };
    by_hosts().take(32).filter_map(probe).collect()
}

/// Equal classes for the network's SL policy, with the rules that give them if it is static.
fn classes_of_policy(network: &Network) -> (Vec<Class>, QosPolicy) {
    let class = |sl| Class { name: format!("class {sl}"), sl: Sl(sl), share: 1.0, is_high: false };
    let Some(lanes) = &network.classes else { return (vec![class(0)], QosPolicy::default()) };
    let (paths, open) = &*lanes.state;
    let mut rules = QosPolicy::default();
    if lanes.policy.is_static() {
        let class_of = |from, to| open.ask(&*lanes.policy, &NewFlow::new(paths, from, to)) as u8;
        rules = rules_of(&network.subnet.fabric, class_of);
    }
    ((0..open.classes() as u8).map(class).collect(), rules)
}

impl LanePlan {
    /// The data VLs in operation, by OpenSM's `max_op_vls` and by the ports of the live fabric, if
    /// those are fewer than a plan takes by default. Refuses a scenario that asks for more:
    /// OpenSM would fold them together.
    pub fn fewer_vls(scenario: &Scenario, network: &Network) -> Result<Option<usize>, Diagnostic> {
        let of_options = network.subnet.conf.as_ref().and_then(OpensmConf::operational_vls);
        let of_ports = network.subnet.survey.as_ref().and_then(|survey| survey.operational_vls());
        let Some(vls) = of_options.into_iter().chain(of_ports).min() else { return Ok(None) };
        if scenario.vls.is_some_and(|asked| asked > vls) {
            let help = format!("give at most {vls}: max_op_vls or the ports allow no more");
            return Err(scenario.refuse("vls", help));
        }
        Ok((scenario.vls.is_none() && vls < USUAL_VLS).then_some(vls))
    }

    /// Plans the lanes for a file of classes, or else for the scenario's SL policy. `entries` is
    /// the length of the ports' arbitration tables.
    pub fn new(
        scenario: &Scenario,
        network: &Network,
        file: Option<&Path>,
        entries: usize,
    ) -> Result<Self, Diagnostic> {
        let fabric = &network.subnet.fabric;
        let mtu = scenario.mtu.unwrap_or(Settings::default().mtu);
        let mut warnings = network.subnet.warnings.clone();
        if !network.routing.is_plain() {
            let message = "the routing needs SLs or VLs against deadlock, and these options would \
                           replace them";
            let help = "route with weave, which is safe on every lane";
            return Err(Diagnostic::error("sl::no-room", message, help));
        }
        let (classes, rules) = match file {
            Some(file) => read_classes(file, fabric, scenario.vls.unwrap_or(USUAL_VLS))?,
            None => classes_of_policy(network),
        };
        let blocks = Settings { mtu, ..Settings::default() }.packet().div_ceil(64) as usize;
        let lanes = |is_high| {
            let own = classes.iter().zip(0..).filter(|(class, _)| class.is_high == is_high);
            Vec::from_iter(own.map(|(class, vl)| (Vl(vl), class.share)))
        };
        let too_many = || {
            Diagnostic::error(
                "sl::entries",
                format!("an arbitration table of {entries} entries cannot serve every class"),
                "give more --entries, if smpquery portinfo shows a higher VLArbLowCap",
            )
        };
        let [high, low] = [true, false]
            .map(|is_high| table(&lanes(is_high), blocks, entries).ok_or_else(too_many));
        let arbitration = Arbitration { high: high?, low: low?, high_limit: 0 };
        let simulate = |lanes: &[(Vl, f64)]| {
            let vls = Vec::from_iter(lanes.iter().map(|lane| lane.0));
            super::shares(Some(&arbitration), &vls, mtu)
                .map(|shares| BTreeMap::from_iter(vls.into_iter().zip(shares)))
        };
        let together = simulate(&[lanes(true), lanes(false)].concat())?;
        let mut apart = simulate(&lanes(true))?;
        apart.extend(simulate(&lanes(false))?);
        let planned = classes.iter().zip(0..).map(|(class, vl)| PlannedClass {
            name: class.name.clone(),
            sl: class.sl.0,
            vl,
            priority: if class.is_high { "high" } else { "low" },
            asked_share: class.share / lanes(class.is_high).iter().map(|lane| lane.1).sum::<f64>(),
            simulated_share: together[&Vl(vl)],
            simulated_share_of_priority: apart[&Vl(vl)],
        });
        let planned: Vec<_> = planned.collect();
        if let Some(class) = planned
            .iter()
            .find(|class| (class.simulated_share_of_priority - class.asked_share).abs() > 0.03)
        {
            let message = format!(
                "whole packets give {} a share of {:.2}, not {:.2}",
                class.name, class.simulated_share_of_priority, class.asked_share
            );
            let help = "longer tables come nearer: give --entries, if the ports have more";
            warnings.push(Diagnostic::warning("sl::share", message, help));
        }
        // An SL of no class goes with the default class, so that no job is dropped.
        let sl2vl = (0..16).map(|sl| planned.iter().position(|class| class.sl == sl).unwrap_or(0));
        let written = |table: &[(Vl, u8)]| {
            if table.is_empty() {
                "0:0".into()
            } else {
                listed(table.iter().map(|(vl, weight)| format!("{}:{weight}", vl.0)), 64)
            }
        };
        let [high, low, sl2vl] =
            [written(&arbitration.high), written(&arbitration.low), listed(sl2vl, 16)]
                .map(|list| list.replace(' ', ""));
        let for_jobs = if file.is_some() { &planned[..1] } else { &planned };
        let job_sls: Vec<_> = for_jobs.iter().map(|class| class.sl).collect();
        let jobs = listed(&job_sls, 16).replace(' ', "");
        let options = format!(
            "\n{LANES_MARK}\n{JOBS_MARK}{jobs}\nqos TRUE\nqos_max_vls {}\nqos_high_limit \
             0\nqos_vlarb_high {high}\nqos_vlarb_low {low}\nqos_sl2vl {sl2vl}\nqos_policy_file \
             {POLICY_FILE}\n",
            planned.len()
        );
        warnings.extend(network.subnet.conf.iter().flat_map(overriding_keys));
        let probes = probes_of(fabric, &rules);
        let policy = file.is_none().then(|| {
            network.classes.as_ref().map_or("single", |lanes| lanes.policy.name()).to_owned()
        });
        Ok(Self {
            format_version: 1,
            policy,
            mtu,
            classes: planned,
            job_sls,
            probes,
            options,
            warnings,
            rules,
        })
    }

    /// Proves that the folder can be written without the loss of a file of the user's.
    pub fn prepare(path: &Path) -> Result<Folder, Diagnostic> {
        Folder::prepare_for(path, "lanes.json", &["opensm.conf", "qos-policy.conf"])
    }

    /// Writes `opensm.conf`, `qos-policy.conf` and `lanes.json`.
    pub fn write(&self, mut folder: Folder) -> Result<(), Diagnostic> {
        folder.write("opensm.conf", |out| out.write_all(self.options.as_bytes()))?;
        folder.write("qos-policy.conf", |out| self.rules.write(out))?;
        folder.write("lanes.json", |out| Ok(serde_json::to_writer_pretty(out, self)?))?;
        folder.commit()
    }

    /// The command that installs what is in this folder.
    pub fn command(folder: &Path) -> String {
        format!("hopweave sl apply {}", hopweave_load::quoted(folder))
    }
}
