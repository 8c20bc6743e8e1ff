//! Asks a fabric's nodes questions, by management datagrams (MADs). It can only get attributes, so
//! nothing here changes a fabric or resets a counter.
//!
//! This crate is internal to hopweave and has no stable interface.

mod attributes;
mod exchange;
mod packet;
mod transport;
mod umad;

pub use attributes::{
    Abilities, Attribute, NodeInfo, PortInfo, SwitchInfo, counters_of, description_of, is_fdr10,
    multicast_masks, path_between, set_wide_wait, sl_of_path, sl2vl_of, tick_of,
};
pub use exchange::{Access, Errand, Failure, Mads};
pub use packet::Target;
pub use transport::{Envelope, MAD, Reply, Transport};
