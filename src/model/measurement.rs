//! What a profile can offer sources for. The names appear in metrics and config files.

use crate::model::Family::{self, *};

#[derive(Debug, PartialEq)]
pub struct Measurement {
    pub name: &'static str,
    /// What its events may count into. The first is the default.
    pub families: &'static [Family],
    pub about: &'static str,
}

pub const MEMORY_IO: &str = "memory_io";
/// Planned only on sockets without [`MEMORY_IO`].
pub const MEMORY_ESTIMATE: &str = "memory_estimate";
/// Planned only while workloads are followed.
pub const MEMORY_FILLS: &str = "memory_fills";
pub const SOFTWARE_EVENTS: &str = "software_events";
/// Has a status of its own while workloads are followed.
pub const CGROUP_SAMPLING: &str = "cgroup_sampling";
/// Not a counter, so no profile names it, but the config can disable it.
pub const GPU: &str = "gpu";

/// Worth multiplexing for, where nothing else gives them.
pub const ESSENTIAL: [&str; 5] = ["cycles", "instructions", "flops", MEMORY_IO, "hbm_io"];
/// A running machine always moves these, so a counter that stands still is broken.
pub const NEVER_STILL: [&str; 7] = [
    "cycles",
    "instructions",
    MEMORY_IO,
    "package_energy",
    "dram_energy",
    "core_energy",
    "uncore_clock",
];

/// These too, though a short trial is no proof of it.
pub const SELDOM_STILL: [&str; 6] =
    [MEMORY_ESTIMATE, "l3_cache", "l2_cache", "branch_misses", "topdown", "numa_io"];

const fn row(name: &'static str, families: &'static [Family], about: &'static str) -> Measurement {
    Measurement { name, families, about }
}

/// In order of priority: earlier ones get counters and descriptors first.
pub const MEASUREMENTS: &[Measurement] = &[
    row("cycles", &[Cycles], "Core clock cycles"),
    row("instructions", &[Instructions], "Instructions retired"),
    row("active_time", &[ActiveSeconds], "Time not idle"),
    row("flops", &[Flops], "Floating-point operations"),
    row(MEMORY_IO, &[MemoryIo], "DRAM traffic"),
    row("hbm_io", &[MemoryIo], "HBM traffic"),
    row("package_energy", &[Energy], "Package energy"),
    row("dram_energy", &[Energy], "DRAM energy"),
    row("core_energy", &[CoreEnergy], "Energy per physical core"),
    row(SOFTWARE_EVENTS, &[Events], "The kernel's software events"),
    row(MEMORY_ESTIMATE, &[MemoryEstimatedIo], "Estimated DRAM traffic, where none is measured"),
    row(MEMORY_FILLS, &[MemoryFills], "Fills from memory, to share traffic among workloads"),
    row("l3_cache", &[CacheRequests, CacheMisses], "L3 requests and misses"),
    row("branch_misses", &[BranchMisses], "Mispredicted branches"),
    row("flops_fp16", &[Flops], "Half-precision operations, where flops omits them"),
    row("amx", &[AmxBusyCycles], "AMX busy cycles"),
    row("l2_cache", &[CacheRequests, CacheMisses], "L2 requests and misses"),
    row("topdown", &[Topdown], "Top-down level 1"),
    row("numa_io", &[MemoryNumaIo], "Local and remote memory traffic"),
    row("uncore_clock", &[UncoreCycles, UncoreSeconds], "Uncore clock"),
    row("miss_latency", &[TimedMisses, MissWaitCycles, MissWaitSeconds], "Last-level miss latency"),
    row("link_io", &[LinkIo], "Traffic between sockets"),
    row("pcie_io", &[PcieIo], "PCIe traffic"),
    row("core_cstate", &[CoreCstate], "Core sleep states"),
    row("package_cstate", &[PackageCstate], "Package sleep states"),
];
