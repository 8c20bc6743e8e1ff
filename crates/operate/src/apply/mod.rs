//! `apply`, `rollback` and `release`: from a plan or from kept tables to the switches.

mod fallback;
mod kept;
mod trial;

use std::path::Path;
use std::time::{Duration, Instant};

use hopweave_audit::{Assessment, Scorer, multicast_left_on, too_new_for_opensm};
use hopweave_control::Cabling;
use hopweave_formats::Age;
use hopweave_load::{Inputs, Installed, LIVE, Loaded, Manager, Plan, Site, Sources, Survey};
use hopweave_mad::Mads;
use hopweave_model::{Diagnostic, Lfts, Multicast, PortId, Routing, Severity, counted, listed};
use hopweave_report::Progress;
use hopweave_route::minhop_trees;
use hopweave_verify::{Qos, VerifiedPlan, check};
use serde::Serialize;
use serde_json::json;

pub use self::fallback::Fallback;
pub use self::trial::{Trial, TrialRun};
use crate::{Helm, Journal};

/// The attached fabric, with the tables that its switches hold.
pub struct Attached {
    /// Its cabling.
    pub subnet: Loaded,
    /// As read.
    pub tables: Lfts,
    /// The multicast trees that the switches hold.
    present_trees: Multicast,
    /// Those that OpenSM will build beside a file of tables.
    coming_trees: Multicast,
    site: Site,
}

/// A change before it is made.
#[derive(Clone, Debug, Serialize)]
pub struct Preview {
    /// The tables that the switches hold, judged on one VL.
    pub before: Assessment,
    /// The new ones.
    pub after: Assessment,
    /// Entries that differ.
    pub changed_entries: usize,
    /// The tables to install in turn, the new ones included.
    pub stages: usize,
    /// What OpenSM routes with once it has the fabric again, where its options are known.
    pub fallback: Option<Fallback>,
    /// What a user must know first.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
    /// Why the fallback is not proved safe, if it is not.
    #[serde(skip)]
    fallback_doubt: Option<Diagnostic>,
}

impl Attached {
    /// Discovers it. One with a node that does not answer is refused, since tables would leave that
    /// out.
    pub fn read(site: &Site) -> Result<Self, Diagnostic> {
        let subnet = Loaded::whole(Path::new(LIVE), site)?;
        let help = "run this in a folder without a file called live";
        let survey = subnet.survey.as_ref().ok_or_else(|| {
            Diagnostic::error("live::shadowed", "a file stands in for the attached fabric", help)
        })?;
        let mads = &mut Mads::open(&site.access)?;
        let tables = survey.tables(mads)?;
        let present_trees = survey.multicast(mads)?;
        let coming_trees = minhop_trees(&subnet.fabric, &present_trees);
        Ok(Self { subnet, tables, present_trees, coming_trees, site: site.clone() })
    }

    /// The ways to its nodes.
    pub fn survey(&self) -> &Survey {
        self.subnet.survey.as_ref().expect("it was discovered")
    }

    /// A plan's routing. Refuses one that is marked as unproved, or that was made for another
    /// fabric.
    pub fn routing_of(&mut self, plan: &Plan) -> Result<Routing, Diagnostic> {
        plan.require_fit(&self.subnet)?;
        // ibsim shows no NDR, but the plan's own cabling does.
        let drawn = Loaded::partial(&plan.fabric_file(), &Site::default())
            .ok()
            .and_then(|own| too_new_for_opensm(&own.fabric));
        self.subnet
            .warnings
            .extend(drawn.filter(|_| too_new_for_opensm(&self.subnet.fabric).is_none()));
        let sources = Sources { plan: Some(plan.clone()), ..Sources::default() };
        let bare = Loaded { conf: None, ..self.subnet.clone() };
        let planned = bare.with_routing(&sources, &Site::default(), Age::Current)?;
        Ok(planned.installed.expect("a plan was given").routing)
    }

    /// The tables from before the last change, repaired if they are no longer safe. Says whether
    /// they were.
    pub fn previous(&self, state: &Path) -> Result<(Routing, bool), Diagnostic> {
        let fabric = &self.subnet.fabric;
        let routing = Routing::from(kept::previous(state, &self.subnet)?);
        let verdict = check(fabric, &routing, &[]);
        if verdict.hosts.is_empty() && kept::is_for(state, kept::PREVIOUS, fabric) {
            return Ok((routing, false));
        }
        let cabling = Cabling { subnet: self.subnet.subnet.clone(), avoid: Vec::new() };
        Ok((cabling.repaired(&routing.lfts.without_aliases(), self.subnet.seed)?.into(), true))
    }

    /// Proves the change to a routing, with multicast.
    pub fn prove(&self, routing: Routing, is_drained: bool) -> Result<VerifiedPlan, Diagnostic> {
        let plan = VerifiedPlan::new(&self.subnet.fabric, &self.tables, routing, is_drained)?;
        plan.prove_multicast(&self.subnet.fabric, &self.present_trees, &self.coming_trees)?;
        Ok(plan)
    }

    /// Refuses a drain that would leave multicast on the cables at these ports.
    pub fn require_drainable(&self, avoided: &[PortId]) -> Result<(), Diagnostic> {
        let left = multicast_left_on(&self.subnet.fabric, &self.coming_trees, avoided);
        left.map_or(Ok(()), |left| Err(left.with_severity(Severity::Error)))
    }

    /// Scores the tables before and after, and those of the way out.
    pub fn preview(&self, plan: &VerifiedPlan, manager: Option<&Manager>, state: &Path) -> Preview {
        let subnet = &self.subnet;
        let scorer = Scorer::new(subnet, None);
        let before = scorer.assess(&Installed {
            multicast: Some(self.present_trees.clone()),
            ..Installed::by_engine_of(subnet, self.tables.clone().into())
        });
        let after = scorer.assess(&Installed {
            multicast: Some(self.coming_trees.clone()),
            ..plan.to().clone().into()
        });
        let fallback =
            manager.map(|manager| Fallback::new(self, manager, state, &plan.to().lfts, &scorer));
        let fallback_doubt = fallback
            .as_ref()
            .zip(manager)
            .and_then(|(fallback, manager)| fallback.doubt(subnet, manager));
        let mut warnings =
            [subnet.warnings.clone(), hopweave_audit::cautions(subnet, plan.to(), &after)].concat();
        warnings.extend(fallback_doubt.clone());
        warnings.extend(fallback.iter().flat_map(Fallback::hazard_of_change));
        Preview {
            before,
            after,
            changed_entries: plan.to().lfts.changes_from(&self.tables),
            stages: plan.stages().count(),
            fallback,
            warnings,
            fallback_doubt,
        }
    }

    /// Warns of cables between switches that no host uses and that are not `avoided`, since a pilot
    /// may bring them into use.
    pub fn drained_beside(&self, avoided: &[PortId]) -> Option<Diagnostic> {
        let fabric = &self.subnet.fabric;
        let routes = check(fabric, &self.tables.clone().into(), &[]).routes;
        let is_idle = |port: &PortId| {
            fabric.is_trunk(*port) && routes[port.index()] == 0 && !avoided.contains(port)
        };
        let idle = Vec::from_iter(fabric.cables().filter(|(a, b)| is_idle(a) && is_idle(b)));
        let names = listed(idle.iter().map(|cable| fabric.link_name(cable.0)), 2);
        let message = format!(
            "no host uses {} now, and the pilot may: {names}",
            counted(idle.len(), "cable")
        );
        (!idle.is_empty()).then(|| {
            Diagnostic::warning(
                "pilot::drained",
                message,
                "if that is a drain, name it with --avoid",
            )
        })
    }

    /// Installs a plan, and leaves no file behind.
    pub fn install(
        &mut self,
        helm: &mut Helm,
        plan: &VerifiedPlan,
        progress: Progress,
    ) -> Result<(), Diagnostic> {
        let mut mads = Mads::open(&self.site.access)?;
        helm.install(&mut mads, self.survey(), plan, &Qos::default(), progress)?;
        if !helm.let_go(&mut mads, self.survey())? {
            let message =
                "the cabling changed as the tables went in; routing has gone back to OpenSM";
            return Err(Diagnostic::error(
                "apply::released",
                message,
                "make the plan again for the cabling as it is now",
            ));
        }
        self.tables = plan.to().lfts.clone();
        Ok(())
    }

    /// Whether the switches still hold the tables that were last read or installed.
    fn is_unchanged(&self) -> Result<bool, Diagnostic> {
        let mut mads = Mads::open(&self.site.access)?;
        let survey = self.survey().again(&mut mads)?;
        Ok(survey.differences(&survey.tables(&mut mads)?, &self.tables) == 0)
    }

    /// Proves the fabric once OpenSM has routed it: when it is whole, and has stayed the same for a
    /// moment. `before` are its tables from before the signal.
    pub fn settled(
        site: &Site,
        before: Option<&Lfts>,
        timeout: Duration,
    ) -> Result<Assessment, Diagnostic> {
        let start = Instant::now();
        let mut last = None;
        loop {
            std::thread::sleep(Duration::from_millis(200));
            let read = Self::read(site);
            let is_late = start.elapsed() > timeout;
            let Ok(now) = read.as_ref() else {
                read.map(drop).or_else(|error| if is_late { Err(error) } else { Ok(()) })?;
                continue;
            };
            // OpenSM's own tables may be the very ones that were there, so no change is no sign.
            let patience = Duration::from_millis(1500 + 3 * now.subnet.fabric.hosts().len() as u64);
            let has_answered =
                before.is_none_or(|before| *before != now.tables) || start.elapsed() > patience;
            if is_late
                || (last.replace(now.tables.clone()).as_ref() == Some(&now.tables) && has_answered)
            {
                let delivers = || {
                    check(&now.subnet.fabric, &now.tables.clone().into(), &[]).hosts.undelivered
                        == 0
                };
                if is_late || delivers() {
                    let subnet = Inputs::of(LIVE).load(site)?;
                    let installed = subnet.installed_or_estimate()?;
                    return Ok(Scorer::new(&subnet, None).assess(&installed));
                }
            }
        }
    }
}

impl Preview {
    /// Refuses a change after which OpenSM would route with tables that are not proved safe.
    pub fn require_safe_fallback(&self) -> Result<(), Diagnostic> {
        match self.fallback_doubt.clone() {
            Some(doubt) => Err(Diagnostic {
                code: "refused::fallback",
                ..doubt.with_severity(Severity::Error)
            }),
            None => Ok(()),
        }
    }

    /// Writes it into the journal.
    pub fn note(&self, journal: &Journal, what: &str) -> Result<(), Diagnostic> {
        let before = self.before.max_routes;
        let after = self.after.max_routes;
        let warnings = Vec::from_iter(
            self.warnings
                .iter()
                .filter(|warning| warning.severity == Severity::Warning)
                .map(|warning| &warning.message),
        );
        let text = format!("Proved {what}: the busiest link goes from {before} routes to {after}");
        journal.note("proved", json!({ "text": text, "changed_entries": self.changed_entries, "stages": self.stages, "max_routes": [before, after], "warnings": warnings }))
    }
}
