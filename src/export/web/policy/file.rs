//! Follows changes to the web config file, and to the certificates that it names.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
use tracing::{error, info};

use super::Policy;
use crate::config::yaml;

/// The last good policy that the web config file held.
#[derive(Default)]
pub struct PolicyFile {
    path: PathBuf,
    watched: WatchedFiles,
    policy: Rc<Policy>,
}

impl PolicyFile {
    /// Loads the file at `path`. With no path, the policy lets everyone in over plain HTTP.
    pub fn open(path: Option<&Path>) -> Result<PolicyFile> {
        let Some(path) = path else { return Ok(PolicyFile::default()) };
        let mut watched = WatchedFiles::default();
        let policy = Rc::new(Policy::load(path, &mut watched)?);
        Ok(PolicyFile { path: path.to_owned(), watched, policy })
    }

    /// Returns the policy, after loading it again if any of its files has changed.
    pub fn current(&mut self) -> Rc<Policy> {
        if self.watched.have_changed() {
            match self.reload() {
                Ok(()) => info!(file = %self.path.display(), "applied the changed web config"),
                Err(cause) => error!("the web config stays as it was: {cause:#}"),
            }
        }
        Rc::clone(&self.policy)
    }

    fn reload(&mut self) -> Result<()> {
        self.watched = WatchedFiles::default();
        let policy = Policy::load(&self.path, &mut self.watched)?;
        // A file that is only half written can be valid, and must not let everyone in.
        if let Some(protection) = self.policy.protection_missing_from(&policy) {
            let path = self.path.display();
            bail!("{path} would turn off {protection}; send SIGHUP if that is meant");
        }
        self.policy = Rc::new(policy);
        Ok(())
    }
}

/// The files that a policy was made from.
#[derive(Default)]
pub struct WatchedFiles {
    files: Vec<WatchedFile>,
}

/// A file, and what it held when it was read.
struct WatchedFile {
    path: PathBuf,
    /// This is `None` if the file could not be read.
    text: Option<String>,
}

impl WatchedFiles {
    /// Reads a file, and watches it from now on even if it could not be read.
    pub fn read(&mut self, path: &Path) -> Result<String> {
        let text = yaml::read_text(path);
        self.files.push(WatchedFile { path: path.to_owned(), text: text.as_ref().ok().cloned() });
        text
    }

    fn have_changed(&self) -> bool {
        self.files.iter().any(|file| yaml::read_text(&file.path).ok() != file.text)
    }
}
