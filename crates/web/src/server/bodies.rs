//! Bounds the memory of answers that clients have not read yet.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Bytes;
use hopweave_monitor::{Snapshot, metrics};

/// The bytes of unread pages above which a large one is refused.
const UNREAD: usize = 32 << 20;
/// A page up to this size is always given. All connections together hold 16 MiB of those at most.
const SMALL: usize = 64 << 10;

/// The text of `/metrics`, which may be a hundred megabytes. All clients of one sample share it,
/// and those of no more than two samples exist at a time.
#[derive(Default)]
pub(super) struct Metrics {
    /// Each with its sample's number, the latest last.
    texts: Vec<(u64, Bytes)>,
}

impl Metrics {
    /// While both texts are still being sent, the later one stands in for a new one.
    pub fn of(&mut self, snapshot: &Snapshot) -> Bytes {
        let sample = snapshot.view.samples;
        self.texts.retain(|(own, text)| *own == sample || !text.is_unique());
        if self.texts.len() < 2 && self.texts.last().is_none_or(|(own, _)| *own != sample) {
            self.texts.push((sample, metrics(snapshot).into()));
        }
        self.texts.last().map(|(_, text)| text.clone()).unwrap_or_default()
    }
}

/// The bytes of all other answers on their way.
#[derive(Default)]
pub(super) struct Budget(Arc<AtomicUsize>);

struct Loan {
    text: String,
    budget: Arc<AtomicUsize>,
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.budget.fetch_sub(self.text.len(), Relaxed);
    }
}

impl Budget {
    /// A body that counts until it has been sent, unless too much is unread.
    pub fn lend(&self, text: String) -> Option<Bytes> {
        let unread = self.0.fetch_add(text.len(), Relaxed);
        let is_granted = unread < UNREAD || text.len() <= SMALL;
        let loan = Loan { text, budget: self.0.clone() };
        is_granted.then(|| Bytes::from_owner(loan))
    }
}
