//! What one refresh added to the node's totals: the input of workload attribution.

use std::sync::Arc;

use crate::model::Series;

/// Who was on a CPU while it counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// A leaf cgroup of the hierarchy that carries perf events, by its folder's inode. The idle
    /// task is in the root cgroup.
    Cgroup(u64),
    /// The agent's own cgroup, from the last switch until its pinned reader read the counters.
    Agent,
    /// Whatever was running when the CPU was read from another one, which flushes no sample.
    Unflushed,
    /// Several cgroups, whose samples were lost.
    Lost,
}

/// What one CPU, core or uncore unit added to one series.
#[derive(Clone, Debug, PartialEq)]
pub struct Gain {
    pub series: Arc<Series>,
    pub socket: u32,
    /// The logical CPU, or the first CPU of a physical core. `None` for an uncore unit.
    pub cpu: Option<u32>,
    pub amount: f64,
    /// Sums to `amount`. Empty where the counter is not in its CPU's cgroup-sampling group.
    pub by_owner: Vec<(Owner, f64)>,
}

/// The time that one CPU's cgroup-sampling group covered.
#[derive(Clone, Debug, PartialEq)]
pub struct CpuTime {
    pub cpu: u32,
    pub seconds: f64,
    /// Seconds, idle ones included. They sum to less than `seconds` if the group multiplexed.
    pub by_owner: Vec<(Owner, f64)>,
}

/// A CPU whose reader is late is missing here, and appears in a later refresh with all it counted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gains {
    pub gains: Vec<Gain>,
    pub cpu_times: Vec<CpuTime>,
    /// Per measurement, socket and refresh: how much of the time was covered.
    pub coverage: Vec<Covered>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Covered {
    pub measurement: Arc<str>,
    pub socket: u32,
    /// Seconds, as a mean over the measurement's units.
    pub counted: f64,
    pub scaled: f64,
    pub missed: f64,
}
