//! What this machine has, as plain data. It does not know what will be measured.

pub mod access;
pub mod cpuid_dump;
mod format;
mod identity;
pub mod inventory;
pub mod isa;
mod meters;
mod pmu;
mod topology;

use std::collections::BTreeSet;

pub use crate::model::Cpu;
use crate::model::cpu_list::CpuList;
use crate::os::cpuid::Cpuid;
use crate::os::files::Files;
pub use identity::Identity;
pub use meters::FileMeter;
pub use pmu::{Pmu, Reach};

use crate::os::platform::Platform;

const CPUS: &str = "/sys/devices/system/cpu";
const NMI_WATCHDOG: &str = "/proc/sys/kernel/nmi_watchdog";

#[derive(Clone, Debug, Default)]
pub struct Host {
    pub cpu: Identity,
    pub cpuid: Cpuid,
    pub tsc_hz: Option<f64>,
    pub simulated: bool,
    /// The online CPUs, in order.
    pub cpus: Vec<Cpu>,
    /// Those set aside by `isolcpus` or `nohz_full`.
    pub isolated: CpuList,
    pub pmus: Vec<Pmu>,
    pub meters: Vec<FileMeter>,
    /// It holds one counter of every core.
    pub nmi_watchdog: bool,
    /// Topology files that made no sense. Their CPUs are left out.
    pub problems: Vec<String>,
}

impl Host {
    pub fn read(platform: &Platform) -> Host {
        let files = &*platform.files;
        let (cpus, problems) = topology::read(files);
        let list = |name: &str| files.value::<CpuList>(&format!("{CPUS}/{name}"));
        let set_aside = ["isolated", "nohz_full"].into_iter().filter_map(list);
        let some_offline = list("present").is_some_and(|present| present.len() > cpus.len());
        Host {
            cpu: Identity::read(&platform.cpuid, files, &cpus),
            cpuid: platform.cpuid.clone(),
            tsc_hz: platform.tsc_hz,
            simulated: platform.simulated,
            isolated: set_aside.flat_map(|list| list.0).collect(),
            pmus: pmu::read_all(files, some_offline),
            meters: meters::read_all(files, &cpus),
            nmi_watchdog: files.value(NMI_WATCHDOG) == Some(1),
            cpus,
            problems,
        }
    }

    pub fn sockets(&self) -> BTreeSet<u32> {
        self.cpus.iter().map(|cpu| cpu.socket).collect()
    }

    pub fn cpus_of(&self, socket: u32) -> impl Iterator<Item = &Cpu> {
        self.cpus.iter().filter(move |cpu| cpu.socket == socket)
    }

    pub fn is_guest(&self) -> bool {
        self.cpuid.leaf(1, 0)[2] >> 31 == 1
    }
}

/// A few cheap reads that differ whenever the host is worth reading again.
pub fn fingerprint(files: &dyn Files) -> Vec<String> {
    let contents = [&format!("{CPUS}/online"), &format!("{CPUS}/isolated"), NMI_WATCHDOG]
        .map(|path| files.read(path).unwrap_or_default());
    let folders = [pmu::DEVICES, meters::POWERCAP, meters::RESCTRL];
    contents.into_iter().chain(folders.into_iter().flat_map(|path| files.list(path))).collect()
}
