//! What a bandwidth test would measure. It follows the dumped tables by itself, and shares no code
//! with `probe`.

use std::collections::{BTreeSet, HashMap};

use hopweave::Random;
use serde_json::Value;

use crate::run::Desk;

/// A GUID and a port number. As a link, it is the direction that leaves there.
pub type Port = (u64, u64);
/// The lower end first.
pub type Cable = [Port; 2];

/// A row of `pairs.csv`.
pub struct Row {
    pub round: u64,
    pub source: String,
    pub destination: String,
}

pub struct Twin {
    /// By link: its far end and its rate.
    links: HashMap<Port, (Port, f64)>,
    /// By description.
    pub hosts: HashMap<String, Port>,
    /// By the GUIDs of a switch and a destination.
    tables: HashMap<(u64, u64), u64>,
}

fn guid(text: &str) -> u64 {
    u64::from_str_radix(&text[2..18], 16).unwrap()
}

pub fn rows(desk: &Desk, file: &str) -> Vec<Row> {
    let row = |line: &str| {
        let cells = Vec::from_iter(line.split(','));
        Row {
            round: cells[0].parse().unwrap(),
            source: cells[1].into(),
            destination: cells[2].into(),
        }
    };
    desk.read(file).lines().skip(1).map(row).collect()
}

/// The cables of a list in the judge's result.
pub fn cables_in(list: &Value) -> BTreeSet<Cable> {
    let cable = |item: &Value| {
        let mut ends = ["from", "to"].map(|end| {
            let [id, port] = ["guid", "port"].map(|key| &item[format!("{end}_{key}")]);
            (guid(id.as_str().unwrap()), port.as_u64().unwrap())
        });
        ends.sort();
        ends
    };
    list.as_array().unwrap().iter().map(cable).collect()
}

impl Twin {
    pub fn new(desk: &Desk, fabric: &str, tables: &str) -> Self {
        let mut twin =
            Self { links: HashMap::new(), hosts: HashMap::new(), tables: HashMap::new() };
        let mut switch = 0;
        for line in desk.read(tables).lines() {
            if let Some((start, rest)) = line.split_once("portguid ") {
                let port = start.split_whitespace().nth(1).unwrap().parse().unwrap();
                twin.tables.insert((switch, guid(rest)), port);
            } else if let Some((_, rest)) = line.split_once(" guid ") {
                switch = guid(rest);
            }
        }
        let record = desk.json(&format!("export {fabric} --format json"), 0);
        for cable in record["cables"].as_array().unwrap() {
            let ends = [&cable["from"], &cable["to"]];
            let [a, b] = ends
                .map(|end| (guid(end["guid"].as_str().unwrap()), end["port"].as_u64().unwrap()));
            let gbps = cable["gbps"].as_f64().unwrap();
            twin.links.extend([(a, (b, gbps)), (b, (a, gbps))]);
            if !twin.tables.contains_key(&(b.0, b.0)) {
                twin.hosts.insert(ends[1]["node"].as_str().unwrap().into(), b);
            }
        }
        twin
    }

    pub fn cable(&self, link: Port) -> Cable {
        let far = self.links[&link].0;
        [link.min(far), link.max(far)]
    }

    pub fn route(&self, source: &str, destination: &str) -> Vec<Port> {
        let last = self.hosts[destination];
        let mut route = Vec::new();
        if source == destination {
            return route;
        }
        let mut link = self.hosts[source];
        loop {
            route.push(link);
            let (far, _) = self.links[&link];
            if far == last {
                break;
            }
            link = (far.0, self.tables[&(far.0, last.0)]);
        }
        route
    }

    /// The cables that these rows cross.
    pub fn covered(&self, rows: &[Row]) -> BTreeSet<Cable> {
        let links = rows.iter().flat_map(|row| self.route(&row.source, &row.destination));
        links.map(|link| self.cable(link)).collect()
    }

    /// A row's rate without noise, if each link carries the share `left` of its own.
    pub fn gbps(&self, row: &Row, left: impl Fn(Port) -> f64) -> f64 {
        let own = self.links[&self.hosts[&row.source]].1;
        let route = self.route(&row.source, &row.destination);
        route.into_iter().map(|link| self.links[&link].1 * left(link)).fold(own, f64::min)
    }

    /// One seeded trial with this many cables at half speed. Returns them, and the judge's result.
    pub fn trial(
        &self,
        desk: &Desk,
        rows: &[Row],
        count: usize,
        seed: u64,
    ) -> (BTreeSet<Cable>, Value) {
        let random = &mut Random::new(seed, "trial", 0);
        let mut cables = Vec::from_iter(self.covered(rows));
        random.shuffle(&mut cables);
        let slow = BTreeSet::from_iter(cables.into_iter().take(count));
        let left = |link| if slow.contains(&self.cable(link)) { 0.5 } else { 1.0 };
        desk.write("rates.csv", measured(rows, random, |row| self.gbps(row, left)));
        (slow, desk.json("probe judge probe rates.csv", 0))
    }
}

/// The rows with a column `gbps`: 97% of their rates, with normal noise of 3%.
pub fn measured(rows: &[Row], random: &mut Random, gbps: impl Fn(&Row) -> f64) -> String {
    let mut text = String::from("round,source,destination,gbps\n");
    for row in rows {
        let normal =
            (2.0 * random.exponential()).sqrt() * (std::f64::consts::TAU * random.unit()).cos();
        let rate = 0.97 * gbps(row) * (1.0 + 0.03 * normal);
        text += &format!("{},{},{},{rate:.2}\n", row.round, row.source, row.destination);
    }
    text
}
