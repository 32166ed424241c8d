//! Jobs between their prologs and their epilogs, and which attempt a hook speaks of.

use std::collections::VecDeque;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{LEAST_STALL, Registry};
use crate::model::workload::WorkloadId;
use crate::workloads::Cgroups;
use crate::workloads::followed::{Allocation, Followed};
use crate::workloads::hooks::{HookEvent, Stage};
use crate::workloads::schedulers::CgroupName;

const MAX_PROLOGS: usize = 4096;

/// The prolog of a job that has had no epilog yet.
#[derive(Clone, Serialize, Deserialize)]
pub struct Prolog {
    pub(super) hook: HookEvent,
    has_had_cgroup: bool,
    /// This is `None` if an earlier agent heard it.
    #[serde(skip)]
    heard: Option<Instant>,
}

/// The prologs, newest first. They are kept because a job's cgroup appears after its prolog.
#[derive(Default)]
pub struct Prologs {
    pub list: VecDeque<Prolog>,
    has_changed: bool,
}

impl Prologs {
    /// Gives a job the details of its prolog, if there was one.
    pub fn apply_to(&mut self, job: &mut Followed) {
        if let Some(prolog) = self.list.iter_mut().find(|prolog| prolog.hook.is_about(job)) {
            prolog.hook.apply(job);
            self.has_changed |= !prolog.has_had_cgroup;
            prolog.has_had_cgroup = true;
        }
    }

    /// Takes out the prolog of a hook's job.
    fn remove(&mut self, hook: &HookEvent) -> Option<Prolog> {
        let index = self.list.iter().position(|prolog| prolog.hook.has_job_of(hook))?;
        self.has_changed = true;
        self.list.remove(index)
    }

    fn add(&mut self, prolog: Prolog) {
        self.list.truncate(MAX_PROLOGS - 1);
        self.list.push_front(prolog);
        self.has_changed = true;
    }
}

impl Registry {
    /// Copies a prolog's or epilog's details, such as user and account, to the job's record.
    /// Returns `None` if the job has no record on this node yet.
    pub fn apply_hook(&mut self, hook: HookEvent, cgroups: &Cgroups) -> Option<WorkloadId> {
        let earlier = self.prologs.remove(&hook);
        match hook.stage {
            Stage::Prolog => self.apply_prolog(hook),
            Stage::Epilog => {
                if let Some(prolog) = earlier.filter(|prolog| self.may_have_missed(prolog)) {
                    self.add_missed_job(&prolog.hook);
                }
                self.apply_epilog(&hook, cgroups)
            }
        }
    }

    fn apply_prolog(&mut self, hook: HookEvent) -> Option<WorkloadId> {
        let mut job = None;
        // After a stall, a job that has come and gone is found before its waiting prolog is heard.
        let stall = self.last_stall.filter(|stall| self.clock.since(*stall) <= LEAST_STALL);
        for (id, followed) in self.workloads.iter_mut().filter(|(_, it)| hook.is_about(it)) {
            let awaits_prolog = followed.allocation == Allocation::Unknown
                && stall.is_some_and(|stall| followed.workload.followed_since >= stall);
            let is_earlier_attempt = (!followed.is_running() && !awaits_prolog)
                || followed.allocation == Allocation::Over
                || hook.is_requeued_since(followed);
            if !is_earlier_attempt {
                hook.apply(followed);
                job = Some(*id);
                continue;
            }
            followed.allocation = Allocation::Over;
            if followed.is_running() {
                followed.close(&self.clock);
                self.wants_refresh = true;
            }
            followed.is_cgroup_reused = !followed.folders.is_empty();
        }
        let heard = Some(self.clock.now());
        self.prologs.add(Prolog { hook, has_had_cgroup: job.is_some(), heard });
        job
    }

    fn apply_epilog(&mut self, hook: &HookEvent, cgroups: &Cgroups) -> Option<WorkloadId> {
        let mut job = None;
        for (id, followed) in &mut self.workloads {
            if followed.allocation != Allocation::Over && hook.is_about(followed) {
                hook.apply(followed);
                followed.check_processes(cgroups, &self.clock);
                job = Some(*id);
            }
        }
        job
    }

    /// Whether a job that was never seen may have run while the agent was stopped or stalled. A
    /// prolog that is heard just after a stall has been waiting through it.
    fn may_have_missed(&self, prolog: &Prolog) -> bool {
        let Some(heard) = prolog.heard else { return !prolog.has_had_cgroup };
        !prolog.has_had_cgroup && self.last_stall.is_some_and(|stall| heard <= stall + LEAST_STALL)
    }

    /// Makes a partial record, without totals, of a job of which only the hooks have told.
    fn add_missed_job(&mut self, prolog: &HookEvent) {
        let Some(kind) = prolog.kind() else { return };
        let name = CgroupName { kind, id: prolog.job.job_id.clone() };
        let id = self.begin(&name, None);
        let Some(followed) = self.workloads.get_mut(&id) else { return };
        prolog.apply(followed);
        followed.is_partial = true;
        followed.end(&self.clock);
    }

    /// All prologs, if they have changed since the last call.
    pub fn take_changed_prologs(&mut self) -> Option<Vec<Prolog>> {
        std::mem::take(&mut self.prologs.has_changed).then(|| self.prologs.list.clone().into())
    }

    /// Takes over an earlier agent's prologs. This comes before its checkpoint is resumed.
    pub fn restore_prologs(&mut self, prologs: Vec<Prolog>) {
        self.prologs.list = prologs.into();
        for followed in self.workloads.values_mut() {
            self.prologs.apply_to(followed);
        }
    }
}
