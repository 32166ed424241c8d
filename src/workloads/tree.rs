//! A mirror of the cgroup tree, which tells the registry of workloads and names samples' owners.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{debug, warn};

use super::Registry;
use super::cgroups::{Cgroups, Folder, Hierarchy};
use super::schedulers::{self, CgroupName};
use super::watches::Watches;
use crate::config::Follow;
use crate::model::ROOT_CGROUP;
use crate::model::record::CgroupFolder;
use crate::model::workload::{Account, PartId, Party, WorkloadId};
use crate::os::clock::Clock;

/// Samples can arrive after their cgroup has gone, so its owner is kept for one to two of these.
const REMEMBERED_FOR: Duration = Duration::from_secs(300);
const MAX_REMEMBERED: usize = 32768;

/// One folder of the mirror.
struct KnownFolder {
    inode: u64,
    is_sampled: bool,
    /// The workload that it belongs to.
    workload: Option<WorkloadId>,
    /// This is set where it is a workload's own folder, and not one inside that.
    name: Option<CgroupName>,
    /// The step or container that it belongs to, and whether it is that part's own folder.
    part: Option<PartId>,
    is_part: bool,
    watch: Option<i32>,
}

/// The parties of sampled cgroups, by inode.
struct Owners {
    present: HashMap<u64, Account>,
    /// Those of removed cgroups, in two generations so that forgetting needs no times.
    lately_removed: HashMap<u64, Account>,
    earlier_removed: HashMap<u64, Account>,
    generation_began: Instant,
}

impl Owners {
    fn get(&self, cgroup: u64) -> Option<Account> {
        let maps = [&self.present, &self.lately_removed, &self.earlier_removed];
        maps.into_iter().find_map(|map| map.get(&cgroup).copied())
    }

    fn remove(&mut self, cgroup: u64, now: Instant) {
        if self.lately_removed.len() >= MAX_REMEMBERED
            || now - self.generation_began > REMEMBERED_FOR
        {
            self.earlier_removed = std::mem::take(&mut self.lately_removed);
            self.generation_began = now;
        }
        if let Some(party) = self.present.remove(&cgroup) {
            self.lately_removed.insert(cgroup, party);
        }
    }
}

/// The cgroups of every hierarchy that matters.
pub struct CgroupTree {
    cgroups: Cgroups,
    clock: Clock,
    followed: Vec<Follow>,
    hierarchies: Vec<Hierarchy>,
    folders: BTreeMap<String, KnownFolder>,
    watches: Option<Watches>,
    /// Whether some folder has no watch, so that changes are found only by looking.
    must_poll: bool,
    /// Whether only a part of the sampled hierarchy is in view.
    is_partial_view: bool,
    owners: Owners,
}

impl CgroupTree {
    /// An empty mirror, which [`CgroupTree::follow`] fills.
    pub fn new(cgroups: Cgroups, clock: Clock) -> CgroupTree {
        let hierarchies = cgroups.hierarchies();
        let first = &hierarchies[0].root;
        if cgroups.folder(first).is_none() {
            warn!("no cgroups were found, so no workloads will be: check --path.cgroupfs");
        }
        let is_on_disk = cgroups.files.locate(first).is_some();
        let watches = is_on_disk.then(Watches::new);
        let watches = watches.and_then(|watches| watches.inspect_err(warn_of_polling).ok());
        let sampled = hierarchies.iter().find(|hierarchy| hierarchy.is_sampled);
        let top = sampled.and_then(|hierarchy| cgroups.folder(&hierarchy.root));
        CgroupTree {
            is_partial_view: top.is_none_or(|top| top.inode != ROOT_CGROUP),
            must_poll: watches.is_none(),
            owners: Owners {
                present: HashMap::new(),
                lately_removed: HashMap::new(),
                earlier_removed: HashMap::new(),
                generation_began: clock.now(),
            },
            cgroups,
            clock,
            followed: Vec::new(),
            hierarchies,
            folders: BTreeMap::new(),
            watches,
        }
    }

    /// The descriptor that becomes readable when [`CgroupTree::catch_up`] has work.
    pub fn descriptor(&self) -> Option<Arc<OwnedFd>> {
        self.watches.as_ref().map(|watches| Arc::clone(&watches.descriptor))
    }

    /// Changes which kinds of workload are followed.
    pub fn follow(&mut self, followed: &[Follow], registry: &mut Registry) {
        self.catch_up(registry);
        if followed != self.followed {
            self.followed = followed.to_vec();
            // The workloads that this finds or drops began unseen, or will end unseen.
            let was_live = std::mem::take(&mut registry.is_live);
            self.rescan(registry);
            registry.is_live = was_live;
        }
    }

    /// Whether a sampled cgroup is in the mirror, or lately was.
    pub fn knows(&self, cgroup: u64) -> bool {
        self.owners.get(cgroup).is_some()
    }

    /// Whose a sampled cgroup is. One that is not known either is out of view, or came and went
    /// unseen.
    pub fn account(&self, cgroup: u64) -> Account {
        let unknown = if self.is_partial_view { Party::System } else { Party::Unattributed };
        self.owners.get(cgroup).unwrap_or(unknown.into())
    }

    /// Takes in the changes that the kernel has reported.
    pub fn catch_up(&mut self, registry: &mut Registry) {
        let Some(changes) = self.watches.as_ref().map(Watches::take_changes) else { return };
        if changes.has_overflowed {
            debug!("cgroups changed faster than the kernel could tell; reading them all again");
            return self.rescan(registry);
        }
        // This comes before the removals, while there may still be something to read.
        let touched = changes.touched.iter().filter_map(|path| self.folders.get(path)?.workload);
        for id in touched.collect::<BTreeSet<_>>() {
            registry.inspect(id, &self.cgroups);
        }
        let mut unseen = changes.made;
        unseen.retain(|path| !self.folders.contains_key(path));
        self.visit(changes.added_or_removed.into_iter().rev().collect(), registry);
        for path in unseen.iter().filter(|path| !self.folders.contains_key(*path)) {
            let hierarchy = self.hierarchies.iter().find(|it| path.starts_with(&it.root));
            if let Some(name) = hierarchy.and_then(|hierarchy| self.workload_at(path, hierarchy)) {
                registry.add_missed_folder(&name, path);
            }
        }
    }

    /// Whether [`CgroupTree::catch_up`] finds every change, without [`CgroupTree::poll`].
    pub fn is_watched(&self) -> bool {
        !self.must_poll
    }

    /// Takes the folders that ended jobs have left behind, and that are in use again, for new ones.
    pub fn renew_reused_folders(&mut self, registry: &mut Registry) {
        let paths = registry.reused_folders();
        for path in &paths {
            self.remove(path, registry);
        }
        self.visit(paths, registry);
        registry.note_renewal();
    }

    /// Finds the changes that no watch can report.
    pub fn poll(&mut self, registry: &mut Registry) {
        if self.must_poll {
            self.rescan(registry);
        }
    }

    fn rescan(&mut self, registry: &mut Registry) {
        self.visit(self.hierarchies.iter().map(|it| it.root.clone()).collect(), registry);
    }

    /// Makes the mirror match these paths and everything below them, from the last to the first.
    fn visit(&mut self, mut paths: Vec<String>, registry: &mut Registry) {
        let mut seen = BTreeSet::new();
        while let Some(path) = paths.pop() {
            self.update_folder(&path, registry);
            let Some(known) = self.folders.get(&path) else { continue };
            seen.extend(known.workload);
            let mut children: BTreeSet<String> = self.cgroups.children(&path).into_iter().collect();
            for below in self.paths_below(&path) {
                if !below[path.len() + 1..].contains('/') {
                    children.insert(below.clone());
                }
            }
            paths.extend(children.into_iter().rev());
        }
        for id in seen {
            registry.inspect(id, &self.cgroups);
        }
    }

    /// Makes the mirror match one path, which may have appeared, gone or been replaced.
    fn update_folder(&mut self, path: &str, registry: &mut Registry) {
        let hierarchy = self.hierarchies.iter().find(|it| path.starts_with(&it.root));
        let Some(hierarchy) = hierarchy.cloned() else { return };
        let Some(found) = self.cgroups.folder(path) else { return self.remove(path, registry) };
        let name = self.workload_at(path, &hierarchy);
        if let Some(known) = self.folders.get(path) {
            if known.inode == found.inode && known.name == name {
                return;
            }
            self.remove(path, registry);
        }
        self.add(path, &found, name, &hierarchy, registry);
    }

    fn add(
        &mut self,
        path: &str,
        found: &Folder,
        name: Option<CgroupName>,
        hierarchy: &Hierarchy,
        registry: &mut Registry,
    ) {
        let parent = path.rsplit_once('/').and_then(|(above, _)| self.folders.get(above));
        if parent.is_none() && path != hierarchy.root {
            return;
        }
        let is_sampled = hierarchy.is_sampled;
        let mut workload = parent.and_then(|parent| parent.workload);
        if let Some(name) = &name {
            let folder = CgroupFolder { path: path.to_owned(), inode: found.inode };
            workload = Some(registry.add_folder(name, folder, is_sampled, found.modified));
        }
        let mut own_part = None;
        if is_sampled && (name.is_some() || parent.is_some_and(|parent| parent.name.is_some())) {
            own_part = workload.and_then(|id| registry.add_part(id, path));
        }
        let part = own_part.or(parent.and_then(|parent| parent.part).filter(|_| name.is_none()));
        // The watch comes before the folder is listed, so that no child falls between the two.
        let watch = self.watch(path);
        if is_sampled {
            let party = workload.map_or(Party::System, Party::Workload);
            self.owners.present.insert(found.inode, Account { party, part });
        }
        let known = KnownFolder {
            inode: found.inode,
            is_sampled,
            workload,
            name,
            part,
            is_part: own_part.is_some(),
            watch,
        };
        self.folders.insert(path.to_owned(), known);
    }

    /// The workload whose own folder this is, provided that only root can have made it.
    fn workload_at(&self, path: &str, hierarchy: &Hierarchy) -> Option<CgroupName> {
        let top = hierarchy.root.len();
        let parts: Vec<&str> = path.get(top + 1..)?.split('/').collect();
        let owner =
            schedulers::owner(&parts, &self.followed).filter(|it| it.depth == parts.len())?;
        // The ancestors are read anew each time, since a folder is delegated after it is made.
        for (end, _) in path.match_indices('/') {
            if end >= top && !self.cgroups.is_roots_alone(&path[..end]) {
                return None;
            }
        }
        Some(owner.name)
    }

    fn watch(&mut self, path: &str) -> Option<i32> {
        let added = self.watches.as_mut()?.add(path, &self.cgroups.files.locate(path)?);
        if let Err(cause) = &added
            && cause.kind() != io::ErrorKind::NotFound
            && !self.must_poll
        {
            warn_of_polling(cause);
            self.must_poll = true;
        }
        added.ok()
    }

    fn paths_below(&self, path: &str) -> impl Iterator<Item = &String> {
        // `0` is the character after `/`.
        self.folders.range(format!("{path}/")..format!("{path}0")).map(|(path, _)| path)
    }

    /// Takes a folder and all below it out of the mirror.
    fn remove(&mut self, path: &str, registry: &mut Registry) {
        let mut paths: Vec<String> = self.paths_below(path).cloned().collect();
        paths.push(path.to_owned());
        for path in paths {
            let Some(known) = self.folders.remove(&path) else { continue };
            if let (Some(watches), Some(watch)) = (&mut self.watches, known.watch) {
                watches.remove(watch, &path);
            }
            if let (Some(id), Some(part), true) = (known.workload, known.part, known.is_part) {
                registry.remove_part(id, part);
            }
            if let (Some(id), Some(_)) = (known.workload, known.name) {
                registry.remove_folder(id, &path);
            }
            if known.is_sampled {
                self.owners.remove(known.inode, self.clock.now());
            }
        }
    }
}

fn warn_of_polling(cause: &io::Error) {
    warn!(
        "cannot watch cgroups ({cause}), so jobs shorter than a second may be missed: \
         raise the sysctls fs.inotify.max_user_watches and fs.inotify.max_user_instances"
    );
}
