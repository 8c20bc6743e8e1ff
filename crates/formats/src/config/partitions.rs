//! `partitions.conf`: `Name=PKey[,flags] : member[=full|limited|both], ... ;`

use std::collections::BTreeMap;

use hopweave_model::{Diagnostic, Fabric, Guid, Partition};

use crate::Lines;
use crate::cursor::Cursor;

const DEFAULT_KEY: u64 = 0x7fff;
const MAX_PARTITIONS: usize = 4096;

pub(crate) fn recognise(text: &str) -> bool {
    let mut cursor = Cursor(text);
    cursor.run(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c)).is_some()
        && cursor.field("=").is_some()
        && [",", ":"].iter().any(|word| cursor.word(word).is_some())
}

/// Who a rule names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Member {
    AllHosts,
    /// The subnet manager's own port.
    Manager,
    Port(Guid),
}

/// Partitions by P_Key, each with its members in order and whether they are full ones.
#[derive(Clone, Debug, Default)]
pub struct Partitions(BTreeMap<u64, Vec<(Member, bool)>>);

impl Partitions {
    /// Reads the file.
    pub fn read(mut lines: Lines) -> Result<Self, Diagnostic> {
        let name = lines.name().to_owned();
        let mut partitions = Self::default();
        let mut rule = String::new();
        let mut start = 1;
        let refuse = |message: String, line| {
            let help = "write each partition like: Compute=0x0010 : 0x0002c90300a1b2c4=full, \
                        ALL=limited ;";
            Diagnostic::error("partitions::syntax", message, help).at(line).in_file(&name)
        };
        while let Some(line) = lines.next()? {
            let text = line.text();
            let code = text.split('#').next().unwrap_or_default();
            // Between rules, what does not start with a one-word name is a banner or a prompt.
            let first = code.split_once(['=', ':', ',']).map(|(first, _)| first.trim());
            let is_banner = first.is_none_or(|first| first.contains([' ', '@', '$']));
            if rule.trim().is_empty() && is_banner && !code.trim_end().ends_with(';') {
                continue;
            }
            for piece in code.split_inclusive(';') {
                start = if rule.trim().is_empty() { line.number } else { start };
                rule += piece.trim_end_matches(';');
                if piece.ends_with(';') {
                    partitions
                        .add(&std::mem::take(&mut rule))
                        .map_err(|message| refuse(message, start))?;
                }
            }
            rule.push('\n');
        }
        if !rule.trim().is_empty() {
            return Err(refuse("this rule does not end with a semicolon".into(), start));
        }
        Ok(partitions)
    }

    fn add(&mut self, rule: &str) -> Result<(), String> {
        let (head, list) =
            rule.split_once(':').ok_or("this rule has no colon before its members")?;
        let head = head.to_lowercase().replace(char::is_whitespace, "");
        let is_full = |word: &str| word.starts_with(['f', 'b']);
        let usual =
            head.split(',').find_map(|flag| flag.strip_prefix("defmember=")).is_some_and(is_full);
        let key = match head.split(',').next().unwrap_or_default().split_once('=') {
            Some((_, key)) => {
                Cursor(key).number().ok_or(format!("\"{key}\" is no P_Key"))? & DEFAULT_KEY
            }
            None if head.starts_with("default") => DEFAULT_KEY,
            // OpenSM makes a key up, so the partition is one of its own.
            None => 0x10000 + self.0.len() as u64,
        };
        if self.0.len() == MAX_PARTITIONS {
            return Err(format!("the file has more than the limit of {MAX_PARTITIONS} partitions"));
        }
        let members = self.0.entry(key).or_default();
        let lines = list.lines().filter(|line| Cursor(line).word("mgid").is_none());
        for item in lines.flat_map(|line| line.split(',')) {
            let item = item.to_lowercase().replace(char::is_whitespace, "");
            let (who, full) =
                item.split_once('=').map_or((&*item, usual), |(who, how)| (who, is_full(how)));
            match who {
                "all" | "all_cas" => members.push((Member::AllHosts, full)),
                "self" => members.push((Member::Manager, full)),
                "" | "all_switches" | "all_routers" | "all_vcas" => {}
                _ => members.push((
                    Member::Port(Guid(
                        Cursor(who).number().ok_or(format!("\"{who}\" is no port GUID"))?,
                    )),
                    full,
                )),
            }
        }
        Ok(())
    }

    /// How many it defines.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The partitions among a fabric's hosts. `manager` is the subnet manager's port, where that is
    /// known.
    pub fn on(&self, fabric: &Fabric, manager: Option<Guid>) -> Vec<Partition> {
        let by_guid = fabric.by_guid();
        // OpenSM starts the default partition so, whatever the file says of it.
        let built_in = [(Member::AllHosts, false), (Member::Manager, true)];
        let partition = |key: u64| {
            let own = self.0.get(&key).map_or(&[][..], Vec::as_slice);
            let rules = [if key == DEFAULT_KEY { &built_in[..] } else { &[] }, own].concat();
            let last_all = rules.iter().rposition(|rule| rule.0 == Member::AllHosts);
            let mut members = vec![last_all.map(|at| rules[at].1); fabric.hosts().len()];
            for &(member, is_full) in &rules[last_all.unwrap_or(0)..] {
                let guid = match member {
                    Member::AllHosts => None,
                    Member::Manager => manager,
                    Member::Port(guid) => Some(guid),
                };
                let endpoint = guid.and_then(|guid| by_guid.get(&guid));
                if let Some(host) = endpoint.filter(|&&end| fabric.is_host(end)) {
                    members[host.index()] = Some(is_full);
                }
            }
            Partition { members }
        };
        let default = (!self.0.contains_key(&DEFAULT_KEY)).then_some(DEFAULT_KEY);
        self.0.keys().copied().chain(default).map(partition).collect()
    }
}
