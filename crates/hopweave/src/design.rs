//! The network that gives the most for the money.

use hopweave_design::CATALOGUES;
use hopweave_topo::DESIGNED;

use crate::front::require_within;
use crate::{Brief, Catalogue, Designs, Diagnostic, Pricing, Progress, Report};

/// What `hopweave design` asks for when it is given only `--hosts` and `--radix`.
pub fn brief(hosts: usize, radix: usize) -> Result<Brief, Diagnostic> {
    let catalogue = Catalogue::load(CATALOGUES[0].0.as_ref())?;
    Ok(Brief {
        hosts,
        grow: 0.0,
        rails: 1,
        families: DESIGNED.into(),
        dimensions: 7,
        bisection: None,
        budget: None,
        watts: None,
        longest_cable: None,
        vls: 8,
        failed: 0.02,
        model: None,
        seed: 1,
        pricing: Pricing { catalogue, radix, pays_used_ports: false, hosts_per_cabinet: 128 },
    })
}

/// Sizes, prices and ranks networks, as `hopweave design` does.
pub fn design(brief: Brief, progress: Progress) -> Result<Report<Designs>, Diagnostic> {
    require_within("hosts", brief.hosts, 2..=200_000)?;
    require_within("radix", brief.pricing.radix, 4..=254)?;
    require_within("hosts_per_cabinet", brief.pricing.hosts_per_cabinet, 1..=4096)?;
    require_within("rails", brief.rails, 1..=32)?;
    require_within("dimensions", brief.dimensions, 1..=7)?;
    require_within("vls", brief.vls, 1..=15)?;
    require_within("grow", brief.grow, 0.0..=1.0)?;
    require_within("failed", brief.failed, 0.0..=0.5)?;
    require_within("bisection", brief.bisection.unwrap_or(1.0), 0.01..=2.0)?;
    if let Some(family) = brief.families.iter().find(|family| !DESIGNED.contains(family)) {
        let help = format!("choose among {}", DESIGNED.join(", "));
        return Err(Diagnostic::error("design::family", format!("there is no {family}"), help));
    }
    let designs = brief.search(progress)?;
    let warnings = designs.warnings.clone();
    Ok(Report::new(designs, warnings))
}
