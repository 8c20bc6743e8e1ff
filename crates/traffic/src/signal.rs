//! What a rank of a program is told, and what it answers.

use hopweave_model::Time;

/// What has happened to a rank. Numbers are those of its own actions, or of the sender's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    /// The rank's job starts.
    Start,
    /// The last byte of a message has left it.
    Sent(u32),
    /// All that it gets under this number has arrived.
    Received(u32),
    /// A computation has ended.
    Computed(u32),
}

/// What a rank does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Sends at least one byte.
    Send {
        /// The receiving rank.
        to: usize,
        /// The payload.
        bytes: u64,
        /// Travels with it.
        number: u32,
    },
    /// Computes until then.
    Compute(Time, u32),
}
