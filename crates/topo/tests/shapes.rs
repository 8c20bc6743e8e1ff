//! Levels and coordinates of fabrics as sites really cable them.

#[path = "support/directors.rs"]
mod directors;

use directors::{Marks, directors, true_height};
use hopweave_model::{Graph, Levels, Random, Shape};
use hopweave_topo::generate;

#[test]
fn edge_switches_cabled_unevenly_into_directors_get_their_true_levels() {
    let mut wrong = Vec::new();
    for seed in 0..300 {
        for marks in [Marks::None, Marks::Names, Marks::SystemGuids] {
            let fabric = directors(seed, marks);
            let levels = Levels::recognise(&Graph::new(&fabric));
            let misread = fabric.switches().filter(|&switch| {
                levels.as_ref().map(|levels| levels.height(switch))
                    != Some(true_height(fabric.node(switch).guid))
            });
            let names = Vec::from_iter(misread.map(|switch| &fabric.node(switch).name));
            if let Some(first) = names.first() {
                wrong.push(format!("seed {seed}, {marks:?}: {} such as {first}", names.len()));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn wear_moves_no_switch_of_a_tree_to_another_level() {
    let trees = [
        "fat-tree:radix=12,levels=2",
        "fat-tree:radix=8,levels=3",
        "fat-tree:radix=12,levels=3,pods=3",
        "tree:k=4,n=4",
    ];
    for seed in 0..80 {
        let tree = trees[seed as usize % trees.len()];
        let whole = Graph::new(&generate(tree, seed).unwrap());
        let lost = Random::new(seed, "test", 0).below(whole.links().len() / 20);
        let worn = Graph::new(&generate(&format!("{tree},lost-links={lost}"), seed).unwrap());
        let [before, after] = [&whole, &worn].map(|graph| Levels::recognise(graph).unwrap());
        // With one cable left, a core cannot be told from a leaf without hosts.
        let cabled = worn.switches().filter(|&switch| worn.out(switch).len() > 1);
        let moved = cabled.filter(|&switch| before.height(switch) != after.height(switch));
        assert_eq!(moved.count(), 0, "{tree} without {lost} cables, seed {seed}");
    }
}

#[test]
fn a_worn_torus_is_recognised_with_what_it_has_lost() {
    let tori =
        [("8x8", 128), ("7x5", 70), ("8x4", 64), ("6x5x5", 450), ("4x4x4", 192), ("6x3", 36)];
    let mut wrong = Vec::new();
    for seed in 0..180 {
        let (dims, cables) = tori[seed as usize % tori.len()];
        let mut random = Random::new(seed, "test", 0);
        let lost = 1 + random.below(cables / 14);
        let switches = usize::from(random.below(4) == 0);
        let spec = format!("torus:dims={dims},hosts=2,lost-links={lost},lost-switches={switches}");
        let graph = Graph::new(&generate(&spec, seed).unwrap());
        let whole = Graph::new(&generate(&format!("torus:dims={dims},hosts=2"), seed).unwrap());
        let shape = Shape::recognise(&graph);
        let Shape::WornTorus(torus) = &shape else {
            wrong.push(format!("{spec}, seed {seed}: {shape}"));
            continue;
        };
        assert_eq!(shape.to_string(), format!("{dims} torus"), "{spec}, seed {seed}");
        assert_eq!(torus.lost_switches, switches, "{spec}, seed {seed}");
        if switches == 0 {
            assert_eq!(torus.lost_cables.len(), lost, "{spec}, seed {seed}");
            let was_cabled = |&[a, b]: &[_; 2]| whole.neighbours(a).any(|other| other == b);
            assert!(torus.lost_cables.iter().all(was_cabled), "{spec}, seed {seed}");
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn worn_fabrics_of_other_families_are_no_tori_and_no_trees() {
    for seed in 0..20 {
        for family in ["random:switches=64,degree=4", "slim-fly:q=5", "mesh:dims=6x6"] {
            let fabric = generate(&format!("{family},lost-links=5"), seed).unwrap();
            let shape = Shape::recognise(&Graph::new(&fabric));
            assert_eq!(shape.family(), "irregular", "{family}, seed {seed}");
        }
    }
}
