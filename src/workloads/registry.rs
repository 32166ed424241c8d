//! The workloads that run or have lately ended.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant, SystemTime};

use super::Cgroups;
use super::followed::{Allocation, Followed};
use super::hooks::{HookEvent, Stage};
use super::schedulers::{self, CgroupName, kubernetes, slurm};
use crate::model::record::{CgroupFolder, CheckpointEntry, Names, Record};
use crate::model::workload::{PartId, Workload, WorkloadId};
use crate::os::clock::Clock;

/// An ended workload waits this long for its epilog, and for counts from a CPU that was read late.
const KEPT_FOR: Duration = Duration::from_secs(300);
/// A job between its steps waits this long for the next.
const HELD_FOR: Duration = Duration::from_secs(24 * 3600);
/// No more ended workloads than this wait at once.
const MAX_ENDED: usize = 2000;
const MAX_PROLOGS: usize = 4096;

/// Which machine, and which boot of it, the records are from.
#[derive(Clone)]
pub struct Identity {
    pub node: String,
    pub is_simulated: bool,
    pub boot_id: String,
}

/// Fills in the totals of a workload's record.
pub type Complete<'a> = &'a dyn Fn(&Workload, &mut Record);

/// All followed workloads.
pub struct Registry {
    /// Whether a workload has begun, ended or changed its CPUs, so that counters should be read now.
    pub wants_refresh: bool,
    /// Whether workloads that appear or vanish really do so at that moment. They do not while the
    /// agent starts, or while a reload changes what is followed.
    pub is_live: bool,
    /// The time of the last refresh.
    pub counted_until: Instant,
    workloads: BTreeMap<WorkloadId, Followed>,
    /// The latest life of the workload with each name.
    latest: HashMap<CgroupName, WorkloadId>,
    last_id: WorkloadId,
    /// The prologs of jobs that have had no epilog yet. A job's cgroup appears after its prolog.
    prologs: VecDeque<HookEvent>,
    identity: Identity,
    clock: Clock,
}

impl Registry {
    /// A registry without workloads.
    pub fn new(identity: Identity, clock: Clock) -> Registry {
        Registry {
            wants_refresh: false,
            is_live: false,
            counted_until: clock.now(),
            workloads: BTreeMap::new(),
            latest: HashMap::new(),
            last_id: 0,
            prologs: VecDeque::new(),
            identity,
            clock,
        }
    }

    /// All workloads, by their ids.
    pub fn workloads(&self) -> BTreeMap<WorkloadId, &Workload> {
        self.workloads.iter().map(|(id, followed)| (*id, &followed.workload)).collect()
    }

    /// Whether any workload has a cgroup.
    pub fn has_running(&self) -> bool {
        self.workloads.values().any(Followed::is_running)
    }

    /// Notes that one of a workload's own folders has appeared, which was last `modified` then.
    pub(super) fn add_folder(
        &mut self,
        name: &CgroupName,
        folder: CgroupFolder,
        is_sampled: bool,
        modified: Option<SystemTime>,
    ) -> WorkloadId {
        let id = self.ongoing(name).unwrap_or_else(|| self.begin(name, modified));
        if let Some(followed) = self.workloads.get_mut(&id) {
            if !followed.is_running() {
                followed.reopen();
            }
            let workload = &mut followed.workload;
            workload.names.uid = workload.names.uid.or(slurm::uid_in(&folder.path));
            workload.is_sampled |= is_sampled;
            followed.folders.push(folder);
        }
        self.wants_refresh |= self.is_live;
        id
    }

    /// The workload with this name that runs, or that is between its steps.
    fn ongoing(&self, name: &CgroupName) -> Option<WorkloadId> {
        let id = *self.latest.get(name)?;
        let followed = self.workloads.get(&id)?;
        (followed.is_running() || followed.allocation == Allocation::Held).then_some(id)
    }

    fn begin(&mut self, name: &CgroupName, modified: Option<SystemTime>) -> WorkloadId {
        self.last_id += 1;
        let id = self.last_id;
        let existed_at = (!self.is_live).then(|| modified.unwrap_or(self.clock.wall()));
        let mut followed =
            Followed::new(id, name.clone(), &self.identity.node, existed_at, &self.clock);
        apply_prolog(&self.prologs, &mut followed);
        self.latest.insert(name.clone(), id);
        self.workloads.insert(id, followed);
        id
    }

    /// Notes that one of a workload's own folders has gone. With the last one, the workload ends.
    pub(super) fn remove_folder(&mut self, id: WorkloadId, path: &str) {
        let Some(followed) = self.workloads.get_mut(&id) else { return };
        followed.folders.retain(|folder| folder.path != path);
        if followed.folders.is_empty() {
            followed.end(&self.clock);
            followed.is_partial |= !self.is_live;
            self.wants_refresh = true;
        }
    }

    /// Notes a new folder that is a workload's own or directly inside that. Returns the part of the
    /// workload that it is, if it is one.
    pub(super) fn add_part(&mut self, id: WorkloadId, path: &str) -> Option<PartId> {
        let followed = self.workloads.get_mut(&id)?;
        let name = schedulers::part_of(followed.workload.kind, path.rsplit('/').next()?)?;
        Some(followed.add_part(name, &self.clock))
    }

    /// Notes that the folder of one of a workload's parts has gone.
    pub(super) fn remove_part(&mut self, id: WorkloadId, part: PartId) {
        if let Some(followed) = self.workloads.get_mut(&id) {
            followed.remove_part(part, &self.clock);
        }
    }

    /// Reads what can change in a workload's cgroup.
    pub(super) fn inspect(&mut self, id: WorkloadId, cgroups: &Cgroups) {
        let Some(followed) = self.workloads.get_mut(&id) else { return };
        let lacked_job_id = followed.lacks_job_id();
        self.wants_refresh |= followed.inspect(cgroups) && self.is_live;
        // Only some versions of Slurm tell the prolog a job's SLUID.
        if lacked_job_id {
            apply_prolog(&self.prologs, followed);
        }
    }

    /// Looks again for the ids of the jobs that are known by their SLUIDs alone.
    pub fn find_job_ids(&mut self, cgroups: &Cgroups) {
        let lacking = self.workloads.iter().filter(|(_, followed)| followed.lacks_job_id());
        for id in lacking.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.inspect(id, cgroups);
        }
    }

    /// Reads the kernel's own account of CPU time, for each workload that samples do not give it.
    pub fn read_cgroup_seconds(&mut self, cgroups: &Cgroups, is_sampling: bool) {
        for followed in self.workloads.values_mut() {
            if followed.workload.is_sampled && is_sampling {
                followed.skip_cgroup_seconds();
            } else {
                followed.read_cgroup_seconds(cgroups);
            }
        }
    }

    /// Copies a Slurm prolog's or epilog's details, such as user and account, to the job's record.
    /// Returns `None` if the job has had no cgroup on this node yet.
    pub fn apply_hook(&mut self, hook: HookEvent) -> Option<WorkloadId> {
        self.prologs.retain(|prolog| prolog.job_id != hook.job_id);
        let mut job = None;
        for (id, followed) in &mut self.workloads {
            if followed.allocation == Allocation::Over || !hook.is_about(followed) {
                continue;
            }
            if hook.stage == Stage::Prolog && !followed.is_running() {
                // The job was requeued, and this was its last attempt.
                followed.allocation = Allocation::Over;
            } else {
                hook.apply(followed);
                job = Some(*id);
            }
        }
        if hook.stage == Stage::Prolog {
            self.prologs.truncate(MAX_PROLOGS - 1);
            self.prologs.push_front(hook);
        }
        job
    }

    /// Whether there is a pod that has yet to find its name, and may still.
    pub fn has_nameless_pod(&self) -> bool {
        self.workloads.values().any(is_nameless_pod)
    }

    /// Gives the pods that lack names those that are listed for their UIDs.
    pub fn name_pods(&mut self, by_uid: &HashMap<String, Names>) {
        for pod in self.workloads.values_mut().filter(|followed| is_nameless_pod(followed)) {
            if let Some(names) = by_uid.get(&pod.cgroup_name.id) {
                pod.workload.names = names.clone();
            }
        }
    }

    /// Notes that a workload's totals have grown, so that a record that was written is revised.
    pub fn note_growth(&mut self, id: WorkloadId) {
        if let Some(followed) = self.workloads.get_mut(&id) {
            followed.is_unwritten |= !followed.is_running();
        }
    }

    /// Takes over an earlier agent's workloads. Each that still runs is shown to `resume` with its
    /// record. Returns the records of those that have ended since.
    pub fn resume(
        &mut self,
        checkpoint: Vec<CheckpointEntry>,
        resume: &mut dyn FnMut(&Workload, &Record),
    ) -> Vec<Record> {
        let mut by_folder: HashMap<CgroupFolder, WorkloadId> = HashMap::new();
        for (id, followed) in &self.workloads {
            by_folder.extend(followed.folders.iter().map(|folder| (folder.clone(), *id)));
        }
        let mut ended = Vec::new();
        for CheckpointEntry { mut record, boot_id, cgroups } in checkpoint {
            let id = cgroups.iter().find_map(|folder| by_folder.get(folder));
            let id = id.filter(|_| boot_id == self.identity.boot_id);
            if let Some(followed) = id.and_then(|id| self.workloads.get_mut(id)) {
                followed.resume(&record, &self.clock);
                resume(&followed.workload, &record);
            } else {
                record.partial |= record.end.is_none();
                record.end = Some(record.counted_until());
                ended.push(record);
            }
        }
        ended
    }

    /// The next revision of a workload's record.
    pub fn record(&mut self, id: WorkloadId, complete: Complete) -> Option<Record> {
        let followed = self.workloads.get_mut(&id)?;
        let mut record = followed.next_record(self.counted_until, self.identity.is_simulated);
        complete(&followed.workload, &mut record);
        Some(record)
    }

    /// The records that the ledger lacks, of workloads that had ended when a refresh began.
    pub fn take_finished(&mut self, refresh_began: Instant, complete: Complete) -> Vec<Record> {
        let mut ids = Vec::new();
        for (id, followed) in &mut self.workloads {
            let had_ended = followed.workload.ended.is_some_and(|ended| ended <= refresh_began);
            if had_ended && std::mem::take(&mut followed.is_unwritten) {
                ids.push(*id);
            }
        }
        ids.into_iter().filter_map(|id| self.record(id, complete)).collect()
    }

    /// An entry for every workload whose final record is not in the ledger.
    pub fn checkpoint(&mut self, complete: Complete) -> Vec<CheckpointEntry> {
        let mut entries = Vec::new();
        for followed in self.workloads.values_mut() {
            if followed.is_running() || followed.is_unwritten {
                let mut record =
                    followed.next_record(self.counted_until, self.identity.is_simulated);
                complete(&followed.workload, &mut record);
                let (boot_id, cgroups) = (self.identity.boot_id.clone(), followed.folders.clone());
                entries.push(CheckpointEntry { record, boot_id, cgroups });
            }
        }
        entries
    }

    /// Forgets the recorded workloads that have waited long enough, or that are too many.
    pub fn forget_old(&mut self) {
        let mut deadlines: Vec<(Instant, WorkloadId)> = Vec::new();
        for (id, followed) in self.workloads.iter().filter(|(_, followed)| !followed.is_unwritten) {
            let wait = if followed.allocation == Allocation::Held { HELD_FOR } else { KEPT_FOR };
            deadlines.extend(followed.workload.ended.map(|ended| (ended + wait, *id)));
        }
        deadlines.sort_unstable();
        let now = self.clock.now();
        let overdue = deadlines.partition_point(|(deadline, _)| *deadline <= now);
        let surplus = deadlines.len().saturating_sub(MAX_ENDED);
        for (_, id) in &deadlines[..overdue.max(surplus)] {
            if let Some(followed) = self.workloads.remove(id)
                && self.latest.get(&followed.cgroup_name) == Some(id)
            {
                self.latest.remove(&followed.cgroup_name);
            }
        }
    }
}

fn apply_prolog(prologs: &VecDeque<HookEvent>, followed: &mut Followed) {
    if let Some(prolog) = prologs.iter().find(|prolog| prolog.is_about(followed)) {
        prolog.apply(followed);
    }
}

fn is_nameless_pod(followed: &Followed) -> bool {
    followed.workload.kind == kubernetes::SCHEDULER.kind
        && followed.workload.names.pod_name.is_none()
        && (followed.is_running() || followed.is_unwritten)
}
