//! Links, lanes and switches.

use hopweave_model::{Arbitration, EndpointId, Sl2Vl, Time, Vl, VlMap};
use hopweave_route::{MinHop, RoutingEngine};
use hopweave_sim::{Outcome, Settings, SwitchModel};
use hopweave_topo::generate;
use hopweave_traffic::{Arrivals, Job, Work};

use crate::{assert_rates, dumbbell, flows, measured, request, route, settings, steady};

const MODELS: [SwitchModel; 2] = [SwitchModel::Voq, SwitchModel::Fifo];

#[test]
fn one_flow_has_the_latency_and_rate_of_theory() {
    let fabric = generate("tree:k=2,n=3,link=QDR", 0).unwrap();
    for (load, switch) in [0.1, 1.0].into_iter().flat_map(|load| MODELS.map(|model| (load, model)))
    {
        let run = steady(
            &fabric,
            &settings(|s| (s.mtu, s.switch) = (2048, switch)),
            &flows(&[(0, 7, 0)], load),
        );
        // One serialisation of 2074 B at 32 Gb/s, five switches and six cables.
        let sum = run.totals.measured();
        assert_eq!(sum.mean_latency_ns(), Some(518.5 + 5.0 * 100.0 + 6.0 * 25.0));
        assert_eq!((run.totals.mean_switches(), &run.outcome), (Some(5.0), &Outcome::Steady));
        let payload_gbps = sum.packets as f64 * 2048.0 * 8.0 / run.duration.as_ns();
        assert!((payload_gbps / load - 31.6).abs() < 0.1, "{payload_gbps}");
    }
}

#[test]
fn a_packet_cannot_outrun_its_slowest_link() {
    let run = steady(
        &dumbbell(&["HDR"], "EDR", &["NDR"]),
        &Settings::default(),
        &flows(&[(0, 1, 0)], 0.1),
    );
    let latency = run.totals.measured().mean_latency_ns().unwrap();
    assert!((latency - (4122.0 * 8.0 / 100.0 + 200.0 + 75.0)).abs() < 1e-6);
}

#[test]
fn a_buffer_sends_the_packets_that_fit_once_in_each_credit_round_trip() {
    let fabric = dumbbell(&["EDR"], "EDR", &["EDR"]);
    let trunk = fabric.trunks().next().unwrap();
    // A packet takes 65 credits.
    for (credits, packets) in [(65, 1.0), (129, 1.0), (130, 2.0)] {
        let settings = settings(|s| {
            (s.buffer, s.cable_delays) = (64 * credits, vec![(trunk, Time::ns(1000))])
        });
        let round_trip = 1000.0 + 100.0 + 329.76 + 1000.0;
        assert_rates(
            &steady(&fabric, &settings, &flows(&[(0, 1, 0)], 1.0)),
            &[packets * 4122.0 * 8.0 / round_trip],
        );
    }
}

#[test]
fn arbitration_shares_a_link_by_whole_packets() {
    let fabric = generate("switch:ports=4", 0).unwrap();
    let jobs = flows(&[(0, 3, 0), (1, 3, 1), (2, 3, 2)], 1.0);
    for (mtu, high, high_limit, low, shares) in [
        (4096, "0:0", 0, "0:64,1:128,2:192", [1.0, 2.0, 3.0]),
        (2048, "0:0", 0, "0:4,1:16,2:34", [1.0, 1.0, 2.0]),
        (4096, "0:0", 0, "0:1,1:1,0:1,2:1", [2.0, 1.0, 1.0]),
        // OpenSM's default.
        (4096, "0:4", 0, "1:4,2:4", [2.0, 1.0, 1.0]),
        (4096, "0:4", 4, "1:4,2:4", [8.0, 1.0, 1.0]),
        (4096, "0:4", 255, "1:4,2:4", [1.0, 0.0, 0.0]),
    ] {
        let [high, low] = [high, low].map(|table| Arbitration::parse_table(table).unwrap());
        for switch in MODELS {
            let arbitration =
                Some(Arbitration { high: high.clone(), low: low.clone(), high_limit });
            let run = steady(
                &fabric,
                &Settings { mtu, switch, arbitration, ..Settings::default() },
                &jobs,
            );
            assert_rates(&run, &shares.map(|share| 100.0 * share / shares.iter().sum::<f64>()));
        }
    }
}

/// The last link serves its two inputs in turn, so the trunk gets a half for the hot host. Its
/// three senders take turns too, which holds the victim to the quarter that each of the other two
/// gets.
#[test]
fn a_hot_spot_blocks_a_flow_that_shares_its_buffer_but_not_one_on_another_lane() {
    let fabric = dumbbell(&["EDR"; 3], "EDR", &["EDR"; 3]);
    let mut routing = route(&fabric);
    for (sl, victim) in [(0, 25.0), (1, 25.0), (2, 50.0)] {
        routing.sl2vl = Sl2Vl::shared(VlMap::from_fn(|sl| Vl(sl.0 / 2)));
        let jobs = flows(&[(0, 3, 0), (1, 3, 0), (4, 3, 0), (2, 5, sl)], 1.0);
        let run = measured(&fabric, &routing, &Settings::default(), &jobs, Some(2000));
        assert_rates(&run, &[25.0, 25.0, 50.0, victim]);
        assert_eq!((run.outcome, run.totals.dropped), (Outcome::Saturated, 0));
    }
}

#[test]
fn a_root_of_congestion_does_not_wait_and_its_branches_do() {
    let fabric = dumbbell(&["EDR"; 3], "EDR", &["EDR"; 3]);
    let run = steady(
        &fabric,
        &Settings::default(),
        &flows(&[(0, 3, 0), (1, 3, 0), (4, 3, 0), (2, 5, 0)], 1.0),
    );
    let own = |host| fabric.endpoint(EndpointId::new(host)).port;
    let root = fabric.port(own(3)).peer.unwrap();
    let trunk = fabric.trunks().next().unwrap();
    for (port, busy, waiting) in
        [(root, 1.0, 0.0), (trunk, 0.75, 0.25), (own(2), 0.25, 0.75), (own(5), 0.0, 0.0)]
    {
        let counters = run.counters[port.index()];
        // The link's own two bytes of CRC are not counted.
        assert_eq!(counters.xmit_data % (4120 / 4), 0);
        let parts = [32.0 * counters.xmit_data as f64 / 100.0, counters.stalled.as_ns()]
            .map(|ns| ns / run.duration.as_ns());
        assert!((parts[0] - busy).abs() < 0.003 && (parts[1] - waiting).abs() < 0.003, "{parts:?}");
    }
}

/// Karol, Hluchyj and Morgan give 0.593 for 32 ports, and 2 - sqrt(2) in the limit.
#[test]
fn fifo_inputs_saturate_where_theory_says_and_virtual_output_queues_do_not() {
    let fabric = generate("switch:ports=32", 0).unwrap();
    let jobs = [Job::even(fabric.hosts().collect(), None, 1.0)];
    let [voq, fifo] = MODELS.map(|switch| {
        let run = measured(
            &fabric,
            &route(&fabric),
            &settings(|s| (s.switch, s.buffer) = (switch, 1 << 18)),
            &jobs,
            Some(1000),
        );
        run.totals.measured().gbps(run.duration) / 3200.0
    });
    assert!(voq > 0.96 && (fifo - 0.593).abs() < 0.012, "{voq} {fifo}");
}

#[test]
fn random_arrivals_wait_as_in_a_queue_with_constant_service() {
    let fabric = generate("switch:ports=2", 0).unwrap();
    for load in [0.3, 0.7] {
        let mut jobs = flows(&[(0, 1, 0)], load);
        if let Work::Offer(offer) = &mut jobs[0].work {
            offer.arrivals = Arrivals::Random;
        }
        let run = measured(&fabric, &route(&fabric), &Settings::default(), &jobs, Some(100_000));
        // Pollaczek and Khinchine, for slots of 64 B.
        let expected = load * (329.76 - 5.12) / (2.0 * (1.0 - load));
        let waited = run.totals.measured().mean_latency_ns().unwrap() - (329.76 + 150.0);
        assert!((waited / expected - 1.0).abs() < 0.04, "{waited} {expected}");
    }
}

#[test]
fn a_ring_deadlocks_on_shortest_routes_and_names_its_cycle() {
    let fabric = generate("torus:dims=9", 0).unwrap();
    let jobs = flows(&Vec::from_iter((0..9).map(|host| (host, (host + 4) % 9, 0))), 1.0);
    for switch in MODELS {
        let settings = settings(|s| s.switch = switch);
        let run = measured(
            &fabric,
            &MinHop.route(&request(&fabric)).unwrap(),
            &settings,
            &jobs,
            Some(200),
        );
        let Outcome::Deadlock(cycle) = run.outcome else { panic!("{:?}", run.outcome) };
        let far = |at: usize| fabric.port(fabric.port(cycle[at].0).peer.unwrap()).node;
        assert!(
            cycle.len() == 9 && (0..9).all(|at| far(at) == fabric.port(cycle[(at + 1) % 9].0).node)
        );
        assert_eq!(steady(&fabric, &settings, &jobs).outcome, Outcome::Saturated);
    }
}
