//! A mirror of the cgroup tree, which tells the book of workloads and names the owners of samples.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{debug, warn};

use super::cgroups::{Cgroups, Hierarchy};
use super::layout::{self, Kind, Name};
use super::watches::Watches;
use crate::workloads::book::Book;
use crate::workloads::run::Place;
use crate::workloads::share::{Party, ROOT_CGROUP, RunId};

/// Samples can arrive after their cgroup has gone. Its owner is known for one to two of these.
const REMEMBERED_FOR: Duration = Duration::from_secs(300);
const MAX_REMEMBERED: usize = 32768;

struct Known {
    inode: u64,
    sampled: bool,
    run: Option<RunId>,
    /// Set where this is a workload's own folder, not one inside it.
    name: Option<Name>,
    watch: Option<i32>,
}

pub struct Tracker {
    cgroups: Cgroups,
    kinds: Vec<Kind>,
    hierarchies: Vec<Hierarchy>,
    folders: BTreeMap<String, Known>,
    watches: Option<Watches>,
    /// Some folder has no watch, so changes are only found by looking.
    deaf: bool,
    /// Only a part of the sampled hierarchy is in view.
    partial_view: bool,
    owners: HashMap<u64, Option<RunId>>,
    /// The owners of removed cgroups: the newer generation, then the older.
    departed: [HashMap<u64, Option<RunId>>; 2],
    departed_since: Instant,
}

impl Tracker {
    pub fn new(cgroups: Cgroups) -> Tracker {
        let hierarchies = cgroups.hierarchies();
        let first = &hierarchies[0].root;
        if cgroups.folder(first).is_none() {
            warn!("no cgroups were found, so no workloads will be: check --path.cgroupfs");
        }
        let watches = cgroups.0.locate(first).and_then(|_| Watches::new().inspect_err(deaf).ok());
        let sampled = hierarchies.iter().find(|hierarchy| hierarchy.sampled);
        let top = sampled.and_then(|hierarchy| cgroups.folder(&hierarchy.root));
        Tracker {
            partial_view: top.is_none_or(|top| top.inode != ROOT_CGROUP),
            deaf: watches.is_none(),
            cgroups,
            kinds: Vec::new(),
            hierarchies,
            folders: BTreeMap::new(),
            watches,
            owners: HashMap::new(),
            departed: Default::default(),
            departed_since: Instant::now(),
        }
    }

    /// Becomes readable when [`Tracker::catch_up`] has work.
    pub fn descriptor(&self) -> Option<Arc<OwnedFd>> {
        self.watches.as_ref().map(|watches| Arc::clone(&watches.descriptor))
    }

    pub fn follow(&mut self, kinds: Vec<Kind>, book: &mut Book) {
        if kinds != self.kinds {
            self.kinds = kinds;
            self.rescan(book);
        }
    }

    pub fn knows(&self, cgroup: u64) -> bool {
        self.owner(cgroup).is_some()
    }

    pub fn party(&self, cgroup: u64) -> Party {
        match self.owner(cgroup) {
            Some(Some(run)) => Party::Workload(run),
            Some(None) => Party::System,
            None if self.partial_view => Party::System,
            // It came and went unseen.
            None => Party::Unattributed,
        }
    }

    fn owner(&self, cgroup: u64) -> Option<Option<RunId>> {
        let [newer, older] = &self.departed;
        [&self.owners, newer, older].into_iter().find_map(|owners| owners.get(&cgroup).copied())
    }

    pub fn catch_up(&mut self, book: &mut Book) {
        let Some(news) = self.watches.as_ref().map(Watches::news) else { return };
        if news.overflowed {
            debug!("cgroups changed faster than the kernel could tell; reading them all again");
            return self.rescan(book);
        }
        let runs = news.touched.iter().filter_map(|path| self.folders.get(path)?.run);
        // Before the removals, while there may still be something to read.
        for run in runs.collect::<BTreeSet<_>>() {
            book.inspect(run, &self.cgroups);
        }
        self.visit(news.changed.into_iter().rev().collect(), book);
    }

    /// Finds what no watch can report.
    pub fn look_around(&mut self, book: &mut Book) {
        if self.deaf {
            self.rescan(book);
        }
    }

    fn rescan(&mut self, book: &mut Book) {
        self.visit(self.hierarchies.iter().map(|it| it.root.clone()).collect(), book);
    }

    /// Makes the mirror match these paths and everything below them, from the last to the first.
    fn visit(&mut self, mut paths: Vec<String>, book: &mut Book) {
        let mut seen = BTreeSet::new();
        while let Some(path) = paths.pop() {
            let Some((top, sampled)) = self.hierarchy_of(&path) else { continue };
            let found = self.cgroups.folder(&path);
            let name = found.as_ref().and_then(|_| self.workload_at(&path, top));
            let inode = found.as_ref().map(|found| found.inode);
            if self.folders.get(&path).is_some_and(|it| Some(it.inode) != inode || it.name != name)
            {
                self.forget(&path, book);
            }
            let Some(found) = found else { continue };
            if !self.folders.contains_key(&path) {
                let parent = path.rsplit_once('/').and_then(|(up, _)| self.folders.get(up));
                if parent.is_none() && path.len() > top {
                    continue;
                }
                let place = Place { path: path.clone(), inode: found.inode };
                let entered =
                    name.as_ref().map(|it| book.enter(it, place, sampled, found.modified));
                let run = entered.or(parent.and_then(|parent| parent.run));
                // The watch comes before the listing, so that no child falls between them.
                let watch = self.watch(&path);
                if sampled {
                    self.owners.insert(found.inode, run);
                }
                let known = Known { inode: found.inode, sampled, run, name, watch };
                self.folders.insert(path.clone(), known);
            }
            seen.extend(self.folders[&path].run);
            let mut children: BTreeSet<String> = self.cgroups.children(&path).into_iter().collect();
            let is_child = |below: &&String| !below[path.len() + 1..].contains('/');
            children.extend(self.below(&path).filter(is_child).cloned());
            paths.extend(children.into_iter().rev());
        }
        seen.into_iter().for_each(|run| book.inspect(run, &self.cgroups));
    }

    /// The length of the root of a path's hierarchy, and whether perf samples it.
    fn hierarchy_of(&self, path: &str) -> Option<(usize, bool)> {
        let hierarchy = self.hierarchies.iter().find(|it| path.starts_with(&it.root))?;
        Some((hierarchy.root.len(), hierarchy.sampled))
    }

    /// The workload whose own folder this is, provided that only root can have made it.
    fn workload_at(&self, path: &str, top: usize) -> Option<Name> {
        let parts: Vec<&str> = path.get(top + 1..)?.split('/').collect();
        let (name, _) = layout::owner(&parts, &self.kinds).filter(|(_, at)| *at == parts.len())?;
        // Read anew each time: a folder is delegated some time after it is made.
        let mut ancestors = path.match_indices('/').filter(|(end, _)| *end >= top);
        let is_roots = |end| self.cgroups.folder(&path[..end]).is_some_and(|it| it.roots_alone);
        ancestors.all(|(end, _)| is_roots(end)).then_some(name)
    }

    fn watch(&mut self, path: &str) -> Option<i32> {
        match self.watches.as_mut()?.add(path, &self.cgroups.0.locate(path)?) {
            Ok(watch) => return Some(watch),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound || self.deaf => {}
            Err(cause) => {
                deaf(&cause);
                self.deaf = true;
            }
        }
        None
    }

    fn below(&self, path: &str) -> impl Iterator<Item = &String> {
        // `0` is the character after `/`.
        self.folders.range(format!("{path}/")..format!("{path}0")).map(|(path, _)| path)
    }

    fn forget(&mut self, path: &str, book: &mut Book) {
        for path in self.below(path).cloned().chain([path.to_owned()]).collect::<Vec<_>>() {
            let Some(known) = self.folders.remove(&path) else { continue };
            if let (Some(watches), Some(watch)) = (&mut self.watches, known.watch) {
                watches.remove(watch, &path);
            }
            if let (Some(run), Some(_)) = (known.run, known.name) {
                book.leave(run, &path);
            }
            if known.sampled {
                let full = self.departed[0].len() >= MAX_REMEMBERED;
                if full || self.departed_since.elapsed() > REMEMBERED_FOR {
                    self.departed[1] = std::mem::take(&mut self.departed[0]);
                    self.departed_since = Instant::now();
                }
                self.owners.remove(&known.inode);
                self.departed[0].insert(known.inode, known.run);
            }
        }
    }
}

fn deaf(cause: &io::Error) {
    warn!(
        "cannot watch cgroups ({cause}), so jobs shorter than a second may be missed: \
         raise the sysctls fs.inotify.max_user_watches and fs.inotify.max_user_instances"
    );
}
