//! Learning at once, through inotify, of cgroups that come and go.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::unnamed;

/// This is the length of the kernel's default queue. It bounds one batch when events come as fast as they are read.
const MAX_EVENTS: usize = 16384;

/// The watches on cgroup folders.
pub struct Watches {
    pub descriptor: Arc<OwnedFd>,
    targets: HashMap<i32, Target>,
}

/// What one watch is on.
#[derive(Clone, PartialEq)]
pub enum Target {
    Folder(String),
    /// A folder that no path can name, somewhere below this one.
    UnnamedBelow(String),
}

/// What has happened in the watched folders.
#[derive(Default)]
pub struct Changes {
    /// The folders that were made or removed, parents first.
    pub added_or_removed: BTreeSet<String>,
    /// Those among them that were made.
    pub made: BTreeSet<String>,
    /// The folders below which one that no path can name was made or removed.
    pub with_unnamed_changes: BTreeSet<String>,
    /// Those of them below which one was removed.
    pub with_unnamed_removals: BTreeSet<String>,
    /// The folders in which anything happened.
    pub touched: BTreeSet<String>,
    /// Whether the kernel has dropped events.
    pub has_overflowed: bool,
}

impl Changes {
    /// Notes that the folder `name` was made or removed in a watched one.
    fn add_folder_event(&mut self, target: &Target, name: &[u8], events: ReadFlags) {
        let is_made = events.contains(ReadFlags::CREATE);
        let (Target::Folder(path) | Target::UnnamedBelow(path)) = target;
        if let Target::Folder(_) = target
            && let Some(child) = unnamed::path_of(path, name)
        {
            if is_made {
                self.made.insert(child.clone());
            }
            self.added_or_removed.insert(child);
            return;
        }
        self.with_unnamed_changes.insert(path.clone());
        if !is_made {
            self.with_unnamed_removals.insert(path.clone());
        }
    }
}

impl Watches {
    /// Starts without any watch.
    pub fn new() -> io::Result<Watches> {
        let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Watches { descriptor: Arc::new(descriptor), targets: HashMap::new() })
    }

    /// Watches a folder, which is at `place` on this machine.
    pub fn add(&mut self, target: Target, place: &Path) -> io::Result<i32> {
        let folders = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let flags = folders | WatchFlags::CLOSE_WRITE | WatchFlags::ONLYDIR;
        let watch = inotify::add_watch(&*self.descriptor, place, flags)?;
        self.targets.insert(watch, target);
        Ok(watch)
    }

    /// Stops watching a folder. Returns `false` if it has been renamed, and is watched as such already.
    pub fn remove(&mut self, watch: i32, target: &Target) -> bool {
        if self.targets.get(&watch).is_some_and(|watched| watched != target) {
            return false;
        }
        self.targets.remove(&watch);
        let _ = inotify::remove_watch(&*self.descriptor, watch);
        true
    }

    /// Takes the events that are waiting.
    pub fn take_changes(&self) -> Changes {
        let mut changes = Changes::default();
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&*self.descriptor, &mut buffer);
        let mut count = 0;
        while (count < MAX_EVENTS || !reader.is_buffer_empty())
            && let Ok(event) = reader.next()
        {
            count += 1;
            changes.has_overflowed |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            let Some(target) = self.targets.get(&event.wd()) else { continue };
            if event.events().contains(ReadFlags::ISDIR)
                && let Some(name) = event.file_name()
            {
                changes.add_folder_event(target, name.to_bytes(), event.events());
            }
            if let Target::Folder(path) = target {
                changes.touched.insert(path.clone());
            }
        }
        changes
    }
}
