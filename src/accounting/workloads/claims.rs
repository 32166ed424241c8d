//! Which CPUs belong to one workload alone.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::has_all;
use crate::accounting::shares::Claim;
use crate::model::workload::{Workload, WorkloadId};
use crate::model::{Cpu, CpuSet};

/// A workload with the CPUs that its cgroup was given.
struct Request {
    claim: Claim,
    cpus: Vec<u32>,
}

/// A workload owns the CPUs that its cgroup or its containers were given, if no other was given any
/// of them.
pub fn find(
    workloads: &BTreeMap<WorkloadId, &Workload>,
    online: &[Cpu],
    is_sampling: bool,
) -> HashMap<u32, Claim> {
    let mut requests = Vec::new();
    let mut requests_per_cpu: HashMap<u32, u32> = HashMap::default();
    for workload in workloads.values().filter(|workload| workload.ended.is_none()) {
        let (cpus, shared) = match &workload.container_cpus {
            Some(containers) => (containers.exclusive.to_vec(), containers.shared.to_vec()),
            None => {
                (own_cpus(workload, online).map(CpuSet::to_vec).unwrap_or_default(), Vec::new())
            }
        };
        for cpu in cpus.iter().chain(&shared) {
            *requests_per_cpu.entry(*cpu).or_default() += 1;
        }
        let claim = Claim { workload: workload.id, is_sampled: workload.is_sampled && is_sampling };
        // Without samples, a pod's work in the shared pool would be left out of its totals.
        if claim.is_sampled || shared.is_empty() {
            requests.push(Request { claim, cpus });
        }
    }
    let mut claims = HashMap::default();
    for Request { claim, cpus } in requests {
        if cpus.iter().all(|cpu| requests_per_cpu[cpu] == 1) {
            claims.extend(cpus.into_iter().map(|cpu| (cpu, claim)));
        }
    }
    claims
}

/// The CPUs of a workload's own cgroup, unless they only mean that it has no limit.
pub fn own_cpus<'a>(workload: &'a Workload, online: &[Cpu]) -> Option<&'a CpuSet> {
    let own = workload.own_cpus.as_ref()?;
    (workload.kind.may_own_every_cpu || !has_all(own, online)).then_some(own)
}
