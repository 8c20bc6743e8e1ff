//! `hopweave check`

use std::path::PathBuf;

use clap::Args;
use hopweave_audit::{Assessment, Scorer, Verdict};
use hopweave_load::{Inputs, Site, Sources};
use hopweave_model::{Adaptivity, Diagnostic};
use serde::Serialize;

use crate::options::{FABRIC, RoutingFiles, adaptivity, count_or_all};
use crate::show;
use crate::table::paragraph;
use crate::terminal::{Answer, Terminal};

#[derive(Args)]
pub struct Check {
    #[arg(help = format!("{FABRIC} [default: the plan's own]"), required_unless_present = "plan")]
    fabric: Option<PathBuf>,
    #[command(flatten)]
    routing: RoutingFiles,
    /// Take the entries of further LIDs as options that a switch chooses among [default: as the
    /// plan says]
    #[arg(long, value_name = "LEVEL", value_parser = adaptivity())]
    adaptive: Option<Adaptivity>,
    /// Multicast tables, to prove together with unicast: dump_fts -M or opensm.mcfdbs
    #[arg(long, value_name = "FILE")]
    multicast: Option<PathBuf>,
    /// OpenSM's log, to name the engine that really ran
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Also give the rates of this traffic: a pattern, or a CSV file of
    /// source,destination[,weight]
    #[arg(long, value_name = "T")]
    traffic: Option<PathBuf>,
    /// How many of the busiest links to list, or `all`
    #[arg(long, default_value = "10", value_name = "N", value_parser = count_or_all)]
    links: usize,
}

#[derive(Serialize)]
struct Checked {
    engine: Option<String>,
    #[serde(flatten)]
    assessment: Assessment,
}

impl Check {
    pub fn run(self, site: &Site, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let sources = Sources {
            multicast: self.multicast,
            adaptivity: self.adaptive,
            ..self.routing.open()?
        };
        let inputs = Inputs {
            fabric: self.fabric,
            routing: sources,
            log: self.log,
            traffic: self.traffic,
            ..Inputs::default()
        };
        let subnet = inputs.load(site)?;
        let sources = &inputs.routing;
        let Some(installed) = &subnet.installed else {
            return Err(Diagnostic::error(
                "check::no-tables",
                "there are no tables to check",
                "give --tables FILE or --plan DIR",
            ));
        };
        let engine = subnet.engine_run.clone();
        let workload = &subnet.workload;

        terminal.progress("proving and scoring");
        let mut scorer = Scorer::new(&subnet, workload.as_ref());
        scorer.links = self.links;
        let result = Checked { engine, assessment: scorer.assess(installed) };
        let Checked { engine, assessment } = &result;
        if let Some(plan) = sources.plan.as_ref().filter(|_| assessment.is_safe()) {
            plan.prove_stages(&subnet, &installed.routing.lfts)?;
        }
        let one_sl = (assessment.needs_path_sls && assessment.is_safe()).then(|| {
            let message = "these routes are safe only if every path uses its own SL, and NCCL and \
                           UCX jobs do not";
            Diagnostic::warning(
                "check::path-sls",
                message,
                "see the loop that such jobs risk with --sl 0",
            )
        });
        let warnings =
            [subnet.warnings.clone(), assessment.warnings(), one_sl.into_iter().collect()].concat();
        let is_sl_assumed = subnet.survey.is_none()
            && subnet.engines.first().is_none()
            && sources.plan.is_none()
            && sources.sl.is_none()
            && sources.path_sls.is_none();
        let show = || {
            let engine =
                engine.iter().map(|engine| format!("By its log, OpenSM routed with {engine}.\n"));
            let mut text = show::subnet(&subnet) + &engine.collect::<String>();
            if assessment.hosts.credit_loop && is_sl_assumed {
                text += &paragraph(
                    "",
                    "Every path is taken to be on SL 0. If lash, dfsssp, torus-2QoS or nue on \
                     several VLs made these tables, give --opensm-conf, and --path-sls with \
                     --sl2vl.",
                );
            }
            text + &show::assessment(assessment)
        };
        let answer = terminal.answer(&result, warnings, assessment.is_broken(), show);
        Ok(answer.unknown_if(assessment.verdict == Verdict::Unknown))
    }
}
