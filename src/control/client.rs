//! The command line's side of `pause` and `resume`.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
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
    if let Request::Pause(name) | Request::PauseUntil { name, .. } | Request::Resume(name) = request
    {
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
        Request::Pause(_) | Request::PauseUntil { .. } | Request::ResumeEnded => Vec::new(),
        Request::Resume(name) => vec![name.clone()],
        Request::ResumeAll => stored.load(holds::UNKNOWN_BOOT).into_keys().collect(),
    };
    let mut released = false;
    for name in names {
        released |= stored.remove(&name).context("cannot release the stored hold")?;
    }
    Ok(released)
}

/// A hold that lasts until it is dropped. If this process is killed first, the hold lasts until the
/// processes that inherited its lock have ended.
pub struct ProcessHold {
    folder: PathBuf,
    lock: File,
}

impl ProcessHold {
    /// Returns once the agent has released its counters, or with `None` if no agent is running.
    pub fn take(config: &Config, name: &str, lifetime: Option<Duration>) -> Result<Option<Self>> {
        let folder = state_folder::folder_for_client(config)?;
        holds::check_name(name)?;
        // The agent makes the file that is to be locked, so that it can open it whoever we are.
        // Until it is locked, an expiry ends the hold if this process dies.
        let unlocked =
            Request::PauseUntil { name: name.into(), lifetime: Some(TIMEOUT), while_locked: false };
        if socket::ask::<PauseReasons>(folder, SOCKET, &unlocked, TIMEOUT)?.is_none() {
            return Ok(None);
        }
        let lock = StoredHolds::under(folder).lock(name).context("cannot lock the hold's file")?;
        request(config, &Request::PauseUntil { name: name.into(), lifetime, while_locked: true })?;
        Ok(Some(ProcessHold { folder: folder.to_owned(), lock }))
    }

    /// The descriptor that a child must inherit to keep the hold alive.
    pub fn lock(&self) -> BorrowedFd<'_> {
        self.lock.as_fd()
    }
}

impl Drop for ProcessHold {
    fn drop(&mut self) {
        // This also takes the lock from any daemon that the command has left behind.
        let _ = self.lock.unlock();
        // An agent that cannot be told now finds the file unlocked by itself.
        let _ = socket::ask::<PauseReasons>(&self.folder, SOCKET, &Request::ResumeEnded, TIMEOUT);
    }
}
