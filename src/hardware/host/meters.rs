//! Meters that are files: powercap's energy zones, Grace's power sensors and resctrl's bandwidth
//! monitors.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Cpu;
use crate::os::files::Files;

pub const POWERCAP: &str = "/sys/class/powercap";
pub const HWMON: &str = "/sys/class/hwmon";
pub const RESCTRL: &str = "/sys/fs/resctrl";

/// The start of a RAPL zone's folder. It leaves out `intel-rapl-mmio:`, which has the same meters.
const RAPL_PREFIX: &str = "intel-rapl:";
const TOTAL_BANDWIDTH: &str = "mbm_total_bytes";
/// The label of the sensor for a whole Grace socket, less its number. The `CPU` and `SysIO` sensors
/// are parts of that one, and `Module` adds a GPU to it.
const GRACE_SOCKET: &str = "Grace Power Socket ";

/// A file that holds one rising count, or the rate at which a count rises.
#[derive(Clone, Debug, PartialEq)]
pub struct FileMeter {
    /// The name that a profile gives as its PMU.
    pub source: &'static str,
    /// The name that a profile gives as its event.
    pub event: &'static str,
    pub socket: u32,
    pub path: String,
    /// Joules or bytes per count.
    pub scale: f64,
    /// The count at which it starts again from zero, if the kernel names one.
    pub wraps_at: Option<u64>,
    /// Whether it holds microwatts, which its reader must add up to a count of microjoules.
    pub holds_power: bool,
}

/// Finds every file meter of the machine, without reading any.
pub fn read_all(files: &dyn Files, cpus: &[Cpu]) -> Vec<FileMeter> {
    let mut meters = powercap_meters(files);
    meters.extend(grace_meters(files, cpus));
    // The root's figures omit the other control groups, but include its monitoring groups.
    meters.extend(resctrl_meters(files, cpus, RESCTRL));
    for group in files.list(RESCTRL) {
        meters.extend(resctrl_meters(files, cpus, &format!("{RESCTRL}/{group}")));
    }
    meters
}

/// A powercap zone that measures a package or its DRAM.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Zone {
    event: &'static str,
    /// The name of its package's zone: `package-N` or `package-N-die-M`.
    package: String,
}

impl Zone {
    /// Reads the zone in `folder`, which is `intel-rapl:N` or, for a part of one, `intel-rapl:N:M`.
    fn read(files: &dyn Files, folder: &str) -> Option<Zone> {
        let number = folder.strip_prefix(RAPL_PREFIX)?;
        let name = zone_name(files, number)?;
        match number.split_once(':') {
            None => Some(Zone { event: "package", package: name }),
            Some((parent, _)) if name == "dram" => {
                Some(Zone { event: "dram", package: zone_name(files, parent)? })
            }
            Some(_) => None,
        }
    }

    /// Takes the socket from the name. The folder's number will not do, since psys takes one too.
    fn socket(&self) -> Option<u32> {
        self.package.strip_prefix("package-")?.split('-').next()?.parse().ok()
    }
}

fn zone_name(files: &dyn Files, number: &str) -> Option<String> {
    files.value(&format!("{POWERCAP}/{RAPL_PREFIX}{number}/name"))
}

fn powercap_meters(files: &dyn Files) -> Vec<FileMeter> {
    let mut meters = Vec::new();
    let mut seen = BTreeSet::new();
    for folder in files.list(POWERCAP) {
        let Some(zone) = Zone::read(files, &folder) else { continue };
        let Some(socket) = zone.socket() else { continue };
        let event = zone.event;
        if seen.insert(zone) {
            meters.push(FileMeter {
                source: "powercap",
                event,
                socket,
                path: format!("{POWERCAP}/{folder}/energy_uj"),
                scale: 1e-6,
                wraps_at: files.value(&format!("{POWERCAP}/{folder}/max_energy_range_uj")),
                holds_power: false,
            });
        }
    }
    meters
}

/// Finds the ACPI power meter of each Grace socket.
fn grace_meters(files: &dyn Files, cpus: &[Cpu]) -> Vec<FileMeter> {
    let mut folders = BTreeMap::new();
    for name in files.list(HWMON) {
        // Older kernels keep the files in the device's folder.
        for folder in [format!("{HWMON}/{name}/device"), format!("{HWMON}/{name}")] {
            if let Some(number) = grace_socket_number(files, &folder) {
                folders.insert(number, folder);
            }
        }
    }
    // The labels count sockets from 0, while Linux on Arm may name a socket by any number.
    let sockets = Vec::from_iter(BTreeSet::from_iter(cpus.iter().map(|cpu| cpu.socket)));
    let each_has_one = sockets.len() == folders.len();
    let mut meters = Vec::new();
    for (position, (number, folder)) in folders.into_iter().enumerate() {
        meters.push(FileMeter {
            source: "hwmon",
            event: "grace_socket",
            socket: if each_has_one { sockets[position] } else { number },
            path: format!("{folder}/power1_average"),
            scale: 1e-6,
            wraps_at: None,
            holds_power: true,
        });
    }
    meters
}

fn grace_socket_number(files: &dyn Files, folder: &str) -> Option<u32> {
    let label: String = files.value(&format!("{folder}/power1_oem_info"))?;
    label.strip_prefix(GRACE_SOCKET)?.parse().ok()
}

/// Finds the bandwidth monitors of one resctrl group, which has one for each L3 cache.
fn resctrl_meters(files: &dyn Files, cpus: &[Cpu], group: &str) -> Vec<FileMeter> {
    let mut meters = Vec::new();
    for domain in files.list(&format!("{group}/mon_data")) {
        let Some(socket) = socket_of_domain(&domain, cpus) else { continue };
        let folder = format!("{group}/mon_data/{domain}");
        if files.list(&folder).iter().any(|file| file == TOTAL_BANDWIDTH) {
            meters.push(FileMeter {
                source: "resctrl",
                event: TOTAL_BANDWIDTH,
                socket,
                path: format!("{folder}/{TOTAL_BANDWIDTH}"),
                scale: 1.0,
                wraps_at: None,
                holds_power: false,
            });
        }
    }
    meters
}

/// The socket of the cache that a folder such as `mon_L3_01` monitors.
fn socket_of_domain(domain: &str, cpus: &[Cpu]) -> Option<u32> {
    let l3: u32 = domain.strip_prefix("mon_L3_")?.parse().ok()?;
    Some(cpus.iter().find(|cpu| cpu.l3 == l3)?.socket)
}
