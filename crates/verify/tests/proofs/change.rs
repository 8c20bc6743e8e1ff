//! A change that is proved must leave every mixture safe.

use hopweave_model::{Fabric, Graph, Lfts, Lids, Random, SwitchId};
use hopweave_verify::{Change, prove_change};

use crate::twin::twin;

/// Routes along one random spanning tree, which cannot deadlock.
fn along_a_tree(fabric: &Fabric, random: &mut Random) -> Lfts {
    let graph = Graph::new(fabric);
    let mut links = Vec::from_iter(graph.links());
    let mut part = Vec::from_iter(graph.switches());
    let mut tree = Vec::new();
    random.shuffle(&mut links);
    for link in links {
        let [a, b] = [graph.link(link).from, graph.link(link).to].map(|end| part[end.index()]);
        if a != b {
            part.iter_mut().filter(|part| **part == a).for_each(|part| *part = b);
            tree.extend([link, graph.link(link).back]);
        }
    }
    let mut lfts = Lfts::new(fabric, Lids::assign(fabric, 0).unwrap().addresses());
    for end in fabric.endpoints() {
        let mut open: Vec<(SwitchId, u8)> = vec![fabric.attachment(end).unwrap()];
        while let Some((at, port)) = open.pop() {
            lfts.set(at, end.into(), port);
            let onward =
                graph.out(at).filter(|link| tree.contains(link)).map(|link| graph.link(link));
            open.extend(
                onward
                    .filter(|link| link.number != port)
                    .map(|link| (link.to, graph.link(link.back).number)),
            );
        }
    }
    lfts
}

/// Whether any of many random mixtures loses a packet or has a credit loop.
fn a_mixture_fails(fabric: &Fabric, old: &Lfts, new: &Lfts, random: &mut Random) -> bool {
    (0..30).any(|_| {
        let mut mixed = old.clone();
        for (switch, host) in
            fabric.switches().flat_map(|switch| fabric.hosts().map(move |host| (switch, host)))
        {
            mixed.set(switch, host.into(), [old, new][random.below(2)].get(switch, host.into()));
        }
        let twin = twin(fabric, &mixed.into());
        twin.undelivered > 0 || twin.has_credit_loop()
    })
}

#[test]
fn no_mixture_within_a_proved_step_fails() {
    let mut seen = [0; 3];
    let mut needed = 0;
    for seed in 0..150 {
        let spec = [
            "fat-tree:radix=4",
            "torus:dims=5",
            "random:switches=8,degree=3",
            "torus:dims=2,trunk=3,hosts=2",
        ][seed % 4];
        let fabric = hopweave_topo::generate(spec, seed as u64).unwrap();
        let mut random = Random::new(seed as u64, "test", 0);
        let [old, new] = [(); 2].map(|()| along_a_tree(&fabric, &mut random));
        let (kind, stages) = match prove_change(&fabric, &old, &new) {
            Change::AnyOrder => (0, vec![old.clone(), new.clone()]),
            Change::Stages(stages) => (1, [vec![old.clone()], stages, vec![new.clone()]].concat()),
            Change::Drain(_) => (2, Vec::new()),
        };
        assert!(
            stages.windows(2).all(|step| !a_mixture_fails(
                &fabric,
                &step[0],
                &step[1],
                &mut random
            )),
            "seed {seed}"
        );
        seen[kind] += 1;
        needed += usize::from(kind > 0 && a_mixture_fails(&fabric, &old, &new, &mut random));
    }
    assert!(seen[0] >= 10 && seen[1] >= 10, "{seen:?}");
    // The proof also covers packets in flight, so it may refuse a few that no snapshot faults.
    assert!(10 * needed >= 9 * (seen[1] + seen[2]), "{needed} of {seen:?}");
}

#[test]
fn no_order_is_promised_from_tables_that_can_deadlock() {
    let fabric = hopweave_topo::generate("torus:dims=5", 0).unwrap();
    let mut random = Random::new(0, "test", 0);
    let graph = Graph::new(&fabric);
    let new = along_a_tree(&fabric, &mut random);
    let mut round = new.clone();
    for (switch, host) in
        fabric.switches().flat_map(|switch| fabric.hosts().map(move |host| (switch, host)))
    {
        let next = graph
            .out(switch)
            .map(|link| graph.link(link))
            .find(|link| link.to.index() == (switch.index() + 1) % 5);
        if fabric.attachment(host).unwrap().0 != switch {
            round.set(switch, host.into(), next.unwrap().number);
        }
    }
    assert!(
        matches!(prove_change(&fabric, &round, &new), Change::Drain(cycle) if !cycle.is_empty())
    );
}
