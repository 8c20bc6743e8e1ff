//! Service levels against head-of-line blocking.

use hopweave_experiment::SimReport;
use hopweave_model::Diagnostic;
use hopweave_report::Progress;
use hopweave_route::POLICIES;
use serde_json::json;

use crate::{Report, Runs, Topic, chart};

/// The inputs that compete for the hot host, the senders behind the remote one, and the trunk's
/// rate in host links.
pub(crate) type Shape = (u32, u32, u32);

/// Two switches of six hosts each. Node 7 is hot, and the last flow is the victim, which goes to
/// `to`.
pub(crate) fn two_switches((inputs, remote, trunk): Shape, to: u32) -> String {
    let senders =
        (1..=remote).chain(8..7 + inputs).map(|sender| format!("node{sender:02}>node07,"));
    let link = if trunk == 2 { "HDR" } else { "EDR" };
    format!(
        "fabric=mesh:dims=2,hosts=6,trunk-link={link} traffic={}node06>node{to:02}",
        senders.collect::<String>()
    )
}

pub(crate) fn victim(run: &SimReport) -> f64 {
    run.flows[run.flows.len() - 1].rate
}

fn two_switch_topics() -> Result<[Topic; 2], Diagnostic> {
    let own_lane = "sl-policy=least-conflict vls=2";
    let run = |shape, to, keys: &str| {
        Runs::new(&format!("{} buffer=64KiB duration=2ms {keys}", two_switches(shape, to)), 1)
    };
    let mut rows = Vec::new();
    for shape @ (inputs, remote, trunk) in [(3, 2, 1), (5, 1, 1), (4, 1, 1), (3, 2, 2)] {
        let shared = run(shape, 12, "")?;
        for (fixed, buffer) in [("per lane", "64KiB"), ("in total", "32KiB")] {
            let apart = run(shape, 12, &format!("{own_lane} buffer={buffer}"))?;
            rows.push(json!({
                "inputs": inputs, "remote_senders": remote, "trunk_rate": trunk, "buffer_fixed": fixed,
                "victim_on_one_lane": shared.mean(victim), "theory": 1.0 / f64::from(inputs * remote),
                "victim_on_its_own": apart.mean(victim), "theory_on_its_own": (f64::from(trunk) - 1.0 / f64::from(inputs)).min(1.0),
                "victim_gain": apart.gain(&shared, victim).mean, "total_gain": apart.gain(&shared, |run| run.accepted_gbps).mean, "published_gain": 2.9,
            }));
        }
    }
    let mut controls = Vec::new();
    for (control, to, keys) in
        [("the victim sends to the hot host", 7, ""), ("both SLs map to one VL", 12, "sl2vl=0,0")]
    {
        let [shared, apart] =
            [run((3, 2, 1), to, "")?, run((3, 2, 1), to, &format!("{own_lane} {keys}"))?];
        controls.push(json!({ "control": control, "victim_on_one_lane": shared.mean(victim), "with_the_policy": apart.mean(victim), "victim_gain": apart.gain(&shared, victim).mean }));
    }
    let text = "A hot host on one switch receives from local senders, and from remote ones over a \
                trunk. A victim shares that trunk on its way to an idle host. All senders are \
                greedy, and least-conflict gives the SLs. A port has 64 KiB on one lane; on two \
                it has that for each, or in total. Cebrián et al. (2013) report 290% on real \
                hardware without naming the traffic or the metric. A gain of that size is natural \
                for a victim, whose gain the scenario sets. The total gains much less.";
    Ok([
        Topic {
            name: "two_switches",
            title: "A victim between two switches".into(),
            text: text.into(),
            rows,
            ..Topic::default()
        },
        Topic {
            name: "controls",
            title: "Where lanes must gain nothing".into(),
            text: "The first case above, changed so that theory allows no gain.".into(),
            rows: controls,
            ..Topic::default()
        },
    ])
}

/// Two incasts of six hosts each, and uniform traffic among the other hosts.
fn hot_spots(
    name: &'static str,
    title: &str,
    network: &str,
    others: u32,
    policies: &[&str],
    is_quick: bool,
) -> Result<Topic, Diagnostic> {
    let (loads, seeds): (&[f64], _) =
        if is_quick { (&[0.3, 0.9], 2) } else { (&[0.1, 0.3, 0.5, 0.7, 0.9], 8) };
    let keys = |policy: &str, load: f64, buffer: u32| {
        let incast = "|traffic=incast hosts=random:6";
        format!(
            "{network} sl-policy={policy} buffer={buffer}KiB warmup=100us duration={}us \
             |hosts=random:{others} load={load} {incast} {incast}",
            if is_quick { 100 } else { 400 }
        )
    };
    let runs = Runs::each(
        &Vec::from_iter(
            policies
                .iter()
                .flat_map(|policy| loads.iter().map(move |&load| keys(policy, load, 32))),
        ),
        seeds,
    )?;
    let deep = Runs::new(&keys("single", 0.9, 128), seeds)?;
    let background = |run: &SimReport| run.jobs[0].accepted_load;
    let rows = policies.iter().zip(runs.chunks(loads.len())).map(|(policy, own)| {
        let own = &own[loads.len() - 1];
        let single = &runs[loads.len() - 1];
        let load = own.estimate(background);
        let per_lane = own.gain(single, background);
        let total = own.gain(if *policy == "single" { own } else { &deep }, background);
        json!({
            "policy": policy, "accepted": load.mean, "accepted_ci95": load.ci95, "same_buffer_per_lane_gain": per_lane.mean, "same_buffer_per_lane_gain_ci95": per_lane.ci95,
            "same_total_buffer_gain": total.mean, "same_total_buffer_gain_ci95": total.ci95,
        })
    });
    let text = format!(
        "Two hosts each receive from five greedy senders, while {others} other hosts send uniform \
         traffic among themselves. The figures are for that uniform traffic, in four classes, and \
         in the table at an offered load of 0.9. Each of {seeds} seeds places the hosts anew. The \
         network is {}.",
        network.trim_start_matches("fabric=")
    );
    let charts = vec![chart(
        name.into(),
        ["offered load", "accepted load"],
        policies,
        loads,
        &runs,
        |run| Some(background(run)),
    )];
    Ok(Topic { name, title: title.into(), text, rows: rows.collect(), charts })
}

pub(crate) fn run(is_quick: bool, progress: Progress) -> Result<Report, Diagnostic> {
    progress("two switches");
    let mut topics = Vec::from(two_switch_topics()?);
    let all = Vec::from_iter(POLICIES.iter().map(|policy| policy.name()));
    let few = ["single", "dbbm", "bbq"];
    for (name, title, network, others, policies) in [
        (
            "fat_tree",
            "Every policy on a fat tree with hot spots",
            "fabric=tree:k=4,n=3 engine=ftree vls=4",
            52,
            &all[..],
        ),
        ("kns", "BBQ on KNS", "fabric=kns:k=8,n=2 engine=dor vls=4", 52, &few),
        (
            "dragonfly",
            "BBQ on a dragonfly",
            "fabric=dragonfly:p=2,a=4,h=2 engine=dragonfly vls=8",
            60,
            &few,
        ),
    ] {
        progress(title);
        topics.push(hot_spots(name, title, network, others, policies, is_quick)?);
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
