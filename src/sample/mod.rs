//! Reading counters: raw values and times, from one pinned thread per CPU. It knows no metrics.

mod backlog;
pub mod counters;
mod file_sources;
pub mod perf;
mod readers;
mod refusal;
mod ring;
mod slot;
mod threads;
pub mod trial;

use std::io;

use counters::Group;
pub use readers::{Placement, Readers};
pub use ring::RING_BYTES;
#[cfg(test)]
pub use slot::Timing;
pub use slot::{Readout, Slices, Slot};
pub use threads::{allowed_cpus, spawn_vital};

use crate::plan::Device;
use crate::platform::Platform;

pub fn open(device: &Device, platform: &Platform) -> io::Result<Box<dyn Group>> {
    match device {
        Device::Pmu(group) => platform.counters.open(group.cpu, &group.events, group.by_cgroup),
        Device::Meter(meter) => Ok(file_sources::meter(&platform.files, meter)),
        Device::ProcStat(cpus) => Ok(file_sources::proc_stat(&platform.files, cpus)),
    }
}
