//! The default workloads, which keep every CPU busy. The CPUs are divided into slots, and each slot
//! runs one workload after another for ever.

use std::ops::Range;

use super::activity::Activity;
use super::schedule::{FIRST_WORKLOAD_CGROUP, SYSTEM_CGROUP, Schedule, Task, Workload};
use crate::config::Follow;

/// The schedule of a machine file that lists no `jobs`.
pub struct Slots {
    /// The slots take these kinds of workload in turn.
    kinds: Vec<Follow>,
    slots: u32,
    cpus: u32,
}

/// The workload that holds a slot for a while.
struct Occupant {
    cgroup: u64,
    start: f64,
    end: f64,
}

impl Slots {
    /// With no `kinds` there are no workloads, and the system keeps the CPUs busy alone.
    pub fn new(kinds: &[Follow], slots: u32, cpus: usize) -> Slots {
        let slots = if kinds.is_empty() { 0 } else { slots };
        Slots { kinds: kinds.to_vec(), slots, cpus: cpus as u32 }
    }

    fn occupant(&self, slot: u32, time: f64) -> Occupant {
        // Lifetimes range from 20 seconds to nearly half an hour, in no visible order.
        let lifetime = f64::from(20 + (slot * 37 % 41).pow(2) + slot % 11);
        let predecessors = (time / lifetime).floor();
        let first_cgroup = FIRST_WORKLOAD_CGROUP + u64::from(slot);
        Occupant {
            cgroup: first_cgroup + predecessors as u64 * u64::from(self.slots),
            start: predecessors * lifetime,
            end: (predecessors + 1.0) * lifetime,
        }
    }

    /// A CPU has several slots only where there are more slots than CPUs.
    fn slots_on(&self, cpu: u32) -> Range<u32> {
        let first = cpu * self.slots / self.cpus;
        let first_of_next_cpu = (cpu + 1) * self.slots / self.cpus;
        first..first_of_next_cpu.max(first + 1).min(self.slots)
    }

    fn first_end(&self, slots: Range<u32>, time: f64) -> f64 {
        slots.map(|slot| self.occupant(slot, time).end).fold(f64::INFINITY, f64::min)
    }
}

impl Schedule for Slots {
    fn workloads(&self, time: f64) -> Vec<Workload> {
        let mut workloads = Vec::new();
        for slot in 0..self.slots {
            let kind = self.kinds[slot as usize % self.kinds.len()];
            let Occupant { cgroup, start, .. } = self.occupant(slot, time);
            workloads.push(Workload { kind, number: cgroup, cgroup, cpuset: None, start });
        }
        workloads
    }

    fn tasks(&self, cpu: u32, time: f64) -> Vec<Task> {
        let slots = self.slots_on(cpu);
        let mut tasks = Vec::new();
        let mut left = 1.0;
        for slot in slots.clone() {
            let cgroup = self.occupant(slot, time).cgroup;
            // Workloads use from 86% to 98% of their slots, so that their figures differ.
            let share = (0.98 - 0.02 * (cgroup % 7) as f64) / slots.len() as f64;
            tasks.push(Task { cgroup, share, activity: Activity::FULL });
            left -= share;
        }
        tasks.push(Task { cgroup: SYSTEM_CGROUP, share: left, activity: Activity::FULL });
        tasks
    }

    fn next_change(&self, time: f64) -> f64 {
        self.first_end(0..self.slots, time)
    }

    fn next_change_on(&self, cpu: u32, time: f64) -> f64 {
        self.first_end(self.slots_on(cpu), time)
    }

    fn next_change_of_work(&self, _time: f64) -> f64 {
        // The system takes whatever a workload leaves.
        f64::INFINITY
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// The workloads' cgroups that run on any CPU, which must be exactly those that exist.
    fn running(slots: &Slots, time: f64) -> BTreeSet<u64> {
        let mut running = BTreeSet::new();
        for cpu in 0..slots.cpus {
            running.extend(slots.tasks(cpu, time).iter().map(|task| task.cgroup));
        }
        running.remove(&SYSTEM_CGROUP);
        assert_eq!(running, slots.workloads(time).iter().map(|it| it.cgroup).collect());
        running
    }

    #[test]
    fn every_slot_runs_one_workload_and_they_come_and_go() {
        for (count, cpus) in [(8, 32), (1000, 768)] {
            let slots = Slots::new(&[Follow::Slurm, Follow::Kubernetes], count, cpus);
            let (early, late) = (running(&slots, 0.0), running(&slots, 100.0));
            assert_eq!([early.len(), late.len()], [count as usize; 2]);
            assert!(early != late && !early.is_disjoint(&late));
        }
    }
}
