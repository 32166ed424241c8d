//! The command line's side of `pause` and `resume`.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::holds::{self, StoredHolds};
use super::{PauseReasons, Request, SOCKET, socket};
use crate::config::Config;
use crate::os::state_folder;

const TIMEOUT: Duration = Duration::from_secs(30);

/// Sends a request to the agent, and returns what keeps it paused afterwards.
///
/// If no agent is running, a resume deletes the stored hold instead and returns `None`. Otherwise a
/// job that ends while the agent is stopped would leave the next agent paused.
pub fn request(config: &Config, request: &Request) -> Result<Option<PauseReasons>> {
    let folder = state_folder::folder_for_client(config)?;
    if let Request::Pause(name) | Request::Resume(name) = request {
        holds::check_name(name)?;
    }
    if let Some(reasons) = socket::ask(folder, SOCKET, request, TIMEOUT)? {
        return Ok(Some(reasons));
    }
    let released = release_stored_holds(folder, request)?;
    ensure!(released, "no agent is running with --state-dir {}", folder.display());
    Ok(None)
}

/// Deletes the stored holds that a request releases. Returns whether there were any.
fn release_stored_holds(folder: &Path, request: &Request) -> Result<bool> {
    let stored = StoredHolds::under(folder);
    let names = match request {
        Request::Pause(_) => BTreeSet::new(),
        Request::Resume(name) => BTreeSet::from([name.clone()]),
        Request::ResumeAll => stored.load(holds::UNKNOWN_BOOT),
    };
    let mut released = false;
    for name in names {
        released |= stored.remove(&name).context("cannot release the stored hold")?;
    }
    Ok(released)
}
