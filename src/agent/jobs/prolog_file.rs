//! The file in which prologs outlast the agent.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::os::state_folder;
use crate::workloads::Prolog;

const NAME: &str = "prologs.json";

/// The file's content. No job outlasts a boot, so it is never synced.
#[derive(Serialize, Deserialize)]
struct Stored {
    boot_id: String,
    prologs: Vec<Prolog>,
}

/// Stores the prologs of the jobs that have had no epilog yet.
pub struct PrologFile {
    path: PathBuf,
    boot_id: String,
    /// What the disk has refused.
    unwritten: Option<Stored>,
    is_failing: bool,
}

impl PrologFile {
    pub fn new(state_folder: &Path, boot_id: &str) -> PrologFile {
        let path = state_folder.join(NAME);
        PrologFile { path, boot_id: boot_id.to_owned(), unwritten: None, is_failing: false }
    }

    /// The prologs that an earlier agent heard in this boot.
    pub fn load(&self) -> Vec<Prolog> {
        match self.read() {
            Ok(stored) if stored.boot_id == self.boot_id => return stored.prologs,
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                let path = self.path.display();
                warn!("cannot read {path}: {cause}; some jobs may lack names until their epilogs");
            }
            _ => {}
        }
        Vec::new()
    }

    fn read(&self) -> io::Result<Stored> {
        Ok(serde_json::from_slice(&fs::read(&self.path)?)?)
    }

    /// Stores the prologs if they have changed, or else tries again what the disk has refused.
    pub fn store(&mut self, changed: Option<Vec<Prolog>>) {
        if let Some(prologs) = changed {
            self.unwritten = Some(Stored { boot_id: self.boot_id.clone(), prologs });
        }
        let Some(stored) = &self.unwritten else { return };
        let result = self.write(stored);
        match &result {
            Ok(()) => self.unwritten = None,
            Err(cause) if !self.is_failing => {
                warn!("prologs may not outlast a restart: {}: {cause}", self.path.display());
            }
            Err(_) => {}
        }
        self.is_failing = result.is_err();
    }

    fn write(&self, stored: &Stored) -> io::Result<()> {
        let draft = self.path.with_extension("new");
        let mut file = state_folder::private().truncate(true).open(&draft)?;
        file.write_all(&serde_json::to_vec(stored)?)?;
        fs::rename(draft, &self.path)
    }
}
