//! The gauges that follow from the machine alone.

use std::sync::Arc;

use super::Request;
use crate::hardware::catalog::profile::entry_for;
use crate::hardware::host::inventory::Inventory;
use crate::hardware::host::{Cpu, Reach, isa};
use crate::model::{Family, Series};

pub fn of(Request { host, profile, .. }: Request) -> Vec<(Arc<Series>, f64)> {
    // Two FMA pipes of this width: firmware can narrow them below the model's usual.
    let narrowed = Inventory::of(&host.cpuid).fpu_bits.map_or(u32::MAX, |bits| bits / 64 * 4);
    let peak_of = |cpu: &Cpu| {
        let pmu = host.pmus.iter().filter(|pmu| pmu.is_core()).find(|pmu| match &pmu.reach {
            Reach::Cpus(cpus) => cpus.contains(&cpu.id),
            _ => true,
        })?;
        Some(f64::from(entry_for(&profile.peak_flops_per_cycle, pmu)?.min(narrowed)))
    };
    let host_info = [
        ("vendor", host.cpu.vendor.as_str()),
        ("family", &host.cpu.family.to_string()),
        ("model", &host.cpu.model.to_string()),
        ("profile", &profile.name),
        ("isa_level", isa::level(&host.cpuid).unwrap_or("none")),
        ("simulated", &host.simulated.to_string()),
    ];
    let mut constants = vec![
        (Series::new(Family::HostInfo, &host_info), 1.0),
        (Series::new(Family::BuildInfo, &[("version", env!("CARGO_PKG_VERSION"))]), 1.0),
    ];
    for socket in host.sockets() {
        let name = socket.to_string();
        let online = host.cpus_of(socket).count() as f64;
        constants.push((Series::new(Family::OnlineCpus, &[("socket", &name)]), online));
        let cores = host.cpus_of(socket).filter(|cpu| cpu.id == cpu.core);
        if let Some(double) = cores.map(peak_of).sum::<Option<f64>>() {
            for (precision, peak) in [("fp64", double), ("fp32", 2.0 * double)] {
                let labels = [("socket", name.as_str()), ("precision", precision)];
                constants.push((Series::new(Family::PeakFlops, &labels), peak));
            }
        }
    }
    constants
}
