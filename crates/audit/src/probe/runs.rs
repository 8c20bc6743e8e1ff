//! Matches the results to the plan, and sets aside each run that says nothing of a cable.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use hopweave_formats::{Measurement, Method, Peer, read_bandwidths};
use hopweave_load::{files_of, open};
use hopweave_model::{Diagnostic, EndpointId, NameIndex, Severity, counted};
use serde::Serialize;

use super::files::Record;
use super::net::{HostId, Link, Net, Pair};

/// A rate over this share of what its links can carry is in another unit, or of another pair.
const IMPOSSIBLE: f64 = 1.25;

/// A run that gave a rate.
pub(super) struct Run {
    pub pair: Pair,
    pub round: Option<u32>,
    pub method: Method,
    pub gbps: f64,
    /// The links that it is known to have crossed.
    pub links: Vec<Link>,
    /// The data rate of its slowest link.
    pub expected: f64,
}

/// One run, as the judge reports it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunReport {
    /// Its round, where that is known.
    pub round: Option<u32>,
    /// The sender.
    pub source: String,
    /// The receiver.
    pub destination: String,
    /// What there is to say of it.
    pub note: String,
}

/// A pair that is reported, with its round and what there is to say of it.
pub(super) type Noted = (Pair, Option<u32>, String);

pub(super) fn report(net: &Net, noted: &[Noted]) -> Vec<RunReport> {
    let report = |(pair, round, note): &Noted| RunReport {
        round: *round,
        source: net.hosts[pair.0].name.clone(),
        destination: net.hosts[pair.1].name.clone(),
        note: note.clone(),
    };
    noted.iter().map(report).collect()
}

/// The results, with one run for each pair.
#[derive(Default)]
pub(super) struct Results {
    pub runs: Vec<Run>,
    pub missing: Vec<Noted>,
    pub failed: Vec<Noted>,
    pub repeated: Vec<Noted>,
    /// The highest round of the plan and the results.
    pub last_round: u32,
    pub warnings: Vec<Diagnostic>,
}

/// Finds hosts by what results call them.
struct Finder {
    names: NameIndex,
    by_lid: HashMap<u16, HostId>,
}

impl Finder {
    fn new(net: &Net) -> Self {
        let mut names = NameIndex::default();
        let mut by_lid = HashMap::new();
        for (id, host) in net.hosts.iter().enumerate() {
            let end = net.near(host.link);
            let own = end.node.split(' ').next().unwrap_or_default();
            let short = own.split('.').next().unwrap_or_default();
            names.add(
                EndpointId::new(id),
                &[&host.name, &end.node, &end.guid, &host.node, own, short],
            );
            by_lid.extend(host.lid.map(|lid| (lid, id)));
        }
        Self { names, by_lid }
    }

    fn find(&self, peer: &Peer) -> Result<HostId, String> {
        let unknown = || format!("{peer} is no host under test");
        let name = match peer {
            Peer::Lid(lid) => return self.by_lid.get(lid).copied().ok_or_else(unknown),
            Peer::Named(name) => name,
        };
        let guid = hopweave_model::Guid::parse(name).map(|guid| guid.to_string());
        // A log may give a device that the description calls otherwise, such as HCA-1.
        let of_server = name.split(' ').next().filter(|_| !name.contains(" port "));
        let mut tries = [Some(name.as_str()), guid.as_deref(), of_server].into_iter().flatten();
        match tries.find_map(|name| Some(self.names.matches(name)).filter(|all| !all.is_empty())) {
            Some([only]) => Ok(only.index()),
            Some(several) => Err(format!("{peer} may be any of {} adapters", several.len())),
            None => Err(unknown()),
        }
    }
}

/// All that the files say of one pair.
#[derive(Default)]
struct Attempts {
    good: Vec<Run>,
    failures: Vec<(Option<u32>, String)>,
}

fn as_run(
    record: &Record,
    pair: Pair,
    round: Option<u32>,
    rate: (Method, f64),
) -> Result<Run, String> {
    let (method, gbps) = rate;
    let net = &record.net;
    let both_ways = matches!(method, Method::Nccl(_));
    let mut links = net.route(pair, both_ways).ok_or("the tables have no route for it")?;
    let expected = net.expected_gbps(pair, &links);
    if record.settings.is_adaptive {
        links.retain(|&link| net.is_hosts(link));
    }
    if gbps.is_nan() || gbps <= 0.0 {
        return Err("it moved no data".into());
    }
    if gbps.is_infinite() || (gbps > IMPOSSIBLE * expected && pair.0 != pair.1) {
        return Err(format!("{gbps:.1} is more than its links' {expected} Gb/s: check the unit"));
    }
    Ok(Run { pair, round, method, gbps, links, expected })
}

impl Results {
    /// Reads files, and folders of files.
    pub fn read(record: &Record, paths: &[PathBuf]) -> Result<Self, Diagnostic> {
        let numbered = record.rounds.iter().zip(1..);
        let planned: BTreeMap<Pair, u32> =
            numbered.flat_map(|(pairs, round)| pairs.iter().map(move |&p| (p, round))).collect();
        let finder = Finder::new(&record.net);
        let mut results = Self { last_round: record.rounds.len() as u32, ..Self::default() };
        let mut attempts = BTreeMap::<Pair, Attempts>::new();
        let mut strangers = Vec::new();
        for path in paths {
            for file in files_of(path)? {
                let measurements = match read_bandwidths(open(&file)?) {
                    Ok((measurements, warnings)) => {
                        results.warnings.extend(warnings);
                        measurements
                    }
                    // Among many logs, one of a run that never started is no reason to stop.
                    Err(error)
                        if error.code == "bandwidth::none"
                            && (path.is_dir() || paths.len() > 1) =>
                    {
                        results.warnings.push(error.with_severity(Severity::Warning));
                        continue;
                    }
                    Err(error) => return Err(error),
                };
                for Measurement { ends, round, rate, line } in measurements {
                    let mut pair = match (finder.find(&ends[0]), finder.find(&ends[1])) {
                        (Ok(from), Ok(to)) => Pair(from, to),
                        (Err(why), _) | (_, Err(why)) => {
                            strangers.push((why, file.display().to_string(), line));
                            continue;
                        }
                    };
                    let reverse = Pair(pair.1, pair.0);
                    let is_two_way = matches!(rate, Ok((Method::Nccl(_), _)))
                        || record.settings.both_ways && rate.is_err();
                    if is_two_way && !planned.contains_key(&pair) && planned.contains_key(&reverse)
                    {
                        pair = reverse;
                    }
                    results.last_round = results.last_round.max(round.unwrap_or(0));
                    let round = round.or(planned.get(&pair).copied());
                    let attempts = attempts.entry(pair).or_default();
                    match rate.and_then(|rate| as_run(record, pair, round, rate)) {
                        Ok(run) => attempts.good.push(run),
                        Err(why) => attempts.failures.push((round, why)),
                    }
                }
            }
        }
        if let Some((why, file, line)) = strangers.first() {
            let runs = counted(strangers.len(), "run");
            let message = format!("left out {runs} of other hosts than the plan's: {why}");
            let help = "name hosts as pairs.csv does, and give the folder that planned these runs";
            let warning = Diagnostic::warning("probe::unknown-host", message, help);
            results.warnings.push(warning.at(*line).in_file(file));
        }
        let absent = planned.iter().filter(|(pair, _)| !attempts.contains_key(pair));
        results.missing =
            absent.map(|(&pair, &round)| (pair, Some(round), "no result".into())).collect();
        results.missing.sort();
        attempts.into_iter().for_each(|(pair, attempts)| results.settle(pair, attempts));
        Ok(results)
    }

    /// Keeps a pair's best run: much can slow a run, and nothing makes a cable faster than it is.
    fn settle(&mut self, pair: Pair, Attempts { mut good, mut failures }: Attempts) {
        good.sort_by(|a, b| a.gbps.total_cmp(&b.gbps));
        let count = good.len() + failures.len();
        let least = good.first().map_or(0.0, |run| run.gbps);
        let Some(best) = good.pop() else {
            self.failed.extend(failures.pop().map(|(round, why)| (pair, round, why)));
            return;
        };
        if count > 1 {
            let mut note = format!("{count} runs, from {least:.1} to {:.1} Gb/s", best.gbps);
            if !failures.is_empty() {
                note += &format!(", of which {} failed", failures.len());
            }
            self.repeated.push((pair, best.round, note));
        }
        self.runs.push(best);
    }
}
