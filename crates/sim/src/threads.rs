//! Runs shards side by side. They meet once in each window, and hand over what crosses between
//! them.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use hopweave_model::Time;

use crate::event::Scheduler;
use crate::shard::{Crossing, Shard};

/// A window can be shorter than the time to put a thread to sleep, so these wait awake.
#[derive(Default)]
struct Barrier {
    arrivals: AtomicUsize,
    is_broken: AtomicBool,
}

impl Barrier {
    /// Waits until there have been this many arrivals in all.
    fn wait_for(&self, arrivals: usize) {
        self.arrivals.fetch_add(1, AcqRel);
        for spins in 0_u64.. {
            if self.arrivals.load(Acquire) >= arrivals {
                return;
            }
            assert!(!self.is_broken.load(Relaxed), "another thread has failed");
            if spins < 200 { std::hint::spin_loop() } else { std::thread::yield_now() }
        }
    }
}

/// Lets the others go if a thread panics.
struct PanicGuard<'a>(&'a Barrier);

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        self.0.is_broken.fetch_or(std::thread::panicking(), Relaxed);
    }
}

/// What one shard leaves for the others in one window.
struct Mailbox {
    /// By receiver.
    mail: Vec<Mutex<Vec<Crossing>>>,
    /// The time before which neither it nor its mail has an event.
    quiet_until: AtomicU64,
}

/// Runs all shards from one time to another. `window` is a power of two.
pub(crate) fn run<S: Scheduler>(shards: &mut [Shard<S>], from: Time, until: Time, window: Time) {
    let count = shards.len();
    let barrier = &Barrier::default();
    let mailbox =
        |_| Mailbox { mail: (0..count).map(|_| Mutex::default()).collect(), quiet_until: 0.into() };
    // Two sets in turn, since a fast thread fills the next while a slow one still reads the last.
    let mailboxes = &[(); 2].map(|()| Vec::from_iter((0..count).map(mailbox)));
    let work = move |shard: &mut Shard<S>| {
        let _guard = PanicGuard(barrier);
        let own = usize::from(shard.number);
        let mut now = from;
        for (turn, mailboxes) in mailboxes.iter().cycle().enumerate() {
            shard.run(until.min(Time((now.0 | (window.0 - 1)) + 1)));
            let mut quiet_until = shard.scheduler.quiet_until();
            let post = shard.outboxes.iter_mut().zip(&mailboxes[own].mail);
            for (outbox, mail) in post.filter(|(outbox, _)| !outbox.is_empty()) {
                quiet_until =
                    outbox.iter().fold(quiet_until, |soonest, (event, _)| soonest.min(event.time));
                std::mem::swap(outbox, &mut mail.lock().expect("no thread has failed"));
            }
            mailboxes[own].quiet_until.store(quiet_until.0, Release);
            barrier.wait_for((turn + 1) * count);
            for mailbox in mailboxes {
                for crossing in mailbox.mail[own].lock().expect("no thread has failed").drain(..) {
                    shard.receive(crossing);
                }
            }
            let times = mailboxes.iter().map(|mailbox| mailbox.quiet_until.load(Acquire));
            now = Time(times.min().expect("there is a shard"));
            if now >= until {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        let (first, others) = shards.split_first_mut().expect("there is a shard");
        for shard in others {
            scope.spawn(move || work(shard));
        }
        work(first);
    });
}
