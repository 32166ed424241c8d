//! The state folder, which only root, the agent's user and its group may read.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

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

/// Creates a folder, and locks it for this process until the returned file is dropped. Returns
/// `None` if another process has the lock.
pub fn claim(folder: &Path) -> io::Result<Option<File>> {
    create_folder(folder)?;
    // The lock is on a private file, because anyone who may list a folder could lock the folder.
    let lock = private().mode(0o600).open(folder.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// The kernel's id for this boot, by which state from before a reboot is recognised. It is empty
/// where it cannot be read.
pub fn boot_id(files: &dyn Files) -> String {
    files.value("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
