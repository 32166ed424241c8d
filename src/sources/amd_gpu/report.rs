//! One GPU's latest reading, as deltas, gauges and a status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::devices::Device;
use super::energy::Energy;
use super::reading::Reading;
use super::watcher::{Observation, Watcher};
use crate::model::measurement::GPU;
use crate::model::{Cause, Coverage, Delta, Family, Meter, Reason, Scope, Series, Status};
use crate::sources::{Gauge, Report};

/// One GPU, with how much of its energy has been reported.
pub struct Gpu {
    pub watcher: Watcher,
    /// The joules reported so far, by their `source` label.
    reported_joules: BTreeMap<&'static str, f64>,
    reported_until: Instant,
    /// The meter of the energy total that was last reported.
    meter: Option<Arc<Meter>>,
}

impl Gpu {
    /// A GPU that is watched from `now` on.
    pub fn new(watcher: Watcher, now: Instant) -> Gpu {
        Gpu { watcher, reported_joules: BTreeMap::new(), reported_until: now, meter: None }
    }

    /// Reports what its thread last read. Returns false if the GPU is gone or not wanted.
    pub fn report(&mut self, now: Instant, report: &mut Report) -> bool {
        let seconds = (now - std::mem::replace(&mut self.reported_until, now)).as_secs_f64();
        let Some(state) = self.watcher.state() else { return false };
        let device = &state.device;
        let source = device.address.as_str().into();
        report.statuses.push(Status { measurement: GPU.into(), source, cause: state.cause() });

        let units = device.compute_units.map(|units| units.to_string()).unwrap_or_default();
        let target = device.gfx_target.as_deref().unwrap_or_default();
        let info =
            series(Family::GpuInfo, device, &[("gfx_target", target), ("compute_units", &units)]);
        report.gauges.push(Gauge { series: info, value: 1.0 });

        let mut delta = None;
        if let Ok(Observation { reading, energy, is_accumulator_implausible }) = state.outcome {
            if is_accumulator_implausible {
                report.statuses.push(implausible_accumulator(device));
            }
            add_gauges(device, &reading, &mut report.gauges);
            delta = energy.map(|energy| self.energy_delta(device, &reading, energy, seconds));
        }
        let missed =
            self.meter.as_ref().map(|it| Delta::without_amount(it, Coverage::missed(seconds)));
        report.deltas.extend(delta.or(missed));
        true
    }

    fn energy_delta(
        &mut self,
        device: &Device,
        reading: &Reading,
        energy: Energy,
        seconds: f64,
    ) -> Delta {
        let labels = [("source", energy.source), ("scope", reading.scope())];
        let series = series(Family::GpuEnergy, device, &labels);
        self.meter.take_if(|meter| meter.series != series);
        let meter = self.meter.get_or_insert_with(|| {
            Arc::new(Meter { series, measurement: GPU.into(), scope: Scope::Device, share: 0.0 })
        });
        let before = self.reported_joules.insert(energy.source, energy.joules).unwrap_or(0.0);
        Delta {
            amount: energy.joules - before,
            ..Delta::without_amount(meter, Coverage::counted(seconds))
        }
    }
}

fn implausible_accumulator(device: &Device) -> Status {
    let address = device.address.as_str();
    let detail = format!("the energy count of the GPU at {address} cannot be true");
    let cause = Cause::new(Reason::Implausible, detail);
    Status { measurement: GPU.into(), source: address.into(), cause }
}

fn add_gauges(device: &Device, reading: &Reading, gauges: &mut Vec<Gauge>) {
    if let Some(power) = reading.power {
        let labels = [("source", power.source), ("scope", reading.scope())];
        gauges
            .push(Gauge { series: series(Family::GpuPower, device, &labels), value: power.watts });
    }
    for (family, label, value) in [
        (Family::GpuActivity, ("engine", "gfx"), reading.gfx_busy),
        (Family::GpuActivity, ("engine", "memory"), reading.memory_busy),
        (Family::GpuEstimatedBandwidth, ("direction", "read"), reading.dram_read_rate),
        (Family::GpuEstimatedBandwidth, ("direction", "write"), reading.dram_write_rate),
    ] {
        if let Some(value) = value {
            gauges.push(Gauge { series: series(family, device, &[label]), value });
        }
    }
}

fn series(family: Family, device: &Device, labels: &[(&str, &str)]) -> Arc<Series> {
    Series::new(family, &[&[("pci_address", device.address.as_str())], labels].concat())
}
