//! Service levels against head-of-line blocking.

use hopweave_experiment::{Hosts, JobSpec, LaneMap, Scenario, SimReport, Traffic};
use hopweave_model::{Diagnostic, Vl, VlMap};
use hopweave_report::Progress;
use hopweave_route::{Dor, Dragonfly, Ftree, POLICIES, policy_named};
use hopweave_traffic::Pattern;
use serde_json::json;

use crate::{Report, Runs, StudyOptions, Topic, chart, us};

/// The inputs that compete for the hot host, the senders behind the remote one, and the trunk's
/// rate in host links.
pub(crate) type Shape = (u32, u32, u32);

/// Flows between generated hosts, by their numbers.
pub(crate) fn flows(pairs: impl IntoIterator<Item = (u32, u32)>) -> Traffic {
    let name = |host| format!("node{host:02}");
    Traffic::Flows(pairs.into_iter().map(|(from, to)| (name(from), name(to))).collect())
}

/// A job in which all but one of these many random hosts send to the other.
pub(crate) fn incast(hosts: usize) -> JobSpec {
    JobSpec::default().traffic(Traffic::Pattern(Pattern::Incast(None))).hosts(Hosts::Random(hosts))
}

/// Two switches of six hosts each, with 64 KiB on a port. Node 7 is hot, and the last flow is the
/// victim, which goes to `to`.
pub(crate) fn two_switches(options: StudyOptions, shape: Shape, to: u32) -> Scenario {
    let (inputs, remote, trunk) = shape;
    let contributors = (1..=remote).chain(8..7 + inputs).map(|sender| (sender, 7));
    let link = if trunk == 2 { "HDR" } else { "EDR" };
    let fabric = options.on(&format!("mesh:dims=2,hosts=6,trunk-link={link}"));
    fabric.buffer(64 << 10).traffic(flows(contributors.chain([(6, to)])))
}

pub(crate) fn victim(run: &SimReport) -> f64 {
    run.flows[run.flows.len() - 1].rate
}

fn two_switch_topics(options: StudyOptions) -> Result<[Topic; 2], Diagnostic> {
    let policy = policy_named("least-conflict")?;
    let one_lane = |shape, to| two_switches(options, shape, to).duration(us(2000));
    let own_lane = |shape, to| one_lane(shape, to).sl_policy(policy).vls(2);
    let mut rows = Vec::new();
    for shape @ (inputs, remote, trunk) in [(3, 2, 1), (5, 1, 1), (4, 1, 1), (3, 2, 2)] {
        let shared = Runs::new(&one_lane(shape, 12), 1)?;
        for (fixed, buffer) in [("per lane", 64 << 10), ("in total", 32 << 10)] {
            let apart = Runs::new(&own_lane(shape, 12).buffer(buffer), 1)?;
            rows.push(json!({
                "inputs": inputs, "remote_senders": remote, "trunk_rate": trunk,
                "buffer_fixed": fixed, "victim_on_one_lane": shared.mean(victim),
                "theory": 1.0 / f64::from(inputs * remote), "victim_on_its_own": apart.mean(victim),
                "theory_on_its_own": (f64::from(trunk) - 1.0 / f64::from(inputs)).min(1.0),
                "victim_gain": apart.gain(&shared, victim).mean,
                "total_gain": apart.gain(&shared, |run| run.accepted_gbps).mean,
                "published_gain": 2.9,
            }));
        }
    }
    let mut controls = Vec::new();
    let one_vl = LaneMap::Shared(VlMap::from_fn(|_| Vl(0)));
    for (control, to, sl2vl) in [
        ("the victim sends to the hot host", 7, None),
        ("both SLs map to one VL", 12, Some(one_vl)),
    ] {
        let shared = Runs::new(&one_lane((3, 2, 1), to), 1)?;
        let apart = Runs::new(&Scenario { sl2vl, ..own_lane((3, 2, 1), to) }, 1)?;
        controls.push(json!({
            "control": control, "victim_on_one_lane": shared.mean(victim),
            "with_the_policy": apart.mean(victim), "victim_gain": apart.gain(&shared, victim).mean,
        }));
    }
    let text = "A hot host on one switch receives from local senders, and from remote ones over a \
                trunk. A victim shares that trunk on its way to an idle host. All senders are \
                greedy, and least-conflict gives the SLs. A port has 64 KiB on one lane; on two \
                it has that for each, or in total. Cebrián et al. (2013) report 290% on real \
                hardware without naming the traffic or the metric. A gain of that size is natural \
                for a victim, whose gain the scenario sets. The total gains much less.";
    let control = "The first case above, changed so that theory allows no gain.";
    Ok([
        Topic::new("two_switches", "A victim between two switches", text, rows, Vec::new()),
        Topic::new("controls", "Where lanes must gain nothing", control, controls, Vec::new()),
    ])
}

/// Two incasts of six hosts each, and uniform traffic among the other hosts.
fn hot_spots(
    name: &'static str,
    title: &str,
    network: &Scenario,
    others: usize,
    policies: &[&str],
    options: StudyOptions,
) -> Result<Topic, Diagnostic> {
    let loads: &[f64] = options.pick(&[0.3, 0.9], &[0.1, 0.3, 0.5, 0.7, 0.9]);
    let seeds = options.pick(2, 8);
    let base = network.warmup(us(100)).duration(us(options.pick(100, 400)));
    let uniform = JobSpec::default().hosts(Hosts::Random(others));
    let at = |load| base.with_jobs([uniform.load(load), incast(6), incast(6)]);
    let mut all = Vec::new();
    for name in policies {
        let policy = policy_named(name)?;
        all.extend(loads.iter().map(|&load| at(load).sl_policy(policy).buffer(32 << 10)));
    }
    let runs = Runs::each(all, seeds)?;
    let deep = Runs::new(&at(0.9).buffer(128 << 10), seeds)?;
    let background = |run: &SimReport| run.jobs[0].accepted_load;
    let rows = policies.iter().zip(runs.chunks(loads.len())).map(|(policy, own)| {
        let own = &own[loads.len() - 1];
        let single = &runs[loads.len() - 1];
        let load = own.estimate(background);
        let per_lane = own.gain(single, background);
        let total = own.gain(if *policy == "single" { own } else { &deep }, background);
        json!({
            "policy": policy, "accepted": load.mean, "accepted_ci95": load.ci95,
            "same_buffer_per_lane_gain": per_lane.mean,
            "same_buffer_per_lane_gain_ci95": per_lane.ci95,
            "same_total_buffer_gain": total.mean, "same_total_buffer_gain_ci95": total.ci95,
        })
    });
    let text = format!(
        "Two hosts each receive from five greedy senders, while {others} other hosts send uniform \
         traffic among themselves. The figures are for that uniform traffic, in four classes, and \
         in the table at an offered load of 0.9. Each of {seeds} seeds places the hosts anew. The \
         network is {} engine={} vls={}.",
        network.fabric.clone().unwrap_or_default().display(),
        network.engine.map_or("", |engine| engine.name()),
        network.vls.unwrap_or(1)
    );
    let titles = ["offered load", "accepted load"];
    let charts =
        vec![chart(name.into(), titles, policies, loads, &runs, |run| Some(background(run)))];
    Ok(Topic { name, title: title.into(), text, rows: rows.collect(), charts })
}

pub(crate) fn run(options: StudyOptions, progress: Progress) -> Result<Report, Diagnostic> {
    progress("two switches");
    let mut topics = Vec::from(two_switch_topics(options)?);
    let all = Vec::from_iter(POLICIES.iter().map(|policy| policy.name()));
    let few = ["single", "dbbm", "bbq"];
    let tree = options.on("tree:k=4,n=3").engine(&Ftree).vls(4);
    let kns = options.on("kns:k=8,n=2").engine(&Dor).vls(4);
    let dragonfly = options.on("dragonfly:p=2,a=4,h=2").engine(&Dragonfly).vls(8);
    for (name, title, network, others, policies) in [
        ("fat_tree", "Every policy on a fat tree with hot spots", &tree, 52, &all[..]),
        ("kns", "BBQ on KNS", &kns, 52, &few),
        ("dragonfly", "BBQ on a dragonfly", &dragonfly, 60, &few),
    ] {
        progress(title);
        topics.push(hot_spots(name, title, network, others, policies, options)?);
    }
    let [own, total] = ["victim_gain", "total_gain"]
        .map(|key| 100.0 * topics[0].rows[0][key].as_f64().unwrap_or_default());
    Ok(Report::new(
        format!(
            "A lane of its own gains a victim {own:.0}%, and all flows together {total:.0}%. The \
             published gain is 290%."
        ),
        topics,
    ))
}
