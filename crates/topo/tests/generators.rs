//! Generated fabrics have the sizes that their formulas give.

use hopweave_model::{Builder, Fabric, Graph, Levels, LinkType, Machines, Random, Shape};
use hopweave_topo::generate;

fn counts(spec: &str) -> (usize, usize, usize) {
    let fabric = generate(spec, 1).unwrap();
    (fabric.hosts().len(), fabric.switches().len(), fabric.trunks().count() / 2)
}

#[test]
fn trees_have_their_textbook_sizes() {
    assert_eq!(counts("fat-tree:radix=36,levels=2"), (648, 54, 648));
    assert_eq!(counts("fat-tree:radix=36,levels=3,pods=18"), (5832, 972, 11664));
    assert_eq!(counts("fat-tree:radix=36,taper=2:1"), (24 * 36, 36 + 12, 12 * 36));
    assert_eq!(counts("Tree: K=8, n=3"), (512, 3 * 64, 2 * 512));
}

#[test]
fn levels_and_rails_are_recognised_from_the_cabling() {
    let fabric = generate("fat-tree:radix=8,levels=4,pods=2,rails=4", 1).unwrap();
    assert_eq!(Levels::recognise(&Graph::new(&fabric)).unwrap().count(), 4);
    let machines = Machines::new(&fabric);
    assert_eq!((machines.all.len(), machines.rails.len()), (32, 4));
}

#[test]
fn wear_is_seeded_and_never_splits_the_fabric() {
    let spec = "fat-tree:radix=4,levels=3,lost-switches=2,lost-links=6";
    let mut seen = std::collections::HashSet::new();
    for seed in 0..30 {
        let fabric = generate(spec, seed).unwrap();
        assert_eq!((fabric.hosts().len(), fabric.switches().len()), (16, 18));
        assert_eq!(Graph::new(&fabric).components(|_| true).len(), 1);
        assert_eq!(fabric.fingerprint(), generate(spec, seed).unwrap().fingerprint());
        seen.insert(fabric.fingerprint());
    }
    assert!(seen.len() > 25);
    assert_eq!(counts("fat-tree:radix=36,lost-links=32").2, 648 - 32);
}

#[test]
fn mistakes_are_named() {
    for (spec, words) in [
        ("fat-tree:radix=36,level=2", "no setting \"level\""),
        ("fat-tree:levels=2", "radix is missing"),
        ("fat-tree:radix=x", "whole number"),
        ("fat-tree:radix=4,lost-links=5", "at most 3"),
        ("tree:k=100,n=16", "the limits are"),
    ] {
        let message = generate(spec, 1).unwrap_err().to_string();
        assert!(message.contains(words), "{spec}: {message}");
    }
}

#[test]
fn other_families_have_their_textbook_sizes_and_diameters() {
    for (spec, sizes, diameter) in [
        ("torus:dims=8x8,hosts=2,trunk=3", (128, 64, 3 * 2 * 64), 8),
        ("mesh:dims=4x5", (20, 20, 3 * 5 + 4 * 4), 7),
        ("hyperx:dims=4x3,hosts=2", (24, 12, 12 * (3 + 2) / 2), 2),
        ("kns:k=4,n=2", (16, 16 + 8, 2 * 16), 4),
        ("dragonfly:p=4,a=8,h=4", (1056, 264, 264 * (7 + 4) / 2), 3),
        ("dragonfly:p=2,a=4,h=2,arrangement=relative", (72, 36, 36 * (3 + 2) / 2), 3),
        ("dragonfly:p=2,a=4,h=2,arrangement=circulant,groups=5", (40, 20, 20 * (3 + 2) / 2), 3),
        // The Hoffman-Singleton graph, and one over a field that is no prime.
        ("slim-fly:q=5,hosts=1", (50, 50, 175), 2),
        ("slim-fly:q=9,hosts=1", (162, 162, 162 * 13 / 2), 2),
        ("slim-fly:q=8,hosts=1", (128, 128, 128 * 12 / 2), 2),
        ("switch:ports=32", (32, 1, 0), 0),
    ] {
        let graph = Graph::new(&generate(spec, 1).unwrap());
        let farthest =
            graph.switches().filter_map(|switch| graph.search([switch]).0.into_iter().max()).max();
        assert_eq!((counts(spec), farthest), (sizes, Some(diameter)), "{spec}");
    }
    assert_eq!(counts("dragonfly+:leaves=4,groups=9"), (144, 72, 9 * 16 + 9 * 16 / 2));
}

#[test]
fn a_random_graph_is_regular_simple_and_connected() {
    for seed in 0..20 {
        let graph = Graph::new(&generate("random:switches=30,degree=5", seed).unwrap());
        let others = |switch| {
            graph
                .neighbours(switch)
                .filter(|&other| other != switch)
                .collect::<std::collections::BTreeSet<_>>()
        };
        assert!(graph.switches().all(|switch| others(switch).len() == 5));
        assert_eq!((graph.links().len(), graph.components(|_| true).len()), (150, 1));
    }
}

/// The same cabling under random names and port numbers.
fn disguised(fabric: &Fabric, random: &mut Random) -> Fabric {
    let mut builder = Builder::default();
    let mut add = |id| {
        let node = fabric.node(id);
        let mut numbers = Vec::from_iter(1..=fabric.node(id).ports);
        random.shuffle(&mut numbers);
        (builder.add(node.kind, node.guid, &random.below(1 << 30).to_string()).unwrap(), numbers)
    };
    let nodes: Vec<_> = fabric.nodes().map(&mut add).collect();
    for (a, b) in fabric.cables() {
        let [a, b] = [a, b].map(|port| {
            (&nodes[fabric.port(port).node.index()], usize::from(fabric.port(port).number))
        });
        let [a, b] = [a, b].map(|((node, numbers), number)| (*node, numbers[number - 1]));
        builder.join(a, b, LinkType::DEFAULT).unwrap();
    }
    builder.build().0
}

#[test]
fn shapes_are_recognised_from_the_cabling_alone() {
    for (spec, shape) in [
        ("torus:dims=5x7x3,hosts=2,trunk=2", "7x5x3 torus"),
        ("torus:dims=8x4", "8x4 torus"),
        ("torus:dims=6", "ring of 6 switches"),
        ("mesh:dims=3x5", "5x3 mesh"),
        ("hyperx:dims=4x5", "5x4 hyperx"),
        ("kns:k=3,n=3", "3x3x3 kns"),
        ("dragonfly:p=2,a=4,h=2", "dragonfly of 9 groups of 4"),
        ("dragonfly:p=2,a=6,h=3,groups=10,arrangement=relative", "dragonfly of 10 groups of 6"),
        ("dragonfly+:leaves=4,groups=9", "dragonfly+"),
        ("fat-tree:radix=8,levels=3,lost-links=9", "tree of 3 levels"),
        ("random:switches=40,degree=5", "irregular"),
    ] {
        for seed in 0..5 {
            let fabric =
                disguised(&generate(spec, seed).unwrap(), &mut Random::new(seed, "test", 0));
            assert_eq!(
                Shape::recognise(&Graph::new(&fabric)).to_string(),
                shape,
                "{spec}, seed {seed}"
            );
        }
    }
}
