//! The shared log: one JSON record to a line, read and written under a lock on the file.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Owner;

pub(crate) const FORMAT: u32 = 1;

/// One job or flow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub id: u64,
    pub sl: u8,
    pub owner: Option<Owner>,
    pub is_job: bool,
    /// Port GUIDs: all of a job, or a flow's sender and receiver.
    pub ports: Vec<u64>,
    /// Of a job of Slurm: who runs it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<u32>,
    /// Of a job of Slurm: the end of its time limit, in seconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ends: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Record {
    /// Starts a log. No earlier lease had this id or a higher one.
    Start {
        format_version: u32,
        next: u64,
    },
    Open(Grant),
    Close(u64),
}

/// Opens or makes a file that the jobs of all users can write, as far as its folder lets them in.
pub(crate) fn open_shared(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32);
    match options.clone().create_new(true).open(path) {
        Ok(file) => file.set_permissions(Permissions::from_mode(0o666)).map(|()| file),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => options.open(path),
        Err(error) => Err(error),
    }
}

/// Makes a folder with this mode whatever the umask, in folders that all users can enter. One that
/// is there keeps the mode that the site gave it.
fn make_shared_folder(folder: &Path, mode: u32) -> io::Result<()> {
    if let Some(parent) =
        folder.parent().filter(|parent| *parent != Path::new("") && !parent.exists())
    {
        make_shared_folder(parent, 0o755)?;
    }
    match fs::create_dir(folder) {
        Ok(()) => fs::set_permissions(folder, Permissions::from_mode(mode)),
        Err(_) if folder.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

pub(crate) struct Log {
    pub folder: PathBuf,
    file: File,
    /// The bytes and records that have been read.
    length: u64,
    pub records: usize,
}

fn encode<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records {
        serde_json::to_writer(&mut bytes, record).expect("records have only string keys");
        bytes.push(b'\n');
    }
    bytes
}

impl Log {
    pub fn open(folder: &Path) -> io::Result<Self> {
        make_shared_folder(folder, 0o777)?;
        Ok(Self {
            folder: folder.to_owned(),
            file: open_shared(&folder.join("leases.jsonl"))?,
            length: 0,
            records: 0,
        })
    }

    /// Takes the lock. Returns whether the log has been replaced, and the records that are new.
    pub fn lock(&mut self) -> io::Result<(bool, Vec<Record>)> {
        let mut is_replaced = false;
        let size = loop {
            match self.file.lock().and_then(|()| self.file.metadata()) {
                Ok(file) if file.nlink() > 0 && file.len() >= self.length => break file.len(),
                Err(error) if error.kind() != ErrorKind::StaleNetworkFileHandle => {
                    return Err(error);
                }
                _ => (*self, is_replaced) = (Self::open(&self.folder)?, true),
            }
        };
        let mut bytes = vec![0; (size - self.length) as usize];
        self.file.read_exact_at(&mut bytes, self.length)?;
        // A writer that was killed may have left part of a line, which the next record replaces.
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        if whole < bytes.len() {
            self.file.set_len(self.length + whole as u64)?;
        }
        let records: Vec<Record> = bytes[..whole]
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect();
        let is_later = |record: &Record| match record {
            Record::Start { format_version, .. } => *format_version > FORMAT,
            _ => false,
        };
        if records.iter().any(is_later) {
            return Err(io::Error::other("a later release of hopweave keeps them"));
        }
        (self.length, self.records) = (self.length + whole as u64, self.records + records.len());
        Ok((is_replaced, records))
    }

    pub fn unlock(&self) {
        // Closing the file lets go too, and nothing else can be done.
        _ = self.file.unlock();
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        let bytes = encode([record]);
        self.file.write_all_at(&bytes, self.length)?;
        (self.length, self.records) = (self.length + bytes.len() as u64, self.records + 1);
        Ok(())
    }

    /// Puts a log of just these records in its place, and keeps the lock.
    pub fn replace(&mut self, records: &[Record]) -> io::Result<()> {
        let path = self.folder.join("leases.new");
        let bytes = encode(records);
        _ = fs::remove_file(&path);
        let file = open_shared(&path)?;
        file.lock()?;
        file.write_all_at(&bytes, 0)?;
        file.sync_data()?;
        fs::rename(path, self.folder.join("leases.jsonl"))?;
        self.file = file;
        self.length = bytes.len() as u64;
        self.records = records.len();
        File::open(&self.folder)?.sync_all()
    }
}
