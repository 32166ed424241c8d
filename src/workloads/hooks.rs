//! What Slurm's prolog and epilog tell the agent.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::followed::{Allocation, Followed};
use super::schedulers::{is_number, slurm};
use crate::model::record::{Exit, Names};
use crate::model::workload::WorkloadKind;

/// The name of the socket, in the state folder, on which the agent listens for hooks.
pub const SOCKET: &str = "jobs.sock";
/// Longer names are cut off.
const MAX_NAME_CHARS: usize = 256;

/// Which hook is running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Prolog,
    Epilog,
}

/// What one run of a hook knows of its job. It travels to the agent as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HookEvent {
    pub stage: Stage,
    pub job_id: String,
    sluid: Option<String>,
    node: Option<String>,
    names: Names,
    #[serde(flatten)]
    exit: Exit,
}

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl HookEvent {
    /// Reads the variables that slurmd gives its hooks. The job's own are not among them.
    pub fn new(stage: Stage, variables: Variables) -> Result<HookEvent> {
        let job_id = text(variables, "SLURM_JOB_ID").context("SLURM_JOB_ID is not set")?;
        ensure!(is_number(&job_id), "SLURM_JOB_ID is {job_id:?}, not a number");
        let names = Names {
            // Slurm sets no name, but a site's own hook can.
            name: text(variables, "SLURM_JOB_NAME"),
            user: text(variables, "SLURM_JOB_USER"),
            uid: number(variables, "SLURM_JOB_UID"),
            account: text(variables, "SLURM_JOB_ACCOUNT"),
            partition: text(variables, "SLURM_JOB_PARTITION"),
            cluster: text(variables, "SLURM_CLUSTER_NAME"),
            restart_count: number(variables, "SLURM_JOB_RESTART_COUNT"),
            ..Names::default()
        };
        let sluid = text(variables, "SLURM_JOB_SLUID");
        let node = text(variables, "SLURMD_NODENAME");
        let exit = exit(variables).unwrap_or_default();
        Ok(HookEvent { stage, job_id, sluid, node, names, exit })
    }

    /// The kind of workload that its job is.
    pub(super) fn kind(&self) -> WorkloadKind {
        slurm::SCHEDULER.kind
    }

    pub(super) fn restart_count(&self) -> Option<u32> {
        self.names.restart_count
    }

    /// Whether both are hooks of the same job.
    pub(super) fn has_job_of(&self, other: &HookEvent) -> bool {
        self.kind() == other.kind() && self.job_id == other.job_id
    }

    pub(super) fn is_about(&self, job: &Followed) -> bool {
        job.workload.kind == self.kind()
            && (job.workload.label == self.job_id
                || self.sluid.as_ref() == Some(&job.cgroup_name.id))
    }

    /// Whether its job has been requeued since this attempt's prolog.
    pub(super) fn is_requeued_since(&self, attempt: &Followed) -> bool {
        let at_prolog = attempt.workload.names.restart_count;
        at_prolog.is_some() && self.names.restart_count > at_prolog
    }

    /// Copies its details to a job. If that has ended and they are news, its record is revised.
    pub(super) fn apply(&self, job: &mut Followed) {
        let node = self.node.clone().unwrap_or_else(|| job.node.clone());
        let mut names = self.names.clone().or(job.workload.names.clone());
        let mut exit = job.exit.clone();
        if self.stage == Stage::Epilog {
            exit = self.exit.clone();
            if self.is_requeued_since(job) {
                exit = exit.requeued();
            }
            // The epilog of a requeued attempt has the next attempt's count already. So without a
            // prolog, only a count of 0 is certain.
            let certain = self.names.restart_count.filter(|count| *count == 0);
            names.restart_count = job.workload.names.restart_count.or(certain);
        }
        let is_news = self.job_id != job.workload.label
            || node != job.node
            || names != job.workload.names
            || exit != job.exit;
        job.is_unwritten |= is_news && !job.is_running();
        job.workload.label = self.job_id.clone();
        job.workload.names = names;
        job.node = node;
        job.exit = exit;
        job.allocation = match self.stage {
            Stage::Prolog => Allocation::Held,
            Stage::Epilog => Allocation::Over,
        };
    }
}

/// Slurm gives an epilog the job's exit code and signal in the form `3:0`.
fn exit(variables: Variables) -> Option<Exit> {
    let both = text(variables, "SLURM_JOB_EXIT_CODE2")?;
    let (code, signal) = both.split_once(':')?;
    Some(Exit::new(code.parse().ok()?, signal.parse().ok()?))
}

fn text(variables: Variables, name: &str) -> Option<String> {
    let value = variables(name).filter(|value| !value.is_empty())?;
    Some(value.chars().take(MAX_NAME_CHARS).collect())
}

fn number(variables: Variables, name: &str) -> Option<u32> {
    text(variables, name)?.parse().ok()
}
