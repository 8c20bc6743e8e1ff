//! The files of one subnet's wanted state. Each has a line with its format and checksum, and then
//! its value in postcard's encoding.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hopweave_load::{remove_file, unreadable, unwritable, write_file};
use hopweave_model::{Diagnostic, Fabric, Guid, PortId};
use hopweave_verify::SpanningTree;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{End, Portable, Wanted, end_of};

const FORMAT: u32 = 1;

/// Commands write the first two files, and the engine the next two.
const WANTED: &str = "wanted";
const RELEASED: &str = "released";
const HOME: &str = "home";
const MEMORY: &str = "last";
/// The GUIDs by which a subnet knows its folder, one on a line.
const SWITCHES: &str = "switches";

/// What the engine keeps from one sweep to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    /// Of the wanted state that it read.
    pub generation: u64,
    /// The tables that it installed, or is on its way to.
    pub tables: Option<Portable>,
    /// Each switch's port towards the root of the multicast tree.
    pub tree: BTreeSet<End>,
    /// The sweeps in a row that installed a stage.
    pub stages: u32,
}

impl Memory {
    /// What is left of the multicast tree.
    pub fn tree_on(&self, fabric: &Fabric) -> SpanningTree {
        let is_up =
            |&port: &PortId| fabric.is_trunk(port) && self.tree.contains(&end_of(fabric, port));
        let mut rootwards: Vec<_> =
            fabric.switches().map(|switch| fabric.ports_of(switch).find(is_up)).collect();
        // A cable that was moved may close a ring.
        let parent =
            |up: Option<PortId>| fabric.as_switch(fabric.port(fabric.port(up?).peer?).node);
        let never_ends = |switch| {
            let mut way = std::iter::successors(Some(switch), |at: &hopweave_model::SwitchId| {
                parent(rootwards[at.index()])
            });
            way.nth(rootwards.len()).is_some()
        };
        if fabric.switches().any(never_ends) {
            rootwards.fill(None);
        }
        SpanningTree(rootwards)
    }
}

/// The folder of one subnet.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    folder: PathBuf,
    switches: BTreeSet<Guid>,
}

fn switches_in(folder: &Path) -> BTreeSet<Guid> {
    let text = fs::read_to_string(folder.join(SWITCHES)).unwrap_or_default();
    text.lines().filter_map(Guid::parse).collect()
}

impl Store {
    /// A subnet is known by its switches, and not by its manager. So two subnets keep apart in one
    /// folder of state, and a standby finds the master's files in a shared or copied one.
    pub fn of(state: &Path, fabric: &Fabric) -> Self {
        let switches = BTreeSet::from_iter(fabric.switches().map(|at| fabric.node(at).guid));
        let subnets = state.join("subnets");
        let mut matches = Vec::new();
        for folder in fs::read_dir(&subnets).into_iter().flatten().flatten().map(|e| e.path()) {
            let known = switches_in(&folder);
            let common = known.intersection(&switches).count();
            // One switch that was moved from another subnet is no match.
            if 2 * common > known.len().min(switches.len()) {
                matches.push((common, folder));
            }
        }
        let new = || subnets.join(switches.first().unwrap_or(&Guid(0)).to_string());
        let folder = matches.into_iter().max().map_or_else(new, |(_, folder)| folder);
        Self { folder, switches }
    }

    /// Makes the folder, and lists any new switches in it.
    pub fn create(&self) -> Result<(), Diagnostic> {
        fs::create_dir_all(&self.folder).map_err(|error| unwritable(&self.folder, &error))?;
        let known = switches_in(&self.folder);
        if self.switches.is_subset(&known) {
            return Ok(());
        }
        write_file(&self.folder.join(SWITCHES), |out| {
            known.union(&self.switches).try_for_each(|guid| writeln!(out, "{guid}"))
        })
    }

    /// Writes a value as one of these files has it.
    pub fn encode(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
        let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
        writeln!(out, "hopweave format {FORMAT} {}", blake3::hash(&bytes))?;
        out.write_all(&bytes)
    }

    fn write(&self, name: &str, value: &impl Serialize) -> Result<(), Diagnostic> {
        self.create()?;
        write_file(&self.folder.join(name), |out| Self::encode(value, out))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Diagnostic> {
        let path = self.folder.join(name);
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(_) if !path.exists() => return Ok(None),
            Err(error) => return Err(unreadable(&path, &error)),
        };
        let start = bytes.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let (header, body) = bytes.split_at(start);
        let expected = format!("hopweave format {FORMAT} {}\n", blake3::hash(body));
        if let Some(Ok(value)) = (header == expected.as_bytes()).then(|| postcard::from_bytes(body))
        {
            return Ok(Some(value));
        }
        let error = Diagnostic::error(
            "wanted::damaged",
            "the wanted state is damaged, or from a later release",
            "upgrade hopweave; or run hopweave release, and apply the plan and its drains again",
        );
        Err(error.in_file(path.display()))
    }

    pub fn wanted_file(&self) -> PathBuf {
        self.folder.join(WANTED)
    }

    pub fn wanted(&self) -> Result<Wanted, Diagnostic> {
        Ok(self.read(WANTED)?.unwrap_or_default())
    }

    pub fn save_wanted(&self, wanted: &Wanted) -> Result<(), Diagnostic> {
        self.write(WANTED, wanted)
    }

    /// The tables that weave chose for itself. Damaged ones are made again.
    pub fn home(&self) -> Option<Portable> {
        self.read(HOME).ok()?
    }

    pub fn save_home(&self, home: &Portable) -> Result<(), Diagnostic> {
        self.write(HOME, home)
    }

    /// It only saves changes of entries, so the engine does without a damaged one.
    pub fn memory(&self) -> Memory {
        self.read(MEMORY).ok().flatten().unwrap_or_default()
    }

    pub fn save_memory(&self, memory: &Memory) -> Result<(), Diagnostic> {
        self.write(MEMORY, memory)
    }

    /// Whether OpenSM's own engine is to route. Any later change ends that.
    pub fn is_released(&self) -> bool {
        self.folder.join(RELEASED).exists() && !self.wanted_file().exists()
    }

    /// Forgets the plan and the drains. The mark is an empty file, which fits on a full disk.
    pub fn release(&self) -> Result<(), Diagnostic> {
        let mark = self.folder.join(RELEASED);
        let forget = || {
            fs::create_dir_all(&self.folder)?;
            fs::File::create(&mark)?;
            remove_file(&self.folder.join(MEMORY))?;
            remove_file(&self.wanted_file())
        };
        forget().map_err(|error| unwritable(&mark, &error))?;
        // A folder without its list is still found by its name.
        _ = self.create();
        Ok(())
    }

    pub fn end_release(&self) -> Result<(), Diagnostic> {
        let mark = self.folder.join(RELEASED);
        remove_file(&mark).map_err(|error| unwritable(&mark, &error))
    }
}
