//! Weave as an engine of OpenSM's. At each sweep the plugin runs this in a process of its own, with
//! the swept subnet, and installs what it answers.

mod build;
mod exchange;

use std::io::Write;
use std::path::Path;

use hopweave_load::{Manager, Site, SweepOutcome};
use hopweave_model::{Diagnostic, Lfts, Subnet, counted, listed};
use hopweave_verify::{Change, SpanningTree, check_with, prove_change};

pub use self::build::{Built, build_plugin};
use self::exchange::{Routes, Sweep, write_answer};
use crate::wanted::{Memory, Portable, Resolver, Store, Target, Wanted, end_of};
use crate::{Author, Complaint, Event, Journal};

/// That of `tune`.
pub(crate) const SEED: u64 = 1;

/// With more than one host in this many new to its own tables, weave makes those afresh. A cluster
/// that was still booting at the first sweep thus gets good ones.
const NEW_HOSTS: usize = 10;

/// The sweeps in a row that may each install a stage. A proof of a change has no more.
const MOST_STAGES: u32 = 24;

/// The tables that weave wants where the site has given no plan. They are made afresh when the
/// fabric has outgrown them.
fn home(subnet: &Subnet, store: &Store, journal: &Journal) -> Result<Portable, Diagnostic> {
    let fabric = &subnet.fabric;
    let empty = Lfts::within_limit(fabric, subnet.lids.addresses())?;
    let covers = |home: &Portable| {
        home.has_cables_of(fabric)
            && NEW_HOSTS * home.new_hosts(fabric, &empty) <= fabric.hosts().len()
    };
    if let Some(home) = store.home().filter(covers) {
        return Ok(home);
    }
    let fresh = Resolver::new(subnet, &Wanted::default(), SEED)?.repaired(None)?;
    let home = Portable::new(fabric, &fresh.routing.lfts, &[]);
    store.save_home(&home).unwrap_or_else(|error| (journal.complain)(&error));
    Ok(home)
}

/// The tables for this sweep, on the way to a target.
struct Step {
    now: Target,
    /// The tables that further sweeps lead to, if these are a stage.
    later: Option<Lfts>,
    /// What is amiss.
    caveat: Option<&'static str>,
}

impl From<Target> for Step {
    fn from(now: Target) -> Self {
        Self { now, later: None, caveat: None }
    }
}

/// The first step of a change in which any mixture of tables is safe.
fn safe_step(resolver: &Resolver, sweep: &Sweep, from: &Lfts, target: &Target) -> Option<Step> {
    let to = &target.routing.lfts;
    if from == to {
        return Some(target.clone().into());
    }
    match prove_change(&sweep.subnet.fabric, from, to) {
        Change::AnyOrder => Some(target.clone().into()),
        Change::Stages(stages) => {
            // A stage after a loss may not deliver every pair yet, but the next follows at once.
            let stage = stages.into_iter().next()?;
            let mut now = resolver.prove(stage.clone()).unwrap_or(target.clone());
            now.routing.lfts = stage;
            now.tree = now.tree.or(target.tree.clone());
            now.with_absent = target.with_absent.clone();
            Some(Step { now, later: Some(to.clone()), caveat: None })
        }
        Change::Drain(_) => None,
    }
}

/// Goes towards the target if that is safe under traffic. Otherwise sound tables stay. Tables
/// that lose pairs, cross a drain or leave multicast no tree are replaced all the same.
fn step_towards(
    target: Target,
    from: &Lfts,
    resolver: &Resolver,
    sweep: &Sweep,
    may_stage: bool,
) -> Result<Step, Diagnostic> {
    const WAITING: &str = "no order that is safe under traffic leads to the wanted tables";
    let safe_step = |target: &Target| {
        safe_step(resolver, sweep, from, target).filter(|step| may_stage || step.later.is_none())
    };
    if let Some(step) = safe_step(&target) {
        return Ok(step);
    }
    let present = Portable::new(&sweep.subnet.fabric, from, &[]);
    if let Some(step) = safe_step(&resolver.repaired(Some(&present))?) {
        return Ok(Step { caveat: Some(WAITING), ..step });
    }
    let is_sound = |present: &Target| present.keeps_drains && present.tree.is_some();
    Ok(match resolver.prove(from.clone()).filter(is_sound) {
        Some(present) => Step { caveat: Some(WAITING), ..present.into() },
        None => Step {
            caveat: Some("the old tables could not stay, and no safe order led to the new ones"),
            ..target.into()
        },
    })
}

/// A tree that is proved for any group, or else one that is proved for the present groups.
fn multicast_tree(
    target: &Target,
    resolver: &Resolver,
    sweep: &Sweep,
) -> Result<SpanningTree, Diagnostic> {
    if let Some(tree) = &target.tree {
        return Ok(tree.clone());
    }
    let fabric = &sweep.subnet.fabric;
    let is_safe = |tree: &SpanningTree| {
        let groups = tree.for_groups(fabric, &sweep.groups);
        tree.spans()
            && groups.groups_over(fabric, &resolver.avoid) == 0
            && check_with(fabric, &target.routing, &[], Some(&groups)).multicast_cycle.is_none()
    };
    let trees = resolver.tree.clone().into_iter();
    trees.chain([SpanningTree::unproved(fabric, &resolver.avoid)]).find(is_safe).ok_or_else(|| {
        Diagnostic::error(
            "weave::multicast",
            "no multicast tree was found that is free of credit loops with these tables",
            "apply a plan from hopweave tune live",
        )
    })
}

/// Journals a sweep that changed the tables or found other cabling.
fn note(
    journal: &Journal,
    earlier: Option<&Portable>,
    now: &Portable,
    changed: usize,
    step: &Step,
) {
    let lost = earlier.map_or(Vec::new(), |earlier| earlier.cables_beyond(now));
    let returned = earlier.map_or(Vec::new(), |earlier| now.cables_beyond(earlier));
    if changed == 0 && lost.is_empty() && returned.is_empty() {
        return;
    }
    let mut text = format!("Routed and proved, with {} changed", counted(changed, "entry"));
    for (what, cables) in [("lost", &lost), ("new or back", &returned)] {
        if !cables.is_empty() {
            text += &format!("; {what}: {}", listed(cables, 4));
        }
    }
    text.extend(step.caveat.map(|caveat| format!("; {caveat}")));
    let tables = step.now.routing.lfts.digest();
    journal.note_anyway(Event::Routed { changed_entries: changed, lost, returned, tables }, text);
}

/// Returns `None` if routing has been handed back. A full disk costs only the memory of this sweep.
fn route(
    sweep: &Sweep,
    journal: &Journal,
    outcome: &mut SweepOutcome,
) -> Result<Option<Routes>, Diagnostic> {
    let subnet = &sweep.subnet;
    let fabric = &subnet.fabric;
    let store = Store::of(journal.folder(), fabric);
    if store.is_released() {
        outcome.reason = Some("routing was handed back with hopweave release".into());
        return Ok(None);
    }
    let wanted = store.wanted()?;
    outcome.generation = wanted.generation;
    outcome.drained = wanted.drains.iter().map(|drain| drain.name.clone()).collect();
    let memory = store.memory();
    let home = wanted.plan.is_none().then(|| home(subnet, &store, journal)).transpose()?;
    let mut resolver = Resolver::new(subnet, &wanted, SEED)?;
    resolver.plan = resolver.plan.or(home.as_ref());
    resolver.last = memory.tables.as_ref().or(resolver.last);
    resolver.tree = Some(memory.tree_on(fabric));
    let target = resolver.target()?;

    // Switches keep their tables while OpenSM restarts.
    let mut remembered = None;
    if let (None, Some(last)) = (&sweep.present, &memory.tables) {
        last.fill(fabric, remembered.insert(Lfts::new(fabric, subnet.lids.addresses())));
    }
    let present = sweep.present.as_ref().or(remembered.as_ref());
    let is_vouched_for = wanted.is_drained && wanted.generation != memory.generation;
    let step = match present.filter(|_| !is_vouched_for) {
        Some(from) => step_towards(target, from, &resolver, sweep, memory.stages < MOST_STAGES)?,
        None => target.into(),
    };
    let tree = multicast_tree(&step.now, &resolver, sweep)?;

    let lfts = &step.now.routing.lfts;
    let is_drain_needed = resolver.avoid.is_empty() && !wanted.avoided(fabric).is_empty();
    let caveat = is_drain_needed.then_some("some hosts have no way but over a drained cable");
    let staging = step.later.as_ref().map(|_| "a change is going in, a stage at each sweep");
    outcome.reason = staging.or(caveat).or(step.caveat).map(str::to_owned);
    outcome.entries_from_plan = resolver.plan.map(|plan| plan.differences(fabric, lfts));
    outcome.is_multicast_proved = step.now.tree.is_some();
    let tables = resolver.portable(step.later.as_ref().unwrap_or(lfts), &step.now);
    let entries = lfts.addresses().all().len() * fabric.switches().len();
    let changed = present.map_or(entries, |present| lfts.changes_from(present));
    note(journal, memory.tables.as_ref(), &tables, changed, &step);
    let new_memory = Memory {
        generation: wanted.generation,
        tables: Some(tables),
        tree: tree.0.iter().flatten().map(|&port| end_of(fabric, port)).collect(),
        stages: if step.later.is_some() { memory.stages + 1 } else { 0 },
    };
    if new_memory != memory {
        store.save_memory(&new_memory).unwrap_or_else(|error| (journal.complain)(&error));
    }
    Ok(Some(Routes { is_stage: step.later.is_some(), routing: step.now.routing, tree }))
}

/// Reads a request, with the classes of host that the options of the OpenSM `pid` give.
fn read(request: &[u8], pid: u32) -> Result<Sweep, Diagnostic> {
    let mut sweep = Sweep::read(request)?;
    if let Some(manager) = Manager::find(Some(pid))?.first() {
        let fabric = &sweep.subnet.fabric;
        sweep.subnet.classes =
            Site::classes(&manager.conf, fabric, sweep.manager, &mut Vec::new())?;
    }
    Ok(sweep)
}

/// Answers one request of the plugin in the OpenSM `pid`. An error is in the answer and the journal
/// too.
pub fn route_sweep(
    request: &[u8],
    pid: u32,
    state: &Path,
    complain: Complaint,
    out: &mut dyn Write,
) -> Result<(), Diagnostic> {
    let journal = Journal::new(state, Author::Weave, complain);
    let mut outcome = SweepOutcome::default();
    let routed = read(request, pid)
        .and_then(|sweep| Ok((route(&sweep, &journal, &mut outcome)?, sweep.subnet)));
    let mut routes = None;
    match &routed {
        Ok((routed, subnet)) => routes = routed.as_ref().map(|routed| (subnet, routed)),
        Err(error) => {
            let reason = format!("{}; {}", error.message, error.help);
            journal.note_anyway(Event::Fallback, format!("OpenSM takes its fallback: {reason}"));
            outcome.reason = Some(reason);
        }
    }
    write_answer(&outcome, routes, out)
        .map_err(|error| hopweave_load::unwritable(Path::new("the answer to OpenSM"), &error))?;
    routed.map(drop)
}
