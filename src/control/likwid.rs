//! Pausing for LIKWID. Sites that offer it give its lock file to a job's user while the job runs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::state::PauseState;
use crate::os::threads::spawn_vital;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const STACK_BYTES: usize = 2 << 20;

/// Checks the lock file now, and then on a thread of its own until `state` is dropped.
pub fn follow(lock_file: PathBuf, state: &Arc<PauseState>) -> Result<()> {
    state.set_likwid_lock(is_taken(&lock_file));
    let weak_state = Arc::downgrade(state);
    spawn_vital("hwc-likwid".into(), STACK_BYTES, move || {
        loop {
            thread::sleep(POLL_INTERVAL);
            let Some(state) = weak_state.upgrade() else { break };
            state.set_likwid_lock(is_taken(&lock_file));
        }
    })?;
    Ok(())
}

/// Whether the lock file belongs to anyone but root or the agent's own user.
fn is_taken(lock_file: &Path) -> bool {
    let Ok(metadata) = fs::metadata(lock_file) else { return false };
    metadata.uid() != 0 && metadata.uid() != rustix::process::geteuid().as_raw()
}
