//! Which kernel runs where, and which series must show its work.

use std::collections::BTreeMap;

use super::kernels::{self, Arithmetic, LINE_BYTES};
use crate::hardware::host::{Cpu, Host, Reach};
use crate::model::measurement::MEMORY_IO;
use crate::model::{Family, Series};
use crate::os::platform::Platform;
use crate::os::threads::allowed_cpus;

#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// The first arithmetic kernel, whose instructions per round are known.
    Instructions(Arithmetic),
    Flops(Arithmetic),
    Read,
    Write,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub work: Work,
    pub cpu: Cpu,
    /// False if no CPU of its kind is both allowed to this process and not isolated.
    pub may_run: bool,
}

/// Arithmetic on one CPU of each core type, since each has its own events, and streams on one CPU
/// of each socket, since each has its own memory controllers.
pub fn for_host(host: &Host, platform: &Platform) -> Vec<Check> {
    let allowed = allowed_cpus();
    let may_run = |cpu: &Cpu| {
        (platform.simulated || allowed.contains(&cpu.id)) && !host.isolated.contains(&cpu.id)
    };
    // The last of each kind, because the first CPU takes the most interrupts.
    let one_of_each = |kind: &dyn Fn(&Cpu) -> Option<usize>| {
        let mut cpus = host.cpus.clone();
        cpus.sort_by_key(may_run);
        cpus.into_iter().map(|cpu| (kind(&cpu), cpu)).collect::<BTreeMap<_, _>>().into_values()
    };
    let core_type = |cpu: &Cpu| {
        let mut reaches = host.pmus.iter().map(|pmu| &pmu.reach);
        reaches.position(|reach| matches!(reach, Reach::Cpus(cpus) if cpus.contains(&cpu.id)))
    };

    let arithmetic = kernels::arithmetic();
    let mut checks = Vec::new();
    let mut add = |work, cpu| checks.push(Check { work, cpu, may_run: may_run(&cpu) });
    for cpu in one_of_each(&core_type) {
        add(Work::Instructions(arithmetic[0]), cpu);
        arithmetic.iter().for_each(|kernel| add(Work::Flops(*kernel), cpu));
    }
    for cpu in one_of_each(&|cpu| Some(cpu.socket as usize)) {
        [Work::Read, Work::Write].into_iter().for_each(|work| add(work, cpu));
    }
    checks
}

/// What a series has to do with a check.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Together, these must grow by the kernel's work.
    Counts,
    /// It must not, or a sum over the family would count that work twice.
    StaysOut,
}

impl Check {
    pub fn measurement(&self) -> &'static str {
        match self.work {
            Work::Instructions(_) => "instructions",
            Work::Flops(_) => "flops",
            Work::Read | Work::Write => MEMORY_IO,
        }
    }

    pub fn kernel(&self) -> String {
        match self.work {
            Work::Instructions(kernel) | Work::Flops(kernel) => kernel.name(),
            Work::Read => "streaming read".to_owned(),
            Work::Write => "streaming write".to_owned(),
        }
    }

    pub fn family(&self) -> Family {
        match self.work {
            Work::Instructions(_) => Family::Instructions,
            Work::Flops(_) => Family::Flops,
            Work::Read | Work::Write => Family::MemoryIo,
        }
    }

    /// In the family's unit.
    pub fn work_per_round(&self) -> u64 {
        match self.work {
            Work::Instructions(_) => kernels::SCALAR_INSTRUCTIONS_PER_ROUND,
            Work::Flops(kernel) => kernel.flops_per_round(),
            Work::Read | Work::Write => LINE_BYTES,
        }
    }

    /// Interrupts add instructions, and the cache keeps a little of a stream.
    pub fn tolerance(&self) -> f64 {
        if self.family() == Family::MemoryIo { 0.05 } else { 0.02 }
    }

    pub fn role(&self, series: &Series) -> Option<Role> {
        let here = series.label("cpu") == Some(&self.cpu.id.to_string());
        let is = |label, value| [Some(value), Some("mixed")].contains(&series.label(label));
        let counts = |yes| if yes { Role::Counts } else { Role::StaysOut };
        match self.work {
            Work::Instructions(_) => here.then_some(Role::Counts),
            Work::Flops(kernel) => here.then(|| counts(is("precision", kernel.precision.label()))),
            // On every socket, since a full node's pages spill to another.
            Work::Read => Some(counts(is("direction", "read"))),
            // Some controllers read a line's directory bits before they write it.
            Work::Write => is("direction", "write").then_some(Role::Counts),
        }
    }
}
