//! inotify: hearing at once of cgroups that come and go.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// The kernel's default queue. It bounds one batch when events come as fast as they are read.
const MAX_EVENTS: usize = 16384;

pub struct Watches {
    pub descriptor: Arc<OwnedFd>,
    paths: HashMap<i32, String>,
}

#[derive(Default)]
pub struct News {
    /// Folders that were made or removed, parents first.
    pub changed: BTreeSet<String>,
    /// Folders in which anything happened.
    pub touched: BTreeSet<String>,
    pub overflowed: bool,
}

impl Watches {
    pub fn new() -> io::Result<Watches> {
        let descriptor = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Watches { descriptor: Arc::new(descriptor), paths: HashMap::new() })
    }

    pub fn add(&mut self, path: &str, place: &Path) -> io::Result<i32> {
        let folders = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let flags = folders | WatchFlags::CLOSE_WRITE | WatchFlags::ONLYDIR;
        let watch = inotify::add_watch(&*self.descriptor, place, flags)?;
        self.paths.insert(watch, path.to_owned());
        Ok(watch)
    }

    pub fn remove(&mut self, watch: i32, path: &str) {
        // A renamed folder keeps its watch, which may be known by the new path already.
        if self.paths.get(&watch).is_some_and(|watched| watched == path) {
            self.paths.remove(&watch);
            let _ = inotify::remove_watch(&*self.descriptor, watch);
        }
    }

    pub fn news(&self) -> News {
        let mut news = News::default();
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&*self.descriptor, &mut buffer);
        let mut count = 0;
        while (count < MAX_EVENTS || !reader.is_buffer_empty())
            && let Ok(event) = reader.next()
        {
            count += 1;
            news.overflowed |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            let Some(path) = self.paths.get(&event.wd()) else { continue };
            if event.events().contains(ReadFlags::ISDIR)
                && let Some(name) = event.file_name().and_then(|name| name.to_str().ok())
            {
                news.changed.insert(format!("{path}/{name}"));
            }
            news.touched.insert(path.clone());
        }
        news
    }
}
