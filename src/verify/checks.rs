//! Which kernel runs where, and which series must show its work.

use std::collections::BTreeMap;

use crate::hardware::host::{Host, Reach};
use crate::model::measurement::MEMORY_IO;
use crate::model::{Cpu, Family, Series};
use crate::os::kernels::{self, Arithmetic, LINE_BYTES};
use crate::os::platform::Platform;
use crate::os::threads::allowed_cpus;

/// What a check runs, and what it counts.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// The instructions of the first arithmetic kernel, the only one whose length is known.
    Instructions(Arithmetic),
    Flops(Arithmetic),
    Read,
    Write,
}

/// One kernel to run on one CPU.
#[derive(Clone, Debug)]
pub struct Check {
    pub work: Work,
    pub cpu: Cpu,
    /// This is false if every CPU of its kind is isolated or closed to this process.
    pub may_run: bool,
}

/// Plans the checks. Arithmetic runs on one CPU of each core type, since each type has its own
/// events. Streams run on one CPU of each socket, since each has its own memory controllers.
pub fn for_host(host: &Host, platform: &Platform) -> Vec<Check> {
    let allowed = allowed_cpus();
    let mut by_core_type = BTreeMap::new();
    let mut by_socket = BTreeMap::new();
    for &cpu in &host.cpus {
        let is_allowed = platform.simulated || allowed.contains(&cpu.id);
        let candidate = Candidate { cpu, may_run: is_allowed && !host.isolated.contains(&cpu.id) };
        by_core_type.entry(core_type(host, &cpu)).or_insert(candidate).consider(candidate);
        by_socket.entry(cpu.socket).or_insert(candidate).consider(candidate);
    }

    let arithmetic = kernels::arithmetic();
    let mut checks = Vec::new();
    for Candidate { cpu, may_run } in by_core_type.into_values() {
        checks.push(Check { work: Work::Instructions(arithmetic[0]), cpu, may_run });
        for &kernel in &arithmetic {
            checks.push(Check { work: Work::Flops(kernel), cpu, may_run });
        }
    }
    for Candidate { cpu, may_run } in by_socket.into_values() {
        checks.push(Check { work: Work::Read, cpu, may_run });
        checks.push(Check { work: Work::Write, cpu, may_run });
    }
    checks
}

/// A CPU that could run the checks of its core type or socket.
#[derive(Clone, Copy)]
struct Candidate {
    cpu: Cpu,
    may_run: bool,
}

impl Candidate {
    /// Changes to a later CPU unless that would lose the right to run. Later CPUs are better because
    /// the first CPU takes the most interrupts.
    fn consider(&mut self, later: Candidate) {
        if later.may_run || !self.may_run {
            *self = later;
        }
    }
}

/// Identifies a CPU's core type, by the index of the first PMU that lists the CPU as its own.
fn core_type(host: &Host, cpu: &Cpu) -> Option<usize> {
    host.pmus
        .iter()
        .position(|pmu| matches!(&pmu.reach, Reach::Cpus(cpus) if cpus.contains(&cpu.id)))
}

/// What a series has to do with a check.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Together, these series must grow by the kernel's work.
    MustCount,
    /// These must not grow by it, or a sum over the family would count that work twice.
    MustNotCount,
}

impl Check {
    /// The name of the measurement that this check tests.
    pub fn measurement(&self) -> &'static str {
        match self.work {
            Work::Instructions(_) => "instructions",
            Work::Flops(_) => "flops",
            Work::Read | Work::Write => MEMORY_IO,
        }
    }

    /// The name of its kernel.
    pub fn kernel(&self) -> String {
        match self.work {
            Work::Instructions(kernel) | Work::Flops(kernel) => kernel.name(),
            Work::Read => "streaming read".to_owned(),
            Work::Write => "streaming write".to_owned(),
        }
    }

    /// The metric family that must show the work.
    pub fn family(&self) -> Family {
        match self.work {
            Work::Instructions(_) => Family::Instructions,
            Work::Flops(_) => Family::Flops,
            Work::Read | Work::Write => Family::MemoryIo,
        }
    }

    /// The instructions, FLOPs or bytes of one round of its kernel.
    pub fn work_per_round(&self) -> u64 {
        match self.work {
            Work::Instructions(_) => kernels::SCALAR_INSTRUCTIONS_PER_ROUND,
            Work::Flops(kernel) => kernel.flops_per_round(),
            Work::Read | Work::Write => LINE_BYTES,
        }
    }

    /// The relative error that still passes. Interrupts add instructions, and the cache keeps a
    /// little of a stream.
    pub fn tolerance(&self) -> f64 {
        if self.family() == Family::MemoryIo { 0.05 } else { 0.02 }
    }

    /// The role of one of the family's series in this check, if it has one.
    pub fn role(&self, series: &Series) -> Option<Role> {
        let is_own_cpu = series.label("cpu") == Some(&self.cpu.id.to_string());
        match self.work {
            Work::Instructions(_) | Work::Flops(_) if !is_own_cpu => None,
            Work::Instructions(_) => Some(Role::MustCount),
            Work::Flops(kernel) => {
                Some(role_by_label(series, "precision", kernel.precision.label()))
            }
            // Every socket takes part, since pages spill to another socket when one is full.
            Work::Read => Some(role_by_label(series, "direction", "read")),
            // Reads are ignored, since some controllers read a line's directory bits to write it.
            Work::Write => match role_by_label(series, "direction", "write") {
                Role::MustCount => Some(Role::MustCount),
                Role::MustNotCount => None,
            },
        }
    }
}

/// Work must be counted under its own value of a label, or under `mixed`, and under no other.
fn role_by_label(series: &Series, label: &str, own_value: &str) -> Role {
    match series.label(label) {
        Some(value) if value == own_value || value == "mixed" => Role::MustCount,
        _ => Role::MustNotCount,
    }
}
