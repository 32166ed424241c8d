//! The index: which numbered files there should be, and how old each is.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files;
use super::lines::to_line;

/// Every numbered file that an agent has seen, and that retention has not removed.
#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    /// The files by their names.
    pub files: BTreeMap<String, IndexedFile>,
}

/// A numbered file as it was last seen.
#[derive(Serialize, Deserialize)]
pub struct IndexedFile {
    pub bytes: u64,
    pub modified: Timestamp,
    /// For how long agents have run since it last changed. Setting the clock has no effect on this.
    pub unchanged_seconds: f64,
}

impl Index {
    /// Reads the index. Returns `None` if there is none, as before an agent's first start.
    pub fn load(path: &Path) -> io::Result<Option<Index>> {
        match fs::read(path) {
            Ok(bytes) => Ok(Some(serde_json::from_slice(&bytes)?)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    /// Replaces the stored index.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        files::replace(path, &[to_line(self)?])
    }

    /// The highest number among the files, or 0.
    pub fn highest_number(&self) -> u64 {
        self.files.keys().filter_map(|name| files::number_in(name)).max().unwrap_or(0)
    }
}
