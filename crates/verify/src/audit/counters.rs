//! Ports in error, from one or two samples of their counters.

use hopweave_model::{Counter, Fabric, Meaning, PortId, PortSample, Reading, Rise, Sample};

use super::{Case, Finding, Rank};

/// The InfiniBand standard allows a link one bit error in 10^12, after any correction.
const WORST_BER: f64 = 1e-12;

/// Counters, matched to a fabric's ports.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    /// The latest.
    pub now: Sample<PortId>,
    /// An earlier one.
    pub before: Option<Sample<PortId>>,
    /// The seconds between them.
    pub seconds: Option<f64>,
}

impl Samples {
    /// How a counter changed, if it was read both times.
    pub fn rise(&self, port: PortId, counter: Counter) -> Option<Rise> {
        let read = |sample: &Sample<PortId>| {
            let reading =
                sample.ports.get(&port).and_then(|port| port.counters.get(&counter)).copied();
            reading
                .or((sample.omits_zeros && counter.meaning() != Meaning::Use)
                    .then(Reading::default))
        };
        Some(read(&self.now)?.since(read(self.before.as_ref()?)?))
    }

    /// A phrase for a counter that shows errors, and how many.
    fn errors(&self, port: PortId, counter: Counter, now: Reading) -> Option<(String, u64)> {
        let name = counter.name();
        let rate = |count: u64| {
            self.seconds
                .map(|seconds| format!(" ({} a minute)", round(60.0 * count as f64 / seconds)))
                .unwrap_or_default()
        };
        match self.rise(port, counter) {
            Some(Rise::By(0) | Rise::AtLeast(0) | Rise::Stuck) => None,
            Some(Rise::By(count)) => Some((format!("{name} {count} new{}", rate(count)), count)),
            Some(Rise::AtLeast(count)) => {
                let why = if now.saturated { "saturated" } else { "was reset" };
                Some((format!("{name} {why}, at least {count} new{}", rate(count)), count))
            }
            None if now.saturated => Some((format!("{name} {} or more", now.value), now.value)),
            None => (now.value > 0).then(|| (format!("{name} {}", now.value), now.value)),
        }
    }
}

/// To three significant digits, or whole.
fn round(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize)
}

/// What the counters show. With two samples, errors that are not rising are left out.
pub fn audit_counters(fabric: &Fabric, samples: &Samples) -> Vec<Finding> {
    let ports = || samples.now.ports.iter().map(|(&port, sample)| (port, sample));
    let in_error = |meaning: Meaning| {
        ports().filter_map(move |(port, PortSample { counters, .. })| {
            let of_kind = counters.iter().filter(|(counter, _)| counter.meaning() == meaning);
            let (phrases, counts): (Vec<_>, Vec<_>) =
                of_kind.filter_map(|(&counter, &now)| samples.errors(port, counter, now)).unzip();
            let weight = counts.iter().map(|&count| count as f64).sum();
            (!phrases.is_empty()).then(|| Case::cable(fabric, port, weight, &phrases.join(", ")))
        })
    };
    let noisy = ports().filter_map(|(port, sample)| {
        let ber = sample.effective_ber.filter(|&ber| ber > WORST_BER)?;
        let raw = sample.raw_ber.map(|raw| format!(", raw {raw:.1e}")).unwrap_or_default();
        Some(Case::cable(fabric, port, ber, &format!("effective bit error rate {ber:.1e}{raw}")))
    });
    let stuck = ports().filter_map(|(port, sample)| {
        let full = sample.counters.iter().filter(|(_, reading)| reading.saturated);
        let phrases: Vec<_> = full
            .map(|(counter, _)| format!("{} saturated, rate unknown", counter.name()))
            .collect();
        (!phrases.is_empty()).then(|| Case::cable(fabric, port, 0.0, &phrases.join("; ")))
    });
    let (rank, title, help) = match samples.before {
        Some(_) => (
            Rank::Error,
            "Ports with new link errors",
            "clean, reseat or replace the cable; the first port named counted them",
        ),
        None => (
            Rank::Warning,
            "Ports with link errors",
            "the first port named counted them, at some time since its last reset: give a second \
             sample to see if they rise",
        ),
    };
    let findings = [
        Finding::new(("link_errors", rank), title, help, in_error(Meaning::LinkError)),
        Finding::new(
            ("high_ber", Rank::Error),
            "Bit error rates above 1e-12",
            "clean the connectors or replace the cable",
            noisy,
        ),
        Finding::new(
            ("discards", Rank::Warning),
            "Ports that discard packets",
            "look for congestion, a link that went down, a missing route or a wrong P_Key",
            in_error(Meaning::Loss),
        ),
        Finding::new(
            ("saturated_counter", Rank::Warning),
            "Counters stuck at their maximum",
            "they hide new errors: use perfquery -x, or reset them yourself; hopweave resets \
             nothing",
            stuck,
        ),
    ];
    findings.into_iter().flatten().collect()
}
