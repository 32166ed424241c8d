//! The gauges that follow from the machine alone.

use std::sync::Arc;

use super::Request;
use crate::hardware::catalog::profile::entry_for;
use crate::hardware::host::inventory::Inventory;
use crate::hardware::host::isa;
use crate::model::{Cpu, Family, Series};

/// The FLOPs per cycle for each 64 bits of data path: two pipes, each with a fused multiply-add.
const FLOPS_PER_LANE: u32 = 4;

/// Returns each such gauge with its value.
pub fn of(request: Request) -> Vec<(Arc<Series>, f64)> {
    let Request { host, profile, .. } = request;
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
        if let Some(fp64) = peak_of_socket(request, socket) {
            for (precision, peak) in [("fp64", fp64), ("fp32", 2.0 * fp64)] {
                let labels = [("socket", name.as_str()), ("precision", precision)];
                constants.push((Series::new(Family::PeakFlops, &labels), peak));
            }
        }
    }
    constants
}

/// Returns a socket's double-precision FLOPs per cycle, unless one of its cores has no known peak.
fn peak_of_socket(request: Request, socket: u32) -> Option<f64> {
    // Firmware can narrow the data path below what is usual for the model.
    let mut limit = match Inventory::of(&request.host.cpuid).fpu_bits {
        Some(bits) => bits / 64 * FLOPS_PER_LANE,
        None => u32::MAX,
    };
    for (brand, &peak) in &request.profile.peak_flops_by_brand {
        if request.host.cpu.brand.contains(brand) {
            limit = limit.min(peak);
        }
    }
    let mut peak = 0.0;
    for cpu in request.host.cpus_of(socket) {
        let is_first_thread = cpu.id == cpu.core;
        if is_first_thread {
            peak += f64::from(usual_peak_of_core(request, cpu)?.min(limit));
        }
    }
    Some(peak)
}

fn usual_peak_of_core(request: Request, cpu: &Cpu) -> Option<u32> {
    let pmu = request.host.pmus.iter().find(|pmu| pmu.is_core() && pmu.opens_on(cpu.id))?;
    entry_for(&request.profile.peak_flops_per_cycle, pmu).filter(|&peak| peak > 0)
}
