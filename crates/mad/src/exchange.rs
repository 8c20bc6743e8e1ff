//! Many queries at once, within bounds on those outstanding and on their rate.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hopweave_model::Diagnostic;

use crate::packet::{data, is_of_transaction, status};
use crate::umad::Umad;
use crate::{Attribute, Envelope, Reply, Target, Transport};

/// Queries for counters that may be outstanding. They travel on data lanes, which drop nothing.
const COUNTER_WINDOW: usize = 32;

/// Queries for path records that may be outstanding. Every job's connections wait in the same
/// queue.
const RECORD_WINDOW: usize = 8;

/// The bit of a status that says "not now".
const BUSY: u16 = 1;

/// The longest rest before a busy node is asked again.
const LONGEST_REST: Duration = Duration::from_millis(64);

/// How to reach the fabric. The defaults are those of ibnetdiscover.
#[derive(Clone, Debug)]
pub struct Access {
    /// The adapter, such as `mlx5_0`. By default the first with an active port.
    pub adapter: Option<String>,
    /// Its port, or 0 for the first that is active.
    pub port: u8,
    /// The key that protects subnet management.
    pub m_key: u64,
    /// For each try.
    pub timeout: Duration,
    /// Further tries.
    pub retries: u32,
    /// Of subnet management, which has no flow control.
    pub outstanding: usize,
    /// The most MADs in a second, or 0 for no limit.
    pub rate: u32,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            adapter: None,
            port: 0,
            m_key: 0,
            timeout: Duration::from_secs(1),
            retries: 3,
            outstanding: 2,
            rate: 100_000,
        }
    }
}

/// Questions for one node, which gets one at a time.
#[derive(Clone, Debug)]
pub struct Errand {
    /// The node.
    pub target: Target,
    /// Each with its modifier: for counters the port, and for a path record
    /// [`crate::path_between`].
    pub queries: Vec<(Attribute, u32)>,
}

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// None came. The rest of the errand is given up.
    Silent,
    /// The node said that it was busy for as long as an answer may take. The rest of the errand is
    /// given up.
    Busy,
    /// The node gave this status, and would give it again.
    Refused(u16),
}

impl Failure {
    /// Whether the node says that it has no such attribute, or none for this port.
    pub fn is_unsupported(self) -> bool {
        // Bits 2 to 4: method not supported, attribute not supported, and invalid value.
        matches!(self, Self::Refused(status) if matches!(status >> 2 & 7, 2 | 3 | 7))
    }

    /// Whether asking again would change nothing.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Refused(_))
    }
}

/// An open port.
pub struct Mads {
    transport: Box<dyn Transport>,
    /// May change between exchanges.
    pub access: Access,
    transaction: u32,
    /// When the next MAD may leave.
    free_at: Instant,
    /// All that were sent.
    pub sent: u64,
}

/// One query of one errand.
#[derive(Clone, Copy)]
struct Step {
    errand: usize,
    query: usize,
    /// When its node first said that it was busy.
    busy_since: Option<Instant>,
}

struct Pending {
    step: Step,
    transaction: u32,
    expires: Instant,
}

impl Mads {
    /// Opens the port.
    pub fn open(access: &Access) -> Result<Self, Diagnostic> {
        Ok(Self::over(Umad::open(access.adapter.as_deref(), access.port)?, access))
    }

    /// Takes a port that is open.
    pub fn over(transport: impl Transport + 'static, access: &Access) -> Self {
        let transport = Box::new(transport);
        Self { transport, access: access.clone(), transaction: 0, free_at: Instant::now(), sent: 0 }
    }

    fn send(
        &mut self,
        target: &Target,
        (attribute, modifier): (Attribute, u32),
        now: Instant,
    ) -> bool {
        if self.access.rate > 0 {
            // A sleep is coarser than the gap between two MADs, so they may bunch for 2 ms.
            self.free_at = self.free_at.max(now) + Duration::from_secs(1) / self.access.rate;
            if self.free_at > now + Duration::from_millis(2) {
                std::thread::sleep(self.free_at - now - Duration::from_millis(1));
            }
        }
        self.transaction = self.transaction.wrapping_add(1);
        self.sent += 1;
        let mad = target.query(attribute, modifier, self.transaction, self.access.m_key);
        let (lid, sl) = target.address();
        let timeout_ms = self.access.timeout.as_millis().clamp(1, 60_000) as u32;
        self.transport.send(&mad, Envelope { lid, sl, timeout_ms, retries: self.access.retries })
    }

    /// Runs errands of one kind of target, the earlier ones first. `each` gets the numbers of the
    /// errand and of the query, and the attribute's bytes.
    pub fn run(
        &mut self,
        errands: &[Errand],
        mut each: impl FnMut(usize, usize, Result<&[u8], Failure>),
    ) {
        let window = match errands.first().map(|errand| &errand.target) {
            Some(Target::Route(_)) => self.access.outstanding.max(1),
            Some(Target::Administrator { .. }) => RECORD_WINDOW,
            _ => COUNTER_WINDOW,
        };
        // The kernel should have handed a query back by then.
        let patience = self.access.timeout * (self.access.retries + 1) + Duration::from_millis(100);
        let mut ready: VecDeque<_> = (0..errands.len())
            .filter(|&errand| !errands[errand].queries.is_empty())
            .map(|errand| Step { errand, query: 0, busy_since: None })
            .collect();
        let mut pending = VecDeque::<Pending>::new();
        // Steps whose node was busy, with the time to ask again.
        let mut resting = Vec::<(Instant, Step)>::new();
        loop {
            let now = Instant::now();
            for (_, step) in resting.extract_if(.., |(due, _)| *due <= now) {
                ready.push_front(step);
            }
            while pending.len() < window
                && let Some(step) = ready.pop_front()
            {
                let errand = &errands[step.errand];
                if self.send(&errand.target, errand.queries[step.query], now) {
                    let expires = self.free_at.max(now) + patience;
                    pending.push_back(Pending { step, transaction: self.transaction, expires });
                } else {
                    each(step.errand, step.query, Err(Failure::Silent));
                }
            }
            let times = resting
                .iter()
                .map(|(due, _)| *due)
                .chain(pending.front().map(|oldest| oldest.expires));
            let Some(next) = times.min() else { return };
            let wait_ms = next.saturating_duration_since(now).as_millis() as u32 + 1;
            let Some(reply) = self.transport.receive(wait_ms) else {
                while let Some(lost) =
                    pending.pop_front_if(|oldest| oldest.expires <= Instant::now())
                {
                    each(lost.step.errand, lost.step.query, Err(Failure::Silent));
                }
                continue;
            };
            let (Reply::Answer(mad) | Reply::TimedOut(mad)) = reply;
            // An answer that comes after its query was given up matches nothing.
            let place = pending.iter().position(|own| is_of_transaction(mad, own.transaction));
            let Some(Pending { step, .. }) = place.and_then(|place| pending.remove(place)) else {
                continue;
            };
            let answer = match (reply, status(mad)) {
                (Reply::TimedOut(_), _) => Err(Failure::Silent),
                (_, 0) => Ok(data(mad)),
                (_, status) if status & BUSY == 0 => Err(Failure::Refused(status)),
                _ => {
                    let since = step.busy_since.unwrap_or(now);
                    if since.elapsed() < patience {
                        // Each rest is as long as all before it.
                        let rest = since.elapsed().clamp(Duration::from_millis(1), LONGEST_REST);
                        resting.push((
                            Instant::now() + rest,
                            Step { busy_since: Some(since), ..step },
                        ));
                        continue;
                    }
                    Err(Failure::Busy)
                }
            };
            each(step.errand, step.query, answer);
            if answer.err().is_none_or(Failure::is_final)
                && step.query + 1 < errands[step.errand].queries.len()
            {
                ready.push_front(Step {
                    errand: step.errand,
                    query: step.query + 1,
                    busy_since: None,
                });
            }
        }
    }
}
