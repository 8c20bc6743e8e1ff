//! Which engine routes the fabric, what is drained, and how far the tables are from the plan.

use hopweave_load::Site;
use hopweave_model::{Diagnostic, counted, listed};
use hopweave_verify::check;
use serde::Serialize;

use crate::wanted::Drain;
use crate::{Attached, ChangeOptions, Master};

/// A drain, and what is still on it.
#[derive(Clone, Debug, Serialize)]
pub struct DrainStatus {
    /// The switch or cable.
    pub name: String,
    /// The routes between hosts that cross it.
    pub routes: u64,
    /// The multicast groups that cross it.
    pub multicast_groups: usize,
}

/// The wanted state beside what the switches hold.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    /// What made the present tables: `weave`; `file`, for tables of ours that last until the next
    /// sweep; or else OpenSM's own engines as they are listed.
    pub engine: String,
    /// Whether OpenSM asks weave at every sweep.
    pub plugin: bool,
    /// The sweeps at which weave failed, since OpenSM started.
    pub failures: u64,
    /// The plan that is wanted.
    pub plan: Option<String>,
    /// The entries that differ from that plan's, or from the tables that weave chose for itself.
    pub entries_from_plan: Option<usize>,
    /// The drains that are wanted.
    pub drained: Vec<DrainStatus>,
    /// The pairs of hosts that the tables lose.
    pub undelivered: u64,
    /// The routes on the busiest link.
    pub max_routes: u64,
    /// What is not as it is wanted.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

impl Status {
    /// Reads the switches. It changes nothing.
    pub fn read(site: &Site, options: &ChangeOptions) -> Result<Self, Diagnostic> {
        let attached = Attached::read(site)?;
        let master = Master::find(attached.survey(), options)?;
        let fabric = &attached.subnet.fabric;
        let tables = &attached.tables;
        let wanted = master.wanted()?;
        let verdict = check(fabric, &tables.clone().into(), &[]);
        let of_drain = |drain: &Drain| {
            let ports = drain.ports(fabric);
            let ends =
                ports.iter().flat_map(|&port| [Some(port), fabric.port(port).peer]).flatten();
            DrainStatus {
                name: drain.name.clone(),
                routes: ends.map(|port| verdict.routes[port.index()]).max().unwrap_or(0),
                multicast_groups: attached.present_trees.groups_over(fabric, &ports),
            }
        };
        let drained: Vec<_> = wanted.drains.iter().map(of_drain).collect();
        let home = master.plugin.as_ref().and_then(|_| master.store.home());
        let plan = wanted.plan.as_ref().map(|plan| &plan.tables).or(home.as_ref());

        let mut warnings = Vec::new();
        let mut warn = |code, message: String, help: &str| {
            warnings.push(Diagnostic::warning(code, message, help))
        };
        let engines = master.manager.conf.engines();
        let mut engine = match engines.listed() {
            listed if listed.is_empty() => engines.first().unwrap_or("none").to_owned(),
            listed => listed.join(","),
        };
        match &master.plugin {
            Some(report) if report.is_routing => {
                engine = "weave".into();
                if let Some(reason) = &report.last.reason {
                    let help = "if this stays, apply the plan with --drained while no job runs";
                    warn("status::waiting", reason.clone(), help);
                }
                if !report.last.is_multicast_proved {
                    let message = "multicast is proved only for the groups of the last sweep";
                    warn(
                        "status::multicast",
                        message.into(),
                        "apply a plan from hopweave tune live",
                    );
                }
            }
            Some(report) => {
                let reason =
                    report.last.reason.as_deref().unwrap_or("weave has not been asked yet");
                let help = match master.store.is_released() {
                    true => "apply a plan, or run hopweave release --undo",
                    false => {
                        "the next sweep tries again; send OpenSM a SIGHUP to have it sweep now"
                    }
                };
                warn(
                    "status::fallback",
                    format!("OpenSM routes with its fallback: {reason}"),
                    help,
                );
            }
            None => match wanted.step.as_ref().map(|step| step.differences(fabric, tables)) {
                Some(0) => engine = "file".into(),
                Some(_) => warn(
                    "status::undone",
                    format!(
                        "a sweep has undone the {}",
                        if drained.is_empty() { "plan" } else { "plan and its drains" }
                    ),
                    "apply or drain again; to make them last, run hopweave plugin",
                ),
                None => {}
            },
        }
        if let Err(unfit) = master.manager.weave_engine() {
            warn("status::plugin", unfit.message, &unfit.help);
        }
        let loaded: Vec<_> =
            drained.iter().filter(|drain| drain.routes > 0 || drain.multicast_groups > 0).collect();
        if !loaded.is_empty() {
            let names = listed(loaded.iter().map(|drain| &drain.name), 4);
            let message = format!("traffic crosses {}: {names}", counted(loaded.len(), "drain"));
            warn("status::not-drained", message, "do not pull it; run hopweave drain again");
        }
        Ok(Self {
            engine,
            plugin: master.plugin.is_some(),
            failures: master.plugin.as_ref().map_or(0, |report| report.failures),
            plan: wanted.plan.as_ref().map(|plan| plan.name.clone()),
            entries_from_plan: plan.map(|plan| plan.differences(fabric, tables)),
            drained,
            undelivered: verdict.hosts.undelivered,
            max_routes: verdict.max_routes(),
            warnings,
        })
    }
}
