//! The ports among which switches choose for themselves, as adaptive routing has them.

use rustc_hash::FxHashMap;

use crate::{Address, Fabric, Lfts, Sl, SwitchId};

/// How a switch picks a port of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pick {
    /// For each packet, by the load of the moment.
    Free,
    /// By a hash of the packet's addresses, so that a flow keeps to one port.
    Hashed,
}

/// Where groups come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GroupSource {
    /// A dump of the switches.
    Dump,
    /// A dump with private tables. Which packets use which is not known, so each group has the
    /// ports of all.
    PrivateTables,
    /// The cabling: they are what an engine would make.
    Assumed,
    /// The entries of a host's further LIDs.
    Entries,
}

/// A set of port numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortSet([u64; 4]);

impl PortSet {
    /// Adds a port.
    #[inline]
    pub fn insert(&mut self, number: u8) {
        self.0[usize::from(number / 64)] |= 1 << (number % 64);
    }

    /// Whether it has a port.
    #[inline]
    pub fn contains(&self, number: u8) -> bool {
        self.0[usize::from(number / 64)] >> (number % 64) & 1 == 1
    }

    /// Adds all of another set, and returns whether any was new.
    #[inline]
    pub fn absorb(&mut self, other: &Self) -> bool {
        let is_new = self.0.iter().zip(other.0).any(|(own, other)| other & !own != 0);
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
        is_new
    }

    /// The ports, in order.
    pub fn iter(self) -> impl Iterator<Item = u8> {
        let of_word = move |word: u8| {
            let rests = std::iter::successors(Some(self.0[usize::from(word)]), |bits| {
                Some(bits & bits.wrapping_sub(1))
            });
            rests
                .take_while(|&bits| bits != 0)
                .map(move |bits| 64 * word + bits.trailing_zeros() as u8)
        };
        (0..4).flat_map(of_word)
    }
}

/// The ports that one entry lets a packet take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortGroup {
    /// In the order given. There is at least one.
    pub ports: Box<[u8]>,
    /// The same, for tests of membership.
    pub set: PortSet,
    /// How one is picked.
    pub pick: Pick,
}

/// Stands for a group while groups are written. The default is a static entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct GroupId(u32);

/// The SLs on which switches use their groups, as bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlMasks {
    /// The SLs that follow each entry as it is.
    pub adaptive: u16,
    /// The SLs that pick by a hash, where they are not adaptive. The rest take the static port.
    pub hashed: u16,
}

impl SlMasks {
    /// Every SL adapts.
    pub const ALL: Self = Self { adaptive: u16::MAX, hashed: 0 };

    /// How packets on this SL pick at an entry with this rule. `None` means the static port.
    #[inline]
    pub fn pick(self, sl: Sl, of_entry: Pick) -> Option<Pick> {
        match (self.adaptive >> sl.0 & 1, self.hashed >> sl.0 & 1) {
            (1, _) => Some(of_entry),
            (_, 1) => Some(Pick::Hashed),
            _ => None,
        }
    }

    /// The SLs that use groups at all.
    pub fn sls(self) -> impl Iterator<Item = Sl> {
        Sl::ALL.into_iter().filter(move |&sl| self.pick(sl, Pick::Free).is_some())
    }
}

/// For each switch and LID, a group or a static entry. The hosts of one leaf mostly have the same
/// groups everywhere, so each such column is kept once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortGroups {
    /// Where they come from.
    pub source: GroupSource,
    /// The SLs that use them.
    pub masks: SlMasks,
    groups: Vec<PortGroup>,
    columns: Vec<Box<[GroupId]>>,
    /// By address. One beyond the end has only static entries.
    column_of: Vec<Option<u32>>,
}

/// Collects [`PortGroups`].
#[derive(Default)]
pub struct GroupWriter {
    groups: Vec<PortGroup>,
    known_groups: FxHashMap<(Box<[u8]>, Pick), GroupId>,
    known_columns: FxHashMap<Box<[GroupId]>, u32>,
    column_of: Vec<Option<u32>>,
}

impl GroupWriter {
    /// The group of these ports. One without ports is a static entry.
    pub fn group(&mut self, ports: &[u8], pick: Pick) -> GroupId {
        if ports.is_empty() {
            return GroupId::default();
        }
        *self.known_groups.entry((ports.into(), pick)).or_insert_with(|| {
            let mut set = PortSet::default();
            ports.iter().for_each(|&number| set.insert(number));
            self.groups.push(PortGroup { ports: ports.into(), set, pick });
            GroupId(self.groups.len() as u32)
        })
    }

    /// A group that was written, unless the id is that of a static entry.
    pub fn get(&self, id: GroupId) -> Option<&PortGroup> {
        self.groups.get((id.0 as usize).checked_sub(1)?)
    }

    /// Gives these addresses a group, or a static entry, at each switch.
    pub fn set(&mut self, addresses: impl IntoIterator<Item = Address>, column: &[GroupId]) {
        if column.iter().all(|&id| id == GroupId::default()) {
            return;
        }
        let next = self.known_columns.len() as u32;
        let id = self.known_columns.get(column).copied().unwrap_or_else(|| {
            self.known_columns.insert(column.into(), next);
            next
        });
        for address in addresses {
            self.column_of.resize(self.column_of.len().max(address.index() + 1), None);
            self.column_of[address.index()] = Some(id);
        }
    }

    /// The groups, for every SL. Returns `None` if all entries are static.
    pub fn finish(self, source: GroupSource) -> Option<PortGroups> {
        let Self { groups, known_columns, column_of, .. } = self;
        let mut columns = Vec::from_iter(known_columns);
        columns.sort_unstable_by_key(|&(_, id)| id);
        let columns = Vec::from_iter(columns.into_iter().map(|(column, _)| column));
        let masks = SlMasks::ALL;
        (!columns.is_empty()).then_some(PortGroups { source, masks, groups, columns, column_of })
    }
}

impl PortGroups {
    /// The group of one entry, unless that is static.
    #[inline]
    pub fn at(&self, switch: SwitchId, to: Address) -> Option<&PortGroup> {
        let column = (*self.column_of.get(to.index())?)?;
        let GroupId(id) = self.columns[column as usize][switch.index()];
        self.groups.get((id as usize).checked_sub(1)?)
    }

    /// Whether any entry of this address has a group.
    #[inline]
    pub fn has(&self, to: Address) -> bool {
        matches!(self.column_of.get(to.index()), Some(Some(_)))
    }

    /// Parts these addresses of hosts into bundles, whose packets may take the same ports up to the
    /// last hop. What holds for the first of a bundle holds for all.
    pub fn bundles(
        &self,
        fabric: &Fabric,
        lfts: &Lfts,
        addresses: impl Iterator<Item = (Address, Option<(SwitchId, u8)>)>,
    ) -> Vec<Vec<Address>> {
        let mut bundles: Vec<Vec<Address>> = Vec::new();
        let mut known = FxHashMap::default();
        let none = vec![GroupId::default(); fabric.switches().len()];
        for (to, last_hop) in addresses {
            let column = self.column_of.get(to.index()).copied().flatten();
            let ids = column.map_or(&none[..], |column| &self.columns[column as usize]);
            // The static ports that no group covers, apart from a right last hop.
            let mut own = Vec::new();
            for ((switch, id), &port) in fabric.switches().zip(ids).zip(lfts.column(to)) {
                let group = self.groups.get((id.0 as usize).wrapping_sub(1));
                let is_covered = match last_hop.filter(|&(last, _)| last == switch) {
                    Some((_, right)) => port == right && group.is_none(),
                    None => group.is_some_and(|group| group.set.contains(port)),
                };
                if !is_covered {
                    own.push((switch, port, last_hop.filter(|hop| hop.0 == switch)));
                }
            }
            let key = (column, last_hop.map(|(switch, _)| switch), own);
            let bundle = *known.entry(key).or_insert(bundles.len());
            bundles.resize(bundles.len().max(bundle + 1), Vec::new());
            bundles[bundle].push(to);
        }
        bundles
    }
}
