//! `hopweave what-if`

use std::path::PathBuf;

use clap::Args;
use hopweave_audit::{Harm, Loss, rank_failures};
use hopweave_load::{Inputs, Installed, Site, engine_named};
use hopweave_model::{Diagnostic, cables_named, counted, listed};
use serde::Serialize;

use crate::options::{FABRIC, RoutingFiles, count_or_all};
use crate::show;
use crate::show::SHOWN;
use crate::table::{Table, paragraph};
use crate::terminal::{Answer, Terminal};

#[derive(Args)]
pub struct WhatIf {
    #[arg(help = FABRIC)]
    fabric: PathBuf,
    /// Lose a switch, a host, or the cable at NODE:PORT; may be repeated
    #[arg(long, value_name = "NAME")]
    lose: Vec<String>,
    /// Rank the loss of each switch and each cable between switches [default, without --lose]
    #[arg(long, conflicts_with = "lose")]
    rank: bool,
    /// In a ranking, reroute this many of the worst switches and cables, or `all` [default: as fit
    /// in seconds]
    #[arg(long, value_name = "N", value_parser = count_or_all, conflicts_with = "lose")]
    reroute: Option<usize>,
    /// The engine that reroutes [default: minhop without tables, as OpenSM would; else weave]
    #[arg(long, value_name = "NAME")]
    engine: Option<String>,
    #[command(flatten)]
    routing: RoutingFiles,
}

#[derive(Serialize)]
struct Outcome<T> {
    before_is_estimate: bool,
    engine: &'static str,
    #[serde(flatten)]
    result: T,
}

#[derive(Serialize)]
struct Ranked {
    failures: Vec<Harm>,
}

impl WhatIf {
    pub fn run(self, site: &Site, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let subnet =
            Inputs { routing: self.routing.open()?, ..Inputs::of(&self.fabric) }.load(site)?;
        let pulled = cables_named(&subnet.fabric, &self.lose)?.concat();
        let installed = subnet.installed_or_estimate()?.into_owned();
        let before_is_estimate = installed.is_estimate;
        let usual_engine = if before_is_estimate { "minhop" } else { "weave" };
        let engine = engine_named(self.engine.as_deref().unwrap_or(usual_engine))?;
        let mut note = String::new();
        if before_is_estimate {
            let text = format!("The tables before are {}", Installed::ESTIMATE);
            note = format!("\n{}", paragraph("", &text));
        }
        terminal.progress("rerouting");
        let heading = show::subnet(&subnet);
        let warnings: Vec<_> =
            subnet.warnings.iter().chain(&installed.unknown_groups).cloned().collect();
        if self.lose.is_empty() {
            let failures = rank_failures(&subnet, &installed, engine, self.reroute)?;
            let outcome =
                Outcome { before_is_estimate, engine: engine.name(), result: Ranked { failures } };
            let show = || heading + &ranking(&outcome.result.failures, engine.name()) + &note;
            return Ok(terminal.answer(&outcome, warnings, false, show));
        }
        let result = Loss::new(&subnet, &installed, &pulled, engine)?;
        let harms = !result.cut_off.is_empty() || result.after.is_broken();
        let outcome = Outcome { before_is_estimate, engine: engine.name(), result };
        let show = || heading + &loss(&outcome.result, engine.name()) + &note;
        Ok(terminal.answer(&outcome, warnings, false, show).noting(harms))
    }
}

fn loss(loss: &Loss, engine: &str) -> String {
    let cut_off = match loss.cut_off.len() {
        0 => "no host".into(),
        count => format!("{}: {}", counted(count, "host port"), listed(&loss.cut_off, 2 * SHOWN)),
    };
    let text = format!(
        "Until the fabric is rerouted, {} of the hosts that are left cannot talk. Rerouting by \
         {engine} changes {}.{}",
        counted(loss.undelivered_until_rerouted, "pair"),
        counted(loss.changed_entries, "table entry"),
        if engine == "weave" {
            " That takes a pilot or a plan; --engine minhop shows what OpenSM's default would do."
        } else {
            ""
        },
    );
    paragraph("", &format!("The loss of {} cuts off {cut_off}.", counted(loss.cables, "cable")))
        + &paragraph("", &text)
        + "\n"
        + &show::before_and_after(&loss.before, &loss.after)
        + &show::faults(&loss.after.hosts)
        + &show::busiest_links("The busiest links after", &loss.after)
}

fn ranking(failures: &[Harm], engine: &str) -> String {
    let mut text = String::new();
    for (group, title) in Harm::GROUPS.iter().enumerate() {
        let members: Vec<_> = failures.iter().filter(|harm| harm.group() == group).collect();
        let headings =
            [">hosts cut off", ">routes broken", ">load, estimated", ">rerouted", "lost"];
        let mut table = Table::new(&headings);
        for harm in members.iter().take(SHOWN) {
            let mark = if harm.credit_loop == Some(true) { "CREDIT LOOP, " } else { "" };
            let rerouted = show::or_blank(harm.max_routes.map(|routes| format!("{mark}{routes}")));
            let estimate = show::or_blank(Some(harm.estimated_load).filter(|&load| load > 0));
            table.row(&[&harm.cut_off, &harm.routes_broken, &estimate, &rerouted, &harm.name]);
        }
        if !members.is_empty() {
            text += &format!("{title}:\n{table}{}\n", show::more(members.len(), SHOWN));
        }
    }
    let legend = format!(
        "The estimate spreads the broken routes evenly over the links beside the lost one. \
         \"Rerouted\" is the routes on the fabric's busiest link after {engine} has run."
    );
    text + &paragraph("", &legend)
}
