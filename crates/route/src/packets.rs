//! Choices that are made for each packet. No table can hold them, so they run only in the
//! simulator.

use hopweave_model::{EndpointId, Random, SwitchId, Vl};

/// A packet at a switch, with all that this switch may know.
#[non_exhaustive]
pub struct Junction<'a> {
    /// Where it is.
    pub switch: SwitchId,
    /// The host that it is for.
    pub destination: EndpointId,
    /// The switches that it has left so far.
    pub hops: u8,
    /// False for a packet that must stay in order, and for a reply.
    pub may_adapt: bool,
    /// The router's own note in the packet. It starts at 0.
    pub memo: &'a mut u32,
    /// This switch's own stream.
    pub random: &'a mut Random,
    /// By port number: the bytes that wait for it here, or have left by it and not been credited.
    pub backlog: &'a dyn Fn(u8) -> u32,
}

impl<'a> Junction<'a> {
    /// For the simulator.
    #[doc(hidden)]
    pub fn new(
        (switch, destination): (SwitchId, EndpointId),
        (hops, may_adapt): (u8, bool),
        memo: &'a mut u32,
        random: &'a mut Random,
        backlog: &'a dyn Fn(u8) -> u32,
    ) -> Self {
        Self { switch, destination, hops, may_adapt, memo, random, backlog }
    }
}

/// A routing that chooses the port and VL of each packet as it arrives. Nothing proves it, but a
/// run that deadlocks says so.
pub trait PacketRouter: Send + Sync {
    /// For reports.
    fn name(&self) -> &str;

    /// One more than the highest VL that it gives.
    fn vls(&self) -> usize;

    /// The number of the port by which the packet leaves, and its VL there. A port that leads
    /// nowhere drops it, and so does a VL of [`Self::vls`] or more.
    fn route(&self, at: Junction) -> (u8, Vl);
}

/// The sender's side of a congestion control, for one queue pair. Times are in ns.
pub trait Throttle: Send {
    /// The receiver has told of a packet that a switch marked.
    fn notified(&mut self, now: f64);

    /// A packet starts to leave, and takes `length`. Returns the pause between its end and the
    /// next.
    fn pause(&mut self, now: f64, length: f64) -> f64;
}
