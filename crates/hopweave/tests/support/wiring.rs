//! A generated fabric as a list of cables, to be damaged and written as a capture.

use std::collections::BTreeMap;

use crate::run::Desk;

/// A GUID and a port number.
pub type Port = (String, u64);

#[derive(Clone)]
pub struct Wiring {
    /// By GUID: the description, and a switch's number of ports.
    pub nodes: BTreeMap<String, (String, Option<u64>)>,
    /// The switch's end first.
    pub cables: Vec<[Port; 2]>,
}

impl Wiring {
    pub fn of(desk: &Desk, fabric: &str) -> Self {
        let record = desk.json(&format!("export {fabric} --format json"), 0);
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let mut nodes = BTreeMap::new();
        for node in record["nodes"].as_array().unwrap() {
            let ports = node["ports"].as_u64().filter(|_| node["kind"] == "switch");
            nodes.insert(text(&node["addresses"][0]["guid"]), (text(&node["name"]), ports));
        }
        let cables = record["cables"].as_array().unwrap().iter().map(|cable| {
            ["from", "to"]
                .map(|end| (text(&cable[end]["guid"]), cable[end]["port"].as_u64().unwrap()))
        });
        Self { nodes, cables: cables.collect() }
    }

    pub fn name(&self, port: &Port) -> &str {
        &self.nodes[&port.0].0
    }

    /// `leaf1:3`
    pub fn label(&self, port: &Port) -> String {
        format!("{}:{}", self.name(port), port.1)
    }

    pub fn is_trunk(&self, cable: &[Port; 2]) -> bool {
        self.nodes[&cable[1].0].1.is_some()
    }

    pub fn rename(&mut self, old: &str, new: &str) {
        self.nodes.values_mut().find(|node| node.0 == old).unwrap().0 = new.to_owned();
    }

    /// Pulls the cables of the nodes with this description, and returns them.
    pub fn unplug(&mut self, name: &str) -> Vec<[Port; 2]> {
        let nodes = &self.nodes;
        self.cables
            .extract_if(.., |cable| cable.iter().any(|end| nodes[&end.0].0 == name))
            .collect()
    }

    /// Writes what `ibnetdiscover` would: only the nodes that have a cable.
    pub fn write(&self, desk: &Desk, file: &str) {
        let id = |guid: &str| {
            format!("\"{}-{}\"", if self.nodes[guid].1.is_some() { "S" } else { "H" }, &guid[2..])
        };
        let mut lines = BTreeMap::<&str, String>::new();
        for [near, far] in self.cables.iter().flat_map(|[a, b]| [[a, b], [b, a]]) {
            *lines.entry(&near.0).or_default() +=
                &format!("[{}] {}[{}]\n", near.1, id(&far.0), far.1);
        }
        let record = |(guid, lines): (&str, String)| {
            let (name, ports) = &self.nodes[guid];
            let kind = ports.map_or("Ca 1".to_owned(), |ports| format!("Switch {ports}"));
            format!("{kind} {} # \"{name}\"\n{lines}\n", id(guid))
        };
        desk.write(file, String::from_iter(lines.into_iter().map(record)));
    }
}
