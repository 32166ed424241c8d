//! Which kernel runs where, and which series must show its work.

use std::collections::BTreeMap;

use super::kernel::widest_arithmetic;
use super::numa;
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
    /// The package's energy, while every CPU of the socket runs this kernel.
    Energy(Arithmetic),
    /// The FLOPs that a cgroup is billed for, while a stream in another cgroup shares its CPU.
    JobFlops(Arithmetic),
    /// The bytes that the stream's cgroup is billed for meanwhile.
    JobRead,
}

/// One kernel to run on one CPU.
#[derive(Clone, Debug)]
pub struct Check {
    pub work: Work,
    pub cpu: Cpu,
    /// This is false if every CPU of its kind is isolated or closed to this process.
    pub may_run: bool,
    /// The NUMA node that a stream's memory is bound to. It belongs to the CPU's socket.
    pub numa_node: Option<u32>,
    /// The CPUs that the check of energy keeps busy.
    pub load_cpus: Vec<u32>,
}

/// Plans the checks. Arithmetic runs on one CPU of each core type, since each type has its own
/// events. Streams run on each NUMA node, since each has its own memory controllers.
pub fn for_host(host: &Host, platform: &Platform) -> Vec<Check> {
    let allowed = allowed_cpus();
    let mut by_core_type: BTreeMap<_, Vec<Candidate>> = BTreeMap::new();
    let mut by_socket: BTreeMap<_, Vec<Candidate>> = BTreeMap::new();
    for &cpu in &host.cpus {
        let is_allowed = platform.simulated || allowed.contains(&cpu.id);
        let candidate = Candidate { cpu, may_run: is_allowed && !host.isolated.contains(&cpu.id) };
        by_core_type.entry(core_type(host, &cpu)).or_default().push(candidate);
        by_socket.entry(cpu.socket).or_default().push(candidate);
    }

    let arithmetic = kernels::arithmetic();
    let mut checks = Vec::new();
    for candidates in by_core_type.values() {
        checks.extend(check_on_best(candidates, Work::Instructions(arithmetic[0])));
        for &kernel in &arithmetic {
            checks.extend(check_on_best(candidates, Work::Flops(kernel)));
        }
    }
    let nodes = numa::nodes(&*platform.files, host);
    for candidates in by_socket.values() {
        checks.extend(stream_checks(candidates, &nodes));
    }
    for candidates in by_socket.values() {
        let load_cpus = candidates.iter().filter(|it| it.may_run).map(|it| it.cpu.id).collect();
        let check = check_on_best(candidates, Work::Energy(widest_arithmetic()));
        checks.extend(check.map(|check| Check { load_cpus, ..check }));
    }
    // A hybrid CPU lists its big cores first, and only those are sure to count FLOPs.
    let first_type = host.cpus.first().and_then(|cpu| by_core_type.get(&core_type(host, cpu)));
    if let Some(candidates) = first_type {
        checks.extend(check_on_best(candidates, Work::JobFlops(widest_arithmetic())));
        checks.extend(check_on_best(candidates, Work::JobRead));
    }
    checks
}

/// A read and a write on each of a socket's NUMA nodes, or on the socket if it has none of its own.
fn stream_checks(socket: &[Candidate], nodes: &[numa::Node]) -> Vec<Check> {
    let mut checks = Vec::new();
    for node in nodes {
        let mut candidates = socket.to_vec();
        candidates.retain(|candidate| node.cpus.contains(&candidate.cpu.id));
        for work in [Work::Read, Work::Write] {
            let check = check_on_best(&candidates, work);
            checks.extend(check.map(|check| Check { numa_node: Some(node.id), ..check }));
        }
    }
    if checks.is_empty() {
        checks.extend(check_on_best(socket, Work::Read));
        checks.extend(check_on_best(socket, Work::Write));
    }
    checks
}

/// A CPU that could run the checks of its core type, NUMA node or socket.
#[derive(Clone, Copy)]
struct Candidate {
    cpu: Cpu,
    may_run: bool,
}

/// A check on the last candidate that may run, since the first CPU takes the most interrupts.
fn check_on_best(candidates: &[Candidate], work: Work) -> Option<Check> {
    let Candidate { cpu, may_run } = *candidates.iter().max_by_key(|it| it.may_run)?;
    Some(Check { work, cpu, may_run, numa_node: None, load_cpus: Vec::new() })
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
            Work::Flops(_) | Work::JobFlops(_) => "flops",
            Work::Read | Work::Write | Work::JobRead => MEMORY_IO,
            Work::Energy(_) => "package_energy",
        }
    }

    /// Whether it checks a cgroup's bill, and not the node's totals.
    pub fn runs_as_job(&self) -> bool {
        matches!(self.work, Work::JobFlops(_) | Work::JobRead)
    }

    /// The name of its kernel.
    pub fn kernel(&self) -> String {
        let node = self.numa_node.map(|node| format!(" on node {node}")).unwrap_or_default();
        match self.work {
            Work::Instructions(kernel) | Work::Flops(kernel) => kernel.name(),
            Work::Read => format!("streaming read{node}"),
            Work::Write => format!("streaming write{node}"),
            Work::Energy(_) => format!("load on all of socket {}", self.cpu.socket),
            Work::JobFlops(_) => "arithmetic in a cgroup".to_owned(),
            Work::JobRead => "reads in a cgroup".to_owned(),
        }
    }

    /// The node's metric family that must show the work.
    pub fn family(&self) -> Family {
        match self.work {
            Work::Instructions(_) => Family::Instructions,
            Work::Flops(_) | Work::JobFlops(_) => Family::Flops,
            Work::Read | Work::Write | Work::JobRead => Family::MemoryIo,
            Work::Energy(_) => Family::Energy,
        }
    }

    /// The instructions, FLOPs or bytes of one round of its kernel.
    pub fn work_per_round(&self) -> u64 {
        match self.work {
            Work::Instructions(_) => kernels::SCALAR_INSTRUCTIONS_PER_ROUND,
            Work::Flops(kernel) | Work::JobFlops(kernel) | Work::Energy(kernel) => {
                kernel.flops_per_round()
            }
            Work::Read | Work::Write | Work::JobRead => LINE_BYTES,
        }
    }

    /// The relative error that still passes. Interrupts add instructions, and the cache keeps a
    /// little of a stream. A job's bytes are only a share, and a power limit bounds only a mean.
    pub fn tolerance(&self) -> f64 {
        match self.work {
            Work::Instructions(_) | Work::Flops(_) | Work::JobFlops(_) => 0.02,
            Work::Read | Work::Write => 0.05,
            Work::JobRead | Work::Energy(_) => 0.1,
        }
    }

    /// The role of one of the family's series in this check, if it has one.
    pub fn role(&self, series: &Series) -> Option<Role> {
        let is_own_cpu = series.label("cpu") == Some(&self.cpu.id.to_string());
        let is_own_socket = series.label("socket") == Some(&self.cpu.socket.to_string());
        match self.work {
            Work::Instructions(_) | Work::Flops(_) | Work::JobFlops(_) if !is_own_cpu => None,
            Work::Energy(_) if !is_own_socket => None,
            // Unless they are bound to a node, pages spill to another socket when one is full.
            Work::Read | Work::Write if self.numa_node.is_some() && !is_own_socket => {
                self.role_by_kind(series).and(Some(Role::MustNotCount))
            }
            _ => self.role_by_kind(series),
        }
    }

    /// The role of a series by the kind of work that it counts, wherever that is done.
    pub fn role_by_kind(&self, series: &Series) -> Option<Role> {
        match self.work {
            Work::Instructions(_) => Some(Role::MustCount),
            Work::Flops(kernel) | Work::JobFlops(kernel) => {
                Some(role_by_label(series, "precision", kernel.precision.label()))
            }
            Work::Read | Work::JobRead => Some(role_by_label(series, "direction", "read")),
            // Reads are ignored, since some controllers read a line's directory bits to write it.
            Work::Write => match role_by_label(series, "direction", "write") {
                Role::MustCount => Some(Role::MustCount),
                Role::MustNotCount => None,
            },
            Work::Energy(_) => {
                (series.label("domain") == Some("package")).then_some(Role::MustCount)
            }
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
