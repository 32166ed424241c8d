//! Counters that are files: powercap's energy zones and resctrl's bandwidth monitors.

use std::collections::BTreeSet;

use super::Cpu;
use crate::os::files::Files;

pub const POWERCAP: &str = "/sys/class/powercap";
pub const RESCTRL: &str = "/sys/fs/resctrl";

#[derive(Clone, Debug, PartialEq)]
pub struct FileMeter {
    /// What a profile gives as the PMU and as the event.
    pub source: &'static str,
    pub event: &'static str,
    pub socket: u32,
    pub path: String,
    /// Joules or bytes per count.
    pub scale: f64,
    pub wraps_at: Option<u64>,
}

pub fn read_all(files: &dyn Files, cpus: &[Cpu]) -> Vec<FileMeter> {
    [powercap(files), resctrl(files, cpus)].concat()
}

fn powercap(files: &dyn Files) -> Vec<FileMeter> {
    let name_of = |zone: &str| files.value::<String>(&format!("{POWERCAP}/intel-rapl:{zone}/name"));
    let mut seen = BTreeSet::new();
    // The prefix leaves out `intel-rapl-mmio:`, which shows the same meters again.
    let meter = |folder: String| {
        let zone = folder.strip_prefix("intel-rapl:")?;
        let (event, package) = match zone.split_once(':') {
            None => ("package", name_of(zone)?),
            Some((parent, _)) if name_of(zone)? == "dram" => ("dram", name_of(parent)?),
            Some(_) => return None,
        };
        // From the name, `package-N` or `package-N-die-M`: psys takes a folder number too.
        let socket = package.strip_prefix("package-")?.split('-').next()?.parse().ok()?;
        seen.insert((event, package)).then(|| FileMeter {
            source: "powercap",
            event,
            socket,
            path: format!("{POWERCAP}/{folder}/energy_uj"),
            scale: 1e-6,
            wraps_at: files.value(&format!("{POWERCAP}/{folder}/max_energy_range_uj")),
        })
    };
    files.list(POWERCAP).into_iter().filter_map(meter).collect()
}

fn resctrl(files: &dyn Files, cpus: &[Cpu]) -> Vec<FileMeter> {
    // The root's figures omit the other control groups, but include its monitoring groups.
    let groups = files.list(RESCTRL).into_iter().map(|group| format!("{RESCTRL}/{group}"));
    let mut meters = Vec::new();
    for group in [RESCTRL.to_owned()].into_iter().chain(groups) {
        let meter = |domain: String| {
            let l3: u32 = domain.strip_prefix("mon_L3_")?.parse().ok()?;
            let (folder, event) = (format!("{group}/mon_data/{domain}"), "mbm_total_bytes");
            files.list(&folder).iter().find(|file| *file == event)?;
            let socket = cpus.iter().find(|cpu| cpu.l3 == l3)?.socket;
            let path = format!("{folder}/{event}");
            Some(FileMeter { source: "resctrl", event, socket, path, scale: 1.0, wraps_at: None })
        };
        meters.extend(files.list(&format!("{group}/mon_data")).into_iter().filter_map(meter));
    }
    meters
}
