//! LIDs that the tables route to a host's port, though the port does not report them. Virtual ports
//! have such LIDs. No engine routes them: new tables send them the way of the port's base LID.

use std::borrow::Cow;

use crate::{Address, EndpointId, Fabric, Far, Guid, Lfts, Lid, NO_ROUTE};

/// One such LID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Alias {
    /// The physical port.
    pub owner: EndpointId,
    /// The LID.
    pub lid: Lid,
    /// The virtual port's GUID, where the tables give one.
    pub guid: Option<Guid>,
}

impl Alias {
    /// The host that these entries, one for each switch, lead to. Returns `None` for what a port
    /// that has gone leaves behind: entries that lead to no host or to several, or that most
    /// switches lack.
    pub fn owner_of(fabric: &Fabric, column: &[u8]) -> Option<EndpointId> {
        let routed = column.iter().filter(|&&number| number != NO_ROUTE).count();
        let mut reached =
            fabric.switches().zip(column).filter_map(|(switch, &number)| {
                match fabric.far(fabric.port_at(switch, number)?) {
                    Far::Endpoint(endpoint) => Some(endpoint),
                    _ => None,
                }
            });
        let owner = reached.next()?;
        let is_alias = 2 * routed > column.len() && reached.next().is_none();
        (is_alias && fabric.is_host(owner)).then_some(owner)
    }
}

impl Lfts {
    /// The aliases with their columns, which follow those of [`Self::addresses`].
    pub fn aliases(&self) -> impl Iterator<Item = (Address, Alias)> + Clone {
        let first = self.addresses().all().len();
        Address::range(first..first + self.aliases.len()).zip(self.aliases.iter().copied())
    }

    /// The alias that this column is for, if it is for one.
    pub fn alias(&self, address: Address) -> Option<Alias> {
        self.aliases.get(address.index().checked_sub(self.addresses().all().len())?).copied()
    }

    /// The column of an alias with this LID and owner.
    pub fn column_of(&self, alias: Alias) -> Option<&[u8]> {
        let key = |alias: &Alias| (alias.owner, alias.lid);
        let place = self.aliases.binary_search_by_key(&key(&alias), key).ok()?;
        Some(self.column(Address::new(self.addresses().all().len() + place)))
    }

    /// An endpoint's own addresses, and then its aliases.
    pub fn addresses_of(&self, endpoint: EndpointId) -> impl Iterator<Item = Address> + use<> {
        let first = self.addresses().all().len();
        let start = self.aliases.partition_point(|alias| alias.owner < endpoint);
        let end = self.aliases.partition_point(|alias| alias.owner <= endpoint);
        self.addresses().of(endpoint).chain(Address::range(first + start..first + end))
    }

    /// Replaces the aliases. Each comes with every switch's port for it.
    pub fn set_aliases(&mut self, mut aliases: Vec<(Alias, Vec<u8>)>) {
        aliases.sort_by_key(|(alias, _)| (alias.owner, alias.lid));
        self.ports.truncate(self.addresses().all().len() * self.switches);
        self.aliases.clear();
        for (alias, column) in aliases {
            self.aliases.push(alias);
            self.ports.extend(column);
        }
    }

    /// The tables as an engine takes them.
    pub fn without_aliases(&self) -> Cow<'_, Self> {
        if self.aliases.is_empty() {
            return Cow::Borrowed(self);
        }
        let mut bare = self.clone();
        bare.set_aliases(Vec::new());
        Cow::Owned(bare)
    }

    /// Takes on exactly the aliases of other tables. One that has no column here yet gets that of
    /// its port's base LID.
    pub fn adopt_aliases(&mut self, other: &Self) {
        let with_column = |&alias: &Alias| {
            let column = self.column_of(alias).unwrap_or(self.column(alias.owner.into()));
            (alias, column.to_vec())
        };
        self.set_aliases(other.aliases.iter().map(with_column).collect());
    }

    /// Whether other tables have the same aliases, wherever they route them.
    pub fn has_aliases_of(&self, other: &Self) -> bool {
        self.aliases == other.aliases
    }

    /// By switch: the entries of aliases that differ from those of other tables, or that only one
    /// has.
    pub fn alias_changes_from(&self, other: &Self) -> Vec<usize> {
        let mut changes = vec![0; self.switches];
        let lost = other.aliases.iter().filter(|&&alias| self.column_of(alias).is_none());
        for &alias in self.aliases.iter().chain(lost) {
            let columns = [self, other].map(|lfts| lfts.column_of(alias));
            for (switch, count) in changes.iter_mut().enumerate() {
                let [new, old] =
                    columns.map(|column| column.map_or(NO_ROUTE, |ports| ports[switch]));
                *count += usize::from(new != old);
            }
        }
        changes
    }
}
