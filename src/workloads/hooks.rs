//! What Slurm's prolog and epilog tell the agent.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::find::layout::{self, Kind};
use super::run::{Allocation, Run};
use crate::config::Config;
use crate::control::socket;
use crate::model::record::{Names, Record};
use crate::os::state_folder;

pub const SOCKET: &str = "jobs.sock";
const MAX_NAME_CHARS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Prolog,
    Epilog,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub stage: Stage,
    pub job_id: String,
    sluid: Option<String>,
    node: Option<String>,
    names: Names,
}

impl Notice {
    /// From the variables that slurmd gives its hooks. The job's own environment is not among them.
    pub fn new(stage: Stage, variable: impl Fn(&str) -> Option<String>) -> Result<Notice> {
        let text = |name: &str| {
            let value = variable(name).filter(|value| !value.is_empty())?;
            Some(value.chars().take(MAX_NAME_CHARS).collect::<String>())
        };
        let number = |name: &str| text(name)?.parse().ok();
        let job_id = text("SLURM_JOB_ID").context("SLURM_JOB_ID is not set")?;
        ensure!(layout::is_number(&job_id), "SLURM_JOB_ID is {job_id:?}, not a number");
        let names = Names {
            name: text("SLURM_JOB_NAME"),
            user: text("SLURM_JOB_USER"),
            uid: number("SLURM_JOB_UID"),
            account: text("SLURM_JOB_ACCOUNT"),
            partition: text("SLURM_JOB_PARTITION"),
            cluster: text("SLURM_CLUSTER_NAME"),
            restart_count: number("SLURM_JOB_RESTART_COUNT"),
            ..Names::default()
        };
        let (sluid, node) = (text("SLURM_JOB_SLUID"), text("SLURMD_NODENAME"));
        Ok(Notice { stage, job_id, sluid, node, names })
    }

    /// An epilog is answered with the job's record, if the job had a cgroup on this node.
    pub fn send(&self, config: &Config) -> Result<Option<Record>> {
        let folder = state_folder::folder_for_client(config)?;
        socket::ask(folder, SOCKET, self, Duration::from_secs(2))?.with_context(|| {
            format!("no agent follows workloads with --state-dir {}", folder.display())
        })
    }

    pub(super) fn is_about(&self, run: &Run) -> bool {
        run.name.kind == Kind::Slurm
            && (run.kept.workload == self.job_id || self.sluid.as_ref() == Some(&run.name.id))
    }

    pub(super) fn apply(&self, run: &mut Run) {
        let record = &mut run.kept;
        let before = (record.workload.clone(), record.node.clone(), record.names.clone());
        let node = self.node.clone().unwrap_or_else(|| before.1.clone());
        let after = (self.job_id.clone(), node, self.names.clone().or(before.2.clone()));
        run.unwritten |= run.ended.is_some() && after != before;
        (record.workload, record.node, record.names) = after;
        run.allocation = match self.stage {
            Stage::Prolog => Allocation::Held,
            Stage::Epilog => Allocation::Over,
        };
    }
}
