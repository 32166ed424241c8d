//! One workload that is being followed: its cgroups, its times and the state of its record.

use std::hash::{BuildHasher, RandomState};
use std::time::{Instant, SystemTime};

use jiff::Timestamp;

use super::Cgroups;
use super::schedulers::{CgroupName, slurm};
use crate::model::CpuSet;
use crate::model::record::{CgroupFolder, Names, Record, VERSION};
use crate::model::workload::{Workload, WorkloadId};
use crate::os::clock::Clock;

/// What Slurm's hooks have told of a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allocation {
    Unknown,
    /// The prolog has run, so a cgroup that returns belongs to a further step and not to a requeue.
    Held,
    /// The epilog has run.
    Over,
}

/// One life of a workload.
pub struct Followed {
    /// What accounting needs to know of it.
    pub workload: Workload,
    pub cgroup_name: CgroupName,
    pub folders: Vec<CgroupFolder>,
    pub allocation: Allocation,
    pub node: String,
    /// Whether the agent was not running at its start or its end.
    pub is_partial: bool,
    /// Whether it has ended, and the ledger does not have its present state.
    pub is_unwritten: bool,
    record_id: String,
    revision: u64,
    start: Timestamp,
    end: Option<Timestamp>,
    /// How many seconds old it was when this agent began to follow it.
    age_when_followed: f64,
    /// Its cgroup's CPU time when that was last read, unless reading has been left off since.
    last_cgroup_seconds: Option<f64>,
}

impl Followed {
    /// `existed_at` is given for a workload that was there before the agent.
    pub fn new(
        id: WorkloadId,
        cgroup_name: CgroupName,
        node: &str,
        existed_at: Option<SystemTime>,
        clock: &Clock,
    ) -> Followed {
        let now = clock.wall();
        let age = existed_at.and_then(|then| now.duration_since(then).ok()).unwrap_or_default();
        Followed {
            workload: Workload {
                id,
                kind: cgroup_name.kind,
                label: cgroup_name.id.clone(),
                names: Names::default(),
                is_sampled: false,
                own_cpus: None,
                usable_cpus: None,
                followed_since: clock.now(),
                ended: None,
                cgroup_seconds: None,
            },
            cgroup_name,
            folders: Vec::new(),
            allocation: Allocation::Unknown,
            node: node.to_owned(),
            is_partial: existed_at.is_some(),
            is_unwritten: false,
            record_id: format!("{:016x}", RandomState::new().hash_one(now)),
            revision: 0,
            start: to_the_millisecond(now - age),
            end: None,
            age_when_followed: age.as_secs_f64(),
            last_cgroup_seconds: existed_at.is_none().then_some(0.0),
        }
    }

    /// Takes on the identity of the record in an earlier agent's checkpoint.
    pub fn resume(&mut self, record: &Record, clock: &Clock) {
        let age = to_the_millisecond(clock.wall()).duration_since(record.start).as_secs_f64();
        self.age_when_followed = age.max(record.elapsed_seconds);
        self.workload.followed_since = clock.now();
        self.workload.label = record.workload.clone();
        self.workload.names = record.names.clone();
        self.node = record.node.clone();
        self.is_partial = record.partial;
        self.record_id = record.record_id.clone();
        self.revision = record.revision;
        self.start = record.start;
    }

    /// Whether it has a cgroup.
    pub fn is_running(&self) -> bool {
        self.workload.ended.is_none()
    }

    /// Notes that its last cgroup has gone.
    pub fn end(&mut self, clock: &Clock) {
        self.workload.ended = Some(clock.now());
        self.end = Some(to_the_millisecond(clock.wall()).max(self.start));
        self.is_unwritten = true;
    }

    /// Carries on after a time without a cgroup, as a job does between its steps.
    pub fn reopen(&mut self) {
        self.workload.ended = None;
        self.end = None;
        self.is_unwritten = false;
        self.last_cgroup_seconds = Some(0.0);
    }

    /// Whether it is a Slurm job that is still known by its SLUID alone.
    pub fn lacks_job_id(&self) -> bool {
        self.workload.kind == slurm::SCHEDULER.kind && slurm::is_sluid(&self.workload.label)
    }

    /// The first answer that `read` gives for one of its folders.
    fn read_folders<T>(&self, read: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.folders.iter().find_map(|folder| read(&folder.path))
    }

    /// Reads what can change in its cgroup. Returns whether its own CPUs did. A cgroup that is
    /// being removed has no files, which changes nothing.
    pub fn inspect(&mut self, cgroups: &Cgroups) -> bool {
        if self.lacks_job_id()
            && let Some(id) = self.read_folders(|path| slurm::job_id_of(cgroups, path))
        {
            self.workload.label = id;
        }
        if let Some(usable) = self.read_folders(|path| cgroups.usable_cpus(path)) {
            self.workload.usable_cpus = Some(usable.into());
        }
        if !self.workload.is_sampled {
            self.read_cgroup_seconds(cgroups);
        }
        let own = self.read_folders(|path| cgroups.own_cpus(path)).map(CpuSet::from);
        let has_changed = own.is_some() && own != self.workload.own_cpus;
        if has_changed {
            self.workload.own_cpus = own;
        }
        has_changed
    }

    /// Adds the CPU time that its cgroup has gained since the last call.
    pub fn read_cgroup_seconds(&mut self, cgroups: &Cgroups) {
        let Some(now) = self.read_folders(|path| cgroups.cpu_seconds(path)) else { return };
        // A first reading says nothing of the time before it, which must not pass for counted.
        let Some(before) = self.last_cgroup_seconds.replace(now) else { return };
        *self.workload.cgroup_seconds.get_or_insert(0.0) += (now - before).max(0.0);
    }

    /// Leaves off reading its cgroup's CPU time, because samples give that.
    pub fn skip_cgroup_seconds(&mut self) {
        self.last_cgroup_seconds = None;
    }

    /// The next revision of its record, as yet without totals.
    pub fn next_record(&mut self, counted_until: Instant, simulated: bool) -> Record {
        self.revision += 1;
        let until = self.workload.ended.unwrap_or(counted_until);
        let followed = until.saturating_duration_since(self.workload.followed_since);
        let elapsed = self.age_when_followed + followed.as_secs_f64();
        Record {
            version: VERSION,
            record_id: self.record_id.clone(),
            revision: self.revision,
            kind: self.workload.kind.label.to_owned(),
            workload: self.workload.label.clone(),
            node: self.node.clone(),
            names: self.workload.names.clone(),
            start: self.start,
            end: self.end,
            elapsed_seconds: (elapsed * 1e6).round() / 1e6,
            partial: self.is_partial,
            simulated,
            ..Record::default()
        }
    }
}

fn to_the_millisecond(time: SystemTime) -> Timestamp {
    let exact = Timestamp::try_from(time).unwrap_or_default();
    Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
}
