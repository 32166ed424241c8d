//! Reading the kernel's throttle times and power limits.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::hardware::host::{FileMeter, Host};
use crate::model::{Cpu, Family, Series};
use crate::os::files::Files;

/// A RAPL zone has a long-term, a short-term and a peak limit at most.
const MOST_CONSTRAINTS: u32 = 3;

/// What the files showed at one time.
#[derive(Default)]
pub struct Reading {
    /// By the path of each file.
    pub throttle_times: BTreeMap<String, ThrottleTime>,
    /// In watts. The limits of a socket's dies are added up.
    pub power_limits: BTreeMap<Arc<Series>, f64>,
}

/// For how long one core or package has been too hot since the machine started.
pub struct ThrottleTime {
    pub socket: u32,
    /// `core` or `package`.
    pub scope: &'static str,
    pub milliseconds: u64,
}

impl Reading {
    /// Adds the throttle times, which Linux keeps on Intel's processors.
    pub fn add_throttle_times(&mut self, files: &dyn Files, host: &Host) {
        for socket in host.sockets() {
            let Some(first) = host.cpus_of(socket).next() else { continue };
            // Every CPU of a package shows the package's time, and every thread its core's.
            if self.add_throttle_time(files, first, "package") {
                for cpu in host.cpus_of(socket).filter(|cpu| cpu.id == cpu.core) {
                    self.add_throttle_time(files, cpu, "core");
                }
            }
        }
    }

    /// Returns whether the kernel has the file.
    fn add_throttle_time(&mut self, files: &dyn Files, cpu: &Cpu, scope: &'static str) -> bool {
        let folder = format!("/sys/devices/system/cpu/cpu{}/thermal_throttle", cpu.id);
        let path = format!("{folder}/{scope}_throttle_total_time_ms");
        let Some(milliseconds) = files.value(&path) else { return false };
        self.throttle_times.insert(path, ThrottleTime { socket: cpu.socket, scope, milliseconds });
        true
    }

    /// Adds the limits of the powercap zone that a meter belongs to, if they are in force.
    pub fn add_power_limits(&mut self, files: &dyn Files, meter: &FileMeter) {
        let Some(zone) = meter.path.strip_suffix("/energy_uj") else { return };
        if files.value(&format!("{zone}/enabled")) == Some(0) {
            return;
        }
        for number in 0..MOST_CONSTRAINTS {
            let constraint = format!("{zone}/constraint_{number}");
            let Some(name) = files.value::<String>(&format!("{constraint}_name")) else { break };
            let microwatts = files.value::<u64>(&format!("{constraint}_power_limit_uw"));
            let Some(microwatts) = microwatts.filter(|limit| *limit > 0) else { continue };
            let socket = meter.socket.to_string();
            let labels = [("socket", &*socket), ("domain", meter.event), ("constraint", &name)];
            let series = Series::new(Family::PowerLimit, &labels);
            *self.power_limits.entry(series).or_default() += microwatts as f64 / 1e6;
        }
    }
}
