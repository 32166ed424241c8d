//! Pure: from a host, its profile, the config and the kernel's refusals to groups of counters,
//! with a reason for all that is left out.

mod candidate;
mod constants;
pub mod descriptors;
mod groups;
mod layout;
mod outcome;
mod select;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_with_workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use crate::model::{Cause, Reason};
pub use outcome::Outcome;

use crate::config::Config;
use crate::hardware::catalog::profile::Profile;
use crate::hardware::host::{FileMeter, Host, Pmu};
use crate::model::Series;
use crate::os::counters::Encoding;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub host: &'a Host,
    pub profile: &'a Profile,
    pub config: &'a Config,
    pub paused: bool,
    /// How many descriptors the counters may use.
    pub descriptors: usize,
}

/// A PMU's name and a socket.
pub type PmuOnSocket = (String, u32);

/// What trying a plan has taught.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Refusals {
    pub sources: BTreeMap<SourceId, Cause>,
    pub pmus: BTreeMap<PmuOnSocket, Cause>,
    /// At most this many programmable counters are free.
    pub free_counters: BTreeMap<PmuOnSocket, u32>,
    pub cgroup_sampling: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    pub measurement: Arc<str>,
    pub socket: u32,
    /// Its place in the profile's list.
    pub rank: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub groups: Vec<Group>,
    /// For every measurement and socket, in order of priority.
    pub outcomes: Vec<Outcome>,
    /// Gauges that follow from the machine alone.
    pub constants: Vec<(Arc<Series>, f64)>,
}

/// What one read returns, and the series that it feeds.
#[derive(Clone, Debug)]
pub struct Group {
    pub device: Device,
    pub feeds: Vec<Feed>,
    /// The groups of its unit need more counters than there are, so all of them take turns.
    pub multiplexed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Device {
    Pmu(PmuGroup),
    Meter(FileMeter),
    /// These CPUs' busy time in `/proc/stat`.
    ProcStat(Vec<u32>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PmuGroup {
    pub pmu: String,
    pub socket: u32,
    pub cpu: u32,
    /// Whether every CPU has such a group, in contrast to an uncore unit's.
    pub per_cpu: bool,
    pub events: Vec<Encoding>,
    /// The programmable counters that it occupies.
    pub counters: u32,
    pub by_cgroup: bool,
}

/// A weighted sum of one group's values that is added to one series.
#[derive(Clone, Debug)]
pub struct Feed {
    pub source: SourceId,
    pub series: Arc<Series>,
    /// The logical CPU, or a physical core's first. `None` for an uncore unit.
    pub cpu: Option<u32>,
    pub weights: Vec<(Input, f64)>,
    /// Its part in its measurement's coverage of the socket.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// By its place in the group.
    Value(usize),
    /// The seconds counted.
    Elapsed,
}

impl Feed {
    pub fn amount(&self, seconds: f64, value: impl Fn(usize) -> f64) -> f64 {
        let term = |&(input, weight): &(Input, f64)| match input {
            Input::Value(index) => weight * value(index),
            Input::Elapsed => weight * seconds,
        };
        self.weights.iter().map(term).sum()
    }
}

impl Device {
    pub fn pmu_group(&self) -> Option<&PmuGroup> {
        match self {
            Device::Pmu(group) => Some(group),
            _ => None,
        }
    }

    /// The CPU whose cgroup switches it samples.
    pub fn sampled_cpu(&self) -> Option<u32> {
        self.pmu_group().filter(|group| group.by_cgroup).map(|group| group.cpu)
    }
}

impl Plan {
    pub fn new(request: Request, refusals: &Refusals) -> Plan {
        let mut plan = Plan::within_descriptors(request, refusals);
        plan.blame_taken_counters(request, refusals);
        plan.constants = constants::of(request);
        plan
    }

    /// What would fit a PMU that nobody else used is starved, and not the user's to opt into.
    fn blame_taken_counters(&mut self, request: Request, refusals: &Refusals) {
        let is_short = |pmu: &Pmu| refusals.free_counters.keys().any(|(name, _)| *name == pmu.name);
        let kinds = request.host.pmus.chunk_by(|a, b| a.kind() == b.kind());
        for kind in kinds.filter(|kind| kind.iter().any(is_short)) {
            let mut undisturbed = refusals.clone();
            undisturbed
                .free_counters
                .retain(|(name, _), _| kind.iter().all(|pmu| pmu.name != *name));
            for fitted in select::plan(request, &undisturbed).outcomes.iter().filter(|o| o.is_ok())
            {
                let affected = self.outcomes.iter_mut().filter(|outcome| {
                    outcome.is_for(&fitted.measurement, fitted.socket)
                        && outcome.cause.reason == Reason::OptIn
                        && (kind[0].is_core() || kind[0].answers_to(&outcome.source))
                });
                affected.for_each(|outcome| outcome.cause = Cause::starved());
            }
        }
    }

    /// Leaves out each measurement whose descriptors no longer fit after those before it.
    fn within_descriptors(request: Request, refusals: &Refusals) -> Plan {
        let whole = select::plan(request, refusals);
        let needed = whole.descriptors();
        if needed <= request.descriptors {
            return whole;
        }
        let cause = descriptors::shortage(needed);
        let mut names: Vec<&Arc<str>> = whole.outcomes.iter().map(|o| &o.measurement).collect();
        names.dedup();
        let attempt = |allowed: &[&Arc<str>]| {
            let refused =
                |name: &str| (!allowed.iter().any(|a| ***a == *name)).then(|| cause.clone());
            select::plan_without(request, refusals, &refused)
        };
        let mut allowed = Vec::new();
        for name in names {
            allowed.push(name);
            if attempt(&allowed).descriptors() > request.descriptors {
                allowed.pop();
            }
        }
        attempt(&allowed)
    }

    pub fn descriptors(&self) -> usize {
        let groups = self.groups.iter().filter_map(|group| group.device.pmu_group());
        groups.map(|group| group.events.len() + usize::from(group.by_cgroup)).sum()
    }
}
