//! The GPUs as `probe` shows them.

use std::time::Duration;

use serde::Serialize;

use super::AmdGpus;
use crate::config::Config;
use crate::os::platform::Platform;

/// `probe` waits this long for a GPU's first reading.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// One GPU. These field names are in the JSON of `probe`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Description {
    pub pci_address: String,
    pub gfx_target: Option<String>,
    pub compute_units: Option<u64>,
    /// The reason, as in `hwc_measurement_status`.
    pub reason: &'static str,
    pub metrics_version: Option<String>,
    pub scope: Option<&'static str>,
    pub power_watts: Option<f64>,
    pub power_source: Option<&'static str>,
    pub energy_source: Option<&'static str>,
}

impl Description {
    /// The headings of the table of GPUs.
    pub const HEADER: &[&str] =
        &["GPU", "TARGET", "CUS", "STATUS", "TABLE", "SCOPE", "POWER", "ENERGY"];

    /// Its row of the table of GPUs.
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
    let mut gpus = AmdGpus::new(platform);
    gpus.adopt(&Config::default(), LONGEST_WAIT);
    let mut descriptions = Vec::new();
    for gpu in gpus.gpus.values() {
        let Some(state) = gpu.watcher.state() else { continue };
        let reason = state.cause().reason.label();
        let reading = state.outcome.ok().map(|observation| observation.reading);
        let power = reading.and_then(|reading| reading.power);
        let version = reading.and_then(|reading| reading.version);
        let energy = state.outcome.ok().and_then(|observation| observation.energy);
        descriptions.push(Description {
            pci_address: state.device.address,
            gfx_target: state.device.gfx_target,
            compute_units: state.device.compute_units,
            reason,
            metrics_version: version.map(|(format, content)| format!("{format}.{content}")),
            scope: reading.map(|reading| reading.scope()),
            power_watts: power.map(|power| power.watts),
            power_source: power.map(|power| power.source),
            energy_source: energy.map(|energy| energy.source),
        });
    }
    descriptions
}
