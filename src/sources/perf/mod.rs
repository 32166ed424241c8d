//! Reading counters: raw values and times, from one pinned thread per CPU. It knows no metrics.

mod backlog;
mod file_sources;
mod readers;
mod refusal;
mod slot;
pub mod trial;

use std::io;

use crate::os::counters::Group;
use crate::os::ring::RING_BYTES;
pub use readers::{Placement, Readers};
#[cfg(test)]
pub use slot::Timing;
pub use slot::{Readout, Slices, Slot};

use crate::hardware::plan::Device;
use crate::os::platform::Platform;

pub fn open(device: &Device, platform: &Platform) -> io::Result<Box<dyn Group>> {
    match device {
        Device::Pmu(group) => {
            platform.counters.open(group.cpu, &group.events, group.by_cgroup.then_some(RING_BYTES))
        }
        Device::Meter(meter) => Ok(file_sources::meter(&platform.files, meter)),
        Device::ProcStat(cpus) => Ok(file_sources::proc_stat(&platform.files, cpus)),
    }
}
