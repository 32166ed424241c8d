//! Which workloads exist at each moment, and on which CPUs they run.

use super::activity::Activity;
use crate::config::Follow;
use crate::model::cpu_list::CpuList;

/// The id of the root cgroup, which holds the idle task.
pub const ROOT_CGROUP: u64 = 1;
/// The id of `system.slice`, which holds everything that runs outside a workload.
pub const SYSTEM_CGROUP: u64 = 2;
/// Workloads' cgroups have ids from this one on.
pub const FIRST_WORKLOAD_CGROUP: u64 = 1000;

/// A job, pod, container or service.
pub struct Workload {
    pub kind: Follow,
    /// The number from which its name is made. For a job, it is the job id.
    pub number: u64,
    pub cgroup: u64,
    /// The CPUs in its own `cpuset.cpus`, if it has that file.
    pub cpuset: Option<CpuList>,
    /// When it started, in seconds since the machine did.
    pub start: f64,
}

/// A cgroup that runs on some CPU.
pub struct Task {
    pub cgroup: u64,
    /// The fraction of the CPU's time that it gets at full load.
    pub share: f64,
    pub activity: Activity,
}

/// A machine's workloads over time. All times are in seconds since the machine started, and a
/// change that never comes is at infinity.
pub trait Schedule: Send + Sync {
    /// The workloads that exist at `time`.
    fn workloads(&self, time: f64) -> Vec<Workload>;

    /// The cgroups that take turns on a CPU at `time`. Their shares sum to at most 1.
    fn tasks(&self, cpu: u32, time: f64) -> Vec<Task>;

    /// The first moment after `time` at which a workload starts or ends.
    fn next_change(&self, time: f64) -> f64;

    /// The first moment after `time` at which the tasks on one CPU can change.
    fn next_change_on(&self, cpu: u32, time: f64) -> f64;

    /// The first moment after `time` at which the total work on any CPU can change.
    fn next_change_of_work(&self, time: f64) -> f64;
}
