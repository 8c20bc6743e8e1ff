//! Questions by job: what held it up, which links it used and with whom, and how that differs from
//! its earlier runs.

use std::collections::{BTreeMap, BTreeSet};

use hopweave_control::WAITING;
use hopweave_model::{Diagnostic, Guid, Lfts, PortId, counted, listed};
use rusqlite::{Connection, Params, params};
use serde::Serialize;

use super::frames::{self, CellReader, Sum};
use super::past::{Lasting, State, events_within, findings_within};
use super::records::guids_of;
use super::{History, Period};
use crate::routes::links_of;
use crate::snapshot::{IDLE, rank};
use crate::{Event, Finding, Job, Kind, LinkView, Topology, duration_text};

/// A report has at most so many earlier runs, other jobs, stored findings and other events.
const EARLIER_RUNS: usize = 10;
const MOST_JOBS: usize = 5000;
const MOST_FINDINGS: usize = 2000;
const MOST_EVENTS: usize = 1000;
/// The loads that a report reads from each level, and the frames that this may come to.
const CELLS: usize = 1_500_000;
const FRAMES: (usize, usize) = (30, 600);
/// Two runs differ in a figure from this part of it.
const NOTABLE: f64 = 0.1;

/// One run of a job.
#[derive(Clone, Debug, Serialize)]
pub struct JobRun {
    /// The scheduler's id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// When the monitor first saw it, in seconds since 1970.
    pub start: f64,
    /// When it was last seen, unless it still runs.
    pub end: Option<f64>,
    /// Its host ports.
    pub ports: usize,
    /// The mean of what they sent together.
    pub gbps: Option<f64>,
    /// The mean of the most that any of them waited.
    pub waiting: Option<f32>,
    #[serde(skip)]
    guids: BTreeSet<Guid>,
}

/// A finding that touched a job.
#[derive(Clone, Debug, Serialize)]
pub struct Suffered {
    /// As it was when it began.
    #[serde(flatten)]
    pub finding: Finding,
    /// Whether the job only waited for what others sent.
    pub is_victim: bool,
    /// When it first touched the job, and when it last stopped.
    pub start: f64,
    /// See `start`.
    pub end: Option<f64>,
    /// For how long it touched the job in all.
    pub seconds: f64,
}

/// A link on a job's routes that carried traffic, with its mean load while the job ran.
#[derive(Clone, Debug, Serialize)]
pub struct JobLink {
    /// The link.
    #[serde(flatten)]
    pub link: LinkView,
    /// Its link errors.
    pub errors: u64,
    /// The ids of the other jobs with a route over it.
    pub shared_with: Vec<String>,
}

/// Another job that had routes over the same links at the same time.
#[derive(Clone, Debug, Serialize)]
pub struct Neighbour {
    /// That job.
    #[serde(flatten)]
    pub run: JobRun,
    /// The links in common.
    pub links: usize,
    /// For how long both ran.
    pub seconds: f64,
}

/// A job over some time that ends at `time`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct JobMoment {
    /// In seconds since 1970.
    pub time: f64,
    /// The samples that it is the mean of.
    pub samples: u32,
    /// The mean part of the time in which its ports sent.
    pub busy: Option<f32>,
    /// The most that any of them waited.
    pub waiting: Option<f32>,
    /// The link errors on its links.
    pub errors: u64,
}

/// All that is known of one run.
#[derive(Clone, Debug, Serialize)]
pub struct JobReport {
    /// The run.
    pub job: JobRun,
    /// Whether the network held it up, in a sentence.
    pub verdict: String,
    /// Its hosts' ports.
    pub hosts: Vec<String>,
    /// The switches that they hang from.
    pub leaves: Vec<String>,
    /// What the report cannot tell.
    pub notes: Vec<String>,
    /// The longest first.
    pub findings: Vec<Suffered>,
    /// The worst first.
    pub links: Vec<JobLink>,
    /// Those with the most links in common first.
    pub shared_with: Vec<Neighbour>,
    /// Those of the same name, the latest first.
    pub earlier_runs: Vec<JobRun>,
    /// From the latest of them, each in a sentence.
    pub differences: Vec<String>,
    /// Its start and end, its findings, and the changes of the fabric meanwhile, the latest first.
    pub events: Vec<Event>,
    /// Its loads, the oldest first.
    #[serde(skip)]
    pub moments: Vec<JobMoment>,
}

impl JobRun {
    /// Its id and name.
    pub fn title(&self) -> String {
        format!("{} {}", self.id, self.name).trim_end().to_owned()
    }

    /// The job, with those of its hosts that this cabling has.
    pub(super) fn on(&self, topology: &Topology) -> Job {
        let hosts = self.guids.iter().filter_map(|&guid| topology.endpoint(guid));
        let mut hosts = Vec::from_iter(hosts.filter(|&host| topology.fabric.is_host(host)));
        hosts.sort_unstable();
        Job { id: self.id.clone(), name: self.name.clone(), hosts }
    }
}

fn runs(
    connection: &Connection,
    condition: &str,
    values: impl Params,
) -> rusqlite::Result<Vec<JobRun>> {
    let mut query = connection.prepare_cached(&format!(
        "SELECT job, name, start, end, gbps / gbps_samples, waiting / waiting_samples, hosts
         FROM jobs WHERE {condition}"
    ))?;
    let run = |row: &rusqlite::Row| {
        let guids = guids_of(row.get_ref(6)?.as_blob()?);
        Ok(JobRun {
            id: row.get(0)?,
            name: row.get(1)?,
            start: row.get(2)?,
            end: row.get(3)?,
            ports: guids.len(),
            gbps: row.get(4)?,
            waiting: row.get(5)?,
            guids,
        })
    };
    query.query_map(values, run)?.collect()
}

/// The runs that overlap a period, the latest first.
pub(super) fn runs_within(
    connection: &Connection,
    period: Period,
) -> rusqlite::Result<Vec<JobRun>> {
    let condition = "id IN (SELECT id FROM jobs WHERE end > ?1 AND start <= ?2
        UNION ALL SELECT id FROM jobs WHERE end IS NULL AND start <= ?2) ORDER BY id DESC LIMIT ?3";
    runs(connection, condition, params![period.from, period.to, MOST_JOBS as i64])
}

/// One run on the fabric of its time.
struct Study {
    run: JobRun,
    period: Period,
    state: State,
    tables: Option<Lfts>,
    job: Job,
    /// The ports on its routes, and what each did meanwhile.
    ports: Vec<PortId>,
    sums: Vec<Sum>,
    moments: Vec<JobMoment>,
    /// For each of those ports, the places of its other users among the neighbours.
    users: Vec<Vec<usize>>,
    neighbours: Vec<Neighbour>,
    findings: Vec<Suffered>,
}

fn overlap(period: Period, start: f64, end: Option<f64>) -> f64 {
    (end.unwrap_or(f64::MAX).min(period.to) - start.max(period.from)).max(0.0)
}

fn is_used(sum: &Sum) -> bool {
    let load = sum.load();
    // A link whose load is not known may have been used.
    load.busy.is_none_or(|busy| busy + load.waiting.unwrap_or(0.0) >= IDLE) || sum.errors > 0
}

impl Study {
    /// `latest` is the time of the last sample.
    fn new(connection: &Connection, run: JobRun, latest: f64) -> rusqlite::Result<Option<Self>> {
        // A run ends with the first sample that lacks it.
        let period =
            Period { from: run.start, to: run.end.map_or(latest, f64::next_down).max(run.start) };
        // A job may start as the fabric changes, so its middle speaks best for it. But only its
        // first cabling is sure to have all its hosts.
        let middle = period.from.midpoint(period.to);
        let Some(mut state) = State::at(connection, middle)? else { return Ok(None) };
        if run.on(&state.topology).hosts.len() < run.ports {
            state = State::at(connection, run.start)?.unwrap_or(state);
        }
        let tables = state.tables(connection, middle)?;
        let job = run.on(&state.topology);
        let ports = links_of(&state.topology.fabric, tables.as_ref(), &job.hosts);
        let mut study = Self {
            run,
            period,
            state,
            tables,
            job,
            sums: vec![Sum::default(); ports.len()],
            moments: Vec::new(),
            users: vec![Vec::new(); ports.len()],
            ports,
            neighbours: Vec::new(),
            findings: Vec::new(),
        };
        study.read_loads(connection)?;
        study.find_neighbours(connection)?;
        study.read_findings(connection)?;
        Ok(Some(study))
    }

    fn read_loads(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let topology = &self.state.topology;
        let keys = Vec::from_iter(self.ports.iter().map(|&port| topology.key(port)));
        let own_ports = self.job.hosts.iter().map(|&host| topology.fabric.endpoint(host).port);
        let own = Vec::from_iter(own_ports.filter_map(|port| self.ports.binary_search(&port).ok()));
        // A scattered job costs a page of each frame for every few of its ports.
        let cost = (50 * keys.len()).min(topology.fabric.ports().len()).max(1);
        let mut frames =
            frames::within(connection, self.period, (CELLS / cost).clamp(FRAMES.0, FRAMES.1))?;
        if frames.is_empty() {
            frames.extend(frames::at(connection, self.period.to)?);
        }
        let mut reader = CellReader::new(connection, &keys);
        for frame in frames {
            let cells = reader.read(frame)?;
            for (sum, cell) in self.sums.iter_mut().zip(cells) {
                sum.add(cell.load, cell.errors.into(), frame.samples() as f32);
            }
            let mut sent = frames::Mean::default();
            for &nth in &own {
                sent.add(cells[nth].load.busy, 1.0);
            }
            self.moments.push(JobMoment {
                time: frame.time,
                samples: frame.samples(),
                busy: sent.get(),
                waiting: own.iter().filter_map(|&nth| cells[nth].load.waiting).reduce(f32::max),
                errors: cells.iter().map(|cell| u64::from(cell.errors)).sum(),
            });
        }
        Ok(())
    }

    fn find_neighbours(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let topology = &self.state.topology;
        for run in runs_within(connection, self.period)? {
            if run.id == self.run.id {
                continue;
            }
            let links = links_of(&topology.fabric, self.tables.as_ref(), &run.on(topology).hosts);
            let places = links.iter().filter_map(|port| self.ports.binary_search(port).ok());
            let common = Vec::from_iter(places.filter(|&nth| is_used(&self.sums[nth])));
            for &nth in &common {
                self.users[nth].push(self.neighbours.len());
            }
            if !common.is_empty() {
                let seconds = overlap(self.period, run.start, run.end);
                self.neighbours.push(Neighbour { run, links: common.len(), seconds });
            }
        }
        Ok(())
    }

    fn read_findings(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let mark = format!(" {} ", self.run.id);
        let mut by_id = BTreeMap::<String, Suffered>::new();
        for Lasting { finding, start, end } in
            findings_within(connection, self.period, &mark, MOST_FINDINGS)?
        {
            let is_victim = finding.victim_jobs.iter().any(|job| Job::id_in(job) == self.run.id);
            let first = Suffered {
                finding,
                is_victim,
                start: start.max(self.period.from),
                end,
                seconds: 0.0,
            };
            let known = by_id.entry(first.finding.id.clone()).or_insert(first);
            known.is_victim &= is_victim;
            known.end = end;
            known.seconds += overlap(self.period, start, end);
        }
        self.findings = by_id.into_values().collect();
        self.findings.sort_by_key(|own| (-own.seconds as i64, own.finding.urgency()));
        Ok(())
    }

    fn seconds(&self) -> f64 {
        self.period.to - self.period.from
    }

    fn leaves(&self) -> Vec<String> {
        let fabric = &self.state.topology.fabric;
        let attached = self.job.hosts.iter().filter_map(|&host| fabric.attachment(host));
        let switches = BTreeSet::from_iter(attached.map(|(switch, _)| switch));
        switches.into_iter().map(|switch| fabric.node(switch).name.clone()).collect()
    }

    fn shared_links(&self) -> usize {
        self.users.iter().filter(|users| !users.is_empty()).count()
    }

    fn verdict(&self) -> String {
        let Some(waiting) = self.run.waiting else {
            return "Its ports told no waits, so whether the network held it up is unknown.".into();
        };
        let waited = format!("its worst port waited for {:.0}% of the time", 100.0 * waiting);
        let held_up = self.findings.iter().find(|own| !own.finding.senders.is_empty());
        let Some(worst) = held_up.filter(|_| waiting >= WAITING).or(self.findings.first()) else {
            return if waiting >= WAITING {
                format!("The network held it up, but no lasting cause was found: {waited}.")
            } else {
                format!("Nothing shows that the network held it up: {waited}.")
            };
        };
        let Suffered { finding, seconds, .. } = worst;
        let start = match (waiting >= WAITING, worst.is_victim) {
            (true, true) if !finding.jobs.is_empty() => {
                format!("It waited for the traffic of job {}", listed(&finding.jobs, 3))
            }
            (true, _) => "The network held it up".into(),
            (false, _) => "It seldom waited, but a finding touched it".into(),
        };
        format!("{start}: {waited}. For {}: {}.", duration_text(*seconds), finding.text)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.tables.is_none() {
            notes.push("The tables of that time are not known, so only its hosts' own links are.");
        } else if self.state.is_adaptive {
            notes.push("The switches route adaptively, and these are only its static routes.");
        }
        match self.moments.iter().map(|moment| moment.samples).min() {
            None => notes.push("The loads of that time are no longer kept."),
            Some(2..) => {
                notes.push("Only means of the loads are left, which may reach beyond the job.")
            }
            Some(_) => {}
        }
        notes.into_iter().map(str::to_owned).collect()
    }

    fn links(&self) -> Vec<JobLink> {
        let mut places =
            Vec::from_iter((0..self.ports.len()).filter(|&nth| is_used(&self.sums[nth])));
        // A host's link that is merely full explains nothing, so those come last.
        places.sort_by_cached_key(|&nth| {
            let sum = self.sums[nth];
            let is_telling =
                self.state.topology.fabric.is_trunk(self.ports[nth]) || sum.load().waits();
            (sum.errors == 0, !is_telling, rank(sum.load()))
        });
        let link = |nth: usize| JobLink {
            link: LinkView::new(&self.state.topology, self.ports[nth], self.sums[nth].load()),
            errors: self.sums[nth].errors,
            shared_with: self.users[nth]
                .iter()
                .map(|&user| self.neighbours[user].run.id.clone())
                .collect(),
        };
        places.into_iter().map(link).collect()
    }

    fn events(&self, connection: &Connection) -> rusqlite::Result<Vec<Event>> {
        let title = self.run.title();
        let started = format!("Job {title} started on {}", counted(self.run.ports, "host port"));
        let mut events = vec![Event::new(self.run.start, started)];
        events
            .extend(events_within(connection, self.period, false, MOST_EVENTS)?.into_iter().rev());
        for Suffered { finding, start, end, .. } in &self.findings {
            events.push(Event::of_finding(*start, finding.text.clone()));
            if let Some(end) = end.filter(|&end| end <= self.period.to) {
                events.push(Event::of_finding(end, format!("No longer: {}", finding.text)));
            }
        }
        events.extend(self.run.end.map(|end| Event::new(end, format!("Job {title} ended"))));
        events.sort_by(|a, b| a.time.total_cmp(&b.time));
        events.reverse();
        Ok(events)
    }

    /// How its figures differ from an earlier run's.
    fn figures_beside(&self, earlier: &Self) -> Vec<String> {
        let differs = |now: f64, then: f64| (now - then).abs() > NOTABLE * now.max(then);
        let mut texts = Vec::new();
        if self.run.end.is_some() && differs(self.seconds(), earlier.seconds()) {
            let [now, then] = [self, earlier].map(|study| duration_text(study.seconds()));
            texts.push(format!("It ran for {now}, against {then}"));
        }
        if let (Some(now), Some(then)) = (self.run.gbps, earlier.run.gbps)
            && differs(now, then)
        {
            texts.push(format!("It sent {now:.0} Gb/s, against {then:.0}"));
        }
        if let (Some(now), Some(then)) = (self.run.waiting, earlier.run.waiting)
            && (now - then).abs() >= WAITING / 2.0
        {
            let [now, then] = [now, then].map(|part| 100.0 * part);
            texts.push(format!(
                "Its worst port waited for {now:.0}% of the time, against {then:.0}%"
            ));
        }
        let kinds = |study: &Self| {
            BTreeSet::<Kind>::from_iter(study.findings.iter().map(|own| own.finding.kind))
        };
        for (study, other, which) in [(self, earlier, "this"), (earlier, self, "that")] {
            let only = &kinds(study) - &kinds(other);
            if !only.is_empty() {
                texts.push(format!(
                    "Only {which} run had findings of the kind {}",
                    listed(only, 10)
                ));
            }
        }
        texts
    }

    /// How its place and its company differ from an earlier run's.
    fn place_beside(&self, earlier: &Self) -> Vec<String> {
        let mut texts = Vec::new();
        if self.run.guids != earlier.run.guids {
            let same = self.run.guids.intersection(&earlier.run.guids).count();
            texts.push(format!(
                "It had {} on {}, against {} on {}; {same} were the same",
                counted(self.run.ports, "host port"),
                counted(self.leaves().len(), "switch"),
                earlier.run.ports,
                earlier.leaves().len()
            ));
        }
        if self.shared_links() != earlier.shared_links() {
            texts.push(format!(
                "It shared {} with {}, against {} with {}",
                counted(self.shared_links(), "link"),
                counted(self.neighbours.len(), "other job"),
                earlier.shared_links(),
                earlier.neighbours.len()
            ));
        }
        texts
    }

    /// How the fabric differs from that of an earlier run.
    fn fabric_beside(&self, earlier: &Self) -> Vec<String> {
        let now = &*self.state.topology;
        let then = &*earlier.state.topology;
        let mut texts = Vec::new();
        for (own, other, how) in [(then, now, "gone"), (now, then, "new")] {
            // Hosts come and go all the time, and only trunks bear on the routes of others.
            let trunks = own.cables_not_in(other).filter(|&port| own.fabric.is_trunk(port));
            let names = Vec::from_iter(trunks.map(|port| own.fabric.link_name(port)));
            if !names.is_empty() {
                texts.push(format!("Cables between switches that are {how}: {}", listed(names, 3)));
            }
        }
        if self.tables.is_some() && earlier.tables.is_some() {
            let ports = links_of(&then.fabric, earlier.tables.as_ref(), &self.run.on(then).hosts);
            let keys = BTreeSet::from_iter(ports.into_iter().map(|port| then.key(port)));
            let is_new =
                |&&port: &&PortId| now.fabric.is_trunk(port) && !keys.contains(&now.key(port));
            let moved = self.ports.iter().filter(is_new).count();
            let entries = match (&self.tables, &earlier.tables) {
                (Some(new), Some(old)) if now.has_ids_of(then) => new.changes_from(old),
                _ => 0,
            };
            if entries > 0 {
                texts.push(format!("The tables differ in {}", counted(entries, "entry")));
            }
            if moved > 0 {
                texts.push(format!(
                    "Its routes take {} that they would not have then",
                    counted(moved, "link")
                ));
            }
        }
        texts
    }
}

fn report(connection: &Connection, id: &str, by: f64) -> rusqlite::Result<Option<JobReport>> {
    let Some(run) =
        runs(connection, "job = ?1 AND start <= ?2 ORDER BY id DESC LIMIT 1", params![id, by])?
            .pop()
    else {
        return Ok(None);
    };
    let latest = frames::span(connection)?.map_or(run.start, |span| span.to);
    // A job that was started again has the same id, even where it has no name.
    let earlier_runs = runs(
        connection,
        "name = ?1 AND (name != '' OR job = ?2) AND start < ?3 AND +end IS NOT NULL
         ORDER BY id DESC LIMIT ?4",
        params![run.name, run.id, run.start, EARLIER_RUNS as i64],
    )?;
    let Some(study) = Study::new(connection, run, latest)? else { return Ok(None) };
    let mut differences = Vec::new();
    if let Some(last) = earlier_runs.first()
        && let Some(earlier) = Study::new(connection, last.clone(), latest)?
    {
        differences.extend(study.figures_beside(&earlier));
        differences.extend(study.place_beside(&earlier));
        differences.extend(study.fabric_beside(&earlier));
    }
    let fabric = &study.state.topology.fabric;
    let mut shared_with = study.neighbours.clone();
    shared_with.sort_by_key(|neighbour| std::cmp::Reverse(neighbour.links));
    Ok(Some(JobReport {
        verdict: study.verdict(),
        hosts: study.job.hosts.iter().map(|&host| fabric.endpoint_name(host)).collect(),
        leaves: study.leaves(),
        notes: study.notes(),
        links: study.links(),
        events: study.events(connection)?,
        shared_with,
        earlier_runs,
        differences,
        job: study.run,
        findings: study.findings,
        moments: study.moments,
    }))
}

impl History {
    /// The latest run of the job with this id, of those that had begun by some time.
    pub fn job(&self, id: &str, by: Option<f64>) -> Result<Option<JobReport>, Diagnostic> {
        self.ask(|connection| report(connection, id, by.unwrap_or(f64::MAX)))
    }

    /// The latest runs whose id or name has this text, in any letter case.
    pub fn jobs_named(&self, text: &str, most: usize) -> Result<Vec<JobRun>, Diagnostic> {
        let condition = "instr(lower(job || ' ' || name), lower(?1)) ORDER BY id DESC LIMIT ?2";
        let most = i64::try_from(most).unwrap_or(i64::MAX);
        self.ask(|connection| runs(connection, condition, params![text, most]))
    }
}
