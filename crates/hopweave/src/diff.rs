//! What changed between two fabrics, or two tables.

use std::path::Path;

use hopweave_audit::Scorer;
use hopweave_formats::{Age, Format, read_cabling_plan};
use hopweave_load::{Input, Plan};
use serde::Serialize;

use crate::{CablingDiff, Diagnostic, Inputs, Report, Site, TableDiff, tables_or_plan};

/// The result of [`diff`], by what its inputs hold.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Difference {
    /// The changes between two fabrics, or from a cabling plan to a fabric.
    Cabling(Box<CablingDiff>),
    /// The changes between two tables or plans.
    Tables(Box<TableDiff>),
}

/// Compares an old input with a new one, as `hopweave diff` does. Tables need their `fabric`,
/// unless one side is a plan. For tables, the result names up to `links` links.
pub fn diff(
    [old, new]: [impl AsRef<Path>; 2],
    fabric: Option<&Path>,
    site: &Site,
    links: usize,
) -> Result<Report<Difference>, Diagnostic> {
    let earlier = tables_or_plan(&old)?;
    let later = tables_or_plan(&new)?;
    let of_plan = later.plan.as_ref().or(earlier.plan.as_ref()).map(Plan::fabric_file);
    let Some(fabric) = fabric.map(Path::to_owned).or(of_plan) else {
        return cabling([old.as_ref(), new.as_ref()], site);
    };
    let inputs = Inputs { routing: earlier, is_earlier: true, ..Inputs::of(fabric) };
    let mut subnet = inputs.load(site)?;
    let before = subnet.installed.take().expect("a path was given");
    let mut subnet = subnet.with_routing(&later, site, Age::Current)?;
    let after = subnet.installed.take().expect("a path was given");
    if before.routing.lfts.addresses() != after.routing.lfts.addresses() {
        let message = "the two tables differ in LMC, so they have other LIDs";
        let error = Diagnostic::error("diff::lmc", message, "check each by itself");
        return Err(error.in_file(new.as_ref().display()));
    }
    let mut scorer = Scorer::new(&subnet, None);
    scorer.links = links;
    let diff = TableDiff::new(&scorer, &before, &after);
    Ok(Report::new(Difference::Tables(diff.into()), subnet.warnings.clone()).of(subnet))
}

fn cabling(paths: [&Path; 2], site: &Site) -> Result<Report<Difference>, Diagnostic> {
    let is_wanted = |format| matches!(format, Format::CablingPlan | Format::Tables);
    let [old, new] = paths.map(|path| Input::load(path, site, is_wanted));
    match (old?, new?) {
        (Input::Other(Format::CablingPlan, lines), Input::Cabling(subnet))
        | (Input::Cabling(subnet), Input::Other(Format::CablingPlan, lines)) => {
            let name = lines.name().to_owned();
            let (plan, noted) = read_cabling_plan(lines)?;
            let diff = CablingDiff::of_plan(&plan, &subnet.fabric).map_err(|e| e.in_file(name))?;
            let warnings = [&subnet.gaps[..], &subnet.warnings, &noted].concat();
            Ok(Report::new(Difference::Cabling(diff.into()), warnings))
        }
        (Input::Cabling(old), Input::Cabling(new)) => {
            let diff = CablingDiff::of_fabrics(&old.fabric, &new.fabric);
            let warnings = [old.gaps, old.warnings, new.gaps, new.warnings].concat();
            Ok(Report::new(Difference::Cabling(diff.into()), warnings))
        }
        (Input::Other(format, lines), _) | (_, Input::Other(format, lines)) => {
            let message =
                format!("this file holds {format}, and there is no cabling to go with it");
            let help = "compare two fabrics, a fabric and a cabling plan, or two tables with \
                        --fabric FABRIC";
            Err(Diagnostic::error("diff::no-fabric", message, help).in_file(lines.name()))
        }
    }
}
