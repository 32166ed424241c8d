//! Where each CPU of a simulated machine is.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::model::cpu_list::{CpuList, MAX_CPUS};

/// The `topology` of a machine file.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Topology {
    pub sockets: u16,
    /// The large cores of each socket.
    cores: u16,
    /// The threads of each large core.
    threads: u16,
    /// The L3 caches of each socket.
    l3s: u16,
    /// The dies of each socket.
    dies: u16,
    /// The further cores of a hybrid CPU, which have one thread each and are numbered last.
    small_cores: u16,
    /// A core's threads have consecutive numbers. Otherwise all first threads come first.
    adjacent_siblings: bool,
}

impl Default for Topology {
    fn default() -> Topology {
        Topology {
            sockets: 1,
            cores: 1,
            threads: 1,
            l3s: 1,
            dies: 1,
            small_cores: 0,
            adjacent_siblings: false,
        }
    }
}

/// The part of a machine that has one set of a PMU's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Cpu,
    Core,
    L3,
    Die,
    /// Every unit of the PMU has counters on every socket.
    #[default]
    Socket,
    /// Each unit of the PMU belongs to one socket.
    OneSocket,
}

/// A CPU and the domains that it lies in. Every number is unique in the whole machine.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub cpu: u32,
    pub core: u32,
    pub l3: u32,
    pub die: u32,
    pub socket: u32,
    /// It is a small core of a hybrid CPU.
    #[cfg(test)]
    pub is_small: bool,
}

impl Place {
    /// The number of the core, L3 or other domain that the CPU lies in.
    pub fn domain(&self, scope: Scope) -> u32 {
        match scope {
            Scope::Cpu => self.cpu,
            Scope::Core => self.core,
            Scope::L3 => self.l3,
            Scope::Die => self.die,
            Scope::Socket | Scope::OneSocket => self.socket,
        }
    }
}

impl Topology {
    /// The place of every CPU, by CPU number. There is at least one.
    pub fn places(&self) -> Result<Vec<Place>> {
        let counts = [self.sockets, self.cores, self.threads, self.l3s, self.dies];
        ensure!(!counts.contains(&0), "topology: only small_cores can be 0");
        let cpus = self.large_core_cpus() + u64::from(self.small_cores);
        ensure!(cpus <= MAX_CPUS.into(), "topology: {cpus} CPUs are more than {MAX_CPUS}");
        Ok((0..cpus as u32).map(|cpu| self.place(cpu)).collect())
    }

    /// The number of CPUs on large cores, which is also the first CPU on a small one.
    fn large_core_cpus(&self) -> u64 {
        u64::from(self.sockets) * u64::from(self.cores) * u64::from(self.threads)
    }

    fn place(&self, cpu: u32) -> Place {
        let cores_per_socket = u32::from(self.cores);
        let large_cores = u32::from(self.sockets) * cores_per_socket;
        let core = match cpu.checked_sub(self.large_core_cpus() as u32) {
            Some(small_core) => large_cores + small_core,
            None if self.adjacent_siblings => cpu / u32::from(self.threads),
            None => cpu % large_cores,
        };
        // Small cores share the L3, die and socket of the last large core.
        let large_core = core.min(large_cores - 1);
        Place {
            cpu,
            core,
            l3: large_core * u32::from(self.l3s) / cores_per_socket,
            die: large_core * u32::from(self.dies) / cores_per_socket,
            socket: large_core / cores_per_socket,
            #[cfg(test)]
            is_small: core >= large_cores,
        }
    }
}

/// The CPUs of each core, L3 or other domain, by the domain's number.
pub fn members(places: &[Place], scope: Scope) -> BTreeMap<u32, CpuList> {
    let mut members = BTreeMap::<u32, CpuList>::new();
    for place in places {
        members.entry(place.domain(scope)).or_default().0.insert(place.cpu);
    }
    members
}
