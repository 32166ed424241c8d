//! Which workloads may have cgroups that the mirror lacks.
//!
//! Samples of a cgroup that is not known cannot be billed. While there are any, the records of
//! these workloads must not claim to be complete.

use std::collections::BTreeSet;

use crate::model::workload::WorkloadId;

/// The workloads in which a cgroup can go unseen.
#[derive(Default)]
pub struct BlindSpots {
    /// Those with a folder that cannot be read or watched.
    lasting: BTreeSet<WorkloadId>,
    /// Those in which a cgroup came and went, since the last refresh and in the one before it. The
    /// cgroup's last samples can be a refresh behind the news.
    recent: BTreeSet<WorkloadId>,
    earlier: BTreeSet<WorkloadId>,
}

impl BlindSpots {
    /// Notes that a workload has a folder that cannot be read or watched.
    pub fn add_lasting(&mut self, workload: Option<WorkloadId>) {
        self.lasting.extend(workload);
    }

    /// Notes that a cgroup may have come and gone in a workload.
    pub fn add_passing(&mut self, workload: Option<WorkloadId>) {
        self.recent.extend(workload);
    }

    /// The workloads that this refresh's unknown cgroups may belong to. Call it once a refresh.
    pub fn take(&mut self, is_followed: impl Fn(&WorkloadId) -> bool) -> BTreeSet<WorkloadId> {
        self.lasting.retain(is_followed);
        let mut all = std::mem::replace(&mut self.earlier, std::mem::take(&mut self.recent));
        all.extend(&self.earlier);
        all.extend(&self.lasting);
        all
    }
}
