//! `hook`: a scheduler's prolog and epilog, through the scripts in `deploy/`.

use std::env;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::config::{Config, Follow};
use crate::control::socket;
use crate::model::record::Record;
use crate::os::state_folder;
use crate::reports::summary::summary;
use crate::workloads::hooks::{HookEvent, SOCKET, Stage};

/// A hook that takes long holds up its job, so it waits no longer than this for the agent.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The arguments of `hook`.
#[derive(clap::Args)]
pub struct Args {
    /// Both read the scheduler's variables. The epilog prints a summary of the job
    stage: Stage,

    /// Whose hook this is: slurm, pbs, lsf or gridengine
    #[arg(long, env = "HWC_SCHEDULER", default_value = "slurm", hide_possible_values = true)]
    scheduler: Follow,
}

/// Tells the agent of the job. An epilog is answered with its record, if it had a cgroup here.
pub fn run(args: Args, config: &Config) -> Result<()> {
    let hook = HookEvent::new(args.scheduler, args.stage, &variable)?;
    let folder = state_folder::folder_for_client(config)?;
    let answer: Option<Record> =
        socket::ask(folder, SOCKET, &hook, TIMEOUT)?.with_context(|| {
            format!("no agent follows workloads with --state-dir {}", folder.display())
        })?;
    if let Some(record) = answer {
        writeln!(io::stdout(), "{}", summary(&record))?;
    }
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().into_owned())
}
