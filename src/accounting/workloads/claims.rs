//! Which CPUs belong to one workload alone.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::has_all;
use crate::accounting::shares::Claim;
use crate::model::Cpu;
use crate::model::workload::{Workload, WorkloadId};

/// A workload with the CPUs that its cgroup was given.
struct Request {
    claim: Claim,
    cpus: Vec<u32>,
}

/// A workload owns the CPUs that its cgroup was given, if no other was given any of them.
pub fn find(
    workloads: &BTreeMap<WorkloadId, &Workload>,
    online: &[Cpu],
    is_sampling: bool,
) -> HashMap<u32, Claim> {
    let mut requests = Vec::new();
    let mut requests_per_cpu: HashMap<u32, u32> = HashMap::default();
    for workload in workloads.values().filter(|workload| workload.ended.is_none()) {
        let Some(own) = &workload.own_cpus else { continue };
        if has_all(own, online) && !workload.kind.may_own_every_cpu {
            continue;
        }
        let cpus = own.to_vec();
        for cpu in &cpus {
            *requests_per_cpu.entry(*cpu).or_default() += 1;
        }
        let claim = Claim { workload: workload.id, is_sampled: workload.is_sampled && is_sampling };
        requests.push(Request { claim, cpus });
    }
    let mut claims = HashMap::default();
    for Request { claim, cpus } in requests {
        if cpus.iter().all(|cpu| requests_per_cpu[cpu] == 1) {
            claims.extend(cpus.into_iter().map(|cpu| (cpu, claim)));
        }
    }
    claims
}
