//! What carries MADs: libibumad, or a script in a test.

/// The bytes of one MAD.
pub const MAD: usize = 256;

/// Where a MAD goes, and how long the kernel tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The receiver, or the permissive LID for a directed route.
    pub lid: u16,
    /// The service level.
    pub sl: u8,
    /// For each try.
    pub timeout_ms: u32,
    /// Further tries.
    pub retries: u32,
}

/// What comes back.
#[derive(Clone, Copy, Debug)]
pub enum Reply<'a> {
    /// A node's answer.
    Answer(&'a [u8]),
    /// The query itself, which the kernel hands back once it has given up.
    TimedOut(&'a [u8]),
}

/// An open port.
pub trait Transport: Send {
    /// Returns whether the MAD is on its way.
    fn send(&mut self, mad: &[u8; MAD], envelope: Envelope) -> bool;

    /// The next reply within this time, which is above 0.
    fn receive(&mut self, timeout_ms: u32) -> Option<Reply<'_>>;
}
