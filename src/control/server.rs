//! The agent's side of `pause` and `resume`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tracing::warn;

use super::holds::{self, StoredHolds};
use super::state::{PauseReasons, PauseState};
use super::{Request, SOCKET, socket};
use crate::config::Config;
use crate::os::files::Mounts;
use crate::os::state_folder;

const MAX_HOLDS: usize = 1024;

/// Answers on the control socket, and keeps other agents out of the state folder, until dropped.
pub struct ControlServer {
    _socket: socket::Server,
    _folder_lock: state_folder::Claim,
}

impl ControlServer {
    /// Applies the holds that are stored in `folder`, and starts to answer.
    pub fn start(folder: &Path, config: &Config, state: Arc<PauseState>) -> Result<ControlServer> {
        let folder_lock = state_folder::claim(folder)?.context("another agent is using it")?;
        // A `resume` that finds no socket deletes the stored hold itself. Listening before the holds
        // are read keeps it from deleting one that this agent has already applied.
        let socket = socket::listen(folder, SOCKET)?;
        let handler =
            Handler { state, stored: StoredHolds::under(folder), boot_id: boot_id(config) };
        handler.state.set_holds(handler.stored.load(&handler.boot_id));
        socket.serve("hwc-control", move |request| handler.answer(request))?;
        Ok(ControlServer { _socket: socket, _folder_lock: folder_lock })
    }
}

/// The real machine's boot id, even under `--simulate`.
fn boot_id(config: &Config) -> String {
    let procfs = config.path.procfs.clone();
    state_folder::boot_id(&Mounts { procfs, sysfs: PathBuf::new(), cgroupfs: PathBuf::new() })
}

/// Carries out requests. They arrive one at a time, and nothing else changes the holds.
struct Handler {
    state: Arc<PauseState>,
    stored: StoredHolds,
    boot_id: String,
}

impl Handler {
    fn answer(&self, request: Request) -> Result<PauseReasons> {
        match request {
            Request::Pause(name) => self.add_hold(name),
            Request::Resume(name) => Ok(self.release(BTreeSet::from([name]))),
            Request::ResumeAll => Ok(self.release(self.state.holds())),
        }
    }

    fn add_hold(&self, name: String) -> Result<PauseReasons> {
        holds::check_name(&name)?;
        let mut holds = self.state.holds();
        ensure!(holds.len() < MAX_HOLDS, "there are {MAX_HOLDS} holds already");
        if let Err(cause) = self.stored.store(&name, &self.boot_id) {
            warn!("the hold {name:?} may not outlast a restart: {cause}");
        }
        holds.insert(name);
        Ok(self.state.set_holds(holds))
    }

    fn release(&self, names: BTreeSet<String>) -> PauseReasons {
        let mut holds = self.state.holds();
        for name in names {
            let was_held = holds.remove(&name);
            if was_held && let Err(cause) = self.stored.remove(&name) {
                warn!("the hold {name:?} may return after a restart: {cause}");
            }
        }
        self.state.set_holds(holds)
    }
}
