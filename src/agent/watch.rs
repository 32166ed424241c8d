//! Noticing changes to the host without reading all of it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::hardware::host;
use crate::model::cpu_list::CpuList;
use crate::os::limits::raise_descriptor_limit;
use crate::os::platform::Platform;
use crate::os::threads::allowed_cpus;

/// The host is looked at no more often than this, and thoroughly no less often than that.
const GLANCE: Duration = Duration::from_millis(900);
const THOROUGH_LOOK: Duration = Duration::from_secs(9);

pub struct Watch {
    pub glanced: Instant,
    looked: Instant,
    fingerprint: Option<(Vec<String>, CpuList, usize)>,
    /// The kernel counts every device's and CPU's coming and going in this file.
    uevents: Option<File>,
    uevents_seen: Option<[u8; 24]>,
}

impl Watch {
    pub fn new(platform: &Platform) -> Watch {
        let path = platform.files.locate("/sys/kernel/uevent_seqnum");
        let uevents = path.and_then(|path| File::open(path).ok());
        let (now, uevents_seen) = (Instant::now(), uevents.as_ref().and_then(contents));
        let fingerprint =
            Some((host::fingerprint(&*platform.files), allowed_cpus(), raise_descriptor_limit()));
        Watch { glanced: now, looked: now, fingerprint, uevents, uevents_seen }
    }

    pub fn sees_change(&mut self, platform: &Platform) -> bool {
        if self.glanced.elapsed() < GLANCE {
            return false;
        }
        self.glanced = Instant::now();
        let count = self.uevents.as_ref().and_then(contents);
        if count.is_some() && count == self.uevents_seen && self.looked.elapsed() < THOROUGH_LOOK {
            return false;
        }
        std::mem::replace(self, Watch::new(platform)).fingerprint != self.fingerprint
    }

    /// Makes the next glance see a change.
    pub fn forget(&mut self) {
        (self.fingerprint, self.uevents_seen) = (None, None);
    }
}

fn contents(file: &File) -> Option<[u8; 24]> {
    let mut digits = [0; _];
    file.read_at(&mut digits, 0).ok().map(|_| digits)
}
