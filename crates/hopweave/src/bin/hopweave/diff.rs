//! `hopweave diff`

use std::path::{Path, PathBuf};

use clap::Args;
use hopweave_audit::{Both, Cable, CablingDiff, Scorer, TableDiff};
use hopweave_formats::{Age, Format, Lines, read_cabling_plan};
use hopweave_load::{Input, Inputs, Loaded, Plan, Site, Sources};
use hopweave_model::{Diagnostic, LinkType, as_text, counted};

use crate::show;
use crate::show::SHOWN;
use crate::table::{Table, paragraph};
use crate::terminal::{Answer, Terminal};

#[derive(Args)]
pub struct Diff {
    /// A fabric or a cabling plan in CSV; or tables or a plan folder
    old: PathBuf,
    /// The same, later. A cabling plan counts as the old side in either place
    new: PathBuf,
    /// The cabling that two tables are for [default: that of a plan folder]
    #[arg(long, value_name = "FABRIC")]
    fabric: Option<PathBuf>,
    /// List every difference
    #[arg(long)]
    all: bool,
}

fn sources(path: &Path) -> Result<Sources, Diagnostic> {
    Ok(if path.join("plan.json").exists() {
        Sources { plan: Some(Plan::open(path)?), ..Sources::default() }
    } else {
        Sources { tables: vec![path.to_owned()], ..Sources::default() }
    })
}

impl Diff {
    pub fn run(self, site: &Site, terminal: &Terminal) -> Result<Answer, Diagnostic> {
        let shown = if self.all { usize::MAX } else { SHOWN };
        let old = sources(&self.old)?;
        let new = sources(&self.new)?;
        let of_plan = new.plan.as_ref().or(old.plan.as_ref()).map(Plan::fabric_file);
        let Some(fabric) = self.fabric.or(of_plan) else {
            return cabling([&self.old, &self.new], shown, site, terminal);
        };
        let before = Inputs { routing: old, is_earlier: true, ..Inputs::of(fabric) };
        let mut before = before.load(site)?;
        let old = before.installed.take().expect("a path was given");
        let subnet = before.with_routing(&new, site, Age::Current)?;
        let new = subnet.installed_or_estimate()?;
        if old.routing.lfts.addresses() != new.routing.lfts.addresses() {
            let help = "check each by itself";
            return Err(Diagnostic::error(
                "diff::lmc",
                "the two tables differ in LMC, so they have other LIDs",
                help,
            )
            .in_file(self.new.display()));
        }
        let mut scorer = Scorer::new(&subnet, None);
        scorer.links = shown;
        let diff = TableDiff::new(&scorer, &old, &new);
        let show = || show::subnet(&subnet) + &tables(&diff, shown);
        Ok(terminal
            .answer(&diff, subnet.warnings.clone(), diff.after.is_broken(), show)
            .noting(diff.changed_entries > 0))
    }
}

fn cabling(
    paths: [&Path; 2],
    shown: usize,
    site: &Site,
    terminal: &Terminal,
) -> Result<Answer, Diagnostic> {
    let [old, new] = paths.map(|path| {
        Input::load(path, site, |format| matches!(format, Format::CablingPlan | Format::Tables))
    });
    let mut warnings = Vec::new();
    let mut against_plan = |lines: Lines, subnet: &Loaded| {
        let name = lines.name().to_owned();
        let (plan, noted) = read_cabling_plan(lines)?;
        warnings = [&subnet.gaps[..], &subnet.warnings, &noted].concat();
        CablingDiff::of_plan(&plan, &subnet.fabric).map_err(|error| error.in_file(name))
    };
    let diff = match (old?, new?) {
        (Input::Other(Format::CablingPlan, plan), Input::Cabling(subnet))
        | (Input::Cabling(subnet), Input::Other(Format::CablingPlan, plan)) => {
            against_plan(plan, &subnet)?
        }
        (Input::Cabling(old), Input::Cabling(new)) => {
            warnings = [&old.gaps[..], &old.warnings, &new.gaps, &new.warnings].concat();
            CablingDiff::of_fabrics(&old.fabric, &new.fabric)
        }
        (Input::Other(format, lines), _) | (_, Input::Other(format, lines)) => {
            let help = "compare two fabrics, a fabric and a cabling plan, or two tables with \
                        --fabric FABRIC";
            return Err(Diagnostic::error(
                "diff::no-fabric",
                format!("this file holds {format}, and there is no cabling to go with it"),
                help,
            )
            .in_file(lines.name()));
        }
    };
    let link = |link: Option<LinkType>| link.map(|link| link.to_string()).unwrap_or_default();
    let rates = |list: &[Both<Cable>]| {
        list.iter()
            .map(|both| {
                format!("{}: {}, was {}", both.new, link(both.new.link), link(both.old.link))
            })
            .collect()
    };
    let lists: [(_, Vec<String>); 7] = [
        ("Lost cables", diff.lost.iter().map(ToString::to_string).collect()),
        ("Added cables", diff.added.iter().map(ToString::to_string).collect()),
        (
            "Moved cables",
            diff.moved.iter().map(|both| format!("{}, was {}", both.new, both.old)).collect(),
        ),
        ("Slowed cables", rates(&diff.slowed)),
        ("Faster cables", rates(&diff.faster)),
        (
            "Replaced hardware",
            diff.replaced
                .iter()
                .map(|both| format!("{}: {}, was {}", both.new.node, both.new.guid, both.old.guid))
                .collect(),
        ),
        (
            "Renamed hardware",
            diff.renamed
                .iter()
                .map(|both| format!("{}, was {}", both.new.node, both.old.node))
                .collect(),
        ),
    ];
    let section = |(title, lines): &(&str, Vec<String>)| {
        let listed: String =
            lines.iter().take(shown).map(|line| format!("  {}\n", as_text(line))).collect();
        format!(
            "{title} ({}):\n{listed}{}",
            lines.len(),
            show::more_by("--all", lines.len(), shown)
        )
    };
    let sections: Vec<_> =
        lists.iter().filter(|(_, lines)| !lines.is_empty()).map(section).collect();
    let show = || {
        if sections.is_empty() { "The cabling is the same.\n".into() } else { sections.join("\n") }
    };
    Ok(terminal.answer(&diff, warnings, false, show).noting(!sections.is_empty()))
}

fn tables(diff: &TableDiff, shown: usize) -> String {
    let mut missing = [&diff.before.missing[..], &diff.after.missing].concat();
    missing.dedup();
    let missing = show::missing(&missing);
    if diff.changed_entries == 0 {
        return format!("The tables are the same.\n{missing}{}", show::faults(&diff.after.hosts));
    }
    let entries = counted(diff.changed_entries, "entry");
    let switches = counted(diff.switches.len(), "switch");
    let mut text = format!(
        "Changed: {entries} on {switches}, which move {}.\n",
        counted(diff.moved_pairs, "host pair")
    );
    text += &missing;
    text.extend(diff.change.iter().map(|change| paragraph("", &change.proof.to_string())));
    text += &format!(
        "\n{}{}",
        show::before_and_after(&diff.before, &diff.after),
        show::faults(&diff.after.hosts)
    );
    let mut table = Table::new(&[">entries", "switch"]);
    diff.switches
        .iter()
        .take(shown)
        .for_each(|changed| table.row(&[&changed.entries, &changed.switch]));
    text += &format!("\n{table}{}", show::more_by("--all", diff.switches.len(), shown));
    if !diff.links.is_empty() {
        let mut table = Table::new(&[">before", ">after", "link"]);
        diff.links.iter().for_each(|shift| table.row(&[&shift.before, &shift.after, &shift.link]));
        text += &format!("\nThe links whose routes change most:\n{table}");
    }
    text
}
