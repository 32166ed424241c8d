//! The jobs of OpenPBS and PBS Professional, whose cgroups the `pbs_cgroups` hook makes.

use anyhow::{Context, Result};

use super::{Nesting, Scheduler, is_array_job_id, is_number, systemd};
use crate::config::Follow;
use crate::model::record::{Exit, Names};
use crate::model::workload::WorkloadKind;
use crate::workloads::hooks::{JobDetails, Variables, number, text};

/// A job is known by its number without the server's name, as in `12` or `12[3]`.
pub const SCHEDULER: Scheduler = Scheduler {
    follow: Follow::Pbs,
    kind: WorkloadKind {
        label: "pbs",
        priority: 0,
        may_own_every_cpu: true,
        may_hold_unsampled_jobs: false,
    },
    id_of,
    part_of: super::no_parts,
    nesting: Nesting::WinsIf(only_keeps_jobs),
    read_hook: Some(read_hook),
    example_path: |number| format!("pbs_jobs.service/jobid/{number}.server"),
};

fn id_of(above: &[&str], last: &str) -> Option<String> {
    // PBS gives this ending to the cgroup of a job that is over, if it cannot remove that.
    if last.ends_with(".orphan") {
        return None;
    }
    match above {
        [.., "pbs_jobs.service", "jobs"] => numbered_job(last).or_else(|| without_server(last)),
        [.., "pbs_jobs.service" | "pbspro.service", "jobid"] | [.., "pbspro"] => {
            without_server(last)
        }
        _ => None,
    }
}

/// Takes the server's name off an id such as `12[3].server`.
fn without_server(id: &str) -> Option<String> {
    let job = id.split_once('.').map_or(id, |(job, _)| job);
    is_array_job_id(job).then(|| job.to_owned())
}

/// On cgroup v2, the folder `12.1` is job `12`, and `12.4` is its subjob `12[3]`.
fn numbered_job(folder: &str) -> Option<String> {
    let (job, suffix) = folder.split_once('.').filter(|(job, _)| is_number(job))?;
    match suffix.parse::<u64>().ok()? {
        0 | 1 => Some(job.to_owned()),
        position => Some(format!("{job}[{}]", position - 1)),
    }
}

/// Whether the outer workload is only the systemd service in which PBS keeps its jobs.
fn only_keeps_jobs(outer: WorkloadKind, below: &[&str]) -> bool {
    outer == systemd::SCHEDULER.kind && matches!(below, ["jobid" | "jobs", _])
}

/// PBS gives its prologue and epilogue arguments, which the script puts into these variables.
fn read_hook(variables: Variables) -> Result<JobDetails> {
    let id = text(variables, "PBS_JOBID").context("PBS_JOBID is not set")?;
    let job_id = without_server(&id)
        .with_context(|| format!("PBS_JOBID is {id:?}, not an id such as 12.server"))?;
    let names = Names {
        name: text(variables, "PBS_JOBNAME"),
        user: text(variables, "PBS_USER"),
        // PBS writes this word for a job without an account.
        account: text(variables, "PBS_ACCOUNT").filter(|account| account != "null"),
        partition: text(variables, "PBS_QUEUE"),
        cluster: id.split_once('.').map(|(_, server)| server.to_owned()),
        ..Names::default()
    };
    // PBS adds 256 to a signal's number. A negative status is its own failure, and no job's exit.
    let exit = match number(variables, "PBS_EXIT_STATUS") {
        Some(status @ 256..) => Exit::new(0, status % 128),
        Some(code) => Exit::new(code, 0),
        None => Exit::default(),
    };
    Ok(JobDetails { job_id, names, exit, ..JobDetails::default() })
}
