//! Jobs, pods, containers and services that come and go on a simulated machine.

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::config::Follow;
use crate::os::files::Tree;

pub const ROOT_CGROUP: u64 = 1;
const SYSTEM_CGROUP: u64 = 2;
const FIRST_WORKLOAD: u64 = 1000;
const CGROUPS: &str = "/sys/fs/cgroup";
/// With their ids, which stand for inodes.
const PARENTS: [(&str, u64); 4] = [
    ("", ROOT_CGROUP),
    ("/system.slice", SYSTEM_CGROUP),
    ("/system.slice/slurmstepd.scope", 3),
    ("/kubepods.slice", 4),
];

/// Each slot keeps its CPUs, and runs one workload after another.
pub struct Workloads {
    kinds: Vec<Follow>,
    slots: u32,
    cpus: u32,
    /// The files of those now running, and when the next of them ends.
    files: Mutex<(Tree, f64)>,
}

impl Workloads {
    pub fn new(kinds: &[Follow], slots: u32, cpus: usize) -> Workloads {
        let slots = if kinds.is_empty() { 0 } else { slots };
        Workloads { kinds: kinds.to_vec(), slots, cpus: cpus as u32, files: Mutex::default() }
    }

    /// The workload in a slot at some time, by its cgroup's id, and when it ends.
    fn in_slot(&self, slot: u32, time: f64) -> (u64, f64) {
        // From 20 seconds to nearly half an hour, in no visible order.
        let lifetime = f64::from(20 + (slot * 37 % 41).pow(2) + slot % 11);
        let earlier = (time / lifetime).floor();
        let id = FIRST_WORKLOAD + earlier as u64 * u64::from(self.slots) + u64::from(slot);
        (id, (earlier + 1.0) * lifetime)
    }

    /// The cgroups that share a CPU at some time, each with its part of the busy time.
    pub fn on_cpu(&self, cpu: u32, time: f64) -> Vec<(u64, f64)> {
        let first = cpu * self.slots / self.cpus;
        let end = ((cpu + 1) * self.slots / self.cpus).max(first + 1).min(self.slots);
        let tenant = |slot| {
            let (id, _) = self.in_slot(slot, time);
            (id, (0.98 - 0.02 * (id % 7) as f64) / f64::from(end - first))
        };
        let mut tenants: Vec<(u64, f64)> = (first..end).map(tenant).collect();
        tenants.push((SYSTEM_CGROUP, 1.0 - tenants.iter().map(|(_, part)| part).sum::<f64>()));
        tenants
    }

    pub fn files(&self, time: f64) -> MappedMutexGuard<'_, Tree> {
        let mut files = self.files.lock();
        if time >= files.1 {
            *files = self.files_at(time);
        }
        MutexGuard::map(files, |(tree, _)| tree)
    }

    fn files_at(&self, time: f64) -> (Tree, f64) {
        let cgroup = |path: &str, id: u64| (format!("{CGROUPS}{path}/cgroup.id"), id.to_string());
        let mut tree = Tree(PARENTS.iter().map(|(path, id)| cgroup(path, *id)).collect());
        let mut next_end = f64::INFINITY;
        for (slot, kind) in (0..self.slots).zip(self.kinds.iter().cycle()) {
            let (id, end) = self.in_slot(slot, time);
            next_end = next_end.min(end);
            let path = match kind {
                Follow::Slurm => format!("/system.slice/slurmstepd.scope/job_{id}"),
                Follow::Containers => format!("/system.slice/docker-{id:012x}{:052}.scope", 0),
                Follow::Systemd => format!("/system.slice/worker-{id}.service"),
                Follow::Kubernetes => {
                    let uid = format!("{id:08x}-0000-4000-8000-000000000000");
                    let namespace = ["training", "rendering", "analytics"][slot as usize % 3];
                    let log = format!("/var/log/pods/{namespace}_worker-{id}_{uid}/main/0.log");
                    tree.0.insert(log, String::new());
                    format!("/kubepods.slice/kubepods-pod{}.slice", uid.replace('-', "_"))
                }
            };
            tree.0.extend([cgroup(&path, id)]);
        }
        (tree, next_end)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn exactly_the_workloads_in_the_files_run_and_they_come_and_go() {
        for (slots, cpus) in [(8, 32), (1000, 768)] {
            let workloads = Workloads::new(&[Follow::Slurm, Follow::Kubernetes], slots, cpus);
            let [early, late] = [0.0, 100.0].map(|time| {
                let tenants = (0..cpus as u32).flat_map(|cpu| workloads.on_cpu(cpu, time));
                let running: BTreeSet<u64> =
                    tenants.map(|(id, _)| id).filter(|id| *id >= FIRST_WORKLOAD).collect();
                let files = workloads.files(time);
                let shown = files.0.values().filter_map(|id| id.parse().ok());
                assert_eq!(running, shown.filter(|id| *id >= FIRST_WORKLOAD).collect());
                assert_eq!(running.len(), slots as usize);
                running
            });
            assert!(early != late && !early.is_disjoint(&late));
        }
    }
}
