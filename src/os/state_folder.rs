//! The state folder, which only root, the agent's user and its group may read.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result};

use crate::config::Config;
use crate::os::files::Files;

/// `None` for a simulation that was given no folder of its own.
pub fn folder(config: &Config) -> Option<&Path> {
    let is_default = config.state_dir() == Config::default().state_dir();
    (config.simulate.is_none() || !is_default).then(|| config.state_dir())
}

pub fn folder_for_client(config: &Config) -> Result<&Path> {
    folder(config).context("a simulated agent needs a --state-dir for this")
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}

/// Options that create a file for writing.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o640);
    options
}

/// Creates a folder and keeps it for this process until the file is dropped. `None` if another
/// process has it.
pub fn claim(folder: &Path) -> io::Result<Option<File>> {
    create_folder(folder)?;
    // A file, and not the folder itself, which anyone who may list it could lock.
    let lock = private().mode(0o600).open(folder.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// Tells state that a reboot has made stale. Empty where it cannot be read.
pub fn boot_id(files: &dyn Files) -> String {
    files.value("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
