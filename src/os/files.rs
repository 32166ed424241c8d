//! The first test seam: the kernel's file systems, by the paths that they have on a host.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::str::FromStr;
use std::{fs, io};

/// Paths start with `/sys`, `/proc` or `/sys/fs/cgroup`, wherever those are really mounted.
pub trait Files: Send + Sync {
    fn read(&self, path: &str) -> io::Result<String>;

    /// The names in a folder, sorted; none where it cannot be listed.
    fn list(&self, path: &str) -> Vec<String>;

    /// Where a path is on this machine, for binary files and watches. `None` for a replay.
    fn locate(&self, _path: &str) -> Option<PathBuf> {
        None
    }
}

impl dyn Files + '_ {
    /// A file that holds one value. `None` if it is missing or holds something else.
    pub fn value<T: FromStr>(&self, path: &str) -> Option<T> {
        self.read(path).ok()?.trim().parse().ok()
    }
}

#[derive(Clone, Debug)]
pub struct Mounts {
    pub sysfs: PathBuf,
    pub procfs: PathBuf,
    pub cgroupfs: PathBuf,
}

impl Mounts {
    fn resolve(&self, path: &str) -> PathBuf {
        let path = std::path::Path::new(path);
        [("/sys/fs/cgroup", &self.cgroupfs), ("/sys", &self.sysfs), ("/proc", &self.procfs)]
            .into_iter()
            .find_map(|(usual, actual)| Some(actual.join(path.strip_prefix(usual).ok()?)))
            .unwrap_or_else(|| path.to_owned())
    }
}

impl Files for Mounts {
    fn read(&self, path: &str) -> io::Result<String> {
        fs::read_to_string(self.resolve(path))
    }

    fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.resolve(path)).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    fn locate(&self, path: &str) -> Option<PathBuf> {
        Some(self.resolve(path))
    }
}

/// Files held in memory, by full path.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree(pub BTreeMap<String, String>);

impl Files for Tree {
    fn read(&self, path: &str) -> io::Result<String> {
        self.0.get(path).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn list(&self, path: &str) -> Vec<String> {
        let folder = format!("{path}/");
        let below =
            self.0.range(folder.clone()..).map_while(|(path, _)| path.strip_prefix(&folder));
        let names: BTreeSet<&str> = below.filter_map(|rest| rest.split('/').next()).collect();
        names.into_iter().map(str::to_owned).collect()
    }
}
