//! Counter groups from the kernel's `perf_event_open`.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::{fs, io};

use perf_event_open_sys::bindings as abi;

use super::counters::{Counters, Encoding, Group, Reading};
use super::ring::Ring;

pub struct Perf;

struct PerfGroup {
    /// Declared first, so that it is unmapped before its descriptor closes.
    ring: Option<Ring>,
    /// The leader first.
    descriptors: Vec<OwnedFd>,
    buffer: Vec<u8>,
}

/// The number of values, the time enabled and the time running come before the values.
const HEADER_WORDS: usize = 3;

impl Counters for Perf {
    fn open(&self, cpu: u32, events: &[Encoding], by_cgroup: bool) -> io::Result<Box<dyn Group>> {
        let mut descriptors: Vec<OwnedFd> = Vec::new();
        let leader = by_cgroup.then(cgroup_switches);
        for mut attributes in leader.into_iter().chain(events.iter().map(attributes)) {
            // Only the leader: the kernel leaves disabled members out when it checks that a group
            // fits, and they never count.
            attributes.set_disabled(descriptors.is_empty().into());
            descriptors.push(open_event(&mut attributes, cpu, descriptors.first())?);
        }
        let leader = descriptors.first().ok_or(io::ErrorKind::InvalidInput)?;
        let ring = by_cgroup.then(|| Ring::map(leader.as_fd())).transpose()?;
        // SAFETY: the descriptor is an open perf event, and this request takes no pointer.
        if unsafe { perf_event_open_sys::ioctls::ENABLE(leader.as_raw_fd(), 0) } < 0 {
            return Err(io::Error::last_os_error());
        }
        // One word more, for the cgroup that ends a sample.
        let buffer = vec![0; 8 * (HEADER_WORDS + descriptors.len() + 1)];
        Ok(Box::new(PerfGroup { ring, descriptors, buffer }))
    }
}

/// No `exclude_*` flag is set, because uncore PMUs refuse them all. Nor is `pinned` or
/// `exclusive`, which would take counters away from users' own tools.
fn attributes(event: &Encoding) -> abi::perf_event_attr {
    let mut attributes = abi::perf_event_attr::default();
    attributes.size = size_of::<abi::perf_event_attr>() as u32;
    attributes.type_ = event.pmu_type;
    [attributes.config, attributes.config1, attributes.config2, attributes.config3] = event.config;
    attributes.read_format = u64::from(
        abi::PERF_FORMAT_GROUP
            | abi::PERF_FORMAT_TOTAL_TIME_ENABLED
            | abi::PERF_FORMAT_TOTAL_TIME_RUNNING,
    );
    attributes
}

/// Moving a running process to another cgroup is no switch, so its new cgroup gets all that the
/// CPU did since the last sample. That is one time slice, unless the process comes from the root
/// cgroup, where the idle task is too: then it can be seconds, and every switch must be sampled.
static PROCESSES_LIVE_IN_ROOT: LazyLock<bool> = LazyLock::new(|| {
    // In any other cgroup namespace, `/` is not the root. The kernel fixes this inode.
    let sees_root = fs::metadata("/proc/self/ns/cgroup").is_ok_and(|it| it.ino() == 0xEFFF_FFFB);
    // In a version 1 `perf_event` hierarchy, only containers ever leave the root.
    let in_root = |line: &str| line.contains("perf_event:") || (sees_root && line == "0::/");
    let listings = ["/proc/1/cgroup", "/proc/self/cgroup"].map(fs::read_to_string);
    listings.iter().flatten().any(|listing| listing.lines().any(in_root))
});

fn cgroup_switches() -> abi::perf_event_attr {
    let event = match *PROCESSES_LIVE_IN_ROOT {
        true => abi::PERF_COUNT_SW_CONTEXT_SWITCHES,
        false => abi::PERF_COUNT_SW_CGROUP_SWITCHES,
    };
    let config = [event.into(), 0, 0, 0];
    let mut attributes = attributes(&Encoding { pmu_type: abi::PERF_TYPE_SOFTWARE, config });
    attributes.sample_period = 1;
    attributes.sample_type = u64::from(abi::PERF_SAMPLE_READ | abi::PERF_SAMPLE_CGROUP);
    attributes.set_watermark(1);
    attributes.wakeup_watermark = Ring::WATERMARK;
    attributes
}

fn open_event(
    attributes: &mut abi::perf_event_attr,
    cpu: u32,
    leader: Option<&OwnedFd>,
) -> io::Result<OwnedFd> {
    let leader = leader.map_or(-1, AsRawFd::as_raw_fd);
    let flags = abi::PERF_FLAG_FD_CLOEXEC.into();
    // SAFETY: `attributes` is initialised and states its own size.
    let opened =
        unsafe { perf_event_open_sys::perf_event_open(attributes, -1, cpu as i32, leader, flags) };
    if opened < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the kernel has just returned this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(opened) })
}

impl PerfGroup {
    /// Decodes the buffer, which holds a read or a sample, and returns the word after the values.
    fn decode(&self, reading: &mut Reading) -> Option<u64> {
        let [members, enabled, running, values @ .., last] = self.buffer.as_chunks().0 else {
            return None;
        };
        let word = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
        if word(members) != values.len() as u64 {
            return None;
        }
        (reading.enabled, reading.running) = (word(enabled), word(running));
        let (leader, values) = values.split_at(usize::from(self.ring.is_some()));
        reading.switches = leader.first().map_or(0, word);
        reading.values.clear();
        reading.values.extend(values.iter().map(word));
        Some(word(last))
    }
}

impl Group for PerfGroup {
    fn read(&mut self, reading: &mut Reading) -> io::Result<()> {
        let length = rustix::io::read(&self.descriptors[0], &mut self.buffer[..])?;
        // Taking a CPU offline dissolves its groups, after which the leader answers alone.
        let whole = self.decode(reading).filter(|_| length > 0);
        whole.map(drop).ok_or_else(|| rustix::io::Errno::NODEV.into())
    }

    fn next_switch(&mut self, up_to: u64, reading: &mut Reading) -> Option<u64> {
        self.ring.as_mut()?.peek_sample(&mut self.buffer)?;
        let cgroup = self.decode(reading);
        if cgroup.is_none() || reading.switches <= up_to {
            self.ring.as_mut()?.advance();
            return cgroup;
        }
        None
    }

    fn backlog(&self) -> Option<BorrowedFd<'_>> {
        self.ring.as_ref().map(|_| self.descriptors[0].as_fd())
    }
}
