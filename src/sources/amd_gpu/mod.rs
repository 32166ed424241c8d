//! AMD GPUs, from sysfs alone. See `docs/gpu.md`.

mod devices;
mod energy;
mod metrics_table;
mod reading;
mod watcher;

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde::Serialize;

use crate::config::Config;
use crate::model::measurement::GPU;
use crate::model::{Family, Series, Snapshot, Value};
use crate::os::files::Files;
use crate::os::platform::Platform;
pub use devices::find as find_devices;
use watcher::{Report, Watcher};

/// Firmware averages power over about this long, and a 32-bit accumulator lasts minutes.
const LONGEST_PERIOD: Duration = Duration::from_secs(1);

/// Every GPU seen so far, by PCI address. One that goes away keeps its total for its return.
pub struct Gpus {
    files: Arc<dyn Files>,
    watchers: BTreeMap<String, Watcher>,
    /// The status to show while there is no GPU to speak of.
    absent: Arc<Series>,
}

impl Gpus {
    pub fn start(config: &Config, platform: &Platform) -> Gpus {
        Gpus::start_and_wait(config, platform, Duration::from_millis(250))
    }

    /// Waits for every GPU's first reading, but no longer than `patience`.
    fn start_and_wait(config: &Config, platform: &Platform, patience: Duration) -> Gpus {
        let files = Arc::clone(&platform.files);
        let mut gpus =
            Gpus { files, watchers: BTreeMap::new(), absent: status("none", "unsupported") };
        let _ = gpus.assign(config).recv_timeout(patience);
        gpus
    }

    /// Follows the config and the devices present. It reads no file that reaches a GPU.
    pub fn rescan(&mut self, config: &Config) {
        self.assign(config);
    }

    /// The channel closes once each new watcher has a reading.
    fn assign(&mut self, config: &Config) -> mpsc::Receiver<()> {
        let disabled = config.measurements.disables(GPU);
        self.absent = status("none", if disabled { "disabled" } else { "unsupported" });
        let mut found = if disabled { BTreeMap::new() } else { devices::find(&*self.files) };
        let period = config.sampling.interval.min(LONGEST_PERIOD);
        for (address, watcher) in &self.watchers {
            watcher.assign(found.remove(address), period);
        }
        let (unread, all_read) = mpsc::channel();
        for (address, device) in found {
            let watcher = Watcher::start(Arc::clone(&self.files), device, period, unread.clone());
            self.watchers.insert(address, watcher);
        }
        all_read
    }

    fn reports(&self) -> impl Iterator<Item = Report> {
        self.watchers.values().filter_map(Watcher::report)
    }

    pub fn export(&self, snapshot: &mut Snapshot) {
        let reports: Vec<Report> = self.reports().collect();
        if reports.is_empty() {
            snapshot.push(&self.absent, Value::Gauge(0.0));
        }
        reports.iter().for_each(|report| export_one(report, snapshot));
    }
}

fn status(source: &str, reason: &str) -> Arc<Series> {
    Series::new(Family::Status, &[("measurement", GPU), ("source", source), ("reason", reason)])
}

fn export_one(report: &Report, snapshot: &mut Snapshot) {
    let Report { device, outcome, since } = report;
    let reason = report.reason();
    snapshot.push(&status(&device.address, reason), Value::Gauge(f64::from(reason == "ok")));
    let mut push = |family, labels: &[(&str, &str)], value| {
        let labels = [&[("pci_address", device.address.as_str())], labels].concat();
        snapshot.push(&Series::new(family, &labels), value);
    };

    let units = device.compute_units.map(|units| units.to_string()).unwrap_or_default();
    let target = device.gfx_target.as_deref().unwrap_or_default();
    push(Family::GpuInfo, &[("gfx_target", target), ("compute_units", &units)], Value::Gauge(1.0));

    let Ok((reading, energy)) = outcome else { return };
    let scope = ("scope", reading.scope());
    if let Some((source, watts)) = reading.watts {
        push(Family::GpuPower, &[("source", source), scope], Value::Gauge(watts));
    }
    if let Some((source, value)) = *energy {
        let total = Value::Total { value, since: *since };
        push(Family::GpuEnergy, &[("source", source), scope], total);
    }
    for (family, label, value) in [
        (Family::GpuActivity, ("engine", "gfx"), reading.gfx_busy),
        (Family::GpuActivity, ("engine", "memory"), reading.memory_busy),
        (Family::GpuEstimatedBandwidth, ("direction", "read"), reading.dram_read_rate),
        (Family::GpuEstimatedBandwidth, ("direction", "write"), reading.dram_write_rate),
    ] {
        if let Some(value) = value {
            push(family, &[label], Value::Gauge(value));
        }
    }
}

/// A GPU as `probe` shows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Description {
    pub pci_address: String,
    pub gfx_target: Option<String>,
    pub compute_units: Option<u64>,
    /// As in `hwc_measurement_status`.
    pub reason: &'static str,
    pub metrics_version: Option<String>,
    pub scope: Option<&'static str>,
    pub power_watts: Option<f64>,
    pub power_source: Option<&'static str>,
    pub energy_source: Option<&'static str>,
}

impl Description {
    pub const HEADER: &[&str] =
        &["GPU", "TARGET", "CUS", "STATUS", "TABLE", "SCOPE", "POWER", "ENERGY"];

    pub fn row(&self) -> Vec<String> {
        let power = self.power_watts.zip(self.power_source);
        let cells = [
            Some(self.pci_address.clone()),
            self.gfx_target.clone(),
            self.compute_units.map(|units| units.to_string()),
            Some(self.reason.to_owned()),
            self.metrics_version.clone(),
            self.scope.map(str::to_owned),
            power.map(|(watts, source)| format!("{watts:.1} W from {source}")),
            self.energy_source.map(str::to_owned),
        ];
        cells.into_iter().map(|cell| cell.unwrap_or_else(|| "-".to_owned())).collect()
    }
}

/// Reads each GPU once, as the agent would: a suspended one is left asleep, a stuck one given up.
pub fn describe(platform: &Platform) -> Vec<Description> {
    let gpus = Gpus::start_and_wait(&Config::default(), platform, Duration::from_secs(2));
    let describe = |report: Report| {
        let reason = report.reason();
        let (reading, energy) = report.outcome.ok().unzip();
        let watts = reading.and_then(|reading| reading.watts);
        let version = reading.and_then(|reading| reading.version);
        Description {
            pci_address: report.device.address,
            gfx_target: report.device.gfx_target,
            compute_units: report.device.compute_units,
            reason,
            metrics_version: version.map(|(format, content)| format!("{format}.{content}")),
            scope: reading.map(|reading| reading.scope()),
            power_watts: watts.map(|(_, watts)| watts),
            power_source: watts.map(|(source, _)| source),
            energy_source: energy.flatten().map(|(source, _)| source),
        }
    };
    gpus.reports().map(describe).collect()
}
