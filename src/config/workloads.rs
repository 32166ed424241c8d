//! The `workloads` section of the config file.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::config::yaml;

/// A kind of workload that the agent finds and accounts for.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Follow {
    Slurm,
    Kubernetes,
    Containers,
    Systemd,
}

/// Which workloads are accounted for, and how long their records are kept.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub kinds: Vec<Follow>,
    /// How many workloads get series of their own.
    pub max_workloads: usize,
    /// The folder in which kubelet keeps a folder for each pod.
    pub pod_logs: String,
    #[serde(deserialize_with = "yaml::duration")]
    pub retention: Duration,
    pub retention_mib: NonZeroU32,
    /// The agent pauses while another user owns this file, as LIKWID's users do.
    pub likwid_lock: Option<PathBuf>,
    /// `top` sets this, because its short-lived totals must not be recorded as jobs.
    #[serde(skip)]
    pub unrecorded: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            kinds: Vec::new(),
            max_workloads: 1000,
            pod_logs: "/var/log/pods".into(),
            retention: Duration::from_secs(90 * 24 * 3600),
            retention_mib: const { NonZeroU32::new(256).unwrap() },
            likwid_lock: None,
            unrecorded: false,
        }
    }
}
