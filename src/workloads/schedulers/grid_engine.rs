//! The jobs of Grid Engine, as Open Cluster Scheduler and Gridware Cluster Scheduler run them
//! under systemd.

use anyhow::Result;

use super::{Nesting, Scheduler, is_number};
use crate::config::Follow;
use crate::model::record::Names;
use crate::model::workload::WorkloadKind;
use crate::workloads::hooks::{JobDetails, Variables, job_number, number, text};

/// A job is known by its id, and an array's task as in `1234.5`.
pub const SCHEDULER: Scheduler = Scheduler {
    follow: Follow::GridEngine,
    kind: WorkloadKind {
        label: "gridengine",
        priority: 0,
        may_own_every_cpu: true,
        may_hold_unsampled_jobs: false,
    },
    id_of,
    part_of: super::no_parts,
    nesting: Nesting::OuterWins,
    read_hook: Some(read_hook),
    example_path: |number| format!("ocs6444.slice/ocs6444-jobs.slice/ocs6444.{number}.scope"),
};

/// A job is a scope, but a parallel job is a slice with a scope for each of its tasks. All names
/// start with the one that the site chose for its top slice.
fn id_of(above: &[&str], last: &str) -> Option<String> {
    let [.., top, jobs] = above else { return None };
    let site = top.strip_suffix(".slice")?;
    if jobs.strip_prefix(site)? != "-jobs.slice" {
        return None;
    }
    let unit = last.strip_prefix(site)?;
    let id = match unit.strip_suffix(".scope") {
        Some(scope) => scope.strip_prefix('.')?,
        None => unit.strip_suffix(".slice")?.strip_prefix("-jobs-")?,
    };
    id.splitn(2, '.').all(is_number).then(|| id.to_owned())
}

/// Reads the variables that the script takes from its arguments and from the job's environment.
fn read_hook(variables: Variables) -> Result<JobDetails> {
    let mut job_id = job_number(variables, "JOB_ID")?;
    // A job that is in no array has the task 0, or `undefined`.
    if let Some(task @ 1..) = number(variables, "SGE_TASK_ID") {
        job_id += &format!(".{task}");
    }
    let names = Names {
        name: text(variables, "JOB_NAME"),
        user: text(variables, "SGE_JOB_OWNER"),
        account: text(variables, "SGE_ACCOUNT"),
        partition: text(variables, "QUEUE"),
        ..Names::default()
    };
    Ok(JobDetails { job_id, names, ..JobDetails::default() })
}
