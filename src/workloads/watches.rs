//! Learning at once, through inotify, of cgroups that come and go.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// This is the length of the kernel's default queue. It bounds one batch when events come as fast as they are read.
const MAX_EVENTS: usize = 16384;

/// The watches on cgroup folders.
pub struct Watches {
    pub descriptor: Arc<OwnedFd>,
    paths: HashMap<i32, String>,
}

/// What has happened in the watched folders.
#[derive(Default)]
pub struct Changes {
    /// The folders that were made or removed, parents first.
    pub added_or_removed: BTreeSet<String>,
    /// Those among them that were made.
    pub made: BTreeSet<String>,
    /// The folders in which anything happened.
    pub touched: BTreeSet<String>,
    /// Whether the kernel has dropped events.
    pub has_overflowed: bool,
}

impl Watches {
    /// Starts without any watch.
    pub fn new() -> io::Result<Watches> {
        let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Watches { descriptor: Arc::new(descriptor), paths: HashMap::new() })
    }

    /// Watches the folder that is known as `path`, and is at `place` on this machine.
    pub fn add(&mut self, path: &str, place: &Path) -> io::Result<i32> {
        let folders = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let flags = folders | WatchFlags::CLOSE_WRITE | WatchFlags::ONLYDIR;
        let watch = inotify::add_watch(&*self.descriptor, place, flags)?;
        self.paths.insert(watch, path.to_owned());
        Ok(watch)
    }

    /// Stops watching a folder.
    pub fn remove(&mut self, watch: i32, path: &str) {
        // A renamed folder keeps its watch, which may be known by the new path already.
        if self.paths.get(&watch).is_some_and(|watched| watched == path) {
            self.paths.remove(&watch);
            let _ = inotify::remove_watch(&*self.descriptor, watch);
        }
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
            let Some(path) = self.paths.get(&event.wd()) else { continue };
            if event.events().contains(ReadFlags::ISDIR)
                && let Some(name) = event.file_name().and_then(|name| name.to_str().ok())
            {
                changes.added_or_removed.insert(format!("{path}/{name}"));
                if event.events().contains(ReadFlags::CREATE) {
                    changes.made.insert(format!("{path}/{name}"));
                }
            }
            changes.touched.insert(path.clone());
        }
        changes
    }
}
