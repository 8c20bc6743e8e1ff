//! One subnet, as engines, proofs and the pilot all take it.

use crate::{Classes, Fabric, Lids};

/// The cabling, the addresses on it, and what the site says of its hosts.
#[derive(Clone, Debug)]
pub struct Subnet {
    /// The cabling.
    pub fabric: Fabric,
    /// The LIDs.
    pub lids: Lids,
    /// Which hosts serve storage, and which may talk.
    pub classes: Classes,
}

impl Subnet {
    /// A subnet whose hosts are all alike.
    pub fn new(fabric: Fabric, lids: Lids) -> Self {
        Self { fabric, lids, classes: Classes::default() }
    }
}
