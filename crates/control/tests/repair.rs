//! Tables that we hold are mended by nobody else.

use std::sync::Arc;

use hopweave_control::{Action, Cabling, Load, Pilot, Rules, Sample};
use hopweave_model::Lids;
use hopweave_route::{Ftree, Request, RoutingEngine};

#[test]
fn a_repair_that_did_not_come_about_is_decided_again() {
    let whole = hopweave_topo::generate("fat-tree:radix=4", 0).unwrap();
    let lids = Lids::assign(&whole, 0).unwrap();
    let tables = Ftree.route(&Request::new(&whole, lids.addresses()).unwrap()).unwrap().lfts;
    let fabric = whole.without_cables(whole.trunks().take(1));
    let mut sample = Sample {
        time: 0.0,
        loads: vec![Load::default(); fabric.ports().len()],
        cabling: Arc::new(Cabling {
            subnet: hopweave_model::Subnet::new(fabric, lids),
            avoid: Vec::new(),
        }),
        tables: tables.into(),
        is_held: true,
        qos: Default::default(),
        jobs: Vec::new(),
    };
    let mut pilot = Pilot::new(Rules::default());
    let [first, second] = [(); 2].map(|()| pilot.observe(&sample).unwrap());
    assert!(first.action == Action::Repair && second.tables == first.tables);
    sample.tables = second.tables.unwrap();
    assert_eq!([pilot.observe(&sample), pilot.observe(&sample)], [None, None]);
}
