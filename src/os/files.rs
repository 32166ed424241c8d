//! The kernel's file systems, by the paths that they have on a host. Tests, captures and the
//! simulator put files of their own behind the same trait.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

/// Read access to sysfs, procfs and cgroupfs.
///
/// Paths start with `/sys`, `/proc` or `/sys/fs/cgroup`, wherever those are really mounted.
pub trait Files: Send + Sync {
    /// Returns the whole text of a file.
    fn read(&self, path: &str) -> io::Result<String>;

    /// As `read`, but with no time limit, for a caller that has a thread to spare for this file.
    fn read_unguarded(&self, path: &str) -> io::Result<String> {
        self.read(path)
    }

    /// Returns the names in a folder, sorted. A folder that cannot be listed has none.
    fn list(&self, path: &str) -> Vec<String>;

    /// Returns where a path really is, for binary files and watches. Files in memory have no such
    /// place.
    fn locate(&self, _path: &str) -> Option<PathBuf> {
        None
    }
}

impl dyn Files + '_ {
    /// Parses a file that holds one value. Returns `None` if it is missing or holds something else.
    pub fn value<T: FromStr>(&self, path: &str) -> Option<T> {
        self.read(path).ok()?.trim().parse().ok()
    }
}

/// The real file systems, by where each is mounted. A container may have the host's elsewhere.
#[derive(Clone, Debug)]
pub struct Mounts {
    pub sysfs: PathBuf,
    pub procfs: PathBuf,
    pub cgroupfs: PathBuf,
}

impl Mounts {
    /// Translates a path on the host to the place where this process finds it.
    fn resolve(&self, path: &str) -> PathBuf {
        // The cgroup file system goes first, because its usual place is within sysfs.
        let mounts =
            [("/sys/fs/cgroup", &self.cgroupfs), ("/sys", &self.sysfs), ("/proc", &self.procfs)];
        for (usual, actual) in mounts {
            if let Ok(rest) = Path::new(path).strip_prefix(usual) {
                return actual.join(rest);
            }
        }
        PathBuf::from(path)
    }
}

impl Files for Mounts {
    fn read(&self, path: &str) -> io::Result<String> {
        fs::read_to_string(self.resolve(path))
    }

    fn list(&self, path: &str) -> Vec<String> {
        let Ok(entries) = fs::read_dir(self.resolve(path)) else { return Vec::new() };
        let mut names = Vec::new();
        for entry in entries.flatten() {
            if let Ok(name) = entry.file_name().into_string() {
                names.push(name);
            }
        }
        names.sort();
        names
    }

    fn locate(&self, path: &str) -> Option<PathBuf> {
        Some(self.resolve(path))
    }
}

/// Files held in memory: the text of each, by its full path. Folders follow from the paths.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree(pub BTreeMap<String, String>);

impl Files for Tree {
    fn read(&self, path: &str) -> io::Result<String> {
        self.0.get(path).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn list(&self, path: &str) -> Vec<String> {
        let folder = format!("{path}/");
        let mut names = BTreeSet::new();
        // The paths are sorted, so all that are within the folder follow each other.
        for (file, _) in self.0.range(folder.clone()..) {
            let Some(within) = file.strip_prefix(&folder) else { break };
            names.extend(within.split('/').next());
        }
        names.into_iter().map(str::to_owned).collect()
    }
}
