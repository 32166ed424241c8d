//! Handing the workloads over from one agent to the next.

use std::collections::HashMap;

use super::{Complete, Registry};
use crate::model::record::{CgroupFolder, CheckpointEntry, Record};
use crate::model::workload::{Workload, WorkloadId};
use crate::workloads::Cgroups;
use crate::workloads::followed::Allocation;
use crate::workloads::schedulers::CgroupName;

impl Registry {
    /// An entry for every workload whose final record is not in the ledger, or that is between its
    /// steps.
    pub fn checkpoint(&mut self, complete: Complete) -> Vec<CheckpointEntry> {
        let mut entries = Vec::new();
        for followed in self.workloads.values_mut() {
            let is_held = followed.allocation == Allocation::Held;
            if followed.is_running() || followed.is_unwritten || is_held {
                let mut record =
                    followed.next_record(self.counted_until, self.identity.is_simulated);
                complete(&followed.workload, &mut record);
                entries.push(CheckpointEntry {
                    record,
                    boot_id: self.identity.boot_id.clone(),
                    cgroups: followed.folders.clone(),
                    cgroup_id: Some(followed.cgroup_name.id.clone()),
                    uptime_seconds: Some(followed.recorded_uptime(self.counted_until, &self.clock)),
                });
            }
        }
        entries
    }

    /// Takes over an earlier agent's workloads. Each that may go on is shown to `resume` with its
    /// record. Returns the records of those that have ended.
    pub fn resume(
        &mut self,
        checkpoint: Vec<CheckpointEntry>,
        cgroups: &Cgroups,
        resume: &mut dyn FnMut(&Workload, &Record),
    ) -> Vec<Record> {
        let mut by_folder: HashMap<CgroupFolder, WorkloadId> = HashMap::new();
        for (id, followed) in &self.workloads {
            by_folder.extend(followed.folders.iter().map(|folder| (folder.clone(), *id)));
        }
        let mut ended = Vec::new();
        for mut entry in checkpoint {
            let is_this_boot = entry.boot_id == self.identity.boot_id;
            let found = entry.cgroups.iter().find_map(|folder| by_folder.get(folder));
            let mut id = found.copied().filter(|_| is_this_boot);
            if id.is_none() || entry.record.end.is_some() {
                entry.record.partial |= entry.record.end.is_none();
                entry.record.end = Some(entry.record.counted_until());
                ended.push(entry.record.clone());
            }
            if id.is_none() && is_this_boot {
                id = self.await_further_steps(&entry);
            }
            if let Some(followed) = id.and_then(|id| self.workloads.get_mut(&id)) {
                followed.resume(&entry, &self.clock);
                resume(&followed.workload, &entry.record);
            }
        }
        for followed in self.workloads.values_mut() {
            followed.check_processes(cgroups, &self.clock);
        }
        ended
    }

    /// Follows a job again that has no cgroup, if its prolog has had no epilog.
    fn await_further_steps(&mut self, entry: &CheckpointEntry) -> Option<WorkloadId> {
        let record = &entry.record;
        let mut prologs = self.prologs.list.iter().map(|prolog| &prolog.hook);
        let prolog = prologs.find(|it| it.is_about_record(record))?;
        if prolog.restart_count() != record.names.restart_count {
            return None;
        }
        let name = CgroupName { kind: prolog.kind()?, id: entry.cgroup_id.clone()? };
        if let Some(newer) = self.latest.get(&name).and_then(|id| self.workloads.get_mut(id)) {
            // Its new cgroup is a further step's or, if hooks were missed, another attempt's.
            newer.workload.names.restart_count = None;
            return None;
        }
        let id = self.begin(&name, None);
        let followed = self.workloads.get_mut(&id)?;
        followed.workload.label = record.workload.clone();
        self.prologs.apply_to(followed);
        Some(id)
    }
}
