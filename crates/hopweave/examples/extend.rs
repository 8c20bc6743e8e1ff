//! A topology, a routing for each packet, traffic, an SL policy and a congestion control, all from
//! outside.
//!
//! `cargo run --release --example extend > victim.svg`

use hopweave::{
    Cabling, Diagnostic, Flow, Junction, Network, NewFlow, OpenFlows, PacketRouter, SlPolicy,
    SwitchId, Throttle, Vl, Weave, write_plot,
};

/// Two switches of four hosts. The cables between them are on ports 5 and up.
fn dumbbell(trunks: usize) -> Result<Network, Diagnostic> {
    let mut cabling = Cabling::default();
    let [left, right] = ["left", "right"].map(|name| cabling.switch(name, 4));
    (0..trunks).for_each(|_| cabling.cable(left, right));
    cabling.build("EDR", 1)
}

/// Two remote and two local hosts send to one, and last comes a victim that shares only the trunk.
fn incast(network: &Network) -> Vec<Flow> {
    let hosts = Vec::from_iter(network.fabric().hosts());
    [(0, 4), (1, 4), (5, 4), (6, 4), (2, 7)]
        .map(|(from, to)| Flow::new(hosts[from], hosts[to]))
        .into()
}

/// Takes the trunk with the least backlog. It holds each host's switch and port.
struct Emptiest(Vec<(SwitchId, u8)>);

impl PacketRouter for Emptiest {
    fn name(&self) -> &str {
        "emptiest"
    }

    fn vls(&self) -> usize {
        1
    }

    fn route(&self, at: Junction) -> (u8, Vl) {
        let (home, port) = self.0[at.destination.index()];
        let trunk = if (at.backlog)(5) <= (at.backlog)(6) { 5 } else { 6 };
        (if home == at.switch { port } else { trunk }, Vl(0))
    }
}

/// Gives each receiver a lane, as far as they go.
struct ByReceiver;

impl SlPolicy for ByReceiver {
    fn name(&self) -> &str {
        "by-receiver"
    }

    fn class(&self, flow: &NewFlow, open: &OpenFlows) -> usize {
        flow.destination.index() % open.classes()
    }
}

/// Its rate falls by a part with each mark, and rises steadily with time.
struct Aimd {
    rate: f64,
    since: f64,
}

impl Throttle for Aimd {
    fn notified(&mut self, _now: f64) {
        self.rate = (0.9 * self.rate).max(0.01);
    }

    fn pause(&mut self, now: f64, length: f64) -> f64 {
        (self.rate, self.since) = ((self.rate + (now - self.since) / 500_000.0).min(1.0), now);
        length * (1.0 / self.rate - 1.0)
    }
}

/// The victim's rate: with no help, with lanes, and with throttles.
fn victim(load: f64) -> Result<[f64; 3], Diagnostic> {
    let network = dumbbell(1)?;
    let routes = network.route(&Weave)?;
    let run = || routes.simulation().flows(incast(&network)).set("load", load);
    let throttled = run().throttle(|| Aimd { rate: 1.0, since: 0.0 });
    Ok([run().run()?, run().sl_policy(ByReceiver).run()?, throttled.run()?].map(|run| run.rates[4]))
}

/// What one greedy sender to each of four receivers gets over two trunks.
fn sprayed() -> Result<f64, Diagnostic> {
    let network = dumbbell(2)?;
    let router = Emptiest(
        network.fabric().hosts().filter_map(|host| network.fabric().attachment(host)).collect(),
    );
    Ok(network
        .route(&Weave)?
        .simulation()
        .set("traffic", "shift:4")
        .router(router)
        .run()?
        .accepted_load)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    eprintln!("Four flows on two trunks get {:.2} each.", sprayed()?);
    let mut curves = ["no help", "lanes", "throttles"].map(|label| (label, Vec::new()));
    for load in (1..=10).map(|tenths| f64::from(tenths) / 10.0) {
        curves
            .iter_mut()
            .zip(victim(load)?)
            .for_each(|(curve, rate)| curve.1.push((load, rate, 0.0)));
    }
    Ok(write_plot(["offered load", "the victim's rate"], &curves, std::io::stdout())?)
}

/// The trunk gets a third of the hot host, so on one lane each of its flows has 1/6, and on its own
/// the victim has the other 2/3.
#[test]
fn each_part_has_the_effect_that_theory_gives() {
    let [alone, lanes, throttled] = victim(1.0).unwrap();
    assert!(
        (alone - 1.0 / 6.0).abs() < 0.01 && (lanes - 2.0 / 3.0).abs() < 0.01 && throttled > 0.35,
        "{alone} {lanes} {throttled}"
    );
    assert!((sprayed().unwrap() - 0.5).abs() < 0.01);
}
