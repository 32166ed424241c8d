//! Where each CPU of a simulated machine is.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::model::cpu_list::CpuList;

const MAX_CPUS: u64 = 8192;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Topology {
    pub sockets: u16,
    cores: u16,
    threads: u16,
    l3s: u16,
    dies: u16,
    small_cores: u16,
    adjacent_siblings: bool,
}

impl Default for Topology {
    fn default() -> Topology {
        let (small_cores, adjacent_siblings) = (0, false);
        Topology {
            sockets: 1,
            cores: 1,
            threads: 1,
            l3s: 1,
            dies: 1,
            small_cores,
            adjacent_siblings,
        }
    }
}

/// What has one set of a PMU's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Cpu,
    Core,
    L3,
    Die,
    #[default]
    Socket,
    OneSocket,
}

/// Every number is unique in the whole machine.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub cpu: u32,
    pub core: u32,
    pub l3: u32,
    pub die: u32,
    pub socket: u32,
}

impl Place {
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
    /// By CPU number.
    pub fn places(&self) -> Result<Vec<Place>> {
        let counts = [self.sockets, self.cores, self.threads, self.l3s, self.dies];
        ensure!(!counts.contains(&0), "topology: only small_cores can be 0");
        let large: u64 = counts[..3].iter().copied().map(u64::from).product();
        let all = large + u64::from(self.small_cores);
        ensure!(all <= MAX_CPUS, "topology: {all} CPUs are more than {MAX_CPUS}");
        let [sockets, cores, threads, l3s, dies] = counts.map(u32::from);
        let place = |cpu: u32| {
            let core = match cpu.checked_sub(large as u32) {
                Some(small) => sockets * cores + small,
                None if self.adjacent_siblings => cpu / threads,
                None => cpu % (sockets * cores),
            };
            // Small cores lie with the last large one.
            let near = core.min(sockets * cores - 1);
            Place {
                cpu,
                core,
                l3: near * l3s / cores,
                die: near * dies / cores,
                socket: near / cores,
            }
        };
        Ok((0..all as u32).map(place).collect())
    }
}

/// The CPUs of each core, L3 or other domain.
pub fn members(places: &[Place], scope: Scope) -> BTreeMap<u32, CpuList> {
    let mut members = BTreeMap::<u32, CpuList>::new();
    for place in places {
        members.entry(place.domain(scope)).or_default().0.insert(place.cpu);
    }
    members
}
