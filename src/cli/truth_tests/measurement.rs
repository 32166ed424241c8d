//! What jobs are billed for, and under which names the views show it.

use crate::simulate::truth::Usage;

/// Something that a job is billed for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measurement {
    CpuTime,
    Cycles,
    Instructions,
    Flops,
    Bytes,
    PackageEnergy,
    DramEnergy,
}

/// What the views call a measurement.
pub struct Names {
    pub measurement: &'static str,
    pub node_family: &'static str,
    pub workload_family: &'static str,
    /// The value of the `domain` label, which only energy has.
    pub domain: &'static str,
    /// The total in a record that it is a part of.
    pub field: &'static str,
}

impl Measurement {
    /// Those that the node has a total of, which are all but CPU time.
    pub const OF_NODE: [Measurement; 6] = [
        Measurement::Cycles,
        Measurement::Instructions,
        Measurement::Flops,
        Measurement::Bytes,
        Measurement::PackageEnergy,
        Measurement::DramEnergy,
    ];

    /// Every measurement.
    pub fn all() -> impl Iterator<Item = Measurement> {
        [Measurement::CpuTime].into_iter().chain(Measurement::OF_NODE)
    }

    /// Its released names.
    pub fn names(self) -> Names {
        match self {
            Measurement::CpuTime => Names {
                measurement: "cpu_time",
                node_family: "",
                workload_family: "hwc_workload_cpu_seconds_total",
                domain: "",
                field: "cpu_seconds",
            },
            Measurement::Cycles => Names {
                measurement: "cycles",
                node_family: "hwc_cpu_cycles_total",
                workload_family: "hwc_workload_cycles_total",
                domain: "",
                field: "cycles",
            },
            Measurement::Instructions => Names {
                measurement: "instructions",
                node_family: "hwc_cpu_instructions_total",
                workload_family: "hwc_workload_instructions_total",
                domain: "",
                field: "instructions",
            },
            Measurement::Flops => Names {
                measurement: "flops",
                node_family: "hwc_cpu_flops_total",
                workload_family: "hwc_workload_flops_total",
                domain: "",
                field: "flops",
            },
            Measurement::Bytes => Names {
                measurement: "memory_io",
                node_family: "hwc_memory_io_bytes_total",
                workload_family: "hwc_workload_memory_io_bytes_total",
                domain: "",
                field: "memory_bytes",
            },
            Measurement::PackageEnergy => Names {
                measurement: "package_energy",
                node_family: "hwc_energy_joules_total",
                workload_family: "hwc_workload_energy_joules_total",
                domain: "package",
                field: "energy_joules",
            },
            Measurement::DramEnergy => Names {
                measurement: "dram_energy",
                node_family: "hwc_energy_joules_total",
                workload_family: "hwc_workload_energy_joules_total",
                domain: "dram",
                field: "energy_joules",
            },
        }
    }

    /// Whether it stops while a job pins the core counters.
    pub fn needs_core_counters(self) -> bool {
        matches!(self, Measurement::Cycles | Measurement::Instructions | Measurement::Flops)
    }

    /// How much of it a cgroup really used.
    pub fn true_amount(self, usage: &Usage) -> f64 {
        match self {
            Measurement::CpuTime => usage.seconds,
            Measurement::Cycles => usage.cycles,
            Measurement::Instructions => usage.instructions,
            Measurement::Flops => usage.flops,
            Measurement::Bytes => usage.bytes,
            Measurement::PackageEnergy => usage.package_joules,
            Measurement::DramEnergy => usage.dram_joules,
        }
    }
}
