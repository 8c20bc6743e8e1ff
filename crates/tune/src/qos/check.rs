//! The VL and the share that a job gets from a subnet's settings.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use hopweave_formats::{OpensmConf, PortClass, check_qos_policy, read_environment, read_sl2vl};
use hopweave_leases::VARIABLES;
use hopweave_load::{Loaded, Site, open, unreadable};
use hopweave_model::{Diagnostic, Severity, Sl, Vl, VlMap, listed};
use serde::Serialize;

/// Variables by which users hope to switch adaptive routing on.
const ADAPTIVE: [&str; 2] = ["NCCL_IB_ADAPTIVE_ROUTING", "UCX_IB_AR_ENABLE"];

const MAX_POLICY: u64 = 256 << 20;

/// What there is to go by, beside the site's options.
pub struct LaneSources {
    /// A policy file, in place of the one that the options name.
    pub policy: Option<PathBuf>,
    /// SL-to-VL tables as dumped, and their cabling.
    pub dump: Option<(PathBuf, PathBuf)>,
    /// A job's variables, in place of this process's.
    pub environment: Option<PathBuf>,
    /// The payload of a packet.
    pub mtu: u32,
}

/// What one user of an SL gets.
#[derive(Clone, Debug, Serialize)]
pub struct LaneUse {
    /// A library, or a level or rule of the policy.
    pub user: String,
    /// Where its SL comes from.
    pub set_by: String,
    pub sl: u8,
    /// All that any port gives that SL.
    pub vls: Vec<u8>,
    /// Whether some port maps it to VL15.
    pub dropped: bool,
    /// Whether its packets are routed adaptively, where the engine is known.
    pub adaptive: Option<bool>,
    /// The least part of a link that it gets while every lane is busy.
    pub share: f64,
}

/// The result of `sl check`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LaneCheck {
    /// Whether `qos` is on, if the options were given.
    pub qos: Option<bool>,
    /// The engine that they ask for, where that is known.
    pub engine: Option<String>,
    /// Whether that routes adaptively.
    pub adaptive_routing: Option<bool>,
    /// Whether OpenSM takes the policy file, if there is one.
    pub policy_is_valid: Option<bool>,
    /// The libraries of the job, and then what the policy hands out.
    pub uses: Vec<LaneUse>,
    /// The findings. Those of severity `error` stop traffic or void the policy.
    #[serde(skip)]
    pub findings: Vec<Diagnostic>,
}

/// Each SL-to-VL map that some port has.
fn maps(
    site: &Site,
    sources: &LaneSources,
    findings: &mut Vec<Diagnostic>,
) -> Result<BTreeSet<VlMap>, Diagnostic> {
    if let Some((dump, fabric)) = &sources.dump {
        let hopweave_model::Subnet { fabric, lids, .. } = &Loaded::partial(fabric, site)?.subnet;
        let (sl2vl, noted) = read_sl2vl(open(dump)?, fabric, lids)?;
        findings.extend(noted);
        let cabled = |node| fabric.ports_of(node).filter(|&port| fabric.port(port).peer.is_some());
        let turns = fabric.switches().flat_map(|switch| {
            cabled(switch)
                .flat_map(move |from| cabled(switch).map(move |to| (fabric.port(from).number, to)))
        });
        let own = fabric.hosts().map(|host| (0, fabric.endpoint(host).port));
        return Ok(turns.chain(own).map(|(input, output)| sl2vl.map(input, output)).collect());
    }
    let of_class = |class| site.conf.as_ref().map_or(VlMap::DEFAULT, |conf| conf.sl2vl(class));
    Ok([PortClass::Switch, PortClass::Adapter].map(of_class).into())
}

impl LaneCheck {
    fn policy(&mut self, path: &Path) -> Result<Vec<(String, Sl)>, Diagnostic> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_POLICY).read_to_end(&mut bytes))
            .map_err(|error| unreadable(path, &error))?;
        if bytes.len() as u64 == MAX_POLICY {
            return Err(Diagnostic::error(
                "input::too-large",
                "the policy is larger than the limit of 256 MiB",
                "use fewer rules",
            )
            .in_file(path.display()));
        }
        let levels = check_qos_policy(&String::from_utf8_lossy(&bytes));
        self.policy_is_valid = Some(levels.is_ok());
        Ok(levels
            .map_err(|error| self.findings.push(error.in_file(path.display())))
            .unwrap_or_default())
    }

    /// Reads the files and judges them.
    pub fn new(site: &Site, sources: &LaneSources) -> Result<Self, Diagnostic> {
        let conf = site.conf.as_ref();
        let engines = conf.map(OpensmConf::engines).unwrap_or_default();
        let engine = engines.adaptive().or(engines.first());
        let mut check = Self {
            qos: conf.map(|conf| conf.is_on("qos")),
            engine: engine.map(str::to_owned),
            adaptive_routing: engine.map(|_| engines.adaptive().is_some()),
            findings: conf.map(|conf| conf.warnings.clone()).unwrap_or_default(),
            ..Self::default()
        };
        let names = Vec::from_iter(VARIABLES.iter().map(|variable| variable.1).chain(ADAPTIVE));
        let environment = match &sources.environment {
            Some(path) => read_environment(open(path)?, &names)?,
            None => names
                .iter()
                .filter_map(|&name| Some((name, (std::env::var(name).ok()?, None))))
                .collect(),
        };
        let place =
            |name: &str, finding: Diagnostic| match (environment.get(name), &sources.environment) {
                (Some((_, line)), Some(path)) => finding.at(*line).in_file(path.display()),
                _ => finding,
            };
        let mut users = Vec::new();
        for (stack, name) in VARIABLES {
            let value = environment
                .get(name)
                .map(|(value, _)| value)
                .filter(|value| !value.eq_ignore_ascii_case("auto"));
            let wrong = || {
                place(
                    name,
                    Diagnostic::error(
                        "sl::variable",
                        format!("{name} is no SL"),
                        "give a number from 0 to 15",
                    ),
                )
            };
            let sl = value
                .map(|value| value.parse().ok().filter(|&sl| sl < 16).ok_or_else(wrong))
                .transpose()?;
            users.push((
                stack.to_owned(),
                sl.map_or("default", |_| name).to_owned(),
                Sl(sl.unwrap_or(0)),
            ));
        }
        let named = conf.and_then(|conf| Site::find(conf, "qos_policy_file"));
        // OpenSM's template names a file that most sites do not have.
        let is_own = |conf: &&OpensmConf| {
            conf.is_on("qos")
                && conf
                    .get("qos_policy_file")
                    .is_some_and(|path| path != "/etc/opensm/qos-policy.conf")
        };
        if let Some(conf) =
            conf.filter(is_own).filter(|_| named.is_none() && sources.policy.is_none())
        {
            let warning = Diagnostic::warning(
                "conf::missing-file",
                "the policy file is not here, and was not checked",
                "put a copy beside the options, or give --qos-policy",
            );
            check.findings.push(warning.at(conf.line("qos_policy_file")).in_file(&conf.file));
        }
        if let Some(path) = sources.policy.as_ref().or(named.as_ref()) {
            users.extend(check.policy(path)?.into_iter().map(|(name, sl)| {
                (hopweave_model::as_text(&name).into_owned(), "policy".to_owned(), sl)
            }));
        }

        let maps = maps(site, sources, &mut check.findings)?;
        let tables = conf.and_then(OpensmConf::arbitration);
        // Without settings nothing tells how many lanes the ports have, so only those in use here
        // count.
        let sls = if tables.is_some() && conf.is_some_and(OpensmConf::has_sl2vl) {
            (0..16).map(Sl).collect()
        } else {
            Vec::from_iter(users.iter().map(|user| user.2))
        };
        let lanes = BTreeSet::from_iter(
            maps.iter()
                .flat_map(|map| sls.iter().map(|&sl| map.get(sl)))
                .filter(|&vl| vl != Vl::DROP),
        );
        let lanes = Vec::from_iter(lanes);
        let shares = super::shares(tables.as_ref(), &lanes, sources.mtu)?;
        for (user, set_by, sl) in users {
            let vls = BTreeSet::from_iter(maps.iter().map(|map| map.get(sl)));
            let share = vls
                .iter()
                .map(|vl| lanes.binary_search(vl).map_or(0.0, |at| shares[at]))
                .fold(1.0, f64::min);
            let dropped = vls.contains(&Vl::DROP);
            let who = format!("SL {}, which {user} uses,", sl.0);
            if dropped {
                let help = "map it to a data VL in qos_sl2vl, or use another SL";
                check.findings.push(place(
                    &set_by,
                    Diagnostic::error(
                        "sl::dropped",
                        format!("{who} is mapped to VL15, so its packets are dropped"),
                        help,
                    ),
                ));
            } else if share == 0.0 {
                let is_served =
                    tables.as_ref().is_none_or(|tables| vls.iter().all(|&vl| tables.serves(vl)));
                let finding = Diagnostic::error(
                    "sl::starved",
                    format!("{who} gets no turn on a busy link"),
                    "give its VL a weight in qos_vlarb_low, and keep qos_high_limit below 255",
                );
                check.findings.push(place(
                    &set_by,
                    finding.with_severity(if is_served {
                        Severity::Warning
                    } else {
                        Severity::Error
                    }),
                ));
            }
            check.uses.push(LaneUse {
                user,
                set_by,
                sl: sl.0,
                vls: vls.iter().map(|vl| vl.0).collect(),
                dropped,
                adaptive: engine.map(|_| engines.adapts_on(sl)),
                share,
            });
        }

        if let Some(conf) = conf.filter(|conf| !conf.is_on("qos")) {
            let keys = ["", "ca_", "swe_"].into_iter().flat_map(|kind| {
                ["sl2vl", "vlarb_high", "vlarb_low"].map(|name| format!("qos_{kind}{name}"))
            });
            let idle: Vec<_> = keys
                .filter(|key| conf.get(key).is_some())
                .chain(check.policy_is_valid.map(|_| "the policy file".into()))
                .collect();
            let finding = Diagnostic::warning(
                "sl::qos-off",
                format!("QoS is switched off, so OpenSM ignores {}", listed(&idle, 9)),
                "set qos TRUE",
            );
            check.findings.extend(
                (!idle.is_empty()).then(|| finding.at(conf.line("qos")).in_file(&conf.file)),
            );
        }
        let hopes = ADAPTIVE.into_iter().filter(|name| {
            environment
                .get(name)
                .is_some_and(|(value, _)| !["0", "n", "no"].contains(&&*value.to_lowercase()))
        });
        for name in hopes.filter(|_| check.adaptive_routing == Some(false)) {
            let message = format!(
                "{name} does not switch adaptive routing on: the engine {} is static",
                check.engine.as_deref().unwrap_or_default()
            );
            check.findings.push(place(
                name,
                Diagnostic::warning(
                    "sl::not-adaptive",
                    message,
                    "only the subnet manager can, with an ar_ engine",
                ),
            ));
        }
        let outside = check
            .uses
            .iter()
            .filter(|lane| check.adaptive_routing == Some(true) && lane.adaptive == Some(false));
        let outside: Vec<_> =
            outside.map(|lane| format!("SL {} of {}", lane.sl, lane.user)).collect();
        if let Some(conf) = conf.filter(|_| !outside.is_empty()) {
            let message =
                format!("ar_sl_mask leaves out {}, which is routed statically", listed(outside, 5));
            let finding = Diagnostic::warning(
                "sl::not-adaptive",
                message,
                "use an SL whose bit is set in the mask",
            );
            check.findings.push(finding.at(conf.line("ar_sl_mask")).in_file(&conf.file));
        }
        Ok(check)
    }
}
