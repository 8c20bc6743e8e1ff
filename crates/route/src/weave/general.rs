//! `weave` where up and then down is not enough: a tournament of starts.

use hopweave_model::{Diagnostic, Lfts, Routing};
use rayon::prelude::*;

use super::anneal::{anneal, full_work};
use super::freedom::Freedom;
use super::halves::in_halves;
use super::repair;
use super::starts::{Candidate, Start};
use super::tailor::tailor;
use crate::Request;
use crate::acyclic::centres;
use crate::balance::Effort;
use crate::channels::Lanes;
use crate::engines::{Dor, Dragonfly, MinHop};
use crate::plane::Senders;

/// Hops in one pass, summed over the roots that are tried. The root matters most on a small fabric.
const WORK: usize = 2_000_000;
const MOST_ROOTS: usize = 24;
/// Off a tree every switch has many choices, so annealing more hosts than this would barely begin.
const MOST_ANNEALED: usize = 4_096;
/// Beyond half this many hops in a pass, the first routing stays: a pass would take many seconds.
const MOST_WORK: usize = 400_000_000;
/// The effort for each of the best few starts, and then for the best of those.
const HEAT: Effort = Effort { work: 5_000_000, ..Effort::TRIAL };
const FINAL: Effort = Effort { work: 25_000_000, fewest_passes: 2, most_work: 1_500_000_000 };

/// `on_tree` holds tables that go up and then down, where the fabric is something like a tree.
pub(super) fn weave(
    request: &Request,
    senders: &Senders,
    on_tree: Option<Lfts>,
) -> Result<Routing, Diagnostic> {
    let request = &Request { vls: Some(request.vls.unwrap_or(1)), ..request.clone() };
    request.last_hops()?;
    let mut kinds = Vec::from_iter(request.lanes_on_one_sl().pop());
    kinds.extend(Some(request.lanes()).filter(|lanes| !kinds.contains(lanes)));
    let enter = |starts: Vec<Start>| -> Vec<_> {
        starts.into_par_iter().filter_map(|start| Candidate::new(request, senders, start)).collect()
    };
    let mut by_shape = vec![Start::Engine(&Dor), Start::Engine(&MinHop)];
    by_shape.extend(in_halves(request).ok().map(Start::Given));
    by_shape.extend((request.most_vls() > 1).then_some(Start::Engine(&Dragonfly)));
    let mut field = enter(by_shape);

    // Searches cost the most, and seldom beat tables that were made for the shape.
    let tries = if field.is_empty() {
        request.passes_within(WORK).clamp(request.passes_within(10 * WORK).min(4), MOST_ROOTS)
    } else {
        (request.passes_within(WORK / 2) - 1).min(MOST_ROOTS / 3)
    };
    let roots = centres(&request.graph);
    let each_root = roots.iter().take(tries).zip(kinds.iter().cycle());
    let mut starts = Vec::from_iter(each_root.map(|(&root, &lanes)| Start::Nue(lanes, root)));
    starts.extend((0..tries.div_ceil(6)).map(Start::UpDown));
    starts.extend(on_tree.map(Start::Given));
    if request.most_vls() > 1 && tries > 0 {
        starts.push(Start::Minimal);
        starts.extend(request.kept_lanes.is_none().then_some(Start::Nue(Lanes::ONE, roots[0])));
    }
    field.extend(enter(starts));

    let heats = (tries > 2).then_some((tries.div_ceil(3).clamp(2, 4), HEAT));
    let last = (request.passes_within(MOST_WORK) > 1).then_some((1, FINAL));
    let by_score = |a: &Candidate, b: &Candidate| a.score(request).total_cmp(&b.score(request));
    for (places, effort) in heats.into_iter().chain(last) {
        field.sort_by(by_score);
        field.truncate(places);
        field = field.into_par_iter().map(|c| c.polished(request, senders, effort)).collect();
    }
    let winner = field.into_iter().min_by(by_score).expect("Nue suits every fabric");
    let lanes = if winner.routing.is_plain() { Lanes::ONE } else { kinds[0] };
    let repair =
        |previous| repair::off_tree(request, senders, lanes, previous, &winner.routing.lfts);
    let Some((acyclic, lfts)) = request.previous.and_then(repair) else {
        return Ok(finish(&Request { previous: None, ..request.clone() }, senders, winner));
    };
    Ok(finish(request, senders, Candidate::within(request, senders, acyclic, lfts)))
}

/// Starts from these tables alone.
pub(super) fn improve(request: &Request, senders: &Senders, tables: &Lfts) -> Option<Routing> {
    let request = &Request { vls: Some(request.vls.unwrap_or(1)), one_sl: true, ..request.clone() };
    let start = Candidate::new(request, senders, Start::Given(tables.clone()))?;
    Some(finish(request, senders, start))
}

fn finish(request: &Request, senders: &Senders, winner: Candidate) -> Routing {
    let Candidate { mut routing, acyclic, .. } = winner;
    if let Some(acyclic) = acyclic {
        acyclic.show_tree(request, &mut routing.lfts);
        let freedom = Freedom::Order(Box::new(acyclic));
        // The tournament has had half of the time.
        if request.fabric.hosts().len() <= MOST_ANNEALED {
            anneal(request, senders, &freedom, full_work(request) / 3, &mut routing.lfts);
        }
        tailor(request, &freedom, &mut routing.lfts);
    }
    routing
}
