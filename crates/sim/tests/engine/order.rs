//! Adaptive switches and the schemes that restore order, in every combination.

use hopweave_model::{Adaptivity, CongestionControl, Lids, Random, Time};
use hopweave_route::{Detours, DrbRules, Request, RoutingEngine, UpDn, encode_options};
use hopweave_sim::{
    Escape, Heap, Options, OrderTally, PathChoice, Resend, Restore, Settings, Setup, Steering,
    SwitchModel, Window, Windows,
};
use hopweave_topo::generate;
use hopweave_traffic::{Arrivals, Job, Offer, Pattern, Work};

use crate::programs::application;
use crate::twins::{one_of, run};

const ANY: u32 = u32::MAX;

fn scheme(random: &mut Random) -> Restore {
    let resend = one_of(random, &[Resend::Nack, Resend::Nack, Resend::Timeout, Resend::GoBack]);
    let window = one_of(
        random,
        &[
            Window::Fixed(ANY),
            Window::Fixed(1),
            Window::Fixed(2),
            Window::Fixed(8),
            Window::Variable,
        ],
    );
    let exact = if let Window::Fixed(size @ ..=8) = window { size - 1 } else { 3 };
    let (slots, pool) = if resend == Resend::GoBack {
        (0, 0)
    } else {
        (one_of(random, &[0, 1, exact, exact, ANY]), one_of(random, &[2, ANY, ANY]))
    };
    Restore {
        slots,
        pool,
        resend,
        timeout: Time::ns(one_of(random, &[1500, 20_000])),
        reinject: one_of(random, &[1, 3, ANY]),
        window,
    }
}

#[test]
fn every_packet_is_delivered_once_and_in_order_under_every_scheme() {
    let mut sums = [OrderTally::default(); 3];
    for seed in 0..160 {
        let random = &mut Random::new(seed, "test", 0);
        let name = one_of(
            random,
            &[
                "random:switches=12,degree=3,hosts=2",
                "dragonfly:p=1,a=4,h=2,trunk-link=QDR",
                "tree:k=3,n=2,trunk-link=HDR",
            ],
        );
        let fabric = &generate(name, seed).unwrap();
        let request = Request::new(fabric, Lids::assign(fabric, 2).unwrap().addresses()).unwrap();
        let mut routing = UpDn.route(&request).unwrap();
        let mut paths = PathChoice::Fixed;
        let steering = &match seed % 5 {
            0 => {
                paths = one_of(
                    random,
                    &[
                        PathChoice::Random,
                        PathChoice::RoundRobin,
                        PathChoice::Drb(DrbRules::default()),
                    ],
                );
                Steering::Tables
            }
            1 => Steering::Router(Box::new(
                Detours::new(
                    &{
                        let mut request = request.clone();
                        request.vls =
                            Some(if name.starts_with('d') { one_of(random, &[3, 4]) } else { 15 });
                        request
                    },
                    one_of(random, &[None, Some(0)]),
                )
                .unwrap(),
            )),
            level => {
                routing = encode_options(
                    &request,
                    &routing,
                    request.addresses.clone(),
                    if level == 2 { Adaptivity::Partial } else { Adaptivity::Full },
                )
                .unwrap();
                Steering::Options(Options::new(fabric, &routing))
            }
        };
        let half = 576 * one_of(random, &[1, 2, 4]);
        let rules = scheme(random);
        let settings = &Settings {
            seed,
            mtu: 512,
            buffer: 2 * half,
            switch: one_of(random, &[SwitchModel::Voq, SwitchModel::Fifo]),
            escape: Some(Escape {
                buffer: half,
                admits_new: seed % 2 == 0,
                after: Time::ns(one_of(random, &[0, 500])),
            }),
            congestion: (seed % 7 == 0).then(|| CongestionControl::scaled(Time::ns(40))),
            ordered: one_of(random, &[0.0, 0.0, 0.3]),
            restore: (seed % 8 > 0).then_some(rules),
            counts_disorder: true,
            paths,
            ..Settings::default()
        };
        let ranks = Vec::from_iter(fabric.hosts());
        let targets = one_of(random, &[Pattern::Uniform, Pattern::Permutation])
            .targets(fabric, &ranks, random)
            .unwrap();
        let offer = Offer {
            sizes: None,
            targets,
            load: 1.0,
            message: Some(one_of(random, &[100, 5000])),
            arrivals: Arrivals::Even,
            stop: Some(Time::ns(3000)),
        };
        let mut jobs = vec![Job { ranks, start: Time(0), sl: None, work: Work::Offer(offer) }];
        jobs.extend(
            (seed % 3 == 0).then(|| application(fabric, "all-reduce-doubling", 3000, Time(0), 1)),
        );
        let setup = Setup { fabric, routing: &routing, steering, settings, jobs: &jobs };
        let end = 1_000_000_000;
        let fast = run::<Windows>(setup, 1 + usize::from(seed % 9 == 0), &[2500, 9000, end]);
        assert!(fast == run::<Heap>(setup, 1, &[end]), "seed {seed}");
        // The same messages, with nothing to mix or mend.
        let plain = &UpDn.route(&request).unwrap();
        let calm = &Settings { seed, mtu: 512, ..Settings::default() };
        let (sent, _) = run::<Windows>(
            Setup { routing: plain, steering: &Steering::Tables, settings: calm, ..setup },
            1,
            &[end],
        );
        let totals = &fast.0;
        let order = fast.0.order;
        let sizes = |totals: &hopweave_sim::Totals| {
            Vec::from_iter(totals.flows.iter().map(|flow| (flow.packets, flow.bytes)))
        };
        assert!(
            sizes(totals) == sizes(&sent) && totals.in_flight == 0 && order.ordered[1] == 0,
            "seed {seed}: {rules:?} {order:?}"
        );
        let Some(Restore { slots, pool, resend, window, .. }) = settings.restore else { continue };
        assert_eq!(
            (order.misdelivered, order.arrivals),
            (0, totals.packets + order.resent),
            "seed {seed}"
        );
        assert!(
            order.peak_bytes <= 538 * u64::from(pool)
                && (resend != Resend::Nack
                    || (order.duplicates == 0 && order.resent == order.discarded)),
            "seed {seed}"
        );
        let is_safe = matches!(window, Window::Fixed(size) if pool == ANY && slots >= size - 1)
            || window == Window::Variable;
        assert!(!is_safe || order.discarded == 0, "seed {seed}");
        let sum = &mut sums[if is_safe { 2 } else { usize::from(resend == Resend::Nack) }];
        (sum.overtaken, sum.discarded, sum.duplicates) = (
            sum.overtaken + order.overtaken,
            sum.discarded + order.discarded,
            sum.duplicates + order.duplicates,
        );
    }
    assert!(sums[0].duplicates > 0 && sums[1].discarded > 0 && sums[2].overtaken > 0, "{sums:?}");
}
