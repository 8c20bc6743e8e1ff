//! The attached fabric, and the preview of a change to it.

mod fallback;
pub(crate) mod kept;
mod proposal;
mod trial;

use std::path::Path;
use std::time::{Duration, Instant};

use hopweave_audit::{Assessment, Scorer, multicast_left_on};
use hopweave_load::{Inputs, Installed, LIVE, Loaded, Site, Survey};
use hopweave_mad::Mads;
use hopweave_model::{Diagnostic, Lfts, Multicast, PortId, Routing, Setback, counted, listed};
use hopweave_report::Progress;
use hopweave_route::minhop_trees;
use hopweave_verify::{VerifiedPlan, check};
use serde::Serialize;

pub use self::fallback::Fallback;
pub use self::proposal::{Goal, Proposal};
pub use self::trial::{Side, Trial, TrialRun, TrialVerdict};
use crate::wanted::Wanted;
use crate::{Consent, Master, Writer};

/// The attached fabric, with the tables that its switches hold.
pub struct Attached {
    /// Its cabling.
    pub subnet: Loaded,
    /// As read.
    pub tables: Lfts,
    /// The multicast trees that the switches hold.
    pub(crate) present_trees: Multicast,
    /// The multicast trees that will be built beside the new tables.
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
        let survey = subnet.survey.as_ref().ok_or_else(Self::shadowed)?;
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

    pub(crate) fn shadowed() -> Diagnostic {
        let help = "run this in a folder without a file called live";
        Diagnostic::error("live::shadowed", "a file stands in for the attached fabric", help)
    }

    /// Proves the change to a routing, with multicast.
    pub(crate) fn prove(
        &self,
        routing: Routing,
        is_drained: bool,
    ) -> Result<VerifiedPlan, Diagnostic> {
        let plan = VerifiedPlan::new(&self.subnet.fabric, &self.tables, routing, is_drained)?;
        plan.prove_multicast(&self.subnet.fabric, &self.present_trees, &self.coming_trees)?;
        Ok(plan)
    }

    /// Refuses a drain that would leave multicast on the cables at these ports.
    pub(crate) fn require_drainable(
        &self,
        avoided: &[PortId],
        consent: Consent,
    ) -> Result<(), Diagnostic> {
        match multicast_left_on(&self.subnet.fabric, &self.coming_trees, avoided) {
            Some(left) if !consent.leaves_multicast => Err(left.with_setback(Setback::Refused)),
            _ => Ok(()),
        }
    }

    /// Scores the tables before and after, and those of the way out.
    pub(crate) fn preview(&self, plan: &VerifiedPlan, master: Option<&Master>) -> Preview {
        // With weave as its engine, a change brings OpenSM no nearer to its fallback.
        let master = master.filter(|master| master.plugin.is_none());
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
        let fallback = master.map(|master| {
            Fallback::new(self, &master.manager, &master.state, &plan.to().lfts, &scorer)
        });
        let fallback_doubt = fallback
            .as_ref()
            .zip(master)
            .and_then(|(fallback, master)| fallback.doubt(subnet, &master.manager));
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
    pub(crate) fn drained_beside(&self, avoided: &[PortId]) -> Option<Diagnostic> {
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
                "if that is a drain, make it with hopweave drain, or name it with --avoid",
            )
        })
    }

    /// Installs a plan, and makes `wanted` the wanted state.
    fn install(
        &mut self,
        writer: &mut Writer,
        plan: &VerifiedPlan,
        wanted: Wanted,
        progress: Progress,
    ) -> Result<(), Diagnostic> {
        let mut mads = Mads::open(&self.site.access)?;
        writer.install(&mut mads, self.survey(), plan, wanted, progress)?;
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
    pub(crate) fn settled(
        site: &Site,
        before: Option<&Lfts>,
        timeout: Duration,
    ) -> Result<Assessment, Diagnostic> {
        let start = Instant::now();
        let mut last = None;
        loop {
            std::thread::sleep(Duration::from_millis(200));
            let is_late = start.elapsed() > timeout;
            let now = match Self::read(site) {
                Ok(now) => now,
                Err(error) if is_late => return Err(error),
                Err(_) => continue,
            };
            let fabric = &now.subnet.fabric;
            // OpenSM's own tables may be the very ones that were there, so no change is no sign.
            let patience = Duration::from_millis(1500 + 3 * fabric.hosts().len() as u64);
            let has_answered = before != Some(&now.tables) || start.elapsed() > patience;
            let is_still = last.replace(now.tables.clone()).as_ref() == Some(&now.tables);
            let delivers = || check(fabric, &now.tables.clone().into(), &[]).hosts.undelivered == 0;
            if is_late || (is_still && has_answered && delivers()) {
                let subnet = Inputs::of(LIVE).load(site)?;
                return Ok(Scorer::new(&subnet, None).assess(&*subnet.installed_or_estimate()?));
            }
        }
    }
}

impl Preview {
    /// Refuses a change after which OpenSM would route with tables that are not proved safe, unless
    /// the user has accepted that.
    pub(crate) fn require_safe_fallback(
        &self,
        master: &Master,
        consent: Consent,
    ) -> Result<(), Diagnostic> {
        // An adaptive engine cannot be proved, and is what the site ran before.
        let is_adaptive = consent.replaces_adaptive && master.manager.require_static().is_err();
        let is_unknown = self.fallback.as_ref().is_some_and(|fallback| fallback.tables.is_none());
        match self.fallback_doubt.clone() {
            Some(_) if consent.allows_unsafe_fallback || (is_adaptive && is_unknown) => Ok(()),
            Some(doubt) => Err(Diagnostic {
                code: "refused::fallback",
                ..doubt.with_setback(Setback::Refused)
            }),
            None => Ok(()),
        }
    }
}
