//! From what a user asks for to a proved change: `apply`, `rollback`, `drain` and `undrain`.

use std::path::Path;

use hopweave_audit::too_new_for_opensm;
use hopweave_load::{Inputs, Manager, Plan, Site, Sources};
use hopweave_model::{Diagnostic, Part, Severity, cables_named, counted, listed};
use hopweave_report::Progress;
use hopweave_verify::{SpanningTree, VerifiedPlan, check};

use super::{Attached, Preview, kept};
use crate::engine::SEED;
use crate::wanted::{Drain, Lanes, Portable, Resolver, Wanted, WantedPlan};
use crate::{Author, ChangeOptions, Event, Master, Writer};

/// What a change leads to.
#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    /// The plan in this folder.
    Plan(&'a Path),
    /// The tables from before the last change of plan.
    Previous,
    /// No traffic on these switches or cables.
    Drain(&'a [String]),
    /// Traffic on them again.
    Undrain(&'a [String]),
}

/// A change that is proved, and not yet made.
pub struct Proposal {
    /// The figures before and after, and the warnings.
    pub preview: Preview,
    /// Why the change cannot be made from here, if it cannot.
    pub master: Result<Master, Diagnostic>,
    pub(super) attached: Attached,
    pub(super) plan: VerifiedPlan,
    wanted: Wanted,
    /// What it leads to, as a phrase.
    name: String,
}

/// A plan folder as a wanted plan, with its drains. Refuses one that is unsafe, or stale.
fn read_plan(
    attached: &mut Attached,
    folder: &Path,
) -> Result<(WantedPlan, Vec<Drain>), Diagnostic> {
    let plan = Plan::open(folder)?;
    let routing = Sources { plan: Some(plan.clone()), ..Sources::default() };
    let own = Inputs { routing, ..Inputs::default() }.load(&Site::default())?;
    plan.require_fit(&own.fabric, &attached.subnet)?;
    // ibsim shows no NDR, but the plan's own cabling does.
    if too_new_for_opensm(&attached.subnet.fabric).is_none() {
        attached.subnet.warnings.extend(too_new_for_opensm(&own.fabric));
    }
    let routing = &own.installed.as_ref().expect("a plan was given").routing;
    // A fault in the plan is for its user to see, not for a repair to hide.
    VerifiedPlan::require_safe(&own.fabric, routing)?;
    let avoided = plan.avoided(&own.fabric);
    let wanted = WantedPlan {
        name: format!("the plan {}", folder.display()),
        tables: Portable::new(&own.fabric, &routing.lfts, &avoided),
        lanes: Lanes::of(&own.fabric, routing),
    };
    Ok((wanted, Drain::of_ports(&own.fabric, &avoided, true)))
}

/// The tables from before the last change. Unless they are safe on this very cabling, they are
/// marked as made for none, and so get repaired.
fn read_previous(attached: &Attached, state: &Path) -> Result<WantedPlan, Diagnostic> {
    let fabric = &attached.subnet.fabric;
    let lfts = kept::previous(state, &attached.subnet)?;
    let is_fit = kept::is_for(state, kept::PREVIOUS, fabric)
        && check(fabric, &lfts.clone().into(), &[]).hosts.is_empty();
    let mut tables = Portable::new(fabric, &lfts, &[]);
    let mut name = "the tables from before the last change".to_owned();
    if !is_fit {
        tables.backbone = Default::default();
        name += ", repaired";
    }
    Ok(WantedPlan { name, tables, lanes: None })
}

fn add_drains(
    attached: &Attached,
    names: &[String],
    wanted: &mut Wanted,
) -> Result<(), Diagnostic> {
    let fabric = &attached.subnet.fabric;
    let mut avoided = wanted.avoided(fabric);
    for ports in cables_named(fabric, names)? {
        wanted.drain(Drain::of_ports(fabric, &ports, false));
        avoided.extend(ports);
    }
    let cut_off = Part::new(fabric, &attached.subnet.lids, &avoided).cut_off(fabric);
    if cut_off.is_empty() {
        return Ok(());
    }
    let hosts = listed(cut_off.iter().map(|&host| fabric.endpoint_name(host)), 3);
    Err(Diagnostic::refusal(
        "refused::only-way",
        format!("there is no other way to {}: {hosts}", counted(cut_off.len(), "host")),
        "drain less; a leaf or a host is drained by stopping its jobs",
    ))
}

/// A drain is found by the name that `status` shows, or by any name of its switch or cable.
fn remove_drains(
    attached: &Attached,
    names: &[String],
    wanted: &mut Wanted,
) -> Result<(), Diagnostic> {
    let fabric = &attached.subnet.fabric;
    for name in names {
        let named = cables_named(fabric, std::slice::from_ref(name));
        let same = Drain::of_ports(fabric, &named.clone().unwrap_or_default().concat(), false);
        let count = wanted.drains.len();
        wanted
            .drains
            .retain(|drain| !drain.is_named(name) && same.iter().all(|s| s.what != drain.what));
        if wanted.drains.len() < count {
            continue;
        }
        // What is not drained needs no undraining, unless another drain covers it.
        let avoided = wanted.avoided(fabric);
        let is_covered = |&port| {
            avoided.contains(&port)
                || fabric.port(port).peer.is_some_and(|peer| avoided.contains(&peer))
        };
        let ports = named?.concat();
        if !ports.is_empty() && ports.iter().all(is_covered) {
            let drains = listed(wanted.drains.iter().map(|drain| &drain.name), 8);
            return Err(Diagnostic::error(
                "undrain::part",
                format!("{name} is drained only as part of something else"),
                format!("undrain one of these: {drains}"),
            ));
        }
    }
    Ok(())
}

impl Proposal {
    /// Reads the attached fabric, and proves the change to a goal. A dry run needs no OpenSM here.
    pub fn new(
        goal: Goal,
        site: &Site,
        options: &ChangeOptions,
        is_dry_run: bool,
        progress: Progress,
    ) -> Result<Self, Diagnostic> {
        if !is_dry_run {
            Manager::running(options.pid)?;
        }
        let mut attached = Attached::read(site)?;
        let master = Master::find(attached.survey(), options);
        let fitness = master.clone().and_then(|master| master.inbox(options));
        if !is_dry_run {
            fitness.clone()?;
        }
        let known = master.as_ref().ok();
        let weave = known.filter(|master| master.plugin.is_some());
        progress("proving");

        let mut wanted = known.map(Master::wanted).transpose()?.unwrap_or_default();
        let fabric = &attached.subnet.fabric.clone();
        let present = Portable::new(fabric, &attached.tables, &wanted.avoided(fabric));
        let home = weave.and_then(|master| master.store.home());
        let mut last = None;
        let name = match goal {
            Goal::Plan(folder) => {
                let (plan, drains) = read_plan(&mut attached, folder)?;
                wanted.adopt(plan, drains)
            }
            Goal::Previous => {
                let state = known.map_or(options.state(), |master| master.state.clone());
                wanted.adopt(read_previous(&attached, &state)?, Vec::new())
            }
            Goal::Drain(names) => {
                add_drains(&attached, names, &mut wanted)?;
                last = Some(&present);
                format!("a drain of {}", listed(names, 4))
            }
            Goal::Undrain(names) => {
                remove_drains(&attached, names, &mut wanted)?;
                last = Some(&present);
                format!("the end of the drain of {}", listed(names, 4))
            }
        };
        if wanted.plan.is_none() && weave.is_none() {
            // The end of a drain needs tables to return to.
            let name = "the tables from before the first drain".into();
            wanted.plan = Some(WantedPlan { name, tables: present.clone(), lanes: None });
        }

        let mut resolver = Resolver::new(&attached.subnet, &wanted, SEED)?;
        resolver.plan = resolver.plan.or(home.as_ref());
        resolver.last = last;
        resolver.tree = weave.map(|master| master.store.memory().tree_on(fabric));
        resolver.needs_tree = weave.is_some();
        let mut target = resolver.target()?;
        let avoided = resolver.avoid.clone();
        let consent = options.consent;
        let prove = |attached: &Attached, routing| {
            VerifiedPlan::new(fabric, &attached.tables, routing, consent.is_drained)
        };
        let mut plan = prove(&attached, target.routing.clone());
        if plan.is_err() && last.is_some() {
            // Any balanced tables will do for a drain, and near ones are more often safe to mix.
            target = resolver.repaired(Some(&present))?;
            plan = prove(&attached, target.routing.clone());
        }
        let step = resolver.portable(&target.routing.lfts, &target);
        if weave.is_some() {
            let tree = target.tree.unwrap_or_else(|| SpanningTree::unproved(fabric, &avoided));
            attached.coming_trees = tree.for_groups(fabric, &attached.present_trees);
        }
        attached.require_drainable(&avoided, consent)?;
        let fitness = match known {
            Some(master) if !target.routing.is_plain() => {
                fitness.and(master.manager.require_plugin())
            }
            _ => fitness.map(drop),
        };
        if !is_dry_run {
            fitness.clone()?;
        }
        let plan = plan?;
        plan.prove_multicast(fabric, &attached.present_trees, &attached.coming_trees)?;

        let mut preview = attached.preview(&plan, known);
        match (fitness, known, goal) {
            (Err(error), ..) => preview.warnings.push(error.with_severity(Severity::Warning)),
            // Nothing may bar the way back.
            (Ok(()), Some(master), Goal::Plan(_) | Goal::Drain(_)) => {
                preview.require_safe_fallback(master, consent)?;
            }
            _ => {}
        }
        wanted.step = Some(step);
        Ok(Self { preview, master, attached, plan, wanted, name })
    }

    /// Takes the right to make the change, and journals its proof.
    pub fn begin(&self, options: &ChangeOptions, author: Author) -> Result<Writer, Diagnostic> {
        let writer = Writer::begin(&self.attached, self.master.clone()?, options, author)?;
        let Preview { before, after, changed_entries, stages, warnings, .. } = &self.preview;
        let warnings = warnings.iter().filter(|warning| warning.severity == Severity::Warning);
        let event = Event::Proved {
            changed_entries: *changed_entries,
            stages: *stages,
            max_routes: [before.max_routes, after.max_routes],
            warnings: warnings.map(|warning| warning.message.clone()).collect(),
        };
        let text = format!(
            "Proved {}: the busiest link goes from {} routes to {}",
            self.name, before.max_routes, after.max_routes
        );
        writer.journal.note(event, text)?;
        Ok(writer)
    }

    /// Makes the change. Returns whether the switches needed one.
    pub fn install(&mut self, writer: &mut Writer, progress: Progress) -> Result<bool, Diagnostic> {
        let is_needed =
            self.preview.changed_entries > 0 || !self.plan.to().is_plain() || writer.finds_file();
        // What is wanted may change although no entry does.
        self.attached.install(writer, &self.plan, self.wanted.clone(), progress)?;
        Ok(is_needed)
    }
}
