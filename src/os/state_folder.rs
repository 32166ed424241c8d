//! The state folder, which only root, the agent's user and its group may read.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config::Config;
use crate::os::files::Files;

/// The configured state folder. A simulation has none unless it was given one, so that it never
/// touches the state of a real agent.
pub fn folder(config: &Config) -> Option<&Path> {
    let is_default = config.state_dir() == Config::default().state_dir();
    (config.simulate.is_none() || !is_default).then(|| config.state_dir())
}

/// The state folder, for a command that reads the ledger or talks to the agent, and so needs one.
pub fn folder_for_client(config: &Config) -> Result<&Path> {
    folder(config).context("a simulated agent needs a --state-dir for this")
}

/// Creates a folder and its parents, closed to other users.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}

/// Options that open a file for reading and writing, and create it closed to other users.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o640);
    options
}

/// This process's lock on a folder, which lasts until it is dropped.
pub struct Claim {
    lock_path: PathBuf,
    lock_file: File,
    _folder: File,
}

impl Claim {
    /// Whether the lock file is still in its place. It is not once it or its folder has been moved.
    pub fn is_intact(&self) -> bool {
        is_at(&self.lock_file, &self.lock_path)
    }
}

/// Creates a folder, and locks it for this process. Returns `None` if another process has the lock.
pub fn claim(path: &Path) -> io::Result<Option<Claim>> {
    create_folder(path)?;
    let lock_path = path.join("lock");
    // Anyone who may list a folder can lock it, so a private file decides. The lock on the folder
    // counts only when that file has been removed.
    let folder = File::open(path)?;
    if matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) && !lock_path.exists() {
        return Ok(None);
    }
    let lock_file = match private().mode(0o600).open(&lock_path) {
        // A restored backup may have left the file to another user, and reading is enough to lock.
        Err(_) if lock_path.exists() => File::open(&lock_path)?,
        opened => opened?,
    };
    match lock_file.try_lock() {
        Ok(()) => Ok(Some(Claim { lock_path, lock_file, _folder: folder })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// Whether `path` leads to this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(named)) => open.dev() == named.dev() && open.ino() == named.ino(),
        _ => false,
    }
}

/// The kernel's id for this boot, by which state from before a reboot is recognised. It is empty
/// where it cannot be read.
pub fn boot_id(files: &dyn Files) -> String {
    files.value("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
