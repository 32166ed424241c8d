//! Noticing changes to the host without reading all of it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use crate::hardware::host;
use crate::model::cpu_list::CpuList;
use crate::os::limits::raise_descriptor_limit;
use crate::os::platform::Platform;
use crate::os::threads::allowed_cpus;

/// The host is checked no more often than this.
const SHORTEST_PERIOD: Duration = Duration::from_millis(900);
/// Its files are compared no less often than this, even if the kernel has announced no change.
const LONGEST_PERIOD: Duration = Duration::from_secs(9);

/// The state of the host when it was last compared.
pub struct HostChanges {
    /// When the host was last seen unchanged.
    pub last_check: Instant,
    last_comparison: Instant,
    fingerprint: Option<Fingerprint>,
    /// The kernel counts every device's and CPU's coming and going in this file.
    uevents: Option<File>,
    uevents_seen: Option<[u8; 24]>,
}

/// What differs whenever a new plan could.
#[derive(PartialEq)]
struct Fingerprint {
    files: Vec<String>,
    allowed_cpus: CpuList,
    descriptor_limit: usize,
}

impl HostChanges {
    /// Takes the host's present state as unchanged.
    pub fn new(platform: &Platform) -> HostChanges {
        let path = platform.files.locate("/sys/kernel/uevent_seqnum");
        let uevents = path.and_then(|path| File::open(path).ok());
        let uevents_seen = uevents.as_ref().and_then(contents);
        let now = platform.clock.now();
        let fingerprint = Some(Fingerprint {
            files: host::fingerprint(&*platform.files),
            allowed_cpus: allowed_cpus(),
            descriptor_limit: raise_descriptor_limit(),
        });
        HostChanges { last_check: now, last_comparison: now, fingerprint, uevents, uevents_seen }
    }

    /// Whether the host has changed since the last call.
    pub fn check(&mut self, platform: &Platform) -> bool {
        let clock = &platform.clock;
        if clock.since(self.last_check) < SHORTEST_PERIOD {
            return false;
        }
        self.last_check = clock.now();
        let uevents = self.uevents.as_ref().and_then(contents);
        let is_quiet = uevents.is_some() && uevents == self.uevents_seen;
        if is_quiet && clock.since(self.last_comparison) < LONGEST_PERIOD {
            return false;
        }
        let old = std::mem::replace(self, HostChanges::new(platform));
        old.fingerprint != self.fingerprint
    }

    /// Makes the next check find a change.
    pub fn forget(&mut self) {
        self.fingerprint = None;
        self.uevents_seen = None;
    }
}

fn contents(file: &File) -> Option<[u8; 24]> {
    let mut digits = [0; _];
    file.read_at(&mut digits, 0).ok().map(|_| digits)
}
