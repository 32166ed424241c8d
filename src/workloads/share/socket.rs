//! Energy and memory traffic, which only a whole socket measures. `docs/workloads.md` has the
//! formulas.

use std::collections::HashMap;

use super::cpu::CpuUse;
use super::{Method, Part, Party, Shares};
use crate::accounting::gains::Gain;
use crate::hardware::host::Cpu;
use crate::model::Family;

struct Weights {
    method: Method,
    by_party: HashMap<Party, f64>,
}

impl Weights {
    /// `None` if nothing weighs anything.
    fn new(method: Method, parts: impl Iterator<Item = (Party, f64)>) -> Option<Weights> {
        let mut by_party = HashMap::new();
        for (party, weight) in parts.filter(|&(party, weight)| party != Party::Idle && weight > 0.0)
        {
            *by_party.entry(party).or_default() += weight;
        }
        (!by_party.is_empty()).then_some(Weights { method, by_party })
    }

    /// By rate, since a CPU that was read late brings the counts of several refreshes.
    fn of(method: Method, read: &[(&Cpu, &CpuUse)], parts: fn(&CpuUse) -> &[Part]) -> Option<Self> {
        let rates = read.iter().flat_map(|(_, used)| {
            parts(used).iter().map(|&(party, _, amount)| (party, amount / used.seconds))
        });
        Weights::new(method, rates)
    }

    /// Each core's energy while it was busy, divided among its threads' users by cycles.
    fn of_core_energy(read: &[(&Cpu, &CpuUse)]) -> Option<Weights> {
        let mut cores: HashMap<u32, Vec<&CpuUse>> = HashMap::new();
        read.iter().for_each(|(cpu, used)| cores.entry(cpu.core).or_default().push(used));
        let mut weights = Vec::new();
        for threads in cores.values() {
            let watts: f64 = threads.iter().map(|used| used.core_joules / used.seconds).sum();
            let busy = threads.iter().map(|used| 1.0 - used.idle_fraction()).fold(0.0, f64::max);
            let cycles = || threads.iter().flat_map(|used| &used.cycles).filter(|it| it.2 > 0.0);
            let all_cycles: f64 = cycles().map(|part| part.2).sum();
            if watts <= 0.0 && busy > 0.0 && all_cycles > 0.0 {
                // A working core without a reading would be free.
                return None;
            }
            weights.extend(cycles().map(|&(party, _, n)| (party, watts * busy * n / all_cycles)));
        }
        Weights::new(Method::CoreEnergy, weights.into_iter())
    }
}

pub fn divide(cpus: &[(&Cpu, Option<&CpuUse>)], gains: &[&Gain], shares: &mut Shares) {
    let read = cpus.iter().filter_map(|&(cpu, used)| Some((cpu, used?)));
    let read: Vec<_> = read.filter(|(_, used)| used.seconds > 0.0).collect();
    let all = cpus.len().max(1) as f64;
    // What isolated or late CPUs used is unknown, and must not fall on the others' workloads.
    let unread = 1.0 - read.len() as f64 / all;
    let idle = read.iter().map(|(_, used)| used.idle_fraction()).sum::<f64>() / all;

    let activity = Weights::of(Method::Cycles, &read, |used| &used.cycles)
        .or_else(|| Weights::of(Method::CpuTime, &read, |used| &used.time))
        .unwrap_or(Weights { method: Method::CpuTime, by_party: HashMap::new() });
    let fills = Weights::of(Method::Fills, &read, |used| &used.fills);
    let core_energy = Weights::of_core_energy(&read);

    for gain in gains {
        let (family, best, idle) = match (gain.series.family, gain.series.label("domain")) {
            (Family::MemoryIo, _) => (Family::WorkloadMemoryIo, &fills, 0.0),
            (_, Some("dram")) => (Family::WorkloadEnergy, &fills, idle),
            _ => (Family::WorkloadEnergy, &core_energy, idle),
        };
        let Weights { method, by_party } = best.as_ref().unwrap_or(&activity);
        let quantity = shares.quantity(family, Some(&gain.series));
        let mut give =
            |party, part: f64| shares.add(&quantity, (party, *method, gain.amount * part));
        let (rest, sum) = ((1.0 - unread - idle).max(0.0), by_party.values().sum::<f64>());
        give(Party::Unattributed, unread);
        give(Party::Idle, idle + if by_party.is_empty() { rest } else { 0.0 });
        by_party.iter().for_each(|(party, weight)| give(*party, rest * weight / sum));
    }
}
