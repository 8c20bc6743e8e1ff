//! The headers of a MAD, by their offsets in the InfiniBand specification, chapters 13 to 16.

use std::ops::Range;

use crate::{Attribute, MAD};

pub(crate) const DIRECTED: u8 = 0x81;
pub(crate) const ADMINISTRATION: u8 = 0x03;
pub(crate) const PERFORMANCE: u8 = 0x04;

const BASE_VERSION: usize = 0;
pub(crate) const CLASS: usize = 1;
const CLASS_VERSION: usize = 2;
const METHOD: usize = 3;
const STATUS: usize = 4;
const HOP_COUNT: usize = 7;
/// The low half. The kernel owns the high one.
const TRANSACTION: Range<usize> = 12..16;
const ATTRIBUTE: Range<usize> = 16..18;
const MODIFIER: Range<usize> = 20..24;
const M_KEY: Range<usize> = 24..32;
const DIRECTED_LIDS: Range<usize> = 32..36;
const COMPONENT_MASK: Range<usize> = 48..56;
const RECORD: usize = 56;
/// A path record's DLID, and then its SLID.
const PATH_LIDS: Range<usize> = RECORD + 40..RECORD + 44;
const DATA: usize = 64;
const PORT_SELECT: usize = DATA + 1;
/// The first exit port. The byte before is unused.
const INITIAL_PATH: usize = 129;

const GET: u8 = 0x01;
const PERMISSIVE_LID: u16 = 0xFFFF;
const DLID_AND_SLID: u64 = 0b11_0000;

/// Who is asked.
#[derive(Clone, Debug)]
pub enum Target {
    /// The node at the end of these exit ports, up to 63, which needs no tables. It answers subnet
    /// management.
    Route(Vec<u8>),
    /// The performance agent at this LID.
    Lid(u16),
    /// The subnet administrator, which runs in the master subnet manager.
    Administrator {
        /// The master's LID.
        lid: u16,
        /// The SL on which to reach it.
        sl: u8,
    },
}

pub(crate) fn class_version(class: u8) -> u8 {
    if class == ADMINISTRATION { 2 } else { 1 }
}

impl Target {
    /// The LID and SL to send to.
    pub(crate) fn address(&self) -> (u16, u8) {
        match *self {
            Self::Route(_) => (PERMISSIVE_LID, 0),
            Self::Lid(lid) => (lid, 0),
            Self::Administrator { lid, sl } => (lid, sl),
        }
    }

    /// A Get of one attribute.
    pub(crate) fn query(
        &self,
        attribute: Attribute,
        modifier: u32,
        transaction: u32,
        m_key: u64,
    ) -> [u8; MAD] {
        let mut mad = [0; MAD];
        match self {
            Self::Route(ports) => {
                mad[CLASS] = DIRECTED;
                mad[HOP_COUNT] = ports.len() as u8;
                mad[MODIFIER].copy_from_slice(&modifier.to_be_bytes());
                mad[M_KEY].copy_from_slice(&m_key.to_be_bytes());
                // The permissive LID at both ends: the whole way is directed.
                mad[DIRECTED_LIDS].fill(0xFF);
                mad[INITIAL_PATH..][..ports.len()].copy_from_slice(ports);
            }
            Self::Lid(_) => {
                mad[CLASS] = PERFORMANCE;
                mad[PORT_SELECT] = modifier as u8;
            }
            Self::Administrator { .. } => {
                mad[CLASS] = ADMINISTRATION;
                mad[COMPONENT_MASK].copy_from_slice(&DLID_AND_SLID.to_be_bytes());
                mad[PATH_LIDS].copy_from_slice(&modifier.to_be_bytes());
            }
        }
        mad[BASE_VERSION] = 1;
        mad[CLASS_VERSION] = class_version(mad[CLASS]);
        mad[METHOD] = GET;
        mad[TRANSACTION].copy_from_slice(&transaction.to_be_bytes());
        mad[ATTRIBUTE].copy_from_slice(&attribute.id().to_be_bytes());
        mad
    }
}

pub(crate) fn is_of_transaction(mad: &[u8], transaction: u32) -> bool {
    mad[TRANSACTION] == transaction.to_be_bytes()
}

/// The status, without the bit that gives a directed route's direction.
pub(crate) fn status(mad: &[u8]) -> u16 {
    u16::from_be_bytes([mad[STATUS], mad[STATUS + 1]]) & 0x7FFF
}

/// The attribute's bytes.
pub(crate) fn data(mad: &[u8]) -> &[u8] {
    &mad[if mad[CLASS] == ADMINISTRATION { RECORD } else { DATA }..]
}
