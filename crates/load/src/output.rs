//! Output that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hopweave_model::Diagnostic;
use tempfile::TempDir;

/// The error for a file that cannot be written.
pub fn unwritable(path: &Path, error: &io::Error) -> Diagnostic {
    let help = "choose a place that you may write to and that has room";
    Diagnostic::error("output::unwritable", format!("cannot write there: {error}"), help)
        .in_file(path.display())
}

/// The folders in which files wait. It is held while one is made, gets a file or is committed.
fn staged() -> MutexGuard<'static, Vec<PathBuf>> {
    static STAGED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    STAGED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Files on their way into a folder. They are removed unless it is committed.
pub struct Folder {
    path: PathBuf,
    staging: TempDir,
    names: Vec<String>,
}

impl Folder {
    /// Proves that the folder can be written, before any long work.
    pub fn prepare(path: &Path) -> Result<Self, Diagnostic> {
        let stage = || {
            let absolute = std::path::absolute(path)?;
            let nearest = absolute.ancestors().find(|place| place.exists()).unwrap_or(&absolute);
            let staging = tempfile::Builder::new().prefix(".hopweave-").tempdir_in(nearest);
            // The error would name the temporary folder, which means nothing to the user.
            staging.map_err(|error| io::Error::from(error.kind()))
        };
        let mut staged = staged();
        let staging = stage().map_err(|error| unwritable(path, &error))?;
        staged.retain(|folder| folder.exists());
        staged.push(staging.path().to_owned());
        Ok(Self { path: path.to_owned(), staging, names: Vec::new() })
    }

    /// For a process that is about to end: removes all that is not committed, and lets no thread
    /// write more.
    pub fn abandon_all() {
        let staged = staged();
        staged.iter().for_each(|folder| _ = fs::remove_dir_all(folder));
        std::mem::forget(staged);
    }

    /// The same as [`Self::prepare`], and refuses a folder that has one of these files without the
    /// `mark` of an earlier set.
    pub fn prepare_for(path: &Path, mark: &str, names: &[&str]) -> Result<Self, Diagnostic> {
        match names
            .iter()
            .map(|name| path.join(name))
            .find(|file| file.exists() && !path.join(mark).exists())
        {
            Some(file) => {
                let message =
                    "the output would replace this file, which this command did not write";
                Err(Diagnostic::error("output::not-ours", message, "name a new folder with --out")
                    .in_file(file.display()))
            }
            None => Self::prepare(path),
        }
    }

    /// Where the files will be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The files written so far.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Writes one file. It keeps the permissions of any that it replaces.
    pub fn write(
        &mut self,
        name: &str,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), Diagnostic> {
        let write = || {
            let staged = staged();
            let file = File::create(self.staging.path().join(name))?;
            drop(staged);
            if let Ok(earlier) = self.path.join(name).metadata() {
                file.set_permissions(earlier.permissions())?;
            }
            let mut out = BufWriter::with_capacity(1 << 16, file);
            content(&mut out)?;
            out.into_inner()?.sync_data()
        };
        write().map_err(|error| unwritable(&self.path.join(name), &error))?;
        self.names.push(name.to_owned());
        Ok(())
    }

    /// Moves the files into place. The last one written marks the set as whole, so an earlier copy
    /// of it goes first and it comes last. Other files in the folder are left alone.
    pub fn commit(self) -> Result<(), Diagnostic> {
        self.commit_in_place_of(std::iter::empty())
    }

    /// As [`Self::commit`], and removes these files of an earlier set.
    pub fn commit_in_place_of(self, stale: impl Iterator<Item = String>) -> Result<(), Diagnostic> {
        let places = || self.names.iter().map(|name| self.path.join(name));
        if let Some(folder) = places().find(|place| place.is_dir()) {
            return Err(unwritable(&folder, &io::ErrorKind::IsADirectory.into()));
        }
        let commit = || {
            let _whole = staged();
            let absolute = std::path::absolute(&self.path)?;
            let new_folders: Vec<_> =
                absolute.ancestors().take_while(|folder| !folder.exists()).collect();
            fs::create_dir_all(&self.path)?;
            new_folders.into_iter().try_for_each(sync_folder)?;
            // A single file is replaced at one stroke, and so is never absent.
            if let Some(mark) = places().skip(1).next_back().filter(|last| last.exists()) {
                fs::remove_file(mark)?;
            }
            let stale = stale.map(|name| self.path.join(name));
            stale.filter(|file| file.is_file()).try_for_each(fs::remove_file)?;
            let staged = self.names.iter().map(|name| self.staging.path().join(name));
            staged.zip(places()).try_for_each(|(from, to)| fs::rename(from, to))?;
            places().next().map_or(Ok(()), |file| sync_folder(&file))
        };
        commit().map_err(|error| unwritable(&self.path, &error))
    }
}

/// Writes one file. A device or pipe, such as `/dev/stdout`, is written to and not replaced.
pub fn write_file(
    path: &Path,
    content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Diagnostic> {
    if path.exists() && !path.is_file() {
        return File::create(path)
            .and_then(|mut file| content(&mut file))
            .map_err(|error| unwritable(path, &error));
    }
    let path = fs::canonicalize(path).unwrap_or(path.to_owned());
    let name = path.file_name().and_then(|name| name.to_str());
    let name = name.ok_or_else(|| unwritable(&path, &io::ErrorKind::InvalidFilename.into()))?;
    let mut folder = Folder::prepare(&Path::new(".").join(&path).with_file_name(""))?;
    folder.write(name, content)?;
    folder.commit()
}

/// Makes a file's new name, or its removal, outlast a crash.
pub fn sync_folder(file: &Path) -> io::Result<()> {
    File::open(Path::new(".").join(file).with_file_name(""))?.sync_all()
}

/// Removes a file for good, if it is there.
pub fn remove_file(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.and_then(|()| sync_folder(file)),
    }
}
