//! The jobs of IBM Spectrum LSF.

use anyhow::Result;

use super::{Nesting, Scheduler, is_array_job_id};
use crate::config::Follow;
use crate::model::record::{Exit, Names};
use crate::model::workload::WorkloadKind;
use crate::workloads::hooks::{JobDetails, Variables, job_number, number, text};

/// A job is known by its id, as in `19` or `19[1]`.
pub const SCHEDULER: Scheduler = Scheduler {
    follow: Follow::Lsf,
    kind: WorkloadKind {
        label: "lsf",
        priority: 0,
        may_own_every_cpu: true,
        may_hold_unsampled_jobs: false,
    },
    id_of,
    part_of: super::no_parts,
    nesting: Nesting::OuterWins,
    read_hook: Some(read_hook),
    example_path: |number| format!("lsf/cluster/job.{number}.2077.1790000000"),
};

/// The numbers after the id tell a job's cgroups apart, of which a node can have several.
fn id_of(above: &[&str], last: &str) -> Option<String> {
    let [.., "lsf", _cluster] = above else { return None };
    let id = last.strip_prefix("job.")?.split('.').next()?;
    is_array_job_id(id).then(|| id.to_owned())
}

/// Reads the variables that LSF gives its pre- and post-execution commands.
fn read_hook(variables: Variables) -> Result<JobDetails> {
    let mut job_id = job_number(variables, "LSB_JOBID")?;
    // A job that is in no array has the index 0.
    if let Some(index @ 1..) = number(variables, "LSB_JOBINDEX") {
        job_id += &format!("[{index}]");
    }
    let names = Names {
        name: text(variables, "LSB_JOBNAME"),
        user: text(variables, "LSB_JOB_EXECUSER"),
        account: text(variables, "LSB_PROJECT_NAME"),
        partition: text(variables, "LSB_QUEUE"),
        ..Names::default()
    };
    // The status is as wait(2) gives it.
    let status = number(variables, "LSB_JOBEXIT_STAT");
    let exit = status.map(|status| Exit::new(status >> 8, status & 0x7f)).unwrap_or_default();
    Ok(JobDetails { job_id, names, exit, ..JobDetails::default() })
}
