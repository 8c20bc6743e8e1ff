//! The cabling as a graph for other programs: Graphviz and GraphML.

use std::io::{self, Write};

use hopweave_model::{Fabric, Graph, Levels, NodeId, NodeKind};

fn xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn nodes(fabric: &Fabric) -> impl Iterator<Item = NodeId> {
    fabric.nodes().filter(|&node| fabric.node(node).kind != NodeKind::Sharp)
}

/// Writes a Graphviz graph. `dot` draws a tree with its top level on top.
pub fn write_dot(fabric: &Fabric, out: &mut dyn Write) -> io::Result<()> {
    let levels = Levels::recognise(&Graph::new(fabric));
    let height = |node| {
        fabric.as_switch(node).map(|switch| levels.as_ref().map(|levels| levels.height(switch)))
    };
    writeln!(out, "graph fabric {{\n  ranksep=1.5;")?;
    for node in nodes(fabric) {
        // Graphviz reads entities and backslash escapes within a quoted label.
        let label = xml(&fabric.node(node).name).replace('\\', "\\\\");
        let shape = if fabric.as_switch(node).is_some() { "box" } else { "ellipse" };
        writeln!(
            out,
            "  n{} [label=\"{label}\", shape={shape}, tooltip=\"{}\"];",
            node.index(),
            fabric.node(node).guid
        )?;
    }
    for (a, b) in fabric.cables() {
        let link = fabric.port(a).link;
        let mut ends = [fabric.port(a), fabric.port(b)];
        ends.sort_by_key(|end| std::cmp::Reverse(height(end.node)));
        let [(upper, from), (lower, to)] = ends.map(|end| (end.node.index(), end.number));
        writeln!(out, "  n{upper} -- n{lower} [tooltip=\"port {from} to port {to}, {link}\"];")?;
    }
    writeln!(out, "}}")
}

/// Writes GraphML.
pub fn write_graphml(fabric: &Fabric, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
         <graphml xmlns=\"http://graphml.graphdrawing.org/xmlns\">"
    )?;
    let keys = [
        ("node", "name", "string"),
        ("node", "kind", "string"),
        ("node", "guid", "string"),
        ("edge", "source_port", "int"),
        ("edge", "target_port", "int"),
        ("edge", "link", "string"),
        ("edge", "gbps", "double"),
    ];
    for (owner, name, kind) in keys {
        writeln!(
            out,
            "  <key id=\"{name}\" for=\"{owner}\" attr.name=\"{name}\" attr.type=\"{kind}\"/>"
        )?;
    }
    writeln!(out, "  <graph edgedefault=\"undirected\">")?;
    let data = |key: &str, value: &dyn ToString| {
        format!("<data key=\"{key}\">{}</data>", xml(&value.to_string()))
    };
    for id in nodes(fabric) {
        let node = fabric.node(id);
        let kind = format!("{:?}", node.kind).to_lowercase();
        let fields = [data("name", &node.name), data("kind", &kind), data("guid", &node.guid)];
        writeln!(out, "    <node id=\"n{}\">{}</node>", id.index(), fields.concat())?;
    }
    for (a, b) in fabric.cables().map(|(a, b)| (fabric.port(a), fabric.port(b))) {
        let fields = [
            data("source_port", &a.number),
            data("target_port", &b.number),
            data("link", &a.link),
            data("gbps", &a.link.rate().gbps()),
        ];
        writeln!(
            out,
            "    <edge source=\"n{}\" target=\"n{}\">{}</edge>",
            a.node.index(),
            b.node.index(),
            fields.concat()
        )?;
    }
    writeln!(out, "  </graph>\n</graphml>")
}
